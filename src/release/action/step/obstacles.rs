//! Removes what a release has put in its own way: a webhook that it no longer wants, or old records that fill a quota.

use std::time::Duration;

use super::prune::{Disposition, disposition};
use crate::cluster::ApiError;
use crate::json;
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::history;
use crate::release::objects::Deleted;
use crate::release::operation::PendingOperation;
use crate::release::outcome::{Wait, WaitReason};
use crate::release::ownership::DeletePolicy;

/// Admission learns of a deleted webhook, and of a quota's new usage, a moment after the deletion.
const ADMISSION_DELAY: Duration = Duration::from_secs(2);

/// Deletes one old record, if `error` says that a quota has no room for a Secret. `None` if that does not help.
pub async fn make_room(ctx: &mut Context<'_>, error: &Error) -> Result<Option<Wait>, Error> {
    let is_quota = error.request().is_some_and(|request| request.source.is_secret_quota());
    let Some(revision) = history::oldest_spare(&ctx.storage.history()).filter(|_| is_quota) else { return Ok(None) };
    ctx.storage.delete(revision).await?;
    let message = format!("the quota on Secrets is used up, so the record of revision {revision} was deleted");
    Ok(Some(Wait::at_most(ADMISSION_DELAY, WaitReason::Admission, message)))
}

/// Prunes a webhook early, if `error` comes from it and the operation would prune it in the end.
pub async fn prune_webhook(
    ctx: &Context<'_>,
    operation: &PendingOperation,
    error: &Error,
) -> Result<Option<Wait>, Error> {
    let Some(request) = error.request() else { return Ok(None) };
    let Some(configuration) = configuration_of(&request.source, operation.earlier.objects()) else { return Ok(None) };
    match disposition(operation, ctx.options.watch, &configuration.reference) {
        Disposition::Remove(policy) if !is_wanted(configuration, operation) => delete(ctx, configuration, policy).await,
        Disposition::Remove(_) | Disposition::Spare => Ok(None),
    }
}

/// Deletes a webhook ahead of its turn in an uninstall, if `error` comes from it. Its server may be gone already.
pub async fn uninstall_webhook(ctx: &Context<'_>, objects: &[Object], error: &ApiError) -> Result<Option<Wait>, Error> {
    match configuration_of(error, objects.iter()) {
        Some(configuration) if !configuration.document.keep => delete(ctx, configuration, DeletePolicy::Delete).await,
        _ => Ok(None),
    }
}

/// Whether `error` comes from the release's own webhook, and the operation removes that or may mend its server.
pub fn will_change_webhook(error: &ApiError, operation: &PendingOperation) -> bool {
    configuration_of(error, operation.earlier.objects())
        .is_some_and(|configuration| !error.is_rejected() || !is_wanted(configuration, operation))
}

fn is_wanted(configuration: &Object, operation: &PendingOperation) -> bool {
    operation.objects.iter().any(|object| object.id() == configuration.id())
}

fn configuration_of<'o>(error: &ApiError, mut objects: impl Iterator<Item = &'o Object>) -> Option<&'o Object> {
    let name = error.webhook()?;
    objects.find(|object| {
        object.reference.resource.group() == "admissionregistration.k8s.io"
            && json::items(&object.document.to_json()["webhooks"]).iter().any(|webhook| webhook["name"] == name)
    })
}

async fn delete(ctx: &Context<'_>, configuration: &Object, policy: DeletePolicy) -> Result<Option<Wait>, Error> {
    let reference = &configuration.reference;
    // Without the read, a cache that still has the object would make this look like progress for ever.
    let is_there = ctx.objects.get(reference).await?.is_some_and(|live| live.metadata.deletion_timestamp.is_none());
    if !is_there || ctx.objects.delete(reference, policy).await? == Deleted::No {
        return Ok(None);
    }
    let message = format!("{reference} blocked the release's own requests, so it was deleted first");
    Ok(Some(Wait::at_most(ADMISSION_DELAY, WaitReason::Admission, message)))
}
