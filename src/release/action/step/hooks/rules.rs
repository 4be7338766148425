//! Decides how a hook has ended, and whether it may replace an object of its name. These functions are pure.

use std::collections::{HashMap, HashSet};
use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::health::{Health, HealthStatus, read_status};
use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::{Completion, Metadata};
use crate::digest::Digest;
use crate::json;
use crate::manifest::Object;
use crate::release::objects::LiveObject;
use crate::release::ownership::HookOwner;
use crate::storage::{
    HookDeletePolicy, HookEvent, HookState, Progress, ReleaseStatus, RevisionMeta, RevisionState, StoredHook,
};

/// Holds the `RunId` on a hook's object, so that after a crash the hook is waited for and not run again.
pub const RUN_ANNOTATION: &str = "helm-operator.rs/hook-run";

/// Each `String` says why.
#[derive(Debug, PartialEq)]
pub enum HookResult {
    /// It cannot be created yet, as when another object still has its name.
    Blocked(String),
    Running(String),
    Succeeded,
    Failed(String),
}

/// Identifies one try of one hook.
pub struct RunId {
    /// The digest of the revision's chart and values.
    inputs: Digest,
    event: HookEvent,
    this_try: Digest,
}

impl RunId {
    /// `started` is when this try of the operation began, and `index` is the hook's position in the record.
    pub fn new(state: &RevisionState, started: Timestamp, event: HookEvent, index: usize) -> Self {
        Self { inputs: state.inputs.content, event, this_try: Digest::of_json(&(state.salt, started, index)) }
    }

    /// Whether this try created the object.
    pub fn created(&self, object: &Metadata) -> bool {
        object.annotation(RUN_ANNOTATION) == self.to_string()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.inputs, self.event.as_str(), self.this_try)
    }
}

/// An object that has a hook's name, and that this try of the hook did not create.
pub struct InTheWay<'a> {
    pub metadata: &'a Metadata,
    pub owner: HookOwner,
    pub completion: Completion,
    /// Whether it is another release's hook, and that release has yet to see how it ended.
    pub is_awaited: bool,
}

/// As in Helm, a hook of any kind but a Job or a Pod is done once it is created.
pub fn assess(object: &Object, live: &LiveObject, health: &HealthStatus) -> HookResult {
    if !object.reference.resource.runs_to_completion() {
        return HookResult::Succeeded;
    }
    assess_job_or_pod(&read_status(live.raw().at(&["status"]).0), health)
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
        let verdict = format!("{}: {}", json::text(&failed["reason"]), json::text(&failed["message"]));
        return HookResult::Failed(match health.pod_problem() {
            Some(problem) => format!("{problem}; {verdict}"),
            None => verdict,
        });
    }
    let cause = health.cause().unwrap_or("it has not completed");
    match json::text(&status["phase"]) {
        "Failed" if health.health == Health::Degraded => HookResult::Failed(cause.into()),
        // The health of a terminating Pod says only that it is being deleted.
        "Failed" => HookResult::Failed("it has failed".into()),
        _ => HookResult::Running(cause.into()),
    }
}

/// The result of a hook whose object has gone since it was created. `was_watched` says whether a live watch still showed
/// the object just now, and so has yet to deliver the event with its last state.
pub fn assess_vanished(object: &Object, last_seen: &CachedObject, was_watched: bool) -> HookResult {
    match last_seen {
        _ if !object.reference.resource.runs_to_completion() => HookResult::Succeeded,
        CachedObject::Gone(Completion::Succeeded) => HookResult::Succeeded,
        CachedObject::Gone(Completion::Failed) => HookResult::Failed("it failed, and was then deleted".into()),
        CachedObject::Gone(Completion::Unknown) if was_watched => {
            HookResult::Running("it has just been deleted".into())
        }
        _ => HookResult::Failed("it was deleted before it was seen to complete".into()),
    }
}

