//! What the author of a resource can reach, and what they can't.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use serde_json::{Value, json};

use crate::support::TestEnv;
use crate::support::templates::*;

/// This template lends the operator's rights to whoever sets `code`, as many real charts do.
const TPL_OF_A_VALUE: &str = "{{ tpl (.Values.code | default \"\") . }}";

/// Rewrites a record as somebody who can edit Secrets might, leaving its labels and annotations as they are.
fn forge(env: &TestEnv, revision: u32, change: impl FnOnce(&mut Value)) {
    let name = format!("secret/sh.helm.release.v1.x.v{revision}");
    let stored = BASE64_STANDARD.decode(env.get(&name).unwrap()["data"]["release"].as_str().unwrap()).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(stored).unwrap()[..]).read_to_string(&mut text).unwrap();
    let mut record = serde_json::from_str(&text).unwrap();
    change(&mut record);
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(record.to_string().as_bytes()).unwrap();
    env.patch(&name, json!({"stringData": {"release": BASE64_STANDARD.encode(encoder.finish().unwrap())}}));
}

fn config_map(namespace: &str, name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}}).to_string()
}

#[test]
fn a_restricted_annotation_needs_allow_in_watches_yaml() {
    let env = TestEnv::new("grants", &[MESSAGE]);
    let _operator = env.start_operator();
    for (name, value) in [
        ("values-from", "secret/a"),
        ("target-namespace", "a"),
        ("release-name", "a"),
        ("cluster", "a"),
        ("adopt", "true"),
    ] {
        env.apply_resource("x", json!({}), &[(name, value)]);
        env.wait_for_not_ready("x", "AnnotationRefused", &format!("`allow: [{name}]`"));
    }
    assert_eq!((env.config_map_data("x"), env.history("x")), (json!(null), String::new()));
}

