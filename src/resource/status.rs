//! The status of a custom resource: the Go operator's fields, those that kstatus reads, and `status.release`.
//!
//! The fields of `Status` and `ReleaseRef` are private to this module, so `StatusWriter` is the only code that changes them.

mod lenient;
mod parts;
mod reason;
mod size;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use parts::{
    ChartStatus, Condition, ConditionType, Conditions, DRIFTED, Deployed, DeployedRelease, Explanation, ExternalObject,
    Notified, Readiness, Synced, Tested, Trouble,
};
pub use reason::ReadyReason;
pub use size::MAX_EXTERNAL_BYTES;

use super::CustomResource;
use crate::clock;
use crate::cluster::health::Health;
use crate::cluster::{ApiContext, ApiError, Catalog, ObjectRef, RequestError};
use crate::digest::Digest;
use crate::json;
use crate::manifest::Document;
use crate::storage::{Location, Record};

/// How often a save reads the resource again after somebody else has changed it.
const MAX_CONFLICTS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "parts::read_conditions", skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    deployed_release: Option<DeployedRelease>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    observed_generation: Option<i64>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    health: Option<Health>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    last_handled_reconcile_at: Option<String>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    latest_chart_version: Option<String>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    release: Option<ReleaseRef>,
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "json::Object::is_empty")]
    outputs: json::Object,
}

/// `status.release`: what the operator must still know if the release's records are deleted or forged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct ReleaseRef {
    #[serde(flatten, deserialize_with = "lenient::or_default")]
    location: Location,
    /// The address of a remote cluster, as its Secret gave it.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    /// The manifest digest of each live revision. Anyone who can edit Secrets can forge a record, but not this.
    #[serde(deserialize_with = "lenient::entries", skip_serializing_if = "BTreeMap::is_empty")]
    revisions: BTreeMap<String, Digest>,
    #[serde(rename = "objects", deserialize_with = "lenient::items", skip_serializing_if = "BTreeSet::is_empty")]
    listed_objects: BTreeSet<ExternalObject>,
    /// The external objects that are too many to list, compressed.
    #[serde(rename = "moreObjects", deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    compressed_objects: Option<String>,
    /// The digest of the watch in whose rollout this release holds a slot.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    rollout: Option<Digest>,
    /// A digest of what `deployedRelease` was built from, so that the record is read only when that changes.
    #[serde(rename = "described", deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    status_digest: Option<Digest>,
    /// A digest of `status.outputs` and of what they were masked from.
    #[serde(rename = "outputs", deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    outputs_digest: Option<Digest>,
    /// The resource's generation that is deployed. It is set only while `Synced` cannot show that, in a rollout's queue.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
}

