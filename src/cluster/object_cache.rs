//! What the watches last said about each object that a release follows. All other objects are dropped on arrival.
//!
//! It only ever saves requests: anything that it doesn't know, or that looks wrong, is read from the server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::summary::{Fingerprint, Raw, Summary};
use super::watcher::{SharedWatches, WatchHandle, WatchHandler, WatchState};
use super::{Api, ApiResource, ObjectId, ObjectRef, Query, WatchScope};
use crate::digest::Digest;
use crate::sync::lock;

/// Somebody to tell about changes.
pub trait OnChange: Send + Sync {
    fn wake(&self, change: Change);
}

pub type Subscriber = Arc<dyn OnChange>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// An object was edited or deleted.
    Content,
    /// Only its state moved on.
    Progress,
    /// The cluster's version or APIs changed, which every release hears at once.
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CachedObject {
    Unknown,
    Present(Summary),
    /// `failed` outlives the object, since a Job may be collected before anyone has looked at its end.
    Gone {
        failed: bool,
    },
}

impl CachedObject {
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        match self {
            Self::Unknown => None,
            Self::Present(summary) => Some(summary.fingerprint),
            Self::Gone { .. } => Some(Fingerprint::ABSENT),
        }
    }
}

/// Why an object is followed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// A release made it, so it has the label of a chart.
    Released,
    /// A release reads it. It may have any labels, so its whole kind is watched, but only the metadata.
    Source,
}

impl Role {
    fn slot(self, id: ObjectId) -> ObjectId {
        if self == Self::Source { ObjectId(!id.0) } else { id }
    }
}

struct Slot {
    seen: CachedObject,
    version: u64,
    /// Which feed covers it, and which of that feed's lists last held it.
    feed: u32,
    list: u32,
    wakers: Vec<Subscriber>,
}

impl Slot {
    /// Takes news unless it is older than what is known: a reply and the event for one write come in any order.
    fn update(&mut self, version: u64, seen: CachedObject) -> Option<Change> {
        if version != 0 && version < self.version {
            return None;
        }
        self.version = version;
        let before = std::mem::replace(&mut self.seen, seen);
        match (before.fingerprint(), self.seen.fingerprint()) {
            _ if before == self.seen => None,
            (Some(before), Some(now)) if before != now && before != Fingerprint::ABSENT => Some(Change::Content),
            _ => Some(Change::Progress),
        }
    }

    fn announce(&mut self, version: u64, seen: CachedObject) {
        if let Some(change) = self.update(version, seen) {
            self.wakers.iter().for_each(|waker| waker.wake(change));
        }
    }
}

type Slots = Arc<Mutex<HashMap<ObjectId, Slot>>>;

pub struct ObjectCache {
    api: Api,
    scope: WatchScope,
    managed_selector: String,
    slots: Slots,
    feeds: SharedWatches<u32>,
}

impl ObjectCache {
    pub(super) fn new(api: Api, scope: WatchScope, managed_selector: String) -> Self {
        Self { api, scope, managed_selector, slots: Slots::default(), feeds: SharedWatches::default() }
    }
}

/// The objects that one release follows. Dropping it forgets them.
pub struct TrackedObjects {
    object_cache: Arc<ObjectCache>,
    waker: Subscriber,
    role: Role,
    followed: Vec<(ObjectId, Option<Arc<WatchHandle>>)>,
}

impl TrackedObjects {
    pub fn new(object_cache: Arc<ObjectCache>, waker: Subscriber, role: Role) -> Self {
        Self { object_cache, waker, role, followed: Vec::new() }
    }

