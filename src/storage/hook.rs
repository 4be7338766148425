//! Hooks, as Helm stores them in a release record.

use helm_chart::{Hook, yaml};
use serde::{Deserialize, Serialize};

use crate::json::{self, Raw};

const OUTPUT_LOG_POLICY: &str = "helm.sh/hook-output-log-policy";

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
    /// When `helm` prints the logs of the hook's Pods, as in `helm test`. The operator only records it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    output_log_policies: Vec<String>,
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

/// The values of `helm.sh/hook`.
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
    Test,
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

    pub fn is_only_a_test(&self) -> bool {
        self.events.iter().all(|name| name == HookEvent::Test.as_str())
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
        let output_log_policies = output_log_policies(&manifest);
        Self { name, kind, path, manifest, events, weight, delete_policies, output_log_policies, ..Self::default() }
    }
}

fn output_log_policies(manifest: &str) -> Vec<String> {
    // Few hooks have the annotation, and the others need not be parsed again.
    if !manifest.contains(OUTPUT_LOG_POLICY) {
        return Vec::new();
    }
    // The render has just parsed this text within the memory budget.
    let object = yaml::parse_as_json(manifest, usize::MAX).unwrap_or_default();
    let list = Raw(&object).at(&["metadata", "annotations", OUTPUT_LOG_POLICY]).parse::<String>();
    let Some(list) = list else { return Vec::new() };
    list.split(',').map(|policy| policy.trim().to_lowercase()).collect()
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
            Self::Test => "test",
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_output_log_policy_is_stored_as_helm_stores_it() {
        let cases = [
            (
                "{helm.sh/hook-output-log-policy: 'Hook-Failed, hook-succeeded'}",
                json!(["hook-failed", "hook-succeeded"]),
            ),
            ("{note: helm.sh/hook-output-log-policy}", json!(null)),
            ("{}", json!(null)),
        ];
        for (annotations, expected) in cases {
            let hook = Hook { manifest: format!("metadata: {{annotations: {annotations}}}"), ..Hook::default() };
            assert_eq!(json::tree(&StoredHook::from(hook))["output_log_policies"], expected, "{annotations}");
        }
    }
}
