//! Leaves a release in place when its custom resource is deleted with the annotation `orphan`.

use super::step::owned;
use crate::cluster::ApiContext;
use crate::release::context::Context;
use crate::release::error::{Error, ErrorClass};
use crate::release::outcome::Outcome;
use crate::resource::{CustomResource, ReleaseEvent};
use crate::storage::RevisionMeta;

pub async fn orphan_release(ctx: &mut Context<'_>, history: &[RevisionMeta]) -> Result<Outcome, Error> {
    // If the records of a deployed release are gone, there may be objects that the operator does not know of.
    let knows_every_object = !history.is_empty() || ctx.status.current().deployed_release().is_none();
    match owned::remove_owner_refs(ctx).await {
        Ok(()) if knows_every_object => {}
        Err(error) if error.class() != ErrorClass::NeedsClusterChange => return Err(error),
        Ok(()) | Err(_) => orphan_through_garbage_collector(&mut ctx.status.resource).await?,
    }
    for meta in history {
        ctx.storage.remove_owner(meta.revision).await?;
    }
    ctx.events.emit(ReleaseEvent::Orphaned { release: ctx.options.location() }).await;
    Ok(Outcome::Uninstalled)
}

/// Removes the ownerReferences before the resource is deleted, because a foreground deletion does not wait for the
/// operator. Drift correction does this for a deployed release, so this is for one in any other state.
pub async fn prepare_to_orphan(ctx: &mut Context<'_>) -> Result<(), Error> {
    owned::remove_owner_refs(ctx).await
}

async fn orphan_through_garbage_collector(resource: &mut CustomResource) -> Result<(), Error> {
    resource.orphan_dependents().await.object_context("orphan the objects of", resource.reference())?;
    Ok(resource.reload().await.object_context("read", resource.reference())?)
}
