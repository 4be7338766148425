//! The schema of a custom resource's `spec`.
//!
//! It documents, and must never refuse or prune what the chart would take. So every node keeps unknown fields and
//! allows `null`, which removes a default, and has a type or a limit only where values.schema.json insists on one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::values::Values;
use super::{comments, limits};
use crate::json::{self, Object};
use crate::openapi::anything;

/// Deeper keys are accepted all the same. This also ends a schema that refers to itself.
const DEEPEST: usize = 8;

/// How many `$ref` and `allOf` steps to follow from one node.
const LONGEST_DETOUR: usize = 8;

/// Stops a schema whose references multiply. No CRD has room for this many keys.
const MOST_KEYS: usize = 20_000;

/// Starts the last sentence of a description.
pub const DEFAULT_IS: &str = "The default is ";

/// The most detailed schema that takes at most `budget` bytes as JSON, and whether detail had to go. It covers all
/// `versions` of the chart, and has the descriptions of the first that has a key.
pub fn spec(versions: &[Values], budget: usize) -> (Value, bool) {
    match spec_of_keys(versions, |values| &values.with_subcharts, budget) {
        // The chart's own keys matter more than those of its subcharts.
        (_, true) => (spec_of_keys(versions, |values| &values.defaults, budget).0, true),
        whole => whole,
    }
}

fn spec_of_keys(versions: &[Values], defaults: fn(&Values) -> &Value, budget: usize) -> (Value, bool) {
    let mut keys = Keys::default();
    let mut top = None;
    for values in versions {
        let builder = Builder { values, comments: comments::descriptions(&values.text) };
        keys.add(None, &builder.keys(defaults(values)), None);
        let limits = builder.limits(&builder.conjuncts(vec![&values.schema]), &[], defaults(values));
        keep_shared(top.get_or_insert_with(|| limits.clone()), &limits);
    }
    let schema = |detail| {
        let mut spec = json!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true});
        add_limits(&mut spec, &top.clone().unwrap_or_default());
        add_children(&mut spec, &keys, None, 0, detail);
        spec
    };
    // Whole levels go from the bottom up, each losing its descriptions first.
    let details = (0..=DEEPEST).rev().flat_map(|levels| {
        [levels, levels.saturating_sub(1)].map(|described_levels| Detail { levels, described_levels })
    });
    let fitting = details.map(schema).enumerate().find(|(_, spec)| spec.to_string().len() <= budget);
    match fitting {
        Some((step, spec)) => (spec, step > 0),
        None => (schema(Detail { levels: 0, described_levels: 0 }), true),
    }
}

#[derive(Clone, Copy)]
struct Detail {
    levels: usize,
    described_levels: usize,
}

#[derive(Clone)]
struct Key<'a> {
    name: &'a str,
    description: Option<String>,
    /// The JSON types that the chart allows, or `None` for any.
    types: Option<BTreeSet<&'a str>>,
    limits: Object,
}

/// A limit holds only if every version of the chart has it.
fn keep_shared(ours: &mut Object, theirs: &Object) {
    ours.retain(|keyword, limit| theirs.get(keyword) == Some(limit));
}

fn add_limits(node: &mut Value, limits: &Object) {
    json::map_at(node, &[]).extend(limits.clone());
}

#[derive(Default)]
struct Keys<'a> {
    all: Vec<Key<'a>>,
    /// Places in `all`, by the place of their parent; `None` is the top.
    children: HashMap<Option<usize>, Vec<usize>>,
}

impl<'a> Keys<'a> {
    /// Adds the keys of `other` below `theirs` to those below `ours`. A key that both have allows the types of either.
    fn add(&mut self, ours: Option<usize>, other: &Self, theirs: Option<usize>) {
        let known = self.children.get(&ours).into_iter().flatten();
        let known: HashMap<&str, usize> = known.map(|&index| (self.all[index].name, index)).collect();
        for &their_index in other.children.get(&theirs).into_iter().flatten() {
            let key = &other.all[their_index];
            let index = match known.get(key.name) {
                Some(&index) => {
                    let types = &mut self.all[index].types;
                    *types = types.take().zip(key.types.as_ref()).map(|(ours, theirs)| &ours | theirs);
                    keep_shared(&mut self.all[index].limits, &key.limits);
                    index
                }
                None => {
                    self.all.push(key.clone());
                    self.children.entry(ours).or_default().push(self.all.len() - 1);
                    self.all.len() - 1
                }
            };
            self.add(Some(index), other, Some(their_index));
        }
    }
}

fn add_children(node: &mut Value, keys: &Keys, parent: Option<usize>, level: usize, detail: Detail) {
    if level >= detail.levels {
        return;
    }
    for &index in keys.children.get(&parent).into_iter().flatten() {
        let key = &keys.all[index];
        let mut child = typed(key.types.as_ref());
        add_limits(&mut child, &key.limits);
        if let Some(description) = key.description.as_ref().filter(|_| level < detail.described_levels) {
            child["description"] = json!(description);
        }
        if child["x-kubernetes-preserve-unknown-fields"] == true {
            add_children(&mut child, keys, Some(index), level + 1, detail);
        }
        node["properties"][key.name] = child;
    }
}

