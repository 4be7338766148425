//! Releases that `helm` made, and `helm` on releases that we made.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::*;

#[test]
fn a_release_by_helm_is_adopted_with_no_revision_hook_or_restart() {
    let env = TestEnv::new("adopt", &[DEPLOYMENT, SECRET, &hook_pod("migrate", "pre-upgrade", "")]);
    env.helm("install x --set image=two").arg(env.dir().join("chart")).run();
    let state = || (env.get("deployment/x").unwrap()["spec"].take(), env.get("secret/x").unwrap()["data"].take());
    let before = state();
    let _operator = env.start_operator();
    env.deploy(json!({"image": "two"}));
    env.force_reconcile("x");
    assert_eq!((state(), env.history("x").as_str(), env.get("pod/migrate")), (before, "1 deployed", None));
    assert_eq!(env.get("secret/x").unwrap()["metadata"]["ownerReferences"][0]["kind"], "App");
    assert_eq!(env.wait_for_events("Adopted").len(), 1);
    env.delete_resource("x");
    assert_eq!((env.get("deployment/x"), env.history("x")), (None, String::new()));
}

#[test]
fn lists_that_an_upgrade_by_helm_has_reordered_are_adopted_with_no_restart() {
    // The server drops the empty value and the zero, so Helm patches both lists in every upgrade.
    let deployment = r#"apiVersion: apps/v1
kind: Deployment
metadata: {name: x}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: x}}
  template:
    metadata: {labels: {app: x}}
    spec:
      containers:
      - name: c
        image: i
        env: [{name: USER, value: one}, {name: EMPTY, value: ""}, {name: USER, value: two}]
        ports: [{containerPort: 53, protocol: UDP}, {containerPort: 80, hostPort: 0}, {containerPort: 53}]
"#;
    let env = TestEnv::new("reordered", &[deployment]);
    for _ in 0..2 {
        env.helm("upgrade --install x").arg(env.dir().join("chart")).run();
    }
    let template = || env.get("deployment/x").unwrap()["spec"]["template"].take();
    let before = template();
    let container = &before["spec"]["containers"][0];
    assert_eq!(container["env"][2]["name"], "EMPTY", "Helm has not moved the repeat");
    assert_eq!(container["ports"][2]["containerPort"], 80, "Helm has not moved the repeat");

    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.force_reconcile("x");
    assert_eq!((template(), env.history("x").as_str()), (before.clone(), "1 superseded, 2 deployed"));
    env.deploy(json!({"replicas": 2}));
    assert_eq!(template(), before);
}

#[test]
fn a_release_that_differs_is_upgraded_and_one_of_another_chart_is_refused() {
    let env = TestEnv::new("differs", &[MESSAGE, EXTRA]);
    env.helm("install x --set message=old,extra=true").arg(env.dir().join("chart")).run();
    env.write("other/Chart.yaml", "{apiVersion: v2, name: other, version: 1.0.0}");
    env.helm("install theirs").arg(env.dir().join("other")).run();
    let _operator = env.start_operator();
    env.deploy(json!({"message": "new"}));
    assert_eq!((env.config_map_data("extra"), env.history("x").as_str()), (json!(null), "1 superseded, 2 deployed"));
    env.apply_resource("theirs", json!({}), &[]);
    env.wait_for_not_ready("theirs", "OwnershipConflict", "a release of the chart other");
    env.delete_resource("theirs");
    assert_eq!(env.history("theirs"), "1 deployed");
}

#[test]
fn an_existing_object_is_adopted_only_with_helms_ownership_metadata() {
    let env = TestEnv::new("ownership", &[SECRET, MESSAGE]);
    env.kubectl("create configmap x --from-literal=theirs=kept").run();
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"message": "one"}), &[]);
    env.wait_for_not_ready(
        "x",
        "OwnershipConflict",
        "exists and cannot be imported into the current release: invalid ownership metadata",
    );
    assert_eq!((env.get("secret/x"), env.history("x")), (None, String::new()));
    let annotations = json!({"meta.helm.sh/release-name": "x", "meta.helm.sh/release-namespace": env.name});
    env.patch(
        "configmap/x",
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}}),
    );
    env.wait_for_synced("x");
    assert_eq!(env.config_map_data("x"), json!({"message": "one", "theirs": "kept"}));
}

#[test]
fn helm_3_and_4_read_roll_back_and_uninstall_our_releases() {
    for program in ["helm", "helm4"] {
        let env = TestEnv::new("cli", &[MESSAGE, &hook_pod("check", "test", "")]);
        env.write("chart/values.yaml", "default: kept");
        let helm = |words: &str| env.cluster.command(program).words(words).args(["-n", &env.name]);
        let _operator = env.start_operator();
        env.deploy(json!({"message": "one"}));
        env.deploy(json!({"message": "two"}));
        assert_eq!(helm("list -o json").json()[0]["chart"], "app-0.1.0");
        assert_eq!(helm("status x -o json").json()["info"]["description"], "Upgrade complete");
        assert_eq!(helm("history x -o json").json()[0]["status"], "superseded");
        assert_eq!(helm("get values x -a -o json").json(), json!({"default": "kept", "message": "two"}));
        assert!(helm("get all x").run().contains("name: check"));

        env.apply_resource("x", json!({"message": "two"}), &[("suspend", "true")]);
        env.wait_until(&env.resource("x"), "is suspended", |found| found["status"]["health"] == "Suspended");
        helm("rollback x 1").run();
        env.force_reconcile("x");
        assert_eq!(env.config_map_data("x")["message"], "one");
        env.apply_resource("x", json!({"message": "two"}), &[]);
        env.wait_for_history("x", "2 superseded, 3 superseded, 4 deployed");
        assert_eq!(env.config_map_data("x")["message"], "two");

        helm("uninstall x").run();
        env.wait_for_history("x", "1 deployed");
        env.wait_for_message("x", "two");
    }
}

#[test]
fn an_object_that_is_rendered_only_while_it_is_missing_survives_adoption() {
    let once = format!("{{{{ if not (lookup \"v1\" \"Secret\" .Release.Namespace \"x\") }}}}\n{SECRET}{{{{ end }}}}");
    let env = TestEnv::new("once", &[MESSAGE, &once]);
    env.helm("install x").arg(env.dir().join("chart")).run();
    let password = env.get("secret/x").unwrap()["data"].take();
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.force_reconcile("x");
    assert_eq!((env.get("secret/x").unwrap()["data"].take(), env.history("x").as_str()), (password, "1 deployed"));
}

#[test]
fn what_a_failed_upgrade_took_over_outlives_its_rollbacks() {
    let env = TestEnv::new("tookover", &[MESSAGE, EXTRA, &hook_pod("after", "post-upgrade", "")]);
    env.write_watch(json!({"allow": ["adopt"], "timeout": "1ms"}));
    env.kubectl("create configmap extra").run();
    let _operator = env.start_operator();
    let uid = env.uid("configmap/extra");
    env.deploy(json!({}));
    env.apply_resource("x", json!({"extra": true}), &[("adopt", "true")]);
    env.wait_for_current_condition("x", "Stalled=True", "UpgradeError", "Gave up");
    env.deploy(json!({}));
    let metadata = env.get("configmap/extra").unwrap()["metadata"].take();
    assert_eq!(metadata["uid"], uid);
    assert!(metadata["ownerReferences"].is_null(), "{metadata}");
}
