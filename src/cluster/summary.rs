//! Reduces an object, straight from the server's bytes, to the few facts that decisions need.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::health::{self, HealthStatus};
use super::{ApiResource, ObjectId};
use crate::digest::{Digest, Hasher};
use crate::json::{self, Raw};
use crate::memory::{KIB, MIB};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Prefixes of annotations that Kubernetes' own controllers write. A change to one is not drift.
const CONTROLLER_ANNOTATIONS: [&str; 6] = [
    "control-plane.alpha.kubernetes.io/leader",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/",
];

/// A hash of the fields that a manifest can set. While it stays the same, the object has not drifted. When it changes,
/// the object must be compared with its manifest. Records store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub fingerprint: Fingerprint,
    pub health: HealthStatus,
    /// The `release_key` of the release that Helm's annotations name.
    pub release: u64,
    /// Whether it has `helm.sh/resource-policy: keep`.
    pub keep: bool,
    pub completion: Completion,
}

/// How far a Job or a Pod has come. It may be garbage collected before a reconcile reads it, so the cache keeps this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// Nobody saw how the object ended, or it is of a kind that does not end.
    Unknown,
    Unfinished,
    Succeeded,
    Failed,
}

impl Completion {
    fn of(resource: &ApiResource, status: &str) -> Self {
        if !resource.runs_to_completion() {
            return Self::Unknown;
        }
        let status = health::read_status(status);
        let is_true = |name: &str| {
            let mut conditions = json::items(&status["conditions"]).iter();
            conditions.any(|condition| condition["type"] == name && condition["status"] == "True")
        };
        if status["phase"] == "Succeeded" || is_true("Complete") {
            Self::Succeeded
        } else if status["phase"] == "Failed" || is_true("Failed") {
            Self::Failed
        } else {
            Self::Unfinished
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// A short hash of a release's namespace and name.
pub fn release_key(namespace: &str, name: &str) -> u64 {
    Digest::of([namespace, name]).short()
}

pub fn is_keep(policy: &str) -> bool {
    policy.trim().eq_ignore_ascii_case("keep")
}

/// A resource version as a number, which rises with time within a kind. It is 0 if the version is not a number.
pub fn version_number(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}

/// The part of `ObjectMeta` that the operator reads. Decoding `managedFields` would cost more than all the rest.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<jiff::Timestamp>,
    pub deletion_timestamp: Option<jiff::Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn of(object: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        check_decoded_size(object)?;
        serde_json::from_slice::<Object>(object).map(|object| object.metadata)
    }

    pub fn version(&self) -> u64 {
        version_number(&self.resource_version)
    }

    pub fn annotation(&self, name: &str) -> &str {
        self.annotations.get(name).map_or("", String::as_str)
    }

    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

/// Fails if the metadata and the names of the top-level fields take more memory than those of any stored object can.
fn check_decoded_size(object: &[u8]) -> serde_json::Result<()> {
    const ALWAYS_FITS: usize = 128 * KIB;
    const LIMIT: usize = 32 * MIB;
    const FIELD: usize = 128;
    if object.len() <= ALWAYS_FITS {
        return Ok(());
    }
    let mut size = 0;
    Raw::of(object).each_field(|name, value| {
        size += FIELD;
        if name == "metadata" {
            value
                .each_field(|name, value| size += if name == "managedFields" { 0 } else { json::struct_size(value.0) });
        }
    });
    if size > LIMIT {
        return Err(serde::de::Error::custom(format!("its metadata takes more than {} MiB of memory", LIMIT / MIB)));
    }
    Ok(())
}

/// An object whose top-level fields are still the server's text, which is the same in a list, a watch and a reply.
pub struct RawObject<'a> {
    pub metadata: Metadata,
    fields: BTreeMap<String, &'a RawValue>,
}

impl<'a> RawObject<'a> {
    pub fn parse(object: &'a [u8]) -> serde_json::Result<Self> {
        check_decoded_size(object)?;
        let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(object)?;
        let metadata = serde_json::from_str(fields.get("metadata").map_or("{}", |raw| raw.get()))?;
        Ok(Self { metadata, fields })
    }

    pub fn id(&self, resource: &ApiResource) -> ObjectId {
        ObjectId::new(resource.group(), &resource.kind, &self.metadata.namespace, &self.metadata.name)
    }

    pub fn summary(&self, resource: &ApiResource) -> Summary {
        let metadata = &self.metadata;
        Summary {
            fingerprint: self.fingerprint(),
            health: health::assess(resource, metadata, self.field("spec"), self.field("status")),
            release: release_key(metadata.annotation(RELEASE_NAMESPACE), metadata.annotation(RELEASE_NAME)),
            keep: is_keep(metadata.annotation(RESOURCE_POLICY)),
            completion: self.completion(resource),
        }
    }

    pub fn completion(&self, resource: &ApiResource) -> Completion {
        Completion::of(resource, self.field("status"))
    }

    /// The JSON of a top-level field.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("null", |raw| raw.get())
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut hasher = Hasher::new();
        // Items of a list come without their apiVersion and kind.
        let left_out = ["apiVersion", "kind", "metadata", "status"];
        for (name, value) in self.fields.iter().filter(|(name, _)| !left_out.contains(&name.as_str())) {
            hasher.part(name);
            hasher.part(value.get());
        }
        let Metadata { labels, annotations, owner_references, .. } = &self.metadata;
        let annotations = annotations
            .iter()
            .filter(|(name, _)| !CONTROLLER_ANNOTATIONS.iter().any(|prefix| name.starts_with(prefix)));
        hasher.part(json::bytes(&(labels, annotations.collect::<Vec<_>>(), owner_references)));
        Fingerprint(hasher.finish().short())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fingerprint(object: Value) -> Fingerprint {
        RawObject::parse(&json::bytes(&object)).unwrap().fingerprint()
    }

    #[test]
    fn only_what_a_manifest_can_set_moves_the_fingerprint() {
        let plain = fingerprint(json!({"metadata": {"name": "x"}, "spec": {"a": 1}}));
        let metadata =
            json!({"name": "x", "resourceVersion": "7", "annotations": {"deployment.kubernetes.io/revision": "2"}});
        assert_eq!(
            plain,
            fingerprint(json!({"kind": "K", "metadata": metadata, "spec": {"a": 1}, "status": {"b": 1}}))
        );
        assert_ne!(plain, fingerprint(json!({"metadata": {"name": "x"}, "spec": {"a": 2}})));
        assert_ne!(plain, fingerprint(json!({"metadata": {"name": "x", "labels": {"a": "b"}}, "spec": {"a": 1}})));
    }
}
