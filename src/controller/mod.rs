//! The operator's loop: a queue for each watched kind, and passes that observe, plan, act and report.

mod census;
mod dependencies;
mod pass;
mod queue;
mod remotes;
mod report;
mod store;
mod whereabouts;
mod worker;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use crate::cluster::watcher::{WatchHandle, WatchState};
use crate::cluster::{Api, ApiError, ApiResource, Query, WatchScope};
use crate::release::marks::{CHART_LABEL, chart_label};
use crate::release::record::Claim;
use crate::release::{Fleet, Site};
use crate::watches::Watch;
use dependencies::Dependents;
use queue::{Name, Queue};
use remotes::Remotes;
use store::Store;

/// A CRD that was applied together with the operator takes a moment to show in discovery.
const DISCOVERY_TRIES: u32 = 12;

pub struct Options {
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// A label selector for this replica's share of the resources. Empty for all.
    pub shard: String,
    /// Where the releases of cluster-scoped resources go by default.
    pub own_namespace: String,
    pub period: Duration,
    /// For each kind.
    pub workers: usize,
    pub hide_overrides: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(
        "the cluster does not serve the kind {kind} at {api_version}, which the watch at line {line} names; install its CRD first (make install)"
    )]
    Unserved { api_version: String, kind: String, line: usize },
    #[error("the CRD of {0} has no status subresource; add `subresources: {{status: {{}}}}` to its version")]
    NoStatus(String),
    #[error("cannot watch {kind}: {source}")]
    Watch { kind: String, source: ApiError },
}

pub struct Operator {
    options: Options,
    home: Arc<Site>,
    remotes: Remotes,
    kinds: Vec<Arc<Kind>>,
    dependents: Dependents,
}

/// One watch at work.
struct Kind {
    fleet: Fleet,
    resource: Arc<ApiResource>,
    /// As metrics call it.
    controller: String,
    queue: Arc<Queue>,
    store: Store,
}

impl Kind {
    fn owner_id(&self, Name { namespace, name }: &Name) -> crate::digest::Digest {
        Claim::id(self.resource.group(), &self.resource.kind, namespace, name)
    }
}

impl Operator {
    /// Checks that the cluster serves every watched kind. It writes nothing, so a standby does this too.
    pub async fn connect(api: Api, watches: Vec<Watch>, options: Options) -> Result<Arc<Self>, Error> {
        let charts: BTreeSet<String> = watches.iter().map(|watch| chart_label(watch.chart.name())).collect();
        let managed_selector = format!("{CHART_LABEL} in ({})", Vec::from_iter(charts).join(","));
        let scope = if options.namespaces.is_empty() { WatchScope::WholeCluster } else { WatchScope::EachNamespace };
        let remotes = Remotes::new(api.options().clone(), managed_selector.clone(), options.workers);
        let home = Site::connect(api, scope, managed_selector, false).await?;
        let mut kinds: Vec<Arc<Kind>> = Vec::new();
        for watch in watches {
            // Every version of a kind shows the same resources, and two controllers would fight over their releases.
            if kinds
                .iter()
                .any(|kind| kind.resource.is(&watch.group, &watch.kind) && kind.fleet.watch.selector == watch.selector)
            {
                tracing::warn!(
                    kind = watch.kind,
                    version = watch.version,
                    "An earlier watch already covers every version of this kind"
                );
                continue;
            }
            let resource = served(&home, &watch).await?;
            let controller = format!("{}-controller", watch.kind.to_lowercase());
            let (fleet, queue) = (Fleet::new(watch, options.hide_overrides), Queue::new(&controller));
            kinds.push(Arc::new(Kind { fleet, resource, controller, queue, store: Store::default() }));
        }
        Ok(Arc::new(Self { options, home, remotes, kinds, dependents: Dependents::default() }))
    }

    /// Works until `stop` turns true, and then finishes the passes that are under way.
    pub async fn run(self: Arc<Self>, ready: &AtomicBool, stop: watch::Receiver<bool>) -> Result<(), Error> {
        census::register(&self.kinds);
        let mut stopped = stop.clone();
        let _feeds = tokio::select! {
            feeds = self.start() => feeds?,
            _ = stopped.wait_for(|stop| *stop) => return Ok(()),
        };
        ready.store(true, Ordering::Relaxed);
        tracing::info!(
            resources = self.kinds.iter().map(|kind| kind.store.len() as u64).sum::<u64>(),
            "Starting workers"
        );
        futures::future::join_all(
            self.kinds.iter().map(|kind| worker::dispatch(self.clone(), kind.clone(), stop.clone())),
        )
        .await;
        Ok(())
    }

    /// Lists resources, then their records, then their objects. Each list says what to keep of the next, so a release
    /// that is in order costs no request of its own.
    async fn start(self: &Arc<Self>) -> Result<Vec<WatchHandle>, Error> {
        let mut feeds = Vec::new();
        for kind in &self.kinds {
            let (watch, everywhere) = (&kind.fleet.watch, [String::new()]);
            let is_confined = kind.resource.namespaced && !self.options.namespaces.is_empty();
            let selector =
                [watch.selector.to_string(), self.options.shard.clone()].into_iter().filter(|part| !part.is_empty());
            let selector = selector.collect::<Vec<_>>().join(",");
            tracing::info!(apiVersion = watch.api_version(), kind = watch.kind, chart = %watch.chart_path.display(), "Watching resource");
            for namespace in if is_confined { &self.options.namespaces[..] } else { &everywhere } {
                let query = Query {
                    resource: kind.resource.clone(),
                    namespaces: WatchScope::EachNamespace.covering(namespace),
                    selector: selector.clone(),
                    metadata_only: false,
                };
                let feed = WatchHandle::start(
                    self.home.cluster.api.clone(),
                    query,
                    store::Reducer::new(self.clone(), kind.clone(), namespace),
                );
                // A role may be on its way, but a selector that the server cannot read will stay so.
                let is_hopeless = |state: &WatchState| matches!(state, WatchState::Rejected(error) if error.is(400));
                if let WatchState::Rejected(source) =
                    feed.wait_for(|state| matches!(state, WatchState::Live) || is_hopeless(state)).await
                {
                    return Err(Error::Watch { kind: watch.kind.clone(), source });
                }
                feeds.push(feed);
            }
        }
        for feed in self.kinds.iter().flat_map(|kind| kind.store.watch_records()).collect::<Vec<_>>() {
            feed.started().await;
        }
        for feed in self
            .kinds
            .iter()
            .flat_map(|kind| kind.store.watch_objects(kind.fleet.watch.watch_dependents))
            .collect::<Vec<_>>()
        {
            feed.started().await;
        }
        Ok(feeds)
    }
}

async fn served(site: &Site, watch: &Watch) -> Result<Arc<ApiResource>, Error> {
    let (api_version, mut catalog) = (watch.api_version(), site.cluster.discovery.catalog());
    for _ in 0..DISCOVERY_TRIES {
        match catalog.find(&api_version, &watch.kind) {
            Some(resource) if resource.has_status => return Ok(resource),
            Some(_) => return Err(Error::NoStatus(watch.kind.clone())),
            None => tokio::time::sleep(Duration::from_millis(250)).await,
        }
        catalog = site.cluster.discovery.refresh(Duration::ZERO).await?;
    }
    Err(Error::Unserved { api_version, kind: watch.kind.clone(), line: watch.line })
}
