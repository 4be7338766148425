//! A work queue with priorities. A resource is queued at most once, and is never in two reconciles at once.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::cluster::object_cache::{Change, OnChange};
use crate::sync::lock;
use crate::telemetry::metrics::METRICS;

/// One pick in this many goes to the lowest priority, so that a stream of urgent work cannot starve it.
const FAIR_SHARE: u32 = 8;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceKey {
    /// Empty for a cluster-scoped resource.
    pub namespace: Box<str>,
    pub name: Box<str>,
}

impl ResourceKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

/// The store and the queue share one copy of each key.
pub type Key = Arc<ResourceKey>;

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// An object of the release may have drifted.
    Repair,
    /// The user has edited or deleted the resource.
    Edit,
    /// A new resource, a retry, or the next step of an operation.
    Progress,
    /// Start-up, the reconcile period, and changes that affect every release at once.
    Backlog,
}

impl Priority {
    const ALL: [Self; 4] = [Self::Repair, Self::Edit, Self::Progress, Self::Backlog];
}

/// Hands out the most urgent item first, and items of one priority in the order of their arrival.
pub struct ByPriority<T> {
    lists: [VecDeque<T>; Priority::ALL.len()],
    picks: u32,
}

impl<T> Default for ByPriority<T> {
    fn default() -> Self {
        Self { lists: Default::default(), picks: 0 }
    }
}

impl<T> ByPriority<T> {
    pub fn push(&mut self, priority: Priority, item: T) {
        self.lists[priority as usize].push_back(item);
    }

    pub fn pop(&mut self) -> Option<(Priority, T)> {
        let is_turn_of_lowest = self.picks % FAIR_SHARE == FAIR_SHARE - 1;
        let mut lists = Priority::ALL.into_iter().zip(&mut self.lists).filter(|(_, list)| !list.is_empty());
        let (priority, list) = if is_turn_of_lowest { lists.next_back()? } else { lists.next()? };
        self.picks = self.picks.wrapping_add(1);
        Some((priority, list.pop_front()?))
    }
}

/// A timer that queues a resource again. Of two, the earlier one is the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requeue {
    pub at: Instant,
    pub priority: Priority,
}

pub struct Queue {
    state: Mutex<State>,
    notify: Notify,
    adds: Counter,
    depth: Gauge,
}

#[derive(Default)]
struct State {
    items: HashMap<Key, ItemState>,
    /// A key whose priority is raised also stays in its old queue, and is skipped there.
    by_priority: ByPriority<Key>,
    /// The same timers as `requeues`, sorted by time.
    timers: BTreeSet<(Instant, Key)>,
    requeues: HashMap<Key, Requeue>,
}

impl State {
    fn cancel_timer(&mut self, key: &ResourceKey) {
        if let Some((key, old)) = self.requeues.remove_entry(key) {
            self.timers.remove(&(old.at, key));
        }
    }
}

enum ItemState {
    /// `since` is when it was first added, and `enqueued_at` is when it was last added.
    Waiting { priority: Priority, since: Instant, enqueued_at: Instant },
    /// `requeued` is set if it was added again during its reconcile.
    Running { since: Instant, requeued: Option<Priority>, priority: watch::Sender<Priority> },
}

/// A resource that is due for a reconcile.
pub struct WorkItem {
    pub key: Key,
    /// When the resource was last added to the queue.
    pub enqueued_at: Instant,
    pub waited: Duration,
    /// It rises if the resource is added again, which matters while it waits for a remote cluster's worker.
    pub priority: watch::Receiver<Priority>,
}

impl Queue {
    pub fn new(name: &str) -> Arc<Self> {
        let labels = [("name", name.to_owned())];
        let adds = METRICS.queue_adds.get_or_create_owned(&labels);
        let depth = METRICS.queue_depth.get_or_create_owned(&labels);
        Arc::new(Self { state: Mutex::default(), notify: Notify::new(), adds, depth })
    }

    pub fn add(&self, key: &Key, priority: Priority) {
        self.enqueue(&mut lock(&self.state), key, priority);
    }

    fn enqueue(&self, state: &mut State, key: &Key, priority: Priority) {
        let now = Instant::now();
        match state.items.get_mut(key) {
            Some(ItemState::Running { requeued, priority: current, .. }) => {
                *requeued = Some(requeued.map_or(priority, |earlier| earlier.min(priority)));
                if priority < *current.borrow() {
                    current.send_replace(priority);
                }
                return;
            }
            Some(ItemState::Waiting { priority: current, enqueued_at, .. }) => {
                *enqueued_at = now;
                if *current <= priority {
                    return;
                }
                *current = priority;
            }
            None => {
                state.items.insert(key.clone(), ItemState::Waiting { priority, since: now, enqueued_at: now });
                self.adds.inc();
                self.depth.inc();
            }
        }
        state.by_priority.push(priority, key.clone());
        self.notify.notify_one();
    }

