//! Recognises schemas that are sound at a glance.
//!
//! Holding a schema against its metaschema takes longer than rendering most charts. Nearly all schemas use a few
//! keywords in the one shape that every draft allows, and need no more than this look. The rest get the full check.

use std::collections::HashSet;

use serde_json::Value;

use super::dialect::is_rust_pattern;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// Whether `schema` surely passes its metaschema and refers to no other document. `false` means "look closer".
pub(super) fn is_plainly_sound(schema: &Value) -> bool {
    match schema.get("$schema").and_then(Value::as_str).and_then(boon::Draft::from_url) {
        Some(boon::Draft::V4) => false,
        None if schema.get("$schema").is_some() => false,
        draft => {
            Glance { ids_may_have_fragments: matches!(draft, Some(boon::Draft::V6 | boon::Draft::V7)) }.schema(schema)
        }
    }
}

struct Glance {
    ids_may_have_fragments: bool,
}

impl Glance {
    fn schema(&self, schema: &Value) -> bool {
        match schema {
            Value::Object(members) => members.iter().all(|(keyword, value)| self.keyword(keyword, value)),
            other => other.is_boolean(),
        }
    }

    fn keyword(&self, keyword: &str, value: &Value) -> bool {
        let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
        let filled = || value.as_array().filter(|items| !items.is_empty());
        match keyword {
            "patternProperties" if value.as_object().is_some_and(|it| !it.keys().all(|key| is_rust_pattern(key))) => {
                false
            }
            "properties" | "patternProperties" | "definitions" | "$defs" => {
                value.as_object().is_some_and(|schemas| schemas.values().all(|schema| self.schema(schema)))
            }
            "allOf" | "anyOf" | "oneOf" => filled().is_some_and(|schemas| schemas.iter().all(|it| self.schema(it))),
            "items"
            | "additionalItems"
            | "additionalProperties"
            | "contains"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else" => self.schema(value),
            "type" => is_type(value) || filled().is_some_and(|names| names.iter().all(is_type) && are_distinct(names)),
            "required" => {
                value.as_array().is_some_and(|names| names.iter().all(Value::is_string) && are_distinct(names))
            }
            "enum" => filled().is_some_and(|choices| !choices.iter().any(Value::is_f64) && are_distinct(choices)),
            "pattern" => value.as_str().is_some_and(is_rust_pattern),
            "examples" => value.is_array(),
            "title" | "description" | "format" | "$comment" | "$schema" => value.is_string(),
            "$ref" => value.as_str().is_some_and(|target| target.starts_with('#')),
            "$id" => value.as_str().is_some_and(|id| self.ids_may_have_fragments || !id.contains('#')),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => value.is_u64(),
            "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
            "multipleOf" | "prefixItems" | "minContains" | "maxContains" => false,
            // The rest of the standard is rare. `const`, `default` and unknown keywords may hold anything.
            _ => !["$", "content", "depend", "unevaluated"].iter().any(|family| keyword.starts_with(family)),
        }
    }
}

fn are_distinct(values: &[Value]) -> bool {
    let mut seen = HashSet::new();
    values.len() < 2 || values.iter().all(|value| seen.insert(value))
}
