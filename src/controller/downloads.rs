//! Fetches charts in the background, each once however many releases ask for it. No reconcile waits for a repository.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::Instant;

use crate::charts::{Candidate, ChartSource};
use crate::cluster::object_cache::{Change, Subscriber};
use crate::repository::Error;
use crate::sync::{Task, backoff, lock};

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The longest pause after a failure that may pass, unless the watch's `interval` is shorter.
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// The pause after a clear answer, such as a broken chart. A change in the list of versions ends it.
const RETRY_LASTING: Duration = Duration::from_secs(600);

/// A release's interest in a download. One that fails is tried again for as long as any release keeps its `Interest`.
pub type Interest = Arc<Subscriber>;

pub struct Downloads {
    source: Arc<ChartSource>,
    running: Mutex<HashMap<Candidate, Download>>,
}

struct Download {
    progress: Progress,
    interested: Vec<Weak<Subscriber>>,
    _task: Task,
}

#[derive(Clone, PartialEq)]
pub enum Progress {
    Started(Instant),
    Failed(String),
}

impl Downloads {
    pub fn new(source: Arc<ChartSource>) -> Arc<Self> {
        Arc::new(Self { source, running: Mutex::default() })
    }

    /// Starts the download unless it is running. `interest` is told when the chart is held, or the error changes.
    pub fn request(self: &Arc<Self>, chart: &Candidate, interest: &Interest) -> Progress {
        let mut running = lock(&self.running);
        let download = running.entry(chart.clone()).or_insert_with(|| Download {
            progress: Progress::Started(Instant::now()),
            interested: Vec::new(),
            _task: Task::spawn(self.clone().fetch(chart.clone())),
        });
        if download.interested.len() == download.interested.capacity() {
            download.interested.retain(|interest| interest.strong_count() > 0);
        }
        download.interested.push(Arc::downgrade(interest));
        download.progress.clone()
    }

    /// Has the releases ask again for the downloads that have failed, because the repository has changed.
    pub fn retry_failed(&self) {
        let has_failed = |_: &Candidate, download: &mut Download| matches!(download.progress, Progress::Failed(_));
        lock(&self.running).extract_if(has_failed).for_each(|(_, download)| download.notify());
    }

    async fn fetch(self: Arc<Self>, chart: Candidate) {
        let name = &self.source.chart.name;
        for failures in 1.. {
            let error = match self.source.load(&chart).await {
                Ok((id, _)) => {
                    tracing::info!(chart = name, version = id.version, digest = %id.digest, "Loaded chart");
                    crate::memory::allocator::trim();
                    break;
                }
                Err(error) => error,
            };
            let progress = Progress::Failed(error.to_string());
            self.edit(&chart, |download| {
                if download.progress != progress {
                    tracing::warn!(chart = name, version = chart.version, %error, "Cannot load chart");
                    download.progress = progress;
                    download.notify();
                }
            });
            let pause = match &error {
                error if error.is_lasting() => RETRY_LASTING,
                error if error.is_about_the_chart() => backoff(FIRST_RETRY, self.source.chart.interval, failures),
                error => retry_delay(&self.source, error, failures),
            };
            tokio::time::sleep(pause).await;
            if self.edit(&chart, |download| download.interested.iter().any(|it| it.strong_count() > 0)) != Some(true) {
                break;
            }
        }
        if let Some(download) = lock(&self.running).remove(&chart) {
            download.notify();
        }
    }

    fn edit<T>(&self, chart: &Candidate, edit: impl FnOnce(&mut Download) -> T) -> Option<T> {
        lock(&self.running).get_mut(chart).map(edit)
    }
}

impl Download {
    fn notify(&self) {
        for subscriber in self.interested.iter().filter_map(Weak::upgrade) {
            subscriber.on_change(Change::Progress);
        }
    }
}

/// The pause after `failures` failed requests in a row. It is at least what the server has asked for.
pub fn retry_delay(source: &ChartSource, error: &Error, failures: u32) -> Duration {
    backoff(FIRST_RETRY, LONGEST_RETRY.min(source.chart.interval), failures)
        .max(error.retry_after().unwrap_or_default())
}
