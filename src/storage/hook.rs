//! Hooks, as Helm stores them in a release record.

use helm_chart::Hook;
use serde::{Deserialize, Serialize};

use crate::json;

/// Its events and policies stay strings, so that a record keeps the ones that this version does not know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredHook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    pub last_run: LastRun,
    /// Fields of other Helm versions.
    #[serde(flatten)]
    rest: json::Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    pub started_at: String,
    pub completed_at: String,
    pub phase: String,
}

/// The values of `helm.sh/hook` that the operator runs. It never runs `test`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

/// The values of `helm.sh/hook-delete-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookDeletePolicy {
    BeforeHookCreation,
    HookSucceeded,
    HookFailed,
}

impl StoredHook {
    pub fn runs_on(&self, event: HookEvent) -> bool {
        self.events.iter().any(|name| name == event.as_str())
    }

    pub fn has_policy(&self, policy: HookDeletePolicy) -> bool {
        if self.delete_policies.is_empty() {
            // This is Helm's default.
            return policy == HookDeletePolicy::BeforeHookCreation;
        }
        self.delete_policies.iter().any(|name| name == policy.as_str())
    }
}

impl From<Hook> for StoredHook {
    fn from(Hook { name, kind, path, manifest, events, weight, delete_policies, .. }: Hook) -> Self {
        Self { name, kind, path, manifest, events, weight, delete_policies, ..Self::default() }
    }
}

/// Whether only `helm test` runs a hook with these events.
pub fn is_test_only(events: &[String]) -> bool {
    events.iter().all(|event| event == "test")
}

impl HookEvent {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        }
    }
}

impl HookDeletePolicy {
    fn as_str(self) -> &'static str {
        match self {
            Self::BeforeHookCreation => "before-hook-creation",
            Self::HookSucceeded => "hook-succeeded",
            Self::HookFailed => "hook-failed",
        }
    }
}
