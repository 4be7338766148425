//! Open watches. Each follows the store's log, so its events can be late or be cut off, but never come out of order.

use std::io;
use std::time::Duration;

use serde_json::{Value, json};

use super::discovery::Apis;
use super::error::Refusal;
use super::kinds::Kind;
use super::reply::{self, Reply, Stream};
use super::request::Request;
use super::store::{Change, Store};
use super::view::View;

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Watches {
    open: Vec<Watch>,
    stalls: Vec<Stall>,
    /// A watch cannot resume from a resource version below this.
    oldest_version: usize,
}

/// A time in which watches send nothing.
pub struct Stall {
    /// `None` for every kind.
    pub kind: Option<Kind>,
    pub until: Duration,
    pub end: StallEnd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StallEnd {
    /// The events arrive late.
    Deliver,
    /// The connection breaks, and a new watch can resume where that one was.
    Disconnect,
    /// The connection breaks, and the events are lost: a watch that tries to resume gets a 410.
    Expire,
}

struct Watch {
    view: View,
    stream: Stream,
    /// The resource version up to which events have been sent.
    sent: usize,
    next_bookmark: Duration,
    ends_at: Duration,
}

impl Watches {
    pub fn start(&mut self, request: &Request, view: View, store: &Store) -> Reply {
        let (stream, reply) = reply::stream(200);
        let sent = request.query("resourceVersion").parse().expect("a watch follows a list");
        let ends_at = store.now + Duration::from_secs(request.query("timeoutSeconds").parse().unwrap_or(1800));
        let watch = Watch { view, stream, sent, next_bookmark: next_bookmark(store.now), ends_at };
        if sent < self.oldest_version {
            watch.send("ERROR", Refusal::Expired.status());
        } else {
            self.open.push(watch);
        }
        reply
    }

    pub fn stall(&mut self, stall: Stall) {
        self.stalls.push(stall);
    }

    /// When there is next something to do, if no object changes.
    pub fn next_timer(&self) -> Option<Duration> {
        let alive = self.open.iter().filter(|watch| !self.stalls.iter().any(|stall| stall.has_cut_off(watch)));
        let timers = alive.map(|watch| watch.next_bookmark.min(watch.ends_at));
        timers.chain(self.stalls.iter().map(|stall| stall.until)).min()
    }

    /// Sends what is due, and closes the watches that are over.
    pub fn advance(&mut self, store: &Store, apis: &Apis) {
        for stall in self.stalls.extract_if(.., |stall| stall.until <= store.now) {
            if stall.end == StallEnd::Expire {
                self.oldest_version = store.resource_version();
            }
            for watch in self.open.extract_if(.., |watch| stall.end != StallEnd::Deliver && stall.covers(watch)) {
                watch.stream.fail(io::ErrorKind::ConnectionReset);
            }
        }
        self.open.retain(|watch| {
            let is_over = watch.ends_at <= store.now && !self.stalls.iter().any(|stall| stall.has_cut_off(watch));
            !is_over && watch.stream.is_open() && apis.check_served(watch.view.kind, &watch.view.version).is_ok()
        });
        for watch in &mut self.open {
            if !self.stalls.iter().any(|stall| stall.covers(watch)) {
                watch.catch_up(store);
            }
            if watch.next_bookmark <= store.now {
                watch.next_bookmark = next_bookmark(store.now);
            }
        }
    }
}

/// All watches get their bookmarks at the same moment, so that an idle minute is one turn of the simulation.
fn next_bookmark(now: Duration) -> Duration {
    BOOKMARK_INTERVAL * (now.div_duration_f64(BOOKMARK_INTERVAL) as u32 + 1)
}

impl Stall {
    /// Whether the watch's connection is dead, so that not even the end of the watch arrives.
    fn has_cut_off(&self, watch: &Watch) -> bool {
        self.end != StallEnd::Deliver && self.covers(watch)
    }

    fn covers(&self, watch: &Watch) -> bool {
        self.kind.is_none_or(|kind| kind == watch.view.kind)
    }
}

impl Watch {
    fn catch_up(&mut self, store: &Store) {
        for change in store.changes_since(self.sent) {
            self.sent += 1;
            self.send_change(change);
        }
        if self.next_bookmark <= store.now {
            self.send("BOOKMARK", json!({"metadata": {"resourceVersion": self.sent.to_string()}}));
        }
    }

    /// An object that starts or stops matching the selector is added or deleted, as far as this watch can tell.
    fn send_change(&self, change: &Change) {
        let is_included = |object: &&Value| self.view.includes(&change.key, object);
        let (event_type, object) =
            match (change.before.as_deref().filter(is_included), change.after.as_deref().filter(is_included)) {
                (None, None) => return,
                (None, Some(after)) => ("ADDED", after),
                (Some(_), Some(after)) => ("MODIFIED", after),
                (Some(before), None) => ("DELETED", before),
            };
        let mut object = self.view.show(object);
        object["metadata"]["resourceVersion"] = self.sent.to_string().into();
        self.send(event_type, object);
    }

    fn send(&self, event_type: &str, object: Value) {
        self.stream.send(format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n").into());
    }
}
