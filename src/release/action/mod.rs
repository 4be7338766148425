//! The actions that change a release. Each is a free function in a file of its own, and none calls another: what
//! follows an action is decided by the next plan. The parts that actions have in common are in `step/`.
//!
//! Three have no variant in `plan::Action`. `drift` runs at the end of a reconcile, whatever the plan was. `uninstall`
//! and `orphan` answer the deletion of the custom resource, and `plan::on_deletion` picks between them.

pub(super) mod compare_render;
pub mod drift;
pub(super) mod history;
pub(super) mod install;
pub mod orphan;
pub(super) mod prune_failed;
pub(super) mod resume;
pub mod rollback;
pub mod run_tests;
pub mod show_outputs;
pub mod step;
pub(super) mod uninstall;
pub(super) mod upgrade;
