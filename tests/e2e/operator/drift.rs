//! Drift repair. The period is an hour unless a test says otherwise, so each repair comes from a watch.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

#[test]
fn any_object_is_repaired_at_once_with_its_ownership_metadata() {
    let external = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: external, namespace: {{ .Values.external }}}\n";
    let kept =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}\n";
    let env = TestEnv::new("drift", &[MESSAGE, CLUSTER_ROLE, external, kept]);
    let other = env.cluster.namespace("drift-other");
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one", "external": other.name}));
    let role = format!("clusterrole/{}", env.name);
    for (namespace, object) in
        [(&*env, "configmap/x"), (&env, "configmap/kept"), (&env, &role), (&other, "configmap/external")]
    {
        let before = namespace.get(object).unwrap()["metadata"].take();
        namespace.kubectl("delete --wait=false").arg(object).run();
        let after = namespace.wait_until(object, "is back", |found| found["metadata"]["uid"] != before["uid"]);
        for field in ["labels", "annotations", "ownerReferences"] {
            assert_eq!(after["metadata"][field], before[field]);
        }
    }
    env.patch("configmap/x", json!({"metadata": {"labels": null}, "data": {"message": "edited", "theirs": "kept"}}));
    let repaired = env
        .wait_until("configmap/x", "is repaired", |found| found["data"] == json!({"message": "one", "theirs": "kept"}));
    assert_eq!(repaired["metadata"]["labels"]["helm.sdk.operatorframework.io/chart"], "app");
    eventually("an Event names the field", || {
        env.wait_for_events("DriftRepaired").iter().any(|message| message.ends_with("at /data/message"))
    });
    assert_eq!(env.history("x"), "1 deployed");
}

#[test]
fn an_autoscaler_may_set_replicas_but_kubectl_may_not() {
    let autoscaler = r#"apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: x}
spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}}
"#;
    let env = TestEnv::new("hpa", &[DEPLOYMENT, &when("scaled", autoscaler)]);
    let _operator = env.start_operator();
    let wait_for_replicas = |count: i64| {
        env.wait_until("deployment/x", &format!("has {count} replicas"), |found| found["spec"]["replicas"] == count);
    };
    env.deploy(json!({}));
    env.kubectl("scale deployment/x --replicas=2").run();
    wait_for_replicas(1);
    env.deploy(json!({"scaled": true}));
    wait_for_replicas(3);
    env.force_reconcile("x");
    env.deploy(json!({"scaled": true, "image": "two"}));
    assert_eq!(
        (env.get("deployment/x").unwrap()["spec"]["replicas"].take(), env.wait_for_events("DriftRepaired").len()),
        (json!(3), 1)
    );
    env.deploy(json!({"image": "two"}));
    wait_for_replicas(1);
}

#[test]
fn a_repair_that_keeps_being_undone_backs_off_for_that_object_alone() {
    let env = TestEnv::new("fight", &[MESSAGE, EXTRA]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "ours", "extra": true}));
    eventually("repairs back off", || {
        env.patch("configmap/x", json!({"data": {"message": "theirs"}}));
        env.condition("x", "Synced")
            .is_some_and(|synced| synced["message"].as_str().is_some_and(|text| text.contains("backing off")))
    });
    env.kubectl("delete configmap extra").run();
    env.wait_for_message("extra", "extra");
    env.wait_for_message("x", "ours");
}

#[test]
fn without_self_heal_drift_is_reported_and_left() {
    let env = TestEnv::new("noheal", &[MESSAGE]);
    env.write_watch(json!({"selfHeal": false}));
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.patch("configmap/x", json!({"data": {"message": "edited"}}));
    env.wait_for_current_condition("x", "Synced=False", "Drifted", "was changed at /data/message");
    env.force_reconcile("x");
    assert_eq!(env.config_map_data("x")["message"], "edited");
    env.patch("configmap/x", json!({"data": {"message": "one"}}));
    env.wait_for_synced("x");
    env.kubectl("delete configmap x").run();
    env.wait_for_not_ready("x", "Degraded", "is missing");
}

#[test]
fn ignored_fields_survive_repair_and_upgrade() {
    let env = TestEnv::new("ignored", &[DEPLOYMENT]);
    env.write_watch(
        json!({"ignoreDifferences": [{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]}),
    );
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.kubectl("scale deployment/x --replicas=3").run();
    env.force_reconcile("x");
    env.deploy(json!({"image": "two", "replicas": 2}));
    let spec = env.get("deployment/x").unwrap()["spec"].take();
    assert_eq!((&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]), (&json!(3), &json!("two")));
}

#[test]
fn a_kind_that_may_not_be_watched_is_checked_on_the_timer() {
    let env = TestEnv::new("unwatchable", &[]);
    env.write("chart/templates/map.yaml", MESSAGE);
    env.grant("get create patch delete", "configmaps");
    let operator = env.start_operator_with("--reconcile-period=200ms");
    env.deploy(json!({"message": "one"}));
    for _ in 0..2 {
        env.kubectl("delete configmap x --wait=false").run();
        env.wait_for_message("x", "one");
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
    let env = TestEnv::new("ttl", &[job]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.set_pod_phase("job-name=once", "Succeeded");
    env.wait_until_gone("job/once");
    env.force_reconcile("x");
    env.wait_for_ready("x");
    assert_eq!(env.get("job/once"), None);
}
