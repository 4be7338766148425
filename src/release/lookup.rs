//! Answers a chart's `lookup` from the cluster, within the watch's policy and with the rights of the release.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use helm_chart::{Host, Values};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::compare::Variation;
use super::error::Error;
use super::target::TargetCluster;
use crate::clock;
use crate::cluster::{Api, ApiContext, ApiError, ApiResource, Discovery, Namespaces, ObjectId, ObjectRef, Query};
use crate::digest::{self, Digest};
use crate::json;
use crate::storage::{LookupKey, RecordedLookup, RevisionState};
use crate::sync::{block_on, lock};
use crate::watches::Watch;

/// A user's value can reach `tpl` and call `lookup`, so the number of calls in a render is bounded.
const MAX_CALLS: usize = 1000;
/// For the same reason, so is the size of one list.
const MAX_LIST_BYTES: usize = 8 << 20;
/// A lookup of an unknown kind reads discovery again, unless it is newer than this.
const MAX_DISCOVERY_AGE: Duration = Duration::from_secs(5);

/// Whether a reconcile repeats the deployed revision's lookups. No watch covers them, so that costs requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookups {
    Repeat,
    Skip,
}

/// A digest of each object that a lookup returned.
#[derive(Default)]
pub struct LookupResult(Vec<(ObjectId, Digest)>);

impl LookupResult {
    /// The release's own objects are left out, or each revision would cause the next.
    pub fn digest(&self, own: &HashSet<ObjectId>) -> Digest {
        Digest::of(self.0.iter().filter(|(id, _)| !own.contains(id)).map(|(_, digest)| digest))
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
        self.0.push((
            ObjectId::new(resource.group(), &resource.kind, namespace, name),
            Digest::of_json(&(fields, stable_metadata)),
        ));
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
        if !dependencies.matches_capabilities(&self.discovery.catalog()) {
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

    /// Returns what the template gets, and its digests.
    async fn lookup(&self, key: &LookupKey) -> Result<(Values, LookupResult), Error> {
        let LookupKey { api_version, kind, namespace, name } = key;
        let subject = format!("{kind} {namespace}/{name}");
        let mut catalog = self.discovery.catalog();
        if !catalog.serves(api_version, kind) {
            catalog = self.discovery.refresh(MAX_DISCOVERY_AGE).await.context("look up", &subject)?;
        }
        let Some(resource) = catalog.find(api_version, kind) else {
            // As in Helm, an unknown kind in a known group version finds nothing, and an unknown group version is an error.
            let unserved = Error::Unserved { api_version: api_version.clone(), kind: kind.clone() };
            return if catalog.capabilities.has(api_version) { Ok(Default::default()) } else { Err(unserved) };
        };
        if let Some(policy) = &self.watch.policy {
            policy
                .check(resource.group(), kind, resource.namespaced.then_some(namespace), &self.tenant_namespace)
                .map_err(|violation| Error::Policy { what: format!("the lookup of {subject}"), violation })?;
        }
        Ok(self.fetch(resource, key).await.context("look up", &subject)?)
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
            Err(error) if !error.is(404) => Err(error),
            _ if size > MAX_LIST_BYTES => Err(ApiError::too_large(MAX_LIST_BYTES)),
            _ => Ok(items),
        }
    }
}

/// Gives one render its lookups, its clock and its randomness. The render runs on a blocking thread.
pub struct ClusterHost {
    client: LookupClient,
    variation: Variation,
    log: Mutex<LookupLog>,
}

#[derive(Default)]
pub struct LookupLog {
    /// The first result for each key.
    pub results: Vec<(LookupKey, LookupResult)>,
    /// The error of the last failed lookup. The render's own error has only its text.
    pub error: Option<Error>,
    calls: usize,
}

impl ClusterHost {
    pub fn new(client: LookupClient, variation: Variation) -> Self {
        Self { client, variation, log: Mutex::default() }
    }

    pub fn into_log(self) -> LookupLog {
        std::mem::take(&mut lock(&self.log))
    }
}

impl Host for ClusterHost {
    fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Values, String> {
        let key = LookupKey {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        };
        if key.object_id(&self.client.discovery.catalog()).is_some_and(|id| self.variation.hidden.contains(&id)) {
            return Ok(Values::new());
        }
        let mut log = lock(&self.log);
        log.calls += 1;
        if log.calls > MAX_CALLS {
            return Err(format!("a render may call lookup at most {MAX_CALLS} times"));
        }
        let (values, result) = match block_on(self.client.lookup(&key)) {
            Ok(answer) => answer,
            Err(error) => return Err(log.error.insert(error).to_string()),
        };
        if !log.results.iter().any(|(known, _)| *known == key) {
            log.results.push((key, result));
        }
        Ok(values)
    }

    fn now(&self) -> Timestamp {
        clock::now() + self.variation.clock_skew
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        digest::fill_random(bytes);
    }
}
