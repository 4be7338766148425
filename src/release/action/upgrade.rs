//! Upgrades a deployed release. If that fails, the next plan decides about a rollback.

use super::step::revision::Candidate;
use super::step::{keep, records, revision};
use crate::cluster::health::Health;
use crate::release::cache::worst_health;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::history;
use crate::release::next_revision::NextContent;
use crate::release::outcome::Flow;
use crate::release::plan::{self, NewRevision, RolloutSlot};
use crate::resource::{ConditionType, ReadyReason};
use crate::storage::TestState;
use crate::watches::TestPolicy;

pub async fn upgrade(ctx: &mut Context<'_>, desired: &Desired, new: NewRevision) -> Result<Flow, Error> {
    match try_upgrade(ctx, desired, new).await {
        Err(error) if !error.class().is_transient() && is_automatic_move(ctx, desired) => refuse_in_turn(ctx, error),
        result => result,
    }
}

fn is_automatic_move(ctx: &Context<'_>, desired: &Desired) -> bool {
    let history = ctx.storage.history();
    let deployed = history::deployed(&history).and_then(|meta| meta.state.as_ref()?.chart.as_deref());
    revision::is_rollout(ctx, desired)
        && deployed.zip(desired.chart.id()).is_some_and(|(deployed, wanted)| deployed != wanted)
}

/// A new version can be refused before anything is written, as when it does not render. That takes a slot too, or one
/// push to the repository would make every release of the kind unready.
fn refuse_in_turn(ctx: &mut Context<'_>, error: Error) -> Result<Flow, Error> {
    let ready = ctx.status.current().condition(ConditionType::Ready);
    let was_sound =
        ready.is_some_and(|ready| ready.is_true() || ready.reason == ReadyReason::ChartUnavailable.as_str());
    match ctx.shared.rollout.acquire(&ctx.options.ownership.owner, ctx.subscriber) {
        RolloutSlot::Queued { limit, holders } => return Ok(plan::wait_for_slot(limit, &holders).into()),
        RolloutSlot::Held if was_sound => {
            ctx.status.hold_rollout_slot(ctx.options.watch.digest);
        }
        RolloutSlot::Held | RolloutSlot::None => {}
    }
    Err(error)
}

async fn try_upgrade(ctx: &mut Context<'_>, desired: &Desired, new: NewRevision) -> Result<Flow, Error> {
    revision::fail_unwanted_pending(ctx, desired).await?;
    if let Some(wait) = revision::wait_for_turn(ctx, desired) {
        return Ok(wait.into());
    }
    let latest = records::load_latest(ctx).await?;
    let candidate = match (revision::render(ctx, desired, new, latest.as_ref()).await?, latest) {
        (NextContent::Unchanged(same), Some(latest)) => return keep::keep_revision(ctx, desired, latest, same).await,
        (content, latest) => Candidate { rendered: content.into_rendered(), latest },
    };

    // The slot is taken only now, because a release that the new chart does not change needs none.
    let slot = if revision::is_rollout(ctx, desired) {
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
    if matches!(slot, RolloutSlot::Held) && health.health == Health::Healthy && !has_failed_required_tests(ctx) {
        ctx.status.hold_rollout_slot(ctx.options.watch.digest);
    }
    revision::start(ctx, operation).await
}

fn has_failed_required_tests(ctx: &Context<'_>) -> bool {
    let history = ctx.storage.history();
    let last_run = history::last_test_run(&history);
    ctx.options.watch.tests == TestPolicy::Require
        && last_run.is_some_and(|run| matches!(run.state, TestState::Failed(_)))
}
