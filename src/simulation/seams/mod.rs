//! What `clock`, `digest` and `sync` use on a thread that is running a simulated operator. Other threads are
//! unaffected.

mod offload;

use std::cell::RefCell;
use std::collections::HashMap;

use jiff::Timestamp;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tokio::task;
use tokio::time::Instant;

pub use offload::{block_on, offload};

use crate::digest::Digest;

thread_local! {
    static ACTIVE: RefCell<Option<Environment>> = const { RefCell::new(None) };
}

/// The time of day and the randomness of one thread.
struct Environment {
    seed: u64,
    entered: Instant,
    entered_at: Timestamp,
    /// Each task starts a new generator at each instant. The operator wakes tasks in the order of its hash maps, so
    /// one generator for all would give a task other numbers in each run.
    generators: HashMap<(Option<task::Id>, Timestamp), TestRng>,
}

/// Runs `work` with a simulated time of day and randomness. It must be called inside a runtime whose clock is paused.
pub(super) fn enter<T>(seed: u64, now: Timestamp, work: impl FnOnce() -> T) -> T {
    ACTIVE.set(Some(Environment { seed, entered: Instant::now(), entered_at: now, generators: HashMap::new() }));
    let result = work();
    ACTIVE.set(None);
    result
}

pub fn is_active() -> bool {
    ACTIVE.with_borrow(Option::is_some)
}

pub fn now() -> Option<Timestamp> {
    ACTIVE.with_borrow(|active| active.as_ref().map(Environment::now))
}

pub fn fill_random(bytes: &mut [u8]) {
    ACTIVE.with_borrow_mut(|active| {
        let environment = active.as_mut().expect("a simulation is running");
        let now = environment.now();
        let new = || generator(environment.seed, &now.as_millisecond().to_string());
        environment.generators.entry((task::try_id(), now)).or_insert_with(new).fill_bytes(bytes);
    });
}

/// A generator that depends on nothing but its arguments.
pub(super) fn generator(seed: u64, purpose: &str) -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, Digest::of([&seed.to_be_bytes(), purpose.as_bytes()]).as_ref())
}

impl Environment {
    fn now(&self) -> Timestamp {
        self.entered_at + self.entered.elapsed()
    }
}
