//! Finds every object that a release may have created, whatever state the release is in.

use crate::manifest::{self, Document, Object};
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::history;
use crate::storage::{Record, is_test_only};

/// The objects that the status lists, and then those of every live revision, oldest first.
pub async fn owned_objects(ctx: &mut Context<'_>) -> Result<Vec<Object>, Error> {
    let history = ctx.storage.history();
    let external = ctx.status.current().external_objects(&ctx.renderer.catalog());
    let mut objects: Vec<Object> =
        external.into_iter().map(|reference| Object { reference, document: Document::default() }).collect();
    if history.is_empty() {
        // The records are lost, but the status may still show the manifest.
        let shown = ctx.status.current().deployed_release().and_then(|release| release.manifest.as_deref());
        objects.extend(ctx.renderer.resolve_stored(&manifest::parse_lossy(shown.unwrap_or_default())).await?);
    }
    // A record that is marked as uninstalling no longer counts as deployed, so `live_revisions` misses its `unpruned`.
    let mut revisions = history::live_revisions(&history);
    revisions.extend(history.iter().filter_map(|meta| meta.state.as_ref()).flat_map(|state| &state.unpruned));
    for meta in history.iter().filter(|meta| revisions.contains(&meta.revision)) {
        if let Some(record) = ctx.storage.load_if_readable(meta.revision).await? {
            objects.extend(ctx.renderer.objects_of(&record, &mut ctx.events.redactor).await?);
        }
    }
    // An object is kept if any live revision says so, because a failed upgrade may never have reached it.
    let kept: Vec<_> = objects.iter().filter(|object| object.document.keep).map(Object::id).collect();
    for object in &mut objects {
        object.document.keep = kept.contains(&object.id());
    }
    Ok(manifest::deduplicate(objects))
}

/// Removes our ownerReference from every object and hook of the release.
pub async fn remove_owner_refs(ctx: &mut Context<'_>) -> Result<(), Error> {
    for object in owned_objects(ctx).await? {
        ctx.objects.remove_owner_ref(&object.reference).await?;
    }
    for meta in ctx.storage.history() {
        if let Some(record) = ctx.storage.load_if_readable(meta.revision).await? {
            remove_hook_owner_refs(ctx, &record).await?;
        }
    }
    Ok(())
}

/// Removes our ownerReference from the objects that a revision's hooks have left.
pub async fn remove_hook_owner_refs(ctx: &Context<'_>, record: &Record) -> Result<(), Error> {
    let hooks = record.content().hooks.iter().filter(|hook| !is_test_only(&hook.events));
    let documents: Vec<_> = hooks.flat_map(|hook| manifest::parse_lossy(&hook.manifest)).collect();
    for object in ctx.renderer.resolve_stored(&documents).await? {
        ctx.objects.remove_owner_ref(&object.reference).await?;
    }
    Ok(())
}
