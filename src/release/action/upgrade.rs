//! Upgrades a deployed release. If that fails, the next plan decides about a rollback.

use super::step::revision::Candidate;
use super::step::{keep, records, revision};
use crate::cluster::health::Health;
use crate::release::cache::worst_health;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::next_revision::NextContent;
use crate::release::outcome::Flow;
use crate::release::plan::{self, NewRevision, RolloutSlot};

pub async fn upgrade(ctx: &mut Context<'_>, desired: &Desired, new: NewRevision) -> Result<Flow, Error> {
    revision::fail_unwanted_pending(ctx).await?;
    if let Some(wait) = revision::wait_for_turn(ctx) {
        return Ok(wait.into());
    }
    let latest = records::load_latest(ctx).await?;
    let candidate = match (revision::render(ctx, desired, new, latest.as_ref()).await?, latest) {
        (NextContent::Unchanged(same), Some(latest)) => return keep::keep_revision(ctx, desired, latest, same).await,
        (content, latest) => Candidate { rendered: content.into_rendered(), latest },
    };

    // The slot is taken only now, because a release that the new chart does not change needs none.
    let watch_digest = ctx.options.watch.digest;
    let slot = if plan::is_rollout(&ctx.storage.history(), watch_digest) {
        ctx.shared.rollout.acquire(&ctx.options.ownership.owner, ctx.subscriber)
    } else {
        RolloutSlot::None
    };
    if let RolloutSlot::Queued { limit, holders } = &slot {
        return Ok(plan::wait_for_slot(*limit, holders).into());
    }

    let (operation, crds) = revision::prepare(ctx, desired, new, candidate).await?;
    if let Some(wait) = revision::create_prerequisites(ctx, &crds).await? {
        return Ok(wait.into());
    }
    // A release that is unhealthy already says nothing about the new chart, so its slot is freed after this reconcile.
    let health = worst_health(ctx.objects.cache, &ctx.drift.claims, operation.earlier.deployed_ids());
    if matches!(slot, RolloutSlot::Held) && health.health == Health::Healthy {
        ctx.status.hold_rollout_slot(watch_digest);
    }
    revision::start(ctx, operation).await
}
