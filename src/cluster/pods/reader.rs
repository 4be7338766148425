//! Reads the Pods of unready workloads and their Events, at one rate for the whole cluster.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::choice::{Choice, Suspect};
use super::fields::Event;
use super::problem::Problem;
use super::workload::{Kind, Workload};
use crate::cluster::throttle::Throttle;
use crate::cluster::{Api, ApiError, ApiResource, Namespaces, Query};
use crate::json::Raw;
use crate::sync::lock;

const READS_PER_SECOND: f64 = 5.0;
/// How long the operator does not ask again for what RBAC has refused.
const REFUSAL_LASTS: Duration = Duration::from_secs(300);

pub struct PodReader {
    api: Api,
    throttle: Option<Throttle>,
    /// Only the first in this queue waits at the throttle. So one that leaves the queue has booked no time there, and a
    /// reconcile that needs an answer is not behind all the others.
    queue: tokio::sync::Mutex<()>,
    /// When the server last refused each kind, in each namespace.
    refusals: Mutex<HashMap<(&'static str, String), Instant>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Background,
    /// A reconcile waits for the answer.
    Now,
}

pub struct Reading {
    pub problem: Option<PodProblem>,
    /// How many Pods the server has sent.
    pub pods: u32,
}

#[derive(Clone, PartialEq)]
pub struct PodProblem {
    pub pod: String,
    pub problem: Problem,
    /// When the Pod stopped being ready, by the cluster's clock.
    pub since: Option<Timestamp>,
}

impl PodReader {
    pub fn new(api: Api) -> Self {
        Self { api, throttle: Throttle::new(READS_PER_SECOND), queue: Default::default(), refusals: Mutex::default() }
    }

    /// A reading without the right to list Pods is empty.
    pub(super) async fn read(&self, workload: &Workload, urgency: Urgency) -> Result<Reading, ApiError> {
        let mut choice = Choice::new(workload);
        let mut pods = 0;
        let mut add = |pod: &[u8]| {
            pods += 1;
            choice.add(pod);
        };
        let fields =
            if workload.kind == Kind::Pod { format!("metadata.name={}", workload.name) } else { String::new() };
        self.list(List { kind: "Pod", workload, labels: &workload.selector, fields: &fields, urgency }, &mut add)
            .await?;
        for suspect in choice.finish() {
            let events = self.events_of(workload, &suspect, urgency).await?;
            let since = suspect.diagnosis.unready_since.or(suspect.created);
            let Some(mut problem) = suspect.diagnosis.with_events(events) else { continue };
            if suspect.is_outdated {
                problem = problem.with_remark("it has an earlier template, and is replaced only if you delete it");
            }
            return Ok(Reading { problem: Some(PodProblem { pod: suspect.name, problem, since }), pods });
        }
        Ok(Reading { problem: None, pods })
    }

    /// Makes no request if the Pod's status says all that there is to say.
    async fn events_of(
        &self,
        workload: &Workload,
        suspect: &Suspect,
        urgency: Urgency,
    ) -> Result<Vec<Event>, ApiError> {
        let mut events = Vec::new();
        if suspect.diagnosis.question.is_some() {
            let fields = format!("involvedObject.uid={}", suspect.uid);
            let list = List { kind: "Event", workload, labels: "", fields: &fields, urgency };
            self.list(list, &mut |event| events.extend(Raw::of(event).parse::<Event>())).await?;
        }
        Ok(events)
    }

    async fn list(&self, list: List<'_>, each: &mut (dyn FnMut(&[u8]) + Send)) -> Result<(), ApiError> {
        let namespace = &list.workload.namespace;
        let key = (list.kind, namespace.clone());
        let place = if list.urgency == Urgency::Background { Some(self.queue.lock().await) } else { None };
        if lock(&self.refusals).get(&key).is_some_and(|refused| refused.elapsed() < REFUSAL_LASTS) {
            return Ok(());
        }
        if let Some(throttle) = &self.throttle {
            throttle.acquire().await;
        }
        drop(place);

        let all = Query::all(ApiResource::well_known("v1", list.kind), Namespaces::One(namespace.clone()));
        let query = Query { selector: list.labels.into(), ..all };
        // The future is boxed, because thousands of workloads may be waiting in the queue above.
        match Box::pin(self.api.list_cached_where(&query, list.fields, each)).await {
            Err(error) if error.is(403) => {
                let mut refusals = lock(&self.refusals);
                if refusals.keys().all(|(kind, _)| *kind != list.kind) {
                    tracing::info!(%error, "Ready cannot name the cause without the right to list {}s", list.kind);
                }
                refusals.retain(|_, refused| refused.elapsed() < REFUSAL_LASTS);
                refusals.insert(key, Instant::now());
                Ok(())
            }
            result => result,
        }
    }
}

/// One request, in the namespace of a workload.
struct List<'a> {
    kind: &'static str,
    workload: &'a Workload,
    labels: &'a str,
    fields: &'a str,
    urgency: Urgency,
}
