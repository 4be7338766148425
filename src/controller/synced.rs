//! The fast path: if the caches match the status, a reconcile ends with no request. That is what keeps a restart and an
//! idle operator free of requests.

use std::time::Duration;

use helm_chart::Values;

use super::chart::chart_status;
use crate::charts::{ChartSource, Installed, Situation, WantedChart};
use crate::cluster::health::Health;
use crate::digest::Digest;
use crate::memory::MIB;
use crate::release::outputs::{self, Outputs};
use crate::release::plan::{self, Action, Observed, Trigger, Wanted};
use crate::release::{Desired, ReleaseCache, deployed, patch};
use crate::repository::Wanted as WantedVersion;
use crate::resource::{ConditionType, Snapshot};
use crate::storage::{ChartId, Inputs, Location, RevisionMeta, RevisionState};
use crate::watches::{Settings, TestPolicy, Watch, WatchedChart};

/// The spec is parsed here on the shared thread and outside the memory budget. A larger one goes without the fast path.
const MAX_SPEC: usize = 2 * MIB;
/// A kind's API copies the spec, and may loop over it.
const MAX_SPEC_FOR_API: usize = MIB / 8;

/// What the status of a synced resource says, in a form small enough to keep for every resource.
#[derive(Clone)]
pub struct SyncedState {
    inputs: Inputs,
    revision: u32,
    manifest_digest: Digest,
    status_digest: Digest,
    drift_config_digest: Digest,
    health_hash: u64,
    /// Covers `latestChartVersion` and the condition `ChartWarning`.
    chart_hash: u64,
    outputs_hash: u64,
    /// The short form of `status.release.outputs`, or 0.
    outputs_digest: u64,
    pin: Option<Box<WantedVersion>>,
    /// The resource's own reconcile period, if it has one.
    pub period: Option<Duration>,
}

impl SyncedState {
    /// `None` if the resource shows that there is work to do, or has inputs that only a request can fetch.
    pub fn of(watch: &Watch, resource: &Snapshot, settings: &Settings, location: &Location) -> Option<Self> {
        let status = &resource.status;
        let needs_only_caches = settings.values_from.is_empty() && location.cluster.is_none();
        let has_plain_settings = settings.error.is_none() && settings.warnings.is_empty() && !settings.suspend;
        let is_current = resource.is_observed()
            && !settings.requests_reconcile(status.last_handled_reconcile_at())
            && status.location() == Some(location)
            && status.rollout_slot().is_none();
        let is_synced = status.is_true(ConditionType::Synced)
            && status.is_true(ConditionType::Deployed)
            && resource.has_finalizer()
            && !resource.is_deleted();
        let is_tested = match watch.tests {
            TestPolicy::Skip => status.condition(ConditionType::Tested).is_none(),
            TestPolicy::Report | TestPolicy::Require => status.is_true(ConditionType::Tested),
        };
        if !(needs_only_caches && has_plain_settings && is_current && is_synced && is_tested) {
            return None;
        }
        if resource.spec.memory_needed() > if watch.api.is_some() { MAX_SPEC_FOR_API } else { MAX_SPEC } {
            return None;
        }
        let deployed = status.deployed_release()?;
        let revision = deployed.revision?;
        let chart = match &watch.chart {
            WatchedChart::Bundled { chart, .. } => WantedChart::Bundled(chart.clone()),
            WatchedChart::Repository(_) => {
                let id = ChartId { version: deployed.chart_version.clone(), digest: deployed.chart_digest? };
                WantedChart::FromRepository { id, loaded: Err(String::new()) }
            }
        };
        let (spec, metadata) = (resource.spec.values().ok()?, watch.metadata_for_mappings(&resource.metadata));
        let values = Desired::resource_values(watch, &chart, Values::new(), spec, &metadata).ok()?;
        Some(Self {
            inputs: Desired::new(watch, chart, location.clone(), values).inputs,
            revision,
            manifest_digest: status.manifest_digest(revision)?,
            status_digest: status.status_digest()?,
            drift_config_digest: patch::drift_config_digest(watch, &resource.metadata.uid, settings),
            health_hash: health_hash(status.health()?, &status.condition(ConditionType::Ready)?.message),
            chart_hash: chart_hash(status.latest_chart_version(), status.chart_warning()),
            outputs_hash: outputs::hash(status.outputs()),
            outputs_digest: status.outputs_digest().map_or(0, |digest| digest.short()),
            pin: settings.chart_version.clone().map(Box::new),
            period: settings.reconcile_period,
        })
    }

