//! Takes resources from a controller's queue and reconciles them, a limited number at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::admission::Workers;
use super::manager::{Controller, Manager};
use super::metrics;
use super::queue::{Priority, Requeue, WorkItem};
use super::reconcile::{ReconcileResult, Reconciler};
use super::summary::ResourceSummary;
use crate::memory::Share;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(60);

/// Returns after `stop` has become true and the running reconciles have ended.
pub async fn run(manager: Arc<Manager>, controller: Arc<Controller>, mut stop: watch::Receiver<bool>) {
    metrics::declare(&controller, manager.options.workers);
    let workers = Arc::new(Workers::new(manager.options.workers, &manager.options.memory_budget));
    let turns = Arc::new(Semaphore::new(manager.options.workers));
    let mut running = JoinSet::new();
    loop {
        // The turn comes first, so that the item is the most urgent one at the moment when a worker is free.
        let next = async { (turns.clone().acquire_owned().await, controller.queue.next().await) };
        let (turn, item) = tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => break,
            next = next => next,
        };
        while running.try_join_next().is_some() {}
        running.spawn(process(manager.clone(), controller.clone(), workers.clone(), item, turn.ok(), stop.clone()));
    }
    running.join_all().await;
}

/// `turn` keeps further resources in the queue until the first attempt has ended.
async fn process(
    manager: Arc<Manager>,
    controller: Arc<Controller>,
    mut workers: Arc<Workers>,
    item: WorkItem,
    mut turn: Option<OwnedSemaphorePermit>,
    mut stop: watch::Receiver<bool>,
) {
    let key = &item.key;
    // A remote release waits for a worker of its cluster's, so a cluster that is down delays only its own releases.
    if let Some(secret) = controller.store.get(key).and_then(|(_, summary)| summary.cluster) {
        turn = None;
        workers = manager.remotes.workers(&key.namespace, &secret);
    }
    let mut shortfall = None;
    let requeue = loop {
        let admitted = async {
            match shortfall {
                None => workers.admit(&item.priority).await,
                Some(shortfall) => workers.admit_again(shortfall, &item.priority).await,
            }
        };
        let admission = tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => break None,
            admission = admitted => admission,
        };
        let requeue = attempt(&manager, &controller, &item, &admission.memory).await;
        shortfall = workers.release(admission);
        drop(turn.take());
        if shortfall.is_none() {
            break requeue;
        }
    };
    controller.queue.done(key, requeue);
}

/// Returns when the resource is due again.
async fn attempt(manager: &Manager, controller: &Controller, item: &WorkItem, memory: &Share) -> Option<Requeue> {
    let (summary, mut state) = controller.store.take_state(&item.key)?;
    let started = metrics::attempt_started(controller);
    let reconciler = Reconciler { manager, controller, item, memory, state: &mut state };
    let result = run_catching_panics(reconciler, &summary).await;
    metrics::attempt_ended(controller);
    if memory.shortfall().is_none() {
        metrics::reconcile_ended(controller, item, started, &summary, &result);
    }
    if !controller.store.put_state(&item.key, summary.uid_hash, state) {
        controller.leave_rollout(&item.key);
        return None;
    }
    result.requeue
}

/// A bug that one resource runs into must not stop the others.
async fn run_catching_panics(reconciler: Reconciler<'_>, summary: &ResourceSummary) -> ReconcileResult {
    let key = &reconciler.item.key;
    let resource = &reconciler.controller.resource;
    let span = tracing::info_span!(
        "reconcile",
        namespace = &*key.namespace,
        name = &*key.name,
        apiVersion = resource.api_version,
        kind = resource.kind,
        release = tracing::field::Empty
    );
    let result = AssertUnwindSafe(Box::pin(reconciler.run(summary))).catch_unwind().instrument(span.clone()).await;
    result.unwrap_or_else(|_| {
        span.in_scope(|| tracing::error!("A reconcile panicked. This is a bug; please report it"));
        let requeue = Requeue { at: Instant::now() + RETRY_AFTER_PANIC, priority: Priority::Backlog };
        ReconcileResult { has_failed: true, requeue: Some(requeue) }
    })
}
