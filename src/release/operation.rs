//! An install, upgrade, rollback or uninstall that is in progress, and what it knows about earlier revisions.
//! These types do no I/O.

use std::collections::HashSet;

use super::indexed::IndexedObjects;
use super::objects::{ApplyOptions, Existence, Strategy};
use super::options::ReleaseOptions;
use super::ownership::Unowned;
use super::patch::MergeInput;
use super::plan::Fallback;
use crate::cluster::summary::Fingerprint;
use crate::cluster::{ObjectId, Write};
use crate::manifest::Object;
use crate::storage::{Baseline, Expected, HookEvent, HookState, LastRun, Operation, Progress, Record, RevisionState};

/// The built-in kinds that have immutable fields, and whose deletion loses nothing.
const DISPOSABLE_KINDS: [&str; 14] = [
    "CSIDriver",
    "ClusterRoleBinding",
    "ConfigMap",
    "DaemonSet",
    "Deployment",
    "IngressClass",
    "Job",
    "Pod",
    "PriorityClass",
    "ReplicaSet",
    "RoleBinding",
    "Service",
    "StatefulSet",
    "StorageClass",
];

pub struct PendingOperation {
    /// Its `state` is the one that was last stored. `sync_state` brings it up to date.
    pub record: Record,
    /// The revision's state, apart from its progress, which a pending operation always has.
    pub state: RevisionState,
    pub progress: Progress,
    /// The objects of the record's manifest.
    pub objects: IndexedObjects,
    pub earlier: LiveRevisions,
    /// The objects that this reconcile has found not to exist.
    pub absent: HashSet<ObjectId>,
    /// Whether pre-upgrade hooks or CRDs are applied before the objects. A dry run cannot take those into account.
    pub has_prerequisites: bool,
    /// Whether no revision has ever been deployed, so that only earlier tries have made the release's objects.
    pub is_first_install: bool,
}

/// The other revisions whose objects may exist.
#[derive(Default)]
pub struct LiveRevisions {
    /// Each revision with its objects, oldest first.
    pub revisions: Vec<(u32, IndexedObjects)>,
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
        self.manifests().flat_map(|objects| objects.iter())
    }

    /// Whether any of the revisions has the object.
    pub fn contains(&self, id: ObjectId) -> bool {
        self.manifests().any(|objects| objects.by_id(id).is_some())
    }

    fn manifests(&self) -> impl Iterator<Item = &IndexedObjects> + Clone {
        self.revisions.iter().map(|(_, objects)| objects)
    }

    /// The ids of each revision's objects.
    pub fn ids(&self) -> Vec<(u32, Vec<ObjectId>)> {
        self.revisions.iter().map(|(revision, objects)| (*revision, objects.iter().map(Object::id).collect())).collect()
    }

    pub fn deployed_objects(&self) -> Option<&IndexedObjects> {
        self.revisions.iter().find(|(revision, _)| self.deployed == Some(*revision)).map(|(_, objects)| objects)
    }

    /// The object as the deployed revision has it.
    pub fn deployed_object(&self, id: ObjectId) -> Option<&Object> {
        self.deployed_objects()?.by_id(id)
    }

    pub fn deployed_ids(&self) -> impl Iterator<Item = ObjectId> {
        self.deployed_objects().into_iter().flat_map(|objects| objects.iter()).map(Object::id)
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
        Self {
            record,
            state,
            progress,
            objects: objects.into(),
            earlier,
            absent: HashSet::new(),
            has_prerequisites: false,
            is_first_install: false,
        }
    }

    pub fn has_hook(&self, event: HookEvent) -> bool {
        self.record.content().hooks.iter().any(|hook| hook.runs_on(event))
    }

    /// Whether an earlier revision has an object that this one lacks.
    pub fn drops_objects(&self) -> bool {
        self.earlier.objects().any(|earlier| self.objects.by_id(earlier.id()).is_none())
    }

    pub fn merge_input<'a>(&'a self, object: &'a Object) -> MergeInput {
        MergeInput::new(object, &self.objects, self.earlier.manifests())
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
            may_recreate: self.is_first_install
                && holds_no_data(object)
                && !self.progress.preexisting.contains(&object.id()),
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
            && !baseline.pruned.contains(&object.id())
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

    /// Adds the objects that were not applied to the baseline, which also tells the release's own objects from others.
    pub(super) fn complete_baseline(&mut self) {
        let known: HashSet<ObjectId> = self.state.baseline.ids().collect();
        for object in self.objects.iter().filter(|object| !known.contains(&object.id())) {
            self.state.baseline.set(&object.reference, Expected::Unknown);
        }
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

fn holds_no_data(object: &Object) -> bool {
    let resource = &object.reference.resource;
    let deletes_its_claims = || {
        object.document.raw().at(&["spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"]).text() == "Delete"
    };
    resource.is_built_in() && DISPOSABLE_KINDS.contains(&resource.kind.as_str()) && !deletes_its_claims()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{self, named_object, object};
    use crate::watches::Settings;

    #[test]
    fn only_a_first_install_recreates_and_only_its_own_objects_without_data() {
        let stateful_set = |when_deleted| {
            let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted}});
            object(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "a"}, "spec": spec}))
        };
        let custom = object(json!({"apiVersion": "example.com/v1", "kind": "Service", "metadata": {"name": "a"}}));
        let cases = [
            ("a Job", true, named_object("Job", "a"), true),
            ("a Job of a release that has been deployed", false, named_object("Job", "a"), false),
            ("an adopted Job", true, named_object("Job", "adopted"), false),
            ("a claim", true, named_object("PersistentVolumeClaim", "a"), false),
            ("a Secret", true, named_object("Secret", "a"), false),
            ("a StatefulSet", true, stateful_set("Retain"), true),
            ("a StatefulSet that takes its claims along", true, stateful_set("Delete"), false),
            ("a custom kind with a built-in name", true, custom, false),
        ];
        let watch = testing::watch(json!({}));
        let settings = Settings::default();
        let options =
            ReleaseOptions::new(&watch, &settings, testing::location(), testing::ownership().owner, "uid".into());
        for (name, is_first_install, object, expected) in cases {
            let mut operation = PendingOperation::new(testing::record("", &[]), Vec::new(), LiveRevisions::default());
            operation.is_first_install = is_first_install;
            operation.progress.preexisting = [named_object("Job", "adopted").id()].into();
            assert_eq!(operation.apply_options(&object, &options, Write::Real).may_recreate, expected, "{name}");
        }
    }
}
