use serde_json::{Value, json};

use super::*;
use crate::json;

pub fn with_object<T>(kind: &str, spec: Value, status: Value, look: impl FnOnce(&ApiResource, &RawObject) -> T) -> T {
    let api_version = match kind {
        "Pod" | "ReplicationController" => "v1",
        "Job" => "batch/v1",
        _ => "apps/v1",
    };
    let object = json!({"metadata": {"name": "web", "uid": "1", "generation": 2}, "spec": spec, "status": status});
    look(&ApiResource::well_known(api_version, kind), &RawObject::parse(&json::bytes(&object)).unwrap())
}

#[test]
fn pods_are_worth_reading_only_once_the_controller_has_left_the_workload_unready() {
    let counts = |generation: i64, ready: i64| json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "availableReplicas": ready});
    let started =
        |active: i64, ready: i64| json!({"startTime": "2026-01-01T00:00:00Z", "active": active, "ready": ready});
    let has = |condition: &str| json!({"conditions": [{"type": condition, "status": "True"}]});
    let creating = json!({"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]});
    let cases = [
        ("Deployment", json!({}), json!({}), Phase::Unseen),
        ("Deployment", json!({}), counts(1, 0), Phase::Unseen),
        ("Deployment", json!({}), counts(2, 0), Phase::Unready),
        ("Deployment", json!({}), counts(2, 1), Phase::Ready),
        ("Deployment", json!({"paused": true, "replicas": 2}), counts(2, 0), Phase::Done),
        ("Job", json!({}), json!({}), Phase::Unseen),
        ("Job", json!({}), started(1, 0), Phase::Unready),
        ("Job", json!({}), started(0, 0), Phase::Unready),
        ("Job", json!({}), started(1, 1), Phase::Ready),
        ("Job", json!({}), has("Failed"), Phase::Failed),
        ("Job", json!({}), has("Complete"), Phase::Done),
        ("Pod", json!({}), json!({"phase": "Pending"}), Phase::Done),
        ("Pod", json!({}), creating, Phase::Unready),
        ("Pod", json!({}), json!({"phase": "Failed"}), Phase::Done),
    ];
    for (kind, spec, status, expected) in cases {
        let phase = with_object(kind, spec, status.clone(), |resource, object| {
            Phase::of(resource, object, &object.summary(resource).health)
        });
        assert_eq!(phase, expected, "{kind} {status}");
    }
}

#[test]
fn a_selector_is_read_in_either_form_and_never_selects_every_pod() {
    let expression = json!({"key": "tier", "operator": "In", "values": ["a", "b"]});
    let cases = [
        (json!({"matchLabels": {"app": "web"}, "matchExpressions": [expression]}), Some("app=web,tier in (a,b)")),
        (json!({"app": "web"}), Some("app=web")),
        (json!({}), None),
        (json!(null), None),
    ];
    for (written, expected) in cases {
        assert_eq!(selector(&json::bytes(&json!({"spec": {"selector": written}}))).as_deref(), expected);
    }
}
