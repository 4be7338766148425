//! The path of a value, as `helm --set` writes it: keys with dots between them, and `\.` for a dot inside a key.

use std::fmt;

use helm_chart::Values;
use serde_json::Value;

use crate::json;

/// It has at least one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuePath(Vec<String>);

#[derive(Debug, thiserror::Error)]
pub enum InvalidPath {
    #[error("{0:?} is not the path of a value, such as image.tag")]
    Shape(String),
    #[error("{0:?} cannot name items of a list or use *; name the whole list or map")]
    Partial(String),
}

impl ValuePath {
    pub fn parse(text: &str) -> Result<Self, InvalidPath> {
        let mut keys: Vec<String> = Vec::new();
        for part in text.split('.') {
            match keys.last_mut().filter(|key| key.ends_with('\\')) {
                Some(key) => key.replace_range(key.len() - 1.., &format!(".{part}")),
                None => keys.push(part.to_owned()),
            }
        }
        if text.contains(['[', '*']) {
            Err(InvalidPath::Partial(text.to_owned()))
        } else if keys.iter().any(|key| key.is_empty() || key.contains(char::is_whitespace)) || keys.len() > 32 {
            Err(InvalidPath::Shape(text.to_owned()))
        } else {
            Ok(Self(keys))
        }
    }

    pub fn keys(&self) -> &[String] {
        &self.0
    }

    pub fn join(&self, key: &str) -> Self {
        Self(self.0.iter().cloned().chain([key.to_owned()]).collect())
    }

    pub fn is_below(&self, other: &Self) -> bool {
        self != other && self.0.starts_with(&other.0)
    }

    pub fn get<'a>(&self, values: &'a Values) -> Option<&'a Value> {
        value_at(values, &self.0)
    }

    /// The part of an OpenAPI schema that describes this value.
    pub fn schema_in<'a>(&self, schema: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(schema, |schema, key| schema["properties"].get(key))
    }

    /// Lays `value` over what `values` has at this path.
    pub fn set(&self, values: &mut Values, value: Value) {
        let nest = |inner, key: &String| Value::Object(Values::from_iter([(key.clone(), inner)]));
        let mut nested = self.0.iter().rev().fold(value, nest);
        helm_chart::merge_values(values, std::mem::take(json::map_at(&mut nested, &[])));
    }
}

pub fn value_at<'a>(values: &'a Values, keys: &[String]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(values.get(first)?, |value, key| value.get(key))
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|key| key.replace('.', "\\.")).collect::<Vec<_>>().join("."))
    }
}
