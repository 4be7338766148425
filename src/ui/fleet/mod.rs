//! The page of all releases, and the watches behind it.

mod filter;
mod overview;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use tera::Context;
use tokio::sync::watch;

pub use filter::Filter;

use self::overview::Overview;
use self::table::Table;
use super::live::Page;
use super::{App, Scope};
use crate::cluster::watcher::WatchState;
use crate::cluster::{ApiResource, ObjectRef, Query};
use crate::preview::mirror::{self, Mirror};
use crate::preview::status::{Row, Standing};

/// A menu with more namespaces is of no use, and the search finds them too.
const MAX_NAMESPACES: usize = 200;

/// A row for each resource of each kind, for as long as the process runs.
pub struct Fleet {
    kinds: Vec<Kind>,
    changes: watch::Sender<()>,
}

struct Kind {
    resource: Arc<ApiResource>,
    id: String,
    mirror: Mirror<Row>,
}

/// A resource, as the fleet had it when a render began.
struct Member<'a> {
    resource: &'a ApiResource,
    kind_id: &'a str,
    row: Arc<Row>,
}

/// The name of the kind's CRD, which stands for it in addresses.
pub fn kind_id(resource: &ApiResource) -> String {
    format!("{}.{}", resource.plural, resource.group())
}

impl Fleet {
    pub fn start(scope: &Scope) -> Self {
        let changes = watch::Sender::new(());
        let start = |resource: &Arc<ApiResource>| {
            let changes = changes.clone();
            let query = Query::all(resource.clone(), scope.namespaces.clone());
            let mirror = Row::mirror(&scope.local.cluster.api, query, move |_| changes.send_replace(()));
            Kind { resource: resource.clone(), id: kind_id(resource), mirror }
        };
        Self { kinds: scope.kinds.iter().map(start).collect(), changes }
    }

    /// Yields after a change to any resource or watch.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn row(&self, ObjectRef { resource, namespace, name, .. }: &ObjectRef) -> Option<Arc<Row>> {
        let kind = self.kinds.iter().find(|kind| kind.resource == *resource)?;
        kind.mirror.with(|contents| contents.items.as_ref()?.get(&mirror::key(namespace, name)).cloned())
    }

    /// Why the watch of a kind is down, if it is.
    pub fn outage(&self, resource: &ApiResource) -> Option<String> {
        let source = self.kinds.iter().find(|kind| *kind.resource == *resource)?.source();
        // A user who may get one resource need not be allowed to watch its kind.
        source.error.filter(|_| !source.is_forbidden)
    }

    fn members(&self) -> Vec<Member<'_>> {
        let mut all = Vec::new();
        for Kind { resource, id, mirror } in &self.kinds {
            mirror.with(|contents| {
                let rows = contents.items.iter().flat_map(|items| items.values());
                all.extend(rows.map(|row| Member { resource, kind_id: id, row: row.clone() }));
            });
        }
        all
    }
}

/// How the watch of one kind is doing.
#[derive(Serialize)]
struct Source<'a> {
    id: &'a str,
    kind: &'a str,
    /// `None` if all namespaces are watched.
    namespace: Option<String>,
    is_loading: bool,
    /// Whether a list has ever arrived.
    has_rows: bool,
    error: Option<String>,
    is_forbidden: bool,
}

impl Kind {
    fn source(&self) -> Source<'_> {
        self.mirror.with(|contents| {
            let error = match &contents.state {
                WatchState::Broken(error) | WatchState::Rejected(error) => Some(error),
                WatchState::Starting | WatchState::Live => None,
            };
            Source {
                id: &self.id,
                kind: &self.resource.kind,
                namespace: contents.namespaces.name().filter(|_| self.resource.namespaced).map(str::to_owned),
                is_loading: contents.items.is_none() && error.is_none(),
                has_rows: contents.items.is_some(),
                error: error.map(ToString::to_string),
                is_forbidden: error.is_some_and(|error| error.is(403)),
            }
        })
    }
}

pub struct FleetPage {
    app: Arc<App>,
    filter: Filter,
    changes: watch::Receiver<()>,
}

impl FleetPage {
    pub fn new(app: &Arc<App>, filter: Filter) -> Self {
        Self { app: app.clone(), filter, changes: app.fleet.changes() }
    }
}

impl Page for FleetPage {
    const TEMPLATE: &str = "fleet.html";

    fn is_loading(&self) -> bool {
        self.app.fleet.kinds.iter().any(|kind| kind.source().is_loading)
    }

    async fn context(&mut self) -> Context {
        self.changes.mark_unchanged();
        let Self { app, filter, .. } = &*self;
        let sources: Vec<Source> = app.fleet.kinds.iter().map(Kind::source).collect();
        let mut members = app.fleet.members();
        let namespaces: BTreeSet<&str> = members.iter().map(|member| member.row.namespace.as_str()).collect();
        let namespaces: Vec<&str> = namespaces.into_iter().filter(|name| !name.is_empty()).collect();

        let mut context = Context::new();
        context.insert("is_loading", &self.is_loading());
        context.insert("has_rows", &sources.iter().any(|source| source.has_rows));
        context.insert("only_namespace", &sources.iter().find_map(|source| source.namespace.as_ref()));
        context.insert("sources", &sources);
        context.insert("total", &members.len());
        context.insert("namespace_count", &namespaces.len());
        context.insert("namespaces", if namespaces.len() > MAX_NAMESPACES { &[][..] } else { &namespaces });
        context.insert("filter", filter);
        context.insert("chips", &filter.chips());
        members.retain(|member| filter.covers(member));
        context.insert("overview", &Overview::of(&members, filter));
        context.insert("table", &Table::of(&members, filter));
        context
    }

    async fn changed(&mut self) {
        // The sender lives as long as the app.
        let _ = self.changes.changed().await;
    }
}

#[cfg(test)]
mod fixtures {
    use std::sync::LazyLock;

    use super::*;

    /// A resource in the namespace `shop`. `row` gives its other fields.
    pub fn member(name: &str, row: Row) -> Member<'static> {
        static APP: LazyLock<Arc<ApiResource>> = LazyLock::new(|| ApiResource::well_known("example.com/v1", "App"));
        let row = Row { kind: "App".into(), namespace: "shop".into(), name: name.into(), ..row };
        Member { resource: &APP, kind_id: "apps.example.com", row: Arc::new(row) }
    }
}
