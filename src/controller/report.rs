//! What a reconcile found, from which the conditions and the retry are decided.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::ObjectId;
use crate::cluster::health::HealthStatus;
use crate::digest::Digest;
use crate::json;
use crate::redact::Redactor;
use crate::release::{DriftReport, Error, ErrorClass, Outcome, WaitReason};
use crate::resource::{ChartStatus, ConditionType, Explanation, ReadyReason, Snapshot, Status};
use crate::storage::{Failure, FailureCause, Inputs, Operation};

pub const MAX_MESSAGE: usize = 4000;

pub struct Report {
    pub result: Result<Outcome, ReportedError>,
    pub drift: Option<DriftReport>,
    /// The last failure of the wanted inputs. It still counts while they are being rolled back or retried.
    pub failure: Option<Failure>,
    /// `None` if the inputs are invalid or missing.
    pub wanted: Option<Inputs>,
    /// Whether the deployed revision was made for the resource's current generation, though perhaps from an older chart.
    pub is_generation_deployed: bool,
    /// Whether looking after the deployed revision has failed, while the status shows something else.
    pub has_hidden_error: bool,
    /// `None` leaves what the status says about the chart's repository.
    pub chart: Option<ChartStatus>,
    /// `Some` if the release waits for a chart that should arrive by then. The status is not written meanwhile.
    pub quiet_until: Option<Instant>,
}

impl From<Result<Outcome, ReportedError>> for Report {
    fn from(result: Result<Outcome, ReportedError>) -> Self {
        Self {
            result,
            drift: None,
            failure: None,
            wanted: None,
            is_generation_deployed: false,
            has_hidden_error: false,
            chart: None,
            quiet_until: None,
        }
    }
}

impl Report {
    pub fn error(&self) -> Option<&ReportedError> {
        self.result.as_ref().err()
    }

    pub fn has_transient_error(&self) -> bool {
        self.error().is_some_and(|error| error.class.is_transient())
    }

    /// Whether the server has refused the upgrade that the resource asks for.
    pub fn is_upgrade_rejected(&self) -> bool {
        match &self.result {
            Ok(Outcome::Failed(failure)) => failure.cause == FailureCause::Rejected,
            Ok(_) => false,
            Err(error) => error.class == ErrorClass::NeedsClusterChange && error.request.is_some(),
        }
    }

    pub fn waits_for(&self, reason: WaitReason) -> bool {
        matches!(&self.result, Ok(Outcome::Waiting(wait)) if wait.reason == reason)
    }

    /// Masks the messages that name objects or quote their conditions. Those of errors are masked already.
    pub fn redact(&mut self, redactor: &Redactor) {
        if let Ok(Outcome::Waiting(wait)) = &mut self.result {
            wait.message = redactor.text(&wait.message);
        }
        if let Some(DriftReport { health, drift, .. }) = &mut self.drift {
            *health = HealthStatus::new(health.health, redactor.text(health.message()));
            for message in drift {
                *message = redactor.text(message);
            }
        }
    }

    pub fn repair_failure(&self) -> Option<&str> {
        self.drift.as_ref()?.repair_failure.as_deref()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, Err(_) | Ok(Outcome::Failed(_))) || self.repair_failure().is_some()
    }
}

/// Where a resource was in its life when the reconcile began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    New,
    Deployed,
    Deleted,
}

impl Lifecycle {
    pub fn of(resource: &Snapshot, status: &Status) -> Self {
        if resource.is_deleted() {
            Self::Deleted
        } else if status.is_true(ConditionType::Deployed) {
            Self::Deployed
        } else {
            Self::New
        }
    }
}

/// An error that no record holds, redacted and classified.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportedError {
    /// The operation that the Go operator would say has failed. For `None`, it would set `Irreconcilable`.
    pub operation: Option<Operation>,
    /// Explains `Ready`.
    pub why: Explanation<ReadyReason>,
    pub class: ErrorClass,
    pub retry_after: Option<Duration>,
    /// Identifies the request that failed.
    pub request: Option<Digest>,
    /// Whether any event may have removed the cause, such as the deletion of a record or an object that is in the way.
    pub is_rechecked: bool,
    /// Whether the chart called `lookup`, so that it is rendered again in each reconcile period.
    pub follows_lookups: bool,
    /// An existing object whose update was invalid. Its deletion ends the backoff.
    pub blocker: Option<ObjectId>,
}

impl ReportedError {
    pub fn new(error: &Error, lifecycle: Lifecycle, redactor: &Redactor) -> Self {
        let class = error.class();
        let is_from_upgrade = class == ErrorClass::NeedsClusterChange
            || error.is_over_budget()
            || matches!(
                error,
                Error::Policy { .. }
                    | Error::TooLarge(_)
                    | Error::OverLimit(_)
                    | Error::Manifest(_)
                    | Error::Patch(_)
                    | Error::KindApi(_)
            );
        let operation = match lifecycle {
            Lifecycle::New => Some(Operation::Install),
            Lifecycle::Deployed if is_from_upgrade => Some(Operation::Upgrade),
            Lifecycle::Deployed => None,
            Lifecycle::Deleted => Some(Operation::Uninstall),
        };
        let reason = error.reason().unwrap_or(go_operator_reason(operation));
        Self {
            operation,
            why: Explanation::new(reason, json::shorten(redactor.text(&error.to_string()), MAX_MESSAGE)),
            class,
            retry_after: error.request().and_then(|request| request.source.retry_after()),
            request: error.request().map(|request| Digest::of([&request.what])),
            is_rechecked: matches!(
                error,
                Error::ReleaseNameInUse { .. } | Error::OwnershipConflict { .. } | Error::GeneratedValueLost { .. }
            ),
            follows_lookups: false,
            blocker: None,
        }
    }
}

/// The Go operator's reason for `ReleaseFailed` after this operation failed, or for `Irreconcilable`.
pub fn go_operator_reason(operation: Option<Operation>) -> ReadyReason {
    match operation {
        Some(Operation::Install) => ReadyReason::InstallError,
        Some(Operation::Upgrade | Operation::Rollback) => ReadyReason::UpgradeError,
        Some(Operation::Uninstall) => ReadyReason::UninstallError,
        None => ReadyReason::ReconcileError,
    }
}
