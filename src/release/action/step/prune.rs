//! Deletes the objects that earlier revisions have and the new one lacks.

mod rules;

use std::collections::HashSet;

pub use rules::{Disposition, disposition, sort_for_deletion, unwanted_objects};

use super::records;
use crate::cluster::ObjectRef;
use crate::release::context::Context;
use crate::release::error::{Error, ErrorClass};
use crate::release::objects::try_all;
use crate::release::operation::PendingOperation;
use crate::resource::{ExternalObject, ReleaseEvent};

/// Returns the earlier revisions that still have objects of their own.
pub async fn prune(ctx: &mut Context<'_>, operation: &PendingOperation) -> Result<Vec<u32>, Error> {
    // This fails if the cluster cannot tell whether the kind of an object in the status still exists.
    ctx.renderer.resolve_stored(&ctx.status.current().external_documents()).await?;
    let unwanted =
        unwanted_objects(operation, ctx.status.current(), &ctx.renderer.catalog(), &ctx.options.location().namespace);
    let is_history_full = ctx.storage.history().len() > ctx.options.watch.max_history;
    let prune = |object| prune_object(ctx, operation, object, is_history_full);
    let tried = try_all(&unwanted, |a, b| a.resource.kind == b.resource.kind, prune).await;
    let left: Vec<&ObjectRef> = tried.into_result()?.into_iter().filter_map(|(_, left)| left).collect();

    let mut still_external: HashSet<ExternalObject> = left.iter().copied().map(ExternalObject::from).collect();
    still_external.extend(ctx.options.ownership.external_objects(&operation.objects));
    ctx.status.retain_external_objects(|object| still_external.contains(object));
    Ok(rules::revisions_holding(&operation.earlier, left.iter().map(|object| object.id).collect()))
}

/// Prunes what the rollback of a failed upgrade spared, and clears that failure from the deployed revision.
pub async fn clear_failure(ctx: &mut Context<'_>, revision: u32) -> Result<(), Error> {
    let record = records::load_verified(ctx, revision).await?;
    let objects = ctx.renderer.objects_of(&record, &mut ctx.events.redactor).await?;
    let mut operation = PendingOperation::new(record, objects, records::load_live_revisions(ctx, revision).await?);
    operation.drop_failure();
    operation.state.unpruned = prune(ctx, &operation).await?;
    operation.record.state = Some(operation.state);
    ctx.storage.store_state(&mut operation.record).await?;
    records::apply_history_fixes(ctx).await
}

/// Returns the object if it is left for a later prune.
async fn prune_object<'o>(
    ctx: &Context<'_>,
    operation: &PendingOperation,
    object: &'o ObjectRef,
    is_history_full: bool,
) -> Result<Option<&'o ObjectRef>, Error> {
    let Disposition::Remove(policy) = disposition(operation, ctx.options.watch, object) else {
        // A spared object keeps its record beyond `maxHistory`, so it is worth a request to find that it was never created.
        let is_needless = is_history_full && records::is_absent(ctx, object).await;
        return Ok((!is_needless).then_some(object));
    };
    match ctx.objects.delete(object, policy).await {
        Ok(_) => Ok(None),
        // The new revision works, so this is no failure. The next upgrade and the uninstall try again.
        Err(error) if error.class() == ErrorClass::NeedsClusterChange => {
            ctx.events.emit(ReleaseEvent::PruneFailed(error.to_string())).await;
            Ok(Some(object))
        }
        Err(error) => Err(error),
    }
}
