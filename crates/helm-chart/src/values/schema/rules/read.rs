//! Reads [`Rules`] from the text of a schema.
//!
//! Every function here returns `None` for what it does not know, or for what might break the schema's metaschema.
//! `boon` then compiles the schema, and names the fault if there is one.

use std::collections::HashMap;
use std::sync::OnceLock;

use boon::Draft;
use go_template::{Budget, Entries, Limits, List, Str, Value};
use serde_json::json;

use super::super::dialect::rust_pattern;
use super::{Comparison, Measure, Members, Rule, Rules, StringTest, StringTestIndex, Subschema, TYPES, are_distinct};

impl Rules {
    /// The rules of a schema of draft 7 or later that is surely sound, and uses only common keywords.
    pub(in super::super) fn read(text: &[u8]) -> Option<Self> {
        // The size of a file is limited already.
        let budget = Budget::new(Limits { memory: usize::MAX, steps: u64::MAX });
        let document = sprig::json::decode(text, &budget).ok()?;
        let root = document.as_map()?;
        let draft = match root.get("$schema") {
            Some(url) => Draft::from_url(text_of(&url)?)?,
            None => Draft::V2020_12,
        };
        let mut reader = Reader {
            document: &document,
            is_draft_7: match draft {
                Draft::V7 => true,
                Draft::V2019_09 | Draft::V2020_12 => false,
                _ => return None,
            },
            address: root.get("$id"),
            subschemas: Vec::new(),
            indexes: HashMap::new(),
            string_tests: HashMap::new(),
        };
        reader.subschema(&document)?;
        reader.finish()
    }
}

struct Reader<'a> {
    document: &'a Value,
    is_draft_7: bool,
    /// The `$id` of the root.
    address: Option<Value>,
    /// Every subschema that has been met. They are read in this order, so that no chain of references can overflow the
    /// stack.
    subschemas: Vec<Value>,
    /// The index of each subschema, by the address of its keywords.
    indexes: HashMap<*const (Str, Value), Subschema>,
    /// The index of each test, by its schema.
    string_tests: HashMap<String, StringTestIndex>,
}

