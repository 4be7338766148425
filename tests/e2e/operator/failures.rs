//! Bad input, requests that the API server rejects, and how the operator reports them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

#[test]
fn a_failed_install_keeps_its_claim_and_its_password() {
    let env = TestEnv::new("badinstall", &[CLAIM, SECRET, SERVICE]);
    env.kubectl("create quota none --hard=services=0").run();
    env.wait_until("quota/none", "is counted", |quota| quota["status"]["used"].is_object());
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_current_condition("x", "ReleaseFailed=True", "InstallError", "exceeded quota");
    let state = || (env.uid("pvc/data"), env.get("secret/x").unwrap()["data"].take());
    let before = state();
    env.force_reconcile("x");
    env.kubectl("delete quota none").run();
    env.wait_for_synced("x");
    assert_eq!((state(), env.history("x").as_str(), env.condition("x", "ReleaseFailed")), (before, "1 deployed", None));
}

#[test]
fn a_rejected_upgrade_rolls_back_once_and_keeps_others_fields() {
    let env = TestEnv::new("rejected", &[MESSAGE, EXTRA, SERVICE, &when("extra", CLAIM)]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "good"}));
    env.kubectl("annotate service/x configmap/x theirs=kept").run();
    env.apply_resource("x", json!({"message": "bad", "extra": true, "type": "NodeIP"}), &[]);
    env.wait_for_current_condition("x", "ReleaseFailed=True", "UpgradeError", "NodeIP");
    env.wait_for_history("x", "1 superseded, 2 failed, 3 deployed");
    let rolled_back = env.get("configmap/x").unwrap();
    assert_eq!([&rolled_back["data"]["message"], &rolled_back["metadata"]["annotations"]["theirs"]], ["good", "kept"]);
    assert_eq!(env.get("configmap/extra"), None);
    assert!(env.get("pvc/data").unwrap()["metadata"]["deletionTimestamp"].is_null());
    assert!(env.wait_for_events("RolledBack")[0].contains("NodeIP"));
    assert!(env.wait_for_events("UpgradeFailed")[0].contains("NodeIP"));

    eventually("the upgrade has had two more dry runs", || {
        env.writes().iter().filter(|request| *request == "patch services/x?dryRun").count() >= 2
    });
    assert_eq!(
        (env.get("configmap/x").unwrap(), env.history("x").as_str()),
        (rolled_back, "1 superseded, 2 failed, 3 deployed")
    );
    assert_eq!(env.condition("x", "Deployed").unwrap()["status"], "True");

    env.deploy(json!({"message": "good"}));
    env.wait_until_gone("pvc/data");
    assert_eq!(
        (env.history("x").as_str(), env.condition("x", "ReleaseFailed")),
        ("1 superseded, 2 failed, 3 deployed", None)
    );
}

#[test]
fn a_quota_that_only_the_sum_exceeds_piles_up_no_revisions() {
    let services = r#"{{ range until (int .Values.count) }}
---
apiVersion: v1
kind: Service
metadata: {name: s{{ . }}}
spec: {ports: [{port: 80}]}
{{ end }}"#;
    let env = TestEnv::new("quota", &[services]);
    env.kubectl("create quota two --hard=services=2").run();
    env.wait_until("quota/two", "is counted", |quota| quota["status"]["used"].is_object());
    let _operator = env.start_operator();
    env.deploy(json!({"count": 1}));
    env.apply_resource("x", json!({"count": 3}), &[]);
    env.wait_for_history("x", "3 superseded, 4 failed, 5 deployed");
    for _ in 0..2 {
        env.force_reconcile("x");
    }
    assert_eq!(env.history("x"), "3 superseded, 4 failed, 5 deployed");
    env.kubectl("delete quota two").run();
    env.force_reconcile("x");
    env.wait_for_synced("x");
}

