//! An API server in memory, with the controllers that a release depends on. It has no task and no clock of its own: the
//! caller hands it each request, and tells it the time.

mod controllers;
mod discovery;
mod error;
mod kinds;
mod reply;
mod request;
mod store;
mod view;
mod watches;
mod writes;

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

pub use controllers::JobFault;
pub use error::Refusal;
pub use kinds::{Key, Kind};
pub use reply::Reply;
pub use request::Request;
pub use store::{Actor, Change, Store, condition, is_terminating, is_true};
pub use watches::{Stall, StallEnd};
pub use writes::Write;

use request::Target;
use view::View;

#[derive(Default)]
pub struct Server {
    pub store: Store,
    pub apis: discovery::Apis,
    pub watches: watches::Watches,
    pub controllers: controllers::Controllers,
}

/// `elapsed` is the time since the simulation began.
pub fn time_of_day(elapsed: Duration) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + elapsed
}

impl Server {
    /// Answers a request of the operator.
    pub fn handle(&mut self, request: &Request) -> Reply {
        let result = match &request.target {
            Some(target) => self.handle_objects(request, target),
            None => self.apis.discover(&request.path).map(|body| reply::whole(200, &body)).ok_or(Refusal::UnservedPath),
        };
        result.unwrap_or_else(Reply::from)
    }

    /// Does what is due at the store's time, and sends the events for every change so far.
    pub fn advance(&mut self) {
        self.controllers.advance(&mut self.store);
        self.watches.advance(&self.store, &self.apis);
    }

    /// When `advance` next has something to do, if no request comes.
    pub fn next_timer(&self) -> Option<Duration> {
        self.controllers.next_timer().into_iter().chain(self.watches.next_timer()).min()
    }

    fn handle_objects(&mut self, request: &Request, target: &Target) -> Result<Reply, Refusal> {
        let key = &target.key;
        self.apis.check_served(key.kind, &target.version)?;
        let view = View::new(request, target);
        let body = match request.method {
            Method::GET if request.is_watch() => return Ok(self.watches.start(request, view, &self.store)),
            Method::GET if key.name.is_empty() => self.list(&view),
            Method::GET => view.show(self.store.get(key).ok_or_else(|| Refusal::NotFound(key.clone()))?),
            _ => view.show(&self.write(request, target)?),
        };
        Ok(reply::whole(if request.method == Method::POST { 201 } else { 200 }, &body))
    }

    /// A server may ignore `limit`, and this one does.
    fn list(&self, view: &View) -> Value {
        let included = self.store.all().filter(|(key, object)| view.includes(key, object));
        let items: Value = included.map(|(_, object)| view.show_in_list(object)).collect();
        json!({"metadata": {"resourceVersion": self.store.resource_version().to_string()}, "items": items})
    }

    fn write(&mut self, request: &Request, target: &Target) -> Result<Value, Refusal> {
        let body = &request.body;
        let mut key = target.key.clone();
        if request.method == Method::POST {
            key.name = crate::json::text(&body["metadata"]["name"]).into();
        }
        let write = Write {
            is_dry_run: request.is_dry_run(),
            is_status: target.is_status,
            ..Write::new(&mut self.store, Actor::Operator, &key)
        };
        match request.method {
            Method::POST => write.create(body.clone()),
            Method::PUT => write.replace(body.clone()),
            Method::PATCH => write.patch(body),
            Method::DELETE => write.delete(&body["preconditions"]),
            _ => Err(Refusal::UnservedPath),
        }
    }
}
