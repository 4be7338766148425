//! Memory for what belongs to no reconcile: downloads from chart repositories, and the charts that are held.

use std::sync::Arc;

use super::budget::{Budget, Size};
use super::share::{Share, Shortage};
use crate::sync::offload;

/// The default one has no limit, and is for commands other than `run`.
#[derive(Clone, Default)]
pub struct Background(Option<Arc<Budget>>);

/// Memory that is held for long. It lowers what one release may use, so no reconcile ever waits for it to be freed.
pub struct SetAside {
    budget: Option<Arc<Budget>>,
    bytes: usize,
}

impl Background {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self(Some(budget.clone()))
    }

    /// Has `reclaim` called when memory is short. It frees some that is set aside, and returns false if it cannot.
    pub fn reclaim_with(&self, reclaim: impl Fn() -> bool + Send + Sync + 'static) {
        if let Some(budget) = &self.0 {
            budget.reclaim.get_or_init(|| Box::new(reclaim));
        }
    }

    pub fn set_aside_nothing(&self) -> SetAside {
        SetAside { budget: self.0.clone(), bytes: 0 }
    }

    /// The most that can be set aside in all.
    pub fn set_aside_limit(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, |budget| budget.set_aside_limit())
    }

    /// Like `Share::run_with_limit`, but `work` runs on another thread, and first waits for a share of its own.
    pub async fn run_with_limit<T: Send + 'static, E: Send + 'static>(
        &self,
        guess: usize,
        work: impl Fn(usize) -> Result<T, E> + Send + Sync + 'static,
        is_over_limit: impl Fn(&E) -> bool,
    ) -> Result<Result<T, E>, Shortage> {
        let Some(budget) = &self.0 else { return Ok(offload(move || work(usize::MAX)).await) };
        let work = Arc::new(work);
        let mut wanted = guess;
        loop {
            let share = Share::wait_for(budget, wanted, Size::Large).await;
            let (limit, work) = (wanted.min(share.headroom()), work.clone());
            match offload(move || work(limit)).await {
                Err(error) if is_over_limit(&error) && limit < wanted => budget.make_room_for(limit + 1)?,
                Err(error) if is_over_limit(&error) => wanted = wanted.saturating_mul(2),
                result => return Ok(result),
            }
        }
    }
}

impl SetAside {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) -> Result<(), Shortage> {
        while let Some(budget) = &self.budget
            && !budget.try_set_aside(self.bytes, bytes)
        {
            if bytes > budget.set_aside_limit() || !budget.try_reclaim() {
                return Err(Shortage::Downloads { limit: budget.set_aside_limit(), budget: budget.total() });
            }
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        // Giving memory back cannot fail.
        let _ = self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;
    use crate::memory::MIB;

    #[tokio::test]
    async fn a_reconcile_that_waits_for_the_whole_pool_gets_what_is_not_set_aside() {
        let budget = Budget::new(48 * MIB);
        let running = Share::wait_for(&budget, 2 * MIB, Size::Large).await;
        let mut waiting = std::pin::pin!(Share::wait_for(&budget, 40 * MIB, Size::Large));
        assert!(poll!(&mut waiting).is_pending());

        let mut chart = Background::new(&budget).set_aside_nothing();
        chart.resize(10 * MIB).unwrap();
        drop(running);
        let share = waiting.await;
        assert_eq!((share.headroom(), budget.used()), (30 * MIB, 40 * MIB));
        assert!(matches!(chart.resize(27 * MIB), Err(Shortage::Downloads { .. })));
        drop((chart, share));
        assert_eq!(budget.used(), 0);
    }

    #[tokio::test]
    async fn work_gets_more_until_it_fits_or_never_can() {
        let background = Background::new(&Budget::new(48 * MIB));
        let needing = |bytes| {
            background.run_with_limit(MIB, move |limit| if limit < bytes { Err(()) } else { Ok(limit) }, |()| true)
        };
        assert_eq!(needing(3 * MIB).await, Ok(Ok(4 * MIB)));
        assert_eq!(needing(39 * MIB).await, Ok(Ok(40 * MIB)));
        assert!(matches!(needing(41 * MIB).await, Err(Shortage::NeverFits { .. })));
    }
}
