//! Lists a kind and then watches it, for as long as anyone holds the watch's handle.
//!
//! The watcher stores no objects. It gives each one, as the server's bytes, to a handler that keeps what it needs.
//!
//! A watch resumes from its last resource version only if the server ended it on time. After anything else it lists
//! again, because etcd may have been restored meanwhile. The server would then accept the old version with no error,
//! and skip every change until its own versions had caught up.

mod schedule;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::Method;
use prometheus_client::metrics::gauge::Gauge;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::Instant;

use self::schedule::{Failure, MAX_LATENESS, Schedule};
use super::api::{JSON, PARTIAL_METADATA};
use super::body::{Buffer, MAX_OBJECT};
use super::client::ReplyBody;
use super::object::escape;
use super::summary::version_number;
use super::{Api, ApiError, Query};
use crate::json::Raw;
use crate::sync::{Task, jitter, lock};
use crate::telemetry::metrics::{KindLabel, METRICS};

/// The server's clock may run a little faster than ours.
const MAX_EARLINESS: Duration = Duration::from_secs(1);

pub trait WatchHandler: Send + 'static {
    /// The message that is logged when the server rejects the watch.
    const WHEN_REJECTED: &str = "Cannot watch; falling back to timed checks";

    /// A list begins. An object that is not given to `put` before `list_finished` no longer exists.
    ///
    /// The list replaces all that the handler has seen so far. After an etcd restore its resource versions may be lower
    /// than the earlier ones, or equal to them for other content.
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
    /// The first try failed, one hung, or two in a row failed. A new list brings what was missed.
    Broken(ApiError),
    /// The server rejected the request, usually for lack of RBAC. It is retried slowly, from a new list.
    Rejected(ApiError),
}

impl WatchState {
    fn is_failing(&self) -> bool {
        matches!(self, Self::Broken(_) | Self::Rejected(_))
    }
}

/// A running watch. Dropping the handle stops it.
pub struct WatchHandle {
    state: watch::Receiver<WatchState>,
    _task: Task,
}

impl WatchHandle {
    pub fn start(api: Api, query: Query, handler: impl WatchHandler) -> Self {
        let (state, receiver) = watch::channel(WatchState::Starting);
        let state = ReportedState::new(state, &query);
        let watcher = Watcher { api, query, handler, state, resume_from: None, schedule: Schedule::default() };
        Self { state: receiver, _task: Task::spawn(watcher.run()) }
    }

    pub fn is_live(&self) -> bool {
        let is_running = self.state.has_changed().is_ok();
        is_running && matches!(*self.state.borrow(), WatchState::Live)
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

/// Shows a watch's state to its handle and in the metrics.
struct ReportedState {
    sender: watch::Sender<WatchState>,
    failing: Gauge,
    _kind: KindLabel,
}

impl ReportedState {
    fn new(sender: watch::Sender<WatchState>, query: &Query) -> Self {
        let kind = METRICS.failing_watches.hold(&query.resource.kind);
        Self { sender, failing: kind.series(|kind| [("kind", kind)]), _kind: kind }
    }

    /// Returns the state before.
    fn replace(&self, state: WatchState) -> WatchState {
        self.failing.inc_by(state.is_failing().into());
        let before = self.sender.send_replace(state);
        self.failing.dec_by(before.is_failing().into());
        before
    }
}

impl Drop for ReportedState {
    fn drop(&mut self) {
        self.failing.dec_by(self.sender.borrow().is_failing().into());
    }
}

struct Watcher<H> {
    api: Api,
    query: Query,
    handler: H,
    state: ReportedState,
    /// The resource version of the last list or event. `None` means that a list is needed.
    resume_from: Option<String>,
    schedule: Schedule,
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
            let result = AssertUnwindSafe(self.list_and_watch()).catch_unwind().await;
            match result.unwrap_or_else(|_| Err((Failure::Stalled, ApiError::Decode("its handler panicked".into())))) {
                Ok(()) => self.schedule.on_success(),
                Err((failure, error)) => tokio::time::sleep(self.on_failure(failure, error)).await,
            }
        }
    }

    /// Returns how long to wait before the next attempt.
    fn on_failure(&mut self, failure: Failure, error: ApiError) -> Duration {
        self.resume_from = None;
        let retry = self.schedule.on_failure(failure, &error);
        if error.is_rejected() {
            self.set_state(WatchState::Rejected(error));
        } else if retry.is_broken || matches!(*self.state.sender.borrow(), WatchState::Starting) {
            self.set_state(WatchState::Broken(error));
        }
        retry.delay
    }

