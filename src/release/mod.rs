//! One release: what is wanted of it, what to do about that, and doing it.

mod actions;
mod calm;
mod consulted;
mod definitions;
pub mod desired;
mod error;
mod following;
mod likeness;
mod lookup;
pub mod manifest;
pub mod marks;
mod objects;
pub mod plan;
pub mod record;
pub mod redact;
mod rendering;
mod rollout;
pub mod shape;
pub mod sources;
mod storage;
pub mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

pub use actions::Inspection;
#[cfg(test)]
pub use actions::described;
pub use calm::Calm;
pub use definitions::{Definitions, upgraded_definition};
pub use error::{Error, Mend};
pub use following::{Following, Site};
pub use likeness::{SKEW, differs_only_by_chance};
pub use lookup::{LiveHost, Looker};

use crate::cluster::Api;
use crate::cluster::health::Health;
use crate::digest::Digest;
use crate::owner::{Ledger, Outlook, Owner, condition};
use crate::watches::{Settings, Watch};
use desired::Desired;
use marks::Marks;
use plan::{Action, Hold, Observed, Wanted};
use record::{Failure, Head, Record};
use redact::Redactor;
use rollout::Rollout;
use shape::Shaper;

/// What all releases of one watch share.
pub struct Fleet {
    pub watch: Arc<Watch>,
    pub rollout: Rollout,
    definitions: Definitions,
    /// Whether Events hide the values of `overrideValues`.
    hide_overrides: bool,
}

impl Fleet {
    pub fn new(watch: Watch, hide_overrides: bool) -> Self {
        let (definitions, rollout) = (Definitions::of(&watch.chart), Rollout::new(watch.max_concurrent_upgrades));
        Self { watch: Arc::new(watch), rollout, definitions, hide_overrides }
    }
}

/// A release during one pass.
pub struct Release<'a> {
    fleet: &'a Fleet,
    watch: &'a Watch,
    settings: &'a Settings,
    owner: &'a mut Owner,
    following: &'a mut Following,
    site: Arc<Site>,
    /// Acts on objects: as the watch's service account, if it has one.
    api: Api,
    marks: Marks,
    occasion: Occasion,
    /// The records that this pass has read or written.
    records: BTreeMap<u32, Record>,
    pub redactor: Redactor,
}

/// What the controller knows about why a pass runs.
pub struct Occasion {
    /// When it was asked for. Whatever was read later is fresh enough.
    pub asked: Instant,
    /// The user has set a new `reconcile-at` token.
    pub forced: bool,
    /// The pause after the last failure is over.
    pub due: bool,
    /// The reconcile period has come round.
    pub periodic: bool,
    /// Why no install or upgrade may start.
    pub blocked: Option<Wait>,
}

/// Where a pass has left a release.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Settled,
    Suspended,
    Waiting(Wait),
    /// An action failed, and its record says so.
    Failed(Failure),
    Uninstalled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: &'static str,
    pub message: String,
    /// When to look again if no event comes first.
    pub limit: Option<Duration>,
}

impl Wait {
    /// The reason of a release that is in line for `maxConcurrentUpgrades`.
    pub const ROLLOUT: &'static str = "WaitingForRollout";
}

/// Whether to plan again after an action.
enum Flow {
    Next,
    Stop(Standing),
}

impl<'a> Release<'a> {
    pub fn new(
        fleet: &'a Fleet,
        settings: &'a Settings,
        owner: &'a mut Owner,
        following: &'a mut Following,
        occasion: Occasion,
    ) -> Self {
        let (watch, site) = (&*fleet.watch, following.site.clone());
        let marks = Marks {
            chart: marks::chart_label(watch.chart.name()),
            release: following.location.clone(),
            owner: owner.handle.clone(),
            uid: owner.seen.metadata.uid.clone(),
            orphan: settings.orphan,
        };
        let api = following.looker(&fleet.watch, &owner.handle.namespace).api;
        Self {
            fleet,
            watch,
            settings,
            owner,
            following,
            site,
            api,
            marks,
            occasion,
            records: BTreeMap::new(),
            redactor: Redactor::default(),
        }
    }

