//! Uninstalls a release when its custom resource is deleted: pre-delete hooks, objects, post-delete hooks, records.

use std::time::Duration;

use jiff::Timestamp;

use super::step::{finish, hooks, namespace, obstacles, owned, prune, records};
use crate::clock;
use crate::cluster::ObjectRef;
use crate::cluster::object_cache::Tracking;
use crate::digest::Digest;
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::history;
use crate::release::objects::{Deleted, try_all};
use crate::release::operation::{LiveRevisions, PendingOperation};
use crate::release::outcome::{Outcome, Wait, WaitReason};
use crate::release::ownership::DeletePolicy;
use crate::release::plan::{self, Trigger};
use crate::release::render::RenderOptions;
use crate::resource::ReleaseEvent;
use crate::storage::{HookEvent, Operation, Progress, Record, RevisionMeta, RevisionState, Step, StoredHook};

/// `uninstall-wait` has no timeout. The objects are read again this often, in case a watch event is missed.
const UNINSTALL_WAIT_RECHECK: Duration = Duration::from_secs(600);

pub async fn uninstall(
    ctx: &mut Context<'_>,
    history: &[RevisionMeta],
    desired: Option<&Desired>,
) -> Result<Outcome, Error> {
    let result = remove_everything(ctx, history, desired).await;
    if let Err(Error::Api(request)) = &result
        && request.source.webhook().is_some()
    {
        let objects = owned::owned_objects(ctx).await?;
        if let Some(wait) = obstacles::uninstall_webhook(ctx, &objects, &request.source).await? {
            return Ok(Outcome::Waiting(wait));
        }
    }
    result
}

async fn remove_everything(
    ctx: &mut Context<'_>,
    history: &[RevisionMeta],
    desired: Option<&Desired>,
) -> Result<Outcome, Error> {
    // Only delete hooks need their progress stored. Deleting objects can simply be repeated.
    let mut with_hooks = begin_uninstall(ctx, history, desired).await?;
    if let Some(operation) = &mut with_hooks
        && let Some(outcome) = run_pre_delete_hooks(ctx, operation).await?
    {
        return Ok(outcome);
    }
    if let Some(wait) = delete_objects(ctx).await? {
        return Ok(Outcome::Waiting(wait));
    }
    if let Some(operation) = &mut with_hooks
        && let Some(wait) = run_post_delete_hooks(ctx, operation).await?
    {
        return Ok(Outcome::Waiting(wait));
    }
    clean_up_hooks(ctx, history).await?;

    // The record that holds the hooks' progress is deleted last, so that a crash does not run them again.
    let last = with_hooks.map(|operation| operation.record.revision());
    let mut revisions: Vec<u32> = history.iter().map(|meta| meta.revision).collect();
    revisions.sort_by_key(|revision| Some(*revision) == last);
    for revision in revisions {
        ctx.storage.delete(revision).await?;
    }
    ctx.events.emit(ReleaseEvent::Uninstalled { release: ctx.options.location(), started: deleted_at(ctx) }).await;
    Ok(Outcome::Uninstalled)
}

/// Deletes the hooks' objects that an unfinished install, upgrade or rollback has left.
async fn clean_up_hooks(ctx: &mut Context<'_>, history: &[RevisionMeta]) -> Result<(), Error> {
    let is_unfinished = |state: &RevisionState| state.progress.is_some() && state.operation != Operation::Uninstall;
    for meta in history {
        if meta.state.as_deref().is_some_and(is_unfinished)
            && let Some(record) = ctx.storage.load_if_readable(meta.revision).await?
            && ctx.status.current().is_verified(&record)
        {
            match hooks::clean_up_unfinished(ctx, &record).await {
                // The release may have failed because it lacks this very right.
                Err(error) if error.is(403) => {}
                result => result?,
            }
        }
    }
    Ok(())
}

fn deleted_at(ctx: &Context<'_>) -> Timestamp {
    ctx.status.resource.observed().metadata.deletion_timestamp.unwrap_or_else(clock::now)
}

