//! The requests in an API server's audit log.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// One request. It prints as `patch apps/x/status`, `list secrets [owner=helm]` or `get /apis`.
#[derive(Clone, Debug)]
pub struct AuditedRequest {
    pub verb: String,
    /// The plural, as in a URL. It is empty for discovery and OpenAPI.
    pub resource: String,
    pub name: String,
    pub subresource: String,
    pub uri: String,
    /// RFC 3339 with a fixed number of digits, so text order is time order.
    pub received_at: String,
}

impl AuditedRequest {
    /// `event` is an `audit.k8s.io/v1` Event.
    pub fn from_event(event: &Value) -> Self {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            verb: text("/verb"),
            resource: text("/objectRef/resource"),
            name: text("/objectRef/name"),
            subresource: text("/objectRef/subresource"),
            uri: text("/requestURI"),
            received_at: text("/requestReceivedTimestamp"),
        }
    }

    /// Dry runs count as writes.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    pub fn is_discovery(&self) -> bool {
        self.resource.is_empty()
    }

    fn label_selector(&self) -> Option<String> {
        let encoded = self.uri.split(['?', '&']).find_map(|part| part.strip_prefix("labelSelector="))?;
        (!encoded.is_empty()).then(|| percent_decode_str(encoded).decode_utf8_lossy().into_owned())
    }
}

impl fmt::Display for AuditedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_discovery() {
            return write!(f, "{} {}", self.verb, self.uri.split('?').next().unwrap());
        }
        write!(f, "{} {}", self.verb, self.resource)?;
        // An Event's name is made up anew each time.
        if !self.name.is_empty() && self.resource != "events" {
            write!(f, "/{}", self.name)?;
        }
        if !self.subresource.is_empty() {
            write!(f, "/{}", self.subresource)?;
        }
        if let Some(selector) = self.label_selector() {
            write!(f, " [{selector}]")?;
        }
        if self.uri.contains("dryRun") {
            write!(f, "?dryRun")?;
        }
        Ok(())
    }
}
