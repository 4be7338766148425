//! Reads the JSON of a lookup once and keeps nothing, to find its faults and what it may cost to build.

use std::fmt;

use go_template::Value;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// What a map that has not been touched yet takes, and what a list or a long string takes beside its contents.
const LAZY_MAP_BYTES: usize = 144;
const BLOCK_BYTES: usize = 48;

#[derive(Default)]
pub(super) struct Cost {
    /// The work of building every map.
    pub(super) steps: usize,
    /// The most bytes that building one map takes.
    pub(super) largest_map: usize,
}

/// serde_json refuses a text that is nested more than 128 levels deep.
pub(super) fn survey(text: &str) -> serde_json::Result<Cost> {
    // serde's own message for another type would quote the text, which may be a secret.
    if !text.trim_ascii_start().starts_with('{') {
        return Err(de::Error::custom("it is not a JSON object"));
    }
    let mut cost = Cost::default();
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.deserialize_map(Surveyor { cost: &mut cost, depth: 0 })?;
    deserializer.end().map(|()| cost)
}

/// Gives the bytes that a value adds to the map that it is built with.
struct Surveyor<'a> {
    cost: &'a mut Cost,
    depth: usize,
}

impl Surveyor<'_> {
    fn inner(&mut self) -> Surveyor<'_> {
        Surveyor { cost: self.cost, depth: self.depth + 1 }
    }

    /// Each container around a value scans its text once more.
    fn count(self, text_len: usize, bytes: usize) -> usize {
        self.cost.steps += 1 + (8 + text_len) * self.depth / 256;
        size_of::<Value>() + bytes
    }
}

impl<'de> DeserializeSeed<'de> for Surveyor<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Surveyor<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_unit<E>(self) -> Result<usize, E> {
        Ok(self.count(0, 0))
    }

    fn visit_bool<E>(self, _: bool) -> Result<usize, E> {
        Ok(self.count(0, 0))
    }

    fn visit_i64<E>(self, _: i64) -> Result<usize, E> {
        Ok(self.count(0, 0))
    }

    fn visit_u64<E>(self, _: u64) -> Result<usize, E> {
        Ok(self.count(0, 0))
    }

    fn visit_f64<E>(self, _: f64) -> Result<usize, E> {
        Ok(self.count(0, 0))
    }

    fn visit_str<E>(self, text: &str) -> Result<usize, E> {
        Ok(self.count(text.len(), if text.len() < size_of::<Value>() { 0 } else { BLOCK_BYTES + text.len() }))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<usize, A::Error> {
        let mut bytes = BLOCK_BYTES;
        while let Some(item) = items.next_element_seed(self.inner())? {
            bytes += item;
        }
        Ok(self.count(0, bytes))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<usize, A::Error> {
        let mut bytes = BLOCK_BYTES;
        while let Some(key) = entries.next_key_seed(self.inner())? {
            bytes += key + entries.next_value_seed(self.inner())?;
        }
        self.cost.largest_map = self.cost.largest_map.max(bytes);
        Ok(self.count(0, LAZY_MAP_BYTES))
    }
}
