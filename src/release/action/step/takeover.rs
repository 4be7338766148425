//! Deals with records that the status does not verify, because the resource is new, restored, or has lost its status.

use serde_json::json;

use super::{hooks, records};
use crate::cluster::{ApiContext, ObjectRef, Write};
use crate::manifest::Object;
use crate::release::context::Context;
use crate::release::desired::Desired;
use crate::release::error::Error;
use crate::release::history;
use crate::release::objects::{POLL_INTERVAL, try_all};
use crate::release::outcome::{Flow, Wait, WaitReason};
use crate::storage::{self, Operation, Record, RecordOwner, ReleaseStatus, RevisionMeta};

/// Makes a release ours that was restored into this namespace from another. Its records and objects still name that one.
/// `None` if the release is no such copy.
pub async fn claim_copy(
    ctx: &mut Context<'_>,
    desired: &Desired,
    history: &[RevisionMeta],
) -> Result<Option<Flow>, Error> {
    let ours = ctx.options.ownership.owner_id();
    let is_ours = history::owner(history) == Some(ours) && history::latest_if_never_managed(history).is_none();
    let Some(latest) = history.last().filter(|_| !is_ours) else { return Ok(None) };
    let Some(latest) = ctx.storage.load_if_readable(latest.revision).await? else { return Ok(None) };
    let source = latest.content().namespace.clone();
    let ObjectRef { resource, name, .. } = &ctx.options.ownership.owner;
    let original = storage::owner_id(resource.group(), &resource.kind, &source, name);
    let is_copy = !source.is_empty()
        && source != ctx.options.location().namespace
        && history::owner(history).is_none_or(|owner| owner == original || owner == ours);
    if !is_copy {
        return Ok(None);
    }
    records::check_may_take_over(ctx, history).await?;
    let live = history::live_revisions(history);
    // The latest record is written last, because it is what shows a copy after a crash.
    for meta in history {
        let Some(mut record) = ctx.storage.load_if_readable(meta.revision).await? else { continue };
        if live.contains(&meta.revision) {
            claim_objects(ctx, &record, &source).await?;
            // The digest of the inputs covers the namespace. A new digest would look like an edit, and rotate passwords.
            let operation = if record.is_install() { Operation::Install } else { Operation::Upgrade };
            let state = record.state.get_or_insert_default();
            state.operation = operation;
            desired.record_in(state);
        }
        record.content_mut().namespace.clone_from(&desired.location.namespace);
        ctx.storage.store(&mut record).await?;
    }
    Ok(Some(Flow::Continue(())))
}

/// Only the copies in our own namespace are claimed. Any other object is still the original release's.
async fn claim_objects(ctx: &mut Context<'_>, record: &Record, source: &str) -> Result<(), Error> {
    let mut objects = ctx.renderer.objects_of(record, &mut ctx.events.redactor).await?;
    for hook in record.hooks_that_ran() {
        objects.extend(hooks::possible_objects(ctx, hook).await?);
    }
    let namespace = &ctx.options.location().namespace;
    let copies: Vec<ObjectRef> = objects
        .into_iter()
        .filter(|Object { reference, .. }| reference.namespace == source || reference.namespace == *namespace)
        .map(|Object { reference, .. }| ObjectRef::new(reference.resource, namespace, &reference.name))
        .collect();
    try_all(&copies, |_, _| true, |copy| claim_object(ctx, copy, source)).await.into_result().map(drop)
}

async fn claim_object(ctx: &Context<'_>, copy: &ObjectRef, source: &str) -> Result<(), Error> {
    ctx.options.check_policy(copy)?;
    let Some(live) = ctx.objects.get(copy).await? else { return Ok(()) };
    let annotations = ctx.options.ownership.annotations_for_copy(&live.metadata, source);
    if !annotations.is_empty() {
        let patch =
            json!({"metadata": {"annotations": annotations, "resourceVersion": live.metadata.resource_version}});
        ctx.objects.api.patch(copy, &patch, Write::Real).await.object_context("update", copy)?;
    }
    Ok(())
}

/// Marks the deployed revision as failed if the garbage collector has taken its objects, as it does after somebody
/// removes the finalizer. The release is then installed again, with its hooks. `None` if it has objects left.
pub async fn fail_if_collected(ctx: &mut Context<'_>, history: &[RevisionMeta]) -> Result<Option<Flow>, Error> {
    let status = ctx.status.current();
    let Some(deployed) = history::deployed(history) else { return Ok(None) };
    if status.deployed_release().is_some() || status.manifest_digest(deployed.revision).is_some() {
        return Ok(None);
    }
    let Some(mut record) = ctx.storage.load_if_readable(deployed.revision).await? else { return Ok(None) };
    let mut objects = ctx.renderer.objects_of(&record, &mut ctx.events.redactor).await?;
    objects.retain(|object| {
        ctx.options.ownership.can_own(&object.reference)
            && ctx.options.check_policy(&object.reference).is_ok()
            && !object.document.keep
            && !object.deletes_itself()
    });
    let mut terminating = None;
    for Object { reference, .. } in &objects {
        match ctx.objects.get(reference).await? {
            Some(live) if live.metadata.deletion_timestamp.is_none() => return Ok(None),
            Some(_) => terminating = Some(reference),
            None => {}
        }
    }
    if let Some(object) = terminating {
        let message = format!("waiting for {object} of an earlier release to be deleted");
        return Ok(Some(Wait::at_most(POLL_INTERVAL, WaitReason::Deletion, message).into()));
    }
    if objects.is_empty() {
        return Ok(None);
    }
    record.info.status = ReleaseStatus::Failed;
    record.info.description = "Its objects were deleted".into();
    ctx.storage.store(&mut record).await?;
    Ok(Some(Flow::Continue(())))
}

/// Makes the status show a release of ours that is not being adopted now, as while it is suspended. That is its deployed
/// revision, and the objects that an uninstall must find even without a record. Nothing of the record is applied.
pub async fn describe_unverified(ctx: &mut Context<'_>, history: &[RevisionMeta]) -> Result<(), Error> {
    let ours = ctx.options.ownership.owner_id();
    let status = ctx.status.current();
    let deployed = history::deployed(history).map(|meta| meta.revision);
    let is_shown = deployed.is_none() || status.deployed_release().and_then(|release| release.revision) == deployed;
    let is_ours =
        history::owner(history) == Some(ours) && history.iter().any(|meta| meta.owner == RecordOwner::Label(ours));
    if !is_ours || (is_shown && status.location().is_some()) {
        return Ok(());
    }
    let mut external = Vec::new();
    let mut deployed_record = None;
    for revision in history::live_revisions(history) {
        let Some(record) = ctx.storage.load_if_readable(revision).await? else { continue };
        let objects = ctx.renderer.objects_of(&record, &mut ctx.events.redactor).await?;
        external.extend(ctx.options.ownership.external_objects(&objects));
        if deployed == Some(revision) {
            deployed_record = Some(record);
        }
    }
    ctx.status.add_external_objects(external);
    if let Some(record) = deployed_record {
        records::set_deployed(ctx, &record).await?;
    }
    Ok(())
}
