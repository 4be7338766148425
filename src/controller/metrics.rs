//! The controllers' metrics, as the workers update them.

mod collectors;

use std::sync::Arc;

use tokio::time::Instant;

use self::collectors::{BudgetCollector, StoreCollector};
use super::manager::Controller;
use super::queue::WorkItem;
use super::reconcile::ReconcileResult;
use super::summary::ResourceSummary;
use crate::memory::Budget;
use crate::storage::Operation;
use crate::telemetry::metrics::METRICS;

/// Creates every series at zero. A series that is missing until its first event breaks `rate` and `absent` in alerts.
pub fn declare(controller: &Controller, workers: usize) {
    let by_controller = controller_label(controller);
    let by_queue = queue_label(controller);
    METRICS.max_workers.get_or_create(&by_controller).set(workers as i64);
    METRICS.active_workers.get_or_create_owned(&by_controller);
    METRICS.reconcile_errors.get_or_create_owned(&by_controller);
    METRICS.reconcile_time.get_or_create_owned(&by_controller);
    METRICS.queue_retries.get_or_create_owned(&by_queue);
    METRICS.queue_time.get_or_create_owned(&by_queue);
    METRICS.work_time.get_or_create_owned(&by_queue);
    for result in ["success", "error", "requeue", "requeue_after"] {
        METRICS.reconciles.get_or_create_owned(&[("controller", controller.name.clone()), ("result", result.into())]);
    }
    let kind = || ("kind", controller.resource.kind.clone());
    METRICS.repairs.get_or_create_owned(&[kind()]);
    METRICS.render_time.get_or_create_owned(&[kind()]);
    for operation in [Operation::Install, Operation::Upgrade, Operation::Rollback, Operation::Uninstall] {
        let action = || ("action", operation.as_str().to_owned());
        METRICS.action_time.get_or_create_owned(&[kind(), action()]);
        for result in ["success", "failure"] {
            METRICS.actions.get_or_create_owned(&[kind(), action(), ("result", result.into())]);
        }
    }
}

/// Returns the time to give to `reconcile_ended`.
pub fn attempt_started(controller: &Controller) -> Instant {
    METRICS.active_workers.get_or_create(&controller_label(controller)).inc();
    Instant::now()
}

pub fn attempt_ended(controller: &Controller) {
    METRICS.active_workers.get_or_create(&controller_label(controller)).dec();
}

/// An attempt that must be repeated for want of memory is not a reconcile.
pub fn reconcile_ended(
    controller: &Controller,
    item: &WorkItem,
    started: Instant,
    resource: &ResourceSummary,
    result: &ReconcileResult,
) {
    let by_controller = controller_label(controller);
    let by_queue = queue_label(controller);
    let seconds = started.elapsed().as_secs_f64();
    METRICS.queue_time.get_or_create(&by_queue).observe(item.waited.as_secs_f64());
    METRICS.reconcile_time.get_or_create(&by_controller).observe(seconds);
    METRICS.work_time.get_or_create(&by_queue).observe(seconds);
    let label = if result.has_failed {
        METRICS.reconcile_errors.get_or_create(&by_controller).inc();
        METRICS.queue_retries.get_or_create(&by_queue).inc();
        "error"
    } else if resource.is_deleted {
        "success"
    } else {
        // The Go operator counts a successful reconcile this way, and dashboards rely on that.
        "requeue_after"
    };
    METRICS.reconciles.get_or_create(&[("controller", controller.name.clone()), ("result", label.into())]).inc();
}

fn controller_label(controller: &Controller) -> [(&'static str, String); 1] {
    [("controller", controller.name.clone())]
}

fn queue_label(controller: &Controller) -> [(&'static str, String); 1] {
    [("name", controller.name.clone())]
}

/// Adds the metrics that are counted at each scrape. Only the leader calls this, so no release is reported twice.
pub fn register(controllers: &[Arc<Controller>], budget: &Arc<Budget>) {
    METRICS.collect_from(BudgetCollector(budget.clone()));
    METRICS.collect_from(StoreCollector(controllers.to_vec()));
}
