//! The one three-way merge, shared by upgrade, rollback, drift repair and `diff`.
//!
//! What the new manifest sets is set, what only an earlier one set is removed, and the rest of the live object stays.
//! Where the live value is merely the server's spelling of ours it is kept, so an equal result means no write.

mod cluster_fields;
mod list;
pub mod quantity;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

pub use cluster_fields::keep_cluster_fields;

use super::schema::{self, Schema, Shape};
use crate::json::{self, Object};

/// Fields that the server leaves out when they are `false` or `0`. For others that is a value, and OpenAPI doesn't say which.
const OMITTED_ZERO: [&str; 13] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "paused",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
];

/// `old` holds this object in every earlier manifest that may have left fields on it.
pub fn merge(old: &[&Value], new: &Value, live: &Value, schema: &Schema) -> Value {
    let inferred = (!schema.is_known()).then(|| schema::from_managed_fields(live));
    let mut merged = merge_values(old, new, live, inferred.as_ref().unwrap_or(schema));
    keep_cluster_fields(old, new, live, &mut merged);
    merged
}

fn merge_values(old: &[&Value], new: &Value, live: &Value, schema: &Schema) -> Value {
    match (new, live) {
        (Value::Object(new), Value::Object(live)) => Value::Object(maps(old, new, live, schema)),
        (Value::Array(new), Value::Array(live)) => Value::Array(list::merge(old, new, live, schema)),
        _ if same_scalar(new, live, schema) => live.clone(),
        _ => as_stored(new, schema),
    }
}

/// Rewrites an object from a manifest as the server would store it, where that is known and matters to the merge.
pub fn normalize(object: &mut Value) {
    json::whole_floats_to_integers(object);
    let is_secret = object["kind"] == "Secret" && object["apiVersion"] == "v1";
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    // Anything but text is left for the server to refuse.
    let all_text =
        |data: &Value| data.as_object().is_some_and(|data| data.values().all(|v| v.is_string() || v.is_null()));
    if is_secret
        && fields.get("stringData").is_some_and(all_text)
        && let Some(Value::Object(plain)) = fields.remove("stringData")
    {
        let encoded = plain.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(json::text(&text)).into()));
        json::map_at(object, &["data"]).extend(encoded);
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        for servers in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"] {
            metadata.remove(servers);
        }
    }
}

fn maps(old: &[&Value], new: &Object, live: &Object, schema: &Schema) -> Object {
    let mut merged = Object::new();
    for (key, current) in live {
        let value = match new.get(key) {
            None => merge_unset(old, key, current, schema.child(key)),
            // A template that prints nothing after a key leaves a null. It asks for nothing, unless the server stores it.
            Some(Value::Null) => {
                let field = schema.child(key);
                merge_unset(old, key, current, field).or(field.nullable.then_some(Value::Null))
            }
            Some(wanted) if is_left_to_cluster(key, wanted, schema) => Some(current.clone()),
            // The server shows some empty lists as null, such as a Role's `rules`.
            Some(wanted) if current.is_null() && is_dropped_by_server(&at(old, key), key, wanted, schema) => {
                Some(Value::Null)
            }
            Some(wanted) => Some(merge_values(&at(old, key), wanted, current, schema.child(key))),
        };
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    for (key, wanted) in new.iter().filter(|(key, _)| !live.contains_key(*key)) {
        let is_added = match wanted {
            // A controller that updates its resource often drops nulls, so one that was sent before is not put back.
            Value::Null => schema.child(key).nullable && (old.is_empty() || !old.iter().all(|old| has_null(old, key))),
            _ => !is_dropped_by_server(&at(old, key), key, wanted, schema),
        };
        if is_added {
            merged.insert(key.clone(), as_stored(wanted, schema.child(key)));
        }
    }
    if schema.retain_keys && new.keys().any(|key| merged.get(key) != live.get(key)) {
        merged.retain(|key, _| new.get(key).is_some_and(|wanted| !wanted.is_null()));
    }
    merged
}

/// What stays of a live field that the manifest gives no value. `old` holds the field's parent in the earlier manifests.
fn merge_unset(old: &[&Value], key: &str, live: &Value, schema: &Schema) -> Option<Value> {
    let earlier = at(old, key);
    match live {
        Value::Null if schema.nullable && old.iter().any(|old| has_null(old, key)) => None,
        Value::Null => Some(Value::Null),
        _ if earlier.is_empty() => Some(live.clone()),
        _ => subtract(&earlier, live, schema, key),
    }
}

fn has_null(parent: &Value, key: &str) -> bool {
    parent.get(key).is_some_and(Value::is_null)
}

/// What each earlier manifest set under `key`.
fn at<'a>(old: &[&'a Value], key: &str) -> Vec<&'a Value> {
    old.iter().filter_map(|old| old.get(key)).filter(|value| !value.is_null()).collect()
}

/// What is left of a field that the manifest no longer has. In an open collection others' entries stay; a struct goes
/// whole, since the defaults that would remain of, say, a probe are not valid alone.
fn subtract(old: &[&Value], live: &Value, schema: &Schema, key: &str) -> Option<Value> {
    let is_open = matches!(schema.shape, Shape::Map(_))
        || schema.is_shared
        || ["metadata", "labels", "annotations"].contains(&key);
    let rest = match live {
        Value::Object(live) if is_open => Value::Object(maps(old, &Object::new(), live, schema)),
        Value::Array(live) => Value::Array(list::merge(old, &[], live, schema)),
        _ => return None,
    };
    (!is_empty(&rest)).then_some(rest)
}

fn is_left_to_cluster(key: &str, wanted: &Value, parent: &Schema) -> bool {
    is_unset(wanted) && cluster_fields::FILLED_IN_ANYWHERE.contains(&key) && !matches!(parent.shape, Shape::Map(_))
}

/// Whether a field is missing from the live object because the server did not store it when we last sent it.
fn is_dropped_by_server(old: &[&Value], key: &str, wanted: &Value, parent: &Schema) -> bool {
    let Shape::Struct { built_in: true, .. } = parent.shape else { return false };
    match parent.field(key).map(|field| &field.shape) {
        Some(Shape::Map(_) | Shape::List { .. }) => is_empty(&as_stored(wanted, parent.child(key))),
        Some(_) => {
            old.contains(&wanted)
                && (*wanted == "" || (OMITTED_ZERO.contains(&key) && (*wanted == false || *wanted == 0)))
        }
        None => old.contains(&wanted),
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || is_empty(value) || *value == 0
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

fn same_scalar(new: &Value, live: &Value, schema: &Schema) -> bool {
    match (new, live) {
        _ if new == live => true,
        _ if matches!(schema.shape, Shape::Quantity) => quantity::same(new, live),
        (Value::Number(new), Value::Number(live)) => (new.is_f64() || live.is_f64()) && new.as_f64() == live.as_f64(),
        _ => false,
    }
}

/// The value without the nulls that the server would drop.
fn as_stored(value: &Value, schema: &Schema) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, value)| !value.is_null() || schema.child(key).nullable)
            .map(|(key, value)| (key.clone(), as_stored(value, schema.child(key))))
            .collect(),
        Value::Array(items) => items.iter().map(|item| as_stored(item, schema.item())).collect(),
        _ => value.clone(),
    }
}
