//! Finds drift in the deployed revision's objects, repairs it, and assesses their health.
//!
//! The plan has no action for this. The controller runs it after the plan, and also when the resource's inputs are
//! invalid, because what is deployed must still be looked after.

mod findings;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use super::step::{owned, records, takeover};
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::{ApiContext, Catalog, ObjectId, ObjectRef, Write};
use crate::json;
use crate::manifest::Object;
use crate::release::cache::{changed_objects, track_baseline, worst_health};
use crate::release::claims::{self, Claims};
use crate::release::context::Context;
use crate::release::error::Error;
use crate::release::indexed::IndexedObjects;
use crate::release::lookup::Lookups;
use crate::release::objects::{Applied, Change, LiveObject, Strategy, retry_on_conflict, try_all};
use crate::release::options::ReleaseOptions;
use crate::release::outcome::DriftReport;
use crate::release::ownership::{ObjectRole, Unowned};
use crate::release::patch::{MergeInput, ObjectBuilder};
use crate::release::plan::Trigger;
use crate::release::repair_backoff::RepairBackoff;
use crate::release::{deployed, history};
use crate::resource::ReleaseEvent;
use crate::storage::{Baseline, Expected, Record, RecordOwner, RevisionMeta, RevisionState};
use crate::watches::TestPolicy;
use findings::{Finding, Tally};

/// What to do about an object that is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnMissing {
    Recreate,
    /// The server has rejected the wanted upgrade, and the user may have deleted the object to let that by. Drift
    /// correction then ends with `Error::UpgradeMayBeUnblocked`.
    RetryUpgrade,
}

/// One round of checks.
#[derive(Clone, Copy)]
struct Check<'a> {
    /// All objects of the deployed revision.
    objects: &'a IndexedObjects,
    before: &'a Baseline,
    on_missing: OnMissing,
}

/// `None` if there is no deployed revision that the operator wrote, or an operation is in progress.
pub async fn correct_drift(ctx: &mut Context<'_>, on_missing: OnMissing) -> Result<Option<DriftReport>, Error> {
    let history = records::refresh(ctx).await?;
    let Some((revision, state)) = revision_to_check(ctx, &history) else {
        Box::pin(takeover::describe_unverified(ctx, &history)).await?;
        return Ok(None);
    };
    let resource = &mut ctx.status.resource;
    resource.add_finalizer().await.object_context("add the finalizer to", resource.reference())?;
    track_baseline(ctx.objects.cache, &state.baseline, &ctx.renderer.catalog(), ctx.options.tracking());
    ctx.objects.cache.started().await;

    let mut report = DriftReport { revision, inputs: state.inputs, ..DriftReport::default() };
    let mut baseline = ctx.drift.baseline(&state).clone();
    let changed = changed_and_due(ctx, &baseline, &mut report);
    let checks_all = checks_every_object(ctx.options, &baseline, ctx.request.trigger);
    let is_described = deployed::is_described(ctx.options, ctx.status.current(), revision, &state);
    if checks_all || !changed.is_empty() || !is_described || health_needs_manifest(ctx, &baseline) {
        let record = records::load_verified(ctx, revision).await?;
        let objects = IndexedObjects::from(ctx.renderer.served_objects_of(&record, &mut ctx.events.redactor).await?);
        if !is_described {
            records::set_deployed(ctx, &record).await?;
        }
        let to_check: Vec<&Object> =
            objects.iter().filter(|object| checks_all || changed.contains(&object.id())).collect();
        let check = Check { objects: &objects, before: &baseline, on_missing };
        baseline = Box::pin(correct_objects(ctx, record, check, &to_check, &mut report)).await?;
        Box::pin(ctx.drift.claims.check(&ctx.objects, &objects.iter().collect::<Vec<_>>())).await?;
    }

    let own: HashSet<ObjectId> = baseline.ids().collect();
    // Only the cache may see how a test ends, if its Pod is deleted at once.
    if state.running_hooks().is_none() || ctx.options.watch.tests == TestPolicy::Skip {
        ctx.objects.cache.retain(|id| own.contains(&id));
    }
    ctx.drift.claims.retain(|id| own.contains(&id));
    report.health = health(ctx, &baseline, &report.drift);
    Ok(Some(report))
}

/// Whether the manifest is needed to name an unbound claim, or to mask the Secrets that another controller may quote.
fn health_needs_manifest(ctx: &Context<'_>, baseline: &Baseline) -> bool {
    let claims: Vec<ObjectId> = baseline.ids_of_kind(claims::KIND).collect();
    let quotes_a_condition = || health(ctx, baseline, &[]).message().matches(": ").count() > 1;
    !ctx.drift.claims.unchecked(ctx.objects.cache, &claims, baseline.ids()).is_empty()
        || (baseline.ids_of_kind("Secret").next().is_some() && quotes_a_condition())
}

