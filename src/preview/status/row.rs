//! What a custom resource itself says about its release.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::health::Health;
use crate::cluster::{Api, ApiResource, Query};
use crate::preview::mirror::{self, Change, Mirror};
use crate::resource::{ConditionType, DRIFTED, ReadyReason, Snapshot, Status};

#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub ready: bool,
    pub synced: bool,
    pub health: Option<Health>,
    pub revision: Option<u32>,
    pub chart_version: String,
    pub created: Option<Timestamp>,
    pub message: String,
    /// The reason of `Ready`. It is empty until the operator has seen this generation.
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_chart_version: Option<String>,
    /// `None` until a revision is deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStage>,
}

/// How far a release has come in moving to the current chart and watches.yaml.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum RolloutStage {
    Done,
    /// It holds a slot of `maxConcurrentUpgrades`, or is upgrading to the latest chart without such a limit.
    Upgrading,
    /// It waits for a slot.
    Waiting,
    /// It has an older chart and is not about to move, as when it is pinned or suspended, or its upgrade has failed.
    Behind,
}

impl Row {
    pub fn of(resource: &ApiResource, snapshot: &Snapshot) -> Self {
        let Snapshot { metadata, status, .. } = snapshot;
        let deployed = status.deployed_release();
        let (reason, message) = match status.condition(ConditionType::Ready) {
            Some(ready) if snapshot.is_observed() => (ready.reason.clone(), ready.message.clone()),
            _ if snapshot.is_deleted() => {
                (String::new(), "it is being deleted, which the operator has not seen".into())
            }
            _ => (String::new(), "the operator has not seen this generation".into()),
        };
        Self {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            ready: snapshot.is_ready(),
            synced: snapshot.is_observed() && status.is_true(ConditionType::Synced),
            health: status.health(),
            revision: deployed.and_then(|release| release.revision),
            chart_version: deployed.map(|release| release.chart_version.clone()).unwrap_or_default(),
            created: metadata.creation_timestamp,
            message,
            reason,
            latest_chart_version: status.latest_chart_version().map(str::to_owned),
            rollout: RolloutStage::of(status),
        }
    }

    /// Keeps a row for each resource that matches `query`.
    pub fn mirror(api: &Api, query: Query, notify: impl Fn(Change<Self>) + Send + Sync + 'static) -> Mirror<Self> {
        let resource = Arc::clone(&query.resource);
        let read = move |body: &[u8]| {
            let row = Self::of(&resource, &Snapshot::parse(body).ok()?);
            Some((mirror::key(&row.namespace, &row.name), row))
        };
        Mirror::start(api, query, read, notify)
    }
}

impl RolloutStage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "Done",
            Self::Upgrading => "Upgrading",
            Self::Waiting => "Waiting",
            Self::Behind => "Behind",
        }
    }

    fn of(status: &Status) -> Option<Self> {
        let deployed = status.deployed_release()?;
        // `Ready` stays true in the queue, so only `Synced` has the reason.
        let reason = status.condition(ConditionType::Synced).map_or("", |synced| &synced.reason);
        let upgrade_reasons = [ReadyReason::Upgrading, ReadyReason::WaitingForHook, ReadyReason::WaitingForHealth];
        let is_upgrading = upgrade_reasons.iter().any(|it| it.as_str() == reason);
        let is_behind = match status.latest_chart_version() {
            Some(latest) => latest != deployed.chart_version,
            // A chart in the operator's image has no latest version, so only `Synced` tells whether it is deployed.
            None => !(status.is_true(ConditionType::Synced) || reason == DRIFTED || is_upgrading),
        };
        Some(if reason == ReadyReason::WaitingForRollout.as_str() {
            Self::Waiting
        } else if status.rollout_slot().is_some() || (is_behind && is_upgrading) {
            Self::Upgrading
        } else if is_behind {
            Self::Behind
        } else {
            Self::Done
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::RolloutStage::*;
    use super::*;
    use crate::digest::Digest;

    #[test]
    fn the_status_gives_the_stage_of_a_rollout() {
        // The deployed version, the latest one, the reason of `Synced`, and whether the release holds a slot.
        let cases = [
            (None, Some("2.0.0"), "Installing", false, None),
            (Some("2.0.0"), Some("2.0.0"), "InSync", false, Some(Done)),
            (Some("1.0.0"), None, "InSync", false, Some(Done)),
            (Some("1.0.0"), None, "Drifted", false, Some(Done)),
            (Some("1.0.0"), None, "Upgrading", false, Some(Done)),
            (Some("1.0.0"), None, "Suspended", false, Some(Behind)),
            (Some("1.0.0"), None, "RenderFailed", false, Some(Behind)),
            (Some("2.0.0"), Some("2.0.0"), "Upgrading", false, Some(Done)),
            (Some("1.0.0"), None, "WaitingForRollout", false, Some(Waiting)),
            (Some("1.0.0"), Some("2.0.0"), "WaitingForRollout", false, Some(Waiting)),
            (Some("1.0.0"), Some("2.0.0"), "WaitingForHook", false, Some(Upgrading)),
            (Some("2.0.0"), Some("2.0.0"), "InSync", true, Some(Upgrading)),
            (Some("1.0.0"), Some("2.0.0"), "UpgradeError", true, Some(Upgrading)),
            (Some("1.0.0"), Some("2.0.0"), "UpgradeError", false, Some(Behind)),
            (Some("1.0.0"), Some("2.0.0"), "InSync", false, Some(Behind)),
        ];
        for (deployed, latest, reason, has_slot, expected) in cases {
            let synced = if reason == "InSync" { "True" } else { "False" };
            let status = json!({
                "deployedRelease": deployed.map(|version| json!({"chartVersion": version})),
                "latestChartVersion": latest,
                "conditions": [{"type": "Synced", "status": synced, "reason": reason}],
                "release": {"rollout": has_slot.then(|| Digest::of(["watch"]))},
            });
            let stage = RolloutStage::of(&serde_json::from_str(&status.to_string()).unwrap());
            assert_eq!(stage, expected, "{status}");
        }
    }
}
