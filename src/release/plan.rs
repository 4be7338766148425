//! Decides what to do with a release: install, upgrade, roll back, retry or nothing. These functions are pure.
//!
//! `classify` names the state that the release's records are in, and `next` picks the action for that state. The operator
//! and `diff` both ask `plan`. The table of cases is in `plan/tests.rs`.

mod deletion;
mod gates;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use deletion::{Deletion, can_skip_remote_cluster, on_deletion};
pub use gates::{Fallback, Move, RolloutSlot, is_rollout, may_move, needs_dry_run, wait_before_render, wait_for_slot};

use super::history;
use crate::digest::Digest;
use crate::storage::{Failure, Inputs, Operation, RecordOwner, ReleaseStatus, RevisionMeta, RevisionState};

/// For this many seconds after another program wrote a pending record, that program is assumed to be still at work.
const FOREIGN_PENDING_GRACE: i64 = 15;

pub struct Observed<'a> {
    /// Oldest first.
    pub history: &'a [RevisionMeta],
    /// The revisions whose manifest digest is in the custom resource's status.
    pub recorded_revisions: &'a [u32],
    /// The deployed revision, if `Action::CompareRender` has just found that the chart no longer renders it.
    pub differs: Option<u32>,
    /// Unix seconds.
    pub now: i64,
}

#[derive(Clone, Copy)]
pub struct Wanted {
    /// The id of the custom resource.
    pub owner: Digest,
    pub inputs: Inputs,
    pub max_history: usize,
    /// The annotation `suspend`.
    pub suspend: bool,
}

/// Why the release is being planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A watch event or a timer, with no backoff running.
    Event,
    /// The backoff after a failure has not elapsed, so the failure is not retried.
    DuringBackoff,
    /// The user has set a new `reconcile-at` token.
    ReconcileAt,
    /// A `lookup` or a capability that the deployed revision was rendered with has changed.
    ClusterChanged,
}

#[derive(Debug, PartialEq)]
pub enum ReleaseState {
    /// The release has no record.
    Absent,
    /// The records belong to another custom resource.
    OwnedByOther,
    /// Helm or the Go operator left the latest record pending a moment ago.
    Locked {
        remaining: Duration,
    },
    Suspended,
    /// The latest revision is deployed, but the status has no digest to show that the operator wrote it.
    Unmanaged {
        revision: u32,
    },
    /// The operator began the latest revision, which is still wanted, and has not finished it.
    Pending {
        revision: u32,
    },
    /// The upgrade to the wanted inputs has failed, and is not rolled back yet.
    UpgradeFailed {
        last_deployed: u32,
    },
    /// The install of the wanted inputs has failed.
    InstallFailed {
        revision: u32,
        failure: Failure,
        retry: NewRevision,
    },
    /// The wanted inputs have failed. The release is rolled back, or cannot be.
    Failed {
        failure: Failure,
        retry: NewRevision,
    },
    /// The latest revision is deployed, and earlier records need to be superseded or deleted.
    HistoryOutdated,
    /// The deployed revision is wanted again after a failed upgrade, which may have left objects.
    FailureReverted {
        revision: u32,
    },
    /// No deployed or pending revision has the wanted inputs.
    OutOfSync(NewRevision),
    /// watches.yaml has changed, but this release's chart and merged values have not.
    WatchChanged {
        revision: u32,
    },
    InSync {
        revision: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    None,
    Install(NewRevision),
    /// Makes no revision if the render equals the deployed manifest.
    Upgrade(NewRevision),
    /// Renders the chart as it was rendered for this revision, and keeps the revision if only generated values differ.
    CompareRender(u32),
    Resume(u32),
    /// Continues a failed install in the same record.
    RetryInstall(u32),
    Rollback {
        to: u32,
    },
    /// Deletes what a failed upgrade left behind, and clears the failure from this revision.
    PruneFailedUpgrade(u32),
    CleanHistory,
    Blocked(BlockReason),
}

/// The revision that an install or an upgrade will make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NewRevision {
    /// `Install` unless a revision is deployed, and then `Upgrade`.
    pub operation: Operation,
    pub generated: GeneratedValues,
    pub reason: Reason,
}

/// What a new revision does about the passwords and the other values that the chart generates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeneratedValues {
    /// They stay as this revision has them or, where it does not say, as the live objects do.
    Keep(Option<u32>),
    /// They are drawn anew, unless they are all that differs from this deployed revision.
    NewIfChanged(u32),
    New,
}

