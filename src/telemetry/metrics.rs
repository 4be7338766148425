//! The metrics. There is one set for the process, as there is one `/metrics`.

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::transient::{LabelValue, TransientFamily};
use crate::sync::lock;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// Keeps the series of one `host` in `rest_client_requests_total`.
pub type HostLabel = LabelValue<3, Counter>;
/// Keeps the series of one `kind` in `helm_operator_failing_watches`.
pub type KindLabel = LabelValue<1, Gauge>;

type By<const N: usize, M> = Family<[(&'static str, String); N], M>;
type Timings<const N: usize> = Family<[(&'static str, String); N], Histogram, fn() -> Histogram>;

/// The bounds of controller-runtime, so that old and new Pods add up in one query.
const RECONCILE_BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0,
];

pub struct Metrics {
    registry: Mutex<Registry>,
    pub reconciles: By<2, Counter>,
    pub reconcile_errors: By<1, Counter>,
    pub reconcile_time: Timings<1>,
    pub active_workers: By<1, Gauge>,
    pub max_workers: By<1, Gauge>,
    pub queue_adds: By<1, Counter>,
    pub queue_depth: By<1, Gauge>,
    pub queue_retries: By<1, Counter>,
    pub queue_time: Timings<1>,
    pub work_time: Timings<1>,
    pub leader: By<1, Gauge>,
    requests: Arc<TransientFamily<3, Counter>>,
    pub actions: By<3, Counter>,
    pub action_time: Timings<2>,
    pub render_time: Timings<1>,
    pub repairs: By<1, Counter>,
    pub notifications: By<1, Counter>,
    pub repository_up: By<1, Gauge>,
    pub failing_watches: Arc<TransientFamily<1, Gauge>>,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        fn plain<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            add(registry, name, help, M::default())
        }
        fn timed<const N: usize>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            new: fn() -> Histogram,
        ) -> Timings<N> {
            add(registry, name, help, Family::new_with_constructor(new))
        }
        let reconcile = || Histogram::new(RECONCILE_BUCKETS);
        let queue = || Histogram::new(exponential_buckets(1e-8, 10.0, 12));
        let wide = || Histogram::new(exponential_buckets(0.00025, 4.0, 12));

        let mut registry = Registry::default();
        let r = &mut registry;
        r.register_collector(Box::new(super::process::Process));
        let build: By<2, Gauge> = plain(r, "helm_operator_build_info", "The version that is running");
        let commit = option_env!("GIT_COMMIT").unwrap_or("unknown");
        let version = concat!("v", env!("CARGO_PKG_VERSION"));
        build.get_or_create(&[("commit", commit.into()), ("version", version.into())]).set(1);
        Self {
            reconciles: plain(r, "controller_runtime_reconcile", "Reconciles, by result"),
            reconcile_errors: plain(r, "controller_runtime_reconcile_errors", "Reconciles that failed"),
            reconcile_time: timed(r, "controller_runtime_reconcile_time_seconds", "Length of a reconcile", reconcile),
            active_workers: plain(r, "controller_runtime_active_workers", "Reconciles under way"),
            max_workers: plain(r, "controller_runtime_max_concurrent_reconciles", "Reconciles allowed at once"),
            queue_adds: plain(r, "workqueue_adds", "Resources queued"),
            queue_depth: plain(r, "workqueue_depth", "Resources waiting for a reconcile"),
            queue_retries: plain(r, "workqueue_retries", "Reconciles scheduled after a failure"),
            queue_time: timed(r, "workqueue_queue_duration_seconds", "Time spent waiting for a reconcile", queue),
            work_time: timed(r, "workqueue_work_duration_seconds", "Time spent in a reconcile", queue),
            leader: plain(r, "leader_election_master_status", "1 on the leader, 0 on a standby"),
            requests: TransientFamily::new(plain(r, "rest_client_requests", "Requests to API servers")),
            actions: plain(r, "helm_operator_actions", "Installs, upgrades, rollbacks and uninstalls that ended"),
            action_time: timed(r, "helm_operator_action_duration_seconds", "Length of an action, waits included", wide),
            render_time: timed(r, "helm_operator_render_duration_seconds", "Length of a render", wide),
            repairs: plain(r, "helm_operator_drift_repairs", "Objects that were repaired"),
            notifications: plain(r, "helm_operator_notifications", "Notifications for --notify-url, by result"),
            repository_up: plain(
                r,
                "helm_operator_chart_repository_up",
                "1 if the chart's repository could last be listed",
            ),
            failing_watches: TransientFamily::new(plain(
                r,
                "helm_operator_failing_watches",
                "Watches that are broken or rejected",
            )),
            registry: Mutex::new(registry),
        }
    }

    pub fn host_label(&self, server: &http::Uri) -> HostLabel {
        self.requests.hold(server.authority().map_or("", |authority| authority.as_str()))
    }

    /// Adds metrics that are worked out at each scrape.
    pub fn collect_from(&self, collector: impl Collector) {
        lock(&self.registry).register_collector(Box::new(collector));
    }

    pub fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &lock(&self.registry))?;
        Ok(text)
    }
}
