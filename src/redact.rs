//! Keeps the values of Secrets out of status, Events and logs.

mod scalars;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use regex::Regex;
use serde::Deserializer;
use serde_json::Value;

use crate::json::{self, Raw};
use crate::manifest::{self, Document};
use crate::memory::{Reservation, Share, Shortage};
use crate::search::Finder;
use scalars::each_scalar;

pub const MASK: &str = "REDACTED";
/// Shorter values occur in unrelated text too, so they are masked only inside a Secret itself.
const MIN_LENGTH: usize = 4;
/// What a registered value takes beside its text, here and in the finder.
const PER_SECRET: usize = 96;
/// Values under keys with these words in their names count as secret when no rendered Secret can show which are.
const CREDENTIAL_WORDS: [&str; 6] = ["password", "passphrase", "token", "credential", "apikey", "secretkey"];

/// Find the password in a line such as `password=...`, and in a URL, however the chart made it. As one pattern, they would
/// search to the end of a long text for the `@` of a URL before each match of the first.
static PASSWORD_IN_TEXT: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let patterns =
        [r#"(?i-u:password|passwd|pwd|token)["']?[ \t]*[=:][ \t]*["']?([^\s"',;&]+)"#, r"://[^\s/:@]*:([^\s@]+)@"];
    patterns.map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: BTreeSet<Arc<str>>,
    /// It is built when a text is first masked, and again after `secrets` has changed.
    finder: OnceLock<Box<Finder>>,
    memory: Vec<Arc<Reservation>>,
}

impl Redactor {
    /// Registers the values of the Secrets among `documents`, and the strings of `values` that went into them. `values` is
    /// a tree or raw JSON.
    ///
    /// A Secret often repeats a host or a user that is also the name of an object. Masking that would hide nothing, and
    /// make messages unreadable.
    pub fn register_secrets<'a, 'de>(
        &mut self,
        documents: impl IntoIterator<Item = &'a Document>,
        values: impl Deserializer<'de>,
    ) {
        let documents: Vec<&Document> = documents.into_iter().collect();
        let mut own = Self::default();
        let secrets = documents.iter().filter(|document| document.is_secret());
        let texts: Vec<String> = secrets.flat_map(|secret| own.add_data(&secret.normalized())).collect();
        own.add_parts_of(&texts, values);
        self.add_unless_in_clear(own, &documents);
    }

    /// Registers the values of `secrets`, except those that are in the names or labels of `documents`.
    pub fn register_unless_in_clear(&mut self, secrets: &[Value], values: &Value, documents: &[&Document]) {
        let mut own = Self::default();
        let texts: Vec<String> = secrets.iter().flat_map(|secret| own.add_data(secret)).collect();
        own.add_parts_of(&texts, values);
        self.add_unless_in_clear(own, documents);
    }

    /// Registers the values of one Secret, and the strings of `values` that went into them.
    pub fn register_secret(&mut self, secret: &Value, values: &Value) {
        let texts = self.add_data(secret);
        self.add_parts_of(&texts, values);
    }

    /// Treats every string and number in `values` as secret.
    pub fn register_all(&mut self, values: &Value) {
        each_scalar(values, &mut |text| self.add(text));
    }

    /// Like `register_all`, for JSON text.
    pub fn register_json(&mut self, values: &str) {
        each_scalar(&mut serde_json::Deserializer::from_str(values), &mut |text| self.add(text));
    }

    /// Registers within the memory budget, and on another thread if there is much to register. `register` may take
    /// `bytes` of memory, and what it has found stays reserved.
    pub async fn register_within(
        &mut self,
        memory: &Share,
        bytes: usize,
        register: impl FnOnce(&mut Self) + Send + 'static,
    ) -> Result<(), Shortage> {
        let find = move || {
            let mut found = Self::default();
            register(&mut found);
            found.secrets
        };
        let mut found = memory.run(bytes, find).await?;
        found.retain(|secret| !self.secrets.contains(secret));
        if !found.is_empty() {
            let size = found.iter().map(|secret| secret.len() + PER_SECRET).sum();
            self.memory.push(Arc::new(memory.reserve(size)?));
            self.secrets.append(&mut found);
            self.finder.take();
        }
        Ok(())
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

    /// Adds the values of a Secret, and returns them decoded.
    fn add_data(&mut self, secret: &Value) -> Vec<String> {
        let mut texts = Vec::new();
        let fields = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object());
        for value in fields.flat_map(|data| data.values()).filter(|value| !value.is_null()) {
            let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let plain = BASE64_STANDARD.decode(&written).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let plain = plain.unwrap_or_else(|| written.clone());
            if is_maskable(&plain) {
                self.insert(&written);
                self.add(&plain);
            }
            for found in PASSWORD_IN_TEXT.iter().flat_map(|pattern| pattern.captures_iter(&plain)) {
                self.add(&found[1]);
            }
            texts.push(plain);
        }
        texts
    }

