//! What the controller remembers about one custom resource between reconciles. Losing it costs only requests.

use tokio::time::Instant;

use super::downloads::Interest;
use super::retry::Backoff;
use super::sources::Sources;
use crate::cluster::object_cache::Subscriber;
use crate::release::ReleaseCache;
use crate::resource::StatusFallback;

/// Fields that most resources never use are boxed, because there is one of these for every resource.
pub struct ResourceState {
    /// The caches call this to queue the resource when an object that it depends on changes.
    pub subscriber: Subscriber,
    /// `None` until the release's location is known.
    pub release: Option<ReleaseCache>,
    pub sources: Sources,
    /// It keeps a download going, if the last reconcile asked for one.
    pub chart_interest: Option<Interest>,
    /// `None` unless the last attempt failed.
    pub backoff: Option<Box<Backoff>>,
    /// When the reconcile period next elapses.
    pub next_period: Instant,
    pub status_fallback: Option<Box<StatusFallback>>,
    /// The `edit_digest` at which the annotations were last warned about, so that it is done once per edit.
    pub warned_for: Option<u64>,
    /// The `edit_digest` at which ownerReferences were last removed, so that it is done once per edit.
    pub orphaned_for: Option<u64>,
    /// An attempt ran short of memory, perhaps after it had saved the `reconcile-at` token as handled.
    pub is_request_unfinished: bool,
    /// The finalizer has been removed, though the watch may not have reported that yet.
    pub is_finalized: bool,
}

impl ResourceState {
    pub fn new(subscriber: Subscriber) -> Self {
        Self {
            subscriber,
            release: None,
            sources: Sources::default(),
            chart_interest: None,
            backoff: None,
            next_period: Instant::now(),
            status_fallback: None,
            warned_for: None,
            orphaned_for: None,
            is_request_unfinished: false,
            is_finalized: false,
        }
    }

    /// Whether there are changes that no watch would report.
    pub fn needs_polling(&self) -> bool {
        let follows_lookups =
            self.backoff.as_deref().and_then(Backoff::error).is_some_and(|error| error.follows_lookups);
        follows_lookups || self.release.as_ref().is_some_and(ReleaseCache::needs_polling) || !self.sources.is_watching()
    }
}
