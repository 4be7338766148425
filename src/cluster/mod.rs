//! Talking to one API server: requests, discovery, watches, the merge, health and Leases.

mod api;
mod body;
mod client;
mod counters;
pub mod credentials;
mod discovery;
mod error;
pub mod event;
pub mod expressions;
#[cfg(test)]
pub mod fake;
mod fence;
pub mod health;
pub mod lease;
mod list;
pub mod merge;
mod object;
pub mod object_cache;
pub mod pods;
pub mod review;
mod schema;
pub mod summary;
mod throttle;
mod warnings;
pub mod watcher;

use std::sync::Arc;

pub use api::{Api, ClientOptions, Propagation, Write, address_of};
pub use body::Buffer;
#[cfg(test)]
pub use client::Client;
pub use discovery::{Catalog, Discovery, Unavailable};
pub use error::{ApiContext, ApiError, ErrorResponse, RequestError};
pub use fence::WriteFence;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Preconditions;
pub use list::Query;
pub use object::{ApiResource, Namespaces, ObjectId, ObjectRef, is_dns_label, is_dns_subdomain};
pub use schema::{Schema, Schemas};
pub use warnings::Warnings;

use object_cache::ObjectCache;

/// An API server, and the caches that all releases there share.
pub struct Cluster {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub schemas: Schemas,
    pub object_cache: Arc<ObjectCache>,
}

/// Whether one watch may cover the whole cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WatchScope {
    WholeCluster,
    /// One watch for each namespace in use, for credentials that may have no rights elsewhere.
    EachNamespace,
}

impl WatchScope {
    /// What to watch in order to see an object whose `metadata.namespace` is `namespace`.
    pub fn covering(self, namespace: &str) -> Namespaces {
        let is_cluster_scoped = namespace.is_empty();
        if self == Self::WholeCluster || is_cluster_scoped {
            Namespaces::All
        } else {
            Namespaces::One(namespace.into())
        }
    }
}

impl Cluster {
    /// `managed_selector` is the label selector that matches the objects of every release.
    pub async fn connect(api: Api, scope: WatchScope, managed_selector: String) -> Result<Self, ApiError> {
        let discovery = Discovery::start(api.clone()).await?;
        let object_cache = Arc::new(ObjectCache::new(api.clone(), scope, managed_selector));
        Ok(Self { api, discovery, schemas: Schemas::default(), object_cache })
    }

    /// The schema is an unknown one if the server has given none, so that no merge depends on OpenAPI.
    pub async fn schema(&self, resource: &ApiResource) -> Arc<Schema> {
        self.schemas.get(&self.api, resource, &self.discovery.catalog()).await
    }
}
