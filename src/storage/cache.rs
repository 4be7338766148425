//! The metadata of each release's records, kept current by one watch. Records of other releases are dropped.

mod states;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::location::Location;
use super::meta::RevisionMeta;
use crate::cluster::object_cache::{Change, Subscriber};
use crate::cluster::summary::{Metadata, release_key, version_number};
use crate::cluster::watcher::{SharedWatches, WatchHandle, WatchHandler, WatchState};
use crate::cluster::{Api, ApiError, ApiResource, Namespaces, Query, WatchScope};
use crate::digest::Digest;
use crate::sync::lock;

/// By `release_key`.
type Releases = Arc<Mutex<HashMap<u64, CachedHistory>>>;

pub struct RecordCache {
    api: Api,
    scope: WatchScope,
    on_disconnect: OnDisconnect,
    releases: Releases,
    watches: SharedWatches<Namespaces>,
}

/// What happens when the watch on records breaks or recovers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDisconnect {
    Ignore,
    /// Every release is reconciled, so that its status says whether its cluster is reachable.
    NotifyReleases,
}

/// How fresh a list of records must be. The names are those of Kubernetes' resource version semantics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consistency {
    MostRecent,
    /// The server may answer from its watch cache. This is safe for a resource that never had a release: if the answer
    /// misses a record, creating the first revision fails, and the next list is `MostRecent`.
    Any,
}

#[derive(Default)]
struct CachedHistory {
    /// Sorted by revision.
    revisions: Vec<RevisionMeta>,
    /// The revision and resource version of each record that we deleted, so that late events for it are ignored.
    tombstones: Vec<(u32, u64)>,
    /// The revisions that were cached before the watch's list began, and that it has not reached yet. The list replaces
    /// them whatever their resource versions are, because etcd may have been restored.
    predates_list: BTreeSet<u32>,
    state: CacheState,
    /// Identifies the watch that covers this release.
    watch_key: u64,
    subscribers: Vec<Subscriber>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum CacheState {
    /// The release had no subscriber when the watch last listed, so some of its records may have been dropped.
    #[default]
    Partial,
    /// A reply from the server has contradicted the cache.
    Invalidated,
    /// The watch is listing again.
    Listing,
    Complete,
}

impl CachedHistory {
    /// Returns whether `meta` was newer than what the cache had.
    fn put(&mut self, meta: RevisionMeta) -> bool {
        let is_deleted =
            |&(revision, version): &(u32, u64)| revision == meta.revision && meta.resource_version <= version;
        if self.tombstones.iter().any(is_deleted) {
            return false;
        }
        let revision = meta.revision;
        let has_state = meta.state.is_some();
        match self.revisions.binary_search_by_key(&revision, |known| known.revision) {
            Ok(at) if meta.resource_version != 0 && self.revisions[at].resource_version >= meta.resource_version => {
                return false;
            }
            Ok(at) => self.revisions[at] = meta,
            Err(at) => {
                self.revisions.reserve_exact(1);
                self.revisions.insert(at, meta);
            }
        }
        self.predates_list.remove(&revision);
        if has_state {
            states::drop_excess(&mut self.revisions);
        }
        true
    }

    /// Like `put`, for what the watch reports. Returns whether the cache has changed.
    fn put_from_watch(&mut self, meta: RevisionMeta) -> bool {
        if !self.predates_list.remove(&meta.revision) {
            return self.put(meta);
        }
        let identity = |meta: &RevisionMeta| (meta.resource_version, meta.status, meta.modified_at);
        let before = self.revisions.extract_if(.., |cached| cached.revision == meta.revision).last();
        let has_changed = before.as_ref().map(identity) != Some(identity(&meta));
        self.put(meta) && has_changed
    }

    /// The result is sorted.
    fn versions(&self) -> Vec<(u32, u64)> {
        self.revisions.iter().map(|meta| (meta.revision, meta.resource_version)).collect()
    }

    /// Removes the revisions that were gone at `resource_version`, unless they have been written since. Returns whether
    /// there were any.
    fn remove(&mut self, resource_version: u64, is_gone: impl Fn(&RevisionMeta) -> bool) -> bool {
        let before = self.revisions.len();
        self.revisions.retain(|meta| meta.resource_version > resource_version || !is_gone(meta));
        self.revisions.len() < before
    }

    fn notify(&self, change: Change) {
        for subscriber in &self.subscribers {
            subscriber.on_change(change);
        }
    }
}

impl RecordCache {
    pub fn new(api: Api, scope: WatchScope, on_disconnect: OnDisconnect) -> Arc<Self> {
        Arc::new(Self { api, scope, on_disconnect, releases: Releases::default(), watches: SharedWatches::default() })
    }

