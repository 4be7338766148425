//! Reads, writes and deletes a release's objects, and keeps the object cache in step with the server's replies.

mod change;
mod fields;
mod parallel;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

pub use change::Change;
pub use parallel::{Attempt, read_all, retry_on_conflict, try_all};

use super::error::Error;
use super::history;
use super::options::ReleaseOptions;
use super::ownership::{self, Deletable, DeletePolicy, ObjectRole, Unowned};
use super::patch::{MergeInput, ObjectBuilder};
use crate::cluster::object_cache::{TrackedObjects, Tracking};
use crate::cluster::summary::{Fingerprint, Metadata, RawObject, Summary};
use crate::cluster::{Api, ApiContext, ApiError, Cluster, ObjectRef, Propagation, Write};
use crate::json::{self, Raw};
use crate::manifest::Object;
use crate::storage;

/// How often to check on something that no watch reports.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// An object as the server has it.
pub struct LiveObject {
    body: Bytes,
    pub metadata: Metadata,
    pub summary: Summary,
}

impl LiveObject {
    pub fn raw(&self) -> Raw<'_> {
        Raw::of(&self.body)
    }

    /// The memory that `to_json` takes.
    pub fn tree_size(&self) -> usize {
        json::tree_size(&self.body)
    }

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
    /// Whether an object whose update is invalid is deleted and created again.
    pub may_recreate: bool,
}

/// What the server has after an `apply`.
#[derive(Clone, Copy, Debug)]
pub struct Applied {
    pub fingerprint: Fingerprint,
    /// See `fields::were_pruned`.
    pub has_pruned_fields: bool,
}

impl Applied {
    /// For an object that needed no write.
    pub fn unchanged(fingerprint: Fingerprint) -> Self {
        Self { fingerprint, has_pruned_fields: false }
    }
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
    pub options: &'a ReleaseOptions<'a>,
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
        for object in objects {
            let ObjectRef { resource, namespace, id, .. } = &object.reference;
            // Only a watch can show how such a Job ended.
            let tracking = if object.deletes_itself() { Tracking::Watch } else { tracking };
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

    /// Like `get`, for an object whose kind or version the release may have yet to define.
    pub async fn find(&self, object: &ObjectRef) -> Result<Option<LiveObject>, Error> {
        match self.cluster.discovery.catalog().find_stored(&object.resource.api_version, &object.resource.kind)? {
            Some(resource) => self.get(&ObjectRef { resource, ..object.clone() }).await,
            None => Ok(None),
        }
    }

    /// Like `Ownership::check_may_write`. With `adopt`, it also allows what a release that no longer exists has left.
    pub async fn check_may_write(&self, object: &ObjectRef, live: &Metadata, unowned: Unowned) -> Result<(), Error> {
        let result = self.options.ownership.check_may_write(object, live, unowned);
        if result.is_err()
            && self.options.settings.adopt
            && let Some(release) = ownership::left_behind_by(live)
            && history::live_revisions(&storage::read_history(&self.cluster.api, &release).await?).is_empty()
        {
            return Ok(());
        }
        result
    }

    /// Runs `work`, which builds trees of `object` that take `bytes`, within the memory budget.
    pub async fn compute<T: Send + 'static>(
        &self,
        object: &ObjectRef,
        bytes: usize,
        work: impl FnOnce(ObjectBuilder) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (watch, ownership) = (self.options.watch.clone(), self.options.ownership.clone());
        let work = move || work(ObjectBuilder { ignore_differences: &watch.ignore_differences, ownership: &ownership });
        Ok(self.api.memory().run(bytes, work).await.object_context("merge", object)?)
    }

