//! Whether a CRD's schema, which may have been edited, takes a value as it is.

use serde_json::Value;

use crate::openapi::{KEEPS_UNKNOWN, fits, of_field, type_of};

#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("{path} would be refused: the CRD wants {wanted}")]
    Refused { path: String, wanted: String },
    #[error("{0} is missing, and the CRD requires it")]
    Missing(String),
    #[error("{0} would be pruned: the CRD does not have it")]
    Pruned(String),
}

/// What the API server would prune from `value`, or refuse for its type, its `enum` or a missing field.
/// `path` names `value` in the answers.
pub fn misfits(schema: &Value, value: &Value, path: &str) -> Vec<Misfit> {
    let wanted = type_of(schema);
    if !fits(value, wanted) {
        return vec![Misfit::Refused { path: path.into(), wanted: format!("the type {wanted}") }];
    }
    if schema["enum"].as_array().is_some_and(|choices| value.is_string() && !choices.contains(value)) {
        return vec![Misfit::Refused { path: path.into(), wanted: format!("one of {}", schema["enum"]) }];
    }
    let keeps_unknown = schema.is_null() || schema[KEEPS_UNKNOWN] == true;
    let field = |(key, value): (&String, &Value)| match of_field(schema, key) {
        Some(Value::Bool(_)) => Vec::new(),
        Some(schema) => misfits(schema, value, &format!("{path}.{key}")),
        None if keeps_unknown => Vec::new(),
        None => vec![Misfit::Pruned(format!("{path}.{key}"))],
    };
    let item = |(index, item)| misfits(&schema["items"], item, &format!("{path}[{index}]"));
    let fields = value.as_object().into_iter().flatten().flat_map(field);
    let is_missing = |key: &&str| {
        value.is_object() && value.get(key).is_none() && schema["properties"][key].get("default").is_none()
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing = required.filter(is_missing).map(|key| Misfit::Missing(format!("{path}.{key}")));
    fields.chain(missing).chain(value.as_array().into_iter().flatten().enumerate().flat_map(item)).collect()
}
