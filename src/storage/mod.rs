//! Helm's release storage: one Secret, called a record, for each revision. The operator's own state is in annotations.

mod baseline;
mod cache;
mod chart;
mod codec;
mod dependencies;
mod draw;
mod histories;
mod hook;
mod location;
mod meta;
mod record;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use serde_json::json;

pub use baseline::{Baseline, Expected};
pub use cache::{Consistency, OnDisconnect, RecordCache, RecordSubscription};
pub use chart::{ChartInfo, RecordedChart};
pub use dependencies::{Awaited, LookupKey, RecordedLookup, RenderDependencies};
pub use draw::Draw;
pub use histories::Histories;
pub use hook::{HookDeletePolicy, HookEvent, LastRun, StoredHook};
pub use location::Location;
pub use meta::{RecordOwner, ReleaseStatus, RevisionMeta, owner_id, owner_id_of};
pub use record::{Content, Record, TooLarge};
pub use state::{ChartId, Failure, FailureCause, HookRun, HookState, Inputs, Operation, Progress, RevisionState, Step};
pub use state::{MAX_FAILURE_MESSAGE, StateTooLarge, TestRun, TestState, check_state_fits};

use crate::cluster::summary::Metadata;
use crate::cluster::{Api, ApiContext, ApiError, ObjectRef, Preconditions, Propagation, RequestError, Write};
use crate::digest::Digest;
use crate::json;
use crate::memory::{MIB, Share, Shortage};
use crate::sync::offload_if;

/// Once the loaded records take more memory than this, those that are not in use are dropped before another is read.
const MAX_LOADED: usize = 2 * MIB;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] RequestError),
    #[error("a record changed after it was cached")]
    Conflict,
    #[error("the record of revision {0} cannot be decoded")]
    Unreadable(u32),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

/// Reads and writes the records of one release during one reconcile, and keeps the record cache in step.
pub struct Storage<'a> {
    /// The operator's own client. A watch's service account needs no right to the records.
    api: Api,
    release: &'a Location,
    owner_id: Digest,
    cache: &'a mut RecordSubscription,
    /// The records that this reconcile has read or written, so that they need not be fetched again.
    loaded: BTreeMap<u32, Record>,
}

impl<'a> Storage<'a> {
    pub fn new(api: Api, release: &'a Location, owner_id: Digest, cache: &'a mut RecordSubscription) -> Self {
        Self { api, release, owner_id, cache, loaded: BTreeMap::new() }
    }

    /// Brings the cache up to date, and returns the history.
    pub async fn refresh(&mut self, consistency: Consistency) -> Result<Vec<RevisionMeta>, Error> {
        self.cache.refresh(self.release, consistency).await.context("list the records of", self.release)?;
        Ok(self.history())
    }

    /// The cached revisions, oldest first.
    pub fn history(&self) -> Vec<RevisionMeta> {
        self.cache.history()
    }

    pub async fn load(&mut self, revision: u32) -> Result<Record, Error> {
        if let Some(record) = self.loaded.get(&revision) {
            return Ok(record.clone());
        }
        if self.loaded.values().map(|record| record.content().memory.bytes()).sum::<usize>() > MAX_LOADED {
            self.loaded.retain(|_, record| Arc::strong_count(record.content()) > 1);
        }
        let secret = self.release.secret(revision);
        let Some(body) = self.api.get(&secret).await.object_context("read", &secret)? else {
            self.cache.invalidate();
            return Err(Error::Conflict);
        };
        // The plan was made from the cached metadata, so it is valid only for that version of the record.
        let metadata = Metadata::of(&body).object_context("read", &secret)?;
        let is_cached = |meta: &RevisionMeta| meta.revision == revision && meta.resource_version == metadata.version();
        if !self.history().iter().any(is_cached) {
            self.cache.cache_reply(&metadata);
            return Err(Error::Conflict);
        }
        let record = decode(body, self.release, revision, self.api.memory()).await.object_context("read", &secret)?;
        let record = record.ok_or(Error::Unreadable(revision))?;
        self.loaded.insert(revision, record.clone());
        Ok(record)
    }

