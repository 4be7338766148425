//! A list followed by a watch, kept up for as long as anyone holds it. It stores nothing: a sink reduces each object.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::Instant;

use super::api::JSON;
use super::list::METADATA;
use super::object::escape;
use super::summary::version_number;
use super::{Api, ApiError, Query};
use crate::json;
use crate::sync::{Task, backoff, jitter, lock};

/// The server sends a bookmark each minute, so a longer silence means a dead connection.
const SILENCE: Duration = Duration::from_secs(200);
const WATCH_LENGTH: Duration = Duration::from_secs(3600);

pub trait Sink: Send + 'static {
    /// For the log, when the server refuses the watch.
    const WHEN_REFUSED: &str = "Cannot watch; falling back to timed checks";

    /// A list starts. Whatever it doesn't `put` before `listed` no longer exists.
    fn listing(&mut self);
    fn put(&mut self, object: &[u8]);
    fn listed(&mut self, version: u64);
    fn delete(&mut self, object: &[u8]);
    /// The feed went from one state to another, after its start.
    fn changed(&mut self, _: &State) {}
}

#[derive(Clone, Debug)]
pub enum State {
    Starting,
    Live,
    /// Events are being missed for now, and will be caught up with.
    Broken(ApiError),
    /// The server will not let us watch this.
    Refused(ApiError),
}

pub struct Feed {
    state: watch::Receiver<State>,
    _task: Task,
}

impl Feed {
    pub fn start(api: Api, query: Query, sink: impl Sink) -> Self {
        let (state, receiver) = watch::channel(State::Starting);
        let follower = Follower { api, query, sink, state, version: None, failures: 0 };
        Self { state: receiver, _task: Task::spawn(follower.run()) }
    }

    pub fn is_live(&self) -> bool {
        matches!(*self.state.borrow(), State::Live)
    }

    /// Waits until the first list is in, or has failed.
    pub async fn started(&self) -> State {
        self.reaches(|state| !matches!(state, State::Starting)).await
    }

    pub async fn reaches(&self, wanted: impl FnMut(&State) -> bool) -> State {
        let mut state = self.state.clone();
        let reached = state.wait_for(wanted).await.map(|state| state.clone());
        reached.unwrap_or_else(|_| State::Broken(ApiError::Garbled("the watch has stopped".into())))
    }
}

/// Shares feeds between those who need them. A feed that nobody holds stops.
pub struct Feeds<K>(Mutex<HashMap<K, Weak<Feed>>>);

impl<K> Default for Feeds<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> Feeds<K> {
    pub fn share(&self, key: K, start: impl FnOnce() -> Feed) -> Arc<Feed> {
        let mut feeds = lock(&self.0);
        feeds.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let feed = Arc::new(start());
            feeds.retain(|_, feed| feed.strong_count() > 0);
            feeds.insert(key, Arc::downgrade(&feed));
            feed
        })
    }
}

struct Follower<S> {
    api: Api,
    query: Query,
    sink: S,
    state: watch::Sender<State>,
    /// Where a watch can resume.
    version: Option<String>,
    failures: u32,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl<S: Sink> Follower<S> {
    async fn run(mut self) {
        loop {
            let began = Instant::now();
            let result = self.follow().await;
            // Only a watch that lasted proves that all is well; one that ends at once must not be redone at once.
            self.failures = if began.elapsed() > Duration::from_secs(10) { 0 } else { self.failures + 1 };
            let mut pause = backoff(Duration::from_millis(100), Duration::from_secs(5), self.failures);
            if let Err(error) = result {
                pause = pause.max(error.retry_after().unwrap_or_default());
                if error.is_refusal() {
                    pause = backoff(Duration::from_secs(1), Duration::from_secs(600), self.failures);
                }
                self.fail(error);
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn fail(&mut self, error: ApiError) {
        // 410: too old to resume from. 504: newer than the server has, as after a restore of etcd.
        if error.is(410) || error.is(504) || error.is_refusal() {
            self.version = None;
        }
        if error.is_refusal() {
            self.enter(State::Refused(error));
        } else if self.failures > 1 || matches!(*self.state.borrow(), State::Starting) {
            self.enter(State::Broken(error));
        }
    }

    fn enter(&mut self, state: State) {
        let before = self.state.send_replace(state.clone());
        if std::mem::discriminant(&before) == std::mem::discriminant(&state) {
            return;
        }
        let (kind, namespace) = (self.query.resource.kind.as_str(), self.query.namespace.as_str());
        match &state {
            State::Refused(error) => {
                tracing::warn!(kind, namespace, %error, "{}", S::WHEN_REFUSED)
            }
            State::Broken(error) => tracing::warn!(kind, namespace, %error, "Lost a watch; trying again"),
            _ => tracing::debug!(kind, namespace, "Watching"),
        }
        if !matches!(before, State::Starting) {
            self.sink.changed(&state);
        }
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => {
                self.sink.listing();
                let sink = &mut self.sink;
                let version = self.api.list(&self.query, &mut |object| sink.put(object)).await?;
                self.sink.listed(version_number(&version));
                self.version.insert(version).clone()
            }
        };
        let (path, seconds) = (self.query.path(), jitter(WATCH_LENGTH).as_secs());
        let path = format!(
            "{path}&watch=1&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            escape(&version)
        );
        let accept = if self.query.metadata_only { METADATA } else { JSON };
        let mut body = self.api.open(Method::GET, &path, accept, Bytes::new()).await?;
        self.enter(State::Live);
        let mut partial = Vec::new();
        while let Some(chunk) = self.api.chunk(&mut body, SILENCE).await? {
            let mut rest = &chunk[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                if partial.is_empty() {
                    self.handle(&rest[..end])?;
                } else {
                    partial.extend_from_slice(&rest[..end]);
                    self.handle(&std::mem::take(&mut partial))?;
                }
                rest = &rest[end + 1..];
            }
            partial.extend_from_slice(rest);
        }
        Ok(())
    }

    fn handle(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let event: Event = serde_json::from_slice(line)?;
        let object = event.object.get().as_bytes();
        match event.r#type {
            "ADDED" | "MODIFIED" => self.sink.put(object),
            "DELETED" => self.sink.delete(object),
            "ERROR" => {
                let status: Value = serde_json::from_slice(object)?;
                let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(ApiError::from_reply(code, &json::bytes(&status), None));
            }
            _ => {}
        }
        self.version = Some(serde_json::from_slice::<Versioned>(object)?.metadata.resource_version);
        Ok(())
    }
}
