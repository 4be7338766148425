//! One reconcile of one custom resource: read it, work on its release, save its status, and say when to come back.

use std::time::Duration;

use tokio::time::Instant;

use super::manager::{Controller, Manager};
use super::queue::{Priority, Requeue, WorkItem};
use super::report::{Lifecycle, Report};
use super::retry::{self, Backoff, Clock, Retry};
use super::state::ResourceState;
use super::summary::{ResourceSummary, edit_digest, uid_hash};
use super::synced::SyncedState;
use super::transitions::{self, Ended};
use super::work::ReleaseReconciler;
use super::{conditions, handler};
use crate::cluster::ApiError;
use crate::memory::Share;
use crate::release::plan::Trigger;
use crate::release::{Lookups, Outcome, Request, WaitReason};
use crate::resource::{ConditionType, CustomResource, Recorder, ReleaseEvent, StatusWriter};
use crate::sync::jitter;
use crate::watches::Settings;

/// A shorter reconcile period counts as this, or one annotation could keep the operator and the API server busy.
const MIN_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ReconcileResult {
    pub has_failed: bool,
    pub requeue: Option<Requeue>,
}

pub struct Reconciler<'a> {
    pub manager: &'a Manager,
    pub controller: &'a Controller,
    pub item: &'a WorkItem,
    /// If this falls short, the reconcile ends at once with no error and no backoff, because the worker repeats it.
    pub memory: &'a Share,
    pub state: &'a mut ResourceState,
}

