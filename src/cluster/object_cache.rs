//! A summary of each object that a release tracks, kept current by watches. Events for other objects are dropped.
//!
//! The cache only saves requests. An object that it does not know, or shows as changed, is read from the server.

#[cfg(test)]
mod tests;
mod tracker;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::expressions::{self, ObjectExpressions, OutputResult};
use super::pods::{Finding, PodChecks, PodReader, has_pods};
use super::summary::{Completion, Fingerprint, RawObject, Summary};
use super::watcher::{SharedWatches, WatchHandle, WatchHandler, WatchState};
use super::{Api, ApiResource, Namespaces, ObjectId, ObjectRef, Query, WatchScope};
use crate::digest::Digest;
use crate::sync::lock;
use tracker::Tracker;

pub trait OnChange: Send + Sync {
    fn on_change(&self, change: Change);
}

/// Is told when something that a release depends on changes. The operator's subscriber queues a reconcile.
pub type Subscriber = Arc<dyn OnChange>;

/// The subscriber of a command that ends by itself, and so needs no updates.
impl OnChange for () {
    fn on_change(&self, _: Change) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// An object was edited or deleted, so it may have drifted.
    Content,
    /// Something that a release may be waiting for has changed, such as an object's health.
    Progress,
    /// The cluster's version or APIs changed. Every release is told at once.
    Cluster,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum CachedObject {
    #[default]
    Unknown,
    Present(Summary),
    /// It is gone, after it had come this far.
    Gone(Completion),
}

impl CachedObject {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone(_))
    }

    pub fn completion(&self) -> Completion {
        match self {
            Self::Unknown => Completion::Unknown,
            Self::Present(summary) => summary.completion,
            Self::Gone(completion) => *completion,
        }
    }

    /// What is known of the object once the server no longer has it, if no delete event says how it ended.
    fn vanished(&self) -> Self {
        match self {
            Self::Present(summary) if summary.completion.has_ended() => Self::Gone(summary.completion),
            Self::Present(_) | Self::Unknown => Self::Gone(Completion::Unknown),
            Self::Gone(completion) => Self::Gone(*completion),
        }
    }
}

#[derive(Clone, Default)]
pub struct CacheEntry {
    pub object: CachedObject,
    /// 0 if it is not known.
    pub resource_version: u64,
}

impl CacheEntry {
    /// Returns how the object changed, if it did. An older version is ignored, because the reply to a write and its
    /// watch event arrive in either order.
    fn update(&mut self, resource_version: u64, object: CachedObject) -> Option<Change> {
        if resource_version != 0 && resource_version < self.resource_version {
            return None;
        }
        self.resource_version = resource_version;
        let before = std::mem::replace(&mut self.object, object);
        match (&before, &self.object) {
            (before, now) if before == now => None,
            (CachedObject::Present(before), CachedObject::Present(now)) if before.fingerprint != now.fingerprint => {
                Some(Change::Content)
            }
            (CachedObject::Present(_), now) if now.is_gone() => Some(Change::Content),
            _ => Some(Change::Progress),
        }
    }
}

/// Why a release tracks an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The release created it, so it has the chart label, and the watch selects on that.
    Managed,
    /// The release reads it. It may have any labels, so its whole kind is watched, but only the metadata.
    Source,
}

/// Whether a watch keeps a tracked object's entry current.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tracking {
    Watch,
    /// The entry holds only the replies to our own requests.
    RepliesOnly,
}

struct Slot {
    entry: CacheEntry,
    /// The key of the watch that updates this slot.
    watch_key: Digest,
    /// Identifies the last list of that watch that had the object.
    list_id: u32,
    /// Whether the watch has reported the entry's version. If so, a reply with a lower one was only slow to arrive.
    is_from_watch: bool,
    trackers: Vec<Tracker>,
}

impl Slot {
    fn update_and_notify(&mut self, resource_version: u64, object: CachedObject) {
        self.is_from_watch |= resource_version >= self.entry.resource_version;
        if let Some(change) = self.entry.update(resource_version, object) {
            self.stop_checks_if_gone();
            self.notify(change);
        }
    }

    fn stop_checks_if_gone(&mut self) {
        if self.entry.object.is_gone() {
            self.trackers.iter_mut().filter_map(|tracker| tracker.pods.as_deref_mut()).for_each(PodChecks::stop);
        }
    }

