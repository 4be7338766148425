//! One failed write does not stop the others, and a release does not stay in its own way.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

/// Guards the ConfigMap `x` through a Service that does not exist, so every call fails.
const BROKEN_WEBHOOK: &str = r#"apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "{{ .Release.Namespace }}"}
webhooks:
- name: guard.example.com
  clientConfig: {service: {namespace: "{{ .Release.Namespace }}", name: absent}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE, DELETE]}]
  failurePolicy: {{ .Values.policy | default "Fail" }}
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "{{ .Release.Namespace }}"}}
"#;

fn deploy_with_broken_webhook(env: &TestEnv) {
    env.deploy(json!({"message": "one", "guard": true}));
    eventually("the webhook is in force", || {
        env.kubectl("delete configmap x --dry-run=server").output().code != Some(0)
    });
}

#[test]
fn a_broken_webhook_blocks_neither_its_mending_nor_its_removal_nor_the_uninstall() {
    let env = TestEnv::new("webhook", &[MESSAGE, &when("guard", BROKEN_WEBHOOK)]);
    let _operator = env.start_operator();
    deploy_with_broken_webhook(&env);
    env.deploy(json!({"message": "mended", "guard": true, "policy": "Ignore"}));
    deploy_with_broken_webhook(&env);
    env.deploy(json!({"message": "removed"}));
    deploy_with_broken_webhook(&env);
    assert!(!env.history("x").contains("failed"));
    env.delete_resource("x");
    assert!(env.get("configmap/x").is_none());
}

#[test]
fn a_rejected_object_does_not_stop_the_others() {
    let env = TestEnv::new("others", &[SERVICE, DEPLOYMENT]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"type": "NodeIP"}), &[]);
    env.wait_for_not_ready("x", "InstallError", "NodeIP");
    assert!(env.get("deployment/x").is_some());
}

#[test]
fn a_hook_waits_for_a_kind_that_the_templates_define() {
    let hook = widget("v1").replace("{name: w}", "{name: w, annotations: {helm.sh/hook: post-upgrade}}");
    let env = TestEnv::new("hookkind", &[MESSAGE, &when("more", &hook)]);
    env.write("chart/templates/crd.yaml", &when("more", &format!("{:#}\n", env.crd("Widget", "Namespaced"))));
    env.grant("*", "customresourcedefinitions");
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.deploy(json!({"more": true}));
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
    assert!(env.get(&env.resource("Widget/w")).is_some());
}

#[test]
fn old_records_make_room_under_a_quota() {
    let env = TestEnv::new("quota", &[MESSAGE]);
    env.kubectl("create quota secrets --hard=secrets=2").run();
    env.wait_until("resourcequota/secrets", "is in force", |quota| quota["status"]["used"].is_object());
    let _operator = env.start_operator();
    for message in 1..=4 {
        env.deploy(json!({"message": message}));
    }
    assert_eq!(env.history("x"), "3 superseded, 4 deployed");
}

#[test]
fn failed_revisions_make_room_under_a_quota() {
    let env = TestEnv::new("failquota", &[SERVICE]);
    env.kubectl("create quota secrets --hard=secrets=3").run();
    env.wait_until("resourcequota/secrets", "is in force", |quota| quota["status"]["used"].is_object());
    let _operator = env.start_operator();
    for typo in ["One", "Two", "Three"] {
        env.apply_resource("x", json!({"type": typo}), &[]);
        env.wait_for_not_ready("x", "InstallError", typo);
    }
    assert_eq!(env.history("x"), "1 failed, 2 failed, 3 failed");
    env.deploy(json!({}));
    assert!(env.history("x").ends_with("4 deployed"));
}

#[test]
fn a_broken_webhook_on_secrets_does_not_block_the_record_of_its_removal() {
    let on_secrets =
        BROKEN_WEBHOOK.replace("[configmaps], operations: [UPDATE, DELETE]", "[secrets], operations: [CREATE]");
    let env = TestEnv::new("recordhook", &[MESSAGE, &when("guard", &on_secrets)]);
    let _operator = env.start_operator();
    env.deploy(json!({"guard": true}));
    eventually("the webhook is in force", || {
        env.kubectl("create secret generic s --dry-run=server").output().code != Some(0)
    });
    env.deploy(json!({}));
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
}
