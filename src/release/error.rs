//! Why the work on a release has stopped, and what kind of retry can help.

use std::time::Duration;

use super::limits::OverLimit;
use crate::cluster::{ApiContext, ApiError, ObjectRef, RequestError, Unavailable};
use crate::manifest::{Document, InvalidManifest};
use crate::memory::Shortage;
use crate::postrender::{self, PatchFailed};
use crate::resource::{InvalidSpec, ReadyReason};
use crate::storage::{self, FailureCause, Location, TooLarge};
use crate::watches::{AnnotationError, ApiViolation, PREFIX, Violation};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] RequestError),
    #[error("the release's records changed while they were in use")]
    StorageConflict,
    #[error("{0} was deleted while it was being updated")]
    DeletedMeanwhile(String),
    #[error("{0} cannot be created yet, because its kind is not served")]
    NotServedYet(String),
    #[error("{0} was deleted, so the upgrade that it may have blocked comes before its repair")]
    UpgradeMayBeUnblocked(String),
    #[error("the record of revision {0} is not the one that the operator wrote")]
    DigestMismatch(u32),
    #[error("the record of revision {0} cannot be read; restore or delete its Secret")]
    Unreadable(u32),
    #[error(transparent)]
    Annotation(#[from] AnnotationError),
    #[error(transparent)]
    Spec(#[from] InvalidSpec),
    #[error(transparent)]
    KindApi(#[from] ApiViolation),
    #[error("{what} cannot be used: {why}")]
    Source { what: String, why: String },
    #[error("{0}")]
    ChartUnavailable(String),
    #[error(transparent)]
    Render(#[from] helm_chart::Error),
    #[error(transparent)]
    Patch(#[from] PatchFailed),
    #[error(transparent)]
    Manifest(#[from] InvalidManifest),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    OverLimit(#[from] OverLimit),
    #[error("{what} is refused: {violation}")]
    Policy { what: String, violation: Violation },
    #[error(
        "the cluster does not serve the kind {kind} at {api_version}; install its CRD, or use a version that is served"
    )]
    Unserved { api_version: String, kind: String },
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(
        "the chart would overwrite the key {key} of {secret} with a newly generated value, and no record holds the old \
         one. Restore the release's records, give the chart the old value, or delete that Secret to accept a new one"
    )]
    GeneratedValueLost { secret: Box<ObjectRef>, key: String },
    #[error("{object} exists and cannot be imported into the current release: invalid ownership metadata: {why}")]
    OwnershipConflict { object: String, why: String },
    #[error(
        "the release name {release} is taken by {used_by}; give this resource another name, or remove that release"
    )]
    ReleaseNameInUse { release: String, used_by: String },
    #[error(
        "the release is at {installed} and cannot move to {wanted}: undo the change of {PREFIX}{annotation} or of \
         watches.yaml, or delete the resource and create it anew"
    )]
    Moved { installed: String, wanted: String, annotation: &'static str },
    #[error("{0}")]
    Hook(String),
    #[error("not healthy within {}: {why}", seconds(*timeout))]
    Unhealthy { timeout: Duration, why: String },
}

/// What can make an error go away. It decides how soon the controller retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// Another writer got there first. An immediate retry usually succeeds, so it is reported only if it keeps happening.
    Conflict,
    /// The server is busy or unreachable.
    Transient,
    /// Something else in the cluster must change, such as RBAC or a quota.
    NeedsClusterChange,
    /// The custom resource, the chart or watches.yaml must change.
    InvalidInput,
}

impl ErrorClass {
    /// Whether a retry alone can succeed.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Conflict | Self::Transient)
    }
}

pub(super) fn seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs_f64())
}

impl Error {
    pub fn moved(installed: &Location, wanted: &Location) -> Self {
        let annotation = if installed.cluster != wanted.cluster {
            "cluster"
        } else if installed.namespace != wanted.namespace {
            "target-namespace"
        } else {
            "release-name"
        };
        Self::Moved { installed: installed.to_string(), wanted: wanted.to_string(), annotation }
    }

    pub fn owned_by_another_resource(release: &Location) -> Self {
        Self::ReleaseNameInUse { release: release.to_string(), used_by: "another resource".into() }
    }

    pub(super) fn unserved(document: &Document) -> Self {
        Self::Unserved { api_version: document.api_version.clone(), kind: document.kind.clone() }
    }

    /// The result of a post-renderer, with its errors as those of a render.
    pub fn from_post_render<T>(result: Result<T, postrender::Error>) -> Result<T, Self> {
        match result {
            Ok(done) => Ok(done),
            Err(postrender::Error::Patch(failed)) => Err(failed.into()),
            Err(postrender::Error::Memory(shortage)) => Ok(Err(shortage).context("patch", "the manifest")?),
        }
    }

    /// The failed request, if that is what this error is.
    pub fn request(&self) -> Option<&RequestError> {
        match self {
            Self::Api(request) => Some(request),
            _ => None,
        }
    }

    /// Whether the API server answered with this HTTP status.
    pub fn is(&self, code: u16) -> bool {
        self.request().is_some_and(|request| request.source.is(code))
    }

    /// Whether other requests to the same server would fail too.
    pub fn is_server_wide(&self) -> bool {
        self.request().is_some_and(|request| request.source.is_server_wide())
    }

    /// Whether the work needs more memory than the budget can ever give it.
    pub fn is_over_budget(&self) -> bool {
        matches!(self, Self::Api(RequestError { source: ApiError::Memory(Shortage::NeverFits { .. }), .. }))
    }

