//! Checks that the chart still renders the deployed revision, and keeps that revision if so. This is also how a release
//! of Helm or the Go operator is adopted: with no new revision and no hook.

use super::step::keep;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::outcome::Flow;
use crate::release::{history, replay};

pub enum Comparison {
    Matches(Flow),
    /// Nothing was written. The next plan upgrades the release.
    Differs,
}

pub async fn compare_render(ctx: &mut Context<'_>, desired: &Desired, revision: u32) -> Result<Comparison, Error> {
    let Some(record) = ctx.storage.load_if_readable(revision).await? else { return Ok(Comparison::Differs) };
    match replay::compare(&ctx.renderer, desired, &record, ctx.status.current(), &mut ctx.events.redactor).await? {
        Some(same) => Ok(Comparison::Matches(keep::keep_revision(ctx, desired, record, same).await?)),
        None => Ok(Comparison::Differs),
    }
}

/// Whether the revision that has failed with the wanted inputs renders as it did, although the cluster has changed. A
/// retry is then no more likely to succeed. A chart that lists Pods would otherwise be retried for its own hook's Pod.
pub async fn failure_renders_the_same(ctx: &mut Context<'_>, desired: &Desired) -> Result<bool, Error> {
    let history = ctx.storage.history();
    let Some(failure) = history::last_failure(&history).filter(|failure| failure.inputs == desired.inputs) else {
        return Ok(false);
    };
    let Some(mut record) = ctx.storage.load_if_readable(failure.revision).await? else { return Ok(false) };
    let same = replay::compare(&ctx.renderer, desired, &record, ctx.status.current(), &mut ctx.events.redactor).await?;
    let (Some(same), Some(state)) = (same, &mut record.state) else { return Ok(false) };
    state.dependencies = same.rendered.dependencies;
    ctx.storage.store_state(&mut record).await?;
    Ok(true)
}
