//! Why a release cannot go on, sorted by what can mend it.

use std::time::Duration;

use super::manifest;
use super::record::{Cause, TooLarge};
use crate::cluster::ApiError;
use crate::owner::{BadSpec, Location};
use crate::watches::{PREFIX, Refusal, Violation};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {what}: {source}")]
    Api { what: String, source: ApiError },
    #[error("the release's records changed while they were in use")]
    Stale,
    #[error("the record of revision {0} is not the one that the operator wrote")]
    Forged(u32),
    #[error("the record of revision {0} cannot be read")]
    Unreadable(u32),
    #[error(transparent)]
    Annotation(#[from] Refusal),
    #[error(transparent)]
    Spec(#[from] BadSpec),
    #[error("{what} cannot be used: {why}")]
    Source { what: String, why: String },
    #[error(transparent)]
    Render(#[from] helm_chart::Error),
    #[error(transparent)]
    Manifest(#[from] manifest::Invalid),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("{what} is refused: {violation}")]
    Policy { what: String, violation: Violation },
    #[error(
        "the cluster does not serve the kind {kind} at {api_version}; install its CRD, or use a version that is served"
    )]
    Unserved { api_version: String, kind: String },
    #[error("{object} exists and cannot be imported into the current release: invalid ownership metadata: {why}")]
    Foreign { object: String, why: String },
    #[error("the release name {0} is taken by {1}")]
    Taken(String, String),
    #[error(
        "the release is at {pinned} and cannot move to {wanted}: undo the change of {PREFIX}{what} or of watches.yaml, \
         or delete the resource and create it anew"
    )]
    Moved { pinned: String, wanted: String, what: &'static str },
    #[error("{0}")]
    Hook(String),
    #[error("not healthy within {}: {why}", seconds(*timeout))]
    Unhealthy { timeout: Duration, why: String },
}

/// What can mend a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mend {
    /// Asking again, after a lost race. It is not worth a word unless it keeps happening.
    Retry,
    /// Time: the server is busy or away.
    Time,
    /// A change elsewhere in the cluster, such as to RBAC or a quota.
    Outside,
    /// A change to the resource, the chart or watches.yaml.
    Input,
}

pub(super) fn seconds(duration: Duration) -> String {
    format!("{}s", duration.as_secs_f64())
}

impl Error {
    pub fn api(what: impl Into<String>, source: ApiError) -> Self {
        Self::Api { what: what.into(), source }
    }

    pub fn moved(pinned: &Location, wanted: &Location) -> Self {
        let what = match pinned {
            _ if pinned.cluster != wanted.cluster => "cluster",
            _ if pinned.namespace != wanted.namespace => "target-namespace",
            _ => "release-name",
        };
        Self::Moved { pinned: pinned.to_string(), wanted: wanted.to_string(), what }
    }

    pub fn api_error(&self) -> Option<&ApiError> {
        match self {
            Self::Api { source, .. } => Some(source),
            _ => None,
        }
    }

    pub fn is(&self, code: u16) -> bool {
        self.api_error().is_some_and(|error| error.is(code))
    }

    pub fn mend(&self) -> Mend {
        match self {
            Self::Api { source, .. } if source.is_rejected() => Mend::Outside,
            Self::Api { source, .. } if source.is(409) => Mend::Retry,
            Self::Api { .. } => Mend::Time,
            Self::Stale | Self::Forged(_) => Mend::Retry,
            Self::Unserved { .. }
            | Self::Foreign { .. }
            | Self::Unreadable(_)
            | Self::Hook(_)
            | Self::Unhealthy { .. } => Mend::Outside,
            _ => Mend::Input,
        }
    }

    /// The reason that `Ready` gives, where there is a better one than the name of the action that failed.
    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::Annotation(_) => "AnnotationRefused",
            Self::Spec(_) | Self::Source { .. } => "InvalidInput",
            Self::Render(_) | Self::Manifest(_) => "RenderFailed",
            Self::Policy { .. } => "PolicyRefused",
            Self::Taken(..) | Self::Foreign { .. } => "OwnershipConflict",
            Self::Moved { .. } => "LocationChanged",
            Self::Api { source: ApiError::Unreachable { .. }, .. } => "ClusterUnreachable",
            _ => return None,
        })
    }

    /// Why the action that met this error has failed. `None` if it can simply be taken up again.
    pub(super) fn cause(&self) -> Option<Cause> {
        match self {
            Self::Hook(_) => Some(Cause::Hook),
            Self::Unhealthy { .. } => Some(Cause::Wait),
            _ => matches!(self.mend(), Mend::Outside | Mend::Input).then_some(Cause::Refused),
        }
    }
}

/// Says what a request was for.
pub(super) trait During<T> {
    fn during(self, verb: &str, subject: impl std::fmt::Display) -> Result<T, Error>;
}

impl<T, E: Into<ApiError>> During<T> for Result<T, E> {
    fn during(self, verb: &str, subject: impl std::fmt::Display) -> Result<T, Error> {
        self.map_err(|source| Error::api(format!("{verb} {subject}"), source.into()))
    }
}
