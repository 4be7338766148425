//! Core `v1` Events. Existing roles allow creating those and nothing else, so repeats are never folded into a series.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::{Api, ApiResource, ObjectRef, Write};
use crate::json;

#[derive(Clone, Copy, Serialize)]
pub enum EventType {
    Normal,
    Warning,
}

pub struct Event<'a> {
    pub about: &'a ObjectRef,
    pub uid: &'a str,
    pub source: &'a str,
    pub kind: EventType,
    pub reason: &'a str,
    pub message: String,
}

impl Event<'_> {
    /// An Event is a courtesy: failing to write one fails nothing else.
    pub async fn publish(self, api: &Api) {
        let ObjectRef { resource, namespace, name, .. } = self.about;
        let now = Timestamp::now();
        let prefix = name[..name.floor_char_boundary(230)].trim_end_matches(['-', '.']);
        let event = json!({
            "metadata": {"name": format!("{prefix}.{:x}", now.as_nanosecond())},
            "involvedObject": {
                "apiVersion": resource.api_version, "kind": resource.kind, "namespace": namespace, "name": name, "uid": self.uid,
            },
            "type": self.kind,
            "reason": self.reason,
            "message": json::shorten(self.message, 1000),
            "source": {"component": self.source},
            "reportingComponent": self.source,
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
            "count": 1,
        });
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let collection = ObjectRef::new(ApiResource::well_known("v1", "Event"), namespace, "");
        if let Err(error) = api.create(&collection, json::bytes(&event), Write::Real).await {
            tracing::debug!(%error, reason = self.reason, "Cannot write an Event");
        }
    }
}
