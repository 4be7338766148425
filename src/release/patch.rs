//! Builds the object to write: the manifest's, merged into the live one, with ownership metadata. These functions are pure.

mod replicas;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::indexed::IndexedObjects;
use super::ownership::{ObjectRole, Ownership};
use crate::cluster::merge::{keep_cluster_fields, merge};
use crate::cluster::{ObjectRef, Schema};
use crate::digest::Digest;
use crate::json;
use crate::manifest::{Document, Object};
use crate::watches::{IgnoreRule, Settings, Watch};
use replicas::autoscaler_owns_replicas;

/// An object of the wanted manifest, with what the three-way merge needs to know about earlier manifests.
#[derive(Clone)]
pub struct MergeInput {
    pub object: Object,
    /// The same object in each earlier manifest that may have left fields on it.
    earlier: Vec<Document>,
    /// Its autoscaler in the wanted manifest.
    autoscaler: Option<Document>,
    /// Whether an earlier manifest had one.
    was_autoscaled: bool,
}

impl MergeInput {
    /// `wanted` is the manifest that `object` is in.
    pub fn new<'a>(
        object: &Object,
        wanted: &IndexedObjects,
        mut earlier: impl Iterator<Item = &'a IndexedObjects> + Clone,
    ) -> Self {
        Self {
            object: object.clone(),
            earlier: earlier.clone().filter_map(|old| old.by_id(object.id())).map(|old| old.document.clone()).collect(),
            autoscaler: wanted.autoscaler_of(&object.reference).map(|autoscaler| autoscaler.document.clone()),
            was_autoscaled: earlier.any(|old| old.autoscaler_of(&object.reference).is_some()),
        }
    }

    /// For an object of the deployed manifest, which is applied again to correct drift.
    pub fn unchanged(object: &Object, deployed: &IndexedObjects) -> Self {
        Self::new(object, deployed, std::iter::once(deployed))
    }

    /// The memory that a merge takes, if the live object's tree takes `live`: a tree of each input, and one of the result.
    pub fn memory_to_merge(&self, live: usize) -> usize {
        let document = &self.object.document;
        let earlier = self.earlier.iter().filter(|old| !old.has_same_text(document)).map(Document::tree_size);
        live + document.tree_size() + earlier.sum::<usize>() + live.max(document.tree_size())
    }

    pub fn gains_or_loses_autoscaler(&self) -> bool {
        self.autoscaler.is_some() != self.was_autoscaled
    }
}

/// A digest of everything, besides the manifest and the live object, that `ObjectBuilder` depends on. Records store it.
pub fn drift_config_digest(watch: &Watch, uid: &str, settings: &Settings) -> Digest {
    Digest::of_json(&(watch.chart.name(), uid, settings.orphan, &watch.ignore_differences))
}

pub struct ObjectBuilder<'a> {
    pub ignore_differences: &'a [IgnoreRule],
    pub ownership: &'a Ownership,
}

