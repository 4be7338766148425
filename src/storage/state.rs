//! The annotation `helm-operator.rs/state`: what the operator stores on a record, beyond Helm's own fields.
//!
//! This is a stored format. A field may be added if it has a default. No serialised name may change.

mod compact;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use compact::{StateTooLarge, check_state_fits};

use super::baseline::Baseline;
use super::dependencies::{self, RenderDependencies};
use super::hook::HookEvent;
use crate::clock;
use crate::cluster::summary::Metadata;
use crate::cluster::{ObjectId, ObjectRef};
use crate::digest::Digest;
use crate::json;
use crate::sha256::Sha256;

const DIGEST_ANNOTATION: &str = "helm-operator.rs/digest";
const STATE_ANNOTATION: &str = "helm-operator.rs/state";
const FORMAT: u32 = 1;
/// An object's annotations hold 256 KiB in all, and other programs may add some to a record.
const MAX_ANNOTATION: usize = 252 << 10;
/// The limit on each message in the state.
pub const MAX_FAILURE_MESSAGE: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RevisionState {
    pub inputs: Inputs,
    /// `None` unless the chart came from a repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Box<ChartId>>,
    #[serde(rename = "verb")]
    pub operation: Operation,
    /// Goes into the manifest digest. It is new for each revision.
    pub salt: Digest,
    /// `None` if the render depended only on the chart and the values.
    #[serde(rename = "consulted", with = "dependencies::stored", skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Box<RenderDependencies>>,
    /// What a rollback's manifest was rendered as, since that was for an earlier revision.
    #[serde(rename = "renderedAs", skip_serializing_if = "Option::is_none")]
    pub rendered_as: Option<RenderedAs>,
    /// Whether the revision has values from `values-from`. The annotation may have been removed since.
    #[serde(rename = "sourced", skip_serializing_if = "std::ops::Not::not")]
    pub used_values_from: bool,
    /// The digest of those values.
    #[serde(rename = "valuesFrom", skip_serializing_if = "Option::is_none")]
    pub values_from: Option<Digest>,
    pub baseline: Baseline,
    /// Earlier revisions whose objects may still exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpruned: Vec<u32>,
    /// The CRDs of earlier revisions that this one's chart has in `crds/`. A prune leaves them, and may have to do
    /// without the chart.
    #[serde(rename = "movedCrds", skip_serializing_if = "Vec::is_empty")]
    pub moved_crds: Vec<ObjectId>,
    /// `None` once the revision is deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Box<Progress>>,
    /// The last failure. It is copied to the rollback and to the next try, so the latest record always has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    /// `None` until the operator begins to test the deployed revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<Box<TestRun>>,
}

/// The last run of a revision's test hooks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestRun {
    /// A digest of the `reconcile-at` token that the resource had. Another token asks for another run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Digest>,
    pub state: TestState,
}

impl TestRun {
    pub fn request_for(token: Option<&str>) -> Option<Digest> {
        token.map(|token| Digest::of([token]))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestState {
    Running(Progress),
    /// With the number of test hooks.
    Passed(usize),
    Failed(String),
}

/// One version of a chart in a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartId {
    /// As the repository lists it.
    pub version: String,
    pub digest: Sha256,
}

/// The `.Release.Revision` and `.Release.IsInstall` of a render.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RenderedAs {
    pub revision: u32,
    pub is_install: bool,
}

/// Digests of everything that decides a revision's manifest, apart from the cluster and randomness.
/// The field names go into the status digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    /// The digest of the chart, the merged values, and the release's name and namespace.
    pub content: Digest,
    /// The digest of what does not come from the resource: the chart, and the keys of the watch that affect a render.
    pub watch: Digest,
    /// The digest of `patches` and the other keys that change what the chart rendered. It is no part of `content`, so
    /// that a change to them keeps the generated values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patches: Option<Digest>,
}

impl Inputs {
    pub fn gives_same_manifest(&self, other: &Self) -> bool {
        (self.content, self.patches) == (other.content, other.patches)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    #[default]
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
        }
    }

    /// The hook events before and after the operation.
    pub fn hook_events(self) -> [HookEvent; 2] {
        match self {
            Self::Install => [HookEvent::PreInstall, HookEvent::PostInstall],
            Self::Upgrade => [HookEvent::PreUpgrade, HookEvent::PostUpgrade],
            Self::Rollback => [HookEvent::PreRollback, HookEvent::PostRollback],
            Self::Uninstall => [HookEvent::PreDelete, HookEvent::PostDelete],
        }
    }
}

/// How far an operation has come, so that a later reconcile, in any process, can resume it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub step: Step,
    pub started: Timestamp,
    /// The step's timeout counts from here.
    #[serde(rename = "since")]
    pub step_started: Timestamp,
    /// Why the operation was started, for its Event.
    pub reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookRun>,
    /// Objects that existed before this revision adopted them. A rollback does not delete them.
    #[serde(rename = "found", skip_serializing_if = "BTreeSet::is_empty")]
    pub preexisting: BTreeSet<ObjectId>,
}

