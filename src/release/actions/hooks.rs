//! Runs the hooks of one event, one at a time. Each call does what it can and says what it is waiting for.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::steps::POLL;
use super::work::Work;
use crate::cluster::Write;
use crate::cluster::health::Health;
use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::RELEASE_NAME;
use crate::json;
use crate::release::error::{During, seconds};
use crate::release::manifest::{self, Object};
use crate::release::marks::{Purpose, Tie};
use crate::release::objects::Live;
use crate::release::record::{HookRun, RunState, StoredHook};
use crate::release::{Error, Release, Wait};

/// Says which run made a hook's object, so that after a crash it is waited for and not run again.
const STAMP: &str = "helm-operator.rs/hook-run";
/// A Pod can end without its health changing, so a hook is looked at now and then even when it is watched.
const GLANCE: Duration = Duration::from_secs(30);

enum Outcome {
    /// Something else of its name has yet to go.
    Blocked(String),
    Running(String),
    Succeeded,
    Failed(String),
}

/// One try at one hook.
struct Attempt<'a> {
    hook: &'a StoredHook,
    /// Begins the stamp of every try with these inputs.
    series: String,
    stamp: String,
    is_created: bool,
}

impl Release<'_> {
    pub(super) async fn run_hooks(&mut self, work: &mut Work, event: &str) -> Result<Option<Wait>, Error> {
        let content = work.record.content().clone();
        let mut due: Vec<(usize, &StoredHook)> =
            content.hooks.iter().enumerate().filter(|(_, hook)| hook.events.iter().any(|e| e == event)).collect();
        due.sort_by_key(|(_, hook)| (hook.weight, &hook.name));
        if due.is_empty() || self.is_namespace_going().await? {
            return Ok(None);
        }
        for &(index, hook) in &due {
            if let Some(wait) = self.run_hook(work, event, index, hook).await? {
                return Ok(Some(wait));
            }
        }
        // Once its object is deleted, only the record shows that a hook has run.
        self.save_progress(work).await?;
        for (_, hook) in due.into_iter().rev() {
            self.clean_up(hook, "hook-succeeded").await?;
        }
        Ok(None)
    }

    async fn run_hook(
        &mut self,
        work: &mut Work,
        event: &str,
        index: usize,
        hook: &StoredHook,
    ) -> Result<Option<Wait>, Error> {
        let runs = &mut work.progress.hooks;
        let at = runs.iter().position(|run| run.event == event && run.index == index).unwrap_or_else(|| {
            runs.push(HookRun { event: event.into(), index, started: Timestamp::now(), state: RunState::Clearing });
            runs.len() - 1
        });
        let HookRun { started, state, .. } = runs[at].clone();
        let series = format!("{}/{event}/", work.note.inputs.content);
        let stamp =
            format!("{series}{}", crate::digest::Digest::of_json(&(work.note.salt, work.progress.started, index)));
        let outcome = match state {
            RunState::Succeeded(_) => return Ok(None),
            RunState::Failed(_, why) => Outcome::Failed(why),
            _ => self.attempt(&Attempt { hook, series, stamp, is_created: state == RunState::Running }).await?,
        };
        let run = &mut work.progress.hooks[at];
        let title = format!("the {event} hook {} {}", hook.kind, hook.name);
        let why = match (outcome, self.time_left(started)) {
            (Outcome::Succeeded, _) => {
                run.state = RunState::Succeeded(Timestamp::now());
                return Ok(None);
            }
            (Outcome::Running(why), Some(left)) => {
                run.state = RunState::Running;
                let limit = Some(self.or_poll(left.min(GLANCE)));
                return Ok(Some(Wait {
                    reason: "WaitingForHook",
                    message: format!("waiting for {title}: {why}"),
                    limit,
                }));
            }
            (Outcome::Blocked(why), Some(left)) => {
                return Ok(Some(Wait {
                    reason: "WaitingForHook",
                    message: format!("waiting to create {title}: {why}"),
                    limit: Some(left.min(POLL)),
                }));
            }
            (Outcome::Running(why) | Outcome::Blocked(why), None) => {
                format!("timed out after {}: {why}", seconds(self.watch.timeout))
            }
            (Outcome::Failed(why), _) => why,
        };
        // A hook that vanishes has succeeded, so the failure is stored before the object goes.
        run.state = RunState::Failed(Timestamp::now(), self.redactor.text(&why));
        self.save_progress(work).await?;
        self.clean_up(hook, "hook-failed").await?;
        Err(Error::Hook(format!("{title} failed: {why}")))
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<Outcome, Error> {
        let objects = self.place(&manifest::parse(&attempt.hook.manifest, &attempt.hook.path)?, &[]).await?;
        let mut outcome = Outcome::Succeeded;
        for object in &objects {
            self.check_policy(&object.handle)?;
            if is_awaited(object) {
                self.follow(std::slice::from_ref(object), true).await;
            }
            match self.attempt_object(attempt, object).await? {
                Outcome::Succeeded => {}
                running @ Outcome::Running(_) => outcome = running,
                other => return Ok(other),
            }
        }
        Ok(outcome)
    }

    async fn attempt_object(&self, attempt: &Attempt<'_>, object: &Object) -> Result<Outcome, Error> {
        let handle = &object.handle;
        match self.read(handle).await? {
            Some(live) if live.metadata.annotation(STAMP) == attempt.stamp => return judge(object, &live),
            _ if attempt.is_created => {
                let has_failed = self.following.objects.last(handle.id).0 == CachedObject::Gone { failed: true };
                return Ok(if has_failed {
                    Outcome::Failed("it failed, and was then deleted".into())
                } else {
                    Outcome::Succeeded
                });
            }
            Some(_) if is_definition(object) => return Ok(Outcome::Succeeded),
            Some(leftover) => {
                if let Some(outcome) = self.clear(attempt, object, &leftover).await? {
                    return Ok(outcome);
                }
            }
            None => {}
        }
        let mut tree = self.shaper().fresh(object, Purpose::Hook);
        json::map_at(&mut tree, &["metadata", "annotations"]).insert(STAMP.into(), attempt.stamp.as_str().into());
        judge(object, &self.create(handle, &tree, Write::Real).await?)
    }

    /// Deletes what is in a hook's way. `None` means that it has gone.
    async fn clear(&self, attempt: &Attempt<'_>, object: &Object, leftover: &Live) -> Result<Option<Outcome>, Error> {
        let (handle, metadata) = (&object.handle, &leftover.metadata);
        if metadata.deletion_timestamp.is_none() {
            if let Tie::Other(owner) = self.marks.tie(metadata)
                && !metadata.annotation(RELEASE_NAME).is_empty()
            {
                return Ok(Some(Outcome::Failed(format!("it already exists, and belongs to {owner}"))));
            }
            let stamp = metadata.annotation(STAMP);
            // A run that failed or was cut short never got to delete what it would have on success.
            let was_unfinished = !stamp.is_empty()
                && has_policy(attempt.hook, "hook-succeeded")
                && self.marks.names_us(metadata) == Some(true);
            let is_last_try = stamp.starts_with(&attempt.series) || was_unfinished;
            if !(is_last_try || object.document.generated || has_policy(attempt.hook, "before-hook-creation")) {
                return Ok(Some(Outcome::Failed(
                    "it already exists, and its delete policy lacks before-hook-creation".into(),
                )));
            }
            self.api
                .delete(
                    handle,
                    crate::cluster::Preconditions { uid: Some(metadata.uid.clone()), resource_version: None },
                    crate::cluster::Propagation::Background,
                )
                .await
                .during("delete", handle)?;
        }
        Ok(self
            .read(handle)
            .await?
            .map(|_| Outcome::Blocked("the one from its last run is still being deleted".into())))
    }

    /// Deletes a hook's objects if it has `policy`.
    async fn clean_up(&self, hook: &StoredHook, policy: &str) -> Result<(), Error> {
        if !has_policy(hook, policy) {
            return Ok(());
        }
        for object in
            self.locate(&manifest::salvage(&hook.manifest)).await?.iter().filter(|object| !is_definition(object))
        {
            if let Some(live) =
                self.read(&object.handle).await?.filter(|live| !live.metadata.annotation(STAMP).is_empty())
            {
                self.api
                    .delete(
                        &object.handle,
                        crate::cluster::Preconditions { uid: Some(live.metadata.uid.clone()), resource_version: None },
                        crate::cluster::Propagation::Background,
                    )
                    .await
                    .during("delete", &object.handle)?;
            }
        }
        Ok(())
    }

    /// Nothing can be created in a namespace that is being deleted, so a hook there could only block.
    pub(super) async fn is_namespace_going(&self) -> Result<bool, Error> {
        let name = &self.marks.release.namespace;
        match self.site.cluster.api.get_as::<Value>(&crate::cluster::ObjectRef::of_namespace(name)).await {
            Err(error) if error.is_rejected() => Ok(false),
            found => Ok(found
                .during("read the namespace", name)?
                .is_none_or(|namespace| namespace["status"]["phase"] == "Terminating")),
        }
    }
}

