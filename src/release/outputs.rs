//! Turns the results of a watch's `outputs` into `status.outputs`. These functions make no request.

use std::collections::BTreeMap;

use crate::cluster::expressions::MAX_OUTPUT;
use crate::cluster::object_cache::TrackedObjects;
use crate::digest::Digest;
use crate::json::{self, Object, Raw};
use crate::manifest::Document;
use crate::redact::Redactor;
use crate::storage::RevisionState;
use crate::watches::Watch;

/// What the expressions gave on a revision's objects, before any of it is masked.
pub struct Outputs<'a> {
    /// The JSON of each output, or why it has none.
    results: BTreeMap<&'a str, Result<Box<str>, Box<str>>>,
    salt: Digest,
}

impl<'a> Outputs<'a> {
    pub fn of(watch: &'a Watch, objects: &TrackedObjects, state: &RevisionState) -> Self {
        let results = watch.expressions.as_ref().map(|all| all.choose(objects.outputs(state.baseline.ids())));
        Self { results: results.unwrap_or_default(), salt: state.salt }
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// Ties the results to the `hash` of what the status shows for them, so that they need not be masked again to find
    /// that it is current. The salt keeps a reader of the status from guessing a masked value.
    pub fn digest(&self, shown: u64) -> Option<Digest> {
        (!self.is_empty() || shown != hash(&Object::new())).then(|| Digest::of_json(&(self.salt, &self.results, shown)))
    }

    /// What the status may show, and why it cannot show the rest. The redactor must know the revision's Secrets.
    pub fn masked(&self, redactor: &Redactor) -> (Object, Vec<String>) {
        let (mut shown, mut failures) = (Object::new(), Vec::new());
        for (name, result) in &self.results {
            let why = match result.as_ref().map(|text| redactor.tree(Raw(text).parse().unwrap_or_default())) {
                Ok(value) if json::string(&value).len() <= MAX_OUTPUT => {
                    shown.insert((*name).to_owned(), value);
                    continue;
                }
                Ok(_) => format!("it is larger than {MAX_OUTPUT} bytes once it is masked"),
                Err(why) => redactor.text(why),
            };
            failures.push(format!("the output {name} is left out: {why}"));
        }
        (shown, failures)
    }
}

/// The names and ports of the Services among `documents`, in each form that an output is likely to give them. A Secret
/// for clients often repeats them beside the password, and masking them would hide nothing.
pub fn addresses(documents: &[Document], release_namespace: &str) -> String {
    let mut addresses = String::new();
    for service in documents.iter().filter(|document| document.kind == "Service") {
        let (name, tree) = (&service.name, service.normalized());
        let namespace = if service.namespace.is_empty() { release_namespace } else { &service.namespace };
        for port in json::items(&tree["spec"]["ports"]).iter().map(|port| &port["port"]) {
            for suffix in ["", ".svc", ".svc.cluster.local"] {
                addresses += &format!("{name}:{port} {name}.{namespace}{suffix}:{port}\n");
            }
        }
    }
    addresses
}

pub fn hash(shown: &Object) -> u64 {
    Digest::of_json(shown).short()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_secret_value_is_masked_in_any_part_of_an_output() {
        let mut redactor = Redactor::default();
        redactor.register_all(&json!(["hunter22", 123_456, "abcd"]));
        let results = [
            ("url", Ok(json!({"hunter22": ["db://me:hunter22@host", 123_456, 80]}).to_string().into())),
            ("grown", Ok(json!("abcd ".repeat(200)).to_string().into())),
            ("failed", Err("no such key: hunter22".into())),
        ];
        let (shown, failures) = Outputs { results: results.into(), salt: Digest::default() }.masked(&redactor);
        assert_eq!(Value::from(shown), json!({"url": {"REDACTED": ["db://me:REDACTED@host", "REDACTED", 80]}}));
        assert_eq!(failures[0], "the output failed is left out: no such key: REDACTED");
        assert_eq!(failures[1], "the output grown is left out: it is larger than 1024 bytes once it is masked");
    }
}
