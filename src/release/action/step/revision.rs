//! Starts a new revision, for an install or an upgrade. Everything that can reject it comes before the first write.

use std::collections::HashSet;

use super::{crds, namespace, obstacles, preflight, prune, records, run};
use crate::cluster::{ApiContext, ObjectId};
use crate::digest::Digest;
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::next_revision::{NextContent, NextRevision};
use crate::release::operation::PendingOperation;
use crate::release::options::ReleaseOptions;
use crate::release::outcome::{Flow, Wait};
use crate::release::plan::{self, NewRevision, RolloutSlot, Trigger};
use crate::release::render::RenderedRelease;
use crate::release::{history, limits};
use crate::resource::ReleaseEvent;
use crate::storage::{
    Baseline, Failure, FailureCause, HookEvent, Progress, Record, ReleaseStatus, RevisionMeta, RevisionState,
};

/// The content for a new revision.
pub struct Candidate {
    pub rendered: RenderedRelease,
    /// The latest record, if there is one and it is readable.
    pub latest: Option<Record>,
}

/// Marks the operator's own pending revision as failed. The plan asks for a new one only if that is no longer wanted.
pub async fn fail_unwanted_pending(ctx: &mut Context<'_>, desired: &Desired) -> Result<(), Error> {
    if let Some(latest) = ctx.storage.history().last()
        && latest.status.is_in_progress()
        && ctx.status.current().manifest_digest(latest.revision).is_some()
    {
        // Without the chart, nothing could take the revision's place.
        desired.loaded_chart()?;
        ctx.storage.set_status(latest.revision, ReleaseStatus::Failed).await?;
    }
    Ok(())
}

/// The dependency or rollout that a new revision must wait for, if there is one.
pub fn wait_for_turn(ctx: &Context<'_>, desired: &Desired) -> Option<Wait> {
    let slot = match ctx.shared.rollout.queued(ctx.options.ownership.owner_id()) {
        // A queued release leaves the rollout if it is pinned meanwhile, or the new version is withdrawn.
        Some(queued) if is_rollout(ctx, desired) => queued,
        Some(_) => RolloutSlot::None,
        None if ctx.status.current().rollout_slot() == Some(ctx.options.watch.digest) => RolloutSlot::Held,
        None => RolloutSlot::None,
    };
    plan::wait_before_render(ctx.request.unready_dependency.as_ref(), slot)
}

pub fn is_rollout(ctx: &Context<'_>, desired: &Desired) -> bool {
    plan::is_rollout(&ctx.storage.history(), desired.inputs.watch, ctx.options.settings.chart_version.as_ref())
}

/// Renders the chart with the generated values that the plan asks for.
pub async fn render(
    ctx: &mut Context<'_>,
    desired: &Desired,
    new: NewRevision,
    latest: Option<&Record>,
) -> Result<NextContent, Error> {
    let earlier = match new.generated.revision() {
        Some(revision) => ctx.storage.load_if_readable(revision).await?,
        None => None,
    };
    let next = NextRevision {
        renderer: &ctx.renderer,
        objects: &ctx.objects,
        status: ctx.status.current(),
        history: &ctx.storage.history(),
        desired,
        new,
        earlier: earlier.as_ref(),
        latest,
    };
    let result = next.render(&mut ctx.events.redactor).await;
    // Deleting the Secret is one of the ways out, so that must be noticed.
    if let Err(Error::GeneratedValueLost { secret, .. }) = &result {
        ctx.objects.cache.track(&secret.resource, &secret.namespace, secret.id, ctx.options.tracking());
    }
    result
}

