//! The flags and variables of `run`: the Go operator's, and our own.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use tracing::Level;

use crate::cli::cluster_flags::ClusterFlags;
use crate::cluster::merge::quantity;
use crate::controller::Options;
use crate::digest::Digest;
use crate::memory::{Budget, MIB, container};
use crate::notify::{self, Notifier};
use crate::telemetry::log::{Encoder, Format, TimeEncoding};

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// Reconciles mostly wait for the API server, so even a Pod with half a core gains from running a few at once.
const FEWEST_DEFAULT_WORKERS: usize = 4;
/// A smaller budget could not even read a large resource in order to refuse it.
const SMALLEST_MEMORY_BUDGET: usize = 4 * MIB;

/// A flag may be repeated, as the image's entrypoint does with one; the last wins.
#[derive(clap::Args)]
#[command(args_override_self = true, about = "Run the operator", long_about = None)]
#[command(mut_args = crate::cli::go_flags::as_in_go)]
pub struct Args {
    /// The file that maps kinds to charts
    #[arg(long, value_name = "FILE", default_value = "./watches.yaml")]
    pub watches_file: PathBuf,
    /// How often to check what no watch reports; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    reconcile_period: Duration,
    /// Passes at once for each kind [default: the number of CPUs, and at least 4]
    #[arg(long, value_name = "N")]
    max_concurrent_reconciles: Option<u16>,
    /// The memory that reconciles may use together, such as 200Mi [default: follows the container's limit]
    #[arg(long, value_name = "SIZE", value_parser = memory_budget)]
    memory_budget: Option<usize>,
    /// Serve only the resources that match this label selector
    #[arg(long, value_name = "SELECTOR", default_value = "", hide_default_value = true)]
    watch_label_selector: String,
    /// Requests a second to each API server; 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 0.0, allow_negative_numbers = true)]
    pub kube_api_qps: f64,
    /// Show **** for the values of overrideValues in Events
    #[arg(long)]
    suppress_override_values: bool,
    /// POST to this webhook when a release fails, degrades, recovers or gets a new revision
    // The URL is its own password, so clap must neither show it nor quote it in an error.
    #[arg(long, value_name = "URL", env = "HELM_OPERATOR_NOTIFY_URL", hide_env_values = true)]
    notify_url: Option<String>,

    #[command(flatten)]
    pub cluster: ClusterFlags,

    /// Where to serve /metrics; 0 for nowhere [default: :8080]
    #[arg(long, value_name = "ADDRESS")]
    metrics_bind_address: Option<String>,
    #[arg(long, hide = true, conflicts_with = "metrics_bind_address")]
    metrics_addr: Option<String>,
    /// Serve metrics over HTTPS
    #[arg(long)]
    pub metrics_secure: bool,
    /// Serve metrics only to those whom RBAC allows to get /metrics
    #[arg(long)]
    pub metrics_require_rbac: bool,
    /// Offer HTTP/2 on the metrics port
    #[arg(long)]
    pub enable_http2: bool,
    /// Where to serve /healthz and /readyz; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: String,

    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    #[arg(long, hide = true, conflicts_with = "leader_elect")]
    enable_leader_election: bool,
    /// The name of the Lease
    #[arg(long, value_name = "NAME")]
    leader_election_id: Option<String>,
    /// The namespace of the Lease [default: the Pod's own]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,

    /// Log for a person: console encoding, debug level, stack traces from warnings up
    #[arg(long)]
    zap_devel: bool,
    /// The shape of log lines [default: json]
    #[arg(long, value_name = "ENCODER", ignore_case = true)]
    zap_encoder: Option<Encoder>,
    /// debug, info, error, or a number above 0 for debug [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<Level>,
    /// The level from which lines carry a stack trace [default: panic]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    zap_stacktrace_level: Option<Stacktrace>,
    /// The form of times in the log
    #[arg(long, value_name = "ENCODING", default_value = "rfc3339", ignore_case = true)]
    zap_time_encoding: TimeEncoding,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stacktrace {
    Info,
    Error,
    Panic,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--metrics-require-rbac needs --metrics-secure, or tokens would travel in the clear")]
    RbacWithoutTls,
    #[error("--leader-elect needs --leader-election-id, the name of the Lease")]
    NoLeaseName,
    #[error("--leader-elect needs --leader-election-namespace outside a cluster")]
    NoLeaseNamespace,
    #[error("WATCH_NAMESPACE holds {0:?}, which is not the name of a namespace")]
    Namespace(String),
    #[error("--notify-url or HELM_OPERATOR_NOTIFY_URL: {0}")]
    Notify(#[from] notify::Error),
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    crate::watches::parse_duration(text).ok_or("it must be a duration such as 30s or 1h5m")
}

fn memory_budget(text: &str) -> Result<usize, &'static str> {
    // People write MiB and MB too, though Kubernetes does not.
    match quantity::parse(text.trim().strip_suffix('B').unwrap_or(text.trim())) {
        Some(bytes) if bytes >= SMALLEST_MEMORY_BUDGET => Ok(bytes),
        Some(_) => Err("it must be at least 4Mi; a number with no unit is in bytes"),
        None => Err("it must be a quantity such as 200Mi or 1Gi"),
    }
}

fn level(text: &str) -> Result<Level, &'static str> {
    match text.to_lowercase().as_str() {
        "info" => Ok(Level::INFO),
        "error" | "panic" => Ok(Level::ERROR),
        other if other == "debug" || other.parse::<u32>().is_ok_and(|verbosity| verbosity > 0) => Ok(Level::DEBUG),
        _ => Err("it must be debug, info, error or a number above 0"),
    }
}

