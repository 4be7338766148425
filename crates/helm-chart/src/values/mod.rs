//! Values, as callers hold them (JSON) and as templates do (Go's types), and what Helm does to them before a render.

mod coalesce;
mod schema;
mod size;

use std::borrow::Cow;

use go_template::{Json, List, Map, Str, Value};

pub(crate) use coalesce::{Import, Layer, import};
pub(crate) use schema::{ChartFolder, Schema};
use size::size_as_json;
pub(crate) use size::size_as_map;

use crate::version::ValuesFiles;
use crate::yaml::{self, Build, Scalar};
use crate::{Error, HelmVersion};

/// A tree of values. An integer reaches templates as an `int64`, and any other number as a `float64`.
pub type Values = serde_json::Map<String, serde_json::Value>;

/// How deeply the values of a request may nest.
const MAX_DEPTH: usize = 256;

/// Reads a values file as `helm -f` does, in any encoding that [`yaml::decode`] knows. Every number becomes a float,
/// which is why a template prints `1000000` from such a file as `1e+06`. `path` names the file in errors.
pub fn parse_values(path: &str, bytes: &[u8]) -> Result<Values, Error> {
    HelmVersion::V3.parse_values(path, bytes)
}

impl HelmVersion {
    /// As [`parse_values`], in this version of Helm.
    pub fn parse_values(self, path: &str, bytes: &[u8]) -> Result<Values, Error> {
        match as_floats(map_to_json(&parse_defaults(path, bytes, self)?).into()) {
            serde_json::Value::Object(values) => Ok(values),
            _ => Ok(Values::new()),
        }
    }
}

/// Lays `stronger` over `values`, as a later `-f` is laid over an earlier one: maps merge key by key, and anything
/// else, null included, replaces what was there.
pub fn merge_values(values: &mut Values, stronger: Values) {
    for (key, value) in stronger {
        match (values.get_mut(&key), value) {
            (Some(serde_json::Value::Object(old)), serde_json::Value::Object(new)) => merge_values(old, new),
            (_, value) => drop(values.insert(key, value)),
        }
    }
}

pub(crate) fn parse_defaults(path: &str, bytes: &[u8], helm: HelmVersion) -> Result<Map, Error> {
    // The readers have already found whatever could keep a document from being built.
    let build =
        |root: yaml::Node| Ok(root.build::<GoValues>().unwrap_or_default().as_map().cloned().unwrap_or_default());
    match helm.behaviour().values_files {
        ValuesFiles::FirstDocument => yaml::read_mapping(path, bytes, build),
        ValuesFiles::MergedDocuments => {
            let documents = yaml::read_mappings(path, bytes, build)?.into_iter();
            Ok(documents.reduce(|merged, later| overlaid(merged, &later)).unwrap_or_default())
        }
    }
}

/// [`merge_values`] for the documents of one file.
fn overlaid(values: Map, stronger: &Map) -> Map {
    for (key, value) in stronger.entries().iter() {
        match (values.get(key), value) {
            (Some(Value::Map(old)), Value::Map(new)) => values.insert(key, overlaid(old, new)),
            _ => values.insert(key, value.clone()),
        };
    }
    values
}

/// Follows a path with dots between its keys to a map.
pub(crate) fn table(values: &Map, path: &str) -> Option<Map> {
    path.split('.').try_fold(values.clone(), |map, key| map.get(key)?.as_map().cloned())
}

/// Follows a path with dots between its keys to something other than a map.
pub(crate) fn leaf(values: &Map, path: &str) -> Option<Value> {
    let value = match path.rsplit_once('.') {
        Some((parents, key)) => table(values, parents)?.get(key),
        None => values.get(path),
    };
    value.filter(|value| value.as_map().is_none())
}

/// Builds values as Helm gets them from YAML, which is by way of JSON.
pub(crate) struct GoValues;

impl Build for GoValues {
    type Value = Value;

    fn scalar(scalar: Scalar) -> Value {
        match scalar {
            Scalar::Null => Value::Nil,
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => Value::Float(value as f64),
            Scalar::Uint(value) => Value::Float(value as f64),
            Scalar::Float(value) => value.into(),
            Scalar::Str(text) => (*text).into(),
        }
    }

    fn list(items: Vec<Value>) -> Value {
        List::from(items).into()
    }

    fn map(entries: Vec<(Cow<str>, Value)>) -> Value {
        entries.into_iter().map(|(key, value)| (Str::from(&*key), value)).collect::<Map>().into()
    }
}

pub(crate) fn as_floats(value: serde_json::Value) -> serde_json::Value {
    match value {
        serde_json::Value::Number(number) => number.as_f64().into(),
        serde_json::Value::Array(items) => items.into_iter().map(as_floats).collect(),
        serde_json::Value::Object(entries) => entries.into_iter().map(|(key, value)| (key, as_floats(value))).collect(),
        other => other,
    }
}

pub(crate) fn map_from_json(values: &Values) -> Result<Map, Error> {
    fn map(values: &Values, depth: usize) -> Option<Map> {
        let mut pairs = Vec::with_capacity(values.len());
        for (key, value) in values {
            pairs.push((Str::from(key.as_str()), convert(value, depth + 1)?));
        }
        Some(pairs.into_iter().collect())
    }
    fn convert(value: &serde_json::Value, depth: usize) -> Option<Value> {
        Some(match value {
            _ if depth > MAX_DEPTH => return None,
            serde_json::Value::Null => Value::Nil,
            serde_json::Value::Bool(value) => (*value).into(),
            serde_json::Value::Number(number) => {
                number.as_i64().map(Value::Int64).or(number.as_f64().map(Value::Float))?
            }
            serde_json::Value::String(text) => text.as_str().into(),
            serde_json::Value::Array(items) => {
                let mut converted = Vec::with_capacity(items.len());
                for item in items {
                    converted.push(convert(item, depth + 1)?);
                }
                List::from(converted).into()
            }
            serde_json::Value::Object(entries) => map(entries, depth)?.into(),
        })
    }
    map(values, 0).ok_or_else(|| Error::invalid(format!("the values are nested more than {MAX_DEPTH} levels deep")))
}

/// For values that no template has touched, which therefore have no cycles.
pub(crate) fn map_to_json(map: &Map) -> Values {
    map.entries().iter().map(|(key, value)| (key.to_string(), to_json(value))).collect()
}

pub(crate) fn to_json(value: &Value) -> serde_json::Value {
    /// Up to here a float holds every integer.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) | Value::Int64(number) => (*number).into(),
        Value::Float(number)
            if number.fract() == 0.0 && number.abs() <= EXACT && number.to_bits() != (-0f64).to_bits() =>
        {
            (*number as i64).into()
        }
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.to_string_lossy().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => map_to_json(map).into(),
        Value::Object(object) => match object.json() {
            Json::Fields(fields) => fields.iter().map(|(name, value)| (*name, to_json(value))).collect(),
            Json::Value(value) => to_json(&value),
        },
        // Only templates make the other types.
        _ => serde_json::Value::Null,
    }
}
