//! Checks the author's schema, so that a mistake in it stops the start, and not `kubectl apply` of the CRD or a resource.
//! Kubernetes calls a schema that follows these rules *structural*.

use serde_json::{Value, json};

use super::schema::{self, Closed};
use super::validator::Validator;
use crate::expression::{CompileError, Expression};
use crate::openapi::{INT_OR_STRING, KEEPS_UNKNOWN, RULES, fits};
use crate::watches::invalid::{Fields, Invalid, entries, flag, items, map, text};
use crate::{json, pattern};

const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "object", "array"];
const COUNTS: [&str; 6] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const NUMBERS: [&str; 3] = ["minimum", "maximum", "multipleOf"];
const FLAGS: [&str; 7] = [
    "nullable",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "uniqueItems",
    "x-kubernetes-embedded-resource",
    KEEPS_UNKNOWN,
    INT_OR_STRING,
];
const TEXTS: [&str; 6] =
    ["description", "title", "format", "pattern", "x-kubernetes-list-type", "x-kubernetes-map-type"];
const CHOICES: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const OTHERS: [&str; 12] = [
    "type",
    "properties",
    "additionalProperties",
    "items",
    "required",
    "enum",
    "default",
    "example",
    "externalDocs",
    "not",
    RULES,
    "x-kubernetes-list-map-keys",
];

/// The schema of `spec`, which need not say that it is an object.
pub fn checked(written: &Value) -> Result<Value, Invalid> {
    let keywords = map(written)?;
    if !keywords.is_empty() && !keywords.contains_key("properties") && keywords.values().all(Value::is_object) {
        return Err(Invalid::new("put the fields of spec under `properties`"));
    }
    let mut schema = written.clone();
    json::map_at(&mut schema, &[]).entry("type").or_insert_with(|| "object".into());
    if schema["type"] != "object" {
        return Err(Invalid::new("a spec is an object").at("type"));
    }
    if let Some(open) = [KEEPS_UNKNOWN, "additionalProperties"].into_iter().find(|it| schema.get(it).is_some()) {
        return Err(Invalid::new("leave it out: with `api`, a spec has only the fields that are listed").at(open));
    }
    check_field(&schema)?;
    Ok(schema)
}

fn check_field(schema: &Value) -> Result<(), Invalid> {
    let fields = check_keywords(schema, check_field)?;
    let needs_no_type = schema[KEEPS_UNKNOWN] == true || schema[INT_OR_STRING] == true;
    match fields.optional("type", text)? {
        Some("array") => drop(fields.required("items", Ok)?),
        None if !needs_no_type => return Err(Invalid::new("it needs a `type`")),
        _ => {}
    }
    if schema.get("properties").is_some() && schema.get("additionalProperties").is_some() {
        return Err(Invalid::new("a CRD cannot have it beside `properties`").at("additionalProperties"));
    }
    check_list_keys(schema)?;
    fields.optional("default", |default| check_default(schema, default)).map(drop)
}

/// A schema below `allOf`, `anyOf`, `oneOf` or `not` only adds limits, and needs no type.
fn check_limits(schema: &Value) -> Result<(), Invalid> {
    let is_int_or_string = *schema == json!({"type": "integer"}) || *schema == json!({"type": "string"});
    let describing = ["type", "description", "default", "additionalProperties", "nullable", RULES];
    if let Some(keyword) = describing.iter().find(|it| !is_int_or_string && schema.get(it).is_some()) {
        return Err(Invalid::new("a CRD cannot have it below allOf, anyOf, oneOf or not").at(keyword));
    }
    check_keywords(schema, check_limits).map(drop)
}

