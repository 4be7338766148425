//! Hooks: their order, their waits, their failures, and crashes in the middle of them.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::*;

const ADD_FINALIZER: &str = r#"{"metadata": {"finalizers": ["example.com/hold"]}}"#;

#[test]
fn hooks_run_by_weight_around_each_action() {
    let hooks = [
        hook_pod("a-second", "pre-install", ", helm.sh/hook-weight: '2', helm.sh/hook-delete-policy: hook-succeeded"),
        hook_pod("b-first", "pre-install", ", helm.sh/hook-weight: '-1'"),
        hook_pod("after", "post-install,post-upgrade", ""),
        hook_pod("backup", "pre-delete", ""),
        hook_pod("sweep", "post-delete", ""),
        hook_pod("never", "test", ""),
    ];
    let env = TestEnv::new("hooks", &[&[MESSAGE], &hooks.each_ref().map(String::as_str)[..]].concat());
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "WaitingForHook", "pre-install hook Pod b-first");
    assert!(env.get("pod/a-second").is_none());
    env.set_pod_phase("hook=b-first", "Succeeded");
    env.wait_for_not_ready("x", "WaitingForHook", "pre-install hook Pod a-second");
    assert!(env.get("configmap/x").is_none());
    env.set_pod_phase("hook=a-second", "Succeeded");
    env.set_pod_phase("hook=after", "Succeeded");
    env.wait_for_synced("x");
    assert_eq!(env.kubectl("get pods -o name").run(), "pod/after\npod/b-first\n");
    let record = env.helm("status x -o json").json();
    assert_eq!(
        record["hooks"].as_array().unwrap().iter().filter(|hook| hook["last_run"]["phase"] == "Succeeded").count(),
        3
    );

    // Changing a value that only a hook uses causes an upgrade. The hook waits until its previous Pod is deleted.
    env.patch("pod/after", ADD_FINALIZER);
    env.apply_resource("x", json!({"hookImage": 2}), &[]);
    env.wait_for_not_ready("x", "WaitingForHook", "still being deleted");
    env.patch("pod/after", json!({"metadata": {"finalizers": null}}));
    env.set_pod_phase("hook=after", "Succeeded");
    env.wait_for_history("x", "1 superseded, 2 deployed");

    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    env.wait_for_not_ready("x", "WaitingForHook", "pre-delete hook Pod backup");
    assert_eq!((env.get("configmap/x").is_some(), env.history("x").as_str()), (true, "1 superseded, 2 uninstalling"));
    env.set_pod_phase("hook=backup", "Succeeded");
    env.wait_for_not_ready("x", "WaitingForHook", "post-delete hook Pod sweep");
    assert!(env.get("configmap/x").is_none());
    env.set_pod_phase("hook=sweep", "Succeeded");
    env.wait_until_gone(&env.resource("x"));
    assert_eq!(env.history("x"), "");
}

#[test]
fn a_hook_that_never_ends_times_out_and_blocks_no_other_release() {
    let env = TestEnv::new("slowhook", &[MESSAGE, &when("slow", &hook_pod("slow", "pre-install", ""))]);
    env.write_watch(json!({"timeout": "1s"}));
    let _operator = env.start_operator_with("--max-concurrent-reconciles=1");
    env.apply_resource("slow", json!({"slow": true}), &[]);
    env.deploy(json!({}));
    env.wait_for_current_condition("slow", "Stalled=True", "InstallError", "timed out after 1s");
    assert_eq!((env.wait_for_events("InstallFailed").len(), env.history("slow").as_str()), (3, "1 failed"));
    env.delete_resource("slow");
}

