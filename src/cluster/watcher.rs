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

pub trait WatchHandler: Send + 'static {
    /// For the log, when the server refuses the watch.
    const WHEN_REJECTED: &str = "Cannot watch; falling back to timed checks";

    /// A list starts. Whatever it doesn't `put` before `list_finished` no longer exists.
    fn list_started(&mut self);
    fn put(&mut self, object: &[u8]);
    fn list_finished(&mut self, version: u64);
    fn delete(&mut self, object: &[u8]);
    /// The feed went from one state to another, after its start.
    fn state_changed(&mut self, _: &WatchState) {}
}

#[derive(Clone, Debug)]
pub enum WatchState {
    Starting,
    Live,
    /// Events are being missed for now, and will be caught up with.
    Broken(ApiError),
    /// The server will not let us watch this.
    Rejected(ApiError),
}

pub struct WatchHandle {
    state: watch::Receiver<WatchState>,
    _task: Task,
}

impl WatchHandle {
    pub fn start(api: Api, query: Query, handler: impl WatchHandler) -> Self {
        let (state, receiver) = watch::channel(WatchState::Starting);
        let follower = Watcher { api, query, handler, state, version: None, failures: 0 };
        Self { state: receiver, _task: Task::spawn(follower.run()) }
    }

    pub fn is_live(&self) -> bool {
        matches!(*self.state.borrow(), WatchState::Live)
    }

    /// Waits until the first list is in, or has failed.
    pub async fn started(&self) -> WatchState {
        self.wait_for(|state| !matches!(state, WatchState::Starting)).await
    }

    pub async fn wait_for(&self, wanted: impl FnMut(&WatchState) -> bool) -> WatchState {
        let mut state = self.state.clone();
        let reached = state.wait_for(wanted).await.map(|state| state.clone());
        reached.unwrap_or_else(|_| WatchState::Broken(ApiError::Decode("the watch has stopped".into())))
    }
}

/// Shares feeds between those who need them. A feed that nobody holds stops.
pub struct SharedWatches<K>(Mutex<HashMap<K, Weak<WatchHandle>>>);

impl<K> Default for SharedWatches<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> SharedWatches<K> {
    pub fn share(&self, key: K, start: impl FnOnce() -> WatchHandle) -> Arc<WatchHandle> {
        let mut feeds = lock(&self.0);
        feeds.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let feed = Arc::new(start());
            feeds.retain(|_, feed| feed.strong_count() > 0);
            feeds.insert(key, Arc::downgrade(&feed));
            feed
        })
    }
}

struct Watcher<S> {
    api: Api,
    query: Query,
    handler: S,
    state: watch::Sender<WatchState>,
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

impl<S: WatchHandler> Watcher<S> {
    async fn run(mut self) {
        loop {
            let began = Instant::now();
            let result = self.follow().await;
            // Only a watch that lasted proves that all is well; one that ends at once must not be redone at once.
            self.failures = if began.elapsed() > Duration::from_secs(10) { 0 } else { self.failures + 1 };
            let mut pause = backoff(Duration::from_millis(100), Duration::from_secs(5), self.failures);
            if let Err(error) = result {
                pause = pause.max(error.retry_after().unwrap_or_default());
                if error.is_rejected() {
                    pause = backoff(Duration::from_secs(1), Duration::from_secs(600), self.failures);
                }
                self.fail(error);
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn fail(&mut self, error: ApiError) {
        // 410: too old to resume from. 504: newer than the server has, as after a restore of etcd.
        if error.is(410) || error.is(504) || error.is_rejected() {
            self.version = None;
        }
        if error.is_rejected() {
            self.enter(WatchState::Rejected(error));
        } else if self.failures > 1 || matches!(*self.state.borrow(), WatchState::Starting) {
            self.enter(WatchState::Broken(error));
        }
    }

    fn enter(&mut self, state: WatchState) {
        let before = self.state.send_replace(state.clone());
        if std::mem::discriminant(&before) == std::mem::discriminant(&state) {
            return;
        }
        let (kind, namespace) = (self.query.resource.kind.as_str(), self.query.namespace.as_str());
        match &state {
            WatchState::Rejected(error) => {
                tracing::warn!(kind, namespace, %error, "{}", S::WHEN_REJECTED)
            }
            WatchState::Broken(error) => tracing::warn!(kind, namespace, %error, "Lost a watch; trying again"),
            _ => tracing::debug!(kind, namespace, "Watching"),
        }
        if !matches!(before, WatchState::Starting) {
            self.handler.state_changed(&state);
        }
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => {
                self.handler.list_started();
                let handler = &mut self.handler;
                let version = self.api.list(&self.query, &mut |object| handler.put(object)).await?;
                self.handler.list_finished(version_number(&version));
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
        self.enter(WatchState::Live);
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
            "ADDED" | "MODIFIED" => self.handler.put(object),
            "DELETED" => self.handler.delete(object),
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
