//! What the work on a release reports back to the controller.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::health::HealthStatus;
use crate::resource::{ReadyReason, Tested};
use crate::storage::{Failure, Inputs};

/// Where a reconcile has left a release.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The deployed revision is the wanted one.
    UpToDate,
    Suspended,
    Waiting(Wait),
    /// An operation has failed, and its record says so.
    Failed(Failure),
    /// The custom resource is being deleted, and its finalizer can go.
    Uninstalled,
}

/// How an action ends: `Continue` to plan again, or `Break` to end the reconcile.
pub type Flow = ControlFlow<Outcome>;

/// Something that a release waits for. No worker sleeps meanwhile: the reconcile ends, and a later one resumes.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: WaitReason,
    pub message: String,
    /// When to reconcile again, unless a watch event comes first.
    pub requeue_after: Option<Duration>,
}

impl Wait {
    pub fn until_event(reason: WaitReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), requeue_after: None }
    }

    pub fn at_most(requeue_after: Duration, reason: WaitReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), requeue_after: Some(requeue_after) }
    }
}

impl From<Wait> for Flow {
    fn from(wait: Wait) -> Self {
        Self::Break(Outcome::Waiting(wait))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// Another program has left the latest record pending.
    ReleaseBusy,
    /// `maxConcurrentUpgrades` has no free slot.
    Rollout,
    Crds,
    Health,
    Hook,
    Uninstalling,
    /// An object of an earlier release of the same name is still being deleted.
    Deletion,
    /// A webhook or an old record was deleted, and the server's admission has yet to notice.
    Admission,
    /// A Secret or ConfigMap that an annotation names does not exist.
    SourceMissing,
    /// The release must be rendered, and its chart has not come from the repository.
    Chart,
    DependencyNotReady,
    /// `depends-on` has a cycle or an unknown kind, which only an edit can fix.
    DependencyInvalid,
}

impl WaitReason {
    /// The reason of the `Ready` condition.
    pub fn ready_reason(self) -> ReadyReason {
        match self {
            Self::ReleaseBusy => ReadyReason::ReleaseBusy,
            Self::Rollout => ReadyReason::WaitingForRollout,
            Self::Crds => ReadyReason::WaitingForCRDs,
            Self::Health => ReadyReason::WaitingForHealth,
            Self::Hook => ReadyReason::WaitingForHook,
            Self::Uninstalling => ReadyReason::Uninstalling,
            Self::Deletion => ReadyReason::WaitingForDeletion,
            Self::Admission => ReadyReason::WaitingForAdmission,
            Self::SourceMissing => ReadyReason::SourceMissing,
            Self::Chart => ReadyReason::ChartUnavailable,
            Self::DependencyNotReady => ReadyReason::DependencyNotReady,
            Self::DependencyInvalid => ReadyReason::DependencyInvalid,
        }
    }
}

/// The state of the deployed revision's objects, after drift has been corrected.
#[derive(Default)]
pub struct DriftReport {
    pub revision: u32,
    pub inputs: Inputs,
    pub health: HealthStatus,
    /// Each difference from the manifest that remains.
    pub drift: Vec<String>,
    /// Why one of those differences could not be repaired.
    pub repair_failure: Option<String>,
    /// What the tests have shown, if `Ready` depends on them.
    pub required_tests: Option<Tested>,
    /// When the next repair that is backing off may be tried, or a running test is read again.
    pub requeue_at: Option<Instant>,
}
