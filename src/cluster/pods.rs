//! Finds out why a workload is not ready, which only its Pods show.
//!
//! Pods are not watched, because they outnumber all other objects and change far more often. While a workload is ready,
//! nothing here makes a request.

mod check;
mod choice;
mod diagnosis;
mod fields;
mod problem;
mod reader;
mod workload;

pub use check::{Finding, PodChecks};
pub use problem::{Cause, Problem};
pub use reader::PodReader;
pub use workload::{has_pods, selector};
