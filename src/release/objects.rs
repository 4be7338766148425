//! Reads, writes and deletes single objects, and tells the inventory what the server answered.

use bytes::Bytes;
use serde_json::{Value, json};

use super::error::During;
use super::manifest::Object;
use super::marks::{Purpose, Tie};
use super::shape::Target;
use super::{Error, Release};
use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::{Fingerprint, Metadata, Raw, Summary, release_mark};
use crate::cluster::{Api, ObjectRef, Write};
use crate::json;

/// How often a write is redone at once after losing a race for its object.
const RACES: usize = 5;
/// How many objects of one release are in flight together.
const SIDE_BY_SIDE: usize = 6;

/// An object as the server has it.
pub(super) struct Live {
    body: Bytes,
    pub metadata: Metadata,
    pub summary: Summary,
}

impl Live {
    pub fn tree(&self) -> Result<Value, Error> {
        serde_json::from_slice(&self.body).during("decode", &self.metadata.name)
    }
}

/// How an object is to be written.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub write: Write,
    pub force: bool,
    /// It was found missing a moment ago.
    pub is_absent: bool,
    /// It is in the deployed manifest, which makes it ours even without marks.
    pub is_deployed: bool,
}

/// What becomes of an object that a release no longer wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposal {
    Delete,
    /// Delete it only if it doesn't name another owner: without a record, the release's name proves little.
    DeleteIfNamed,
    Leave,
}

/// Runs `work` on the items of each group side by side, and the groups in turn. All that was started is finished.
pub(super) async fn in_groups<'i, I, T, F: Future<Output = Result<T, Error>>>(
    items: &'i [I],
    same_group: impl Fn(&I, &I) -> bool,
    work: impl Fn(&'i I) -> F,
) -> Result<Vec<T>, Error> {
    let batches: Vec<&[I]> = items.chunk_by(same_group).flat_map(|group| group.chunks(SIDE_BY_SIDE)).collect();
    let mut results = Vec::with_capacity(items.len());
    for batch in batches {
        let started: Vec<F> = batch.iter().map(&work).collect();
        results.extend(futures::future::join_all(started).await.into_iter().collect::<Result<Vec<_>, _>>()?);
    }
    Ok(results)
}

/// Repeats `attempt` while it loses races. Its argument says whether this is the first time.
pub(super) async fn racing<T, F: Future<Output = Result<T, Error>>>(attempt: impl Fn(bool) -> F) -> Result<T, Error> {
    let mut result = attempt(true).await;
    for _ in 1..RACES {
        match &result {
            Err(error) if error.is(409) => result = attempt(false).await,
            _ => break,
        }
    }
    result
}

