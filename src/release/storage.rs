//! Reads and writes a release's records, and keeps the ledger in step with them.

use http::Method;
use serde_json::json;

use super::error::During;
use super::manifest::{self, Object};
use super::plan::{self, Chore};
use super::record::{self, Claim, Head, Phase, Record};
use super::{Error, Release};
use crate::cluster::event::EventType;
use crate::cluster::summary::Metadata;
use crate::cluster::{ApiError, ObjectRef, Write};
use crate::owner::Reference;
use crate::sync::offload;

/// A Secret smaller than this is decoded faster than it is handed to another thread.
const SMALL: usize = 32 << 10;

impl Release<'_> {
    pub(super) async fn history(&mut self) -> Result<Vec<Head>, Error> {
        let (location, status) = (&self.marks.release, &self.owner.status);
        let is_new = status.release.is_none() && status.deployed_release.is_none() && !self.owner.seen.has_finalizer();
        self.following
            .records
            .refresh(&location.namespace, &location.name, is_new)
            .await
            .during("list the records of", location)?;
        Ok(self.following.records.heads())
    }

    pub(super) fn record_handle(&self, revision: u32) -> ObjectRef {
        record::handle(&self.marks.release, revision)
    }

    pub(super) async fn load(&mut self, revision: u32) -> Result<Record, Error> {
        if let Some(record) = self.records.get(&revision) {
            return Ok(record.clone());
        }
        let handle = self.record_handle(revision);
        let body = self.site.cluster.api.get(&handle).await.during("read", &handle)?.ok_or_else(|| self.doubt())?;
        let metadata = Metadata::of(&body).during("read", &handle)?;
        // The plan was made from the head, so it holds only for that version.
        if !self
            .following
            .records
            .heads()
            .iter()
            .any(|head| head.revision == revision && head.version == metadata.version())
        {
            self.following.records.note(&metadata);
            return Err(Error::Stale);
        }
        let record = if body.len() < SMALL {
            Record::from_secret(&body)
        } else {
            offload(move || Record::from_secret(&body)).await
        };
        let is_this =
            |record: &Record| (record.revision(), &record.content().name) == (revision, &self.marks.release.name);
        let record = record.ok().filter(is_this).ok_or(Error::Unreadable(revision))?;
        self.records.insert(revision, record.clone());
        Ok(record)
    }

    /// For uses that can do without a record that somebody has ruined.
    pub(super) async fn load_if_readable(&mut self, revision: u32) -> Result<Option<Record>, Error> {
        match self.load(revision).await {
            Err(Error::Unreadable(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Loads a record in order to apply it.
    pub(super) async fn load_trusted(&mut self, revision: u32) -> Result<Record, Error> {
        match self.load_if_readable(revision).await? {
            Some(record) if self.trusts(&record) => Ok(record),
            _ => {
                self.ledger().revisions.remove(&revision.to_string());
                self.owner.announce(EventType::Warning, "RecordNotTrusted", Error::Forged(revision).to_string()).await;
                Err(Error::Forged(revision))
            }
        }
    }

    pub(super) fn trusts(&self, record: &Record) -> bool {
        let sealed = self.owner.status.release.as_ref().and_then(|ledger| ledger.seal(record.revision()));
        sealed.is_some() && sealed == record.seal()
    }

    /// The objects of a stored revision that the cluster can still hold.
    pub(super) async fn objects_of(&mut self, record: &Record) -> Result<Vec<Object>, Error> {
        let content = record.content().clone();
        let documents = offload(move || manifest::salvage(&content.manifest)).await;
        self.learn(record.content(), &documents);
        self.locate(&documents).await
    }

    /// Refuses a release that Helm or the Go operator made for another chart, or that the tenant may not read.
    pub(super) async fn check_claim(&mut self, history: &[Head]) -> Result<(), Error> {
        let Some(latest) = history.last().filter(|_| !history.iter().any(|head| matches!(head.claim, Claim::Label(_))))
        else {
            return Ok(());
        };
        if self.watch.service_account.is_some() && self.marks.release.namespace != self.owner.handle.namespace {
            let handle = self.record_handle(latest.revision);
            self.api.get(&handle).await.during("read", &handle)?;
        }
        match self.load(latest.revision).await?.content().chart_info().name {
            chart if chart == self.watch.chart.name() => Ok(()),
            chart => Err(Error::Taken(self.marks.release.to_string(), format!("a release of the chart {chart}"))),
        }
    }

    /// Puts the record's seal and its far objects in the status. This comes before the record or any object is written.
    pub(super) async fn vouch(&mut self, record: &Record, objects: &[Object]) -> Result<(), Error> {
        self.owner.add_finalizer().await.during("add the finalizer to", &self.owner.handle)?;
        let far = self.far(objects);
        let ledger = self.ledger();
        ledger.objects.extend(far);
        ledger.revisions.extend(record.seal().map(|seal| (record.revision().to_string(), seal)));
        self.owner.save().await.during("write the status of", &self.owner.handle)
    }

    /// The objects that an uninstall must find even without a record.
    pub(super) fn far<'o>(&self, objects: impl IntoIterator<Item = &'o Object>) -> Vec<Reference> {
        let is_far = |object: &&Object| {
            self.marks.release.cluster.is_some()
                || object.handle.namespace != self.owner.handle.namespace
                || self.owner.handle.namespace.is_empty()
        };
        objects
            .into_iter()
            .filter(is_far)
            .filter(|object| !object.document.keep)
            .map(|object| (&object.handle).into())
            .collect()
    }

    /// Compresses the record, which shows whether it fits.
    pub(super) async fn pack(&self, record: &mut Record) -> Result<(), Error> {
        if !record.is_packed() {
            let mut copy = record.clone();
            *record = offload(move || copy.pack().map(|()| copy)).await?;
        }
        Ok(())
    }

    /// Creates the record, or replaces the version of it that was read.
    pub(super) async fn store(&mut self, record: &mut Record) -> Result<(), Error> {
        self.pack(record).await?;
        let (handle, body) = (self.record_handle(record.revision()), record.to_secret(self.marks.owner_id()));
        let method = if record.resource_version().is_empty() { Method::POST } else { Method::PUT };
        let reply = self.site.cluster.api.write_for_metadata(method, &handle, body).await;
        self.stored(record, &handle, reply)
    }

    /// Writes the record's note alone.
    pub(super) async fn store_note(&mut self, record: &mut Record) -> Result<(), Error> {
        let (handle, patch) = (self.record_handle(record.revision()), crate::json::bytes(&record.note_patch()));
        let reply = self.site.cluster.api.write_for_metadata(Method::PATCH, &handle, patch).await;
        self.stored(record, &handle, reply)
    }

    fn stored(
        &mut self,
        record: &mut Record,
        handle: &ObjectRef,
        reply: Result<bytes::Bytes, ApiError>,
    ) -> Result<(), Error> {
        let is_lost = |error: &ApiError| error.is(409) || (error.is(404) && !record.resource_version().is_empty());
        if let Err(error) = &reply
            && (!error.is_rejected() || is_lost(error))
        {
            // The write may have happened all the same.
            let stale = self.doubt();
            if is_lost(error) {
                return Err(stale);
            }
        }
        let metadata = Metadata::of(&reply.during("write", handle)?).during("write", handle)?;
        self.following.records.note(&metadata);
        record.stored_as(&metadata);
        self.records.insert(record.revision(), record.clone());
        Ok(())
    }

    fn doubt(&self) -> Error {
        self.following.records.doubt();
        Error::Stale
    }

    pub(super) async fn delete_record(&mut self, revision: u32) -> Result<(), Error> {
        let handle = self.record_handle(revision);
        self.site
            .cluster
            .api
            .delete(&handle, Default::default(), crate::cluster::Propagation::Background)
            .await
            .during("delete", &handle)?;
        self.following.records.note_deleted(revision);
        self.records.remove(&revision);
        Ok(())
    }

    /// Supersedes, abandons and trims the revisions before the latest.
    pub(super) async fn tidy(&mut self) -> Result<(), Error> {
        for chore in plan::untidy(&self.following.records.heads(), self.watch.max_history) {
            match chore {
                Chore::Delete(revision) => self.delete_record(revision).await?,
                Chore::Supersede(revision) => self.restamp(revision, Phase::Superseded).await?,
                Chore::Abandon(revision) => self.restamp(revision, Phase::Failed).await?,
            }
        }
        let live = plan::live_revisions(&self.following.records.heads());
        let failed = self.failure().map(|failure| failure.revision);
        self.ledger().revisions.retain(|revision, _| {
            revision.parse().is_ok_and(|revision| live.contains(&revision) || failed == Some(revision))
        });
        Ok(())
    }

    /// Marks earlier revisions that were left pending as failed.
    pub(super) async fn abandon(&mut self) -> Result<(), Error> {
        for chore in plan::untidy(&self.following.records.heads(), usize::MAX) {
            if let Chore::Abandon(revision) = chore {
                self.restamp(revision, Phase::Failed).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn restamp(&mut self, revision: u32, phase: Phase) -> Result<(), Error> {
        let Some(mut record) = self.load_if_readable(revision).await? else {
            let (handle, patch) = (self.record_handle(revision), json!({"metadata": {"labels": {"status": phase}}}));
            let reply = self.site.cluster.api.patch(&handle, &patch, Write::Real).await.during("write", &handle)?;
            self.following.records.note(&Metadata::of(&reply).during("write", &handle)?);
            return Ok(());
        };
        if phase == Phase::Failed {
            record.info.description = "Interrupted, and no longer wanted".into();
        }
        record.info.status = phase;
        self.store(&mut record).await
    }
}
