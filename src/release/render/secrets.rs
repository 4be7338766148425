//! Tells the redactor which values of a render are secret.

use serde_json::Value;

use crate::json;
use crate::manifest::{self, Document};
use crate::redact::Redactor;
use crate::release::desired::Desired;
use crate::release::generated::Drawn;
use crate::release::host::LookupLog;
use crate::storage::Content;

/// Registers the Secrets in a revision's manifest and hooks. `documents` is the manifest, parsed.
pub fn register_secrets(redactor: &mut Redactor, content: &Content, documents: &[Document]) {
    let hooks = content.hooks.iter().filter(|hook| hook.manifest.contains("Secret"));
    let hooks: Vec<Document> = hooks.flat_map(|hook| manifest::parse_lossy(&hook.manifest)).collect();
    if documents.iter().chain(&hooks).any(Document::is_secret) {
        let generated: Vec<&str> = content.draws.iter().map(|draw| draw.value.as_str()).collect();
        let values = json::bytes(&(&content.config, generated));
        redactor.register_secrets(documents.iter().chain(&hooks), &mut serde_json::Deserializer::from_slice(&values));
    }
}

/// A chart may put a value of a Secret that it has looked up into its notes or any object.
pub(super) fn register_looked_up(redactor: &mut Redactor, secrets: &[Value], documents: &[Document]) {
    if !secrets.is_empty() {
        redactor.register_unless_in_clear(secrets, &Value::Null, &documents.iter().collect::<Vec<_>>());
    }
}

/// A render that fails has no Secrets to show which values are secret, and its error may quote any that it had.
pub(super) fn register_failed_render(redactor: &mut Redactor, desired: &Desired, lookups: &LookupLog, drawn: &Drawn) {
    let generated = drawn.calls().iter().filter(|call| call.draw.function != "now" && call.draw.function != "randInt");
    redactor.register_all(&Value::from_iter(generated.map(|call| call.draw.value.as_str())));
    for secret in &lookups.secrets {
        redactor.register_secret(secret, &Value::Null);
    }
    redactor.register_credentials(&desired.values);
}
