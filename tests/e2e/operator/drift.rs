//! Drift repair. The period is an hour unless a test says otherwise, so each repair comes from a watch.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{World, eventually};

#[test]
fn any_object_is_repaired_at_once_with_all_its_marks() {
    let far = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: far, namespace: {{ .Values.far }}}\n";
    let kept =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}\n";
    let w = World::new("drift", &[MESSAGE, CLUSTER_ROLE, far, kept]);
    let other = w.cluster.namespace("drift-far");
    let _operator = w.start();
    w.deploy(json!({"message": "one", "far": other.name}));
    let role = format!("clusterrole/{}", w.name);
    for (namespace, object) in [(&*w, "configmap/x"), (&w, "configmap/kept"), (&w, &role), (&other, "configmap/far")] {
        let before = namespace.get(object).unwrap()["metadata"].take();
        namespace.kubectl("delete --wait=false").arg(object).run();
        let after = namespace.wait_until(object, "is back", |found| found["metadata"]["uid"] != before["uid"]);
        for field in ["labels", "annotations", "ownerReferences"] {
            assert_eq!(after["metadata"][field], before[field]);
        }
    }
    w.patch("configmap/x", json!({"metadata": {"labels": null}, "data": {"message": "edited", "theirs": "kept"}}));
    let repaired = w
        .wait_until("configmap/x", "is repaired", |found| found["data"] == json!({"message": "one", "theirs": "kept"}));
    assert_eq!(repaired["metadata"]["labels"]["helm.sdk.operatorframework.io/chart"], "app");
    eventually("an Event names the field", || {
        w.events("DriftRepaired").iter().any(|message| message.ends_with("at /data/message"))
    });
    assert_eq!(w.history("x"), "1 deployed");
}

#[test]
fn replicas_are_an_autoscalers_to_set_but_not_kubectls() {
    let autoscaler = r#"apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: x}
spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}}
"#;
    let w = World::new("hpa", &[DEPLOYMENT, &when("scaled", autoscaler)]);
    let _operator = w.start();
    let has = |count: i64| {
        w.wait_until("deployment/x", &format!("has {count} replicas"), |found| found["spec"]["replicas"] == count);
    };
    w.deploy(json!({}));
    w.kubectl("scale deployment/x --replicas=2").run();
    has(1);
    w.deploy(json!({"scaled": true}));
    has(3);
    w.prod("x");
    w.deploy(json!({"scaled": true, "image": "two"}));
    assert_eq!(
        (w.get("deployment/x").unwrap()["spec"]["replicas"].take(), w.events("DriftRepaired").len()),
        (json!(3), 1)
    );
    w.deploy(json!({"image": "two"}));
    has(1);
}

#[test]
fn a_repair_that_keeps_being_undone_backs_off_for_that_object_alone() {
    let w = World::new("fight", &[MESSAGE, EXTRA]);
    let _operator = w.start();
    w.deploy(json!({"message": "ours", "extra": true}));
    eventually("repairs back off", || {
        w.patch("configmap/x", json!({"data": {"message": "theirs"}}));
        w.condition("x", "Synced")
            .is_some_and(|synced| synced["message"].as_str().is_some_and(|text| text.contains("backing off")))
    });
    w.kubectl("delete configmap extra").run();
    w.shows("extra", "extra");
    w.shows("x", "ours");
}

#[test]
fn without_self_heal_drift_is_reported_and_left() {
    let w = World::new("noheal", &[MESSAGE]);
    w.watch(json!({"selfHeal": false}));
    let _operator = w.start();
    w.deploy(json!({"message": "one"}));
    w.patch("configmap/x", json!({"data": {"message": "edited"}}));
    w.reaches("x", "Synced", "False", "was changed at /data/message");
    w.prod("x");
    assert_eq!(w.data("x")["message"], "edited");
    w.patch("configmap/x", json!({"data": {"message": "one"}}));
    w.synced("x");
    w.kubectl("delete configmap x").run();
    w.refused("x", "is missing");
}

#[test]
fn ignored_fields_survive_repair_and_upgrade() {
    let w = World::new("ignored", &[DEPLOYMENT]);
    w.watch(
        json!({"ignoreDifferences": [{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]}),
    );
    let _operator = w.start();
    w.deploy(json!({}));
    w.kubectl("scale deployment/x --replicas=3").run();
    w.prod("x");
    w.deploy(json!({"image": "two", "replicas": 2}));
    let spec = w.get("deployment/x").unwrap()["spec"].take();
    assert_eq!((&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]), (&json!(3), &json!("two")));
}

#[test]
fn a_kind_that_may_not_be_watched_is_checked_on_the_timer() {
    let w = World::new("blind", &[]);
    w.write("chart/templates/map.yaml", MESSAGE);
    w.grant("get create patch delete", "configmaps");
    let operator = w.start_with("--reconcile-period=200ms");
    w.deploy(json!({"message": "one"}));
    for _ in 0..2 {
        w.kubectl("delete configmap x --wait=false").run();
        w.shows("x", "one");
    }
    assert_eq!(operator.log().matches("falling back to timed checks").count(), 1);
}

#[test]
fn a_job_that_is_meant_to_be_collected_is_not_run_again() {
    let job = r#"apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}
"#;
    let w = World::new("ttl", &[job]);
    let _operator = w.start();
    w.deploy(json!({}));
    w.run_pods("job-name=once", "Succeeded");
    w.wait_until_gone("job/once");
    w.prod("x");
    w.reaches("x", "Ready", "True", "");
    assert_eq!(w.get("job/once"), None);
}
