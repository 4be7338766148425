//! Decides what a change of the status is worth telling: an Event about `Ready`, and a notification. These functions are
//! pure.

use super::report::{Lifecycle, Report};
use crate::cluster::health::Health;
use crate::notify::{Notice, Topic};
use crate::release::Outcome;
use crate::resource::{ConditionType, Conditions, Notified, Readiness, ReadyChange, Status, Trouble};

/// A reconcile that has ended.
#[derive(Clone, Copy)]
pub struct Ended<'a> {
    /// The status when it began.
    pub before: &'a Status,
    pub report: &'a Report,
    pub conditions: &'a Conditions,
    pub lifecycle: Lifecycle,
}

impl Ended<'_> {
    fn has_failed(&self) -> bool {
        self.conditions.release_failed.is_some() || self.conditions.irreconcilable.is_some()
    }

    /// The revision that has failed, or else the deployed one.
    fn revision(&self) -> Option<u32> {
        let failure = match &self.report.result {
            Ok(Outcome::Failed(failure)) => Some(failure),
            _ => self.report.failure.as_ref(),
        };
        let deployed = self.report.drift.as_ref().map(|drift| drift.revision);
        failure.map(|failure| failure.revision).or(deployed).or(self.revision_before())
    }

    fn revision_before(&self) -> Option<u32> {
        self.before.deployed_release()?.revision
    }
}

pub fn ready_change(ended: &Ended, generation: i64) -> Option<ReadyChange> {
    let Ended { before, conditions, lifecycle, .. } = ended;
    let ready_before = before.condition(ConditionType::Ready);
    // A failure has a Warning of its own, which says more.
    if *lifecycle == Lifecycle::Deleted || ended.has_failed() {
        return None;
    }
    if conditions.readiness == Readiness::Ready {
        // A release that is ready at once has never been anything else.
        return ready_before.is_some_and(|ready| ready.is_false()).then_some(ReadyChange::Gained);
    }
    if conditions.health == Health::Degraded && before.health() != Some(Health::Degraded) {
        return Some(ReadyChange::Degraded);
    }
    let is_unprovoked = before.observed_generation() == Some(generation)
        && ended.report.result == Ok(Outcome::UpToDate)
        && ended.revision() == ended.revision_before()
        && conditions.readiness != Readiness::Paused;
    let change = if is_unprovoked { ReadyChange::Lost } else { ReadyChange::LostToChange };
    before.is_true(ConditionType::Ready).then_some(change)
}

