//! Reads, writes and deletes a release's objects, and keeps the object cache in step with the server's replies.

mod parallel;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

pub use parallel::{Attempt, in_groups, retry_on_conflict};

use super::error::Error;
use super::options::ReleaseOptions;
use super::ownership::{DeletePolicy, ObjectRole, Unowned};
use super::patch::MergeInput;
use crate::cluster::object_cache::{CacheEntry, CachedObject, TrackedObjects, Tracking};
use crate::cluster::summary::{Fingerprint, Metadata, RawObject, Summary, release_key};
use crate::cluster::{Api, ApiContext, Cluster, ObjectRef, Preconditions, Propagation, Write};
use crate::json;
use crate::manifest::Object;

/// How often to check on something that no watch reports.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// An object as the server has it.
pub struct LiveObject {
    body: Bytes,
    pub metadata: Metadata,
    pub summary: Summary,
}

impl LiveObject {
    pub fn to_json(&self) -> Result<Value, Error> {
        Ok(serde_json::from_slice(&self.body).context("decode", &self.metadata.name)?)
    }
}

#[derive(Clone, Copy)]
pub struct ApplyOptions {
    pub write: Write,
    pub strategy: Strategy,
    pub existence: Existence,
    pub unowned: Unowned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Merge,
    /// Helm's `--force`.
    Replace,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existence {
    Unknown,
    /// A read has just found no such object, so it is created without another.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    /// The object is gone or terminating.
    Yes,
    /// The object did not exist, is to be kept, or is not the release's.
    No,
}

pub struct Objects<'a> {
    options: &'a ReleaseOptions<'a>,
    /// The cluster, with the operator's own client.
    pub cluster: &'a Cluster,
    /// The client with the release's rights.
    pub api: Api,
    pub cache: &'a mut TrackedObjects,
}

impl<'a> Objects<'a> {
    pub fn new(options: &'a ReleaseOptions<'a>, cluster: &'a Cluster, api: Api, cache: &'a mut TrackedObjects) -> Self {
        Self { options, cluster, api, cache }
    }

    /// Adds the objects to the cache, and waits until their watches have started, so that no later change is missed.
    pub async fn track(&mut self, objects: &[Object], tracking: Tracking) {
        let catalog = self.cluster.discovery.catalog();
        for Object { reference: ObjectRef { resource, namespace, id, .. }, .. } in objects {
            // A kind that the release has yet to define cannot be watched.
            let is_served = catalog.serves(&resource.api_version, &resource.kind);
            self.cache.track(resource, namespace, *id, if is_served { tracking } else { Tracking::RepliesOnly });
        }
        self.cache.started().await;
    }

