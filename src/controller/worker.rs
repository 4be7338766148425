//! Hands the turns of one kind's queue to passes, a bounded number at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::pass::{Pass, Verdict};
use super::queue::{Priority, Ticket};
use super::{Kind, Operator};
use crate::telemetry::metrics::METRICS;

const AFTER_PANIC: Duration = Duration::from_secs(60);

pub async fn dispatch(operator: Arc<Operator>, kind: Arc<Kind>, mut stop: watch::Receiver<bool>) {
    declare_metrics(&kind, operator.options.workers);
    let (workers, mut passes) = (Arc::new(Semaphore::new(operator.options.workers)), JoinSet::new());
    loop {
        let turn = async { (workers.clone().acquire_owned().await, kind.queue.next().await) };
        let (place, ticket) = tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => break,
            turn = turn => turn,
        };
        while passes.try_join_next().is_some() {}
        passes.spawn(serve(operator.clone(), kind.clone(), ticket, place.ok(), stop.clone()));
    }
    passes.join_all().await;
}

async fn serve(
    operator: Arc<Operator>,
    kind: Arc<Kind>,
    ticket: Ticket,
    mut place: Option<OwnedSemaphorePermit>,
    stop: watch::Receiver<bool>,
) {
    let key = ticket.key.clone();
    // A cluster that is down holds up only the releases that go to it.
    let lane = kind
        .store
        .facts(&key)
        .and_then(|facts| facts.cluster)
        .map(|secret| operator.remotes.lane(&key.namespace, &secret));
    if let Some(lane) = &lane {
        place.take();
        place = lane.clone().acquire_owned().await.ok();
    }
    let checked_out = if *stop.borrow() { None } else { kind.store.check_out(&kind, &key) };
    let Some((facts, mut memory)) = checked_out else { return kind.queue.done(&key, None) };

    let (controller, queue) = ([("controller", kind.controller.clone())], [("name", kind.controller.clone())]);
    METRICS.queue_time.get_or_create(&queue).observe(ticket.waited.as_secs_f64());
    METRICS.active_workers.get_or_create(&controller).inc();
    let span = tracing::info_span!(
        "pass",
        namespace = &*key.namespace,
        name = &*key.name,
        apiVersion = kind.resource.api_version,
        kind = kind.resource.kind,
        release = tracing::field::Empty
    );
    let began = Instant::now();
    let pass = Pass { operator: &operator, kind: &kind, key: &key, asked: ticket.asked, memory: &mut memory };
    let verdict =
        AssertUnwindSafe(Box::pin(pass.run(&facts))).catch_unwind().instrument(span.clone()).await.unwrap_or_else(
            |_| {
                span.in_scope(|| tracing::error!("A pass panicked. This is a bug; please report it"));
                Verdict { has_failed: true, alarm: Some((Instant::now() + AFTER_PANIC, Priority::Backlog)) }
            },
        );
    let is_there = kind.store.check_in(&key, facts.uid, memory);
    if !is_there {
        kind.fleet.rollout.leave(kind.owner_id(&key));
    }
    kind.queue.done(&key, verdict.alarm.filter(|_| is_there));
    drop(place);

    METRICS.active_workers.get_or_create(&controller).dec();
    METRICS.reconcile_time.get_or_create(&controller).observe(began.elapsed().as_secs_f64());
    METRICS.work_time.get_or_create(&queue).observe(began.elapsed().as_secs_f64());
    if verdict.has_failed {
        METRICS.reconcile_errors.get_or_create(&controller).inc();
        METRICS.queue_retries.get_or_create(&queue).inc();
    }
    // The Go operator counts a healthy pass as `requeue_after`, and dashboards go by that.
    let result = match (verdict.has_failed, facts.is_deleted) {
        (true, _) => "error",
        (false, true) => "success",
        (false, false) => "requeue_after",
    };
    METRICS.reconciles.get_or_create(&[("controller", kind.controller.clone()), ("result", result.into())]).inc();
}

/// A series that is missing until its first event would break `rate` and `absent` in alerts.
fn declare_metrics(kind: &Kind, workers: usize) {
    let (controller, queue) = ([("controller", kind.controller.clone())], [("name", kind.controller.clone())]);
    METRICS.max_workers.get_or_create(&controller).set(workers as i64);
    METRICS.active_workers.get_or_create_owned(&controller);
    METRICS.reconcile_errors.get_or_create_owned(&controller);
    METRICS.reconcile_time.get_or_create_owned(&controller);
    METRICS.queue_retries.get_or_create_owned(&queue);
    METRICS.queue_time.get_or_create_owned(&queue);
    METRICS.work_time.get_or_create_owned(&queue);
    METRICS.repairs.get_or_create_owned(&[("kind", kind.resource.kind.clone())]);
    for result in ["success", "error", "requeue", "requeue_after"] {
        METRICS.reconciles.get_or_create_owned(&[("controller", kind.controller.clone()), ("result", result.into())]);
    }
}
