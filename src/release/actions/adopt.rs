//! Keeps a deployed revision, with no new one and no hook, when a render shows that it is what is wanted.

use crate::cluster::event::EventType;
use crate::digest::Digest;
use crate::release::desired::Desired;
use crate::release::likeness::{SKEW, differs_only_by_chance};
use crate::release::marks::Tie;
use crate::release::record::{Note, Record, Verb};
use crate::release::rendering::{Draft, Moment, same_hooks};
use crate::release::{Error, Flow, Release, Standing};

/// A fresh render, and how much of the stored revision it bears out.
struct Likeness {
    draft: Draft,
    manifest_holds: bool,
    hooks_hold: bool,
}

impl Release<'_> {
    pub(in crate::release) async fn compare(&mut self, desired: &Desired, revision: u32) -> Result<Flow, Error> {
        let Some(record) = self.load_if_readable(revision).await? else {
            return self.release(desired, Verb::Upgrade, None).await;
        };
        let moment = Moment::now(revision, record.is_install());
        let mut likeness = self.liken(desired, &record, moment).await?;
        if !likeness.manifest_holds {
            // A chart may render an object only while `lookup` misses it. An upgrade would prune that object.
            let own = self.objects_of(&record).await?.into_iter().map(|object| object.handle.id);
            let hidden: Vec<_> = own.filter(|id| likeness.draft.looked_up.contains(id)).collect();
            if !hidden.is_empty() {
                match self.liken(desired, &record, Moment { hidden: &hidden, ..moment }).await {
                    // Other charts insist on finding their password when they are upgraded.
                    Err(Error::Render(_)) => {}
                    other => likeness = other?,
                }
            }
        }
        // The Go operator leaves hooks stale. Taking over from it must not run any, so they are brought up to date.
        if likeness.manifest_holds && (likeness.hooks_hold || !self.trusts(&record)) {
            self.keep(record, desired, likeness.draft, likeness.hooks_hold).await
        } else {
            self.release(desired, Verb::Upgrade, None).await
        }
    }

    async fn liken(&mut self, desired: &Desired, record: &Record, moment: Moment<'_>) -> Result<Likeness, Error> {
        let (stored, draft) = (record.content(), self.draft(desired, moment).await?);
        let first = &draft.content;
        let mut manifest_holds = first.manifest == stored.manifest;
        let mut hooks_hold = same_hooks(&stored.hooks, &first.hooks, |_| false);
        if draft.is_random() && !(manifest_holds && hooks_hold) && record.has_values(&desired.values) {
            let second = self.draft(desired, Moment { skew: SKEW, ..moment }).await?.content;
            manifest_holds |= differs_only_by_chance(&stored.manifest, &first.manifest, &second.manifest);
            hooks_hold |= same_hooks(&stored.hooks, &first.hooks, |at| {
                second.hooks.get(at).is_some_and(|other| {
                    differs_only_by_chance(&stored.hooks[at].manifest, &first.hooks[at].manifest, &other.manifest)
                })
            });
        }
        Ok(Likeness { draft, manifest_holds, hooks_hold })
    }

    /// Records the wanted inputs on the deployed revision.
    pub(super) async fn keep(
        &mut self,
        mut record: Record,
        desired: &Desired,
        draft: Draft,
        keeps_hooks: bool,
    ) -> Result<Flow, Error> {
        let is_adoption = !self.trusts(&record);
        if is_adoption {
            self.check_far_objects(&draft).await?;
        }
        if let Some(wait) = self.define(&draft.definitions).await? {
            return Ok(Flow::Stop(Standing::Waiting(wait)));
        }
        let before = record.note.take();
        let mut note =
            Note { inputs: desired.inputs, consulted: draft.consulted.clone(), ..before.clone().unwrap_or_default() };
        if is_adoption {
            let verb = if record.is_install() { Verb::Install } else { Verb::Upgrade };
            note = Note { verb, salt: Digest::random(), baseline: Default::default(), progress: None, ..note };
        }
        note.sourced |= !self.settings.values_from.is_empty();
        let has_failure = note.failure.is_some();
        record.note = Some(note);
        if is_adoption || before.as_ref().is_none_or(|before| before.inputs.content != desired.inputs.content) {
            let keeps_notes = draft.is_random() && record.has_values(&desired.values);
            let content = record.content_mut();
            (content.chart, content.config) = (draft.content.chart, draft.content.config);
            if !keeps_hooks {
                content.hooks = draft.content.hooks;
            }
            if !keeps_notes {
                content.notes = draft.content.notes;
            }
            if is_adoption {
                self.vouch(&record, &draft.objects).await?;
            }
            self.store(&mut record).await?;
        } else if record.note != before {
            self.store_note(&mut record).await?;
        }
        if is_adoption {
            tracing::info!(revision = record.revision(), "Adopted release");
            let message = format!(
                "Adopted revision {} of release {}: it is what the resource asks for",
                record.revision(),
                self.marks.release
            );
            self.owner.announce(EventType::Normal, "Adopted", message).await;
        }
        if has_failure {
            self.forget(record.revision()).await?;
        }
        Ok(Flow::Next)
    }

    /// Whoever forged a record could already edit its namespace. Anywhere else, an object must show that it is ours.
    async fn check_far_objects(&self, draft: &Draft) -> Result<(), Error> {
        for object in draft.objects.iter().filter(|object| object.handle.namespace != self.marks.release.namespace) {
            if let Some(live) = self.read(&object.handle).await? {
                self.check_tie(&object.handle, &live.metadata, self.marks.tie(&live.metadata) == Tie::Chart)?;
            }
        }
        Ok(())
    }
}
