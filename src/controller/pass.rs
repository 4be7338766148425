//! One pass over one resource: read it, bring its release on as far as it will go now, report, and set the next alarm.

use std::time::Duration;

use tokio::time::Instant;

use super::queue::{Key, Priority};
use super::report::{self, Findings, Trouble};
use super::store::{self, Facts, Origin};
use super::{Kind, Operator, dependencies};
use crate::cluster::event::EventType;
use crate::cluster::object_cache::{Subscriber, TrackedObjects};
use crate::cluster::{ApiError, ObjectId, ObjectRef};
use crate::digest::Digest;
use crate::owner::{Ledger, Owner, condition};
use crate::release::desired::Desired;
use crate::release::redact::Redactor;
use crate::release::{Error, Following, Mend, Occasion, Release, Standing, Wait};
use crate::sync::{backoff, jitter};
use crate::watches::Settings;

/// Lost races in a row before the status mentions them.
const QUIET_RACES: u32 = 5;

/// What is remembered of a resource between passes. Losing it costs only requests.
pub struct Memory {
    pub waker: Subscriber,
    pub following: Option<Following>,
    /// The Secrets and ConfigMaps that it reads.
    pub sources: Option<Box<TrackedObjects>>,
    pub sources_read: Vec<ObjectId>,
    retry: Option<Box<Retry>>,
    /// When the reconcile period next comes round.
    next_period: Instant,
    /// The ledger and the last token, where a CRD's schema prunes them from the status.
    pruned: Option<Box<(Ledger, Option<String>)>>,
    /// The request whose warnings have been announced.
    warned: u64,
    /// The request for which `orphan` has been seen to.
    freed: u64,
    /// Our finalizer is off, though the watch may not have said so yet.
    is_finalized: bool,
}

struct Retry {
    /// Covers the input that failed. Any other is tried at once.
    input: Digest,
    /// The request that failed. Failing at a later one is progress, and the pauses start afresh.
    request: Option<Digest>,
    failures: u32,
    at: Instant,
    /// What to report until then. A failure that the record holds needs none.
    trouble: Option<Trouble>,
}

impl Memory {
    pub fn new(waker: Subscriber) -> Self {
        Self {
            waker,
            following: None,
            sources: None,
            sources_read: Vec::new(),
            retry: None,
            next_period: Instant::now(),
            pruned: None,
            warned: 0,
            freed: 0,
            is_finalized: false,
        }
    }
}

pub struct Pass<'a> {
    pub operator: &'a Operator,
    pub kind: &'a Kind,
    pub key: &'a Key,
    pub asked: Instant,
    pub memory: &'a mut Memory,
}

#[derive(Default)]
pub struct Verdict {
    pub has_failed: bool,
    pub alarm: Option<(Instant, Priority)>,
}

/// Why a pass cannot get as far as the release.
pub enum Halt {
    Wait(Wait),
    Fail(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fail(error)
    }
}