impl Reconciler<'_> {
    pub async fn run(mut self, summary: &ResourceSummary) -> ReconcileResult {
        if self.state.is_finalized {
            return ReconcileResult::default();
        }
        let lookups = if self.state.next_period <= Instant::now() { Lookups::Repeat } else { Lookups::Skip };
        if let Some(synced) = &summary.synced
            && self.is_in_sync(synced, lookups).await
            && self.memory.shortfall().is_none()
        {
            return ReconcileResult { has_failed: false, requeue: self.requeue_for_period(synced.period) };
        }
        let reference = self.controller.reference(&self.item.key);
        let resource = match CustomResource::read(&self.manager.local.cluster.api, reference, self.memory).await {
            Ok(Some(resource)) if uid_hash(&resource.observed().metadata) == summary.uid_hash => resource,
            // On a 404 or a new UID there is nothing to do: the watch event will remove or replace the store's entry.
            Ok(_) => return ReconcileResult::default(),
            Err(error) => return self.on_resource_error(&error),
        };
        // The future is boxed, so that the fast path above does not allocate room for it.
        Box::pin(async {
            let mut status = StatusWriter::new(resource, self.state.status_fallback.as_deref());
            let result = self.reconcile(&mut status, lookups).await;
            if let Some(reply) = status.resource.into_last_reply() {
                handler::on_reply(self.manager, self.controller, &reply);
            }
            result.unwrap_or_else(|error| self.on_resource_error(&error))
        })
        .await
    }

    async fn reconcile(&mut self, status: &mut StatusWriter, lookups: Lookups) -> Result<ReconcileResult, ApiError> {
        let resource = status.resource.observed();
        if resource.is_deleted() && !resource.has_finalizer() {
            return Ok(ReconcileResult::default());
        }
        let metadata = &resource.metadata;
        let settings =
            Settings::new(self.controller.watch(), &metadata.namespace, &metadata.name, &metadata.annotations);
        tracing::Span::current().record("release", settings.release_name.as_str());
        let notifier = self.manager.options.notifier.clone();
        let mut events = Recorder::new(&self.manager.local.cluster.api, &status.resource, notifier);
        self.warn_once(&settings, edit_digest(self.controller.watch(), metadata).short(), &events).await;

        let lifecycle = Lifecycle::of(resource, status.current());
        let before = status.current().clone();
        let trigger = take_trigger(&settings, status, self.state.is_request_unfinished);
        let memory = self.memory.clone();
        let request = Request {
            trigger,
            enqueued_at: self.item.enqueued_at,
            lookups,
            unready_dependency: None,
            unread_values: None,
            memory,
        };

        let Self { manager, controller, item, .. } = *self;
        let release = ReleaseReconciler {
            manager,
            controller,
            key: &item.key,
            settings: &settings,
            lifecycle,
            status,
            events: &mut events,
        };
        let (report, backoff_key) = release.run(self.state, request).await;
        self.state.is_request_unfinished = self.memory.shortfall().is_some() && trigger == Trigger::ReconcileAt;
        if self.memory.shortfall().is_some() {
            return Ok(ReconcileResult::default());
        }
        self.state.sources.drop_unread();
        if report.result == Ok(Outcome::Uninstalled) {
            return self.remove_finalizer(status).await;
        }

        if let Some(at) = report.quiet_until {
            return Ok(ReconcileResult {
                has_failed: false,
                requeue: Some(Requeue { at, priority: Priority::Progress }),
            });
        }

        let retry =
            self.store_backoff(retry::after_report(self.state.backoff.as_deref(), &report, backoff_key, clock()));
        let requeue = retry.into_iter().chain(self.requeue_for_period(settings.reconcile_period)).min();
        if report.error().is_some() && self.state.backoff.as_deref().is_some_and(Backoff::is_quiet) {
            return Ok(ReconcileResult { has_failed: false, requeue });
        }
        // After a transient error the token stays unhandled, so that the retry still counts as requested.
        if report.has_transient_error() || report.waits_for(WaitReason::Chart) {
            status.set_last_handled_reconcile_at(before.last_handled_reconcile_at());
        }
        let conditions = conditions::conditions(&report, lifecycle, &settings);
        let ended = Ended { before: &before, report: &report, conditions: &conditions, lifecycle };
        let requeue = self.publish(status, &events, &ended, &settings).await?.into_iter().chain(requeue).min();
        Ok(ReconcileResult { has_failed: report.has_failed(), requeue })
    }

    /// Saves the status, and then tells of what has changed in it. In that order, nothing is ever told twice.
    async fn publish(
        &mut self,
        status: &mut StatusWriter,
        events: &Recorder,
        ended: &Ended<'_>,
        settings: &Settings,
    ) -> Result<Option<Requeue>, ApiError> {
        let Ended { before, report, conditions, .. } = *ended;
        if let Some(chart) = &report.chart {
            status.set_chart(chart);
        }
        status.finish(conditions);
        let generation = status.resource.observed().metadata.generation;
        let may_pass = self.state.backoff.as_deref().is_some_and(Backoff::may_pass);
        let (notice, notified) = match self.manager.options.notifier {
            Some(_) => transitions::notice(ended, generation, may_pass),
            None => (None, None),
        };
        status.set_notified(notified);
        let requeue = self.save_status(status, report, settings).await?;

        if let Some(notice) = notice {
            events.notify(&notice);
        }
        if let Some(error) = conditions::new_error(report, before) {
            events.emit(ReleaseEvent::ReconcileFailed(&error)).await;
        }
        if let Some(change) = transitions::ready_change(ended, generation) {
            events.emit(ReleaseEvent::ReadyChanged { change, message: &conditions.ready.message }).await;
        }
        let warning = report.chart.as_ref().and_then(|chart| chart.warning.as_ref());
        if let Some(warning) = warning.filter(|warning| before.chart_warning() != Some(&warning.message)) {
            events.emit(ReleaseEvent::ChartWarning(warning)).await;
        }
        Ok(requeue)
    }

    /// Whether the caches match the status. This makes requests only if it repeats the chart's lookups.
    async fn is_in_sync(&self, synced: &SyncedState, lookups: Lookups) -> bool {
        let Some(cache) = &self.state.release else { return false };
        if self.state.backoff.is_some() {
            return false;
        }
        let watch = self.controller.watch();
        let key = &self.item.key;
        let history = cache.records.history();
        if self
            .controller
            .repository
            .as_ref()
            .is_some_and(|repository| !synced.matches_repository(&repository.source, &history))
        {
            return false;
        }
        match synced.matches_cache(watch, self.controller.owner_id(key), cache, &history) {
            Some(deployed) => !cache.has_cluster_changed(watch, &key.namespace, deployed, lookups, self.memory).await,
            None => false,
        }
    }

    async fn warn_once(&mut self, settings: &Settings, edit_hash: u64, events: &Recorder) {
        if self.state.warned_for != Some(edit_hash) {
            self.state.warned_for = Some(edit_hash);
            for warning in &settings.warnings {
                events.emit(ReleaseEvent::InvalidAnnotation(warning)).await;
            }
        }
    }

    /// Saves the status, and only then frees the release's rollout slot, if its part in the rollout is over. A release
    /// that keeps its slot is told when to come back.
    async fn save_status(
        &mut self,
        status: &mut StatusWriter,
        report: &Report,
        settings: &Settings,
    ) -> Result<Option<Requeue>, ApiError> {
        let holds_slot = status.current().rollout_slot() == Some(self.controller.watch().digest)
            && !status.current().is_true(ConditionType::Ready)
            && !settings.suspend;
        if !holds_slot {
            status.free_rollout_slot();
        }
        status.save().await?;
        if !holds_slot && !report.waits_for(WaitReason::Rollout) {
            self.controller.leave_rollout(&self.item.key);
        }

        let pruned = status.pruned_fields().map(Box::new);
        if pruned.is_some() && self.state.status_fallback.is_none() {
            tracing::warn!("The CRD prunes status.release; give its status x-kubernetes-preserve-unknown-fields: true");
        }
        self.state.status_fallback = pruned;
        let announce_at = if holds_slot { self.controller.releases.rollout.announce_holders() } else { None };
        Ok(announce_at.map(|at| Requeue { at, priority: Priority::Backlog }))
    }

    async fn remove_finalizer(&mut self, status: &mut StatusWriter) -> Result<ReconcileResult, ApiError> {
        // Without another finalizer, the resource is gone before anyone could read this status.
        if !status.resource.observed().other_finalizers().is_empty() {
            status.set_uninstalled();
            status.save().await?;
        }
        status.resource.remove_finalizer().await?;
        *self.state = ResourceState { is_finalized: true, ..ResourceState::new(self.state.subscriber.clone()) };
        self.controller.leave_rollout(&self.item.key);
        Ok(ReconcileResult::default())
    }

    fn on_resource_error(&mut self, error: &ApiError) -> ReconcileResult {
        if self.memory.shortfall().is_some() {
            return ReconcileResult::default();
        }
        if !error.is(404) && !error.is(409) {
            tracing::error!(%error, "Cannot read or write the resource");
        }
        let requeue = self.store_backoff(retry::after_resource_error(self.state.backoff.as_deref(), error, clock()));
        ReconcileResult { has_failed: !error.is(404), requeue }
    }

    fn store_backoff(&mut self, retry: Retry) -> Option<Requeue> {
        self.state.backoff = retry.backoff.map(Box::new);
        retry.at.map(|at| Requeue { at, priority: Priority::Progress })
    }

    /// The reconcile period applies only to a resource with changes that no watch would report.
    fn requeue_for_period(&mut self, own_period: Option<Duration>) -> Option<Requeue> {
        let period =
            reconcile_period(own_period, self.controller.watch().reconcile_period, self.manager.options.period);
        let now = Instant::now();
        let was_shortened = self.state.next_period > now + period;
        if self.state.next_period <= now || was_shortened {
            self.state.next_period = now + jitter(period);
        }
        let requeue = Requeue { at: self.state.next_period, priority: Priority::Backlog };
        (self.state.needs_polling() && !period.is_zero()).then_some(requeue)
    }
}

