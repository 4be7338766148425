//! What a server serves. One copy is shared by all releases there.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use helm_chart::{Capabilities, KubeVersion};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIResourceDiscovery, GroupVersionKind,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

use super::api::JSON;
use super::{Api, ApiError, ApiResource};
use crate::digest::Digest;
use crate::json;
use crate::memory::{MIB, Share};
use crate::sync::{Task, lock};

const REFRESH: Duration = Duration::from_secs(300);
/// All the replies of one read together. A kind takes about 3 KiB of this.
const MAX_DECODED: usize = 32 * MIB;

/// What a server served at one moment.
pub struct Catalog {
    versions: BTreeMap<String, Served>,
    pub capabilities: Capabilities,
    pub kube_version: String,
    /// A digest of the names of all group versions and kinds.
    pub apis: Digest,
    /// The group versions that the server names, but whose kinds it has never been able to tell us.
    unavailable: Vec<String>,
    pub(super) read_at: Instant,
}

/// Nothing can be concluded about the kinds of this group version, or about their objects.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "the API {0} is not answering, so the operator cannot tell what it serves. Mend the server behind its APIService, \
     or delete that APIService"
)]
pub struct Unavailable(String);

struct GroupVersion {
    api_version: String,
    /// `None` if the server could not tell, as for an aggregated API that is down.
    served: Option<Served>,
}

/// The kinds of one group version.
#[derive(Clone, Default)]
struct Served {
    resources: Vec<Arc<ApiResource>>,
    /// Helm lists the kinds of subresources, such as `Scale`, among the capabilities too.
    subresource_kinds: Vec<String>,
    /// Lower is more preferred within the group.
    rank: usize,
}

