//! The keywords of a schema that limit a value beyond its type, such as `enum` and `minimum`.

use serde_json::Value;

use crate::json::{self, Object};
use crate::pattern;

const LOWER: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
/// Those that are copied from a chart's schema. A resource sets only some keys of a map, so their number is not limited.
pub const COPIED: [&str; 9] =
    ["enum", "pattern", "required", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];
pub const OTHERS: [&str; 11] = [
    "minProperties",
    "maxProperties",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "format",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "x-kubernetes-validations",
];

/// What a CRD can say of the limits in a chart's `schemas` for one value. It may allow more than they do, but not less.
pub fn of_chart(schemas: &[&Value]) -> Object {
    let mut limits = Object::new();
    for (keyword, value) in schemas.iter().filter_map(|schema| schema.as_object()).flatten() {
        let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
        let (keyword, value) = match (keyword.as_str(), value) {
            ("const", _) if is_scalar(value) && !value.is_null() => ("enum", Value::from_iter([value.clone()])),
            // The server compares null with no choice, so it would refuse a null that the chart asks for.
            ("enum", Value::Array(all)) if !all.is_empty() && all.iter().all(|it| is_scalar(it) && !it.is_null()) => {
                ("enum", value.clone())
            }
            ("pattern", Value::String(text)) if pattern::refusal_for_crd(text).is_none() => ("pattern", value.clone()),
            ("minimum" | "exclusiveMinimum", Value::Number(_)) => ("minimum", value.clone()),
            ("maximum" | "exclusiveMaximum", Value::Number(_)) => ("maximum", value.clone()),
            (keyword @ ("minLength" | "maxLength" | "minItems" | "maxItems"), _) if value.is_u64() => {
                (keyword, value.clone())
            }
            _ => continue,
        };
        limits.entry(keyword).or_insert(value);
    }
    limits
}

/// Whether `new` lets every value through that `old` does. Null stands for no limit.
pub fn allows_as_much(keyword: &str, new: &Value, old: &Value) -> bool {
    let is_subset =
        |part: &Value, whole: &Value| json::items(part).iter().all(|item| json::items(whole).contains(item));
    match (new.as_f64(), old.as_f64()) {
        _ if new.is_null() || new == old || new == false => true,
        (Some(new), Some(old)) => {
            new == old || (LOWER.contains(&keyword) && new < old) || (UPPER.contains(&keyword) && new > old)
        }
        _ => match keyword {
            "enum" => !old.is_null() && is_subset(old, new),
            "required" | "x-kubernetes-validations" => is_subset(new, old),
            _ => false,
        },
    }
}

pub fn describe_narrowing(path: &str, keyword: &str, new: &Value) -> String {
    format!("{path} would get {keyword}: {}", json::shorten(new.to_string(), 200))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_limit_is_copied_only_if_the_server_can_hold_it() {
        let cases = [
            (json!({"enum": ["a", 1], "minLength": 1, "minProperties": 1}), json!({"enum": ["a", 1], "minLength": 1})),
            (
                json!({"const": "a", "exclusiveMinimum": 0, "exclusiveMaximum": true}),
                json!({"enum": ["a"], "minimum": 0}),
            ),
            (json!({"enum": ["a", null], "maxItems": "1"}), json!({})),
            (json!({"enum": [{"a": 1}], "pattern": "^(?!a)"}), json!({})),
            (json!({"pattern": "^a{1,2000}$"}), json!({})),
            (json!({"pattern": "^\\d+$"}), json!({"pattern": "^\\d+$"})),
        ];
        for (schema, expected) in cases {
            assert_eq!(Value::from(of_chart(&[&schema])), expected, "{schema}");
        }
    }
}
