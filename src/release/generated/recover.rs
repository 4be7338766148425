//! Finds a release's generated values in its objects, for when no record holds them.
//!
//! A render that drew new values shows where each one goes. What the existing object has there is the old value.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Drawn;
use crate::search::Finder;
use crate::storage::Draw;

/// How many bytes before a value must be the same in both texts.
const CONTEXT: usize = 8;
/// One byte of context is enough for a value of this length. Other text hardly ever has its length and alphabet too.
const UNMISTAKABLE_LENGTH: usize = 12;
/// A generated certificate is drawn together with its key, and a chart puts the two in different fields.
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

/// An object as it is rendered now, and as it exists. Secrets have all of their values in `data`.
pub struct Counterparts {
    pub rendered: Value,
    pub existing: Value,
}

/// The draws for a render that has the existing objects' values. `None` if they hold none of the fresh ones.
///
/// A value that its function could not have returned is harmless here, because the render ignores it.
pub fn recover(drawn: &Drawn, objects: &[Counterparts]) -> Option<Vec<Draw>> {
    let mut texts = Vec::new();
    // Secrets come first, because other objects may hold stale copies of their values.
    for is_secret in [true, false] {
        for pair in objects.iter().filter(|pair| (pair.rendered["kind"] == "Secret") == is_secret) {
            differing_texts(&pair.rendered, &pair.existing, &mut texts);
        }
    }
    let fresh = drawn.calls.iter().filter(|call| call.is_fresh && call.is_recognisable());
    let parts = fresh.flat_map(|call| call.draw.value.split_inclusive(END_OF_CERTIFICATE));
    let finder = Finder::new(&parts.map(Into::into).collect());
    let mut old_values = HashMap::new();
    for (new, old) in &texts {
        for part in finder.patterns_in(new) {
            if !old_values.contains_key(part) {
                old_values.extend(old_value(part, new, old).map(|value| (part, value)));
            }
        }
    }
    let find = |part: &str| old_values.get(part).copied();
    let mut has_recovered = false;
    let mut replay = drawn.to_replay(|call| {
        if !call.is_fresh {
            return Some(call.draw.value.clone());
        }
        if !call.is_recognisable() {
            return None;
        }
        let found: Option<String> = call.draw.value.split_inclusive(END_OF_CERTIFICATE).map(find).collect();
        has_recovered |= found.is_some();
        found
    });
    replay.extend(drawn.unused.iter().cloned());
    has_recovered.then_some(replay)
}

/// The keys that both Secrets have, with different values.
pub fn changed_secret_keys(one: &Value, other: &Value) -> BTreeSet<String> {
    let data = one["data"].as_object().into_iter().flatten();
    let changed = data.filter(|(key, value)| other["data"].get(key).is_some_and(|other| other != *value));
    changed.map(|(key, _)| key.clone()).collect()
}

/// Collects each pair of different strings at the same place, and what they are in base64.
fn differing_texts(new: &Value, old: &Value, texts: &mut Vec<(String, String)>) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, new) in new {
                differing_texts(new, old.get(key).unwrap_or(&Value::Null), texts);
            }
        }
        (Value::Array(new), Value::Array(old)) => {
            for (new, old) in new.iter().zip(old) {
                differing_texts(new, old, texts);
            }
        }
        (Value::String(new), Value::String(old)) if new != old => {
            texts.push((new.clone(), old.clone()));
            let decode = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
            if let (Some(new), Some(old)) = (decode(new), decode(old)) {
                differing_texts(&new.into(), &old.into(), texts);
            }
        }
        _ => {}
    }
}

/// What `old` has where `new` has `value`.
fn old_value<'o>(value: &str, new: &str, old: &'o str) -> Option<&'o str> {
    let (before, after) = new.split_once(value)?;
    let old_end = old.len().checked_sub(after.len());
    // The text on either side may have changed its length, and so may a key in PEM.
    let places = [
        Some((before.len(), before.len() + value.len())),
        old_end.and_then(|end| Some((end.checked_sub(value.len())?, end))),
        old_end.map(|end| (before.len(), end)),
    ];
    let context_length = if value.len() >= UNMISTAKABLE_LENGTH { 1 } else { CONTEXT };
    let context = &before.as_bytes()[before.len().saturating_sub(context_length)..];
    places.into_iter().flatten().find_map(|(start, end)| {
        let found = old.get(start..end)?;
        let has_same_start = if before.is_empty() { start == 0 } else { old.as_bytes()[..start].ends_with(context) };
        (has_same_start && old.as_bytes().get(end) == after.as_bytes().first()).then_some(found)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_only_between_the_same_neighbours() {
        let cases = [
            ("the whole text", "NEW1", "old1", Some("old1")),
            ("of another length", "NEW1", "longer", Some("longer")),
            ("inside a URL", "pg://app:NEW1@db", "pg://app:old1@db", Some("old1")),
            ("the host has changed", "pg://app:NEW1@db", "pg://app:old1@typo", Some("old1")),
            ("the start has changed", "user: a, password: NEW1", "user: admin, password: old1", Some("old1")),
            ("beside another value", "a=ONE1 and b=NEW1 and c=TWO2", "a=one1 and b=old1 and c=two2", Some("old1")),
            ("another text altogether", "password: NEW1", "username: root", None),
            ("it is not in the text", "password: HASH", "password: hash", None),
            ("inside a character", "aNEW1b", "a\u{e9}\u{e9}\u{e9}", None),
        ];
        for (name, new, old, expected) in cases {
            assert_eq!(old_value("NEW1", new, old), expected, "{name}");
        }
        let after_another_user = old_value("NEW456789012", "pg://app:NEW456789012@db", "pg://admin:old456789012@db");
        assert_eq!(after_another_user, Some("old456789012"));
    }
}
