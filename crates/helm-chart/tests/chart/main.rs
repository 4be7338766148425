//! The renderer against the real `helm`, which must be version 3.19 and on `PATH`, and against bad input.
//!
//! Generated cases are the same on every run. `SEED=7 ROUNDS=100 cargo test -p helm-chart` tries other and more ones.

mod compressed;
mod errors;
mod functions;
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
