//! What is kept of each watched resource: hashes that show when it has changed. Never its spec or status.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::census::Badge;
use super::pass::Memory;
use super::queue::{Bell, Key, Name, Priority};
use super::{Kind, Operator, whereabouts};
use crate::cluster::summary::Metadata;
use crate::cluster::watcher::{WatchHandle, WatchHandler};
use crate::digest::Digest;
use crate::owner::Snapshot;
use crate::release::{Calm, Following};
use crate::sync::lock;
use crate::watches::Settings;

#[derive(Default)]
pub struct Store(Mutex<HashMap<Key, Entry>>);

struct Entry {
    facts: Facts,
    /// Which list last held it.
    list: u32,
    /// `None` while a pass has it.
    memory: Option<Box<Memory>>,
}

#[derive(Clone)]
pub struct Facts {
    pub uid: u64,
    version: u64,
    /// Covers what the resource's author asks for.
    request: u64,
    /// Covers what we write.
    answer: u64,
    pub created: i64,
    pub is_deleted: bool,
    is_ready: bool,
    pub badge: Badge,
    pub calm: Option<Calm>,
    /// The Secret that names its cluster.
    pub cluster: Option<Box<str>>,
}

pub fn uid_of(metadata: &Metadata) -> u64 {
    Digest::of([&metadata.uid]).short()
}

pub fn request_of(metadata: &Metadata) -> Digest {
    let annotations: Vec<_> = metadata.annotations.iter().filter(|(name, _)| Settings::reads(name)).collect();
    Digest::of_json(&(&metadata.uid, metadata.generation, metadata.deletion_timestamp, annotations))
}

impl Store {
    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn facts(&self, key: &Key) -> Option<Facts> {
        lock(&self.0).get(key).map(|entry| entry.facts.clone())
    }

    pub fn each(&self, mut visit: impl FnMut(&Name, &Facts)) {
        lock(&self.0).iter().for_each(|(key, entry)| visit(key, &entry.facts));
    }

    /// Lends out a resource's memory for a pass.
    pub fn check_out(&self, kind: &Kind, key: &Key) -> Option<(Facts, Box<Memory>)> {
        let mut entries = lock(&self.0);
        let entry = entries.get_mut(key)?;
        Some((entry.facts.clone(), entry.memory.take().unwrap_or_else(|| new_memory(kind, key))))
    }

    /// Takes it back. Returns whether the resource is still there.
    pub fn check_in(&self, key: &Key, uid: u64, memory: Box<Memory>) -> bool {
        let mut entries = lock(&self.0);
        entries.get_mut(key).filter(|entry| entry.facts.uid == uid).map(|entry| entry.memory = Some(memory)).is_some()
    }

    /// Starts the watches on the records of every resource that is known so far.
    pub fn watch_records(&self) -> Vec<Arc<WatchHandle>> {
        self.each_following(|following| vec![following.records.watch(&following.location.namespace)])
    }

    /// Starts the watches on the objects that those records list.
    pub fn watch_objects(&self, watch: bool) -> Vec<Arc<WatchHandle>> {
        self.each_following(|following| {
            following
                .records
                .heads()
                .iter()
                .filter_map(|head| head.note.as_ref())
                .for_each(|note| following.follow(note, watch));
            following.objects.feeds()
        })
    }

    fn each_following(&self, mut start: impl FnMut(&mut Following) -> Vec<Arc<WatchHandle>>) -> Vec<Arc<WatchHandle>> {
        let (mut entries, mut feeds) = (lock(&self.0), HashMap::new());
        for following in entries.values_mut().filter_map(|entry| entry.memory.as_mut()?.following.as_mut()) {
            feeds.extend(start(following).into_iter().map(|feed| (Arc::as_ptr(&feed), feed)));
        }
        feeds.into_values().collect()
    }
}

fn new_memory(kind: &Kind, key: &Key) -> Box<Memory> {
    Box::new(Memory::new(Arc::new(Bell { queue: kind.queue.clone(), key: key.clone() })))
}

/// Where news of a resource came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    FirstList(u32),
    Watch(u32),
    /// The reply to a write of ours, which makes the event for that write no news.
    Reply,
}

