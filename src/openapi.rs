//! What the operator and the scaffolding both need to know about the schema of a CRD.

use serde_json::{Value, json};

pub const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const RULES: &str = "x-kubernetes-validations";

/// The schema that takes any value as it is.
pub fn anything() -> Value {
    json!({"nullable": true, KEEPS_UNKNOWN: true})
}

/// The types that a schema takes, as a message names them.
pub fn type_of(schema: &Value) -> &str {
    match schema["type"].as_str() {
        _ if schema[INT_OR_STRING] == true => "integer or string",
        Some(name) => name,
        None => "anything",
    }
}

/// Whether a value is of a type that `type_of` gives. Null fits every type, because `nullable` decides about it.
pub fn fits(value: &Value, wanted: &str) -> bool {
    match (value, wanted) {
        (Value::Null, _) | (_, "anything") => true,
        (Value::Number(number), "integer" | "integer or string") => number.as_f64().is_some_and(|it| it.fract() == 0.0),
        (Value::Number(_), "number")
        | (Value::String(_), "string" | "integer or string")
        | (Value::Bool(_), "boolean")
        | (Value::Array(_), "array")
        | (Value::Object(_), "object") => true,
        _ => false,
    }
}

/// The schema of an object's field, if it has one.
pub fn of_field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| schema.get("additionalProperties"))
}
