//! Finds every object that a release may have created, whatever state the release is in.

use std::collections::HashSet;

use super::hooks;
use crate::manifest::{self, Object};
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::history;
use crate::release::objects::try_all;
use crate::storage::Record;

/// The objects that the status lists, and then those of every live revision, oldest first.
pub async fn owned_objects(ctx: &mut Context<'_>) -> Result<Vec<Object>, Error> {
    let history = ctx.storage.history();
    let mut objects = ctx.renderer.resolve_stored(&ctx.status.current().external_documents()).await?;
    if history.is_empty() {
        // The records are lost, but the status may still show the manifest.
        let shown = ctx.status.current().deployed_release().and_then(|release| release.manifest.as_deref());
        let documents = ctx.renderer.parse_lossy(shown.unwrap_or_default()).await?;
        objects.extend(ctx.renderer.resolve_stored(&documents).await?);
    }
    // A record that is marked as uninstalling no longer counts as deployed, so `live_revisions` misses its `unpruned`.
    let mut revisions: HashSet<u32> = history::live_revisions(&history).into_iter().collect();
    revisions.extend(history.iter().filter_map(|meta| meta.state.as_ref()).flat_map(|state| &state.unpruned));
    for meta in history.iter().filter(|meta| revisions.contains(&meta.revision)) {
        if let Some(record) = ctx.storage.load_if_readable(meta.revision).await? {
            objects.extend(ctx.renderer.objects_of(&record, &mut ctx.events.redactor).await?);
        }
    }
    // An object is kept if any live revision says so, because a failed upgrade may never have reached it.
    let kept: HashSet<_> = objects.iter().filter(|object| object.document.keep).map(Object::id).collect();
    for object in &mut objects {
        object.document.keep = kept.contains(&object.id());
    }
    Ok(manifest::deduplicate(objects))
}

/// Removes our ownerReference from every object and hook of the release.
pub async fn remove_owner_refs(ctx: &mut Context<'_>) -> Result<(), Error> {
    let objects = owned_objects(ctx).await?;
    remove_from_all(ctx, &objects).await?;
    for meta in ctx.storage.history() {
        if let Some(record) = ctx.storage.load_if_readable(meta.revision).await? {
            remove_hook_owner_refs(ctx, &record).await?;
        }
    }
    Ok(())
}

/// Removes our ownerReference from the objects that a revision's hooks have left.
pub async fn remove_hook_owner_refs(ctx: &Context<'_>, record: &Record) -> Result<(), Error> {
    let mut objects = Vec::new();
    for hook in record.hooks_that_ran() {
        objects.extend(hooks::possible_objects(ctx, hook).await?);
    }
    remove_from_all(ctx, &objects).await
}

async fn remove_from_all(ctx: &Context<'_>, objects: &[Object]) -> Result<(), Error> {
    try_all(objects, |_, _| true, |object| ctx.objects.remove_owner_ref(&object.reference))
        .await
        .into_result()
        .map(drop)
}
