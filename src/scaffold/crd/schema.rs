//! The schema of a custom resource's `spec`.
//!
//! It documents, and must never refuse or prune what the chart would take. So every node keeps unknown fields and
//! allows `null`, which removes a default, and has a type only where values.schema.json insists on one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use helm_chart::Chart;
use serde_json::{Value, json};

use super::comments;

/// Deeper keys are accepted all the same. This also ends a schema that refers to itself.
const DEEPEST: usize = 8;

/// How many `$ref` and `allOf` steps to follow from one node.
const LONGEST_DETOUR: usize = 8;

/// Stops a schema whose references multiply. No CRD has room for this many keys.
const MOST_KEYS: usize = 20_000;

/// What a chart says about its values.
pub struct Values {
    pub defaults: Value,
    /// values.yaml, for its comments.
    pub text: String,
    /// values.schema.json, or null.
    pub schema: Value,
}

impl Values {
    pub fn of(chart: &Chart) -> Self {
        let text =
            chart.files().find(|(name, _)| *name == "values.yaml").map(|(_, bytes)| String::from_utf8_lossy(bytes));
        Self {
            defaults: Value::Object(chart.values().clone()),
            text: text.unwrap_or_default().into_owned(),
            schema: chart.schema().and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default(),
        }
    }
}

/// The most detailed schema that takes at most `budget` bytes as JSON, and whether detail had to go. It covers all
/// `versions` of the chart, and has the descriptions of the first that has a key.
pub fn spec(versions: &[Values], budget: usize) -> (Value, bool) {
    let mut keys = Keys::default();
    for values in versions {
        let builder = Builder { root: &values.schema, comments: comments::descriptions(&values.text) };
        keys.add(None, &builder.keys(&values.defaults), None);
    }
    let schema = |detail| {
        let mut spec = json!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true});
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
        if let Some(description) = key.description.as_ref().filter(|_| level < detail.described_levels) {
            child["description"] = json!(description);
        }
        if child["x-kubernetes-preserve-unknown-fields"] == true {
            add_children(&mut child, keys, Some(index), level + 1, detail);
        }
        node["properties"][key.name] = child;
    }
}

fn typed(types: Option<&BTreeSet<&str>>) -> Value {
    let anything = || json!({"nullable": true, "x-kubernetes-preserve-unknown-fields": true});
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
    root: &'a Value,
    comments: HashMap<String, String>,
}

impl<'a> Builder<'a> {
    /// Goes breadth first, so that [`MOST_KEYS`] cuts the deepest keys.
    fn keys(&self, defaults: &'a Value) -> Keys<'a> {
        let mut keys = Keys::default();
        let mut level = vec![(None, String::new(), defaults, self.conjuncts(vec![self.root]))];
        for _ in 0..DEEPEST {
            for (parent, path, defaults, schemas) in std::mem::take(&mut level) {
                for (name, declared) in properties(defaults, &schemas).into_iter().take(MOST_KEYS - keys.all.len()) {
                    let (index, path) = (keys.all.len(), format!("{path}{name}"));
                    let written = declared.iter().find_map(|schema| schema["description"].as_str());
                    let schemas = self.conjuncts(declared);
                    let written = written.or_else(|| schemas.iter().find_map(|schema| schema["description"].as_str()));
                    let description = written.filter(|text| !text.is_empty()).map(comments::clip);
                    let description = description.or_else(|| self.comments.get(&path).cloned());
                    keys.all.push(Key { name, description, types: self.types(&schemas, true) });
                    keys.children.entry(parent).or_default().push(index);
                    level.push((Some(index), path + ".", &defaults[name], schemas));
                }
            }
        }
        keys
    }

    /// The schemas that a value must meet if it is to meet all of `schemas`.
    fn conjuncts(&self, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut found = Vec::new();
        for _ in 0..LONGEST_DETOUR {
            for schema in std::mem::take(&mut schemas).into_iter().take(64) {
                // Up to draft 7, whatever stands beside a reference does not count.
                if let Some(reference) = schema["$ref"].as_str() {
                    schemas.extend(reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)));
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
        Values { defaults: helm_chart::yaml::parse(text).unwrap(), text: text.into(), schema: schema.clone() }
    }

    #[test]
    fn a_schema_for_several_versions_refuses_nothing_that_one_of_them_takes() {
        let typed = |types: Value| json!({"properties": types.as_object().unwrap().iter().map(|(key, name)| (key, json!({"type": name}))).collect::<Value>()});
        let newer =
            values("# New.\nsame: a\nadded: 1", &typed(json!({"same": "string", "port": "string", "free": "string"})));
        let older =
            values("# Old.\nsame: a\nfree: 1\ngone: {inner: 1}", &typed(json!({"same": "string", "port": "integer"})));
        let keys = spec(&[newer, older], 10_000).0["properties"].take();
        assert_eq!(keys["same"], json!({"type": "string", "nullable": true, "description": "New."}));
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
        let expected =
            json!({"description": "The port.", "nullable": true, "x-kubernetes-preserve-unknown-fields": true});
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
    fn a_schema_that_multiplies_itself_is_cut_to_the_budget() {
        let properties: BTreeMap<_, _> = (0..30).map(|n| (format!("k{n}"), json!({"$ref": "#"}))).collect();
        let (spec, cut) = spec_of("{}", &json!({"type": "object", "properties": properties}), 100_000);
        assert!(cut && spec.to_string().len() <= 100_000);
        assert_eq!(spec["properties"]["k29"]["properties"]["k29"]["type"], "object");
    }
}
