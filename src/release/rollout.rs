//! `maxConcurrentUpgrades`: limits how many releases move to a new chart or watches.yaml at once.
//!
//! A release takes a slot before its upgrade, and holds it until it is Ready. Releases are known by their owner ids.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::plan::RolloutSlot;
use crate::cluster::ObjectRef;
use crate::cluster::object_cache::{Change, Subscriber};
use crate::digest::Digest;
use crate::storage::owner_id_of;
use crate::sync::lock;

/// How many holders a waiting release names.
const MAX_NAMED: usize = 3;
/// The statuses of waiting releases are rewritten only once the holders have stayed the same for this long.
const MIN_ANNOUNCE_DELAY: Duration = Duration::from_secs(5);
/// The delay grows with the queue, so that a slow rollout does not keep rewriting thousands of statuses.
const ANNOUNCE_DELAY_PER_RELEASE: Duration = Duration::from_millis(100);

pub struct Rollout {
    limit: Option<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the name of its custom resource.
    holders: BTreeMap<Digest, String>,
    queue: Queue,
    /// When the holders changed, if the queued releases have not been told of that.
    changed_at: Option<Instant>,
    dequeued: u64,
}

/// What the metrics show of a rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RolloutCounts {
    /// The releases that hold a slot.
    pub upgrading: u64,
    pub queued: u64,
    /// How often a queued release has been given a slot. A rollout has stalled while this stays the same.
    pub dequeued: u64,
}

struct Queued {
    owner: Digest,
    name: String,
    subscriber: Subscriber,
}

/// The waiting releases in the order of their arrival. Each reconcile looks for its release here, so that takes no search.
#[derive(Default)]
struct Queue {
    by_position: BTreeMap<u64, Queued>,
    positions: BTreeMap<Digest, u64>,
}

impl Queue {
    fn contains(&self, owner: Digest) -> bool {
        self.positions.contains_key(&owner)
    }

    fn push(&mut self, queued: Queued) {
        let position = self.by_position.last_key_value().map_or(0, |(last, _)| last + 1);
        self.positions.insert(queued.owner, position);
        self.by_position.insert(position, queued);
    }

    fn remove(&mut self, owner: Digest) {
        if let Some(position) = self.positions.remove(&owner) {
            self.by_position.remove(&position);
        }
    }

    fn pop(&mut self) -> Option<Queued> {
        let (_, first) = self.by_position.pop_first()?;
        self.positions.remove(&first.owner);
        Some(first)
    }
}

impl State {
    fn place_in_queue(&self, limit: usize) -> RolloutSlot {
        let mut names: Vec<&str> = self.holders.values().take(MAX_NAMED).map(String::as_str).collect();
        if self.holders.len() > MAX_NAMED {
            names.push("others");
        }
        RolloutSlot::Queued { limit, holders: names.join(", ") }
    }
}

