//! What the API server does with a CRD's schema before it validates: it finds unknown fields, and applies defaults.

use serde_json::{Value, json};

use super::{ApiViolation, ValuePath};
use crate::json;
use crate::openapi::{KEEPS_UNKNOWN, of_field};
use crate::watches::invalid::Invalid;

/// A message names this many fields at most.
pub const MAX_NAMED: usize = 20;

/// The author's schema, with a property for each exposed value that it does not describe.
pub fn with_exposed(
    own: &Value,
    exposed: &[ValuePath],
    of_value: impl Fn(&ValuePath) -> Value,
) -> Result<Value, Invalid> {
    let mut root = own.clone();
    for path in exposed {
        let mut schema = &mut root;
        for (depth, key) in path.keys().iter().enumerate() {
            if schema["type"] != "object" || schema.get("additionalProperties").is_some() {
                return Err(Invalid::new(format!(
                    "{path} is below a field that the schema does not give `properties`"
                )));
            }
            let is_last = depth + 1 == path.keys().len();
            let new = || if is_last { of_value(path) } else { json!({"type": "object"}) };
            schema = json::map_at(schema, &["properties"]).entry(key).or_insert_with(new);
        }
    }
    Ok(root)
}

/// The fields that may be set: those of a schema, and the exposed values.
pub struct Closed<'a> {
    pub schema: &'a Value,
    pub exposed: &'a [ValuePath],
}

impl Closed<'_> {
    /// Fails if `value` has any other field.
    pub fn refuse(&self, value: &Value, source_name: &'static str) -> Result<(), ApiViolation> {
        let mut fields = Vec::new();
        self.find_unknown(self.schema, value, &mut Vec::new(), &mut fields);
        if fields.is_empty() {
            return Ok(());
        }
        let is_parent = |key: &&String| self.exposed.iter().any(|path| path.keys()[0] == **key);
        let own = self.schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
        let known = own.filter(|key| !is_parent(key)).cloned().chain(self.exposed.iter().map(ToString::to_string));
        let known = json::shorten(known.collect::<Vec<_>>().join(", "), 1000);
        let known = if known.is_empty() { "fields that cannot be set there".into() } else { known };
        Err(ApiViolation::Unknown { source_name, fields, known })
    }

    fn find_unknown(&self, schema: &Value, value: &Value, at: &mut Vec<String>, found: &mut Vec<String>) {
        let is_exposed = self.exposed.iter().any(|path| path.keys() == &at[..]);
        let is_parent = !is_exposed && self.exposed.iter().any(|path| path.keys().starts_with(at));
        if found.len() >= MAX_NAMED || (is_exposed && schema.is_null()) {
            return;
        }
        let is_unknown = schema.is_null() && !is_parent && !at.is_empty();
        let fields = value.as_object().filter(|fields| !(is_unknown && fields.is_empty()));
        // Anything but a map in the place of a parent would replace the values beside the exposed ones.
        if fields.is_none() && (is_unknown || is_parent) {
            return found.push(json::shorten(at.join("."), 200));
        }
        for (key, value) in fields.into_iter().flatten() {
            let inner = of_field(schema, key);
            if inner.is_some_and(Value::is_object) || (inner.is_none() && schema[KEEPS_UNKNOWN] != true) {
                at.push(key.clone());
                self.find_unknown(inner.unwrap_or(&Value::Null), value, at, found);
                at.pop();
            }
        }
        for (index, item) in json::items(value).iter().enumerate().filter(|_| schema["items"].is_object()) {
            at.push(index.to_string());
            self.find_unknown(&schema["items"], item, at, found);
            at.pop();
        }
    }
}

/// Drops each null that the schema does not allow, and fills in the defaults.
pub fn apply_defaults(schema: &Value, value: &mut Value) {
    if let Value::Object(fields) = value {
        let allows_null = |key: &str| of_field(schema, key).is_none_or(|it| !it.is_object() || it["nullable"] == true);
        fields.retain(|key, value| !value.is_null() || allows_null(key));
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            if let Some(default) = property.get("default") {
                fields.entry(key).or_insert_with(|| default.clone());
            }
        }
    }
    for_each_child(schema, value, apply_defaults);
}

/// Makes each number an integer or a float as its schema says, because CEL does not mix the two.
pub fn match_numbers(schema: &Value, value: &mut Value) {
    match (schema["type"].as_str(), value.as_f64()) {
        (Some("number"), Some(number)) => *value = number.into(),
        (_, Some(_)) => json::whole_floats_to_integers(value),
        _ => for_each_child(schema, value, match_numbers),
    }
}

fn for_each_child(schema: &Value, value: &mut Value, visit: fn(&Value, &mut Value)) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                of_field(schema, key).into_iter().for_each(|schema| visit(schema, value));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| visit(&schema["items"], item)),
        _ => {}
    }
}
