//! What the simulation knows about its chart: the values, and the objects that they should lead to.

use serde_json::{Value, json};

use super::server::{Key, Kind, Store};
use crate::json;

pub const NAMESPACE: &str = "shop";
/// The names of the custom resources, and so of their releases.
pub const RELEASES: [Release; 2] = ["a", "b"];
/// As in watches.yaml.
pub const MAX_HISTORY: usize = 2;

pub type Release = &'static str;

/// One value of the chart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    /// It goes into the ConfigMap.
    Message(&'static str),
    /// No template uses it.
    Unused(u8),
    /// The server rejects 0.
    Port(u16),
    /// Whether there is an optional claim.
    Cache(bool),
    /// The image of an ordinary Job, whose template is immutable. There is no Job if it is empty.
    SetupImage(&'static str),
    /// Whether a Job runs before each install and upgrade: under the release's `own` name, under a name that is
    /// `shared` with the other release, or not at all if this is empty.
    Migration(&'static str),
    /// Whether a Job with a TTL runs after each install and upgrade, and before the uninstall.
    Check(bool),
}

impl Setting {
    pub fn patch(self) -> Value {
        let spec = match self {
            Self::Message(message) => json!({"message": message}),
            Self::Unused(number) => json!({"unused": number}),
            Self::Port(port) => json!({"port": port}),
            Self::Cache(is_on) => json!({"cache": is_on}),
            Self::SetupImage(image) => json!({"setupImage": image}),
            Self::Migration(name) => json!({"migration": name}),
            Self::Check(is_on) => json!({"check": is_on}),
        };
        json!({"spec": spec})
    }
}

pub fn new_resource() -> Value {
    let spec = json!({
        "message": "hello", "unused": 0, "port": 80, "cache": false, "setupImage": "", "migration": "", "check": false,
    });
    json!({"apiVersion": "example.com/v1", "spec": spec})
}

/// An object that the chart can render.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    AuthSecret,
    ConfigMap,
    DataClaim,
    CacheClaim,
    /// It is rendered if the aggregated API exists, which it always does.
    MetricsClaim,
    Monitor,
    ClusterRole,
    Service,
    SetupJob,
    TokenHook,
    MigrateHook,
    SharedMigrateHook,
    CheckHook,
}

impl Part {
    pub const ORDINARY: [Self; 9] = [
        Self::AuthSecret,
        Self::ConfigMap,
        Self::DataClaim,
        Self::CacheClaim,
        Self::MetricsClaim,
        Self::Monitor,
        Self::ClusterRole,
        Self::Service,
        Self::SetupJob,
    ];
    pub const HOOKS: [Self; 4] = [Self::TokenHook, Self::MigrateHook, Self::SharedMigrateHook, Self::CheckHook];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ORDINARY.into_iter().chain(Self::HOOKS)
    }

    pub fn key(self, release: Release) -> Key {
        let (kind, suffix) = match self {
            Self::AuthSecret => (Kind::Secret, "auth"),
            Self::ConfigMap => (Kind::ConfigMap, "config"),
            Self::DataClaim => (Kind::PersistentVolumeClaim, "data"),
            Self::CacheClaim => (Kind::PersistentVolumeClaim, "cache"),
            Self::MetricsClaim => (Kind::PersistentVolumeClaim, "metrics"),
            Self::Monitor => (Kind::Monitor, "monitor"),
            Self::ClusterRole => (Kind::ClusterRole, "reader"),
            Self::Service => (Kind::Service, "web"),
            Self::SetupJob => (Kind::Job, "setup"),
            Self::TokenHook => (Kind::Secret, "token"),
            Self::MigrateHook => (Kind::Job, "migrate"),
            Self::SharedMigrateHook => return Key::new(Kind::Job, NAMESPACE, "shared-migrate"),
            Self::CheckHook => (Kind::Job, "check"),
        };
        Key::new(kind, NAMESPACE, &format!("{release}-{suffix}"))
    }

    pub fn is_wanted(self, spec: &Value) -> bool {
        match self {
            Self::CacheClaim => spec["cache"] == true,
            Self::SetupJob => spec["setupImage"] != "",
            Self::MigrateHook => spec["migration"] == "own",
            Self::SharedMigrateHook => spec["migration"] == "shared",
            Self::CheckHook => spec["check"] == true,
            _ => true,
        }
    }
}

pub fn resource_key(release: Release) -> Key {
    Key::new(Kind::App, NAMESPACE, release)
}

/// The ConfigMap that the chart looks up. It belongs to no release.
pub fn site_key() -> Key {
    Key::new(Kind::ConfigMap, NAMESPACE, "site")
}

pub fn image_of(job: &Value) -> &Value {
    &job["spec"]["template"]["spec"]["containers"][0]["image"]
}

/// The release that a custom resource, a record or an object is marked as part of. `None` if it is somebody else's.
pub fn release_of(object: &Value) -> Option<Release> {
    let metadata = &object["metadata"];
    let name = if object["kind"] == "App" {
        &metadata["name"]
    } else if super::record::is_record(object) {
        &metadata["labels"]["name"]
    } else {
        metadata["annotations"].get("meta.helm.sh/release-name").unwrap_or(&metadata["ownerReferences"][0]["name"])
    };
    RELEASES.into_iter().find(|release| *release == json::text(name))
}

/// Somebody else's objects that have a name which the release may need.
pub fn foreign_objects(store: &Store, release: Release) -> Vec<Key> {
    let keys = Part::all().map(|part| part.key(release));
    keys.filter(|key| store.get(key).is_some_and(|object| release_of(object).is_none())).collect()
}
