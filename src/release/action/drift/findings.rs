//! Turns what the check of each object found into the new baseline, the report and the repair backoff. It does no I/O.

use tokio::time::Instant;

use crate::cluster::summary::Completion;
use crate::cluster::{ObjectId, ObjectRef};
use crate::digest::Digest;
use crate::manifest::Object;
use crate::release::error::Error;
use crate::release::objects::Applied;
use crate::release::outcome::DriftReport;
use crate::release::plan::Trigger;
use crate::release::repair_backoff::{RecentRepair, RepairBackoff, RepairResult, RepairTarget};
use crate::storage::{Baseline, Expected};
use crate::watches::PREFIX;

/// The result of checking one object. Each `String` is a message for the user.
#[derive(Debug)]
pub enum Finding {
    InSync(Expected),
    /// A patch was needed to prove that there is no drift.
    InSyncAfterPatch(Applied),
    /// Only its ownership metadata had to be restored.
    MetadataRestored(Applied),
    Repaired(Applied, String),
    /// It has drifted, and is left as it is.
    Drifted(String),
    Failed(String),
}

/// The finding for a Job with `ttlSecondsAfterFinished` that is gone. `None` if it is to be created again.
///
/// `completion` is what a watch last saw of it, and `is_unfinished` is what the baseline has noted.
pub fn of_vanished_job(
    job: &ObjectRef,
    completion: Completion,
    is_unfinished: bool,
    trigger: Trigger,
) -> Option<Finding> {
    let what = match completion {
        Completion::Succeeded => return Some(Finding::InSync(Expected::Absent)),
        Completion::Unknown if !is_unfinished => return Some(Finding::InSync(Expected::Absent)),
        // Somebody deleted it while it ran, which is drift like any other.
        Completion::Unfinished => return None,
        _ if trigger == Trigger::ReconcileAt => return None,
        Completion::Failed => "failed, and was then deleted",
        Completion::Unknown => "was deleted before it was seen to complete",
    };
    Some(Finding::Drifted(format!("{job} {what}; set {PREFIX}reconcile-at to run it again")))
}

/// The findings so far.
pub struct Tally<'a> {
    before: &'a Baseline,
    report: &'a mut DriftReport,
    pub baseline: Baseline,
    /// Whether the new baseline should be written to the record. A change that a single read can confirm again after a
    /// restart is kept only in memory, so that other controllers' edits cost no write.
    pub is_worth_storing: bool,
    pub repairs: Vec<String>,
}

impl<'a> Tally<'a> {
    pub fn new(
        before: &'a Baseline,
        objects: &[Object],
        drift_config_digest: Digest,
        report: &'a mut DriftReport,
    ) -> Self {
        let mut baseline = Baseline::new(drift_config_digest);
        baseline.pruned.clone_from(&before.pruned);
        baseline.unfinished.clone_from(&before.unfinished);
        for object in objects {
            baseline.set(&object.reference, before.get(object.id()).unwrap_or(Expected::Unknown));
        }
        let is_worth_storing = before.drift_config_digest != drift_config_digest;
        Self { before, report, baseline, is_worth_storing, repairs: Vec::new() }
    }

    /// Whether the earlier baseline was made under another drift configuration.
    pub fn has_new_config(&self) -> bool {
        self.before.drift_config_digest != self.baseline.drift_config_digest
    }

    /// Keeps the entries of kinds that are no longer served, and reports the first such kind. Their objects are then
    /// created again if the kind returns.
    pub fn keep_unserved_kinds(
        &mut self,
        why_unserved: impl Fn(&str, &str) -> Option<Error>,
        backoff: &mut RepairBackoff,
        now: Instant,
    ) {
        let mut first = None;
        for group in self.before.groups() {
            if let Some(error) = why_unserved(group.api_version(), group.kind()) {
                self.baseline.keep(group);
                first.get_or_insert(error);
            }
        }
        if let Some(error) = first {
            report_backoff(
                self.report,
                backoff.record(RepairTarget::UnservedKinds, RepairResult::Failed, error.to_string(), now),
            );
        }
    }

