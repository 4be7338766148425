//! A schema for one object, for when the server gives no OpenAPI. The object's `managedFields` show which of its lists
//! have keys, and without those the merge would drop the items that other controllers have added.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Identity, Schema, Shape};
use crate::cluster::ApiResource;
use crate::json;

/// What one manager owns under one field, in the `FieldsV1` format.
#[derive(Clone, Copy)]
struct Owned<'a> {
    manager: &'a str,
    fields: &'a Value,
}

/// Where in the object a field is.
#[derive(Clone, Copy)]
struct Place<'a> {
    group: &'a str,
    name: &'a str,
    is_in_list: bool,
    is_in_metadata: bool,
}

pub fn from_managed_fields(live: &Value) -> Schema {
    let entries = json::items(&live["metadata"]["managedFields"]).iter();
    let owned: Vec<_> =
        entries.map(|entry| Owned { manager: json::text(&entry["manager"]), fields: &entry["fieldsV1"] }).collect();
    let group = ApiResource::group_of(json::text(&live["apiVersion"]));
    infer(&owned, Place { group, name: "", is_in_list: false, is_in_metadata: false })
}

fn infer(owned: &[Owned], place: Place) -> Schema {
    let mut fields = BTreeMap::<&str, Vec<Owned>>::new();
    if place.name.is_empty() {
        fields.insert("metadata", Vec::new());
    }
    let mut items = Vec::new();
    let mut identity = None;
    for parent in owned {
        for (key, inner) in parent.fields.as_object().into_iter().flatten() {
            let child = Owned { fields: inner, ..*parent };
            match key.split_once(':') {
                Some(("f", name)) => fields.entry(name).or_default().push(child),
                Some(("k", keys)) => {
                    identity = identity.or_else(|| identity_of(keys));
                    items.push(child);
                }
                Some(("v", _)) => identity = Some(Identity::Value),
                _ => {}
            }
        }
    }
    let shape = match identity {
        Some(identity) => Shape::List { item: Arc::new(infer(&items, Place { is_in_list: true, ..place })), identity },
        None => {
            let infer_field = |(name, owned): (&str, Vec<Owned>)| {
                let is_in_metadata = place.is_in_metadata || name == "metadata";
                (name.into(), Arc::new(infer(&owned, Place { name, is_in_metadata, ..place })))
            };
            Shape::Struct { fields: fields.into_iter().map(infer_field).collect(), built_in: false }
        }
    };
    let is_custom = place.group.contains('.') && !place.group.ends_with(".k8s.io") && !place.is_in_metadata;
    Schema {
        shape,
        retain_keys: place.group == "apps" && matches!(place.name, "strategy" | "updateStrategy"),
        nullable: is_custom,
        preserves_unknown: is_custom,
        // All items of a list share one schema, so there the managers of one item would count for the others too.
        is_shared: !place.is_in_list && owned.windows(2).any(|pair| pair[0].manager != pair[1].manager),
    }
}

/// `keys` is the key of one item, such as `{"containerPort":80,"protocol":"TCP"}`.
fn identity_of(keys: &str) -> Option<Identity> {
    let with_default = |name: String| {
        let default = if name == "protocol" { "TCP".into() } else { Value::Null };
        (name, default)
    };
    let keys: json::Object = serde_json::from_str(keys).ok()?;
    Some(Identity::Keys(keys.into_iter().map(|(name, _)| with_default(name)).collect()))
}
