//! Takes resources from a controller's queue and reconciles them, a limited number at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::manager::{Controller, Manager};
use super::metrics;
use super::queue::{Priority, Requeue, WorkItem};
use super::reconcile::{ReconcileResult, Reconciler};
use super::summary::ResourceSummary;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(60);

/// Returns after `stop` has become true and the running reconciles have ended.
pub async fn run(manager: Arc<Manager>, controller: Arc<Controller>, mut stop: watch::Receiver<bool>) {
    metrics::declare(&controller, manager.options.workers);
    let permits = Arc::new(Semaphore::new(manager.options.workers));
    let mut running = JoinSet::new();
    loop {
        // The permit comes first, so that the item is the most urgent one at the moment when a worker is free.
        let next = async { (permits.clone().acquire_owned().await, controller.queue.next().await) };
        let (permit, item) = tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => break,
            next = next => next,
        };
        while running.try_join_next().is_some() {}
        running.spawn(process(manager.clone(), controller.clone(), item, permit.ok(), stop.clone()));
    }
    running.join_all().await;
}

async fn process(
    manager: Arc<Manager>,
    controller: Arc<Controller>,
    item: WorkItem,
    mut permit: Option<OwnedSemaphorePermit>,
    stop: watch::Receiver<bool>,
) {
    let key = &item.key;
    // A remote release swaps its permit for one of its cluster's, so a cluster that is down delays only its own releases.
    let mut cluster_permit = None;
    if let Some(secret) = controller.store.get(key).and_then(|(_, summary)| summary.cluster) {
        permit = None;
        cluster_permit = Some(manager.remotes.workers(&key.namespace, &secret).acquire(item.priority.clone()).await);
    }
    let taken = if *stop.borrow() { None } else { controller.store.take_state(key) };
    let Some((summary, mut state)) = taken else {
        controller.queue.done(key, None);
        return;
    };

    let started = metrics::reconcile_started(&controller, &item);
    let reconciler = Reconciler { manager: &manager, controller: &controller, item: &item, state: &mut state };
    let result = run_catching_panics(reconciler, &summary).await;
    if controller.store.put_state(key, summary.uid_hash, state) {
        controller.queue.done(key, result.requeue);
    } else {
        controller.leave_rollout(key);
        controller.queue.done(key, None);
    }
    drop(permit);
    drop(cluster_permit);
    metrics::reconcile_ended(&controller, started, &summary, &result);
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
