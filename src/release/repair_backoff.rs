//! Slows down the repair of an object that keeps drifting, so that the operator does not fight another controller at
//! full speed.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::ObjectId;
use crate::sync::backoff;

/// This many repairs of one object in quick succession are made without a delay.
const FREE_REPAIRS: u32 = 5;
/// An object that needs no repair for this long after its delay starts again from zero.
const BACKOFF_RESET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct RepairBackoff(BTreeMap<RepairTarget, RecentRepair>);

pub struct RecentRepair {
    count: u32,
    /// The object is not repaired again before this time.
    pub until: Instant,
    pub result: RepairResult,
    /// What the status says until then.
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RepairTarget {
    Object(ObjectId),
    /// All objects whose kinds the cluster no longer serves.
    UnservedKinds,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RepairResult {
    Succeeded,
    Failed,
}

impl RepairBackoff {
    pub fn record(
        &mut self,
        target: RepairTarget,
        result: RepairResult,
        message: String,
        now: Instant,
    ) -> &RecentRepair {
        let count = self.0.remove(&target).map_or(0, |earlier| earlier.count) + 1;
        let delayed_count = match result {
            RepairResult::Succeeded => count.saturating_sub(FREE_REPAIRS),
            RepairResult::Failed => count,
        };
        let delay = match delayed_count {
            0 => Duration::ZERO,
            _ => backoff(Duration::from_millis(500), Duration::from_secs(600), delayed_count),
        };
        self.0.entry(target).or_insert(RecentRepair { count, until: now + delay, result, message })
    }

    /// The object's last repair, if its delay has not elapsed.
    pub fn active(&self, id: ObjectId, now: Instant) -> Option<&RecentRepair> {
        self.0.get(&RepairTarget::Object(id)).filter(|repair| now < repair.until)
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.retain(|_, repair| now < repair.until + BACKOFF_RESET);
        // A map that has been emptied keeps its last node until it is cleared, and every release has one of these.
        if self.0.is_empty() {
            self.0.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RepairResult::*;
    use super::*;

    const ID: ObjectId = ObjectId(1);

    fn after(count: u32, result: RepairResult, now: Instant) -> RepairBackoff {
        let mut backoff = RepairBackoff::default();
        for _ in 0..count {
            backoff.record(RepairTarget::Object(ID), result, String::new(), now);
        }
        backoff
    }

    #[test]
    fn failures_back_off_at_once_and_successes_only_after_five() {
        let now = Instant::now();
        let cases =
            [(5, Succeeded, 0.0), (6, Succeeded, 0.5), (8, Succeeded, 2.0), (1, Failed, 0.5), (99, Failed, 600.0)];
        for (count, result, seconds) in cases {
            let backoff = after(count, result, now);
            let delay = backoff.active(ID, now).map_or(0.0, |repair| (repair.until - now).as_secs_f64());
            assert!((0.9 * seconds..=seconds).contains(&delay), "after {count}: {delay} s instead of {seconds} s");
            assert!(backoff.active(ObjectId(2), now).is_none());
        }
    }

    #[test]
    fn an_object_that_is_left_alone_starts_again() {
        let start = Instant::now();
        for (quiet_seconds, is_delayed) in [(59, true), (60, false)] {
            let mut backoff = after(5, Succeeded, start);
            let now = start + Duration::from_secs(quiet_seconds);
            backoff.expire(now);
            backoff.record(RepairTarget::Object(ID), Succeeded, String::new(), now);
            assert_eq!(backoff.active(ID, now).is_some(), is_delayed, "after {quiet_seconds} s");
        }
    }
}
