//! Runs the real operator against an API server in memory, on a paused clock, through steps that are drawn from a seed.
//!
//! `scenario` draws the steps, `world` lets time pass, `rules` judges every change to an object, and `ending` checks
//! that the operator converges once the faults stop. The operator is reached only through `Operator` and HTTP.

mod actions;
mod app;
mod ending;
mod network;
mod process;
mod record;
mod regressions;
mod report;
mod rules;
mod scenario;
pub mod seams;
mod server;
mod step;
mod tests;
mod world;
