//! Reads parts of JSON text without building a tree, which can take a hundred times the memory of its text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Object, tree_size};

/// The text of one JSON value. As in a `Value`, whatever is missing or has another type reads as null or as empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(pub &'a str);

impl<'a> Raw<'a> {
    pub const NULL: Self = Self("null");

    /// Text that is not UTF-8 is no JSON, and reads as null.
    pub fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or(Self::NULL, Self)
    }

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    pub fn is_map(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    /// `None` if the value has another type.
    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    /// The string, or an empty one.
    pub fn text(self) -> Cow<'a, str> {
        if self.0.starts_with('"') { self.parse::<Text>().unwrap_or_default().0 } else { Cow::default() }
    }

    pub fn at(self, path: &[&str]) -> Self {
        path.iter().fold(self, |value, name| value.fields([name])[0])
    }

    /// Finds several fields of a map in one pass over it.
    pub fn fields<const N: usize>(self, names: [&str; N]) -> [Self; N] {
        let mut found = [Self::NULL; N];
        self.each_field(|name, value| {
            if let Some(at) = names.iter().position(|wanted| *wanted == name) {
                found[at] = value;
            }
        });
        found
    }

    /// Returns false if this is not a valid map.
    pub fn each_field(self, visit: impl FnMut(Cow<'a, str>, Self)) -> bool {
        let mut reader = serde_json::Deserializer::from_str(self.0);
        !self.is_null() && reader.deserialize_map(EachField(visit)).and_then(|()| reader.end()).is_ok()
    }

    pub fn each_item(self, visit: impl FnMut(Self)) {
        if self.is_list() {
            serde_json::Deserializer::from_str(self.0).deserialize_seq(EachItem(visit)).ok();
        }
    }

    /// A tree of only these fields of the map. A field whose tree would take more than `limit` bytes is left out.
    pub fn tree_of(self, names: &[&str], limit: usize) -> Value {
        let mut tree = Object::new();
        self.each_field(|name, value| {
            if names.contains(&&*name) && tree_size(value.0) <= limit {
                tree.insert(name.into(), value.parse().unwrap_or_default());
            }
        });
        tree.into()
    }

    /// The map with these fields set to other JSON, and its keys sorted.
    pub fn with(self, changes: &[(&'a str, Self)]) -> String {
        let mut fields = BTreeMap::new();
        self.each_field(|name, value| {
            fields.insert(name, value);
        });
        fields.extend(changes.iter().map(|(name, value)| (Cow::Borrowed(*name), *value)));
        let fields: Vec<_> =
            fields.iter().map(|(name, value)| format!("{}:{}", super::string(name), value.0)).collect();
        format!("{{{}}}", fields.join(","))
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize, Default)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct EachField<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, Raw<'a>)> Visitor<'a> for EachField<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Text(name), value)) = map.next_entry::<Text, &RawValue>()? {
            (self.0)(name, Raw(value.get()));
        }
        Ok(())
    }
}

struct EachItem<F>(F);

impl<'a, F: FnMut(Raw<'a>)> Visitor<'a> for EachItem<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element::<&RawValue>()? {
            (self.0)(Raw(item.get()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_missing_or_of_another_type_reads_as_empty() {
        let object = Raw(r#"{"a": {"b\u0021": "x\n", "c": [1, {"d": 2}]}, "e": 7}"#);
        let cases: [(&[&str], _, _); 5] = [
            (&["a", "b!"], r#""x\n""#, "x\n"),
            (&["e"], "7", ""),
            (&["e", "f"], "null", ""),
            (&["a", "c", "d"], "null", ""),
            (&["z", "z"], "null", ""),
        ];
        for (path, json, text) in cases {
            assert_eq!((object.at(path).0, &*object.at(path).text()), (json, text), "{path:?}");
        }
        let mut items = Vec::new();
        object.at(&["a", "c"]).each_item(|item| items.push(item.0));
        assert_eq!(items, ["1", r#"{"d": 2}"#]);
    }

    #[test]
    fn a_tree_has_only_the_named_fields_that_fit() {
        let map = format!(r#"{{"a":1,"large":[{}{{}}],"other":3,"z":{{"b":2}}}}"#, r#"{"a":0},"#.repeat(100));
        assert_eq!(Raw(&map).tree_of(&["a", "large", "z"], 4000), serde_json::json!({"a": 1, "z": {"b": 2}}));
    }

    #[test]
    fn changed_fields_keep_the_keys_sorted() {
        assert_eq!(Raw(r#"{"a":[1],"c":2}"#).with(&[("c", Raw("3")), ("b", Raw("{}"))]), r#"{"a":[1],"b":{},"c":3}"#);
    }
}
