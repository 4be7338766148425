//! Remembers which resources wait for which through `depends-on`, so that they are queued when that one changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::cluster::object_cache::{Change, OnChange, Subscriber};
use crate::digest::Digest;
use crate::sync::lock;

/// The subscribers that wait for each resource, by its owner id.
#[derive(Default)]
pub struct Dependents(Mutex<HashMap<Digest, Vec<Weak<dyn OnChange>>>>);

impl Dependents {
    /// `subscriber` is told of the next change to `dependency`, and only of that one.
    pub fn subscribe(&self, dependency: Digest, subscriber: &Subscriber) {
        let subscriber = Arc::downgrade(subscriber);
        let mut table = lock(&self.0);
        // Entries of deleted resources are removed before the table would grow.
        if table.len() == table.capacity() {
            table.retain(|_, waiting| waiting.iter().any(|other| other.strong_count() > 0));
        }
        let waiting = table.entry(dependency).or_default();
        waiting.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&subscriber));
        waiting.push(subscriber);
    }

    pub fn unsubscribe(&self, dependency: Digest, subscriber: &Subscriber) {
        let mut table = lock(&self.0);
        let Some(waiting) = table.get_mut(&dependency) else { return };
        waiting.retain(|other| !other.ptr_eq(&Arc::downgrade(subscriber)));
        if waiting.is_empty() {
            table.remove(&dependency);
        }
    }

    pub fn notify(&self, changed: Digest) {
        let waiting = lock(&self.0).remove(&changed).unwrap_or_default();
        for subscriber in waiting.iter().filter_map(Weak::upgrade) {
            subscriber.on_change(Change::Progress);
        }
    }
}
