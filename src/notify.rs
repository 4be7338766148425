//! Posts news of releases to the webhook of `--notify-url`. No reconcile ever waits for it.

mod delivery;
mod text;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::metrics::counter::Counter;
use reqwest::Url;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::cluster::ObjectRef;
use crate::json;
use crate::telemetry::metrics::METRICS;
use delivery::Webhook;

/// At most this many notifications wait for the webhook. Later ones are dropped.
const QUEUE: usize = 1000;
const MAX_MESSAGE: usize = 1000;

/// No variant holds the URL, because whoever knows it can post to the channel.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it must be a URL that starts with https:// or http://")]
    NotAUrl,
    #[error("cannot set up a client for it: {0}")]
    Client(String),
}

/// The field `event` of a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Deployed,
    Failed,
    Degraded,
    Recovered,
}

/// What has happened to a release.
#[derive(Debug, PartialEq)]
pub struct Notice<'a> {
    pub topic: Topic,
    /// `None` if it failed before it had a revision.
    pub revision: Option<u32>,
    pub reason: &'a str,
    /// Secret values must be masked already.
    pub message: &'a str,
}

#[derive(Serialize)]
struct Body<'a> {
    text: String,
    event: Topic,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    revision: Option<u32>,
    reason: &'a str,
}

#[derive(Clone)]
pub struct Notifier {
    queue: mpsc::Sender<Vec<u8>>,
    /// Whether the last notification was dropped, so that a full queue is logged once.
    is_full: Arc<AtomicBool>,
}

impl Notifier {
    /// Starts the task that posts, which ends with the last clone of the notifier.
    pub fn start(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(Error::NotAUrl)?;
        let (queue, queued) = mpsc::channel(QUEUE);
        // A series that is missing until its first event breaks `rate` in alerts.
        for result in ["sent", "failed", "dropped"] {
            counter(result);
        }
        tokio::spawn(Webhook::new(url)?.post_all(queued));
        Ok(Self { queue, is_full: Arc::default() })
    }

    pub fn send(&self, resource: &ObjectRef, notice: &Notice) {
        let is_full = self.queue.try_send(json::bytes(&Body::new(resource, notice))).is_err();
        if is_full {
            counter("dropped").inc();
        }
        if !self.is_full.swap(is_full, Ordering::Relaxed) && is_full {
            tracing::warn!("Dropping notifications, because {QUEUE} are waiting for the webhook");
        }
    }
}

fn counter(result: &str) -> Counter {
    METRICS.notifications.get_or_create_owned(&[("result", result.into())])
}

impl<'a> Body<'a> {
    fn new(resource: &'a ObjectRef, notice: &Notice<'a>) -> Self {
        let Notice { topic, revision, reason, message } = *notice;
        let news = match topic {
            Topic::Deployed => "has a new revision",
            Topic::Failed => "has failed",
            Topic::Degraded => "is degraded",
            Topic::Recovered => "has recovered",
        };
        let text = text::inert(&json::shorten(format!("{resource} {news}: {message}"), MAX_MESSAGE));
        let ObjectRef { resource, namespace, name, .. } = resource;
        Self { text, event: topic, kind: &resource.kind, namespace, name, revision, reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn a_full_queue_drops_the_newest_and_does_not_wait() {
        let (queue, mut queued) = mpsc::channel(2);
        let notifier = Notifier { queue, is_full: Arc::default() };
        for revision in 1..=5 {
            let notice = Notice { topic: Topic::Failed, revision: Some(revision), reason: "R", message: "m" };
            notifier.send(&testing::object_ref("a.io/v1", "App", "shop", "db"), &notice);
        }
        let bodies = std::iter::from_fn(|| queued.try_recv().ok());
        let revisions: Vec<u32> = bodies.filter_map(|body| json::Raw::of(&body).at(&["revision"]).parse()).collect();
        assert_eq!(revisions, [1, 2]);
    }
}