    /// Keeps a place for the object, and watches its kind if `watch` is set.
    pub fn follow(&mut self, resource: &Arc<ApiResource>, namespace: &str, id: ObjectId, watch: bool) {
        let ObjectCache { api, scope, managed_selector, slots, feeds } = &*self.object_cache;
        let (role, namespace) = (self.role, scope.covering(namespace));
        let key = Digest::of([
            resource.api_version.as_str(),
            &resource.kind,
            namespace.name().unwrap_or_default(),
            if role == Role::Source { "source" } else { "" },
        ]);
        let key = key.short() as u32;
        let feed = watch.then(|| {
            feeds.get_or_start(key, || {
                let selector = if role == Role::Released { managed_selector.clone() } else { String::new() };
                let query = Query {
                    resource: resource.clone(),
                    namespaces: namespace.clone(),
                    selector,
                    metadata_only: role == Role::Source,
                };
                WatchHandle::start(
                    api.clone(),
                    query,
                    Reducer { slots: slots.clone(), resource: resource.clone(), role, feed: key, list: 0 },
                )
            })
        });
        let mut slots = lock(slots);
        let vacant =
            || Slot { seen: CachedObject::Unknown, version: 0, feed: key, list: 0, wakers: Vec::with_capacity(1) };
        let slot = slots.entry(role.slot(id)).or_insert_with(vacant);
        slot.feed = key;
        match self.followed.binary_search_by_key(&id, |(id, _)| *id) {
            Ok(at) => self.followed[at].1 = feed,
            Err(at) => {
                slot.wakers.push(self.waker.clone());
                self.followed.insert(at, (id, feed));
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(ObjectId) -> bool) {
        let mut slots = lock(&self.object_cache.slots);
        for (id, _) in self.followed.extract_if(.., |(id, _)| !keep(*id)) {
            let id = self.role.slot(id);
            if let Some(slot) = slots.get_mut(&id) {
                slot.wakers.retain(|waker| !Arc::ptr_eq(waker, &self.waker));
                if slot.wakers.is_empty() {
                    slots.remove(&id);
                }
            }
        }
        self.followed.shrink_to_fit();
    }

    pub fn feeds(&self) -> Vec<Arc<WatchHandle>> {
        self.followed.iter().filter_map(|(_, feed)| feed.clone()).collect()
    }

    /// Waits for the first list of every kind that is watched.
    pub async fn started(&self) {
        for feed in self.feeds() {
            feed.started().await;
        }
    }

    /// Whether a change to any followed object would wake the release.
    pub fn is_watching(&self) -> bool {
        self.followed.iter().all(|(_, feed)| feed.as_ref().is_some_and(|feed| feed.is_live()))
    }

    /// What was last heard of the object, with its resource version.
    pub fn last(&self, id: ObjectId) -> (CachedObject, u64) {
        lock(&self.object_cache.slots)
            .get(&self.role.slot(id))
            .map_or((CachedObject::Unknown, 0), |slot| (slot.seen.clone(), slot.version))
    }

    /// As `last`, but only where a watch keeps it true.
    pub fn current(&self, id: ObjectId) -> (CachedObject, u64) {
        let feed =
            self.followed.binary_search_by_key(&id, |(id, _)| *id).ok().and_then(|at| self.followed[at].1.as_ref());
        if feed.is_some_and(|feed| feed.is_live()) { self.last(id) } else { (CachedObject::Unknown, 0) }
    }

    /// Notes a reply of the server, so that the event for our own write is no news.
    pub fn note(&self, handle: &ObjectRef, raw: &Raw) -> Summary {
        let summary = reduce(raw, &handle.resource, self.role);
        if let Some(slot) = lock(&self.object_cache.slots).get_mut(&self.role.slot(handle.id)) {
            slot.update(raw.metadata.version(), CachedObject::Present(summary.clone()));
        }
        summary
    }

    /// Notes that the object was not found, unless there has been news since `version`.
    pub fn note_absent(&self, id: ObjectId, version: u64) {
        if let Some(slot) = lock(&self.object_cache.slots).get_mut(&self.role.slot(id))
            && slot.version == version
            && !matches!(slot.seen, CachedObject::Gone { .. })
        {
            slot.seen = CachedObject::Gone { failed: false };
        }
    }
}

impl Drop for TrackedObjects {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}

fn reduce(raw: &Raw, resource: &ApiResource, role: Role) -> Summary {
    match role {
        Role::Released => raw.summary(resource),
        Role::Source => {
            let fingerprint = Fingerprint(Digest::of([&raw.metadata.resource_version]).short());
            Summary { fingerprint, health: Default::default(), release: 0, keep: false }
        }
    }
}

struct Reducer {
    slots: Slots,
    resource: Arc<ApiResource>,
    role: Role,
    feed: u32,
    list: u32,
}

impl Reducer {
    fn with_slot(&self, object: &[u8], update: impl FnOnce(&mut Slot, &Raw)) {
        // The server has validated the metadata, and nothing else is decoded strictly.
        let Ok(raw) = Raw::parse(object) else { return };
        let mut slots = lock(&self.slots);
        // While a release moves to another version of a kind, two feeds see the object and spell it differently.
        if let Some(slot) = slots.get_mut(&self.role.slot(raw.id(&self.resource))).filter(|slot| slot.feed == self.feed)
        {
            update(slot, &raw);
        }
    }
}

impl WatchHandler for Reducer {
    fn list_started(&mut self) {
        self.list = Digest::random().short() as u32 | 1;
    }

    fn put(&mut self, object: &[u8]) {
        self.with_slot(object, |slot, raw| {
            slot.list = self.list;
            slot.announce(raw.metadata.version(), CachedObject::Present(reduce(raw, &self.resource, self.role)));
        });
    }

    fn list_finished(&mut self, version: u64) {
        let mut slots = lock(&self.slots);
        let missing = slots.values_mut().filter(|slot| slot.feed == self.feed && slot.list != self.list);
        for slot in missing.filter(|slot| matches!(slot.seen, CachedObject::Present(_))) {
            slot.announce(version, CachedObject::Unknown);
        }
    }

    /// An object that only lost its label arrives here too. The read that follows finds it.
    fn delete(&mut self, object: &[u8]) {
        self.with_slot(object, |slot, raw| {
            let failed = self.role == Role::Released && raw.has_failed(&self.resource);
            slot.announce(raw.metadata.version(), CachedObject::Gone { failed });
        });
    }

    fn state_changed(&mut self, state: &WatchState) {
        // Releases go over to timed checks. A short break is not worth telling them: the watch catches up.
        if matches!(state, WatchState::Rejected(_)) {
            let slots = lock(&self.slots);
            let wakers = slots.values().filter(|slot| slot.feed == self.feed).flat_map(|slot| &slot.wakers);
            wakers.for_each(|waker| waker.wake(Change::Progress));
        }
    }
}
