//! Deletes the objects that earlier revisions have and the new one lacks.

mod rules;

use std::collections::HashSet;

pub use rules::{Disposition, disposition, note_moved_crds, sort_for_deletion, unwanted_objects};

use super::records;
use crate::cluster::ObjectRef;
use crate::release::context::Context;
use crate::release::error::{Error, ErrorClass};
use crate::release::objects::try_all;
use crate::release::operation::PendingOperation;
use crate::resource::{ExternalObject, ReleaseEvent};

/// A role that lacks the right to delete a kind fails for each of its objects, and a release may have thousands.
const MAX_FAILURE_EVENTS: usize = 10;

/// What became of an unwanted object. Unless it is `Done`, it is left for a later prune.
enum Pruned {
    Done,
    Spared,
    Failed(String),
}

/// Returns the earlier revisions that still have objects of their own.
pub async fn prune(ctx: &mut Context<'_>, operation: &PendingOperation) -> Result<Vec<u32>, Error> {
    // This fails if the cluster cannot tell whether the kind of an object in the status still exists.
    ctx.renderer.resolve_stored(&ctx.status.current().external_documents()).await?;
    let hooks = ctx.renderer.hook_documents(operation.record.content()).await?.concat();
    let namespace = &ctx.options.location().namespace;
    let unwanted = unwanted_objects(
        operation,
        &hooks,
        ctx.status.current(),
        &ctx.renderer.catalog(),
        namespace,
        ctx.options.watch.helm_version,
    );
    let is_history_full = ctx.storage.history().len() > ctx.options.watch.max_history;
    let prune = |object| prune_object(ctx, operation, object, is_history_full);
    let tried = try_all(&unwanted, |a, b| a.resource.kind == b.resource.kind, prune).await;
    let failures = tried.done.iter().filter_map(|(_, pruned)| match pruned {
        Pruned::Failed(why) => Some(why.clone()),
        Pruned::Done | Pruned::Spared => None,
    });
    for why in failures.take(MAX_FAILURE_EVENTS).collect::<Vec<_>>() {
        ctx.events.emit(ReleaseEvent::PruneFailed(why)).await;
    }
    let left = tried.into_result()?.into_iter().filter(|(_, pruned)| !matches!(pruned, Pruned::Done));
    let left: Vec<&ObjectRef> = left.map(|(object, _)| object).collect();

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

async fn prune_object(
    ctx: &Context<'_>,
    operation: &PendingOperation,
    object: &ObjectRef,
    is_history_full: bool,
) -> Result<Pruned, Error> {
    let Disposition::Remove(policy) = disposition(operation, ctx.options.watch, object) else {
        // A spared object keeps its record beyond `maxHistory`, so it is worth a request to find that it was never created.
        let is_needless = is_history_full && records::is_absent(ctx, object).await;
        return Ok(if is_needless { Pruned::Done } else { Pruned::Spared });
    };
    match ctx.objects.delete(object, policy).await {
        Ok(_) => Ok(Pruned::Done),
        // The new revision works, so this is no failure. The next upgrade and the uninstall try again.
        Err(error) if error.class() == ErrorClass::NeedsClusterChange => Ok(Pruned::Failed(error.to_string())),
        Err(error) => Err(error),
    }
}
