//! Keeps a controller's store in step with the watch on its custom resources, and queues those that need a reconcile.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::manager::{Controller, Manager};
use super::queue::{Enqueuer, Key, ResourceKey};
use super::state::ResourceState;
use super::summary::{Origin, ResourceSummary};
use crate::cluster::Namespaces;
use crate::cluster::summary::Metadata;
use crate::cluster::watcher::WatchHandler;
use crate::release::ReleaseCache;
use crate::resource::{RawResource, Snapshot};
use crate::storage::Location;
use crate::watches::Settings;

pub struct ResourceHandler {
    manager: Arc<Manager>,
    controller: Arc<Controller>,
    namespaces: Namespaces,
    /// Counts the lists.
    list: u32,
    origin: Origin,
}

impl ResourceHandler {
    pub fn new(manager: Arc<Manager>, controller: Arc<Controller>, namespaces: Namespaces) -> Self {
        Self { manager, controller, namespaces, list: 0, origin: Origin::FirstList }
    }
}

impl WatchHandler for ResourceHandler {
    const WHEN_REJECTED: &str = "Cannot watch a kind of watches.yaml; waiting until that is allowed";

    fn list_started(&mut self) {
        self.list = self.list.wrapping_add(1);
        self.controller.store.begin_list(&self.namespaces);
    }

    fn put(&mut self, object: &[u8]) {
        // Parsing cannot fail for a real resource: the server has validated the metadata, and the rest is read leniently.
        let Ok(resource) = serde_json::from_slice::<RawResource>(object) else { return };
        let key = ResourceKey::new(&resource.metadata.namespace, &resource.metadata.name);
        if !self.controller.store.has_seen(&key, resource.metadata.version()) {
            on_new_version(&self.manager, &self.controller, &resource.into(), self.origin);
        }
        self.controller.store.mark_listed(&key, self.list);
    }

    fn list_finished(&mut self, _: u64) {
        self.origin = Origin::Watch;
        for key in self.controller.store.remove_unlisted(&self.namespaces, self.list) {
            on_removed(&self.manager, &self.controller, &key);
        }
    }

    fn delete(&mut self, object: &[u8]) {
        let Ok(metadata) = Metadata::of(object) else { return };
        remove(&self.manager, &self.controller, &ResourceKey::new(&metadata.namespace, &metadata.name));
    }
}

/// Caches the reply to our own write, so that its watch event does not queue the resource again.
pub fn on_reply(manager: &Manager, controller: &Controller, reply: &Snapshot) {
    let key = ResourceKey::new(&reply.metadata.namespace, &reply.metadata.name);
    if controller.store.accepts_reply(&key) && !controller.store.has_seen(&key, reply.metadata.version()) {
        on_new_version(manager, controller, reply, Origin::Reply);
    }
}

/// The store is locked once for each step. No event can come between them, because watches and reconciles share a thread.
fn on_new_version(manager: &Manager, controller: &Controller, resource: &Snapshot, origin: Origin) {
    let metadata = &resource.metadata;
    let key = ResourceKey::new(&metadata.namespace, &metadata.name);
    let (key, before) = match controller.store.get(&key) {
        Some((key, before)) => (key, Some(before)),
        None => (Arc::new(key), None),
    };
    if manager.is_served_earlier(controller, &metadata.labels) {
        return remove(manager, controller, &key);
    }
    if before.is_none() {
        take_from_other_watches(manager, controller, &key, metadata.version());
    }

    let settings = Settings::new(controller.watch(), &metadata.namespace, &metadata.name, &metadata.annotations);
    let wanted = manager.wanted_location(&settings);
    let summary = ResourceSummary::new(controller.watch(), resource, &settings, &wanted);
    let priority = summary.priority(before.as_ref(), origin);
    // Even a version with the cached content counts: a dependent may have read one in between that the store never saw.
    manager.dependents.notify(controller.owner_id(&key));
    if before.is_some_and(|before| before.uid_hash == summary.uid_hash) {
        controller.store.update(&key, summary);
    } else {
        let location = resource.installed_location().unwrap_or(wanted);
        controller.store.insert(key.clone(), summary, new_state(manager, controller, &key, location, origin));
        controller.leave_rollout(&key);
        if resource.status.rollout_slot() == Some(controller.watch().digest) {
            controller.releases.rollout.restore(&controller.reference(&key));
        }
    }
    if let Some(priority) = priority {
        controller.queue.add(&key, priority);
    }
}

/// A resource whose labels have changed leaves its old watch at once, in case that watch is slow or broken.
fn take_from_other_watches(manager: &Manager, controller: &Controller, key: &ResourceKey, resource_version: u64) {
    for other in manager.controllers_of_kind(controller) {
        if other.store.get(key).is_some_and(|(_, summary)| summary.resource_version < resource_version) {
            remove(manager, other, key);
        }
    }
}

fn remove(manager: &Manager, controller: &Controller, key: &ResourceKey) {
    if controller.store.remove(key) {
        on_removed(manager, controller, key);
    }
}

/// This is also called for a resource that only stopped matching the selector. It keeps its release and finalizer.
fn on_removed(manager: &Manager, controller: &Controller, key: &ResourceKey) {
    controller.leave_rollout(key);
    controller.queue.forget(key);
    manager.dependents.notify(controller.owner_id(key));
}

fn new_state(
    manager: &Manager,
    controller: &Controller,
    key: &Key,
    location: Location,
    origin: Origin,
) -> ResourceState {
    let mut state = ResourceState::new(Arc::new(Enqueuer { queue: controller.queue.clone(), key: key.clone() }));
    // At start-up every release subscribes before the records are listed, so that one list serves them all.
    if origin == Origin::FirstList && location.cluster.is_none() {
        state.release =
            Some(ReleaseCache::new(controller.watch(), manager.local.clone(), location, state.subscriber.clone()));
    }
    state
}
