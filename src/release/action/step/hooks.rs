//! Runs the hooks of one event, one at a time. Each call does what it can now, and says what it is waiting for.

mod rules;

use std::collections::HashSet;
use std::time::Duration;

#[cfg(test)]
pub use rules::RunId;
pub use rules::to_clean_up;

use super::{namespace, records};
use crate::cluster::Write;
use crate::cluster::object_cache::{CachedObject, Tracking};
use crate::cluster::summary::Completion;
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::error::{Error, seconds};
use crate::release::objects::{Change, LiveObject, POLL_INTERVAL, try_all};
use crate::release::operation::PendingOperation;
use crate::release::outcome::{Wait, WaitReason};
use crate::release::ownership::{HookOwner, ObjectRole, hook_release};
use crate::release::patch::ObjectBuilder;
use crate::storage::{
    self, Content, HookDeletePolicy, HookEvent, HookRun, HookState, MAX_FAILURE_MESSAGE, Progress, Record,
    RevisionState, StoredHook,
};
use crate::{clock, json};
use rules::{HookResult, InTheWay, RUN_ANNOTATION};

/// A running hook is read this often even when it is watched, in case an event is late or lost.
const HOOK_POLL: Duration = Duration::from_secs(30);

/// One try of one hook.
struct Attempt<'a> {
    hook: &'a StoredHook,
    id: rules::RunId,
    is_first_install: bool,
}

/// Runs the hooks that one revision has for one event.
pub struct HookRunner<'a> {
    pub state: &'a RevisionState,
    pub event: HookEvent,
    /// Whether no revision has been deployed yet, so that only earlier tries have run hooks.
    pub is_first_install: bool,
}

/// The hooks of an event in the order that they run in, each with its position in the record.
pub fn in_order(content: &Content, event: HookEvent) -> Vec<(usize, &StoredHook)> {
    let mut hooks: Vec<_> = content.hooks.iter().enumerate().filter(|(_, hook)| hook.runs_on(event)).collect();
    hooks.sort_by_key(|(_, hook)| (hook.weight, &hook.name));
    hooks
}

/// `None` once all have succeeded.
pub async fn run_hooks(
    ctx: &mut Context<'_>,
    operation: &mut PendingOperation,
    event: HookEvent,
) -> Result<Option<Wait>, Error> {
    let content = operation.record.content().clone();
    let hooks = in_order(&content, event);
    // Nothing can be created in a terminating namespace, so a hook there could only block.
    if hooks.is_empty() || namespace::is_terminating(ctx).await? {
        return Ok(None);
    }
    let runner = HookRunner { state: &operation.state, event, is_first_install: operation.is_first_install };
    let result = runner.run_in_order(ctx, &mut operation.progress, &hooks).await;
    let has_ended = match &result {
        Ok(wait) => wait.is_none(),
        Err(error) => !error.class().is_transient(),
    };
    if has_ended {
        let to_delete = to_clean_up(&mut operation.progress, event, &hooks);
        // Once a hook's object is deleted, only the record shows how it ended. So the progress is stored first.
        records::save_progress(&mut ctx.storage, operation).await?;
        delete_hooks(ctx, &to_delete).await?;
    }
    result
}

/// Deletes the objects that an operation which never finished would have deleted once its hooks had ended.
pub async fn clean_up_unfinished(ctx: &Context<'_>, record: &Record) -> Result<(), Error> {
    let Some(state) = &record.state else { return Ok(()) };
    let Some(progress) = &state.progress else { return Ok(()) };
    let failed = progress.hooks.iter().filter(|run| matches!(run.state, HookState::Failed(..)));
    let failed: HashSet<usize> = failed.map(|run| run.index).collect();
    let is_to_go = |(index, hook): &(usize, &StoredHook)| {
        state.operation.hook_events().iter().any(|event| hook.runs_on(*event))
            && hook.has_policy(if failed.contains(index) {
                HookDeletePolicy::HookFailed
            } else {
                HookDeletePolicy::HookSucceeded
            })
    };
    let hooks: Vec<&StoredHook> =
        record.content().hooks.iter().enumerate().filter(is_to_go).map(|(_, hook)| hook).collect();
    delete_hooks(ctx, &hooks).await
}

/// The objects that a hook may have created, under every name that they may have.
pub async fn possible_objects(ctx: &Context<'_>, hook: &StoredHook) -> Result<Vec<Object>, Error> {
    let mut objects = ctx.renderer.resolve_stored(&ctx.renderer.parse_lossy(&hook.manifest).await?).await?;
    let generated = objects.iter().filter(|object| object.document.is_name_generated);
    let renamed: Vec<Object> = generated.map(|object| object.renamed_for(ctx.options.location())).collect();
    objects.extend(renamed);
    Ok(objects)
}

