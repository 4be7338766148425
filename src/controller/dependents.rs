//! Remembers which resources wait for which through `depends-on`, so that they are queued when that one changes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use crate::cluster::ObjectId;
use crate::cluster::object_cache::{Change, OnChange, Subscriber};
use crate::digest::Digest;
use crate::sync::lock;

#[derive(Default)]
pub struct Dependents(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By the owner id of the dependency, and the id of the resource that waits for it.
    waiting: BTreeMap<(Digest, ObjectId), Weak<dyn OnChange>>,
    /// The entries of deleted resources are removed when the table has grown to this size.
    clean_at: usize,
}

impl Dependents {
    /// `subscriber`, which is that of `dependent`, is told of the next change to `dependency`, and only of that one.
    pub fn subscribe(&self, dependency: Digest, dependent: ObjectId, subscriber: &Subscriber) {
        let mut table = lock(&self.0);
        if table.waiting.len() >= table.clean_at {
            table.waiting.retain(|_, subscriber| subscriber.strong_count() > 0);
            table.clean_at = 2 * table.waiting.len();
        }
        table.waiting.insert((dependency, dependent), Arc::downgrade(subscriber));
    }

    pub fn unsubscribe(&self, dependency: Digest, dependent: ObjectId) {
        lock(&self.0).waiting.remove(&(dependency, dependent));
    }

    pub fn notify(&self, changed: Digest) {
        let its_dependents = (changed, ObjectId(0))..=(changed, ObjectId(u64::MAX));
        let waiting: Vec<_> = lock(&self.0).waiting.extract_if(its_dependents, |_, _| true).collect();
        for subscriber in waiting.iter().filter_map(|(_, subscriber)| subscriber.upgrade()) {
            subscriber.on_change(Change::Progress);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    impl OnChange for AtomicUsize {
        fn on_change(&self, _: Change) {
            self.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_dependent_is_told_once_and_deleted_ones_do_not_pile_up() {
        let dependents = Dependents::default();
        let [database, other] = ["database", "other"].map(|name| Digest::of([name]));
        let told = Arc::new(AtomicUsize::new(0));
        let subscriber: Subscriber = told.clone();
        for dependency in [database, database, other] {
            dependents.subscribe(dependency, ObjectId(0), &subscriber);
        }
        for deleted in 1..1000 {
            dependents.subscribe(database, ObjectId(deleted), &(Arc::new(()) as Subscriber));
        }
        assert!(lock(&dependents.0).waiting.len() <= 4);

        dependents.notify(database);
        dependents.notify(database);
        assert_eq!(told.load(Ordering::Relaxed), 1);
        dependents.unsubscribe(other, ObjectId(0));
        assert!(lock(&dependents.0).waiting.is_empty());
    }
}
