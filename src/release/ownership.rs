//! The labels, annotations and ownerReference that tie an object to its release, and what they allow the release to
//! overwrite or delete. These functions are pure.

#[cfg(test)]
mod tests;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::error::Error;
use crate::cluster::summary::{Metadata, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY, is_keep};
use crate::cluster::{ApiResource, ObjectRef};
use crate::digest::Digest;
use crate::json;
use crate::manifest::{Document, Object};
use crate::resource::ExternalObject;
use crate::storage::{self, Location};
use crate::watches::PREFIX;

pub const CHART_LABEL: &str = "helm.sdk.operatorframework.io/chart";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// These two annotations name the custom resource where an ownerReference cannot.
const OWNER: &str = "operator-sdk/primary-resource";
const OWNER_TYPE: &str = "operator-sdk/primary-resource-type";

/// The identity of one release and its custom resource.
#[derive(Clone)]
pub struct Ownership {
    pub chart_label: String,
    pub release: Location,
    /// The custom resource.
    pub owner: ObjectRef,
    pub uid: String,
    /// The annotation `orphan`. Objects then get no ownerReference, so that the garbage collector leaves them.
    pub orphan: bool,
}

/// What an object is to its release, which decides the metadata that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectRole {
    Ordinary,
    /// It has `helm.sh/resource-policy: keep`, so it outlives the release.
    Kept,
    Hook,
    /// It comes from `crds/`.
    Crd,
}

/// Who an existing object belongs to, by its metadata.
#[derive(Debug, PartialEq, Eq)]
pub enum OwnedBy {
    /// It has Helm's label and annotations for this release.
    Release,
    /// It lacks those, but names our custom resource. The Go operator recreates deleted objects this way.
    Resource,
    /// It has only the chart label. Early Go operators put nothing more on objects outside the resource's namespace.
    ChartLabel,
    Nobody,
    /// Another release or custom resource, in words.
    Other(String),
}

/// The owner that an object names through an ownerReference or operator-sdk's annotations.
#[derive(Debug, PartialEq, Eq)]
pub enum NamedOwner {
    None,
    OurResource,
    Other,
}

/// What to do with an existing object that belongs to nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unowned {
    Adopt,
    Refuse,
}

/// What happens to an object that a release no longer has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletePolicy {
    Delete,
    /// Delete it unless it names another owner. Without a record, Helm's annotations alone prove little.
    DeleteUnlessOtherOwner,
    /// Remove only our ownerReference.
    Leave,
}

impl ObjectRole {
    /// The role of an object in the manifest.
    pub fn of(document: &Document) -> Self {
        if document.keep { Self::Kept } else { Self::Ordinary }
    }
}

impl Ownership {
    pub fn owner_id(&self) -> Digest {
        let ObjectRef { resource, namespace, name, .. } = &self.owner;
        storage::owner_id(resource.group(), &resource.kind, namespace, name)
    }

    /// Whether the garbage collector can follow an ownerReference from `object` to the custom resource.
    pub fn can_own(&self, object: &ObjectRef) -> bool {
        self.release.cluster.is_none() && self.is_in_owners_scope(&object.namespace)
    }

    /// The objects that the status must list, so that an uninstall finds them even without a record.
    pub fn external_objects(&self, objects: &[Object]) -> Vec<ExternalObject> {
        let is_in_resource_namespace = |object: &ObjectRef| {
            self.release.cluster.is_none() && self.owner.resource.namespaced && object.namespace == self.owner.namespace
        };
        let external =
            objects.iter().filter(|object| !object.document.keep && !is_in_resource_namespace(&object.reference));
        external.map(|object| ExternalObject::from(&object.reference)).collect()
    }