    /// Waits for the next item. Only one task may call this at a time.
    pub async fn next(&self) -> WorkItem {
        loop {
            if let Some(item) = self.pop() {
                return item;
            }
            let next_timer = lock(&self.state).timers.first().map(|(at, _)| *at);
            match next_timer {
                Some(at) => {
                    // Whether the timer or a notification ends the wait, the next `pop` finds out.
                    let _ = tokio::time::timeout_at(at, self.notify.notified()).await;
                }
                None => self.notify.notified().await,
            }
        }
    }

    fn pop(&self) -> Option<WorkItem> {
        let state = &mut *lock(&self.state);
        let now = Instant::now();
        while state.timers.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, key)) = state.timers.pop_first()
            && let Some(requeue) = state.requeues.remove(&key)
        {
            self.enqueue(state, &key, requeue.priority);
        }
        loop {
            let (listed_at, key) = state.by_priority.pop()?;
            if let Some(item) = state.items.get_mut(&key)
                && let ItemState::Waiting { priority, since, enqueued_at } = *item
                && priority == listed_at
            {
                let (sender, priority) = watch::channel(priority);
                *item = ItemState::Running { since: now, requeued: None, priority: sender };
                self.depth.dec();
                return Some(WorkItem { key, enqueued_at, waited: now - since, priority });
            }
        }
    }

    /// Marks the end of a reconcile. `requeue` replaces the resource's timer.
    pub fn done(&self, key: &Key, requeue: Option<Requeue>) {
        let state = &mut *lock(&self.state);
        state.cancel_timer(key);
        if let Some(requeue) = requeue {
            state.requeues.insert(key.clone(), requeue);
            state.timers.insert((requeue.at, key.clone()));
            self.notify.notify_one();
        }
        if let Some(ItemState::Running { requeued: Some(priority), .. }) = state.items.remove(key) {
            self.enqueue(state, key, priority);
        }
    }

    /// Drops the timer of a resource that is gone. With a long reconcile period, it would stay for up to a year.
    pub fn forget(&self, key: &ResourceKey) {
        lock(&self.state).cancel_timer(key);
    }

    /// How long each running reconcile has taken so far.
    pub fn running(&self) -> Vec<Duration> {
        let elapsed = |item: &ItemState| match item {
            ItemState::Running { since, .. } => Some(since.elapsed()),
            ItemState::Waiting { .. } => None,
        };
        lock(&self.state).items.values().filter_map(elapsed).collect()
    }
}

/// Queues one resource when something that it depends on changes.
pub struct Enqueuer {
    pub queue: Arc<Queue>,
    pub key: Key,
}

impl OnChange for Enqueuer {
    fn on_change(&self, change: Change) {
        let priority = match change {
            Change::Content => Priority::Repair,
            Change::Progress => Priority::Progress,
            Change::Cluster => Priority::Backlog,
        };
        self.queue.add(&self.key, priority);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: impl ToString) -> Key {
        Arc::new(ResourceKey::new("", &name.to_string()))
    }

    #[tokio::test]
    async fn an_edit_goes_ahead_of_a_backlog_and_is_served_once() {
        let queue = Queue::new("test");
        for n in 0..5000 {
            queue.add(&key(n), Priority::Backlog);
        }
        queue.add(&key(4000), Priority::Edit);
        let served: Vec<Key> = std::iter::from_fn(|| queue.pop()).map(|item| item.key).collect();
        assert_eq!((&served[0], &served[1], served.len()), (&key(4000), &key(0), 5000));
    }

    #[tokio::test]
    async fn urgent_work_cannot_starve_the_backlog() {
        let queue = Queue::new("test");
        queue.add(&key("old"), Priority::Backlog);
        for n in 0..100 {
            queue.add(&key(n), Priority::Repair);
        }
        assert!((0..FAIR_SHARE).any(|_| queue.pop().is_some_and(|item| item.key == key("old"))));
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_during_a_reconcile_brings_another_after_it_and_so_does_a_timer() {
        let queue = Queue::new("test");
        let began = Instant::now();
        queue.add(&key("a"), Priority::Edit);
        let item = queue.next().await;
        queue.add(&key("a"), Priority::Repair);
        assert!(queue.pop().is_none());
        queue.done(&item.key, Some(Requeue { at: began + Duration::from_secs(1), priority: Priority::Backlog }));
        queue.done(
            &queue.next().await.key,
            Some(Requeue { at: began + Duration::from_secs(60), priority: Priority::Backlog }),
        );
        assert_eq!(began.elapsed(), Duration::ZERO);
        queue.next().await;
        assert_eq!(began.elapsed(), Duration::from_secs(60));
    }

    #[tokio::test(start_paused = true)]
    async fn a_resource_that_is_gone_leaves_no_timer() {
        let queue = Queue::new("test");
        for name in ["gone", "there"] {
            queue.done(&key(name), Some(Requeue { at: Instant::now(), priority: Priority::Backlog }));
        }
        queue.forget(&key("gone"));
        assert_eq!(std::iter::from_fn(|| queue.pop()).map(|item| item.key).collect::<Vec<_>>(), [key("there")]);
    }
}
