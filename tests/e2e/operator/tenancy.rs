//! What the author of a resource can reach, and what they can't.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use serde_json::{Value, json};

use crate::support::World;
use crate::support::templates::*;

/// Lends the operator's rights to whoever sets `code`, as many real charts do.
const OPEN_DOOR: &str = "{{ tpl (.Values.code | default \"\") . }}";

/// Rewrites a record as somebody who can edit Secrets might, leaving its labels and annotations as they are.
fn forge(w: &World, revision: u32, change: impl FnOnce(&mut Value)) {
    let name = format!("secret/sh.helm.release.v1.x.v{revision}");
    let stored = BASE64_STANDARD.decode(w.get(&name).unwrap()["data"]["release"].as_str().unwrap()).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(stored).unwrap()[..]).read_to_string(&mut text).unwrap();
    let mut record = serde_json::from_str(&text).unwrap();
    change(&mut record);
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(record.to_string().as_bytes()).unwrap();
    w.patch(&name, json!({"stringData": {"release": BASE64_STANDARD.encode(encoder.finish().unwrap())}}));
}

fn config_map(namespace: &str, name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}}).to_string()
}

#[test]
fn a_guarded_annotation_needs_its_grant() {
    let w = World::new("grants", &[MESSAGE]);
    let _operator = w.start();
    for (name, value) in [
        ("values-from", "secret/a"),
        ("target-namespace", "a"),
        ("release-name", "a"),
        ("cluster", "a"),
        ("adopt", "true"),
    ] {
        w.put("x", json!({}), &[(name, value)]);
        w.refused("x", &format!("`allow: [{name}]`"));
    }
    assert_eq!((w.data("x"), w.history("x")), (json!(null), String::new()));
}

