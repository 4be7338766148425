//! Reads a release again and again, for as long as a page shows it.
//!
//! A change to the custom resource comes through the fleet's watch, and is read at once. The objects are polled,
//! because to watch them the user would need more rights, and the process a watch for each kind and each namespace.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tera::Context;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::cluster::{ApiContext, ObjectId, ObjectRef, RequestError};
use crate::preview::DryRuns;
use crate::preview::status::events::{EventWatches, Events};
use crate::preview::status::{Reader, Release, Row, kinds};
use crate::resource::Snapshot;
use crate::sync::lock;
use crate::ui::App;
use crate::ui::routes::release_path;

const MIN_PAUSE: Duration = Duration::from_secs(2);
/// The pause grows to this many times the length of the read, so that a large release does not keep the server busy.
const PAUSE_PER_READ: u32 = 4;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// All pages of one release share a feed.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<ObjectId, watch::Sender<State>>>);

#[derive(Clone, Default)]
struct State {
    found: Found,
    /// Why the last read failed. `found` is then from an earlier one.
    error: Option<String>,
}

#[derive(Clone, Default)]
pub enum Found {
    #[default]
    NotRead,
    Present {
        release: Arc<Release>,
        events: Arc<Events>,
    },
    Absent,
    /// The resource was there while this feed ran.
    Deleted,
}

impl Feeds {
    pub fn subscribe(&self, app: &Arc<App>, resource: ObjectRef) -> Subscription {
        let mut feeds = lock(&self.0);
        let sender = feeds.entry(resource.id).or_insert_with(|| {
            let state = watch::Sender::default();
            tokio::spawn(Feed::new(app, &resource, state.clone()).run());
            state
        });
        Subscription { app: app.clone(), resource, state: sender.subscribe() }
    }

    /// Removes a feed that nobody follows, and returns whether it did.
    fn remove_if_unused(&self, id: ObjectId) -> bool {
        let mut feeds = lock(&self.0);
        let is_unused = feeds.get(&id).is_none_or(watch::Sender::is_closed);
        if is_unused {
            feeds.remove(&id);
        }
        is_unused
    }
}

pub struct Subscription {
    app: Arc<App>,
    resource: ObjectRef,
    state: watch::Receiver<State>,
}

impl Subscription {
    pub fn is_loading(&self) -> bool {
        match &*self.state.borrow() {
            State { found: Found::NotRead, error } => error.is_none(),
            State { found: Found::Present { events, .. }, .. } => events.is_loading,
            _ => false,
        }
    }

    /// What was last found, and the variables that every page of a release has.
    pub fn latest(&mut self) -> (Context, Found) {
        let State { found, error } = self.state.borrow_and_update().clone();
        let ObjectRef { resource, namespace, name, .. } = &self.resource;
        let mut context = Context::new();
        context.insert("kind", &resource.kind);
        context.insert("namespace", namespace);
        context.insert("name", name);
        context.insert("path", &release_path(resource, namespace, name));
        // A read that hangs takes long to fail, and the fleet's watch may know of the outage sooner.
        let is_present = matches!(found, Found::Present { .. });
        context.insert("error", &error.or_else(|| self.app.fleet.outage(resource).filter(|_| is_present)));
        context.insert("state", found.as_str());
        (context, found)
    }

    pub async fn changed(&mut self) {
        // `Feeds` keeps the sender for as long as there is a receiver.
        let _ = self.state.changed().await;
    }
}

impl Found {
    fn as_str(&self) -> &'static str {
        match self {
            Self::NotRead => "not-read",
            Self::Present { .. } => "present",
            Self::Absent => "absent",
            Self::Deleted => "deleted",
        }
    }
}

struct Feed {
    app: Arc<App>,
    resource: ObjectRef,
    state: watch::Sender<State>,
    reader: Reader,
    events: EventWatches,
    /// A watch of Events has started, failed or recovered.
    events_changed: Arc<Notify>,
}

impl Feed {
    fn new(app: &Arc<App>, resource: &ObjectRef, state: watch::Sender<State>) -> Self {
        Self {
            app: app.clone(),
            resource: resource.clone(),
            state,
            // A dry run is a PATCH, which runs admission webhooks and shows in the audit log as an attempt to write.
            reader: Reader::new(&app.scope.local, &resource.resource, DryRuns::Skip),
            events: EventWatches::default(),
            events_changed: Arc::default(),
        }
    }

    async fn run(mut self) {
        loop {
            let row = self.app.fleet.row(&self.resource);
            let started = Instant::now();
            match self.read().await {
                Ok(found) => drop(self.state.send_replace(State { found, error: None })),
                Err(error) => self.state.send_modify(|state| state.error = Some(error.to_string())),
            }
            let pause = (started.elapsed() * PAUSE_PER_READ).clamp(MIN_PAUSE, MAX_PAUSE);
            // Either way it is time to read.
            let _ = timeout(pause, self.until_changed(row)).await;
            if self.app.feeds.remove_if_unused(self.resource.id) {
                return;
            }
        }
    }

    async fn read(&mut self) -> Result<Found, RequestError> {
        let Self { app, resource, .. } = &*self;
        let api = &app.scope.local.cluster.api;
        let Some(body) = api.get(resource).await.context("read", resource)? else {
            let was_there = matches!(self.state.borrow().found, Found::Present { .. } | Found::Deleted);
            return Ok(if was_there { Found::Deleted } else { Found::Absent });
        };
        let snapshot = Snapshot::parse(&body).context("decode", resource)?;
        let watch = kinds::watch_for(&self.app.scope.watches, &self.resource.resource, &snapshot);
        let mut release = self.reader.read(&snapshot, watch).await;
        release.masks.mask_outputs(&mut release.detail);
        let events_changed = self.events_changed.clone();
        self.events.cover(&self.app.scope.local.cluster.api, &release, move || events_changed.notify_one());
        Ok(Found::Present { events: Arc::new(self.events.of(&release)), release: Arc::new(release) })
    }

    /// Returns when the fleet has another row for the resource than `seen`. Until then it shows Events as they load.
    async fn until_changed(&mut self, seen: Option<Arc<Row>>) {
        let mut changes = self.app.fleet.changes();
        while self.app.fleet.row(&self.resource) == seen {
            tokio::select! {
                _ = changes.changed() => {}
                () = self.events_changed.notified() => self.state.send_modify(|state| {
                    if let Found::Present { release, events } = &mut state.found {
                        *events = Arc::new(self.events.of(release));
                    }
                }),
            }
        }
    }
}
