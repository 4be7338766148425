//! `run`, under a service account that has only the role that operator-sdk scaffolds.

mod adoption;
mod cluster_fields;
mod diff;
mod drift;
mod failures;
mod faults;
mod gitops;
mod hooks;
mod identity;
mod kubeconfig;
mod lifecycle;
mod merge;
mod openapi;
mod process;
mod remote;
mod replica_failure;
mod requests;
mod status;
mod stored_formats;
mod tenancy;
mod watches;
