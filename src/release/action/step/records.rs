//! Loads and writes records together with the status, which must always hold the digest of a record that is applied.

use std::collections::HashSet;

use crate::cluster::object_cache::CachedObject;
use crate::cluster::{ApiContext, ObjectRef};
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::deployed;
use crate::release::error::Error;
use crate::release::history::{self, HistoryFix};
use crate::release::limits;
use crate::release::operation::{LiveRevisions, PendingOperation};
use crate::release::options::ReleaseOptions;
use crate::release::plan::Fallback;
use crate::resource::{Explanation, ReadyReason, ReleaseEvent, Snapshot, Status};
use crate::storage::{Consistency, Operation, Record, ReleaseStatus, RevisionMeta, Storage};

/// The release's revisions, oldest first. They are listed only if the cache is not current.
pub async fn refresh(ctx: &mut Context<'_>) -> Result<Vec<RevisionMeta>, Error> {
    Ok(ctx.storage.refresh(consistency_for(ctx.status.current(), ctx.status.resource.observed())).await?)
}

/// The operator has written no record for a new resource, so the server's cache is recent enough.
pub fn consistency_for(status: &Status, resource: &Snapshot) -> Consistency {
    if status.has_release() || resource.has_finalizer() { Consistency::MostRecent } else { Consistency::Any }
}

/// Fails if Helm or the Go operator made the release from another chart, or if the tenant may not read it.
pub async fn check_may_take_over(ctx: &mut Context<'_>, history: &[RevisionMeta]) -> Result<(), Error> {
    let Some(revision) = history::latest_if_never_managed(history) else { return Ok(()) };
    let release = ctx.options.location();
    if ctx.options.watch.service_account.is_some() && release.namespace != ctx.options.ownership.owner.namespace {
        let secret = release.secret(revision);
        ctx.objects.api.get(&secret).await.object_context("read", &secret)?;
    }
    check_same_chart(ctx.options, &ctx.storage.load(revision).await?)
}

pub fn check_same_chart(options: &ReleaseOptions, record: &Record) -> Result<(), Error> {
    let chart = record.content().chart.info.name.clone();
    if chart == options.watch.chart.name() {
        return Ok(());
    }
    Err(Error::ReleaseNameInUse {
        release: options.location().to_string(),
        used_by: format!("a release of the chart {chart}"),
    })
}

/// Loads a record in order to apply it. If it does not match its digest, the digest is removed from the status.
pub async fn load_verified(ctx: &mut Context<'_>, revision: u32) -> Result<Record, Error> {
    match ctx.storage.load_if_readable(revision).await? {
        Some(record) if ctx.status.current().is_verified(&record) => Ok(record),
        _ => {
            ctx.status.retain_revisions(|other| other != revision);
            let error = Error::DigestMismatch(revision);
            ctx.events.emit(ReleaseEvent::RecordNotTrusted(error.to_string())).await;
            Err(error)
        }
    }
}

/// Tells the redactor about the latest revision's Secrets, whose values a failed render may quote.
pub async fn register_latest_secrets(ctx: &mut Context<'_>) -> Result<(), Error> {
    if let Some(record) = load_latest(ctx).await? {
        ctx.renderer.served_objects_of(&record, &mut ctx.events.redactor).await?;
    }
    Ok(())
}

/// The latest record, if there is one and it is readable.
pub async fn load_latest(ctx: &mut Context<'_>) -> Result<Option<Record>, Error> {
    match ctx.storage.history().last() {
        Some(latest) => Ok(ctx.storage.load_if_readable(latest.revision).await?),
        None => Ok(None),
    }
}

