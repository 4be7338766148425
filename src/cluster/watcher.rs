//! Lists a kind and then watches it, for as long as anyone holds the watch's handle.
//!
//! The watcher stores no objects. It gives each one, as the server's bytes, to a handler that keeps what it needs.

#[cfg(test)]
mod tests;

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

use super::api::{JSON, PARTIAL_METADATA};
use super::object::escape;
use super::summary::version_number;
use super::{Api, ApiError, Query};
use crate::sync::{Task, backoff, jitter, lock};

/// The server sends a bookmark each minute, so a longer silence means that the connection is dead.
const IDLE_TIMEOUT: Duration = Duration::from_secs(200);
/// How long the server is asked to keep one watch request open.
const WATCH_TIMEOUT: Duration = Duration::from_secs(3600);
/// A watch that ends sooner than this counts as a failure, so that it is not restarted in a tight loop.
const MIN_HEALTHY_DURATION: Duration = Duration::from_secs(10);

pub trait WatchHandler: Send + 'static {
    /// The message that is logged when the server rejects the watch.
    const WHEN_REJECTED: &str = "Cannot watch; falling back to timed checks";

    /// A list begins. An object that is not given to `put` before `list_finished` no longer exists.
    fn list_started(&mut self);
    fn put(&mut self, object: &[u8]);
    fn list_finished(&mut self, resource_version: u64);
    fn delete(&mut self, object: &[u8]);
    /// The watch changed state. This is not called when it leaves `Starting`.
    fn state_changed(&mut self, _: &WatchState) {}
}

#[derive(Clone, Debug)]
pub enum WatchState {
    /// The first list has neither finished nor failed.
    Starting,
    /// The watch request is open, so the handler is up to date.
    Live,
    /// The first try failed, or two in a row did. The missed events arrive when the watch is `Live` again.
    Broken(ApiError),
    /// The server rejected the request, usually for lack of RBAC. It is retried slowly, from a new list.
    Rejected(ApiError),
}

/// A running watch. Dropping the handle stops it.
pub struct WatchHandle {
    state: watch::Receiver<WatchState>,
    _task: Task,
}

impl WatchHandle {
    pub fn start(api: Api, query: Query, handler: impl WatchHandler) -> Self {
        let (state, receiver) = watch::channel(WatchState::Starting);
        let watcher = Watcher { api, query, handler, state, resume_from: None, failures: 0 };
        Self { state: receiver, _task: Task::spawn(watcher.run()) }
    }

    pub fn is_live(&self) -> bool {
        matches!(*self.state.borrow(), WatchState::Live)
    }

    /// Waits until the first list has finished or failed.
    pub async fn started(&self) -> WatchState {
        self.wait_for(|state| !matches!(state, WatchState::Starting)).await
    }

    pub async fn wait_for(&self, is_wanted: impl FnMut(&WatchState) -> bool) -> WatchState {
        match self.state.clone().wait_for(is_wanted).await {
            Ok(state) => state.clone(),
            Err(_) => WatchState::Broken(ApiError::Decode("the watch has stopped".into())),
        }
    }
}

/// Gives everyone who asks for the same key the same watch. A watch that nobody holds stops.
pub struct SharedWatches<K>(Mutex<HashMap<K, Weak<WatchHandle>>>);

impl<K> Default for SharedWatches<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> SharedWatches<K> {
    pub fn get_or_start(&self, key: K, start: impl FnOnce() -> WatchHandle) -> Arc<WatchHandle> {
        let mut watches = lock(&self.0);
        if let Some(running) = watches.get(&key).and_then(Weak::upgrade) {
            return running;
        }
        let started = Arc::new(start());
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches.insert(key, Arc::downgrade(&started));
        started
    }
}

struct Watcher<H> {
    api: Api,
    query: Query,
    handler: H,
    state: watch::Sender<WatchState>,
    /// The resource version of the last list or event. `None` means that a list is needed.
    resume_from: Option<String>,
    /// Failures in a row.
    failures: u32,
}

