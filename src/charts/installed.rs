//! The versions of its chart that a release's records name.

use super::Candidate;
use crate::cluster::{Api, RequestError};
use crate::storage::{self, Location, Operation, ReleaseStatus, RevisionMeta};

#[derive(Debug, Default)]
pub struct Installed {
    /// What runs, or is being applied.
    pub current: Option<Candidate>,
    /// What the last install or upgrade failed with.
    pub failed: Option<Candidate>,
    /// Whether an operation has begun and not ended.
    pub is_in_progress: bool,
}

impl Installed {
    /// What the states in `history` say. A revision of Helm's, or of a bundled chart, has no version there.
    pub fn of(history: &[RevisionMeta]) -> Self {
        let chart = |meta: &RevisionMeta| meta.state.as_ref()?.chart.as_deref().map(Candidate::from);
        let failure = history.last().and_then(|latest| latest.state.as_ref()?.failure.as_deref());
        let failed = failure.filter(|failure| failure.operation != Operation::Uninstall);
        let failed = failed.and_then(|failure| history.iter().find(|meta| meta.revision == failure.revision));
        Self {
            current: current(history).and_then(chart),
            failed: failed.and_then(chart),
            is_in_progress: history.last().is_some_and(|latest| latest.status.is_in_progress()),
        }
    }

    /// Like `of`, but it reads the version from the record itself where the state has none.
    pub async fn read(api: &Api, release: &Location, history: &[RevisionMeta]) -> Result<Self, RequestError> {
        let mut installed = Self::of(history);
        if installed.current.is_none()
            && let Some(meta) = current(history)
            && let Some(record) = storage::read_record(api, release, meta.revision).await?
        {
            installed.current = Some(Candidate { version: record.content().chart.info.version.clone(), digest: None });
        }
        Ok(installed)
    }
}

/// A rollback has the chart of the deployed revision, so it counts like any other operation in progress.
fn current(history: &[RevisionMeta]) -> Option<&RevisionMeta> {
    let since_uninstall = || history.iter().rev().take_while(|meta| meta.status != ReleaseStatus::Uninstalled);
    let in_progress = history.last().filter(|latest| latest.status.is_in_progress());
    in_progress.or_else(|| since_uninstall().find(|meta| meta.status == ReleaseStatus::Deployed))
}
