//! `patches`, `images`, `imageMirrors` and `commonMetadata` in a cluster. `kustomize.rs` covers what a patch does.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::{DEPLOYMENT, MESSAGE, SECRET, hook_pod};

#[test]
fn objects_hooks_and_the_record_get_the_changes_and_a_repair_keeps_them() {
    let env = TestEnv::new("patches", &[DEPLOYMENT, &hook_pod("migrate", "post-install", "")]);
    env.write_watch(json!({
        "patches": [{"target": {"kind": "Deployment"}, "patch": "spec: {minReadySeconds: 5}"}],
        "images": [{"name": "one", "image": "$IMAGE"}],
        "imageMirrors": {"docker.io": "mirror.example.com"},
        "commonMetadata": {"labels": {"team": "shop"}},
    }));
    let _operator = env.operator_command("").env("IMAGE", "two:2").spawn();
    env.apply_resource("x", json!({}), &[]);
    let hook = env.wait_until_exists("pod/migrate");
    assert_eq!(hook["spec"]["containers"][0]["image"], "mirror.example.com/library/hook:1");
    assert_eq!(hook["metadata"]["labels"]["team"], "shop");
    env.set_pod_phase("hook=migrate", "Succeeded");
    env.wait_for_synced("x");
    assert!(env.helm("get manifest x").run().contains("image: mirror.example.com/library/two:2"));

    env.patch("deployment/x", json!({"spec": {"minReadySeconds": 0}}));
    let deployment = env.wait_until("deployment/x", "is repaired", |found| found["spec"]["minReadySeconds"] == 5);
    assert!(deployment["spec"]["template"]["metadata"]["labels"]["team"].is_null());
    let diff = env.cluster.helm_operator("diff --all -n").arg(&env.name).env("IMAGE", "two:3").dir(env.dir()).output();
    assert!(diff.stdout.contains("+      - image: mirror.example.com/library/two:3"), "{}{}", diff.stdout, diff.stderr);
}

#[test]
fn a_new_patch_upgrades_only_what_it_changes_and_keeps_generated_values() {
    let env = TestEnv::new("new-patch", &[MESSAGE, SECRET]);
    let restart_with = |operator, target: &str, patch: &str| {
        drop(operator);
        env.write_watch(json!({"patches": [{"target": {"kind": target}, "patch": patch}]}));
        env.start_operator()
    };
    let operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    let password = env.get("secret/x").unwrap()["data"].take();

    let operator = restart_with(operator, "Service", "spec: {}");
    env.force_reconcile("x");
    assert_eq!(env.history("x"), "1 deployed");
    let operator = restart_with(operator, "ConfigMap", "[{op: remove, path: /absent}]");
    env.wait_for_not_ready("x", "RenderFailed", "patches[0] of watches.yaml cannot be applied to ConfigMap x");
    let _operator = restart_with(operator, "ConfigMap", "data: {message: patched}");
    env.wait_for_message("x", "patched");
    env.wait_for_history("x", "1 superseded, 2 deployed");
    assert_eq!(env.get("secret/x").unwrap()["data"], password);
}

#[test]
fn a_mended_mirror_replaces_a_revision_that_waits_for_its_hook() {
    let env = TestEnv::new("mended-mirror", &[MESSAGE, &hook_pod("migrate", "pre-install", "")]);
    for mirror in ["wrong.example.com", "right.example.com"] {
        env.write_watch(json!({"imageMirrors": {"docker.io": mirror}}));
        let _operator = env.start_operator();
        env.apply_resource("x", json!({}), &[]);
        env.wait_until("pod/migrate", "has the mirror", |pod| {
            pod["spec"]["containers"][0]["image"].to_string().contains(mirror)
        });
        env.wait_for_not_ready("x", "WaitingForHook", "");
    }
}
