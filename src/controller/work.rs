//! The middle of a reconcile: resolves the inputs, brings the release as far as it will go now, and corrects drift.

use tokio::time::Instant;

use super::manager::{Controller, Manager};
use super::queue::ResourceKey;
use super::report::{Lifecycle, Report, ReportedError};
use super::resolve::{ResolveError, Resolved, Resolver};
use super::retry::Backoff;
use super::state::ResourceState;
use super::summary::spec_digest;
use crate::digest::Digest;
use crate::redact::Redactor;
use crate::release::action::drift::correct_drift;
use crate::release::action::orphan::prepare_to_orphan;
use crate::release::plan::{self, Trigger};
use crate::release::{self, Context, Desired, Error, Outcome, ReleaseOptions, Request, history};
use crate::resource::{Recorder, StatusWriter};
use crate::watches::Settings;

pub struct Work<'a> {
    pub manager: &'a Manager,
    pub controller: &'a Controller,
    pub key: &'a ResourceKey,
    pub settings: &'a Settings,
    pub lifecycle: Lifecycle,
    pub status: &'a mut StatusWriter,
    pub events: &'a mut Recorder,
}

impl Work<'_> {
    /// Returns the report, and a digest of everything that it depended on, for the backoff.
    pub async fn run(self, state: &mut ResourceState, mut request: Request) -> (Report, Digest) {
        let Self { manager, controller, key, settings, lifecycle, status, events } = self;
        let resource = status.resource.observed();
        let spec = spec_digest(&resource.metadata);
        let uid = resource.metadata.uid.clone();
        if lifecycle == Lifecycle::Deleted
            && plan::can_skip_remote_cluster(resource.installed_location().as_ref(), settings)
        {
            return (Report::from(Ok(Outcome::Uninstalled)), spec);
        }

        let mut resolver =
            Resolver { manager, controller, key, settings, subscriber: &state.subscriber, sources: &mut state.sources };
        let cache = match resolver.locate(status, &mut state.release).await {
            Ok(cache) => cache,
            Err(error) => return (unresolved(error, lifecycle, &events.redactor), spec),
        };
        let resolved = resolver.resolve(status.resource.observed(), &cache.location, &mut events.redactor).await;
        let desired = resolved.map(|Resolved { desired, unready_dependency }| {
            request.unready_dependency = unready_dependency;
            desired
        });
        let wanted = desired.as_ref().ok().map(|desired| desired.inputs);
        let inputs = Digest::of_json(&(spec, wanted, cache.target.cluster.discovery.catalog().apis));
        let backoff = state.backoff.as_deref().filter(|backoff| backoff.is_active(inputs, Instant::now()));
        if backoff.is_some() && request.trigger != Trigger::ReconcileAt {
            request.trigger = Trigger::DuringBackoff;
        }

        let options =
            ReleaseOptions::new(controller.watch(), settings, cache.location.clone(), controller.reference(key), uid);
        let mut ctx = Context::new(&controller.releases, &options, request, cache, status, events);
        let mut report = match backoff.and_then(Backoff::error) {
            Some(error) => Report::from(Err(error.clone())),
            None => act(&mut ctx, desired, lifecycle).await,
        };
        report.wanted = wanted;
        if lifecycle != Lifecycle::Deleted {
            maintain(&mut ctx, &mut report, &mut state.orphaned_for, spec.short()).await;
        }
        (report, inputs)
    }
}

async fn act(ctx: &mut Context<'_>, desired: Result<Desired, ResolveError>, lifecycle: Lifecycle) -> Report {
    let result = match desired {
        _ if lifecycle == Lifecycle::Deleted => {
            release::finalize(ctx, desired.as_ref().ok()).await.map(|outcome| Report::from(Ok(outcome)))
        }
        Ok(desired) => converge_and_correct(ctx, &desired).await,
        Err(error) => return unresolved(error, lifecycle, &ctx.events.redactor),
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

/// Looks after what is deployed, whatever became of the wanted revision.
async fn maintain(ctx: &mut Context<'_>, report: &mut Report, orphaned_for: &mut Option<u64>, spec_hash: u64) {
    // Invalid inputs stop upgrades, but not drift correction.
    if report.drift.is_none() && !report.has_transient_error() {
        report.drift = correct_drift(ctx).await.ok().flatten();
    }
    if ctx.options.settings.orphan && report.drift.is_none() && *orphaned_for != Some(spec_hash) {
        *orphaned_for = Box::pin(prepare_to_orphan(ctx)).await.is_ok().then_some(spec_hash);
    }
    let history = ctx.storage.history();
    report.failure = history::last_failure(&history).filter(|failure| Some(failure.inputs) == report.wanted).cloned();
}

fn unresolved(error: ResolveError, lifecycle: Lifecycle, redactor: &Redactor) -> Report {
    Report::from(match error {
        ResolveError::Missing(wait) => Ok(Outcome::Waiting(wait)),
        ResolveError::Failed(error) => Err(ReportedError::new(&error, lifecycle, redactor)),
    })
}
