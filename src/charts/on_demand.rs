//! A repository for a command that ends by itself. It is listed once, and the command waits for each download.

use std::collections::HashMap;
use std::sync::Arc;

use helm_chart::HelmVersion;
use tokio::sync::{Mutex, OnceCell};

use super::{Candidate, ChartSource, Installed, PullSecrets, Refusal, Situation, WantedChart};
use crate::repository::{Error, Listing, Purpose, Wanted};
use crate::storage::ChartId;
use crate::watches::{AnnotationError, LoadedChart, RepositoryChart};

type Loaded = Result<(ChartId, Arc<LoadedChart>), Arc<Error>>;

pub struct OnDemand {
    source: ChartSource,
    listing: OnceCell<Result<Arc<Listing>, Arc<Error>>>,
    /// A failure is kept too, so that a thousand releases do not each ask for the same missing chart.
    loaded: Mutex<HashMap<Candidate, Loaded>>,
}

/// Every version that a resource can get.
pub struct Covered {
    /// Newest first. There is at least one.
    pub charts: Vec<Arc<LoadedChart>>,
    /// Why each of the others cannot be used.
    pub skipped: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoChart {
    #[error(transparent)]
    Pin(AnnotationError),
    #[error("{}", .0.report())]
    Repository(Arc<Error>),
}

impl OnDemand {
    pub fn new(chart: &Arc<RepositoryChart>, helm: HelmVersion, secrets: Option<PullSecrets>) -> Self {
        let source = ChartSource::new(chart, helm, Purpose::Command, secrets, &Arc::default());
        Self { source, listing: OnceCell::new(), loaded: Mutex::default() }
    }

    /// The chart that the operator would give the release.
    pub async fn wanted(&self, pin: Option<&Wanted>, installed: &Installed) -> Result<WantedChart, NoChart> {
        self.list().await?;
        let choice =
            self.source.choose(Situation { pin, installed, is_deleted: false }).map_err(|refusal| match refusal {
                Refusal::Pin(error) => NoChart::Pin(error),
                Refusal::NoVersion => self.no_version(),
            })?;
        let (id, loaded) = match (self.load(&choice.wanted).await, choice.wanted.id()) {
            (Ok((id, chart)), _) => (id, Ok(chart)),
            (Err(error), Some(id)) if choice.is_installed => (id, Err(error.to_string())),
            (Err(error), _) => return Err(NoChart::Repository(error)),
        };
        Ok(WantedChart::FromRepository { id, loaded })
    }

    /// The versions that `version` admits, and with `may_pin` also those that `allowedVersions` does.
    pub async fn covered(&self, may_pin: bool) -> Result<Covered, NoChart> {
        let (listing, chart) = (self.list().await?, &self.source.chart);
        let mut entries: Vec<_> = listing.matching(&chart.version).collect();
        if entries.is_empty() {
            return Err(self.no_version());
        }
        if may_pin {
            entries.extend(listing.matching(&chart.allowed).filter(|entry| !chart.version.admits(&entry.version)));
            entries.sort_by(|a, b| b.parsed.cmp(&a.parsed));
        }
        let mut covered = Covered { charts: Vec::new(), skipped: listing.skipped.clone() };
        let mut first_error = None;
        for entry in entries {
            let required = chart.version.digest.filter(|_| chart.version.admits(&entry.version));
            match self.load(&Candidate { version: entry.version.clone(), digest: required.or(entry.digest) }).await {
                Ok((_, chart)) => covered.charts.push(chart),
                Err(error) if error.is_lasting() => {
                    covered.skipped.push(error.to_string());
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(NoChart::Repository(error)),
            }
        }
        if covered.charts.is_empty() {
            return Err(first_error.map_or_else(|| self.no_version(), NoChart::Repository));
        }
        Ok(covered)
    }

    fn no_version(&self) -> NoChart {
        NoChart::Repository(self.source.lacks(self.source.chart.version.as_str()).into())
    }

    async fn list(&self) -> Result<Arc<Listing>, NoChart> {
        let list = || async { self.source.list(|_| false).await.map_err(Arc::new) };
        self.listing.get_or_init(list).await.clone().map_err(NoChart::Repository)
    }

    async fn load(&self, chart: &Candidate) -> Loaded {
        let mut loaded = self.loaded.lock().await;
        if let Some(known) = loaded.get(chart) {
            return known.clone();
        }
        let result = self.source.load(chart).await.map_err(Arc::new);
        loaded.insert(chart.clone(), result.clone());
        result
    }
}