pub fn typed(types: Option<&BTreeSet<&str>>) -> Value {
    let types: Vec<_> = types.into_iter().flatten().copied().filter(|name| *name != "null").collect();
    match types[..] {
        ["object"] => json!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true}),
        ["array"] => json!({"type": "array", "nullable": true, "items": anything()}),
        [name @ ("string" | "boolean" | "integer")] => json!({"type": name, "nullable": true}),
        ["integer", "number"] => json!({"type": "number", "nullable": true}),
        ["integer", "string"] => json!({"x-kubernetes-int-or-string": true, "nullable": true}),
        _ => anything(),
    }
}

struct Builder<'a> {
    values: &'a Values,
    comments: HashMap<String, String>,
}

impl<'a> Builder<'a> {
    /// Goes breadth first, so that [`MOST_KEYS`] cuts the deepest keys.
    fn keys(&self, defaults: &'a Value) -> Keys<'a> {
        let mut keys = Keys::default();
        let mut level = vec![(None, Vec::new(), defaults, self.conjuncts(vec![&self.values.schema]))];
        for _ in 0..DEEPEST {
            for (parent, path, defaults, schemas) in std::mem::take(&mut level) {
                for (name, declared) in properties(defaults, &schemas).into_iter().take(MOST_KEYS - keys.all.len()) {
                    let (index, path) = (keys.all.len(), [&path[..], &[name]].concat());
                    let written = declared.iter().find_map(|schema| schema["description"].as_str());
                    let schemas = self.conjuncts(declared);
                    let written = written.or_else(|| schemas.iter().find_map(|schema| schema["description"].as_str()));
                    let description = written.filter(|text| !text.is_empty()).map(comments::clip);
                    let description = description.or_else(|| self.comments.get(&path.join(".")).cloned());
                    keys.all.push(Key {
                        name,
                        description: with_default(description, &defaults[name]),
                        types: self.types(&schemas, true),
                        limits: self.limits(&schemas, &path, &defaults[name]),
                    });
                    keys.children.entry(parent).or_default().push(index);
                    level.push((Some(index), path, &defaults[name], schemas));
                }
            }
        }
        keys
    }

    /// A resource's map is merged with the defaults, so it need only have the required keys that nothing else supplies.
    fn limits(&self, schemas: &[&Value], path: &[&str], default: &Value) -> Object {
        let mut limits = limits::of_chart(schemas);
        let supplied = self.values.supplied.as_ref().map(|all| path.iter().fold(all, |values, key| &values[key]));
        let is_lacking = |name: &&Value| supplied.is_some_and(|supplied| supplied.get(json::text(name)).is_none());
        let required = schemas.iter().flat_map(|schema| json::items(&schema["required"])).filter(is_lacking);
        let required: BTreeSet<&str> = required.filter_map(Value::as_str).collect();
        if !required.is_empty() && (default.is_object() || default.is_null()) {
            limits.insert("required".into(), required.into_iter().collect());
        }
        limits
    }

    /// The schemas that a value must meet if it is to meet all of `schemas`.
    fn conjuncts(&self, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut found = Vec::new();
        for _ in 0..LONGEST_DETOUR {
            for schema in std::mem::take(&mut schemas).into_iter().take(64) {
                // Up to draft 7, whatever stands beside a reference does not count.
                if let Some(reference) = schema["$ref"].as_str() {
                    schemas.extend(reference.strip_prefix('#').and_then(|pointer| self.values.schema.pointer(pointer)));
                } else {
                    found.push(schema);
                    schemas.extend(schema["allOf"].as_array().into_iter().flatten());
                }
            }
        }
        found
    }

    /// The types allowed by the first of `schemas` that limits them, which may be more than all of them allow.
    fn types(&self, schemas: &[&'a Value], look_into_choices: bool) -> Option<BTreeSet<&'a str>> {
        schemas.iter().find_map(|&schema| {
            let mut types: BTreeSet<_> = match &schema["type"] {
                Value::String(name) => [name.as_str()].into(),
                Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
                _ if look_into_choices => {
                    let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array())?;
                    let each = choices.iter().map(|choice| self.types(&self.conjuncts(vec![choice]), false));
                    each.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect()
                }
                _ => return None,
            };
            if types.contains("number") {
                types.insert("integer");
            }
            Some(types)
        })
    }
}

/// The sample does not show the defaults, so `kubectl explain` does.
fn with_default(description: Option<String>, default: &Value) -> Option<String> {
    let mut default = default.clone();
    json::whole_floats_to_integers(&mut default);
    let is_worth_showing =
        default.is_boolean() || default.is_number() || (1..=60).contains(&json::text(&default).len());
    if !is_worth_showing {
        return description;
    }
    let stop = |text: &str| if text.ends_with(['.', '!', '?']) { " " } else { ". " };
    Some(format!("{}{DEFAULT_IS}{default}.", description.map(|text| text.clone() + stop(&text)).unwrap_or_default()))
}

/// The keys that the defaults have or the schemas declare, each with its declarations.
fn properties<'a>(defaults: &'a Value, schemas: &[&'a Value]) -> BTreeMap<&'a str, Vec<&'a Value>> {
    let mut found: BTreeMap<_, Vec<_>> =
        defaults.as_object().into_iter().flatten().map(|(name, _)| (name.as_str(), Vec::new())).collect();
    for (name, schema) in schemas.iter().filter_map(|schema| schema["properties"].as_object()).flatten() {
        found.entry(name).or_default().push(schema);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec_of(text: &str, schema: &Value, budget: usize) -> (Value, bool) {
        spec(&[values(text, schema)], budget)
    }

    fn values(text: &str, schema: &Value) -> Values {
        let defaults = helm_chart::yaml::parse(text).unwrap();
        let (with_subcharts, supplied) = (defaults.clone(), Some(defaults.clone()));
        Values { defaults, with_subcharts, text: text.into(), schema: schema.clone(), supplied }
    }

    #[test]
    fn a_schema_for_several_versions_refuses_nothing_that_one_of_them_takes() {
        let typed = |types: Value| json!({"properties": types.as_object().unwrap().iter().map(|(key, name)| (key, json!({"type": name}))).collect::<Value>()});
        let newer =
            values("# New.\nsame: a\nadded: 1", &typed(json!({"same": "string", "port": "string", "free": "string"})));
        let older =
            values("# Old.\nsame: a\nfree: 1\ngone: {inner: 1}", &typed(json!({"same": "string", "port": "integer"})));
        let keys = spec(&[newer, older], 10_000).0["properties"].take();
        assert_eq!(
            keys["same"],
            json!({"type": "string", "nullable": true, "description": "New. The default is \"a\"."})
        );
        assert_eq!(keys["port"]["x-kubernetes-int-or-string"], true);
        assert!(
            keys["free"]["type"].is_null()
                && keys["added"].is_object()
                && keys["gone"]["properties"]["inner"].is_object()
        );
    }

    #[test]
    fn a_default_alone_fixes_no_type() {
        let (spec, _) = spec_of("# The port.\nport: 80\n", &Value::Null, 1000);
        let expected = json!({"description": "The port. The default is 80.", "nullable": true, "x-kubernetes-preserve-unknown-fields": true});
        assert_eq!(spec["properties"]["port"], expected);
    }

    #[test]
    fn a_type_is_taken_only_where_the_chart_insists_on_it() {
        let cases = [
            (json!({"type": ["string", "null"]}), json!("string")),
            (json!({"type": "number"}), json!("number")),
            (json!({"$ref": "#/$defs/flag", "type": "string"}), json!("boolean")),
            (json!({"allOf": [{"minimum": 1}, {"type": "integer"}]}), json!("integer")),
            (json!({"oneOf": [{"type": "boolean"}, {"$ref": "#/$defs/flag"}]}), json!("boolean")),
            (json!({"anyOf": [{"type": "string"}, {"minimum": 1}]}), Value::Null),
            (json!({"type": ["string", "number"]}), Value::Null),
            (json!({"$ref": "other.json#/$defs/flag"}), Value::Null),
            (json!(true), Value::Null),
        ];
        for (declared, expected) in cases {
            let schema = json!({"$defs": {"flag": {"type": "boolean"}}, "properties": {"key": declared}});
            assert_eq!(spec_of("{}", &schema, 1000).0["properties"]["key"]["type"], expected, "{declared}");
        }
    }

    #[test]
    fn a_key_is_required_only_if_no_default_supplies_it() {
        let schema = json!({"required": ["a", "b"], "properties": {"b": {"required": ["c", "d"]}}});
        let (spec, _) = spec_of("b: {c: 1}", &schema, 1000);
        assert_eq!([&spec["required"], &spec["properties"]["b"]["required"]], [&json!(["a"]), &json!(["d"])]);
        let from_anywhere = Values { supplied: None, ..values("{}", &schema) };
        assert!(!super::spec(&[from_anywhere], 1000).0.to_string().contains("required"));
    }

    #[test]
    fn a_schema_that_multiplies_itself_is_cut_to_the_budget() {
        let properties: BTreeMap<_, _> = (0..30).map(|n| (format!("k{n}"), json!({"$ref": "#"}))).collect();
        let (spec, cut) = spec_of("{}", &json!({"type": "object", "properties": properties}), 100_000);
        assert!(cut && spec.to_string().len() <= 100_000);
        assert_eq!(spec["properties"]["k29"]["properties"]["k29"]["type"], "object");
    }
}
