use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::cluster::fake::request_error;
use crate::cluster::health::Health::{Degraded, Healthy, Progressing, Suspended};
use crate::cluster::health::HealthStatus;
use crate::controller::report::ReportedError;
use crate::redact::Redactor;
use crate::release::{Error, Wait};
use crate::resource::Readiness::{Paused, Reconciling, Stalled};
use crate::storage::FailureCause::Hook;
use crate::testing::{failure, inputs};

/// The resource wants the inputs `b`.
fn report(outcome: Outcome, drift: Option<DriftReport>) -> Report {
    Report { drift, wanted: Some(inputs("b")), ..Report::from(Ok(outcome)) }
}

/// The objects of a deployed revision with the inputs `name`.
fn objects(name: &str, health: Health) -> DriftReport {
    DriftReport {
        revision: 2,
        inputs: inputs(name),
        health: HealthStatus::new(health, "why".into()),
        ..DriftReport::default()
    }
}

fn deployed(health: Health) -> Report {
    report(Outcome::UpToDate, Some(objects("b", health)))
}

fn drifted(repair_failure: Option<&str>) -> Report {
    let repair_failure = repair_failure.map(str::to_owned);
    report(
        Outcome::UpToDate,
        Some(DriftReport { drift: vec!["it is missing".into()], repair_failure, ..objects("b", Healthy) }),
    )
}

fn waiting(reason: WaitReason, health: Health) -> Report {
    report(Outcome::Waiting(Wait::until_event(reason, "waiting")), Some(objects("a", health)))
}

fn queued(health: Health) -> Report {
    Report { is_generation_deployed: true, ..waiting(WaitReason::Rollout, health) }
}

fn failed(tries: u32) -> Report {
    report(Outcome::Failed(failure(Hook, tries)), Some(objects("a", Healthy)))
}

fn error(error: Error, lifecycle: Lifecycle) -> Report {
    Report::from(Err(ReportedError::new(&error, lifecycle, &Redactor::default())))
}

fn api_error(code: u16) -> Error {
    request_error(code).into()
}

fn invalid_input() -> Error {
    Error::Source { what: "the Secret".into(), why: "it is not YAML".into() }
}

fn conditions_of(report: &Report) -> Conditions {
    conditions(report, Lifecycle::Deployed, &Settings::default())
}

#[test]
fn a_resource_is_ready_only_if_its_wanted_revision_is_deployed_and_healthy() {
    let old_revision = report(Outcome::UpToDate, Some(objects("a", Healthy)));
    let cases = [
        ("healthy", deployed(Healthy), Readiness::Ready, Healthy, "Healthy"),
        ("rolling out", deployed(Progressing), Reconciling, Progressing, "Progressing"),
        ("a paused Deployment", deployed(Suspended), Paused, Suspended, "Suspended"),
        ("degraded", deployed(Degraded), Stalled, Degraded, "Degraded"),
        ("drift that is left alone", drifted(None), Readiness::Ready, Healthy, "Healthy"),
        ("a failed repair", drifted(Some("forbidden")), Reconciling, Degraded, "RepairFailed"),
        ("a healthy revision of other inputs", old_revision, Reconciling, Progressing, "Progressing"),
        ("waiting", waiting(WaitReason::Rollout, Healthy), Reconciling, Progressing, "WaitingForRollout"),
        ("queued, with its generation deployed", queued(Healthy), Readiness::Ready, Healthy, "Healthy"),
        ("queued, and degraded", queued(Degraded), Stalled, Degraded, "Degraded"),
        ("waiting while degraded", waiting(WaitReason::Hook, Degraded), Reconciling, Degraded, "WaitingForHook"),
        ("a dependency cycle", waiting(WaitReason::DependencyInvalid, Healthy), Stalled, Degraded, "DependencyInvalid"),
        ("rolled back", failed(1), Reconciling, Degraded, "UpgradeError"),
        ("out of tries", failed(3), Stalled, Degraded, "UpgradeError"),
        ("a server error", error(api_error(500), Lifecycle::Deployed), Reconciling, Degraded, "ReconcileError"),
        ("invalid input", error(invalid_input(), Lifecycle::Deployed), Stalled, Degraded, "InvalidInput"),
    ];
    for (name, report, readiness, health, reason) in cases {
        let conditions = conditions_of(&report);
        assert_eq!(
            (conditions.readiness, conditions.health, conditions.ready.reason.as_str()),
            (readiness, health, reason),
            "{name}"
        );
    }
}

