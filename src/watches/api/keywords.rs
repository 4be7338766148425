//! The keywords of a CRD's schema that limit a value. No message holds the value, which may be a password.

use std::collections::{HashMap, HashSet};

use regex::Regex;
use serde_json::Value;

use super::schema::MAX_NAMED;
use crate::json::{self, items, text};
use crate::openapi::{fits, of_field, type_of};

/// The compiled form of each `pattern` in a schema, by its text.
pub type Patterns = HashMap<String, Regex>;

/// Adds a message to `problems` for each limit that `value`, or anything in it, breaks. `path` names the value.
pub fn check(path: &str, schema: &Value, value: &Value, patterns: &Patterns, problems: &mut Vec<String>) {
    if !schema.is_object() || problems.len() >= MAX_NAMED {
        return;
    }
    let broken = broken_type(schema, value).or_else(|| broken_limit(schema, value, patterns));
    if let Some(problem) = broken.or_else(|| broken_choice(schema, value, patterns)) {
        return problems.push(format!("{} must {problem}", json::shorten(path.to_owned(), 200)));
    }
    for part in items(&schema["allOf"]) {
        check(path, part, value, patterns, problems);
    }
    if let Value::Object(fields) = value {
        let missing = items(&schema["required"]).iter().map(text).filter(|key| !fields.contains_key(*key));
        problems.extend(missing.map(|key| format!("{path}.{key} is required")));
        for (key, value) in fields {
            check(&format!("{path}.{key}"), of_field(schema, key).unwrap_or(&Value::Null), value, patterns, problems);
        }
    }
    for (index, item) in items(value).iter().enumerate() {
        check(&format!("{path}.{index}"), &schema["items"], item, patterns, problems);
    }
}

fn broken_type(schema: &Value, value: &Value) -> Option<String> {
    let wanted = type_of(schema);
    let refuses_null = wanted != "anything" && schema["nullable"] != true;
    (!fits(value, wanted) || (value.is_null() && refuses_null)).then(|| format!("be of the type {wanted}"))
}

fn broken_limit(schema: &Value, value: &Value, patterns: &Patterns) -> Option<String> {
    let choices = items(&schema["enum"]);
    let is_chosen = |choice: &Value| choice == value || (value.is_number() && choice.as_f64() == value.as_f64());
    if !choices.is_empty() && !value.is_null() && !choices.iter().any(is_chosen) {
        return Some(format!("be one of {}", choices.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")));
    }
    let broken_count = |count: usize, [least, most]: [&str; 2], unit: &str| {
        let too_few = schema[least].as_u64().filter(|least| (count as u64) < *least).map(|it| ("least", it));
        let (side, limit) =
            too_few.or(schema[most].as_u64().filter(|most| count as u64 > *most).map(|it| ("most", it)))?;
        Some(format!("have at {side} {limit} {unit}"))
    };
    match value {
        Value::Number(number) => broken_range(schema, number.as_f64()?),
        Value::String(text) => {
            broken_count(text.chars().count(), ["minLength", "maxLength"], "characters").or_else(|| {
                let pattern = patterns.get(schema["pattern"].as_str()?)?;
                (!pattern.is_match(text)).then(|| format!("match {pattern}"))
            })
        }
        Value::Array(all) => {
            broken_count(all.len(), ["minItems", "maxItems"], "items").or_else(|| repeated_item(schema, all))
        }
        Value::Object(all) => broken_count(all.len(), ["minProperties", "maxProperties"], "entries"),
        Value::Null | Value::Bool(_) => None,
    }
}

fn broken_range(schema: &Value, number: f64) -> Option<String> {
    let bounds = [
        ("minimum", "exclusiveMinimum", ["at least", "more than"], 1.0),
        ("maximum", "exclusiveMaximum", ["at most", "less than"], -1.0),
    ];
    for (keyword, exclusive, words, sign) in bounds {
        let Some(bound) = schema[keyword].as_f64() else { continue };
        let (room, is_exclusive) = (sign * (number - bound), schema[exclusive] == true);
        if room < 0.0 || (room == 0.0 && is_exclusive) {
            return Some(format!("be {} {bound}", words[usize::from(is_exclusive)]));
        }
    }
    // Like the API server, this allows for rounding, by which 0.3 is no multiple of 0.1.
    let step = schema["multipleOf"].as_f64()?;
    ((number / step - (number / step).round()).abs() > 1e-9).then(|| format!("be a multiple of {step}"))
}

fn repeated_item(schema: &Value, all: &[Value]) -> Option<String> {
    let keys = items(&schema["x-kubernetes-list-map-keys"]);
    let identity = |item: &Value| match keys {
        [] => item.to_string(),
        _ => json::string(&keys.iter().map(|key| &item[text(key)]).collect::<Vec<_>>()),
    };
    let is_unique = matches!(schema["x-kubernetes-list-type"].as_str(), Some("set" | "map"));
    (is_unique && all.iter().map(identity).collect::<HashSet<_>>().len() < all.len())
        .then(|| "not have an item twice".into())
}

fn broken_choice(schema: &Value, value: &Value, patterns: &Patterns) -> Option<String> {
    let is_met = |choice: &&Value| {
        let mut problems = Vec::new();
        check("", choice, value, patterns, &mut problems);
        problems.is_empty()
    };
    let met = |keyword: &str| schema[keyword].as_array().map(|choices| choices.iter().filter(is_met).count());
    let problem = match value {
        Value::Null => return None,
        _ if met("anyOf") == Some(0) => "fit at least one schema of its anyOf",
        _ if met("oneOf").is_some_and(|count| count != 1) => "fit exactly one schema of its oneOf",
        _ if schema.get("not").filter(is_met).is_some() => "not fit the schema of its `not`",
        _ => return None,
    };
    Some(problem.into())
}
