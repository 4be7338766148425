//! Decides from memory alone that a release needs nothing. This is what keeps a restart and an idle fleet free of requests.

use std::time::Duration;

use super::actions::described;
use super::desired::Desired;
use super::plan::{self, Action, Observed, Wanted};
use super::record::Inputs;
use super::{Fleet, Following, shape};
use crate::cluster::health::Health;
use crate::digest::Digest;
use crate::owner::{Location, Snapshot, condition};
use crate::watches::Settings;

/// What the status of a resource claims, where it claims that all is in sync.
#[derive(Clone)]
pub struct Calm {
    inputs: Inputs,
    revision: u32,
    seal: Digest,
    described: Digest,
    terms: Digest,
    verdict: u64,
    pub period: Option<Duration>,
}

fn verdict(health: Health, message: &str) -> u64 {
    Digest::of_json(&(health, if health == Health::Healthy { "" } else { message })).short()
}

impl Calm {
    /// `None` if the resource shows that there is work, or has inputs that only a request can tell.
    pub fn of(fleet: &Fleet, resource: &Snapshot, settings: &Settings, location: &Location) -> Option<Self> {
        let (status, ledger) = (&resource.status, resource.status.release.as_ref()?);
        let is_plain = settings.refusal.is_none()
            && settings.values_from.is_empty()
            && location.cluster.is_none()
            && !settings.suspend;
        let is_current = status.observed_generation == Some(resource.metadata.generation)
            && (settings.reconcile_at.is_none() || settings.reconcile_at == status.last_handled_reconcile_at)
            && ledger.location == *location
            && ledger.rollout.is_none();
        let is_synced = status.is(condition::SYNCED)
            && status.is(condition::DEPLOYED)
            && resource.has_finalizer()
            && !resource.is_deleted();
        if !(is_plain && is_current && is_synced && settings.warnings.is_empty()) {
            return None;
        }
        let revision = status.deployed_release.as_ref()?.revision?;
        let desired = Desired::new(
            fleet.watch.clone(),
            &location.namespace,
            &location.name,
            &Default::default(),
            &resource.spec().ok()?,
        );
        Some(Self {
            inputs: desired.inputs,
            revision,
            seal: ledger.seal(revision)?,
            described: ledger.described?,
            terms: shape::terms(&fleet.watch, &resource.metadata.uid, settings.orphan),
            verdict: verdict(status.health?, &status.condition(condition::READY)?.message),
            period: settings.reconcile_period,
        })
    }

    /// Whether the watches bear the claim out. With `periodic`, outside lookups are asked again.
    pub async fn holds(&self, fleet: &Fleet, following: &Following, owner: Digest, home: &str, periodic: bool) -> bool {
        let (watch, history) = (&fleet.watch, following.records.heads());
        let wanted = Wanted {
            owner,
            inputs: self.inputs,
            max_history: watch.max_history,
            suspended: false,
            afresh: false,
            due: false,
        };
        let is_at_rest =
            plan::plan(&Observed { history: &history, vouched: &[self.revision], now: 0 }, &wanted) == Action::Rest;
        let Some(note) = history
            .last()
            .and_then(|head| head.note.as_deref())
            .filter(|_| is_at_rest && following.records.is_current())
        else {
            return false;
        };
        let baseline = following.baseline(note);
        let health = following.health(baseline.objects().map(|(id, _)| id));
        baseline.terms == self.terms
            && described(watch, true, self.seal, note) == self.described
            && following.suspects(note).is_empty()
            && verdict(health.health, health.message()) == self.verdict
            && following.answers_hold(note, periodic.then(|| following.looker(watch, home)).as_ref()).await
    }
}