/// One line of a watch, with the object left as the server's bytes.
#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<H: WatchHandler> Watcher<H> {
    async fn run(mut self) {
        loop {
            let started = Instant::now();
            let result = self.list_and_watch().await;
            self.failures = if started.elapsed() > MIN_HEALTHY_DURATION { 0 } else { self.failures + 1 };
            let delay = retry_delay(result.as_ref().err(), self.failures);
            if let Err(error) = result {
                self.on_error(error);
            }
            tokio::time::sleep(delay).await;
        }
    }

    fn on_error(&mut self, error: ApiError) {
        // A 410 means that our resource version is too old. A 504 means that it is too new, as after an etcd restore.
        if error.is(410) || error.is(504) || error.is_rejected() {
            self.resume_from = None;
        }
        if error.is_rejected() {
            self.set_state(WatchState::Rejected(error));
        } else if self.failures > 1 || matches!(*self.state.borrow(), WatchState::Starting) {
            self.set_state(WatchState::Broken(error));
        }
    }

    fn set_state(&mut self, state: WatchState) {
        let before = self.state.send_replace(state.clone());
        if std::mem::discriminant(&before) == std::mem::discriminant(&state) {
            return;
        }
        let kind = self.query.resource.kind.as_str();
        let namespace = self.query.namespaces.name().unwrap_or_default();
        match &state {
            WatchState::Rejected(error) => tracing::warn!(kind, namespace, %error, "{}", H::WHEN_REJECTED),
            WatchState::Broken(error) => tracing::warn!(kind, namespace, %error, "Lost a watch; trying again"),
            WatchState::Starting | WatchState::Live => tracing::debug!(kind, namespace, "Watching"),
        }
        if !matches!(before, WatchState::Starting) {
            self.handler.state_changed(&state);
        }
    }

    /// Returns when the server ends the watch.
    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let resource_version = match self.resume_from.clone() {
            Some(resource_version) => resource_version,
            None => self.list().await?,
        };
        let path = format!(
            "{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.query.path(),
            jitter(WATCH_TIMEOUT).as_secs(),
            escape(&resource_version)
        );
        let accept = if self.query.metadata_only { PARTIAL_METADATA } else { JSON };
        let mut body = self.api.open(Method::GET, &path, accept, Bytes::new()).await?;
        self.set_state(WatchState::Live);
        let mut partial_line = Vec::new();
        while let Some(chunk) = self.api.chunk(&mut body, IDLE_TIMEOUT).await? {
            let mut rest = &chunk[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                if partial_line.is_empty() {
                    self.on_line(&rest[..end])?;
                } else {
                    partial_line.extend_from_slice(&rest[..end]);
                    self.on_line(&std::mem::take(&mut partial_line))?;
                }
                rest = &rest[end + 1..];
            }
            partial_line.extend_from_slice(rest);
        }
        Ok(())
    }

    /// Returns the resource version of the list.
    async fn list(&mut self) -> Result<String, ApiError> {
        self.handler.list_started();
        let resource_version = self.api.list(&self.query, &mut |object| self.handler.put(object)).await?;
        self.handler.list_finished(version_number(&resource_version));
        self.resume_from = Some(resource_version.clone());
        Ok(resource_version)
    }

    fn on_line(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let event: WatchEvent = serde_json::from_slice(line)?;
        let object = event.object.get().as_bytes();
        match event.r#type {
            "ADDED" | "MODIFIED" => self.handler.put(object),
            "DELETED" => self.handler.delete(object),
            "ERROR" => {
                let status: Value = serde_json::from_slice(object)?;
                let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(ApiError::from_reply(code, object, None));
            }
            // A bookmark only moves the resource version.
            _ => {}
        }
        self.resume_from = Some(resource_version_of(object)?);
        Ok(())
    }
}

fn retry_delay(error: Option<&ApiError>, failures: u32) -> Duration {
    if error.is_some_and(ApiError::is_rejected) {
        return backoff(Duration::from_secs(1), Duration::from_secs(600), failures);
    }
    let retry_after = error.and_then(ApiError::retry_after).unwrap_or_default();
    backoff(Duration::from_millis(100), Duration::from_secs(5), failures).max(retry_after)
}

/// Decodes only that one field, since this runs for every event.
fn resource_version_of(object: &[u8]) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        resource_version: String,
    }
    Ok(serde_json::from_slice::<Object>(object)?.metadata.resource_version)
}
