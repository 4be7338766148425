//! `maxConcurrentUpgrades`: limits how many releases move to a new chart or watches.yaml at once.
//!
//! A release takes a slot before its upgrade, and holds it until it is Ready. Releases are known by their owner ids.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::plan::RolloutSlot;
use crate::cluster::ObjectRef;
use crate::cluster::object_cache::{Change, Subscriber};
use crate::digest::Digest;
use crate::storage;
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
    queue: VecDeque<Queued>,
    /// When the holders changed, if the queued releases have not been told of that.
    changed_at: Option<Instant>,
}

struct Queued {
    owner: Digest,
    name: String,
    subscriber: Subscriber,
}

impl State {
    fn is_queued(&self, owner: Digest) -> bool {
        self.queue.iter().any(|queued| queued.owner == owner)
    }

    fn place_in_queue(&self, limit: usize) -> RolloutSlot {
        let mut names: Vec<&str> = self.holders.values().take(MAX_NAMED).map(String::as_str).collect();
        if self.holders.len() > MAX_NAMED {
            names.push("others");
        }
        RolloutSlot::Queued { limit, holders: names.join(", ") }
    }
}

fn owner_id(resource: &ObjectRef) -> Digest {
    storage::owner_id(resource.resource.group(), &resource.resource.kind, &resource.namespace, &resource.name)
}

impl Rollout {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, state: Mutex::default() }
    }

    /// Takes a slot for a custom resource, or joins the queue for one. `subscriber` is told when a queued release is given
    /// its slot. Without a limit there are no slots.
    pub fn acquire(&self, resource: &ObjectRef, subscriber: &Subscriber) -> RolloutSlot {
        let Some(limit) = self.limit else { return RolloutSlot::None };
        let owner = owner_id(resource);
        let mut state = lock(&self.state);
        if state.holders.len() < limit || state.holders.contains_key(&owner) {
            state.holders.insert(owner, resource.to_string());
            return RolloutSlot::Held;
        }
        if !state.is_queued(owner) {
            state.queue.push_back(Queued { owner, name: resource.to_string(), subscriber: subscriber.clone() });
        }
        state.place_in_queue(limit)
    }

    /// `Some` if the release is in the queue.
    pub fn queued(&self, owner: Digest) -> Option<RolloutSlot> {
        let limit = self.limit?;
        let state = lock(&self.state);
        state.is_queued(owner).then(|| state.place_in_queue(limit))
    }

    /// Counts a slot that the release took before the operator restarted.
    pub fn restore(&self, resource: &ObjectRef) {
        lock(&self.state).holders.insert(owner_id(resource), resource.to_string());
    }

    /// Gives up the release's slot, or its position in the queue.
    pub fn leave(&self, owner: Digest) {
        let Some(limit) = self.limit else { return };
        let mut state = lock(&self.state);
        state.queue.retain(|queued| queued.owner != owner);
        if state.holders.remove(&owner).is_some() {
            state.changed_at = Some(Instant::now());
        }
        while state.holders.len() < limit
            && let Some(next) = state.queue.pop_front()
        {
            state.holders.insert(next.owner, next.name);
            next.subscriber.on_change(Change::Progress);
        }
    }

    /// Has the queued releases name the current holders, once the rollout has stopped moving. A holder calls this, and is
    /// told when to call again.
    pub fn announce_holders(&self) -> Option<Instant> {
        let mut state = lock(&self.state);
        let delay = ANNOUNCE_DELAY_PER_RELEASE.saturating_mul(u32::try_from(state.queue.len()).unwrap_or(u32::MAX));
        let due = state.changed_at? + delay.max(MIN_ANNOUNCE_DELAY);
        if Instant::now() < due {
            return Some(due);
        }
        state.changed_at = None;
        for queued in &state.queue {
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

        for name in ["c", "a", "before-the-restart"] {
            rollout.leave(owner_id(&app(name)));
        }
        assert_eq!(*lock(&notified), ["b", "d"]);
        assert_eq!(["b", "d", "c"].map(gets_slot), [true, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn queued_releases_learn_of_a_new_holder_once_and_only_if_it_stays() {
        let rollout = Rollout::new(Some(1));
        let notified = Arc::new(Mutex::default());
        for name in ["a", "b", "c"] {
            rollout.acquire(&app(name), &(Arc::new(Logger(name, notified.clone())) as Subscriber));
        }
        rollout.leave(owner_id(&app("a")));
        tokio::time::sleep_until(rollout.announce_holders().unwrap()).await;
        assert_eq!(*lock(&notified), ["b"]);
        assert_eq!([rollout.announce_holders(), rollout.announce_holders()], [None, None]);
        assert_eq!(*lock(&notified), ["b", "c"]);
        let slot = rollout.queued(owner_id(&app("c")));
        assert!(matches!(slot, Some(RolloutSlot::Queued { holders, .. }) if holders == "App shop/b"));
    }
}