impl GeneratedValues {
    /// The revision whose record is needed.
    pub fn revision(self) -> Option<u32> {
        match self {
            Self::Keep(revision) => revision,
            Self::NewIfChanged(revision) => Some(revision),
            Self::New => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NoRelease,
    NothingDeployed,
    EarlierTryFailed,
    UnmanagedReleaseDiffers,
    WatchChanged,
    ValuesChanged,
    UnfinishedRevision,
    RenderChanged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BlockReason {
    OwnedByOther,
    Locked {
        remaining: Duration,
    },
    Suspended,
    /// The retries are backing off, or have been used up.
    Failed(Failure),
}

pub fn plan(observed: &Observed, wanted: &Wanted, trigger: Trigger) -> Action {
    next(classify(observed, wanted), trigger)
}

pub fn classify(observed: &Observed, wanted: &Wanted) -> ReleaseState {
    let history = observed.history;
    if history::owner(history).is_some_and(|owner| owner != wanted.owner) {
        return ReleaseState::OwnedByOther;
    }
    if let Some(remaining) = observed.lock_remaining() {
        return ReleaseState::Locked { remaining };
    }
    if wanted.suspend {
        return ReleaseState::Suspended;
    }
    let Some(latest) = history.last() else { return ReleaseState::Absent };
    let revision = latest.revision;
    if observed.differs == Some(revision) {
        return ReleaseState::OutOfSync(observed.new_revision(wanted));
    }
    match (observed.verified_state(revision), latest.status) {
        (None, ReleaseStatus::Deployed) => ReleaseState::Unmanaged { revision },
        (None, _) => ReleaseState::OutOfSync(observed.new_revision(wanted)),
        (Some(state), ReleaseStatus::Deployed) => classify_deployed(observed, wanted, revision, state),
        (Some(state), _) => classify_undeployed(observed, wanted, latest, state),
    }
}

/// The latest revision is the operator's own, and is deployed.
fn classify_deployed(observed: &Observed, wanted: &Wanted, revision: u32, state: &RevisionState) -> ReleaseState {
    if !history::history_fixes(observed.history, wanted.max_history).is_empty() {
        ReleaseState::HistoryOutdated
    } else if let Some(failure) = failure_of(state, wanted.inputs) {
        ReleaseState::Failed { failure: failure.clone(), retry: observed.new_revision(wanted) }
    } else if state.inputs.content != wanted.inputs.content {
        ReleaseState::OutOfSync(observed.new_revision(wanted))
    } else if state.failure.is_some() {
        ReleaseState::FailureReverted { revision }
    } else if state.inputs.watch != wanted.inputs.watch {
        ReleaseState::WatchChanged { revision }
    } else {
        ReleaseState::InSync { revision }
    }
}

/// The latest revision is the operator's own, and is pending or has failed.
fn classify_undeployed(
    observed: &Observed,
    wanted: &Wanted,
    latest: &RevisionMeta,
    state: &RevisionState,
) -> ReleaseState {
    let revision = latest.revision;
    let failure = failure_of(state, wanted.inputs);
    let is_wanted = state.inputs.gives_same_manifest(&wanted.inputs);
    // A rollback's record has the old inputs. It must still be finished while the resource asks for those that failed.
    let is_wanted_rollback = latest.status == ReleaseStatus::PendingRollback && failure.is_some();
    if (latest.status.is_pending() && is_wanted) || is_wanted_rollback {
        return ReleaseState::Pending { revision };
    }
    let Some(failure) = failure.filter(|_| latest.status == ReleaseStatus::Failed) else {
        return ReleaseState::OutOfSync(observed.new_revision(wanted));
    };
    let retry = observed.new_revision(wanted);
    let failure = failure.clone();
    match (state.operation, observed.verified_deployed()) {
        (Operation::Upgrade, Some(last_deployed)) => ReleaseState::UpgradeFailed { last_deployed },
        (Operation::Install, _) => ReleaseState::InstallFailed { revision, failure, retry },
        _ => ReleaseState::Failed { failure, retry },
    }
}

pub fn next(state: ReleaseState, trigger: Trigger) -> Action {
    match state {
        ReleaseState::Absent => Action::Install(NewRevision {
            operation: Operation::Install,
            generated: GeneratedValues::Keep(None),
            reason: Reason::NoRelease,
        }),
        ReleaseState::OwnedByOther => Action::Blocked(BlockReason::OwnedByOther),
        ReleaseState::Locked { remaining } => Action::Blocked(BlockReason::Locked { remaining }),
        ReleaseState::Suspended => Action::Blocked(BlockReason::Suspended),
        ReleaseState::Unmanaged { revision } | ReleaseState::WatchChanged { revision } => {
            Action::CompareRender(revision)
        }
        ReleaseState::Pending { revision } => Action::Resume(revision),
        // A rollback does not wait for the backoff, because the release may be broken until then.
        ReleaseState::UpgradeFailed { last_deployed } => Action::Rollback { to: last_deployed },
        ReleaseState::InstallFailed { failure, .. } | ReleaseState::Failed { failure, .. }
            if !may_retry(&failure, trigger) =>
        {
            Action::Blocked(BlockReason::Failed(failure))
        }
        ReleaseState::InstallFailed { revision, .. } if !trigger.rerenders() => Action::RetryInstall(revision),
        ReleaseState::InstallFailed { retry, .. } | ReleaseState::Failed { retry, .. } => retry.into_action(),
        ReleaseState::HistoryOutdated => Action::CleanHistory,
        ReleaseState::FailureReverted { revision } => Action::PruneFailedUpgrade(revision),
        ReleaseState::OutOfSync(new) => new.into_action(),
        ReleaseState::InSync { revision } if trigger.rerenders() => Action::CompareRender(revision),
        ReleaseState::InSync { .. } => Action::None,
    }
}

/// Whether to try a failed install, upgrade or pre-delete hook again now.
pub fn may_retry(failure: &Failure, trigger: Trigger) -> bool {
    match trigger {
        Trigger::ReconcileAt | Trigger::ClusterChanged => true,
        Trigger::Event => !failure.is_final(),
        Trigger::DuringBackoff => false,
    }
}

/// The state of the last render of `inputs`, if that is deployed or has failed. Only then is it worth asking whether the
/// cluster has changed since.
pub fn settled_state(history: &[RevisionMeta], inputs: Inputs) -> Option<&RevisionState> {
    let latest = history.last().filter(|latest| !latest.status.is_in_progress())?;
    let state = latest.state.as_deref()?;
    match failure_of(state, inputs) {
        Some(failure) => history.iter().find(|meta| meta.revision == failure.revision)?.state.as_deref(),
        None => (state.inputs == inputs && state.progress.is_none() && state.failure.is_none()).then_some(state),
    }
}

/// The failure that `state` holds, if it happened with `inputs`. A failure with other inputs does not count.
pub fn failure_of(state: &RevisionState, inputs: Inputs) -> Option<&Failure> {
    state.failure.as_deref().filter(|failure| failure.inputs == inputs)
}

fn reason(history: &[RevisionMeta], inputs: Inputs) -> Reason {
    if history::last_failure(history).is_some_and(|failure| failure.inputs == inputs) {
        return Reason::EarlierTryFailed;
    }
    let Some(deployed) = history::deployed(history) else { return Reason::NothingDeployed };
    match &deployed.state {
        None => Reason::UnmanagedReleaseDiffers,
        Some(state) if state.inputs.watch != inputs.watch => Reason::WatchChanged,
        Some(state) if state.inputs.content != inputs.content => Reason::ValuesChanged,
        Some(_) if history.last().is_some_and(|latest| latest.revision != deployed.revision) => {
            Reason::UnfinishedRevision
        }
        Some(_) => Reason::RenderChanged,
    }
}

impl Observed<'_> {
    /// The state of a revision that has the operator's owner label and a digest in the status.
    fn verified_state(&self, revision: u32) -> Option<&RevisionState> {
        let meta = self.history.iter().find(|meta| meta.revision == revision)?;
        let is_verified = matches!(meta.owner, RecordOwner::Label(_)) && self.recorded_revisions.contains(&revision);
        if is_verified { meta.state.as_deref() } else { None }
    }

    fn verified_deployed(&self) -> Option<u32> {
        let revision = history::deployed(self.history)?.revision;
        self.verified_state(revision).is_some().then_some(revision)
    }

    fn new_revision(&self, wanted: &Wanted) -> NewRevision {
        let reason = reason(self.history, wanted.inputs);
        match history::deployed(self.history) {
            Some(deployed) => NewRevision {
                operation: Operation::Upgrade,
                generated: self.generated_values(deployed, wanted),
                reason,
            },
            // Whatever an earlier try has created may be running with its passwords.
            None => {
                let live = history::live_revisions(self.history);
                // An unfinished upgrade is left if the deployed record is lost. Its values may have been rolled back.
                let is_unfinished_upgrade =
                    |state: &RevisionState| state.operation == Operation::Upgrade && state.progress.is_some();
                let earlier = self
                    .history
                    .iter()
                    .rfind(|meta| live.contains(&meta.revision))
                    .filter(|meta| !meta.state.as_deref().is_some_and(is_unfinished_upgrade))
                    .map(|meta| meta.revision);
                NewRevision { operation: Operation::Install, generated: GeneratedValues::Keep(earlier), reason }
            }
        }
    }

    fn generated_values(&self, deployed: &RevisionMeta, wanted: &Wanted) -> GeneratedValues {
        let needed = history::needed_revisions(self.history);
        let has_wanted_inputs = |meta: &&RevisionMeta| {
            needed.contains(&meta.revision)
                && meta.state.as_ref().is_some_and(|state| state.inputs.content == wanted.inputs.content)
        };
        // An earlier try of the same upgrade has drawn its values already.
        if let Some(same) = [deployed].into_iter().chain(self.history.iter().rev()).find(has_wanted_inputs) {
            return GeneratedValues::Keep(Some(same.revision));
        }
        let may_be_random = deployed.state.as_ref().is_none_or(|state| state.is_random());
        if may_be_random && self.differs != Some(deployed.revision) {
            GeneratedValues::NewIfChanged(deployed.revision)
        } else {
            GeneratedValues::New
        }
    }

    fn lock_remaining(&self) -> Option<Duration> {
        let latest = self.history.last()?;
        let is_foreign_pending = latest.status.is_in_progress() && latest.state.is_none();
        let remaining = latest.modified_at.saturating_add(FOREIGN_PENDING_GRACE).saturating_sub(self.now);
        // A time far in the future comes from a wrong clock, and must not lock the release until then.
        let is_recent = (1..=2 * FOREIGN_PENDING_GRACE).contains(&remaining);
        (is_foreign_pending && is_recent).then(|| Duration::from_secs(remaining.unsigned_abs()))
    }
}

impl Action {
    /// Whether the action can be the operator's first on a release that Helm or the Go operator made.
    pub fn may_take_over(&self) -> bool {
        match self {
            Self::Install(_) | Self::Upgrade(_) | Self::CompareRender(_) => true,
            Self::None
            | Self::Resume(_)
            | Self::RetryInstall(_)
            | Self::Rollback { .. }
            | Self::PruneFailedUpgrade(_)
            | Self::CleanHistory
            | Self::Blocked(_) => false,
        }
    }

    /// Whether the action uses up the reconcile's one attempt. Those that only clean up do not.
    pub fn is_attempt(&self) -> bool {
        match self {
            Self::Install(_)
            | Self::Upgrade(_)
            | Self::CompareRender(_)
            | Self::Resume(_)
            | Self::RetryInstall(_)
            | Self::Rollback { .. } => true,
            Self::None | Self::PruneFailedUpgrade(_) | Self::CleanHistory | Self::Blocked(_) => false,
        }
    }
}

impl NewRevision {
    fn into_action(self) -> Action {
        if self.operation == Operation::Install { Action::Install(self) } else { Action::Upgrade(self) }
    }
}

impl Trigger {
    /// Whether the chart is rendered again even if its inputs are the same.
    fn rerenders(self) -> bool {
        matches!(self, Self::ReconcileAt | Self::ClusterChanged)
    }
}

impl Reason {
    /// The words for the status and the Event.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoRelease => "the resource had no release",
            Self::NothingDeployed => "no earlier revision is deployed",
            Self::EarlierTryFailed => "an earlier try failed",
            Self::UnmanagedReleaseDiffers => "the release that was found differs from what the resource asks for",
            Self::WatchChanged => "the chart or watches.yaml changed",
            Self::ValuesChanged => "the values changed",
            Self::UnfinishedRevision => "an unfinished revision is no longer wanted",
            Self::RenderChanged => "the chart renders differently from the stored revision",
        }
    }
}