impl Status {
    pub fn condition(&self, condition_type: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == condition_type.as_str())
    }

    pub fn is_true(&self, condition_type: ConditionType) -> bool {
        self.condition(condition_type).is_some_and(Condition::is_true)
    }

    pub fn deployed_release(&self) -> Option<&DeployedRelease> {
        self.deployed_release.as_ref()
    }

    pub fn observed_generation(&self) -> Option<i64> {
        self.observed_generation
    }

    pub fn health(&self) -> Option<Health> {
        self.health
    }

    pub fn last_handled_reconcile_at(&self) -> Option<&str> {
        self.last_handled_reconcile_at.as_deref()
    }

    pub fn latest_chart_version(&self) -> Option<&str> {
        self.latest_chart_version.as_deref()
    }

    pub fn notified(&self) -> Option<Notified> {
        Notified::read(self.condition(ConditionType::Notified)?)
    }

    pub fn chart_warning(&self) -> Option<&str> {
        self.condition(ConditionType::ChartWarning).map(|condition| condition.message.as_str())
    }

    /// Whether this operator or the Go operator has ever begun a release for the resource.
    pub fn has_release(&self) -> bool {
        self.release.is_some() || self.deployed_release.is_some()
    }

    pub fn location(&self) -> Option<&Location> {
        self.release.as_ref().map(|release| &release.location).filter(|location| !location.name.is_empty())
    }

    pub fn server(&self) -> Option<&str> {
        self.release.as_ref()?.server.as_deref()
    }

    pub fn manifest_digest(&self, revision: u32) -> Option<Digest> {
        self.release.as_ref()?.revisions.get(&revision.to_string()).copied()
    }

    /// The revisions that have a manifest digest here.
    pub fn recorded_revisions(&self) -> Vec<u32> {
        let revisions = self.release.iter().flat_map(|release| release.revisions.keys());
        revisions.filter_map(|revision| revision.parse().ok()).collect()
    }

    /// Whether the record has the manifest digest that is recorded here, which proves that the operator wrote it.
    pub fn is_verified(&self, record: &Record) -> bool {
        self.manifest_digest(record.revision()).is_some_and(|digest| record.manifest_digest() == Some(digest))
    }

    /// The external objects whose kinds are still served.
    pub fn external_objects(&self, catalog: &Catalog) -> Vec<ObjectRef> {
        let listed = self.release.iter().flat_map(ReleaseRef::external_objects);
        listed.filter_map(|object| object.resolve(catalog)).collect()
    }

    pub fn external_documents(&self) -> Vec<Document> {
        self.release.iter().flat_map(ReleaseRef::external_objects).map(|object| object.to_document()).collect()
    }

    /// Whether the status can hold these external objects beside those that it has.
    pub fn has_room_for(&self, external: Vec<ExternalObject>) -> bool {
        let mut all = self.release.as_ref().map(ReleaseRef::external_objects).unwrap_or_default();
        all.extend(external);
        json::bytes(&all).len() <= MAX_EXTERNAL_BYTES
    }

    /// Whether the deployed revision was made for this generation of the resource, though perhaps from an older chart.
    pub fn is_deployed(&self, generation: i64) -> bool {
        let is_synced =
            self.condition(ConditionType::Synced).is_some_and(|synced| synced.is_true() || synced.reason == DRIFTED);
        (is_synced && self.observed_generation == Some(generation))
            || self.release.as_ref().is_some_and(|release| release.generation == Some(generation))
    }

    /// The digest of the watch in whose rollout the release holds a slot.
    pub fn rollout_slot(&self) -> Option<Digest> {
        self.release.as_ref()?.rollout
    }

    pub fn status_digest(&self) -> Option<Digest> {
        self.release.as_ref()?.status_digest
    }

    pub fn outputs(&self) -> &json::Object {
        &self.outputs
    }

    pub fn outputs_digest(&self) -> Option<Digest> {
        self.release.as_ref()?.outputs_digest
    }

    /// Replaces the condition of the same type, so that conditions keep the order in which they first appeared.
    fn set(&mut self, condition: Condition) {
        match self.conditions.iter_mut().find(|old| old.r#type == condition.r#type) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }

    /// Sets the condition to true with this explanation, or removes it.
    fn set_or_remove(&mut self, condition_type: ConditionType, why: Option<&Explanation>, generation: Option<i64>) {
        match why {
            Some(why) => self.set(Condition::true_because(condition_type, why).at_generation(generation)),
            None => self.conditions.retain(|condition| condition.r#type != condition_type.as_str()),
        }
    }

    /// Sets every field that kstatus reads together, so that no reader sees a new part beside an old one.
    fn set_readiness(&mut self, generation: i64, readiness: Readiness, health: Health, why: &Explanation<ReadyReason>) {
        let why = &why.clone().into();
        let generation = Some(generation);
        self.observed_generation = generation;
        self.health = Some(health);
        self.set(Condition::initialized());
        let ready = match readiness {
            Readiness::Ready => Condition::true_because(ConditionType::Ready, why),
            _ => Condition::false_because(ConditionType::Ready, why),
        };
        self.set(ready.at_generation(generation));
        self.set_or_remove(
            ConditionType::Reconciling,
            (readiness == Readiness::Reconciling).then_some(why),
            generation,
        );
        self.set_or_remove(ConditionType::Stalled, (readiness == Readiness::Stalled).then_some(why), generation);
    }

    /// Takes the conditions that other controllers have set from `stored`. A patch replaces the whole list.
    fn take_others_conditions(&mut self, stored: &Self) {
        let theirs = |status: &Self| {
            status.conditions.iter().filter(|condition| !condition.is_ours()).cloned().collect::<Vec<_>>()
        };
        if theirs(self) != theirs(stored) {
            self.conditions.retain(Condition::is_ours);
            self.conditions.extend(theirs(stored));
        }
    }

    /// Gives each newly set condition a transition time: its previous one, unless its status has changed.
    fn fill_transition_times(&mut self, before: &Self, now: Timestamp) {
        for condition in self
            .conditions
            .iter_mut()
            .filter(|condition| condition.is_ours() && condition.last_transition_time.is_none())
        {
            condition.last_transition_time = match before.conditions.iter().find(|old| old.r#type == condition.r#type) {
                Some(old) if old.status == condition.status => old.last_transition_time.clone(),
                _ => Some(format!("{now:.0}")),
            };
        }
    }
}

/// The fields that the operator needs and a CRD's schema has pruned from the status. They are kept in memory instead.
pub struct StatusFallback {
    release: ReleaseRef,
    last_handled_reconcile_at: Option<String>,
}

/// Collects the changes that one reconcile makes to the status. Only `checkpoint` and `save` write to the server.
pub struct StatusWriter {
    pub resource: CustomResource,
    status: Status,
    /// The location and server that go into `status.release` when it is next changed.
    target: Option<(Location, Option<String>)>,
}

impl StatusWriter {
    pub fn new(resource: CustomResource, fallback: Option<&StatusFallback>) -> Self {
        let mut status = resource.observed().status.clone();
        if status.release.is_none()
            && let Some(fallback) = fallback
        {
            status.release = Some(fallback.release.clone());
            status.last_handled_reconcile_at.clone_from(&fallback.last_handled_reconcile_at);
        }
        Self { resource, status, target: None }
    }

    /// The status with the changes so far, saved or not.
    pub fn current(&self) -> &Status {
        &self.status
    }

    /// Says where this reconcile's release is. The status shows that only once there is something to record about the
    /// release, so a resource that never installed anything can still change its location.
    pub fn set_target(&mut self, location: Location, server: Option<String>) {
        self.target = Some((location, server));
    }

    /// Removes `status.release`, when a release that has no records moves to another location.
    pub fn clear_release(&mut self) {
        self.status.release = None;
    }

    pub fn set_last_handled_reconcile_at(&mut self, token: Option<&str>) {
        self.status.last_handled_reconcile_at = token.map(str::to_owned);
    }

    /// Says that an operation has begun. The next `checkpoint` writes this, before any object changes.
    pub fn begin_operation(&mut self, why: Explanation<ReadyReason>) {
        let generation = self.generation();
        self.status.set_readiness(generation, Readiness::Reconciling, Health::Progressing, &why);
        self.status.set(Condition::false_because(ConditionType::Synced, &why.into()).at_generation(Some(generation)));
        if self.status.condition(ConditionType::Tested).is_some() {
            self.set_tested(Some(&Tested::Unknown("the release is changing".into())));
        }
    }

    /// Adds the finalizer, and saves the record's digest and its external objects. This must come before the record or
    /// any object is written, so that a crash never leaves something that the operator cannot verify or find.
    pub async fn checkpoint(&mut self, record: &Record, external: Vec<ExternalObject>) -> Result<(), RequestError> {
        self.resource.add_finalizer().await.object_context("add the finalizer to", self.resource.reference())?;
        let before = self.status.release.clone();
        self.add_external_objects(external);
        if let Some(digest) = record.manifest_digest() {
            self.release_mut().revisions.insert(record.revision().to_string(), digest);
        }
        match self.save().await {
            Err(error) if size::is_too_large(&error) => {
                // Nothing of the revision has been written, and without it there may be room to say why.
                self.status.release = before;
                let verb = "fit the status, within etcd's limit of 1.5 MiB by default, beside the spec of";
                Err(error).object_context(verb, self.resource.reference())
            }
            result => result.object_context("write the status of", self.resource.reference()),
        }
    }

    /// Keeps the manifest digests of only these revisions. The plan treats the others as unmanaged.
    pub fn retain_revisions(&mut self, keep: impl Fn(u32) -> bool) {
        self.release_mut().revisions.retain(|revision, _| revision.parse().is_ok_and(&keep));
    }

    pub fn add_external_objects(&mut self, external: Vec<ExternalObject>) {
        self.release_mut().edit_external_objects(|all| all.extend(external));
    }

    pub fn retain_external_objects(&mut self, keep: impl FnMut(&ExternalObject) -> bool) {
        self.release_mut().edit_external_objects(|all| all.retain(keep));
    }

    pub fn hold_rollout_slot(&mut self, watch_digest: Digest) {
        self.release_mut().rollout = Some(watch_digest);
    }

    pub fn free_rollout_slot(&mut self) {
        if let Some(release) = &mut self.status.release {
            release.rollout = None;
        }
    }

    pub fn set_deployed(&mut self, deployed: Deployed) {
        self.status.deployed_release = Some(deployed.release);
        self.status.set(Condition::initialized());
        self.status.set(Condition::true_because(ConditionType::Deployed, &deployed.why));
        self.release_mut().status_digest = deployed.status_digest;
    }

    pub fn set_outputs(&mut self, outputs: json::Object, digest: Option<Digest>) {
        self.status.outputs = outputs;
        self.release_mut().outputs_digest = digest;
    }

    /// `None` removes the condition.
    pub fn set_tested(&mut self, tested: Option<&Tested>) {
        match tested {
            Some(tested) => self.status.set(tested.condition().at_generation(Some(self.generation()))),
            None => self.status.set_or_remove(ConditionType::Tested, None, None),
        }
    }

    /// `None` removes the condition.
    pub fn set_notified(&mut self, notified: Option<Notified>) {
        match notified {
            Some(notified) => self.status.set(notified.condition()),
            None => self.status.set_or_remove(ConditionType::Notified, None, None),
        }
    }

    pub fn set_chart(&mut self, chart: &ChartStatus) {
        self.status.latest_chart_version.clone_from(&chart.latest_version);
        self.status.set_or_remove(ConditionType::ChartWarning, chart.warning.as_ref(), None);
    }

    /// Says, in the Go operator's words, that `uninstall-wait` is waiting for objects to go.
    pub fn set_waiting_for_deletion(&mut self) {
        let why = Explanation::new("UninstallSuccessful", "Waiting until all resources are deleted.");
        self.status.set(Condition::false_because(ConditionType::Deployed, &why));
    }

    pub fn set_uninstalled(&mut self) {
        self.status.deployed_release = None;
        self.status.release = None;
        self.status.outputs.clear();
        self.set_tested(None);
        self.status
            .set(Condition::false_because(ConditionType::Deployed, &Explanation::new("UninstallSuccessful", "")));
        for stale in [ConditionType::ReleaseFailed, ConditionType::Irreconcilable, ConditionType::Synced] {
            self.status.set_or_remove(stale, None, None);
        }
        let why = Explanation::new(ReadyReason::Uninstalled, "the resource is being deleted");
        self.status.set_readiness(self.generation(), Readiness::Paused, Health::Progressing, &why);
    }

    /// Sets the conditions that the reconcile ends with.
    pub fn finish(&mut self, conditions: &Conditions) {
        let generation = self.generation();
        self.status.set(Condition::initialized());
        self.status.set_or_remove(ConditionType::ReleaseFailed, conditions.release_failed.as_ref(), None);
        self.status.set_or_remove(ConditionType::Irreconcilable, conditions.irreconcilable.as_ref(), None);
        self.status.set_readiness(generation, conditions.readiness, conditions.health, &conditions.ready);
        let synced = match &conditions.synced {
            Synced::True => Condition::true_because(ConditionType::Synced, &Explanation::new("InSync", "")),
            Synced::False(why) => Condition::false_because(ConditionType::Synced, why),
        };
        self.status.set(synced.at_generation(Some(generation)));
        if let Some(release) = &mut self.status.release {
            release.generation = conditions.is_queued_while_deployed.then_some(generation);
        }
    }

    /// Writes what has changed, if anything has. A status that is too large loses optional parts until it fits.
    pub async fn save(&mut self) -> Result<(), ApiError> {
        let mut conflicts = 0;
        loop {
            let stored = &self.resource.observed().status;
            self.status.take_others_conditions(stored);
            self.status.fill_transition_times(stored, clock::now());
            if self.status == *stored {
                return Ok(());
            }
            let changes = json::merge_patch(&json::tree(stored), &json::tree(&self.status));
            match self.resource.patch_status(changes).await {
                Err(error) if error.is(409) && conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                    self.resource.reload().await?;
                }
                Err(error) if size::is_too_large(&error) && self.status.shrink() => {}
                result => return result,
            }
        }
    }

    /// After `save`, the fields that the server did not store. `None` if it stored `status.release`.
    pub fn pruned_fields(&self) -> Option<StatusFallback> {
        if self.resource.observed().status.release.is_some() {
            return None;
        }
        let release = self.status.release.clone()?;
        Some(StatusFallback { release, last_handled_reconcile_at: self.status.last_handled_reconcile_at.clone() })
    }

    fn generation(&self) -> i64 {
        self.resource.observed().metadata.generation
    }

    fn release_mut(&mut self) -> &mut ReleaseRef {
        let release = self.status.release.get_or_insert_default();
        if let Some((location, server)) = &self.target {
            release.location.clone_from(location);
            release.server.clone_from(server);
        }
        release
    }
}
