//! How a request fails, and whether a retry can help.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::{ApiResource, ObjectId, ObjectRef};
use crate::json::{self, Raw};
use crate::memory::{KIB, MIB, Shortage};

/// Only the start of a message is ever shown, and a watch keeps its last error.
const MAX_MESSAGE: usize = 32 * KIB;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Status(Box<ErrorResponse>),
    #[error("cannot reach {address}: {cause}{}", advice(address))]
    Unreachable { address: String, cause: String },
    #[error("the cluster does not serve {} at {} just now", .0.kind, .0.api_version)]
    NotServed(Arc<ApiResource>),
    #[error("the API server's reply is not what was asked for: {0}")]
    Decode(String),
    #[error("this replica can no longer be sure that it is the leader")]
    NotLeader,
    #[error("the API server's reply takes more than the limit of {} MiB", limit / MIB)]
    TooLarge { limit: usize },
    #[error(transparent)]
    Memory(#[from] Shortage),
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
        let [message, details] = Raw::of(body).fields(["message", "details"]);
        let message = match message.parse::<String>() {
            Some(message) => without_patched_object(&message),
            None => format!("the API server answered {code}: {}", String::from_utf8_lossy(body).trim()),
        };
        let [message, details_kind, details_name] =
            [message.into(), details.at(&["kind"]).text(), details.at(&["name"]).text()]
                .map(|text| json::shorten(text.into(), MAX_MESSAGE));
        Self::Status(Box::new(ErrorResponse { code, message, details_kind, details_name, retry_after }))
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

    /// Whether other requests to the same server would fail too.
    pub fn is_server_wide(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::NotLeader | Self::Memory(Shortage::Busy))
            || self.is(401)
            || self.is(429)
    }

    /// Whether a ResourceQuota has no room for another Secret.
    pub fn is_secret_quota(&self) -> bool {
        let requested = self.status().and_then(|status| status.message.split_once("exceeded quota: "));
        self.is(403) && requested.is_some_and(|(_, requested)| requested.contains("secrets=1"))
    }

    /// The admission webhook that could not be called, or that denied the request.
    pub fn webhook(&self) -> Option<&str> {
        let (_, name) = self.status()?.message.split_once("webhook \"")?;
        name.split('"').next()
    }

    /// Whether the server rejected the request itself, so that a retry fails too until something else changes.
    pub fn is_rejected(&self) -> bool {
        let Self::Status(status) = self else { return matches!(self, Self::TooLarge { .. }) };
        match status.code {
            401 | 408 | 409 | 410 | 429 => false,
            400..500 => true,
            // The server answers 500 for an object that is too large for etcd.
            _ => status.message.contains("request is too large") || status.message.contains("larger than max"),
        }
    }
}

/// The last error of a chain. The earlier ones only name the layers of the HTTP client.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// A failed request, with what it was for.
#[derive(Debug, thiserror::Error)]
#[error("cannot {what}: {source}{}", way_out(source))]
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

/// What the user can do about a refusal whose own words do not say.
fn way_out(error: &ApiError) -> &'static str {
    let message = error.status().map_or("", |status| &status.message);
    let is_immutable = ["immutable", "cannot change", "may not change", "Forbidden: updates to"]
        .iter()
        .any(|words| message.contains(words));
    if error.is(422) && is_immutable {
        ". Undo that change or, if the object holds nothing that you need, delete it to have it created anew"
    } else if message.contains("exceeded quota") {
        ". Raise the quota, or delete something that counts against it"
    } else if message.contains("failed calling webhook") {
        ". Mend that webhook, or delete its configuration"
    } else {
        ""
    }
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
    fn a_refusal_gets_its_way_out() {
        let quota = |what: &str| format!("exceeded quota: q, requested: {what}=1, used: {what}=3");
        let unreachable = r#"Internal error occurred: failed calling webhook "a.test": EOF"#;
        // The last two columns are whether the quota is that on Secrets, and the webhook.
        let cases = [
            (422, "spec.template: field is immutable".into(), "delete it", false, None),
            (422, "spec.type: Unsupported value".into(), "Unsupported value", false, None),
            (403, quota("count/secrets"), "Raise the quota", true, None),
            (403, quota("pods"), "Raise the quota", false, None),
            (500, unreachable.into(), "Mend that webhook", false, Some("a.test")),
            (400, r#"admission webhook "b.test" denied the request"#.into(), "denied", false, Some("b.test")),
        ];
        for (code, message, words, is_secret_quota, webhook) in cases {
            let source = ApiError::from_reply(code, &json::bytes(&serde_json::json!({"message": message})), None);
            assert_eq!((source.is_secret_quota(), source.webhook()), (is_secret_quota, webhook), "{message}");
            let shown = RequestError { what: "update it".into(), object: None, source }.to_string();
            assert!(shown.contains(words), "{shown}");
        }
    }

    #[test]
    fn only_errors_about_the_request_itself_are_rejections() {
        let is_rejected = |code, body: &str| ApiError::from_reply(code, body.as_bytes(), None).is_rejected();
        assert!([400, 403, 404, 413, 422].iter().all(|code| is_rejected(*code, "")));
        assert!([401, 409, 429, 500, 503].iter().all(|code| !is_rejected(*code, "")));
        assert!(is_rejected(500, r#"{"message": "etcdserver: request is too large"}"#));
    }
}
