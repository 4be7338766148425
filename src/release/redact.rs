//! Keeps the values of Secrets out of status, Events and logs.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use serde_json::Value;

use super::manifest::{self, Document};
use crate::json;

pub const MASK: &str = "REDACTED";
/// Shorter values turn up in any text by chance. In a Secret itself they are masked all the same.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
}

impl Redactor {
    /// Learns the values of the Secrets among `documents`, and the strings of `values` that went into them.
    pub fn learn<'a>(&mut self, documents: impl IntoIterator<Item = &'a Document>, values: &Value) {
        for secret in documents.into_iter().filter(|document| document.is_secret()).map(Document::normalized) {
            let fields = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object());
            for value in fields.flat_map(|data| data.values()).filter(|value| !value.is_null()) {
                let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let plain = BASE64_STANDARD.decode(&written).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                let plain = plain.unwrap_or(written.clone());
                if is_telling(&plain) {
                    self.secrets.insert(written);
                    self.add(&plain);
                }
                // A password may be one part of a URL or a file. Short words such as `http` or `true` are not it.
                json::each_string(values, &mut |text| {
                    if text.len() >= 2 * SHORTEST && plain.contains(text) {
                        self.add(text);
                    }
                });
            }
        }
    }

    /// Treats every string in `values` as secret.
    pub fn learn_all(&mut self, values: &Value) {
        json::each_string(values, &mut |text| self.add(text));
    }

    fn add(&mut self, text: &str) {
        if is_telling(text) {
            // Text that is quoted or indented no longer holds a value of several lines as it is.
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= 16 && !line.contains(' '));
            let quoted = json::string(&text);
            self.secrets.extend(lines.chain([text.trim(), &quoted[1..quoted.len() - 1]]).map(str::to_owned));
            self.secrets.insert(BASE64_STANDARD.encode(text));
        }
    }

    pub fn text(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for (at, found) in self.secrets.iter().flat_map(|secret| text.match_indices(secret.as_str())) {
            hidden[at..at + found.len()].fill(true);
        }
        let (mut result, mut at) = (String::with_capacity(text.len()), 0);
        for run in hidden.chunk_by(|a, b| a == b) {
            result.push_str(if run[0] { MASK } else { &text[at..at + run.len()] });
            at += run.len();
        }
        result
    }

    /// The manifest with each Secret's values masked, there and wherever else they were put.
    pub fn manifest(&self, manifest: &str) -> String {
        let mut result = String::with_capacity(manifest.len());
        for piece in manifest::pieces(manifest) {
            let trees = if piece.contains("Secret") { manifest::trees(piece).unwrap_or_default() } else { Vec::new() };
            if !trees.iter().any(|tree| tree["kind"] == "Secret") {
                result.push_str(&self.text(piece));
                continue;
            }
            for mut tree in trees {
                mask_secret(&mut tree);
                let source = manifest::source_of(piece).unwrap_or_default();
                result
                    .push_str(&self.text(&format!("---\n# Source: {source}\n{}\n", yaml::to_string(&tree).trim_end())));
            }
        }
        result
    }
}

fn is_telling(text: &str) -> bool {
    text.trim().len() >= SHORTEST && !["true", "false", "null"].contains(&text.trim())
}

fn mask_secret(tree: &mut Value) {
    for field in ["data", "stringData"] {
        let is_secret = tree["kind"] == "Secret";
        match tree.get_mut(field).filter(|_| is_secret) {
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
        redactor.learn(&manifest::parse(manifest, "").unwrap(), &json!({"password": "in-the-url", "other": "plain"}));
        let shown = redactor.manifest(manifest);
        assert!(
            ["ZnJvbS1kYXRh", "from-data", "in-the-url", "42", "old-password"]
                .iter()
                .all(|secret| !shown.contains(secret)),
            "{shown}"
        );
        assert!(shown.contains("b: plain") && manifest::parse(&shown, "").unwrap().len() == 2);
        assert_eq!(redactor.text("use in-the-url or aW4tdGhlLXVybA=="), "use REDACTED or REDACTED");
    }
}
