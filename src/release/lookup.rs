//! Answers a chart's `lookup` from the cluster, within the watch's policy and with the rights of the release.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::error::Error;
use super::target::TargetCluster;
use crate::cluster::expressions::judged;
use crate::cluster::health::Health;
use crate::cluster::summary::RawObject;
use crate::cluster::{
    Api, ApiContext, ApiError, ApiResource, Buffer, Catalog, Discovery, Namespaces, ObjectId, ObjectRef, Query,
};
use crate::digest::Digest;
use crate::json;
use crate::memory::{MIB, Reservation, Reserved, Share};
use crate::storage::{Awaited, LookupKey, RecordedLookup, RenderDependencies, RevisionState};
use crate::watches::Watch;

/// A user's value can reach `tpl` and call `lookup`, so the size of one list is bounded.
const MAX_LIST_BYTES: usize = 32 * MIB;
const NOTHING_FOUND: &str = "{}";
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

/// What a lookup returned.
pub struct Answer {
    /// What the template gets, as JSON. Its memory is not reserved.
    pub json: String,
    pub result: LookupResult,
    /// This covers `result`.
    pub memory: Reservation,
}

/// Which parts of an `Answer` are wanted. A list takes far less memory without its JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Everything,
    OnlyResult,
}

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

    pub fn add(&mut self, watch: &Watch, resource: &ApiResource, object: &Value) {
        // Release records change with every revision.
        if object["type"] == "helm.sh/release.v1" {
            return;
        }
        let metadata = &object["metadata"];
        let [namespace, name] = ["namespace", "name"].map(|key| json::text(&metadata[key]));
        let fields: Vec<_> = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata").collect();
        let stable_metadata = ["name", "uid", "labels", "annotations"].map(|key| &metadata[key]);
        let is_healthy = RawObject::parse(&json::bytes(object)).is_ok_and(|object| {
            judged(object.summary(resource), watch.expressions.as_deref(), resource, &object).health.health
                == Health::Healthy
        });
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
            if self.lookup(key, Wanted::OnlyResult).await.is_ok_and(|now| now.result.digest(&own) != *result) {
                return true;
            }
        }
        false
    }

    /// The JSON of the Secrets that a render looked up by name, as far as they can still be read.
    pub async fn read_secrets(&self, dependencies: &RenderDependencies) -> Result<Reserved<Vec<String>>, Error> {
        let keys = dependencies.lookups.iter().map(|lookup| &lookup.key);
        let mut secrets = Vec::new();
        let mut memory = self.memory().reserve_nothing();
        for key in keys.filter(|key| key.kind == "Secret" && !key.name.is_empty()) {
            match self.lookup(key, Wanted::Everything).await {
                Ok(Answer { json, .. }) => {
                    memory.grow_by(json.len()).context("keep", "the Secrets that the chart looked up")?;
                    secrets.push(json);
                }
                Err(error) if error.is_inconclusive() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(memory.covering(secrets))
    }

    pub fn memory(&self) -> &Share {
        self.api.memory()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.discovery.catalog()
    }

    pub async fn lookup(&self, key: &LookupKey, wanted: Wanted) -> Result<Answer, Error> {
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
            return if catalog.capabilities.has(api_version) { Ok(self.nothing_found()) } else { Err(unserved) };
        };
        if let Some(policy) = &self.watch.policy {
            policy
                .check(resource.group(), kind, resource.namespaced.then_some(namespace), &self.tenant_namespace)
                .map_err(|violation| Error::Policy { what: format!("the lookup of {subject}"), violation })?;
        }
        let answer = self.fetch(resource, key, wanted).await;
        if matches!(answer, Err(ApiError::NotServed(_))) {
            self.discovery.refresh(Duration::ZERO).await.context("look up", &subject)?;
        }
        Ok(answer.context("look up", &subject)?)
    }

    fn nothing_found(&self) -> Answer {
        Answer { json: NOTHING_FOUND.into(), result: LookupResult::default(), memory: self.memory().reserve_nothing() }
    }

    async fn fetch(&self, resource: Arc<ApiResource>, key: &LookupKey, wanted: Wanted) -> Result<Answer, ApiError> {
        let LookupKey { namespace, name, .. } = key;
        if !ObjectRef::is_segment(name) || !ObjectRef::is_segment(namespace) {
            return Ok(self.nothing_found());
        }
        if !name.is_empty() {
            return self.get(ObjectRef::new(resource, namespace, name)).await;
        }
        let namespaces = if namespace.is_empty() { Namespaces::All } else { Namespaces::One(namespace.clone()) };
        match self.list(&Query::all(resource.clone(), namespaces), wanted).await {
            Err(error) if error.is(404) => Err(ApiError::NotServed(resource)),
            answer => answer,
        }
    }

    async fn get(&self, object: ObjectRef) -> Result<Answer, ApiError> {
        let mut answer = self.nothing_found();
        let Some(body) = self.api.get(&object).await? else { return Ok(answer) };
        let (bytes, watch) = (memory_to_digest(&body), self.watch.clone());
        let digest = move || {
            let tree: Value = serde_json::from_slice(&body)?;
            answer.result.add(&watch, &object.resource, &tree);
            Ok(Answer { json: json::string(&tree), ..answer })
        };
        self.memory().run(bytes, digest).await?
    }

    /// Only one item at a time is held as a tree.
    async fn list(&self, query: &Query, wanted: Wanted) -> Result<Answer, ApiError> {
        let ApiResource { api_version, kind, .. } = &*query.resource;
        let mut answer = self.nothing_found();
        let mut list = Buffer::new(MAX_LIST_BYTES, self.memory());
        let [quoted_version, list_kind] = [api_version, &format!("{kind}List")].map(json::string);
        list.push(
            format!(r#"{{"apiVersion":{quoted_version},"kind":{list_kind},"metadata":{{}},"items":["#).as_bytes(),
        )?;
        let mut separator = "";
        let mut collect = |item: &[u8]| {
            let _tree = self.memory().reserve(memory_to_digest(item))?;
            let Ok(mut item) = serde_json::from_slice::<Value>(item) else { return Ok(()) };
            // The items of a list have no apiVersion and kind. Go's client adds them, so charts expect them.
            let fields = json::map_at(&mut item, &[]);
            fields.insert("apiVersion".into(), api_version.as_str().into());
            fields.insert("kind".into(), kind.as_str().into());
            json::map_at(&mut item, &["metadata"]).remove("managedFields");
            answer.memory.grow_by(2 * size_of::<Found>())?;
            answer.result.add(&self.watch, &query.resource, &item);
            if wanted == Wanted::Everything {
                list.push(std::mem::replace(&mut separator, ",").as_bytes())?;
                list.push(&json::bytes(&item))?;
            }
            Ok(())
        };
        self.api.try_list(query, &mut collect).await?;
        list.push(b"]}")?;
        Ok(Answer { json: list.into_text()?, ..answer })
    }
}

/// The object's tree, and the text that is made of it again.
fn memory_to_digest(object: &[u8]) -> usize {
    json::tree_size(object) + 2 * object.len()
}