    /// Notes how far a Job that deletes itself has come. That is stored, because nothing shows it once the Job is gone.
    pub fn add_job(&mut self, id: ObjectId, finding: &Finding, completion: Completion) {
        let is_done = matches!(finding, Finding::InSync(Expected::Absent));
        self.baseline.set_completion(id, if is_done { Completion::Succeeded } else { completion });
        self.is_worth_storing |= self.baseline.unfinished.contains(&id) != self.before.unfinished.contains(&id);
    }

    pub fn add(&mut self, object: &ObjectRef, finding: Finding, backoff: &mut RepairBackoff, now: Instant) {
        let before = self.before.get(object.id).unwrap_or(Expected::Unknown);
        let (expected, is_worth_storing) = match &finding {
            Finding::InSync(expected) => {
                self.baseline.set_pruned(object.id, false);
                (*expected, before == Expected::Unknown)
            }
            // The fingerprint is stored so that a restart does not write to the object again.
            Finding::InSyncAfterPatch(applied) | Finding::MetadataRestored(applied) | Finding::Repaired(applied, _) => {
                self.baseline.set_pruned(object.id, applied.has_pruned_fields);
                let expected = Expected::Present(applied.fingerprint);
                (expected, before != expected)
            }
            Finding::Drifted(_) if !self.has_new_config() => (before, false),
            Finding::Drifted(_) | Finding::Failed(_) => (Expected::Unknown, false),
        };
        self.baseline.set(object, expected);
        let has_pruning_changed = self.baseline.pruned.contains(&object.id) != self.before.pruned.contains(&object.id);
        self.is_worth_storing |= is_worth_storing || has_pruning_changed;

        let target = RepairTarget::Object(object.id);
        match finding {
            Finding::InSync(_) | Finding::InSyncAfterPatch(_) => {}
            Finding::MetadataRestored(_) => {
                let message = format!("{object} keeps losing the release's marks, so repairs are backing off");
                backoff.record(target, RepairResult::Succeeded, message, now);
            }
            Finding::Repaired(_, what) => {
                backoff.record(
                    target,
                    RepairResult::Succeeded,
                    format!("{what} again and again, so repairs are backing off"),
                    now,
                );
                self.repairs.push(what);
            }
            Finding::Drifted(what) => self.report.drift.push(what),
            Finding::Failed(why) => report_backoff(self.report, backoff.record(target, RepairResult::Failed, why, now)),
        }
    }
}

/// Reports drift whose repair is backing off, and asks for a reconcile when the backoff ends.
pub fn report_backoff(report: &mut DriftReport, repair: &RecentRepair) {
    report.drift.push(repair.message.clone());
    if repair.result == RepairResult::Failed && report.repair_failure.is_none() {
        report.repair_failure = Some(repair.message.clone());
    }
    report.requeue_at = Some(report.requeue_at.map_or(repair.until, |earlier| earlier.min(repair.until)));
}

#[cfg(test)]
mod tests {
    use super::Expected::{Absent, Present, Unknown};
    use super::Finding::*;
    use super::*;
    use crate::cluster::summary::Fingerprint;
    use crate::testing::named_object;

    const OLD: Fingerprint = Fingerprint(10);
    const NEW: Fingerprint = Fingerprint(20);

    fn whole(fingerprint: Fingerprint) -> Applied {
        Applied { fingerprint, has_pruned_fields: false }
    }

    struct Result {
        expected: Expected,
        is_worth_storing: bool,
        repairs: usize,
        report: DriftReport,
    }