impl Rollout {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, state: Mutex::default() }
    }

    /// Takes a slot for a custom resource, or joins the queue for one. `subscriber` is told when a queued release is given
    /// its slot. Without a limit there are no slots.
    pub fn acquire(&self, resource: &ObjectRef, subscriber: &Subscriber) -> RolloutSlot {
        let Some(limit) = self.limit else { return RolloutSlot::None };
        let owner = owner_id_of(resource);
        let mut state = lock(&self.state);
        if state.holders.len() < limit || state.holders.contains_key(&owner) {
            state.holders.insert(owner, resource.to_string());
            return RolloutSlot::Held;
        }
        if !state.queue.contains(owner) {
            state.queue.push(Queued { owner, name: resource.to_string(), subscriber: subscriber.clone() });
        }
        state.place_in_queue(limit)
    }

    /// `Some` if the release is in the queue.
    pub fn queued(&self, owner: Digest) -> Option<RolloutSlot> {
        let limit = self.limit?;
        let state = lock(&self.state);
        state.queue.contains(owner).then(|| state.place_in_queue(limit))
    }

    /// Counts a slot that the release took before the operator restarted.
    pub fn restore(&self, resource: &ObjectRef) {
        if self.limit.is_some() {
            lock(&self.state).holders.insert(owner_id_of(resource), resource.to_string());
        }
    }

    /// Gives up the release's slot, or its position in the queue.
    pub fn leave(&self, owner: Digest) {
        let Some(limit) = self.limit else { return };
        let mut state = lock(&self.state);
        state.queue.remove(owner);
        if state.holders.remove(&owner).is_some() {
            state.changed_at = Some(Instant::now());
        }
        while state.holders.len() < limit
            && let Some(next) = state.queue.pop()
        {
            state.holders.insert(next.owner, next.name);
            state.dequeued += 1;
            next.subscriber.on_change(Change::Progress);
        }
    }

    /// `None` if there is no limit.
    pub fn counts(&self) -> Option<RolloutCounts> {
        self.limit?;
        let state = lock(&self.state);
        Some(RolloutCounts {
            upgrading: state.holders.len() as u64,
            queued: state.queue.positions.len() as u64,
            dequeued: state.dequeued,
        })
    }

    /// Has the queued releases name the current holders, once the rollout has stopped moving. A holder calls this, and is
    /// told when to call again.
    pub fn announce_holders(&self) -> Option<Instant> {
        let mut state = lock(&self.state);
        let waiting = u32::try_from(state.queue.positions.len()).unwrap_or(u32::MAX);
        let delay = ANNOUNCE_DELAY_PER_RELEASE.saturating_mul(waiting);
        let due = state.changed_at? + delay.max(MIN_ANNOUNCE_DELAY);
        if Instant::now() < due {
            return Some(due);
        }
        state.changed_at = None;
        for queued in state.queue.by_position.values() {
            queued.subscriber.on_change(Change::Cluster);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::object_cache::OnChange;
    use crate::testing::object_ref;

    struct Logger(&'static str, Arc<Mutex<Vec<&'static str>>>);

    impl OnChange for Logger {
        fn on_change(&self, _: Change) {
            lock(&self.1).push(self.0);
        }
    }

    fn app(name: &str) -> ObjectRef {
        object_ref("example.com/v1", "App", "shop", name)
    }

    #[tokio::test(start_paused = true)]
    async fn slots_go_to_queued_releases_in_order() {
        let rollout = Rollout::new(Some(2));
        let notified = Arc::new(Mutex::default());
        let gets_slot = |name| {
            let subscriber: Subscriber = Arc::new(Logger(name, notified.clone()));
            matches!(rollout.acquire(&app(name), &subscriber), RolloutSlot::Held)
        };
        rollout.restore(&app("before-the-restart"));
        assert_eq!(["a", "b", "c", "b", "d", "a"].map(gets_slot), [true, false, false, false, false, true]);
        assert_eq!(rollout.counts(), Some(RolloutCounts { upgrading: 2, queued: 3, dequeued: 0 }));

        for name in ["c", "a", "before-the-restart"] {
            rollout.leave(owner_id_of(&app(name)));
        }
        assert_eq!(*lock(&notified), ["b", "d"]);
        assert_eq!(["b", "d", "c"].map(gets_slot), [true, true, false]);
        assert_eq!(rollout.counts(), Some(RolloutCounts { upgrading: 2, queued: 1, dequeued: 2 }));
    }

    #[tokio::test(start_paused = true)]
    async fn queued_releases_learn_of_a_new_holder_once_and_only_if_it_stays() {
        let rollout = Rollout::new(Some(1));
        let notified = Arc::new(Mutex::default());
        for name in ["a", "b", "c"] {
            rollout.acquire(&app(name), &(Arc::new(Logger(name, notified.clone())) as Subscriber));
        }
        rollout.leave(owner_id_of(&app("a")));
        tokio::time::sleep_until(rollout.announce_holders().unwrap()).await;
        assert_eq!(*lock(&notified), ["b"]);
        assert_eq!([rollout.announce_holders(), rollout.announce_holders()], [None, None]);
        assert_eq!(*lock(&notified), ["b", "c"]);
        let slot = rollout.queued(owner_id_of(&app("c")));
        assert!(matches!(slot, Some(RolloutSlot::Queued { holders, .. }) if holders == "App shop/b"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_queue_is_served_in_order_and_leaves_nothing_behind() {
        let rollout = Rollout::new(Some(1));
        let apps: Vec<ObjectRef> = (0..10_000).map(|n| app(&n.to_string())).collect();
        let subscriber: Subscriber = Arc::new(());
        for app in &apps {
            rollout.acquire(app, &subscriber);
        }
        for pair in apps.chunks(2) {
            assert!(matches!(rollout.acquire(&pair[0], &subscriber), RolloutSlot::Held));
            assert!(rollout.queued(owner_id_of(&pair[1])).is_some());
            rollout.leave(owner_id_of(&pair[1]));
            rollout.leave(owner_id_of(&pair[0]));
        }
        let state = lock(&rollout.state);
        assert_eq!([state.holders.len(), state.queue.positions.len(), state.queue.by_position.len()], [0, 0, 0]);
    }
}
