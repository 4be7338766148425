//! Keeps the values of Secrets out of status, Events and logs.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use serde_json::Value;

use crate::json;
use crate::manifest::{self, Document};

pub const MASK: &str = "REDACTED";
/// Shorter values occur in unrelated text too, so they are masked only inside a Secret itself.
const MIN_LENGTH: usize = 4;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
}

impl Redactor {
    /// Registers the values of the Secrets among `documents`, and the strings of `values` that went into them.
    pub fn register_secrets<'a>(&mut self, documents: impl IntoIterator<Item = &'a Document>, values: &Value) {
        for secret in documents.into_iter().filter(|document| document.is_secret()).map(Document::normalized) {
            let fields = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object());
            for value in fields.flat_map(|data| data.values()).filter(|value| !value.is_null()) {
                let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let plain = BASE64_STANDARD.decode(&written).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                let plain = plain.unwrap_or(written.clone());
                if is_maskable(&plain) {
                    self.secrets.insert(written);
                    self.add(&plain);
                }
                // A password may be one part of a URL or a file. Short values, such as `http`, are skipped.
                json::each_string(values, &mut |text| {
                    if text.len() >= 2 * MIN_LENGTH && plain.contains(text) {
                        self.add(text);
                    }
                });
            }
        }
    }

    /// Treats every string in `values` as secret.
    pub fn register_all(&mut self, values: &Value) {
        json::each_string(values, &mut |text| self.add(text));
    }

    fn add(&mut self, text: &str) {
        if is_maskable(text) {
            // Quoting or indenting changes a value of several lines, so its long lines are registered one by one.
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= 16 && !line.contains(' '));
            let quoted = json::string(&text);
            self.secrets.extend(lines.chain([text.trim(), &quoted[1..quoted.len() - 1]]).map(str::to_owned));
            self.secrets.insert(BASE64_STANDARD.encode(text));
        }
    }

    /// The text with every registered value masked.
    pub fn text(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for (at, found) in self.secrets.iter().flat_map(|secret| text.match_indices(secret.as_str())) {
            hidden[at..at + found.len()].fill(true);
        }
        let mut result = String::with_capacity(text.len());
        let mut at = 0;
        for run in hidden.chunk_by(|a, b| a == b) {
            result.push_str(if run[0] { MASK } else { &text[at..at + run.len()] });
            at += run.len();
        }
        result
    }

    /// The manifest with each Secret's values masked, there and wherever else they were put.
    pub fn manifest(&self, manifest: &str) -> String {
        let mut result = String::with_capacity(manifest.len());
        for document in manifest::split_documents(manifest) {
            let trees = if document.contains("Secret") {
                manifest::parse_objects(document).unwrap_or_default()
            } else {
                Vec::new()
            };
            if !trees.iter().any(|tree| tree["kind"] == "Secret") {
                result.push_str(&self.text(document));
                continue;
            }
            for mut tree in trees {
                mask_secret(&mut tree);
                let source = manifest::source_of(document).unwrap_or_default();
                result
                    .push_str(&self.text(&format!("---\n# Source: {source}\n{}\n", yaml::to_string(&tree).trim_end())));
            }
        }
        result
    }
}

fn is_maskable(text: &str) -> bool {
    text.trim().len() >= MIN_LENGTH && !["true", "false", "null"].contains(&text.trim())
}

fn mask_secret(tree: &mut Value) {
    if tree["kind"] != "Secret" {
        return;
    }
    for field in ["data", "stringData"] {
        match tree.get_mut(field) {
            Some(Value::Object(data)) => data.values_mut().for_each(|value| *value = MASK.into()),
            Some(Value::Null) | None => {}
            Some(other) => *other = MASK.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_in_every_form_and_place() {
        let manifest = "---\n# Source: s\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n# was old-password\n\
                        data: {a: ZnJvbS1kYXRh}\nstringData: {url: 'db://u:in-the-url@host', pin: '42'}\n\
                        ---\n# Source: m\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: from-data, b: plain}\n";
        let mut redactor = Redactor::default();
        redactor.register_secrets(
            &manifest::parse(manifest, "").unwrap(),
            &json!({"password": "in-the-url", "other": "plain"}),
        );
        let shown = redactor.manifest(manifest);
        assert!(
            ["ZnJvbS1kYXRh", "from-data", "in-the-url", "42", "old-password"]
                .iter()
                .all(|secret| !shown.contains(secret)),
            "{shown}"
        );
        assert!(shown.contains("b: plain"), "{shown}");
        assert_eq!(manifest::parse(&shown, "").unwrap().len(), 2);
        assert_eq!(redactor.text("use in-the-url or aW4tdGhlLXVybA=="), "use REDACTED or REDACTED");
    }
}