/// Why the hook must wait or fail. `None` if it replaces the object.
pub fn refusal(
    hook: &StoredHook,
    id: &RunId,
    object: &Object,
    is_first_install: bool,
    existing: &InTheWay,
) -> Option<HookResult> {
    let fail =
        |why: &str| Some(HookResult::Failed(format!("it already exists, and {why}. Delete it, or rename the hook")));
    // Under Helm, an object with `generateName` gets a new name for each run, so it never collides.
    let replaces = object.document.is_name_generated || hook.has_policy(HookDeletePolicy::BeforeHookCreation);
    match &existing.owner {
        HookOwner::Foreign(why) => return fail(why),
        HookOwner::AnotherRelease(owner) => {
            let may_go = existing.metadata.annotation("helm.sh/hook-delete-policy").contains("hook-succeeded");
            let is_busy = existing.completion == Completion::Unfinished || existing.is_awaited;
            return if !is_busy && replaces && existing.completion.has_ended() {
                None
            } else if is_busy || may_go {
                Some(HookResult::Blocked(format!("{owner} is running a hook of the same name")))
            } else {
                fail(&format!("it belongs to {owner}"))
            };
        }
        HookOwner::Us => {}
    }
    let earlier_run = existing.metadata.annotation(RUN_ANNOTATION);
    // A generated name stays the same for as long as the inputs do, and while a first install is being mended.
    let is_earlier_try =
        earlier_run.starts_with(&id.inputs.to_string()) || (is_first_install && !earlier_run.is_empty());
    // A run that failed or was interrupted did not get to delete its object, as it would have on success.
    let is_unfinished_run = !earlier_run.is_empty() && hook.has_policy(HookDeletePolicy::HookSucceeded);
    // Each revision runs the same tests, and `helm test` may have left one too.
    let is_earlier_test = id.event == HookEvent::Test && existing.metadata.annotation("helm.sh/hook").contains("test");
    if replaces || is_earlier_try || is_unfinished_run || is_earlier_test {
        None
    } else {
        fail("its delete policy lacks before-hook-creation")
    }
}

/// The hooks of `event` whose delete policies apply, now that all have succeeded or one has failed.
///
/// After a failure, a deleted hook that is no Job or Pod is forgotten. The next try needs it again, as a Job needs its
/// ServiceAccount.
pub fn to_clean_up<'h>(
    progress: &mut Progress,
    event: HookEvent,
    hooks: &[(usize, &'h StoredHook)],
) -> Vec<&'h StoredHook> {
    let has_failed =
        progress.hooks.iter().any(|run| run.event == event && !matches!(run.state, HookState::Succeeded(_)));
    let positions = positions_of_runs(progress, event);
    let mut to_delete = Vec::new();
    let mut forgotten = HashSet::new();
    for &(index, hook) in hooks {
        match positions.get(&index).map(|position| &progress.hooks[*position].state) {
            Some(HookState::Failed(..)) if hook.has_policy(HookDeletePolicy::HookFailed) => to_delete.push(hook),
            Some(HookState::Succeeded(_)) if hook.has_policy(HookDeletePolicy::HookSucceeded) => {
                to_delete.push(hook);
                if has_failed && hook.kind != "Job" && hook.kind != "Pod" {
                    forgotten.insert(index);
                }
            }
            _ => {}
        }
    }
    progress.hooks.retain(|run| run.event != event || !forgotten.contains(&run.index));
    to_delete
}

/// Where each run for `event` is in `progress.hooks`, by its hook's position in the record.
pub fn positions_of_runs(progress: &Progress, event: HookEvent) -> HashMap<usize, usize> {
    let runs = progress.hooks.iter().enumerate().filter(|(_, run)| run.event == event);
    runs.map(|(position, run)| (run.index, position)).collect()
}

