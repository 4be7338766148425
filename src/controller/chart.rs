//! Finds the chart for one reconcile of a release whose watch has a repository.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::downloads::{Interest, Progress};
use super::repository::WatchedRepository;
use crate::charts::{Candidate, Choice, Installed, Mismatch, Refusal, Situation, WantedChart};
use crate::cluster::object_cache::{Change, Subscriber};
use crate::release::Error;
use crate::resource::{ChartStatus, Explanation, ReadyReason};
use crate::storage::{ChartId, RevisionMeta};

/// A list or a download that takes no longer than this does not show in any status.
const QUIET_WAIT: Duration = Duration::from_secs(5);
const DIGEST_CHANGED: &str = "ChartDigestChanged";

pub struct ChartResolver<'a> {
    repository: &'a WatchedRepository,
    /// The resource's state must keep this, to be told when a download ends.
    pub interest: Interest,
    /// `None` if nothing is known, so that the status stays as it is.
    pub status: Option<ChartStatus>,
    /// `Some` while the wait for the chart is too short to be worth reporting.
    pub quiet_until: Option<Instant>,
    /// Whether an operation was in progress, so that any new version was put off.
    was_in_progress: bool,
}

impl<'a> ChartResolver<'a> {
    pub fn new(repository: &'a WatchedRepository, subscriber: &Subscriber) -> Self {
        Self {
            repository,
            interest: Arc::new(subscriber.clone()),
            status: None,
            quiet_until: None,
            was_in_progress: false,
        }
    }

    /// This makes no request. A chart that the release is to move to is downloaded in the background.
    pub fn resolve(&mut self, release: Situation) -> Result<WantedChart, Error> {
        let source = &self.repository.source;
        self.was_in_progress = release.installed.is_in_progress;
        // Without this, an edit at start-up would be rendered once with the old version and again with the new one.
        if !source.has_tried_to_list() && !release.is_deleted && self.stay_quiet(self.repository.started()) {
            return Err(Error::ChartUnavailable(source.lacks("").to_string()));
        }
        let choice = match source.choose(release) {
            Ok(choice) => choice,
            Err(Refusal::Pin(error)) => return Err(error.into()),
            Err(Refusal::NoVersion) => {
                return Err(Error::ChartUnavailable(source.lacks(source.chart.version.as_str()).to_string()));
            }
        };
        if let Some(listing) = source.listing() {
            self.status = Some(chart_status(&choice));
            if !choice.is_installed && listing.entry(&choice.wanted.version).is_none() {
                self.repository.list_soon();
            }
        }

        let with = |id: ChartId| {
            let loaded = source.held(&id).ok_or_else(|| "the chart is not in memory".to_owned());
            WantedChart::FromRepository { id, loaded }
        };
        if let Some(chart) = choice.wanted.id().map(with).filter(|chart| choice.is_installed || chart.loaded().is_ok())
        {
            return Ok(chart);
        }
        let progress = self.repository.downloads.request(&choice.wanted, &self.interest);
        let message = self.describe(&choice.wanted, &progress);
        let Some(fallback) = choice.fallback.filter(|_| self.quiet_until.is_none()) else {
            return Err(Error::ChartUnavailable(message));
        };
        if let (Progress::Failed(_), Some(status)) = (progress, &mut self.status) {
            let message = format!("the release stays as it is: {message}");
            status.warning = Some(Explanation::new(ReadyReason::ChartUnavailable.as_str(), message));
        }
        Ok(with(fallback))
    }

    /// Downloads the chart that the release has already, because it must be rendered. Returns what the status is to say.
    pub fn download(&mut self, id: &ChartId) -> String {
        let chart = Candidate::from(id);
        let progress = self.repository.downloads.request(&chart, &self.interest);
        self.describe(&chart, &progress)
    }

    /// Queues the release again if the operation that has put off new versions has ended.
    pub fn look_again_after_operation(&self, history: &[RevisionMeta]) {
        if self.was_in_progress && !Installed::of(history).is_in_progress {
            self.interest.on_change(Change::Progress);
        }
    }

    fn describe(&mut self, chart: &Candidate, progress: &Progress) -> String {
        let (name, version) = (&self.repository.source.chart.name, &chart.version);
        match progress {
            Progress::Started(at) => {
                self.stay_quiet(*at);
                format!("waiting for the download of {name} {version}")
            }
            Progress::Failed(error) => format!("{name} {version} is not available: {error}"),
        }
    }

    fn stay_quiet(&mut self, since: Instant) -> bool {
        self.quiet_until = Some(since + QUIET_WAIT).filter(|until| Instant::now() < *until);
        self.quiet_until.is_some()
    }
}

pub fn chart_status(choice: &Choice) -> ChartStatus {
    let version = &choice.wanted.version;
    let warning = choice.mismatch.zip(choice.wanted.digest).map(|(mismatch, kept)| match mismatch {
        Mismatch::RewrittenTo(listed) => Explanation::new(
            DIGEST_CHANGED,
            format!(
                "the content of version {version} has changed in the repository, and the release keeps {kept}. Publish a \
                 new version, or accept this one as {version}@{listed}"
            ),
        ),
        Mismatch::Withdrawn => Explanation::new(
            ReadyReason::ChartUnavailable.as_str(),
            format!(
                "the repository no longer lists version {version}, and the release stays with it. To move it, publish a \
                 newer version, change `version` in watches.yaml, or pin the resource"
            ),
        ),
    });
    ChartStatus { latest_version: choice.latest.clone(), warning }
}