pub fn take_in(operator: &Operator, kind: &Kind, body: &[u8], origin: Origin) {
    // The server has validated the metadata, and nothing else is decoded strictly.
    let Ok(resource) = Snapshot::parse(body) else { return };
    let metadata = &resource.metadata;
    let name = Name { namespace: metadata.namespace.as_str().into(), name: metadata.name.as_str().into() };
    let mut entries = lock(&kind.store.0);
    let (key, before) = match entries.get_key_value(&name) {
        Some((key, entry)) => (key.clone(), Some(entry.facts.clone())),
        None if origin == Origin::Reply => return,
        None => (Arc::new(name), None),
    };
    let list = match origin {
        Origin::FirstList(list) | Origin::Watch(list) => Some(list),
        Origin::Reply => None,
    };
    if let Some(entry) = entries.get_mut(&key) {
        entry.list = list.unwrap_or(entry.list);
        if (1..=entry.facts.version).contains(&metadata.version()) {
            return;
        }
    }

    let settings = Settings::new(&kind.fleet.watch, &metadata.namespace, &metadata.name, &metadata.annotations);
    let wanted = whereabouts::wanted(operator, &settings);
    let location = resource.pinned().unwrap_or_else(|| wanted.clone());
    let facts = Facts {
        uid: uid_of(metadata),
        version: metadata.version(),
        request: request_of(metadata).short(),
        answer: Digest::of_json(&(&resource.status, &metadata.finalizers)).short(),
        created: metadata.creation_timestamp.map_or(0, jiff::Timestamp::as_second),
        is_deleted: resource.is_deleted(),
        is_ready: resource.is_ready(),
        badge: Badge::of(&resource),
        calm: Calm::of(&kind.fleet, &resource, &settings, &wanted),
        cluster: location.cluster.as_deref().map(Into::into),
    };
    let priority = match &before {
        None if matches!(origin, Origin::FirstList(_)) && !resource.is_deleted() => Some(Priority::Backlog),
        None => Some(Priority::Progress),
        Some(before) if before.request != facts.request => Some(Priority::Edit),
        Some(before) => (before.answer != facts.answer && origin != Origin::Reply).then_some(Priority::Progress),
    };
    if before.as_ref().is_none_or(|before| {
        (before.request, before.badge, before.is_ready) != (facts.request, facts.badge, facts.is_ready)
    }) {
        operator.dependents.wake(kind.owner_id(&key));
    }
    match entries.get_mut(&key).filter(|entry| entry.facts.uid == facts.uid) {
        Some(entry) => entry.facts = facts,
        None => {
            let mut memory = new_memory(kind, &key);
            if matches!(origin, Origin::FirstList(_)) && location.cluster.is_none() {
                memory.following = Some(Following::new(operator.home.clone(), location, memory.waker.clone()));
            }
            kind.fleet.rollout.leave(kind.owner_id(&key));
            if resource.status.release.as_ref().is_some_and(|ledger| ledger.rollout == Some(kind.fleet.watch.digest)) {
                kind.fleet.rollout.restore(kind.owner_id(&key));
            }
            entries.insert(key.clone(), Entry { facts, list: list.unwrap_or_default(), memory: Some(memory) });
        }
    }
    priority.into_iter().for_each(|priority| kind.queue.add(&key, priority));
}

pub struct Reducer {
    operator: Arc<Operator>,
    kind: Arc<Kind>,
    /// Empty for all.
    namespace: String,
    list: u32,
    has_listed: bool,
}

impl Reducer {
    pub fn new(operator: Arc<Operator>, kind: Arc<Kind>, namespace: &str) -> Self {
        Self { operator, kind, namespace: namespace.into(), list: 0, has_listed: false }
    }

    /// A resource that has only left the selector arrives here too. It keeps its release and its finalizer.
    fn forget(&self, key: &Key) {
        let owner = self.kind.owner_id(key);
        self.kind.fleet.rollout.leave(owner);
        self.operator.dependents.wake(owner);
    }
}

impl WatchHandler for Reducer {
    const WHEN_REJECTED: &str = "Cannot watch a kind of watches.yaml; waiting until that is allowed";

    fn list_started(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    fn put(&mut self, object: &[u8]) {
        let origin = if self.has_listed { Origin::Watch(self.list) } else { Origin::FirstList(self.list) };
        take_in(&self.operator, &self.kind, object, origin);
    }

    fn list_finished(&mut self, _: u64) {
        self.has_listed = true;
        let is_gone = |key: &Key, entry: &mut Entry| {
            entry.list != self.list && (self.namespace.is_empty() || *key.namespace == self.namespace)
        };
        let gone: Vec<_> = lock(&self.kind.store.0).extract_if(is_gone).collect();
        gone.iter().for_each(|(key, _)| self.forget(key));
    }

    fn delete(&mut self, object: &[u8]) {
        let Ok(metadata) = Metadata::of(object) else { return };
        let name = Name { namespace: metadata.namespace.into(), name: metadata.name.into() };
        let gone = lock(&self.kind.store.0).remove_entry(&name);
        gone.iter().for_each(|(key, _)| self.forget(key));
    }
}
