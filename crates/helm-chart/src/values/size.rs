//! How much memory values will take in another form, so that it can be reserved before they are converted.

use go_template::{Map, Value};

use super::{MAX_DEPTH, Values};

/// What a map, a list and a long string take beside their contents, with the allocator's rounding.
const MAP_BYTES: usize = 120;
const LIST_BYTES: usize = 64;
const STRING_BYTES: usize = 32;

/// A string up to this length fits inside its value.
const INLINE_LEN: usize = 22;

/// `serde_json` keeps an object in a B-tree, each node of which has room for this many entries and this size.
const NODE_ENTRIES: usize = 11;
const NODE_BYTES: usize = 640;

/// The bytes of `map_from_json(values)`.
pub(crate) fn size_as_map(values: &Values) -> usize {
    fn string(text: &str) -> usize {
        if text.len() > INLINE_LEN { STRING_BYTES + text.len() } else { 0 }
    }
    fn map(values: &Values, depth: usize) -> usize {
        let entries = values.iter().map(|(key, item)| size_of::<Value>() + string(key) + value(item, depth + 1));
        MAP_BYTES + entries.sum::<usize>()
    }
    fn value(json: &serde_json::Value, depth: usize) -> usize {
        let contents = match json {
            _ if depth > MAX_DEPTH => 0,
            serde_json::Value::String(text) => string(text),
            serde_json::Value::Array(items) => {
                LIST_BYTES + items.iter().map(|item| value(item, depth + 1)).sum::<usize>()
            }
            serde_json::Value::Object(entries) => map(entries, depth),
            _ => 0,
        };
        size_of::<Value>() + contents
    }
    map(values, 0)
}

/// The bytes of `map_to_json(map)`.
pub(crate) fn size_as_json(map: &Map) -> usize {
    fn block(len: usize) -> usize {
        if len == 0 { 0 } else { (len + 8).next_multiple_of(16).max(32) }
    }
    fn contents(value: &Value) -> usize {
        match value {
            Value::String(text) => block(text.len()),
            Value::List(items) => {
                block(items.len() * size_of::<serde_json::Value>()) + items.iter().map(contents).sum::<usize>()
            }
            Value::Map(map) => size_as_json(map),
            _ => 0,
        }
    }
    let entries = map.entries();
    let nodes = entries.len().div_ceil(NODE_ENTRIES) + usize::from(entries.len() > NODE_ENTRIES);
    nodes * NODE_BYTES + entries.iter().map(|(key, value)| block(key.len()) + contents(value)).sum::<usize>()
}