    /// Like `compute`, for work that compares with the live object. `bytes` gets the size of that object's tree.
    pub async fn compute_with<T: Send + 'static>(
        &self,
        object: &ObjectRef,
        live: &LiveObject,
        bytes: impl FnOnce(usize) -> usize,
        work: impl FnOnce(ObjectBuilder, &Value) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let body = live.body.clone();
        let work = move |builder: ObjectBuilder| serde_json::from_slice(&body).map(|live| work(builder, &live));
        Ok(self.compute(object, bytes(live.tree_size()), work).await?.object_context("decode", object)?)
    }

    pub async fn create(&self, object: &Object, role: ObjectRole, write: Write) -> Result<Applied, Error> {
        let new = object.clone();
        let build = move |builder: ObjectBuilder| Change::create(&builder.created(&new, role));
        let change = self.compute(&object.reference, Change::memory_to_create(&object.document), build).await?;
        self.write(&object.reference, change, write).await.map(|(applied, _)| applied)
    }

    /// What makes `live` match the manifest, or `None` if it does. This reads the kind's schema, and writes nothing.
    pub async fn update(
        &self,
        input: &MergeInput,
        live: &LiveObject,
        strategy: Strategy,
    ) -> Result<Option<Change>, Error> {
        let reference = &input.object.reference;
        let schema = self.cluster.schema(&reference.resource).await;
        let owned = input.clone();
        let build = move |builder: ObjectBuilder, live: &Value| {
            let merged = builder.merged(&owned, live, &schema);
            match strategy {
                Strategy::Merge => Change::patch(&owned.object.reference.resource, live, &merged),
                Strategy::Replace if merged == *live => None,
                Strategy::Replace => {
                    drop(merged);
                    Some(Change::replace(&builder.replacement(&owned, live)))
                }
            }
        };
        self.compute_with(reference, live, |live| input.memory_to_merge(live), build).await
    }

    /// Sends the change, and returns the object as the server has stored it.
    pub async fn write(
        &self,
        object: &ObjectRef,
        change: Change,
        write: Write,
    ) -> Result<(Applied, LiveObject), Error> {
        let _change = self.api.memory().reserve(change.size()).object_context("write", object)?;
        let stored = self.send(object, &change, write).await?;
        let mut applied = Applied::unchanged(stored.summary.fingerprint);
        if let Some(sent) = change.object().filter(|_| !object.resource.is_built_in()).cloned() {
            let sent_size = json::tree_size(&sent);
            let compare = move |_: ObjectBuilder, stored: &Value| {
                fields::were_pruned(&Raw::of(&sent).parse().unwrap_or_default(), stored)
            };
            applied.has_pruned_fields =
                self.compute_with(object, &stored, |stored| stored + sent_size, compare).await?;
        }
        Ok((applied, stored))
    }

    async fn send(&self, object: &ObjectRef, change: &Change, write: Write) -> Result<LiveObject, Error> {
        let (verb, reply) = match change {
            Change::Create { object: body } => ("create", self.api.create(object, body.clone(), write).await),
            Change::Replace { object: body } => ("replace", self.api.replace(object, body.clone(), write).await),
            Change::Patch { patch, .. } => ("update", self.api.patch_with(object, patch.clone(), write).await),
            Change::ReplaceOrPatch { object: body, patch } => match self.api.replace(object, body.clone(), write).await
            {
                Err(error) if error.is(403) => ("update", self.api.patch_with(object, patch.clone(), write).await),
                reply => ("update", reply),
            },
        };
        let is_patch = matches!(change, Change::Patch { .. } | Change::ReplaceOrPatch { .. });
        match reply {
            Err(error) if error.is(404) && is_patch => Err(Error::DeletedMeanwhile(object.to_string())),
            reply => self.on_reply(object, reply.object_context(verb, object)?, write),
        }
    }

    /// Creates the object, or updates the live one.
    pub async fn apply(&self, input: &MergeInput, options: ApplyOptions) -> Result<Applied, Error> {
        retry_on_conflict(|attempt| self.try_apply(input, options, attempt)).await
    }

    /// Deletes the object if `Ownership::may_delete` allows it. Otherwise it only loses our ownerReference.
    pub async fn delete(&self, object: &ObjectRef, policy: DeletePolicy) -> Result<Deleted, Error> {
        retry_on_conflict(|attempt| self.try_delete(object, policy, attempt)).await
    }

    /// This is the only place where an object of a release is deleted.
    pub async fn delete_proven(&self, proof: Deletable<'_>) -> Result<(), Error> {
        let (object, preconditions) = proof.into_parts();
        let reply = self.api.delete(object, preconditions, Propagation::Background).await;
        self.unless_kind_is_gone("delete", object, reply).await.map(drop)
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

    async fn try_apply(&self, input: &MergeInput, options: ApplyOptions, attempt: Attempt) -> Result<Applied, Error> {
        let Object { reference, document } = &input.object;
        let is_known_absent = options.existence == Existence::Absent && attempt == Attempt::First;
        let live = if is_known_absent { None } else { self.get(reference).await? };
        let Some(live) = live else { return self.create(&input.object, ObjectRole::of(document), options.write).await };
        self.check_may_write(reference, &live.metadata, options.unowned).await?;
        let Some(change) = self.update(input, &live, options.strategy).await? else {
            return Ok(Applied::unchanged(live.summary.fingerprint));
        };
        match self.write(reference, change, options.write).await {
            Err(error) if error.is(422) && options.may_recreate => {
                self.recreate(&input.object, &live, options.write).await?.ok_or(error)
            }
            written => written.map(|(applied, _)| applied),
        }
    }

    /// Replaces an object that cannot be updated. `None` if it must stay, or if a new one would be invalid too.
    async fn recreate(&self, object: &Object, live: &LiveObject, write: Write) -> Result<Option<Applied>, Error> {
        let Object { reference, document } = object;
        let Some(proof) = self.options.ownership.may_delete(reference, &live.metadata, DeletePolicy::Delete, || false)
        else {
            return Ok(None);
        };
        // The server validates an object before it finds that the name is taken.
        match self.create(object, ObjectRole::of(document), Write::DryRun).await {
            Err(error) if error.is(409) => {}
            Err(error) if error.class().is_transient() => return Err(error),
            _ => return Ok(None),
        }
        if write == Write::DryRun {
            return Ok(Some(Applied::unchanged(live.summary.fingerprint)));
        }
        self.delete_proven(proof).await?;
        self.create(object, ObjectRole::of(document), write).await.map(Some)
    }

    async fn try_delete(&self, object: &ObjectRef, policy: DeletePolicy, attempt: Attempt) -> Result<Deleted, Error> {
        let ownership = &self.options.ownership;
        let may_use_cache = attempt == Attempt::First && policy == DeletePolicy::Delete;
        let proof = match ownership.may_delete_cached(object, &self.cache.current(object.id)) {
            Some(proof) if may_use_cache => proof,
            _ => {
                let Some(LiveObject { metadata, .. }) = self.get(object).await? else { return Ok(Deleted::No) };
                let is_allowed = || self.options.check_policy(object).is_ok();
                let Some(proof) = ownership.may_delete(object, &metadata, policy, is_allowed) else {
                    self.remove_owner_ref_with(&self.api, object, &metadata).await?;
                    return Ok(Deleted::No);
                };
                if metadata.deletion_timestamp.is_some() {
                    return Ok(Deleted::Yes);
                }
                proof
            }
        };
        self.delete_proven(proof).await?;
        Ok(Deleted::Yes)
    }

    /// `None` if the object's path is not served because its whole kind is gone. If only that version is, the error
    /// stands, and the next try uses the version that discovery has now.
    async fn unless_kind_is_gone<T>(
        &self,
        verb: &str,
        object: &ObjectRef,
        reply: Result<T, ApiError>,
    ) -> Result<Option<T>, Error> {
        if let Err(ApiError::NotServed(resource)) = &reply {
            let catalog = self.cluster.discovery.refresh(Duration::ZERO).await.context("read", "discovery")?;
            if catalog.find_stored(&resource.api_version, &resource.kind)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(reply.object_context(verb, object)?))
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
            Err(error) if error.is(404) => Err(Error::DeletedMeanwhile(object.to_string())),
            reply => Ok(reply.map(drop).object_context("take the ownerReference off", object)?),
        }
    }

    async fn get_with(&self, api: &Api, object: &ObjectRef) -> Result<Option<LiveObject>, Error> {
        let version_before = self.cache.last_seen(object.id).resource_version;
        let Some(body) = self.unless_kind_is_gone("read", object, api.get(object).await).await?.flatten() else {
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
