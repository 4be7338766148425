//! Fetches each group version's OpenAPI document when a merge first needs it. No failure here stops a merge.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Document, Schema};
use crate::cluster::api::JSON;
use crate::cluster::{Api, ApiError, ApiResource, Catalog};
use crate::json;
use crate::memory::MIB;
use crate::sync::{Task, lock, offload};

/// How long after the start of a fetch merges wait for it. The fetch itself goes on, for later merges.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How long a fetch that failed, or that lacked the kind, stands before the next.
const RETRY_DELAY: Duration = Duration::from_secs(30);
/// The document of the core group, which is the largest that Kubernetes itself has, takes 2 MiB.
const MAX_DOCUMENT: usize = 16 * MIB;
const MAX_DECODED_DOCUMENT: usize = 48 * MIB;

/// The latest fetch of each group version that has needed a merge.
#[derive(Default)]
pub struct Schemas {
    fetches: Mutex<HashMap<String, Fetch>>,
    /// Documents are large and outside the memory budget, so only one is in memory at a time.
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct Fetch {
    /// The kind that it was started for.
    kind: String,
    server: ServerState,
    started: Instant,
    loaded: watch::Receiver<Loaded>,
    _task: Task,
}

/// What a schema depends on.
#[derive(Clone, PartialEq)]
struct ServerState {
    kube_version: String,
    /// CRDs change without notice, so their schemas last only as long as one catalog.
    catalog_read_at: Instant,
}

struct Loaded {
    /// The last schemas that the server gave, which may be those of an earlier fetch.
    kinds: HashMap<String, Arc<Schema>>,
    outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Pending,
    BuiltIn,
    Custom,
    Failed,
}

impl Schemas {
    /// The last schema that the server gave for the kind, or an unknown one if it has given none.
    pub(in crate::cluster) async fn get(&self, api: &Api, resource: &ApiResource, catalog: &Catalog) -> Arc<Schema> {
        lock(&self.fetches)
            .retain(|version, fetch| *version == resource.api_version || catalog.serves(version, &fetch.kind));
        let server = ServerState { kube_version: catalog.kube_version.clone(), catalog_read_at: catalog.read_at };
        self.get_for(api, resource, &server).await
    }

    async fn get_for(&self, api: &Api, resource: &ApiResource, server: &ServerState) -> Arc<Schema> {
        let (mut loaded, started) = self.current_fetch(api, resource, server);
        timeout_at(started + LONGEST_WAIT, loaded.wait_for(|loaded| loaded.outcome != Outcome::Pending)).await.ok();
        loaded.borrow().kinds.get(&resource.kind).cloned().unwrap_or_default()
    }

    fn current_fetch(
        &self,
        api: &Api,
        resource: &ApiResource,
        server: &ServerState,
    ) -> (watch::Receiver<Loaded>, Instant) {
        let mut fetches = lock(&self.fetches);
        let fetch = match fetches.remove(&resource.api_version) {
            Some(last) if !last.is_outdated(&resource.kind, server) => last,
            last => {
                let kinds = last.map(|last| last.loaded.borrow().kinds.clone()).unwrap_or_default();
                Fetch::start(api.clone(), self.turn.clone(), resource, server.clone(), kinds)
            }
        };
        let current = (fetch.loaded.clone(), fetch.started);
        fetches.insert(resource.api_version.clone(), fetch);
        current
    }
}

impl Fetch {
    fn start(
        api: Api,
        turn: Arc<tokio::sync::Mutex<()>>,
        resource: &ApiResource,
        server: ServerState,
        kinds: HashMap<String, Arc<Schema>>,
    ) -> Self {
        let (sender, loaded) = watch::channel(Loaded { kinds, outcome: Outcome::Pending });
        let api_version = resource.api_version.clone();
        let task = Task::spawn(async move {
            match read(&api, &turn, &api_version).await {
                Ok(Some(new)) => sender.send_modify(|loaded| *loaded = new),
                // An aggregated API may publish no schema, and a new CRD's comes late.
                Ok(None) => sender.send_modify(|loaded| loaded.outcome = Outcome::Failed),
                Err(error) => {
                    tracing::warn!(%error, api_version, "Cannot read the OpenAPI schema; merging without a fresh one");
                    sender.send_modify(|loaded| loaded.outcome = Outcome::Failed);
                }
            }
        });
        Self { kind: resource.kind.clone(), server, started: Instant::now(), loaded, _task: task }
    }

    fn is_outdated(&self, kind: &str, server: &ServerState) -> bool {
        let loaded = self.loaded.borrow();
        let may_retry = self.started.elapsed() >= RETRY_DELAY;
        match loaded.outcome {
            Outcome::Pending => false,
            Outcome::BuiltIn => self.server.kube_version != server.kube_version,
            Outcome::Custom => self.server != *server || (may_retry && !loaded.kinds.contains_key(kind)),
            Outcome::Failed => may_retry,
        }
    }
}

/// `None` if the server publishes no kind of this group version.
async fn read(api: &Api, turn: &tokio::sync::Mutex<()>, api_version: &str) -> Result<Option<Loaded>, ApiError> {
    let path = format!("/openapi/v3{}", ApiResource::root(api_version));
    let body = match api.open(Method::GET, &path, JSON, Bytes::new()).await {
        Err(error) if error.is(404) => return Ok(None),
        body => body?,
    };
    let _turn = turn.lock().await;
    let body = api.collect(body, MAX_DOCUMENT).await?;
    let api_version = api_version.to_owned();
    let compile = move || {
        if json::struct_size(&body) > MAX_DECODED_DOCUMENT {
            return Err(ApiError::TooLarge { limit: MAX_DECODED_DOCUMENT });
        }
        Ok(serde_json::from_slice::<Document>(&body)?.compile(&api_version))
    };
    let (kinds, built_in) = offload(compile).await?;
    let outcome = if built_in { Outcome::BuiltIn } else { Outcome::Custom };
    Ok((!kinds.is_empty()).then_some(Loaded { kinds, outcome }))
}