fn check_keywords(schema: &Value, check_child: fn(&Value) -> Result<(), Invalid>) -> Result<Fields<'_>, Invalid> {
    if schema.get("$ref").is_some() {
        return Err(Invalid::new("a CRD cannot have references; repeat the schema, or use a YAML anchor").at("$ref"));
    }
    let fields = Fields::new(schema, &[&COUNTS[..], &NUMBERS, &FLAGS, &TEXTS, &CHOICES, &OTHERS].concat())?;
    let must = |holds: bool, what: &str| if holds { Ok(()) } else { Err(Invalid::new(what)) };
    for key in COUNTS {
        fields.optional(key, |count| must(count.is_u64(), "it must be a whole number"))?;
    }
    for key in NUMBERS {
        fields.optional(key, |number| must(number.is_number(), "it must be a number"))?;
    }
    FLAGS.iter().try_for_each(|key| fields.optional(key, flag).map(drop))?;
    TEXTS.iter().try_for_each(|key| fields.optional(key, text).map(drop))?;
    CHOICES.iter().try_for_each(|key| fields.optional(key, |list| items(list, check_limits)).map(drop))?;
    fields.optional("not", check_limits)?;
    fields
        .optional("uniqueItems", |it| must(it == false, "a CRD cannot have it; use `x-kubernetes-list-type: set`"))?;
    fields.optional(KEEPS_UNKNOWN, |it| must(it == true, "it can only be true; leave it out"))?;
    let unknown_type = format!("it must be one of {}", TYPES.join(", "));
    fields.optional("type", |it| must(TYPES.contains(&json::text(it)), &unknown_type))?;
    fields.optional("pattern", |it| match pattern::refusal_for_crd(json::text(it)) {
        Some(why) => Err(Invalid::new(why)),
        None => Ok(()),
    })?;
    fields.optional("required", |names| items(names, text))?;
    let is_of_type = |choice: &Value| schema["type"].as_str().is_none_or(|name| fits(choice, name));
    fields
        .optional("enum", |list| items(list, |it| must(is_of_type(it), "it is not of the field's type; quote text")))?;
    fields.optional(RULES, |rules| items(rules, check_rule))?;
    fields.optional("properties", |properties| entries(properties, |_, property| check_child(property)))?;
    fields.optional("additionalProperties", |values| if values == true { Ok(()) } else { check_child(values) })?;
    fields.optional("items", check_child)?;
    Ok(fields)
}

/// The API server has functions that the operator lacks, so only the syntax is checked.
fn check_rule(rule: &Value) -> Result<(), Invalid> {
    let fields =
        Fields::new(rule, &["rule", "message", "messageExpression", "reason", "fieldPath", "optionalOldSelf"])?;
    fields.required("rule", |source| match Expression::compile_with(text(source)?, &["self", "oldSelf"]) {
        Ok(_) | Err(CompileError::UnknownFunction(_)) => Ok(()),
        Err(error) => Err(Invalid::new(error)),
    })
}

/// The items of a list that is a map must always have their keys.
fn check_list_keys(schema: &Value) -> Result<(), Invalid> {
    let (keys, item) = (json::items(&schema["x-kubernetes-list-map-keys"]), &schema["items"]);
    let is_always_there = |key: &Value| {
        json::items(&item["required"]).contains(key) || item["properties"][json::text(key)].get("default").is_some()
    };
    if schema["x-kubernetes-list-type"] == "map" && (keys.is_empty() || !keys.iter().all(is_always_there)) {
        let cause = "a map needs `x-kubernetes-list-map-keys`, each of them required or with a default";
        return Err(Invalid::new(cause).at("x-kubernetes-list-type"));
    }
    Ok(())
}

/// The API server checks a default as it is written, without the defaults of its fields.
fn check_default(schema: &Value, default: &Value) -> Result<(), Invalid> {
    let mut default = default.clone();
    Closed { schema, exposed: &[] }.refuse(&default, "it").map_err(Invalid::new)?;
    schema::match_numbers(schema, &mut default);
    Validator::new(schema.clone()).check("it", &default).map_err(|problems| Invalid::new(problems.join("; ")))
}

/// Checks that each rule reads only fields that `schema` has. It is the whole schema, with the exposed values.
pub fn check_fields_of_rules(schema: &Value) -> Result<(), Invalid> {
    let fields = schema["properties"].as_object();
    for rule in
        json::items(&schema[RULES]).iter().filter_map(|rule| Expression::compile(json::text(&rule["rule"])).ok())
    {
        // Kubernetes writes the characters that CEL cannot have in a name between pairs of underscores.
        let is_unknown = |name: &&str| !name.contains("__") && fields.is_some_and(|fields| !fields.contains_key(*name));
        if let Some(name) = rule.fields_of("self").find(is_unknown) {
            return Err(Invalid::new(format!("a rule reads self.{name}, and there is no such field")).at(RULES));
        }
    }
    for (name, field) in fields.into_iter().flatten() {
        check_fields_of_rules(field).map_err(|invalid| invalid.at(name).at("properties"))?;
    }
    schema.get("items").map_or(Ok(()), |items| check_fields_of_rules(items).map_err(|invalid| invalid.at("items")))
}
