//! Remembers which resources wait for which through `depends-on`, so that they are queued when that one changes.

use std::collections::{BTreeMap, BTreeSet};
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
    /// The keys of `waiting`, the other way round.
    by_dependent: BTreeSet<(ObjectId, Digest)>,
    /// The entries of deleted resources are removed when the table has grown to this size.
    clean_at: usize,
}

impl Dependents {
    /// `subscriber`, which is that of `dependent`, is told of the next change to `dependency`, and only of that one.
    pub fn subscribe(&self, dependency: Digest, dependent: ObjectId, subscriber: &Subscriber) {
        let Table { waiting, by_dependent, clean_at } = &mut *lock(&self.0);
        if waiting.len() >= *clean_at {
            waiting.retain(|_, subscriber| subscriber.strong_count() > 0);
            by_dependent.retain(|&(dependent, dependency)| waiting.contains_key(&(dependency, dependent)));
            *clean_at = 2 * waiting.len();
        }
        waiting.insert((dependency, dependent), Arc::downgrade(subscriber));
        by_dependent.insert((dependent, dependency));
    }

    pub fn unsubscribe(&self, dependency: Digest, dependent: ObjectId) {
        lock(&self.0).remove(dependency, dependent);
    }

    /// Without this, each edit of `depends-on` would leave entries for names that may never exist.
    pub fn unsubscribe_from_all(&self, dependent: ObjectId) {
        let mut table = lock(&self.0);
        let own = table.by_dependent.range((dependent, Digest::default())..).take_while(|(id, _)| *id == dependent);
        for (_, dependency) in own.copied().collect::<Vec<_>>() {
            table.remove(dependency, dependent);
        }
    }

    pub fn notify(&self, changed: Digest) {
        for subscriber in self.take_subscribers(changed) {
            subscriber.on_change(Change::Progress);
        }
    }

    fn take_subscribers(&self, dependency: Digest) -> Vec<Subscriber> {
        let mut table = lock(&self.0);
        let entries = table.waiting.range((dependency, ObjectId(0))..=(dependency, ObjectId(u64::MAX)));
        let dependents: Vec<ObjectId> = entries.map(|((_, dependent), _)| *dependent).collect();
        dependents.into_iter().filter_map(|dependent| table.remove(dependency, dependent)?.upgrade()).collect()
    }
}

impl Table {
    fn remove(&mut self, dependency: Digest, dependent: ObjectId) -> Option<Weak<dyn OnChange>> {
        self.by_dependent.remove(&(dependent, dependency));
        self.waiting.remove(&(dependency, dependent))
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
        let table = lock(&dependents.0);
        assert_eq!([table.waiting.len(), table.by_dependent.len()], [0, 0]);
    }

    #[test]
    fn a_dependent_that_unsubscribes_from_all_leaves_only_the_entries_of_others() {
        let dependents = Dependents::default();
        let subscriber: Subscriber = Arc::new(());
        for dependent in [1, 2, 3].map(ObjectId) {
            for name in ["database", "cache"] {
                dependents.subscribe(Digest::of([name]), dependent, &subscriber);
            }
        }
        dependents.unsubscribe_from_all(ObjectId(2));
        let table = lock(&dependents.0);
        assert_eq!(table.waiting.keys().map(|(_, dependent)| dependent.0).collect::<Vec<_>>(), [1, 3, 1, 3]);
        assert_eq!(table.by_dependent.len(), 4);
    }
}
