//! A release's records, decoded and parsed once for each version of their Secrets.

use std::sync::Arc;

use super::Revision;
use crate::cluster::{Api, RequestError};
use crate::manifest::{self, Document};
use crate::release::history;
use crate::storage::{self, Location, Record, RevisionMeta};
use crate::sync::offload;

pub struct StoredRevision {
    pub meta: RevisionMeta,
    /// `None` if the record is corrupt.
    pub record: Option<Record>,
    pub manifest: Vec<Document>,
    /// The documents of each of the record's hooks, in its order.
    pub hooks: Vec<Vec<Document>>,
}

/// Oldest first.
#[derive(Clone, Default)]
pub struct Revisions(Vec<Arc<StoredRevision>>);

impl Revisions {
    /// Lists the records, and reads those that are not among these already.
    pub async fn refreshed(&self, api: &Api, release: &Location) -> Result<Self, RequestError> {
        let mut all = Vec::new();
        for meta in storage::read_history(api, release).await? {
            let known = self.get(meta.revision).filter(|known| known.meta.resource_version == meta.resource_version);
            all.push(match known {
                Some(known) => known.clone(),
                None => {
                    let record = storage::read_record(api, release, meta.revision).await?;
                    Arc::new(offload(move || StoredRevision::parse(meta, record)).await)
                }
            });
        }
        Ok(Self(all))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<StoredRevision>> {
        self.0.iter()
    }

    pub fn get(&self, revision: u32) -> Option<&Arc<StoredRevision>> {
        self.iter().find(|stored| stored.meta.revision == revision)
    }

    pub fn latest(&self) -> Option<&Arc<StoredRevision>> {
        self.0.last()
    }

    /// The revision whose objects are shown: the deployed one, or else the latest.
    pub fn shown(&self) -> Option<&Arc<StoredRevision>> {
        let metas: Vec<RevisionMeta> = self.iter().map(|stored| stored.meta.clone()).collect();
        self.get(history::deployed(&metas).or(metas.last())?.revision)
    }

    /// The revision that is replacing the shown one just now.
    pub fn pending(&self) -> Option<&Arc<StoredRevision>> {
        let shown = self.shown()?.meta.revision;
        self.latest().filter(|latest| latest.meta.status.is_pending() && latest.meta.revision != shown)
    }
}

impl StoredRevision {
    pub fn parse(meta: RevisionMeta, record: Option<Record>) -> Self {
        let content = record.as_ref().map(Record::content);
        let manifest = content.map(|content| manifest::parse_lossy(&content.manifest)).unwrap_or_default();
        let hooks = content.iter().flat_map(|content| &content.hooks);
        let hooks = hooks.map(|hook| manifest::parse_lossy(&hook.manifest)).collect();
        Self { meta, record, manifest, hooks }
    }

    /// Those of the manifest, and then those of the hooks.
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.manifest.iter().chain(self.hooks.iter().flatten())
    }

    pub fn summary(&self) -> Revision {
        let info = self.record.as_ref().map(|record| record.info.clone()).unwrap_or_default();
        let chart = self.record.as_ref().map(|record| record.content().chart.info.clone()).unwrap_or_default();
        Revision {
            revision: self.meta.revision,
            status: self.meta.status,
            updated: info.last_deployed,
            chart: format!("{}-{}", chart.name, chart.version),
            description: info.description,
        }
    }
}
