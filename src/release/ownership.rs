//! The labels, annotations and ownerReference that tie an object to its release, and what they allow the release to
//! overwrite or delete. These functions are pure.

#[cfg(test)]
mod tests;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::error::Error;
use crate::cluster::object_cache::{CacheEntry, CachedObject};
use crate::cluster::summary::{
    Completion, Metadata, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY, is_keep, release_key,
};
use crate::cluster::{ApiResource, ObjectRef, Preconditions, is_dns_label, is_dns_subdomain};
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
/// Names the release on a namespace that `createNamespace` made, so that the chart's own Namespace can take that over.
pub const CREATED_FOR: &str = "helm-operator.rs/created-for";
/// Names the release on a hook's object. It stays when `orphan` removes the ownerReference.
const HOOK_RELEASE: &str = "helm-operator.rs/hook-release";
/// Charts name their release in one of these labels. Helm itself puts no mark on a hook.
const INSTANCE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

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
    /// Whether ownerReferences get `blockOwnerDeletion`. OpenShift allows that only to those who may update the custom
    /// resource's finalizers, which a tenant's service account may not.
    pub blocks_owner_deletion: bool,
}

/// Proof that the release may delete an object. Only `Ownership` makes one, and `Objects` deletes nothing without it.
pub struct Deletable<'a> {
    object: &'a ObjectRef,
    /// Makes sure that the server deletes the object that the decision was about.
    preconditions: Preconditions,
}

impl<'a> Deletable<'a> {
    fn at_version(object: &'a ObjectRef, resource_version: String) -> Self {
        Self { object, preconditions: Preconditions { uid: None, resource_version: Some(resource_version) } }
    }

    pub fn into_parts(self) -> (&'a ObjectRef, Preconditions) {
        (self.object, self.preconditions)
    }
}