/// Loads the live revisions other than `current`, with their objects.
pub async fn load_live_revisions(ctx: &mut Context<'_>, current: u32) -> Result<LiveRevisions, Error> {
    let history = ctx.storage.history();
    let deployed = history::deployed(&history).map(|meta| meta.revision);
    let mut live = LiveRevisions::default();
    for revision in history::live_revisions(&history).into_iter().filter(|revision| *revision != current) {
        let Some(record) = ctx.storage.load_if_readable(revision).await? else { continue };
        if deployed == Some(revision) {
            let verified_state = if ctx.status.current().is_verified(&record) { record.state.as_ref() } else { None };
            live.set_deployed(revision, verified_state.map(|state| ctx.drift.baseline(state).clone()));
        }
        live.revisions.push((revision, ctx.renderer.objects_of(&record, &mut ctx.events.redactor).await?.into()));
    }
    Ok(live)
}

/// Loads the operation that a pending or failed record holds.
pub async fn load_pending(ctx: &mut Context<'_>, revision: u32) -> Result<PendingOperation, Error> {
    let record = load_verified(ctx, revision).await?;
    let redactor = &mut ctx.events.redactor;
    let objects = match record.state.as_ref().map(|state| state.operation) {
        // A rollback applies what it can, even if a kind of the old manifest is no longer served.
        Some(Operation::Rollback) => ctx.renderer.objects_of(&record, redactor).await?,
        _ => ctx.renderer.reuse(&record, revision, redactor).await?.objects,
    };
    // An earlier version of the operator may have begun a revision that can never be recorded.
    limits::check_object_count(&objects)?;
    ctx.objects.track(&objects, ctx.options.tracking()).await;
    new_operation(ctx, record, objects).await
}

/// The operation that applies `record`, with what it must know of the other revisions.
pub async fn new_operation(
    ctx: &mut Context<'_>,
    record: Record,
    objects: Vec<Object>,
) -> Result<PendingOperation, Error> {
    let earlier = load_live_revisions(ctx, record.revision()).await?;
    // The status still shows a deployed release when its records are lost.
    let is_first_install =
        earlier.fallback() == Fallback::NothingDeployed && ctx.status.current().deployed_release().is_none();
    Ok(PendingOperation { is_first_install, ..PendingOperation::new(record, objects, earlier) })
}

/// Stores the record as pending, after the status has its digest and says that the operation has begun.
pub async fn write_pending(ctx: &mut Context<'_>, operation: &mut PendingOperation) -> Result<(), Error> {
    let PendingOperation { record, state, progress, .. } = operation;
    // The descriptions are Helm's own.
    let (status, reason, description) = match state.operation {
        Operation::Install => (ReleaseStatus::PendingInstall, ReadyReason::Installing, "Initial install underway"),
        Operation::Upgrade => (ReleaseStatus::PendingUpgrade, ReadyReason::Upgrading, "Preparing upgrade"),
        Operation::Rollback => (ReleaseStatus::PendingRollback, ReadyReason::RollingBack, progress.reason.as_str()),
        Operation::Uninstall => (ReleaseStatus::Uninstalling, ReadyReason::Uninstalling, "Deletion in progress"),
    };
    record.info.status = status;
    record.info.description = description.into();
    let mut message = format!("{} of revision {}: {}", state.operation.as_str(), record.revision(), progress.reason);
    if let Some(failure) = &state.failure {
        message += &format!(", after: {}", failure.message);
    }
    ctx.status.begin_operation(Explanation { reason, message });

    operation.sync_state();
    ctx.status.checkpoint(&operation.record, ctx.options.ownership.external_objects(&operation.objects)).await?;
    ctx.storage.store(&mut operation.record).await?;
    if operation.state.operation != Operation::Uninstall {
        fail_earlier_pending(&mut ctx.storage).await?;
        delete_redundant_failures(ctx, &operation.earlier).await?;
    }
    Ok(())
}