#[test]
fn an_immutable_field_stops_the_upgrade_and_the_workload_stays() {
    let env =
        TestEnv::new("immutable", &[&DEPLOYMENT.replace("{app: \"{{ .Release.Name }}\"", "{app: {{ .Values.app }}")]);
    let _operator = env.start_operator();
    env.deploy(json!({"app": "a"}));
    let identity = || env.get("deployment/x").map(|found| (found["metadata"]["uid"].clone(), found["spec"].clone()));
    let before = identity();
    env.apply_resource("x", json!({"app": "b"}), &[]);
    env.wait_for_not_ready("x", "UpgradeError", "spec.selector");
    env.wait_for_history("x", "1 superseded, 2 failed, 3 deployed");
    assert_eq!(identity(), before);
}

#[test]
fn a_template_error_changes_nothing_and_repairs_go_on() {
    let env = TestEnv::new(
        "template",
        &[MESSAGE, "{{ if .Values.broken }}{{ required \"a host is needed\" .Values.host }}{{ end }}"],
    );
    let _operator = env.start_operator();
    env.apply_resource("new", json!({"broken": true}), &[]);
    env.wait_for_current_condition("new", "ReleaseFailed=True", "InstallError", "a host is needed");
    assert!(env.get(&env.resource("new")).unwrap()["metadata"]["finalizers"].is_null());

    env.deploy(json!({"message": "good"}));
    env.apply_resource("x", json!({"message": "bad", "broken": true}), &[]);
    env.wait_for_current_condition("x", "Irreconcilable=True", "ReconcileError", "templates/1.yaml");
    env.wait_for_current_condition("x", "Stalled=True", "RenderFailed", "a host is needed");
    env.kubectl("delete configmap x").run();
    env.wait_for_message("x", "good");
    assert_eq!(env.history("x"), "1 deployed");
    env.delete_resource("x");
    assert_eq!(env.config_map_data("x"), json!(null));
}