    /// Tells every release in the cluster that the cluster's version or APIs have changed.
    pub fn notify_all(&self) {
        for history in lock(&self.releases).values() {
            history.notify(Change::Cluster);
        }
    }

    pub fn subscribe(self: &Arc<Self>, release: &Location, subscriber: Subscriber) -> RecordSubscription {
        let key = release_key(&release.namespace, &release.name);
        let mut releases = lock(&self.releases);
        let history = releases.entry(key).or_default();
        history.watch_key = watch_key(&self.scope.covering(&release.namespace));
        history.subscribers.reserve_exact(1);
        history.subscribers.push(subscriber.clone());
        RecordSubscription { cache: self.clone(), key, subscriber, watch: None }
    }

    fn start_watch(&self, namespaces: Namespaces) -> WatchHandle {
        let handler = RecordHandler {
            releases: self.releases.clone(),
            watch_key: watch_key(&namespaces),
            on_disconnect: self.on_disconnect,
            listed: None,
        };
        WatchHandle::start(self.api.clone(), secrets(namespaces, "owner=helm".into()), handler)
    }
}

fn watch_key(namespaces: &Namespaces) -> u64 {
    Digest::of(namespaces.name()).short()
}

fn secrets(namespaces: Namespaces, selector: String) -> Query {
    Query { resource: ApiResource::well_known("v1", "Secret"), namespaces, selector, metadata_only: true }
}

/// The metadata of one release's records.
pub(super) fn records_of(release: &Location) -> Query {
    secrets(Namespaces::One(release.namespace.clone()), format!("owner=helm,name={}", release.name))
}

/// The metadata of all records in a namespace.
pub(super) fn records_in(namespace: &str) -> Query {
    secrets(Namespaces::One(namespace.to_owned()), "owner=helm".into())
}

/// Keeps one release in the cache, for one custom resource.
pub struct RecordSubscription {
    cache: Arc<RecordCache>,
    key: u64,
    subscriber: Subscriber,
    watch: Option<Arc<WatchHandle>>,
}

impl RecordSubscription {
    /// Starts the watch unless it is running. Subscribing does not, so that at start-up one list serves every release.
    pub fn watch(&mut self, release: &Location) -> Arc<WatchHandle> {
        let cache = &self.cache;
        let start = || {
            let namespaces = cache.scope.covering(&release.namespace);
            cache.watches.get_or_start(namespaces.clone(), || cache.start_watch(namespaces))
        };
        self.watch.get_or_insert_with(start).clone()
    }

    pub fn is_watching(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_live())
    }

    /// Whether `history` is complete and up to date without a `refresh`.
    pub fn is_current(&self) -> bool {
        self.is_watching()
            && self.with(|history| history.state == CacheState::Complete && !states::lacks_needed(&history.revisions))
    }

    /// The cached revisions, oldest first.
    pub fn history(&self) -> Vec<RevisionMeta> {
        self.with(|history| history.revisions.clone())
    }

    /// Lists the release's records, unless the cache is current.
    pub async fn refresh(&mut self, release: &Location, consistency: Consistency) -> Result<(), ApiError> {
        self.watch(release).started().await;
        if self.is_current() {
            return Ok(());
        }
        let query = records_of(release);
        // The list is collected as a history, so that the limit on states holds while it is read.
        let mut listed = CachedHistory::default();
        let mut collect = |secret: &[u8]| {
            if let Some(meta) = RevisionMeta::parse(secret) {
                listed.put(meta);
            }
        };
        let is_only_partial = self.is_watching() && self.with(|history| history.state == CacheState::Partial);
        let resource_version = if consistency == Consistency::Any && is_only_partial {
            self.cache.api.list_cached(&query, &mut collect).await?;
            // A list that may be out of date proves no deletion.
            0
        } else {
            let before = self.with(|history| history.versions());
            let resource_version = version_number(&self.cache.api.list(&query, &mut collect).await?);
            // The list is newer than all that was cached before it, even if an etcd restore has lowered its versions.
            self.with(|history| {
                history.revisions.retain(|meta| before.binary_search(&(meta.revision, meta.resource_version)).is_err())
            });
            resource_version
        };
        self.with(|history| {
            history.tombstones.clear();
            let revisions: BTreeSet<u32> = listed.revisions.iter().map(|meta| meta.revision).collect();
            history.remove(resource_version, |cached| !revisions.contains(&cached.revision));
            for meta in listed.revisions {
                history.put(meta);
            }
            history.state = CacheState::Complete;
        });
        Ok(())
    }

