//! Decides how a hook has ended, and whether it may replace an object of its name. These functions are pure.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::summary::{Metadata, RELEASE_NAME};
use crate::digest::Digest;
use crate::json;
use crate::manifest::Object;
use crate::release::error::Error;
use crate::release::objects::LiveObject;
use crate::release::ownership::{NamedOwner, OwnedBy, Ownership};
use crate::storage::{HookDeletePolicy, HookEvent, RevisionState, StoredHook};

/// Holds the `RunId` on a hook's object, so that after a crash the hook is waited for and not run again.
pub const RUN_ANNOTATION: &str = "helm-operator.rs/hook-run";

/// Each `String` says why.
#[derive(Debug, PartialEq)]
pub enum HookResult {
    /// Another object of its name is still being deleted.
    Blocked(String),
    Running(String),
    Succeeded,
    Failed(String),
}

/// Identifies one try of one hook.
pub struct RunId {
    /// The part that is the same for every try with these inputs.
    prefix: String,
    this_try: Digest,
}

impl RunId {
    /// `started` is when this try of the operation began, and `index` is the hook's position in the record.
    pub fn new(state: &RevisionState, started: Timestamp, event: HookEvent, index: usize) -> Self {
        let prefix = format!("{}/{}/", state.inputs.content, event.as_str());
        Self { prefix, this_try: Digest::of_json(&(state.salt, started, index)) }
    }

    /// Whether this try created the object.
    pub fn created(&self, object: &Metadata) -> bool {
        object.annotation(RUN_ANNOTATION) == self.to_string()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.prefix, self.this_try)
    }
}

/// Whether the hook is done only when its object completes. As in Helm, any other kind is done once it is created.
pub fn runs_to_completion(object: &Object) -> bool {
    object.reference.resource.is("batch", "Job") || object.reference.resource.is("", "Pod")
}

pub fn assess(object: &Object, live: &LiveObject) -> Result<HookResult, Error> {
    if !runs_to_completion(object) {
        return Ok(HookResult::Succeeded);
    }
    Ok(assess_job_or_pod(&live.to_json()?["status"], &live.summary.health))
}

fn assess_job_or_pod(status: &Value, health: &HealthStatus) -> HookResult {
    let condition = |name: &str| {
        json::items(&status["conditions"])
            .iter()
            .find(|condition| condition["type"] == name && condition["status"] == "True")
    };
    if status["phase"] == "Succeeded" || condition("Complete").is_some() {
        return HookResult::Succeeded;
    }
    if let Some(failed) = condition("Failed") {
        return HookResult::Failed(format!("{}: {}", json::text(&failed["reason"]), json::text(&failed["message"])));
    }
    let cause = health.cause().unwrap_or("it has not completed");
    match json::text(&status["phase"]) {
        "Failed" if health.health == Health::Degraded => HookResult::Failed(cause.into()),
        // The health of a terminating Pod says only that it is being deleted.
        "Failed" => HookResult::Failed("it has failed".into()),
        _ => HookResult::Running(cause.into()),
    }
}

/// Whether the hook may delete an `existing` object of its name, which this try did not create. `Err` says why not.
pub fn may_replace(
    ownership: &Ownership,
    hook: &StoredHook,
    id: &RunId,
    object: &Object,
    existing: &Metadata,
) -> Result<(), String> {
    if let OwnedBy::Other(owner) = ownership.owned_by(existing)
        && !existing.annotation(RELEASE_NAME).is_empty()
    {
        return Err(format!("it already exists, and belongs to {owner}"));
    }
    let earlier_run = existing.annotation(RUN_ANNOTATION);
    let is_earlier_try = earlier_run.starts_with(&id.prefix);
    // A run that failed or was interrupted did not get to delete its object, as it would have on success.
    let is_unfinished_run = !earlier_run.is_empty()
        && hook.has_policy(HookDeletePolicy::HookSucceeded)
        && ownership.named_owner(existing) == NamedOwner::OurResource;
    // Under Helm, an object with `generateName` gets a new name for each run, so it never collides.
    let is_expected = object.document.is_name_generated || hook.has_policy(HookDeletePolicy::BeforeHookCreation);
    if is_earlier_try || is_unfinished_run || is_expected {
        Ok(())
    } else {
        Err("it already exists, and its delete policy lacks before-hook-creation".into())
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::HookResult::*;
    use super::*;
    use crate::cluster::{ApiResource, health};
    use crate::testing::{hook, inputs, named_object, ownership};

    #[test]
    fn a_job_or_a_pod_is_done_when_it_completes_or_fails() {
        let job = |condition: &str, status: &str| json!({"conditions": [{"type": condition, "status": status, "reason": "BackoffLimitExceeded", "message": "m"}]});
        let waiting = json!([{"name": "c", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]);
        let cases = [
            ("batch/v1", "Job", json!({}), Running("it has not completed".into())),
            ("batch/v1", "Job", job("Complete", "True"), Succeeded),
            ("batch/v1", "Job", job("Failed", "False"), Running("it has not completed".into())),
            ("batch/v1", "Job", job("Failed", "True"), Failed("BackoffLimitExceeded: m".into())),
            ("v1", "Pod", json!({"phase": "Succeeded"}), Succeeded),
            ("v1", "Pod", json!({"phase": "Failed", "reason": "Evicted"}), Failed("it has failed: Evicted".into())),
            (
                "v1",
                "Pod",
                json!({"phase": "Pending", "containerStatuses": waiting}),
                Running("container c is in ImagePullBackOff".into()),
            ),
        ];
        for (api_version, kind, status, expected) in cases {
            let resource = ApiResource::well_known(api_version, kind);
            let health = health::assess(&resource, &Metadata::default(), "{}", &status.to_string());
            assert_eq!(assess_job_or_pod(&status, &health), expected, "{kind} {status}");
        }
    }

    #[test]
    fn a_hook_replaces_an_object_only_if_its_policy_or_an_earlier_run_says_so() {
        let id = |name| {
            let state = RevisionState { inputs: inputs(name), ..RevisionState::default() };
            RunId::new(&state, Timestamp::UNIX_EPOCH, HookEvent::PreUpgrade, 0)
        };
        let run_of = |name| json!({"namespace": "shop", "annotations": {RUN_ANNOTATION: id(name).to_string()}});
        let mut our_older_run = run_of("older");
        our_older_run["ownerReferences"] =
            json!([{"apiVersion": "example.com/v1", "kind": "App", "name": "db", "uid": "uid"}]);
        let other_release = json!({"annotations": {RELEASE_NAME: "other", "meta.helm.sh/release-namespace": "shop"}});
        let cases = [
            ("the default policy", vec![], our_older_run.clone(), true),
            ("before-hook-creation", vec!["before-hook-creation"], our_older_run.clone(), true),
            ("another release's object", vec!["before-hook-creation"], other_release, false),
            ("an earlier try of these inputs", vec!["hook-failed"], run_of("wanted"), true),
            ("an older run that is meant to stay", vec!["hook-failed"], our_older_run.clone(), false),
            ("an older run that did not finish", vec!["hook-succeeded"], our_older_run, true),
            ("somebody else's run", vec!["hook-succeeded"], run_of("older"), false),
        ];
        for (name, policies, existing, expected) in cases {
            let hook = hook(json!({"delete_policies": policies}));
            let existing = Metadata::deserialize(existing).unwrap();
            let result = may_replace(&ownership(), &hook, &id("wanted"), &named_object("Pod", "a"), &existing);
            assert_eq!(result.is_ok(), expected, "{name}");
        }
    }
}