#[test]
fn a_release_is_installed_under_its_target_namespace_and_name_and_never_moves() {
    let env = TestEnv::new("target", &[MESSAGE]);
    env.grant("create", "namespaces");
    env.write_watch(json!({"allow": ["target-namespace", "release-name"], "createNamespace": true}));
    let _operator = env.start_operator();
    let target = format!("{}-made", env.name);
    env.apply_resource("x", json!({}), &[("target-namespace", &target), ("release-name", "named")]);
    env.wait_for_synced("x");
    let releases = || env.cluster.command("helm").words("list -q -n").arg(&target).run();
    assert_eq!(releases(), "named\n");
    env.apply_resource("x", json!({}), &[("target-namespace", &target)]);
    env.wait_for_not_ready("x", "LocationChanged", "undo the change of helm-operator.rs/release-name");
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "LocationChanged", "undo the change of helm-operator.rs/target-namespace");
    env.delete_resource("x");
    assert_eq!(
        (releases(), env.cluster.kubectl("get configmap named --ignore-not-found -n").arg(&target).run()),
        (String::new(), String::new())
    );
    assert!(env.get(&format!("namespace/{target}")).unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn adopt_takes_only_what_no_other_release_has() {
    let env = TestEnv::new("takes", &[MESSAGE, EXTRA]);
    env.write_watch(json!({"allow": ["adopt"]}));
    env.kubectl("create configmap extra").run();
    let _operator = env.start_operator();
    let uid = env.uid("configmap/extra");
    for name in ["x", "y"] {
        env.apply_resource(name, json!({"extra": true}), &[("adopt", "true")]);
        env.wait_for_synced("x");
    }
    env.wait_for_not_ready("y", "OwnershipConflict", &format!("belongs to the release {}/x", env.name));
    assert_eq!((env.uid("configmap/extra"), env.config_map_data("extra")["message"].take()), (uid, json!("extra")));
}

#[test]
fn neither_tpl_nor_lookup_reaches_past_the_policy_or_the_account() {
    let env = TestEnv::new("tenant", &[MESSAGE, TPL_OF_A_VALUE, &when("role", CLUSTER_ROLE)]);
    let victim = env.cluster.namespace("victim");
    victim.kubectl("create secret generic crown --from-literal=jewel=diamond").run();
    env.kubectl("create serviceaccount tenant").run();
    env.grant_in_namespace("tenant", "*", "configmaps apps/finalizers");
    env.grant("impersonate", "serviceaccounts");
    let hook = config_map(&victim.name, "planted")
        .replace("\"name\"", "\"annotations\":{\"helm.sh/hook\":\"pre-install\"},\"name\"");
    let lookup = |namespace: &str, name: &str| {
        format!(r#"{{{{ fail (toJson (lookup "v1" "Secret" "{namespace}" "{name}")) }}}}"#)
    };
    // Each spec, with the reason and the text that the policy gives for it.
    let attempts = [
        (json!({"code": config_map(&victim.name, "planted")}), "PolicyRefused", "policy.namespaces"),
        (json!({"code": lookup(&victim.name, "crown")}), "RenderFailed", "policy.namespaces"),
        (json!({"code": lookup("", "")}), "RenderFailed", "all namespaces"),
        (json!({"role": true}), "PolicyRefused", "policy.clusterResourceWhitelist"),
        (json!({"code": hook}), "PolicyRefused", "policy.namespaces"),
    ];
    for confinement in [json!({"policy": {"namespaces": ["."]}}), json!({"serviceAccountName": "tenant"})] {
        env.write_watch(confinement.clone());
        let _operator = env.start_operator();
        for (spec, reason, rule) in &attempts {
            env.apply_resource("x", spec.clone(), &[]);
            if confinement["policy"].is_null() {
                env.wait_for_not_ready("x", "InstallError", &format!("{}:tenant", env.name));
            } else {
                env.wait_for_not_ready("x", reason, rule);
            }
            assert_eq!((env.config_map_data("x"), victim.get("configmap/planted")), (json!(null), None));
        }
        env.deploy(json!({"code": config_map(&env.name, "allowed")}));
        env.delete_resource("x");
        assert_eq!(env.get("configmap/allowed"), None);
    }
}

#[test]
fn a_forged_record_is_never_applied_and_deletes_nothing_of_others() {
    let env = TestEnv::new("forged", &[MESSAGE]);
    let victim = env.cluster.namespace("victim");
    victim.kubectl("create configmap theirs").run();
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    let plant = |record: &mut Value| {
        let more = [config_map(&victim.name, "planted"), config_map(&victim.name, "theirs")].join("\n---\n");
        record["manifest"] = format!("{}---\n{more}\n", record["manifest"].as_str().unwrap()).into();
        let hook = config_map(&victim.name, "planted");
        record["hooks"] = json!([{"name": "planted", "kind": "ConfigMap", "manifest": hook, "events": ["pre-delete", "pre-rollback"]}]);
    };
    forge(&env, 1, plant);
    env.kubectl("delete configmap x --wait=false").run();
    env.wait_for_history("x", "1 superseded, 2 deployed");
    env.wait_for_message("x", "one");
    assert_eq!(env.wait_for_events("RecordNotTrusted").len(), 1);
    forge(&env, 2, plant);
    env.delete_resource("x");
    assert_eq!((victim.get("configmap/planted"), victim.get("configmap/theirs").is_some()), (None, true));
}

#[test]
fn a_corrupt_record_blocks_neither_upgrade_nor_deletion() {
    let env = TestEnv::new("corrupt", &[MESSAGE, CLUSTER_ROLE]);
    let _operator = env.start_operator();
    let corrupt = |revision: u32| {
        env.patch(&format!("secret/sh.helm.release.v1.x.v{revision}"), json!({"stringData": {"release": "noise"}}))
    };
    env.deploy(json!({"message": "one"}));
    corrupt(1);
    env.deploy(json!({"message": "two"}));
    corrupt(2);
    env.delete_resource("x");
    assert_eq!(
        (env.get(&format!("clusterrole/{}", env.name)), env.kubectl("get secrets -o name").run()),
        (None, String::new())
    );
}

#[test]
fn a_finalizer_that_the_tenant_added_uninstalls_nobodys_release() {
    let env = TestEnv::new("finalizer", &[MESSAGE]);
    let victim = env.cluster.namespace("victim");
    victim.helm("install x").arg(env.dir().join("chart")).run();
    env.write_watch(json!({"allow": ["target-namespace"], "policy": {"namespaces": ["."]}}));
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[("target-namespace", &victim.name)]);
    env.wait_for_not_ready("x", "PolicyRefused", "policy.namespaces");
    env.patch(&env.resource("x"), json!({"metadata": {"finalizers": ["uninstall-helm-release"]}}));
    env.delete_resource("x");
    assert_eq!((victim.get("configmap/x").is_some(), victim.helm("list -q").run().as_str()), (true, "x\n"));
}
