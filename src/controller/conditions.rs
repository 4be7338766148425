//! Decides the conditions that a reconcile ends with. These functions are pure. The cases are in `conditions/tests.rs`.

#[cfg(test)]
mod tests;

use super::report::{Lifecycle, MAX_MESSAGE, Report, go_operator_reason};
use crate::cluster::health::Health;
use crate::json;
use crate::release::{DriftReport, ErrorClass, Outcome, WaitReason};
use crate::resource::{
    ConditionType, Conditions, DRIFTED, Explanation, Readiness, ReadyReason, Status, Synced, Tested,
};
use crate::storage::Failure;
use crate::watches::{PREFIX, Settings};

/// The part of `Conditions` that kstatus reads.
struct Ready {
    readiness: Readiness,
    health: Health,
    why: Explanation<ReadyReason>,
}

impl Ready {
    fn new(readiness: Readiness, health: Health, reason: ReadyReason, message: impl Into<String>) -> Self {
        Self { readiness, health, why: Explanation::new(reason, message) }
    }
}

pub fn conditions(report: &Report, lifecycle: Lifecycle, settings: &Settings) -> Conditions {
    let failure = match &report.result {
        Ok(Outcome::Failed(failure)) => Some(failure),
        _ => report.failure.as_ref(),
    };
    let current = drift_of_wanted_revision(report);
    // A release that only waits for its turn to get a new chart is as ready as it was.
    let is_queued_while_deployed = report.is_generation_deployed && report.waits_for(WaitReason::Rollout);
    let queued = report.drift.as_ref().filter(|_| is_queued_while_deployed);
    let Ready { mut readiness, mut health, mut why } = match current.or(queued) {
        Some(drift) => ready_from_objects(drift),
        None => ready_from_release(report, failure),
    };
    if lifecycle == Lifecycle::Deleted && report.has_failed() {
        why.message += &format!(". To leave the release in place instead, set {PREFIX}orphan");
    }
    if settings.suspend && lifecycle != Lifecycle::Deleted && report.result.is_ok() {
        health = Health::Suspended;
        if readiness != Readiness::Ready {
            readiness = Readiness::Paused;
        }
    }
    let synced = match current.map(|current| &current.drift) {
        Some(drift) if drift.is_empty() => Synced::True,
        Some(drift) => Synced::False(Explanation::new(DRIFTED, json::shorten(drift.join("; "), MAX_MESSAGE))),
        None if queued.is_some() => Synced::False(ready_from_release(report, failure).why.into()),
        None => Synced::False(why.clone().into()),
    };
    Conditions {
        release_failed: release_failed(report, failure),
        irreconcilable: irreconcilable(report),
        readiness,
        health,
        ready: why,
        synced,
        is_queued_while_deployed,
    }
}

/// The Warning Event for the report's error, unless the status showed the same error before this reconcile.
pub fn new_error(report: &Report, before: &Status) -> Option<Explanation> {
    let error = match report.error() {
        Some(error) => error.why.clone(),
        None => Explanation::new(ReadyReason::RepairFailed, report.repair_failure()?),
    };
    let has_shown_it =
        |shown_in| before.condition(shown_in).is_some_and(|condition| condition.message == error.message);
    let is_repeat = has_shown_it(ConditionType::ReleaseFailed) || has_shown_it(ConditionType::Irreconcilable);
    (!is_repeat).then_some(error.into())
}

/// The drift report, if the deployed revision has the wanted inputs. The health of any other revision says nothing
/// about the resource's current generation.
fn drift_of_wanted_revision(report: &Report) -> Option<&DriftReport> {
    let drift = report.drift.as_ref()?;
    let is_settled = matches!(report.result, Ok(Outcome::UpToDate | Outcome::Suspended));
    (is_settled && report.wanted?.content == drift.inputs.content).then_some(drift)
}