#[test]
fn a_bad_resource_never_blocks_its_own_deletion() {
    let env = TestEnv::new("badcr", &[MESSAGE]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!(null), &[("helm.sdk.operatorframework.io/reconcile-period", "5")]);
    env.wait_for_synced("x");
    assert!(env.wait_for_events("InvalidAnnotation")[0].contains("reconcile-period is \"5\""));
    env.patch(&env.resource("x"), json!({"spec": ["a list"]}));
    env.wait_for_not_ready("x", "InvalidInput", "must be a map");
    env.patch(&env.resource("x"), format!(r#"{{"spec": {}1{}}}"#, r#"{"a":"#.repeat(200), "}".repeat(200)));
    eventually("the status reports the nesting", || {
        env.kubectl("get -o jsonpath={.status}").arg(env.resource("x")).run().contains("nested too deeply")
    });
    env.kubectl("annotate").arg(env.resource("x")).arg("helm-operator.rs/depends-on=nonsense").run();
    env.kubectl("delete --timeout=100s").arg(env.resource("x")).run();
    assert_eq!((env.config_map_data("x"), env.history("x")), (json!(null), String::new()));
}

#[test]
fn a_record_that_would_not_fit_is_refused_before_any_write() {
    let noise = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: noise}\ndata: {a: {{ randBytes 900000 }}}\n";
    let env = TestEnv::new("toolarge", &[MESSAGE, noise]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "InstallError", "a Secret holds at most 1024 KiB");
    assert_eq!((env.config_map_data("x"), env.history("x")), (json!(null), String::new()));
}

#[test]
fn secret_values_stay_out_of_status_events_and_logs() {
    let env = TestEnv::new(
        "redact",
        &[
            SECRET,
            &SERVICE
                .replace(".Values.type | default", "ternary .Values.password \"\" (eq .Values.leak true) | default"),
        ],
    );
    env.write("chart/templates/NOTES.txt", "Log in with {{ .Values.password }}");
    env.write_watch(json!({"overrideValues": {"password": "correct-horse"}}));
    let operator = env.start_operator_with("--zap-log-level=debug");
    env.deploy(json!({"leak": false}));
    env.apply_resource("x", json!({"leak": true}), &[]);
    env.wait_for_not_ready("x", "UpgradeError", "Unsupported value: \"REDACTED\"");
    env.wait_for_events("RolledBack");
    let visible = [env.status("x").to_string(), env.kubectl("get events -o json").run(), operator.log()].concat();
    assert!(visible.contains("Log in with REDACTED"), "{visible}");
    assert!(visible.contains("password: REDACTED"), "{visible}");
    assert!(!visible.contains("correct-horse"), "{visible}");
    assert!(!visible.contains(&BASE64_STANDARD.encode("correct-horse")), "{visible}");
}

#[test]
fn a_crd_that_prunes_the_status_causes_no_loop() {
    let env = TestEnv::new("pruned", &[SECRET, MESSAGE]);
    let mut definition = env.crd("App", "Namespaced");
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": open}}});
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": open, "status": status}});
    env.cluster.install_crds(definition);
    let operator = env.start_operator();
    env.apply_resource("x", json!({"message": "one"}), &[]);
    operator.wait_for_log("The CRD prunes status.release");
    assert_status_writes_end(&env, 5);
    let password = env.get("secret/x").unwrap()["data"].take();
    drop(operator);
    let _operator = env.start_operator();
    env.kubectl("delete configmap x").run();
    env.wait_for_message("x", "one");
    assert_status_writes_end(&env, 12);
    assert_eq!((env.get("secret/x").unwrap()["data"].take(), env.history("x").as_str()), (password, "1 deployed"));
}

/// Asserts that the operator stops writing the status of `x`, after at most `limit` writes since the test began.
///
/// With a pruned status, every reconcile writes it, and whether a watch event adds one more reconcile is a race. So the
/// limit has some slack.
#[track_caller]
fn assert_status_writes_end(env: &TestEnv, limit: usize) {
    let count = || env.writes().iter().filter(|write| *write == "patch apps/x/status").count();
    eventually("the status is not written during the whole life of another release", || {
        let before = count();
        env.apply_resource("other", json!({"message": "other"}), &[]);
        env.wait_for_message("other", "other");
        env.delete_resource("other");
        let after = count();
        assert!(after <= limit, "the status was written {after} times");
        after == before
    });
}

#[test]
fn a_value_of_the_wrong_type_is_named_without_quoting_the_object() {
    let env =
        TestEnv::new("mistyped", &["apiVersion: v1\nkind: Secret\nmetadata: {name: x}\ndata: {a: {{ .Values.a }}}\n"]);
    let _operator = env.start_operator();
    env.deploy(json!({"a": "eA=="}));
    env.patch("secret/x", json!({"data": {"theirs": "dGhlaXJz"}}));
    env.apply_resource("x", json!({"a": 7}), &[]);
    let message = env.wait_for_current_condition("x", "ReleaseFailed=True", "UpgradeError", "cannot unmarshal number")
        ["message"]
        .to_string();
    assert!(!message.contains("dGhlaXJz"), "{message}");
}

#[test]
fn orphan_removes_owner_references_after_a_failed_install_and_a_kept_hook_has_none() {
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: kept, annotations: {helm.sh/hook: pre-install, helm.sh/resource-policy: keep}}\n";
    let env = TestEnv::new("halfway", &[CLAIM, SERVICE, hook]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"type": "NodeIP"}), &[]);
    env.wait_for_current_condition("x", "ReleaseFailed=True", "InstallError", "NodeIP");
    assert!(env.get("secret/kept").unwrap()["metadata"]["ownerReferences"].is_null());
    env.apply_resource("x", json!({"type": "NodeIP"}), &[("orphan", "true")]);
    env.wait_until("pvc/data", "has no owner", |claim| claim["metadata"]["ownerReferences"].is_null());
}
