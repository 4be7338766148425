//! What is kept in memory for each watched custom resource: a summary, and its state. Never its spec or its status.

use std::collections::HashMap;
use std::sync::Mutex;

use super::queue::{Key, ResourceKey};
use super::state::ResourceState;
use super::summary::ResourceSummary;
use crate::cluster::Namespaces;
use crate::release::ReleaseCache;
use crate::sync::lock;

#[derive(Default)]
pub struct Store(Mutex<HashMap<Key, Entry>>);

struct Entry {
    summary: ResourceSummary,
    /// The number of the last list that had the resource.
    list: u32,
    /// Whether a list has begun since the resource's last reconcile did.
    has_list_overtaken: bool,
    /// `None` while a reconcile has it.
    state: Option<Box<ResourceState>>,
}

impl Store {
    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }

    /// The shared key of the resource, and its summary.
    pub fn get(&self, key: &ResourceKey) -> Option<(Key, ResourceSummary)> {
        lock(&self.0).get_key_value(key).map(|(key, entry)| (key.clone(), entry.summary.clone()))
    }

    /// Whether the store has this version of the resource, or a later one.
    pub fn has_seen(&self, key: &ResourceKey, resource_version: u64) -> bool {
        lock(&self.0).get(key).is_some_and(|entry| (1..=entry.summary.resource_version).contains(&resource_version))
    }

    pub fn keys(&self) -> Vec<Key> {
        lock(&self.0).keys().cloned().collect()
    }

    pub fn for_each(&self, mut visit: impl FnMut(&ResourceKey, &ResourceSummary)) {
        for (key, entry) in lock(&self.0).iter() {
            visit(key, &entry.summary);
        }
    }

    pub fn for_each_release_cache(&self, visit: impl FnMut(&mut ReleaseCache)) {
        lock(&self.0).values_mut().filter_map(|entry| entry.state.as_mut()?.release.as_mut()).for_each(visit);
    }

    /// Adds a resource, in place of any earlier one of the same name.
    pub fn insert(&self, key: Key, summary: ResourceSummary, state: ResourceState) {
        lock(&self.0).insert(key, Entry { summary, list: 0, has_list_overtaken: false, state: Some(Box::new(state)) });
    }

    pub fn update(&self, key: &ResourceKey, summary: ResourceSummary) {
        if let Some(entry) = lock(&self.0).get_mut(key) {
            entry.summary = summary;
        }
    }

    /// Makes the list that begins now count for the resources in `namespaces`, whatever its resource versions are. After
    /// an etcd restore they are lower, and a resource can have its finalizer back.
    pub fn begin_list(&self, namespaces: &Namespaces) {
        for (_, entry) in lock(&self.0).iter_mut().filter(|(key, _)| namespaces.contains(&key.namespace)) {
            entry.summary.resource_version = 0;
            entry.has_list_overtaken = true;
            if let Some(state) = &mut entry.state {
                state.is_finalized = false;
            }
        }
    }

    /// Whether the running reconcile's replies may be cached. One that began before the last list may hold a version
    /// from before an etcd restore, which would hide every later event.
    pub fn accepts_reply(&self, key: &ResourceKey) -> bool {
        lock(&self.0).get(key).is_some_and(|entry| !entry.has_list_overtaken)
    }

    pub fn mark_listed(&self, key: &ResourceKey, list: u32) {
        if let Some(entry) = lock(&self.0).get_mut(key) {
            entry.list = list;
        }
    }

    /// Returns whether the resource was there.
    pub fn remove(&self, key: &ResourceKey) -> bool {
        lock(&self.0).remove(key).is_some()
    }

    /// Removes the resources in `namespaces` that the list with this number did not have, and returns their keys.
    pub fn remove_unlisted(&self, namespaces: &Namespaces, list: u32) -> Vec<Key> {
        let is_gone = |key: &Key, entry: &mut Entry| entry.list != list && namespaces.contains(&key.namespace);
        lock(&self.0).extract_if(is_gone).map(|(key, _)| key).collect()
    }

    /// Takes a resource's state out for a reconcile. The queue never runs two reconciles of one resource at once.
    pub fn take_state(&self, key: &ResourceKey) -> Option<(ResourceSummary, Box<ResourceState>)> {
        let mut entries = lock(&self.0);
        let entry = entries.get_mut(key)?;
        let state = entry.state.take()?;
        entry.has_list_overtaken = false;
        Some((entry.summary.clone(), state))
    }

    /// Puts the state back. Returns false if the resource was deleted or replaced meanwhile.
    pub fn put_state(&self, key: &ResourceKey, uid_hash: u64, state: Box<ResourceState>) -> bool {
        match lock(&self.0).get_mut(key) {
            Some(entry) if entry.summary.uid_hash == uid_hash => {
                entry.state = Some(state);
                true
            }
            _ => false,
        }
    }
}