    /// The state of the deployed revision, if the cached records and objects match the status.
    pub fn matches_cache<'h>(
        &self,
        watch: &Watch,
        owner: Digest,
        cache: &ReleaseCache,
        history: &'h [RevisionMeta],
    ) -> Option<&'h RevisionState> {
        let observed = Observed { history, recorded_revisions: &[self.revision], differs: None, now: 0 };
        let wanted = Wanted { owner, inputs: self.inputs, max_history: watch.max_history, suspend: false };
        if !cache.records.is_current() || plan::plan(&observed, &wanted, Trigger::Event) != Action::None {
            return None;
        }
        let state = history.last()?.state.as_deref()?;
        let health = cache.health_if_unchanged(state, self.drift_config_digest)?;
        let outputs_digest = Outputs::of(watch, &cache.objects, state).digest(self.outputs_hash);
        // After a restart, the status keeps the cause that it names until the Pods have been read again.
        let is_health_current = health_hash(health.health, health.message()) == self.health_hash
            || (self.health_hash != health_hash(Health::Healthy, "") && cache.objects.awaits_pods());
        let is_status_current = is_health_current
            && outputs_digest.map_or(0, |digest| digest.short()) == self.outputs_digest
            && deployed::status_digest(watch, &[], self.manifest_digest, state) == self.status_digest;
        is_status_current.then_some(state)
    }

    /// Whether the release is to keep its chart, and the status says what the repository lists.
    pub fn matches_repository(&self, source: &ChartSource, history: &[RevisionMeta]) -> bool {
        let installed = Installed::of(history);
        let Ok(choice) =
            source.choose(Situation { pin: self.pin.as_deref(), installed: &installed, is_deleted: false })
        else {
            return false;
        };
        let status = chart_status(&choice);
        let warning = status.warning.as_ref().map(|warning| warning.message.as_str());
        let is_status_current =
            source.listing().is_none() || chart_hash(status.latest_version.as_deref(), warning) == self.chart_hash;
        installed.current == Some(choice.wanted) && is_status_current
    }
}

fn chart_hash(latest_version: Option<&str>, warning: Option<&str>) -> u64 {
    Digest::of([latest_version, warning].map(Option::unwrap_or_default)).short()
}

/// The message of a healthy release is left out, because it names the revision and not an object.
fn health_hash(health: Health, message: &str) -> u64 {
    Digest::of_json(&(health, if health == Health::Healthy { "" } else { message })).short()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{json, testing};

    fn synced_resource() -> Value {
        let digest = Digest::default();
        let conditions = ["Deployed", "Synced", "Ready"].map(|name| json!({"type": name, "status": "True"}));
        json!({
            "metadata": {"generation": 2, "finalizers": ["helm.sdk.operatorframework.io/uninstall-release"]},
            "status": {
                "observedGeneration": 2, "health": "Healthy", "conditions": conditions, "lastHandledReconcileAt": "old",
                "deployedRelease": {"name": "db", "revision": 1},
                "release": {"namespace": "shop", "name": "db", "revisions": {"1": digest}, "described": digest},
            },
        })
    }

    #[test]
    fn the_fast_path_is_only_for_a_resource_with_nothing_to_do() {
        let annotated =
            |name: &str, value: &str| json!({"metadata": {"annotations": {format!("helm-operator.rs/{name}"): value}}});
        let cases = [
            ("synced", json!({}), true),
            ("a handled reconcile-at", annotated("reconcile-at", "old"), true),
            ("a new reconcile-at", annotated("reconcile-at", "new"), false),
            ("edited", json!({"metadata": {"generation": 3}}), false),
            ("deleted", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), false),
            ("without the finalizer", json!({"metadata": {"finalizers": []}}), false),
            ("suspended", annotated("suspend", "true"), false),
            ("with values from a Secret", annotated("values-from", "secret/a"), false),
            ("with a misspelt annotation", annotated("suspnd", "true"), false),
            ("moved", annotated("release-name", "other"), false),
            ("in a rollout", json!({"status": {"release": {"rollout": Digest::default()}}}), false),
            ("without the digest of its revision", json!({"status": {"deployedRelease": {"revision": 2}}}), false),
            ("with a huge spec", json!({"spec": {"list": vec![json!({"a": 0}); 10_000]}}), false),
            ("with an invalid spec", json!({"spec": []}), false),
        ];
        let watch = testing::watch(json!({"allow": ["values-from", "release-name"]}));
        for (name, change, expected) in cases {
            let mut resource = synced_resource();
            json::overlay(resource.as_object_mut().unwrap(), change.as_object().unwrap());
            let resource = Snapshot::parse(&json::bytes(&resource)).unwrap();
            let settings = Settings::new(&watch, "shop", "db", &resource.metadata.annotations);
            assert_eq!(
                SyncedState::of(&watch, &resource, &settings, &settings.location("")).is_some(),
                expected,
                "{name}"
            );
        }
    }
}
