//! Corrects the earlier records after a crash, or after `maxHistory` was lowered.

use super::step::records;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::outcome::Flow;

pub async fn clean_history(ctx: &mut Context<'_>) -> Result<Flow, Error> {
    records::apply_history_fixes(ctx).await?;
    Ok(Flow::Continue(()))
}
