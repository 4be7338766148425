//! Keeps the values of Secrets out of what `status` and `ui` show.
//!
//! The operator masks what it writes itself. A diff, a Pod's status and a kubelet's Event have not been through that,
//! and may quote a Secret of any revision, or one that the chart only uses.

mod sources;

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::Value;

use self::sources::Sources;
use super::revisions::{Revisions, StoredRevision};
use super::{Detail, ObjectRow};
use crate::cluster::Api;
use crate::json;
use crate::manifest::Document;
use crate::redact::Redactor;
use crate::resource::Snapshot;
use crate::storage::Location;
use crate::sync::offload;

/// Stands for a message that cannot be masked.
const WITHHELD: &str = "(hidden, because it may quote a Secret)";

#[derive(Clone, Default)]
pub struct Masks {
    /// It forgets nothing, because an Event outlives the password that it quotes.
    pub(super) redactor: Redactor,
    /// Why some Secret could not be read.
    incomplete: Option<String>,
    /// The revisions that looked up a Secret which has changed since. Any of their values may be a copy of an old one.
    pub(super) opaque_revisions: BTreeSet<u32>,
}

impl Masks {
    /// `local` has the custom resource, and `target` the release.
    pub(super) async fn learn(
        &mut self,
        local: &Api,
        target: &Api,
        resource: &Snapshot,
        release: &Location,
        revisions: &Revisions,
    ) {
        let sources = match Sources::read(local, target, resource, release, revisions).await {
            Ok(sources) => sources,
            Err(error) => return self.set_incomplete(&error),
        };
        self.incomplete = None;
        let opaque = revisions.iter().filter(|stored| !sources.has_lookups_of(stored));
        self.opaque_revisions = opaque.map(|stored| stored.meta.revision).collect();

        let in_clear = [(&resource.metadata.namespace, &resource.metadata.name), (&release.namespace, &release.name)]
            .map(|(namespace, name)| Document::naming("", "", namespace, name));
        let spec = Value::Object(resource.spec.values().unwrap_or_default());
        let revisions = revisions.clone();
        let mut redactor = std::mem::take(&mut self.redactor);
        self.redactor = offload(move || {
            for stored in revisions.iter() {
                register_revision(&mut redactor, stored, &sources, &spec);
            }
            let documents = revisions.iter().flat_map(|stored| stored.documents()).chain(&in_clear);
            register_secrets(&mut redactor, &sources.secrets, &documents.collect::<Vec<_>>());
            for values in &sources.secret_values {
                redactor.register_all(values);
            }
            redactor
        })
        .await;
    }

    pub(super) fn set_incomplete(&mut self, why: &impl Display) {
        self.incomplete = Some(why.to_string());
    }

    /// Why some values are not known, so that text which may quote them is withheld.
    pub fn incomplete(&self) -> Option<&str> {
        self.incomplete.as_deref()
    }

    /// For text that the operator has written, and so has masked once.
    pub fn operator_text(&self, text: &str) -> String {
        self.redactor.text(text)
    }

    /// For text that any other program has written.
    pub fn foreign_text(&self, text: &str) -> String {
        if self.incomplete.is_some() && !text.is_empty() { WITHHELD.into() } else { self.redactor.text(text) }
    }

    /// The conditions are masked again, because the operator does not know the Secrets that Pods only use.
    pub(super) fn mask_messages(&self, detail: &mut Detail) {
        let conditions = [&mut detail.last_error, &mut detail.tests, &mut detail.chart_warning];
        for message in conditions.into_iter().flatten().chain([&mut detail.row.message]) {
            *message = self.operator_text(message);
        }
        for object in detail.objects.iter_mut().chain(&mut detail.hooks) {
            self.mask_object(object);
        }
        for revision in &mut detail.history {
            revision.description = self.operator_text(&revision.description);
        }
    }

    fn mask_object(&self, object: &mut ObjectRow) {
        // The other messages are our own words, or those of Kubernetes' controllers, which never read a Secret.
        let is_foreign = object.health.is_some() && (object.kind == "Pod" || object.api_version.contains('.'));
        object.message = match object.message.split_once(": ") {
            // Our own words come first, as in `container web is in RunContainerError: ...`.
            Some((cause, _)) if is_foreign && self.incomplete.is_some() => cause.into(),
            _ => self.operator_text(&object.message),
        };
        for child in &mut object.children {
            self.mask_object(child);
        }
    }

    /// This is only for a page. A script that reads the outputs from `status` needs them as the resource has them.
    pub fn mask_outputs(&self, detail: &mut Detail) {
        for output in detail.outputs.values_mut() {
            *output = self.redactor.tree(output.take());
        }
    }
}

fn register_revision(redactor: &mut Redactor, stored: &StoredRevision, sources: &Sources, spec: &Value) {
    let Some(record) = &stored.record else { return };
    let content = record.content();
    let values = content.values();
    let generated: Vec<&str> = content.draws.iter().map(|draw| draw.value.as_str()).collect();
    redactor.register_secrets(stored.documents(), json::tree(&(&values, generated)));
    let secrets: Vec<Value> = stored.documents().filter(|it| it.is_secret()).map(Document::normalized).collect();
    register_secrets(redactor, &secrets, &stored.documents().collect::<Vec<_>>());
    // A chart may put a password straight into a container's environment.
    redactor.register_credentials(&values);

    if !sources.has_values_of(record) {
        // A source of `values-from` has changed since, and the record does not say which values came from there.
        let mut in_spec = HashSet::new();
        each_leaf(spec, &mut |leaf| {
            in_spec.insert(leaf.to_string());
        });
        each_leaf(&Value::Object(values), &mut |leaf| {
            if !in_spec.contains(&leaf.to_string()) {
                redactor.register_all(leaf);
            }
        });
    }
}

/// Registers the values as they are, and as `urlquery` gives them for a connection string.
fn register_secrets(redactor: &mut Redactor, secrets: &[Value], documents: &[&Document]) {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    redactor.register_unless_in_clear(secrets, &Value::Null, documents);
    for value in secrets.iter().flat_map(sources::decoded_values) {
        let escaped = percent_encode(&value, ESCAPED).to_string().replace("%20", "+");
        if escaped.as_bytes() != value {
            redactor.register_all(&escaped.into());
        }
    }
}

fn each_leaf(tree: &Value, visit: &mut impl FnMut(&Value)) {
    match tree {
        Value::Object(fields) => fields.values().for_each(|value| each_leaf(value, visit)),
        Value::Array(items) => items.iter().for_each(|item| each_leaf(item, visit)),
        leaf => visit(leaf),
    }
}
