//! Creates core `v1` Events. The role that operator-sdk scaffolds can only create them, so a repeated Event is never
//! merged into an earlier one.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use super::{Api, ApiResource, ObjectRef, Write};
use crate::clock;
use crate::json;

/// The API server's limit on a message is 1024 bytes.
const MAX_MESSAGE: usize = 1000;
/// An Event's name is its object's name and a timestamp, within 253 bytes.
const MAX_NAME_PREFIX: usize = 230;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Normal,
    Warning,
}

impl EventType {
    fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "Normal",
            Self::Warning => "Warning",
        }
    }
}

pub struct Event<'a> {
    pub involved_object: &'a ObjectRef,
    /// The UID of `involved_object`.
    pub uid: &'a str,
    pub component: &'a str,
    pub event_type: EventType,
    pub reason: &'a str,
    pub message: String,
}

impl Event<'_> {
    /// Creates the Event. A failure is only logged, since no work depends on an Event.
    pub async fn publish(self, api: &Api) {
        let now = clock::now();
        let ObjectRef { resource, namespace, name, .. } = self.involved_object;
        let prefix = name[..name.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['-', '.']);
        let target = ObjectRef::new(
            ApiResource::well_known("v1", "Event"),
            if resource.namespaced { namespace } else { "default" },
            &format!("{prefix}.{:x}", now.as_nanosecond()),
        );
        let event = core::Event {
            metadata: ObjectMeta { name: Some(target.name.clone()), ..ObjectMeta::default() },
            involved_object: core::ObjectReference {
                api_version: Some(resource.api_version.clone()),
                kind: Some(resource.kind.clone()),
                namespace: Some(namespace.clone()),
                name: Some(name.clone()),
                uid: Some(self.uid.into()),
                ..core::ObjectReference::default()
            },
            type_: Some(self.event_type.as_str().into()),
            reason: Some(self.reason.into()),
            message: Some(json::shorten(self.message, MAX_MESSAGE)),
            source: Some(core::EventSource { component: Some(self.component.into()), host: None }),
            reporting_component: Some(self.component.into()),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..core::Event::default()
        };
        if let Err(error) = api.create(&target, json::bytes(&event), Write::Real).await {
            tracing::debug!(%error, reason = self.reason, "Cannot write an Event");
        }
    }
}
