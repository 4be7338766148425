//! Decides when a resource is reconciled again after a failure or a wait. These functions are pure: the caller gives
//! them the time and the jitter.

use std::time::Duration;

use tokio::time::Instant;

use super::report::{Report, ReportedError};
use crate::cluster::ApiError;
use crate::digest::Digest;
use crate::release::{ErrorClass, Outcome};
use crate::sync::exponential;

/// The status mentions conflicts only after this many in a row.
const QUIET_CONFLICTS: u32 = 5;
/// A transient error that has come this often in a row has lasted for nearly a minute.
const LASTING_FAILURES: u32 = 9;
/// When drift correction is tried again after an error that the status does not show.
const RETRY_HIDDEN_ERROR: Duration = Duration::from_secs(10);

/// The time, and a function that shortens a delay at random.
#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Instant,
    pub jitter: fn(Duration) -> Duration,
}

/// The failures in a row of one resource.
#[derive(Clone)]
pub struct Backoff {
    /// A digest of everything that the failed attempts depended on. An attempt with another key is made at once.
    key: Digest,
    /// Identifies the request that failed last.
    request: Option<Digest>,
    failures: u32,
    until: Instant,
    /// The error to report until then. A failure that the record holds needs none.
    error: Option<ReportedError>,
}

/// One failed attempt.
struct Attempt<'a> {
    key: Digest,
    class: ErrorClass,
    retry_after: Option<Duration>,
    error: Option<&'a ReportedError>,
}

impl Backoff {
    /// Whether an attempt with this key must wait.
    pub fn is_active(&self, key: Digest, now: Instant) -> bool {
        self.key == key && now < self.until
    }

    pub fn error(&self) -> Option<&ReportedError> {
        self.error.as_ref()
    }

    /// Whether the error is a conflict that is too recent to be worth showing in the status.
    pub fn is_quiet(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.class == ErrorClass::Conflict) && self.failures <= QUIET_CONFLICTS
    }

    /// Whether the error is of a kind that often passes by itself, and has not lasted long enough to alarm anyone.
    pub fn may_pass(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.class.is_transient()) && self.failures < LASTING_FAILURES
    }

    fn next(previous: Option<&Self>, attempt: &Attempt, clock: Clock) -> Self {
        let previous = previous.filter(|previous| previous.key == attempt.key);
        let request = match attempt.error {
            Some(error) => error.request,
            None => previous.and_then(|previous| previous.request),
        };
        let error = attempt.error.filter(|error| !error.is_rechecked).cloned();
        let earlier_failures = match previous {
            // An event woke the resource before the backoff ended, so the count and the deadline stay.
            Some(previous) if clock.now < previous.until => return Self { request, error, ..*previous },
            Some(previous) if !previous.has_progressed(attempt.class, request) => previous.failures,
            _ => 0,
        };
        let failures = earlier_failures.saturating_add(1);
        let (first, longest) = delays(attempt.class);
        let delay = (clock.jitter)(exponential(first, longest, failures)).max(attempt.retry_after.unwrap_or_default());
        Self { key: attempt.key, request, failures, until: clock.now + delay, error }
    }

    /// Whether an attempt got past the request that failed before. Two rejections can alternate, so they never count.
    fn has_progressed(&self, class: ErrorClass, request: Option<Digest>) -> bool {
        class != ErrorClass::NeedsClusterChange && self.request.zip(request).is_some_and(|(before, now)| before != now)
    }
}

/// The first delay, and the longest.
fn delays(class: ErrorClass) -> (Duration, Duration) {
    match class {
        ErrorClass::Conflict => (Duration::from_millis(20), Duration::from_secs(30)),
        ErrorClass::Transient => (Duration::from_millis(200), Duration::from_secs(30)),
        ErrorClass::NeedsClusterChange => (Duration::from_secs(1), Duration::from_secs(600)),
        ErrorClass::InvalidInput => (Duration::from_secs(30), Duration::from_secs(600)),
    }
}

/// The backoff to remember, and when to reconcile again unless an event comes first.
pub struct Retry {
    pub backoff: Option<Backoff>,
    pub at: Option<Instant>,
}

impl From<Backoff> for Retry {
    fn from(backoff: Backoff) -> Self {
        Self { at: Some(backoff.until), backoff: Some(backoff) }
    }
}

/// `key` is the digest of everything that the reconcile depended on.
pub fn after_report(previous: Option<&Backoff>, report: &Report, key: Digest, clock: Clock) -> Retry {
    let back_off =
        |class, retry_after, error| Backoff::next(previous, &Attempt { key, class, retry_after, error }, clock);
    let mut retry = match &report.result {
        Err(error) => back_off(error.class, error.retry_after, Some(error)).into(),
        Ok(Outcome::Failed(failure)) if !failure.is_final() => {
            back_off(ErrorClass::NeedsClusterChange, None, None).into()
        }
        Ok(Outcome::Waiting(wait)) => Retry {
            // A retry that is waiting, for a hook perhaps, has not succeeded yet, so its count of failures stays.
            backoff: if report.failure.is_some() { previous.cloned() } else { None },
            at: wait.requeue_after.map(|delay| clock.now + delay),
        },
        Ok(_) => Retry { backoff: None, at: None },
    };
    let next_repair = report.drift.as_ref().and_then(|drift| drift.requeue_at);
    let after_hidden_error = report.has_hidden_error.then(|| clock.now + RETRY_HIDDEN_ERROR);
    retry.at = retry.at.into_iter().chain(next_repair).chain(after_hidden_error).min();
    retry
}

