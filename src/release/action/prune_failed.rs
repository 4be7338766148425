//! Cleans up after a failed upgrade whose inputs the user has reverted.

use super::step::prune;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::outcome::Flow;

/// `revision` is the deployed one, which still holds the failure.
pub async fn prune_failed_upgrade(ctx: &mut Context<'_>, revision: u32) -> Result<Flow, Error> {
    prune::clear_failure(ctx, revision).await?;
    Ok(Flow::Continue(()))
}