impl HookRunner<'_> {
    /// `None` once all have succeeded. The caller stores the progress, and deletes what the delete policies ask for.
    pub async fn run_in_order(
        &self,
        ctx: &mut Context<'_>,
        progress: &mut Progress,
        hooks: &[(usize, &StoredHook)],
    ) -> Result<Option<Wait>, Error> {
        let Self { state, event, is_first_install } = *self;
        let positions = rules::positions_of_runs(progress, event);
        for &(index, hook) in hooks {
            let runs = &mut progress.hooks;
            let position = positions.get(&index).copied().unwrap_or_else(|| {
                runs.push(HookRun {
                    event,
                    index,
                    started: clock::now(),
                    state: HookState::Pending,
                    is_renamed: false,
                });
                runs.len() - 1
            });
            let id = rules::RunId::new(state, progress.started, event, index);
            let attempt = Attempt { hook, id, is_first_install };
            if let Some(wait) = run_hook(ctx, &attempt, &mut runs[position]).await? {
                return Ok(Some(wait));
            }
        }
        Ok(None)
    }
}

async fn run_hook(ctx: &mut Context<'_>, attempt: &Attempt<'_>, stored: &mut HookRun) -> Result<Option<Wait>, Error> {
    let (hook, mut run) = (attempt.hook, stored.clone());
    let result = match &run.state {
        HookState::Succeeded(_) => return Ok(None),
        HookState::Failed(_, why) => HookResult::Failed(why.clone()),
        HookState::Pending | HookState::Running => advance_hook(ctx, attempt, &mut run).await?,
    };
    stored.is_renamed = run.is_renamed;
    let title = format!("the {} hook {} {}", run.event.as_str(), hook.kind, hook.name);
    let why = match (result, ctx.options.time_left(run.started)) {
        (HookResult::Succeeded, _) => {
            stored.state = HookState::Succeeded(clock::now());
            return Ok(None);
        }
        (HookResult::Running(why), Some(left)) => {
            stored.state = HookState::Running;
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
    stored.state = HookState::Failed(clock::now(), json::shorten(ctx.events.redactor.text(&why), MAX_FAILURE_MESSAGE));
    Err(Error::Hook(format!("{title} failed: {why}")))
}

/// Creates the hook's objects, or checks on them if they are created already. A hook has several if it is a `List`.
async fn advance_hook(ctx: &mut Context<'_>, attempt: &Attempt<'_>, run: &mut HookRun) -> Result<HookResult, Error> {
    let documents = ctx.renderer.parse(&attempt.hook.manifest, &attempt.hook.path).await?;
    let objects = match ctx.renderer.resolve(&documents, &[]).await {
        // Every kind was served or defined by the release when it was rendered, so its CRD is on its way.
        Err(Error::Unserved { kind, .. }) => {
            return Ok(HookResult::Blocked(format!("the cluster does not serve {kind} yet")));
        }
        objects => objects?,
    };
    if run.state == HookState::Pending && !run.is_renamed {
        run.is_renamed = is_generated_name_taken(ctx, &objects).await?;
    }
    let mut result = HookResult::Succeeded;
    for mut object in objects {
        if run.is_renamed && object.document.is_name_generated {
            object = object.renamed_for(ctx.options.location());
        }
        ctx.options.check_policy(&object.reference)?;
        if object.reference.resource.runs_to_completion() {
            ctx.objects.track(std::slice::from_ref(&object), Tracking::Watch).await;
        }
        match advance_object(ctx, attempt, &run.state, &object).await? {
            HookResult::Succeeded => {}
            running @ HookResult::Running(_) => result = running,
            stopped @ (HookResult::Blocked(_) | HookResult::Failed(_)) => return Ok(stopped),
        }
    }
    Ok(result)
}

/// Two releases that render the same hook derive the same name from its `generateName`.
async fn is_generated_name_taken(ctx: &Context<'_>, objects: &[Object]) -> Result<bool, Error> {
    for object in objects.iter().filter(|object| object.document.is_name_generated) {
        if let Some(live) = ctx.objects.get(&object.reference).await?
            && ctx.options.ownership.hook_owner(&live.metadata, &object.document) != HookOwner::Us
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn advance_object(
    ctx: &Context<'_>,
    attempt: &Attempt<'_>,
    state: &HookState,
    object: &Object,
) -> Result<HookResult, Error> {
    let reference = &object.reference;
    let was_watched = matches!(ctx.objects.cache.current(reference.id).object, CachedObject::Present(_));
    match ctx.objects.get(reference).await? {
        Some(live) if attempt.id.created(&live.metadata) => return Ok(assess(ctx, object, &live).await),
        // This run created the object, and it is gone now, as after its `ttlSecondsAfterFinished`.
        _ if *state == HookState::Running => {
            return Ok(rules::assess_vanished(object, &ctx.objects.cache.last_seen(reference.id).object, was_watched));
        }
        // Deleting a CRD would delete every object of its kind, so an existing one is left as it is.
        Some(_) if object.document.is_crd() => return Ok(HookResult::Succeeded),
        Some(existing) => {
            if let Some(stopped) = clear_name(ctx, attempt, object, &existing).await? {
                return Ok(stopped);
            }
        }
        None => {}
    }
    let (hook, run) = (object.clone(), attempt.id.to_string());
    let build = move |builder: ObjectBuilder| {
        let mut tree = builder.created(&hook, ObjectRole::Hook);
        json::map_at(&mut tree, &["metadata", "annotations"]).insert(RUN_ANNOTATION.into(), run.into());
        Change::create(&tree)
    };
    let change = ctx.objects.compute(reference, Change::memory_to_create(&object.document), build).await?;
    let (_, created) = ctx.objects.write(reference, change, Write::Real).await?;
    Ok(assess(ctx, object, &created).await)
}

/// The result of a hook whose object exists, with the cause that its Pods show.
async fn assess(ctx: &Context<'_>, object: &Object, live: &LiveObject) -> HookResult {
    // The failure is about to be recorded, and the delete policy may then remove the Pods.
    if live.summary.completion == Completion::Failed {
        Box::pin(ctx.objects.cache.read_pods(object.id())).await;
    }
    match ctx.objects.cache.last_seen(object.id()).object {
        CachedObject::Present(summary) if summary.health.pod_problem().is_some() => {
            rules::assess(object, live, &summary.health)
        }
        _ => rules::assess(object, live, &live.summary.health),
    }
}

/// Deletes the object that has the hook's name, if the hook may. `None` once the name is free.
async fn clear_name(
    ctx: &Context<'_>,
    attempt: &Attempt<'_>,
    object: &Object,
    existing: &LiveObject,
) -> Result<Option<HookResult>, Error> {
    let LiveObject { metadata, summary, .. } = existing;
    if metadata.deletion_timestamp.is_none() {
        let ownership = &ctx.options.ownership;
        let owner = ownership.hook_owner(metadata, &object.document);
        let is_awaited = match hook_release(metadata) {
            Some(release) if matches!(owner, HookOwner::AnotherRelease(_)) && summary.completion.has_ended() => {
                rules::is_awaited(&storage::read_history(&ctx.objects.cluster.api, &release).await?, metadata)
            }
            _ => false,
        };
        let in_the_way = InTheWay { metadata, owner, completion: summary.completion, is_awaited };
        if let Some(stopped) = rules::refusal(attempt.hook, &attempt.id, object, attempt.is_first_install, &in_the_way)
        {
            return Ok(Some(stopped));
        }
        if let Some(proof) = ownership.may_delete_for_hook(object, metadata, summary.completion) {
            ctx.objects.delete_proven(proof).await?;
        }
    }
    let is_still_there = ctx.objects.get(&object.reference).await?.is_some();
    Ok(is_still_there.then(|| HookResult::Blocked("the one from its last run is still being deleted".into())))
}

pub async fn delete_hooks(ctx: &Context<'_>, hooks: &[&StoredHook]) -> Result<(), Error> {
    let mut objects = Vec::new();
    for hook in hooks.iter().rev() {
        objects.extend(possible_objects(ctx, hook).await?.into_iter().filter(|object| !object.document.is_crd()));
    }
    try_all(&objects, |_, _| false, |object| delete_hook_object(ctx, object)).await.into_result().map(drop)
}

async fn delete_hook_object(ctx: &Context<'_>, object: &Object) -> Result<(), Error> {
    let ownership = &ctx.options.ownership;
    if ctx.options.check_policy(&object.reference).is_ok()
        && let Some(LiveObject { metadata, summary, .. }) = ctx.objects.get(&object.reference).await?
        && !metadata.annotation(RUN_ANNOTATION).is_empty()
        && ownership.hook_owner(&metadata, &object.document) == HookOwner::Us
        && let Some(proof) = ownership.may_delete_for_hook(object, &metadata, summary.completion)
    {
        ctx.objects.delete_proven(proof).await?;
    }
    Ok(())
}
