//! Connections to remote clusters. Resources whose Secrets hold the same credentials share one, with its watches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::admission::Workers;
use super::manager::Options;
use super::sources::Sources;
use crate::cluster::credentials::{self, Destination};
use crate::cluster::{Api, ApiContext, ClientOptions, ObjectRef, WatchScope, address_of};
use crate::digest::Digest;
use crate::memory::{Budget, MIB, Share};
use crate::release::{Error, Locality, TargetCluster, sources};
use crate::sync::lock;
use crate::telemetry::metrics::METRICS;

/// This is shorter than for the local cluster, so that the status soon says that a remote one is down.
const TIMEOUT: Duration = Duration::from_secs(20);
/// This has room for an object of the largest size.
const MAX_REPLIES: usize = 16 * MIB;
/// Ordinary discovery and watch events fit in this, so a cluster that sends huge ones does not stop the others.
const OWN_REPLIES: usize = MIB;

pub struct Remotes {
    local: Arc<TargetCluster>,
    client_options: ClientOptions,
    managed_selector: String,
    workers_per_cluster: usize,
    memory_budget: Arc<Budget>,
    /// The memory for what all remote clusters send outside any reconcile.
    replies: Share,
    clusters: WeakMap<TargetCluster>,
    workers: WeakMap<Workers>,
}

impl Remotes {
    pub fn new(local: Arc<TargetCluster>, managed_selector: String, options: &Options) -> Self {
        Self {
            client_options: ClientOptions { timeout: TIMEOUT, ..local.cluster.api.options().clone() },
            local,
            managed_selector,
            workers_per_cluster: options.workers,
            memory_budget: options.memory_budget.clone(),
            replies: Share::for_remote_replies(MAX_REPLIES),
            clusters: WeakMap(Mutex::default()),
            workers: WeakMap(Mutex::default()),
        }
    }

    /// Limits how many reconciles run at once for one cluster Secret, apart from all other reconciles.
    pub fn workers(&self, namespace: &str, secret: &str) -> Arc<Workers> {
        self.workers.get_or_insert(
            Digest::of([namespace, secret]),
            Arc::new(Workers::new(self.workers_per_cluster, &self.memory_budget)),
        )
    }

    /// `body` is the JSON of the Secret. `tracked` are the sources of the resource that names it.
    pub async fn connect(
        &self,
        secret: &ObjectRef,
        body: &[u8],
        tracked: &mut Sources,
    ) -> Result<Arc<TargetCluster>, Error> {
        let data = sources::data(secret, body)?;
        let key = Digest::of(["server", "config", "value"].map(|field| data.get(field).map_or(&[][..], Vec::as_slice)));
        if let Some(connected) = self.clusters.get(key) {
            return Ok(connected);
        }
        let config = match credentials::from_secret(&data) {
            Ok(Destination::Remote(config)) => *config,
            // The release gets the rights that it would have without the annotation, under the watch's service account.
            Ok(Destination::InCluster) => return Ok(self.local.clone()),
            Err(why) => return Err(Error::Source { what: secret.to_string(), why: why.to_string() }),
        };
        let subject = format!("{} with {secret}", address_of(&config.cluster_url));
        tracked.set_connecting_to(Some(METRICS.host_label(&config.cluster_url)));
        let api = Api::new(config, self.client_options.clone())
            .context("connect to", &subject)?
            .charging(&self.replies.for_one_remote(OWN_REPLIES));
        let connected =
            TargetCluster::connect(api, WatchScope::EachNamespace, self.managed_selector.clone(), Locality::Remote)
                .await
                .context("connect to", &subject)?;
        tracked.set_connecting_to(None);
        Ok(self.clusters.get_or_insert(key, connected))
    }
}

/// Holds each value only for as long as somebody else does.
struct WeakMap<T>(Mutex<HashMap<Digest, Weak<T>>>);

impl<T> WeakMap<T> {
    fn get(&self, key: Digest) -> Option<Arc<T>> {
        lock(&self.0).get(&key).and_then(Weak::upgrade)
    }

    fn get_or_insert(&self, key: Digest, new: Arc<T>) -> Arc<T> {
        self.get(key).unwrap_or_else(|| {
            let mut values = lock(&self.0);
            values.retain(|_, value| value.strong_count() > 0);
            values.insert(key, Arc::downgrade(&new));
            new
        })
    }
}
