//! Checks that the chart still renders the deployed revision, and keeps that revision if so. This is also how a release
//! of Helm or the Go operator is adopted: with no new revision and no hook.

use super::step::keep;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::outcome::Flow;
use crate::release::replay;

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
