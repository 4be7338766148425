//! The steps of an install, upgrade or rollback: hooks, objects by wave, hooks, prune. Any of them can be redone.

use std::time::Duration;

use jiff::Timestamp;

use super::work::Work;
use crate::cluster::Write;
use crate::cluster::event::EventType;
use crate::cluster::health::Health;
use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::Fingerprint;
use crate::json;
use crate::release::error::During;
use crate::release::manifest::{self, Object};
use crate::release::objects::in_groups;
use crate::release::record::{Cause, Failure, Phase, RunState, Step, Verb};
use crate::release::{Error, Flow, Release, Standing, Wait};
use crate::telemetry::metrics::METRICS;

/// How often to look at something that no watch reports on.
pub(super) const POLL: Duration = Duration::from_secs(2);

impl Release<'_> {
    pub(in crate::release) async fn resume(&mut self, revision: u32) -> Result<Flow, Error> {
        let work = self.take_up(revision).await?;
        self.abandon().await?;
        self.run(work).await
    }

    /// Takes a failed install up again in the same record. What it made stays, and hooks that succeeded don't rerun.
    pub(in crate::release) async fn reopen(&mut self, revision: u32) -> Result<Flow, Error> {
        let mut work = self.take_up(revision).await?;
        match &mut work.note.failure {
            Some(failure) if failure.cause == Cause::Refused => self.rehearse(&work).await?,
            Some(failure) if self.occasion.forced => failure.tries = 0,
            _ => {}
        }
        work.progress.hooks.retain(|run| matches!(run.state, RunState::Succeeded(_)));
        work.progress.started = Timestamp::now();
        work.enter(if work.progress.step == Step::PreHooks { Step::PreHooks } else { Step::Objects(0) });
        self.open(&mut work).await?;
        self.run(work).await
    }

    async fn take_up(&mut self, revision: u32) -> Result<Work, Error> {
        let record = self.load_trusted(revision).await?;
        let objects = match record.note.as_ref().map(|note| note.verb) {
            Some(Verb::Rollback) => self.objects_of(&record).await?,
            _ => self.copy(revision, revision).await?.objects,
        };
        self.follow(&objects, self.watch.watch_dependents).await;
        Ok(Work::new(record, objects, self.earlier(revision).await?))
    }

    pub(super) async fn run(&mut self, mut work: Work) -> Result<Flow, Error> {
        match self.steps(&mut work).await {
            Ok(None) => self.finish(work).await.map(|()| Flow::Next),
            Ok(Some(wait)) => self.save_progress(&mut work).await.map(|()| Flow::Stop(Standing::Waiting(wait))),
            Err(error) => match error.cause() {
                Some(cause) => self.fail(&mut work, cause, &error).await.map(|()| Flow::Next),
                None => Err(error),
            },
        }
    }

    async fn steps(&mut self, work: &mut Work) -> Result<Option<Wait>, Error> {
        let (verb, objects) = (work.note.verb, work.objects.clone());
        let waves = manifest::waves(&objects, self.watch.sync_waves);
        let last = waves.len() - 1;
        loop {
            let (wait, next) = match work.progress.step {
                Step::PreHooks => (self.run_hooks(work, &format!("pre-{}", verb.as_str())).await?, Step::Objects(0)),
                Step::Objects(wave) => {
                    self.write_wave(work, &waves[wave.min(last)]).await?;
                    (None, Step::Settle(wave))
                }
                // A rollback must get the old revision back whole, healthy or not.
                Step::Settle(wave) if wave < last && verb == Verb::Rollback => (None, Step::Objects(wave + 1)),
                Step::Settle(wave) if wave < last => (self.settle(work, &waves[wave]).await?, Step::Objects(wave + 1)),
                Step::Settle(_) if self.waits(work) => (self.settle(work, &waves.concat()).await?, Step::PostHooks),
                Step::Settle(_) => (None, Step::PostHooks),
                Step::PostHooks => (self.run_hooks(work, &format!("post-{}", verb.as_str())).await?, Step::Finish),
                Step::Finish | Step::Failed => return Ok(None),
            };
            if wait.is_some() {
                return Ok(wait);
            }
            work.enter(next);
        }
    }

    /// An install has nothing to roll back to, so it waits only to hold its hooks back.
    fn waits(&self, work: &Work) -> bool {
        let has_hooks =
            || work.record.content().hooks.iter().any(|hook| hook.events.iter().any(|event| event == "post-install"));
        self.watch.wait && (work.note.verb == Verb::Upgrade || (work.note.verb == Verb::Install && has_hooks()))
    }

    /// The object's fingerprint, if the watch shows it just as the deployed revision left it and that has the same text.
    pub(super) fn unchanged(&self, work: &Work, object: &Object) -> Option<Fingerprint> {
        let baseline = work.earlier.baseline().filter(|baseline| baseline.terms == self.terms())?;
        let old = work.earlier.deployed_objects().iter().find(|old| old.handle.id == object.handle.id)?;
        let CachedObject::Present(seen) = self.following.objects.current(object.handle.id).0 else { return None };
        let target = work.target(object);
        let is_same = old.document.same_text(&object.document) && target.is_scaled == target.was_scaled;
        (is_same && baseline.get(object.handle.id) == Some(seen.fingerprint)).then_some(seen.fingerprint)
    }

    async fn write_wave(&mut self, work: &mut Work, wave: &[&Object]) -> Result<(), Error> {
        let (this, shared) = (&*self, &*work);
        let write = |object: &'_ Object| {
            let object = object.clone();
            async move {
                if let Some(fingerprint) = this.unchanged(shared, &object) {
                    return Ok(fingerprint);
                }
                this.check_policy(&object.handle)?;
                match this.apply(&shared.target(&object), this.manner(shared, &object, Write::Real)).await {
                    // The release's own CRD takes a moment to be served.
                    Err(error) if error.is(404) && this.is_being_defined(shared, &object) => Err(Error::Stale),
                    result => result,
                }
            }
        };
        let stored = in_groups(wave, |a, b| a.document.kind == b.document.kind, |object| write(object)).await?;
        wave.iter().zip(stored).for_each(|(object, fingerprint)| work.note.baseline.set(&object.handle, fingerprint));
        Ok(())
    }

    fn is_being_defined(&self, work: &Work, object: &Object) -> bool {
        let resource = &object.handle.resource;
        self.site.cluster.discovery.catalog().find(&resource.api_version, &resource.kind).is_none()
            && self.time_left(work.progress.started).is_some()
    }

    /// Says what to wait for until `objects` are healthy.
    async fn settle(&self, work: &Work, objects: &[&Object]) -> Result<Option<Wait>, Error> {
        let mut missing = None;
        for Object { handle, .. } in objects.iter().copied() {
            if !matches!(self.following.objects.current(handle.id).0, CachedObject::Present(_))
                && self.read(handle).await?.is_none()
            {
                // A Job may have finished and been collected.
                let is_done = handle.resource.is("batch", "Job")
                    && self.following.objects.last(handle.id).0 != CachedObject::Gone { failed: true };
                missing = missing.or((!is_done).then(|| format!("{handle} is missing")));
            }
        }
        let verdict = self.following.health(objects.iter().map(|object| object.handle.id));
        let Some(why) = missing.or((verdict.health > Health::Suspended).then(|| verdict.message().into())) else {
            return Ok(None);
        };
        match self.time_left(work.progress.since) {
            Some(left) => Ok(Some(Wait { reason: "WaitingForHealth", message: why, limit: Some(self.or_poll(left)) })),
            None => Err(Error::Unhealthy { timeout: self.watch.timeout, why }),
        }
    }

    /// What remains of the timeout of something that began at `since`.
    pub(super) fn time_left(&self, since: Timestamp) -> Option<Duration> {
        let spent = Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default();
        self.watch.timeout.checked_sub(spent).filter(|left| !left.is_zero())
    }

    pub(super) fn or_poll(&self, limit: Duration) -> Duration {
        if self.following.objects.is_watching() { limit } else { limit.min(POLL) }
    }

    async fn finish(&mut self, mut work: Work) -> Result<(), Error> {
        let (verb, revision) = (work.note.verb, work.record.revision());
        // The kinds that the release has defined for itself can be watched only once discovery has them.
        let catalog = self.site.cluster.discovery.catalog();
        if work.objects.iter().any(|object| catalog.find(&object.document.api_version, &object.document.kind).is_none())
        {
            self.site.cluster.discovery.refresh(Duration::ZERO).await.during("read", "discovery")?;
        }
        work.note.unpruned = self.prune(&work).await?;
        for object in &work.objects {
            if work.note.baseline.get(object.handle.id).is_none() {
                work.note.baseline.set(&object.handle, Fingerprint::UNKNOWN);
            }
        }
        if verb != Verb::Rollback {
            work.note.failure = None;
        }
        work.log_hooks();
        let (reason, done, description) = match verb {
            Verb::Install => ("Installed", "Installed", "Install complete"),
            Verb::Rollback => ("RolledBack", "Rolled back", work.progress.reason.as_str()),
            _ => ("Upgraded", "Upgraded", "Upgrade complete"),
        };
        (work.record.info.status, work.record.info.description) = (Phase::Deployed, description.into());
        work.record.note = Some(work.note.clone());
        self.store(&mut work.record).await?;
        self.describe(&work.record);
        tracing::info!(revision, "{done} release");
        self.count(verb, "success", work.progress.started);
        let why = work
            .note
            .failure
            .as_ref()
            .map_or(work.progress.reason.clone(), |failure| format!("{description}, after: {}", failure.message));
        let chart = work.record.content().chart_info();
        let message = format!(
            "{done} release {} as revision {revision}, chart {} {}: {why}",
            self.marks.release, chart.name, chart.version
        );
        self.owner.announce(EventType::Normal, reason, message).await;
        self.tidy().await
    }

    /// Records the failure. The next plan decides about a rollback, so a crash here loses nothing.
    pub(super) async fn fail(&mut self, work: &mut Work, cause: Cause, error: &Error) -> Result<(), Error> {
        let (verb, revision) = (work.note.verb, work.record.revision());
        let message = json::shorten(self.redactor.text(&error.to_string()), 2000);
        work.note.failure = Some(Box::new(match work.note.failure.take() {
            Some(first) if verb == Verb::Rollback => {
                Failure { message: format!("{}; the rollback failed too: {message}", first.message), ..*first }
            }
            before => {
                let tries = before
                    .filter(|before| (before.cause == Cause::Refused) == (cause == Cause::Refused))
                    .map_or(0, |before| before.tries);
                Failure {
                    inputs: work.note.inputs,
                    verb,
                    revision,
                    cause,
                    message: message.clone(),
                    tries: tries.saturating_add(1),
                    found: work.progress.found.clone(),
                }
            }
        }));
        let (noun, reason) = match verb {
            Verb::Install => ("Release", "InstallFailed"),
            Verb::Upgrade => ("Upgrade", "UpgradeFailed"),
            Verb::Rollback => ("Rollback", "RollbackFailed"),
            Verb::Uninstall => ("Uninstall", "UninstallFailed"),
        };
        if verb != Verb::Uninstall {
            work.record.info.status = Phase::Failed;
        }
        work.record.info.description = format!("{noun} \"{}\" failed: {message}", self.marks.release.name);
        work.log_hooks();
        work.jot();
        self.store(&mut work.record).await?;
        tracing::error!(revision, error = message, "Release failed");
        self.count(verb, "failure", work.progress.started);
        self.owner
            .announce(
                EventType::Warning,
                reason,
                format!("The {} of revision {revision} failed: {message}", verb.as_str()),
            )
            .await;
        Ok(())
    }

    pub(super) fn count(&self, verb: Verb, result: &str, started: Timestamp) {
        let (kind, action) = (("kind", self.watch.kind.clone()), ("action", verb.as_str().to_owned()));
        METRICS.actions.get_or_create(&[kind.clone(), action.clone(), ("result", result.into())]).inc();
        METRICS
            .action_time
            .get_or_create(&[kind, action])
            .observe(Timestamp::now().duration_since(started).as_secs_f64().max(0.0));
    }
}
