//! Talking to one API server: requests, discovery, watches, the merge, health and Leases.

mod api;
pub mod credentials;
mod discovery;
mod error;
pub mod event;
pub mod health;
pub mod lease;
mod list;
pub mod merge;
mod object;
pub mod object_cache;
pub mod review;
mod schema;
pub mod summary;
mod throttle;
pub mod watcher;

use std::sync::Arc;

pub use api::{Api, ClientOptions, Propagation, Write};
pub use discovery::{Catalog, Discovery};
pub use error::ApiError;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Preconditions;
pub use list::Query;
pub use object::{ApiResource, ObjectId, ObjectRef};
pub use schema::{Schema, Schemas};

use object_cache::ObjectCache;

/// An API server, and what all releases there share.
pub struct Cluster {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub schemas: Schemas,
    pub object_cache: Arc<ObjectCache>,
}

/// How widely watches look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WatchScope {
    WholeCluster,
    /// One watch for each namespace in use, for credentials that may have no rights elsewhere.
    EachNamespace,
}

impl WatchScope {
    /// The namespace to watch for an object in `namespace`; empty for all.
    pub fn scope(self, namespace: &str) -> &str {
        if self == Self::WholeCluster { "" } else { namespace }
    }
}

impl Cluster {
    /// Released objects are those that match the label selector `managed_selector`.
    pub async fn connect(api: Api, scope: WatchScope, managed_selector: String) -> Result<Self, ApiError> {
        let discovery = Discovery::start(api.clone()).await?;
        let object_cache = Arc::new(ObjectCache::new(api.clone(), scope, managed_selector));
        Ok(Self { api, discovery, schemas: Schemas::default(), object_cache })
    }

    pub async fn schema(&self, resource: &ApiResource) -> Result<Arc<Schema>, ApiError> {
        self.schemas.get(&self.api, resource, &self.discovery.catalog()).await
    }
}