/// Whose an existing object is, for a hook that has its name.
#[derive(Debug, PartialEq, Eq)]
pub enum HookOwner {
    /// It is an earlier hook, or an object, of this release.
    Us,
    /// It is a hook of another release, in words.
    AnotherRelease(String),
    /// It is no hook, and not ours. The text says why.
    Foreign(String),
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
    /// It lacks those, but is one of our hooks or names our custom resource, as what the Go operator recreates does.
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
        storage::owner_id_of(&self.owner)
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
        if role == ObjectRole::Hook {
            set("annotations", HOOK_RELEASE, &self.hook_mark(&self.release.namespace));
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
        if object.label("owner") == "helm" && object.name.starts_with("sh.helm.release.") {
            return OwnedBy::Other(format!("the records of the release {}", object.label("name")));
        }
        let release_namespace = object.annotation(RELEASE_NAMESPACE);
        let release_name = object.annotation(RELEASE_NAME);
        let names_our_release = release_namespace == self.release.namespace && release_name == self.release.name;
        if names_our_release && object.label(MANAGED_BY) == "Helm" {
            return OwnedBy::Release;
        }
        if !names_our_release && !release_namespace.is_empty() && !release_name.is_empty() {
            return OwnedBy::Other(format!("the release {release_namespace}/{release_name}"));
        }
        let hook_release = if is_hook(object) { object.annotation(HOOK_RELEASE) } else { "" };
        match self.named_owner(object) {
            NamedOwner::OurResource => OwnedBy::Resource,
            _ if hook_release == self.hook_mark(&self.release.namespace) => OwnedBy::Resource,
            // Helm does not accept its annotations without its label either.
            _ if names_our_release => OwnedBy::Nobody,
            NamedOwner::Other if !object.annotation(OWNER).is_empty() => {
                OwnedBy::Other(format!("{} {}", object.annotation(OWNER_TYPE), object.annotation(OWNER)))
            }
            NamedOwner::Other
                if is_hook(object)
                    && let Some(owner) = object.owner_references.first() =>
            {
                OwnedBy::Other(format!("{} {}", owner.kind, owner.name))
            }
            _ if !hook_release.is_empty() => OwnedBy::Other(format!("the release {hook_release}")),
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

    /// `hook` is our own hook that has the object's name.
    pub fn hook_owner(&self, object: &Metadata, hook: &Document) -> HookOwner {
        // A chart may add to the release's name in the label, so the label of our own hook counts too.
        let other_instance = |label: &str| {
            let instance = object.label(label);
            let is_ours =
                instance == self.release.name || hook.raw().at(&["metadata", "labels", label]).text() == instance;
            (!instance.is_empty() && !is_ours).then_some(instance)
        };
        match self.owned_by(object) {
            OwnedBy::Release | OwnedBy::Resource => HookOwner::Us,
            OwnedBy::Other(owner) if is_hook(object) => HookOwner::AnotherRelease(owner),
            OwnedBy::Other(owner) => HookOwner::Foreign(format!("it belongs to {owner}")),
            OwnedBy::ChartLabel | OwnedBy::Nobody if is_hook(object) => {
                match INSTANCE_LABELS.into_iter().find_map(other_instance) {
                    Some(other) => HookOwner::AnotherRelease(format!("the release {other}")),
                    None => HookOwner::Us,
                }
            }
            OwnedBy::ChartLabel | OwnedBy::Nobody => {
                HookOwner::Foreign(format!("it lacks the marks of the release {}", self.release))
            }
        }
    }

    /// The annotations that make an object ours, if it is the copy of one that this release has in `source_namespace`.
    pub fn annotations_for_copy(&self, object: &Metadata, source_namespace: &str) -> json::Object {
        let mut annotations = json::Object::new();
        if object.annotation(RELEASE_NAMESPACE) == source_namespace
            && object.annotation(RELEASE_NAME) == self.release.name
        {
            annotations.insert(RELEASE_NAMESPACE.into(), self.release.namespace.as_str().into());
        }
        if object.annotation(OWNER) == format!("{source_namespace}/{}", self.owner.name)
            && object.annotation(OWNER_TYPE) == self.owner_type()
        {
            annotations.insert(OWNER.into(), self.owner_name().into());
        }
        if object.annotation(HOOK_RELEASE) == self.hook_mark(source_namespace) {
            annotations.insert(HOOK_RELEASE.into(), self.hook_mark(&self.release.namespace).into());
        }
        annotations
    }

    /// Fails unless the release may write to this existing object.
    pub fn check_may_write(&self, object: &ObjectRef, metadata: &Metadata, unowned: Unowned) -> Result<(), Error> {
        let why = match self.owned_by(metadata) {
            OwnedBy::Release | OwnedBy::Resource => return Ok(()),
            OwnedBy::ChartLabel | OwnedBy::Nobody if unowned == Unowned::Adopt => return Ok(()),
            OwnedBy::Nobody if metadata.annotation(CREATED_FOR) == self.release.to_string() => return Ok(()),
            OwnedBy::ChartLabel | OwnedBy::Nobody => {
                format!("it lacks Helm's marks for the release {}. Add them, or set {PREFIX}adopt", self.release)
            }
            OwnedBy::Other(owner) => format!("it belongs to {owner}. Give one of the two another name, or delete it"),
        };
        Err(Error::OwnershipConflict { object: object.to_string(), why })
    }

    /// `Some` if the release may delete this existing object. `is_allowed` says whether the watch's `policy` covers it.
    pub fn may_delete<'o>(
        &self,
        object: &'o ObjectRef,
        metadata: &Metadata,
        policy: DeletePolicy,
        is_allowed: impl FnOnce() -> bool,
    ) -> Option<Deletable<'o>> {
        if policy == DeletePolicy::Leave || is_keep(metadata.annotation(RESOURCE_POLICY)) {
            return None;
        }
        // A CRD from `crds/` never has Helm's annotations. Deleting it would delete every object of its kind.
        let is_crd = object.resource.kind == "CustomResourceDefinition";
        let is_ours = match self.owned_by(metadata) {
            OwnedBy::Release => policy == DeletePolicy::Delete || self.named_owner(metadata) != NamedOwner::Other,
            OwnedBy::Resource => !is_crd,
            OwnedBy::ChartLabel => !is_crd && policy == DeletePolicy::Delete && is_allowed(),
            OwnedBy::Nobody | OwnedBy::Other(_) => false,
        };
        is_ours.then(|| Deletable::at_version(object, metadata.resource_version.clone()))
    }

