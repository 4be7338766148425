//! The one three-way merge, shared by upgrade, rollback, drift repair and `diff`.
//!
//! What the new manifest sets is set, what only an earlier one set is removed, and the rest of the live object stays.
//! Where the live value is merely the server's spelling of ours it is kept, so an equal result means no write.

mod list;
mod quantity;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::schema::{Schema, Shape};
use crate::json::{self, Object};

/// Fields that the cluster fills in. A manifest that leaves one empty is asking for that.
const FILLED_IN: [&str; 5] = ["caBundle", "clusterIP", "healthCheckNodePort", "nodePort", "volumeName"];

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
    match (new, live) {
        (Value::Object(new), Value::Object(live)) => Value::Object(maps(old, new, live, schema)),
        (Value::Array(new), Value::Array(live)) => Value::Array(list::merge(old, new, live, schema)),
        _ if same_scalar(new, live, schema) => live.clone(),
        _ => without_nulls(new),
    }
}

/// Rewrites an object from a manifest as the server would store it, where that is known and matters to the merge.
pub fn normalize(object: &mut Value) {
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
        let (old, field) = (at(old, key), schema.field(key).unwrap_or(Schema::unknown()));
        let value = match new.get(key) {
            // A template that prints nothing after a key leaves a null. It asks for nothing.
            None | Some(Value::Null) if old.is_empty() => Some(current.clone()),
            None | Some(Value::Null) => subtract(&old, current, field, key),
            Some(wanted) if is_left_to_cluster(key, wanted, live, schema) => Some(current.clone()),
            Some(wanted) => Some(merge(&old, wanted, current, field)),
        };
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    for (key, wanted) in new {
        if !live.contains_key(key) && !wanted.is_null() && !is_dropped_by_server(&at(old, key), key, wanted, schema) {
            merged.insert(key.clone(), without_nulls(wanted));
        }
    }
    if schema.retain_keys && new.keys().any(|key| merged.get(key) != live.get(key)) {
        merged.retain(|key, _| new.get(key).is_some_and(|wanted| !wanted.is_null()));
    }
    merged
}

/// What each earlier manifest set under `key`.
fn at<'a>(old: &[&'a Value], key: &str) -> Vec<&'a Value> {
    old.iter().filter_map(|old| old.get(key)).filter(|value| !value.is_null()).collect()
}

/// What is left of a field that the manifest no longer has. In an open collection others' entries stay; a struct goes
/// whole, since the defaults that would remain of, say, a probe are not valid alone.
fn subtract(old: &[&Value], live: &Value, schema: &Schema, key: &str) -> Option<Value> {
    let is_open = matches!(schema.shape, Shape::Map(_)) || ["metadata", "labels", "annotations"].contains(&key);
    let rest = match live {
        Value::Object(live) if is_open => Value::Object(maps(old, &Object::new(), live, schema)),
        Value::Array(live) => Value::Array(list::merge(old, &[], live, schema)),
        _ => return None,
    };
    (!is_empty(&rest)).then_some(rest)
}

fn is_left_to_cluster(key: &str, wanted: &Value, live: &Object, parent: &Schema) -> bool {
    let unset = is_empty(wanted) || *wanted == 0;
    let is_filled = FILLED_IN.contains(&key) || (key == "rules" && live.contains_key("aggregationRule"));
    unset && is_filled && !matches!(parent.shape, Shape::Map(_))
}

/// Whether a field is missing from the live object because the server did not store it when we last sent it.
fn is_dropped_by_server(old: &[&Value], key: &str, wanted: &Value, parent: &Schema) -> bool {
    let Shape::Struct { built_in: true, .. } = parent.shape else { return false };
    match parent.field(key).map(|field| &field.shape) {
        Some(Shape::Map(_) | Shape::List { .. }) => is_empty(&without_nulls(wanted)),
        Some(_) => {
            old.contains(&wanted)
                && (*wanted == "" || (OMITTED_ZERO.contains(&key) && (*wanted == false || *wanted == 0)))
        }
        None => old.contains(&wanted),
    }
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

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}
