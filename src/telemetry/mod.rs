//! Logs, metrics and probes, under the names that the Go operator gives them.

pub mod log;
pub mod metrics;
mod process;
pub mod server;
pub mod tls;
mod transient;
