//! Removes what a release has put in its own way: a webhook that it no longer wants, or old records that fill a quota.

use std::time::Duration;

use super::prune::{Disposition, disposition};
use super::records;
use crate::cluster::ApiError;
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
    if !error.request().is_some_and(|request| request.source.is_secret_quota()) {
        return Ok(None);
    }
    let history = ctx.storage.history();
    let revision = match history::oldest_spare(&history) {
        Some(spare) => spare,
        // While nothing deploys, every failed revision is live.
        None => {
            let live = records::load_live_revisions(ctx, history::next_revision(&history)).await?;
            let Some(&failed) = records::redundant_failures(ctx, &live, 1).await.first() else { return Ok(None) };
            failed
        }
    };
    records::delete(ctx, revision).await?;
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
    for configuration in configurations_of(&request.source, operation.earlier.objects()) {
        if let Disposition::Remove(policy) = disposition(operation, ctx.options.watch, &configuration.reference)
            && !is_wanted(configuration, operation)
            && let Some(wait) = delete(ctx, configuration, policy).await?
        {
            return Ok(Some(wait));
        }
    }
    Ok(None)
}

/// Deletes a webhook ahead of its turn in an uninstall, if `error` comes from it. Its server may be gone already.
pub async fn uninstall_webhook(ctx: &Context<'_>, objects: &[Object], error: &ApiError) -> Result<Option<Wait>, Error> {
    for configuration in configurations_of(error, objects.iter()) {
        if !configuration.document.keep
            && let Some(wait) = delete(ctx, configuration, DeletePolicy::Delete).await?
        {
            return Ok(Some(wait));
        }
    }
    Ok(None)
}

/// Whether `error` comes from the release's own webhook, and the operation removes that or may mend its server.
pub fn will_change_webhook(error: &ApiError, operation: &PendingOperation) -> bool {
    configurations_of(error, operation.earlier.objects())
        .into_iter()
        .any(|configuration| !error.is_rejected() || !is_wanted(configuration, operation))
}

fn is_wanted(configuration: &Object, operation: &PendingOperation) -> bool {
    operation.objects.by_id(configuration.id()).is_some()
}

/// The server names only the webhook, and several configurations may have one of that name.
fn configurations_of<'o>(error: &ApiError, objects: impl Iterator<Item = &'o Object>) -> Vec<&'o Object> {
    let Some(name) = error.webhook() else { return Vec::new() };
    let has_webhook = |object: &&Object| {
        let mut is_named = false;
        if object.reference.resource.group() == "admissionregistration.k8s.io" {
            object
                .document
                .raw()
                .at(&["webhooks"])
                .each_item(|webhook| is_named |= webhook.at(&["name"]).text() == name);
        }
        is_named
    };
    objects.filter(has_webhook).collect()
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
