//! Reads the nested keys of a watch, and says at which of them a mistake is.

use std::fmt::{self, Display};

use serde_json::Value;

use super::nearest;
use crate::json::Object;

/// A mistake inside the value of one of a watch's keys.
#[derive(Debug)]
pub struct Invalid {
    /// The keys and positions that lead to it, outermost first.
    steps: Vec<Step>,
    cause: String,
}

#[derive(Debug)]
enum Step {
    Key(String),
    Index(String),
}

impl Invalid {
    pub fn new(cause: impl Display) -> Self {
        Self { steps: Vec::new(), cause: cause.to_string() }
    }

    /// The same mistake, as seen from the map that has `key`.
    pub fn at(mut self, key: &str) -> Self {
        self.steps.insert(0, Step::Key(key.to_owned()));
        self
    }

    pub fn at_index(mut self, index: usize) -> Self {
        self.steps.insert(0, Step::Index(index.to_string()));
        self
    }

    pub fn steps(&self) -> Vec<&str> {
        self.steps.iter().map(|(Step::Key(step) | Step::Index(step))| step.as_str()).collect()
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            match step {
                Step::Key(key) => write!(f, "{key}: ")?,
                Step::Index(index) => write!(f, "[{index}]: ")?,
            }
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Invalid {}

/// A map whose keys are all known. A key whose value is null counts as left out.
pub struct Fields<'a>(&'a Object);

impl<'a> Fields<'a> {
    pub fn new(value: &'a Value, known: &[&str]) -> Result<Self, Invalid> {
        let fields = map(value)?;
        match fields.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => {
                Err(Invalid::new(format!("unknown key; did you mean {}?", nearest(key, known.iter().copied()))).at(key))
            }
            None => Ok(Self(fields)),
        }
    }

    pub fn optional<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&'a Value) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        self.0.get(key).filter(|value| !value.is_null()).map(parse).transpose().map_err(|invalid| invalid.at(key))
    }

    pub fn required<T>(&self, key: &str, parse: impl FnOnce(&'a Value) -> Result<T, Invalid>) -> Result<T, Invalid> {
        self.optional(key, parse)?.ok_or_else(|| Invalid::new("it is required").at(key))
    }
}

pub fn map(value: &Value) -> Result<&Object, Invalid> {
    value.as_object().ok_or_else(|| Invalid::new("it must be a map"))
}

pub fn text(value: &Value) -> Result<&str, Invalid> {
    let advice = if value.is_array() { "" } else { "; put it in quotes" };
    value.as_str().ok_or_else(|| Invalid::new(format!("it must be text{advice}")))
}

pub fn flag(value: &Value) -> Result<bool, Invalid> {
    value.as_bool().ok_or_else(|| Invalid::new("it must be true or false"))
}

/// Reads each item of a list.
pub fn items<'a, T>(
    value: &'a Value,
    mut parse: impl FnMut(&'a Value) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    let items = value.as_array().ok_or_else(|| Invalid::new("it must be a list"))?;
    items.iter().enumerate().map(|(index, item)| parse(item).map_err(|invalid| invalid.at_index(index))).collect()
}

/// Reads each entry of a map.
pub fn entries<'a, T>(
    value: &'a Value,
    mut parse: impl FnMut(&'a str, &'a Value) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    map(value)?.iter().map(|(key, value)| parse(key, value).map_err(|invalid| invalid.at(key))).collect()
}

/// Reads text with a function that has an error type of its own.
pub fn text_as<T, E: Display>(parse: impl Fn(&str) -> Result<T, E>) -> impl Fn(&Value) -> Result<T, Invalid> {
    move |value| parse(text(value)?).map_err(Invalid::new)
}
