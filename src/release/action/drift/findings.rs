//! Turns what the check of each object found into the new baseline, the report and the repair backoff. It does no I/O.

use tokio::time::Instant;

use crate::cluster::ObjectRef;
use crate::cluster::summary::Fingerprint;
use crate::digest::Digest;
use crate::manifest::Object;
use crate::release::error::Error;
use crate::release::outcome::DriftReport;
use crate::release::repair_backoff::{RecentRepair, RepairBackoff, RepairResult, RepairTarget};
use crate::storage::{Baseline, Expected};

/// The result of checking one object. Each `String` is a message for the user.
#[derive(Debug)]
pub enum Finding {
    InSync(Expected),
    /// A patch was needed to prove that there is no drift.
    InSyncAfterPatch(Fingerprint),
    /// Only its ownership metadata had to be restored.
    MetadataRestored(Fingerprint),
    Repaired(Fingerprint, String),
    /// It has drifted, and repairs are switched off.
    Drifted(String),
    Failed(String),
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
        is_served: impl Fn(&str, &str) -> bool,
        backoff: &mut RepairBackoff,
        now: Instant,
    ) {
        let unserved: Vec<_> =
            self.before.groups().iter().filter(|group| !is_served(group.api_version(), group.kind())).collect();
        for group in &unserved {
            self.baseline.keep(group);
        }
        if let Some(first) = unserved.first() {
            let error = Error::Unserved { api_version: first.api_version().into(), kind: first.kind().into() };
            report_backoff(
                self.report,
                backoff.record(RepairTarget::UnservedKinds, RepairResult::Failed, error.to_string(), now),
            );
        }
    }

    pub fn add(&mut self, object: &ObjectRef, finding: Finding, backoff: &mut RepairBackoff, now: Instant) {
        let before = self.before.get(object.id).unwrap_or(Expected::Unknown);
        let (expected, is_worth_storing) = match &finding {
            Finding::InSync(expected) => (*expected, before == Expected::Unknown),
            // The fingerprint is stored so that a restart does not write to the object again.
            Finding::InSyncAfterPatch(fingerprint)
            | Finding::MetadataRestored(fingerprint)
            | Finding::Repaired(fingerprint, _) => {
                let expected = Expected::Present(*fingerprint);
                (expected, before != expected)
            }
            Finding::Drifted(_) if !self.has_new_config() => (before, false),
            Finding::Drifted(_) | Finding::Failed(_) => (Expected::Unknown, false),
        };
        self.baseline.set(object, expected);
        self.is_worth_storing |= is_worth_storing;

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
    use crate::testing::named_object;

    const OLD: Fingerprint = Fingerprint(10);
    const NEW: Fingerprint = Fingerprint(20);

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
            ("proven by a patch", Present(OLD), InSyncAfterPatch(NEW), Present(NEW), true),
            ("restored to what it was", Present(OLD), MetadataRestored(OLD), Present(OLD), false),
            ("repaired to what it was", Present(OLD), Repaired(OLD, String::new()), Present(OLD), false),
            ("repaired to something new", Present(OLD), Repaired(NEW, String::new()), Present(NEW), true),
            ("left drifted", Present(OLD), Drifted(String::new()), Present(OLD), false),
            ("failed", Present(OLD), Failed(String::new()), Unknown, false),
        ];
        for (name, before, finding, expected, is_worth_storing) in cases {
            let result = tally(before, Digest::default(), finding);
            assert_eq!((result.expected, result.is_worth_storing), (expected, is_worth_storing), "{name}");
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
            (MetadataRestored(NEW), 0, 0, false),
            (Repaired(NEW, "it was deleted".into()), 1, 0, false),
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
