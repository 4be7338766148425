//! What deleting the resource does: uninstall the release, or with `orphan`, let it go.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::prune::in_uninstall_order;
use super::work::{Earlier, Work, starting};
use crate::cluster::Write;
use crate::cluster::event::EventType;
use crate::digest::Digest;
use crate::owner::condition;
use crate::release::desired::Desired;
use crate::release::error::During;
use crate::release::manifest::{self, Document, Object};
use crate::release::objects::{Disposal, in_groups};
use crate::release::record::{Head, Note, OWNER_LABEL, Record, RunState, Step, Verb};
use crate::release::rendering::Moment;
use crate::release::{Error, Mend, Release, Standing, Wait, plan};

impl Release<'_> {
    /// `desired` is `None` where the resource's own input is bad. That must not block its deletion.
    pub async fn uninstall(&mut self, desired: Option<&Desired>) -> Result<Standing, Error> {
        let history = self.history().await?;
        // A finalizer proves nothing, since the resource's author can add one.
        let is_ours =
            plan::owner(&history).map_or(self.owner.seen.pinned().is_some(), |owner| owner == self.marks.owner_id());
        if !is_ours {
            return Ok(Standing::Uninstalled);
        }
        match self.check_claim(&history).await {
            Err(error) if self.settings.orphan && error.is(403) => return Ok(Standing::Uninstalled),
            Err(Error::Taken(..)) => return Ok(Standing::Uninstalled),
            Err(Error::Unreadable(_)) => {}
            checked => checked?,
        }
        if self.settings.orphan {
            return self.let_go(&history).await.map(|()| Standing::Uninstalled);
        }

        let mut work = self.delete_hooks(&history, desired).await?;
        if let Some(work) = &mut work
            && let Some(standing) = self.before_deleting(work).await?
        {
            return Ok(standing);
        }
        if let Some(wait) = self.delete_objects().await? {
            return Ok(Standing::Waiting(wait));
        }
        if let Some(work) = &mut work {
            match self.run_hooks(work, "post-delete").await {
                Ok(None) => {}
                Ok(Some(wait)) => return self.save_progress(work).await.map(|()| Standing::Waiting(wait)),
                // The objects are gone, so holding on to the resource would protect nothing.
                Err(error) if error.cause().is_some() => {
                    self.owner
                        .announce(EventType::Warning, "UninstallFailed", self.redactor.text(&error.to_string()))
                        .await;
                }
                Err(error) => return Err(error),
            }
        }
        // The record that knows how far the hooks have come goes last.
        let mut revisions: Vec<u32> = history.iter().map(|head| head.revision).collect();
        revisions.sort_by_key(|revision| work.as_ref().is_some_and(|work| work.record.revision() == *revision));
        for revision in revisions {
            self.delete_record(revision).await?;
        }
        tracing::info!("Uninstalled release");
        self.count(Verb::Uninstall, "success", self.deleted_at());
        self.owner
            .announce(
                EventType::Normal,
                "Uninstalled",
                format!("Uninstalled release {}: the resource was deleted", self.marks.release),
            )
            .await;
        Ok(Standing::Uninstalled)
    }

    fn deleted_at(&self) -> Timestamp {
        self.owner.seen.metadata.deletion_timestamp.unwrap_or_else(Timestamp::now)
    }

    /// The deployed record as work in hand, if it has delete hooks. A release that never worked has none run.
    async fn delete_hooks(&mut self, history: &[Head], desired: Option<&Desired>) -> Result<Option<Work>, Error> {
        let begun = history.iter().find(|head| head.note.as_ref().is_some_and(|note| note.verb == Verb::Uninstall));
        let Some(head) = begun.or(plan::deployed(history)) else { return Ok(None) };
        let has_hooks = |record: &Record| {
            record.content().hooks.iter().flat_map(|hook| &hook.events).any(|event| event.ends_with("-delete"))
        };
        let Some(mut record) = self.load_if_readable(head.revision).await?.filter(has_hooks) else { return Ok(None) };
        self.learn(&record.content().clone(), &manifest::salvage(&record.content().manifest));
        if self.trusts(&record) && begun.is_some() {
            return Ok(Some(Work::new(record, Vec::new(), Earlier::default())));
        }
        if self.is_namespace_going().await? {
            return Ok(None);
        }
        if !self.trusts(&record) {
            // Hooks from a record that may be forged are never run. The chart's own are.
            let moment = Moment::now(head.revision, record.is_install());
            let Some(desired) = desired else { return Ok(None) };
            match self.draft(desired, moment).await {
                Ok(draft) => record.content_mut().hooks = draft.content.hooks,
                Err(error) if matches!(error.mend(), Mend::Retry | Mend::Time) => return Err(error),
                Err(_) => return Ok(None),
            }
            record.note = Some(Note { salt: Digest::random(), ..record.note.take().unwrap_or_default() });
        }
        let progress = Some(starting("the resource was deleted"));
        record.note =
            Some(Note { verb: Verb::Uninstall, progress, failure: None, ..record.note.take().unwrap_or_default() });
        let mut work = Work::new(record, Vec::new(), Earlier::default());
        self.open(&mut work).await?;
        Ok(Some(work))
    }

    /// Runs the pre-delete hooks. `None` means that they are done.
    async fn before_deleting(&mut self, work: &mut Work) -> Result<Option<Standing>, Error> {
        if !matches!(work.progress.step, Step::PreHooks | Step::Failed) {
            return Ok(None);
        }
        // Until then the garbage collector deletes whatever the resource owns, a new hook included.
        if self.owner.seen.other_finalizers().contains(&"foregroundDeletion")
            && let Some(left) = self.time_left(self.deleted_at())
        {
            let message = "waiting for the foreground deletion to end before running delete hooks".into();
            return Ok(Some(Standing::Waiting(Wait { reason: "Uninstalling", message, limit: Some(left) })));
        }
        if let Some(failure) = work.note.failure.as_mut().filter(|_| work.progress.step == Step::Failed) {
            if self.occasion.forced {
                failure.tries = 0;
            } else if failure.is_final() || !self.occasion.due {
                return Ok(Some(Standing::Failed(*failure.clone())));
            }
            work.progress.hooks.retain(|run| matches!(run.state, RunState::Succeeded(_)));
            work.progress.started = Timestamp::now();
            work.enter(Step::PreHooks);
            self.save_progress(work).await?;
        }
        match self.run_hooks(work, "pre-delete").await {
            Ok(wait) => {
                if wait.is_none() {
                    work.note.failure = None;
                    work.enter(Step::Objects(0));
                }
                self.save_progress(work).await.map(|()| wait.map(Standing::Waiting))
            }
            Err(error) => {
                let Some(cause) = error.cause() else { return Err(error) };
                work.enter(Step::Failed);
                self.fail(work, cause, &error).await?;
                Ok(work.note.failure.clone().map(|failure| Standing::Failed(*failure)))
            }
        }
    }

    /// The objects of every live revision, newest last, with those that only the status knows of first.
    async fn everything(&mut self) -> Result<Vec<Object>, Error> {
        let history = self.following.records.heads();
        let listed = self.listed().into_iter().map(|handle| Object { handle, document: Document::default() });
        let mut objects: Vec<Object> = listed.collect();
        if history.is_empty() {
            let shown = self.owner.status.deployed_release.as_ref().and_then(|release| release.manifest.as_deref());
            objects.extend(self.locate(&manifest::salvage(shown.unwrap_or_default())).await?);
        }
        let unpruned: Vec<u32> =
            history.iter().filter_map(|head| head.note.as_ref()).flat_map(|note| note.unpruned.clone()).collect();
        let live = plan::live_revisions(&history);
        for head in history.iter().filter(|head| live.contains(&head.revision) || unpruned.contains(&head.revision)) {
            if let Some(record) = self.load_if_readable(head.revision).await? {
                objects.extend(self.objects_of(&record).await?);
            }
        }
        // If any live revision says keep, the object is kept: a failed upgrade may never have reached it.
        let kept: Vec<_> =
            objects.iter().filter(|object| object.document.keep).map(|object| object.handle.id).collect();
        objects.iter_mut().for_each(|object| object.document.keep = kept.contains(&object.handle.id));
        Ok(manifest::distinct(objects))
    }

    /// Deletes by wave, last first. It keeps no state: a later pass finds the earlier waves gone.
    async fn delete_objects(&mut self) -> Result<Option<Wait>, Error> {
        let mut objects = self.everything().await?;
        in_uninstall_order(&mut objects, |object| &object.handle);
        let disposal =
            if self.following.records.heads().is_empty() { Disposal::DeleteIfNamed } else { Disposal::Delete };
        let waves = manifest::waves(&objects, self.watch.sync_waves);
        if self.settings.uninstall_wait || waves.len() > 1 {
            self.follow(&objects, true).await;
        }
        for (done, wave) in waves.iter().rev().enumerate() {
            let this = &*self;
            let delete = |object: &'_ Object| {
                let Object { handle, document } = object.clone();
                async move {
                    match this.dispose(&handle, if document.keep { Disposal::Leave } else { disposal }).await {
                        // The namespace takes its objects along, and may have taken the account's rights already.
                        Err(error)
                            if error.is(403)
                                && handle.namespace == this.marks.release.namespace
                                && this.is_namespace_going().await? =>
                        {
                            Ok(false)
                        }
                        Err(error) if error.is(403) && this.was_never_made(&handle).await => Ok(false),
                        result => result,
                    }
                }
            };
            let deleted =
                in_groups(wave, |a, b| a.handle.resource.kind == b.handle.resource.kind, |object| delete(object))
                    .await?;
            let is_last = done + 1 == waves.len();
            let deadline =
                self.deleted_at().checked_add(self.watch.timeout.saturating_mul(done as u32)).unwrap_or(Timestamp::MAX);
            let limit = if self.settings.uninstall_wait {
                Some(Duration::from_secs(600))
            } else {
                self.time_left(deadline).filter(|_| !is_last)
            };
            let Some(limit) = limit else { continue };
            for (object, _) in wave.iter().zip(deleted).filter(|(_, deleted)| *deleted) {
                if self.read(&object.handle).await?.is_some() {
                    if self.settings.uninstall_wait {
                        self.owner.status.set(
                            condition::DEPLOYED,
                            false,
                            "UninstallSuccessful",
                            "Waiting until all resources are deleted.",
                        );
                    }
                    let message = format!("waiting for {} to be deleted", object.handle);
                    return Ok(Some(Wait { reason: "Uninstalling", message, limit: Some(self.or_poll(limit)) }));
                }
            }
        }
        Ok(None)
    }

    /// For an object that the release's account may not read: whether the operator can see that it doesn't exist.
    async fn was_never_made(&self, object: &crate::cluster::ObjectRef) -> bool {
        self.watch.service_account.is_some()
            && self.site.cluster.api.get(object).await.is_ok_and(|found| found.is_none())
    }

    /// Takes our ownerReferences off all that the release has made, whatever state it is in.
    pub async fn free_all(&mut self) -> Result<(), Error> {
        for object in self.everything().await? {
            self.set_free(&object.handle).await?;
        }
        for head in self.following.records.heads() {
            if let Some(record) = self.load_if_readable(head.revision).await? {
                self.free_hooks(&record).await?;
            }
        }
        Ok(())
    }

    async fn let_go(&mut self, history: &[Head]) -> Result<(), Error> {
        let is_known = !history.is_empty() || self.owner.status.deployed_release.is_none();
        match self.free_all().await.map(|()| is_known) {
            Ok(true) => {}
            Err(error) if error.mend() != Mend::Outside => return Err(error),
            _ => {
                self.owner.orphan_dependents().await.during("orphan the objects of", &self.owner.handle)?;
                self.owner.reread().await.during("read", &self.owner.handle)?;
            }
        }
        for head in history {
            let (handle, patch) = (
                self.record_handle(head.revision),
                json!({"metadata": {"labels": {OWNER_LABEL: null}, "ownerReferences": null}}),
            );
            self.site.cluster.api.patch(&handle, &patch, Write::Real).await.during("write", &handle)?;
        }
        tracing::info!("Orphaned release");
        self.owner
            .announce(
                EventType::Normal,
                "Orphaned",
                format!("Left release {} and its objects in place", self.marks.release),
            )
            .await;
        Ok(())
    }
}
