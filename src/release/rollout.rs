//! `maxConcurrentUpgrades`: the places that releases hold while they move to a new chart or watch.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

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
    line: VecDeque<(Digest, Subscriber)>,
}

impl Rollout {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, state: Mutex::default() }
    }

    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    /// Takes a place, or joins the line for one. `waker` hears when it has been given one.
    pub fn enter(&self, owner: Digest, waker: &Subscriber) -> bool {
        let (Some(limit), mut state) = (self.limit, lock(&self.state)) else { return true };
        if state.holders.len() < limit {
            state.holders.insert(owner);
        } else if !state.holders.contains(&owner) && !state.line.iter().any(|(waiting, _)| *waiting == owner) {
            state.line.push_back((owner, waker.clone()));
        }
        state.holders.contains(&owner)
    }

    pub fn is_in_line(&self, owner: Digest) -> bool {
        lock(&self.state).line.iter().any(|(waiting, _)| *waiting == owner)
    }

    /// Counts a place that was taken before a restart.
    pub fn restore(&self, owner: Digest) {
        lock(&self.state).holders.insert(owner);
    }

    /// Gives up a place, or a turn in the line.
    pub fn leave(&self, owner: Digest) {
        let (Some(limit), mut state) = (self.limit, lock(&self.state)) else { return };
        state.line.retain(|(waiting, _)| *waiting != owner);
        state.holders.remove(&owner);
        while state.holders.len() < limit
            && let Some((next, waker)) = state.line.pop_front()
        {
            state.holders.insert(next);
            waker.wake(Change::Progress);
        }
    }
}
