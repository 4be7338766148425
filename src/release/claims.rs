//! Finds the claims that are unbound only because no Pod needs them yet, as that of a nightly backup is. They are healthy.
//!
//! Only its StorageClass says that a claim waits for its first consumer, so this takes requests. The answers are kept.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::error::Error;
use super::objects::Objects;
use crate::cluster::health::Health;
use crate::cluster::object_cache::{CachedObject, TrackedObjects};
use crate::cluster::{ApiContext, ApiResource, ObjectId, ObjectRef};
use crate::json::Raw;
use crate::manifest::Object;

pub const KIND: &str = "PersistentVolumeClaim";

#[derive(Default)]
pub struct Claims(BTreeMap<ObjectId, Checked>);

struct Checked {
    resource_version: u64,
    is_idle: bool,
}

impl Claims {
    pub fn is_idle(&self, cache: &TrackedObjects, id: ObjectId) -> bool {
        self.checked(cache, id).is_some_and(|checked| checked.is_idle)
    }

    /// Those of `claims` that are worth checking. None is while another of `all` keeps the release from being healthy.
    pub fn unchecked(
        &self,
        cache: &TrackedObjects,
        claims: &[ObjectId],
        all: impl Iterator<Item = ObjectId>,
    ) -> Vec<ObjectId> {
        let is_unhealthy = |id: &ObjectId| matches!(cache.last_seen(*id).object, CachedObject::Present(summary) if summary.health.health.blocks_wait());
        if claims.is_empty() {
            return Vec::new();
        }
        let claims: HashSet<&ObjectId> = claims.iter().collect();
        let unhealthy: Vec<ObjectId> = all.filter(is_unhealthy).collect();
        if unhealthy.iter().any(|id| !claims.contains(id)) {
            return Vec::new();
        }
        unhealthy.into_iter().filter(|id| self.checked(cache, *id).is_none()).collect()
    }

    pub async fn check(&mut self, objects: &Objects<'_>, all: &[&Object]) -> Result<(), Error> {
        let claims = all.iter().filter(|object| object.reference.resource.is("", KIND));
        let ids: Vec<ObjectId> = claims.clone().map(|claim| claim.id()).collect();
        let unchecked = self.unchecked(objects.cache, &ids, all.iter().map(|object| object.id()));
        let unchecked: HashSet<ObjectId> = unchecked.into_iter().collect();
        let to_check: Vec<&ObjectRef> =
            claims.filter(|claim| unchecked.contains(&claim.id())).map(|claim| &claim.reference).collect();
        for claim in to_check {
            let Some(live) = objects.get(claim).await? else { continue };
            let is_idle = match unclaimed_class(live.raw()) {
                Some(class) if live.summary.health.health == Health::Progressing => binds_late(objects, &class).await?,
                _ => false,
            };
            self.0.insert(claim.id, Checked { resource_version: live.metadata.version(), is_idle });
        }
        Ok(())
    }

    /// Forgets the claims that the release no longer has.
    pub fn retain(&mut self, keep: impl Fn(ObjectId) -> bool) {
        self.0.retain(|id, _| keep(*id));
    }

    fn checked(&self, cache: &TrackedObjects, id: ObjectId) -> Option<&Checked> {
        self.0.get(&id).filter(|checked| checked.resource_version == cache.last_seen(id).resource_version)
    }
}

/// The claim's StorageClass, unless something has begun to bind the claim or to delete it.
fn unclaimed_class(claim: Raw) -> Option<Cow<str>> {
    let [metadata, spec] = claim.fields(["metadata", "spec"]);
    let [volume, class] = spec.fields(["volumeName", "storageClassName"]).map(Raw::text);
    let is_under_way = !metadata.at(&["annotations", "volume.kubernetes.io/selected-node"]).is_null()
        || !volume.is_empty()
        || !metadata.at(&["deletionTimestamp"]).is_null();
    (!is_under_way && !class.is_empty()).then_some(class)
}

/// This uses the operator's own rights, because a tenant has none to anything cluster-scoped.
async fn binds_late(objects: &Objects<'_>, class: &str) -> Result<bool, Error> {
    let resource = ApiResource {
        plural: "storageclasses".into(),
        ..(*ApiResource::well_known_cluster_scoped("storage.k8s.io/v1", "StorageClass")).clone()
    };
    let class = ObjectRef::new(resource.into(), "", class);
    match objects.cluster.api.get_as::<Value>(&class).await {
        Err(error) if error.is(403) => {
            tracing::warn!(%error, "Cannot tell whether an unbound claim waits for a Pod; allow get on storageclasses");
            Ok(false)
        }
        found => Ok(found
            .object_context("read", &class)?
            .is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_that_a_pod_or_a_volume_has_chosen_is_not_idle() {
        let cases = [
            (json!({}), json!({"storageClassName": "late"}), Some("late")),
            (
                json!({"annotations": {"volume.kubernetes.io/selected-node": "a"}}),
                json!({"storageClassName": "late"}),
                None,
            ),
            (json!({}), json!({"storageClassName": "late", "volumeName": "a"}), None),
            (json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), json!({"storageClassName": "late"}), None),
            (json!({}), json!({"storageClassName": ""}), None),
        ];
        for (metadata, spec, expected) in cases {
            let claim = json!({"metadata": metadata, "spec": spec});
            assert_eq!(unclaimed_class(Raw(&claim.to_string())).as_deref(), expected, "{claim}");
        }
    }
}
