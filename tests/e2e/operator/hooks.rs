//! Hooks: their order, their waits, their failures, and crashes in the middle of them.

use serde_json::json;

use crate::support::World;
use crate::support::templates::*;

const HOLD: &str = r#"{"metadata": {"finalizers": ["example.com/hold"]}}"#;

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
    let w = World::new("hooks", &[&[MESSAGE], &hooks.each_ref().map(String::as_str)[..]].concat());
    let _operator = w.start();
    w.put("x", json!({}), &[]);
    w.refused("x", "pre-install hook Pod b-first");
    assert!(w.get("pod/a-second").is_none());
    w.run_pods("hook=b-first", "Succeeded");
    w.refused("x", "pre-install hook Pod a-second");
    assert!(w.get("configmap/x").is_none());
    w.run_pods("hook=a-second", "Succeeded");
    w.run_pods("hook=after", "Succeeded");
    w.synced("x");
    assert_eq!(w.kubectl("get pods -o name").run(), "pod/after\npod/b-first\n");
    let record = w.helm("status x -o json").json();
    assert_eq!(
        record["hooks"].as_array().unwrap().iter().filter(|hook| hook["last_run"]["phase"] == "Succeeded").count(),
        3
    );

    // A value that only a hook uses is an upgrade, and the hook waits for its last run to go.
    w.patch("pod/after", HOLD);
    w.put("x", json!({"hookImage": 2}), &[]);
    w.refused("x", "still being deleted");
    w.patch("pod/after", json!({"metadata": {"finalizers": null}}));
    w.run_pods("hook=after", "Succeeded");
    w.has_history("x", "1 superseded, 2 deployed");

    w.kubectl("delete --wait=false").arg(w.app("x")).run();
    w.refused("x", "pre-delete hook Pod backup");
    assert_eq!((w.get("configmap/x").is_some(), w.history("x").as_str()), (true, "1 superseded, 2 uninstalling"));
    w.run_pods("hook=backup", "Succeeded");
    w.refused("x", "post-delete hook Pod sweep");
    assert!(w.get("configmap/x").is_none());
    w.run_pods("hook=sweep", "Succeeded");
    w.wait_until_gone(&w.app("x"));
    assert_eq!(w.history("x"), "");
}

#[test]
fn a_hook_that_never_ends_times_out_and_holds_up_nobody() {
    let w = World::new("slowhook", &[MESSAGE, &when("slow", &hook_pod("slow", "pre-install", ""))]);
    w.watch(json!({"timeout": "1s"}));
    let _operator = w.start_with("--max-concurrent-reconciles=1");
    w.put("slow", json!({"slow": true}), &[]);
    w.deploy(json!({}));
    w.reaches("slow", "Stalled", "True", "timed out after 1s");
    assert_eq!((w.events("InstallFailed").len(), w.history("slow").as_str()), (3, "1 failed"));
    w.delete("slow");
}

#[test]
fn a_failing_upgrade_hook_rolls_back_three_times_and_stalls_until_asked() {
    let rollback =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: undone, annotations: {helm.sh/hook: post-rollback}}\n";
    let w = World::new(
        "badhook",
        &[MESSAGE, rollback, &hook_pod("migrate", "post-upgrade", ", helm.sh/hook-delete-policy: hook-failed")],
    );
    let mut operator = w.start();
    w.deploy(json!({"message": "good"}));
    w.put("x", json!({"message": "new"}), &[]);
    for revision in [3, 5, 7] {
        w.run_pods("hook=migrate", "Failed");
        w.wait_until(&w.app("x"), "has rolled back", |found| {
            found["status"]["deployedRelease"]["revision"] == revision
        });
        // The count of tries is on the record, not in the process.
        drop(operator);
        operator = w.start();
    }
    w.reaches("x", "Stalled", "True", "Gave up after 3 tries");
    assert_eq!(
        (w.data("x")["message"].take(), w.history("x").as_str()),
        (json!("good"), "5 superseded, 6 failed, 7 deployed")
    );
    assert!(w.get("configmap/undone").is_some());
    w.prod("x");
    w.run_pods("hook=migrate", "Succeeded");
    w.synced("x");
    assert_eq!(w.data("x")["message"], "new");
}

#[test]
fn a_crash_during_a_hook_neither_reruns_it_nor_leaks_on_deletion() {
    let w = World::new("crashhook", &[CLUSTER_ROLE, &hook_pod("after", "post-install", "")]);
    let operator = w.start();
    w.put("x", json!({}), &[]);
    let pod = w.uid("pod/after");
    drop(operator);
    let _operator = w.start();
    w.prod("x");
    assert_eq!((w.uid("pod/after"), w.history("x").as_str()), (pod, "1 pending-install"));
    w.delete("x");
    assert_eq!(w.get(&format!("clusterrole/{}", w.name)), None);
}

#[test]
fn what_an_interrupted_upgrade_added_is_pruned_once_it_is_unwanted() {
    let w = World::new("reverted", &[SECRET, EXTRA, &when("extra", &hook_pod("after", "post-upgrade", ""))]);
    let operator = w.start();
    w.deploy(json!({}));
    let password = w.get("secret/x").unwrap()["data"].take();
    w.put("x", json!({"extra": true}), &[]);
    w.uid("pod/after");
    drop(operator);
    w.put("x", json!({}), &[]);
    let _operator = w.start();
    w.synced("x");
    assert_eq!((w.data("extra"), w.history("x").as_str()), (json!(null), "1 superseded, 2 failed, 3 deployed"));
    assert_eq!(w.get("secret/x").unwrap()["data"], password);
}

#[test]
fn a_failed_pre_delete_hook_keeps_everything_until_the_release_is_orphaned() {
    let w = World::new("predelete", &[MESSAGE, &hook_pod("backup", "pre-delete", "")]);
    let _operator = w.start();
    w.deploy(json!({}));
    w.kubectl("delete --wait=false").arg(w.app("x")).run();
    for _ in 0..3 {
        w.run_pods("hook=backup", "Failed");
    }
    w.reaches("x", "Stalled", "True", "helm-operator.rs/orphan");
    assert_eq!(w.condition("x", "ReleaseFailed").unwrap()["reason"], "UninstallError");
    w.kubectl("annotate").arg(w.app("x")).arg("helm-operator.rs/orphan=true").run();
    w.wait_until_gone(&w.app("x"));
    assert!(w.get("configmap/x").unwrap()["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_edit_during_a_hook_fails_that_revision_and_clears_its_leftover() {
    let hook = hook_pod("migrate", "pre-upgrade", ", helm.sh/hook-delete-policy: hook-succeeded");
    let w = World::new("midhook", &[MESSAGE, &hook, &when("broken", "{{ fail \"broken\" }}")]);
    let _operator = w.start();
    w.deploy(json!({"message": "one"}));
    w.put("x", json!({"message": "two"}), &[]);
    let first = w.uid("pod/migrate");
    w.put("x", json!({"broken": true}), &[]);
    w.has_history("x", "1 deployed, 2 failed");
    w.put("x", json!({"message": "three"}), &[]);
    w.wait_until("pod/migrate", "is run anew", |pod| pod["metadata"]["uid"] != first);
    w.run_pods("hook=migrate", "Succeeded");
    w.shows("x", "three");
}
