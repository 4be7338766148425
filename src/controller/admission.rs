//! Gives a reconcile a worker and a share of the memory budget.
//!
//! What a reconcile needs shows only as it runs. So its first attempt takes memory as it goes, and only if the budget
//! has no room does it wait for a share and start again. It holds no worker while it waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;

use super::permits::{Permit, Permits};
use super::queue::Priority;
use crate::memory::{Budget, Share, Size};

/// The workers of one watch in the local cluster, or those of one remote cluster.
pub struct Workers {
    budget: Arc<Budget>,
    any: Arc<Permits>,
    /// There is one fewer of these, so that large releases leave a worker for small ones.
    large: Arc<Permits>,
    /// What the last large reconcile needed. Releases of one chart are much alike, so the next one asks for that.
    usual_large_share: AtomicUsize,
}

/// The right to make one attempt.
pub struct Admission {
    pub memory: Share,
    _worker: Permit,
    _large: Option<Permit>,
}

impl Workers {
    pub fn new(workers: usize, budget: &Arc<Budget>) -> Self {
        Self {
            budget: budget.clone(),
            any: Arc::new(Permits::new(workers)),
            large: Arc::new(Permits::new(workers.saturating_sub(1).max(1))),
            usual_large_share: AtomicUsize::new(0),
        }
    }

    /// Waits for a worker for a first attempt.
    pub async fn admit(&self, priority: &watch::Receiver<Priority>) -> Admission {
        let worker = self.any.clone().acquire(priority.clone()).await;
        let large = self.large.try_acquire();
        let memory = Share::new(&self.budget, if large.is_some() { Size::Large } else { Size::Small });
        Admission { memory, _worker: worker, _large: large }
    }

    /// Waits for another attempt, after one that stopped when it needed `shortfall` bytes.
    pub async fn admit_again(&self, shortfall: usize, priority: &watch::Receiver<Priority>) -> Admission {
        let size = self.budget.size_of(shortfall);
        // Asking for more each time bounds the number of attempts.
        let more = shortfall.saturating_add(shortfall / 2);
        let (bytes, large) = match size {
            Size::Small => (self.budget.limit(Size::Small), None),
            Size::Large => {
                let large = self.large.clone().acquire(priority.clone()).await;
                (more.max(self.usual_large_share.load(Ordering::Relaxed)), Some(large))
            }
        };
        let memory = Share::wait_for(&self.budget, bytes, size).await;
        Admission { memory, _worker: self.any.clone().acquire(priority.clone()).await, _large: large }
    }

    /// Ends an attempt. Returns what it needed if it must be repeated.
    pub fn release(&self, admission: Admission) -> Option<usize> {
        let (shortfall, peak) = (admission.memory.shortfall(), admission.memory.peak());
        if shortfall.is_none() && self.budget.size_of(peak) == Size::Large {
            self.usual_large_share.store(peak, Ordering::Relaxed);
        }
        if peak > self.budget.total() / 4 {
            crate::memory::allocator::trim();
        }
        shortfall
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::memory::{KIB, MIB, Shortage};

    fn priority() -> watch::Receiver<Priority> {
        watch::channel(Priority::Edit).1
    }

    #[tokio::test]
    async fn large_releases_take_turns_and_leave_a_worker_and_memory_for_small_ones() {
        let workers = Workers::new(2, &Budget::new(12 * MIB));
        let priority = priority();
        let first = workers.admit(&priority).await;
        let held = first.memory.reserve(9 * MIB).unwrap();

        let second = workers.admit(&priority).await;
        assert_eq!(second.memory.reserve(2 * MIB).err(), Some(Shortage::Busy));
        let shortfall = workers.release(second).unwrap();
        let mut second = Box::pin(workers.admit_again(shortfall, &priority));
        assert!((&mut second).now_or_never().is_none());

        let small = workers.admit(&priority).now_or_never().unwrap();
        assert!(small.memory.reserve(500 * KIB).is_ok());

        drop(held);
        assert_eq!(workers.release(first), None);
        assert!(second.await.memory.reserve(9 * MIB).is_ok());
    }

    #[tokio::test]
    async fn a_release_that_always_finds_the_budget_in_use_gets_all_it_needs_within_a_few_attempts() {
        let budget = Budget::new(48 * MIB);
        let workers = Workers::new(4, &budget);
        let priority = priority();
        let mut admission = workers.admit(&priority).await;
        for _attempt in 0..12 {
            let rivals = [Size::Small, Size::Large].map(|size| Share::new(&budget, size));
            for rival in &rivals {
                let mut reservation = rival.reserve_nothing();
                while reservation.grow_by(64 * KIB).is_ok() {}
            }
            let mut reservation = admission.memory.reserve_nothing();
            let is_done = (0..39 * 4).all(|_| reservation.grow_by(256 * KIB).is_ok());
            drop((reservation, rivals));
            match workers.release(admission) {
                Some(shortfall) => admission = workers.admit_again(shortfall, &priority).await,
                None => return assert!(is_done),
            }
        }
        panic!("it is starved");
    }
}