/// For an error in reading or writing the custom resource itself.
pub fn after_resource_error(previous: Option<&Backoff>, error: &ApiError, clock: Clock) -> Retry {
    let class =
        if error.is_rejected() && !error.is(404) { ErrorClass::NeedsClusterChange } else { ErrorClass::Transient };
    let key = previous.map(|previous| previous.key).unwrap_or_default();
    Backoff::next(previous, &Attempt { key, class, retry_after: error.retry_after(), error: None }, clock).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::RequestError;
    use crate::cluster::fake::request_error;
    use crate::controller::report::Lifecycle;
    use crate::redact::Redactor;
    use crate::release::{Error, Wait, WaitReason};
    use crate::storage::FailureCause::Hook;
    use crate::testing::{failure, location};

    fn error(error: Error) -> Report {
        Report::from(Err(ReportedError::new(&error, Lifecycle::Deployed, &Redactor::default())))
    }

    fn api(code: u16, what: &str) -> Report {
        error(RequestError { what: what.into(), ..request_error(code) }.into())
    }

    fn failed(tries: u32) -> Report {
        Report::from(Ok(Outcome::Failed(failure(Hook, tries))))
    }

    fn waiting() -> Report {
        Report::from(Ok(Outcome::Waiting(Wait::at_most(Duration::from_secs(7), WaitReason::Hook, ""))))
    }

    fn clock(now: Instant) -> Clock {
        Clock { now, jitter: |delay| delay }
    }

    /// Gives each report when the delay before it has elapsed. Returns the delays in milliseconds, and the last backoff.
    fn run(reports: &[Report]) -> (Vec<Option<u128>>, Option<Backoff>) {
        let mut now = Instant::now();
        let mut backoff = None;
        let mut delays = Vec::new();
        for report in reports {
            let retry = after_report(backoff.as_ref(), report, Digest::default(), clock(now));
            delays.push(retry.at.map(|at| (at - now).as_millis()));
            now = retry.at.unwrap_or(now);
            backoff = retry.backoff;
        }
        (delays, backoff)
    }

    #[test]
    fn the_delay_doubles_until_the_reconcile_gets_further() {
        let succeeded = || Report::from(Ok(Outcome::UpToDate));
        let retrying = Report { failure: Some(failure(Hook, 1)), ..waiting() };
        let invalid = || error(Error::Source { what: String::new(), why: String::new() });
        let cases = [
            ("conflicts", vec![api(409, "a"), api(409, "a")], vec![Some(20), Some(40)]),
            ("server errors", vec![api(500, "a"), api(500, "a"), api(500, "a")], vec![Some(200), Some(400), Some(800)]),
            (
                "a later request fails",
                vec![api(500, "a"), api(500, "a"), api(500, "b")],
                vec![Some(200), Some(400), Some(200)],
            ),
            (
                "rejections alternate",
                vec![api(403, "a"), api(403, "b"), api(403, "a")],
                vec![Some(1000), Some(2000), Some(4000)],
            ),
            ("invalid input", vec![invalid(), invalid()], vec![Some(30_000), Some(60_000)]),
            ("a success between", vec![api(500, "a"), succeeded(), api(500, "a")], vec![Some(200), None, Some(200)]),
            ("a wait between", vec![api(500, "a"), waiting(), api(500, "a")], vec![Some(200), Some(7000), Some(200)]),
            (
                "a retry waits for its hook",
                vec![failed(1), retrying, failed(2)],
                vec![Some(1000), Some(7000), Some(2000)],
            ),
            ("a repair fails as well", vec![Report { has_hidden_error: true, ..invalid() }], vec![Some(10_000)]),
            ("out of tries", vec![failed(2), failed(3)], vec![Some(1000), None]),
        ];
        for (name, reports, expected) in cases {
            assert_eq!(run(&reports).0, expected, "{name}");
        }
    }

    #[test]
    fn the_delay_has_a_limit() {
        for (code, longest) in [(409, 30_000), (500, 30_000), (403, 600_000)] {
            let reports: Vec<Report> = (0..40).map(|_| api(code, "a")).collect();
            assert_eq!(run(&reports).0.last(), Some(&Some(longest)), "{code}");
        }
    }

    #[test]
    fn only_new_inputs_end_a_backoff_early() {
        let start = Instant::now();
        let first = after_report(None, &api(403, "a"), Digest::default(), clock(start)).backoff.unwrap();
        let soon = start + Duration::from_millis(100);
        let edited = Digest::of(["edited"]);
        assert!(first.is_active(Digest::default(), soon));
        assert!(!first.is_active(edited, soon));

        for (key, expected) in [(Digest::default(), start), (edited, soon)] {
            let retry = after_report(Some(&first), &api(403, "a"), key, clock(soon));
            assert_eq!(retry.at, Some(expected + Duration::from_secs(1)));
        }
    }

    #[test]
    fn the_server_can_ask_for_a_longer_delay() {
        let mut throttled = api(429, "a");
        throttled.result.as_mut().unwrap_err().retry_after = Some(Duration::from_secs(9));
        assert_eq!(run(&[throttled]).0, [Some(9000)]);
    }

    #[test]
    fn conflicts_are_reported_from_the_sixth_on() {
        for (code, count, is_quiet) in [(409, 5, true), (409, 6, false), (500, 1, false)] {
            let reports: Vec<Report> = (0..count).map(|_| api(code, "a")).collect();
            assert_eq!(run(&reports).1.unwrap().is_quiet(), is_quiet, "{count} times {code}");
        }
    }

    #[test]
    fn a_name_conflict_is_checked_again_on_every_event() {
        assert!(run(&[api(403, "a")]).1.unwrap().error().is_some());
        assert!(run(&[error(Error::owned_by_another_resource(&location()))]).1.unwrap().error().is_none());
    }
}
