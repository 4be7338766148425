//! What a server serves. One copy is shared by all releases there.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use helm_chart::{Capabilities, KubeVersion};
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use super::api::JSON;
use super::{Api, ApiError, ApiResource};
use crate::digest::Digest;
use crate::json;
use crate::sync::{Task, lock};

const REFRESH: Duration = Duration::from_secs(300);
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// What a server served at one moment.
pub struct Catalog {
    versions: BTreeMap<String, Served>,
    pub capabilities: Capabilities,
    pub kube_version: String,
    /// Covers the names of all versions and kinds.
    pub apis: Digest,
    pub(super) read_at: Instant,
}

/// The kinds of one group version. `None` in their place means that the server could not tell.
type Answer = (String, Option<Served>);

#[derive(Clone, Default)]
struct Served {
    resources: Vec<Arc<ApiResource>>,
    /// Helm lists the kinds of subresources, such as `Scale`, among the capabilities too.
    other_kinds: Vec<String>,
    /// Lower is more preferred within the group.
    rank: usize,
}

impl Catalog {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<Arc<ApiResource>> {
        self.versions.get(api_version)?.resources.iter().find(|resource| resource.kind == kind).cloned()
    }

    /// The kind at `api_version`, or else at the best version of its group that still serves it.
    pub fn find_any(&self, api_version: &str, kind: &str) -> Option<Arc<ApiResource>> {
        self.find(api_version, kind).or_else(|| {
            let group = self
                .versions
                .iter()
                .filter(|(name, _)| ApiResource::group_of(name) == ApiResource::group_of(api_version));
            let serving = group.filter_map(|(name, served)| Some((served.rank, self.find(name, kind)?)));
            serving.min_by_key(|(rank, _)| *rank).map(|(_, resource)| resource)
        })
    }

    /// The kind that `word` names as kubectl takes it: `Nginx`, `nginxes` or `nginx.example.com`. Custom kinds come first.
    pub fn named(&self, word: &str) -> Option<Arc<ApiResource>> {
        let (name, group) = word.split_once('.').unwrap_or((word, ""));
        let all =
            self.versions.values().flat_map(|served| served.resources.iter().map(|resource| (served.rank, resource)));
        let is_named = |resource: &ApiResource| {
            [&resource.kind, &resource.plural].iter().any(|known| known.eq_ignore_ascii_case(name))
                && (group.is_empty() || resource.group() == group)
        };
        let is_built_in =
            |resource: &ApiResource| !resource.group().contains('.') || resource.group().ends_with(".k8s.io");
        let best = all
            .filter(|(_, resource)| is_named(resource))
            .min_by_key(|(rank, resource)| (is_built_in(resource), *rank));
        best.map(|(_, resource)| resource.clone())
    }

    /// The capabilities that the server will have once it serves `extra` too.
    pub fn capabilities_with(&self, extra: &[Arc<ApiResource>]) -> Capabilities {
        let mut names = api_names(&self.versions);
        names.extend(
            extra.iter().flat_map(|new| [new.api_version.clone(), format!("{}/{}", new.api_version, new.kind)]),
        );
        names.sort();
        names.dedup();
        Capabilities::new(self.capabilities.kube_version().clone(), names)
    }
}

fn api_names(versions: &BTreeMap<String, Served>) -> Vec<String> {
    let mut names = Vec::new();
    for (version, served) in versions {
        let kinds = served.resources.iter().map(|resource| &resource.kind).chain(&served.other_kinds);
        names.push(version.clone());
        names.extend(kinds.map(|kind| format!("{version}/{kind}")));
    }
    names.sort();
    names.dedup();
    names
}

pub struct Discovery {
    api: Api,
    catalog: watch::Sender<Arc<Catalog>>,
    refreshing: tokio::sync::Mutex<()>,
    timer: Mutex<Option<Task>>,
}