/// Whether the release with this history is still waiting for the hook that created `object`.
pub fn is_awaited(history: &[RevisionMeta], object: &Metadata) -> bool {
    let is_live = |meta: &&RevisionMeta| meta.status.is_in_progress() || meta.status == ReleaseStatus::Deployed;
    history.iter().filter(is_live).filter_map(|meta| meta.state.as_deref()).any(|state| {
        let Some(progress) = state.running_hooks() else { return false };
        let mut running = progress.hooks.iter().filter(|run| run.state == HookState::Running);
        running.any(|run| RunId::new(state, progress.started, run.event, run.index).created(object))
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::HookResult::*;
    use super::*;
    use crate::cluster::{ApiResource, health};
    use crate::storage::HookRun;
    use crate::testing::{hook, inputs, named_object};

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

    fn verdict(result: Option<HookResult>) -> &'static str {
        match result {
            None => "replace",
            Some(Blocked(_) | Running(_)) => "wait",
            Some(Failed(_)) => "fail",
            Some(Succeeded) => "succeed",
        }
    }

    #[test]
    fn a_hook_that_is_gone_has_succeeded_only_if_it_was_seen_to() {
        let cases = [
            ("Pod", CachedObject::Gone(Completion::Succeeded), false, "succeed"),
            ("Pod", CachedObject::Gone(Completion::Failed), true, "fail"),
            ("Pod", CachedObject::Gone(Completion::Unfinished), true, "fail"),
            ("Pod", CachedObject::Gone(Completion::Unknown), true, "wait"),
            ("Pod", CachedObject::Gone(Completion::Unknown), false, "fail"),
            ("Pod", CachedObject::Unknown, false, "fail"),
            ("ConfigMap", CachedObject::Unknown, false, "succeed"),
        ];
        for (kind, last_seen, was_watched, expected) in cases {
            let result = assess_vanished(&named_object(kind, "a"), &last_seen, was_watched);
            assert_eq!(verdict(Some(result)), expected, "{kind} {last_seen:?}");
        }
    }

    fn run_id(name: &str) -> RunId {
        let state = RevisionState { inputs: inputs(name), ..RevisionState::default() };
        RunId::new(&state, Timestamp::UNIX_EPOCH, HookEvent::PreUpgrade, 0)
    }

    fn annotated(name: &str, value: &str) -> Metadata {
        Metadata::deserialize(json!({"annotations": {name: value}})).unwrap()
    }

    #[test]
    fn a_hook_replaces_its_releases_object_only_if_its_policy_or_an_earlier_run_says_so() {
        let run_of = |name| annotated(RUN_ANNOTATION, &run_id(name).to_string());
        let cases = [
            ("the default policy", vec![], run_of("older"), false, "replace"),
            ("before-hook-creation", vec!["before-hook-creation"], Metadata::default(), false, "replace"),
            ("an earlier try of these inputs", vec!["hook-failed"], run_of("wanted"), false, "replace"),
            ("an earlier try of the install", vec!["hook-failed"], run_of("older"), true, "replace"),
            ("an older run that is meant to stay", vec!["hook-failed"], run_of("older"), false, "fail"),
            ("an older run that did not finish", vec!["hook-succeeded"], run_of("older"), false, "replace"),
            ("an object of the manifest", vec!["hook-succeeded"], Metadata::default(), true, "fail"),
        ];
        for (name, policies, metadata, is_first_install, expected) in cases {
            let hook = hook(json!({"delete_policies": policies}));
            let existing = InTheWay {
                metadata: &metadata,
                owner: HookOwner::Us,
                completion: Completion::Unfinished,
                is_awaited: false,
            };
            let result = refusal(&hook, &run_id("wanted"), &named_object("Pod", "a"), is_first_install, &existing);
            assert_eq!(verdict(result), expected, "{name}");
        }
    }

    #[test]
    fn a_hook_waits_for_another_releases_hook_and_never_replaces_anything_else() {
        let other = || HookOwner::AnotherRelease("App other".into());
        let cases = [
            ("it is running", other(), Completion::Unfinished, false, "", "wait"),
            ("it has ended", other(), Completion::Succeeded, false, "", "replace"),
            ("its release has not seen that yet", other(), Completion::Succeeded, true, "", "wait"),
            ("a Secret that its release will delete", other(), Completion::Unknown, false, "hook-succeeded", "wait"),
            ("a Secret that stays", other(), Completion::Unknown, false, "", "fail"),
            ("a Job that is no hook", HookOwner::Foreign(String::new()), Completion::Succeeded, false, "", "fail"),
        ];
        for (name, owner, completion, is_awaited, policy, expected) in cases {
            let metadata = annotated("helm.sh/hook-delete-policy", policy);
            let existing = InTheWay { metadata: &metadata, owner, completion, is_awaited };
            let result = refusal(&hook(json!({})), &run_id("wanted"), &named_object("Pod", "a"), true, &existing);
            assert_eq!(verdict(result), expected, "{name}");
        }
    }

    #[test]
    fn after_a_failure_the_hooks_that_succeeded_are_deleted_and_only_jobs_stay_done() {
        let with = |name: &str, kind: &str, policy: &str| {
            hook(json!({"name": name, "kind": kind, "delete_policies": [policy]}))
        };
        let hooks = [
            with("account", "ServiceAccount", "hook-succeeded"),
            with("kept", "Secret", "hook-failed"),
            with("first", "Job", "hook-succeeded"),
            with("last", "Job", "hook-failed"),
        ];
        let hooks: Vec<_> = hooks.iter().enumerate().collect();
        let event = HookEvent::PreInstall;
        let succeeded = || HookState::Succeeded(Timestamp::UNIX_EPOCH);
        let cases = [
            (succeeded(), vec!["account", "first"], vec![0, 1, 2, 3]),
            (HookState::Failed(Timestamp::UNIX_EPOCH, String::new()), vec!["account", "first", "last"], vec![1, 2, 3]),
            (HookState::Pending, vec!["account", "first"], vec![1, 2, 3]),
        ];
        for (last, expected_deleted, expected_runs) in cases {
            let run =
                |(index, state)| HookRun { event, index, started: Timestamp::UNIX_EPOCH, state, is_renamed: false };
            let runs = [succeeded(), succeeded(), succeeded(), last].into_iter().enumerate().map(run).collect();
            let mut progress = Progress { hooks: runs, ..Progress::default() };
            let deleted: Vec<&str> = to_clean_up(&mut progress, event, &hooks).iter().map(|hook| &*hook.name).collect();
            assert_eq!(deleted, expected_deleted);
            assert_eq!(progress.hooks.iter().map(|run| run.index).collect::<Vec<_>>(), expected_runs);
        }
    }
}
