//! Why a chart cannot be listed or fetched, or an image pulled or pushed. No message quotes a reply or a credential.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::StatusCode;

use crate::memory::Shortage;
use crate::sha256::Sha256;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0}: No such file or folder. Nor is it a URL, or REPOSITORY/NAME from `helm repo list`; \
         a bare name needs the URL of its repository too"
    )]
    NotFound(String),
    #[error("{0} is not a URL like https://example.com/charts or oci://example.com/charts")]
    BadUrl(String),
    #[error("{0:?} is not a version, a constraint such as ~1.4, or VERSION@sha256:DIGEST")]
    BadVersion(String),
    #[error("{0} does not use TLS, which only a server on this machine may do without")]
    PlainHttp(String),
    #[error("cannot fetch {what}: {cause}")]
    Unreachable { what: String, cause: String },
    #[error("cannot fetch {what}: the server answered {status}{}", advice(*status))]
    Status { what: String, status: StatusCode, retry_after: Option<Duration> },
    #[error("cannot {verb} {image}: {cause}")]
    Image { verb: &'static str, image: String, cause: String },
    #[error("{what} is larger than {mebibytes} MiB")]
    TooLarge { what: String, mebibytes: usize },
    #[error("cannot read {what}: {shortage}")]
    Memory { what: String, shortage: Shortage },
    #[error("{what} is not {expected}")]
    Malformed { what: String, expected: &'static str },
    #[error("{what} cannot be used: {why}")]
    Credentials { what: String, why: String },
    #[error("there is no repository {0:?}; add it with `helm repo add`")]
    UnknownRepository(String),
    #[error("{place} has no chart {name}")]
    NoChart { place: String, name: String },
    #[error("{place} has no version of {name} that meets {wanted:?}; the newest are {newest}")]
    NoVersion { place: String, name: String, wanted: String, newest: String },
    #[error("{what} has the digest {actual}, but must have {expected}")]
    Digest { what: String, expected: Sha256, actual: Sha256 },
    #[error("{what} holds the chart {found}, not {expected}")]
    OtherChart { what: String, found: String, expected: String },
    #[error("{what} {lack}")]
    Incomplete { what: String, lack: String },
    #[error(transparent)]
    Chart(#[from] helm_chart::Error),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

fn advice(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the name of the chart and the credentials",
        _ => "",
    }
}

impl Error {
    /// HTTP clients keep the useful part, such as "connection refused", at the end of a chain of causes.
    pub(super) fn unreachable(what: String, error: &dyn std::error::Error) -> Self {
        let mut cause = error.to_string();
        for inner in std::iter::successors(error.source(), |inner| inner.source()).map(ToString::to_string) {
            if !cause.contains(&inner) {
                cause = format!("{cause}: {inner}");
            }
        }
        Self::Unreachable { what, cause }
    }

    pub(super) fn memory(what: &str) -> impl Fn(Shortage) -> Self {
        move |shortage| Self::Memory { what: what.to_owned(), shortage }
    }

    pub(super) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.into(), source }
    }

    /// Whether the server and the login work, and only this one version is missing, refused or not what it should be.
    pub fn is_about_the_chart(&self) -> bool {
        match self {
            Self::Status { status: StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS, .. } => false,
            Self::Status { status, .. } => status.is_client_error(),
            Self::Digest { .. } | Self::Memory { .. } => true,
            other => other.is_lasting(),
        }
    }

    /// How long the server has asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether the repository has given a clear answer, so that asking again soon is of no use.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::NoChart { .. }
                | Self::NoVersion { .. }
                | Self::OtherChart { .. }
                | Self::Incomplete { .. }
                | Self::Chart(_)
                | Self::TooLarge { .. }
        )
    }

    /// The message for a terminal, where a fault in a chart is shown with the lines around it.
    pub fn report(&self) -> String {
        match self {
            Self::Chart(error) => error.report(),
            other => other.to_string(),
        }
    }
}
