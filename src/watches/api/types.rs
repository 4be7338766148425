//! The type of an exposed value that no schema describes: that of its default.

use helm_chart::{Chart, Values};
use serde_json::Value;

use super::path::{ValuePath, value_at};
use crate::openapi::fits;
use crate::watches::keys_of_subchart;

/// `None` if there is no default, or it is null. `defaults` is the watch's `defaultValues`.
pub fn of_default(path: &ValuePath, defaults: &Values, chart: &Chart) -> Option<&'static str> {
    match path.get(defaults).or_else(|| default_in(chart, path.keys()))? {
        Value::Null => None,
        Value::Bool(_) => Some("boolean"),
        whole if fits(whole, "integer") => Some("integer"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(_) => Some("array"),
        Value::Object(_) => Some("object"),
    }
}

/// The first place inside an exposed map where a number or a boolean of the defaults is replaced by more than a word.
/// A word such as `25%` or `500m` often stands for a number. What values.schema.json declares is left to that schema.
pub fn replaced_scalar(path: &ValuePath, value: &Value, defaults: &Values, chart: &Chart) -> Option<ValuePath> {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "%.-_".contains(c));
    value.as_object()?.iter().find_map(|(key, value)| {
        let path = path.join(key);
        let has_default = |is_kind: fn(&Value) -> bool| {
            [path.get(defaults), default_in(chart, path.keys())].into_iter().flatten().any(is_kind)
        };
        let is_scalar = !value.is_object() && !value.is_array() && value.as_str().is_none_or(is_word);
        if !is_scalar && has_default(|it| it.is_number() || it.is_boolean()) && !is_declared(&path, chart) {
            return Some(path);
        }
        has_default(Value::is_object).then(|| replaced_scalar(&path, value, defaults, chart)).flatten()
    })
}

fn default_in<'a>(chart: &'a Chart, keys: &[String]) -> Option<&'a Value> {
    value_at(chart.values(), keys).or_else(|| default_in(subchart_at(chart, keys.first()?)?, &keys[1..]))
}

fn subchart_at<'a>(chart: &'a Chart, key: &str) -> Option<&'a Chart> {
    chart.subcharts().find(|subchart| keys_of_subchart(chart, subchart).contains(&key))
}

/// Whether the chart's values.schema.json says what the value may be. Every render checks that schema.
pub fn is_declared(path: &ValuePath, chart: &Chart) -> bool {
    is_declared_in(chart, path.keys())
}

fn is_declared_in(chart: &Chart, keys: &[String]) -> bool {
    let root: Value = chart.schema().and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default();
    let resolved = |schema| follow_reference(&root, schema);
    let declared = keys.iter().try_fold(&root, |schema, key| resolved(schema)["properties"].get(key)).map(resolved);
    let limits_type = |schema: &Value| ["type", "enum", "anyOf", "oneOf"].iter().any(|it| schema.get(it).is_some());
    let in_subchart = || Some(is_declared_in(subchart_at(chart, keys.first()?)?, &keys[1..]));
    declared.is_some_and(limits_type) || in_subchart() == Some(true)
}

fn follow_reference<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)).unwrap_or(schema)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_that_the_charts_schema_declares_does_not_hide_the_next_one() {
        let schema = json!({"properties": {"service": {"properties": {"a": {"type": ["integer", "string"]}}}}});
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("values.yaml", "service: {a: 1, b: 1}"),
            ("values.schema.json", &schema.to_string()),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let (chart, path) = (Chart::load(folder.path()).unwrap(), ValuePath::parse("service").unwrap());
        let replaced = |value| replaced_scalar(&path, &value, &Values::new(), &chart).map(|path| path.to_string());
        assert_eq!(replaced(json!({"a": "two words"})), None);
        assert_eq!(replaced(json!({"a": "two words", "b": "two words"})).as_deref(), Some("service.b"));
    }
}
