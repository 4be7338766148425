//! Connects `status`, `ui` and `diff` to a release's cluster, with the user's own rights.

use std::sync::Arc;

use crate::cluster::credentials::{self, Destination};
use crate::cluster::{Api, ApiContext, ApiError, ClientOptions, WatchScope};
use crate::release::{Error, Locality, TargetCluster, sources};
use crate::storage::Location;
use crate::watches::SourceKind;

/// Connects to the cluster that holds the custom resources. Remote clusters get the same `options`.
pub async fn connect(config: kube::Config, options: ClientOptions) -> Result<Arc<TargetCluster>, ApiError> {
    open(Api::new(config, options)?, Locality::Local).await
}

/// The cluster that a release is in. For a remote one, `namespace` holds the Secret with its credentials.
pub async fn target(
    local: &Arc<TargetCluster>,
    namespace: &str,
    release: &Location,
) -> Result<Arc<TargetCluster>, Error> {
    let Some(name) = &release.cluster else { return Ok(local.clone()) };
    let secret = sources::reference(SourceKind::Secret, namespace, name);
    let unusable = |why: String| Error::Source { what: secret.to_string(), why };
    let Some(body) = local.cluster.api.get(&secret).await.context("read", &secret)? else {
        return Err(unusable("it does not exist".into()));
    };
    let config = match credentials::from_secret(&sources::data(&secret, &body)?) {
        Ok(Destination::Remote(config)) => *config,
        Ok(Destination::InCluster) => return Ok(local.clone()),
        Err(why) => return Err(unusable(why.to_string())),
    };
    let api = Api::new(config, local.cluster.api.options().clone()).context("connect with", &secret)?;
    Ok(open(api, Locality::Remote).await.context("connect with", &secret)?)
}

/// The commands do not use the caches, so the scope and the selector have no effect.
async fn open(api: Api, locality: Locality) -> Result<Arc<TargetCluster>, ApiError> {
    TargetCluster::connect(api, WatchScope::EachNamespace, String::new(), locality).await
}
