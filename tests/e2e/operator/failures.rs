//! Bad input, refusals, and what is said about them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::templates::*;
use crate::support::{World, eventually};

#[test]
fn a_failed_install_keeps_its_claim_and_its_password() {
    let w = World::new("badinstall", &[CLAIM, SECRET, SERVICE]);
    w.kubectl("create quota none --hard=services=0").run();
    w.wait_until("quota/none", "is counted", |quota| quota["status"]["used"].is_object());
    let _operator = w.start();
    w.put("x", json!({}), &[]);
    assert_eq!(w.reaches("x", "ReleaseFailed", "True", "exceeded quota")["reason"], "InstallError");
    let state = || (w.uid("pvc/data"), w.get("secret/x").unwrap()["data"].take());
    let before = state();
    w.prod("x");
    w.kubectl("delete quota none").run();
    w.synced("x");
    assert_eq!((state(), w.history("x").as_str(), w.condition("x", "ReleaseFailed")), (before, "1 deployed", None));
}

#[test]
fn a_refused_upgrade_rolls_back_once_and_keeps_others_fields() {
    let w = World::new("refused", &[MESSAGE, EXTRA, SERVICE, &when("extra", CLAIM)]);
    let _operator = w.start();
    w.deploy(json!({"message": "good"}));
    w.kubectl("annotate service/x configmap/x theirs=kept").run();
    w.put("x", json!({"message": "bad", "extra": true, "type": "NodeIP"}), &[]);
    assert_eq!(w.reaches("x", "ReleaseFailed", "True", "NodeIP")["reason"], "UpgradeError");
    w.has_history("x", "1 superseded, 2 failed, 3 deployed");
    let rolled_back = w.get("configmap/x").unwrap();
    assert_eq!([&rolled_back["data"]["message"], &rolled_back["metadata"]["annotations"]["theirs"]], ["good", "kept"]);
    assert_eq!(w.get("configmap/extra"), None);
    assert!(w.get("pvc/data").unwrap()["metadata"]["deletionTimestamp"].is_null());
    assert!(w.events("RolledBack")[0].contains("NodeIP"));
    assert!(w.events("UpgradeFailed")[0].contains("NodeIP"));

    eventually("it has been tried twice more", || {
        w.writes().iter().filter(|request| *request == "patch services/x?dryRun").count() >= 2
    });
    assert_eq!(
        (w.get("configmap/x").unwrap(), w.history("x").as_str()),
        (rolled_back, "1 superseded, 2 failed, 3 deployed")
    );
    assert_eq!(w.condition("x", "Deployed").unwrap()["status"], "True");

    w.deploy(json!({"message": "good"}));
    w.wait_until_gone("pvc/data");
    assert_eq!(
        (w.history("x").as_str(), w.condition("x", "ReleaseFailed")),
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
    let w = World::new("quota", &[services]);
    w.kubectl("create quota two --hard=services=2").run();
    w.wait_until("quota/two", "is counted", |quota| quota["status"]["used"].is_object());
    let _operator = w.start();
    w.deploy(json!({"count": 1}));
    w.put("x", json!({"count": 3}), &[]);
    w.has_history("x", "3 superseded, 4 failed, 5 deployed");
    for _ in 0..2 {
        w.prod("x");
    }
    assert_eq!(w.history("x"), "3 superseded, 4 failed, 5 deployed");
    w.kubectl("delete quota two").run();
    w.prod("x");
    w.synced("x");
}

#[test]
fn an_immutable_field_stops_the_upgrade_and_the_workload_stays() {
    let w = World::new("immutable", &[&DEPLOYMENT.replace("{app: \"{{ .Release.Name }}\"", "{app: {{ .Values.app }}")]);
    let _operator = w.start();
    w.deploy(json!({"app": "a"}));
    let identity = || w.get("deployment/x").map(|found| (found["metadata"]["uid"].clone(), found["spec"].clone()));
    let before = identity();
    w.put("x", json!({"app": "b"}), &[]);
    w.refused("x", "spec.selector");
    w.has_history("x", "1 superseded, 2 failed, 3 deployed");
    assert_eq!(identity(), before);
}

#[test]
fn a_template_error_changes_nothing_and_repairs_go_on() {
    let w = World::new(
        "template",
        &[MESSAGE, "{{ if .Values.broken }}{{ required \"a host is needed\" .Values.host }}{{ end }}"],
    );
    let _operator = w.start();
    w.put("new", json!({"broken": true}), &[]);
    assert_eq!(w.reaches("new", "ReleaseFailed", "True", "a host is needed")["reason"], "InstallError");
    assert!(w.get(&w.app("new")).unwrap()["metadata"]["finalizers"].is_null());

    w.deploy(json!({"message": "good"}));
    w.put("x", json!({"message": "bad", "broken": true}), &[]);
    w.reaches("x", "Irreconcilable", "True", "templates/1.yaml");
    w.reaches("x", "Stalled", "True", "a host is needed");
    w.kubectl("delete configmap x").run();
    w.shows("x", "good");
    assert_eq!(w.history("x"), "1 deployed");
    w.delete("x");
    assert_eq!(w.data("x"), json!(null));
}

#[test]
fn a_bad_resource_never_blocks_its_own_deletion() {
    let w = World::new("badcr", &[MESSAGE]);
    let _operator = w.start();
    w.put("x", json!(null), &[("helm.sdk.operatorframework.io/reconcile-period", "5")]);
    w.synced("x");
    assert!(w.events("InvalidAnnotation")[0].contains("reconcile-period is \"5\""));
    w.patch(&w.app("x"), json!({"spec": ["a list"]}));
    w.refused("x", "must be a map");
    w.patch(&w.app("x"), format!(r#"{{"spec": {}1{}}}"#, r#"{"a":"#.repeat(200), "}".repeat(200)));
    eventually("the depth is named", || {
        w.kubectl("get -o jsonpath={.status}").arg(w.app("x")).run().contains("nested too deeply")
    });
    w.kubectl("annotate").arg(w.app("x")).arg("helm-operator.rs/depends-on=nonsense").run();
    w.kubectl("delete --timeout=100s").arg(w.app("x")).run();
    assert_eq!((w.data("x"), w.history("x")), (json!(null), String::new()));
}

#[test]
fn a_record_that_would_not_fit_is_refused_before_any_write() {
    let noise = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: noise}\ndata: {a: {{ randBytes 900000 }}}\n";
    let w = World::new("toolarge", &[MESSAGE, noise]);
    let _operator = w.start();
    w.put("x", json!({}), &[]);
    w.refused("x", "a Secret holds at most 1024 KiB");
    assert_eq!((w.data("x"), w.history("x")), (json!(null), String::new()));
}

#[test]
fn secret_values_stay_out_of_status_events_and_logs() {
    let w = World::new(
        "redact",
        &[
            SECRET,
            &SERVICE
                .replace(".Values.type | default", "ternary .Values.password \"\" (eq .Values.leak true) | default"),
        ],
    );
    w.write("chart/templates/NOTES.txt", "Log in with {{ .Values.password }}");
    w.watch(json!({"overrideValues": {"password": "correct-horse"}}));
    let operator = w.start_with("--zap-log-level=debug");
    w.deploy(json!({"leak": false}));
    w.put("x", json!({"leak": true}), &[]);
    w.refused("x", "Unsupported value: \"REDACTED\"");
    w.events("RolledBack");
    let visible = [w.status("x").to_string(), w.kubectl("get events -o json").run(), operator.log()].concat();
    assert!(visible.contains("Log in with REDACTED"), "{visible}");
    assert!(visible.contains("password: REDACTED"), "{visible}");
    assert!(!visible.contains("correct-horse"), "{visible}");
    assert!(!visible.contains(&BASE64_STANDARD.encode("correct-horse")), "{visible}");
}

#[test]
fn a_crd_that_prunes_the_status_causes_no_loop() {
    let w = World::new("pruned", &[SECRET, MESSAGE]);
    let mut definition = w.definition("App", "Namespaced");
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": open}}});
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": open, "status": status}});
    w.cluster.install_crds(definition);
    let operator = w.start();
    w.put("x", json!({"message": "one"}), &[]);
    operator.wait_for_log("The CRD prunes status.release");
    assert_status_writes_end(&w, 5);
    let password = w.get("secret/x").unwrap()["data"].take();
    drop(operator);
    let _operator = w.start();
    w.kubectl("delete configmap x").run();
    w.shows("x", "one");
    assert_status_writes_end(&w, 12);
    assert_eq!((w.get("secret/x").unwrap()["data"].take(), w.history("x").as_str()), (password, "1 deployed"));
}

/// Asserts that the operator stops writing the status of `x`, after at most `limit` writes since the test began.
///
/// With a pruned status, every reconcile writes it, and whether a watch event adds one more reconcile is a race. So the
/// limit has some slack.
#[track_caller]
fn assert_status_writes_end(w: &World, limit: usize) {
    let count = || w.writes().iter().filter(|write| *write == "patch apps/x/status").count();
    eventually("the status is not written during the whole life of another release", || {
        let before = count();
        w.put("other", json!({"message": "other"}), &[]);
        w.shows("other", "other");
        w.delete("other");
        let after = count();
        assert!(after <= limit, "the status was written {after} times");
        after == before
    });
}

#[test]
fn a_value_of_the_wrong_type_is_named_without_quoting_the_object() {
    let w =
        World::new("mistyped", &["apiVersion: v1\nkind: Secret\nmetadata: {name: x}\ndata: {a: {{ .Values.a }}}\n"]);
    let _operator = w.start();
    w.deploy(json!({"a": "eA=="}));
    w.patch("secret/x", json!({"data": {"theirs": "dGhlaXJz"}}));
    w.put("x", json!({"a": 7}), &[]);
    let message = w.reaches("x", "ReleaseFailed", "True", "cannot unmarshal number")["message"].to_string();
    assert!(!message.contains("dGhlaXJz"), "{message}");
}

#[test]
fn an_orphans_references_come_off_a_failed_install_and_a_kept_hook_never_has_one() {
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: kept, annotations: {helm.sh/hook: pre-install, helm.sh/resource-policy: keep}}\n";
    let w = World::new("halfway", &[CLAIM, SERVICE, hook]);
    let _operator = w.start();
    w.put("x", json!({"type": "NodeIP"}), &[]);
    w.reaches("x", "ReleaseFailed", "True", "NodeIP");
    assert!(w.get("secret/kept").unwrap()["metadata"]["ownerReferences"].is_null());
    w.put("x", json!({"type": "NodeIP"}), &[("orphan", "true")]);
    w.wait_until("pvc/data", "has no owner", |claim| claim["metadata"]["ownerReferences"].is_null());
}