#[test]
fn a_release_goes_where_it_is_sent_and_never_moves() {
    let w = World::new("target", &[MESSAGE]);
    w.grant("create", "namespaces");
    w.watch(json!({"allow": ["target-namespace", "release-name"], "createNamespace": true}));
    let _operator = w.start();
    let target = format!("{}-made", w.name);
    w.put("x", json!({}), &[("target-namespace", &target), ("release-name", "named")]);
    w.synced("x");
    let releases = || w.cluster.command("helm").words("list -q -n").arg(&target).run();
    assert_eq!(releases(), "named\n");
    w.put("x", json!({}), &[("target-namespace", &target)]);
    w.refused("x", "undo the change of helm-operator.rs/release-name");
    w.put("x", json!({}), &[]);
    w.refused("x", "undo the change of helm-operator.rs/target-namespace");
    w.delete("x");
    assert_eq!(
        (releases(), w.cluster.kubectl("get configmap named --ignore-not-found -n").arg(&target).run()),
        (String::new(), String::new())
    );
    assert!(w.get(&format!("namespace/{target}")).unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn adopt_takes_only_what_no_other_release_has() {
    let w = World::new("takes", &[MESSAGE, EXTRA]);
    w.watch(json!({"allow": ["adopt"]}));
    w.kubectl("create configmap extra").run();
    let _operator = w.start();
    let uid = w.uid("configmap/extra");
    for name in ["x", "y"] {
        w.put(name, json!({"extra": true}), &[("adopt", "true")]);
        w.synced("x");
    }
    w.refused("y", &format!("belongs to the release {}/x", w.name));
    assert_eq!((w.uid("configmap/extra"), w.data("extra")["message"].take()), (uid, json!("extra")));
}

#[test]
fn neither_tpl_nor_lookup_reaches_past_the_policy_or_the_account() {
    let w = World::new("tenant", &[MESSAGE, OPEN_DOOR, &when("role", CLUSTER_ROLE)]);
    let victim = w.cluster.namespace("victim");
    victim.kubectl("create secret generic crown --from-literal=jewel=diamond").run();
    w.kubectl("create serviceaccount tenant").run();
    w.grant_here("tenant", "*", "configmaps apps/finalizers");
    w.grant("impersonate", "serviceaccounts");
    let hook = config_map(&victim.name, "planted")
        .replace("\"name\"", "\"annotations\":{\"helm.sh/hook\":\"pre-install\"},\"name\"");
    let attempts = [
        (json!({"code": config_map(&victim.name, "planted")}), "policy.namespaces"),
        (
            json!({"code": format!("{{{{ fail (toJson (lookup \"v1\" \"Secret\" \"{}\" \"crown\")) }}}}", victim.name)}),
            "policy.namespaces",
        ),
        (json!({"code": "{{ fail (toJson (lookup \"v1\" \"Secret\" \"\" \"\")) }}"}), "all namespaces"),
        (json!({"role": true}), "policy.clusterResourceWhitelist"),
        (json!({"code": hook}), "policy.namespaces"),
    ];
    for confinement in [json!({"policy": {"namespaces": ["."]}}), json!({"serviceAccountName": "tenant"})] {
        w.watch(confinement.clone());
        let _operator = w.start();
        for (spec, rule) in &attempts {
            w.put("x", spec.clone(), &[]);
            w.refused(
                "x",
                &if confinement["policy"].is_null() { format!("{}:tenant", w.name) } else { rule.to_string() },
            );
            assert_eq!((w.data("x"), victim.get("configmap/planted")), (json!(null), None));
        }
        w.deploy(json!({"code": config_map(&w.name, "allowed")}));
        w.delete("x");
        assert_eq!(w.get("configmap/allowed"), None);
    }
}

#[test]
fn a_forged_record_is_never_applied_and_deletes_nothing_of_others() {
    let w = World::new("forged", &[MESSAGE]);
    let victim = w.cluster.namespace("victim");
    victim.kubectl("create configmap precious").run();
    let _operator = w.start();
    w.deploy(json!({"message": "one"}));
    let plant = |record: &mut Value| {
        let more = [config_map(&victim.name, "planted"), config_map(&victim.name, "precious")].join("\n---\n");
        record["manifest"] = format!("{}---\n{more}\n", record["manifest"].as_str().unwrap()).into();
        let hook = config_map(&victim.name, "planted");
        record["hooks"] = json!([{"name": "planted", "kind": "ConfigMap", "manifest": hook, "events": ["pre-delete", "pre-rollback"]}]);
    };
    forge(&w, 1, plant);
    w.kubectl("delete configmap x --wait=false").run();
    w.has_history("x", "1 superseded, 2 deployed");
    w.shows("x", "one");
    assert_eq!(w.events("RecordNotTrusted").len(), 1);
    forge(&w, 2, plant);
    w.delete("x");
    assert_eq!((victim.get("configmap/planted"), victim.get("configmap/precious").is_some()), (None, true));
}

#[test]
fn a_ruined_record_blocks_neither_upgrade_nor_deletion() {
    let w = World::new("ruined", &[MESSAGE, CLUSTER_ROLE]);
    let _operator = w.start();
    let ruin = |revision: u32| {
        w.patch(&format!("secret/sh.helm.release.v1.x.v{revision}"), json!({"stringData": {"release": "noise"}}))
    };
    w.deploy(json!({"message": "one"}));
    ruin(1);
    w.deploy(json!({"message": "two"}));
    ruin(2);
    w.delete("x");
    assert_eq!(
        (w.get(&format!("clusterrole/{}", w.name)), w.kubectl("get secrets -o name").run()),
        (None, String::new())
    );
}

#[test]
fn a_finalizer_that_the_tenant_added_uninstalls_nobodys_release() {
    let w = World::new("finalizer", &[MESSAGE]);
    let victim = w.cluster.namespace("victim");
    victim.helm("install x").arg(w.dir().join("chart")).run();
    w.watch(json!({"allow": ["target-namespace"], "policy": {"namespaces": ["."]}}));
    let _operator = w.start();
    w.put("x", json!({}), &[("target-namespace", &victim.name)]);
    w.refused("x", "policy.namespaces");
    w.patch(&w.app("x"), json!({"metadata": {"finalizers": ["uninstall-helm-release"]}}));
    w.delete("x");
    assert_eq!((victim.get("configmap/x").is_some(), victim.helm("list -q").run().as_str()), (true, "x\n"));
}
