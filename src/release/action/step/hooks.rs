//! Runs the hooks of one event, one at a time. Each call does what it can now, and says what it is waiting for.

mod rules;

use std::time::Duration;

#[cfg(test)]
pub use rules::RunId;

use super::{namespace, records};
use crate::clock;
use crate::cluster::Write;
use crate::cluster::object_cache::{CachedObject, Tracking};
use crate::cluster::summary::Completion;
use crate::json;
use crate::manifest::{self, Object};
use crate::release::context::Context;
use crate::release::error::{Error, seconds};
use crate::release::objects::POLL_INTERVAL;
use crate::release::operation::PendingOperation;
use crate::release::outcome::{Wait, WaitReason};
use crate::release::ownership::ObjectRole;
use crate::storage::{HookDeletePolicy, HookEvent, HookRun, HookState, Progress, StoredHook};
use rules::{HookResult, RUN_ANNOTATION};

/// A Pod can complete without a change in its health, so a running hook is read this often even when it is watched.
const HOOK_POLL: Duration = Duration::from_secs(30);

/// `None` once all have succeeded.
pub async fn run_hooks(
    ctx: &mut Context<'_>,
    operation: &mut PendingOperation,
    event: HookEvent,
) -> Result<Option<Wait>, Error> {
    let content = operation.record.content().clone();
    let mut hooks: Vec<(usize, &StoredHook)> =
        content.hooks.iter().enumerate().filter(|(_, hook)| hook.runs_on(event)).collect();
    hooks.sort_by_key(|(_, hook)| (hook.weight, &hook.name));
    // Nothing can be created in a terminating namespace, so a hook there could only block.
    if hooks.is_empty() || namespace::is_terminating(ctx).await? {
        return Ok(None);
    }
    for &(index, hook) in &hooks {
        if let Some(wait) = run_hook(ctx, operation, event, index, hook).await? {
            return Ok(Some(wait));
        }
    }
    // Once a hook's object is deleted, only the record shows that it has run. So the progress is stored first.
    records::save_progress(&mut ctx.storage, operation).await?;
    for (_, hook) in hooks.into_iter().rev() {
        delete_if_policy(ctx, hook, HookDeletePolicy::HookSucceeded).await?;
    }
    Ok(None)
}

/// `index` is the hook's position in the record.
async fn run_hook(
    ctx: &mut Context<'_>,
    operation: &mut PendingOperation,
    event: HookEvent,
    index: usize,
    hook: &StoredHook,
) -> Result<Option<Wait>, Error> {
    let id = rules::RunId::new(&operation.state, operation.progress.started, event, index);
    let run = find_or_add_run(&mut operation.progress, event, index);
    let result = match &run.state {
        HookState::Succeeded(_) => return Ok(None),
        HookState::Failed(_, why) => HookResult::Failed(why.clone()),
        HookState::Pending | HookState::Running => advance_hook(ctx, hook, &id, &run.state).await?,
    };
    let title = format!("the {} hook {} {}", event.as_str(), hook.kind, hook.name);
    let why = match (result, ctx.options.time_left(run.started)) {
        (HookResult::Succeeded, _) => {
            run.state = HookState::Succeeded(clock::now());
            return Ok(None);
        }
        (HookResult::Running(why), Some(left)) => {
            run.state = HookState::Running;
            let limit = ctx.objects.requeue_within(left.min(HOOK_POLL));
            return Ok(Some(Wait::at_most(limit, WaitReason::Hook, format!("waiting for {title}: {why}"))));
        }
        (HookResult::Blocked(why), Some(left)) => {
            let message = format!("waiting to create {title}: {why}");
            return Ok(Some(Wait::at_most(left.min(POLL_INTERVAL), WaitReason::Hook, message)));
        }
        (HookResult::Running(why) | HookResult::Blocked(why), None) => {
            format!("timed out after {}: {why}", seconds(ctx.options.watch.timeout))
        }
        (HookResult::Failed(why), _) => why,
    };
    // A running hook whose object is gone counts as succeeded, so the failure is stored before the object is deleted.
    run.state = HookState::Failed(clock::now(), ctx.events.redactor.text(&why));
    records::save_progress(&mut ctx.storage, operation).await?;
    delete_if_policy(ctx, hook, HookDeletePolicy::HookFailed).await?;
    Err(Error::Hook(format!("{title} failed: {why}")))
}

