//! A copy in memory of what a command needs from each object of a list, which a watch keeps up to date.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::cluster::watcher::{WatchHandle, WatchHandler, WatchState};
use crate::cluster::{Api, Namespaces, Query};
use crate::sync::{Task, lock};

/// Dropping it stops the watch.
pub struct Mirror<T> {
    shared: Arc<Shared<T>>,
    _task: Task,
}

/// What a mirror holds.
pub struct Contents<T> {
    /// By `namespace/name`, which is the server's order too. `None` until the first list has arrived.
    pub items: Option<BTreeMap<String, Arc<T>>>,
    pub state: WatchState,
    /// The namespaces that are really watched, which may be fewer than those asked for.
    pub namespaces: Namespaces,
}

pub enum Change<T> {
    /// The item is new, or differs from what it was.
    Put(Arc<T>),
    Deleted(Arc<T>),
    /// The first of these follows the items of the first list.
    State(WatchState),
}

/// Reduces an object's JSON to its key and its item.
type Read<T> = dyn Fn(&[u8]) -> Option<(String, T)> + Send + Sync;

struct Shared<T> {
    contents: Mutex<Contents<T>>,
    read: Box<Read<T>>,
    notify: Box<dyn Fn(Change<T>) + Send + Sync>,
}

pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl<T: PartialEq + Send + Sync + 'static> Mirror<T> {
    /// If the user may not list all namespaces, this watches the one of the kubeconfig's context instead.
    pub fn start(
        api: &Api,
        query: Query,
        read: impl Fn(&[u8]) -> Option<(String, T)> + Send + Sync + 'static,
        notify: impl Fn(Change<T>) + Send + Sync + 'static,
    ) -> Self {
        let contents = Contents { items: None, state: WatchState::Starting, namespaces: query.namespaces.clone() };
        let shared =
            Arc::new(Shared { contents: Mutex::new(contents), read: Box::new(read), notify: Box::new(notify) });
        Self { _task: Task::spawn(run(api.clone(), query, shared.clone())), shared }
    }

    /// The watch waits while `look` runs.
    pub fn with<R>(&self, look: impl FnOnce(&Contents<T>) -> R) -> R {
        look(&lock(&self.shared.contents))
    }
}

async fn run<T: PartialEq + Send + Sync + 'static>(api: Api, query: Query, shared: Arc<Shared<T>>) {
    let start = |query| WatchHandle::start(api.clone(), query, Handler { shared: shared.clone(), listed: None });
    let mut watch = start(query.clone());
    let is_forbidden = matches!(watch.started().await, WatchState::Rejected(error) if error.is(403));
    let is_listed = lock(&shared.contents).items.is_some();
    if is_forbidden && !is_listed && query.resource.namespaced && query.namespaces == Namespaces::All {
        let namespaces = Namespaces::One(api.default_namespace().into());
        lock(&shared.contents).namespaces = namespaces.clone();
        watch = start(Query { namespaces, ..query });
    }
    // The handler is told of every state but the first.
    shared.set_state(watch.started().await);
    std::future::pending().await
}

impl<T> Shared<T> {
    fn set_state(&self, state: WatchState) {
        lock(&self.contents).state = state.clone();
        (self.notify)(Change::State(state));
    }
}

struct Handler<T> {
    shared: Arc<Shared<T>>,
    /// The list that is arriving. The old items stay in view until it is complete.
    listed: Option<BTreeMap<String, Arc<T>>>,
}

impl<T: PartialEq + Send + Sync + 'static> WatchHandler for Handler<T> {
    fn list_started(&mut self) {
        self.listed = Some(BTreeMap::new());
    }

    fn put(&mut self, object: &[u8]) {
        let Some((key, item)) = (self.shared.read)(object) else { return };
        let item = Arc::new(item);
        if let Some(listed) = &mut self.listed {
            listed.insert(key, item);
            return;
        }
        let before = lock(&self.shared.contents).items.get_or_insert_default().insert(key, item.clone());
        if before.as_ref() != Some(&item) {
            (self.shared.notify)(Change::Put(item));
        }
    }

    fn list_finished(&mut self, _: u64) {
        let listed = self.listed.take().unwrap_or_default();
        let mut before = lock(&self.shared.contents).items.replace(listed.clone()).unwrap_or_default();
        for (key, item) in listed {
            if before.remove(&key).as_ref() != Some(&item) {
                (self.shared.notify)(Change::Put(item));
            }
        }
        for item in before.into_values() {
            (self.shared.notify)(Change::Deleted(item));
        }
    }

    fn delete(&mut self, object: &[u8]) {
        let Some((key, _)) = (self.shared.read)(object) else { return };
        let deleted = lock(&self.shared.contents).items.get_or_insert_default().remove(&key);
        if let Some(item) = deleted {
            (self.shared.notify)(Change::Deleted(item));
        }
    }

    fn state_changed(&mut self, state: &WatchState) {
        self.shared.set_state(state.clone());
    }
}
