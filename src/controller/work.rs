//! The middle of a reconcile: resolves the inputs, brings the release as far as it will go now, and corrects drift.

use tokio::time::Instant;

use super::chart::ChartResolver;
use super::downloads::Interest;
use super::manager::{Controller, Manager};
use super::queue::ResourceKey;
use super::report::{Lifecycle, Report, ReportedError};
use super::resolve::{ResolveError, Resolver};
use super::retry::Backoff;
use super::state::ResourceState;
use super::summary::edit_digest;
use crate::cluster::Warnings;
use crate::cluster::health::HealthStatus;
use crate::cluster::object_cache::{CachedObject, TrackedObjects};
use crate::digest::Digest;
use crate::redact::Redactor;
use crate::release::action::drift::{OnMissing, correct_drift};
use crate::release::action::orphan::prepare_to_orphan;
use crate::release::action::run_tests::run_tests;
use crate::release::action::show_outputs::show_outputs;
use crate::release::plan::{self, Trigger};
use crate::release::{
    self, Context, Desired, DriftReport, Error, ErrorClass, Lookups, Outcome, ReleaseOptions, Request, Wait,
    WaitReason, history,
};
use crate::resource::{ChartStatus, ConditionType, ReadyReason, Recorder, ReleaseEvent, StatusWriter, Tested};
use crate::storage::ChartId;
use crate::watches::{Settings, TestPolicy};

/// Borrows what one reconcile needs to work on the release.
pub struct ReleaseReconciler<'a> {
    pub manager: &'a Manager,
    pub controller: &'a Controller,
    pub key: &'a ResourceKey,
    pub settings: &'a Settings,
    pub lifecycle: Lifecycle,
    pub status: &'a mut StatusWriter,
    pub events: &'a mut Recorder,
}

impl ReleaseReconciler<'_> {
    /// Returns the report, and the key of the backoff: a digest of everything that the report depended on.
    pub async fn run(self, state: &mut ResourceState, mut request: Request) -> (Report, Digest) {
        let Self { manager, controller, key, settings, lifecycle, status, events } = self;
        let resource = status.resource.observed();
        let edit = edit_digest(controller.watch(), &resource.metadata);
        let uid = resource.metadata.uid.clone();
        if lifecycle == Lifecycle::Deleted
            && plan::can_skip_remote_cluster(resource.installed_location().as_ref(), settings)
        {
            return (Report::from(Ok(Outcome::Uninstalled)), edit);
        }

        let memory = request.memory.clone();
        let mut resolver = Resolver {
            manager,
            controller,
            key,
            settings,
            subscriber: &state.subscriber,
            sources: &mut state.sources,
            memory: &memory,
            chart: controller.repository.as_ref().map(|repository| ChartResolver::new(repository, &state.subscriber)),
        };
        let cache = match resolver.locate(status, &mut state.release).await {
            Ok(cache) => cache,
            Err(error) => return (unresolved(&error, lifecycle, &events.redactor), edit),
        };
        let resolved = resolver.resolve(status.resource.observed(), cache, &mut events.redactor).await;
        let chart_resolver = resolver.chart;
        request.unready_dependency = resolved.as_ref().ok().and_then(|resolved| resolved.unready_dependency.clone());
        let desired = resolved.map(|resolved| resolved.desired);
        let inputs = desired.as_ref().ok().map(|desired| desired.inputs);
        let chart = desired.as_ref().ok().and_then(|desired| desired.chart.id().cloned());
        let catalog = cache.target.cluster.discovery.catalog();
        let backoff_key = Digest::of_json(&(edit, inputs, catalog.apis, &catalog.kube_version));
        let backoff =
            state.backoff.as_deref().filter(|backoff| holds_back(backoff, backoff_key, &request, &cache.objects));
        // A `reconcile-at` token that has met a transient error stays unhandled, and is taken up after the backoff.
        let is_token_deferred = backoff.and_then(Backoff::error).is_some_and(|error| error.class.is_transient());
        if backoff.is_some() && (request.trigger != Trigger::ReconcileAt || is_token_deferred) {
            request.trigger = Trigger::DuringBackoff;
        }

        let options =
            ReleaseOptions::new(controller.watch(), settings, cache.location.clone(), controller.reference(key), uid);
        let mut ctx = Context::new(&controller.releases, &options, request, cache, status, events);
        let mut report = work(&mut ctx, desired, backoff.and_then(Backoff::error), lifecycle).await;
        if lifecycle != Lifecycle::Deleted {
            remove_owner_refs_if_asked(&mut ctx, &mut report, &mut state.orphaned_for, edit.short()).await;
        }
        let warnings = ctx.objects.api.warnings.as_ref().map(Warnings::take).unwrap_or_default();
        report_warnings(events, &warnings, &mut cache.reported_warnings).await;
        if let Some(resolver) = &chart_resolver {
            resolver.look_again_after_operation(&cache.records.history());
        }
        report.chart = Some(ChartStatus::default());
        state.chart_interest = chart_resolver.map(|resolver| report_on_chart(resolver, chart.as_ref(), &mut report));
        report.redact(&events.redactor);
        (report, backoff_key)
    }
}

