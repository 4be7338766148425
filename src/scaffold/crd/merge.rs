//! Brings the schema of a CRD's `spec` up to date, and keeps what its author has added. These functions are pure.
//!
//! Nothing records what was generated. So a key, a type, a limit or a description counts as generated only if one of the charts at hand,
//! the *bases*, would give the very same. All else is the author's.

use serde_json::Value;

use super::limits::{self, COPIED};
use super::schema::DEFAULT_IS;
use crate::json::{self, Object};
use crate::openapi::{INT_OR_STRING, KEEPS_UNKNOWN, type_of};

/// The keywords that say which types a key takes.
const TYPE_KEYWORDS: [&str; 4] = ["type", "items", INT_OR_STRING, KEEPS_UNKNOWN];

#[derive(Default)]
pub struct Remarks {
    /// Each change that could refuse an existing resource.
    pub risks: Vec<String>,
    /// Each limit that stays although the chart allows more, because it may be the author's.
    pub kept: Vec<String>,
    /// Each limit that goes, because the kind's API does not have it.
    pub dropped: Vec<String>,
}

/// `path` names the schema in the remarks.
pub fn merge(old: &Value, new: &Value, bases: &[&Value], path: &str, remarks: &mut Remarks) -> Value {
    let Some(mut merged) = old.as_object().cloned() else { return old.clone() };
    let (old_type, new_type) = (type_of(old), type_of(new));
    let is_wider = accepts_all_of(new_type, old_type);
    let is_authors_type = is_wider && !bases.iter().any(|base| type_of(base) == old_type);
    if old_type != new_type && !is_authors_type {
        if !is_wider {
            remarks.risks.push(format!("{path} takes {old_type} now, and would take only {new_type}"));
        }
        merged.retain(|keyword, _| !TYPE_KEYWORDS.contains(&keyword.as_str()));
        merged
            .extend(TYPE_KEYWORDS.iter().filter_map(|&keyword| Some((keyword.to_owned(), new.get(keyword)?.clone()))));
        if new[KEEPS_UNKNOWN] != true {
            merged.remove("properties");
        }
    }
    merge_limits(&mut merged, new, bases, path, remarks);
    let is_generated = |description| bases.iter().any(|base| prose(&base["description"]) == prose(description));
    if let Some(description) = new.get("description").filter(|_| old.get("description").is_none_or(is_generated)) {
        merged.insert("description".into(), description.clone());
    }

    // An object that prunes unknown keys hides values from the kind's users on purpose, so it gets and loses none.
    let is_open = merged.get(KEEPS_UNKNOWN) == Some(&Value::Bool(true))
        && merged.get("type").is_none_or(|name| name == "object")
        && !merged.contains_key("additionalProperties");
    let mut keys = merged.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let has = |schema: &Value, name: &str| schema["properties"].get(name).is_some();
    let is_dropped = |name: &str| !has(new, name) && bases.iter().any(|base| has(base, name));
    keys.retain(|name, key| !(is_open && is_dropped(name) && looks_generated(key, &bases_of(bases, name))));
    for (name, new_key) in new["properties"].as_object().into_iter().flatten() {
        let bases = bases_of(bases, name);
        match keys.get_mut(name) {
            Some(key) => *key = merge(key, new_key, &bases, &format!("{path}.{name}"), remarks),
            None if is_open => drop(keys.insert(name.clone(), new_key.clone())),
            None => {}
        }
    }
    if keys.is_empty() {
        merged
            .retain(|keyword, value| keyword != "properties" || value.as_object().is_some_and(|keys| keys.is_empty()));
    } else {
        merged.insert("properties".into(), keys.into());
    }
    merged.into()
}

fn merge_limits(merged: &mut Object, new: &Value, bases: &[&Value], path: &str, remarks: &mut Remarks) {
    for keyword in COPIED {
        let (old, new) = (merged.get(keyword).cloned().unwrap_or_default(), &new[keyword]);
        let is_wider = limits::allows_as_much(keyword, new, &old);
        if is_wider && limits::allows_as_much(keyword, &old, new) {
            continue;
        }
        if is_wider && !bases.iter().any(|base| base[keyword] == old) {
            remarks.kept.extend((!new.is_null()).then(|| format!("{keyword} of {path}")));
            continue;
        }
        // A limit that every chart at hand has had refuses only what could never be installed.
        let was_always_there = old.is_null() && bases.iter().all(|base| base[keyword] == *new);
        if !is_wider && !was_always_there {
            remarks.risks.push(limits::describe_narrowing(path, keyword, new));
        }
        match new {
            Value::Null => merged.remove(keyword),
            _ => merged.insert(keyword.into(), new.clone()),
        };
    }
}

