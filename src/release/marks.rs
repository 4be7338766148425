//! The labels, annotations and ownerReference that tie an object to its release and its resource.

use serde_json::{Value, json};

use super::Error;
use super::record::Claim;
use crate::cluster::summary::{Metadata, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY, is_keep};
use crate::cluster::{ApiResource, ObjectRef};
use crate::digest::Digest;
use crate::json;
use crate::owner::Location;
use crate::watches::PREFIX;

pub const CHART_LABEL: &str = "helm.sdk.operatorframework.io/chart";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const OWNER: &str = "operator-sdk/primary-resource";
const OWNER_TYPE: &str = "operator-sdk/primary-resource-type";

#[derive(Clone)]
pub struct Marks {
    pub chart: String,
    pub release: Location,
    pub owner: ObjectRef,
    pub uid: String,
    pub orphan: bool,
}

/// What an object is to its release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Ordinary,
    /// It outlives the release.
    Kept,
    Hook,
    /// From `crds/`.
    Definition,
}

/// Whose an existing object is, by its marks.
#[derive(Debug, PartialEq, Eq)]
pub enum Tie {
    /// Helm's marks name this release.
    Release,
    /// It lacks those, but points at our resource, as one does that the Go operator recreated.
    Owner,
    /// It has only the chart's label. Early Go operators left no more outside the resource's namespace.
    Chart,
    Nobody,
    Other(String),
}

/// The chart's name as a label value.
pub fn chart_label(name: &str) -> String {
    let allowed = name.chars().map(|c| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' });
    allowed.take(63).collect::<String>().trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

impl Marks {
    pub fn owner_id(&self) -> Digest {
        Claim::id(self.owner.resource.group(), &self.owner.resource.kind, &self.owner.namespace, &self.owner.name)
    }

    /// Whether the garbage collector can follow an ownerReference from `object` to the resource.
    pub fn is_within_reach(&self, object: &ObjectRef) -> bool {
        self.release.cluster.is_none() && (self.owner.namespace.is_empty() || self.owner.namespace == object.namespace)
    }

    /// Adds the marks to `tree`. An ownerReference of ours is added, renewed or removed, and others are left.
    pub fn stamp(&self, tree: &mut Value, object: &ObjectRef, purpose: Purpose) {
        let is_kept = is_keep(json::text(&tree["metadata"]["annotations"][RESOURCE_POLICY]));
        let mut put = |section, name: &str, value: &str| {
            drop(json::map_at(tree, &["metadata", section]).insert(name.into(), value.into()))
        };
        put("labels", CHART_LABEL, &self.chart);
        if matches!(purpose, Purpose::Ordinary | Purpose::Kept) {
            put("labels", MANAGED_BY, "Helm");
            put("annotations", RELEASE_NAME, &self.release.name);
            put("annotations", RELEASE_NAMESPACE, &self.release.namespace);
        }
        let is_reachable =
            matches!(purpose, Purpose::Ordinary | Purpose::Hook) && !is_kept && self.is_within_reach(object);
        if !is_reachable {
            put("annotations", OWNER, &self.owner_name());
            put("annotations", OWNER_TYPE, &self.owner_type());
        }
        let present = json::items(&tree["metadata"]["ownerReferences"]);
        let mut references = self.others(present);
        if is_reachable && !self.orphan {
            if present.iter().any(|reference| reference["uid"] == self.uid) {
                return;
            }
            // An object may have only one controller.
            let controller = !references.iter().any(|reference| reference["controller"] == true);
            let ObjectRef { resource, name, .. } = &self.owner;
            references.push(json!({
                "apiVersion": resource.api_version, "kind": resource.kind, "name": name, "uid": self.uid,
                "controller": controller, "blockOwnerDeletion": true,
            }));
        }
        let metadata = json::map_at(tree, &["metadata"]);
        if references.is_empty() {
            metadata.remove("ownerReferences");
        } else {
            metadata.insert("ownerReferences".into(), references.into());
        }
    }

    /// The references that are not to our resource, nor to an earlier one of its name.
    pub fn others(&self, references: &[Value]) -> Vec<Value> {
        references.iter().filter(|reference| !self.is_ours(reference)).cloned().collect()
    }

    fn is_ours(&self, reference: &Value) -> bool {
        let group = ApiResource::group_of(json::text(&reference["apiVersion"]));
        self.owner.resource.is(group, json::text(&reference["kind"])) && reference["name"] == self.owner.name
    }

    pub fn tie(&self, object: &Metadata) -> Tie {
        let release = (object.annotation(RELEASE_NAMESPACE), object.annotation(RELEASE_NAME));
        if release == (&self.release.namespace, &self.release.name) {
            return if object.label(MANAGED_BY) == "Helm" {
                Tie::Release
            } else {
                Tie::Nobody.or_owner(self.names_us(object))
            };
        }
        if !release.0.is_empty() && !release.1.is_empty() {
            return Tie::Other(format!("the release {}/{}", release.0, release.1));
        }
        match self.names_us(object) {
            Some(false) if !object.annotation(OWNER).is_empty() => {
                Tie::Other(format!("{} {}", object.annotation(OWNER_TYPE), object.annotation(OWNER)))
            }
            None if object.label(CHART_LABEL) == self.chart => Tie::Chart,
            named => Tie::Nobody.or_owner(named),
        }
    }

    /// Refuses an existing object that is another's, or nobody's unless `takes_unmarked`.
    pub fn admit(&self, object: &ObjectRef, metadata: &Metadata, takes_unmarked: bool) -> Result<(), Error> {
        let why = match self.tie(metadata) {
            Tie::Release | Tie::Owner => return Ok(()),
            Tie::Chart | Tie::Nobody if takes_unmarked => return Ok(()),
            Tie::Chart | Tie::Nobody => {
                format!("it lacks Helm's marks for the release {}. Add them, or set {PREFIX}adopt", self.release)
            }
            Tie::Other(owner) => format!("it belongs to {owner}"),
        };
        Err(Error::Foreign { object: object.to_string(), why })
    }

    /// Whether the object names our resource as its owner; `None` if it names none.
    pub fn names_us(&self, object: &Metadata) -> Option<bool> {
        let annotated = (object.annotation(OWNER), object.annotation(OWNER_TYPE));
        let is_near = self.owner.namespace.is_empty() || self.owner.namespace == object.namespace;
        let referenced = is_near && object.owner_references.iter().any(|reference| self.is_ours(reference));
        let is_owned = !annotated.0.is_empty() || !object.owner_references.is_empty();
        is_owned.then(|| referenced || annotated == (&self.owner_name(), &self.owner_type()))
    }

    fn owner_name(&self) -> String {
        format!("{}/{}", self.owner.namespace, self.owner.name)
    }

    fn owner_type(&self) -> String {
        format!("{}.{}", self.owner.resource.kind, self.owner.resource.group()).trim_end_matches('.').to_owned()
    }
}

impl Tie {
    fn or_owner(self, names_us: Option<bool>) -> Self {
        if names_us == Some(true) { Self::Owner } else { self }
    }
}
