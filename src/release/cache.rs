//! What the operator holds in memory for one release between reconciles, and what that shows without a request.

use std::collections::HashSet;
use std::sync::Arc;

use super::lookup::{LookupClient, Lookups};
use super::options::{tenant_namespace, tracking};
use super::repair_backoff::RepairBackoff;
use super::target::TargetCluster;
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::object_cache::{CachedObject, Role, Subscriber, TrackedObjects, Tracking};
use crate::cluster::{Catalog, ObjectId};
use crate::digest::Digest;
use crate::storage::{Baseline, Location, RecordSubscription, RevisionState};
use crate::watches::Watch;

/// Losing it costs only requests.
pub struct ReleaseCache {
    pub target: Arc<TargetCluster>,
    pub location: Location,
    pub records: RecordSubscription,
    pub objects: TrackedObjects,
    pub(super) subscriber: Subscriber,
    pub(super) drift: DriftState,
    /// How often in a row the kinds in `crds/` were not served yet.
    pub(super) crd_polls: u32,
}

/// What drift correction remembers, beyond the record.
#[derive(Default)]
pub struct DriftState {
    /// The baseline of the record with this salt, after harmless changes that were not worth a write.
    pub(super) unsaved_baseline: Option<Box<(Digest, Baseline)>>,
    pub(super) backoff: RepairBackoff,
}

impl DriftState {
    /// The most recent baseline of the revision with this state.
    pub fn baseline<'a>(&'a self, state: &'a RevisionState) -> &'a Baseline {
        match self.unsaved_baseline.as_deref() {
            Some((salt, baseline)) if *salt == state.salt => baseline,
            _ => &state.baseline,
        }
    }
}

impl ReleaseCache {
    pub fn new(target: Arc<TargetCluster>, location: Location, subscriber: Subscriber) -> Self {
        Self {
            records: target.records.subscribe(&location, subscriber.clone()),
            objects: TrackedObjects::new(target.cluster.object_cache.clone(), subscriber.clone(), Role::Managed),
            target,
            location,
            subscriber,
            drift: DriftState::default(),
            crd_polls: 0,
        }
    }

    /// Tracks the objects of every cached revision.
    pub fn track_stored_objects(&mut self, watch: &Watch) {
        let catalog = self.target.cluster.discovery.catalog();
        for state in self.records.history().iter().filter_map(|meta| meta.state.as_ref()) {
            track_baseline(&mut self.objects, &state.baseline, &catalog, tracking(watch));
        }
    }

    /// The health of the revision's objects, if the cache shows that none of them needs a check for drift.
    pub fn health_if_unchanged(&self, state: &RevisionState, drift_config_digest: Digest) -> Option<HealthStatus> {
        let baseline = self.drift.baseline(state);
        let is_unchanged =
            baseline.drift_config_digest == drift_config_digest && changed_objects(&self.objects, baseline).is_empty();
        is_unchanged.then(|| worst_health(&self.objects, baseline.ids()))
    }

    /// Whether a `lookup` or a capability that the revision was rendered with has changed since.
    pub async fn has_cluster_changed(
        &self,
        watch: &Arc<Watch>,
        resource_namespace: &str,
        state: &RevisionState,
        lookups: Lookups,
    ) -> bool {
        if state.dependencies.is_none() {
            return false;
        }
        let namespace = tenant_namespace(resource_namespace, &self.location);
        let client = LookupClient::new(&self.target, self.target.api_for(watch, namespace), watch, namespace);
        client.has_cluster_changed(state, lookups).await
    }

    /// Whether there are changes that no watch would report, so that the release needs the reconcile period.
    pub fn needs_polling(&self) -> bool {
        let latest = self.records.history().pop().and_then(|meta| meta.state);
        let dependencies = latest.as_ref().and_then(|state| state.dependencies.as_ref());
        let has_lookups = dependencies.is_some_and(|dependencies| !dependencies.lookups.is_empty());
        has_lookups || !self.records.is_watching() || !self.objects.is_watching()
    }
}

/// Tracks the objects that a baseline lists. That needs no manifest, so a restart reads no record.
pub(super) fn track_baseline(objects: &mut TrackedObjects, baseline: &Baseline, catalog: &Catalog, tracking: Tracking) {
    for group in baseline.groups() {
        let Some(resource) = catalog.find(group.api_version(), group.kind()) else { continue };
        for id in group.ids() {
            objects.track(&resource, group.namespace(), id, tracking);
        }
    }
}

/// The objects for which no live watch shows the fingerprint that the baseline expects.
pub(super) fn changed_objects(objects: &TrackedObjects, baseline: &Baseline) -> HashSet<ObjectId> {
    let changed = baseline.entries().filter(|(id, expected)| !expected.matches(&objects.current(*id).object));
    changed.map(|(id, _)| id).collect()
}

/// The health of the least healthy object that exists.
pub(super) fn worst_health(objects: &TrackedObjects, ids: impl Iterator<Item = ObjectId>) -> HealthStatus {
    let mut worst = HealthStatus::default();
    let mut unhealthy = 0;
    for id in ids {
        let CachedObject::Present(summary) = objects.last_seen(id).object else { continue };
        if summary.health.health != Health::Healthy {
            unhealthy += 1;
        }
        if summary.health.health > worst.health {
            worst = summary.health;
        }
    }
    match unhealthy {
        0 | 1 => worst,
        _ => HealthStatus::new(worst.health, format!("{} (and {} more)", worst.message(), unhealthy - 1)),
    }
}
