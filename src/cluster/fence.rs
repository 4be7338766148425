//! Stops writes once this replica can no longer be sure that it is the leader.

use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::sync::lock;

/// The client checks the fence before every write, so that a leader that was paused or cut off cannot write beside its
/// successor. Without leader election the fence is always open.
#[derive(Clone, Default)]
pub struct WriteFence {
    closes_at: Arc<Mutex<Option<Instant>>>,
}

impl WriteFence {
    pub fn is_open(&self) -> bool {
        lock(&self.closes_at).is_none_or(|closes_at| Instant::now() < closes_at)
    }

    pub(super) fn open_until(&self, deadline: Instant) {
        *lock(&self.closes_at) = Some(deadline);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }
}
