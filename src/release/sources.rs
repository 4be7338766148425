//! Decodes the Secrets and ConfigMaps that a resource's annotations name.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::{Values, yaml};
use serde::Deserialize;
use serde_json::Value;

use super::error::Error;
use crate::cluster::{ApiContext, ApiResource, ObjectRef};
use crate::watches::{SourceKind, ValuesSource};

pub fn reference(kind: SourceKind, namespace: &str, name: &str) -> ObjectRef {
    let kind = match kind {
        SourceKind::Secret => "Secret",
        SourceKind::ConfigMap => "ConfigMap",
    };
    ObjectRef::new(ApiResource::well_known("v1", kind), namespace, name)
}

/// The data of a Secret or ConfigMap, decoded.
pub fn data(source: &ObjectRef, body: &[u8]) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    #[derive(Deserialize, Default)]
    #[serde(default, rename_all = "camelCase")]
    struct Data {
        data: BTreeMap<String, String>,
        binary_data: BTreeMap<String, String>,
    }
    let Data { data, binary_data } = serde_json::from_slice(body).object_context("read", source)?;
    let decoded = |(key, text): (String, String)| (key, BASE64_STANDARD.decode(text).unwrap_or_default());
    Ok(match source.resource.kind.as_str() {
        "Secret" => data.into_iter().map(decoded).collect(),
        _ => data
            .into_iter()
            .map(|(key, text)| (key, text.into_bytes()))
            .chain(binary_data.into_iter().map(decoded))
            .collect(),
    })
}

/// The values under the source's key, or `None` if it has no such key yet. Parsing YAML needs a large stack.
pub fn values(wanted: &ValuesSource, source: &ObjectRef, body: &[u8]) -> Result<Option<Values>, Error> {
    let invalid = |why: String| Error::Source { what: format!("the key {} of {source}", wanted.key), why };
    let Some(bytes) = data(source, body)?.remove(&wanted.key) else { return Ok(None) };
    match yaml::decode(&bytes).and_then(|text| yaml::parse(&text)).map_err(|error| invalid(error.to_string()))? {
        Value::Object(values) => Ok(Some(values)),
        Value::Null => Ok(Some(Values::new())),
        _ => Err(invalid("it must hold a YAML map of values".into())),
    }
}