fn find_or_add_run(progress: &mut Progress, event: HookEvent, index: usize) -> &mut HookRun {
    match progress.hooks.iter().position(|run| run.event == event && run.index == index) {
        Some(at) => &mut progress.hooks[at],
        None => progress.hooks.push_mut(HookRun { event, index, started: clock::now(), state: HookState::Pending }),
    }
}

/// Creates the hook's objects, or checks on them if they are created already. A hook has several if it is a `List`.
async fn advance_hook(
    ctx: &mut Context<'_>,
    hook: &StoredHook,
    id: &rules::RunId,
    state: &HookState,
) -> Result<HookResult, Error> {
    let objects = ctx.renderer.resolve(&manifest::parse(&hook.manifest, &hook.path)?, &[]).await?;
    let mut result = HookResult::Succeeded;
    for object in &objects {
        ctx.options.check_policy(&object.reference)?;
        if rules::runs_to_completion(object) {
            ctx.objects.track(std::slice::from_ref(object), Tracking::Watch).await;
        }
        match advance_object(ctx, hook, id, state, object).await? {
            HookResult::Succeeded => {}
            running @ HookResult::Running(_) => result = running,
            stopped @ (HookResult::Blocked(_) | HookResult::Failed(_)) => return Ok(stopped),
        }
    }
    Ok(result)
}

async fn advance_object(
    ctx: &Context<'_>,
    hook: &StoredHook,
    id: &rules::RunId,
    state: &HookState,
    object: &Object,
) -> Result<HookResult, Error> {
    let reference = &object.reference;
    match ctx.objects.get(reference).await? {
        Some(live) if id.created(&live.metadata) => return rules::assess(object, &live),
        // This run created the object, and it is gone now, as after its `ttlSecondsAfterFinished`.
        _ if *state == HookState::Running => {
            return Ok(match ctx.objects.cache.last_seen(reference.id).object {
                CachedObject::Gone(Completion::Failed) => HookResult::Failed("it failed, and was then deleted".into()),
                _ => HookResult::Succeeded,
            });
        }
        // Deleting a CRD would delete every object of its kind, so an existing one is left as it is.
        Some(_) if object.document.is_crd() => return Ok(HookResult::Succeeded),
        Some(existing) => {
            if existing.metadata.deletion_timestamp.is_none() {
                if let Err(why) = rules::may_replace(&ctx.options.ownership, hook, id, object, &existing.metadata) {
                    return Ok(HookResult::Failed(why));
                }
                ctx.objects.delete_by_uid(reference, &existing).await?;
            }
            if ctx.objects.get(reference).await?.is_some() {
                return Ok(HookResult::Blocked("the one from its last run is still being deleted".into()));
            }
        }
        None => {}
    }
    let mut tree = ctx.options.builder().created(object, ObjectRole::Hook);
    json::map_at(&mut tree, &["metadata", "annotations"]).insert(RUN_ANNOTATION.into(), id.to_string().into());
    rules::assess(object, &ctx.objects.create(reference, &tree, Write::Real).await?)
}

async fn delete_if_policy(ctx: &Context<'_>, hook: &StoredHook, policy: HookDeletePolicy) -> Result<(), Error> {
    if !hook.has_policy(policy) {
        return Ok(());
    }
    let objects = ctx.renderer.resolve_stored(&manifest::parse_lossy(&hook.manifest)).await?;
    for Object { reference, .. } in objects.iter().filter(|object| !object.document.is_crd()) {
        if let Some(live) = ctx.objects.get(reference).await?
            && !live.metadata.annotation(RUN_ANNOTATION).is_empty()
        {
            ctx.objects.delete_by_uid(reference, &live).await?;
        }
    }
    Ok(())
}
