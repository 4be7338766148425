//! One reconcile's part of the memory budget, and the reservations within it.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::budget::{Budget, Grant, Size};
use super::{KIB, MIB};
use crate::sync::{lock, offload_if};

/// Work on less memory than this takes under a millisecond, which is not worth a change of threads.
const MAX_INLINE_WORK: usize = 512 * KIB;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error("the operator's memory budget is in use just now")]
    Busy,
    #[error(
        "that needs at least {} MiB of memory, but one release may use only {} MiB of the operator's memory budget of \
         {} MiB. Raise the operator's memory limit, or set --memory-budget",
        needed.div_ceil(MIB), limit / MIB, budget / MIB
    )]
    NeverFits { needed: usize, limit: usize, budget: usize },
    #[error("the unfinished replies of remote clusters take all the memory that they may")]
    RemoteReplies,
    #[error(
        "downloaded charts and indexes may take only {} MiB of the operator's memory budget of {} MiB. Raise the \
         operator's memory limit, or set --memory-budget",
        limit / MIB, budget / MIB
    )]
    Downloads { limit: usize, budget: usize },
    /// This may pass, so it fails no operation.
    #[error(
        "that does not fit beside the downloads and the charts that are in use, in the operator's memory budget of {} \
         MiB. If this lasts, raise the operator's memory limit, or set --memory-budget",
        budget / MIB
    )]
    BesideCharts { budget: usize },
}

/// Clones are the same share. The default one has no limit, and is for commands other than `run`.
///
/// A share holds the most that was ever reserved in it at once, and returns that when its last clone is dropped. Later
/// steps of a reconcile thus find the room that earlier ones have made sure of.
#[derive(Clone, Default)]
pub struct Share(Option<Arc<Limited>>);

struct Limited {
    state: Mutex<State>,
    /// Large pieces of work take turns, so that a release whose objects fit one by one is never refused.
    large_work: tokio::sync::Mutex<()>,
}

struct State {
    source: Source,
    reserved: usize,
    peak: usize,
    shortfall: Option<usize>,
}

enum Source {
    /// `may_become` is the largest size that the share may grow to.
    Budget { grant: Grant, may_become: Size },
    /// Watches and discovery cannot stop and wait for the budget, because reconciles that hold it wait for them.
    RemoteReplies { limit: usize },
    /// What one remote cluster needs beyond `own` comes from the share of them all.
    OneRemote { own: usize, borrowed: Reservation },
}

/// Memory that is in use. Dropping it makes the memory available to the rest of the share.
#[derive(Default)]
pub struct Reservation {
    share: Share,
    bytes: usize,
}

/// A value, with the reservation for its memory.
pub struct Reserved<T> {
    value: T,
    _reservation: Reservation,
}

impl Share {
    /// A share that holds nothing yet.
    pub fn new(budget: &Arc<Budget>, may_become: Size) -> Self {
        Self::of(Source::Budget { grant: Grant::empty(budget.clone()), may_become })
    }

    /// Waits for a share that holds `bytes` from the start.
    pub async fn wait_for(budget: &Arc<Budget>, bytes: usize, may_become: Size) -> Self {
        Self::of(Source::Budget { grant: Grant::wait_for(budget.clone(), bytes).await, may_become })
    }

    /// A fixed amount beside the budget, for what remote clusters send outside any reconcile.
    pub fn for_remote_replies(limit: usize) -> Self {
        Self::of(Source::RemoteReplies { limit })
    }

    /// One cluster's part of `for_remote_replies`. It has `own` bytes more, which the others cannot use up.
    pub fn for_one_remote(&self, own: usize) -> Self {
        Self::of(Source::OneRemote { own, borrowed: self.reserve_nothing() })
    }

