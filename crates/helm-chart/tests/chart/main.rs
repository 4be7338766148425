//! The renderer against the real `helm`, and against bad input. `helm` on `PATH` must be version 3.19, and
//! `helm4` version 4.2.0.
//!
//! Generated cases are the same on every run. `SEED=7 ROUNDS=100 cargo test -p helm-chart` tries other and more ones.

mod compressed;
mod errors;
mod functions;
mod helm_4;
mod json;
mod limits;
mod loading;
mod lookups;
mod manifests;
mod memory;
mod rendering;
mod support;
mod values;
mod yaml;
