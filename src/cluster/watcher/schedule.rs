//! Decides how long a watch request stays open, when a watch counts as broken, and when it is tried again.

use std::time::Duration;

use crate::cluster::ApiError;
use crate::sync::backoff;

/// How long the server is asked to keep one watch request open. It sends no bookmarks while a kind does not change, so
/// silence proves nothing. Only a request that outlasts this time shows that the server or the connection is dead.
pub const WATCH_TIMEOUT: Duration = Duration::from_secs(80);
/// How much later than it was asked to the server may end a watch.
pub const MAX_LATENESS: Duration = Duration::from_secs(10);
/// A watch that has been open for this long was working, so earlier failures no longer count.
const MIN_HEALTHY_DURATION: Duration = Duration::from_secs(10);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// A missing role or CRD may come back at any time, and nothing tells us when it does.
const MAX_DELAY_AFTER_REJECTION: Duration = Duration::from_secs(60);

/// How far an attempt to list and watch got before it failed.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// The list or the watch request failed, this long after the attempt began.
    NotOpened(Duration),
    /// The watch was open for this long, and then ended before its time.
    Interrupted(Duration),
    /// The server did not end the watch in time, or the handler panicked. Events may have been missed for a while.
    Stalled,
}

pub struct Retry {
    pub delay: Duration,
    /// One quick failure is not reported, because the next attempt usually succeeds at once.
    pub is_broken: bool,
}

pub struct Schedule {
    /// The time that the next watch request asks for.
    pub watch_timeout: Duration,
    /// Failures in a row.
    failures: u32,
    /// Rejections in a row. They have their own count, because a server that is back from an outage answers 403 until
    /// it has read its roles.
    rejections: u32,
    /// Whether the last attempt was a working watch whose connection was cut.
    was_cut: bool,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { watch_timeout: WATCH_TIMEOUT, failures: 0, rejections: 0, was_cut: false }
    }
}

impl Schedule {
    /// The server has ended a watch on time.
    pub fn on_success(&mut self) {
        *self = Self { watch_timeout: self.watch_timeout, ..Self::default() };
    }

    pub fn on_failure(&mut self, failure: Failure, error: &ApiError) -> Retry {
        let was_cut = std::mem::take(&mut self.was_cut);
        if let Failure::Interrupted(open_for) = failure
            && open_for > MIN_HEALTHY_DURATION
        {
            self.on_success();
            self.was_cut = error.status().is_none();
            // Some load balancers cut every connection after a fixed time. Each cut costs a list, so we renew sooner.
            if was_cut && self.was_cut {
                self.watch_timeout = (open_for * 2 / 3).clamp(MIN_HEALTHY_DURATION, self.watch_timeout);
            }
        }
        self.failures = self.failures.saturating_add(1);
        self.rejections = if error.is_rejected() { self.rejections.saturating_add(1) } else { 0 };
        let delay = if error.is_rejected() {
            backoff(Duration::from_secs(1), MAX_DELAY_AFTER_REJECTION, self.rejections)
        } else {
            backoff(Duration::from_millis(100), MAX_DELAY, self.failures)
        };
        let has_hung = match failure {
            Failure::NotOpened(took) => took > MIN_HEALTHY_DURATION,
            Failure::Interrupted(_) => false,
            Failure::Stalled => true,
        };
        let retry_after = error.retry_after().unwrap_or_default().min(MAX_DELAY_AFTER_REJECTION);
        Retry { delay: delay.max(retry_after), is_broken: has_hung || self.failures > 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::Failure::*;
    use super::*;
    use crate::cluster::fake;

    fn refused(code: u16) -> (Failure, ApiError) {
        (NotOpened(Duration::ZERO), fake::request_error(code).source)
    }

    fn lost(failure: Failure) -> (Failure, ApiError) {
        (failure, ApiError::Unreachable { address: String::new(), cause: String::new() })
    }

    fn cut_after(seconds: u64) -> (Failure, ApiError) {
        lost(Interrupted(Duration::from_secs(seconds)))
    }

    #[test]
    fn failures_set_the_delay_the_state_and_the_next_timeout() {
        let outage = || vec![refused(503); 20];
        // The failures, and after the last: the longest delay in milliseconds, whether it is broken, and the timeout.
        let cases = [
            ("one cut", vec![cut_after(30)], 100, false, 80),
            ("a cut and a refusal", vec![cut_after(30), refused(503)], 200, true, 80),
            ("an outage", outage(), 5_000, true, 80),
            ("a 403 after an outage", [outage(), vec![refused(403)]].concat(), 1_000, true, 80),
            ("a cut long after an outage", [outage(), vec![cut_after(30)]].concat(), 100, false, 80),
            ("a CRD that stays away", vec![refused(404); 20], 60_000, true, 80),
            ("a request that hung", vec![lost(NotOpened(Duration::from_secs(65)))], 100, true, 80),
            ("a dead connection", vec![lost(Stalled)], 100, true, 80),
            ("watches that end at once", vec![cut_after(0); 3], 400, true, 80),
            ("a load balancer's timeout", vec![cut_after(30); 2], 100, false, 20),
            ("two restarts of the server", vec![cut_after(30), refused(503), cut_after(30)], 100, false, 80),
        ];
        for (name, failures, milliseconds, is_broken, timeout) in cases {
            let mut schedule = Schedule::default();
            let retries: Vec<_> =
                failures.iter().map(|(failure, error)| schedule.on_failure(*failure, error)).collect();
            let retry = retries.last().unwrap();
            assert!((milliseconds * 9 / 10..=milliseconds).contains(&retry.delay.as_millis()), "{name}");
            assert_eq!((retry.is_broken, schedule.watch_timeout.as_secs()), (is_broken, timeout), "{name}");
        }
    }
}
