//! The cluster is an input of every render, also of one that drew a password or failed.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually};

fn message(expression: &str) -> String {
    MESSAGE.replace(".Values.message", expression)
}

#[test]
fn a_chart_with_a_password_follows_its_lookups_and_keeps_the_password() {
    let found = message("lookup `v1` `ConfigMap` .Release.Namespace `outside` | dig `data` `message` `none`");
    let env = TestEnv::new("follow", &[SECRET, &found]);
    let _operator = env.start_operator_with("--reconcile-period=200ms");
    env.deploy(json!({}));
    let password = env.get("secret/x").unwrap()["data"].take();
    env.kubectl("create configmap outside --from-literal=message=there").run();
    env.wait_for_message("x", "there");
    assert_eq!(env.get("secret/x").unwrap()["data"], password);
}

#[test]
fn a_lookup_of_the_releases_own_service_is_answered_by_one_more_revision() {
    let address = message("lookup `v1` `Service` .Release.Namespace `x` | dig `spec` `clusterIP` `none`");
    let env = TestEnv::new("own", &[SERVICE, &address]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    assert_eq!(env.config_map_data("x")["message"], env.get("service/x").unwrap()["spec"]["clusterIP"]);
    env.force_reconcile("x");
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
}

#[test]
fn a_render_that_fails_on_a_lookup_is_repeated_each_period() {
    let required =
        message("lookup `v1` `ConfigMap` .Release.Namespace `outside` | dig `data` `message` `` | required `none yet`");
    let env = TestEnv::new("required", &[&required]);
    let _operator = env.start_operator_with("--reconcile-period=200ms");
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "RenderFailed", "none yet");
    // The backoff alone would allow four renders before the test times out.
    eventually("the lookup has been repeated ten times", || {
        env.requests().iter().filter(|request| request.to_string().contains("outside")).count() >= 10
    });
    env.kubectl("create configmap outside --from-literal=message=there").run();
    env.wait_for_message("x", "there");
}

#[test]
fn a_field_that_an_old_crd_pruned_arrives_with_the_new_one_and_is_reported_once() {
    let env = TestEnv::new("pruned", &[&widget("v1")]);
    let crd = |fields: &[&str]| {
        let fields: serde_json::Value = fields.iter().map(|name| (*name, json!({"type": "string"}))).collect();
        let mut crd = env.crd("Widget", "Namespaced");
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        crd
    };
    env.cluster.install_crds(crd(&["a"]));
    let _operator = env.start_operator_with("--reconcile-period=200ms");
    let spec = json!({"a": "one", "limit": "five"});
    env.deploy(json!({"widget": spec}));
    assert_eq!(env.get(&env.resource("Widget/w")).unwrap()["spec"], json!({"a": "one"}));

    env.apply(crd(&["a", "limit"]));
    env.wait_until(&env.resource("Widget/w"), "has the field", |found| found["spec"] == spec);
    let warnings = env.wait_for_events("ServerWarning");
    assert!(warnings.len() == 1 && warnings[0].contains("unknown field \"spec.limit\""), "{warnings:?}");
}

#[test]
fn a_failed_install_is_not_rendered_anew_because_a_list_has_its_own_hook() {
    let lists_pods = "{{ $_ := lookup `v1` `Pod` .Release.Namespace `` }}";
    let env = TestEnv::new("ownhook", &[MESSAGE, lists_pods, &hook_pod("prepare", "pre-install", "")]);
    let _operator = env.start_operator_with("--reconcile-period=200ms");
    env.apply_resource("x", json!({}), &[]);
    env.set_pod_phase("hook=prepare", "Failed");
    env.wait_for_not_ready("x", "WaitingForHook", "the last try failed");
    assert_eq!(env.history("x"), "1 pending-install");
}
