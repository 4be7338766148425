//! Checks before the first write: who owns the objects that exist, and whether the server would accept the new ones.

mod dry_run_errors;

use super::obstacles;
use super::run::unchanged_fingerprint;
use crate::cluster::summary::Metadata;
use crate::cluster::{ApiContext, ApiError, ObjectRef, Write};
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::objects::{Objects, read_all};
use crate::release::operation::PendingOperation;
use crate::release::options::ReleaseOptions;
use crate::release::ownership::{ObjectRole, OwnedBy, Unowned};
use dry_run_errors::{Rejection, is_expected_dry_run_error};

/// Fails if an object that the deployed revision lacks exists and is somebody else's. Tells the operation which of those
/// objects are absent, and which it adopts.
pub async fn check_ownership(
    options: &ReleaseOptions<'_>,
    objects: &Objects<'_>,
    operation: &mut PendingOperation,
) -> Result<(), Error> {
    let new: Vec<&Object> = operation.objects.iter().filter(|object| !operation.is_deployed(object, options)).collect();
    let unknown: Vec<&Object> = new.into_iter().filter(|object| !operation.absent.contains(&object.id())).collect();
    let found = read_all(&unknown, |object| read_metadata(objects, &object.reference)).await?;
    for (object, metadata) in unknown.into_iter().zip(found) {
        let Some(metadata) = metadata else {
            operation.absent.insert(object.id());
            continue;
        };
        let is_in_unverified_record = operation.earlier.deployed_object(object.id()).is_some();
        let unowned = if is_in_unverified_record { unowned_outside(options, &metadata) } else { options.unowned() };
        objects.check_may_write(&object.reference, &metadata, unowned).await?;
        if !operation.earlier.contains(object.id()) {
            operation.progress.preexisting.insert(object.id());
        }
    }
    Ok(())
}

/// Fails if an object of a record that is about to be adopted is outside the release's namespace and somebody else's.
/// Inside that namespace there is nothing to protect: whoever could forge the record can write there already.
pub async fn check_adoption(
    options: &ReleaseOptions<'_>,
    objects: &Objects<'_>,
    adopted: &[Object],
) -> Result<(), Error> {
    for Object { reference, .. } in
        adopted.iter().filter(|object| object.reference.namespace != options.location().namespace)
    {
        if let Some(metadata) = read_metadata(objects, reference).await? {
            objects.check_may_write(reference, &metadata, unowned_outside(options, &metadata)).await?;
        }
    }
    Ok(())
}

/// For an object that an unverified record has outside the release's namespace, the chart label is proof enough.
fn unowned_outside(options: &ReleaseOptions, metadata: &Metadata) -> Unowned {
    if options.ownership.owned_by(metadata) == OwnedBy::ChartLabel { Unowned::Adopt } else { options.unowned() }
}

async fn read_metadata(objects: &Objects<'_>, object: &ObjectRef) -> Result<Option<Metadata>, Error> {
    Ok(objects.find(object).await?.map(|live| live.metadata))
}

/// Fails if the memory budget is too small to merge the largest object. That would otherwise show only after other
/// objects have been written, or at the first repair.
pub fn check_merges_fit(objects: &Objects<'_>, operation: &PendingOperation) -> Result<(), Error> {
    let Some(largest) = operation.objects.iter().max_by_key(|object| object.document.tree_size()) else {
        return Ok(());
    };
    let needed = operation.merge_input(largest).memory_to_merge(largest.document.tree_size());
    Ok(objects.api.memory().check_fits(needed).object_context("merge", &largest.reference)?)
}

/// Asks the server whether it would accept every object and hook. It changes nothing.
pub async fn dry_run(ctx: &Context<'_>, operation: &PendingOperation) -> Result<(), Error> {
    for object in operation.objects.iter().filter(|object| unchanged_fingerprint(ctx, operation, object).is_none()) {
        let options = operation.apply_options(object, ctx.options, Write::DryRun);
        if let Err(error) = ctx.objects.apply(&operation.merge_input(object), options).await {
            tolerate_if_expected(ctx, operation, object, error)?;
        }
    }
    let events = operation.state.operation.hook_events();
    for hook in operation.record.content().hooks.iter().filter(|hook| events.iter().any(|event| hook.runs_on(*event))) {
        for object in ctx.renderer.resolve_stored(&ctx.renderer.parse_lossy(&hook.manifest).await?).await? {
            let Err(error) = ctx.objects.create(&object, ObjectRole::Hook, Write::DryRun).await else { continue };
            // The object of the hook's last run may still exist, and be what fills a quota. The real run deletes it first.
            let has_leftover = error.is(409) || ctx.objects.get(&object.reference).await?.is_some();
            if !has_leftover {
                tolerate_if_expected(ctx, operation, &object, error)?;
            }
        }
    }
    Ok(())
}

fn tolerate_if_expected(
    ctx: &Context<'_>,
    operation: &PendingOperation,
    object: &Object,
    error: Error,
) -> Result<(), Error> {
    let is_kind_served = ctx.renderer.catalog().serves(&object.document.api_version, &object.document.kind);
    let is_expected = match error.request().map(|request| &request.source) {
        Some(ApiError::NotServed(_)) => !is_kind_served,
        // The real run may mend or remove the release's own webhook before it needs that.
        Some(source) if obstacles::will_change_webhook(source, operation) => true,
        Some(ApiError::Status(response)) => {
            is_expected_dry_run_error(&Rejection { object, response, is_kind_served }, operation)
        }
        _ => false,
    };
    if is_expected { Ok(()) } else { Err(error) }
}
