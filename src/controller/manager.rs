//! What every reconcile shares: the flags, the clusters, and one controller for each watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::core::SelectorExt;

use super::dependents::Dependents;
use super::queue::{Queue, ResourceKey};
use super::remotes::Remotes;
use super::repository::WatchedRepository;
use super::store::Store;
use crate::cluster::{ApiResource, ObjectRef};
use crate::digest::Digest;
use crate::memory::Budget;
use crate::notify::Notifier;
use crate::release::{TargetCluster, WatchContext};
use crate::storage::{self, Location};
use crate::watches::{Settings, Watch};

pub struct Options {
    /// The namespaces to watch. If there are none, all are watched.
    pub namespaces: Vec<String>,
    /// A label selector for this replica's share of the resources. An empty one selects all.
    pub shard: String,
    /// Where pull Secrets are, and the default namespace for the releases of cluster-scoped resources.
    pub own_namespace: String,
    /// The default reconcile period.
    pub period: Duration,
    /// How many reconciles of each kind may run at once.
    pub workers: usize,
    pub memory_budget: Arc<Budget>,
    pub hide_overrides: bool,
    /// `None` without `--notify-url`.
    pub notifier: Option<Notifier>,
}

pub struct Manager {
    pub options: Options,
    /// The cluster that the custom resources are in.
    pub local: Arc<TargetCluster>,
    pub remotes: Remotes,
    pub controllers: Vec<Arc<Controller>>,
    pub dependents: Dependents,
}

impl Manager {
    /// Where a resource's annotations and its watch ask for the release to be.
    pub fn wanted_location(&self, settings: &Settings) -> Location {
        settings.location(&self.options.own_namespace)
    }

    /// The controllers of every watch of this one's kind, in the order of watches.yaml.
    pub fn controllers_of_kind(&self, controller: &Controller) -> impl Iterator<Item = &Controller> {
        let resource = &controller.resource;
        self.controllers.iter().map(Arc::as_ref).filter(|other| other.resource.is(resource.group(), &resource.kind))
    }

    /// Whether an earlier watch of the kind selects a resource with these labels. Only the first watch serves it, because
    /// two would upgrade its release in turn for ever.
    pub fn is_served_earlier(&self, controller: &Controller, labels: &BTreeMap<String, String>) -> bool {
        let mut earlier = self.controllers_of_kind(controller).take_while(|other| !std::ptr::eq(*other, controller));
        earlier.any(|other| other.watch().selector.matches(labels))
    }
}

/// The controller of one watch.
pub struct Controller {
    /// Its name in metrics.
    pub name: String,
    pub resource: Arc<ApiResource>,
    pub releases: WatchContext,
    /// `None` for a bundled chart.
    pub repository: Option<WatchedRepository>,
    pub queue: Arc<Queue>,
    pub store: Store,
}

impl Controller {
    pub fn new(resource: Arc<ApiResource>, releases: WatchContext, repository: Option<WatchedRepository>) -> Self {
        let name = format!("{}-controller", resource.kind.to_lowercase());
        Self { queue: Queue::new(&name), name, resource, releases, repository, store: Store::default() }
    }

    pub fn watch(&self) -> &Arc<Watch> {
        &self.releases.watch
    }

    pub fn reference(&self, key: &ResourceKey) -> ObjectRef {
        ObjectRef::new(self.resource.clone(), &key.namespace, &key.name)
    }

    pub fn owner_id(&self, key: &ResourceKey) -> Digest {
        storage::owner_id(self.resource.group(), &self.resource.kind, &key.namespace, &key.name)
    }

    /// Frees the resource's rollout slot for the next release, or takes the resource out of the queue for one.
    pub fn leave_rollout(&self, key: &ResourceKey) {
        self.releases.rollout.leave(self.owner_id(key));
    }
}
