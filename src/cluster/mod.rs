//! Talking to one API server: requests, discovery, watches, the merge, health and Leases.

mod api;
pub mod credentials;
mod discovery;
mod error;
pub mod event;
pub mod feed;
pub mod health;
pub mod inventory;
pub mod lease;
mod list;
pub mod merge;
mod object;
pub mod review;
mod schema;
pub mod summary;
mod throttle;

use std::sync::Arc;

pub use api::{Api, Patience, Write};
pub use discovery::{Catalog, Discovery};
pub use error::ApiError;
pub use list::Query;
pub use object::{Handle, ObjectId, Resource};
pub use schema::{Schema, Schemas};

use inventory::Inventory;

/// An API server, and what all releases there share.
pub struct Cluster {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub schemas: Schemas,
    pub inventory: Arc<Inventory>,
}

/// How widely watches look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    WholeCluster,
    /// One watch for each namespace in use, for credentials that may have no rights elsewhere.
    EachNamespace,
}

impl Reach {
    /// The namespace to watch for an object in `namespace`; empty for all.
    pub fn scope(self, namespace: &str) -> &str {
        if self == Self::WholeCluster { "" } else { namespace }
    }
}

impl Cluster {
    /// Released objects are those that match the label selector `released`.
    pub async fn connect(api: Api, reach: Reach, released: String) -> Result<Self, ApiError> {
        let discovery = Discovery::start(api.clone()).await?;
        let inventory = Arc::new(Inventory::new(api.clone(), reach, released));
        Ok(Self { api, discovery, schemas: Schemas::default(), inventory })
    }

    pub async fn schema(&self, resource: &Resource) -> Result<Arc<Schema>, ApiError> {
        self.schemas.get(&self.api, resource, &self.discovery.catalog()).await
    }
}