/// Adds what is known of the repository. `chart` is the one that the work had, and is downloaded if a render needed it.
fn report_on_chart(mut resolver: ChartResolver, chart: Option<&ChartId>, report: &mut Report) -> Interest {
    if let Ok(Outcome::Waiting(wait @ Wait { reason: WaitReason::Chart, .. })) = &mut report.result {
        if let Some(chart) = chart {
            wait.message = resolver.download(chart);
        }
        report.quiet_until = resolver.quiet_until;
    }
    report.chart = resolver.status;
    resolver.interest
}

/// Whether an attempt must wait for the backoff to end.
fn holds_back(backoff: &Backoff, key: Digest, request: &Request, objects: &TrackedObjects) -> bool {
    let may_have_passed = backoff.error().is_some_and(|error| {
        (error.follows_lookups && request.lookups == Lookups::Repeat)
            || error.blocker.is_some_and(|blocker| objects.last_seen(blocker).object.is_gone())
    });
    backoff.is_active(key, Instant::now()) && !may_have_passed
}

/// `last_error` is that of an attempt whose backoff has not ended.
async fn work(
    ctx: &mut Context<'_>,
    desired: Result<Desired, ResolveError>,
    last_error: Option<&ReportedError>,
    lifecycle: Lifecycle,
) -> Report {
    let is_generation_deployed = ctx.status.current().is_deployed(ctx.status.resource.observed().metadata.generation);
    let (desired, unresolved) = match desired {
        Ok(desired) => (Some(desired), None),
        Err(error) => {
            let report = unresolved(&error, lifecycle, &ctx.events.redactor);
            if let ResolveError::Failed(error) = error {
                ctx.request.unread_values = Some(error).filter(Error::is_inconclusive);
            }
            (None, Some(report))
        }
    };
    let desired = desired.as_ref();
    let mut report = match (last_error, unresolved) {
        (Some(error), _) => Report::from(Err(error.clone())),
        (None, Some(report)) if lifecycle != Lifecycle::Deleted => report,
        (None, _) => attempt(ctx, desired, lifecycle).await,
    };
    let wanted = desired.map(|desired| desired.inputs);
    if lifecycle != Lifecycle::Deleted {
        look_after_deployed(ctx, &mut report, desired, lifecycle).await;
        show_outputs_and_test(ctx, &mut report, desired, is_generation_deployed).await;
        let history = ctx.storage.history();
        report.failure = history::last_failure(&history).filter(|failure| Some(failure.inputs) == wanted).cloned();
    }
    Report { wanted, is_generation_deployed, ..report }
}

/// Brings the release as far as it will go now. Only a deletion goes on without valid inputs.
async fn attempt(ctx: &mut Context<'_>, desired: Option<&Desired>, lifecycle: Lifecycle) -> Report {
    let result = match desired {
        Some(desired) if lifecycle != Lifecycle::Deleted => Box::pin(release::converge(ctx, desired)).await,
        _ => Box::pin(release::finalize(ctx, desired)).await,
    };
    let result = result.or_else(|error| as_wait(&error).ok_or(error));
    Report::from(result.map_err(|error| {
        let exists = |id: &_| matches!(ctx.objects.cache.last_seen(*id).object, CachedObject::Present(_));
        let invalid_update = error.request().filter(|request| request.source.is(422));
        ReportedError {
            follows_lookups: ctx.renderer.has_looked_up(),
            blocker: invalid_update.and_then(|request| request.object).filter(exists),
            ..ReportedError::new(&error, lifecycle, &ctx.events.redactor)
        }
    }))
}

/// Corrects drift, which must go on even if the wanted revision is invalid or has failed.
async fn look_after_deployed(
    ctx: &mut Context<'_>,
    report: &mut Report,
    desired: Option<&Desired>,
    lifecycle: Lifecycle,
) {
    // A repair would restore the webhook that has just been deleted to let the upgrade through.
    if report.waits_for(WaitReason::Admission) {
        return;
    }
    let mut may_plan_again = desired.is_some();
    // After these errors the whole reconcile is soon repeated.
    let is_repeated = |error: &ReportedError| {
        error.class == ErrorClass::Conflict || error.why.reason == ReadyReason::ClusterUnreachable
    };
    while !report.error().is_some_and(is_repeated) {
        let on_missing =
            if may_plan_again && report.is_upgrade_rejected() { OnMissing::RetryUpgrade } else { OnMissing::Recreate };
        match correct_drift(ctx, on_missing).await {
            Ok(drift) => report.drift = drift.map(|drift| keep_known_cause(ctx, drift)),
            // The record was forged, which a new plan treats as unmanaged, or the upgrade may get through now.
            Err(error @ (Error::DigestMismatch(_) | Error::UpgradeMayBeUnblocked(_))) if may_plan_again => {
                if matches!(error, Error::UpgradeMayBeUnblocked(_)) {
                    ctx.request.trigger = Trigger::ClusterChanged;
                }
                may_plan_again = false;
                *report = attempt(ctx, desired, lifecycle).await;
                continue;
            }
            Err(error) if desired.is_some() && report.result.is_ok() => {
                report.result = Err(ReportedError::new(&error, lifecycle, &ctx.events.redactor));
            }
            // The status keeps the reason why the wanted revision is not deployed, which is what the user must fix.
            Err(error) => log_and_retry(ctx, report, "Cannot correct drift", &error),
        }
        return;
    }
}

