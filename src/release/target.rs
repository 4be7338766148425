//! A cluster that releases are installed in: the operator's own, or a remote one.

use std::sync::Arc;

use crate::cluster::{Api, ApiError, Cluster, WatchScope};
use crate::storage::{OnDisconnect, RecordCache};
use crate::sync::Task;
use crate::watches::Watch;

/// Stands in the status for the address of the operator's own cluster, when a cluster Secret names that.
pub const IN_CLUSTER: &str = "in-cluster";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locality {
    Local,
    Remote,
}

pub struct TargetCluster {
    pub cluster: Cluster,
    pub(super) records: Arc<RecordCache>,
    locality: Locality,
    /// Queues every release in the cluster when its version or APIs change.
    _discovery_task: Task,
}

impl TargetCluster {
    /// `managed_selector` is the label selector that matches the objects of every release.
    pub async fn connect(
        api: Api,
        scope: WatchScope,
        managed_selector: String,
        locality: Locality,
    ) -> Result<Arc<Self>, ApiError> {
        let cluster = Cluster::connect(api.clone(), scope, managed_selector).await?;
        let on_disconnect = match locality {
            Locality::Local => OnDisconnect::Ignore,
            Locality::Remote => OnDisconnect::NotifyReleases,
        };
        let records = RecordCache::new(api, scope, on_disconnect);
        let mut changes = cluster.discovery.changes();
        let releases = records.clone();
        let discovery_task = Task::spawn(async move {
            while changes.changed().await.is_ok() {
                releases.notify_all();
            }
        });
        Ok(Arc::new(Self { cluster, records, locality, _discovery_task: discovery_task }))
    }

    /// What `status.release.server` says of this cluster.
    pub fn server(&self) -> &str {
        match self.locality {
            Locality::Local => IN_CLUSTER,
            Locality::Remote => self.cluster.api.address(),
        }
    }

    /// The client for a release's objects and lookups. It impersonates the watch's service account, if there is one. In
    /// a remote cluster it does not, because the credentials in the cluster's Secret set the rights there.
    pub(super) fn api_for(&self, watch: &Watch, tenant_namespace: &str) -> Api {
        match (&watch.service_account, self.locality) {
            (Some(account), Locality::Local) => self.cluster.api.impersonating(tenant_namespace, account),
            _ => self.cluster.api.clone(),
        }
    }
}
