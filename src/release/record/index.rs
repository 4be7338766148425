//! The heads of each release's records, kept current by one watch on their metadata. Others' releases are dropped.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Head;
use crate::cluster::object_cache::{Change, Subscriber};
use crate::cluster::summary::{Metadata, release_mark, version_number};
use crate::cluster::watcher::{SharedWatches, WatchHandle, WatchHandler, WatchState};
use crate::cluster::{Api, ApiError, ApiResource, Query, WatchScope};
use crate::digest::Digest;
use crate::sync::lock;

type Table = Arc<Mutex<HashMap<u64, Tracked>>>;

pub struct Index {
    api: Api,
    scope: WatchScope,
    /// Whether a broken watch wakes its releases, so that their status says that the cluster is down.
    alarms: bool,
    table: Table,
    feeds: SharedWatches<String>,
}

#[derive(Default)]
struct Tracked {
    /// By revision.
    heads: Vec<Head>,
    /// Records that we deleted, with their last version, until the watch agrees: it may yet bring news of their life.
    deleted: Vec<(u32, u64)>,
    knowledge: Knowledge,
    /// Which feed covers it.
    scope: u64,
    wakers: Vec<Subscriber>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Knowledge {
    /// It was not followed when the watch listed, so some records may have been dropped.
    #[default]
    Partial,
    /// The server has contradicted us.
    Doubted,
    Listing,
    Whole,
}

impl Tracked {
    fn put(&mut self, head: Head) -> bool {
        if self.deleted.iter().any(|(revision, version)| *revision == head.revision && head.version <= *version) {
            return false;
        }
        match self.heads.binary_search_by_key(&head.revision, |known| known.revision) {
            Ok(at) if head.version != 0 && self.heads[at].version >= head.version => return false,
            Ok(at) => self.heads[at] = head,
            Err(at) => {
                self.heads.reserve_exact(1);
                self.heads.insert(at, head);
            }
        }
        true
    }

    /// Drops the heads that `is_gone` picks, if they are no newer than the news of it.
    fn sweep(&mut self, version: u64, is_gone: impl Fn(&Head) -> bool) -> bool {
        self.heads.extract_if(.., |head| head.version <= version && is_gone(head)).count() > 0
    }

    fn wake(&self) {
        self.wakers.iter().for_each(|waker| waker.wake(Change::Progress));
    }
}

impl Index {
    pub fn new(api: Api, scope: WatchScope, alarms: bool) -> Arc<Self> {
        Arc::new(Self { api, scope, alarms, table: Table::default(), feeds: SharedWatches::default() })
    }

    pub fn wake_all(&self) {
        lock(&self.table).values().flat_map(|tracked| &tracked.wakers).for_each(|waker| waker.wake(Change::Cluster));
    }

    pub fn subscribe(self: &Arc<Self>, namespace: &str, name: &str, waker: Subscriber) -> Subscription {
        let key = release_mark(namespace, name);
        let mut table = lock(&self.table);
        let tracked = table.entry(key).or_default();
        tracked.scope = scope_id(self.scope.covering(namespace).name().unwrap_or_default());
        tracked.wakers.reserve_exact(1);
        tracked.wakers.push(waker.clone());
        Subscription { index: self.clone(), key, waker, feed: None }
    }
}

fn scope_id(namespace: &str) -> u64 {
    Digest::of([namespace]).short()
}

/// The metadata of the Secrets that match.
pub fn query(namespace: &str, selector: String) -> Query {
    Query {
        resource: ApiResource::well_known("v1", "Secret"),
        namespaces: WatchScope::EachNamespace.covering(namespace),
        selector,
        metadata_only: true,
    }
}

/// One resource's interest in one release.
pub struct Subscription {
    index: Arc<Index>,
    key: u64,
    waker: Subscriber,
    feed: Option<Arc<WatchHandle>>,
}

impl Subscription {
    /// Starts the watch, which is put off so that at start-up one list can serve every subscription.
    pub fn watch(&mut self, namespace: &str) -> Arc<WatchHandle> {
        let Index { api, scope, alarms, table, feeds } = &*self.index;
        let scope = scope.covering(namespace);
        let scope = scope.name().unwrap_or_default();
        let start = || {
            let handler =
                Reducer { table: table.clone(), scope: scope_id(scope), alarms: *alarms, list_finished: None };
            WatchHandle::start(api.clone(), query(scope, "owner=helm".into()), handler)
        };
        self.feed.get_or_insert_with(|| feeds.get_or_start(scope.to_owned(), start)).clone()
    }

    pub fn is_watching(&self) -> bool {
        self.feed.as_ref().is_some_and(|feed| feed.is_live())
    }

    /// Whether `heads` needs no `refresh`.
    pub fn is_current(&self) -> bool {
        self.is_watching() && self.with(|tracked| tracked.knowledge == Knowledge::Whole)
    }