fn has_policy(hook: &StoredHook, policy: &str) -> bool {
    hook.delete_policies.iter().any(|named| named == policy)
        || (hook.delete_policies.is_empty() && policy == "before-hook-creation")
}

fn is_definition(object: &Object) -> bool {
    object.document.kind == "CustomResourceDefinition"
}

fn is_awaited(object: &Object) -> bool {
    object.handle.resource.is("batch", "Job") || object.handle.resource.is("", "Pod")
}

fn judge(object: &Object, live: &Live) -> Result<Outcome, Error> {
    if !is_awaited(object) {
        return Ok(Outcome::Succeeded);
    }
    let (status, verdict) = (&live.tree()?["status"], &live.summary.health);
    let has =
        |name: &str| json::items(&status["conditions"]).iter().find(|c| c["type"] == name && c["status"] == "True");
    let why = verdict.cause().unwrap_or("it has not completed");
    Ok(match (json::text(&status["phase"]), has("Failed")) {
        (phase, _) if phase == "Succeeded" || has("Complete").is_some() => Outcome::Succeeded,
        (_, Some(failed)) => {
            Outcome::Failed(format!("{}: {}", json::text(&failed["reason"]), json::text(&failed["message"])))
        }
        ("Failed", _) if verdict.health == Health::Degraded => Outcome::Failed(why.into()),
        ("Failed", _) => Outcome::Failed("it has failed".into()),
        _ => Outcome::Running(why.into()),
    })
}