impl Catalog {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<Arc<ApiResource>> {
        self.versions.get(api_version)?.resources.iter().find(|resource| resource.kind == kind).cloned()
    }

    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        self.find(api_version, kind).is_some()
    }

    /// The kind at `api_version`, or else at the preferred version of its group that still serves it.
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

    /// Like `find_any`, for a caller that acts on the answer. `None` means that the kind is gone, with its objects.
    pub fn find_stored(&self, api_version: &str, kind: &str) -> Result<Option<Arc<ApiResource>>, Unavailable> {
        let found = self.find_any(api_version, kind);
        if found.is_none() {
            self.check_available(|version| ApiResource::group_of(version) == ApiResource::group_of(api_version))?;
        }
        Ok(found)
    }

    /// The answer of `.Capabilities.APIVersions.Has` for a group version, or for a group version and a kind.
    pub fn has_api(&self, name: &str) -> Result<bool, Unavailable> {
        self.check_available(|version| name.rsplit_once('/').is_some_and(|(of_kind, _)| of_kind == version))?;
        Ok(self.capabilities.has(name))
    }

    /// Fails unless the kinds of every group version are known.
    pub fn check_complete(&self) -> Result<(), Unavailable> {
        self.check_available(|_| true)
    }

    fn check_available(&self, matters: impl Fn(&str) -> bool) -> Result<(), Unavailable> {
        match self.unavailable.iter().find(|version| matters(version)) {
            Some(version) => Err(Unavailable(version.clone())),
            None => Ok(()),
        }
    }

    /// The kinds that this catalog really knows of a group version.
    fn known(&self, api_version: &str) -> Option<Served> {
        self.check_available(|version| version == api_version).ok()?;
        self.versions.get(api_version).cloned()
    }

    /// The kind that `word` names as kubectl takes it: `Nginx`, `nginxes`, `nginx.example.com` or
    /// `nginxes.v1.example.com`. Custom kinds come first.
    pub fn named(&self, word: &str) -> Option<Arc<ApiResource>> {
        let (name, group) = word.split_once('.').unwrap_or((word, ""));
        let api_version = group.split_once('.').map(|(version, group)| format!("{group}/{version}"));
        let all =
            self.versions.values().flat_map(|served| served.resources.iter().map(|resource| (served.rank, resource)));
        let is_named = |resource: &ApiResource| {
            [&resource.kind, &resource.plural].iter().any(|known| known.eq_ignore_ascii_case(name))
                && (group.is_empty()
                    || resource.group() == group
                    || api_version.as_ref() == Some(&resource.api_version))
        };
        let best = all
            .filter(|(_, resource)| is_named(resource))
            .min_by_key(|(rank, resource)| (resource.is_built_in(), *rank));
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
        let kinds = served.resources.iter().map(|resource| &resource.kind).chain(&served.subresource_kinds);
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

    /// Yields each catalog whose version or APIs differ from the one before.
    pub fn changes(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// A catalog no older than `max_age`. Concurrent callers share one read.
    pub async fn refresh(&self, max_age: Duration) -> Result<Arc<Catalog>, ApiError> {
        let requested_at = Instant::now();
        let _guard = self.refreshing.lock().await;
        let last = self.catalog();
        if last.read_at + max_age < requested_at {
            let new = Arc::new(read(&self.api, Some(&last)).await?);
            let changed =
                (&new.kube_version, new.apis, &new.unavailable) != (&last.kube_version, last.apis, &last.unavailable);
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
    let reader = &Reader { api, decoded: AtomicUsize::new(0) };
    let (info, core, groups) = futures::try_join!(
        reader.fetch::<Info>("/version", JSON),
        read_group_versions(reader, "/api"),
        read_group_versions(reader, "/apis"),
    )?;
    let mut listed: Vec<GroupVersion> = core.into_iter().chain(groups).collect();
    // A server that has just started lists its groups one by one, so a version counts as gone only once its own path is.
    let names: HashSet<String> = listed.iter().map(|version| version.api_version.clone()).collect();
    for api_version in last.iter().flat_map(|last| last.versions.keys()).filter(|name| !names.contains(*name)) {
        listed.extend(read_group_version(reader, api_version).await?);
    }
    let mut versions = BTreeMap::new();
    let mut unavailable = Vec::new();
    for (rank, GroupVersion { api_version, served }) in listed.into_iter().enumerate() {
        // An aggregated API that is down keeps its last known kinds, or a chart that asks for it would render differently.
        let served = served.or_else(|| last?.known(&api_version));
        if served.is_none() {
            unavailable.push(api_version.clone());
        }
        versions.insert(api_version, Served { rank, ..served.unwrap_or_default() });
    }
    let names = api_names(&versions);
    let kube_version = KubeVersion { version: info.git_version.clone(), major: info.major, minor: info.minor };
    Ok(Catalog {
        versions,
        apis: Digest::of(&names),
        unavailable,
        capabilities: Capabilities::new(kube_version, names),
        kube_version: info.git_version,
        read_at,
    })
}

/// Makes the requests of one read, and limits the memory that their replies take together.
struct Reader<'a> {
    api: &'a Api,
    decoded: AtomicUsize,
}

impl Reader<'_> {
    async fn fetch<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        accept: &'static str,
    ) -> Result<T, ApiError> {
        let body = self.api.call(Method::GET, path, accept, Bytes::new()).await?;
        let size = json::struct_size(&body);
        if self.decoded.fetch_add(size, Ordering::Relaxed) + size > MAX_DECODED {
            return Err(ApiError::TooLarge { limit: MAX_DECODED });
        }
        Ok(Share::default().run(size, move || serde_json::from_slice(&body)).await??)
    }
}

/// Reads `/api` or `/apis`. A server that aggregates discovery answers in one reply. An older one only names its group
/// versions, and each is then read on its own.
async fn read_group_versions(reader: &Reader<'_>, root: &str) -> Result<Vec<GroupVersion>, ApiError> {
    /// The fields of `APIGroupDiscoveryList`, `APIVersions` and `APIGroupList`, of which the server picks one.
    #[derive(Deserialize, Default)]
    #[serde(default)]
    struct Reply {
        items: Vec<APIGroupDiscovery>,
        versions: Vec<String>,
        groups: Vec<APIGroup>,
    }
    let reply: Reply = reader.fetch(root, ACCEPT_AGGREGATED_DISCOVERY_V2).await?;
    let mut found: Vec<GroupVersion> = reply.items.into_iter().flat_map(from_aggregated_group).collect();
    let in_groups = reply.groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
    let api_versions: Vec<String> = in_groups.chain(reply.versions).collect();
    for api_version in api_versions {
        let read = read_group_version(reader, &api_version).await?;
        found.push(read.unwrap_or(GroupVersion { api_version, served: None }));
    }
    Ok(found)
}