/// Whether objects that still match the baseline are checked too.
pub fn checks_every_object(options: &ReleaseOptions, baseline: &Baseline, trigger: Trigger) -> bool {
    baseline.drift_config_digest != options.drift_config_digest || trigger == Trigger::ReconcileAt
}

fn revision_to_check(ctx: &Context<'_>, history: &[RevisionMeta]) -> Option<(u32, Arc<RevisionState>)> {
    let deployed = history::deployed(history)?;
    let is_ours = deployed.owner == RecordOwner::Label(ctx.options.ownership.owner_id())
        && ctx.status.current().manifest_digest(deployed.revision).is_some();
    if !is_ours || history.last()?.status.is_in_progress() {
        return None;
    }
    Some((deployed.revision, deployed.state.clone()?))
}

/// The objects whose fingerprints have changed. Those whose repair is backing off go into the report instead.
fn changed_and_due(ctx: &mut Context<'_>, baseline: &Baseline, report: &mut DriftReport) -> HashSet<ObjectId> {
    let now = Instant::now();
    if ctx.request.trigger == Trigger::ReconcileAt {
        ctx.drift.backoff = RepairBackoff::default();
        ctx.drift.claims = Claims::default();
    }
    ctx.drift.backoff.expire(now);
    let mut changed = changed_objects(ctx.objects.cache, baseline);
    if ctx.request.lookups == Lookups::Repeat && ctx.options.repairs_drift() {
        changed.extend(&baseline.pruned);
    }
    for id in baseline.ids() {
        if let Some(repair) = ctx.drift.backoff.active(id, now)
            && changed.remove(&id)
        {
            findings::report_backoff(report, repair);
        }
    }
    changed
}

/// Checks and repairs `to_check`, which are some of the record's objects. Returns the new baseline.
async fn correct_objects(
    ctx: &mut Context<'_>,
    mut record: Record,
    check: Check<'_>,
    to_check: &[&Object],
    report: &mut DriftReport,
) -> Result<Baseline, Error> {
    ctx.objects.track(check.objects, ctx.options.tracking()).await;
    let mut tally = Tally::new(check.before, check.objects, ctx.options.drift_config_digest, report);
    let catalog = ctx.renderer.catalog();
    tally.keep_unserved_kinds(
        |api_version, kind| why_unserved(&catalog, api_version, kind),
        &mut ctx.drift.backoff,
        Instant::now(),
    );
    // `orphan` is part of the drift configuration, and hooks' objects are not in the baseline.
    if tally.has_new_config() && ctx.options.settings.orphan {
        owned::remove_hook_owner_refs(ctx, &record).await?;
    }

    let tried =
        try_all(to_check, |a, b| a.document.kind == b.document.kind, |object| check_object(ctx, object, check)).await;
    for (object, finding) in tried.done {
        if object.deletes_itself() {
            tally.add_job(object.id(), &finding, ctx.objects.cache.last_seen(object.id()).object.completion());
        }
        tally.add(&object.reference, finding, &mut ctx.drift.backoff, Instant::now());
    }
    let Tally { baseline, is_worth_storing, repairs, .. } = tally;
    if !repairs.is_empty() {
        ctx.events.emit(ReleaseEvent::DriftRepaired(&repairs)).await;
    }
    // What was repaired is reported even so. The old baseline stays, so the next try checks the others again.
    if let Some(error) = tried.error {
        return Err(error);
    }
    let Some(state) = record.state.as_mut() else { return Ok(baseline) };
    let has_changed = state.baseline != baseline;
    // The baseline stays in memory unless it is stored, and also if storing it fails.
    ctx.drift.unsaved_baseline = has_changed.then(|| Box::new((state.salt, baseline.clone())));
    if has_changed && is_worth_storing {
        state.baseline = baseline.clone();
        ctx.storage.store_state(&mut record).await?;
        ctx.drift.unsaved_baseline = None;
    }
    Ok(baseline)
}

fn why_unserved(catalog: &Catalog, api_version: &str, kind: &str) -> Option<Error> {
    match catalog.find_stored(api_version, kind) {
        Ok(Some(_)) => None,
        Ok(None) => Some(Error::Unserved { api_version: api_version.into(), kind: kind.into() }),
        Err(unavailable) => Some(unavailable.into()),
    }
}

