//! Runs the actions that the plan picks, until the release is up to date or must wait.

use super::action::compare_render::{Comparison, compare_render, failure_renders_the_same};
use super::action::step::{obstacles, records, takeover};
use super::action::{history, install, orphan, prune_failed, resume, rollback, uninstall, upgrade};
use super::cache::has_awaited_object;
use super::context::Context;
use super::desired::Desired;
use super::error::Error;
use super::lookup::Lookups;
use super::outcome::{Flow, Outcome, Wait, WaitReason};
use super::plan::{self, Action, BlockReason, Deletion, Observed, Trigger};
use super::render::Renderer;
use crate::clock;
use crate::storage::RevisionMeta;

pub async fn converge(ctx: &mut Context<'_>, desired: &Desired) -> Result<Outcome, Error> {
    let error = match plan_and_act(ctx, desired).await {
        Ok(outcome) => return Ok(outcome),
        Err(error) => error,
    };
    if matches!(error, Error::Render(_) | Error::Manifest(_)) {
        records::register_latest_secrets(ctx).await?;
    }
    obstacles::make_room(ctx, &error).await?.map(Outcome::Waiting).ok_or(error)
}

async fn plan_and_act(ctx: &mut Context<'_>, desired: &Desired) -> Result<Outcome, Error> {
    let mut trigger = confirmed_trigger(ctx, desired).await?;
    let mut differs = None;
    let mut taken = Vec::new();
    loop {
        let history = ctx.storage.history();
        let action = next_action(ctx, &history, desired, differs, trigger, &taken);
        tracing::debug!(?action, "Planned");
        // An upgrade that follows `CompareRender` needs no second check of the same record.
        if differs.take().is_none() {
            match Box::pin(prepare_takeover(ctx, &action, desired, &history)).await? {
                Some(Flow::Break(outcome)) => return Ok(outcome),
                Some(Flow::Continue(())) => continue,
                None => {}
            }
        }
        // The same action twice means that somebody else is changing the records, and the loop might never end.
        if taken.contains(&action) {
            return Err(Error::StorageConflict);
        }
        taken.push(action.clone());

        let is_attempt = action.is_attempt();
        match run(ctx, action, desired).await {
            Ok(Next::Stop(outcome)) => return Ok(outcome),
            Ok(Next::Plan { differs: revision }) => {
                differs = revision;
                // A reconcile makes one attempt. If that failed, the retry comes after a backoff.
                if is_attempt {
                    trigger = Trigger::DuringBackoff;
                }
            }
            // The digest is no longer in the status, so the next plan treats the record as unmanaged.
            Err(Error::DigestMismatch(_)) => {}
            Err(error) => return Err(error),
        }
    }
}

async fn confirmed_trigger(ctx: &mut Context<'_>, desired: &Desired) -> Result<Trigger, Error> {
    let history = records::refresh(ctx).await?;
    let requested = ctx.request.trigger;
    let is_suspended = ctx.options.settings.suspend;
    let lookups = if is_suspended { Lookups::Skip } else { ctx.request.lookups };
    let trigger = first_trigger(&ctx.renderer, &history, desired, requested, lookups).await;
    let is_false_alarm =
        trigger != requested && !is_suspended && Box::pin(failure_renders_the_same(ctx, desired)).await?;
    Ok(if is_false_alarm { requested } else { trigger })
}

fn next_action(
    ctx: &Context<'_>,
    history: &[RevisionMeta],
    desired: &Desired,
    differs: Option<u32>,
    trigger: Trigger,
    taken: &[Action],
) -> Action {
    let recorded_revisions = ctx.status.current().recorded_revisions();
    let observed =
        Observed { history, recorded_revisions: &recorded_revisions, differs, now: clock::now().as_second() };
    let wanted = ctx.options.wanted(desired.inputs);
    let action = plan::plan(&observed, &wanted, trigger);
    // The revision that has just been deployed may have created an object that its own render looked up.
    let is_stale = |state| has_awaited_object(ctx.objects.cache, state);
    if action == Action::None && plan::settled_state(history, desired.inputs).is_some_and(is_stale) {
        let again = plan::plan(&observed, &wanted, Trigger::ClusterChanged);
        // The cache and the lookup may disagree about the object for a while, and then a further render changes nothing.
        if !taken.contains(&again) {
            return again;
        }
    }
    action
}