/// `None` if the server says that it has no such group version.
async fn read_group_version(reader: &Reader<'_>, api_version: &str) -> Result<Option<GroupVersion>, ApiError> {
    let served = match reader.fetch(&ApiResource::root(api_version), JSON).await {
        Ok(list) => Some(from_resource_list(api_version, &list)),
        Err(error) if error.is(404) => return Ok(None),
        Err(error @ ApiError::TooLarge { .. }) => return Err(error),
        Err(_) => None,
    };
    Ok(Some(GroupVersion { api_version: api_version.into(), served }))
}

fn from_aggregated_group(group: APIGroupDiscovery) -> impl Iterator<Item = GroupVersion> {
    let group_name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
    group.versions.into_iter().map(move |discovered| {
        let version = discovered.version.unwrap_or_default();
        let api_version = if group_name.is_empty() { version } else { format!("{group_name}/{version}") };
        let is_stale = discovered.freshness.as_deref() == Some("Stale");
        let served = (!is_stale).then(|| from_aggregated_resources(&api_version, discovered.resources));
        GroupVersion { api_version, served }
    })
}

fn from_aggregated_resources(api_version: &str, mut resources: Vec<APIResourceDiscovery>) -> Served {
    resources.sort_by_key(|resource| !stores_objects(&resource.verbs));
    let kind_of = |gvk: Option<GroupVersionKind>| gvk.and_then(|gvk| gvk.kind).unwrap_or_default();
    let mut served = Served::default();
    for resource in resources {
        served.resources.push(Arc::new(ApiResource {
            api_version: api_version.into(),
            kind: kind_of(resource.response_kind),
            plural: resource.resource.unwrap_or_default(),
            namespaced: resource.scope.as_deref() == Some("Namespaced"),
            has_status: resource.subresources.iter().any(|sub| sub.subresource.as_deref() == Some("status")),
        }));
        served.subresource_kinds.extend(resource.subresources.into_iter().map(|sub| kind_of(sub.response_kind)));
    }
    served
}

/// Two resources may share a kind, as OpenShift's `templates` and `processedtemplates` do. `Catalog::find` takes the
/// first, so one that stores its objects is put first.
fn stores_objects(verbs: &[String]) -> bool {
    verbs.iter().any(|verb| verb == "get")
}

