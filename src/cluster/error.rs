//! How a request fails, and whether a retry can help.

use std::fmt::Display;
use std::time::Duration;

use serde_json::Value;

use super::{ObjectId, ObjectRef};
use crate::json;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Status(Box<ErrorResponse>),
    #[error("cannot reach {address}: {cause}{}", advice(address))]
    Unreachable { address: String, cause: String },
    #[error("the API server's reply is not what was asked for: {0}")]
    Decode(String),
    #[error("this replica can no longer be sure that it is the leader")]
    NotLeader,
}

/// An error reply from the server.
#[derive(Clone, Debug)]
pub struct ErrorResponse {
    pub code: u16,
    pub message: String,
    /// The resource that the reply is about, such as `namespaces`. It is not always that of the request.
    pub details_kind: String,
    pub details_name: String,
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub(super) fn from_reply(code: u16, body: &[u8], retry_after: Option<Duration>) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status["message"].as_str() {
            Some(message) => without_patched_object(message),
            None => format!("the API server answered {code}: {}", String::from_utf8_lossy(body).trim()),
        };
        let detail = |key: &str| json::text(&status["details"][key]).to_owned();
        Self::Status(Box::new(ErrorResponse {
            code,
            message,
            details_kind: detail("kind"),
            details_name: detail("name"),
            retry_after,
        }))
    }

    /// The error for a reply that is over the caller's size limit.
    pub fn too_large(limit: usize) -> Self {
        let message = format!("the reply is larger than {} MiB", limit >> 20);
        Self::Status(Box::new(ErrorResponse {
            code: 413,
            message,
            details_kind: String::new(),
            details_name: String::new(),
            retry_after: None,
        }))
    }

    pub fn status(&self) -> Option<&ErrorResponse> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    pub fn is(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.status()?.retry_after
    }

    /// Whether the server rejected the request itself, so that a retry fails too until something else changes.
    pub fn is_rejected(&self) -> bool {
        self.status().is_some_and(|status| match status.code {
            401 | 408 | 409 | 410 | 429 => false,
            400..500 => true,
            // The server answers 500 for an object that is too large for etcd.
            _ => status.message.contains("request is too large") || status.message.contains("larger than max"),
        })
    }
}

/// A failed request, with what it was for.
#[derive(Debug, thiserror::Error)]
#[error("cannot {what}: {source}")]
pub struct RequestError {
    /// Such as `create Service shop/db`.
    pub what: String,
    /// The object that `what` names, if it names one.
    pub object: Option<ObjectId>,
    pub source: ApiError,
}

/// Adds to an error what its request was for.
pub trait ApiContext<T> {
    /// The message becomes "cannot `verb` `subject`: cause".
    fn context(self, verb: &str, subject: impl Display) -> Result<T, RequestError>;

    /// Like `context`, for a request about one object.
    fn object_context(self, verb: &str, object: &ObjectRef) -> Result<T, RequestError>;
}

impl<T, E: Into<ApiError>> ApiContext<T> for Result<T, E> {
    fn context(self, verb: &str, subject: impl Display) -> Result<T, RequestError> {
        self.map_err(|source| RequestError { what: format!("{verb} {subject}"), object: None, source: source.into() })
    }

    fn object_context(self, verb: &str, object: &ObjectRef) -> Result<T, RequestError> {
        self.context(verb, object).map_err(|error| RequestError { object: Some(object.id), ..error })
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Decode(error.to_string())
    }
}

/// Removes the copy of the patched object that the server quotes for a value of the wrong type. It may hold Secret data.
fn without_patched_object(message: &str) -> String {
    let Some((_, quoted)) = message.split_once("patch: Invalid value: \"") else { return message.to_owned() };
    let mut escaped = false;
    let end = quoted.find(|c| {
        let is_end = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        is_end
    });
    format!("the object is invalid{}", end.map_or("", |end| &quoted[end + 1..]))
}

fn advice(address: &str) -> &'static str {
    let host = address.parse::<http::Uri>().ok().and_then(|uri| uri.host().map(str::to_owned));
    match host.as_deref() {
        Some("0.0.0.0") => {
            ". 0.0.0.0 works only on the machine that runs that cluster: a Pod needs the server's real name"
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unspecified_address_gets_advice() {
        let message =
            |address: &str| ApiError::Unreachable { address: address.into(), cause: "refused".into() }.to_string();
        assert!(message("https://0.0.0.0:6443").ends_with("a Pod needs the server's real name"));
        assert_eq!(message("https://10.0.0.0:6443"), "cannot reach https://10.0.0.0:6443: refused");
    }

    #[test]
    fn only_errors_about_the_request_itself_are_rejections() {
        let is_rejected = |code, body: &str| ApiError::from_reply(code, body.as_bytes(), None).is_rejected();
        assert!([400, 403, 404, 413, 422].iter().all(|code| is_rejected(*code, "")));
        assert!([401, 409, 429, 500, 503].iter().all(|code| !is_rejected(*code, "")));
        assert!(is_rejected(500, r#"{"message": "etcdserver: request is too large"}"#));
    }
}