async fn check_object(ctx: &Context<'_>, object: &Object, check: Check<'_>) -> Result<Finding, Error> {
    let input = MergeInput::unchanged(object, check.objects);
    match retry_on_conflict(|_| correct_object(ctx, &input, check)).await {
        Err(error) if !error.class().is_transient() => {
            Ok(Finding::Failed(ctx.events.redactor.text(&error.to_string())))
        }
        result => result,
    }
}

async fn correct_object(ctx: &Context<'_>, input: &MergeInput, check: Check<'_>) -> Result<Finding, Error> {
    let Object { reference, document } = &input.object;
    ctx.options.check_policy(reference)?;
    if let Some(live) = ctx.objects.get(reference).await? {
        return correct_live_object(ctx, input, live).await;
    }
    if input.object.deletes_itself() {
        let completion = ctx.objects.cache.last_seen(reference.id).object.completion();
        let is_unfinished = check.before.unfinished.contains(&reference.id);
        if let Some(finding) = findings::of_vanished_job(reference, completion, is_unfinished, ctx.request.trigger) {
            return Ok(finding);
        }
    }
    if !ctx.options.repairs_drift() {
        return Ok(Finding::Drifted(format!("{reference} is missing")));
    }
    if check.on_missing == OnMissing::RetryUpgrade {
        return Err(Error::UpgradeMayBeUnblocked(reference.to_string()));
    }
    let created = ctx.objects.create(&input.object, ObjectRole::of(document), Write::Real).await?;
    Ok(Finding::Repaired(created, format!("{reference} was deleted")))
}

async fn correct_live_object(ctx: &Context<'_>, input: &MergeInput, mut live: LiveObject) -> Result<Finding, Error> {
    let reference = &input.object.reference;
    ctx.options.ownership.check_may_write(reference, &live.metadata, Unowned::Adopt)?;
    // Ownership metadata is restored even where drift is left alone, because watches and the garbage collector need it.
    let restoration = restore_ownership(ctx, &input.object, &live).await?;
    let had_ownership = restoration.is_none();
    if let Some(change) = restoration {
        (_, live) = ctx.objects.write(reference, change, Write::Real).await?;
    }
    let fingerprint = live.summary.fingerprint;
    let mut patched = None;
    if let Some(change) = ctx.objects.update(input, &live, Strategy::Merge).await? {
        // Only the server knows whether the patch changes anything: it may drop our value, or a webhook may rewrite it.
        let write = if ctx.options.repairs_drift() { Write::Real } else { Write::DryRun };
        let (applied, stored) = ctx.objects.write(reference, change, write).await?;
        if applied.fingerprint != fingerprint {
            let what = format!("{reference} was changed at {}", differences(ctx, reference, &live, stored).await?);
            return Ok(match write {
                Write::Real => Finding::Repaired(applied, what),
                Write::DryRun => Finding::Drifted(what),
            });
        }
        patched = Some(applied);
    }
    Ok(match patched {
        _ if !had_ownership => Finding::MetadataRestored(patched.unwrap_or(Applied::unchanged(fingerprint))),
        Some(applied) => Finding::InSyncAfterPatch(applied),
        None => Finding::InSync(Expected::Present(fingerprint)),
    })
}

/// `None` if the live object has its ownership metadata.
async fn restore_ownership(ctx: &Context<'_>, object: &Object, live: &LiveObject) -> Result<Option<Change>, Error> {
    let owned = object.clone();
    let restore = move |builder: ObjectBuilder, live: &Value| {
        Change::patch(&owned.reference.resource, live, &builder.with_ownership(&owned, live))
    };
    ctx.objects.compute_with(&object.reference, live, |live| 2 * live, restore).await
}

async fn differences(
    ctx: &Context<'_>,
    object: &ObjectRef,
    from: &LiveObject,
    to: LiveObject,
) -> Result<String, Error> {
    // The patch between the two may be as large as the second.
    let size = 2 * to.tree_size();
    let compare = move |_: ObjectBuilder, from: &Value| Ok(json::differences(from, &to.to_json()?));
    ctx.objects.compute_with(object, from, |from| from + size, compare).await?
}

fn health(ctx: &Context<'_>, baseline: &Baseline, drift: &[String]) -> HealthStatus {
    let cache = &ctx.objects.cache;
    let is_missing = |(id, expected)| expected != Expected::Absent && cache.last_seen(id).object.is_gone();
    if !baseline.entries().any(is_missing) {
        return worst_health(cache, &ctx.drift.claims, baseline.ids());
    }
    let message = if drift.is_empty() { "an object is missing".into() } else { drift.join("; ") };
    HealthStatus::new(Health::Degraded, json::shorten(message, 1000))
}
