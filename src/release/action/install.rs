//! Installs a release that has no deployed revision. A failed install is not rolled back: what it created stays.

use super::step::revision::Candidate;
use super::step::{preflight, records, revision, run};
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::outcome::Flow;
use crate::release::plan::{NewRevision, Trigger};
use crate::storage::{FailureCause, Step};

pub async fn install(ctx: &mut Context<'_>, desired: &Desired, new: NewRevision) -> Result<Flow, Error> {
    revision::fail_unwanted_pending(ctx, desired).await?;
    if let Some(wait) = revision::wait_for_turn(ctx, desired) {
        return Ok(wait.into());
    }
    let latest = records::load_latest(ctx).await?;
    let rendered = revision::render(ctx, desired, new, latest.as_ref()).await?.into_rendered();
    let candidate = Candidate { rendered, latest };
    let (operation, crds) = revision::prepare(ctx, desired, new, candidate).await?;
    if let Some(wait) = revision::create_prerequisites(ctx, &crds).await? {
        return Ok(wait.into());
    }
    revision::start(ctx, operation).await
}

/// Continues a failed install in the same record, so that its generated values stay and its finished hooks do not rerun.
pub async fn retry_install(ctx: &mut Context<'_>, revision: u32) -> Result<Flow, Error> {
    let mut operation = records::load_pending(ctx, revision).await?;
    match &mut operation.state.failure {
        Some(failure) if failure.cause == FailureCause::Rejected => preflight::dry_run(ctx, &operation).await?,
        Some(failure) if ctx.request.trigger == Trigger::ReconcileAt => failure.tries = 0,
        _ => {}
    }
    let step = if operation.progress.step == Step::PreHooks { Step::PreHooks } else { Step::Objects(0) };
    operation.progress.restart_at(step);
    records::write_pending(ctx, &mut operation).await?;
    run::run_steps(ctx, operation).await
}