    /// A reply replaces any earlier reply, so an object with no working watch also follows an etcd restore.
    fn cache_reply(&mut self, resource_version: u64, summary: Summary) {
        if !self.is_from_watch || resource_version > self.entry.resource_version {
            self.forget_version();
        }
        self.entry.update(resource_version, CachedObject::Present(summary));
    }

    /// Makes the next update count, whatever its version.
    fn forget_version(&mut self) {
        self.entry.resource_version = 0;
        self.is_from_watch = false;
    }

    fn notify(&self, change: Change) {
        for tracker in &self.trackers {
            tracker.subscriber.on_change(change);
        }
    }

    /// Tells each release whose expressions give a new result, other than the one that has `requested` the object.
    fn evaluate(&mut self, resource: &ApiResource, object: &RawObject, requested: Option<&Subscriber>) {
        for tracker in &mut self.trackers {
            if tracker.evaluate(resource, object, self.entry.resource_version)
                && requested.is_none_or(|subscriber| !Arc::ptr_eq(subscriber, &tracker.subscriber))
            {
                tracker.subscriber.on_change(Change::Progress);
            }
            tracker.check_pods(resource, object, &self.entry);
        }
    }

    fn tracker(&self, subscriber: &Subscriber) -> Option<&Tracker> {
        self.trackers.iter().find(|tracker| Arc::ptr_eq(&tracker.subscriber, subscriber))
    }
}

type Slots = Arc<Mutex<HashMap<ObjectId, Slot>>>;

pub struct ObjectCache {
    api: Api,
    scope: WatchScope,
    managed_selector: String,
    managed: Slots,
    sources: Slots,
    watches: SharedWatches<Digest>,
    pod_reader: Arc<PodReader>,
}

impl ObjectCache {
    pub(super) fn new(api: Api, scope: WatchScope, managed_selector: String) -> Self {
        Self {
            pod_reader: Arc::new(PodReader::new(api.clone())),
            api,
            scope,
            managed_selector,
            managed: Slots::default(),
            sources: Slots::default(),
            watches: SharedWatches::default(),
        }
    }

    fn slots(&self, role: Role) -> &Slots {
        match role {
            Role::Managed => &self.managed,
            Role::Source => &self.sources,
        }
    }

    fn start_watch(&self, resource: &Arc<ApiResource>, namespaces: Namespaces, role: Role, key: Digest) -> WatchHandle {
        let all = Query::all(resource.clone(), namespaces);
        let query = match role {
            Role::Managed => Query { selector: self.managed_selector.clone(), ..all },
            Role::Source => Query { metadata_only: true, ..all },
        };
        let handler = ObjectHandler {
            slots: self.slots(role).clone(),
            resource: resource.clone(),
            role,
            watch_key: key,
            list_id: 0,
        };
        WatchHandle::start(self.api.clone(), query, handler)
    }
}

/// The objects that one release tracks. Dropping it removes them from the cache.
pub struct TrackedObjects {
    cache: Arc<ObjectCache>,
    subscriber: Subscriber,
    role: Role,
    expressions: Option<Arc<ObjectExpressions>>,
    /// See `checking_pods`.
    pod_timeout: Option<Duration>,
    /// Sorted by id, each with its watch.
    objects: Vec<(ObjectId, Option<Arc<WatchHandle>>)>,
}

impl TrackedObjects {
    pub fn new(cache: Arc<ObjectCache>, subscriber: Subscriber, role: Role) -> Self {
        Self { cache, subscriber, role, expressions: None, pod_timeout: None, objects: Vec::new() }
    }

    /// Has a watch's expressions evaluated on each version of the objects that are tracked from now on.
    pub fn evaluating(mut self, expressions: Option<Arc<ObjectExpressions>>) -> Self {
        self.expressions = expressions;
        self
    }

    /// Has the health of an unready workload name the cause in its Pods. After `timeout` with a cause, it is degraded.
    pub fn checking_pods(mut self, timeout: Duration) -> Self {
        self.pod_timeout = Some(timeout);
        self
    }

