//! Finds the kinds of custom resource that a command is about.

use std::sync::Arc;

use futures::StreamExt;
use kube::core::SelectorExt;

use crate::cluster::{Api, ApiError, ApiResource, Catalog, Cluster, Namespaces, Query};
use crate::resource::Snapshot;
use crate::watches::Watch;

/// A kind counts as another controller's if this many of its resources have no release.
const SAMPLE_SIZE: usize = 50;
const CONCURRENT_LISTS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("the cluster serves no kind {0}")]
pub struct UnknownKind(String);

/// The kinds of watches.yaml.
pub struct Watched {
    pub served: Vec<Arc<ApiResource>>,
    /// The kinds whose CRDs are not installed.
    pub unserved: Vec<String>,
}

impl Watched {
    pub fn find(watches: &[Watch], catalog: &Catalog) -> Self {
        let mut found = Self { served: Vec::new(), unserved: Vec::new() };
        for watch in watches {
            match catalog.find_any(&watch.api_version(), &watch.kind) {
                Some(_) if found.served.iter().any(|known| known.is(&watch.group, &watch.kind)) => {}
                Some(resource) => found.served.push(resource),
                None => found.unserved.push(watch.kind.clone()),
            }
        }
        found
    }

    /// The kind that `word` names as kubectl takes it. A watched kind wins over another group's of the same name.
    pub fn named(&self, word: &str, catalog: &Catalog) -> Result<Arc<ApiResource>, UnknownKind> {
        let is_named = |resource: &&Arc<ApiResource>| {
            [&resource.kind, &resource.plural].iter().any(|name| name.eq_ignore_ascii_case(word))
        };
        self.served
            .iter()
            .find(is_named)
            .cloned()
            .or_else(|| catalog.named(word))
            .ok_or_else(|| UnknownKind(word.into()))
    }
}

/// The entry of watches.yaml that the operator uses for a resource.
pub fn watch_for<'a>(watches: &'a [Watch], resource: &ApiResource, snapshot: &Snapshot) -> Option<&'a Watch> {
    let mut of_kind = watches.iter().filter(|watch| resource.is(&watch.group, &watch.kind));
    of_kind.find(|watch| watch.selector.matches(&snapshot.metadata.labels))
}

/// The custom kinds whose resources carry the operator's finalizer or status, among those that the user may list. This
/// needs no right to read CRDs, which a tenant seldom has.
pub async fn with_releases(cluster: &Cluster, namespaces: &Namespaces) -> Vec<Arc<ApiResource>> {
    let catalog = cluster.discovery.catalog();
    let mut custom: Vec<Arc<ApiResource>> = Vec::new();
    for (api_version, kind) in catalog.capabilities.api_versions().iter().filter_map(|name| name.rsplit_once('/')) {
        // A group without a version gives the preferred one.
        let Some(resource) = catalog.find_any(&format!("{}/", ApiResource::group_of(api_version)), kind) else {
            continue;
        };
        if resource.has_status && !resource.is_built_in() && !custom.contains(&resource) {
            custom.push(resource);
        }
    }
    let checks = futures::stream::iter(custom).map(|resource| async {
        let query = |namespaces| Query::all(resource.clone(), namespaces);
        let found = match has_release(&cluster.api, &query(namespaces.clone())).await {
            Err(error) if error.is(403) && *namespaces == Namespaces::All => {
                has_release(&cluster.api, &query(Namespaces::One(cluster.api.default_namespace().into()))).await
            }
            other => other,
        };
        matches!(found, Ok(true)).then_some(resource)
    });
    checks.buffered(CONCURRENT_LISTS).filter_map(std::future::ready).collect().await
}

async fn has_release(api: &Api, query: &Query) -> Result<bool, ApiError> {
    let mut seen = 0;
    let mut found = false;
    let mut look = |body: &[u8]| {
        seen += 1;
        found = Snapshot::parse(body).is_ok_and(|it| it.has_finalizer() || it.status.deployed_release().is_some());
        // Only an error ends a list early.
        if found || seen == SAMPLE_SIZE { Err(ApiError::Decode("enough was read".into())) } else { Ok(()) }
    };
    match api.try_list(query, &mut look).await {
        Err(error) if seen == 0 => Err(error),
        _ => Ok(found),
    }
}
