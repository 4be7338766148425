//! Answers a chart's `lookup` from the cluster, within the watch's policy and with the rights of the release.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use helm_chart::Values;
use serde_json::{Value, json};

use super::error::Error;
use super::target::TargetCluster;
use crate::cluster::health::Health;
use crate::cluster::summary::RawObject;
use crate::cluster::{
    Api, ApiContext, ApiError, ApiResource, Catalog, Discovery, Namespaces, ObjectId, ObjectRef, Query,
};
use crate::digest::Digest;
use crate::json;
use crate::storage::{Awaited, LookupKey, RecordedLookup, RenderDependencies, RevisionState};
use crate::watches::Watch;

/// A user's value can reach `tpl` and call `lookup`, so the size of one list is bounded.
const MAX_LIST_BYTES: usize = 8 << 20;
/// A lookup of an unknown kind reads discovery again, unless it is newer than this.
const MAX_DISCOVERY_AGE: Duration = Duration::from_secs(5);

/// Whether a reconcile repeats the deployed revision's lookups. No watch covers them, so that costs requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookups {
    Repeat,
    Skip,
}

/// What is kept of each object that a lookup returned.
#[derive(Default)]
pub struct LookupResult(Vec<Found>);

struct Found {
    id: ObjectId,
    digest: Digest,
    is_healthy: bool,
}

impl LookupResult {
    /// The release's own objects are left out, or each revision would cause the next.
    pub fn digest(&self, own: &HashSet<ObjectId>) -> Digest {
        Digest::of(self.0.iter().filter(|found| !own.contains(&found.id)).map(|found| found.digest))
    }

    /// What an object that the lookup covers had yet to become.
    pub fn awaited(&self, id: ObjectId) -> Option<Awaited> {
        match self.0.iter().find(|found| found.id == id) {
            None => Some(Awaited::Created),
            Some(found) if found.is_healthy => None,
            Some(_) => Some(Awaited::Healthy),
        }
    }

    pub fn add(&mut self, resource: &ApiResource, object: &Value) {
        // Release records change with every revision.
        if object["type"] == "helm.sh/release.v1" {
            return;
        }
        let metadata = &object["metadata"];
        let [namespace, name] = ["namespace", "name"].map(|key| json::text(&metadata[key]));
        let fields: Vec<_> = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata").collect();
        let stable_metadata = ["name", "uid", "labels", "annotations"].map(|key| &metadata[key]);
        let is_healthy = RawObject::parse(&json::bytes(object))
            .is_ok_and(|object| object.summary(resource).health.health == Health::Healthy);
        self.0.push(Found {
            id: ObjectId::new(resource.group(), &resource.kind, namespace, name),
            digest: Digest::of_json(&(fields, stable_metadata)),
            is_healthy,
        });
    }
}

#[derive(Clone)]
pub struct LookupClient {
    api: Api,
    discovery: Arc<Discovery>,
    watch: Arc<Watch>,
    /// The namespace that `.` means in the policy.
    tenant_namespace: String,
}

impl LookupClient {
    pub fn new(target: &TargetCluster, api: Api, watch: &Arc<Watch>, tenant_namespace: &str) -> Self {
        let discovery = target.cluster.discovery.clone();
        Self { api, discovery, watch: watch.clone(), tenant_namespace: tenant_namespace.into() }
    }

    /// Whether a capability or a lookup that the revision was rendered with has another answer now. A lookup that fails
    /// counts as unchanged, and is repeated next time.
    pub async fn has_cluster_changed(&self, state: &RevisionState, lookups: Lookups) -> bool {
        let Some(dependencies) = &state.dependencies else { return false };
        if dependencies.have_capabilities_changed(&self.catalog()) {
            return true;
        }
        if lookups == Lookups::Skip {
            return false;
        }
        let own = state.baseline.ids().collect();
        for RecordedLookup { key, result } in &dependencies.lookups {
            if self.lookup(key).await.is_ok_and(|(_, now)| now.digest(&own) != *result) {
                return true;
            }
        }
        false
    }

