//! Upgrades a deployed release. If that fails, the next plan decides about a rollback.

use super::step::{keep, revision};
use crate::release::compare::{self, Hooks};
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::outcome::Flow;
use crate::release::plan::{self, NewRevision, RolloutSlot};

pub async fn upgrade(ctx: &mut Context<'_>, desired: &Desired, new: NewRevision) -> Result<Flow, Error> {
    revision::fail_unwanted_pending(ctx).await?;
    if let Some(wait) = revision::wait_for_turn(ctx) {
        return Ok(wait.into());
    }
    let candidate = revision::render(ctx, desired, new).await?;
    if let Some(latest) = &candidate.latest
        && compare::is_no_op_upgrade(latest, ctx.status.current(), &candidate.rendered.content)
    {
        return keep::keep_revision(ctx, desired, latest.clone(), candidate.rendered, Hooks::Stored).await;
    }

    // The slot is taken only now, because a release that the new chart does not change needs none.
    let watch_digest = ctx.options.watch.digest;
    let slot = if plan::is_rollout(&ctx.storage.history(), watch_digest) {
        ctx.shared.rollout.acquire(ctx.options.ownership.owner_id(), ctx.subscriber)
    } else {
        RolloutSlot::None
    };
    if let RolloutSlot::Queued { limit } = slot {
        return Ok(plan::wait_for_slot(limit).into());
    }

    let (operation, crds) = revision::prepare(ctx, desired, new, candidate).await?;
    if let Some(wait) = revision::create_prerequisites(ctx, &crds).await? {
        return Ok(wait.into());
    }
    if matches!(slot, RolloutSlot::Held) {
        ctx.status.hold_rollout_slot(watch_digest);
    }
    revision::start(ctx, operation).await
}