fn bases_of<'a>(bases: &[&'a Value], key: &str) -> Vec<&'a Value> {
    bases.iter().filter_map(|base| base["properties"].get(key)).collect()
}

/// A description without the sentence about the default.
fn prose(description: &Value) -> &str {
    let text = json::text(description);
    text.rsplit_once(DEFAULT_IS).map_or(text, |(prose, _)| prose).trim_end_matches(['.', ' '])
}

pub fn accepts_all_of(wider: &str, narrower: &str) -> bool {
    matches!((wider, narrower), ("anything", _) | ("number", "integer") | ("integer or string", "integer" | "string"))
}

/// Whether a key has nothing in it that only an author would write.
fn looks_generated(schema: &Value, bases: &[&Value]) -> bool {
    let is_plain = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "properties" => value
            .as_object()
            .is_some_and(|keys| keys.iter().all(|(name, key)| looks_generated(key, &bases_of(bases, name)))),
        "items" => looks_generated(value, &[]),
        limit if COPIED.contains(&limit) => bases.iter().any(|base| base[limit] == *value),
        keyword => matches!(keyword, "description" | "nullable") || TYPE_KEYWORDS.contains(&keyword),
    };
    schema["nullable"] == true && schema.as_object().is_some_and(|keywords| keywords.iter().all(is_plain))
}

#[cfg(test)]
mod tests {
    use helm_chart::yaml;

    use super::*;

    /// Reads YAML in which `OPEN` stands for what a generated key with no type has.
    fn schema(text: &str) -> Value {
        yaml::parse(&text.replace("OPEN", &format!("nullable: true, {KEEPS_UNKNOWN}: true"))).unwrap()
    }

    #[test]
    fn what_the_chart_says_is_brought_up_to_date_and_the_rest_stays() {
        // The columns are the CRD, the old chart, the new chart, the result, and whether that needs --force.
        let cases = [
            ("{OPEN}", "{OPEN}", "{OPEN, properties: {a: {OPEN}}}", "{OPEN, properties: {a: {OPEN}}}", false),
            ("{OPEN, properties: {a: {OPEN}}}", "{properties: {a: {}}}", "{OPEN}", "{OPEN}", false),
            (
                "{OPEN, properties: {a: {OPEN, enum: [1]}}}",
                "{properties: {a: {}}}",
                "{OPEN}",
                "{OPEN, properties: {a: {OPEN, enum: [1]}}}",
                false,
            ),
            ("{OPEN, properties: {own: {OPEN}}}", "{}", "{OPEN}", "{OPEN, properties: {own: {OPEN}}}", false),
            ("{type: object}", "{OPEN}", "{OPEN, properties: {image: {OPEN}}}", "{type: object}", false),
            ("{type: integer, minimum: 1}", "{OPEN}", "{OPEN}", "{type: integer, minimum: 1}", false),
            ("{type: integer, nullable: true}", "{type: integer}", "{OPEN}", "{OPEN}", false),
            ("{type: integer}", "{type: integer}", "{type: number}", "{type: number}", false),
            ("{OPEN}", "{OPEN, enum: [1]}", "{OPEN, enum: [1]}", "{OPEN, enum: [1]}", false),
            ("{OPEN}", "{OPEN}", "{OPEN, enum: [1]}", "{OPEN, enum: [1]}", true),
            ("{OPEN, enum: [1]}", "{OPEN, enum: [1]}", "{OPEN, enum: [1, 2]}", "{OPEN, enum: [1, 2]}", false),
            ("{OPEN, minimum: 1}", "{OPEN, minimum: 1}", "{OPEN}", "{OPEN}", false),
            ("{OPEN, maximum: 3}", "{OPEN, maximum: 9}", "{OPEN, maximum: 9}", "{OPEN, maximum: 3}", false),
            ("{OPEN, maximum: 9}", "{OPEN, maximum: 9}", "{OPEN, maximum: 3}", "{OPEN, maximum: 3}", true),
            ("{type: string}", "{type: string}", "{type: integer}", "{type: integer}", true),
            ("{OPEN, properties: {a: {OPEN}}}", "{OPEN}", "{type: string}", "{type: string, nullable: true}", true),
            (
                "{OPEN, description: Old}",
                "{description: Old}",
                "{OPEN, description: New}",
                "{OPEN, description: New}",
                false,
            ),
            (
                "{OPEN, description: Own}",
                "{description: Old}",
                "{OPEN, description: New}",
                "{OPEN, description: Own}",
                false,
            ),
        ];
        for (old, base, new, expected, is_risky) in cases {
            let mut remarks = Remarks::default();
            let merged = merge(&schema(old), &schema(new), &[&schema(base), &schema(new)], "spec", &mut remarks);
            assert_eq!((merged, !remarks.risks.is_empty()), (schema(expected), is_risky), "{old} to {new}");
        }
    }
}
