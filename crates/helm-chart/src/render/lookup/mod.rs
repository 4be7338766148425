//! The result of a `lookup`, which stays JSON text except for the maps that templates touch.
//!
//! A list of a thousand Pods would take several times its text as a tree, and a template reads a few fields of each.
//! Touching a map builds its entries and the lists among them. The maps inside those wait for their own turn.

mod survey;

use std::fmt;
use std::sync::Arc;

use go_template::{Budget, Error, List, Map, Str, Value};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::footprint::LookupText;

pub(super) fn parse(text: LookupText, budget: &Budget) -> Result<Map, Error> {
    let cost = survey::survey(&text).map_err(|error| Error::new(format!("the answer cannot be read: {error}")))?;
    budget.spend(cost.steps)?;
    // Nothing can stop a map from being built once a template touches it, so the largest has to fit from the start.
    budget.reserve(cost.largest_map / 2)?;
    let text = Arc::new(text);
    Ok(lazy_map(&text, &text))
}

/// `json` is a part of `text`.
fn lazy_map(text: &Arc<LookupText>, json: &str) -> Map {
    let start = json.as_ptr().addr() - text.as_ptr().addr();
    let range = start..start + json.len();
    let text = Arc::clone(text);
    Map::lazy(move || build(&text, &text[range]).as_map().cloned().unwrap_or_default())
}

fn member(text: &Arc<LookupText>, json: &RawValue) -> Value {
    if json.get().starts_with('{') { lazy_map(text, json.get()).into() } else { build(text, json.get()) }
}

fn build(text: &Arc<LookupText>, json: &str) -> Value {
    // The survey has read all of the text with the same parser, so no error is left to find.
    serde_json::Deserializer::from_str(json).deserialize_any(Builder(text)).unwrap_or_default()
}

struct Builder<'a>(&'a Arc<LookupText>);

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Int64(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(item) = items.next_element()? {
            values.push(member(self.0, item));
        }
        values.shrink_to_fit();
        Ok(List::from(values).into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut pairs = Vec::<(Str, Value)>::new();
        while let Some((key, value)) = entries.next_entry::<&RawValue, &RawValue>()? {
            let Value::String(key) = member(self.0, key) else { return Err(de::Error::custom("a key is no string")) };
            pairs.push((key, member(self.0, value)));
        }
        pairs.shrink_to_fit();
        Ok(Map::from_iter(pairs).into())
    }
}
