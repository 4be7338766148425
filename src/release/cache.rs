//! What the operator holds in memory for one release between reconciles, and what that shows without a request.

use std::collections::HashSet;
use std::sync::Arc;

use super::claims::Claims;
use super::history;
use super::lookup::{LookupClient, Lookups};
use super::options::{tenant_namespace, tracking};
use super::repair_backoff::RepairBackoff;
use super::target::TargetCluster;
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::object_cache::{CachedObject, Role, Subscriber, TrackedObjects, Tracking};
use crate::cluster::summary::Completion;
use crate::cluster::{Catalog, ObjectId};
use crate::digest::Digest;
use crate::memory::Share;
use crate::storage::{Awaited, Baseline, Location, RecordSubscription, RevisionMeta, RevisionState};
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
    /// A hash of the server's warnings that were reported last, so that a repeated write does not report them again.
    pub reported_warnings: u64,
}

/// What drift correction remembers, beyond the record.
#[derive(Default)]
pub struct DriftState {
    /// The baseline of the record with this salt, after harmless changes that were not worth a write.
    pub(super) unsaved_baseline: Option<Box<(Digest, Baseline)>>,
    pub(super) backoff: RepairBackoff,
    pub(super) claims: Claims,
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
    pub fn new(watch: &Watch, target: Arc<TargetCluster>, location: Location, subscriber: Subscriber) -> Self {
        Self {
            records: target.records.subscribe(&location, subscriber.clone()),
            objects: TrackedObjects::new(target.cluster.object_cache.clone(), subscriber.clone(), Role::Managed)
                .evaluating(watch.expressions.clone())
                .checking_pods(watch.timeout),
            target,
            location,
            subscriber,
            drift: DriftState::default(),
            crd_polls: 0,
            reported_warnings: 0,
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
        is_unchanged.then(|| worst_health(&self.objects, &self.drift.claims, baseline.ids()))
    }

    /// Whether something that the revision was rendered with has changed since, or a pruned field is due to be sent again.
    pub async fn has_cluster_changed(
        &self,
        watch: &Arc<Watch>,
        resource_namespace: &str,
        state: &RevisionState,
        lookups: Lookups,
        memory: &Share,
    ) -> bool {
        let has_pruned_fields = !self.drift.baseline(state).pruned.is_empty();
        if (has_pruned_fields && lookups == Lookups::Repeat) || has_awaited_object(&self.objects, state) {
            return true;
        }
        if state.dependencies.is_none() {
            return false;
        }
        let namespace = tenant_namespace(resource_namespace, &self.location);
        let api = self.target.api_for(watch, namespace).charging(memory);
        LookupClient::new(&self.target, api, watch, namespace).has_cluster_changed(state, lookups).await
    }

    /// Whether there are changes that no watch would report, so that the release needs the reconcile period.
    pub fn needs_polling(&self) -> bool {
        let history = self.records.history();
        let is_polled = |meta: &RevisionMeta| {
            let Some(state) = &meta.state else { return false };
            let has_lookups = state.dependencies.as_ref().is_some_and(|dependencies| !dependencies.lookups.is_empty());
            (has_lookups || !self.drift.baseline(state).pruned.is_empty())
                && history::needed_revisions(&history).contains(&meta.revision)
        };
        history.iter().any(is_polled) || !self.records.is_watching() || !self.objects.is_watching()
    }
}

/// Tracks the objects that a baseline lists. That needs no manifest, so a restart reads no record.
pub(super) fn track_baseline(objects: &mut TrackedObjects, baseline: &Baseline, catalog: &Catalog, tracking: Tracking) {
    for group in baseline.groups() {
        let Some(resource) = catalog.find(group.api_version(), group.kind()) else { continue };
        for id in group.ids() {
            let tracking = if baseline.unfinished.contains(&id) { Tracking::Watch } else { tracking };
            objects.track(&resource, group.namespace(), id, tracking);
        }
    }
}

/// The objects for which no live watch shows the fingerprint that the baseline expects, and the Jobs whose completion
/// the baseline has yet to note.
pub(super) fn changed_objects(objects: &TrackedObjects, baseline: &Baseline) -> HashSet<ObjectId> {
    let changed = baseline.entries().filter(|(id, expected)| !expected.matches(&objects.current(*id).object));
    let has_succeeded = |id: &ObjectId| objects.last_seen(*id).object.completion() == Completion::Succeeded;
    changed.map(|(id, _)| id).chain(baseline.unfinished.iter().copied().filter(has_succeeded)).collect()
}

/// Whether one of the release's own objects has become what the chart's `lookup` did not find it to be.
pub(super) fn has_awaited_object(objects: &TrackedObjects, state: &RevisionState) -> bool {
    state.dependencies.iter().flat_map(|dependencies| &dependencies.awaited).any(|(id, awaited)| {
        let CachedObject::Present(summary) = objects.last_seen(*id).object else { return false };
        *awaited == Awaited::Created || summary.health.health == Health::Healthy
    })
}

/// The health of the least healthy object that exists.
pub(super) fn worst_health(
    objects: &TrackedObjects,
    claims: &Claims,
    ids: impl Iterator<Item = ObjectId>,
) -> HealthStatus {
    let mut worst = HealthStatus::default();
    let mut unhealthy = 0;
    for id in ids.filter(|id| !claims.is_idle(objects, *id)) {
        let CachedObject::Present(summary) = objects.last_seen(id).object else { continue };
        if summary.health.health != Health::Healthy {
            unhealthy += 1;
        }
        if summary.health.is_worse_than(&worst) {
            worst = summary.health;
        }
    }
    match unhealthy {
        0 | 1 => worst,
        _ => HealthStatus::new(worst.health, format!("{} (and {} more)", worst.message(), unhealthy - 1)),
    }
}
