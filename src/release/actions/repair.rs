//! Finds drift in the deployed revision's objects, undoes it, and judges their health.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::describe::described;
use crate::cluster::event::EventType;
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::Fingerprint;
use crate::cluster::{ObjectId, Write};
use crate::json;
use crate::owner::condition;
use crate::release::error::During;
use crate::release::manifest::{self, Object};
use crate::release::marks::Purpose;
use crate::release::objects::{in_groups, racing};
use crate::release::record::{Baseline, Claim, Inputs, Note, Record};
use crate::release::shape::Target;
use crate::release::{Error, Mend, Release, plan};
use crate::sync::backoff;
use crate::telemetry::metrics::METRICS;

/// Repairs of one object in quick succession before they start to back off.
const FREE_REPAIRS: u32 = 5;
/// An object that has been left alone this long after its pause starts afresh.
const CALM: Duration = Duration::from_secs(60);

/// Stands for all objects whose kind the cluster has ceased to serve.
const UNSERVED: ObjectId = ObjectId(0);

/// How the deployed revision stands.
pub struct Inspection {
    pub revision: u32,
    pub inputs: Inputs,
    pub health: HealthStatus,
    /// Each difference that remains.
    pub drift: Vec<String>,
    /// Why one of them could not be repaired.
    pub failure: Option<String>,
    /// When a paused repair is due.
    pub next: Option<Instant>,
}

/// The objects that were repaired lately, so that we don't fight another controller at full speed.
#[derive(Default)]
pub struct Strikes(Vec<Strike>);

struct Strike {
    id: ObjectId,
    count: u32,
    until: Instant,
    /// What to report during the pause.
    message: String,
    is_failure: bool,
}

impl Strikes {
    fn add(&mut self, id: ObjectId, message: String, is_failure: bool) -> &Strike {
        let count = self.0.extract_if(.., |strike| strike.id == id).map(|strike| strike.count).sum::<u32>() + 1;
        let over = if is_failure { count } else { count.saturating_sub(FREE_REPAIRS) };
        let pause = if over == 0 {
            Duration::ZERO
        } else {
            backoff(Duration::from_millis(500), Duration::from_secs(600), over)
        };
        self.0.push_mut(Strike { id, count, until: Instant::now() + pause, message, is_failure })
    }

    fn pause(&self, id: ObjectId) -> Option<&Strike> {
        self.0.iter().find(|strike| strike.id == id && Instant::now() < strike.until)
    }
}

impl Inspection {
    fn add(&mut self, strike: &Strike) {
        self.drift.push(strike.message.clone());
        self.failure = self.failure.take().or(strike.is_failure.then(|| strike.message.clone()));
        self.next = Some(self.next.map_or(strike.until, |next| next.min(strike.until)));
    }
}

enum Finding {
    /// `asked` says that only a write could show it, which a restart should not repeat.
    Sound {
        fingerprint: Fingerprint,
        asked: bool,
    },
    /// Only its marks had to be put right.
    Remarked(Fingerprint),
    Repaired(Fingerprint, String),
    Drifted(String),
}

