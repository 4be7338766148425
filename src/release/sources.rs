//! Decodes the Secrets and ConfigMaps that a resource's annotations name.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use serde::Deserialize;

use super::error::Error;
use crate::cluster::{ApiContext, ApiResource, ObjectRef};
use crate::json::{self, Raw};
use crate::manifest;
use crate::memory::Share;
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

/// The values under the source's key as JSON, or `None` if it has no such key yet. Parsing YAML needs a large stack.
pub fn values(wanted: &ValuesSource, source: &ObjectRef, body: &[u8], memory: &Share) -> Result<Option<String>, Error> {
    let invalid = |why: String| Error::Source { what: format!("the key {} of {source}", wanted.key), why };
    let _data = memory.reserve(2 * json::tree_size(body)).object_context("read", source)?;
    let Some(bytes) = data(source, body)?.remove(&wanted.key) else { return Ok(None) };
    let text = yaml::decode(&bytes).map_err(|error| invalid(error.to_string()))?;
    let parse = |limit| yaml::parse_as_json(&text, limit);
    let values = manifest::read_within(&text, memory, parse).object_context("read", source)?;
    match values.map_err(|error| invalid(error.to_string()))? {
        values if Raw(&values).is_map() => Ok(Some(values)),
        values if Raw(&values).is_null() => Ok(Some("{}".into())),
        _ => Err(invalid("it must hold a YAML map of values".into())),
    }
}
