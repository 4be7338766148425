//! Waiting for a condition.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so the timeout can allow for a very busy machine.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value. On a timeout it panics with the probe's last error.
#[track_caller]
pub fn wait_for<T, E: Display>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    let mut pause = Duration::from_millis(25);
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting until {what}; last seen: {seen}"),
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || if holds() { Ok(()) } else { Err("not so") });
}