fn pod_namespace() -> Option<String> {
    std::fs::read_to_string(NAMESPACE_FILE).ok().map(|name| name.trim().to_owned())
}

impl Args {
    pub fn log_format(&self) -> Format {
        Format {
            encoder: self.zap_encoder.unwrap_or(if self.zap_devel { Encoder::Console } else { Encoder::Json }),
            level: self.zap_log_level.unwrap_or(if self.zap_devel { Level::DEBUG } else { Level::INFO }),
            stacktrace: match self.zap_stacktrace_level {
                Some(Stacktrace::Info) => Some(Level::INFO),
                Some(Stacktrace::Error) => Some(Level::ERROR),
                Some(Stacktrace::Panic) => None,
                None => self.zap_devel.then_some(Level::WARN),
            },
            time: self.zap_time_encoding,
        }
    }

    pub fn warn_of_deprecations(&self) {
        let used = [
            (self.metrics_addr.is_some(), "--metrics-addr", "--metrics-bind-address"),
            (self.enable_leader_election, "--enable-leader-election", "--leader-elect"),
            (std::env::var_os("OPERATOR_NAME").is_some(), "OPERATOR_NAME", "--leader-election-id"),
        ];
        used.iter()
            .filter(|(is_used, ..)| *is_used)
            .for_each(|(_, old, new)| tracing::warn!("{old} is deprecated; use {new}"));
    }

    pub fn metrics_address(&self) -> Result<&str, Error> {
        if self.metrics_require_rbac && !self.metrics_secure {
            return Err(Error::RbacWithoutTls);
        }
        let given = self.metrics_bind_address.as_deref().or(self.metrics_addr.as_deref());
        Ok(given.filter(|address| !address.is_empty()).unwrap_or(":8080"))
    }

    /// The namespace and name of the Lease. Each shard gets its own from one `--leader-election-id`.
    pub fn lease(&self) -> Result<Option<(String, String)>, Error> {
        if !self.leader_elect && !self.enable_leader_election {
            return Ok(None);
        }
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let name = given(&self.leader_election_id)
            .or_else(|| given(&std::env::var("OPERATOR_NAME").ok()))
            .ok_or(Error::NoLeaseName)?;
        let namespace = given(&self.leader_election_namespace).or_else(pod_namespace).ok_or(Error::NoLeaseNamespace)?;
        Ok(Some(match self.watch_label_selector.trim() {
            "" => (namespace, name),
            shard => (namespace, format!("{name}-{}", &Digest::of([shard]).to_string()[..8])),
        }))
    }

    /// `context_namespace` stands in for the Pod's own outside a cluster.
    pub fn options(&self, context_namespace: &str) -> Result<Options, Error> {
        let listed = std::env::var("WATCH_NAMESPACE").unwrap_or_default();
        let mut namespaces: Vec<String> =
            listed.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect();
        namespaces.sort();
        namespaces.dedup();
        if let Some(invalid) = namespaces.iter().find(|name| !crate::cluster::is_dns_label(name)) {
            return Err(Error::Namespace(invalid.clone()));
        }
        // A Secret that was made from a file often ends in a newline.
        let notify_url = self.notify_url.as_deref().map(str::trim).filter(|url| !url.is_empty());
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Options {
            namespaces,
            shard: self.watch_label_selector.trim().into(),
            own_namespace: pod_namespace().unwrap_or_else(|| context_namespace.into()),
            period: self.reconcile_period,
            workers: self
                .max_concurrent_reconciles
                .map_or(cpus.max(FEWEST_DEFAULT_WORKERS), |given| given.max(1).into()),
            memory_budget: Budget::new(self.memory_budget.unwrap_or_else(container::default_budget)),
            hide_overrides: self.suppress_override_values,
            notifier: notify_url.map(Notifier::start).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_budget_is_a_quantity() {
        let cases = [
            ("64Mi", Some(64 * MIB)),
            ("64MiB", Some(64 * MIB)),
            ("1.5Gi", Some(1536 * MIB)),
            ("100M", Some(100_000_000)),
            ("8388608", Some(8 * MIB)),
            ("64", None),
            ("64m", None),
            ("-64Mi", None),
            ("much", None),
        ];
        for (text, bytes) in cases {
            assert_eq!(memory_budget(text).ok(), bytes, "{text}");
        }
    }
}
