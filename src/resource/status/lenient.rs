//! Reads a status field by field. Users and other controllers write to it too, and one field of the wrong type must not
//! cost the others, such as the list of objects that an uninstall needs.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A value of the wrong type reads as the default.
pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

/// The items of a list that can be read.
pub fn items<'de, D: Deserializer<'de>, T: DeserializeOwned, C: FromIterator<T>>(
    deserializer: D,
) -> Result<C, D::Error> {
    let items: Vec<Value> = or_default(deserializer)?;
    Ok(items.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
}

/// The entries of a map that can be read.
pub fn entries<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    let entries: BTreeMap<String, Value> = or_default(deserializer)?;
    Ok(entries.into_iter().filter_map(|(key, value)| Some((key, serde_json::from_value(value).ok()?))).collect())
}