impl Discovery {
    pub async fn start(api: Api) -> Result<Arc<Self>, ApiError> {
        let catalog = watch::Sender::new(Arc::new(read(&api, None).await?));
        let discovery = Arc::new(Self { api, catalog, refreshing: Default::default(), timer: Mutex::default() });
        let weak = Arc::downgrade(&discovery);
        *lock(&discovery.timer) = Some(Task::spawn(async move {
            loop {
                tokio::time::sleep(REFRESH).await;
                let Some(discovery) = weak.upgrade() else { return };
                if let Err(error) = discovery.refresh(REFRESH / 2).await {
                    tracing::warn!(%error, "Cannot refresh discovery; keeping the last answer");
                }
            }
        }));
        Ok(discovery)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// Announces each catalog whose version or APIs differ from the one before.
    pub fn changes(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// A catalog no older than `age`. Callers that come together share one read.
    pub async fn refresh(&self, age: Duration) -> Result<Arc<Catalog>, ApiError> {
        let asked = Instant::now();
        let _turn = self.refreshing.lock().await;
        let last = self.catalog();
        if last.read_at + age < asked {
            let new = Arc::new(read(&self.api, Some(&last)).await?);
            let changed = (&new.kube_version, new.apis) != (&last.kube_version, last.apis);
            self.catalog.send_if_modified(|catalog| {
                *catalog = new;
                changed
            });
        }
        Ok(self.catalog())
    }
}

async fn read(api: &Api, last: Option<&Catalog>) -> Result<Catalog, ApiError> {
    let read_at = Instant::now();
    let (version, core, groups) =
        futures::try_join!(fetch::<Value>(api, "/version", JSON), answers(api, "/api"), answers(api, "/apis"))?;
    let mut versions = BTreeMap::new();
    for (rank, (name, served)) in core.into_iter().chain(groups).enumerate() {
        // An aggregated API that is down has not gone: a chart that asks for it must not render differently.
        let served = served.or_else(|| last?.versions.get(&name).cloned()).unwrap_or_default();
        versions.insert(name, Served { rank, ..served });
    }
    let field = |name: &str| json::text(&version[name]).to_owned();
    let names = api_names(&versions);
    let kube_version = KubeVersion { version: field("gitVersion"), major: field("major"), minor: field("minor") };
    let (apis, capabilities) = (Digest::of(&names), Capabilities::new(kube_version, names));
    Ok(Catalog { versions, capabilities, kube_version: field("gitVersion"), apis, read_at })
}

async fn fetch<T: DeserializeOwned>(api: &Api, path: &str, accept: &str) -> Result<T, ApiError> {
    Ok(serde_json::from_slice(&api.call(Method::GET, path, accept, Bytes::new()).await?)?)
}

/// A reply from `/api` or `/apis`: `items` from a server that aggregates discovery, the others from one that doesn't.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Index {
    items: Vec<Group>,
    versions: Vec<String>,
    groups: Vec<Value>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Group {
    metadata: Value,
    versions: Vec<Version>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    subresource: String,
    scope: String,
    response_kind: Kind,
    subresources: Vec<Entry>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Kind {
    kind: String,
}

async fn answers(api: &Api, root: &str) -> Result<Vec<Answer>, ApiError> {
    let index: Index = fetch(api, root, AGGREGATED).await?;
    let mut answers = Vec::new();
    for group in index.items {
        for version in group.versions {
            let name = match json::text(&group.metadata["name"]) {
                "" => version.version,
                group => format!("{group}/{}", version.version),
            };
            let served = (version.freshness != "Stale").then(|| aggregated(&name, version.resources));
            answers.push((name, served));
        }
    }
    let named = index.groups.iter().flat_map(|group| json::items(&group["versions"]));
    let names: Vec<_> =
        named.map(|version| json::text(&version["groupVersion"]).to_owned()).chain(index.versions).collect();
    for name in names {
        let served = fetch(api, &ApiResource::root(&name), JSON).await.ok().map(|list| unaggregated(&name, &list));
        answers.push((name, served));
    }
    Ok(answers)
}

fn aggregated(api_version: &str, entries: Vec<Entry>) -> Served {
    let mut served = Served::default();
    for entry in entries {
        served.resources.push(Arc::new(ApiResource {
            api_version: api_version.into(),
            kind: entry.response_kind.kind,
            plural: entry.resource,
            namespaced: entry.scope == "Namespaced",
            has_status: entry.subresources.iter().any(|sub| sub.subresource == "status"),
        }));
        served.other_kinds.extend(entry.subresources.into_iter().map(|sub| sub.response_kind.kind));
    }
    served
}

fn unaggregated(api_version: &str, list: &Value) -> Served {
    let (mut served, entries) = (Served::default(), json::items(&list["resources"]));
    for entry in entries {
        let (plural, kind) = (json::text(&entry["name"]), json::text(&entry["kind"]).to_owned());
        if plural.contains('/') {
            served.other_kinds.push(kind);
            continue;
        }
        let has_status = entries.iter().any(|other| other["name"] == format!("{plural}/status"));
        let (api_version, namespaced) = (api_version.into(), entry["namespaced"] == true);
        served.resources.push(Arc::new(ApiResource {
            api_version,
            kind,
            plural: plural.into(),
            namespaced,
            has_status,
        }));
    }
    served
}
