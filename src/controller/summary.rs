//! The cached summary of a custom resource, and which changes to it need a reconcile. These functions are pure.

use super::queue::Priority;
use super::synced::SyncedState;
use crate::cluster::health::Health;
use crate::cluster::summary::Metadata;
use crate::digest::Digest;
use crate::resource::{ConditionType, ReadyReason, Snapshot};
use crate::storage::Location;
use crate::watches::{Settings, Watch};

#[derive(Clone)]
pub struct ResourceSummary {
    pub uid_hash: u64,
    pub resource_version: u64,
    /// Covers what the user asks for. See `edit_digest`.
    edit_hash: u64,
    /// Covers what the operator writes: the status and the finalizers.
    status_hash: u64,
    /// Unix seconds.
    pub created_at: i64,
    pub is_deleted: bool,
    pub state_label: StateLabel,
    /// Why the resource is not Ready. `None` if it is.
    pub not_ready: Option<ReadyReason>,
    pub synced: Option<SyncedState>,
    /// The Secret that names the release's cluster, if that is a remote one.
    pub cluster: Option<Box<str>>,
    /// The version that is deployed, if the chart comes from a repository.
    pub chart_version: Option<Box<str>>,
}

/// The `state` label of the metric `helm_operator_releases`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateLabel {
    Ready,
    Progressing,
    Degraded,
    Failed,
    Suspended,
}

/// Where a version of a resource came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The list at start-up.
    FirstList,
    /// A watch event, or a later list.
    Watch,
    /// The reply to our own write.
    Reply,
}

impl ResourceSummary {
    /// `wanted` is the location that the settings ask for.
    pub fn new(watch: &Watch, resource: &Snapshot, settings: &Settings, wanted: &Location) -> Self {
        let metadata = &resource.metadata;
        let installed = resource.installed_location();
        Self {
            uid_hash: uid_hash(metadata),
            resource_version: metadata.version(),
            edit_hash: edit_digest(watch, metadata).short(),
            status_hash: Digest::of_json(&(&resource.status, &metadata.finalizers)).short(),
            created_at: metadata.creation_timestamp.map_or(0, jiff::Timestamp::as_second),
            is_deleted: resource.is_deleted(),
            state_label: StateLabel::of(resource),
            not_ready: why_not_ready(resource),
            synced: SyncedState::of(watch, resource, settings, wanted),
            cluster: installed.as_ref().unwrap_or(wanted).cluster.as_deref().map(Into::into),
            chart_version: watch
                .chart
                .repository()
                .and(resource.status.deployed_release())
                .map(|release| release.chart_version.as_str().into()),
        }
    }

    /// The priority of the reconcile that this version needs, if it needs one. `before` is the cached summary.
    pub fn priority(&self, before: Option<&Self>, origin: Origin) -> Option<Priority> {
        match before {
            None if origin == Origin::FirstList && !self.is_deleted => Some(Priority::Backlog),
            None => Some(Priority::Progress),
            Some(before) if before.edit_hash != self.edit_hash => Some(Priority::Edit),
            // Somebody else has changed the status or a finalizer.
            Some(before) if before.status_hash != self.status_hash && origin != Origin::Reply => {
                Some(Priority::Progress)
            }
            Some(_) => None,
        }
    }
}

pub fn uid_hash(metadata: &Metadata) -> u64 {
    Digest::of([&metadata.uid]).short()
}

/// Changes when the user edits the spec, one of the operator's annotations or what a mapping reads, or deletes the
/// resource.
pub fn edit_digest(watch: &Watch, metadata: &Metadata) -> Digest {
    let annotations: Vec<_> = metadata.annotations.iter().filter(|(name, _)| Settings::reads(name)).collect();
    let mapped = watch.metadata_for_mappings(metadata);
    Digest::of_json(&(&metadata.uid, metadata.generation, metadata.deletion_timestamp, annotations, mapped))
}

/// Others can write to the status too, so only the operator's own reasons are taken. That bounds the metric's labels.
fn why_not_ready(resource: &Snapshot) -> Option<ReadyReason> {
    if resource.is_ready() {
        return None;
    }
    let ready = resource.status.condition(ConditionType::Ready).filter(|ready| !ready.is_true());
    let shown = ready.and_then(|ready| ReadyReason::ALL.iter().find(|reason| reason.as_str() == ready.reason));
    Some(match shown {
        Some(reason) => *reason,
        // In both cases the operator has not yet written a status for what the user did.
        None if resource.is_deleted() => ReadyReason::Uninstalling,
        None => ReadyReason::Progressing,
    })
}

impl StateLabel {
    pub const ALL: [Self; 5] = [Self::Ready, Self::Progressing, Self::Degraded, Self::Failed, Self::Suspended];

