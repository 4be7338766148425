//! Metrics that are counted from the stores at each scrape, so that they cost no memory between scrapes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use super::Kind;
use crate::cluster::health::Health;
use crate::owner::{Snapshot, condition};
use crate::telemetry::metrics::METRICS;

/// The state of a release in a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Badge {
    Ready,
    Progressing,
    Degraded,
    Failed,
    Suspended,
}

impl Badge {
    const NAMES: [&str; 5] = ["ready", "progressing", "degraded", "failed", "suspended"];

    pub fn of(resource: &Snapshot) -> Self {
        let status = &resource.status;
        match status.health {
            _ if status.is(condition::RELEASE_FAILED) || status.is(condition::IRRECONCILABLE) => Self::Failed,
            _ if resource.is_ready() && status.health != Some(Health::Suspended) => Self::Ready,
            Some(Health::Suspended) => Self::Suspended,
            Some(Health::Degraded) => Self::Degraded,
            _ => Self::Progressing,
        }
    }
}

struct Census(Vec<Arc<Kind>>);

pub fn register(kinds: &[Arc<Kind>]) {
    METRICS.collect_from(Census(kinds.to_vec()));
}

impl fmt::Debug for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Census")
    }
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut metric = encoder.encode_descriptor("helm_operator_releases", "Releases, by state.", None, Gauge)?;
        for kind in &self.0 {
            let mut counts = [0_i64; Badge::NAMES.len()];
            kind.store.each(|_, facts| counts[facts.badge as usize] += 1);
            for (state, count) in Badge::NAMES.into_iter().zip(counts) {
                let watch = &kind.fleet.watch;
                metric
                    .encode_family(&[("group", watch.group.as_str()), ("kind", &watch.kind), ("state", state)])?
                    .encode_gauge(&count)?;
            }
        }

        let mut metric =
            encoder.encode_descriptor("resource_created_at_seconds", "When each resource was created.", None, Gauge)?;
        for kind in &self.0 {
            let (watch, mut result) = (&kind.fleet.watch, Ok(()));
            kind.store.each(|key, facts| {
                let labels = [
                    ("group", watch.group.as_str()),
                    ("kind", &watch.kind),
                    ("name", &key.name),
                    ("namespace", &key.namespace),
                    ("version", &watch.version),
                ];
                result = result.and_then(|()| metric.encode_family(&labels)?.encode_gauge(&facts.created));
            });
            result?;
        }

        type Fold = fn(Duration, Duration) -> Duration;
        let running: [(&str, &str, Fold); 2] = [
            (
                "workqueue_unfinished_work_seconds",
                "Time spent in passes that have not ended.",
                Duration::saturating_add,
            ),
            ("workqueue_longest_running_processor_seconds", "Length of the oldest pass under way.", Duration::max),
        ];
        for (name, help, fold) in running {
            let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
            for kind in &self.0 {
                let seconds = kind.queue.running().into_iter().fold(Duration::ZERO, fold).as_secs_f64();
                metric.encode_family(&[("name", kind.controller.as_str())])?.encode_gauge(&seconds)?;
            }
        }
        Ok(())
    }
}
