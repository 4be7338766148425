//! Whether a CRD's schema, which may have been edited, takes a value as it is.

use serde_json::Value;

/// What the API server would prune from `value`, or refuse for its type. `path` names `value` in the answers.
pub fn misfits(schema: &Value, value: &Value, path: &str) -> Vec<String> {
    let wanted = if schema["x-kubernetes-int-or-string"] == true {
        "integer or string"
    } else {
        schema["type"].as_str().unwrap_or_default()
    };
    let fits = match value {
        Value::Null => true,
        Value::Bool(_) => wanted == "boolean",
        Value::Number(number) => {
            wanted == "number" || (wanted.starts_with("integer") && number.as_f64().is_some_and(|it| it.fract() == 0.0))
        }
        Value::String(_) => wanted.ends_with("string"),
        Value::Array(_) => wanted == "array",
        Value::Object(_) => wanted == "object",
    };
    if !fits && !wanted.is_empty() {
        return vec![format!("{path} would be refused: the CRD wants the type {wanted}")];
    }
    let keeps_unknown = schema.is_null() || schema["x-kubernetes-preserve-unknown-fields"] == true;
    let field =
        |(key, value): (&String, &Value)| match schema["properties"].get(key).or(schema.get("additionalProperties")) {
            Some(Value::Bool(_)) => Vec::new(),
            Some(schema) => misfits(schema, value, &format!("{path}.{key}")),
            None if keeps_unknown => Vec::new(),
            None => vec![format!("{path}.{key} would be pruned: the CRD does not have it")],
        };
    let item = |(index, item)| misfits(&schema["items"], item, &format!("{path}[{index}]"));
    let fields = value.as_object().into_iter().flatten().flat_map(field);
    fields.chain(value.as_array().into_iter().flatten().enumerate().flat_map(item)).collect()
}