#[test]
fn a_failing_upgrade_hook_rolls_back_three_times_and_stalls_until_a_forced_reconcile() {
    let rollback =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: undone, annotations: {helm.sh/hook: post-rollback}}\n";
    let env = TestEnv::new(
        "badhook",
        &[MESSAGE, rollback, &hook_pod("migrate", "post-upgrade", ", helm.sh/hook-delete-policy: hook-failed")],
    );
    let mut operator = env.start_operator();
    env.deploy(json!({"message": "good"}));
    env.apply_resource("x", json!({"message": "new"}), &[]);
    for revision in [3, 5, 7] {
        env.set_pod_phase("hook=migrate", "Failed");
        env.wait_until(&env.resource("x"), "has rolled back", |found| {
            found["status"]["deployedRelease"]["revision"] == revision
        });
        // The count of tries is on the record, not in the process.
        drop(operator);
        operator = env.start_operator();
    }
    env.wait_for_current_condition("x", "Stalled=True", "UpgradeError", "Gave up after 3 tries");
    assert_eq!(
        (env.config_map_data("x")["message"].take(), env.history("x").as_str()),
        (json!("good"), "5 superseded, 6 failed, 7 deployed")
    );
    assert!(env.get("configmap/undone").is_some());
    env.force_reconcile("x");
    env.set_pod_phase("hook=migrate", "Succeeded");
    env.wait_for_synced("x");
    assert_eq!(env.config_map_data("x")["message"], "new");
}

#[test]
fn a_crash_during_a_hook_neither_reruns_it_nor_leaks_on_deletion() {
    let env = TestEnv::new("crashhook", &[CLUSTER_ROLE, &hook_pod("after", "post-install", "")]);
    let operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    let pod = env.uid("pod/after");
    drop(operator);
    let _operator = env.start_operator();
    env.force_reconcile("x");
    assert_eq!((env.uid("pod/after"), env.history("x").as_str()), (pod, "1 pending-install"));
    env.delete_resource("x");
    assert_eq!(env.get(&format!("clusterrole/{}", env.name)), None);
}

#[test]
fn what_an_interrupted_upgrade_added_is_pruned_once_it_is_unwanted() {
    let env = TestEnv::new("reverted", &[SECRET, EXTRA, &when("extra", &hook_pod("after", "post-upgrade", ""))]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    let password = env.get("secret/x").unwrap()["data"].take();
    env.apply_resource("x", json!({"extra": true}), &[]);
    env.wait_until_exists("pod/after");
    drop(operator);
    env.apply_resource("x", json!({}), &[]);
    let _operator = env.start_operator();
    env.wait_for_synced("x");
    assert_eq!(
        (env.config_map_data("extra"), env.history("x").as_str()),
        (json!(null), "1 superseded, 2 failed, 3 deployed")
    );
    assert_eq!(env.get("secret/x").unwrap()["data"], password);
}

#[test]
fn a_failed_pre_delete_hook_keeps_everything_until_the_release_is_orphaned() {
    let env = TestEnv::new("predelete", &[MESSAGE, &hook_pod("backup", "pre-delete", "")]);
    let _operator = env.start_operator();
    env.deploy(json!({}));
    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    for _ in 0..3 {
        env.set_pod_phase("hook=backup", "Failed");
    }
    env.wait_for_current_condition("x", "Stalled=True", "UninstallError", "helm-operator.rs/orphan");
    assert_eq!(env.condition("x", "ReleaseFailed").unwrap()["reason"], "UninstallError");
    env.kubectl("annotate").arg(env.resource("x")).arg("helm-operator.rs/orphan=true").run();
    env.wait_until_gone(&env.resource("x"));
    assert!(env.get("configmap/x").unwrap()["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_edit_during_a_hook_fails_that_revision_and_the_hook_runs_anew() {
    let hook = hook_pod("migrate", "pre-upgrade", ", helm.sh/hook-delete-policy: hook-succeeded");
    let env = TestEnv::new("midhook", &[MESSAGE, &hook, &when("broken", "{{ fail \"broken\" }}")]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two"}), &[]);
    let first = env.uid("pod/migrate");
    env.apply_resource("x", json!({"broken": true}), &[]);
    env.wait_for_history("x", "1 deployed, 2 failed");
    env.apply_resource("x", json!({"message": "three"}), &[]);
    env.wait_until("pod/migrate", "is run anew", |pod| pod["metadata"]["uid"] != first);
    env.set_pod_phase("hook=migrate", "Succeeded");
    env.wait_for_message("x", "three");
}