    fn set_state(&mut self, state: WatchState) {
        let before = self.state.replace(state.clone());
        if std::mem::discriminant(&before) == std::mem::discriminant(&state) {
            return;
        }
        let kind = self.query.resource.kind.as_str();
        let namespace = self.query.namespaces.name().unwrap_or_default();
        match &state {
            WatchState::Rejected(error) => tracing::warn!(kind, namespace, %error, "{}", H::WHEN_REJECTED),
            WatchState::Broken(error) => tracing::warn!(kind, namespace, %error, "Lost a watch; trying again"),
            WatchState::Live if before.is_failing() => tracing::info!(kind, namespace, "Watching again"),
            WatchState::Starting | WatchState::Live => tracing::debug!(kind, namespace, "Watching"),
        }
        if !matches!(before, WatchState::Starting) {
            self.handler.state_changed(&state);
        }
    }

    /// Succeeds if the server ends the watch on time.
    async fn list_and_watch(&mut self) -> Result<(), (Failure, ApiError)> {
        let started = Instant::now();
        let not_opened = |error| (Failure::NotOpened(started.elapsed()), error);
        let resource_version = match self.resume_from.clone() {
            Some(resource_version) => resource_version,
            None => self.list().await.map_err(not_opened)?,
        };
        let timeout = Duration::from_secs(jitter(self.schedule.watch_timeout).as_secs());
        let earliest_end = Instant::now() + timeout - MAX_EARLINESS;
        let body = self.open(&resource_version, timeout).await.map_err(not_opened)?;
        self.set_state(WatchState::Live);

        let opened = Instant::now();
        let latest_end = opened + timeout + MAX_LATENESS;
        let result = self.read_events(body, latest_end).await;
        let unreachable =
            |cause: &str| ApiError::Unreachable { address: self.api.address().into(), cause: cause.into() };
        match result {
            _ if Instant::now() >= latest_end => {
                Err((Failure::Stalled, unreachable("the watch has stopped answering")))
            }
            Ok(()) if Instant::now() >= earliest_end => Ok(()),
            Ok(()) => Err((Failure::Interrupted(opened.elapsed()), unreachable("the watch was closed early"))),
            Err(error) => Err((Failure::Interrupted(opened.elapsed()), error)),
        }
    }

    async fn open(&mut self, resource_version: &str, timeout: Duration) -> Result<ReplyBody, ApiError> {
        let path = format!(
            "{}&watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.query.path(),
            timeout.as_secs(),
            escape(resource_version)
        );
        let accept = if self.query.metadata_only { PARTIAL_METADATA } else { JSON };
        self.api.open(Method::GET, &path, accept, Bytes::new()).await
    }

    /// Returns when the reply ends, or fails at `deadline`.
    async fn read_events(&mut self, mut body: ReplyBody, deadline: Instant) -> Result<(), ApiError> {
        let mut partial_line = Buffer::new(MAX_OBJECT, self.api.memory());
        while let Some(chunk) = self.api.chunk(&mut body, deadline.saturating_duration_since(Instant::now())).await? {
            let mut rest = &chunk[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                partial_line.finish_with(&rest[..end], |line| self.on_line(line))??;
                rest = &rest[end + 1..];
            }
            partial_line.push(rest)?;
        }
        Ok(())
    }

    /// Returns the resource version of the list.
    async fn list(&mut self) -> Result<String, ApiError> {
        self.handler.list_started();
        // A bug that one object runs into must not keep the list from the others.
        let mut put = |object: &[u8]| {
            if panic::catch_unwind(AssertUnwindSafe(|| self.handler.put(object))).is_err() {
                let kind = self.query.resource.kind.as_str();
                tracing::error!(kind, "Skipped an object whose handler panicked. This is a bug; please report it");
            }
        };
        let resource_version = self.api.list(&self.query, &mut put).await?;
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
                let code = Raw::of(object).at(&["code"]).parse().unwrap_or(500);
                return Err(ApiError::from_reply(code, object, None));
            }
            // A bookmark only moves the resource version.
            _ => {}
        }
        self.resume_from = Some(resource_version_of(object)?);
        Ok(())
    }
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
