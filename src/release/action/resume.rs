//! Continues a pending install, upgrade or rollback, after a wait or a crash.

use super::step::{records, run};
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::outcome::Flow;

pub async fn resume(ctx: &mut Context<'_>, revision: u32) -> Result<Flow, Error> {
    let operation = records::load_pending(ctx, revision).await?;
    records::fail_earlier_pending(&mut ctx.storage).await?;
    run::run_steps(ctx, operation).await
}
