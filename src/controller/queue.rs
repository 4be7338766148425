//! Which resource gets the next pass. Each is in the queue at most once, and never in two passes at once.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cluster::object_cache::{Change, OnChange};
use crate::sync::lock;
use crate::telemetry::metrics::METRICS;

/// Every so many picks go to the least urgent line, so that a stream of urgent work cannot starve it.
const FAIR_SHARE: u32 = 8;

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    pub namespace: Box<str>,
    pub name: Box<str>,
}

pub type Key = Arc<Name>;

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Repair,
    Edit,
    /// A new resource, or the next step of something under way.
    Progress,
    /// Start-up, timers, and whatever reaches the whole fleet at once.
    Backlog,
}

pub struct Queue {
    state: Mutex<State>,
    bell: Notify,
    adds: Counter,
    depth: Gauge,
}

#[derive(Default)]
struct State {
    places: HashMap<Key, Place>,
    /// A key that has moved to a more urgent line stays in the old one too, and is skipped there.
    lines: [VecDeque<Key>; 4],
    timers: BTreeSet<(Instant, Key)>,
    alarms: HashMap<Key, (Instant, Priority)>,
    picks: u32,
}

#[derive(Clone, Copy)]
enum Place {
    Waiting { priority: Priority, since: Instant, asked: Instant },
    Running { since: Instant, again: Option<Priority> },
}

/// A turn at a pass.
pub struct Ticket {
    pub key: Key,
    /// When it was last asked for.
    pub asked: Instant,
    pub waited: Duration,
}

impl Queue {
    pub fn new(name: &str) -> Arc<Self> {
        let labels = [("name", name.to_owned())];
        let (adds, depth) =
            (METRICS.queue_adds.get_or_create_owned(&labels), METRICS.queue_depth.get_or_create_owned(&labels));
        Arc::new(Self { state: Mutex::default(), bell: Notify::new(), adds, depth })
    }

    pub fn add(&self, key: &Key, priority: Priority) {
        self.enqueue(&mut lock(&self.state), key, priority);
    }

    fn enqueue(&self, state: &mut State, key: &Key, priority: Priority) {
        let now = Instant::now();
        match state.places.get_mut(key) {
            Some(Place::Running { again, .. }) => {
                return *again = Some(again.map_or(priority, |again| again.min(priority)));
            }
            Some(Place::Waiting { priority: current, asked, .. }) => {
                *asked = now;
                if *current <= priority {
                    return;
                }
                *current = priority;
            }
            None => {
                state.places.insert(key.clone(), Place::Waiting { priority, since: now, asked: now });
                self.adds.inc();
                self.depth.inc();
            }
        }
        state.lines[priority as usize].push_back(key.clone());
        self.bell.notify_one();
    }

    /// Waits for the next turn. It is for one caller at a time.
    pub async fn next(&self) -> Ticket {
        loop {
            let alarm = match self.pick() {
                Ok(ticket) => return ticket,
                Err(alarm) => alarm,
            };
            match alarm {
                Some(at) => drop(tokio::time::timeout_at(at, self.bell.notified()).await),
                None => self.bell.notified().await,
            }
        }
    }

    /// A turn, or else when the next timer is due.
    fn pick(&self) -> Result<Ticket, Option<Instant>> {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        while state.timers.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, key)) = state.timers.pop_first()
            && let Some((_, priority)) = state.alarms.remove(&key)
        {
            self.enqueue(state, &key, priority);
        }
        loop {
            let mut lines = state.lines.iter_mut().enumerate().filter(|(_, line)| !line.is_empty());
            let line = if state.picks % FAIR_SHARE == FAIR_SHARE - 1 { lines.next_back() } else { lines.next() };
            let Some((index, key)) = line.and_then(|(index, line)| Some((index, line.pop_front()?))) else {
                return Err(state.timers.first().map(|(at, _)| *at));
            };
            if let Some(place) = state.places.get_mut(&key)
                && let Place::Waiting { priority, since, asked } = *place
                && priority as usize == index
            {
                *place = Place::Running { since: now, again: None };
                state.picks = state.picks.wrapping_add(1);
                self.depth.dec();
                return Ok(Ticket { key, asked, waited: now - since });
            }
        }
    }

    /// Ends a turn. `alarm` replaces the key's timer.
    pub fn done(&self, key: &Key, alarm: Option<(Instant, Priority)>) {
        let state = &mut *lock(&self.state);
        if let Some((at, _)) = state.alarms.remove(key) {
            state.timers.remove(&(at, key.clone()));
        }
        if let Some((at, priority)) = alarm {
            state.alarms.insert(key.clone(), (at, priority));
            state.timers.insert((at, key.clone()));
            self.bell.notify_one();
        }
        if let Some(Place::Running { again: Some(priority), .. }) = state.places.remove(key) {
            self.enqueue(state, key, priority);
        }
    }

    /// How long each pass under way has taken so far.
    pub fn running(&self) -> Vec<Duration> {
        let elapsed = |place: &Place| match place {
            Place::Running { since, .. } => Some(since.elapsed()),
            Place::Waiting { .. } => None,
        };
        lock(&self.state).places.values().filter_map(elapsed).collect()
    }
}

/// Queues one resource when something that it follows changes.
pub struct Bell {
    pub queue: Arc<Queue>,
    pub key: Key,
}

impl OnChange for Bell {
    fn wake(&self, change: Change) {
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
        Arc::new(Name { namespace: "".into(), name: name.to_string().into() })
    }

    #[tokio::test]
    async fn an_edit_goes_ahead_of_a_backlog_and_is_served_once() {
        let queue = Queue::new("test");
        (0..5000).for_each(|n| queue.add(&key(n), Priority::Backlog));
        queue.add(&key(4000), Priority::Edit);
        let served: Vec<Key> = std::iter::from_fn(|| queue.pick().ok()).map(|ticket| ticket.key).collect();
        assert_eq!((&served[0], &served[1], served.len()), (&key(4000), &key(0), 5000));
    }

    #[tokio::test]
    async fn urgent_work_cannot_starve_the_backlog() {
        let queue = Queue::new("test");
        queue.add(&key("old"), Priority::Backlog);
        (0..100).for_each(|n| queue.add(&key(n), Priority::Repair));
        assert!((0..FAIR_SHARE).any(|_| queue.pick().is_ok_and(|ticket| ticket.key == key("old"))));
    }

    #[tokio::test(start_paused = true)]
    async fn news_during_a_pass_brings_another_after_it_and_so_does_a_timer() {
        let (queue, began) = (Queue::new("test"), Instant::now());
        queue.add(&key("a"), Priority::Edit);
        let ticket = queue.next().await;
        queue.add(&key("a"), Priority::Repair);
        assert!(queue.pick().is_err());
        queue.done(&ticket.key, Some((began + Duration::from_secs(1), Priority::Backlog)));
        queue.done(&queue.next().await.key, Some((began + Duration::from_secs(60), Priority::Backlog)));
        assert_eq!(began.elapsed(), Duration::ZERO);
        queue.next().await;
        assert_eq!(began.elapsed(), Duration::from_secs(60));
    }
}