    /// Caches a reply from the server, so that the watch event for our own write does not queue a reconcile.
    pub(super) fn cache_reply(&self, metadata: &Metadata) {
        let Some(meta) = RevisionMeta::read(metadata) else { return };
        let version = (meta.revision, meta.resource_version);
        // The reply is older than the cache. Only a list tells whether an event overtook it or etcd was restored.
        if self.with(|history| !history.put(meta) && !history.versions().contains(&version)) {
            self.invalidate();
        }
    }

    pub(super) fn cache_deletion(&self, revision: u32) {
        self.with(|history| {
            let deleted = history.revisions.extract_if(.., |meta| meta.revision == revision);
            history.tombstones.extend(deleted.map(|meta| (meta.revision, meta.resource_version)));
        });
    }

    /// Makes the next `refresh` list the records.
    pub(super) fn invalidate(&self) {
        self.with(|history| history.state = CacheState::Invalidated);
    }

    fn with<T>(&self, access: impl FnOnce(&mut CachedHistory) -> T) -> T {
        access(lock(&self.cache.releases).entry(self.key).or_default())
    }
}

impl Drop for RecordSubscription {
    fn drop(&mut self) {
        let mut releases = lock(&self.cache.releases);
        let Some(history) = releases.get_mut(&self.key) else { return };
        if let Some(at) = history.subscribers.iter().position(|subscriber| Arc::ptr_eq(subscriber, &self.subscriber)) {
            history.subscribers.swap_remove(at);
        }
        // Another custom resource may be waiting for this release name to become free.
        history.notify(Change::Progress);
        if history.subscribers.is_empty() {
            releases.remove(&self.key);
        }
    }
}

struct RecordHandler {
    releases: Releases,
    watch_key: u64,
    on_disconnect: OnDisconnect,
    /// The release key and revision of each record in the list that is being read. `None` between lists.
    listed: Option<Vec<(u64, u32)>>,
}

impl RecordHandler {
    fn for_each_release(&self, mut visit: impl FnMut(u64, &mut CachedHistory)) {
        for (key, history) in lock(&self.releases).iter_mut() {
            if history.watch_key == self.watch_key {
                visit(*key, history);
            }
        }
    }

    /// Notifies the release's subscribers if `update` returns true.
    fn on_event(&mut self, secret: &[u8], update: impl FnOnce(&mut CachedHistory, RevisionMeta) -> bool) {
        let Ok(metadata) = Metadata::of(secret) else { return };
        let key = release_key(&metadata.namespace, metadata.label("name"));
        let mut releases = lock(&self.releases);
        let Some(history) = releases.get_mut(&key) else { return };
        let Some(meta) = RevisionMeta::read(&metadata) else { return };
        if let Some(listed) = &mut self.listed {
            listed.push((key, meta.revision));
        }
        if update(history, meta) {
            history.notify(Change::Progress);
        }
    }
}

impl WatchHandler for RecordHandler {
    fn list_started(&mut self) {
        self.listed = Some(Vec::new());
        self.for_each_release(|_, history| {
            history.state = CacheState::Listing;
            history.tombstones.clear();
            history.predates_list = history.revisions.iter().map(|meta| meta.revision).collect();
        });
    }

    fn put(&mut self, secret: &[u8]) {
        self.on_event(secret, CachedHistory::put_from_watch);
    }

    fn list_finished(&mut self, resource_version: u64) {
        let mut listed = self.listed.take().unwrap_or_default();
        listed.sort_unstable();
        self.for_each_release(|key, history| {
            let unlisted = std::mem::take(&mut history.predates_list);
            let mut has_changed = history.remove(u64::MAX, |meta| unlisted.contains(&meta.revision));
            if history.state == CacheState::Listing {
                history.state = CacheState::Complete;
                has_changed |=
                    history.remove(resource_version, |meta| listed.binary_search(&(key, meta.revision)).is_err());
            }
            if has_changed {
                history.notify(Change::Progress);
            }
        });
    }

    fn delete(&mut self, secret: &[u8]) {
        self.on_event(secret, |history, deleted| {
            history.tombstones.retain(|(revision, _)| *revision != deleted.revision);
            history.remove(deleted.resource_version, |meta| meta.revision == deleted.revision)
        });
    }

    fn state_changed(&mut self, state: &WatchState) {
        if self.on_disconnect == OnDisconnect::NotifyReleases || matches!(state, WatchState::Rejected(_)) {
            self.for_each_release(|_, history| history.notify(Change::Progress));
        }
    }
}