/// After a restart, the status keeps the cause that it names until the Pods have been read again.
fn keep_known_cause(ctx: &Context<'_>, mut drift: DriftReport) -> DriftReport {
    let resource = ctx.status.resource.observed();
    if drift.health.health.blocks_wait()
        && resource.is_observed()
        && resource.status.is_true(ConditionType::Synced)
        && let Some(ready) = resource.status.condition(ConditionType::Ready).filter(|ready| ready.is_false())
        && let Some(health) = resource.status.health().filter(|health| *health >= drift.health.health)
        && ctx.objects.cache.awaits_pods()
    {
        drift.health = HealthStatus::new(health, ready.message.clone());
    }
    drift
}

/// Both are about the deployed revision, so they stay as they are while an operation is in progress.
async fn show_outputs_and_test(
    ctx: &mut Context<'_>,
    report: &mut Report,
    desired: Option<&Desired>,
    is_generation_deployed: bool,
) {
    if report.drift.is_some()
        && let Err(error) = Box::pin(show_outputs(ctx, desired)).await
    {
        log_and_retry(ctx, report, "Cannot show the outputs", &error);
    }
    if ctx.options.watch.tests == TestPolicy::Skip {
        ctx.status.set_tested(None);
        return;
    }
    let Some(drift) = &mut report.drift else { return };
    let (mut tested, error) = run_tests(ctx, drift).await;
    let is_wanted =
        is_generation_deployed || desired.is_some_and(|desired| desired.inputs.content == drift.inputs.content);
    // A wait for the condition must not end on the tests of a revision that an upgrade was rolled back to.
    if let (Tested::Passed(message), false) = (&tested, is_wanted) {
        tested = Tested::Unknown(format!("this generation is not deployed, though {message}"));
    }
    ctx.status.set_tested(Some(&tested));
    drift.required_tests = (ctx.options.watch.tests == TestPolicy::Require).then_some(tested);
    if let Some(error) = error {
        log_and_retry(ctx, report, "Cannot run the tests", &error);
    }
}

/// Drift correction removes the ownerReferences of a release that is to be orphaned. If it did not run, this must.
async fn remove_owner_refs_if_asked(
    ctx: &mut Context<'_>,
    report: &mut Report,
    orphaned_for: &mut Option<u64>,
    edit_hash: u64,
) {
    if !ctx.options.settings.orphan || report.drift.is_some() || *orphaned_for == Some(edit_hash) {
        return;
    }
    match Box::pin(prepare_to_orphan(ctx)).await {
        Ok(()) => *orphaned_for = Some(edit_hash),
        Err(error) => log_and_retry(ctx, report, "Cannot remove ownerReferences", &error),
    }
}

/// For an error that the status does not show.
fn log_and_retry(ctx: &Context<'_>, report: &mut Report, what: &str, error: &Error) {
    if ctx.request.memory.shortfall().is_none() {
        tracing::warn!(error = ctx.events.redactor.text(&error.to_string()), "{what}");
        report.has_hidden_error = true;
    }
}

/// `reported` is a hash of the warnings that were reported last. A retry or a periodic write gets the same ones again.
async fn report_warnings(events: &Recorder, warnings: &[String], reported: &mut u64) {
    let hash = Digest::of(warnings).short();
    if warnings.is_empty() || std::mem::replace(reported, hash) == hash {
        return;
    }
    for warning in warnings {
        events.emit(ReleaseEvent::ServerWarning(warning)).await;
    }
}

fn unresolved(error: &ResolveError, lifecycle: Lifecycle, redactor: &Redactor) -> Report {
    Report::from(match error {
        ResolveError::Missing(wait) => Ok(Outcome::Waiting(wait.clone())),
        ResolveError::Failed(error) => as_wait(error).ok_or_else(|| ReportedError::new(error, lifecycle, redactor)),
    })
}

/// A missing chart needs no backoff, because the release is told when it arrives.
fn as_wait(error: &Error) -> Option<Outcome> {
    match error {
        Error::ChartUnavailable(why) => Some(Outcome::Waiting(Wait::until_event(WaitReason::Chart, why))),
        _ => None,
    }
}