impl Pass<'_> {
    pub async fn run(mut self, facts: &Facts) -> Verdict {
        if self.memory.is_finalized {
            return Verdict::default();
        }
        let periodic = self.memory.next_period <= Instant::now();
        if let (Some(calm), Some(following), None) = (&facts.calm, &self.memory.following, &self.memory.retry)
            && calm
                .holds(&self.kind.fleet, following, self.kind.owner_id(self.key), &self.key.namespace, periodic)
                .await
        {
            return Verdict { has_failed: false, alarm: self.period_alarm(calm.period) };
        }
        let handle = ObjectRef::new(self.kind.resource.clone(), &self.key.namespace, &self.key.name);
        let result = match Owner::read(&self.operator.home.cluster.api, handle).await {
            // Otherwise the watch is about to say that it has gone.
            Ok(Some(mut owner)) if store::uid_of(&owner.seen.metadata) == facts.uid => {
                let result = Box::pin(self.reconcile(&mut owner, periodic)).await;
                owner.reply.iter().for_each(|reply| store::take_in(self.operator, self.kind, reply, Origin::Reply));
                result
            }
            other => other.map(|_| Verdict::default()),
        };
        result.unwrap_or_else(|error| {
            if !error.is(404) && !error.is(409) {
                tracing::error!(%error, "Cannot read or write the resource");
            }
            let input = self.memory.retry.as_ref().map_or_else(Digest::default, |retry| retry.input);
            let at = self.back_off(
                input,
                if error.is_rejected() && !error.is(404) { Mend::Outside } else { Mend::Time },
                error.retry_after(),
                None,
            );
            Verdict { has_failed: !error.is(404), alarm: Some((at, Priority::Progress)) }
        })
    }

    async fn reconcile(&mut self, owner: &mut Owner, periodic: bool) -> Result<Verdict, ApiError> {
        if owner.seen.is_deleted() && !owner.seen.has_finalizer() {
            return Ok(Verdict::default());
        }
        let metadata = &owner.seen.metadata;
        let settings =
            Settings::new(&self.kind.fleet.watch, &metadata.namespace, &metadata.name, &metadata.annotations);
        let request = store::request_of(metadata);
        tracing::Span::current().record("release", settings.release_name.as_str());
        if std::mem::replace(&mut self.memory.warned, request.short()) != request.short() {
            for warning in &settings.warnings {
                tracing::warn!(warning, "Ignoring an annotation");
                owner.announce(EventType::Warning, "InvalidAnnotation", warning.clone()).await;
            }
        }
        if let (Some(pruned), None) = (self.memory.pruned.as_deref(), &owner.status.release) {
            (owner.status.release, owner.status.last_handled_reconcile_at) = (Some(pruned.0.clone()), pruned.1.clone());
        }
        let said = owner.status.condition(condition::READY).map(|ready| ready.message.clone());
        let handled = owner.status.last_handled_reconcile_at.clone();
        let forced = settings.reconcile_at.is_some() && settings.reconcile_at != handled;
        owner.status.last_handled_reconcile_at = settings.reconcile_at.clone().or(handled.clone());

        let occasion = Occasion { asked: self.asked, forced, due: true, periodic, blocked: None };
        let (findings, input) = self.work(owner, &settings, request, occasion).await;
        let read = std::mem::take(&mut self.memory.sources_read);
        self.memory.sources.iter_mut().for_each(|sources| sources.retain(|id| read.contains(&id)));
        if findings.standing == Ok(Standing::Uninstalled) {
            return self.finalize(owner).await;
        }

        let mut alarm = self.alarm(&findings, input).map(|at| (at, Priority::Progress));
        alarm = alarm.into_iter().chain(self.period_alarm(settings.reconcile_period)).min();
        let trouble = findings.standing.as_ref().err();
        if trouble.is_some_and(Trouble::is_passing) {
            owner.status.last_handled_reconcile_at = handled;
        }
        let failures = self.memory.retry.as_ref().map_or(0, |retry| retry.failures);
        if trouble.is_some_and(|trouble| trouble.mend == Mend::Retry) && failures <= QUIET_RACES {
            return Ok(Verdict { has_failed: false, alarm });
        }
        report::write(&mut owner.status, &owner.seen, &settings, &findings);
        let leaves_rollout = self.leaves_rollout(owner, &findings);
        owner.save().await?;
        if leaves_rollout {
            self.kind.fleet.rollout.leave(self.kind.owner_id(self.key));
        }
        self.remember_pruned(owner);
        let repair = findings
            .inspection
            .as_ref()
            .and_then(|inspection| inspection.failure.as_deref())
            .map(|message| ("RepairFailed", message));
        if let Some((reason, message)) = trouble.map(|trouble| (trouble.reason, trouble.message.as_str())).or(repair)
            && !said.is_some_and(|said| said.starts_with(message))
        {
            tracing::error!(error = message, "Failed to reconcile release");
            owner.announce(EventType::Warning, reason, message.into()).await;
        }
        Ok(Verdict { has_failed: findings.has_failed(), alarm })
    }

    /// Returns what was found, and a digest of all the input.
    async fn work(
        &mut self,
        owner: &mut Owner,
        settings: &Settings,
        request: Digest,
        mut occasion: Occasion,
    ) -> (Findings, Digest) {
        let (is_deleted, mut redactor) = (owner.seen.is_deleted(), Redactor::default());
        let stage = report::Stage::of(owner);
        let halted = |halt, redactor: &Redactor| match halt {
            Halt::Wait(wait) => Ok(Standing::Waiting(wait)),
            Halt::Fail(error) => Err(Trouble::new(&error, stage, redactor)),
        };
        // Another cluster has none of our ownerReferences, and nothing at all unless the status has pinned it.
        let pinned = owner.seen.pinned();
        if is_deleted
            && pinned.as_ref().map_or(settings.cluster.is_some(), |pinned| pinned.cluster.is_some() && settings.orphan)
        {
            return (Findings::from(Ok(Standing::Uninstalled)), request);
        }
        let located = match settings.refusal.clone().filter(|_| !is_deleted) {
            Some(refusal) => Err(Error::from(refusal).into()),
            None => self.locate(owner, settings).await,
        };
        let location =
            match located.map(|()| self.memory.following.as_ref().map(|following| following.location.clone())) {
                Ok(location) => location.unwrap_or_default(),
                Err(halt) => return (Findings::from(halted(halt, &redactor)), request),
            };
        let mut desired = self.desired(owner, settings, &location, &mut redactor).await;
        if desired.is_ok() && !is_deleted {
            match dependencies::blocker(self.operator, &owner.handle, settings, &self.memory.waker).await {
                Ok(blocked) => occasion.blocked = blocked,
                Err(error) => desired = Err(error.into()),
            }
        }
        let inputs = desired.as_ref().ok().map(|desired| desired.inputs);
        let input = Digest::of_json(&(
            request,
            inputs,
            self.memory.following.as_ref().map(|following| following.site.cluster.discovery.catalog().apis),
        ));
        let paused = self.memory.retry.as_deref().filter(|retry| retry.input == input && Instant::now() < retry.at);
        occasion.due = paused.is_none();
        let held = paused.and_then(|retry| retry.trouble.clone());

        let Some(following) = &mut self.memory.following else {
            return (Findings::from(halted(Error::Stale.into(), &redactor)), input);
        };
        let mut release = Release::new(&self.kind.fleet, settings, owner, following, occasion);
        release.redactor = redactor;
        let mut findings = match (held, desired) {
            (Some(trouble), _) => Findings::from(Err(trouble)),
            (None, desired) if is_deleted => {
                let standing = Box::pin(release.uninstall(desired.as_ref().ok())).await;
                Findings::from(standing.map_err(|error| Trouble::new(&error, stage, &release.redactor)))
            }
            (None, Err(halt)) => Findings::from(halted(halt, &release.redactor)),
            (None, Ok(desired)) => advance(&mut release, &desired, stage).await,
        };
        // Bad input stops upgrades, but what is deployed is still looked after.
        if !is_deleted && findings.inspection.is_none() && !findings.standing.as_ref().is_err_and(Trouble::is_passing) {
            findings.inspection = release.inspect().await.ok().flatten();
        }
        // A foreground delete would not wait for us, so an orphan's references come off ahead of it.
        if settings.orphan && !is_deleted && findings.inspection.is_none() && self.memory.freed != request.short() {
            self.memory.freed = release.free_all().await.map_or(0, |()| request.short());
        }
        findings.failure = release.failure().filter(|failure| !is_deleted && Some(failure.inputs) == inputs);
        findings.wanted = inputs;
        (findings, input)
    }

    async fn finalize(&mut self, owner: &mut Owner) -> Result<Verdict, ApiError> {
        // Without another finalizer the resource is gone before anyone could read this.
        if !owner.seen.other_finalizers().is_empty() {
            report::uninstalled(&mut owner.status, owner.seen.metadata.generation);
            owner.save().await?;
        }
        owner.remove_finalizer().await?;
        *self.memory = Memory { is_finalized: true, ..Memory::new(self.memory.waker.clone()) };
        self.kind.fleet.rollout.leave(self.kind.owner_id(self.key));
        Ok(Verdict::default())
    }

    /// When the findings call for another pass, if no event brings one first.
    fn alarm(&mut self, findings: &Findings, input: Digest) -> Option<Instant> {
        let own = match &findings.standing {
            Err(trouble) => Some(self.back_off(input, trouble.mend, trouble.retry_after, Some(trouble.clone()))),
            Ok(Standing::Failed(failure)) if !failure.is_final() => {
                Some(self.back_off(input, Mend::Outside, None, None))
            }
            Ok(Standing::Waiting(wait)) => {
                self.memory.retry.take_if(|_| findings.failure.is_none());
                wait.limit.map(|limit| Instant::now() + limit)
            }
            Ok(_) => self.memory.retry.take().and(None),
        };
        own.into_iter().chain(findings.inspection.as_ref().and_then(|inspection| inspection.next)).min()
    }

    fn back_off(&mut self, input: Digest, mend: Mend, at_least: Option<Duration>, trouble: Option<Trouble>) -> Instant {
        let before = self.memory.retry.take().filter(|retry| retry.input == input);
        let request =
            trouble.as_ref().map_or(before.as_ref().and_then(|retry| retry.request), |trouble| trouble.request);
        let (failures, at) = match before {
            // An event brought this pass. It was no new try.
            Some(retry) if Instant::now() < retry.at => (retry.failures, retry.at),
            _ => {
                let has_moved_on =
                    |retry: &Retry| mend != Mend::Outside && retry.request.zip(request).is_some_and(|(a, b)| a != b);
                let failures =
                    before.filter(|retry| !has_moved_on(retry)).map_or(0, |retry| retry.failures).saturating_add(1);
                let (first, longest) = match mend {
                    Mend::Retry => (Duration::from_millis(20), Duration::from_secs(30)),
                    Mend::Time => (Duration::from_millis(200), Duration::from_secs(30)),
                    Mend::Outside => (Duration::from_secs(1), Duration::from_secs(600)),
                    Mend::Input => (Duration::from_secs(30), Duration::from_secs(600)),
                };
                (failures, Instant::now() + backoff(first, longest, failures).max(at_least.unwrap_or_default()))
            }
        };
        // A name comes free without any change of input, and asking costs nothing.
        let trouble = trouble.filter(|trouble| !trouble.is_taken);
        self.memory.retry = Some(Box::new(Retry { input, request, failures, at, trouble }));
        at
    }

    fn period_alarm(&mut self, own: Option<Duration>) -> Option<(Instant, Priority)> {
        let period = own.or(self.kind.fleet.watch.reconcile_period).unwrap_or(self.operator.options.period);
        let (memory, now) = (&mut *self.memory, Instant::now());
        if memory.next_period <= now || memory.next_period > now + period {
            memory.next_period = now + jitter(period);
        }
        let is_blind = memory.following.as_ref().is_some_and(Following::needs_timer)
            || memory.sources.as_ref().is_some_and(|sources| !sources.is_watching());
        (is_blind && !period.is_zero()).then_some((memory.next_period, Priority::Backlog))
    }

    /// A release holds its place in a rollout from its upgrade until it is healthy.
    fn leaves_rollout(&self, owner: &mut Owner, findings: &Findings) -> bool {
        let is_ready = owner.status.is(condition::READY);
        let place = owner.status.release.as_mut().and_then(|ledger| {
            ledger.rollout.take_if(|watch| is_ready || *watch != self.kind.fleet.watch.digest);
            ledger.rollout
        });
        place.is_none() && !matches!(&findings.standing, Ok(Standing::Waiting(wait)) if wait.reason == Wait::ROLLOUT)
    }

    fn remember_pruned(&mut self, owner: &Owner) {
        let lost = owner.status.release.clone().filter(|_| owner.seen.status.release.is_none());
        if lost.is_some() && self.memory.pruned.is_none() {
            tracing::warn!("The CRD prunes status.release; give its status x-kubernetes-preserve-unknown-fields: true");
        }
        self.memory.pruned = lost.map(|ledger| Box::new((ledger, owner.status.last_handled_reconcile_at.clone())));
    }
}

async fn advance(release: &mut Release<'_>, desired: &Desired, stage: report::Stage) -> Findings {
    let mut result = Err(Error::Stale);
    // An inspection may be the first to find that the record is forged, and the plan must then be made again.
    for _ in 0..2 {
        result = match release.advance(desired).await {
            Ok(standing) => release.inspect().await.map(|inspection| (standing, inspection)),
            Err(error) => Err(error),
        };
        if !matches!(result, Err(Error::Forged(_))) {
            break;
        }
    }
    match result {
        Ok((standing, inspection)) => Findings { inspection, ..Findings::from(Ok(standing)) },
        Err(error) => Findings::from(Err(Trouble::new(&error, stage, &release.redactor))),
    }
}