impl ObjectBuilder<'_> {
    /// The object to create.
    pub fn created(&self, object: &Object, role: ObjectRole) -> Value {
        let mut tree = self.normalized(&object.document, &object.reference, role);
        self.ownership.apply(&mut tree, &object.reference, role);
        tree
    }

    /// The live object, with nothing changed but its ownership metadata.
    pub fn with_ownership(&self, object: &Object, live: &Value) -> Value {
        let mut tree = live.clone();
        self.ownership.apply(&mut tree, &object.reference, ObjectRole::of(&object.document));
        tree
    }

    /// The live object with the manifest merged in. It equals `live` if there is nothing to write.
    pub fn merged(&self, input: &MergeInput, live: &Value, schema: &Schema) -> Value {
        self.updated(input, live, |old, new| merge(old, new, live, schema))
    }

    /// The object that replaces the live one under `upgrade-force`. Fields that others set are dropped, except the
    /// finalizers and those that the cluster owns.
    pub fn replacement(&self, input: &MergeInput, live: &Value) -> Value {
        self.updated(input, live, |old, new| {
            let mut tree = new.clone();
            keep_cluster_fields(old, new, live, &mut tree);
            for pointer in ["/metadata/resourceVersion", "/metadata/finalizers"] {
                if live.pointer(pointer).is_some() {
                    copy_field(pointer, live, &mut tree);
                }
            }
            tree
        })
    }

    /// What a merge and a replacement share. `build` gets the object in the earlier manifests and in the wanted one.
    fn updated(&self, input: &MergeInput, live: &Value, build: impl FnOnce(&[&Value], &Value) -> Value) -> Value {
        let Object { reference, document } = &input.object;
        let new = self.normalized(document, reference, ObjectRole::Ordinary);
        // An earlier document with the same text is not parsed again.
        let different = input.earlier.iter().filter(|old| !old.has_same_text(document));
        let different: Vec<Value> =
            different.map(|old| self.normalized(old, reference, ObjectRole::Ordinary)).collect();
        let mut old: Vec<&Value> = different.iter().collect();
        if old.len() < input.earlier.len() {
            old.push(&new);
        }
        let mut tree = build(&old, &new);
        if autoscaler_owns_replicas(input, &old, &new, live) {
            copy_field("/spec/replicas", live, &mut tree);
        }
        self.finish(&input.object, live, tree)
    }

    /// Restores the fields that `ignoreDifferences` names, and adds the ownership metadata.
    fn finish(&self, object: &Object, live: &Value, mut tree: Value) -> Value {
        let ObjectRef { resource, namespace, name, .. } = &object.reference;
        let rules = self
            .ignore_differences
            .iter()
            .filter(|rule| rule.covers(resource.group(), &resource.kind, namespace, name));
        for pointer in rules.flat_map(|rule| &rule.json_pointers) {
            copy_field(pointer, live, &mut tree);
        }
        self.ownership.apply(&mut tree, &object.reference, ObjectRole::of(&object.document));
        tree
    }

    /// The document, with the API version and the namespace that it is sent to.
    fn normalized(&self, document: &Document, reference: &ObjectRef, role: ObjectRole) -> Value {
        let mut tree = document.normalized();
        // A stored manifest may name a version that is no longer served.
        json::map_at(&mut tree, &[]).insert("apiVersion".into(), reference.resource.api_version.as_str().into());
        let metadata = json::map_at(&mut tree, &["metadata"]);
        if reference.resource.namespaced {
            metadata.insert("namespace".into(), reference.namespace.as_str().into());
        } else {
            metadata.remove("namespace");
        }
        // Our ownerReference replaces any that the chart sets, as the Go operator's does.
        if self.ownership.can_own(reference) && !document.keep && role != ObjectRole::Crd {
            metadata.remove("ownerReferences");
        }
        tree
    }
}

/// The live CRD with one from `crds/` merged in. Releases share a CRD, so its ownership metadata stays as it is.
pub fn upgraded_crd(crd: &Document, live: &Value, schema: &Schema) -> Value {
    let wanted = crd.normalized();
    let mut merged = merge(&[], &wanted, live, schema);
    // No earlier text is known, so a merge could not remove a field from a schema. The versions are replaced whole.
    if let Some(versions) = wanted.pointer("/spec/versions") {
        json::map_at(&mut merged, &["spec"]).insert("versions".into(), versions.clone());
        keep_cluster_fields(&[], &wanted, live, &mut merged);
    }
    merged
}

/// Makes `to` equal to `from` at a JSON pointer. If `from` has no such field, it is removed from `to`.
fn copy_field(pointer: &str, from: &Value, to: &mut Value) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    let key = last.replace("~1", "/").replace("~0", "~");
    match (from.pointer(pointer), to.pointer_mut(parent)) {
        (Some(value), Some(Value::Object(fields))) => {
            fields.insert(key, value.clone());
        }
        (None, Some(Value::Object(fields))) => {
            fields.remove(&key);
        }
        (Some(value), Some(Value::Array(items))) => {
            if let Some(item) = key.parse().ok().and_then(|at: usize| items.get_mut(at)) {
                *item = value.clone();
            }
        }
        _ => {}
    }
}
