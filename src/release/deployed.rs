//! Describes the deployed revision for the status, as the Go operator does but without Secret values. These functions
//! are pure.

use super::options::ReleaseOptions;
use crate::digest::Digest;
use crate::redact::Redactor;
use crate::resource::{ConditionType, Deployed, DeployedRelease, Explanation, Status};
use crate::storage::{Operation, Record, RevisionState};
use crate::watches::{StatusManifest, ValuesSource, Watch};

/// A status is stored in etcd, which rejects large objects.
const MAX_MANIFEST: usize = 256 << 10;

/// The redactor must know the record's Secrets.
pub fn describe(options: &ReleaseOptions, record: &Record, redactor: &Redactor) -> Deployed {
    let state = record.state.as_ref();
    let content = record.content();
    let values_from = &options.settings.values_from;
    let fits = content.manifest.len() <= MAX_MANIFEST;
    let (manifest, notes) = match options.watch.status_manifest {
        _ if !may_show_output(values_from, state.unwrap_or(&RevisionState::default())) => (None, String::new()),
        StatusManifest::None => (None, redactor.text(&content.notes)),
        StatusManifest::Redacted => (fits.then(|| redactor.manifest(&content.manifest)), redactor.text(&content.notes)),
        StatusManifest::Full => (fits.then(|| content.manifest.to_string()), content.notes.clone()),
    };
    let chart = content.chart.info.clone();
    let release = DeployedRelease {
        name: content.name.clone(),
        // Masking can make a manifest longer.
        manifest: manifest.filter(|manifest| manifest.len() <= MAX_MANIFEST),
        revision: Some(content.revision),
        namespace: options.location().namespace.clone(),
        chart_version: chart.version,
        chart_digest: state.and_then(|state| Some(state.chart.as_ref()?.digest)),
        app_version: chart.app_version,
    };
    let is_install = state.map_or(record.is_install(), |state| state.operation == Operation::Install);
    let reason = if is_install { "InstallSuccessful" } else { "UpgradeSuccessful" };
    let digests = state.zip(record.manifest_digest());
    let status_digest = digests.map(|(state, digest)| status_digest(options.watch, values_from, digest, state));
    Deployed { release, why: Explanation::new(reason, notes), status_digest }
}

/// Whether the status already holds what `describe` would return, so that the record need not be read.
pub fn is_described(options: &ReleaseOptions, status: &Status, revision: u32, state: &RevisionState) -> bool {
    let values_from = &options.settings.values_from;
    let expected =
        status.manifest_digest(revision).map(|digest| status_digest(options.watch, values_from, digest, state));
    status.is_true(ConditionType::Deployed) && status.deployed_release().is_some() && status.status_digest() == expected
}

/// A digest of everything that `describe` depends on. The status stores it.
pub fn status_digest(
    watch: &Watch,
    values_from: &[ValuesSource],
    manifest_digest: Digest,
    state: &RevisionState,
) -> Digest {
    Digest::of_json(&(
        manifest_digest,
        state.salt,
        state.inputs,
        watch.status_manifest,
        may_show_output(values_from, state),
    ))
}

/// A value from a Secret can end up anywhere in the manifest or the notes, in a form that no mask would match.
fn may_show_output(values_from: &[ValuesSource], state: &RevisionState) -> bool {
    values_from.is_empty() && !state.used_values_from
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing;
    use crate::watches::Settings;

    #[test]
    fn the_status_shows_only_what_status_manifest_allows() {
        let large = "#".repeat(MAX_MANIFEST + 1);
        let cases = [
            ("redacted", "a: hunter22", false, Some("a: REDACTED"), "use REDACTED"),
            ("full", "a: hunter22", false, Some("a: hunter22"), "use hunter22"),
            ("none", "a: hunter22", false, None, "use REDACTED"),
            ("full", &large, false, None, "use hunter22"),
            ("full", "a: hunter22", true, None, ""),
        ];
        let mut redactor = Redactor::default();
        redactor.register_all(&json!("hunter22"));
        for (status_manifest, manifest, used_values_from, expected_manifest, expected_notes) in cases {
            let watch = testing::watch(json!({"statusManifest": status_manifest}));
            let settings = Settings::default();
            let options =
                ReleaseOptions::new(&watch, &settings, testing::location(), testing::ownership().owner, "uid".into());
            let mut record = testing::record(manifest, &[]);
            record.content_mut().notes = "use hunter22".into();
            record.state = Some(RevisionState { used_values_from, ..RevisionState::default() });

            let deployed = describe(&options, &record, &redactor);
            assert_eq!(deployed.release.manifest.as_deref(), expected_manifest, "{status_manifest}");
            assert_eq!(deployed.why.message, expected_notes, "{status_manifest}");
        }
    }
}
