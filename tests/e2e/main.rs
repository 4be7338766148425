//! The built binary against a real etcd, kube-apiserver and kube-controller-manager, with the real `kubectl` and `helm`.
//!
//! One test binary, so that one control plane serves the whole run. `make test` provides the programs.

mod control_plane;
mod kustomize;
mod node;
mod operator;
mod repositories;
mod scaffold;
mod template;
mod ui;

pub mod support;
