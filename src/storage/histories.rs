//! The revisions of many releases, for a command that has no cache.
//!
//! The API server goes through all Secrets of a namespace for each list, so one list for each release would take time in
//! the square of their number.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::{Location, RevisionMeta, cache};
use crate::cluster::summary::Metadata;
use crate::cluster::{Api, ApiContext, RequestError};
use crate::sync::lock;

type ByRelease = HashMap<String, Vec<RevisionMeta>>;

/// It lists each namespace of one cluster once, when that is first asked for.
#[derive(Default)]
pub struct Histories(Mutex<HashMap<String, Arc<OnceCell<ByRelease>>>>);

impl Histories {
    /// Like `read_history`.
    pub async fn read(&self, api: &Api, release: &Location) -> Result<Vec<RevisionMeta>, RequestError> {
        let namespace = lock(&self.0).entry(release.namespace.clone()).or_default().clone();
        let by_release = namespace.get_or_try_init(|| list_namespace(api, release)).await?;
        let mut history = by_release.get(&release.name).cloned().unwrap_or_default();
        history.sort_by_key(|meta| meta.revision);
        Ok(history)
    }
}

async fn list_namespace(api: &Api, release: &Location) -> Result<ByRelease, RequestError> {
    let mut by_release = ByRelease::new();
    let mut collect = |secret: &[u8]| {
        if let Ok(metadata) = Metadata::of(secret) {
            by_release.entry(metadata.label("name").to_owned()).or_default().extend(RevisionMeta::read(&metadata));
        }
    };
    api.list(&cache::records_in(&release.namespace), &mut collect).await.context("list the records of", release)?;
    Ok(by_release)
}