    fn tally(before: Expected, drift_config_digest: Digest, finding: Finding) -> Result {
        let objects = [named_object("ConfigMap", "a")];
        let mut baseline = Baseline::default();
        baseline.set(&objects[0].reference, before);
        let mut report = DriftReport::default();
        let mut tally = Tally::new(&baseline, &objects, drift_config_digest, &mut report);
        tally.add(&objects[0].reference, finding, &mut RepairBackoff::default(), Instant::now());
        let Tally { baseline, is_worth_storing, repairs, .. } = tally;
        Result { expected: baseline.get(objects[0].id()).unwrap(), is_worth_storing, repairs: repairs.len(), report }
    }

    #[test]
    fn a_baseline_is_stored_only_if_that_saves_a_write_after_a_restart() {
        let cases = [
            ("a harmless edit", Present(OLD), InSync(Present(NEW)), Present(NEW), false),
            ("first seen in sync", Unknown, InSync(Present(NEW)), Present(NEW), true),
            ("a finished Job", Present(OLD), InSync(Absent), Absent, false),
            ("proven by a patch", Present(OLD), InSyncAfterPatch(whole(NEW)), Present(NEW), true),
            ("restored to what it was", Present(OLD), MetadataRestored(whole(OLD)), Present(OLD), false),
            ("repaired to what it was", Present(OLD), Repaired(whole(OLD), String::new()), Present(OLD), false),
            ("repaired to something new", Present(OLD), Repaired(whole(NEW), String::new()), Present(NEW), true),
            ("left drifted", Present(OLD), Drifted(String::new()), Present(OLD), false),
            ("failed", Present(OLD), Failed(String::new()), Unknown, false),
        ];
        for (name, before, finding, expected, is_worth_storing) in cases {
            let result = tally(before, Digest::default(), finding);
            assert_eq!((result.expected, result.is_worth_storing), (expected, is_worth_storing), "{name}");
        }
    }

    #[test]
    fn a_job_that_is_gone_keeps_its_last_known_verdict() {
        let job = named_object("Job", "a").reference;
        let cases = [
            (Completion::Succeeded, true, Trigger::Event, "done"),
            (Completion::Unknown, false, Trigger::ReconcileAt, "done"),
            (Completion::Unknown, true, Trigger::Event, "degraded"),
            (Completion::Failed, false, Trigger::Event, "degraded"),
            (Completion::Unfinished, true, Trigger::Event, "run again"),
            (Completion::Failed, true, Trigger::ReconcileAt, "run again"),
            (Completion::Unknown, true, Trigger::ReconcileAt, "run again"),
        ];
        for (completion, is_unfinished, trigger, expected) in cases {
            let verdict = match of_vanished_job(&job, completion, is_unfinished, trigger) {
                Some(InSync(Absent)) => "done",
                Some(_) => "degraded",
                None => "run again",
            };
            assert_eq!(verdict, expected, "{completion:?}, {is_unfinished}, {trigger:?}");
        }
    }

    #[test]
    fn a_fingerprint_from_another_configuration_proves_nothing() {
        let result = tally(Present(OLD), Digest::of(["new"]), Drifted(String::new()));
        assert_eq!((result.expected, result.is_worth_storing), (Unknown, true));
    }

    #[test]
    fn only_drift_that_remains_is_reported_and_only_a_failure_is_retried() {
        // The columns are the repairs, the remaining drift, and whether there is a failure to retry.
        let cases = [
            (InSync(Present(NEW)), 0, 0, false),
            (MetadataRestored(whole(NEW)), 0, 0, false),
            (Repaired(whole(NEW), "it was deleted".into()), 1, 0, false),
            (Drifted("it is missing".into()), 0, 1, false),
            (Failed("it is forbidden".into()), 0, 1, true),
        ];
        for (finding, expected_repairs, drift, has_failed) in cases {
            let name = format!("{finding:?}");
            let Result { repairs, report, .. } = tally(Present(OLD), Digest::default(), finding);
            assert_eq!((repairs, report.drift.len()), (expected_repairs, drift), "{name}");
            assert_eq!(
                (report.repair_failure.is_some(), report.requeue_at.is_some()),
                (has_failed, has_failed),
                "{name}"
            );
        }
    }
}
