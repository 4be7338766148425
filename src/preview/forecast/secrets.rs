//! Finds the Secret values in the stored revisions, which `diff` must mask on the side of the live objects.

use std::collections::HashSet;

use serde_json::Value;

use crate::cluster::summary::Metadata;
use crate::json;
use crate::preview::Proposal;
use crate::redact::Redactor;
use crate::release::Desired;
use crate::resource::Snapshot;
use crate::storage::Record;
use crate::watches::{Settings, SourceKind};

/// Registers the stored values that may have come from a Secret. `live` is the custom resource as the cluster has it.
pub fn register(
    redactor: &mut Redactor,
    records: &[&Record],
    proposal: &Proposal,
    desired: &Desired,
    live: Option<&Snapshot>,
) {
    let Some(live) = live else { return };
    let Metadata { namespace, name, annotations, .. } = &live.metadata;
    let live_settings = Settings::new(&proposal.watch, namespace, name, annotations);
    let mut sources = live_settings.values_from.iter().chain(&proposal.settings.values_from);
    if !sources.any(|source| source.kind == SourceKind::Secret) {
        return;
    }
    // The Secret may have changed since, and the record does not say which of its values came from there. So every
    // stored value that has no other known source is masked.
    let explained = Value::from_iter([live.spec.values().unwrap_or_default(), (*desired.values).clone()]);
    let mut known = HashSet::new();
    json::each_string(&explained, &mut |text| {
        known.insert(text);
    });
    for record in records {
        let stored: Value = serde_json::from_str(record.content().config.get()).unwrap_or_default();
        json::each_string(&stored, &mut |text| {
            if !known.contains(text) {
                redactor.register_all(&text.into());
            }
        });
    }
}
