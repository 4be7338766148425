//! Continues a pending install, upgrade or rollback, after a wait or a crash.

use super::step::{finish, records, run};
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::outcome::Flow;

pub async fn resume(ctx: &mut Context<'_>, revision: u32) -> Result<Flow, Error> {
    let operation = match records::load_pending(ctx, revision).await {
        Ok(operation) => operation,
        // The stored manifest can no longer be applied. Only a revision that has failed is rolled back or rendered again.
        Err(error @ (Error::Unserved { .. } | Error::Policy { .. } | Error::OverLimit(_))) => {
            let record = records::load_verified(ctx, revision).await?;
            let mut operation = records::new_operation(ctx, record, Vec::new()).await?;
            finish::fail(ctx, &mut operation, error).await?;
            return Ok(Flow::Continue(()));
        }
        Err(error) => return Err(error),
    };
    records::fail_earlier_pending(&mut ctx.storage).await?;
    run::run_steps(ctx, operation).await
}
