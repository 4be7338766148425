use serde_json::{Value, json};

use super::*;
use crate::cluster::pods::workload::tests::with_object;
use crate::json;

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

fn choose(kind: &str, mut spec: Value, pods: &[Value]) -> Vec<Suspect> {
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
    let mut ready = pod("a", "web-old", 2, "");
    ready["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    let mut stranded = terminating.clone();
    stranded["status"] =
        json!({"conditions": [{"type": "ContainersReady", "status": "True"}, {"type": "Ready", "status": "False"}]});
    let creating = || pod("b", "web-new", 2, "ContainerCreating");
    let cases = [
        ("a cause beats a newer Pod", "Deployment", vec![broken("a", "web-new", 1), creating()], "a"),
        ("the newer of two", "Deployment", vec![broken("a", "web-new", 1), broken("b", "web-new", 2)], "b"),
        ("the first of two as old", "Deployment", vec![broken("a", "web-new", 1), broken("b", "web-new", 1)], "a"),
        ("an old template", "Deployment", vec![pod("a", "web-new", 2, ""), broken("b", "web-old", 1)], ""),
        ("a drain during a stuck rollout", "Deployment", vec![ready, broken("b", "web-new", 1)], "b"),
        ("another Deployment", "Deployment", vec![broken("a", "web-api-new", 1)], ""),
        ("terminating", "StatefulSet", vec![terminating], ""),
        ("terminating on a lost node", "StatefulSet", vec![stranded.clone()], "a"),
        ("replaced from a lost node", "Deployment", vec![stranded], ""),
        ("evicted", "Deployment", vec![evicted.clone()], ""),
        ("a retry comes before the failed try", "Job", vec![evicted, creating()], "b a"),
    ];
    for (name, kind, pods, expected) in cases {
        let names: Vec<String> = choose(kind, json!({}), &pods).into_iter().map(|suspect| suspect.name).collect();
        assert_eq!(names.join(" "), expected, "{name}");
    }
}

#[test]
fn a_stateful_set_that_goes_in_order_does_not_replace_a_broken_pod() {
    let cases = [
        (json!({}), "web-old", true),
        (json!({}), "web-new", false),
        (json!({"podManagementPolicy": "Parallel"}), "web-old", false),
        (json!({"updateStrategy": {"rollingUpdate": {"partition": 0}}}), "web-old", true),
        (json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}), "web-old", false),
    ];
    for (spec, revision, is_outdated) in cases {
        let suspects = choose("StatefulSet", spec.clone(), &[pod("a", revision, 1, "ErrImagePull")]);
        assert_eq!(suspects[0].is_outdated, is_outdated, "{spec} {revision}");
    }
}