    /// The Secrets that a render looked up by name, as far as they can still be read.
    pub async fn read_secrets(&self, dependencies: &RenderDependencies) -> Result<Vec<Value>, Error> {
        let keys = dependencies.lookups.iter().map(|lookup| &lookup.key);
        let mut secrets = Vec::new();
        for key in keys.filter(|key| key.kind == "Secret" && !key.name.is_empty()) {
            match self.lookup(key).await {
                Ok((secret, _)) => secrets.push(secret.into()),
                Err(error) if error.class().is_transient() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(secrets)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.discovery.catalog()
    }

    /// Returns what the template gets, and its digests.
    pub async fn lookup(&self, key: &LookupKey) -> Result<(Values, LookupResult), Error> {
        let LookupKey { api_version, kind, namespace, name } = key;
        let subject = format!("{kind} {namespace}/{name}");
        let mut catalog = self.discovery.catalog();
        if !catalog.serves(api_version, kind) {
            catalog = self.discovery.refresh(MAX_DISCOVERY_AGE).await.context("look up", &subject)?;
        }
        let Some(resource) = catalog.find(api_version, kind) else {
            catalog.has_api(&format!("{api_version}/{kind}"))?;
            // As in Helm, an unknown kind in a known group version finds nothing, and an unknown group version is an error.
            let unserved = Error::Unserved { api_version: api_version.clone(), kind: kind.clone() };
            return if catalog.capabilities.has(api_version) { Ok(Default::default()) } else { Err(unserved) };
        };
        if let Some(policy) = &self.watch.policy {
            policy
                .check(resource.group(), kind, resource.namespaced.then_some(namespace), &self.tenant_namespace)
                .map_err(|violation| Error::Policy { what: format!("the lookup of {subject}"), violation })?;
        }
        let answer = self.fetch(resource, key).await;
        if matches!(answer, Err(ApiError::NotServed(_))) {
            self.discovery.refresh(Duration::ZERO).await.context("look up", &subject)?;
        }
        Ok(answer.context("look up", &subject)?)
    }

    async fn fetch(&self, resource: Arc<ApiResource>, key: &LookupKey) -> Result<(Values, LookupResult), ApiError> {
        let LookupKey { api_version, kind, namespace, name } = key;
        let mut result = LookupResult::default();
        if !ObjectRef::is_segment(name) || !ObjectRef::is_segment(namespace) {
            return Ok((Values::new(), result));
        }
        let mut answer = Value::Null;
        if name.is_empty() {
            let namespaces = if namespace.is_empty() { Namespaces::All } else { Namespaces::One(namespace.clone()) };
            let items = self.list(&Query::all(resource.clone(), namespaces)).await?;
            for item in &items {
                result.add(&resource, item);
            }
            answer = json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items});
        } else if let Some(object) = self.api.get_as(&ObjectRef::new(resource.clone(), namespace, name)).await? {
            result.add(&resource, &object);
            answer = object;
        }
        Ok((std::mem::take(json::map_at(&mut answer, &[])), result))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Value>, ApiError> {
        let mut items = Vec::new();
        let mut size = 0;
        let mut collect = |item: &[u8]| {
            size += item.len();
            if size <= MAX_LIST_BYTES
                && let Ok(mut item) = serde_json::from_slice::<Value>(item)
            {
                // The items of a list have no apiVersion and kind. Go's client adds them, so charts expect them.
                let fields = json::map_at(&mut item, &[]);
                fields.insert("apiVersion".into(), query.resource.api_version.as_str().into());
                fields.insert("kind".into(), query.resource.kind.as_str().into());
                json::map_at(&mut item, &["metadata"]).remove("managedFields");
                items.push(item);
            }
        };
        match self.api.list(query, &mut collect).await {
            Err(error) if error.is(404) => Err(ApiError::NotServed(query.resource.clone())),
            Err(error) => Err(error),
            _ if size > MAX_LIST_BYTES => Err(ApiError::too_large(MAX_LIST_BYTES)),
            _ => Ok(items),
        }
    }
}
