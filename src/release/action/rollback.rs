//! Returns to the deployed revision after a failed upgrade. Like `helm rollback`, it does so as a new revision.
//!
//! `plan::classify` decides when to roll back, and `step::prune` decides what a rollback leaves in place.

use super::step::{records, run};
use crate::digest::Digest;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::outcome::Flow;
use crate::storage::{Baseline, Operation, Progress, Record, RevisionState};

pub async fn rollback(ctx: &mut Context<'_>, to: u32) -> Result<Flow, Error> {
    let failed_revision = ctx.storage.history().last().map_or(to, |latest| latest.revision);
    let target = records::load_verified(ctx, to).await?;
    let failed = ctx.storage.load(failed_revision).await?;
    let record = rollback_record(&target, &failed, ctx.options.drift_config_digest);
    let objects = ctx.renderer.objects_of(&target, &mut ctx.events.redactor).await?;
    ctx.objects.track(&objects, ctx.options.tracking()).await;
    let mut operation = records::new_operation(ctx, record, objects).await?;
    records::write_pending(ctx, &mut operation).await?;
    run::run_steps(ctx, operation).await
}

/// The revision after `failed`. It has the content of `target`, and carries the failure on.
pub fn rollback_record(target: &Record, failed: &Record, drift_config_digest: Digest) -> Record {
    let failed_state = failed.state.clone().unwrap_or_default();
    let progress = Progress {
        preexisting: failed_state.progress.map(|progress| progress.preexisting).unwrap_or_default(),
        ..Progress::start(format!("Rollback to {}", target.revision()))
    };
    let state = RevisionState {
        operation: Operation::Rollback,
        salt: Digest::random(),
        rendered_as: Some(target.rendered_as()),
        baseline: Baseline::new(drift_config_digest),
        progress: Some(Box::new(progress)),
        failure: failed_state.failure,
        tests: None,
        ..target.state.clone().unwrap_or_default()
    };
    Record::new(target.content().for_revision(failed.revision() + 1), state, Some(failed))
}
