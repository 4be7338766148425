//! What an object should look like in the cluster: the manifest's, marked, and merged into the live one. No I/O.

use serde_json::Value;

use super::manifest::{Document, Object};
use super::marks::{Marks, Purpose};
use crate::cluster::merge::merge;
use crate::cluster::summary::{RESOURCE_POLICY, is_keep};
use crate::cluster::{ObjectRef, Schema};
use crate::digest::Digest;
use crate::json;
use crate::watches::{Ignored, Watch};

/// An object of the wanted manifest, with what is known of its past.
pub struct Target<'a> {
    pub object: &'a Object,
    /// The same object in each earlier manifest that may have left fields on it.
    pub earlier: Vec<&'a Document>,
    /// Whether the wanted manifest has an autoscaler for it.
    pub is_scaled: bool,
    /// Whether an earlier one had.
    pub was_scaled: bool,
}

impl<'a> Target<'a> {
    pub fn new(object: &'a Object, wanted: &[Object], earlier: &[&'a [Object]]) -> Self {
        let is_scaler = |other: &Object| {
            let ObjectRef { resource, namespace, name, .. } = &object.handle;
            other.document.scales.as_ref().is_some_and(|scaled| (&scaled.0, &scaled.1) == (&resource.kind, name))
                && other.handle.namespace == *namespace
        };
        let before = || earlier.iter().copied().flatten();
        Self {
            object,
            earlier: before().filter(|old| old.handle.id == object.handle.id).map(|old| &old.document).collect(),
            is_scaled: wanted.iter().any(is_scaler),
            was_scaled: before().any(is_scaler),
        }
    }
}

/// Changes whenever the same manifest and live object could give another result.
pub fn terms(watch: &Watch, uid: &str, orphan: bool) -> Digest {
    Digest::of_json(&(watch.chart.name(), uid, orphan, &watch.ignore_differences))
}

pub struct Shaper<'a> {
    pub ignored: &'a [Ignored],
    pub marks: &'a Marks,
}

impl Shaper<'_> {
    /// The object to create.
    pub fn fresh(&self, object: &Object, purpose: Purpose) -> Value {
        let mut tree = self.placed(&object.document, &object.handle, purpose);
        self.marks.stamp(&mut tree, &object.handle, purpose);
        tree
    }

    /// The live object with nothing changed but its marks.
    pub fn marked(&self, object: &Object, live: &Value) -> Value {
        let mut tree = live.clone();
        self.marks.stamp(&mut tree, &object.handle, purpose(&object.document, live));
        tree
    }

    /// The live object with the manifest's merged in. It equals `live` if there is nothing to write.
    pub fn merged(&self, target: &Target, live: &Value, schema: &Schema) -> Value {
        let Object { handle, document } = target.object;
        let new = self.placed(document, handle, Purpose::Ordinary);
        let different = target.earlier.iter().filter(|old| !old.same_text(document));
        let different: Vec<Value> = different.map(|old| self.placed(old, handle, Purpose::Ordinary)).collect();
        let same = target.earlier.iter().any(|old| old.same_text(document)).then_some(&new);
        let old: Vec<&Value> = different.iter().chain(same).collect();
        let mut tree = merge(&old, &new, live, schema);
        self.finish(target, &old, &new, live, &mut tree);
        tree
    }

    /// What replaces the live object under `upgrade-force`: others' fields go, but not what would lose data or fail.
    pub fn forced(&self, target: &Target, live: &Value) -> Value {
        let new = self.placed(&target.object.document, &target.object.handle, Purpose::Ordinary);
        let mut tree = new.clone();
        for pointer in ["/metadata/resourceVersion", "/metadata/finalizers", "/spec/volumeName"] {
            if live.pointer(pointer).is_some() {
                copy(pointer, live, &mut tree);
            }
        }
        self.finish(target, &[&new], &new, live, &mut tree);
        tree
    }

    fn finish(&self, target: &Target, old: &[&Value], new: &Value, live: &Value, tree: &mut Value) {
        let Object { handle, document } = target.object;
        if leaves_replicas(target, old, new, live) {
            copy("/spec/replicas", live, tree);
        }
        let ignored = self.ignored.iter().filter(|rule| {
            rule.covers(handle.resource.group(), &handle.resource.kind, &handle.namespace, &handle.name)
        });
        ignored.flat_map(|rule| &rule.json_pointers).for_each(|pointer| copy(pointer, live, tree));
        let purpose = purpose(document, tree);
        self.marks.stamp(tree, handle, purpose);
    }

    fn placed(&self, document: &Document, handle: &ObjectRef, purpose: Purpose) -> Value {
        let mut tree = document.normalized();
        // A stored manifest may name a version that is no longer served.
        json::map_at(&mut tree, &[]).insert("apiVersion".into(), handle.resource.api_version.as_str().into());
        let metadata = json::map_at(&mut tree, &["metadata"]);
        match handle.namespace.as_str() {
            "" => metadata.remove("namespace"),
            namespace => metadata.insert("namespace".into(), namespace.into()),
        };
        if self.marks.is_within_reach(handle) && !document.keep && purpose != Purpose::Definition {
            metadata.remove("ownerReferences");
        }
        tree
    }
}

/// A keep annotation that somebody added to the live object counts too, or the garbage collector would take it.
pub fn purpose(document: &Document, tree: &Value) -> Purpose {
    let keep = document.keep || is_keep(json::text(&tree["metadata"]["annotations"][RESOURCE_POLICY]));
    if keep { Purpose::Kept } else { Purpose::Ordinary }
}

/// Whether `spec.replicas` is an autoscaler's to set.
fn leaves_replicas(target: &Target, old: &[&Value], new: &Value, live: &Value) -> bool {
    let wanted = &new["spec"]["replicas"];
    let by_autoscaler = json::items(&live["metadata"]["managedFields"]).iter().any(|entry| {
        let manager = json::text(&entry["manager"]);
        let is_autoscaler =
            ["kube-controller-manager", "keda", "autoscal", "hpa"].iter().any(|name| manager.contains(name));
        is_autoscaler && entry["fieldsV1"]["f:spec"].get("f:replicas").is_some()
    });
    if target.is_scaled {
        // Removing the field would drop to one replica until the new autoscaler acts.
        return by_autoscaler || wanted.is_null();
    }
    // An autoscaler from outside the chart may have gone, so a count that the user has just changed is applied.
    by_autoscaler
        && (wanted.is_null() || (!target.was_scaled && old.iter().all(|old| old["spec"]["replicas"] == *wanted)))
}

/// Makes `to` agree with `from` at a JSON pointer, by removal if need be.
fn copy(pointer: &str, from: &Value, to: &mut Value) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    let key = last.replace("~1", "/").replace("~0", "~");
    match (from.pointer(pointer), to.pointer_mut(parent)) {
        (Some(value), Some(Value::Object(fields))) => drop(fields.insert(key, value.clone())),
        (None, Some(Value::Object(fields))) => drop(fields.remove(&key)),
        (Some(value), Some(Value::Array(items))) => {
            if let Some(item) = key.parse().ok().and_then(|at: usize| items.get_mut(at)) {
                *item = value.clone();
            }
        }
        _ => {}
    }
}