    /// Gives the object an entry in the cache. `namespace` is the one in its metadata.
    pub fn track(&mut self, resource: &Arc<ApiResource>, namespace: &str, id: ObjectId, tracking: Tracking) {
        let namespaces = self.cache.scope.covering(namespace);
        let watch_key = watch_key(resource, &namespaces, self.role);
        let watch = match tracking {
            Tracking::Watch => {
                let start = || self.cache.start_watch(resource, namespaces, self.role, watch_key);
                Some(self.cache.watches.get_or_start(watch_key, start))
            }
            Tracking::RepliesOnly => None,
        };
        let mut slots = lock(self.cache.slots(self.role));
        let new_slot = || Slot {
            entry: CacheEntry::default(),
            watch_key,
            list_id: 0,
            is_from_watch: false,
            trackers: Vec::with_capacity(1),
        };
        let slot = slots.entry(id).or_insert_with(new_slot);
        slot.watch_key = watch_key;
        match self.position(id) {
            Ok(at) => self.objects[at].1 = watch,
            Err(at) => {
                let expressions = self.expressions.clone().filter(|expressions| expressions.covers(resource));
                let pods = match self.pod_timeout {
                    Some(timeout) if has_pods(resource) => Some(PodChecks::new(self.cache.pod_reader.clone(), timeout)),
                    _ => None,
                };
                slot.trackers.push(Tracker::new(self.subscriber.clone(), expressions, pods));
                self.objects.insert(at, (id, watch));
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(ObjectId) -> bool) {
        let mut slots = lock(self.cache.slots(self.role));
        for (id, _) in self.objects.extract_if(.., |(id, _)| !keep(*id)) {
            let Some(slot) = slots.get_mut(&id) else { continue };
            slot.trackers.retain(|tracker| !Arc::ptr_eq(&tracker.subscriber, &self.subscriber));
            if slot.trackers.is_empty() {
                slots.remove(&id);
            }
        }
        self.objects.shrink_to_fit();
    }

    pub fn watches(&self) -> Vec<Arc<WatchHandle>> {
        self.objects.iter().filter_map(|(_, watch)| watch.clone()).collect()
    }

    /// Waits for the first list of every kind that is watched.
    pub async fn started(&self) {
        for watch in self.watches() {
            watch.started().await;
        }
    }

    /// Whether the subscriber would be told of a change to any of the objects.
    pub fn is_watching(&self) -> bool {
        self.objects.iter().all(|(_, watch)| watch.as_ref().is_some_and(|watch| watch.is_live()))
    }

    /// The last that was seen of the object, which may be out of date.
    pub fn last_seen(&self, id: ObjectId) -> CacheEntry {
        let view = |slot: &Slot| match slot.tracker(&self.subscriber) {
            Some(tracker) => tracker.view(&slot.entry),
            None => slot.entry.clone(),
        };
        lock(self.cache.slots(self.role)).get(&id).map(view).unwrap_or_default()
    }

    /// Whether a workload was unready when it was first seen, and its Pods have yet to be read.
    pub fn awaits_pods(&self) -> bool {
        self.objects.iter().any(|(id, _)| self.with_pod_checks(*id, PodChecks::finding) == Some(Finding::Awaited))
    }

    /// Reads the Pods of an unready workload now, for a caller that cannot wait for the next read.
    pub async fn read_pods(&self, id: ObjectId) {
        if let Some(read) = self.with_pod_checks(id, PodChecks::read_now) {
            read.await;
        }
    }

    fn with_pod_checks<T>(&self, id: ObjectId, look: impl FnOnce(&PodChecks) -> T) -> Option<T> {
        lock(self.cache.slots(self.role)).get(&id)?.tracker(&self.subscriber)?.pods.as_deref().map(look)
    }

    /// What the watch's outputs gave when these objects were last seen.
    pub fn outputs(&self, ids: impl Iterator<Item = ObjectId>) -> Vec<OutputResult> {
        let slots = lock(self.cache.slots(self.role));
        let existing = ids.filter_map(|id| slots.get(&id)).filter(|slot| !slot.entry.object.is_gone());
        existing.filter_map(|slot| slot.tracker(&self.subscriber)).flat_map(Tracker::outputs).cloned().collect()
    }

    /// Like `last_seen`, but `Unknown` unless a live watch keeps the entry current.
    pub fn current(&self, id: ObjectId) -> CacheEntry {
        let watch = self.position(id).ok().and_then(|at| self.objects[at].1.as_ref());
        if watch.is_some_and(|watch| watch.is_live()) { self.last_seen(id) } else { CacheEntry::default() }
    }

    /// Caches a reply from the server, so that the watch event for our own write does not queue a reconcile.
    pub fn cache_reply(&self, object: &ObjectRef, reply: &RawObject) -> Summary {
        let summary = summarize(reply, &object.resource, self.role);
        if let Some(slot) = lock(self.cache.slots(self.role)).get_mut(&object.id) {
            slot.cache_reply(reply.metadata.version(), summary.clone());
            slot.evaluate(&object.resource, reply, Some(&self.subscriber));
        }
        expressions::judged(summary, self.expressions.as_deref(), &object.resource, reply)
    }

    /// Caches a 404, unless the entry has changed since it had `resource_version`, when the request was sent.
    pub fn cache_not_found(&self, id: ObjectId, resource_version: u64) {
        if let Some(slot) = lock(self.cache.slots(self.role)).get_mut(&id)
            && slot.entry.resource_version == resource_version
        {
            slot.entry.object = slot.entry.object.vanished();
            slot.stop_checks_if_gone();
        }
    }

    fn position(&self, id: ObjectId) -> Result<usize, usize> {
        self.objects.binary_search_by_key(&id, |(id, _)| *id)
    }
}

impl Drop for TrackedObjects {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}

fn watch_key(resource: &ApiResource, namespaces: &Namespaces, role: Role) -> Digest {
    let role = match role {
        Role::Managed => "managed",
        Role::Source => "source",
    };
    Digest::of([role, &resource.api_version, &resource.kind].into_iter().chain(namespaces.name()))
}

fn summarize(object: &RawObject, resource: &ApiResource, role: Role) -> Summary {
    match role {
        Role::Managed => object.summary(resource),
        // Only the metadata of a source is watched, so every new resource version counts as a change.
        Role::Source => {
            let fingerprint = Fingerprint(Digest::of([&object.metadata.resource_version]).short());
            Summary {
                fingerprint,
                health: Default::default(),
                release: 0,
                keep: false,
                completion: Completion::Unknown,
            }
        }
    }
}

struct ObjectHandler {
    slots: Slots,
    resource: Arc<ApiResource>,
    role: Role,
    watch_key: Digest,
    list_id: u32,
}

impl ObjectHandler {
    fn for_each_slot(&self, visit: impl FnMut(&mut Slot)) {
        lock(&self.slots).values_mut().filter(|slot| slot.watch_key == self.watch_key).for_each(visit);
    }

    fn with_slot(&self, object: &[u8], update: impl FnOnce(&mut Slot, &RawObject)) {
        // Parsing cannot fail for a real object: the server has validated the metadata, and the rest stays text.
        let Ok(object) = RawObject::parse(object) else { return };
        // Two API versions of an object give two fingerprints. Accept only the watch that the slot is bound to.
        if let Some(slot) = lock(&self.slots).get_mut(&object.id(&self.resource))
            && slot.watch_key == self.watch_key
        {
            update(slot, &object);
        }
    }
}

impl WatchHandler for ObjectHandler {
    fn list_started(&mut self) {
        // The id is never 0, which is the id of a slot that no list has had.
        self.list_id = Digest::random().short() as u32 | 1;
        self.for_each_slot(Slot::forget_version);
    }

    fn put(&mut self, object: &[u8]) {
        self.with_slot(object, |slot, object| {
            slot.list_id = self.list_id;
            let summary = summarize(object, &self.resource, self.role);
            slot.update_and_notify(object.metadata.version(), CachedObject::Present(summary));
            slot.evaluate(&self.resource, object, None);
        });
    }

    fn list_finished(&mut self, resource_version: u64) {
        self.for_each_slot(|slot| {
            if slot.list_id != self.list_id && matches!(slot.entry.object, CachedObject::Present(_)) {
                slot.update_and_notify(resource_version, slot.entry.object.vanished());
            }
        });
    }

    /// The server also sends a delete event for an object that only lost its label. The next read finds that object.
    fn delete(&mut self, object: &[u8]) {
        self.with_slot(object, |slot, object| {
            slot.update_and_notify(object.metadata.version(), CachedObject::Gone(object.completion(&self.resource)));
        });
    }

    /// After a rejection, releases must switch to timed checks. A broken watch catches up, so they are not told of it.
    /// When a watch works again, its CRD may have returned, and the objects that went with it can be created again.
    fn state_changed(&mut self, state: &WatchState) {
        self.for_each_slot(|slot| match state {
            WatchState::Rejected(_) => slot.notify(Change::Progress),
            WatchState::Live if slot.entry.object.is_gone() => slot.notify(Change::Content),
            WatchState::Starting | WatchState::Live | WatchState::Broken(_) => {}
        });
    }
}