/// Builds the record, and checks that it fits and that its objects can be applied. Returns the CRDs to apply first too.
pub async fn prepare(
    ctx: &mut Context<'_>,
    desired: &Desired,
    new: NewRevision,
    candidate: Candidate,
) -> Result<(PendingOperation, Vec<Object>), Error> {
    let state = new_state(ctx.options, &ctx.storage.history(), ctx.request.trigger, desired, new, &candidate);
    let Candidate { rendered, latest } = candidate;
    limits::check_object_count(&rendered.objects)?;
    let mut record = Record::new(rendered.content, state, latest.as_ref());
    ctx.storage.compress(&mut record).await?;
    ctx.storage.check_readable(&record)?;

    let mut operation = records::new_operation(ctx, record, rendered.objects).await?;
    operation.absent.extend(rendered.absent);
    prune::note_moved_crds(&mut operation, desired, ctx.status.current(), &ctx.renderer.catalog());
    if let Some(unavailable) = rendered.missed_api
        && operation.drops_objects()
    {
        return Err(unavailable.into());
    }
    operation.has_prerequisites = operation.has_hook(HookEvent::PreUpgrade) || !rendered.crds.is_empty();
    ctx.objects.track(&operation.objects, ctx.options.tracking()).await;
    // Drift correction does this too, but only for a deployed release. Each failed try may have had objects of its own.
    let live: HashSet<ObjectId> = operation.objects.iter().chain(operation.earlier.objects()).map(Object::id).collect();
    ctx.objects.cache.retain(|id| live.contains(&id));
    preflight::check_ownership(ctx.options, &ctx.objects, &mut operation).await?;
    limits::check_operation(&operation)?;
    preflight::check_merges_fit(&ctx.objects, &operation)?;
    limits::check_external_objects(ctx.status.current(), ctx.options.ownership.external_objects(&operation.objects))?;
    if plan::needs_dry_run(operation.state.failure.as_deref(), operation.earlier.fallback()) {
        preflight::dry_run(ctx, &operation).await?;
    }
    Ok((operation, rendered.crds))
}

/// The state that a new revision begins with.
pub fn new_state(
    options: &ReleaseOptions,
    history: &[RevisionMeta],
    trigger: Trigger,
    desired: &Desired,
    new: NewRevision,
    candidate: &Candidate,
) -> RevisionState {
    let preexisting = history::last_failure(history).map(|failure| failure.preexisting.clone());
    let progress = Progress { preexisting: preexisting.unwrap_or_default(), ..Progress::start(new.reason.as_str()) };
    RevisionState {
        inputs: desired.inputs,
        chart: desired.chart.id().cloned().map(Box::new),
        operation: new.operation,
        salt: Digest::random(),
        dependencies: candidate.rendered.dependencies.clone(),
        used_values_from: !options.settings.values_from.is_empty(),
        baseline: Baseline::new(options.drift_config_digest),
        unpruned: Vec::new(),
        moved_crds: Vec::new(),
        rendered_as: None,
        progress: Some(Box::new(progress)),
        failure: candidate.latest.as_ref().and_then(|latest| carried_failure(latest, desired, trigger)),
        tests: None,
        values_from: desired.values_from,
    }
}

/// Adds the finalizer, and creates the namespace and the CRDs. Says what to wait for if their kinds are not served yet.
pub async fn create_prerequisites(ctx: &mut Context<'_>, crds: &[Object]) -> Result<Option<Wait>, Error> {
    let resource = &mut ctx.status.resource;
    resource.add_finalizer().await.object_context("add the finalizer to", resource.reference())?;
    if ctx.options.watch.create_namespace {
        namespace::create(ctx).await?;
    }
    crds::install_crds(ctx, crds).await
}

/// Stores the pending record, and runs its steps as far as they go now.
pub async fn start(ctx: &mut Context<'_>, mut operation: PendingOperation) -> Result<Flow, Error> {
    if let Err(error) = records::write_pending(ctx, &mut operation).await {
        // A record is a Secret, so a webhook of the deployed revision can refuse it too.
        return obstacles::prune_webhook(ctx, &operation, &error).await?.map(Flow::from).ok_or(error);
    }
    for (key, value) in &ctx.options.watch.overrides.flat {
        let value = if ctx.shared.hide_overrides { None } else { Some(value.as_str()) };
        ctx.events.emit(ReleaseEvent::OverrideInUse { key, value }).await;
    }
    run::run_steps(ctx, operation).await
}

/// The last failure of these inputs, which the new revision carries on. `reconcile-at` grants it new tries.
fn carried_failure(latest: &Record, desired: &Desired, trigger: Trigger) -> Option<Box<Failure>> {
    let mut failure = plan::failure_of(latest.state.as_ref()?, desired.inputs)?.clone();
    if trigger == Trigger::ReconcileAt && failure.cause != FailureCause::Rejected {
        failure.tries = 0;
    }
    Some(Box::new(failure))
}