    fn of(resource: &Snapshot) -> Self {
        let status = &resource.status;
        if status.is_true(ConditionType::ReleaseFailed) || status.is_true(ConditionType::Irreconcilable) {
            return Self::Failed;
        }
        match status.health() {
            Some(Health::Suspended) => Self::Suspended,
            _ if resource.is_ready() => Self::Ready,
            Some(Health::Degraded) => Self::Degraded,
            _ => Self::Progressing,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Progressing => "progressing",
            Self::Degraded => "degraded",
            Self::Failed => "failed",
            Self::Suspended => "suspended",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{json, testing};

    fn summary(change: &Value) -> ResourceSummary {
        let mut resource = json!({"metadata": {"uid": "1", "generation": 1}, "status": {"observedGeneration": 1}});
        json::overlay(resource.as_object_mut().unwrap(), change.as_object().unwrap());
        let resource = Snapshot::parse(&json::bytes(&resource)).unwrap();
        ResourceSummary::new(&testing::watch(json!({})), &resource, &Settings::default(), &testing::location())
    }

    fn with_condition(name: &str, health: &str) -> Value {
        json!({"status": {"conditions": [{"type": name, "status": "True"}], "health": health}})
    }

    fn deleted() -> Value {
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
    }

    #[test]
    fn an_edit_goes_first_and_our_own_write_needs_no_reconcile() {
        let annotated = |name: &str| json!({"metadata": {"annotations": {name: "x"}}});
        let cases = [
            ("a new spec", json!({"metadata": {"generation": 2}}), Origin::Watch, Some(Priority::Edit)),
            (
                "an edit that our reply shows",
                json!({"metadata": {"generation": 2}}),
                Origin::Reply,
                Some(Priority::Edit),
            ),
            ("one of our annotations", annotated("helm-operator.rs/suspend"), Origin::Watch, Some(Priority::Edit)),
            ("another annotation", annotated("example.com/note"), Origin::Watch, None),
            ("deleted", deleted(), Origin::Watch, Some(Priority::Edit)),
            ("created again", json!({"metadata": {"uid": "2"}}), Origin::Watch, Some(Priority::Edit)),
            ("our own status", with_condition("Ready", "Healthy"), Origin::Reply, None),
            ("somebody else's status", with_condition("Ready", "Healthy"), Origin::Watch, Some(Priority::Progress)),
        ];
        let before = summary(&json!({}));
        for (name, change, origin, expected) in cases {
            assert_eq!(summary(&change).priority(Some(&before), origin), expected, "{name}");
        }
    }

    #[test]
    fn resources_found_at_start_up_go_last_unless_they_are_being_deleted() {
        assert_eq!(summary(&json!({})).priority(None, Origin::FirstList), Some(Priority::Backlog));
        assert_eq!(summary(&deleted()).priority(None, Origin::FirstList), Some(Priority::Progress));
        assert_eq!(summary(&json!({})).priority(None, Origin::Watch), Some(Priority::Progress));
    }

    #[test]
    fn a_resource_that_is_not_ready_has_one_of_our_reasons() {
        use ReadyReason::*;
        let ready = |status: &str, reason: &str, metadata: Value| {
            let conditions = json!([{"type": "Ready", "status": status, "reason": reason}]);
            json!({"metadata": metadata, "status": {"conditions": conditions}})
        };
        let edited = || json!({"generation": 2});
        let cases = [
            ("ready", ready("True", "Healthy", json!({})), None),
            ("just created", json!({}), Some(Progressing)),
            ("just edited", ready("True", "Healthy", edited()), Some(Progressing)),
            ("just deleted", ready("True", "Healthy", deleted()["metadata"].take()), Some(Uninstalling)),
            ("failed", ready("False", "UpgradeError", json!({})), Some(UpgradeError)),
            ("failed, and just edited", ready("False", "UpgradeError", edited()), Some(UpgradeError)),
            ("suspended with an edit", ready("False", "Suspended", json!({})), Some(Suspended)),
            ("somebody else's reason", ready("False", "Other", json!({})), Some(Progressing)),
        ];
        for (name, change, expected) in cases {
            assert_eq!(summary(&change).not_ready, expected, "{name}");
        }
    }

    #[test]
    fn the_state_label_puts_failure_first() {
        let cases = [
            (json!({}), StateLabel::Progressing),
            (with_condition("Ready", "Healthy"), StateLabel::Ready),
            (with_condition("Ready", "Suspended"), StateLabel::Suspended),
            (with_condition("Stalled", "Degraded"), StateLabel::Degraded),
            (with_condition("ReleaseFailed", "Suspended"), StateLabel::Failed),
            (with_condition("Irreconcilable", "Degraded"), StateLabel::Failed),
        ];
        for (change, expected) in cases {
            assert_eq!(summary(&change).state_label, expected, "{change}");
        }
    }
}
