//! The chart as Helm's release record holds it: the top chart's files, and no subcharts.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use go_template::Map;
use serde_json::Value;

use super::objects;
use crate::package::{Metadata, Package};
use crate::values::{map_to_json, to_json};

/// Written by hand because nearly all of it is base64, megabytes of it, which needs no escaping and no second copy.
pub(super) fn chart_json(package: &Package, metadata: &Metadata, defaults: &Map) -> Arc<str> {
    let size: usize = package.files.iter().map(|(name, content)| name.len() + 32 + content.bytes().len() / 3 * 4).sum();
    let mut json = format!(
        r#"{{"metadata":{},"lock":{},"values":{},"schema":"#,
        to_json(&objects::metadata(metadata)),
        package.lock.as_ref().unwrap_or(&Value::Null),
        Value::from(map_to_json(defaults)),
    );
    json.reserve(size);
    match package.schema_text() {
        Some(schema) => write_bytes(&mut json, schema),
        None => json.push_str("null"),
    }
    write_files(&mut json, "templates", package.templates());
    write_files(&mut json, "files", package.plain_files());
    json.push('}');
    json.into()
}

fn write_files<'a>(json: &mut String, key: &str, files: impl Iterator<Item = (&'a str, impl AsRef<[u8]>)>) {
    json.push_str(&format!(r#","{key}":["#));
    for (index, (name, content)) in files.enumerate() {
        json.push_str(&format!(r#"{}{{"name":{},"data":"#, if index == 0 { "" } else { "," }, Value::from(name)));
        write_bytes(json, content.as_ref());
        json.push('}');
    }
    json.push(']');
}

fn write_bytes(json: &mut String, bytes: &[u8]) {
    json.push('"');
    BASE64_STANDARD.encode_string(bytes, json);
    json.push('"');
}