fn from_resource_list(api_version: &str, list: &APIResourceList) -> Served {
    let mut served = Served::default();
    let mut resources: Vec<_> = list.resources.iter().collect();
    let with_status: HashSet<&str> = resources.iter().filter_map(|other| other.name.strip_suffix("/status")).collect();
    resources.sort_by_key(|resource| !stores_objects(&resource.verbs));
    for resource in resources {
        if resource.name.contains('/') {
            served.subresource_kinds.push(resource.kind.clone());
            continue;
        }
        served.resources.push(Arc::new(ApiResource {
            api_version: api_version.into(),
            kind: resource.kind.clone(),
            plural: resource.name.clone(),
            namespaced: resource.namespaced,
            has_status: with_status.contains(resource.name.as_str()),
        }));
    }
    served
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::fake::FakeServer;

    /// Answers the three requests that every read of discovery starts with.
    async fn serve(server: &mut FakeServer, core: Value, groups: Value) {
        for _ in 0..3 {
            let request = server.next().await;
            match request.head.uri.path() {
                "/version" => request.reply(json!({"gitVersion": "v1.34.3", "major": "1", "minor": "34"})),
                "/api" => request.reply(core.clone()),
                "/apis" => request.reply(groups.clone()),
                other => panic!("unexpected request for {other}"),
            }
        }
    }

    fn aggregated(freshness: &str, resources: Value) -> Value {
        let version = json!({"version": "v1", "freshness": freshness, "resources": resources});
        json!({"items": [{"metadata": {"name": "apps"}, "versions": [version]}]})
    }

    fn deployments() -> Value {
        let subresources = json!([
            {"subresource": "status", "responseKind": {"kind": "Deployment"}},
            {"subresource": "scale", "responseKind": {"kind": "Scale"}},
        ]);
        let kind = json!({"kind": "Deployment"});
        json!([{"resource": "deployments", "responseKind": kind, "scope": "Namespaced", "subresources": subresources}])
    }

    fn assert_serves_deployments(catalog: &Catalog) {
        let expected = ApiResource { has_status: true, ..(*ApiResource::well_known("apps/v1", "Deployment")).clone() };
        assert_eq!(catalog.find("apps/v1", "Deployment").as_deref(), Some(&expected));
        // Records store this digest, so it must keep covering exactly these names.
        assert_eq!(catalog.apis, Digest::of(["apps/v1", "apps/v1/Deployment", "apps/v1/Scale"]));
    }

    #[tokio::test(start_paused = true)]
    async fn an_aggregated_api_that_is_down_keeps_its_last_known_kinds() {
        let (api, mut server) = FakeServer::start();
        let (discovery, ()) =
            tokio::join!(Discovery::start(api), serve(&mut server, json!({}), aggregated("Current", deployments())));
        let discovery = discovery.unwrap();
        assert_serves_deployments(&discovery.catalog());

        tokio::time::advance(Duration::from_secs(1)).await;
        let stale = aggregated("Stale", json!([]));
        let (catalog, ()) = tokio::join!(discovery.refresh(Duration::ZERO), serve(&mut server, json!({}), stale));
        assert_serves_deployments(&catalog.unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn an_api_that_has_never_answered_is_unknown_and_not_empty() {
        let (api, mut server) = FakeServer::start();
        let stale = aggregated("Stale", json!([]));
        let (discovery, ()) = tokio::join!(Discovery::start(api), serve(&mut server, json!({}), stale.clone()));
        let discovery = discovery.unwrap();
        tokio::time::advance(Duration::from_secs(1)).await;
        let (catalog, ()) = tokio::join!(discovery.refresh(Duration::ZERO), serve(&mut server, json!({}), stale));
        let catalog = catalog.unwrap();

        let down = || Unavailable("apps/v1".into());
        let questions = [("apps/v1/Deployment", Err(down())), ("apps/v1", Ok(true)), ("apps/v2/Deployment", Ok(false))];
        for (name, expected) in questions {
            assert_eq!(catalog.has_api(name), expected, "{name}");
        }
        assert_eq!(catalog.find_stored("apps/v1beta1", "Deployment"), Err(down()));
        assert_eq!(catalog.find_stored("batch/v1", "Job"), Ok(None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_that_leaves_the_list_is_gone_only_if_its_own_path_is() {
        for (code, is_served) in [(404, false), (503, true)] {
            let (api, mut server) = FakeServer::start();
            let groups = aggregated("Current", deployments());
            let (discovery, ()) = tokio::join!(Discovery::start(api), serve(&mut server, json!({}), groups));
            let discovery = discovery.unwrap();
            tokio::time::advance(Duration::from_secs(1)).await;
            let (catalog, ()) = tokio::join!(discovery.refresh(Duration::ZERO), async {
                serve(&mut server, json!({}), json!({})).await;
                server.expect("GET /apis/apps/v1").await.fail(code);
            });
            assert_eq!(catalog.unwrap().serves("apps/v1", "Deployment"), is_served, "{code}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn of_two_resources_with_one_kind_the_one_that_stores_objects_is_used() {
        let (api, mut server) = FakeServer::start();
        let resource = |name, verb| json!({"resource": name, "responseKind": {"kind": "Template"}, "verbs": [verb]});
        let groups =
            aggregated("Current", json!([resource("processedtemplates", "create"), resource("templates", "get")]));
        let (discovery, ()) = tokio::join!(Discovery::start(api), serve(&mut server, json!({}), groups));
        assert_eq!(discovery.unwrap().catalog().find("apps/v1", "Template").unwrap().plural, "templates");
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_without_aggregated_discovery_gives_the_same_catalog() {
        let (api, mut server) = FakeServer::start();
        let (discovery, ()) = tokio::join!(Discovery::start(api), async {
            let group = json!({"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]});
            serve(&mut server, json!({"versions": []}), json!({"groups": [group]})).await;
            let resources =
                [("deployments", "Deployment"), ("deployments/status", "Deployment"), ("deployments/scale", "Scale")]
                    .map(|(name, kind)| json!({"name": name, "kind": kind, "namespaced": true, "verbs": ["get"]}));
            server.expect("GET /apis/apps/v1").await.reply(json!({"groupVersion": "apps/v1", "resources": resources}));
        });
        assert_serves_deployments(&discovery.unwrap().catalog());
    }
}
