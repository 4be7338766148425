//! The operator's loop: for each watched kind, a queue of custom resources and workers that reconcile them.
//!
//! `operator` starts the watches and the workers. `handler` turns watch events into queue entries. `reconcile` is one
//! reconcile, from reading the resource to saving its status. The decisions in `conditions` and `retry` are pure.

mod admission;
mod chart;
mod conditions;
mod dependencies;
mod dependents;
mod downloads;
mod handler;
mod manager;
mod metrics;
mod operator;
mod permits;
mod queue;
mod reconcile;
mod remotes;
mod report;
mod repository;
mod resolve;
mod retry;
mod sources;
mod state;
mod store;
mod summary;
mod synced;
mod transitions;
mod values;
mod work;
mod worker;

pub use manager::Options;
pub use operator::Operator;