    /// Like `load`, but `None` for a corrupt record.
    pub async fn load_if_readable(&mut self, revision: u32) -> Result<Option<Record>, Error> {
        match self.load(revision).await {
            Ok(record) => Ok(Some(record)),
            Err(Error::Unreadable(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Compresses the record. It fails if the record does not fit in a Secret.
    pub async fn compress(&self, record: &mut Record) -> Result<(), Error> {
        if record.is_compressed() {
            return Ok(());
        }
        let (secret, content, memory) = (self.release.secret(record.revision()), record.content(), self.api.memory());
        let _compressor = memory.reserve(codec::memory_to_pack(content)).object_context("write", &secret)?;
        let is_slow = codec::bytes_to_pack(content) > record::MAX_INLINE;
        let mut copy = record.clone();
        *record = offload_if(is_slow, move || copy.compress().map(|()| copy)).await?;
        Ok(())
    }

    /// Fails if the memory budget is too small to read the compressed record again once it is stored.
    pub fn check_readable(&self, record: &Record) -> Result<(), Error> {
        let needed = record.memory_to_read_again();
        Ok(self.api.memory().check_fits(needed).object_context("write", &self.release.secret(record.revision()))?)
    }

    /// Creates the record, or replaces the version of it that was loaded.
    pub async fn store(&mut self, record: &mut Record) -> Result<(), Error> {
        self.compress(record).await?;
        // The file is held once as it is, and once for each of the two layers of base64.
        let body = self.api.memory().reserve(5 * record.packed_size());
        let _body = body.object_context("write", &self.release.secret(record.revision()))?;
        let method = if record.is_stored() { Method::PUT } else { Method::POST };
        let body = record.to_secret(self.owner_id);
        self.write(record, method, body).await
    }

    /// Writes only the record's state annotation.
    pub async fn store_state(&mut self, record: &mut Record) -> Result<(), Error> {
        let patch = json::bytes(&record.state_patch());
        self.write(record, Method::PATCH, patch).await
    }

    /// Changes the status of an earlier revision.
    pub async fn set_status(&mut self, revision: u32, status: ReleaseStatus) -> Result<(), Error> {
        let Some(mut record) = self.load_if_readable(revision).await? else {
            // The payload of a corrupt record cannot be rewritten, but its label is what the plan goes by.
            let secret = self.release.secret(revision);
            let patch = json!({"metadata": {"labels": {"status": status}}});
            let reply = self.api.patch(&secret, &patch, Write::Real).await.object_context("write", &secret)?;
            self.cache.cache_reply(&Metadata::of(&reply).object_context("write", &secret)?);
            return Ok(());
        };
        if status == ReleaseStatus::Failed {
            record.info.description = "Interrupted, and no longer wanted".into();
        }
        record.info.status = status;
        self.store(&mut record).await
    }

    pub async fn delete(&mut self, revision: u32) -> Result<(), Error> {
        let secret = self.release.secret(revision);
        let deleted = self.api.delete(&secret, Preconditions::default(), Propagation::Background).await;
        deleted.object_context("delete", &secret)?;
        self.cache.cache_deletion(revision);
        self.loaded.remove(&revision);
        Ok(())
    }

    /// Removes the custom resource from a record's metadata, which leaves an ordinary Helm record.
    pub async fn remove_owner(&self, revision: u32) -> Result<(), Error> {
        let secret = self.release.secret(revision);
        let patch = json!({"metadata": {"labels": {meta::OWNER_LABEL: null}, "ownerReferences": null}});
        self.api.patch(&secret, &patch, Write::Real).await.object_context("write", &secret)?;
        Ok(())
    }

    async fn write(&mut self, record: &mut Record, method: Method, body: Vec<u8>) -> Result<(), Error> {
        let secret = self.release.secret(record.revision());
        let reply = match self.api.write_for_metadata(method, &secret, body).await {
            Ok(reply) => reply,
            Err(error) => return Err(self.on_write_error(record, &secret, error)),
        };
        let metadata = Metadata::of(&reply).object_context("write", &secret)?;
        self.cache.cache_reply(&metadata);
        record.set_resource_version(metadata.resource_version);
        self.loaded.insert(record.revision(), record.clone());
        Ok(())
    }

    fn on_write_error(&self, record: &Record, secret: &ObjectRef, error: ApiError) -> Error {
        // A 404 for a new record is about its namespace.
        if error.is(409) || (error.is(404) && record.is_stored()) {
            self.cache.invalidate();
            return Error::Conflict;
        }
        // After a timeout or a server error, the write may have been applied all the same.
        if !error.is_rejected() {
            self.cache.invalidate();
        }
        RequestError { what: format!("write {secret}"), object: Some(secret.id), source: error }.into()
    }
}

/// Lists a release's revisions, oldest first, for a command that has no cache.
pub async fn read_history(api: &Api, release: &Location) -> Result<Vec<RevisionMeta>, RequestError> {
    let mut history = Vec::new();
    let mut collect = |secret: &[u8]| history.extend(RevisionMeta::parse(secret));
    api.list(&cache::records_of(release), &mut collect).await.context("list the records of", release)?;
    history.sort_by_key(|meta| meta.revision);
    Ok(history)
}

/// Reads one record, for a command that has no cache. `None` if it is gone or corrupt.
pub async fn read_record(api: &Api, release: &Location, revision: u32) -> Result<Option<Record>, RequestError> {
    let secret = release.secret(revision);
    match api.get(&secret).await.object_context("read", &secret)? {
        Some(body) => decode(body, release, revision, api.memory()).await.object_context("read", &secret),
        None => Ok(None),
    }
}

/// `None` if the Secret is corrupt, or holds a revision other than the one in its name.
async fn decode(secret: Bytes, release: &Location, revision: u32, memory: &Share) -> Result<Option<Record>, Shortage> {
    let record = Record::from_secret(secret, memory).await?;
    Ok(record.filter(|record| record.revision() == revision && record.content().name == release.name))
}
