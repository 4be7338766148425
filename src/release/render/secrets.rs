//! Tells the redactor which values of a render are secret.

use serde_json::Value;

use crate::json::{self, Raw};
use crate::manifest::Document;
use crate::memory::{Share, Shortage};
use crate::redact::Redactor;
use crate::release::desired::Desired;
use crate::release::generated::Drawn;
use crate::release::host::LookupLog;
use crate::storage::Content;

/// While a Secret is registered, it is held as a tree, and each value as written, decoded and encoded.
const COPIES: usize = 4;

/// Registers the Secrets among `documents`, which are those of a revision's manifest and hooks.
pub(super) async fn register_secrets(
    redactor: &mut Redactor,
    content: &Content,
    documents: &[&Document],
    memory: &Share,
) -> Result<(), Shortage> {
    let size: usize = documents.iter().filter(|document| document.is_secret()).map(|secret| secret.tree_size()).sum();
    if size == 0 {
        return Ok(());
    }
    let documents: Vec<Document> = documents.iter().copied().cloned().collect();
    let generated: Vec<&str> = content.draws.iter().map(|draw| draw.value.as_str()).collect();
    let values = json::bytes(&(&content.config, generated));
    let bytes = COPIES * (size + values.len());
    let register = move |found: &mut Redactor| {
        found.register_secrets(&documents, &mut serde_json::Deserializer::from_slice(&values))
    };
    redactor.register_within(memory, bytes, register).await
}

/// A chart may put a value of a Secret that it has looked up into its notes or any object. `secrets` are JSON.
pub(super) async fn register_looked_up(
    redactor: &mut Redactor,
    secrets: &[String],
    documents: &[Document],
    memory: &Share,
) -> Result<(), Shortage> {
    if secrets.is_empty() {
        return Ok(());
    }
    let bytes = COPIES * secrets.iter().map(json::tree_size).sum::<usize>();
    let (secrets, documents) = (secrets.to_vec(), documents.to_vec());
    let register = move |found: &mut Redactor| {
        let secrets: Vec<Value> = secrets.iter().filter_map(|secret| Raw(secret).parse()).collect();
        found.register_unless_in_clear(&secrets, &Value::Null, &documents.iter().collect::<Vec<_>>());
    };
    redactor.register_within(memory, bytes, register).await
}

/// A render that fails has no Secrets to show which values are secret, and its error may quote any that it had.
pub(super) async fn register_failed_render(
    redactor: &mut Redactor,
    desired: &Desired,
    lookups: &LookupLog,
    drawn: &Drawn,
    memory: &Share,
) -> Result<(), Shortage> {
    let generated = drawn.calls().iter().filter(|call| call.draw.function != "now" && call.draw.function != "randInt");
    let generated = json::string(&generated.map(|call| call.draw.value.as_str()).collect::<Vec<_>>());
    let bytes = COPIES * lookups.secrets.iter().chain([&generated]).map(json::tree_size).sum::<usize>();
    let (values, secrets) = (desired.values.clone(), lookups.secrets.clone());
    let register = move |found: &mut Redactor| {
        found.register_json(&generated);
        for secret in secrets.iter().filter_map(|secret| Raw(secret).parse()) {
            found.register_secret(&secret, &Value::Null);
        }
        found.register_credentials(&values);
    };
    redactor.register_within(memory, bytes, register).await
}
