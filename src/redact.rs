//! Keeps the values of Secrets out of status, Events and logs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use regex::Regex;
use serde_json::Value;

use crate::json;
use crate::manifest::{self, Document};

pub const MASK: &str = "REDACTED";
/// Shorter values occur in unrelated text too, so they are masked only inside a Secret itself.
const MIN_LENGTH: usize = 4;
/// Values under keys with these words in their names count as secret when no rendered Secret can show which are.
const CREDENTIAL_WORDS: [&str; 6] = ["password", "passphrase", "token", "credential", "apikey", "secretkey"];

/// Finds the password in a URL, and in a line such as `password=...`, however the chart made it.
static PASSWORD_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i-u:password|passwd|pwd|token)["']?[ \t]*[=:][ \t]*["']?([^\s"',;&]+)|://[^\s/:@]*:([^\s@]+)@"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
}

impl Redactor {
    /// Registers the values of the Secrets among `documents`, and the strings of `values` that went into them.
    ///
    /// A Secret often repeats a host or a user that is also the name of an object. Masking that would hide nothing, and
    /// make messages unreadable.
    pub fn register_secrets<'a>(&mut self, documents: impl IntoIterator<Item = &'a Document>, values: &Value) {
        let documents: Vec<&Document> = documents.into_iter().collect();
        let secrets = documents.iter().filter(|document| document.is_secret()).map(|secret| secret.normalized());
        self.register_unless_in_clear(&secrets.collect::<Vec<_>>(), values, &documents);
    }

    /// Registers the values of `secrets`, except those that are in the names or labels of `documents`.
    pub fn register_unless_in_clear(&mut self, secrets: &[Value], values: &Value, documents: &[&Document]) {
        let mut own = Self::default();
        for secret in secrets {
            own.register_secret(secret, values);
        }
        let in_clear = documents.iter().map(|document| document.identifiers()).collect::<Vec<_>>().join("\n");
        self.secrets.extend(own.secrets.into_iter().filter(|secret| !in_clear.contains(secret.as_str())));
    }

    /// Registers the values of one Secret, and the strings of `values` that went into them.
    pub fn register_secret(&mut self, secret: &Value, values: &Value) {
        let fields = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object());
        for value in fields.flat_map(|data| data.values()).filter(|value| !value.is_null()) {
            let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let plain = BASE64_STANDARD.decode(&written).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let plain = plain.unwrap_or(written.clone());
            if is_maskable(&plain) {
                self.secrets.insert(written);
                self.add(&plain);
            }
            for found in PASSWORD_IN_TEXT.captures_iter(&plain) {
                found.iter().skip(1).flatten().for_each(|password| self.add(password.as_str()));
            }
            // A value may be any other part of a text too. Short ones, such as `http`, are skipped.
            each_scalar(values, &mut |text| {
                if text.len() >= 2 * MIN_LENGTH && plain.contains(text) {
                    self.add(text);
                }
            });
        }
    }

    /// Treats every string and number in `values` as secret.
    pub fn register_all(&mut self, values: &Value) {
        each_scalar(values, &mut |text| self.add(text));
    }

    /// Treats the values whose keys name a credential as secret.
    pub fn register_credentials(&mut self, values: &json::Object) {
        for (key, value) in values {
            let key = key.to_lowercase().replace(['-', '_'], "");
            let is_credential = CREDENTIAL_WORDS.iter().any(|word| key.ends_with(word)) || key == "secret";
            match value {
                Value::Object(inner) => self.register_credentials(inner),
                _ if is_credential => self.register_all(value),
                _ => json::items(value)
                    .iter()
                    .filter_map(Value::as_object)
                    .for_each(|item| self.register_credentials(item)),
            }
        }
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

/// Calls `visit` with every string in the tree, and with every number in the forms that a template may print.
fn each_scalar(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => {
            visit(&number.to_string());
            // A number from YAML is a float to Go, which prints 12345678 as 1.2345678e+07.
            let scientific = format!("{:e}", number.as_f64().unwrap_or_default());
            if let Some((digits, exponent)) = scientific.split_once('e') {
                visit(&format!("{digits}e+{exponent:0>2}"));
            }
        }
        Value::Array(items) => items.iter().for_each(|item| each_scalar(item, visit)),
        Value::Object(fields) => fields.values().for_each(|item| each_scalar(item, visit)),
        Value::Null | Value::Bool(_) => {}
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

    #[test]
    fn what_the_release_shows_in_clear_is_masked_only_if_it_came_from_a_secret() {
        let manifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n\
                        stringData: {host: orders-db, user: orders, engine: postgres, password: hunter22}\n---\n\
                        apiVersion: v1\nkind: Service\nmetadata: {name: orders-db, labels: {app: postgres}}\n";
        let mut redactor = Redactor::default();
        redactor.register_secrets(&manifest::parse(manifest, "").unwrap(), &Value::Null);
        assert_eq!(redactor.text("postgres://orders:hunter22@orders-db"), "postgres://orders:REDACTED@orders-db");
        redactor.register_all(&json!({"name": "orders-db"}));
        assert_eq!(redactor.text("Service orders-db"), "Service REDACTED");
    }

    #[test]
    fn a_password_is_found_by_its_place_in_a_longer_text() {
        let texts = [
            "pg://app:s3cr3t@db/app",
            "Server=db;Pwd=s3cr3t;",
            "user: app\nadmin_password: 's3cr3t'",
            r#"{"token":"s3cr3t"}"#,
        ];
        for text in texts {
            let mut redactor = Redactor::default();
            redactor.register_secret(&json!({"stringData": {"a": text}}), &Value::Null);
            assert_eq!(redactor.text("app at db has s3cr3t"), "app at db has REDACTED", "{text}");
        }
    }

    #[test]
    fn numbers_are_masked_as_json_and_as_go_print_them() {
        let mut redactor = Redactor::default();
        redactor.register_all(&json!({"pin": 12345678, "replicas": 3}));
        assert_eq!(redactor.text("12345678, 1.2345678e+07 and 3"), "REDACTED, REDACTED and 3");
    }

    #[test]
    fn a_key_that_names_a_credential_marks_its_value() {
        let values = json!({
            "auth": {"rootPassword": "first", "existingSecret": "name", "passwordKey": "field"},
            "users": [{"name": "user", "api_key": "second"}],
        });
        let mut redactor = Redactor::default();
        redactor.register_credentials(values.as_object().unwrap());
        assert_eq!(redactor.text("first name field user second"), "REDACTED name field user REDACTED");
    }
}