impl Reader<'_> {
    fn finish(mut self) -> Option<Rules> {
        let mut subschemas = Vec::new();
        while let Some(schema) = self.subschemas.get(subschemas.len()) {
            subschemas.push(match schema {
                Value::Map(keywords) => self.rules(&keywords.entries(), subschemas.is_empty())?,
                Value::Bool(true) => Box::default(),
                Value::Bool(false) => Box::from([Rule::Never]),
                _ => return None,
            });
        }
        subschemas.shrink_to_fit();
        let mut tests: Vec<_> = self.string_tests.into_iter().collect();
        tests.sort_by_key(|&(_, index)| index);
        let tests = tests.into_iter().map(|(schema, _)| StringTest { schema, validator: OnceLock::new() });
        Some(Rules { subschemas, string_tests: tests.collect() })
    }

    /// Gives `schema` an index, and queues it if it is new.
    fn subschema(&mut self, schema: &Value) -> Option<Subschema> {
        let next = Subschema::try_from(self.subschemas.len()).ok()?;
        let index = match schema {
            Value::Map(keywords) => *self.indexes.entry(keywords.entries().as_ptr()).or_insert(next),
            _ => next,
        };
        if index == next {
            self.subschemas.push(schema.clone());
        }
        Some(index)
    }

    fn rules(&mut self, keywords: &Entries, is_root: bool) -> Option<Box<[Rule]>> {
        let get = |wanted: &str| keywords.iter().find(|(keyword, _)| keyword == wanted).map(|(_, value)| value);
        let mut rules = Vec::new();
        let mut members = None;
        for (keyword, value) in keywords.iter() {
            match keyword.as_bytes() {
                b"properties" => members.get_or_insert_with(Members::default).named = self.by_name(value)?,
                b"patternProperties" => {
                    let schemas = self.by_name(value)?;
                    let patterns = schemas.iter().map(|(pattern, schema)| Some((self.pattern(pattern)?, *schema)));
                    members.get_or_insert_with(Members::default).patterns = patterns.collect::<Option<_>>()?;
                }
                b"additionalProperties" => {
                    members.get_or_insert_with(Members::default).others = Some(self.subschema(value)?);
                }
                b"dependencies" => {
                    for (name, needs) in value.as_map()?.entries().iter() {
                        let rule = match needs {
                            Value::List(_) => required(needs)?,
                            _ => Rule::All([self.subschema(needs)?].into()),
                        };
                        rules.push(Rule::IfPresent(Box::new((name.clone(), rule))));
                    }
                }
                b"if" => {
                    let then = get("then").and_then(|schema| self.subschema(schema));
                    let otherwise = get("else").and_then(|schema| self.subschema(schema));
                    rules.push(Rule::If { condition: self.subschema(value)?, then, otherwise });
                }
                b"format" if self.is_draft_7 => {
                    let schema =
                        json!({"$schema": "http://json-schema.org/draft-07/schema", "format": text_of(value)?});
                    rules.push(Rule::String(self.string_test(&schema)?));
                }
                b"$id" => self.is_harmless_id(text_of(value)?, is_root).then_some(())?,
                other => rules.extend(self.rule(other, value)?),
            }
        }
        rules.extend(members.map(|members| Rule::Members(Box::new(members))));
        if let Some(reference) = get("$ref") {
            // Draft 7 ignores the keywords beside a reference, but `boon` makes exceptions.
            if self.is_draft_7 {
                if get("const").is_some() || (is_root && self.address.is_some()) {
                    return None;
                }
                rules.clear();
            }
            let target = self.resolve(text_of(reference)?)?;
            rules.push(Rule::All([self.subschema(&target)?].into()));
        }
        // A new block of the right size is cheaper than shrinking this one.
        Some(rules.drain(..).collect())
    }

    /// The rule for a keyword that stands alone, if it has one.
    fn rule(&mut self, keyword: &[u8], value: &Value) -> Option<Option<Rule>> {
        Some(Some(match keyword {
            b"type" => Rule::Type(types(value)?),
            b"enum" => Rule::Enum(distinct_items(value).filter(|choices| !choices.is_empty())?.clone()),
            b"const" => Rule::Enum(vec![value.clone()].into()),
            b"required" => required(value)?,
            b"pattern" => Rule::String(self.pattern(value.as_str()?)?),
            b"minimum" => bound(Measure::Number, f64::ge, value)?,
            b"maximum" => bound(Measure::Number, f64::le, value)?,
            b"exclusiveMinimum" => bound(Measure::Number, f64::gt, value)?,
            b"exclusiveMaximum" => bound(Measure::Number, f64::lt, value)?,
            b"minLength" => bound(Measure::Characters, f64::ge, value)?,
            b"maxLength" => bound(Measure::Characters, f64::le, value)?,
            b"minItems" => bound(Measure::Items, f64::ge, value)?,
            b"maxItems" => bound(Measure::Items, f64::le, value)?,
            b"minProperties" => bound(Measure::Properties, f64::ge, value)?,
            b"maxProperties" => bound(Measure::Properties, f64::le, value)?,
            b"uniqueItems" if matches!(value, Value::Bool(true)) => Rule::UniqueItems,
            b"items" => Rule::Items(self.subschema(value)?),
            b"contains" => Rule::Contains(self.subschema(value)?),
            b"propertyNames" => Rule::PropertyNames(self.subschema(value)?),
            b"not" => Rule::Not(self.subschema(value)?),
            b"allOf" => Rule::All(self.listed(value)?),
            b"anyOf" => Rule::Any(self.listed(value)?),
            b"oneOf" => Rule::One(self.listed(value)?),
            _ => return self.has_no_rule(keyword, value).then_some(None),
        }))
    }

    /// Whether a keyword is well formed, and says nothing about values by itself.
    fn has_no_rule(&mut self, keyword: &[u8], value: &Value) -> bool {
        match keyword {
            b"title" | b"description" | b"format" | b"$comment" | b"$schema" | b"$ref" => value.as_str().is_some(),
            b"uniqueItems" | b"deprecated" | b"readOnly" | b"writeOnly" => matches!(value, Value::Bool(_)),
            b"examples" => value.as_list().is_some(),
            b"definitions" | b"$defs" => self.by_name(value).is_some(),
            b"then" | b"else" | b"additionalItems" => self.subschema(value).is_some(),
            b"multipleOf" | b"prefixItems" | b"minContains" | b"maxContains" => false,
            // The rest of the standard is rare. `default` and unknown keywords may hold anything.
            _ => !["$", "content", "depend", "unevaluated"].iter().any(|family| keyword.starts_with(family.as_bytes())),
        }
    }

    fn by_name(&mut self, schemas: &Value) -> Option<Box<[(Str, Subschema)]>> {
        schemas.as_map()?.entries().iter().map(|(name, schema)| Some((name.clone(), self.subschema(schema)?))).collect()
    }

    fn listed(&mut self, schemas: &Value) -> Option<Box<[Subschema]>> {
        schemas.as_list().filter(|list| !list.is_empty())?.iter().map(|schema| self.subschema(schema)).collect()
    }

    fn pattern(&mut self, pattern: &Str) -> Option<StringTestIndex> {
        let schema = json!({"pattern": pattern.to_str()?});
        if let Some(&known) = self.string_tests.get(&schema.to_string()) {
            return Some(known);
        }
        regex_syntax::parse(&rust_pattern(pattern.to_string())).ok()?;
        self.string_test(&schema)
    }

    fn string_test(&mut self, schema: &serde_json::Value) -> Option<StringTestIndex> {
        let next = StringTestIndex::try_from(self.string_tests.len()).ok()?;
        Some(*self.string_tests.entry(schema.to_string()).or_insert(next))
    }

    /// Whether an `$id` leaves the meaning of every reference as it is, and needs no check of its own.
    fn is_harmless_id(&self, id: &str, is_root: bool) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/:~".contains(&byte);
        match id.strip_prefix('#') {
            Some(fragment) => self.is_draft_7 && (fragment.is_empty() || fragment.starts_with('/')),
            None => is_root && id.strip_suffix('#').unwrap_or(id).bytes().all(is_plain),
        }
    }

    /// The schema that a reference points to. One on the web allows anything.
    fn resolve(&self, reference: &str) -> Option<Value> {
        if reference.starts_with("http://") || reference.starts_with("https://") {
            // A reference might name this document, or a metaschema, which `boon` has at hand.
            let is_elsewhere = self.address.is_none() && !reference.contains("json-schema.org");
            return is_elsewhere.then_some(Value::Bool(true));
        }
        let mut steps = reference.strip_prefix('#').filter(|pointer| !pointer.contains('%'))?.split('/');
        steps.next().filter(|anchor| anchor.is_empty())?;
        steps.try_fold(self.document.clone(), |parent, step| match parent {
            Value::List(items) => items.get(step.parse::<usize>().ok()?).cloned(),
            _ if step.contains('~') => parent.as_map()?.get(step.replace("~1", "/").replace("~0", "~")),
            _ => parent.as_map()?.get(step),
        })
    }
}

fn text_of(value: &Value) -> Option<&str> {
    value.as_str()?.to_str()
}

fn distinct_items(value: &Value) -> Option<&List> {
    value.as_list().filter(|items| are_distinct(items) == Some(true))
}

fn required(names: &Value) -> Option<Rule> {
    let names = distinct_items(names)?;
    names.iter().all(|name| name.as_str().is_some()).then(|| Rule::Required(names.clone()))
}

fn types(value: &Value) -> Option<u8> {
    let names = value.as_list().map_or(std::slice::from_ref(value), |names| names);
    let bits = names.iter().try_fold(0, |bits, name| {
        let name = name.as_str()?;
        let bit = 1 << TYPES.iter().position(|known| name == known)?;
        (bits & bit == 0).then_some(bits | bit)
    });
    bits.filter(|&bits| bits != 0)
}

fn bound(measure: Measure, holds: Comparison, bound: &Value) -> Option<Rule> {
    let bound = super::number(bound)?;
    let is_count = bound.is_sign_positive() && bound.fract() == 0.0;
    (is_count || matches!(measure, Measure::Number)).then_some(Rule::Bound(measure, holds, bound))
}
