//! Starts the operator: checks the watched kinds, fills the caches, and runs the workers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::dependents::Dependents;
use super::handler::ResourceHandler;
use super::manager::{Controller, Manager, Options};
use super::remotes::Remotes;
use super::repository::WatchedRepository;
use super::{metrics, worker};
use crate::charts::{ChartSource, Library, PullSecrets};
use crate::cluster::watcher::{WatchHandle, WatchState};
use crate::cluster::{Api, ApiError, ApiResource, Discovery, Namespaces, Query, WatchScope};
use crate::memory::Background;
use crate::release::{CHART_LABEL, Locality, ReleaseCache, TargetCluster, WatchContext};
use crate::repository::Purpose;
use crate::sync::Task;
use crate::watches::Watch;

/// A CRD that was applied together with the operator takes a moment to show in discovery.
const DISCOVERY_TRIES: u32 = 12;
const DISCOVERY_RETRY_DELAY: Duration = Duration::from_millis(250);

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

pub struct Operator(Arc<Manager>);

impl Operator {
    /// Checks that the cluster serves every watched kind. This writes nothing, so a standby replica does it too.
    pub async fn connect(api: Api, watches: Vec<Watch>, options: Options) -> Result<Self, Error> {
        let labels: BTreeSet<String> = watches.iter().map(|watch| watch.chart.label()).collect();
        let managed_selector = format!("{CHART_LABEL} in ({})", Vec::from_iter(labels).join(","));
        let scope = if options.namespaces.is_empty() { WatchScope::WholeCluster } else { WatchScope::EachNamespace };
        let local = TargetCluster::connect(api, scope, managed_selector.clone(), Locality::Local).await?;
        let remotes = Remotes::new(local.clone(), managed_selector, &options);

        let library = Library::new(Background::new(&options.memory_budget));
        let secrets = PullSecrets { api: local.cluster.api.clone(), namespace: options.own_namespace.clone() };

        let mut controllers: Vec<Arc<Controller>> = Vec::new();
        for watch in watches {
            // Every version of a kind shows the same resources, and the first watch that matches one serves it.
            let covers_it = |other: &Arc<Controller>| {
                let selector = &other.watch().selector;
                other.resource.is(&watch.group, &watch.kind) && (selector.selects_all() || *selector == watch.selector)
            };
            if controllers.iter().any(covers_it) {
                tracing::warn!(
                    kind = watch.kind,
                    version = watch.version,
                    line = watch.line,
                    "An earlier watch already covers every version of this kind"
                );
                continue;
            }
            let resource = find_watched_kind(&local.cluster.discovery, &watch).await?;
            let source =
                |chart| ChartSource::new(chart, watch.helm_version, Purpose::Operator, Some(secrets.clone()), &library);
            let repository = watch.chart.repository().map(source).map(WatchedRepository::new);
            controllers.push(Arc::new(Controller::new(
                resource,
                WatchContext::new(watch, options.hide_overrides),
                repository,
            )));
        }
        Ok(Self(Arc::new(Manager { options, local, remotes, controllers, dependents: Dependents::default() })))
    }

    /// Works until `stop` becomes true, and then finishes the reconciles that are running.
    pub async fn run(self, ready: &AtomicBool, stop: watch::Receiver<bool>) -> Result<(), Error> {
        let controllers = &self.0.controllers;
        metrics::register(controllers, &self.0.options.memory_budget);
        let mut stopped = stop.clone();
        let _watches = tokio::select! {
            watches = self.fill_caches() => watches?,
            _ = stopped.wait_for(|stop| *stop) => return Ok(()),
        };
        let _listings: Vec<Task> = controllers.iter().cloned().map(follow_repository).map(Task::spawn).collect();
        ready.store(true, Ordering::Relaxed);
        let resources: usize = controllers.iter().map(|controller| controller.store.len()).sum();
        tracing::info!(resources, memoryBudget = self.0.options.memory_budget.total(), "Starting workers");
        let workers =
            controllers.iter().map(|controller| worker::run(self.0.clone(), controller.clone(), stop.clone()));
        futures::future::join_all(workers).await;
        Ok(())
    }

