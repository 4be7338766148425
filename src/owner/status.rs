//! The status of a resource: the Go operator's fields, and those that kstatus reads.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use super::Ledger;
use crate::cluster::health::Health;
use crate::json;

pub mod condition {
    pub const INITIALIZED: &str = "Initialized";
    pub const DEPLOYED: &str = "Deployed";
    pub const RELEASE_FAILED: &str = "ReleaseFailed";
    pub const IRRECONCILABLE: &str = "Irreconcilable";
    pub const READY: &str = "Ready";
    pub const SYNCED: &str = "Synced";
    pub const RECONCILING: &str = "Reconciling";
    pub const STALLED: &str = "Stalled";
}

/// The limit on the message of Kubernetes' own condition type, less a little.
const MAX_MESSAGE: usize = 32_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed_release: Option<DeployedRelease>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Ledger>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Other controllers may add conditions of their own shape.
    #[serde(flatten)]
    rest: json::Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeployedRelease {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub chart_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
}

/// What will come of a generation without anyone's help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    Ready,
    Reconciling,
    /// Nothing, until somebody changes something.
    Stalled,
    Paused,
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn is(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == "True")
    }

    /// Conditions keep the order in which they first appeared.
    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) -> &mut Condition {
        let at = self.conditions.iter().position(|condition| condition.r#type == name).unwrap_or_else(|| {
            self.conditions.push(Condition::default());
            self.conditions.len() - 1
        });
        self.conditions[at] = Condition {
            r#type: name.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: json::shorten(message.into(), MAX_MESSAGE),
            ..Condition::default()
        };
        &mut self.conditions[at]
    }

    pub fn clear(&mut self, name: &str) {
        self.conditions.retain(|condition| condition.r#type != name);
    }

    /// Sets everything that says how `generation` stands, together, so that no reader sees a new part beside an old.
    pub fn conclude(&mut self, generation: i64, outlook: Outlook, health: Health, reason: &str, message: &str) {
        self.observed_generation = Some(generation);
        self.health = Some(health);
        self.set(condition::INITIALIZED, true, "", "");
        self.set(condition::READY, outlook == Outlook::Ready, reason, message).observed_generation = Some(generation);
        for (name, when) in [(condition::RECONCILING, Outlook::Reconciling), (condition::STALLED, Outlook::Stalled)] {
            if outlook == when {
                self.set(name, true, reason, message).observed_generation = Some(generation);
            } else {
                self.clear(name);
            }
        }
    }

    /// Gives a time to each condition that was set: the one that it had, unless it has flipped.
    pub(super) fn keep_times_of(&mut self, before: &Self) {
        for condition in self.conditions.iter_mut().filter(|condition| condition.last_transition_time.is_none()) {
            condition.last_transition_time = match before.condition(&condition.r#type) {
                Some(earlier) if earlier.status == condition.status => earlier.last_transition_time.clone(),
                _ => Some(format!("{:.0}", Timestamp::now())),
            };
        }
    }
}

fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Condition>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_time_moves_only_when_its_condition_flips() {
        let then = "2020-01-01T00:00:00Z";
        let stored = |name: &str| json!({"type": name, "status": "True", "lastTransitionTime": then});
        let before: Status = serde_json::from_value(json!({"conditions": [stored("A"), stored("B")]})).unwrap();
        let mut status = before.clone();
        status.set("B", false, "", "");
        status.set("A", true, "NewReason", "");
        status.keep_times_of(&before);
        let kept =
            |condition: &Condition| (condition.r#type.clone(), condition.last_transition_time.as_deref() == Some(then));
        assert_eq!(status.conditions.iter().map(kept).collect::<Vec<_>>(), [("A".into(), true), ("B".into(), false)]);
    }
}
