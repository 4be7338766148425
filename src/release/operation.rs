//! An install, upgrade, rollback or uninstall that is in progress, and what it knows about earlier revisions.
//! These types do no I/O.

use std::collections::HashSet;

use super::objects::{ApplyOptions, Existence, Strategy};
use super::options::ReleaseOptions;
use super::ownership::Unowned;
use super::patch::MergeInput;
use super::plan::Fallback;
use crate::cluster::summary::Fingerprint;
use crate::cluster::{ObjectId, Write};
use crate::manifest::Object;
use crate::storage::{Baseline, Expected, HookEvent, HookState, LastRun, Operation, Progress, Record, RevisionState};

pub struct PendingOperation {
    /// Its `state` is the one that was last stored. `sync_state` brings it up to date.
    pub record: Record,
    /// The revision's state, apart from its progress, which a pending operation always has.
    pub state: RevisionState,
    pub progress: Progress,
    /// The objects of the record's manifest.
    pub objects: Vec<Object>,
    pub earlier: LiveRevisions,
    /// The objects that this reconcile has found not to exist.
    pub absent: HashSet<ObjectId>,
    /// Whether pre-upgrade hooks or CRDs are applied before the objects. A dry run cannot take those into account.
    pub has_prerequisites: bool,
}

/// The other revisions whose objects may exist.
#[derive(Default)]
pub struct LiveRevisions {
    /// Each revision with its objects, oldest first.
    pub revisions: Vec<(u32, Vec<Object>)>,
    deployed: Option<u32>,
    /// The baseline of the deployed revision, if its record is verified.
    baseline: Option<Baseline>,
}

impl LiveRevisions {
    /// Says which revision is deployed. Only a verified one has a `baseline`.
    pub fn set_deployed(&mut self, revision: u32, baseline: Option<Baseline>) {
        self.deployed = Some(revision);
        self.baseline = baseline;
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> + Clone {
        self.revisions.iter().flat_map(|(_, objects)| objects)
    }

    /// The object as the deployed revision has it.
    pub fn deployed_object(&self, id: ObjectId) -> Option<&Object> {
        let (_, objects) = self.revisions.iter().find(|(revision, _)| self.deployed == Some(*revision))?;
        objects.iter().find(|object| object.id() == id)
    }

    pub fn fallback(&self) -> Fallback {
        match (self.deployed, &self.baseline) {
            (None, _) => Fallback::NothingDeployed,
            (Some(_), Some(_)) => Fallback::Verified,
            (Some(_), None) => Fallback::Unverified,
        }
    }
}

impl PendingOperation {
    pub fn new(record: Record, objects: Vec<Object>, earlier: LiveRevisions) -> Self {
        let mut state = record.state.clone().unwrap_or_default();
        let progress = *state.progress.take().unwrap_or_default();
        Self { record, state, progress, objects, earlier, absent: HashSet::new(), has_prerequisites: false }
    }

    pub fn has_hook(&self, event: HookEvent) -> bool {
        self.record.content().hooks.iter().any(|hook| hook.runs_on(event))
    }

    pub fn merge_input<'a>(&'a self, object: &'a Object) -> MergeInput<'a> {
        MergeInput::new(object, &self.objects, self.earlier.objects())
    }

    /// Whether the deployed manifest proves that the object is the release's, even without ownership metadata.
    /// An unverified record proves that only inside the release's namespace, which its writer could edit anyway.
    pub fn is_deployed(&self, object: &Object, options: &ReleaseOptions) -> bool {
        let is_proof =
            self.earlier.fallback() == Fallback::Verified || object.reference.namespace == options.location().namespace;
        is_proof && self.earlier.deployed_object(object.id()).is_some()
    }

    pub fn apply_options(&self, object: &Object, options: &ReleaseOptions, write: Write) -> ApplyOptions {
        let is_forced = match self.state.operation {
            Operation::Upgrade => options.settings.upgrade_force,
            Operation::Rollback => options.settings.rollback_force,
            Operation::Install | Operation::Uninstall => false,
        };
        ApplyOptions {
            write,
            strategy: if is_forced { Strategy::Replace } else { Strategy::Merge },
            existence: if self.absent.contains(&object.id()) { Existence::Absent } else { Existence::Unknown },
            unowned: if self.is_deployed(object, options) { Unowned::Adopt } else { options.unowned() },
        }
    }

    /// Whether the object needs no write: the deployed revision has the same text for it, and left it with `live` as its
    /// fingerprint.
    pub fn is_unchanged(&self, object: &Object, live: Fingerprint, options: &ReleaseOptions) -> bool {
        let (Some(baseline), Some(deployed)) = (&self.earlier.baseline, self.earlier.deployed_object(object.id()))
        else {
            return false;
        };
        baseline.drift_config_digest == options.drift_config_digest
            && baseline.get(object.id()) == Some(Expected::Present(live))
            && deployed.document.has_same_text(&object.document)
            && !self.merge_input(object).gains_or_loses_autoscaler()
    }

    /// Forgets the failure of inputs that are no longer wanted. The objects that its tries adopted are still not deleted.
    pub fn drop_failure(&mut self) {
        self.progress.preexisting = self.state.failure.take().map(|failure| failure.preexisting).unwrap_or_default();
    }

    /// Puts the state and the progress on the record, and returns whether that changed it.
    pub(super) fn sync_state(&mut self) -> bool {
        let state = Some(RevisionState { progress: Some(Box::new(self.progress.clone())), ..self.state.clone() });
        let has_changed = self.record.state != state;
        self.record.state = state;
        has_changed
    }

    /// Writes each hook's last run into the record, where `helm status` shows it.
    pub(super) fn record_hook_runs(&mut self) {
        for run in &self.progress.hooks {
            let (phase, completed_at) = match &run.state {
                HookState::Succeeded(at) => ("Succeeded", at.to_string()),
                HookState::Failed(at, _) => ("Failed", at.to_string()),
                HookState::Pending | HookState::Running => ("Unknown", String::new()),
            };
            if let Some(hook) = self.record.content_mut().hooks.get_mut(run.index) {
                hook.last_run = LastRun { started_at: run.started.to_string(), completed_at, phase: phase.into() };
            }
        }
    }
}
