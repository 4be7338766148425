//! Keeps the status small enough to be stored. etcd limits the size of the whole resource, so the spec takes room too.

use std::collections::BTreeSet;

use super::{ConditionType, ExternalObject, ReleaseRef, Status};
use crate::cluster::ApiError;
use crate::{compress, json};

/// External objects are listed up to this many bytes of JSON. The others are compressed.
const MAX_LISTED: usize = 512 << 10;
/// The limit on all external objects as JSON. Failed revisions add to those of the deployed one.
pub const MAX_EXTERNAL_BYTES: usize = 8 << 20;
/// What is left of a condition's message when nothing else makes room.
const SHORT_MESSAGE: usize = 200;

/// Whether the server refused a write for its size. It answers 500 if the limit is etcd's.
pub(super) fn is_too_large(error: &ApiError) -> bool {
    error.is(413) || (error.is(500) && error.is_rejected())
}

impl Status {
    /// Leaves out the least needed part that is still there, or returns false if none is. `status.release.described`
    /// stays, so what is left out is not tried again until the revision or its inputs change.
    pub(super) fn shrink(&mut self) -> bool {
        self.drop_manifest() || self.drop_notes() || self.compress_external_objects() || self.shorten_messages()
    }

    fn drop_manifest(&mut self) -> bool {
        self.deployed_release.as_mut().and_then(|release| release.manifest.take()).is_some()
    }

    fn drop_notes(&mut self) -> bool {
        let deployed =
            self.conditions.iter_mut().find(|condition| condition.r#type == ConditionType::Deployed.as_str());
        deployed.is_some_and(|deployed| !std::mem::take(&mut deployed.message).is_empty())
    }

    fn compress_external_objects(&mut self) -> bool {
        let Some(release) = &mut self.release else { return false };
        // A short list would only grow.
        if json::bytes(&release.listed_objects).len() < 2 * SHORT_MESSAGE {
            return false;
        }
        release.store_external_objects(release.external_objects(), 0);
        true
    }

    fn shorten_messages(&mut self) -> bool {
        let mut has_shortened = false;
        for condition in self.conditions.iter_mut().filter(|condition| condition.is_ours()) {
            let short = json::shorten(condition.message.clone(), SHORT_MESSAGE);
            if short.len() < condition.message.len() {
                condition.message = short;
                has_shortened = true;
            }
        }
        has_shortened
    }
}

impl ReleaseRef {
    pub(super) fn external_objects(&self) -> BTreeSet<ExternalObject> {
        let compressed =
            self.compressed_objects.as_deref().and_then(|text| compress::from_text(text, MAX_EXTERNAL_BYTES));
        let mut all: BTreeSet<ExternalObject> = compressed.unwrap_or_default();
        all.extend(self.listed_objects.iter().cloned());
        all
    }

    /// The stored form stays as it is unless `edit` changes something, so that no write follows for nothing.
    pub(super) fn edit_external_objects(&mut self, edit: impl FnOnce(&mut BTreeSet<ExternalObject>)) {
        let before = self.external_objects();
        let mut after = before.clone();
        edit(&mut after);
        if after != before {
            self.store_external_objects(after, MAX_LISTED);
        }
    }

    fn store_external_objects(&mut self, all: BTreeSet<ExternalObject>, max_listed: usize) {
        let mut size = 0;
        let (listed, others): (BTreeSet<_>, _) = all.into_iter().partition(|object| {
            size += json::bytes(object).len() + 1;
            size <= max_listed
        });
        self.listed_objects = listed;
        self.compressed_objects = (!others.is_empty()).then(|| compress::to_text(&json::bytes(&others)));
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::testing::object_ref;

    fn cluster_roles(count: usize) -> BTreeSet<ExternalObject> {
        let role = |n| object_ref("rbac.authorization.k8s.io/v1", "ClusterRole", "", &format!("role-{n}"));
        (0..count).map(|n| ExternalObject::from(&role(n))).collect()
    }

    #[test]
    fn external_objects_beyond_the_limit_are_compressed_and_none_is_lost() {
        for (count, is_compressed) in [(0, false), (6000, false), (20_000, true)] {
            let mut release = ReleaseRef::default();
            release.edit_external_objects(|all| *all = cluster_roles(count));
            let stored = json::string(&release);
            assert!(stored.len() <= MAX_LISTED + (64 << 10), "{count}: {} bytes", stored.len());
            assert_eq!(stored.contains("moreObjects"), is_compressed, "{count}");
            assert!(serde_json::from_str::<ReleaseRef>(&stored).unwrap().external_objects() == cluster_roles(count));
        }
    }

    #[test]
    fn a_long_list_of_an_earlier_version_is_not_rewritten() {
        let stored = ReleaseRef::deserialize(json!({"objects": cluster_roles(7000)})).unwrap();
        let mut release = stored.clone();
        release.edit_external_objects(|all| all.extend(cluster_roles(7000)));
        assert!(release == stored);
    }

    #[test]
    fn the_least_needed_parts_go_first_and_other_controllers_conditions_stay() {
        let conditions = [("Deployed", "notes"), ("Ready", "error"), ("Theirs", "theirs")]
            .map(|(name, word)| json!({"type": name, "status": "True", "message": word.repeat(100)}));
        let mut status = Status::deserialize(json!({
            "conditions": conditions,
            "deployedRelease": {"name": "db", "manifest": "kind: Service"},
            "release": {"objects": cluster_roles(10)},
        }))
        .unwrap();
        let parts = ["kind: Service", "notes", "role-1", &"error".repeat(100), &"theirs".repeat(100)];
        for gone in 1..parts.len() {
            assert!(status.shrink());
            let stored = json::string(&status);
            assert_eq!(parts.into_iter().filter(|part| stored.contains(part)).collect::<Vec<_>>(), parts[gone..]);
        }
        assert!(!status.shrink());
        assert_eq!(status.external_documents().len(), 10);
    }
}
