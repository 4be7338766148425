//! Decodes the Secrets and ConfigMaps that a resource's annotations name.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use serde::Deserialize;

use super::error::Error;
use crate::cluster::{ApiContext, ApiResource, ObjectRef};
use crate::json::{self, Raw, Shape};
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
        values if Shape::of(values.as_bytes()).depth > json::MAX_DEPTH => {
            Err(invalid("it is nested too deeply".into()))
        }
        values if Raw(&values).is_map() => Ok(Some(values)),
        values if Raw(&values).is_null() => Ok(Some("{}".into())),
        _ => Err(invalid("it must hold a YAML map of values".into())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_source_is_read_whole_or_refused() {
        let nested = |levels: usize| format!("{}1{}", "{a: ".repeat(levels), "}".repeat(levels));
        let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        let cases = [
            ("password: x".to_owned(), None),
            ("# nothing".to_owned(), None),
            (nested(json::MAX_DEPTH), None),
            (nested(json::MAX_DEPTH + 1), Some("nested too deeply")),
            ("[1]".to_owned(), Some("must hold a YAML map")),
            (format!("a0: &a0 x\n{aliases}"), Some("the document is too large")),
        ];
        let wanted = ValuesSource { kind: SourceKind::ConfigMap, name: "a".into(), key: "values.yaml".into() };
        for (text, refusal) in cases {
            let body = json::bytes(&json!({"data": {"values.yaml": text}}));
            let memory = Share::new(&crate::memory::Budget::new(48 << 20), crate::memory::Size::Large);
            match (values(&wanted, &reference(wanted.kind, "shop", "a"), &body, &memory), refusal) {
                (Ok(Some(values)), None) => assert!(Raw(&values).parse::<Value>().is_some_and(|tree| tree.is_object())),
                (Err(error @ Error::Source { .. }), Some(words)) => {
                    assert!(error.to_string().contains(words), "{error}")
                }
                (result, _) => panic!("{text}: {result:?}"),
            }
        }
    }
}
