//! Limits how many reconciles run at once. The most urgent one that waits goes next.

use std::sync::{Arc, Mutex};

use tokio::sync::{oneshot, watch};

use super::queue::{ByPriority, Priority};
use crate::sync::lock;

pub struct Permits(Mutex<State>);

struct State {
    free: usize,
    /// A reconcile whose priority is raised closes its channel and joins another list.
    waiting: ByPriority<oneshot::Sender<Permit>>,
}

/// The right to run one reconcile. Dropping it passes it on.
pub struct Permit(Option<Arc<Permits>>);

impl Permits {
    pub fn new(workers: usize) -> Self {
        Self(Mutex::new(State { free: workers, waiting: ByPriority::default() }))
    }

    pub fn try_acquire(self: &Arc<Self>) -> Option<Permit> {
        let mut state = lock(&self.0);
        state.free = state.free.checked_sub(1)?;
        Some(Permit(Some(self.clone())))
    }

    /// Waits for a free worker. `priority` may rise meanwhile, as when the resource is edited.
    pub async fn acquire(self: Arc<Self>, mut priority: watch::Receiver<Priority>) -> Permit {
        loop {
            let (sender, granted) = oneshot::channel();
            {
                let mut state = lock(&self.0);
                if state.free > 0 {
                    state.free -= 1;
                    return Permit(Some(self.clone()));
                }
                state.waiting.push(*priority.borrow_and_update(), sender);
            }
            tokio::select! {
                biased;
                permit = granted => if let Ok(permit) = permit { return permit },
                Ok(()) = priority.changed() => {}
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(workers) = self.0.take() else { return };
        let mut state = lock(&workers.0);
        while let Some((_, waiting)) = state.waiting.pop() {
            match waiting.send(Permit(Some(workers.clone()))) {
                Ok(()) => return,
                // Nobody waits there any more. This loop passes the permit on, so its own `drop` must not.
                Err(mut unused) => unused.0 = None,
            }
        }
        state.free += 1;
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::{JoinSet, yield_now};

    use super::*;
    use crate::controller::queue::{Queue, ResourceKey};

    #[tokio::test]
    async fn urgent_work_and_later_edits_go_ahead_of_a_clusters_backlog() {
        let queue = Queue::new("remote");
        let workers = Arc::new(Permits::new(1));
        let busy = workers.clone().acquire(watch::channel(Priority::Backlog).1).await;
        let key = |name: &str| Arc::new(ResourceKey::new("", name));
        let served = Arc::new(Mutex::new(Vec::new()));
        let mut reconciles = JoinSet::new();
        let arrivals = [
            ("first", Priority::Backlog),
            ("second", Priority::Backlog),
            ("edited while it waits", Priority::Backlog),
            ("drifted", Priority::Repair),
        ];
        for (name, priority) in arrivals {
            queue.add(&key(name), priority);
            let acquired = workers.clone().acquire(queue.next().await.priority);
            let served = served.clone();
            reconciles.spawn(async move {
                let _permit = acquired.await;
                lock(&served).push(name);
            });
            yield_now().await;
        }
        queue.add(&key("edited while it waits"), Priority::Edit);
        yield_now().await;
        assert!(lock(&served).is_empty());

        drop(busy);
        reconciles.join_all().await;
        assert_eq!(*lock(&served), ["drifted", "edited while it waits", "first", "second"]);
        assert_eq!(lock(&workers.0).free, 1);
    }
}