impl Release<'_> {
    /// Follows `objects`, and waits until their watches would show any write of ours.
    pub(super) async fn follow(&mut self, objects: &[Object], watch: bool) {
        for Object { handle, .. } in objects {
            // A kind that the release has yet to define cannot be watched.
            let is_served = self
                .site
                .cluster
                .discovery
                .catalog()
                .find(&handle.resource.api_version, &handle.resource.kind)
                .is_some();
            self.following.objects.follow(&handle.resource, &handle.namespace, handle.id, watch && is_served);
        }
        self.following.objects.started().await;
    }

    pub(super) async fn read(&self, object: &ObjectRef) -> Result<Option<Live>, Error> {
        self.read_as(&self.api, object).await
    }

    async fn read_as(&self, api: &Api, object: &ObjectRef) -> Result<Option<Live>, Error> {
        let (_, version) = self.following.objects.last(object.id);
        let body = api.get(object).await.during("read", object)?;
        if body.is_none() {
            self.following.objects.note_absent(object.id, version);
        }
        body.map(|body| self.observe(object, body, Write::Real)).transpose()
    }

    fn observe(&self, object: &ObjectRef, body: Bytes, write: Write) -> Result<Live, Error> {
        let raw = Raw::parse(&body).during("decode", object)?;
        let summary = match write {
            Write::Real => self.following.objects.note(object, &raw),
            Write::DryRun => raw.summary(&object.resource),
        };
        let metadata = raw.metadata;
        Ok(Live { body, metadata, summary })
    }

    pub(super) async fn create(&self, object: &ObjectRef, tree: &Value, write: Write) -> Result<Live, Error> {
        let reply = self.api.create(object, json::bytes(tree), write).await;
        self.observe(object, reply.during("create", object)?, write)
    }

    /// Turns `live` into `wanted`, unless it has changed since it was read.
    pub(super) async fn patch(
        &self,
        object: &ObjectRef,
        live: &Value,
        wanted: &Value,
        write: Write,
    ) -> Result<Live, Error> {
        let mut patch = json::merge_patch(live, wanted);
        json::map_at(&mut patch, &["metadata"])
            .insert("resourceVersion".into(), live["metadata"]["resourceVersion"].clone());
        match self.api.patch(object, &patch, write).await {
            Err(error) if error.is(404) => Err(Error::Stale),
            reply => self.observe(object, reply.during("update", object)?, write),
        }
    }

    pub(super) async fn merged(&self, target: &Target<'_>, live: &Value) -> Result<Value, Error> {
        let handle = &target.object.handle;
        let schema = self.site.cluster.schema(&handle.resource).await.during("read the schema of", handle)?;
        Ok(self.shaper().merged(target, live, &schema))
    }

    /// Creates the object or merges it into the live one, and returns what the server stored.
    pub(super) async fn apply(&self, target: &Target<'_>, manner: Manner) -> Result<Fingerprint, Error> {
        let Object { handle, document } = target.object;
        let attempt = |is_first: bool| async move {
            let live = if manner.is_absent && is_first { None } else { self.read(handle).await? };
            let Some(live) = live else {
                let purpose = if document.keep { Purpose::Kept } else { Purpose::Ordinary };
                return self.create(handle, &self.shaper().fresh(target.object, purpose), manner.write).await;
            };
            self.check_tie(handle, &live.metadata, manner.is_deployed)?;
            let tree = live.tree()?;
            let merged = self.merged(target, &tree).await?;
            if merged == tree {
                Ok(live)
            } else if manner.force {
                let reply =
                    self.api.replace(handle, json::bytes(&self.shaper().forced(target, &tree)), manner.write).await;
                self.observe(handle, reply.during("replace", handle)?, manner.write)
            } else {
                self.patch(handle, &tree, &merged, manner.write).await
            }
        };
        racing(attempt).await.map(|stored| stored.summary.fingerprint)
    }

    /// Refuses an existing object that the release may not take.
    pub(super) fn check_tie(&self, object: &ObjectRef, metadata: &Metadata, is_deployed: bool) -> Result<(), Error> {
        self.marks.admit(object, metadata, is_deployed || self.settings.adopt)
    }

    /// Deletes an object if it is still the release's and is not to be kept. Returns whether it did.
    pub(super) async fn dispose(&self, object: &ObjectRef, disposal: Disposal) -> Result<bool, Error> {
        let release = release_mark(&self.marks.release.namespace, &self.marks.release.name);
        let attempt = |is_first: bool| async move {
            // The watch has shown the marks, and the precondition makes sure that they are still there.
            let version = match self.following.objects.current(object.id) {
                (CachedObject::Present(seen), version)
                    if is_first
                        && disposal == Disposal::Delete
                        && seen.release == release
                        && !seen.keep
                        && version > 0 =>
                {
                    version.to_string()
                }
                _ => {
                    let Some(live) = self.read(object).await? else { return Ok(false) };
                    if disposal == Disposal::Leave
                        || live.summary.keep
                        || !self.may_delete(object, &live.metadata, disposal)
                    {
                        return self.untie(&self.api, object, &live.metadata).await.map(|()| false);
                    }
                    if live.metadata.deletion_timestamp.is_some() {
                        return Ok(true);
                    }
                    live.metadata.resource_version
                }
            };
            self.api
                .delete(
                    object,
                    crate::cluster::Preconditions { uid: None, resource_version: Some(version) },
                    crate::cluster::Propagation::Background,
                )
                .await
                .during("delete", object)
                .map(|()| true)
        };
        racing(attempt).await
    }

    fn may_delete(&self, object: &ObjectRef, metadata: &Metadata, disposal: Disposal) -> bool {
        // One from `crds/` has our weaker marks, and deleting it would take every object of its kind along.
        let is_definition = object.resource.kind == "CustomResourceDefinition";
        match self.marks.tie(metadata) {
            Tie::Release => disposal == Disposal::Delete || self.marks.names_us(metadata) != Some(false),
            Tie::Owner => !is_definition,
            Tie::Chart => !is_definition && disposal == Disposal::Delete && self.check_policy(object).is_ok(),
            Tie::Nobody | Tie::Other(_) => false,
        }
    }

    /// Takes our ownerReference off, with the operator's own rights: it is the operator that put it there.
    pub(super) async fn set_free(&self, object: &ObjectRef) -> Result<(), Error> {
        let api = &self.site.cluster.api;
        let attempt = |_| async move {
            match self.read_as(api, object).await? {
                Some(live) => self.untie(api, object, &live.metadata).await,
                None => Ok(()),
            }
        };
        if self.marks.is_within_reach(object) { racing(attempt).await } else { Ok(()) }
    }

    async fn untie(&self, api: &Api, object: &ObjectRef, metadata: &Metadata) -> Result<(), Error> {
        let others = self.marks.others(&metadata.owner_references);
        if others.len() == metadata.owner_references.len() || !self.marks.is_within_reach(object) {
            return Ok(());
        }
        let patch = json!({"metadata": {"ownerReferences": others, "resourceVersion": metadata.resource_version}});
        match api.patch(object, &patch, Write::Real).await {
            Err(error) if error.is(404) => Ok(()),
            reply => reply.map(drop).during("take the ownerReference off", object),
        }
    }
}