/// Keeps the history short while nothing deploys. Otherwise that is done when an operation succeeds.
async fn delete_redundant_failures(ctx: &mut Context<'_>, earlier: &LiveRevisions) -> Result<(), Error> {
    for revision in redundant_failures(ctx, earlier, ctx.options.watch.max_history).await {
        delete(ctx, revision).await?;
    }
    // Besides the deployed revision and one that is being rolled back, a further one has failed.
    if earlier.revisions.len() > 2 {
        apply_history_fixes(ctx).await?;
    }
    Ok(())
}

/// Like `history::redundant_failures`, but an object that was never created does not keep its revision. If each try has
/// an object of a new name, that is all that stops the records from piling up.
pub async fn redundant_failures(ctx: &Context<'_>, live: &LiveRevisions, max_history: usize) -> Vec<u32> {
    let history = ctx.storage.history();
    let mut ids = live.ids();
    let redundant = history::redundant_failures(&history, &ids, max_history);
    if history.len() - redundant.len() <= max_history {
        return redundant;
    }
    let doubtful = history::unapplied_of_earlier_failures(&history, &ids);
    let mut asked = HashSet::new();
    let mut absent = HashSet::new();
    for object in live.objects().filter(|object| doubtful.contains(&object.id())) {
        if asked.insert(object.id()) && is_absent(ctx, &object.reference).await {
            absent.insert(object.id());
        }
    }
    for (_, ids) in &mut ids {
        ids.retain(|id| !absent.contains(id));
    }
    history::redundant_failures(&history, &ids, max_history)
}

/// Whether the server says that the object does not exist. Any other answer keeps the object's record.
pub async fn is_absent(ctx: &Context<'_>, object: &ObjectRef) -> bool {
    let is_cached = matches!(ctx.objects.cache.current(object.id).object, CachedObject::Present(_));
    !is_cached && ctx.options.check_policy(object).is_ok() && matches!(ctx.objects.get(object).await, Ok(None))
}

/// Deletes a record, and its digest in the status.
pub async fn delete(ctx: &mut Context<'_>, revision: u32) -> Result<(), Error> {
    ctx.storage.delete(revision).await?;
    ctx.status.retain_revisions(|other| other != revision);
    Ok(())
}

/// Stores how far the operation has come, if that has changed.
pub async fn save_progress(storage: &mut Storage<'_>, operation: &mut PendingOperation) -> Result<(), Error> {
    if operation.sync_state() {
        storage.store_state(&mut operation.record).await?;
    }
    Ok(())
}

/// Shows the record in the status as the deployed revision. The redactor must know the record's Secrets.
pub async fn set_deployed(ctx: &mut Context<'_>, record: &Record) -> Result<(), Error> {
    ctx.renderer.register_looked_up(record, &mut ctx.events.redactor).await?;
    ctx.status.set_deployed(deployed::describe(ctx.options, record, &ctx.events.redactor));
    Ok(())
}

/// Marks revisions before the latest that were left pending as failed.
pub async fn fail_earlier_pending(storage: &mut Storage<'_>) -> Result<(), Error> {
    for fix in history::history_fixes(&storage.history(), usize::MAX) {
        if let HistoryFix::MarkFailed(revision) = fix {
            storage.set_status(revision, ReleaseStatus::Failed).await?;
        }
    }
    Ok(())
}

/// Supersedes, fails and deletes earlier records as needed, and drops the digests that are no longer needed.
pub async fn apply_history_fixes(ctx: &mut Context<'_>) -> Result<(), Error> {
    for fix in history::history_fixes(&ctx.storage.history(), ctx.options.watch.max_history) {
        match fix {
            HistoryFix::Supersede(revision) => ctx.storage.set_status(revision, ReleaseStatus::Superseded).await?,
            HistoryFix::MarkFailed(revision) => ctx.storage.set_status(revision, ReleaseStatus::Failed).await?,
            HistoryFix::Delete(revision) => ctx.storage.delete(revision).await?,
        }
    }
    let needed = history::needed_revisions(&ctx.storage.history());
    ctx.status.retain_revisions(|revision| needed.contains(&revision));
    Ok(())
}
