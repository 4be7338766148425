//! The schema of `spec` for a kind with `api`: only the author's fields and the exposed values.

use helm_chart::Chart;
use serde_json::{Value, json};

use super::limits::{self, COPIED, OTHERS};
use super::merge::accepts_all_of;
use super::schema::typed;
use crate::json;
use crate::openapi::{KEEPS_UNKNOWN, type_of};
use crate::watches::{KindApi, KindDesign, ValuePath};

pub fn spec(api: &KindApi, design: &KindDesign, charts: &[Chart]) -> Value {
    let open = super::all_keys(design, charts);
    let mut spec = api.crd_schema(|path| exposed_value(path, &open, design, charts));
    for path in &api.exposed {
        let (mut ours, mut charts) = (&mut spec, &open);
        for key in path.keys() {
            (ours, charts) = (&mut ours["properties"][key], &charts["properties"][key]);
            if let Some(description) = charts.get("description") {
                json::map_at(ours, &[]).entry("description").or_insert_with(|| description.clone());
            }
        }
    }
    // A resource with no spec gets the defaults too. The server refuses a default that would not be valid.
    if api.takes_empty_spec() {
        json::map_at(&mut spec, &[]).entry("default").or_insert_with(|| json!({}));
    }
    json::map_at(&mut spec, &[]).entry("description").or_insert_with(|| "What the resource asks for.".into());
    spec
}

/// What the chart's schema says of the value, or else the type of its default in every version.
fn exposed_value(path: &ValuePath, open: &Value, design: &KindDesign, charts: &[Chart]) -> Value {
    let mut schema = path.schema_in(open).cloned().unwrap_or_else(|| typed(None));
    let mut types: Vec<_> =
        charts.iter().map(|chart| KindApi::type_of_default(path, &design.default_values, chart)).collect();
    types.dedup();
    if let ([Some(name)], "anything") = (&types[..], type_of(&schema)) {
        let names = if *name == "number" { ["integer", "number"].into() } else { [*name].into() };
        let keywords = json::map_at(&mut schema, &[]);
        keywords.retain(|keyword, _| keyword != KEEPS_UNKNOWN && (keyword != "properties" || *name == "object"));
        keywords.append(json::map_at(&mut typed(Some(&names)), &[]));
    }
    schema
}

/// Adds to `found` each way in which `new` would refuse or prune what `old` takes. `path` names the schemas.
pub fn narrowings(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    let is_open = |schema: &Value| schema[KEEPS_UNKNOWN] == true || schema.get("additionalProperties").is_some();
    let (old_type, new_type) = (type_of(old), type_of(new));
    if old_type != new_type && !accepts_all_of(new_type, old_type) {
        return found.push(format!("{path} takes {old_type} now, and would take only {new_type}"));
    }
    if is_open(old) && !is_open(new) {
        return found.push(format!("{path} keeps any field now, and would prune those that it does not list"));
    }
    let narrower = COPIED.iter().chain(&OTHERS).filter(|it| !limits::allows_as_much(it, &new[it], &old[it]));
    found.extend(narrower.map(|keyword| limits::describe_narrowing(path, keyword, &new[keyword])));
    for (name, old_field) in old["properties"].as_object().into_iter().flatten() {
        match new["properties"].get(name) {
            Some(new_field) => narrowings(old_field, new_field, &format!("{path}.{name}"), found),
            None if is_open(new) => {}
            None => found.push(format!("{path}.{name} would be pruned")),
        }
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|it| old[it].is_object() && new[it].is_object())
    {
        narrowings(&old[keyword], &new[keyword], &format!("{path}[*]"), found);
    }
}

/// Adds to `found` each limit that `old` has and `new` lacks.
pub fn dropped_limits(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    let dropped = COPIED.iter().chain(&OTHERS).filter(|it| old.get(it).is_some() && new.get(it).is_none());
    found.extend(dropped.map(|keyword| format!("{keyword} of {path}")));
    for (name, old_field) in old["properties"].as_object().into_iter().flatten() {
        if let Some(new_field) = new["properties"].get(name) {
            dropped_limits(old_field, new_field, &format!("{path}.{name}"), found);
        }
    }
}

/// A value with just the fields that `schema` requires.
pub fn example(schema: &Value) -> Value {
    let given = ["example", "default"].iter().find_map(|it| schema.get(it)).or(json::items(&schema["enum"]).first());
    let field = |name: &Value| {
        let field = &schema["properties"][json::text(name)];
        field.get("default").is_none().then(|| (json::text(name).to_owned(), example(field)))
    };
    match (given, type_of(schema)) {
        (Some(given), _) => given.clone(),
        (None, "string") => "example".into(),
        (None, "boolean") => false.into(),
        (None, "array") => json!([example(&schema["items"])]),
        (None, "object" | "anything") => {
            Value::Object(json::items(&schema["required"]).iter().filter_map(field).collect())
        }
        (None, _) => schema.get("minimum").cloned().unwrap_or(1.into()),
    }
}

#[cfg(test)]
mod tests {
    use helm_chart::yaml;

    use super::*;

    #[test]
    fn a_schema_that_takes_less_is_a_narrowing() {
        let cases = [
            ("{type: string, enum: [a]}", "{type: string, enum: [a, b]}", ""),
            ("{type: string, enum: [a, b]}", "{type: string, enum: [a]}", r#"spec would get enum: ["a"]"#),
            ("{type: integer, minimum: 2}", "{type: number, minimum: 1}", ""),
            ("{type: integer}", "{type: integer, maximum: 9}", "spec would get maximum: 9"),
            ("{type: number}", "{type: integer}", "spec takes number now, and would take only integer"),
            ("{properties: {a: {}}}", "{properties: {a: {}, b: {}}}", ""),
            ("{properties: {a: {}}}", "{properties: {b: {}}}", "spec.a would be pruned"),
            ("{required: [a, b]}", "{required: [a]}", ""),
            ("{items: {}}", "{items: {required: [a]}}", r#"spec[*] would get required: ["a"]"#),
            (
                "{additionalProperties: {}}",
                "{}",
                "spec keeps any field now, and would prune those that it does not list",
            ),
        ];
        for (old, new, expected) in cases {
            let mut found = Vec::new();
            narrowings(&yaml::parse(old).unwrap(), &yaml::parse(new).unwrap(), "spec", &mut found);
            assert_eq!(found.join("; "), expected, "{old} to {new}");
        }
    }
}
