//! The actions that a plan can call for, one to a file, and the steps that they share.

mod adopt;
mod describe;
mod hooks;
mod prune;
mod repair;
mod rollback;
mod start;
mod steps;
mod survey;
mod uninstall;
mod work;

pub use describe::described;
pub use repair::{Inspection, Strikes};
