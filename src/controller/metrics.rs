//! The controllers' metrics. Those with a series for each state or resource are counted from the stores at each scrape,
//! so they take no memory between scrapes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;
use tokio::time::Instant;

use super::manager::Controller;
use super::queue::WorkItem;
use super::reconcile::ReconcileResult;
use super::summary::{ResourceSummary, StateLabel};
use crate::memory::Budget;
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
    METRICS.repairs.get_or_create_owned(&[("kind", controller.resource.kind.clone())]);
    for result in ["success", "error", "requeue", "requeue_after"] {
        METRICS.reconciles.get_or_create_owned(&[("controller", controller.name.clone()), ("result", result.into())]);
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

/// Adds the metrics that are counted at each scrape.
pub fn register(controllers: &[Arc<Controller>], budget: &Arc<Budget>) {
    METRICS.collect_from(BudgetCollector(budget.clone()));
    METRICS.collect_from(StoreCollector(controllers.to_vec()));
}

struct BudgetCollector(Arc<Budget>);

impl fmt::Debug for BudgetCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BudgetCollector")
    }
}

impl Collector for BudgetCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let gauges = [
            ("helm_operator_memory_budget_bytes", "The memory that reconciles may use together.", self.0.total()),
            ("helm_operator_memory_budget_used_bytes", "The part of the budget that reconciles hold.", self.0.used()),
            ("helm_operator_memory_budget_waiting", "Reconciles that wait for memory.", self.0.waiting()),
        ];
        for (name, help, value) in gauges {
            encoder.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&(value as i64))?;
        }
        Ok(())
    }
}

struct StoreCollector(Vec<Arc<Controller>>);

impl fmt::Debug for StoreCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoreCollector")
    }
}

impl Collector for StoreCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.encode_releases(&mut encoder)?;
        self.encode_creation_times(&mut encoder)?;
        let help = "Time spent in reconciles that have not ended.";
        self.encode_running(&mut encoder, "workqueue_unfinished_work_seconds", help, Duration::saturating_add)?;
        let help = "Length of the oldest running reconcile.";
        self.encode_running(&mut encoder, "workqueue_longest_running_processor_seconds", help, Duration::max)
    }
}

impl StoreCollector {
    fn encode_releases(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let mut metric = encoder.encode_descriptor("helm_operator_releases", "Releases, by state.", None, Gauge)?;
        // Several watches of one kind share its series.
        let mut by_kind: BTreeMap<(&str, &str), [i64; StateLabel::ALL.len()]> = BTreeMap::new();
        for controller in &self.0 {
            let watch = controller.watch();
            let counts = by_kind.entry((&watch.group, &watch.kind)).or_default();
            controller.store.for_each(|_, summary| counts[summary.state_label as usize] += 1);
        }
        for ((group, kind), counts) in by_kind {
            for state in StateLabel::ALL {
                let labels = [("group", group), ("kind", kind), ("state", state.as_str())];
                metric.encode_family(&labels)?.encode_gauge(&counts[state as usize])?;
            }
        }
        Ok(())
    }

    fn encode_creation_times(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let mut metric =
            encoder.encode_descriptor("resource_created_at_seconds", "When each resource was created.", None, Gauge)?;
        for controller in &self.0 {
            let watch = controller.watch();
            let mut result = Ok(());
            controller.store.for_each(|key, summary| {
                let labels = [
                    ("group", watch.group.as_str()),
                    ("kind", &watch.kind),
                    ("name", &key.name),
                    ("namespace", &key.namespace),
                    ("version", &watch.version),
                ];
                result = result.and_then(|()| metric.encode_family(&labels)?.encode_gauge(&summary.created_at));
            });
            result?;
        }
        Ok(())
    }

    /// Encodes how long each controller's running reconciles have taken, combined into one value.
    fn encode_running(
        &self,
        encoder: &mut DescriptorEncoder,
        name: &str,
        help: &str,
        combine: fn(Duration, Duration) -> Duration,
    ) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
        let mut by_name: BTreeMap<&str, Duration> = BTreeMap::new();
        for controller in &self.0 {
            let time = by_name.entry(&controller.name).or_default();
            *time = controller.queue.running().into_iter().fold(*time, combine);
        }
        for (name, time) in by_name {
            metric.encode_family(&[("name", name)])?.encode_gauge(&time.as_secs_f64())?;
        }
        Ok(())
    }
}
