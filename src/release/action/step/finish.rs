//! Ends an operation, by storing its record as deployed or as failed.

use std::time::Duration;

use super::{prune, records};
use crate::cluster::ApiContext;
use crate::json;
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::operation::PendingOperation;
use crate::resource::ReleaseEvent;
use crate::storage::{Failure, MAX_FAILURE_MESSAGE, Operation, ReleaseStatus, Storage};

/// Prunes, stores the record as deployed, and then supersedes the earlier ones.
pub async fn succeed(ctx: &mut Context<'_>, mut operation: PendingOperation) -> Result<(), Error> {
    // A kind that the release has just defined can be watched only once discovery has it.
    let catalog = ctx.renderer.catalog();
    if operation.objects.iter().any(|Object { document, .. }| !catalog.serves(&document.api_version, &document.kind)) {
        ctx.objects.cluster.discovery.refresh(Duration::ZERO).await.context("read", "discovery")?;
    }
    operation.state.unpruned = prune::prune(ctx, &operation).await?;
    record_hook_runs(&ctx.storage, &mut operation).await;
    operation.complete_baseline();

    let PendingOperation { mut record, mut state, progress, .. } = operation;
    // A rollback keeps the failure, so that the next plan does not start the same upgrade as if it were new.
    if state.operation != Operation::Rollback {
        state.failure = None;
    }
    record.info.status = ReleaseStatus::Deployed;
    record.info.description = match state.operation {
        Operation::Install => "Install complete".into(),
        Operation::Rollback => progress.reason.clone(),
        Operation::Upgrade | Operation::Uninstall => "Upgrade complete".into(),
    };
    let why = match &state.failure {
        Some(failure) => format!("{}, after: {}", progress.reason, failure.message),
        None => progress.reason,
    };
    let operation = state.operation;
    record.state = Some(state);
    ctx.storage.store(&mut record).await?;

    records::set_deployed(ctx, &record).await?;
    let release = ctx.options.location();
    let chart = record.content().chart.info.clone();
    let started = progress.started;
    ctx.events
        .emit(ReleaseEvent::Deployed { operation, release, revision: record.revision(), chart, why: &why, started })
        .await;
    records::apply_history_fixes(ctx).await
}

/// Stores the failure on the record, and returns it. The next plan decides about a rollback, so a crash here loses
/// nothing. A transient error is returned instead: the record stays pending, and the operation is resumed.
pub async fn fail(ctx: &mut Context<'_>, pending: &mut PendingOperation, error: Error) -> Result<Failure, Error> {
    let Some(cause) = error.failure_cause() else { return Err(error) };
    let operation = pending.state.operation;
    let revision = pending.record.revision();
    let message = json::shorten(ctx.events.redactor.text(&error.to_string()), MAX_FAILURE_MESSAGE);
    let this_try = Failure {
        inputs: pending.state.inputs,
        operation,
        revision,
        cause,
        message: message.clone(),
        tries: 1,
        preexisting: pending.progress.preexisting.clone(),
        objects: Some(error.request().and_then(|request| request.object).into_iter().collect()),
    };
    let failure = this_try.after(pending.state.failure.take().map(|previous| *previous));
    pending.state.failure = Some(Box::new(failure.clone()));

    // The description is worded as Helm's is. A failed uninstall stays `uninstalling`.
    let (noun, status) = match operation {
        Operation::Install => ("Release", ReleaseStatus::Failed),
        Operation::Upgrade => ("Upgrade", ReleaseStatus::Failed),
        Operation::Rollback => ("Rollback", ReleaseStatus::Failed),
        Operation::Uninstall => ("Uninstall", pending.record.info.status),
    };
    pending.record.info.status = status;
    pending.record.info.description = format!("{noun} \"{}\" failed: {message}", ctx.options.location().name);
    record_hook_runs(&ctx.storage, pending).await;
    pending.complete_baseline();
    pending.sync_state();
    ctx.storage.store(&mut pending.record).await?;
    let started = pending.progress.started;
    ctx.events.emit(ReleaseEvent::OperationFailed { operation, revision, message: &message, started }).await;
    Ok(failure)
}

/// A record that only just fits in its Secret does without its hooks' times, because the operation must be able to end.
async fn record_hook_runs(storage: &Storage<'_>, operation: &mut PendingOperation) {
    if operation.progress.hooks.is_empty() {
        return;
    }
    let without = operation.record.clone();
    operation.record_hook_runs();
    let fits = storage.compress(&mut operation.record).await.is_ok();
    // To make a record fit, `compress` drops its generated values, which matter more.
    if !fits || operation.record.content().draws.len() < without.content().draws.len() {
        operation.record = without;
    }
}
