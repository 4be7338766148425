//! The middle of a reconcile: resolves the inputs, brings the release as far as it will go now, and corrects drift.

use tokio::time::Instant;

use super::manager::{Controller, Manager};
use super::queue::ResourceKey;
use super::report::{Lifecycle, Report, ReportedError};
use super::resolve::{ResolveError, Resolver};
use super::retry::Backoff;
use super::state::ResourceState;
use super::summary::edit_digest;
use crate::digest::Digest;
use crate::redact::Redactor;
use crate::release::action::drift::correct_drift;
use crate::release::action::orphan::prepare_to_orphan;
use crate::release::plan::{self, Trigger};
use crate::release::{self, Context, Desired, Error, Outcome, ReleaseOptions, Request, history};
use crate::resource::{Recorder, StatusWriter};
use crate::watches::Settings;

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
        let edit = edit_digest(&resource.metadata);
        let uid = resource.metadata.uid.clone();
        if lifecycle == Lifecycle::Deleted
            && plan::can_skip_remote_cluster(resource.installed_location().as_ref(), settings)
        {
            return (Report::from(Ok(Outcome::Uninstalled)), edit);
        }

        let mut resolver =
            Resolver { manager, controller, key, settings, subscriber: &state.subscriber, sources: &mut state.sources };
        let cache = match resolver.locate(status, &mut state.release).await {
            Ok(cache) => cache,
            Err(error) => return (unresolved(error, lifecycle, &events.redactor), edit),
        };
        let resolved = resolver.resolve(status.resource.observed(), &cache.location, &mut events.redactor).await;
        request.unready_dependency = resolved.as_ref().ok().and_then(|resolved| resolved.unready_dependency.clone());
        let desired = resolved.map(|resolved| resolved.desired);
        let desired_inputs = desired.as_ref().ok().map(|desired| desired.inputs);
        let backoff_key = Digest::of_json(&(edit, desired_inputs, cache.target.cluster.discovery.catalog().apis));
        let backoff = state.backoff.as_deref().filter(|backoff| backoff.is_active(backoff_key, Instant::now()));
        if backoff.is_some() && request.trigger != Trigger::ReconcileAt {
            request.trigger = Trigger::DuringBackoff;
        }

        let options =
            ReleaseOptions::new(controller.watch(), settings, cache.location.clone(), controller.reference(key), uid);
        let mut ctx = Context::new(&controller.releases, &options, request, cache, status, events);
        let mut report = match backoff.and_then(Backoff::error) {
            Some(error) => Report::from(Err(error.clone())),
            None => converge_or_finalize(&mut ctx, desired, lifecycle).await,
        };
        report.wanted = desired_inputs;
        if lifecycle != Lifecycle::Deleted {
            correct_drift_and_orphan(&mut ctx, &mut report, &mut state.orphaned_for, edit.short()).await;
            let history = ctx.storage.history();
            report.failure =
                history::last_failure(&history).filter(|failure| Some(failure.inputs) == desired_inputs).cloned();
        }
        (report, backoff_key)
    }
}

async fn converge_or_finalize(
    ctx: &mut Context<'_>,
    desired: Result<Desired, ResolveError>,
    lifecycle: Lifecycle,
) -> Report {
    let result = if lifecycle == Lifecycle::Deleted {
        release::finalize(ctx, desired.as_ref().ok()).await.map(|outcome| Report::from(Ok(outcome)))
    } else {
        match desired {
            Ok(desired) => converge_and_correct(ctx, &desired).await,
            Err(error) => return unresolved(error, lifecycle, &ctx.events.redactor),
        }
    };
    result.unwrap_or_else(|error| Report::from(Err(ReportedError::new(&error, lifecycle, &ctx.events.redactor))))
}

async fn converge_and_correct(ctx: &mut Context<'_>, desired: &Desired) -> Result<Report, Error> {
    let mut may_plan_again = true;
    loop {
        let outcome = release::converge(ctx, desired).await?;
        match correct_drift(ctx).await {
            Ok(drift) => return Ok(Report { drift, ..Report::from(Ok(outcome)) }),
            // Drift correction was the first to read the record, and found it forged. A new plan treats it as unmanaged.
            Err(Error::DigestMismatch(_)) if may_plan_again => may_plan_again = false,
            Err(error) => return Err(error),
        }
    }
}

/// Does the work on the deployed revision that must go on even if the wanted one is invalid or has failed.
///
/// Errors here are only logged. The status keeps the reason why the wanted revision is not deployed, which is what the
/// user must fix, and the next reconcile tries both steps again.
async fn correct_drift_and_orphan(
    ctx: &mut Context<'_>,
    report: &mut Report,
    orphaned_for: &mut Option<u64>,
    edit_hash: u64,
) {
    // Invalid inputs stop upgrades, but not drift correction.
    if report.drift.is_none() && !report.has_transient_error() {
        match correct_drift(ctx).await {
            Ok(drift) => report.drift = drift,
            Err(error) => tracing::debug!(error = ctx.events.redactor.text(&error.to_string()), "Cannot correct drift"),
        }
    }
    // Drift correction removes the ownerReferences of a release that is to be orphaned. If it did not run, this must.
    if ctx.options.settings.orphan && report.drift.is_none() && *orphaned_for != Some(edit_hash) {
        match Box::pin(prepare_to_orphan(ctx)).await {
            Ok(()) => *orphaned_for = Some(edit_hash),
            Err(error) => {
                tracing::debug!(error = ctx.events.redactor.text(&error.to_string()), "Cannot remove ownerReferences");
            }
        }
    }
}

fn unresolved(error: ResolveError, lifecycle: Lifecycle, redactor: &Redactor) -> Report {
    Report::from(match error {
        ResolveError::Missing(wait) => Ok(Outcome::Waiting(wait)),
        ResolveError::Failed(error) => Err(ReportedError::new(&error, lifecycle, redactor)),
    })
}