    /// `Some` if the cache shows that the object is this release's and is not to be kept.
    pub fn may_delete_cached<'o>(&self, object: &'o ObjectRef, cached: &CacheEntry) -> Option<Deletable<'o>> {
        let CachedObject::Present(summary) = &cached.object else { return None };
        let is_ours = summary.release == release_key(&self.release.namespace, &self.release.name);
        (is_ours && !summary.keep && cached.resource_version > 0)
            .then(|| Deletable::at_version(object, cached.resource_version.to_string()))
    }

    /// `Some` if a hook may delete this object. Of another release's, that is only a Job or a Pod that has ended: it holds
    /// no data, and two releases of a chart could otherwise never share a namespace.
    pub fn may_delete_for_hook<'o>(
        &self,
        hook: &'o Object,
        metadata: &Metadata,
        completion: Completion,
    ) -> Option<Deletable<'o>> {
        let is_allowed = match self.hook_owner(metadata, &hook.document) {
            HookOwner::Us => true,
            HookOwner::AnotherRelease(_) => completion.has_ended(),
            HookOwner::Foreign(_) => false,
        };
        // The version is left out, because a running Job's changes all the time.
        let preconditions = Preconditions { uid: Some(metadata.uid.clone()), resource_version: None };
        is_allowed.then_some(Deletable { object: &hook.reference, preconditions })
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
            block_owner_deletion: self.blocks_owner_deletion.then_some(true),
        }
    }

    fn is_owner(&self, api_version: &str, kind: &str, name: &str) -> bool {
        self.owner.resource.is(ApiResource::group_of(api_version), kind) && name == self.owner.name
    }

    /// A namespaced owner can own objects only in its own namespace.
    fn is_in_owners_scope(&self, namespace: &str) -> bool {
        !self.owner.resource.namespaced || self.owner.namespace == namespace
    }

    fn hook_mark(&self, namespace: &str) -> String {
        format!("{namespace}/{}", self.release.name)
    }

    fn owner_name(&self) -> String {
        format!("{}/{}", self.owner.namespace, self.owner.name)
    }

    fn owner_type(&self) -> String {
        format!("{}.{}", self.owner.resource.kind, self.owner.resource.group()).trim_end_matches('.').to_owned()
    }
}

fn is_hook(object: &Metadata) -> bool {
    !object.annotation("helm.sh/hook").is_empty()
}

/// The release whose hook created the object.
pub fn hook_release(object: &Metadata) -> Option<Location> {
    let (namespace, name) = object.annotation(HOOK_RELEASE).split_once('/')?;
    let is_valid = is_dns_label(namespace) && is_dns_subdomain(name);
    is_valid.then(|| Location { cluster: None, namespace: namespace.into(), name: name.into() })
}

/// The other release that has left this object behind: as `keep` asked, or because it was not pruned.
///
/// Helm's annotations alone would not do. Flux stores a release's records in another namespace than the one that they
/// name, so its objects would all look left behind.
pub fn left_behind_by(object: &Metadata) -> Option<Location> {
    let [namespace, name] = [RELEASE_NAMESPACE, RELEASE_NAME].map(|key| object.annotation(key).to_owned());
    let was_left = is_keep(object.annotation(RESOURCE_POLICY)) || !object.label(CHART_LABEL).is_empty();
    let is_named = is_dns_label(&namespace) && is_dns_subdomain(&name);
    (was_left && is_named && object.owner_references.is_empty()).then_some(Location { cluster: None, namespace, name })
}
