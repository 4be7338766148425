//! Runs the actions that the plan picks, until the release is up to date or must wait.

use jiff::Timestamp;

use super::action::step::records;
use super::action::verify::Verified;
use super::action::{history, install, orphan, resume, revert, rollback, uninstall, upgrade, verify};
use super::context::Context;
use super::desired::Desired;
use super::error::Error;
use super::lookup::Lookups;
use super::outcome::{Flow, Outcome, Wait, WaitReason};
use super::plan::{self, Action, BlockReason, Deletion, Observed, Trigger};
use super::render::Renderer;
use crate::storage::RevisionMeta;

pub async fn converge(ctx: &mut Context<'_>, desired: &Desired) -> Result<Outcome, Error> {
    let history = records::refresh(ctx).await?;
    let lookups = if ctx.options.settings.suspend { Lookups::Skip } else { ctx.request.lookups };
    let mut trigger = first_trigger(&ctx.renderer, &history, desired, ctx.request.trigger, lookups).await;
    let wanted = ctx.options.wanted(desired.inputs);
    let mut differs = None;
    let mut taken = Vec::new();
    loop {
        let history = ctx.storage.history();
        let recorded_revisions = ctx.status.current().recorded_revisions();
        let now = Timestamp::now().as_second();
        let observed =
            Observed { history: &history, recorded_revisions: &recorded_revisions, differs: differs.take(), now };
        let action = plan::plan(&observed, &wanted, trigger);
        tracing::debug!(?action, "Planned");
        // The same action twice means that somebody else is changing the records, and the loop might never end.
        if taken.contains(&action) {
            return Err(Error::StorageConflict);
        }
        taken.push(action.clone());

        if matches!(action, Action::Install(_) | Action::Upgrade(_) | Action::Verify(_)) && observed.differs.is_none() {
            records::check_may_take_over(ctx, &history).await?;
        }
        let is_attempt = !matches!(action, Action::CleanHistory | Action::PruneFailedUpgrade(_));
        match run(ctx, action, desired, &mut differs).await {
            Ok(Flow::Break(outcome)) => return Ok(outcome),
            // A reconcile makes one attempt. If that failed, the retry comes after a backoff.
            Ok(Flow::Continue(())) if is_attempt => trigger = Trigger::DuringBackoff,
            Ok(Flow::Continue(())) => {}
            // The digest is no longer in the status, so the next plan treats the record as unmanaged.
            Err(Error::DigestMismatch(_)) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Sets `differs` if `Verify` finds that the deployed revision needs an upgrade.
async fn run(
    ctx: &mut Context<'_>,
    action: Action,
    desired: &Desired,
    differs: &mut Option<u32>,
) -> Result<Flow, Error> {
    // The futures of the actions are boxed, or every reconcile would allocate room for the largest.
    match action {
        Action::None => Ok(Flow::Break(Outcome::UpToDate)),
        Action::Install(new) => Box::pin(install::install(ctx, desired, new)).await,
        Action::Upgrade(new) => Box::pin(upgrade::upgrade(ctx, desired, new)).await,
        Action::Verify(revision) => match Box::pin(verify::verify(ctx, desired, revision)).await? {
            Verified::Matches(flow) => Ok(flow),
            Verified::Differs => {
                *differs = Some(revision);
                Ok(Flow::Continue(()))
            }
        },
        Action::Resume(revision) => Box::pin(resume::resume(ctx, revision)).await,
        Action::RetryInstall(revision) => Box::pin(install::retry_install(ctx, revision)).await,
        Action::Rollback { to } => Box::pin(rollback::rollback(ctx, to)).await,
        Action::PruneFailedUpgrade(revision) => Box::pin(revert::prune_failed_upgrade(ctx, revision)).await,
        Action::CleanHistory => Box::pin(history::clean_history(ctx)).await,
        Action::Blocked(BlockReason::OwnedByOther) => Err(Error::owned_by_another_resource(ctx.options.location())),
        Action::Blocked(BlockReason::Suspended) => Ok(Flow::Break(Outcome::Suspended)),
        Action::Blocked(BlockReason::Failed(failure)) => Ok(Flow::Break(Outcome::Failed(failure))),
        Action::Blocked(BlockReason::Locked { remaining }) => {
            let message = "another program, such as helm, is changing the release";
            Ok(Wait::at_most(remaining, WaitReason::ReleaseBusy, message).into())
        }
    }
}

/// `requested`, unless the cluster has changed in a way that the deployed revision's render would notice.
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
