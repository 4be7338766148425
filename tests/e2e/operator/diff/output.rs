//! What `diff` prints and exits with where the operator would not simply upgrade, and which values it masks.

use serde_json::{Value, json};

use super::deployed;
use crate::support::templates::*;
use crate::support::{Finished, TestEnv};

#[test]
fn a_suspended_resource_that_is_to_be_orphaned() {
    let env = deployed(&[MESSAGE], json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two"}), &[("suspend", "true"), ("orphan", "true")]);
    let diff = diff_of_live_resource(&env, "x");
    assert_eq!(diff.code, Some(1), "{diff:?}");
    assert!(diff.stdout.contains("-  ownerReferences:"), "{diff:?}");
    assert!(!diff.stdout.contains("two"), "{diff:?}");
    assert!(diff.stderr.contains("suspended"), "{diff:?}");

    let _operator = env.start_operator();
    env.wait_until("configmap/x", "has no owner", |map| map["metadata"]["ownerReferences"].is_null());
    assert_eq!(env.config_map_data("x"), json!({"message": "one"}));
}

#[test]
fn an_upgrade_of_an_object_that_another_release_has_taken() {
    let env = deployed(&[MESSAGE], json!({"message": "one"}));
    env.kubectl("annotate --overwrite configmap/x meta.helm.sh/release-name=other").run();
    env.apply_resource("x", json!({"message": "two"}), &[]);
    let conflict = format!("it belongs to the release {}/other", env.name);
    let diff = diff_of_live_resource(&env, "x");
    assert_eq!(diff.code, Some(2), "{diff:?}");
    assert!(diff.stderr.contains(&conflict), "{diff:?}");

    let _operator = env.start_operator();
    env.wait_for_current_condition("x", "ReleaseFailed=True", "UpgradeError", &conflict);
}

#[test]
fn a_cluster_scoped_resource_in_sync() {
    let env = TestEnv::new("diff", &[MESSAGE]);
    env.install_crd("Global", "Cluster");
    env.write_watch(json!({"kind": "Global"}));
    // The release of a cluster-scoped resource goes to the operator's namespace, which its kubeconfig names.
    env.cluster
        .kubectl("config set-context --current --namespace")
        .args([&env.name])
        .env("KUBECONFIG", &env.kubeconfig)
        .run();
    let _operator = env.start_operator();
    env.apply_resource("Global/global", json!({"message": "one"}), &[]);
    env.wait_for_synced("Global/global");
    env.wait_for_message("global", "one");
    let diff = diff_of_live_resource(&env, "Global/global");
    assert_eq!(diff.code, Some(0), "{diff:?}");
}

#[test]
fn what_the_server_drops_or_defaults_is_no_change() {
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: x}\nrules: []\n";
    // The server puts its defaults in place of these empty values.
    let service = format!("{SERVICE}  sessionAffinity: ''\n");
    let deployment = format!("{DEPLOYMENT}        imagePullPolicy: ''\n");
    let env = deployed(&[MESSAGE, role, &service, &deployment], json!({"ports": [{"port": 80, "targetPort": 0}]}));
    let mut crd = env.crd("Widget", "Namespaced");
    crd["spec"]["versions"][0]["deprecated"] = false.into();
    env.cluster.install_crds(&crd);
    env.write("chart/crds/widget.yaml", &crd.to_string());
    env.write_watch(json!({"crds": "upgrade"}));

    // With `reconcile-at`, every object is compared, even one that still matches its fingerprint.
    let mut resource = env.get(&env.resource("x")).unwrap();
    resource["metadata"]["annotations"]["helm-operator.rs/reconcile-at"] = "now".into();
    let diff = diff_of(&env, &resource);
    assert_eq!((diff.code, diff.stdout.as_str()), (Some(0), ""), "{diff:?}");

    resource["spec"]["replicas"] = 2.into();
    resource["metadata"]["annotations"]["helm.sdk.operatorframework.io/upgrade-force"] = "true".into();
    let diff = diff_of(&env, &resource);
    let changed: Vec<_> = diff.stdout.lines().filter(|line| line.starts_with("- ") || line.starts_with("+ ")).collect();
    assert_eq!(changed, ["-  replicas: 1", "+  replicas: 2"], "{diff:?}");
}

#[test]
fn a_user_who_may_only_read_sees_the_changes() {
    let env = deployed(&[MESSAGE], json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two"}), &[]);
    env.kubectl("create serviceaccount reader").run();
    env.grant_in_namespace("reader", "get list", "secrets configmaps apps");
    let diff = env.cluster.helm_operator("diff -f -").stdin(env.get(&env.resource("x")).unwrap().to_string());
    let diff =
        diff.env("KUBECONFIG", env.cluster.service_account_kubeconfig(&env.name, "reader")).dir(env.dir()).output();
    assert!(diff.stdout.contains("-  message: one\n+  message: two"), "{diff:?}");
}

#[test]
fn the_old_value_of_a_changed_secret_stays_masked() {
    let env = TestEnv::new("diff", &[&MESSAGE.replace("{message:", "{size: \"{{ .Values.size }}\", message:")]);
    env.write_watch(json!({"allow": ["values-from"]}));
    let set_password = |password: &str| {
        let data = json!({"values.yaml": json!({"message": password}).to_string()});
        env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "input"}, "stringData": data}));
    };
    set_password("old-password");
    let operator = env.start_operator();
    env.apply_resource("x", json!({"size": "rather-small"}), &[("values-from", "secret/input")]);
    env.wait_for_synced("x");
    drop(operator);

    set_password("new-password");
    let mut resource = env.get(&env.resource("x")).unwrap();
    resource["spec"]["size"] = "rather-large".into();
    let diff = diff_of(&env, &resource);
    assert!(diff.stdout.contains("-  size: rather-small\n+  size: rather-large"), "{diff:?}");
    assert!(!diff.stdout.contains("-password"), "{diff:?}");
}

#[test]
fn a_template_error_does_not_quote_a_stored_password() {
    let env = deployed(&[MESSAGE, SECRET], json!({"password": "the-password"}));
    env.write("chart/templates/broken.yaml", r#"{{ if .Values.password }}{{ fail .Values.password }}{{ end }}"#);
    // Without its status the record is unverified, so the first render is the one that compares it with the chart.
    env.kubectl("patch --subresource=status --type=merge")
        .args([&env.resource("x"), "-p", r#"{"status": null}"#])
        .run();
    let diff = diff_of_live_resource(&env, "x");
    assert_eq!(diff.code, Some(2), "{diff:?}");
    assert!(diff.stderr.contains("broken.yaml"), "{diff:?}");
    assert!(!diff.stderr.contains("the-password"), "{diff:?}");
}

fn diff_of_live_resource(env: &TestEnv, name: &str) -> Finished {
    diff_of(env, &env.get(&env.resource(name)).unwrap())
}

fn diff_of(env: &TestEnv, resource: &Value) -> Finished {
    env.cluster.helm_operator("diff -f -").stdin(resource.to_string()).dir(env.dir()).output()
}
