//! Follows the Events of a custom resource and of its release's objects.
//!
//! The server cannot select the Events of several objects at once, and reads a whole namespace for each list. So this
//! watches the namespaces, and picks the release's Events itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::Serialize;

use super::Release;
use crate::cluster::summary::version_number;
use crate::cluster::watcher::WatchState;
use crate::cluster::{Api, ApiResource, Namespaces, Query};
use crate::preview::mirror::{self, Mirror};

const MAX_SHOWN: usize = 50;
/// How the kubelet begins to describe a failed request, as opposed to the output of a command.
const REQUEST_FAILURES: [&str; 4] = ["Get \"", "HTTP probe failed with statuscode", "dial tcp ", "timeout: failed to"];

#[derive(Clone, PartialEq, Serialize)]
pub struct Event {
    pub kind: String,
    namespace: String,
    pub name: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i32,
    pub last_seen: Option<Timestamp>,
    /// It orders the Events of one second.
    version: u64,
}

/// The latest Events, newest first.
#[derive(Default, Serialize)]
pub struct Events {
    pub latest: Vec<Event>,
    pub is_loading: bool,
    /// Why some are missing or out of date.
    pub unreadable: Option<String>,
}

/// Keeps its watches from one call to the next, so it serves only one resource.
#[derive(Default)]
pub struct EventWatches {
    /// By the server's address and the namespace.
    mirrors: BTreeMap<(String, String), Mirror<Event>>,
}

impl EventWatches {
    /// Starts and stops watches, so that they cover the namespaces of the resource and of its objects.
    /// `on_state` is called when one has started, failed or recovered.
    pub fn cover(&mut self, local: &Api, release: &Release, on_state: impl Fn() + Clone + Send + Sync + 'static) {
        let own = &release.detail.row.namespace;
        let mut wanted = vec![(local, if own.is_empty() { "default" } else { own })];
        if let Some(target) = &release.target {
            let namespaces: BTreeSet<&str> =
                release.detail.all_objects().iter().map(|it| it.namespace.as_str()).collect();
            wanted.extend(namespaces.into_iter().filter(|it| !it.is_empty()).map(|it| (&target.cluster.api, it)));
        }
        let mut running = std::mem::take(&mut self.mirrors);
        for (api, namespace) in wanted {
            let key = (api.address().to_owned(), namespace.to_owned());
            let on_state = on_state.clone();
            let start = || {
                let query = Query::all(ApiResource::well_known("v1", "Event"), Namespaces::One(namespace.into()));
                let notify = move |change| {
                    if matches!(change, mirror::Change::State(_)) {
                        on_state();
                    }
                };
                Mirror::start(api, query, Event::parse, notify)
            };
            let kept = running.remove(&key);
            self.mirrors.entry(key).or_insert_with(|| kept.unwrap_or_else(start));
        }
    }

    /// The release's Events, masked.
    pub fn of(&self, release: &Release) -> Events {
        let Release { detail, masks, .. } = release;
        let resource = (&detail.row.kind, &detail.row.namespace, &detail.row.name);
        let objects = detail.all_objects().into_iter().map(|object| (&object.kind, &object.namespace, &object.name));
        let objects: HashSet<_> = objects.chain([resource]).collect();
        let mut events = Events::default();
        for mirror in self.mirrors.values() {
            mirror.with(|contents| {
                let all = contents.items.iter().flat_map(BTreeMap::values);
                let own = all.filter(|event| objects.contains(&(&event.kind, &event.namespace, &event.name)));
                events.latest.extend(own.map(|event| Event::clone(event)));
                match &contents.state {
                    WatchState::Starting => events.is_loading = true,
                    WatchState::Live => {}
                    WatchState::Broken(error) | WatchState::Rejected(error) => {
                        events.unreadable = Some(error.to_string())
                    }
                }
            });
        }
        events.latest.sort_by_key(|event| Reverse((event.last_seen, event.version)));
        events.latest.truncate(MAX_SHOWN);
        for event in &mut events.latest {
            let is_operators = (&event.kind, &event.namespace, &event.name) == resource;
            event.message =
                if is_operators { masks.operator_text(&event.message) } else { masks.foreign_text(&event.message) };
            event.reason = masks.operator_text(&event.reason);
        }
        events
    }
}

impl Event {
    fn parse(body: &[u8]) -> Option<(String, Self)> {
        let event: core::Event = serde_json::from_slice(body).ok()?;
        let series = event.series.unwrap_or_default();
        let times = [
            series.last_observed_time.map(|time| time.0),
            event.last_timestamp.map(|time| time.0),
            event.event_time.map(|time| time.0),
            event.metadata.creation_timestamp.map(|time| time.0),
        ];
        let reason = event.reason.unwrap_or_default();
        let parsed = Self {
            kind: event.involved_object.kind?,
            namespace: event.involved_object.namespace.unwrap_or_default(),
            name: event.involved_object.name?,
            is_warning: event.type_.as_deref() == Some("Warning"),
            message: without_command_output(&reason, &event.message.unwrap_or_default()),
            reason,
            count: series.count.or(event.count).unwrap_or(1),
            last_seen: times.into_iter().flatten().next(),
            version: version_number(&event.metadata.resource_version?),
        };
        Some((event.metadata.name?, parsed))
    }
}

/// What a probe or a lifecycle hook has printed may hold a secret that the release knows nothing of.
fn without_command_output(reason: &str, message: &str) -> String {
    let quotes_output = ["Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook"].contains(&reason);
    match message.split_once(": ") {
        Some((what, rest)) if quotes_output && !REQUEST_FAILURES.iter().any(|start| rest.starts_with(start)) => {
            format!("{what} (its output is hidden; kubectl describe shows it)")
        }
        _ => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_of_a_command_is_left_out_and_a_failed_request_is_not() {
        let cases = [
            ("Unhealthy", "Readiness probe failed: login with hunter22 refused", false),
            ("ProbeWarning", "Liveness probe warning: hunter22", false),
            ("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503", true),
            ("Unhealthy", "Liveness probe failed: dial tcp 10.0.0.7:5432: connect: connection refused", true),
            ("Failed", "Error: ImagePullBackOff", true),
        ];
        for (reason, message, is_kept) in cases {
            let shown = without_command_output(reason, message);
            assert_eq!(shown == message, is_kept, "{shown}");
            assert!(!shown.contains("hunter22"), "{shown}");
        }
    }
}