/// Marks the deployed record as uninstalling, or loads the one that is marked already. `None` if there are no delete
/// hooks to run. A release that was never deployed runs none.
async fn begin_uninstall(
    ctx: &mut Context<'_>,
    history: &[RevisionMeta],
    desired: Option<&Desired>,
) -> Result<Option<PendingOperation>, Error> {
    let begun =
        history.iter().find(|meta| meta.state.as_ref().is_some_and(|state| state.operation == Operation::Uninstall));
    let Some(meta) = begun.or(history::deployed(history)) else { return Ok(None) };
    let Some(mut record) = ctx.storage.load_if_readable(meta.revision).await?.filter(has_delete_hooks) else {
        return Ok(None);
    };
    ctx.renderer.documents_of(&record, &mut ctx.events.redactor).await?;
    let is_verified = ctx.status.current().is_verified(&record);
    if is_verified && begun.is_some() {
        return Ok(Some(PendingOperation::new(record, Vec::new(), LiveRevisions::default())));
    }
    if namespace::is_terminating(ctx).await? {
        return Ok(None);
    }
    if !is_verified {
        // The record may be forged, so its hooks are replaced by those that the chart renders.
        let Some(hooks) = render_hooks(ctx, desired, &record).await? else { return Ok(None) };
        record.content_mut().hooks = hooks;
        record.state.get_or_insert_default().salt = Digest::random();
    }
    let mut operation = PendingOperation::new(record, Vec::new(), LiveRevisions::default());
    operation.state.operation = Operation::Uninstall;
    operation.state.failure = None;
    operation.progress = Progress::start("the resource was deleted");
    records::write_pending(ctx, &mut operation).await?;
    Ok(Some(operation))
}

fn has_delete_hooks(record: &Record) -> bool {
    record.content().hooks.iter().any(|hook| hook.runs_on(HookEvent::PreDelete) || hook.runs_on(HookEvent::PostDelete))
}

/// `None` if the chart cannot be rendered, which must not block the deletion. But a delete hook may take a backup, so it
/// is not skipped because of an outage or for want of memory.
async fn render_hooks(
    ctx: &mut Context<'_>,
    desired: Option<&Desired>,
    record: &Record,
) -> Result<Option<Vec<StoredHook>>, Error> {
    let Some(desired) = desired else { return ctx.request.unread_values.take().map_or(Ok(None), Err) };
    match ctx.renderer.render(desired, &RenderOptions::like(record), &mut ctx.events.redactor).await {
        Ok(rendered) => Ok(Some(rendered.content.hooks)),
        Err(error) if error.is_inconclusive() => Err(error),
        Err(_) => Ok(None),
    }
}

/// `None` once the hooks have succeeded.
async fn run_pre_delete_hooks(
    ctx: &mut Context<'_>,
    operation: &mut PendingOperation,
) -> Result<Option<Outcome>, Error> {
    if !matches!(operation.progress.step, Step::PreHooks | Step::Failed) {
        return Ok(None);
    }
    // During a foreground deletion, the garbage collector deletes whatever the resource owns, a new hook included.
    if ctx.status.resource.observed().other_finalizers().contains(&"foregroundDeletion")
        && let Some(left) = ctx.options.time_left(deleted_at(ctx))
    {
        let message = "waiting for the foreground deletion to end before running delete hooks";
        return Ok(Some(Outcome::Waiting(Wait::at_most(left, WaitReason::Uninstalling, message))));
    }
    if let (Step::Failed, Some(failure)) = (operation.progress.step, &mut operation.state.failure) {
        if !plan::may_retry(failure, ctx.request.trigger) {
            return Ok(Some(Outcome::Failed(*failure.clone())));
        }
        if ctx.request.trigger == Trigger::ReconcileAt {
            failure.tries = 0;
        }
        operation.progress.restart_at(Step::PreHooks);
        records::save_progress(&mut ctx.storage, operation).await?;
    }
    let wait = match hooks::run_hooks(ctx, operation, HookEvent::PreDelete).await {
        Ok(wait) => wait,
        Err(error) => {
            operation.progress.enter(Step::Failed);
            return Ok(Some(Outcome::Failed(finish::fail(ctx, operation, error).await?)));
        }
    };
    if wait.is_none() {
        operation.state.failure = None;
        operation.progress.enter(Step::Objects(0));
    }
    records::save_progress(&mut ctx.storage, operation).await?;
    Ok(wait.map(Outcome::Waiting))
}

