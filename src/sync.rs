//! Helpers for state that tasks share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::digest::Digest;

/// Locks `mutex` even if it is poisoned, so that a panic in one reconcile does not stop all the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A task that is aborted when this is dropped.
pub struct Task(tokio::task::AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs work that needs much CPU or stack away from the async thread.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if crate::simulation::seams::is_active() {
        return crate::simulation::seams::offload(work).await;
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task too.
            Err(_) => std::future::pending().await,
        },
    }
}

/// Like `offload`, but quick work stays on this thread, because a change of threads would cost more.
pub async fn offload_if<T: Send + 'static>(is_slow: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_slow {
        return offload(work).await;
    }
    // A long run of quick pieces must not hold the thread either.
    tokio::task::coop::consume_budget().await;
    work()
}

/// Waits for `future` from inside the work of `offload`.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    #[cfg(test)]
    if crate::simulation::seams::is_active() {
        return crate::simulation::seams::block_on(future);
    }
    tokio::runtime::Handle::current().block_on(future)
}

/// Up to a tenth less than `delay`, so that timers set together do not fire together.
pub fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - (Digest::random().short() % 1000) as f64 / 10_000.0)
}

/// The delay after `failures` failures in a row: `first`, doubling up to `longest`.
pub fn exponential(first: Duration, longest: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(24)).min(longest)
}

/// `exponential`, with jitter.
pub fn backoff(first: Duration, longest: Duration, failures: u32) -> Duration {
    jitter(exponential(first, longest, failures))
}
