//! Starts an install or an upgrade. Everything that can refuse it comes before the first write.

use serde_json::json;

use super::work::{Work, starting};
use crate::cluster::Write;
use crate::cluster::event::EventType;
use crate::digest::Digest;
use crate::json;
use crate::release::desired::Desired;
use crate::release::error::During;
use crate::release::record::{Baseline, Cause, Content, Failure, Head, Note, Phase, Record, Verb};
use crate::release::rendering::{Draft, Moment, same_hooks};
use crate::release::{Error, Flow, Release, Standing, Wait, manifest, plan};

impl Release<'_> {
    pub(in crate::release) async fn release(
        &mut self,
        desired: &Desired,
        verb: Verb,
        reuse: Option<u32>,
    ) -> Result<Flow, Error> {
        let vouched = self.vouched();
        if let Some(unwanted) = self
            .following
            .records
            .heads()
            .pop()
            .filter(|head| head.phase.is_under_way() && vouched.contains(&head.revision))
        {
            self.restamp(unwanted.revision, Phase::Failed).await?;
        }
        // Its dependency may be in line for the very place that this release holds.
        let holds_place =
            self.owner.status.release.as_ref().is_some_and(|ledger| ledger.rollout == Some(self.watch.digest));
        if let Some(wait) = self.occasion.blocked.clone().filter(|_| !holds_place).or_else(|| self.place_in_line()) {
            return Ok(Flow::Stop(Standing::Waiting(wait)));
        }
        let history = self.following.records.heads();
        let revision = history.last().map_or(1, |head| head.revision + 1);
        let draft = match reuse {
            Some(stored) => self.copy(stored, revision).await?,
            None => self.draft(desired, Moment::now(revision, verb == Verb::Install)).await?,
        };
        let previous = match history.last() {
            Some(latest) => self.load_if_readable(latest.revision).await?,
            None => None,
        };
        if let Some(current) = &previous
            && current.info.status == Phase::Deployed
            && self.trusts(current)
            && current.content().manifest == draft.content.manifest
            && same_hooks(&current.content().hooks, &draft.content.hooks, |_| false)
        {
            return self.keep(current.clone(), desired, draft, true).await;
        }
        if let Some(wait) = self.join_rollout(&history) {
            return Ok(Flow::Stop(Standing::Waiting(wait)));
        }

        let failure = self.last_failure(previous.as_ref(), desired);
        let note = Note {
            inputs: desired.inputs,
            verb,
            salt: Digest::random(),
            consulted: draft.consulted,
            baseline: Baseline::new(self.terms()),
            progress: Some(starting(self.reason(&history, desired, failure.as_deref()))),
            failure,
            sourced: !self.settings.values_from.is_empty(),
            unpruned: Vec::new(),
        };
        let mut record = Record::new(draft.content, note, previous.as_ref());
        drop(previous);
        self.pack(&mut record).await?;
        let mut work = Work::new(record, draft.objects, self.earlier(revision).await?);
        let has_hooks =
            work.record.content().hooks.iter().flat_map(|hook| &hook.events).any(|event| event == "pre-upgrade");
        work.has_groundwork = has_hooks || !draft.definitions.is_empty();
        work.progress.found = self.failure().map(|failure| failure.found).unwrap_or_default();
        self.survey(&mut work).await?;
        // A second refusal must not restart Pods again, and a revision that is not trusted cannot be rolled back to.
        let was_refused = work.note.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Refused);
        if was_refused || work.earlier.deployed.as_ref().is_some_and(|deployed| deployed.baseline.is_none()) {
            self.rehearse(&work).await?;
        }

        self.owner.add_finalizer().await.during("add the finalizer to", &self.owner.handle)?;
        self.create_namespace().await?;
        if let Some(wait) = self.define(&draft.definitions).await? {
            return Ok(Flow::Stop(Standing::Waiting(wait)));
        }
        if self.is_fleet_change(&history) && self.fleet.rollout.limit().is_some() {
            self.ledger().rollout = Some(self.watch.digest);
        }
        self.open(&mut work).await?;
        self.announce_overrides().await;
        self.run(work).await
    }

    /// A stored revision as a new one, passwords included.
    pub(super) async fn copy(&mut self, stored: u32, revision: u32) -> Result<Draft, Error> {
        let record = self.load_trusted(stored).await?;
        let mut content = Content { revision, ..Content::clone(record.content()) };
        content.hooks.iter_mut().for_each(|hook| hook.last_run = Default::default());
        let documents = manifest::parse(&content.manifest, "the stored manifest")?;
        self.learn(&content, &documents);
        let (objects, definitions) = self.place_all(&content, &documents, &[]).await?;
        Ok(Draft {
            content,
            consulted: record.note.and_then(|note| note.consulted),
            objects,
            definitions,
            looked_up: Vec::new(),
        })
    }

    /// Stores the pending record, after the status that vouches for it.
    pub(super) async fn open(&mut self, work: &mut Work) -> Result<(), Error> {
        let (phase, reason, description) = match work.note.verb {
            Verb::Install => (Phase::PendingInstall, "Installing", "Initial install underway"),
            Verb::Upgrade => (Phase::PendingUpgrade, "Upgrading", "Preparing upgrade"),
            Verb::Rollback => (Phase::PendingRollback, "RollingBack", work.progress.reason.as_str()),
            Verb::Uninstall => (Phase::Uninstalling, "Uninstalling", "Deletion in progress"),
        };
        (work.record.info.status, work.record.info.description) = (phase, description.into());
        let mut message =
            format!("{} of revision {}: {}", work.note.verb.as_str(), work.record.revision(), work.progress.reason);
        work.note.failure.iter().for_each(|failure| message += &format!(", after: {}", failure.message));
        self.begin(reason, &message);
        work.jot();
        self.vouch(&work.record, &work.objects).await?;
        self.store(&mut work.record).await?;
        if work.note.verb == Verb::Uninstall { Ok(()) } else { self.abandon().await }
    }

    fn last_failure(&self, previous: Option<&Record>, desired: &Desired) -> Option<Box<Failure>> {
        let mut failure =
            previous?.note.as_ref()?.failure.clone().filter(|failure| failure.inputs == desired.inputs)?;
        if self.occasion.forced && failure.cause != Cause::Refused {
            failure.tries = 0;
        }
        Some(failure)
    }

    fn reason(&self, history: &[Head], desired: &Desired, failure: Option<&Failure>) -> &'static str {
        match plan::deployed(history).map(|head| head.note.as_ref().map(|note| note.inputs)) {
            _ if failure.is_some() => "an earlier try failed",
            None if history.is_empty() => "the resource had no release",
            None => "no earlier revision is deployed",
            Some(None) => "the release that was found differs from what the resource asks for",
            Some(Some(inputs)) if inputs.watch != desired.inputs.watch => "the chart or watches.yaml changed",
            Some(Some(inputs)) if inputs != desired.inputs => "the values changed",
            Some(_) if history.last().is_some_and(|head| head.phase != Phase::Deployed) => {
                "an unfinished revision is no longer wanted"
            }
            Some(_) => "the chart renders differently from the stored revision",
        }
    }

    fn is_fleet_change(&self, history: &[Head]) -> bool {
        plan::deployed(history)
            .is_some_and(|head| head.note.as_ref().is_none_or(|note| note.inputs.watch != self.watch.digest))
    }

    fn join_rollout(&self, history: &[Head]) -> Option<Wait> {
        let is_held =
            self.is_fleet_change(history) && !self.fleet.rollout.enter(self.marks.owner_id(), &self.following.waker);
        is_held.then(|| self.rollout_wait())
    }

    fn place_in_line(&self) -> Option<Wait> {
        self.fleet.rollout.is_in_line(self.marks.owner_id()).then(|| self.rollout_wait())
    }

    fn rollout_wait(&self) -> Wait {
        let limit = self.fleet.rollout.limit().unwrap_or_default();
        let message = format!(
            "waiting for its turn to upgrade: maxConcurrentUpgrades is {limit}, and as many releases are not healthy yet"
        );
        Wait { reason: Wait::ROLLOUT, message, limit: None }
    }

    async fn create_namespace(&self) -> Result<(), Error> {
        let (api, name) = (&self.site.cluster.api, &self.marks.release.namespace);
        if !self.watch.create_namespace
            || api.get(&crate::cluster::ObjectRef::of_namespace(name)).await.is_ok_and(|found| found.is_some())
        {
            return Ok(());
        }
        match api
            .create(
                &crate::cluster::ObjectRef::of_namespace(name),
                json::bytes(&json!({"metadata": {"name": name}})),
                Write::Real,
            )
            .await
        {
            Err(error) if error.is(409) => Ok(()),
            created => created.map(drop).during("create the namespace", name),
        }
    }

    async fn announce_overrides(&self) {
        for (key, value) in &self.watch.overrides.flat {
            let value = if self.fleet.hide_overrides { "****".into() } else { self.redactor.text(value) };
            let message = format!(
                "Chart value {} overridden to {} by operator's watches.yaml",
                json::string(key),
                json::string(&value)
            );
            self.owner.announce(EventType::Warning, "OverrideValuesInUse", message).await;
        }
    }
}