impl Release<'_> {
    /// `None` if there is no deployed revision that we wrote, or an action is under way.
    pub async fn inspect(&mut self) -> Result<Option<Inspection>, Error> {
        let history = self.history().await?;
        let is_ours =
            |revision, claim| claim == Claim::Label(self.marks.owner_id()) && self.vouched().contains(&revision);
        let head = plan::deployed(&history).filter(|head| is_ours(head.revision, head.claim));
        let at_rest = history.last().is_some_and(|latest| !latest.phase.is_under_way());
        let Some((revision, note)) =
            head.filter(|_| at_rest).and_then(|head| Some((head.revision, head.note.clone()?)))
        else {
            return Ok(None);
        };
        self.owner.add_finalizer().await.during("add the finalizer to", &self.owner.handle)?;
        self.following.follow(&note, self.watch.watch_dependents);
        self.following.objects.started().await;
        self.following.strikes.0.retain(|strike| !self.occasion.forced && Instant::now() < strike.until + CALM);

        let mut inspection = Inspection {
            revision,
            inputs: note.inputs,
            health: HealthStatus::default(),
            drift: Vec::new(),
            failure: None,
            next: None,
        };
        let mut baseline = self.following.baseline(&note).clone();
        let mut suspects = self.following.suspects(&note);
        for strike in
            baseline.objects().filter_map(|(id, _)| self.following.strikes.pause(id).filter(|_| suspects.remove(&id)))
        {
            inspection.add(strike);
        }
        let looks_at_all = baseline.terms != self.terms() || self.occasion.forced;
        let is_described = self.is_described(revision, &note);
        if looks_at_all || !suspects.is_empty() || !is_described {
            let record = self.load_trusted(revision).await?;
            let objects = self.objects_of(&record).await?;
            if !is_described {
                self.describe(&record);
            }
            let suspects =
                if looks_at_all { objects.iter().map(|object| object.handle.id).collect() } else { suspects };
            baseline = Box::pin(self.look_into(record, &objects, &suspects, &baseline, &mut inspection)).await?;
        }

        let own: HashSet<ObjectId> = baseline.objects().map(|(id, _)| id).collect();
        self.following.objects.retain(|id| own.contains(&id));
        inspection.health = self.following.health(baseline.objects().map(|(id, _)| id));
        let is_missing = |(id, fingerprint)| {
            fingerprint != Fingerprint::ABSENT && matches!(self.following.objects.last(id).0, CachedObject::Gone { .. })
        };
        if baseline.objects().any(is_missing) {
            let message =
                if inspection.drift.is_empty() { "an object is missing".into() } else { inspection.drift.join("; ") };
            inspection.health = HealthStatus::new(Health::Degraded, json::shorten(message, 1000));
        }
        Ok(Some(inspection))
    }

    fn is_described(&self, revision: u32, note: &Note) -> bool {
        let (status, ledger) = (&self.owner.status, self.owner.status.release.as_ref());
        let expected = ledger
            .and_then(|ledger| ledger.seal(revision))
            .map(|seal| described(self.watch, self.settings.values_from.is_empty(), seal, note));
        status.is(condition::DEPLOYED)
            && status.deployed_release.is_some()
            && ledger.is_some_and(|ledger| ledger.described == expected)
    }

    /// Reads each suspect and repairs it if need be. Returns the new baseline.
    async fn look_into(
        &mut self,
        mut record: Record,
        objects: &[Object],
        suspects: &HashSet<ObjectId>,
        before: &Baseline,
        inspection: &mut Inspection,
    ) -> Result<Baseline, Error> {
        self.follow(objects, self.watch.watch_dependents).await;
        let mut baseline = Baseline::new(self.terms());
        objects.iter().for_each(|object| {
            baseline.set(&object.handle, before.get(object.handle.id).unwrap_or(Fingerprint::UNKNOWN))
        });
        let catalog = self.site.cluster.discovery.catalog();
        if let Some([api_version, kind]) =
            baseline.keep_unserved(before, |version, kind| catalog.find_any(version, kind).is_some())
        {
            let error = Error::Unserved { api_version: api_version.into(), kind: kind.into() };
            inspection.add(self.following.strikes.add(UNSERVED, error.to_string(), true));
        }
        let mut is_worth_storing = before.terms != baseline.terms;
        if is_worth_storing && self.settings.orphan {
            self.free_hooks(&record).await?;
        }
        let (this, due) =
            (&*self, objects.iter().filter(|object| suspects.contains(&object.handle.id)).collect::<Vec<_>>());
        let examine = |object: &'_ Object| {
            let object = object.clone();
            async move {
                let target = Target::new(&object, objects, &[objects]);
                match racing(|_| this.examine(&target)).await {
                    Err(error) if matches!(error.mend(), Mend::Retry | Mend::Time) => Err(error),
                    finding => Ok(finding),
                }
            }
        };
        let findings = in_groups(&due, |a, b| a.document.kind == b.document.kind, |object| examine(object)).await?;
        let mut repaired = Vec::new();
        for (Object { handle, .. }, finding) in due.into_iter().zip(findings) {
            match finding {
                Ok(Finding::Sound { fingerprint, asked }) => {
                    is_worth_storing |= before
                        .get(handle.id)
                        .is_none_or(|old| old == Fingerprint::UNKNOWN || (asked && old != fingerprint));
                    baseline.set(handle, fingerprint);
                }
                Ok(Finding::Remarked(fingerprint)) => {
                    is_worth_storing |= before.get(handle.id) != Some(fingerprint);
                    baseline.set(handle, fingerprint);
                    self.following.strikes.add(
                        handle.id,
                        format!("{handle} keeps losing the release's marks, so repairs are backing off"),
                        false,
                    );
                }
                Ok(Finding::Repaired(fingerprint, what)) => {
                    is_worth_storing |= before.get(handle.id) != Some(fingerprint);
                    baseline.set(handle, fingerprint);
                    self.following.strikes.add(
                        handle.id,
                        format!("{what} again and again, so repairs are backing off"),
                        false,
                    );
                    repaired.push(what);
                }
                Ok(Finding::Drifted(what)) => {
                    baseline.set(
                        handle,
                        before
                            .get(handle.id)
                            .filter(|_| before.terms == baseline.terms)
                            .unwrap_or(Fingerprint::UNKNOWN),
                    );
                    inspection.drift.push(what);
                }
                Err(error) => {
                    baseline.set(handle, Fingerprint::UNKNOWN);
                    inspection.add(self.following.strikes.add(handle.id, self.redactor.text(&error.to_string()), true));
                }
            }
        }
        if !repaired.is_empty() {
            METRICS.repairs.get_or_create(&[("kind", self.watch.kind.clone())]).inc_by(repaired.len() as u64);
            let what = repaired.join("; ");
            tracing::info!(repaired = what, "Reconciled release");
            self.owner.announce(EventType::Normal, "DriftRepaired", format!("Repaired drift: {what}")).await;
        }
        let Some(note) = &mut record.note else { return Ok(baseline) };
        self.following.baseline = (note.baseline != baseline).then(|| Box::new((note.salt, baseline.clone())));
        if is_worth_storing && note.baseline != baseline {
            note.baseline = baseline.clone();
            self.store_note(&mut record).await?;
            self.following.baseline = None;
        }
        Ok(baseline)
    }

    async fn examine(&self, target: &Target<'_>) -> Result<Finding, Error> {
        let Object { handle, document } = target.object;
        let heals = self.watch.self_heal && !self.settings.suspend;
        self.check_policy(handle)?;
        let Some(mut live) = self.read(handle).await? else {
            // Such a Job is meant to go. Bringing it back would run it for ever.
            if handle.resource.is("batch", "Job") && !document.tree()["spec"]["ttlSecondsAfterFinished"].is_null() {
                return Ok(Finding::Sound { fingerprint: Fingerprint::ABSENT, asked: false });
            }
            if !heals {
                return Ok(Finding::Drifted(format!("{handle} is missing")));
            }
            let tree =
                self.shaper().fresh(target.object, if document.keep { Purpose::Kept } else { Purpose::Ordinary });
            return Ok(Finding::Repaired(
                self.create(handle, &tree, Write::Real).await?.summary.fingerprint,
                format!("{handle} was deleted"),
            ));
        };
        self.check_tie(handle, &live.metadata, true)?;
        let mut tree = live.tree()?;
        // Marks are kept right even where drift is left: watches and the garbage collector go by them.
        let marked = self.shaper().marked(target.object, &tree);
        let was_marked = marked == tree;
        if !was_marked {
            live = self.patch(handle, &tree, &marked, Write::Real).await?;
            tree = live.tree()?;
        }
        let merged = self.merged(target, &tree).await?;
        let fingerprint = live.summary.fingerprint;
        let sound =
            |asked| if was_marked { Finding::Sound { fingerprint, asked } } else { Finding::Remarked(fingerprint) };
        if merged == tree {
            return Ok(sound(false));
        }
        // Only the server knows what it would store: it may drop our value, or a webhook rewrite it.
        let stored = self.patch(handle, &tree, &merged, if heals { Write::Real } else { Write::DryRun }).await?;
        if stored.summary.fingerprint == fingerprint {
            return Ok(sound(true));
        }
        let what = format!("{handle} was changed at {}", json::differences(&tree, &stored.tree()?));
        Ok(if heals { Finding::Repaired(stored.summary.fingerprint, what) } else { Finding::Drifted(what) })
    }

    /// Takes our ownerReferences off what the revision's hooks left.
    pub(super) async fn free_hooks(&self, record: &Record) -> Result<(), Error> {
        let hooks = record.content().hooks.iter().filter(|hook| hook.events.iter().any(|event| event != "test"));
        let documents: Vec<_> = hooks.flat_map(|hook| manifest::salvage(&hook.manifest)).collect();
        for object in self.locate(&documents).await? {
            self.set_free(&object.handle).await?;
        }
        Ok(())
    }
}
