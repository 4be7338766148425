//! Decides what deleting a custom resource does to the release.

use crate::digest::Digest;
use crate::release::history;
use crate::storage::{Location, RevisionMeta};
use crate::watches::Settings;

#[derive(Debug, PartialEq, Eq)]
pub enum Deletion {
    Uninstall,
    /// The release stays, and no longer has an owner.
    Orphan,
    /// The release is not this resource's, so nothing is touched.
    Leave,
}

/// `installed` is where the resource's status says that its release is. A finalizer would prove nothing, because the
/// resource's author can add one.
pub fn on_deletion(
    history: &[RevisionMeta],
    owner: Digest,
    installed: Option<&Location>,
    settings: &Settings,
) -> Deletion {
    let is_ours = match history::owner(history) {
        Some(recorded_owner) => recorded_owner == owner,
        None => installed.is_some(),
    };
    match is_ours {
        false => Deletion::Leave,
        true if settings.orphan => Deletion::Orphan,
        true => Deletion::Uninstall,
    }
}

/// Whether a deleted resource needs nothing from its remote cluster, which may be gone for good. Objects there have no
/// ownerReference to remove, and there are none at all unless the status has a location.
pub fn can_skip_remote_cluster(installed: Option<&Location>, settings: &Settings) -> bool {
    match installed {
        Some(installed) => installed.cluster.is_some() && settings.orphan,
        None => settings.cluster.is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::Deletion::*;
    use super::*;
    use crate::storage::ReleaseStatus::Deployed;
    use crate::storage::{Operation, RecordOwner};
    use crate::testing::history::{ours, theirs};
    use crate::testing::{location, ownership};

    #[test]
    fn only_a_release_that_is_provably_ours_is_uninstalled() {
        let us = ownership().owner_id();
        let owned_by = |owner| vec![RevisionMeta { owner, ..theirs(Deployed) }];
        let here = location();
        let uninstall = Settings::default();
        let orphan = Settings { orphan: true, ..Settings::default() };
        let cases = [
            ("ours", vec![ours(Deployed, Operation::Install, "a")], Some(&here), &uninstall, Uninstall),
            ("ours, with the status lost", owned_by(RecordOwner::Label(us)), None, &uninstall, Uninstall),
            ("ours, with the records lost", vec![], Some(&here), &uninstall, Uninstall),
            ("the Go operator's, for this resource", owned_by(RecordOwner::Reference(us)), None, &uninstall, Uninstall),
            ("ours, to be orphaned", owned_by(RecordOwner::Label(us)), Some(&here), &orphan, Orphan),
            ("another resource's", owned_by(RecordOwner::Label(Digest::default())), Some(&here), &uninstall, Leave),
            (
                "another resource's, to be orphaned",
                owned_by(RecordOwner::Label(Digest::default())),
                None,
                &orphan,
                Leave,
            ),
            ("Helm's, never adopted", vec![theirs(Deployed)], None, &uninstall, Leave),
            ("never installed", vec![], None, &uninstall, Leave),
        ];
        for (name, history, installed, settings, expected) in cases {
            assert_eq!(on_deletion(&history, us, installed, settings), expected, "{name}");
        }
    }

    #[test]
    fn a_remote_cluster_is_needed_only_to_uninstall() {
        let local = location();
        let remote = Location { cluster: Some("edge".into()), ..location() };
        let settings = |orphan| Settings { cluster: Some("edge".into()), orphan, ..Settings::default() };
        let cases = [
            ("never installed there", None, settings(false), true),
            ("to be orphaned there", Some(&remote), settings(true), true),
            ("to be uninstalled there", Some(&remote), settings(false), false),
            ("installed locally, whatever the annotation says", Some(&local), settings(true), false),
            ("a local resource", None, Settings::default(), false),
        ];
        for (name, installed, settings, expected) in cases {
            assert_eq!(can_skip_remote_cluster(installed, &settings), expected, "{name}");
        }
    }
}