    pub fn heads(&self) -> Vec<Head> {
        self.with(|tracked| tracked.heads.clone())
    }

    /// Lists the release's records unless the watch has them all. For a resource that has never had a release the
    /// server's cache will do: if that misses a record, creating the first one fails, and we ask properly.
    pub async fn refresh(&mut self, namespace: &str, name: &str, is_new: bool) -> Result<(), ApiError> {
        self.watch(namespace).started().await;
        if self.is_current() {
            return Ok(());
        }
        let (query, mut found) = (query(namespace, format!("owner=helm,name={name}")), Vec::new());
        let mut collect = |secret: &[u8]| found.extend(Metadata::of(secret).ok().as_ref().and_then(Head::read));
        let version = if is_new && self.is_watching() && self.with(|tracked| tracked.knowledge == Knowledge::Partial) {
            self.index.api.list_cached(&query, &mut collect).await.map(|()| 0)?
        } else {
            version_number(&self.index.api.list(&query, &mut collect).await?)
        };
        self.with(|tracked| {
            tracked.deleted.clear();
            tracked.sweep(version, |head| !found.iter().any(|list_finished| list_finished.revision == head.revision));
            for head in found {
                tracked.put(head);
            }
            tracked.knowledge = Knowledge::Whole;
        });
        Ok(())
    }

    /// Notes a reply of the server.
    pub fn note(&self, metadata: &Metadata) {
        if let Some(head) = Head::read(metadata) {
            self.with(|tracked| tracked.put(head));
        }
    }

    pub fn note_deleted(&self, revision: u32) {
        self.with(|tracked| {
            let gone = tracked.heads.extract_if(.., |head| head.revision == revision);
            tracked.deleted.extend(gone.map(|head| (head.revision, head.version)));
        });
    }

    pub fn doubt(&self) {
        self.with(|tracked| tracked.knowledge = Knowledge::Doubted);
    }

    fn with<T>(&self, access: impl FnOnce(&mut Tracked) -> T) -> T {
        access(lock(&self.index.table).entry(self.key).or_default())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut table = lock(&self.index.table);
        let Some(tracked) = table.get_mut(&self.key) else { return };
        if let Some(at) = tracked.wakers.iter().position(|waker| Arc::ptr_eq(waker, &self.waker)) {
            tracked.wakers.swap_remove(at);
        }
        // Another resource may be waiting for the name.
        tracked.wake();
        if tracked.wakers.is_empty() {
            table.remove(&self.key);
        }
    }
}

struct Reducer {
    table: Table,
    scope: u64,
    alarms: bool,
    /// The release and revision of each record in the list that is under way.
    list_finished: Option<Vec<(u64, u32)>>,
}

impl Reducer {
    fn each(&self, mut visit: impl FnMut(u64, &mut Tracked)) {
        lock(&self.table)
            .iter_mut()
            .filter(|(_, tracked)| tracked.scope == self.scope)
            .for_each(|(key, tracked)| visit(*key, tracked));
    }

    fn with(&mut self, secret: &[u8], update: impl FnOnce(&mut Tracked, Head) -> bool) {
        let Ok(metadata) = Metadata::of(secret) else { return };
        let key = release_mark(&metadata.namespace, metadata.label("name"));
        if let Some(tracked) = lock(&self.table).get_mut(&key)
            && let Some(head) = Head::read(&metadata)
        {
            self.list_finished.iter_mut().for_each(|list_finished| list_finished.push((key, head.revision)));
            if update(tracked, head) {
                tracked.wake();
            }
        }
    }
}

impl WatchHandler for Reducer {
    fn list_started(&mut self) {
        self.list_finished = Some(Vec::new());
        self.each(|_, tracked| tracked.knowledge = Knowledge::Listing);
    }

    fn put(&mut self, secret: &[u8]) {
        self.with(secret, Tracked::put);
    }

    fn list_finished(&mut self, version: u64) {
        let mut list_finished = self.list_finished.take().unwrap_or_default();
        list_finished.sort_unstable();
        self.each(|key, tracked| {
            if tracked.knowledge == Knowledge::Listing {
                tracked.knowledge = Knowledge::Whole;
                if tracked.sweep(version, |head| list_finished.binary_search(&(key, head.revision)).is_err()) {
                    tracked.wake();
                }
            }
        });
    }

    fn delete(&mut self, secret: &[u8]) {
        self.with(secret, |tracked, gone| {
            tracked.deleted.retain(|(revision, _)| *revision != gone.revision);
            tracked.sweep(gone.version, |head| head.revision == gone.revision)
        });
    }

    fn state_changed(&mut self, state: &WatchState) {
        if self.alarms || matches!(state, WatchState::Rejected(_)) {
            self.each(|_, tracked| tracked.wake());
        }
    }
}