impl Progress {
    pub fn start(reason: impl Into<String>) -> Self {
        let now = clock::now();
        Self { started: now, step_started: now, reason: reason.into(), ..Self::default() }
    }

    pub fn enter(&mut self, step: Step) {
        self.step = step;
        self.step_started = clock::now();
    }

    /// Starts a new try at `step`. Hooks that have succeeded do not run again.
    pub fn restart_at(&mut self, step: Step) {
        self.hooks.retain(|run| matches!(run.state, HookState::Succeeded(_)));
        self.started = clock::now();
        self.enter(step);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    #[default]
    PreHooks,
    /// Applying or deleting the objects of this sync wave, counted from 0.
    Objects(usize),
    /// Waiting until the objects of this wave are healthy.
    #[serde(rename = "settle")]
    WaitHealthy(usize),
    PostHooks,
    Finish,
    /// A pre-delete hook has failed. Helm has no release status for that.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    pub event: HookEvent,
    /// The hook's position among the record's hooks.
    pub index: usize,
    pub started: Timestamp,
    pub state: HookState,
    /// Whether another release had the name that the hook's `generateName` gives, so that it got one of its own.
    #[serde(default, rename = "renamed", skip_serializing_if = "std::ops::Not::not")]
    pub is_renamed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookState {
    /// The hook's object is not created yet. The object of an earlier run may have to be deleted first.
    #[serde(rename = "clearing")]
    Pending,
    Running,
    Succeeded(Timestamp),
    Failed(Timestamp, String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The inputs that failed. The failure does not count against any others.
    pub inputs: Inputs,
    #[serde(rename = "verb")]
    pub operation: Operation,
    pub revision: u32,
    pub cause: FailureCause,
    pub message: String,
    pub tries: u32,
    /// Like `Progress::preexisting`, over all tries.
    #[serde(rename = "found", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub preexisting: BTreeSet<ObjectId>,
    /// The objects whose requests failed. `None` in a record from before this field was added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<Vec<ObjectId>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureCause {
    /// The API server rejected an object. A change to RBAC or a quota may fix that at any time, so retries never end.
    #[serde(rename = "refused")]
    Rejected,
    Hook,
    /// The objects were not healthy within the timeout.
    #[serde(rename = "wait")]
    Unhealthy,
}

impl Failure {
    const MAX_TRIES: u32 = 3;

    /// Whether the operator has stopped retrying.
    pub fn is_final(&self) -> bool {
        self.cause != FailureCause::Rejected && self.tries >= Self::MAX_TRIES
    }

    /// Whether a request for `object` failed.
    pub fn involves(&self, object: &ObjectRef) -> bool {
        match &self.objects {
            Some(objects) => objects.contains(&object.id),
            // An older record names the object only in its message. Ignoring that would repeat the failed upgrade.
            None => self.message.contains(&format!("{object}:")),
        }
    }

    /// Combines this failure of one try with the failure that came before it.
    pub fn after(self, previous: Option<Self>) -> Self {
        let Some(mut previous) = previous else { return self };
        if self.operation == Operation::Rollback {
            // The failed upgrade stays the cause, because that is what will be retried.
            previous.message += &format!("; the rollback failed too: {}", self.message);
            if let Some(objects) = &mut previous.objects {
                objects.extend(self.objects.into_iter().flatten());
            }
            return previous;
        }
        // Rejections are retried without limit, so they must not use up the tries of a hook.
        let is_same_kind = (previous.cause == FailureCause::Rejected) == (self.cause == FailureCause::Rejected);
        let earlier_tries = if is_same_kind { previous.tries } else { 0 };
        Self { tries: earlier_tries.saturating_add(self.tries), ..self }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<S> {
    format: u32,
    #[serde(flatten)]
    state: S,
}

impl RevisionState {
    /// The hooks that the revision is running, those of its operation or its tests.
    pub fn running_hooks(&self) -> Option<&Progress> {
        match self.tests.as_deref() {
            Some(TestRun { state: TestState::Running(progress), .. }) if self.progress.is_none() => Some(progress),
            _ => self.progress.as_deref(),
        }
    }

    /// `None` if Helm or the Go operator wrote the record last, or its format is newer. Such a record is adopted.
    pub fn read(metadata: &Metadata) -> Option<Self> {
        Self::read_with_size(metadata).map(|(state, _)| state)
    }

    /// Like `read`, with the length of the state as plain JSON.
    pub(super) fn read_with_size(metadata: &Metadata) -> Option<(Self, usize)> {
        let annotation = metadata.annotation(STATE_ANNOTATION);
        let (size, mut state) = match serde_json::from_str::<Versioned<Self>>(annotation).ok()? {
            Versioned { format: FORMAT, state } => (annotation.len(), state),
            Versioned { format: compact::FORMAT, .. } => {
                let state = compact::decode(annotation)?;
                (json::bytes(&state).len(), state)
            }
            Versioned { .. } => return None,
        };
        state.baseline.shrink_to_fit();
        let has_its_digest = metadata.annotation(DIGEST_ANNOTATION).parse() == Ok(state.inputs.content);
        has_its_digest.then_some((state, size))
    }

    /// The state is plain JSON wherever that fits, because people and earlier versions can read that.
    pub fn annotations(&self) -> [(String, String); 2] {
        let plain = json::string(&Versioned { format: FORMAT, state: self });
        let state = if plain.len() <= MAX_ANNOTATION { plain } else { compact::encode(self.clone()) };
        [(DIGEST_ANNOTATION.into(), self.inputs.content.to_string()), (STATE_ANNOTATION.into(), state)]
    }

    /// Whether the render used randomness or the clock, so that another render would differ.
    pub fn is_random(&self) -> bool {
        self.dependencies.as_ref().is_some_and(|dependencies| dependencies.random)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FailureCause::*;
    use super::*;
    use crate::testing::{failure, object_ref};

    #[test]
    fn a_state_of_format_1_opens_whole() {
        let stored = include_str!("state-format-1.json");
        let annotations = [(DIGEST_ANNOTATION.into(), "1".into()), (STATE_ANNOTATION.into(), stored.into())].into();
        let state = RevisionState::read(&Metadata { annotations, ..Metadata::default() }).unwrap();
        let [_, (_, written)] = state.annotations();
        let tree = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        // The example sets every field, so it is that of a random render, whose dependencies are now one level down.
        let mut expected = tree(stored);
        expected["consulted"] = json!({"random": true, "besidesRandom": expected["consulted"].take()});
        assert_eq!(tree(&written), expected);
    }

    #[test]
    fn an_older_version_does_not_see_what_a_random_render_asked_of_the_cluster() {
        let dependencies = RenderDependencies { random: true, kube_version: Some("v1".into()), ..Default::default() };
        let state = RevisionState { dependencies: Some(Box::new(dependencies)), ..RevisionState::default() };
        let stored = json::tree(&state);
        assert_eq!(stored["consulted"], json!({"random": true, "besidesRandom": {"random": true, "version": "v1"}}));
        assert_eq!(RevisionState::deserialize(stored).unwrap(), state);
    }

    #[test]
    fn every_variant_keeps_its_stored_name() {
        let operations = [Operation::Install, Operation::Upgrade, Operation::Rollback, Operation::Uninstall];
        assert_eq!(json::tree(&operations), json!(["install", "upgrade", "rollback", "uninstall"]));
        assert_eq!(json::tree(&[Rejected, Hook, Unhealthy]), json!(["refused", "hook", "wait"]));

        let steps =
            [Step::PreHooks, Step::Objects(1), Step::WaitHealthy(1), Step::PostHooks, Step::Finish, Step::Failed];
        assert_eq!(
            json::tree(&steps),
            json!(["pre-hooks", {"objects": 1}, {"settle": 1}, "post-hooks", "finish", "failed"])
        );

        let states = [HookState::Pending, HookState::Running, HookState::Failed(Timestamp::UNIX_EPOCH, "why".into())];
        assert_eq!(json::tree(&states), json!(["clearing", "running", {"failed": ["1970-01-01T00:00:00Z", "why"]}]));

        for event in operations.into_iter().flat_map(Operation::hook_events) {
            assert_eq!(json::tree(&event), event.as_str());
        }
    }

    #[test]
    fn rejections_and_other_failures_count_their_tries_apart() {
        let cases = [
            ("the first failure", None, Hook, 1, false),
            ("a hook again", Some(failure(Hook, 1)), Hook, 2, false),
            ("a timeout after two hooks", Some(failure(Hook, 2)), Unhealthy, 3, true),
            ("a hook after many rejections", Some(failure(Rejected, 9)), Hook, 1, false),
            ("a rejection after two hooks", Some(failure(Hook, 2)), Rejected, 1, false),
            ("rejections never end", Some(failure(Rejected, 9)), Rejected, 10, false),
        ];
        for (name, previous, cause, tries, is_final) in cases {
            let combined = failure(cause, 1).after(previous);
            assert_eq!((combined.cause, combined.tries, combined.is_final()), (cause, tries, is_final), "{name}");
        }
    }

    #[test]
    fn a_failed_rollback_adds_to_the_failure_of_its_upgrade() {
        let service = object_ref("v1", "Service", "shop", "db");
        let upgrade = Failure { message: "first".into(), ..failure(Hook, 2) };
        let rollback = Failure {
            operation: Operation::Rollback,
            message: "second".into(),
            objects: Some(vec![service.id]),
            ..failure(Rejected, 1)
        };
        let expected = Failure {
            message: "first; the rollback failed too: second".into(),
            objects: Some(vec![service.id]),
            ..upgrade.clone()
        };
        assert_eq!(rollback.after(Some(upgrade)), expected);
    }

    #[test]
    fn a_failure_that_an_older_version_stored_still_names_its_object() {
        let message = "cannot update Service shop/db: it is invalid".to_owned();
        let old = Failure { message, objects: None, ..failure(Rejected, 1) };
        assert!(old.involves(&object_ref("v1", "Service", "shop", "db")));
        assert!(!old.involves(&object_ref("v1", "Service", "shop", "d")));
    }
}
