//! Lists a watch's repository each `interval`, and queues the watch's resources when the list has changed.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::downloads::{self, Downloads};
use super::manager::Controller;
use super::queue::Priority;
use crate::charts::ChartSource;
use crate::repository::Listing;
use crate::telemetry::metrics::METRICS;

/// Anyone who may edit a resource can ask for a list before the interval is over, but not more often than this.
const MIN_PAUSE: Duration = Duration::from_secs(10);

pub struct WatchedRepository {
    pub source: Arc<ChartSource>,
    pub downloads: Arc<Downloads>,
    /// When the first list was asked for. A standby replica asks only once it leads.
    started: OnceLock<Instant>,
    list_soon: Notify,
}

impl WatchedRepository {
    pub fn new(source: ChartSource) -> Self {
        let source = Arc::new(source);
        Self { downloads: Downloads::new(source.clone()), source, started: OnceLock::new(), list_soon: Notify::new() }
    }

    pub fn started(&self) -> Instant {
        *self.started.get_or_init(Instant::now)
    }

    /// A resource that is pinned to a version which was published a moment ago should not wait for the interval.
    pub fn list_soon(&self) {
        self.list_soon.notify_one();
    }

    /// Runs until it is dropped.
    pub async fn follow(&self, controller: &Controller) {
        let chart = &self.source.chart;
        let is_up = METRICS.repository_up.get_or_create_owned(&[("kind", controller.resource.kind.clone())]);
        let (mut failures, mut last_error) = (0, None);
        self.started();
        loop {
            let (before, in_use) = (self.source.listing(), versions_in_use(controller));
            match self.source.list(|version| in_use.contains(version)).await {
                Ok(listing) => {
                    let has_changed = before.as_ref().is_none_or(|before| before.entries != listing.entries);
                    self.log_changes(before.as_deref(), &listing);
                    if has_changed || failures > 0 {
                        self.downloads.retry_failed();
                    }
                    if has_changed {
                        queue_all(controller);
                    }
                    (failures, last_error) = (0, None);
                    is_up.set(1);
                    sleep(MIN_PAUSE.min(chart.interval)).await;
                    tokio::select! {
                        () = sleep(chart.interval.saturating_sub(MIN_PAUSE)) => {}
                        () = self.list_soon.notified() => {}
                    }
                }
                Err(error) => {
                    if last_error.replace(error.to_string()) != last_error {
                        tracing::warn!(chart = chart.name, %error, "Cannot list the chart's versions");
                        // With no list at all, the releases that wait show this error.
                        if before.is_none() {
                            self.downloads.retry_failed();
                            queue_all(controller);
                        }
                    }
                    failures += 1;
                    is_up.set(0);
                    sleep(downloads::retry_delay(&self.source, &error, failures)).await;
                }
            }
        }
    }

    fn log_changes(&self, before: Option<&Listing>, now: &Listing) {
        let chart = &self.source.chart;
        let latest = |listing: &Listing| listing.pick(&chart.version).map(|entry| entry.version.clone());
        if before.map(latest) != Some(latest(now)) {
            tracing::info!(chart = chart.name, latest = latest(now).unwrap_or_default(), "Listed the chart's versions");
        }
        for problem in
            now.skipped.iter().filter(|problem| before.is_none_or(|before| !before.skipped.contains(problem)))
        {
            tracing::warn!(chart = chart.name, problem, "Passing over an entry of the chart's folder");
        }
    }
}

fn versions_in_use(controller: &Controller) -> HashSet<Box<str>> {
    let mut versions = HashSet::new();
    controller.store.for_each(|_, summary| versions.extend(summary.chart_version.clone()));
    versions
}

/// A release that is in sync with the new list costs no request.
fn queue_all(controller: &Controller) {
    for key in controller.store.keys() {
        controller.queue.add(&key, Priority::Backlog);
    }
}