    /// Adds the ownership metadata to an object's JSON. Our ownerReference is added, renewed or removed. Others stay.
    pub fn apply(&self, tree: &mut Value, object: &ObjectRef, role: ObjectRole) {
        // The annotation also counts if somebody added it to the live object, or the garbage collector would delete that.
        let has_keep = is_keep(json::text(&tree["metadata"]["annotations"][RESOURCE_POLICY]));
        let is_collectable =
            matches!(role, ObjectRole::Ordinary | ObjectRole::Hook) && !has_keep && self.can_own(object);
        let mut set = |section, name: &str, value: &str| {
            json::map_at(tree, &["metadata", section]).insert(name.into(), value.into());
        };
        set("labels", CHART_LABEL, &self.chart_label);
        if matches!(role, ObjectRole::Ordinary | ObjectRole::Kept) {
            set("labels", MANAGED_BY, "Helm");
            set("annotations", RELEASE_NAME, &self.release.name);
            set("annotations", RELEASE_NAMESPACE, &self.release.namespace);
        }
        if !is_collectable {
            set("annotations", OWNER, &self.owner_name());
            set("annotations", OWNER_TYPE, &self.owner_type());
        }

        let needs_reference = is_collectable && !self.orphan;
        let mut references = json::items(&tree["metadata"]["ownerReferences"]).to_vec();
        if needs_reference && references.iter().any(|reference| reference["uid"] == self.uid) {
            return;
        }
        references.retain(|reference| {
            let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|key| json::text(&reference[key]));
            !self.is_owner(api_version, kind, name)
        });
        if needs_reference {
            references.push(json::tree(&self.owner_reference(&references)));
        }
        let metadata = json::map_at(tree, &["metadata"]);
        if references.is_empty() {
            metadata.remove("ownerReferences");
        } else {
            metadata.insert("ownerReferences".into(), references.into());
        }
    }

    /// Whether the reference is to our custom resource, or to an earlier one of the same name.
    pub fn is_our_reference(&self, reference: &OwnerReference) -> bool {
        self.is_owner(&reference.api_version, &reference.kind, &reference.name)
    }

    pub fn owned_by(&self, object: &Metadata) -> OwnedBy {
        let release_namespace = object.annotation(RELEASE_NAMESPACE);
        let release_name = object.annotation(RELEASE_NAME);
        let names_our_release = release_namespace == self.release.namespace && release_name == self.release.name;
        if names_our_release && object.label(MANAGED_BY) == "Helm" {
            return OwnedBy::Release;
        }
        if !names_our_release && !release_namespace.is_empty() && !release_name.is_empty() {
            return OwnedBy::Other(format!("the release {release_namespace}/{release_name}"));
        }
        match self.named_owner(object) {
            NamedOwner::OurResource => OwnedBy::Resource,
            // Helm does not accept its annotations without its label either.
            _ if names_our_release => OwnedBy::Nobody,
            NamedOwner::Other if !object.annotation(OWNER).is_empty() => {
                OwnedBy::Other(format!("{} {}", object.annotation(OWNER_TYPE), object.annotation(OWNER)))
            }
            NamedOwner::None if object.label(CHART_LABEL) == self.chart_label => OwnedBy::ChartLabel,
            NamedOwner::None | NamedOwner::Other => OwnedBy::Nobody,
        }
    }

    pub fn named_owner(&self, object: &Metadata) -> NamedOwner {
        let is_referenced = self.is_in_owners_scope(&object.namespace)
            && object.owner_references.iter().any(|reference| self.is_our_reference(reference));
        let is_annotated =
            object.annotation(OWNER) == self.owner_name() && object.annotation(OWNER_TYPE) == self.owner_type();
        if is_referenced || is_annotated {
            NamedOwner::OurResource
        } else if object.annotation(OWNER).is_empty() && object.owner_references.is_empty() {
            NamedOwner::None
        } else {
            NamedOwner::Other
        }
    }

    /// Fails unless the release may write to this existing object.
    pub fn check_may_write(&self, object: &ObjectRef, metadata: &Metadata, unowned: Unowned) -> Result<(), Error> {
        let why = match self.owned_by(metadata) {
            OwnedBy::Release | OwnedBy::Resource => return Ok(()),
            OwnedBy::ChartLabel | OwnedBy::Nobody if unowned == Unowned::Adopt => return Ok(()),
            OwnedBy::ChartLabel | OwnedBy::Nobody => {
                format!("it lacks Helm's marks for the release {}. Add them, or set {PREFIX}adopt", self.release)
            }
            OwnedBy::Other(owner) => format!("it belongs to {owner}"),
        };
        Err(Error::OwnershipConflict { object: object.to_string(), why })
    }

    /// Whether the release may delete this existing object. `is_allowed` says whether the watch's `policy` covers it.
    pub fn may_delete(
        &self,
        object: &ObjectRef,
        metadata: &Metadata,
        policy: DeletePolicy,
        is_allowed: impl FnOnce() -> bool,
    ) -> bool {
        if policy == DeletePolicy::Leave || is_keep(metadata.annotation(RESOURCE_POLICY)) {
            return false;
        }
        // A CRD from `crds/` never has Helm's annotations. Deleting it would delete every object of its kind.
        let is_crd = object.resource.kind == "CustomResourceDefinition";
        match self.owned_by(metadata) {
            OwnedBy::Release => policy == DeletePolicy::Delete || self.named_owner(metadata) != NamedOwner::Other,
            OwnedBy::Resource => !is_crd,
            OwnedBy::ChartLabel => !is_crd && policy == DeletePolicy::Delete && is_allowed(),
            OwnedBy::Nobody | OwnedBy::Other(_) => false,
        }
    }

    fn owner_reference(&self, others: &[Value]) -> OwnerReference {
        let ObjectRef { resource, name, .. } = &self.owner;
        OwnerReference {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            name: name.clone(),
            uid: self.uid.clone(),
            // An object may have only one controller.
            controller: Some(!others.iter().any(|reference| reference["controller"] == true)),
            block_owner_deletion: Some(true),
        }
    }

    fn is_owner(&self, api_version: &str, kind: &str, name: &str) -> bool {
        self.owner.resource.is(ApiResource::group_of(api_version), kind) && name == self.owner.name
    }

    /// A namespaced owner can own objects only in its own namespace.
    fn is_in_owners_scope(&self, namespace: &str) -> bool {
        !self.owner.resource.namespaced || self.owner.namespace == namespace
    }

    fn owner_name(&self) -> String {
        format!("{}/{}", self.owner.namespace, self.owner.name)
    }

    fn owner_type(&self) -> String {
        format!("{}.{}", self.owner.resource.kind, self.owner.resource.group()).trim_end_matches('.').to_owned()
    }
}
