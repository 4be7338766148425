//! Connections to remote clusters. Resources whose Secrets hold the same credentials share one, with its watches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::cluster::{Api, ApiContext, ClientOptions, ObjectRef, WatchScope, address_of, credentials};
use crate::digest::Digest;
use crate::release::{Error, Locality, TargetCluster, sources};
use crate::sync::lock;

/// This is shorter than for the local cluster, so that the status soon says that a remote one is down.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Remotes {
    client_options: ClientOptions,
    managed_selector: String,
    workers: usize,
    clusters: WeakMap<TargetCluster>,
    permits: WeakMap<Semaphore>,
}

impl Remotes {
    pub fn new(client_options: ClientOptions, managed_selector: String, workers: usize) -> Self {
        Self {
            client_options: ClientOptions { timeout: TIMEOUT, ..client_options },
            managed_selector,
            workers,
            clusters: WeakMap(Mutex::default()),
            permits: WeakMap(Mutex::default()),
        }
    }

    /// Limits how many reconciles run at once for one cluster Secret, apart from all other reconciles.
    pub fn cluster_permits(&self, namespace: &str, secret: &str) -> Arc<Semaphore> {
        self.permits.get_or_insert(Digest::of([namespace, secret]), Arc::new(Semaphore::new(self.workers)))
    }

    /// `body` is the JSON of the Secret.
    pub async fn connect(&self, secret: &ObjectRef, body: &[u8]) -> Result<Arc<TargetCluster>, Error> {
        let data = sources::data(secret, body)?;
        let key = Digest::of(["server", "config", "value"].map(|field| data.get(field).map_or(&[][..], Vec::as_slice)));
        if let Some(connected) = self.clusters.get(key) {
            return Ok(connected);
        }
        let config = credentials::from_secret(&data)
            .await
            .map_err(|why| Error::Source { what: secret.to_string(), why: why.to_string() })?;
        let subject = format!("{} with {secret}", address_of(&config.cluster_url));
        let api = Api::new(config, self.client_options.clone()).context("connect to", &subject)?;
        let connected =
            TargetCluster::connect(api, WatchScope::EachNamespace, self.managed_selector.clone(), Locality::Remote)
                .await
                .context("connect to", &subject)?;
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
