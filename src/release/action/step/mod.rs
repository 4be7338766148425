//! The steps that actions share. Every step can be repeated, because any write may be the last before a crash.

pub(super) mod crds;
pub(super) mod finish;
pub mod hooks;
pub(super) mod keep;
pub(super) mod namespace;
pub mod obstacles;
pub(super) mod owned;
pub mod preflight;
pub mod prune;
pub mod records;
pub mod revision;
pub(super) mod run;
pub mod takeover;