    /// Adds those of `values` that are part of one of a Secret's `texts`. Short ones, such as `http`, are skipped.
    fn add_parts_of<'de>(&mut self, texts: &[String], values: impl Deserializer<'de>) {
        let Some(longest) = texts.iter().map(String::len).max() else { return };
        let mut candidates = BTreeSet::new();
        each_scalar(values, &mut |value| {
            if (2 * MIN_LENGTH..=longest).contains(&value.len()) {
                candidates.insert(value.into());
            }
        });
        let finder = Finder::new(&candidates);
        let parts: BTreeSet<&str> = texts.iter().flat_map(|text| finder.patterns_in(text)).collect();
        for part in parts {
            self.add(part);
        }
    }

    fn add_unless_in_clear(&mut self, mut found: Self, documents: &[&Document]) {
        let in_clear = documents.iter().map(|document| document.identifiers()).collect::<Vec<_>>().join("\n");
        found.remove_those_in(&in_clear);
        self.secrets.extend(found.secrets);
        self.finder.take();
    }

    fn add(&mut self, text: &str) {
        if is_maskable(text) {
            // Quoting or indenting changes a value of several lines, so its long lines are registered one by one.
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= 16 && !line.contains(' '));
            let quoted = json::string(&text);
            for form in lines.chain([text.trim(), &quoted[1..quoted.len() - 1], &BASE64_STANDARD.encode(text)]) {
                self.insert(form);
            }
        }
    }

    fn insert(&mut self, secret: &str) {
        self.secrets.insert(secret.into());
        self.finder.take();
    }

    /// A copy that leaves the values alone which are part of `public`.
    pub fn without_those_in(&self, public: &str) -> Self {
        let mut copy = self.clone();
        copy.remove_those_in(public);
        copy
    }

    fn remove_those_in(&mut self, public: &str) {
        for shown in Finder::new(&self.secrets).patterns_in(public) {
            self.secrets.remove(shown);
        }
        self.finder.take();
    }

    /// The text with every registered value masked.
    pub fn text(&self, text: &str) -> String {
        if text.len() < MIN_LENGTH {
            return text.to_owned();
        }
        let mut hidden = vec![false; text.len()];
        for found in self.finder.get_or_init(|| Box::new(Finder::new(&self.secrets))).matches(text) {
            hidden[found].fill(true);
        }
        let mut result = String::with_capacity(text.len());
        let mut at = 0;
        for run in hidden.chunk_by(|a, b| a == b) {
            result.push_str(if run[0] { MASK } else { &text[at..at + run.len()] });
            at += run.len();
        }
        result
    }

    /// The tree with every registered value masked, in its keys and numbers too.
    pub fn tree(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Number(number) if self.text(&number.to_string()).contains(MASK) => MASK.into(),
            Value::Array(items) => items.into_iter().map(|item| self.tree(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, value)| (self.text(&key), self.tree(value))).collect()
            }
            other => other,
        }
    }

    /// The manifest with each Secret's values masked, there and wherever else they were put.
    pub fn manifest(&self, manifest: &str) -> String {
        let mut result = String::with_capacity(manifest.len());
        // `toYaml` and patches break a long line at a space, and write a quote twice. Only the parsed text shows such a value.
        let may_be_rewritten = self.secrets.iter().any(|it| it.contains([' ', '\'']) && !it.contains(['\n', '\\']));
        for document in manifest::split_documents(manifest) {
            let must_parse = may_be_rewritten || document.contains("Secret");
            let objects = if must_parse { manifest::objects(document).unwrap_or_default() } else { Vec::new() };
            let masked = self.text(document);
            let is_rewritten = |object: &String| self.text(object).matches(MASK).count() > masked.matches(MASK).count();
            let is_secret = |object: &String| Raw(object).at(&["kind"]).text() == "Secret";
            if !objects.iter().any(|object| is_secret(object) || (may_be_rewritten && is_rewritten(object))) {
                result.push_str(&masked);
                continue;
            }
            for object in objects {
                let mut tree = Raw(&object).parse().unwrap_or_default();
                mask_secret(&mut tree);
                let tree = self.tree(tree);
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
    fn a_value_that_yaml_has_folded_or_quoted_is_masked() {
        for secret in ["correct horse battery staple", "'hunter22"] {
            let mut redactor = Redactor::default();
            redactor.register_all(&secret.into());
            let text = format!("{}: {secret}", "a".repeat(70));
            let object = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "a": format!("{text}'")});
            let masked = redactor.manifest(&format!("---\n{}", yaml::to_string(&object)));
            assert!(masked.contains(MASK) && !masked.contains("staple") && !masked.contains("hunter22"), "{masked}");
        }
    }

    #[test]
    fn a_value_is_hidden_in_every_form_and_place() {
        let manifest = "---\n# Source: s\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n# was old-password\n\
                        data: {a: ZnJvbS1kYXRh}\nstringData: {url: 'db://u:in-the-url@host', pin: '42'}\n\
                        ---\n# Source: m\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: from-data, b: plain}\n";
        let mut redactor = Redactor::default();
        redactor.register_secrets(
            &manifest::parse(manifest, "").unwrap(),
            json!({"password": "in-the-url", "other": "plain"}),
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

    #[test]
    fn a_value_that_is_registered_after_a_text_was_masked_is_masked_too() {
        let mut redactor = Redactor::default();
        redactor.register_all(&json!("first"));
        assert_eq!(redactor.text("first second third"), "REDACTED second third");
        redactor.register_all(&json!("second"));
        assert_eq!(redactor.text("first second third"), "REDACTED REDACTED third");
        redactor.register_unless_in_clear(&[json!({"stringData": {"a": "third"}})], &Value::Null, &[]);
        assert_eq!(redactor.text("first second third"), "REDACTED REDACTED REDACTED");
    }

    #[test]
    fn each_of_many_values_is_found_inside_a_secret_and_masked() {
        let passwords: Vec<String> = (0..25_000).map(|n| format!("word-{n:06}")).collect();
        let data: json::Object = passwords.iter().map(|word| (word.clone(), format!("<{word}>").into())).collect();
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data});
        let values = serde_json::value::to_raw_value(&json!({"users": passwords, "other": "word-unused"})).unwrap();
        let mut redactor = Redactor::default();
        redactor.register_secrets(&manifest::parse(&secret.to_string(), "").unwrap(), &*values);
        let shown = redactor.text(&format!("{} word-unused", passwords.join(" ")));
        assert!(shown == "REDACTED ".repeat(passwords.len()) + "word-unused");
    }
}