async fn run_post_delete_hooks(ctx: &mut Context<'_>, operation: &mut PendingOperation) -> Result<Option<Wait>, Error> {
    match hooks::run_hooks(ctx, operation, HookEvent::PostDelete).await {
        Ok(None) => Ok(None),
        Ok(Some(wait)) => {
            records::save_progress(&mut ctx.storage, operation).await?;
            Ok(Some(wait))
        }
        Err(error) if error.class().is_transient() => Err(error),
        // The objects are gone, so keeping the resource would protect nothing.
        Err(error) => {
            ctx.events.emit(ReleaseEvent::PostDeleteHookFailed(error.to_string())).await;
            Ok(None)
        }
    }
}

/// Deletes the objects wave by wave, last wave first. It stores no progress: a later reconcile finds those waves gone.
async fn delete_objects(ctx: &mut Context<'_>) -> Result<Option<Wait>, Error> {
    let mut objects = owned::owned_objects(ctx).await?;
    prune::sort_for_deletion(&mut objects, ctx.options.watch.helm_version, |object| &object.reference);
    let policy =
        if ctx.storage.history().is_empty() { DeletePolicy::DeleteUnlessOtherOwner } else { DeletePolicy::Delete };
    let waves = ctx.options.waves(&objects);
    if ctx.options.settings.uninstall_wait || waves.len() > 1 {
        ctx.objects.track(&objects, Tracking::Watch).await;
    }
    for (done, wave) in waves.iter().rev().enumerate() {
        let is_same_kind = |a: &&Object, b: &&Object| a.reference.resource.kind == b.reference.resource.kind;
        let deleted = try_all(wave, is_same_kind, |object| delete_object(ctx, object, policy)).await.into_result()?;
        let Some(limit) = wait_limit(ctx, done, waves.len()) else { continue };
        for (object, deleted) in deleted {
            if deleted == Deleted::Yes && ctx.objects.get(&object.reference).await?.is_some() {
                if ctx.options.settings.uninstall_wait {
                    ctx.status.set_waiting_for_deletion();
                }
                let message = format!("waiting for {} to be deleted", object.reference);
                return Ok(Some(Wait::at_most(ctx.objects.requeue_within(limit), WaitReason::Uninstalling, message)));
            }
        }
    }
    Ok(None)
}

/// How long to wait for a wave's objects to go, after `done` earlier waves. `None` means not to wait.
fn wait_limit(ctx: &Context<'_>, done: usize, waves: usize) -> Option<Duration> {
    if ctx.options.settings.uninstall_wait {
        return Some(UNINSTALL_WAIT_RECHECK);
    }
    if done + 1 == waves {
        return None;
    }
    // No start time is stored for a wave, so each earlier wave is assumed to have used its whole timeout.
    let earlier_waves = ctx.options.watch.timeout.saturating_mul(done as u32);
    ctx.options.time_left(deleted_at(ctx).checked_add(earlier_waves).unwrap_or(Timestamp::MAX))
}

async fn delete_object(ctx: &Context<'_>, object: &Object, policy: DeletePolicy) -> Result<Deleted, Error> {
    let policy = if object.document.keep { DeletePolicy::Leave } else { policy };
    match ctx.objects.delete(&object.reference, policy).await {
        Err(error) if error.is(403) && is_gone_anyway(ctx, &object.reference).await? => Ok(Deleted::No),
        result => result,
    }
}

/// Whether an object that the release may not delete goes, or is absent, without that.
async fn is_gone_anyway(ctx: &Context<'_>, object: &ObjectRef) -> Result<bool, Error> {
    // A terminating namespace deletes its own objects, and may have deleted the service account's RoleBinding already.
    if object.namespace == ctx.options.location().namespace && namespace::is_terminating(ctx).await? {
        return Ok(true);
    }
    // The service account may never have had the right to create the object. The operator's own client can tell.
    let is_impersonating = ctx.options.watch.service_account.is_some();
    Ok(is_impersonating && ctx.objects.cluster.api.get(object).await.is_ok_and(|found| found.is_none()))
}
