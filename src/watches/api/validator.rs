//! Validates a spec as the API server does with a CRD's schema. No message holds a value, which may be a password.

use std::collections::HashMap;

use regex::Regex;
use serde_json::Value;

use super::keywords::{self, Patterns};
use super::schema::MAX_NAMED;
use crate::expression::{Expression, Variables};
use crate::json;
use crate::openapi::{RULES, of_field};

#[derive(Default)]
pub struct Validator {
    schema: Value,
    patterns: Patterns,
    /// By their source. A rule that needs `oldSelf` or a function that only the API server has is not among them.
    rules: HashMap<String, Expression>,
}

impl Validator {
    /// The schema must have passed `structure::checked`.
    pub fn new(schema: Value) -> Self {
        let mut validator = Self::default();
        validator.compile(&schema);
        Self { schema, ..validator }
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    fn compile(&mut self, schema: &Value) {
        let pattern = schema["pattern"].as_str().and_then(|text| Some((text.to_owned(), Regex::new(text).ok()?)));
        self.patterns.extend(pattern);
        let compile = |source: &str| Some((source.to_owned(), Expression::compile_with(source, &["self"]).ok()?));
        self.rules.extend(json::items(&schema[RULES]).iter().filter_map(|rule| compile(rule["rule"].as_str()?)));
        let choices = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| json::items(&schema[keyword]));
        for inner in children(schema).map(|(_, child)| child).chain(choices).chain(schema.get("not")) {
            self.compile(inner);
        }
    }

    /// `name` is what the messages call the value.
    pub fn check(&self, name: &str, value: &Value) -> Result<(), Vec<String>> {
        let mut problems = Vec::new();
        keywords::check(name, &self.schema, value, &self.patterns, &mut problems);
        // A rule may rely on the types.
        if problems.is_empty() && !self.rules.is_empty() {
            self.check_rules(name, &self.schema, value, &mut problems);
        }
        problems.sort();
        problems.truncate(MAX_NAMED);
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    /// Whether only the API server can tell if the value at `keys` is valid, or any value inside it.
    pub fn needs_server(&self, keys: &[String]) -> bool {
        self.needs_server_within(&self.schema, keys)
    }

    fn needs_server_within(&self, schema: &Value, keys: &[String]) -> bool {
        let is_left_out = |source: &&str| self.own_rule(source, schema).is_none();
        let mut left_out = json::items(&schema[RULES]).iter().map(|rule| json::text(&rule["rule"])).filter(is_left_out);
        match keys.split_first() {
            Some((key, rest)) => {
                left_out.any(|source| source.contains(key))
                    || self.needs_server_within(&schema["properties"][key], rest)
            }
            None => {
                let has_format = schema["type"] == "string" && schema.get("format").is_some();
                left_out.next().is_some()
                    || has_format
                    || children(schema).any(|(_, child)| self.needs_server_within(child, &[]))
            }
        }
    }

    /// `None` if the API server would evaluate the rule in another way than we can.
    fn own_rule(&self, source: &str, schema: &Value) -> Option<&Expression> {
        self.rules.get(source).filter(|_| !source.contains("__") && !reads_server_type(source, schema))
    }

    fn check_rules(&self, path: &str, schema: &Value, value: &Value, problems: &mut Vec<String>) {
        if value.is_null() || !schema.is_object() || problems.len() >= MAX_NAMED {
            return;
        }
        for rule in json::items(&schema[RULES]) {
            let source = json::text(&rule["rule"]);
            match self.own_rule(source, schema).map(|rule| rule.holds(&Variables::new([("self", value)]))) {
                None | Some(Ok(true)) => {}
                Some(Ok(false)) => match rule["message"].as_str() {
                    Some(message) => problems.push(format!("{path}: {message}")),
                    None => problems.push(format!("{path} must meet the rule {source}")),
                },
                Some(Err(error)) => problems.push(format!("{path}: the rule {source} fails: {error}")),
            }
        }
        for (key, value) in value.as_object().into_iter().flatten() {
            self.check_rules(&format!("{path}.{key}"), of_field(schema, key).unwrap_or(&Value::Null), value, problems);
        }
        for (index, item) in json::items(value).iter().enumerate() {
            self.check_rules(&format!("{path}.{index}"), &schema["items"], item, problems);
        }
    }
}

/// The schemas right below one, each with its field's name. That is empty for the items of a list or a map.
fn children(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (name.as_str(), field));
    fields.chain(["items", "additionalProperties"].into_iter().filter_map(|keyword| Some(("", schema.get(keyword)?))))
}

/// The API server gives a rule some text as times or bytes, and compares sets whatever their order.
fn reads_server_type(source: &str, schema: &Value) -> bool {
    matches!(schema["format"].as_str(), Some("byte" | "date" | "date-time" | "duration"))
        || (source.contains("==") || source.contains("!="))
            && matches!(schema["x-kubernetes-list-type"].as_str(), Some("set" | "map"))
        || children(schema).any(|(name, child)| source.contains(name) && reads_server_type(source, child))
}
