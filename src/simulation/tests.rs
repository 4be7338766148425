//! Runs the seeds. `make simulate` and `make replay` choose them through the environment.

use std::{env, panic, thread};

use super::report::{self, Extent};
use super::scenario::Scenario;
use super::world::World;

/// How many seeds `cargo test` runs.
const FIXED_SEEDS: u64 = 60;

#[test]
fn every_seed_keeps_the_rules() {
    let first = number("SIMULATION_FROM").unwrap_or(0);
    let count = number("SIMULATION_SEEDS").unwrap_or(FIXED_SEEDS);
    let extent = if env::var_os("SIMULATION_TRACE").is_some() { Extent::Whole } else { Extent::End };
    with_stack(move || {
        for seed in first..first + count {
            let scenario = Scenario::draw(seed);
            let mut world = World::new(&scenario);
            match world.run() {
                Ok(()) if extent == Extent::Whole => println!("{}", report::trace(&world, extent)),
                Ok(()) => {}
                Err(violation) => {
                    panic!("{}", report::failure(scenario, violation.rule, extent));
                }
            }
        }
    });
}

#[test]
fn a_seed_gives_the_same_requests_and_objects_twice() {
    with_stack(|| {
        for seed in 0..number("SIMULATION_REPEATED_SEEDS").unwrap_or(8) {
            let [mut first, mut second] = [(); 2].map(|()| World::new(&Scenario::draw(seed)));
            assert_eq!(first.run(), second.run(), "seed {seed}");
            assert!(first.requests > 0, "seed {seed} has no requests");
            assert_eq!(first.trace.iter().zip(&second.trace).find(|(a, b)| a != b), None, "seed {seed}");
            assert!(first.server.store.changes_since(0) == second.server.store.changes_since(0), "seed {seed}");
        }
    });
}

fn number(variable: &str) -> Option<u64> {
    Some(env::var(variable).ok()?.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// The operator's own thread has this stack too.
pub fn with_stack(work: impl FnOnce() + Send + 'static) {
    let thread = thread::Builder::new().stack_size(helm_chart::STACK_SIZE).spawn(work).unwrap();
    thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
}