    fn of(source: Source) -> Self {
        let state = Mutex::new(State { source, reserved: 0, peak: 0, shortfall: None });
        Self(Some(Arc::new(Limited { state, large_work: Default::default() })))
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Shortage> {
        let mut reservation = self.reserve_nothing();
        reservation.resize(bytes)?;
        Ok(reservation)
    }

    /// A reservation that can grow later.
    pub fn reserve_nothing(&self) -> Reservation {
        Reservation { share: self.clone(), bytes: 0 }
    }

    /// The most that could ever be reserved on top of what is reserved now.
    pub fn headroom(&self) -> usize {
        self.state(|state| state.source.limit().saturating_sub(state.reserved)).unwrap_or(usize::MAX)
    }

    /// Fails if a later step would be refused `bytes`. It reserves nothing.
    pub fn check_fits(&self, bytes: usize) -> Result<(), Shortage> {
        self.state(|state| state.source.check(state.reserved.saturating_add(bytes))).unwrap_or(Ok(()))
    }

    /// Runs `work`, which needs `bytes` until it returns. Much memory means much time, so large work gets another thread.
    pub async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Shortage> {
        let _turn = match &self.0 {
            Some(limited) if is_slow(bytes) => Some(limited.large_work.lock().await),
            _ => None,
        };
        let _reservation = self.reserve(bytes)?;
        Ok(offload_if(is_slow(bytes), work).await)
    }

    /// For work whose need shows only as it runs. `work` gets a limit in bytes, first `guess`, and is repeated with twice
    /// as much for as long as its error `is_over_limit`.
    pub fn run_with_limit<T, E>(
        &self,
        guess: usize,
        work: impl Fn(usize) -> Result<T, E>,
        is_over_limit: impl Fn(&E) -> bool,
    ) -> Result<Result<T, E>, Shortage> {
        if self.0.is_none() {
            return Ok(work(usize::MAX));
        }
        let mut tried = 0;
        loop {
            let limit = guess.max(2 * tried).min(self.headroom()).max(tried + 1);
            let _reservation = self.reserve(limit)?;
            match work(limit) {
                Err(error) if is_over_limit(&error) => tried = limit,
                result => return Ok(result),
            }
        }
    }

    /// What the share needed when the budget had no room for it. The reconcile must then start again.
    pub fn shortfall(&self) -> Option<usize> {
        self.state(|state| state.shortfall)?
    }

    /// The most that was reserved at once.
    pub fn peak(&self) -> usize {
        self.state(|state| state.peak).unwrap_or(0)
    }

    /// `None` for a share with no limit.
    fn state<T>(&self, visit: impl FnOnce(&mut State) -> T) -> Option<T> {
        Some(visit(&mut lock(&self.0.as_ref()?.state)))
    }
}

/// Whether work on this many bytes of memory belongs on another thread.
pub fn is_slow(bytes: usize) -> bool {
    bytes > MAX_INLINE_WORK
}

impl State {
    fn remove(&mut self, bytes: usize) {
        self.reserved -= bytes;
        if let Source::OneRemote { own, borrowed } = &mut self.source {
            borrowed.shrink_to(self.reserved.saturating_sub(*own));
        }
    }

    fn add(&mut self, bytes: usize) -> Result<(), Shortage> {
        let needed = self.reserved.saturating_add(bytes);
        self.source.check(needed)?;
        self.source.borrow_for(needed)?;
        // After one shortage every reservation fails, so that the reconcile soon ends and frees its memory.
        if self.shortfall.is_some() || !self.source.try_cover(needed) {
            self.shortfall = self.shortfall.max(Some(needed));
            return Err(Shortage::Busy);
        }
        self.reserved = needed;
        self.peak = self.peak.max(needed);
        Ok(())
    }
}

impl Source {
    fn limit(&self) -> usize {
        match self {
            Self::Budget { grant, .. } => grant.budget.limit(Size::Large),
            Self::RemoteReplies { limit } => *limit,
            Self::OneRemote { own, borrowed } => own + borrowed.bytes + borrowed.share.headroom(),
        }
    }

    fn check(&self, needed: usize) -> Result<(), Shortage> {
        match self {
            _ if needed <= self.limit() => Ok(()),
            Self::Budget { grant, .. } => grant.budget.make_room_for(needed),
            Self::RemoteReplies { .. } | Self::OneRemote { .. } => Err(Shortage::RemoteReplies),
        }
    }

    fn borrow_for(&mut self, needed: usize) -> Result<(), Shortage> {
        match self {
            Self::OneRemote { own, borrowed } => borrowed.resize(needed.saturating_sub(*own)),
            Self::Budget { .. } | Self::RemoteReplies { .. } => Ok(()),
        }
    }

    fn try_cover(&mut self, needed: usize) -> bool {
        match self {
            #[cfg(test)]
            Self::Budget { grant, .. } if grant.budget.must_refuse() => false,
            Self::Budget { grant, may_become } => {
                needed <= grant.bytes() || (grant.budget.size_of(needed) <= *may_become && grant.try_grow_to(needed))
            }
            Self::RemoteReplies { .. } | Self::OneRemote { .. } => true,
        }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) -> Result<(), Shortage> {
        if bytes <= self.bytes {
            self.shrink_to(bytes);
            return Ok(());
        }
        self.share.state(|state| state.add(bytes - self.bytes)).transpose()?;
        self.bytes = bytes;
        Ok(())
    }

    pub fn grow_by(&mut self, bytes: usize) -> Result<(), Shortage> {
        self.resize(self.bytes.saturating_add(bytes))
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        let freed = self.bytes.saturating_sub(bytes);
        self.bytes -= freed;
        self.share.state(|state| state.remove(freed));
    }

    /// Keeps the memory reserved for as long as `value` lives.
    pub fn covering<T>(self, value: T) -> Reserved<T> {
        Reserved { value, _reservation: self }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl<T> Deref for Reserved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
