//! A hook is owned like any other object.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, wait_for};

#[test]
fn a_hook_replaces_a_hook_that_helm_left_but_no_other_object() {
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: '{{ .Values.name }}', annotations: {helm.sh/hook: pre-install}}\n";
    let env = TestEnv::new("spare", &[MESSAGE, hook]);
    env.helm("install other chart --set name=left").dir(env.dir()).run();
    env.kubectl("create secret generic database --from-literal=password=the-only-copy").run();
    let _operator = env.start_operator();
    for (name, why) in [("database", "lacks the marks"), ("sh.helm.release.v1.other.v1", "the release other")] {
        let uid = env.uid(&format!("secret/{name}"));
        env.apply_resource("x", json!({"name": name}), &[]);
        env.wait_for_not_ready("x", "InstallError", why);
        assert_eq!(env.uid(&format!("secret/{name}")), uid);
    }
    let uid = env.uid("secret/left");
    env.deploy(json!({"name": "left"}));
    assert_ne!(env.uid("secret/left"), uid);
}

#[test]
fn a_hook_waits_for_another_releases_hook_of_the_same_name() {
    let env = TestEnv::new("share", &[MESSAGE, &hook_pod("shared", "pre-install", "")]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    let uid = env.uid("pod/shared");
    env.apply_resource("other", json!({}), &[]);
    env.wait_for_not_ready("other", "WaitingForHook", "App x is running a hook of the same name");
    assert_eq!(env.uid("pod/shared"), uid);

    for name in ["x", "other"] {
        env.set_pod_phase("hook=shared", "Succeeded");
        env.wait_for_synced(name);
        assert_eq!(env.history(name), "1 deployed");
    }
}

#[test]
fn two_releases_get_their_own_hooks_from_a_long_generate_name() {
    let policy = ", annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}";
    let hook = job(&"a".repeat(62), policy, "").replace("{name: a", "{generateName: a");
    let env = TestEnv::new("generate", &[MESSAGE, &hook]);
    let _operator = env.start_operator();
    for name in ["x", "other"] {
        env.apply_resource(name, json!({}), &[]);
        env.wait_for_not_ready(name, "WaitingForHook", "it has not completed");
    }
    wait_for("each has a Pod", || match env.kubectl("get pods -o name").run().lines().count() {
        2 => Ok(()),
        count => Err(count),
    });
    env.set_pod_phase("job-name", "Succeeded");
    for name in ["x", "other"] {
        env.wait_for_synced(name);
    }
    assert_eq!(env.kubectl("get jobs -o name").run(), "");
}

#[test]
fn hooks_that_succeeded_are_deleted_after_a_later_failure_and_at_an_uninstall() {
    let annotations =
        "helm.sh/hook: pre-install, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: hook-succeeded";
    let role = CLUSTER_ROLE.replace("}}\"}", &format!("}}}}\", annotations: {{{annotations}}}}}"));
    let env = TestEnv::new("cleanup", &[MESSAGE, &role, &hook_pod("prepare", "pre-install", "")]);
    let role = format!("clusterrole/{}", env.name);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "WaitingForHook", "prepare");
    let first = env.uid(&role);
    env.set_pod_phase("hook=prepare", "Failed");

    // The next try needs the role again.
    env.wait_for_not_ready("x", "WaitingForHook", "the last try failed");
    assert_ne!(env.uid(&role), first);
    env.delete_resource("x");
    assert!(env.get(&role).is_none());
}
