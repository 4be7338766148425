//! The actions that change a release. Each is a free function in a file of its own, and none calls another: what
//! follows an action is decided by the next plan. The parts that actions have in common are in `step/`.

pub mod drift;
pub(super) mod history;
pub(super) mod install;
pub mod orphan;
pub(super) mod resume;
pub(super) mod revert;
pub mod rollback;
pub mod step;
pub(super) mod uninstall;
pub(super) mod upgrade;
pub(super) mod verify;