    /// Observes, plans and acts until there is nothing more to do now.
    pub async fn advance(&mut self, desired: &Desired) -> Result<Standing, Error> {
        let history = self.history().await?;
        let is_stale = self.is_stale(&history, desired).await;
        let mut wanted = Wanted {
            owner: self.marks.owner_id(),
            inputs: desired.inputs,
            max_history: self.watch.max_history,
            suspended: self.settings.suspend,
            afresh: self.occasion.forced || is_stale,
            due: self.occasion.due || self.occasion.forced,
        };
        let mut taken = Vec::new();
        loop {
            let (history, vouched) = (self.following.records.heads(), self.vouched());
            let action = plan::plan(
                &Observed { history: &history, vouched: &vouched, now: Timestamp::now().as_second() },
                &wanted,
            );
            tracing::debug!(?action, "Planned");
            if taken.contains(&action) {
                return Err(Error::Stale);
            }
            taken.push(action.clone());
            let is_attempt = !matches!(action, Action::Tidy | Action::Forget(_));
            match self.act(action, desired, &history).await {
                Ok(Flow::Stop(standing)) => return Ok(standing),
                Ok(Flow::Next) if is_attempt => (wanted.afresh, wanted.due) = (false, false),
                // Its seal has been withdrawn, so the next plan takes it for what it is.
                Ok(Flow::Next) | Err(Error::Forged(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn act(&mut self, action: Action, desired: &Desired, history: &[Head]) -> Result<Flow, Error> {
        if matches!(action, Action::Release { .. } | Action::Compare(_)) {
            self.check_claim(history).await?;
        }
        match action {
            Action::Rest => Ok(Flow::Stop(Standing::Settled)),
            Action::Release { verb, reuse } => Box::pin(self.release(desired, verb, reuse)).await,
            Action::Compare(revision) => Box::pin(self.compare(desired, revision)).await,
            Action::Resume(revision) => Box::pin(self.resume(revision)).await,
            Action::Reopen(revision) => Box::pin(self.reopen(revision)).await,
            Action::RollBack { to } => Box::pin(self.roll_back(to)).await,
            Action::Forget(revision) => Box::pin(self.forget(revision)).await.map(|()| Flow::Next),
            Action::Tidy => self.tidy().await.map(|()| Flow::Next),
            Action::Hold(Hold::Foreign) => Err(Error::Taken(self.marks.release.to_string(), "another resource".into())),
            Action::Hold(Hold::Suspended) => Ok(Flow::Stop(Standing::Suspended)),
            Action::Hold(Hold::Failed(failure)) => Ok(Flow::Stop(Standing::Failed(failure))),
            Action::Hold(Hold::Busy(limit)) => {
                let message = "another program, such as helm, is changing the release".into();
                Ok(Flow::Stop(Standing::Waiting(Wait { reason: "ReleaseBusy", message, limit: Some(limit) })))
            }
        }
    }

    /// Whether the cluster would now give the deployed revision's render other answers.
    async fn is_stale(&self, history: &[Head], desired: &Desired) -> bool {
        let note = history.last().and_then(|head| head.note.as_deref());
        let Some(note) =
            note.filter(|note| note.inputs == desired.inputs && note.progress.is_none() && note.failure.is_none())
        else {
            return false;
        };
        let looker = (self.occasion.periodic && !self.settings.suspend).then(|| self.looker());
        !self.following.answers_hold(note, looker.as_ref()).await
    }

    /// The failure that the latest record holds.
    pub fn failure(&self) -> Option<Failure> {
        self.following.records.heads().last()?.note.as_ref()?.failure.as_deref().cloned()
    }

    fn looker(&self) -> Looker {
        self.following.looker(&self.fleet.watch, &self.owner.handle.namespace)
    }

    fn shaper(&self) -> Shaper<'_> {
        Shaper { ignored: &self.watch.ignore_differences, marks: &self.marks }
    }

    fn terms(&self) -> Digest {
        shape::terms(self.watch, &self.marks.uid, self.marks.orphan)
    }

    fn vouched(&self) -> Vec<u32> {
        self.owner.status.release.as_ref().map(Ledger::vouched).unwrap_or_default()
    }

    /// Pins the release's place on first use.
    fn ledger(&mut self) -> &mut Ledger {
        let ledger = self.owner.status.release.get_or_insert_default();
        ledger.location.clone_from(&self.marks.release);
        ledger.server = self.marks.release.cluster.is_some().then(|| self.site.cluster.api.address().into());
        ledger
    }

    /// Says in the status that work has begun. It is written with the ledger, before any object is.
    fn begin(&mut self, reason: &str, message: &str) {
        let generation = self.owner.seen.metadata.generation;
        self.owner.status.conclude(generation, Outlook::Reconciling, Health::Progressing, reason, message);
        self.owner.status.set(condition::SYNCED, false, reason, message).observed_generation = Some(generation);
    }
}
