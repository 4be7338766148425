//! Leader election on a Lease. It follows client-go's rules, so that Go replicas and ours exclude each other.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::event::{Event, EventType};
use super::{Api, ApiError, ApiResource, ObjectRef, Write, WriteFence};
use crate::digest::Digest;
use crate::json;
use crate::sync::jitter;
use crate::telemetry::metrics::METRICS;

const LEASE_SECONDS: i32 = 15;
/// A leader stops this long after its last renewal began, which leaves 5 s before anyone else may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);

pub struct Elector {
    api: Api,
    lease: ObjectRef,
    identity: String,
    fence: WriteFence,
    observed: Option<Observed>,
    /// When leadership ends unless the Lease is renewed.
    deadline: Instant,
}

/// The Lease as last read or written.
struct Observed {
    lease: Lease,
    /// When this process first saw that spec. Expiry counts from here, since other replicas' clocks may be wrong.
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Leader,
    Standby,
}

impl Elector {
    /// `api` must be a client of its own, with no rate limit and not behind `fence`.
    pub fn new(api: Api, namespace: &str, name: &str, fence: WriteFence) -> Self {
        let lease = ObjectRef::new(ApiResource::well_known("coordination.k8s.io/v1", "Lease"), namespace, name);
        fence.close();
        let elector = Self { api, lease, identity: new_identity(), fence, observed: None, deadline: Instant::now() };
        elector.set_metric(Role::Standby);
        elector
    }

    /// Returns once this replica is the leader. `on_standby` is called each time that another replica is.
    pub async fn acquire(&mut self, on_standby: impl Fn()) {
        tracing::info!(lease = %self.lease, "Waiting to become the leader");
        loop {
            match self.try_acquire_or_renew().await {
                Ok(Role::Leader) => break,
                Ok(Role::Standby) => on_standby(),
                // Another replica wrote the Lease first.
                Err(error) if error.is(409) => {}
                Err(error) => tracing::error!(%error, "Cannot take the Lease"),
            }
            sleep(jitter(RETRY_PERIOD)).await;
        }
        self.set_metric(Role::Leader);
        tracing::info!(identity = self.identity, "Became the leader");
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn hold(&mut self) {
        // A slow Event must not delay the first renewal.
        let _ = timeout(RETRY_PERIOD, self.emit_elected()).await;
        loop {
            let renewal = timeout_at(self.deadline, async {
                sleep(RETRY_PERIOD).await;
                self.try_acquire_or_renew().await
            });
            match renewal.await {
                Ok(Ok(Role::Leader)) => {}
                Ok(Err(error)) => tracing::error!(%error, "Cannot renew the Lease"),
                Ok(Ok(Role::Standby)) | Err(_) => break,
            }
        }
        self.fence.close();
        self.set_metric(Role::Standby);
    }

    /// Gives the Lease up, so that a standby need not wait for it to expire.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        self.fence.close();
        let Some(mut lease) = self.api.get_as::<Lease>(&self.lease).await? else { return Ok(()) };
        if holder(&lease) == Some(&self.identity) {
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            self.api.replace(&self.lease, json::bytes(&lease), Write::Real).await?;
        }
        Ok(())
    }

    /// Makes one compare-and-swap on the Lease.
    async fn try_acquire_or_renew(&mut self) -> Result<Role, ApiError> {
        let started = Instant::now();
        // The leader renews from its own copy. If that write fails, the copy is gone and the next try reads the Lease.
        let current = match self.observed.take_if(|observed| holder(&observed.lease) == Some(&self.identity)) {
            Some(ours) => Some(ours.lease),
            None => self.api.get_as::<Lease>(&self.lease).await?,
        };
        let stored = match current {
            Some(lease) if self.is_held_by_another(&lease) => return Ok(Role::Standby),
            Some(lease) => {
                let transitions = lease.spec.as_ref().and_then(|spec| spec.lease_transitions).unwrap_or(0);
                let lease = self.held_by_us(lease, transitions.saturating_add(1));
                self.api.replace(&self.lease, json::bytes(&lease), Write::Real).await?
            }
            None => {
                let mut lease = self.held_by_us(Lease::default(), 0);
                lease.metadata.name = Some(self.lease.name.clone());
                self.api.create(&self.lease, json::bytes(&lease), Write::Real).await?
            }
        };
        self.observed = Some(Observed { lease: serde_json::from_slice(&stored)?, since: started });
        self.deadline = started + RENEW_DEADLINE;
        self.fence.open_until(self.deadline);
        Ok(Role::Leader)
    }

    /// `lease`, renewed in our name. `transitions` is recorded if that changes its holder.
    fn held_by_us(&self, mut lease: Lease, transitions: i32) -> Lease {
        let now = MicroTime(Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(transitions);
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_SECONDS);
        lease
    }

    fn is_held_by_another(&mut self, lease: &Lease) -> bool {
        if holder(lease).is_none_or(|holder| holder == self.identity) {
            return false;
        }
        let since = match &self.observed {
            Some(observed) if observed.lease.spec == lease.spec => observed.since,
            _ => self.observed.insert(Observed { lease: lease.clone(), since: Instant::now() }).since,
        };
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).filter(|seconds| *seconds >= 0);
        let duration = Duration::from_secs(seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into());
        since.elapsed() < duration
    }

    async fn emit_elected(&self) {
        let uid = self.observed.as_ref().and_then(|observed| observed.lease.metadata.uid.as_deref());
        let event = Event {
            involved_object: &self.lease,
            uid: uid.unwrap_or_default(),
            component: &self.identity,
            event_type: EventType::Normal,
            reason: "LeaderElection",
            message: format!("{} became leader", self.identity),
        };
        event.publish(&self.api).await;
    }

    fn set_metric(&self, role: Role) {
        METRICS.leader.get_or_create(&[("name", self.lease.name.clone())]).set(i64::from(role == Role::Leader));
    }
}

/// `None` if the Lease was released, or never held.
fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// The host name and a random UUID, as controller-runtime names its replicas.
fn new_identity() -> String {
    let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    let id = Digest::random().to_string();
    let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
    format!("{}_{uuid}", host.as_deref().unwrap_or("helm-operator").trim())
}
