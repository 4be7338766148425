//! Turns a Helm chart into a Kubernetes operator. `docs/architecture.md` is the map of this code.

mod charts;
mod cli;
mod clock;
mod cluster;
mod compress;
mod controller;
mod digest;
mod expression;
mod http_client;
mod image;
mod json;
mod manifest;
mod memory;
mod notify;
mod openapi;
mod pattern;
mod postrender;
mod preview;
mod redact;
mod release;
mod repository;
mod resource;
mod scaffold;
mod search;
mod sha256;
#[cfg(test)]
mod simulation;
mod storage;
#[cfg(test)]
mod stored_hashes;
mod sync;
mod telemetry;
#[cfg(test)]
mod testing;
mod tls;
mod ui;
mod watches;

use std::process::ExitCode;

/// Runs the command that the process's arguments name. This is the library's only public item.
pub fn main() -> ExitCode {
    cli::main()
}