fn release_failed(report: &Report, failure: Option<&Failure>) -> Option<Explanation> {
    match report.error() {
        Some(error) if error.operation.is_some() => {
            Some(Explanation::new(go_operator_reason(error.operation).as_str(), &error.why.message))
        }
        _ => failure
            .map(|failure| Explanation::new(go_operator_reason(Some(failure.operation)).as_str(), &failure.message)),
    }
}

fn irreconcilable(report: &Report) -> Option<Explanation> {
    let message = match report.error() {
        Some(error) if error.operation.is_none() => &error.why.message,
        _ => report.repair_failure()?,
    };
    Some(Explanation::new(go_operator_reason(None).as_str(), message))
}

fn ready_from_objects(drift: &DriftReport) -> Ready {
    if let Some(failure) = &drift.repair_failure {
        return Ready::new(Readiness::Reconciling, Health::Degraded, ReadyReason::RepairFailed, failure);
    }
    let health = drift.health.health;
    let message = drift.health.message();
    match (health, &drift.required_tests) {
        (Health::Healthy, Some(Tested::Unknown(why))) => {
            Ready::new(Readiness::Reconciling, Health::Progressing, ReadyReason::WaitingForTests, why)
        }
        (Health::Healthy, Some(Tested::Failed(why))) => {
            Ready::new(Readiness::Stalled, Health::Degraded, ReadyReason::TestsFailed, why)
        }
        (Health::Healthy, _) => Ready::new(
            Readiness::Ready,
            health,
            ReadyReason::Healthy,
            format!("revision {} is deployed and healthy", drift.revision),
        ),
        (Health::Progressing, _) => Ready::new(Readiness::Reconciling, health, ReadyReason::Progressing, message),
        (Health::Suspended, _) => Ready::new(Readiness::Paused, health, ReadyReason::Suspended, message),
        (Health::Degraded, _) => Ready::new(Readiness::Stalled, health, ReadyReason::Degraded, message),
    }
}

fn ready_from_release(report: &Report, last_failure: Option<&Failure>) -> Ready {
    match &report.result {
        Err(error) => {
            let needs_user =
                error.class == ErrorClass::InvalidInput || error.why.reason == ReadyReason::GeneratedValuesLost;
            let readiness = if needs_user { Readiness::Stalled } else { Readiness::Reconciling };
            Ready { readiness, health: Health::Degraded, why: error.why.clone() }
        }
        Ok(Outcome::Failed(failure)) => ready_from_failure(failure),
        Ok(Outcome::Waiting(wait)) if wait.reason == WaitReason::DependencyInvalid => {
            Ready::new(Readiness::Stalled, Health::Degraded, wait.reason.ready_reason(), &wait.message)
        }
        Ok(Outcome::Waiting(wait)) => {
            let deployed_health = report.drift.as_ref().map(|drift| drift.health.health).unwrap_or_default();
            let mut message = wait.message.clone();
            if let Some(failure) = last_failure {
                message += &format!("; the last try failed: {}", failure.message);
            }
            Ready::new(
                Readiness::Reconciling,
                deployed_health.max(Health::Progressing),
                wait.reason.ready_reason(),
                message,
            )
        }
        Ok(Outcome::Suspended) => {
            let message = format!("{PREFIX}suspend is set, so this generation is not deployed");
            Ready::new(Readiness::Paused, Health::Suspended, ReadyReason::Suspended, message)
        }
        Ok(Outcome::UpToDate | Outcome::Uninstalled) => Ready::new(
            Readiness::Reconciling,
            Health::Progressing,
            ReadyReason::Progressing,
            "the release has just changed",
        ),
    }
}

fn ready_from_failure(failure: &Failure) -> Ready {
    let reason = go_operator_reason(Some(failure.operation));
    if !failure.is_final() {
        return Ready::new(Readiness::Reconciling, Health::Degraded, reason, &failure.message);
    }
    let Failure { message, tries, .. } = failure;
    let message = format!("{message}. Gave up after {tries} tries: change the resource, or set {PREFIX}reconcile-at");
    Ready::new(Readiness::Stalled, Health::Degraded, reason, message)
}
