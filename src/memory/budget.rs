//! Hands out memory to reconciles, from one pool for small shares and one for large ones.

use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::Notify;

use super::{MIB, Shortage};
use crate::sync::lock;

/// A release of a few objects needs about a third of this.
const MAX_SMALL_SHARE: usize = MIB;
/// Small shares have one part in this many of the budget to themselves.
const SMALL_POOL_PARTS: usize = 6;

/// Small and large shares come from separate pools, so that neither kind of release can starve the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    Small,
    Large,
}

pub struct Budget {
    small: Pool,
    large: Pool,
    /// Frees some of what is set aside, and returns false if nothing can be freed.
    pub(super) reclaim: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
    /// How many reservations succeed before one is refused.
    #[cfg(test)]
    refusal: Mutex<Option<u32>>,
}

struct Pool {
    capacity: usize,
    state: Mutex<PoolState>,
    /// Those who wait are served in the order of their arrival.
    turn: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Default)]
struct PoolState {
    used: usize,
    /// The part of the capacity that is not for shares, because downloads and charts hold it.
    set_aside: usize,
    waiting: usize,
}

/// Memory that has been taken from a pool. Dropping it gives it back.
pub(super) struct Grant {
    pub budget: Arc<Budget>,
    size: Size,
    bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        let small = bytes / SMALL_POOL_PARTS;
        Arc::new(Self {
            small: Pool::new(small),
            large: Pool::new(bytes - small),
            reclaim: OnceLock::new(),
            #[cfg(test)]
            refusal: Mutex::default(),
        })
    }

    pub fn total(&self) -> usize {
        self.small.capacity + self.large.capacity
    }

    pub fn used(&self) -> usize {
        [&self.small, &self.large].map(|pool| lock(&pool.state)).iter().map(|state| state.used + state.set_aside).sum()
    }

    /// How many reconciles wait for a share.
    pub fn waiting(&self) -> usize {
        lock(&self.small.state).waiting + lock(&self.large.state).waiting
    }

    /// The most that a share of this size can hold.
    pub fn limit(&self, size: Size) -> usize {
        match size {
            Size::Small => self.small.capacity.min(MAX_SMALL_SHARE),
            Size::Large => self.large.capacity - lock(&self.large.state).set_aside,
        }
    }

    /// Fails if no share can hold `needed` bytes, even after what is set aside has been freed as far as it can be.
    pub(super) fn make_room_for(&self, needed: usize) -> Result<(), Shortage> {
        let (limit, budget) = (self.large.capacity, self.total());
        if needed > limit {
            return Err(Shortage::NeverFits { needed, limit, budget });
        }
        while needed > self.limit(Size::Large) {
            if !self.try_reclaim() {
                return Err(Shortage::BesideCharts { budget });
            }
        }
        Ok(())
    }

    pub(super) fn try_reclaim(&self) -> bool {
        self.reclaim.get().is_some_and(|reclaim| reclaim())
    }

    /// The most that can be set aside. Large releases keep the rest of their pool.
    pub(super) fn set_aside_limit(&self) -> usize {
        self.large.capacity / 3 * 2
    }

    /// Changes one amount that is set aside from `old` to `new` bytes. Returns false if the total would be too large.
    pub(super) fn try_set_aside(&self, old: usize, new: usize) -> bool {
        let mut state = lock(&self.large.state);
        let total = (state.set_aside - old).saturating_add(new);
        if total > self.set_aside_limit() {
            return false;
        }
        state.set_aside = total;
        self.large.freed.notify_one();
        true
    }

    pub fn size_of(&self, bytes: usize) -> Size {
        if bytes <= self.limit(Size::Small) { Size::Small } else { Size::Large }
    }

    fn pool(&self, size: Size) -> &Pool {
        match size {
            Size::Small => &self.small,
            Size::Large => &self.large,
        }
    }
}

/// The simulation's releases are too small to compete for memory, so it chooses the moment at which one runs short.
#[cfg(test)]
impl Budget {
    pub fn refuse_once_after(&self, reservations: u32) {
        *lock(&self.refusal) = Some(reservations);
    }

    pub(super) fn must_refuse(&self) -> bool {
        let mut refusal = lock(&self.refusal);
        let left = refusal.take();
        *refusal = left.and_then(|left| left.checked_sub(1));
        left == Some(0)
    }
}

impl Grant {
    pub fn empty(budget: Arc<Budget>) -> Self {
        Self { budget, size: Size::Small, bytes: 0 }
    }

    /// Waits until the budget has this much, or as much as one share can hold.
    pub async fn wait_for(budget: Arc<Budget>, bytes: usize) -> Self {
        let size = budget.size_of(bytes);
        let bytes = budget.pool(size).take(bytes).await;
        Self { budget, size, bytes }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false, and stays as it is, if the budget has no room just now.
    pub fn try_grow_to(&mut self, bytes: usize) -> bool {
        let size = self.budget.size_of(bytes);
        let held = if size == self.size { self.bytes } else { 0 };
        // One who holds memory of a pool goes ahead of those who wait for it, and so frees it sooner.
        let place = if held > 0 { Place::First } else { Place::Last };
        if !self.budget.pool(size).try_take(bytes - held, place) {
            return false;
        }
        self.budget.pool(self.size).give_back(self.bytes - held);
        self.size = size;
        self.bytes = bytes;
        true
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.budget.pool(self.size).give_back(self.bytes);
    }
}

/// Where a request stands among those who wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    First,
    Last,
}

impl Pool {
    fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), turn: Default::default(), freed: Notify::new() }
    }

    fn try_take(&self, bytes: usize, place: Place) -> bool {
        let mut state = lock(&self.state);
        let has_room =
            state.used + state.set_aside + bytes <= self.capacity && (place == Place::First || state.waiting == 0);
        if has_room {
            state.used += bytes;
        }
        has_room
    }

    /// Returns how much it took, which is less than `wanted` only if the pool could never give that much.
    async fn take(&self, wanted: usize) -> usize {
        let _waiting = Waiting::join(self);
        let _turn = self.turn.lock().await;
        loop {
            let bytes = wanted.min(self.capacity - lock(&self.state).set_aside);
            if self.try_take(bytes, Place::First) {
                return bytes;
            }
            self.freed.notified().await;
        }
    }

    fn give_back(&self, bytes: usize) {
        if bytes > 0 {
            lock(&self.state).used -= bytes;
            self.freed.notify_one();
        }
    }
}

/// Counts as waiting until it is dropped, which also covers a wait that is cancelled.
struct Waiting<'a>(&'a Pool);

impl<'a> Waiting<'a> {
    fn join(pool: &'a Pool) -> Self {
        lock(&pool.state).waiting += 1;
        Self(pool)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).waiting -= 1;
    }
}