    /// Lists the custom resources, then their records, then their objects. Each list says which items of the next to
    /// keep, so a release that is in sync costs no request of its own. Returns the watches on the custom resources.
    async fn fill_caches(&self) -> Result<Vec<WatchHandle>, Error> {
        let mut resource_watches = Vec::new();
        for controller in &self.0.controllers {
            let watch = controller.watch();
            tracing::info!(apiVersion = watch.api_version(), kind = watch.kind, chart = %watch.chart, "Watching resource");
            for namespaces in self.watched_namespaces(&controller.resource) {
                resource_watches.push(self.watch_resources(controller, namespaces).await?);
            }
        }
        self.start_watches(|_, cache| vec![cache.records.watch(&cache.location)]).await;
        self.start_watches(|watch, cache| {
            cache.track_stored_objects(watch);
            cache.objects.watches()
        })
        .await;
        Ok(resource_watches)
    }

    fn watched_namespaces(&self, resource: &ApiResource) -> Vec<Namespaces> {
        let named = &self.0.options.namespaces;
        if resource.namespaced && !named.is_empty() {
            named.iter().cloned().map(Namespaces::One).collect()
        } else {
            vec![Namespaces::All]
        }
    }

    /// Returns once the watch is live.
    async fn watch_resources(
        &self,
        controller: &Arc<Controller>,
        namespaces: Namespaces,
    ) -> Result<WatchHandle, Error> {
        let mut selectors = vec![controller.watch().selector.to_string(), self.0.options.shard.clone()];
        selectors.retain(|selector| !selector.is_empty());
        let query =
            Query { selector: selectors.join(","), ..Query::all(controller.resource.clone(), namespaces.clone()) };
        let handler = ResourceHandler::new(self.0.clone(), controller.clone(), namespaces);
        let watch = WatchHandle::start(self.0.local.cluster.api.clone(), query, handler);
        // A missing role may still be created, but a selector that the server cannot parse will stay invalid.
        let is_decided = |state: &WatchState| match state {
            WatchState::Live => true,
            WatchState::Rejected(error) => error.is(400),
            WatchState::Starting | WatchState::Broken(_) => false,
        };
        match watch.wait_for(is_decided).await {
            WatchState::Rejected(source) => Err(Error::Watch { kind: controller.watch().kind.clone(), source }),
            _ => Ok(watch),
        }
    }

    /// Calls `start` for the cache of every known release, and then waits for the first list of each watch it returns.
    async fn start_watches(&self, start: impl Fn(&Watch, &mut ReleaseCache) -> Vec<Arc<WatchHandle>>) {
        let mut watches: Vec<Arc<WatchHandle>> = Vec::new();
        for controller in &self.0.controllers {
            let mut seen = BTreeSet::new();
            controller.store.for_each_release_cache(|cache| {
                watches.extend(
                    start(controller.watch(), cache).into_iter().filter(|watch| seen.insert(Arc::as_ptr(watch))),
                );
            });
        }
        for watch in watches {
            watch.started().await;
        }
    }
}

async fn follow_repository(controller: Arc<Controller>) {
    if let Some(repository) = &controller.repository {
        repository.follow(&controller).await;
    }
}

async fn find_watched_kind(discovery: &Discovery, watch: &Watch) -> Result<Arc<ApiResource>, Error> {
    let api_version = watch.api_version();
    let mut catalog = discovery.catalog();
    for _ in 0..DISCOVERY_TRIES {
        match catalog.find(&api_version, &watch.kind) {
            Some(resource) if resource.has_status => return Ok(resource),
            Some(_) => return Err(Error::NoStatus(watch.kind.clone())),
            None => tokio::time::sleep(DISCOVERY_RETRY_DELAY).await,
        }
        catalog = discovery.refresh(Duration::ZERO).await?;
    }
    Err(Error::Unserved { api_version, kind: watch.kind.clone(), line: watch.line })
}
