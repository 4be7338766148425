//! Validates a spec as the API server does with a CRD's schema. No message holds a value, which may be a password.

use std::collections::HashMap;

use boon::{Compiler, Draft, ErrorKind, InstanceToken, SchemaIndex, Schemas, ValidationError};
use serde_json::{Value, json};

use super::schema::{MAX_NAMED, of_field};
use crate::expression::{Expression, Variables};
use crate::json;
use crate::watches::invalid::Invalid;

pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const RULES: &str = "x-kubernetes-validations";

pub struct Validator {
    schemas: Schemas,
    root: SchemaIndex,
    /// By their source. A rule that needs `oldSelf` or a function that only the API server has is not among them.
    rules: HashMap<String, Expression>,
}

impl Validator {
    pub fn new(schema: &Value) -> Result<Self, Invalid> {
        const URL: &str = "urn:spec";
        let mut rules = HashMap::new();
        let mut schema = schema.clone();
        to_json_schema(&mut schema, &mut rules);
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.set_default_draft(Draft::V4);
        let invalid = |error| Invalid::new(format!("{error:#}"));
        compiler.add_resource(URL, schema).map_err(invalid)?;
        Ok(Self { root: compiler.compile(URL, &mut schemas).map_err(invalid)?, schemas, rules })
    }

    /// `schema` is the one that this was made from.
    pub fn check(&self, schema: &Value, spec: &Value) -> Result<(), Vec<String>> {
        self.check_as("spec", schema, spec)
    }

    /// Like `check`, with another name for the value.
    pub fn check_as(&self, name: &str, schema: &Value, value: &Value) -> Result<(), Vec<String>> {
        let mut problems = Vec::new();
        match self.schemas.validate(value, self.root) {
            Err(error) => describe(name, &error, &mut problems),
            Ok(()) if self.rules.is_empty() => {}
            // A rule may rely on the types.
            Ok(()) => self.check_rules(name, schema, value, &mut problems),
        }
        problems.sort();
        problems.truncate(MAX_NAMED);
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    /// Whether only the API server can tell if the value at `keys` is valid, or any value inside it.
    pub fn needs_server(&self, schema: &Value, keys: &[String]) -> bool {
        let is_left_out = |source: &&str| self.own_rule(source, schema).is_none();
        let mut left_out = json::items(&schema[RULES]).iter().map(|rule| json::text(&rule["rule"])).filter(is_left_out);
        match keys.split_first() {
            Some((key, rest)) => {
                left_out.any(|source| source.contains(key)) || self.needs_server(&schema["properties"][key], rest)
            }
            None => {
                let has_format = schema["type"] == "string" && schema.get("format").is_some();
                left_out.next().is_some()
                    || has_format
                    || children(schema).any(|(_, child)| self.needs_server(child, &[]))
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

/// Rewrites OpenAPI's keywords as those of JSON Schema, and compiles the rules.
fn to_json_schema(schema: &mut Value, rules: &mut HashMap<String, Expression>) {
    let Value::Object(keywords) = schema else { return };
    // Kubernetes has formats of its own, and means other things by some of JSON Schema's.
    keywords.retain(|keyword, value| keyword != "format" && !value.is_null() && *value != json!([]));
    // The API server allows for rounding, by which 0.3 is no multiple of 0.1.
    keywords.retain(|keyword, value| keyword != "multipleOf" || !value.is_f64());
    if keywords.get(INT_OR_STRING) == Some(&Value::Bool(true)) {
        keywords.insert("type".into(), json!(["integer", "string"]));
    } else if keywords.get("x-kubernetes-list-type").is_some_and(|kind| kind == "set") {
        keywords.insert("uniqueItems".into(), true.into());
    }
    if keywords.get("nullable") == Some(&Value::Bool(true)) {
        for choices in keywords.iter_mut().filter(|(keyword, _)| *keyword == "type" || *keyword == "enum") {
            let (null, all) = (if choices.0 == "type" { json!("null") } else { Value::Null }, choices.1.take());
            let all = all.as_array().cloned().unwrap_or_else(|| vec![all]);
            *choices.1 = all.iter().filter(|choice| **choice != null).chain([&null]).cloned().collect();
        }
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => all.values_mut().for_each(|it| to_json_schema(it, rules)),
            ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => all.iter_mut().for_each(|it| to_json_schema(it, rules)),
            ("items" | "additionalProperties" | "not", inner) => to_json_schema(inner, rules),
            (RULES, Value::Array(all)) => {
                let compile =
                    |source: &str| Some((source.to_owned(), Expression::compile_with(source, &["self"]).ok()?));
                rules.extend(all.iter().filter_map(|rule| compile(rule["rule"].as_str()?)));
            }
            _ => {}
        }
    }
}

fn describe(name: &str, error: &ValidationError, problems: &mut Vec<String>) {
    let step = |token: &InstanceToken| match token {
        InstanceToken::Prop(key) => format!(".{key}"),
        InstanceToken::Item(index) => format!(".{index}"),
    };
    let path =
        json::shorten(name.to_owned() + &error.instance_location.tokens.iter().map(step).collect::<String>(), 200);
    let problem = match &error.kind {
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::AllOf => {
            return error.causes.iter().for_each(|cause| describe(name, cause, problems));
        }
        ErrorKind::Required { want } => {
            return problems.extend(want.iter().map(|key| format!("{path}.{key} is required")));
        }
        ErrorKind::Type { want, .. } => {
            let types: Vec<_> = want.iter().map(|it| it.to_string()).filter(|it| it != "null").collect();
            format!("must be of the type {}", types.join(" or "))
        }
        ErrorKind::Enum { want } => {
            let choices: Vec<_> = want.iter().filter(|it| !it.is_null()).map(Value::to_string).collect();
            format!("must be one of {}", choices.join(", "))
        }
        ErrorKind::Pattern { want, .. } => format!("must match {want}"),
        ErrorKind::Minimum { want, .. } => format!("must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("must be more than {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("must be less than {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("must be a multiple of {want}"),
        ErrorKind::MinLength { want, .. } => format!("must have at least {want} characters"),
        ErrorKind::MaxLength { want, .. } => format!("must have at most {want} characters"),
        ErrorKind::MinItems { want, .. } | ErrorKind::MinProperties { want, .. } => {
            format!("must have at least {want} entries")
        }
        ErrorKind::MaxItems { want, .. } | ErrorKind::MaxProperties { want, .. } => {
            format!("must have at most {want} entries")
        }
        ErrorKind::UniqueItems { .. } => "must not have an item twice".into(),
        ErrorKind::AnyOf => "must fit at least one schema of its anyOf".into(),
        ErrorKind::OneOf(_) => "must fit exactly one schema of its oneOf".into(),
        _ => "does not fit its schema".into(),
    };
    problems.push(format!("{path} {problem}"));
}