/// The notification to send, and what the status is to remember. `may_pass` says that the reconcile's error is too recent
/// to tell of.
pub fn notice<'a>(ended: &Ended<'a>, generation: i64, may_pass: bool) -> (Option<Notice<'a>>, Option<Notified>) {
    let Ended { before, conditions, .. } = *ended;
    let told = before.notified();
    let about = |topic, reason, message| Some(Notice { topic, revision: ended.revision(), reason, message });
    let (reason, message) = (conditions.ready.reason.as_str(), conditions.ready.message.as_str());
    let (trouble, topic) = match conditions.health {
        _ if may_pass => return (None, told),
        _ if ended.has_failed() => (Trouble::Failed, Topic::Failed),
        Health::Degraded => (Trouble::Degraded, Topic::Degraded),
        _ if conditions.readiness == Readiness::Ready && told.is_some() => {
            return (about(Topic::Recovered, reason, message), None);
        }
        Health::Healthy | Health::Progressing | Health::Suspended => return (None, told),
    };
    // An edit that goes wrong is news, even if the generation before it had gone wrong too. But Pods stay degraded for a
    // while after the very edit that mends them.
    let is_still_degraded = trouble == Trouble::Degraded && before.health() == Some(Health::Degraded);
    let is_repeat = |told: Notified| {
        told.trouble >= trouble && (is_still_degraded || told.generation.is_none_or(|told| told == generation))
    };
    if told.is_some_and(is_repeat) {
        return (None, told);
    }
    let notice = match &conditions.release_failed {
        // During the rollback, `Ready` is about that and not about the failure.
        Some(failure) if conditions.health != Health::Degraded => about(topic, failure.reason, &failure.message),
        _ => about(topic, reason, message),
    };
    (notice, Some(Notified { trouble, generation: Some(generation) }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::health::HealthStatus;
    use crate::controller::conditions::conditions;
    use crate::release::{DriftReport, Wait, WaitReason};
    use crate::storage::FailureCause;
    use crate::testing;
    use crate::watches::Settings;

    /// The status of generation 1 at revision 1. `told` is the reason of `Notified`, if it is not empty.
    fn status(health: &str, told: &str) -> Status {
        let ready = if health == "Healthy" { "True" } else { "False" };
        let mut conditions = vec![json!({"type": "Ready", "status": ready})];
        if !told.is_empty() {
            conditions.push(json!({"type": "Notified", "status": "True", "reason": told, "observedGeneration": 1}));
        }
        let status = json!({"conditions": conditions, "health": health, "observedGeneration": 1, "deployedRelease": {"revision": 1}});
        serde_json::from_str(&status.to_string()).unwrap()
    }

    fn deployed(revision: u32, health: Health) -> Report {
        let drift = DriftReport { revision, health: HealthStatus::new(health, "why".into()), ..DriftReport::default() };
        Report { wanted: Some(drift.inputs), drift: Some(drift), ..Report::from(Ok(Outcome::UpToDate)) }
    }

    fn failed() -> Report {
        Report::from(Ok(Outcome::Failed(testing::failure(FailureCause::Hook, 1))))
    }

    /// A retry or a rollback that waits for a hook.
    fn waiting_after_failure() -> Report {
        let waiting = Report::from(Ok(Outcome::Waiting(Wait::until_event(WaitReason::Hook, "a hook"))));
        Report { failure: Some(testing::failure(FailureCause::Hook, 1)), ..waiting }
    }

    fn after<T>(before: &Status, report: &Report, decide: impl FnOnce(&Ended) -> T) -> T {
        let lifecycle = Lifecycle::Deployed;
        decide(&Ended { before, report, conditions: &conditions(report, lifecycle, &Settings::default()), lifecycle })
    }

    #[test]
    fn losing_and_regaining_ready_is_an_event() {
        use ReadyChange::*;
        let cases = [
            ("ready at once", Status::default(), deployed(1, Health::Healthy), 1, None),
            ("still ready", status("Healthy", ""), deployed(1, Health::Healthy), 1, None),
            ("a Pod went", status("Healthy", ""), deployed(1, Health::Progressing), 1, Some(Lost)),
            ("an edit", status("Healthy", ""), deployed(2, Health::Progressing), 2, Some(LostToChange)),
            ("a new chart", status("Healthy", ""), deployed(2, Health::Progressing), 1, Some(LostToChange)),
            ("still waiting", status("Progressing", ""), deployed(1, Health::Progressing), 1, None),
            ("out of time", status("Progressing", ""), deployed(1, Health::Degraded), 1, Some(Degraded)),
            ("still degraded", status("Degraded", ""), deployed(1, Health::Degraded), 1, None),
            ("mended", status("Degraded", ""), deployed(1, Health::Healthy), 1, Some(Gained)),
            ("failed", status("Healthy", ""), failed(), 2, None),
        ];
        for (name, before, report, generation, expected) in cases {
            assert_eq!(after(&before, &report, |ended| ready_change(ended, generation)), expected, "{name}");
        }
    }

    #[test]
    fn trouble_and_its_end_are_each_told_once() {
        use Topic::*;
        let (degraded, healthy) = (|| deployed(1, Health::Degraded), || deployed(1, Health::Healthy));
        // The columns are what was told, the report, the generation, the notification, and whether the status remembers one.
        let cases = [
            ("", healthy(), 1, None, false),
            ("", deployed(1, Health::Progressing), 1, None, false),
            ("", failed(), 1, Some(Failed), true),
            ("", waiting_after_failure(), 1, Some(Failed), true),
            ("Failed", waiting_after_failure(), 1, None, true),
            ("Failed", failed(), 1, None, true),
            ("Failed", failed(), 2, Some(Failed), true),
            ("Failed", degraded(), 1, None, true),
            ("", degraded(), 1, Some(Degraded), true),
            ("Degraded", degraded(), 1, None, true),
            ("Degraded", failed(), 1, Some(Failed), true),
            ("Degraded", deployed(2, Health::Progressing), 2, None, true),
            ("Degraded", healthy(), 2, Some(Recovered), false),
        ];
        for (told, report, generation, topic, remembers) in cases {
            let decided = after(&status("Progressing", told), &report, |ended| {
                let (notice, notified) = notice(ended, generation, false);
                (notice.map(|notice| notice.topic), notified.is_some())
            });
            assert_eq!(decided, (topic, remembers), "{told:?} {:?} at {generation}", report.result);
        }
        assert!(after(&Status::default(), &failed(), |ended| notice(ended, 1, true) == (None, None)));
    }

    #[test]
    fn after_an_edit_degraded_is_told_again_only_if_it_had_ended() {
        for (health, is_told) in [("Degraded", false), ("Progressing", true)] {
            let (before, report) = (status(health, "Degraded"), deployed(2, Health::Degraded));
            assert_eq!(after(&before, &report, |ended| notice(ended, 2, false).0.is_some()), is_told, "{health}");
        }
    }
}