    /// How long a wait of at most `limit` may last before the objects must be read again.
    pub fn requeue_within(&self, limit: Duration) -> Duration {
        if self.cache.is_watching() { limit } else { limit.min(POLL_INTERVAL) }
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Option<LiveObject>, Error> {
        self.get_with(&self.api, object).await
    }

    pub async fn create(&self, object: &ObjectRef, tree: &Value, write: Write) -> Result<LiveObject, Error> {
        let reply = self.api.create(object, json::bytes(tree), write).await.object_context("create", object)?;
        self.on_reply(object, reply, write)
    }

    /// Turns `live` into `wanted`. It fails with a conflict if the object has changed since it was read.
    pub async fn patch(
        &self,
        object: &ObjectRef,
        live: &Value,
        wanted: &Value,
        write: Write,
    ) -> Result<LiveObject, Error> {
        let mut patch = json::merge_patch(live, wanted);
        let resource_version = live["metadata"]["resourceVersion"].clone();
        json::map_at(&mut patch, &["metadata"]).insert("resourceVersion".into(), resource_version);
        match self.api.patch(object, &patch, write).await {
            Err(error) if error.is(404) => Err(Error::DeletedMeanwhile(object.to_string())),
            reply => self.on_reply(object, reply.object_context("update", object)?, write),
        }
    }

    /// `live` with the manifest merged in. This reads the kind's schema, and writes nothing.
    pub async fn merged(&self, input: &MergeInput<'_>, live: &Value) -> Result<Value, Error> {
        let object = &input.object.reference;
        let schema = self.cluster.schema(&object.resource).await.object_context("read the schema of", object)?;
        Ok(self.options.builder().merged(input, live, &schema))
    }

    /// Creates the object or updates the live one, and returns the fingerprint of what the server stored.
    pub async fn apply(&self, input: &MergeInput<'_>, options: ApplyOptions) -> Result<Fingerprint, Error> {
        let stored = retry_on_conflict(|attempt| self.try_apply(input, options, attempt)).await?;
        Ok(stored.summary.fingerprint)
    }

    /// Deletes the object if `Ownership::may_delete` allows it. Otherwise it only loses our ownerReference.
    pub async fn delete(&self, object: &ObjectRef, policy: DeletePolicy) -> Result<Deleted, Error> {
        retry_on_conflict(|attempt| self.try_delete(object, policy, attempt)).await
    }

    /// Deletes exactly the object that was read, whoever owns it. The caller has decided that it may.
    pub async fn delete_by_uid(&self, object: &ObjectRef, live: &LiveObject) -> Result<(), Error> {
        let preconditions = Preconditions { uid: Some(live.metadata.uid.clone()), resource_version: None };
        Ok(self.api.delete(object, preconditions, Propagation::Background).await.object_context("delete", object)?)
    }

    /// Removes our ownerReference with the operator's own rights, so that it works whatever the release's have become.
    pub async fn remove_owner_ref(&self, object: &ObjectRef) -> Result<(), Error> {
        if !self.options.ownership.can_own(object) {
            return Ok(());
        }
        let api = &self.cluster.api;
        retry_on_conflict(|_| async move {
            match self.get_with(api, object).await? {
                Some(live) => self.remove_owner_ref_with(api, object, &live.metadata).await,
                None => Ok(()),
            }
        })
        .await
    }

    async fn try_apply(
        &self,
        input: &MergeInput<'_>,
        options: ApplyOptions,
        attempt: Attempt,
    ) -> Result<LiveObject, Error> {
        let Object { reference, document } = input.object;
        let is_known_absent = options.existence == Existence::Absent && attempt == Attempt::First;
        let live = if is_known_absent { None } else { self.get(reference).await? };
        let Some(live) = live else {
            let tree = self.options.builder().created(input.object, ObjectRole::of(document));
            return self.create(reference, &tree, options.write).await;
        };
        self.options.ownership.check_may_write(reference, &live.metadata, options.unowned)?;
        let tree = live.to_json()?;
        let merged = self.merged(input, &tree).await?;
        if merged == tree {
            return Ok(live);
        }
        match options.strategy {
            Strategy::Merge => self.patch(reference, &tree, &merged, options.write).await,
            Strategy::Replace => {
                let body = json::bytes(&self.options.builder().replacement(input, &tree));
                let reply =
                    self.api.replace(reference, body, options.write).await.object_context("replace", reference)?;
                self.on_reply(reference, reply, options.write)
            }
        }
    }

    async fn try_delete(&self, object: &ObjectRef, policy: DeletePolicy, attempt: Attempt) -> Result<Deleted, Error> {
        let may_use_cache = attempt == Attempt::First && policy == DeletePolicy::Delete;
        let resource_version = match self.cached_version_if_ours(object) {
            Some(resource_version) if may_use_cache => resource_version.to_string(),
            _ => {
                let Some(LiveObject { metadata, .. }) = self.get(object).await? else { return Ok(Deleted::No) };
                if !self
                    .options
                    .ownership
                    .may_delete(object, &metadata, policy, || self.options.check_policy(object).is_ok())
                {
                    self.remove_owner_ref_with(&self.api, object, &metadata).await?;
                    return Ok(Deleted::No);
                }
                if metadata.deletion_timestamp.is_some() {
                    return Ok(Deleted::Yes);
                }
                metadata.resource_version
            }
        };
        // The precondition makes sure that the object still has the metadata that this decision rests on.
        let preconditions = Preconditions { uid: None, resource_version: Some(resource_version) };
        self.api.delete(object, preconditions, Propagation::Background).await.object_context("delete", object)?;
        Ok(Deleted::Yes)
    }

    /// The object's resource version, if a live watch shows that it is this release's and is not to be kept.
    fn cached_version_if_ours(&self, object: &ObjectRef) -> Option<u64> {
        let CacheEntry { object: CachedObject::Present(summary), resource_version } = self.cache.current(object.id)
        else {
            return None;
        };
        let release = self.options.location();
        let is_ours = summary.release == release_key(&release.namespace, &release.name);
        (is_ours && !summary.keep && resource_version > 0).then_some(resource_version)
    }

    async fn remove_owner_ref_with(&self, api: &Api, object: &ObjectRef, metadata: &Metadata) -> Result<(), Error> {
        let ownership = &self.options.ownership;
        let others: Vec<_> =
            metadata.owner_references.iter().filter(|reference| !ownership.is_our_reference(reference)).collect();
        if others.len() == metadata.owner_references.len() || !ownership.can_own(object) {
            return Ok(());
        }
        let patch = json!({"metadata": {"ownerReferences": others, "resourceVersion": metadata.resource_version}});
        match api.patch(object, &patch, Write::Real).await {
            Err(error) if error.is(404) => Ok(()),
            reply => Ok(reply.map(drop).object_context("take the ownerReference off", object)?),
        }
    }

    async fn get_with(&self, api: &Api, object: &ObjectRef) -> Result<Option<LiveObject>, Error> {
        let version_before = self.cache.last_seen(object.id).resource_version;
        let Some(body) = api.get(object).await.object_context("read", object)? else {
            self.cache.cache_not_found(object.id, version_before);
            return Ok(None);
        };
        self.on_reply(object, body, Write::Real).map(Some)
    }

    /// Decodes a reply, and caches it unless it is from a dry run.
    fn on_reply(&self, object: &ObjectRef, body: Bytes, write: Write) -> Result<LiveObject, Error> {
        let raw = RawObject::parse(&body).object_context("decode", object)?;
        let summary = match write {
            Write::Real => self.cache.cache_reply(object, &raw),
            Write::DryRun => raw.summary(&object.resource),
        };
        let metadata = raw.metadata;
        Ok(LiveObject { body, metadata, summary })
    }
}
