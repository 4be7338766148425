//! Leader election on a Lease, by the rules of client-go, so that Go replicas and ours exclude each other.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::event::{Event, EventType};
use super::{Api, ApiError, ApiResource, ObjectRef, Write};
use crate::digest::Digest;
use crate::json;
use crate::sync::{jitter, lock};
use crate::telemetry::metrics::METRICS;

const LEASE_SECONDS: u64 = 15;
/// A leader stops this long after its last renewal began, which leaves 5 s before anyone else may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// Asked before every write, so that a leader that was paused or cut off cannot write beside its successor.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn is_open(&self) -> bool {
        lock(&self.0).is_none_or(|until| Instant::now() < until)
    }

    fn open_until(&self, until: Instant) {
        *lock(&self.0) = Some(until);
    }
}

pub struct Elector {
    api: Api,
    lease: ObjectRef,
    identity: String,
    fence: Fence,
    /// The Lease as last read or written, and when its spec was first seen so. Others' clocks are never trusted.
    observed: Option<(Value, Instant)>,
    deadline: Instant,
}

impl Elector {
    /// `api` must be a client of its own, which nothing throttles and `fence` doesn't hold.
    pub fn new(api: Api, namespace: &str, name: &str, fence: Fence) -> Self {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
        let id = Digest::random().to_string();
        let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        let identity = format!("{}_{uuid}", host.as_deref().unwrap_or("helm-operator").trim());
        let lease = ObjectRef::new(ApiResource::well_known("coordination.k8s.io/v1", "Lease"), namespace, name);
        fence.open_until(Instant::now());
        let elector = Self { api, lease, identity, fence, observed: None, deadline: Instant::now() };
        elector.report(0);
        elector
    }

    /// Returns once this replica leads. `standing_by` is called while another does.
    pub async fn acquire(&mut self, standing_by: impl Fn()) {
        tracing::info!(lease = %self.lease, "Waiting to become the leader");
        loop {
            match self.try_lead().await {
                Ok(true) => break,
                Ok(false) => standing_by(),
                Err(error) if !error.is(409) => tracing::error!(%error, "Cannot take the Lease"),
                _ => {}
            }
            sleep(jitter(RETRY)).await;
        }
        self.report(1);
        tracing::info!(identity = self.identity, "Became the leader");
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn hold(&mut self) {
        let _ = tokio::time::timeout(RETRY, self.announce()).await;
        loop {
            let renewal = timeout_at(self.deadline, async {
                sleep(RETRY).await;
                self.try_lead().await
            });
            match renewal.await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => tracing::error!(%error, "Cannot renew the Lease"),
                Ok(Ok(false)) | Err(_) => break,
            }
        }
        self.fence.open_until(Instant::now());
        self.report(0);
    }

    /// Hands the Lease back, so that a standby need not wait for it to run out.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        self.fence.open_until(Instant::now());
        let Some(mut lease) = self.api.get_as::<Value>(&self.lease).await? else { return Ok(()) };
        if lease["spec"]["holderIdentity"] == self.identity {
            let spec = json::map_at(&mut lease, &["spec"]);
            spec.extend([("holderIdentity".into(), "".into()), ("leaseDurationSeconds".into(), 1.into())]);
            self.api.replace(&self.lease, json::bytes(&lease), Write::Real).await?;
        }
        Ok(())
    }

    /// One compare-and-swap. `false` means that another replica holds the Lease.
    async fn try_lead(&mut self) -> Result<bool, ApiError> {
        let began = Instant::now();
        let ours = self.observed.take_if(|(lease, _)| lease["spec"]["holderIdentity"] == self.identity);
        let current = match ours {
            Some((lease, _)) => Some(lease),
            None => self.api.get_as::<Value>(&self.lease).await?,
        };
        if current.as_ref().is_some_and(|lease| self.is_held_by_another(lease)) {
            return Ok(false);
        }
        let exists = current.is_some();
        let mut lease = current.unwrap_or_else(|| json!({"metadata": {"name": self.lease.name}}));
        let now = Value::from(format!("{:.6}", Timestamp::now()));
        let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0) + i64::from(exists);
        let spec = json::map_at(&mut lease, &["spec"]);
        if spec
            .insert("holderIdentity".into(), self.identity.clone().into())
            .is_none_or(|holder| holder != self.identity)
        {
            spec.extend([("acquireTime".into(), now.clone()), ("leaseTransitions".into(), transitions.into())]);
        }
        spec.extend([("renewTime".into(), now), ("leaseDurationSeconds".into(), LEASE_SECONDS.into())]);
        let stored = match exists {
            true => self.api.replace(&self.lease, json::bytes(&lease), Write::Real).await?,
            false => self.api.create(&self.lease, json::bytes(&lease), Write::Real).await?,
        };
        self.observed = Some((serde_json::from_slice(&stored)?, began));
        self.deadline = began + RENEW_DEADLINE;
        self.fence.open_until(self.deadline);
        Ok(true)
    }

    fn is_held_by_another(&mut self, lease: &Value) -> bool {
        let since = match &self.observed {
            Some((before, since)) if before["spec"] == lease["spec"] => *since,
            _ => self.observed.insert((lease.clone(), Instant::now())).1,
        };
        let holder = json::text(&lease["spec"]["holderIdentity"]);
        let length = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(LEASE_SECONDS));
        !holder.is_empty() && holder != self.identity && since.elapsed() < length
    }

    async fn announce(&self) {
        let uid = self.observed.as_ref().map_or("", |(lease, _)| json::text(&lease["metadata"]["uid"]));
        let message = format!("{} became leader", self.identity);
        let event = Event {
            about: &self.lease,
            uid,
            source: &self.identity,
            kind: EventType::Normal,
            reason: "LeaderElection",
            message,
        };
        event.publish(&self.api).await;
    }

    fn report(&self, leading: i64) {
        METRICS.leader.get_or_create(&[("name", self.lease.name.clone())]).set(leading);
    }
}