/// The period that applies. Zero turns the timer off.
fn reconcile_period(of_resource: Option<Duration>, of_watch: Option<Duration>, flag: Duration) -> Duration {
    let period = of_resource.or(of_watch).unwrap_or(flag);
    if period.is_zero() { period } else { period.max(MIN_PERIOD) }
}

/// Why this reconcile runs. A new `reconcile-at` token is marked as handled, so that it counts only once.
fn take_trigger(settings: &Settings, status: &mut StatusWriter, is_request_unfinished: bool) -> Trigger {
    if !is_request_unfinished && !settings.requests_reconcile(status.current().last_handled_reconcile_at()) {
        return Trigger::Event;
    }
    status.set_last_handled_reconcile_at(settings.reconcile_at.as_deref());
    Trigger::ReconcileAt
}

fn clock() -> Clock {
    Clock { now: Instant::now(), jitter }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_from_any_source_is_off_or_at_least_a_second() {
        // The columns are the annotation, the key in watches.yaml, the flag and the result, in milliseconds.
        let cases = [
            (Some(1), Some(5000), 60_000, 1000),
            (None, Some(1), 60_000, 1000),
            (None, None, 999, 1000),
            (Some(1500), Some(1), 1, 1500),
            (Some(0), Some(1), 1, 0),
            (None, None, 0, 0),
        ];
        let millis = Duration::from_millis;
        for (of_resource, of_watch, flag, expected) in cases {
            assert_eq!(reconcile_period(of_resource.map(millis), of_watch.map(millis), millis(flag)), millis(expected));
        }
    }
}
