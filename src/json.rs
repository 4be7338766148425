//! Small operations on JSON trees that the other modules share.

mod raw;
mod shape;

use serde::Serialize;
use serde_json::{Map, Value};

pub use raw::Raw;
pub use shape::{Shape, struct_size, tree_size};

/// serde_json builds no tree that is nested more deeply.
pub const MAX_DEPTH: usize = 127;

pub type Object = Map<String, Value>;

pub fn bytes(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("our types have string keys and no failing serialiser")
}

pub fn string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys and no failing serialiser")
}

pub fn tree(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("our types have string keys and no failing serialiser")
}

/// The string in `value`, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The list in `value`, or an empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The map at `path`, which is made where it is missing or holds something else.
pub fn map_at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Object {
    if !value.is_object() {
        *value = Value::Object(Object::new());
    }
    let map = value.as_object_mut().expect("just made a map");
    match path.split_first() {
        Some((key, rest)) => map_at(map.entry(*key).or_insert(Value::Null), rest),
        None => map,
    }
}

/// The JSON merge patch (RFC 7386) that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter_map(|(key, value)| match from.get(key) {
        Some(old) if old == value => None,
        Some(old) => Some((key.clone(), merge_patch(old, value))),
        None => Some((key.clone(), value.clone())),
    });
    Value::Object(removed.chain(changed).collect())
}

/// Whether `to` has a null that the merge patch from `from` cannot deliver. The server takes a null in a patch for a
/// removal, even inside a list.
pub fn merge_patch_loses_null(from: &Value, to: &Value) -> bool {
    match to {
        _ if from == to => false,
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            if value.is_null() { from.get(key) != Some(value) } else { merge_patch_loses_null(&from[key], value) }
        }),
        // A changed list is sent whole.
        Value::Array(items) => items.iter().any(|item| merge_patch_loses_null(&Value::Null, item)),
        _ => false,
    }
}

/// Writes a float such as `1.00068e+09` as an integer, as Go's JSON encoder does for Helm and kubectl. A template prints
/// a large number from values.yaml in that form, and the server refuses it for an integer field.
pub fn whole_floats_to_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            // Like Go, `to_string` pads the shortest digits with zeros. A cast would give other digits above 2^53.
            if let Some(integer) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                *value = integer.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(fields) => fields.values_mut().for_each(whole_floats_to_integers),
        _ => {}
    }
}

/// Removes the keys whose values are null, at any depth.
pub fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        _ => {}
    }
}

/// The first few places where two versions of an object differ. It names fields and never their values.
pub fn differences(from: &Value, to: &Value) -> String {
    fn collect(patch: &Value, path: &str, found: &mut Vec<String>) {
        match patch.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => fields.iter().for_each(|(name, inner)| collect(inner, &format!("{path}/{name}"), found)),
            None => found.push(path.into()),
        }
    }
    let mut found = Vec::new();
    collect(&merge_patch(from, to), "", &mut found);
    let bookkeeping = ["/metadata/managedFields", "/metadata/resourceVersion", "/metadata/generation"];
    found.retain(|path| !bookkeeping.contains(&path.as_str()));
    found.truncate(3);
    found.join(", ")
}

/// Lays `over` on `base`: maps merge key by key, and anything else is replaced whole.
pub fn overlay(base: &mut Object, over: &Object) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => overlay(base, over),
            _ => {
                base.insert(key.clone(), value.clone());
            }
        }
    }
}

/// Calls `visit` with every string in the tree, keys aside.
pub fn each_string<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| each_string(item, visit)),
        Value::Object(map) => map.values().for_each(|item| each_string(item, visit)),
        _ => {}
    }
}

/// Cuts `text` to at most `limit` bytes, and marks the cut with `...`.
pub fn shorten(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push_str("...");
        text.shrink_to_fit();
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_whole_float_becomes_the_integer_that_go_prints() {
        let cases = [
            (1.00068e+09, json!(1_000_680_000)),
            (-2.0, json!(-2)),
            (1.2345678901234568e18, json!(1_234_567_890_123_456_800_i64)),
            (0.5, json!(0.5)),
            (1e19, json!(1e19)),
        ];
        for (float, expected) in cases {
            let mut tree = json!({"list": [float], "text": "1.0"});
            whole_floats_to_integers(&mut tree);
            assert_eq!(tree, json!({"list": [expected], "text": "1.0"}));
        }
    }

    #[test]
    fn a_merge_patch_loses_the_nulls_that_it_holds() {
        let cases = [
            (json!({"a": null, "b": 1}), json!({"a": null, "b": 2}), false),
            (json!({"a": 1}), json!({}), false),
            (json!({"a": 1}), json!({"a": null}), true),
            (json!({}), json!({"a": {"b": null}}), true),
            (json!({"a": [{"b": null}], "c": 1}), json!({"a": [{"b": null}]}), false),
            (json!({"a": [{"b": null}]}), json!({"a": [{"b": null}, 1]}), true),
        ];
        for (from, to, expected) in cases {
            assert_eq!(merge_patch_loses_null(&from, &to), expected, "{from} to {to}");
        }
    }

    #[test]
    fn a_merge_patch_holds_only_what_differs() {
        let from = json!({"same": 1, "gone": 2, "map": {"same": 1, "list": [1]}});
        let to = json!({"same": 1, "new": 3, "map": {"same": 1, "list": [1, 2]}});
        assert_eq!(merge_patch(&from, &to), json!({"gone": null, "new": 3, "map": {"list": [1, 2]}}));
    }
}