/// Checks a release that the action may take over. `Some` if that has changed the records, or must wait.
async fn prepare_takeover(
    ctx: &mut Context<'_>,
    action: &Action,
    desired: &Desired,
    history: &[RevisionMeta],
) -> Result<Option<Flow>, Error> {
    let may_be_a_copy = action.may_take_over() || *action == Action::Blocked(BlockReason::OwnedByOther);
    if may_be_a_copy && let Some(flow) = takeover::claim_copy(ctx, desired, history).await? {
        return Ok(Some(flow));
    }
    if !action.may_take_over() {
        return Ok(None);
    }
    records::check_may_take_over(ctx, history).await?;
    takeover::fail_if_collected(ctx, history).await
}

/// What follows an action.
enum Next {
    Stop(Outcome),
    /// `differs` becomes `Observed::differs` for the next plan.
    Plan {
        differs: Option<u32>,
    },
}

async fn run(ctx: &mut Context<'_>, action: Action, desired: &Desired) -> Result<Next, Error> {
    // The futures of the actions are boxed, or every reconcile would allocate room for the largest.
    let flow = match action {
        Action::None => Flow::Break(Outcome::UpToDate),
        Action::Install(new) => Box::pin(install::install(ctx, desired, new)).await?,
        Action::Upgrade(new) => Box::pin(upgrade::upgrade(ctx, desired, new)).await?,
        Action::CompareRender(revision) => match Box::pin(compare_render(ctx, desired, revision)).await? {
            Comparison::Matches(flow) => flow,
            Comparison::Differs => return Ok(Next::Plan { differs: Some(revision) }),
        },
        Action::Resume(revision) => Box::pin(resume::resume(ctx, revision)).await?,
        Action::RetryInstall(revision) => Box::pin(install::retry_install(ctx, revision)).await?,
        Action::Rollback { to } => Box::pin(rollback::rollback(ctx, to)).await?,
        Action::PruneFailedUpgrade(revision) => Box::pin(prune_failed::prune_failed_upgrade(ctx, revision)).await?,
        Action::CleanHistory => Box::pin(history::clean_history(ctx)).await?,
        Action::Blocked(BlockReason::OwnedByOther) => {
            return Err(Error::owned_by_another_resource(ctx.options.location()));
        }
        Action::Blocked(BlockReason::Suspended) => Flow::Break(Outcome::Suspended),
        Action::Blocked(BlockReason::Failed(failure)) => Flow::Break(Outcome::Failed(failure)),
        Action::Blocked(BlockReason::Locked { remaining }) => {
            let message = "another program, such as helm, is changing the release";
            Wait::at_most(remaining, WaitReason::ReleaseBusy, message).into()
        }
    };
    Ok(match flow {
        Flow::Break(outcome) => Next::Stop(outcome),
        Flow::Continue(()) => Next::Plan { differs: None },
    })
}

/// The trigger for a reconcile's first plan. It is `ClusterChanged` if a `lookup` or a capability that the deployed
/// revision was rendered with has changed, and otherwise `requested`.
pub async fn first_trigger(
    renderer: &Renderer<'_>,
    history: &[RevisionMeta],
    desired: &Desired,
    requested: Trigger,
    lookups: Lookups,
) -> Trigger {
    match plan::settled_state(history, desired.inputs) {
        Some(state) if renderer.has_cluster_changed(state, lookups).await => Trigger::ClusterChanged,
        _ => requested,
    }
}

/// Handles the deletion of the custom resource. `desired` is `None` if its inputs are invalid, which must not block that.
pub async fn finalize(ctx: &mut Context<'_>, desired: Option<&Desired>) -> Result<Outcome, Error> {
    let history = records::refresh(ctx).await?;
    let installed = ctx.status.resource.observed().installed_location();
    let deletion =
        plan::on_deletion(&history, ctx.options.ownership.owner_id(), installed.as_ref(), ctx.options.settings);
    if deletion == Deletion::Leave {
        return Ok(Outcome::Uninstalled);
    }
    match records::check_may_take_over(ctx, &history).await {
        // A corrupt record must not block the deletion.
        Ok(()) | Err(Error::Unreadable(_)) => {}
        // The release is of another chart, so it was never this resource's.
        Err(Error::ReleaseNameInUse { .. }) => return Ok(Outcome::Uninstalled),
        // The tenant may not read the release, so it was never adopted, and there is nothing to orphan.
        Err(error) if error.is(403) && deletion == Deletion::Orphan => return Ok(Outcome::Uninstalled),
        Err(error) => return Err(error),
    }
    if deletion == Deletion::Orphan {
        Box::pin(orphan::orphan_release(ctx, &history)).await
    } else {
        Box::pin(uninstall::uninstall(ctx, &history, desired)).await
    }
}
