//! `maxConcurrentUpgrades`: limits how many releases move to a new chart or watches.yaml at once.
//!
//! A release takes a slot before its upgrade, and holds it until it is Ready. Releases are known by their owner ids.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use super::plan::RolloutSlot;
use crate::cluster::object_cache::{Change, Subscriber};
use crate::digest::Digest;
use crate::sync::lock;

pub struct Rollout {
    limit: Option<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    holders: HashSet<Digest>,
    queue: VecDeque<(Digest, Subscriber)>,
}

impl State {
    fn is_queued(&self, owner: Digest) -> bool {
        self.queue.iter().any(|(queued, _)| *queued == owner)
    }
}

impl Rollout {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, state: Mutex::default() }
    }

    /// Takes a slot, or joins the queue for one. `subscriber` is told when a queued release is given its slot.
    /// Without a limit there are no slots.
    pub fn acquire(&self, owner: Digest, subscriber: &Subscriber) -> RolloutSlot {
        let Some(limit) = self.limit else { return RolloutSlot::None };
        let mut state = lock(&self.state);
        if state.holders.len() < limit || state.holders.contains(&owner) {
            state.holders.insert(owner);
            return RolloutSlot::Held;
        }
        if !state.is_queued(owner) {
            state.queue.push_back((owner, subscriber.clone()));
        }
        RolloutSlot::Queued { limit }
    }

    /// `Some` if the release is in the queue.
    pub fn queued(&self, owner: Digest) -> Option<RolloutSlot> {
        let limit = self.limit?;
        lock(&self.state).is_queued(owner).then_some(RolloutSlot::Queued { limit })
    }

    /// Counts a slot that the release took before the operator restarted.
    pub fn restore(&self, owner: Digest) {
        lock(&self.state).holders.insert(owner);
    }

    /// Gives up the release's slot, or its position in the queue.
    pub fn leave(&self, owner: Digest) {
        let Some(limit) = self.limit else { return };
        let mut state = lock(&self.state);
        state.queue.retain(|(queued, _)| *queued != owner);
        state.holders.remove(&owner);
        while state.holders.len() < limit
            && let Some((next, subscriber)) = state.queue.pop_front()
        {
            state.holders.insert(next);
            subscriber.on_change(Change::Progress);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::object_cache::OnChange;

    struct Logger(&'static str, Arc<Mutex<Vec<&'static str>>>);

    impl OnChange for Logger {
        fn on_change(&self, _: Change) {
            lock(&self.1).push(self.0);
        }
    }

    #[test]
    fn slots_go_to_queued_releases_in_order() {
        let rollout = Rollout::new(Some(2));
        let notified = Arc::new(Mutex::default());
        let gets_slot = |name| {
            let subscriber: Subscriber = Arc::new(Logger(name, notified.clone()));
            matches!(rollout.acquire(Digest::of([name]), &subscriber), RolloutSlot::Held)
        };
        rollout.restore(Digest::of(["before the restart"]));
        assert_eq!(["a", "b", "c", "b", "d", "a"].map(gets_slot), [true, false, false, false, false, true]);

        for name in ["c", "a", "before the restart"] {
            rollout.leave(Digest::of([name]));
        }
        assert_eq!(*lock(&notified), ["b", "d"]);
        assert_eq!(["b", "d", "c"].map(gets_slot), [true, true, false]);
    }
}