#[test]
fn synced_is_about_the_manifest_and_not_about_health() {
    let not_synced = |reason, message| Synced::False(Explanation::new(reason, message));
    let cases = [
        (deployed(Degraded), Synced::True),
        (drifted(None), not_synced("Drifted", "it is missing")),
        (waiting(WaitReason::Hook, Healthy), not_synced("WaitingForHook", "waiting")),
        (queued(Healthy), not_synced("WaitingForRollout", "waiting")),
        (failed(1), not_synced("UpgradeError", "it broke")),
    ];
    for (report, expected) in cases {
        assert_eq!(conditions_of(&report).synced, expected);
    }
}

#[test]
fn errors_set_the_conditions_of_the_go_operator() {
    let retrying = Report { failure: Some(failure(Hook, 1)), ..waiting(WaitReason::Hook, Healthy) };
    // The last two columns are the reasons of ReleaseFailed and of Irreconcilable.
    let cases = [
        ("healthy", deployed(Healthy), None, None),
        ("any error of an install", error(invalid_input(), Lifecycle::New), Some("InstallError"), None),
        ("a rejected upgrade", error(api_error(422), Lifecycle::Deployed), Some("UpgradeError"), None),
        ("invalid input", error(invalid_input(), Lifecycle::Deployed), None, Some("ReconcileError")),
        ("an uninstall", error(api_error(403), Lifecycle::Deleted), Some("UninstallError"), None),
        ("a recorded failure", failed(1), Some("UpgradeError"), None),
        ("during its retry", retrying, Some("UpgradeError"), None),
        ("a failed repair", drifted(Some("forbidden")), None, Some("ReconcileError")),
    ];
    for (name, report, release_failed, irreconcilable) in cases {
        let conditions = conditions_of(&report);
        assert_eq!(conditions.release_failed.map(|why| why.reason), release_failed, "{name}");
        assert_eq!(conditions.irreconcilable.map(|why| why.reason), irreconcilable, "{name}");
    }
}

#[test]
fn a_suspended_resource_stays_ready_until_it_is_edited() {
    let suspended = |name, health| report(Outcome::Suspended, Some(objects(name, health)));
    let cases = [
        ("healthy", suspended("b", Healthy), Readiness::Ready, Suspended),
        ("degraded", suspended("b", Degraded), Paused, Suspended),
        ("edited", suspended("a", Healthy), Paused, Suspended),
        ("with invalid input", error(invalid_input(), Lifecycle::Deployed), Stalled, Degraded),
    ];
    for (name, report, readiness, health) in cases {
        let conditions = conditions(&report, Lifecycle::Deployed, &Settings { suspend: true, ..Settings::default() });
        assert_eq!((conditions.readiness, conditions.health), (readiness, health), "{name}");
    }
}

#[test]
fn the_message_of_a_dead_end_names_the_way_out() {
    let retrying = Report { failure: Some(failure(Hook, 1)), ..waiting(WaitReason::Hook, Healthy) };
    let cases = [
        (
            failed(3),
            Lifecycle::Deployed,
            "it broke. Gave up after 3 tries: change the resource, or set helm-operator.rs/reconcile-at",
        ),
        (failed(1), Lifecycle::Deleted, "it broke. To leave the release in place instead, set helm-operator.rs/orphan"),
        (retrying, Lifecycle::Deployed, "waiting; the last try failed: it broke"),
    ];
    for (report, lifecycle, expected) in cases {
        assert_eq!(conditions(&report, lifecycle, &Settings::default()).ready.message, expected);
    }
}

#[test]
fn an_error_gets_one_event_however_often_it_repeats() {
    let showing = |name: &str, message: &str| {
        Status::deserialize(json!({"conditions": [{"type": name, "status": "True", "message": message}]})).unwrap()
    };
    let invalid = || error(invalid_input(), Lifecycle::New);
    let cases = [
        ("no error", deployed(Healthy), Status::default(), None),
        ("a failure that had its own Event", failed(1), Status::default(), None),
        ("a first error", invalid(), Status::default(), Some("InvalidInput")),
        ("another error", invalid(), showing("ReleaseFailed", "something else"), Some("InvalidInput")),
        ("the same error", invalid(), showing("ReleaseFailed", &invalid_input().to_string()), None),
        ("a failed repair", drifted(Some("forbidden")), Status::default(), Some("RepairFailed")),
        ("the same failed repair", drifted(Some("forbidden")), showing("Irreconcilable", "forbidden"), None),
    ];
    for (name, report, before, expected) in cases {
        assert_eq!(new_error(&report, &before).map(|why| why.reason), expected, "{name}");
    }
}
