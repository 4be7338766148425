//! Every dead end has a way out.

use serde_json::{Value, json};

use crate::support::TestEnv;
use crate::support::templates::*;

fn image(job: &Value) -> &Value {
    &job["spec"]["template"]["spec"]["containers"][0]["image"]
}

#[test]
fn an_immutable_job_is_replaced_for_a_first_install_and_by_the_user_afterwards() {
    let env = TestEnv::new("immutable", &[&job("init", "", ""), SERVICE]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"image": "typo", "type": "NodeIP"}), &[]);
    env.wait_for_not_ready("x", "InstallError", "NodeIP");
    env.deploy(json!({"image": "one"}));
    assert_eq!(image(&env.get("job/init").unwrap()), "one");

    env.apply_resource("x", json!({"image": "two"}), &[]);
    env.wait_for_not_ready("x", "UpgradeError", "delete it to have it created anew");
    env.kubectl("delete job init").run();
    assert_eq!(image(&env.wait_until_exists("job/init")), "two");
    env.wait_for_synced("x");
}

#[test]
fn a_release_that_is_restored_into_another_namespace_keeps_its_password_and_is_served() {
    let explicit = MESSAGE.replace("}}\"}\ndata", "}}\", namespace: '{{ .Release.Namespace }}'}\ndata");
    let env = TestEnv::new("restore", &[&explicit, SECRET]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));

    let copy = env.cluster.namespace("copy");
    for name in ["configmap/x", "secret/x", "secret/sh.helm.release.v1.x.v1", &env.resource("x")] {
        let mut object = env.get(name).unwrap();
        let metadata = object["metadata"].take();
        object["metadata"] =
            ["name", "labels", "annotations"].into_iter().map(|key| (key, metadata[key].clone())).collect();
        object.as_object_mut().unwrap().remove("status");
        copy.kubectl("create -f -").stdin(object.to_string()).run();
    }
    copy.wait_for_condition(&env.resource("x"), "Ready", "True");
    assert_eq!(copy.get("secret/x").unwrap()["data"], env.get("secret/x").unwrap()["data"]);
    copy.patch(&env.resource("x"), json!({"spec": {"message": "two"}}));
    copy.wait_until("configmap/x", "follows its resource", |found| found["data"]["message"] == "two");
    assert_eq!((env.config_map_data("x"), env.history("x").as_str()), (json!({"message": "one"}), "1 deployed"));
}

#[test]
fn a_new_resource_after_a_forced_delete_is_installed_with_its_hooks() {
    let seed = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seeded, annotations: {helm.sh/hook: post-install}}\n";
    let env = TestEnv::new("forced", &[MESSAGE, seed]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    drop(operator);
    env.patch(&env.resource("x"), json!({"metadata": {"finalizers": null}}));
    env.delete_resource("x");
    // The garbage collector would do this too, but it can take half a minute to learn of a new kind.
    env.kubectl("delete configmap x seeded --ignore-not-found").run();

    let _operator = env.start_operator();
    env.deploy(json!({}));
    assert!(env.get("configmap/seeded").is_some());
    assert_eq!(env.history("x"), "1 failed, 2 deployed");
}

#[test]
fn adopt_takes_what_a_release_kept_once_that_release_is_gone() {
    let env = TestEnv::new("kept", &[CLAIM]);
    env.write_watch(json!({"allow": ["adopt"], "values": {"claimAnnotations": {"helm.sh/resource-policy": "keep"}}}));
    let _operator = env.start_operator();
    env.apply_resource("old", json!({}), &[]);
    let uid = env.uid("pvc/data");
    env.apply_resource("x", json!({}), &[("adopt", "true")]);
    env.wait_for_not_ready("x", "OwnershipConflict", "it belongs to the release");
    env.delete_resource("old");
    env.wait_for_synced("x");
    assert_eq!(env.uid("pvc/data"), uid);
}

#[test]
fn a_chart_may_hold_the_namespace_that_is_created_for_it() {
    let namespace =
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: '{{ .Release.Namespace }}', labels: {tier: web}}\n";
    let env = TestEnv::new("ownns", &[MESSAGE, namespace]);
    let target = format!("{}-own", env.name);
    env.write_watch(json!({"targetNamespace": target, "createNamespace": true}));
    let _operator = env.start_operator();
    env.deploy(json!({}));
    assert_eq!(env.get(&format!("namespace/{target}")).unwrap()["metadata"]["labels"]["tier"], "web");
}

#[test]
fn a_rollout_waits_only_for_releases_that_it_broke_and_names_them() {
    let deployment = format!(
        "{{{{ if or .Values.broken (and .Values.fragile (eq .Values.message `two`)) }}}}\n{DEPLOYMENT}{{{{ end }}}}"
    );
    let env = TestEnv::new("holders", &[MESSAGE, &deployment]);
    env.write_watch(json!({"values": {"message": "one"}}));
    let operator = env.start_operator();
    for (name, spec) in [("a", json!({"broken": true})), ("b", json!({"fragile": true})), ("c", json!({}))] {
        env.apply_resource(name, spec, &[]);
        env.wait_for_synced(name);
    }
    drop(operator);

    // With one worker, the releases take their turns in the order of their names.
    env.write_watch(json!({"values": {"message": "two"}, "maxConcurrentUpgrades": 1}));
    let _operator = env.start_operator_with("--max-concurrent-reconciles=1");
    env.wait_for_current_condition("c", "Synced=False", "WaitingForRollout", &format!("App {}/b", env.name));
    env.force_reconcile("c");
    assert_eq!(env.condition("c", "Ready").unwrap()["status"], "True");
    assert_eq!(["a", "b", "c"].map(|name| env.config_map_data(name)["message"].take()), ["two", "two", "one"]);

    env.apply_resource("c", json!({"edited": true}), &[]);
    env.wait_for_not_ready("c", "WaitingForRollout", "suspend");
    env.apply_resource("b", json!({"fragile": true}), &[("suspend", "true")]);
    env.wait_for_message("c", "two");
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_is_healthy() {
    let claim = CLAIM
        .replace("{name: data,", "{name: '{{ .Release.Name }}',")
        .replace("spec: {", "spec: {storageClassName: '{{ .Values.class }}', ");
    let env = TestEnv::new("late", &[&claim]);
    env.grant("get", "storageclasses");
    let _operator = env.start_operator();
    for (name, mode) in [("now", "Immediate"), ("late", "WaitForFirstConsumer")] {
        let class = format!("{}-{name}", env.name);
        env.apply(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class},
            "provisioner": "none.example.com", "volumeBindingMode": mode,
        }));
        env.apply_resource(name, json!({"class": class}), &[]);
    }
    env.wait_for_ready("late");
    env.wait_for_not_ready("now", "Progressing", "not bound");
}
