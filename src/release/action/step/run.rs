//! Runs the steps of an install, upgrade or rollback: hooks, then objects wave by wave, then hooks.

mod sequence;

use super::{finish, hooks, obstacles, records};
use crate::cluster::Write;
use crate::cluster::object_cache::CachedObject;
use crate::cluster::summary::{Completion, Fingerprint};
use crate::manifest::Object;
use crate::release::cache::worst_health;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::objects::{Applied, try_all};
use crate::release::operation::PendingOperation;
use crate::release::outcome::{Flow, Wait, WaitReason};
use crate::storage::{Expected, HookEvent};
use sequence::{Sequence, Task};

/// Runs the operation until it finishes, fails or must wait, and stores which of those happened.
pub async fn run_steps(ctx: &mut Context<'_>, mut operation: PendingOperation) -> Result<Flow, Error> {
    let result = match run_until_wait(ctx, &mut operation).await {
        Err(error) => remove_obstacle(ctx, &operation, &error).await?.map(Some).ok_or(error),
        result => result,
    };
    match result {
        Ok(None) => finish::succeed(ctx, operation).await?,
        Ok(Some(wait)) => {
            records::save_progress(&mut ctx.storage, &mut operation).await?;
            return Ok(wait.into());
        }
        Err(error) => {
            finish::fail(ctx, &mut operation, error).await?;
        }
    }
    Ok(Flow::Continue(()))
}

async fn remove_obstacle(
    ctx: &mut Context<'_>,
    operation: &PendingOperation,
    error: &Error,
) -> Result<Option<Wait>, Error> {
    match obstacles::make_room(ctx, error).await? {
        Some(wait) => Ok(Some(wait)),
        None => obstacles::prune_webhook(ctx, operation, error).await,
    }
}

async fn run_until_wait(ctx: &mut Context<'_>, operation: &mut PendingOperation) -> Result<Option<Wait>, Error> {
    let objects = operation.objects.to_vec();
    let waves = ctx.options.waves(&objects);
    let sequence = Sequence {
        operation: operation.state.operation,
        last_wave: waves.len() - 1,
        wait: ctx.options.watch.wait,
        has_post_install_hook: operation.has_hook(HookEvent::PostInstall),
    };
    while let Some((task, next_step)) = sequence.at(operation.progress.step) {
        let wait = match task {
            Task::RunHooks(event) => hooks::run_hooks(ctx, operation, event).await?,
            Task::Apply(wave) => {
                apply_wave(ctx, operation, &waves[wave]).await?;
                None
            }
            Task::WaitForWave(wave) => wait_until_healthy(ctx, operation, &waves[wave]).await?,
            Task::WaitForAll => wait_until_healthy(ctx, operation, &waves.concat()).await?,
            Task::Skip => None,
        };
        if wait.is_some() {
            return Ok(wait);
        }
        operation.progress.enter(next_step);
    }
    Ok(None)
}

/// The object's fingerprint, if a live watch shows that it needs no write.
pub(super) fn unchanged_fingerprint(
    ctx: &Context<'_>,
    operation: &PendingOperation,
    object: &Object,
) -> Option<Fingerprint> {
    let CachedObject::Present(live) = ctx.objects.cache.current(object.id()).object else { return None };
    operation.is_unchanged(object, live.fingerprint, ctx.options).then_some(live.fingerprint)
}

async fn apply_wave(ctx: &Context<'_>, operation: &mut PendingOperation, wave: &[&Object]) -> Result<(), Error> {
    let tried =
        try_all(wave, |a, b| a.document.kind == b.document.kind, |object| apply_object(ctx, operation, object)).await;
    let baseline = &mut operation.state.baseline;
    for (object, applied) in &tried.done {
        baseline.set(&object.reference, Expected::Present(applied.fingerprint));
        baseline.set_pruned(object.id(), applied.has_pruned_fields);
        if object.deletes_itself() {
            baseline.set_completion(object.id(), ctx.objects.cache.last_seen(object.id()).object.completion());
        }
    }
    tried.into_result().map(drop)
}

async fn apply_object(ctx: &Context<'_>, operation: &PendingOperation, object: &Object) -> Result<Applied, Error> {
    if let Some(fingerprint) = unchanged_fingerprint(ctx, operation, object) {
        return Ok(Applied::unchanged(fingerprint));
    }
    ctx.options.check_policy(&object.reference)?;
    let options = operation.apply_options(object, ctx.options, Write::Real);
    match ctx.objects.apply(&operation.merge_input(object), options).await {
        // A CRD that this release has just created takes a moment to be served, so the step is retried.
        Err(error) if error.is(404) && may_be_served_soon(ctx, operation, object) => {
            Err(Error::NotServedYet(object.reference.to_string()))
        }
        result => result,
    }
}

fn may_be_served_soon(ctx: &Context<'_>, operation: &PendingOperation, object: &Object) -> bool {
    let resource = &object.reference.resource;
    !ctx.renderer.catalog().serves(&resource.api_version, &resource.kind)
        && ctx.options.time_left(operation.progress.started).is_some()
}

/// `None` if the objects are healthy. It fails once the step's timeout has run out.
async fn wait_until_healthy(
    ctx: &mut Context<'_>,
    operation: &mut PendingOperation,
    objects: &[&Object],
) -> Result<Option<Wait>, Error> {
    let cache = &ctx.objects.cache;
    let baseline = &mut operation.state.baseline;
    let mut first_missing = None;
    for object in objects {
        let id = object.id();
        let is_cached = matches!(cache.current(id).object, CachedObject::Present(_));
        let exists = is_cached || ctx.objects.get(&object.reference).await?.is_some();
        let has_succeeded = cache.last_seen(id).object.completion() == Completion::Succeeded;
        if has_succeeded {
            baseline.set_completion(id, Completion::Succeeded);
        }
        // A Job may have completed and been garbage collected, but only one that was seen to complete counts.
        let is_done = has_succeeded || (object.deletes_itself() && !baseline.unfinished.contains(&id));
        if !exists && !is_done {
            first_missing.get_or_insert(&object.reference);
        }
    }
    ctx.drift.claims.check(&ctx.objects, objects).await?;
    let worst = worst_health(cache, &ctx.drift.claims, objects.iter().map(|object| object.id()));
    let why = match first_missing {
        Some(missing) => format!("{missing} is missing"),
        None if worst.health.blocks_wait() => worst.message().to_owned(),
        None => return Ok(None),
    };
    match ctx.options.time_left(operation.progress.step_started) {
        Some(left) => Ok(Some(Wait::at_most(ctx.objects.requeue_within(left), WaitReason::Health, why))),
        None => Err(Error::Unhealthy { timeout: ctx.options.watch.timeout, why }),
    }
}