    /// Whether the error leaves open what the chart renders, or what the cluster holds.
    pub fn is_inconclusive(&self) -> bool {
        self.class().is_transient() || self.is_over_budget()
    }

    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Api(_) if self.is_over_budget() => ErrorClass::InvalidInput,
            Self::Api(RequestError { source: ApiError::Memory(Shortage::Busy), .. }) => ErrorClass::Conflict,
            Self::Api(request) if request.source.is_rejected() => ErrorClass::NeedsClusterChange,
            Self::Api(request) if request.source.is(409) => ErrorClass::Conflict,
            Self::Api(RequestError { source: ApiError::NotServed(_), .. }) => ErrorClass::Conflict,
            Self::Api(_) | Self::Unavailable(_) | Self::ChartUnavailable(_) => ErrorClass::Transient,
            Self::StorageConflict
            | Self::UpgradeMayBeUnblocked(_)
            | Self::DeletedMeanwhile(_)
            | Self::NotServedYet(_)
            | Self::DigestMismatch(_) => ErrorClass::Conflict,
            Self::Unserved { .. }
            | Self::OwnershipConflict { .. }
            | Self::GeneratedValueLost { .. }
            | Self::Unreadable(_)
            | Self::Hook(_)
            | Self::Unhealthy { .. } => ErrorClass::NeedsClusterChange,
            Self::Annotation(_)
            | Self::Spec(_)
            | Self::KindApi(_)
            | Self::Patch(_)
            | Self::Source { .. }
            | Self::Render(_)
            | Self::Manifest(_)
            | Self::TooLarge(_)
            | Self::OverLimit(_)
            | Self::Policy { .. }
            | Self::ReleaseNameInUse { .. }
            | Self::Moved { .. } => ErrorClass::InvalidInput,
        }
    }

    /// The reason for the `Ready` condition, if there is a more precise one than the operation that failed.
    pub fn reason(&self) -> Option<ReadyReason> {
        Some(match self {
            Self::Annotation(_) => ReadyReason::AnnotationRefused,
            Self::Spec(_) | Self::KindApi(_) | Self::Source { .. } => ReadyReason::InvalidInput,
            Self::Render(_) | Self::Patch(_) | Self::Manifest(_) => ReadyReason::RenderFailed,
            Self::Policy { .. } => ReadyReason::PolicyRefused,
            Self::ReleaseNameInUse { .. } | Self::OwnershipConflict { .. } => ReadyReason::OwnershipConflict,
            Self::Moved { .. } => ReadyReason::LocationChanged,
            Self::GeneratedValueLost { .. } => ReadyReason::GeneratedValuesLost,
            Self::Unavailable(_) => ReadyReason::ApiUnavailable,
            Self::Api(RequestError { source: ApiError::Unreachable { .. }, .. }) => ReadyReason::ClusterUnreachable,
            Self::Api(_) if self.is_over_budget() => ReadyReason::MemoryBudgetExceeded,
            _ => return None,
        })
    }

    /// Why this error fails the operation that it interrupts. `None` if the operation can simply be resumed.
    pub(super) fn failure_cause(&self) -> Option<FailureCause> {
        match self {
            Self::Hook(_) => Some(FailureCause::Hook),
            Self::Unhealthy { .. } => Some(FailureCause::Unhealthy),
            _ if self.class().is_transient() => None,
            _ => Some(FailureCause::Rejected),
        }
    }
}

impl From<storage::Error> for Error {
    fn from(error: storage::Error) -> Self {
        match error {
            storage::Error::Api(request) => Self::Api(request),
            storage::Error::Conflict => Self::StorageConflict,
            storage::Error::Unreadable(revision) => Self::Unreadable(revision),
            storage::Error::TooLarge(too_large) => Self::TooLarge(too_large),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorClass::*;
    use super::*;
    use crate::cluster::fake;

    #[test]
    fn only_an_error_that_a_retry_cannot_fix_fails_the_operation() {
        let api = |code| Error::Api(fake::request_error(code));
        let memory =
            |shortage| Error::Api(RequestError { source: ApiError::Memory(shortage), ..fake::request_error(500) });
        let unhealthy = Error::Unhealthy { timeout: Duration::ZERO, why: String::new() };
        let invalid = Error::Source { what: String::new(), why: String::new() };
        let cases = [
            (api(409), Conflict, None),
            (Error::StorageConflict, Conflict, None),
            (Error::DigestMismatch(1), Conflict, None),
            (Error::DeletedMeanwhile(String::new()), Conflict, None),
            (Error::NotServedYet(String::new()), Conflict, None),
            (memory(Shortage::Busy), Conflict, None),
            (memory(Shortage::RemoteReplies), Transient, None),
            (memory(Shortage::BesideCharts { budget: 1 }), Transient, None),
            (
                memory(Shortage::NeverFits { needed: 2, limit: 1, budget: 1 }),
                InvalidInput,
                Some(FailureCause::Rejected),
            ),
            (api(429), Transient, None),
            (api(503), Transient, None),
            (api(403), NeedsClusterChange, Some(FailureCause::Rejected)),
            (api(422), NeedsClusterChange, Some(FailureCause::Rejected)),
            (Error::Hook(String::new()), NeedsClusterChange, Some(FailureCause::Hook)),
            (unhealthy, NeedsClusterChange, Some(FailureCause::Unhealthy)),
            (invalid, InvalidInput, Some(FailureCause::Rejected)),
        ];
        for (error, class, cause) in cases {
            assert_eq!((error.class(), error.failure_cause()), (class, cause), "{error:?}");
        }
    }
}
