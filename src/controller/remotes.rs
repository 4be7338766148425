//! Other clusters. Resources whose Secrets hold the same credentials share one connection and one set of watches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::cluster::{Api, ClientOptions, ObjectRef, WatchScope, credentials};
use crate::digest::Digest;
use crate::release::{Error, Site, sources};
use crate::sync::lock;

/// Shorter than at home, so that the status soon says that a cluster is down.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Remotes {
    options: ClientOptions,
    managed_selector: String,
    workers: usize,
    sites: Shared<Site>,
    lanes: Shared<Semaphore>,
}

/// Things that last while somebody holds them.
struct Shared<T>(Mutex<HashMap<Digest, Weak<T>>>);

impl<T> Shared<T> {
    fn get(&self, key: Digest) -> Option<Arc<T>> {
        lock(&self.0).get(&key).and_then(Weak::upgrade)
    }

    /// Keeps the one that is there, if somebody was quicker.
    fn share(&self, key: Digest, new: Arc<T>) -> Arc<T> {
        self.get(key).unwrap_or_else(|| {
            let mut table = lock(&self.0);
            table.retain(|_, held| held.strong_count() > 0);
            table.insert(key, Arc::downgrade(&new));
            new
        })
    }
}

impl Remotes {
    pub fn new(options: ClientOptions, managed_selector: String, workers: usize) -> Self {
        let options = ClientOptions { timeout: TIMEOUT, ..options };
        Self { options, managed_selector, workers, sites: Shared(Mutex::default()), lanes: Shared(Mutex::default()) }
    }

    /// Bounds the passes for one cluster Secret, apart from all others.
    pub fn lane(&self, namespace: &str, secret: &str) -> Arc<Semaphore> {
        self.lanes.share(Digest::of([namespace, secret]), Arc::new(Semaphore::new(self.workers)))
    }

    /// `body` is the Secret.
    pub async fn connect(&self, secret: &ObjectRef, body: &[u8]) -> Result<Arc<Site>, Error> {
        let data = sources::data(secret, body)?;
        let key = Digest::of(["server", "config", "value"].map(|field| data.get(field).map_or(&[][..], Vec::as_slice)));
        if let Some(site) = self.sites.get(key) {
            return Ok(site);
        }
        let config = credentials::from_secret(&data)
            .await
            .map_err(|why| Error::Source { what: secret.to_string(), why: why.to_string() })?;
        let what = format!("connect to {} with {secret}", config.cluster_url.to_string().trim_end_matches('/'));
        let failed = |error| Error::api(&what, error);
        let api = Api::new(config, self.options.clone()).map_err(failed)?;
        let site =
            Site::connect(api, WatchScope::EachNamespace, self.managed_selector.clone(), true).await.map_err(failed)?;
        Ok(self.sites.share(key, site))
    }
}
