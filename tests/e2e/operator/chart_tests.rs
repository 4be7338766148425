//! `tests`: the chart's own test hooks.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::{DEPLOYMENT, MESSAGE, hook_pod};

#[test]
fn required_tests_run_once_for_each_healthy_revision_and_again_on_request() {
    let second = hook_pod("second", "test", ", helm.sh/hook-weight: '1', helm.sh/hook-delete-policy: hook-succeeded");
    let env = TestEnv::new("tests", &[MESSAGE, DEPLOYMENT, &hook_pod("first", "test", ""), &second]);
    env.write_watch(json!({"tests": "require"}));
    let operator = env.start_operator();
    env.deploy(json!({}));
    env.wait_for_current_condition("x", "Tested=Unknown", "WaitingForTests", "until revision 1 is healthy");
    assert!(env.get("pod/first").is_none());
    env.set_pod_phase("app=x", "Running");
    env.wait_for_not_ready("x", "WaitingForTests", "the test hook Pod first");

    let uid = env.uid("pod/first");
    drop(operator);
    let _operator = env.start_operator();
    env.set_pod_phase("hook=first", "Succeeded");
    env.set_pod_phase("hook=second", "Failed");
    env.wait_for_current_condition("x", "Stalled=True", "TestsFailed", "the test hook Pod second failed");
    assert_eq!((env.uid("pod/first"), env.history("x").as_str()), (uid, "1 deployed"));

    let pass = || ["hook=first", "hook=second"].map(|selector| env.set_pod_phase(selector, "Succeeded"));
    env.force_reconcile("x");
    pass();
    env.wait_for_ready("x");
    env.wait_until_gone("pod/second");
    env.wait_for_events("TestsPassed");

    env.deploy(json!({"message": "two"}));
    env.wait_for_not_ready("x", "WaitingForTests", "");
    pass();
    env.wait_for_current_condition("x", "Tested=True", "TestsPassed", "revision 2");

    // Helm stores the record anew, and leaves its Pod when it gives up.
    env.helm("test x --timeout=1s").fails();
    env.wait_for_events("Adopted");
    env.wait_for_ready("x");
    assert!(env.get("pod/first").unwrap()["metadata"]["annotations"]["helm-operator.rs/hook-run"].is_null());

    env.apply_resource("x", json!({"replicas": "{"}), &[]);
    env.wait_for_current_condition("x", "Tested=Unknown", "WaitingForTests", "this generation is not deployed");
}

#[test]
fn reported_tests_leave_ready_alone_and_time_out() {
    let env = TestEnv::new("reported", &[MESSAGE, &hook_pod("test", "test", "")]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    env.force_reconcile("x");
    assert!(env.get("pod/test").is_none() && env.condition("x", "Tested").is_none());

    drop(operator);
    env.write_watch(json!({"tests": "report", "timeout": "2s"}));
    let operator = env.start_operator();
    env.wait_for_current_condition("x", "Tested=False", "TestsFailed", "timed out after 2s");
    env.wait_for_ready("x");
    assert_eq!(env.history("x"), "1 deployed");

    drop(operator);
    env.write_watch(json!({}));
    let _operator = env.start_operator();
    env.wait_until(&env.resource("x"), "has no Tested", |found| !found["status"].to_string().contains("Tested"));
}

#[test]
fn a_failed_test_stops_a_rollout() {
    let env = TestEnv::new("tested-rollout", &[MESSAGE]);
    env.grant("*", "pods");
    env.write_watch(json!({"tests": "require", "maxConcurrentUpgrades": 1}));
    let operator = env.start_operator();
    for name in ["a", "b"] {
        env.apply_resource(name, json!({}), &[]);
        env.wait_for_current_condition(name, "Tested=True", "TestsPassed", "no tests");
    }

    drop(operator);
    env.write("chart/templates/test.yaml", &hook_pod("test", "test", ""));
    let _operator = env.start_operator();
    env.set_pod_phase("hook=test", "Failed");
    let [first, second] = if env.history("a").contains('2') { ["a", "b"] } else { ["b", "a"] };
    env.wait_for_not_ready(first, "TestsFailed", "");
    env.force_reconcile(second);
    env.wait_for_current_condition(second, "Synced=False", "WaitingForRollout", first);
    assert_eq!(env.history(second), "1 deployed");
}

#[test]
fn the_policy_and_the_service_account_cover_tests() {
    let env = TestEnv::new("confined-tests", &[MESSAGE, &hook_pod("test", "test", "")]);
    env.write_watch(json!({"tests": "require", "policy": {"namespaceResourceWhitelist": [{"kind": "ConfigMap"}]}}));
    let operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "PolicyRefused", "does not allow the kind Pod");

    drop(operator);
    env.grant("impersonate", "serviceaccounts");
    env.grant_in_namespace("tenant", "*", "configmaps");
    env.write_watch(json!({"tests": "require", "serviceAccountName": "tenant"}));
    let _operator = env.start_operator();
    env.wait_for_not_ready("x", "WaitingForTests", "tenant\" cannot get resource \"pods\"");
    assert!(env.get("pod/test").is_none());
}
