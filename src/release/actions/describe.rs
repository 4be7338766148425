//! Puts the deployed revision in the status, as the Go operator does but without its Secrets.

use crate::digest::Digest;
use crate::owner::{DeployedRelease, condition};
use crate::release::Release;
use crate::release::record::{Note, Record, Verb};
use crate::watches::{StatusManifest, Watch};

/// A status is stored in etcd, which refuses large objects.
const MAX_MANIFEST: usize = 256 << 10;

/// Covers all that `deployedRelease` and the `Deployed` condition are made from.
pub fn described(watch: &Watch, is_open: bool, seal: Digest, note: &Note) -> Digest {
    Digest::of_json(&(seal, note.salt, note.inputs, watch.status_manifest, is_open && !note.sourced))
}

impl Release<'_> {
    /// The redactor must have seen the record's Secrets.
    pub(super) fn describe(&mut self, record: &Record) {
        let (Some(note), Some(seal), content) = (&record.note, record.seal(), record.content()) else { return };
        // Values from a Secret may have gone anywhere, in any form.
        let is_open = self.settings.values_from.is_empty() && !note.sourced;
        let manifest = match self.watch.status_manifest {
            _ if !is_open || content.manifest.len() > MAX_MANIFEST => None,
            StatusManifest::None => None,
            StatusManifest::Full => Some(content.manifest.clone()),
            StatusManifest::Redacted => Some(self.redactor.manifest(&content.manifest)),
        };
        let notes = match self.watch.status_manifest {
            _ if !is_open => String::new(),
            StatusManifest::Full => content.notes.clone(),
            _ => self.redactor.text(&content.notes),
        };
        let chart = content.chart_info();
        self.owner.status.deployed_release = Some(DeployedRelease {
            name: content.name.clone(),
            manifest: manifest.filter(|manifest| manifest.len() <= MAX_MANIFEST),
            revision: Some(content.revision),
            namespace: self.marks.release.namespace.clone(),
            chart_version: chart.version,
            app_version: chart.app_version,
        });
        let reason = if note.verb == Verb::Install { "InstallSuccessful" } else { "UpgradeSuccessful" };
        self.owner.status.set(condition::INITIALIZED, true, "", "");
        self.owner.status.set(condition::DEPLOYED, true, reason, &notes);
        self.ledger().described = Some(described(self.watch, is_open, seal, note));
    }
}
