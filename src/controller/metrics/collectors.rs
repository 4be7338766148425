//! The metrics that are counted at each scrape, so that a series for each state or resource takes no memory in between.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{Counter, Gauge};

use crate::controller::manager::Controller;
use crate::controller::summary::StateLabel;
use crate::memory::Budget;
use crate::release::rollout::RolloutCounts;

pub struct BudgetCollector(pub Arc<Budget>);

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

pub struct StoreCollector(pub Vec<Arc<Controller>>);

impl fmt::Debug for StoreCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoreCollector")
    }
}

impl Collector for StoreCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.encode_releases(&mut encoder)?;
        self.encode_not_ready(&mut encoder)?;
        self.encode_rollouts(&mut encoder)?;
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

    fn encode_not_ready(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "1 for each resource that is not Ready.";
        let mut metric = encoder.encode_descriptor("helm_operator_release_not_ready", help, None, Gauge)?;
        for controller in &self.0 {
            let watch = controller.watch();
            let mut result = Ok(());
            controller.store.for_each(|key, summary| {
                let Some(reason) = summary.not_ready else { return };
                let labels = [
                    ("group", watch.group.as_str()),
                    ("kind", &watch.kind),
                    ("namespace", &key.namespace),
                    ("name", &key.name),
                    ("reason", reason.as_str()),
                ];
                result = result.and_then(|()| metric.encode_family(&labels)?.encode_gauge(&1_i64));
            });
            result?;
        }
        Ok(())
    }

    fn encode_rollouts(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        // Several watches of one kind share its series.
        let mut by_kind: BTreeMap<[(&str, &str); 2], RolloutCounts> = BTreeMap::new();
        for controller in &self.0 {
            let Some(counts) = controller.releases.rollout.counts() else { continue };
            let watch = controller.watch();
            let sum = by_kind.entry([("group", &watch.group), ("kind", &watch.kind)]).or_default();
            sum.upgrading += counts.upgrading;
            sum.queued += counts.queued;
            sum.dequeued += counts.dequeued;
        }
        let help = "Releases that count against maxConcurrentUpgrades.";
        let mut metric = encoder.encode_descriptor("helm_operator_rollout_upgrading", help, None, Gauge)?;
        for (labels, counts) in &by_kind {
            metric.encode_family(labels)?.encode_gauge(&counts.upgrading)?;
        }
        let help = "Releases that wait for their turn to upgrade.";
        let mut metric = encoder.encode_descriptor("helm_operator_rollout_queued", help, None, Gauge)?;
        for (labels, counts) in &by_kind {
            metric.encode_family(labels)?.encode_gauge(&counts.queued)?;
        }
        let help = "Queued releases whose turn has come.";
        let mut metric = encoder.encode_descriptor("helm_operator_rollout_dequeued", help, None, Counter)?;
        for (labels, counts) in &by_kind {
            metric.encode_family(labels)?.encode_counter::<NoLabelSet, _, u64>(&counts.dequeued, None)?;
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
