use serde_json::{Value, json};

use super::*;
use crate::json;

fn with_object<T>(kind: &str, spec: Value, status: Value, look: impl FnOnce(&ApiResource, &RawObject) -> T) -> T {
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

/// A Pod of the ReplicaSet `owner`, that was created at this minute and whose container waits for this reason.
fn pod(name: &str, owner: &str, minute: u32, reason: &str) -> Value {
    let hash = owner.rsplit('-').next();
    json!({
        "metadata": {
            "name": name,
            "creationTimestamp": format!("2026-01-01T00:{minute:02}:00Z"),
            "labels": {"pod-template-hash": hash, "controller-revision-hash": hash},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": "1"}],
        },
        "status": {"containerStatuses": [{"state": if reason.is_empty() { json!({}) } else { json!({"waiting": {"reason": reason}}) }}]},
    })
}

fn choose(kind: &str, mut spec: Value, pods: &[Value]) -> Option<Suspect> {
    spec["selector"] = json!({"matchLabels": {"app": "web"}});
    let workload = with_object(kind, spec, json!({"updateRevision": "new"}), Workload::of).unwrap();
    let mut choice = Choice::new(&workload);
    for pod in pods {
        choice.add(&json::bytes(pod));
    }
    choice.finish()
}

#[test]
fn the_pod_to_name_is_a_current_one_of_this_workload_with_the_clearest_cause() {
    let broken = |name: &str, owner: &str, minute: u32| pod(name, owner, minute, "ErrImagePull");
    let mut terminating = broken("a", "web-new", 1);
    terminating["metadata"]["deletionTimestamp"] = "2026-01-01T01:00:00Z".into();
    let mut evicted = broken("a", "web-new", 1);
    evicted["status"] = json!({"phase": "Failed", "reason": "Evicted"});
    let cases = [
        (
            "a cause beats a newer Pod",
            vec![broken("a", "web-new", 1), pod("b", "web-new", 2, "ContainerCreating")],
            Some("a"),
        ),
        ("the newer of two", vec![broken("a", "web-new", 1), broken("b", "web-new", 2)], Some("b")),
        ("the first of two as old", vec![broken("a", "web-new", 1), broken("b", "web-new", 1)], Some("a")),
        ("an old template", vec![pod("a", "web-new", 2, ""), broken("b", "web-old", 1)], None),
        ("another Deployment", vec![broken("a", "web-api-new", 1)], None),
        ("terminating", vec![terminating], None),
        ("evicted", vec![evicted], None),
    ];
    for (name, pods, expected) in cases {
        assert_eq!(choose("Deployment", json!({}), &pods).map(|suspect| suspect.name).as_deref(), expected, "{name}");
    }
}

#[test]
fn a_stateful_set_that_goes_in_order_does_not_replace_a_broken_pod() {
    let cases = [("OrderedReady", "web-old", true), ("OrderedReady", "web-new", false), ("Parallel", "web-old", false)];
    for (policy, revision, is_outdated) in cases {
        let suspect =
            choose("StatefulSet", json!({"podManagementPolicy": policy}), &[pod("a", revision, 1, "ErrImagePull")]);
        assert_eq!(suspect.unwrap().is_outdated, is_outdated, "{policy} {revision}");
    }
}
