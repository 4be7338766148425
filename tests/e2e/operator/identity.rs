//! Which resources are served, and which release each one gets.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::*;

#[test]
fn the_first_of_two_resources_with_one_name_keeps_the_release() {
    let env = TestEnv::new("twokinds", &[MESSAGE]);
    env.install_crd("Other", "Namespaced");
    env.write_watches(&[json!({}), json!({"kind": "Other"})]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "first"}));
    env.apply_resource("Other/x", json!({"message": "second"}), &[]);
    env.wait_for_not_ready("Other/x", "OwnershipConflict", "is taken by another resource");
    env.delete_resource("Other/x");
    assert_eq!((env.config_map_data("x")["message"].take(), env.history("x").as_str()), (json!("first"), "1 deployed"));
    env.apply_resource("Other/x", json!({"message": "second"}), &[]);
    env.wait_for_not_ready("Other/x", "OwnershipConflict", "is taken");
    env.delete_resource("x");
    env.wait_for_message("x", "second");
}

#[test]
fn a_long_name_gets_a_shorter_release() {
    let env = TestEnv::new("long", &[MESSAGE]);
    let _operator = env.start_operator();
    let name = "a".repeat(54);
    env.apply_resource(&name, json!({}), &[]);
    env.wait_for_synced(&name);
    let release = env.helm("list -q").run();
    assert!(release.starts_with(&format!("{}-", "a".repeat(40))), "{release}");
    assert_eq!(release.trim().len(), 53, "{release}");
    assert_eq!(env.status(&name)["deployedRelease"]["name"], release.trim());
}

#[test]
fn a_cluster_scoped_resource_releases_into_the_target_namespace() {
    let env = TestEnv::new("scoped", &[MESSAGE, CLUSTER_ROLE]);
    env.install_crd("Global", "Cluster");
    env.write_watch(json!({"kind": "Global", "targetNamespace": env.name}));
    let _operator = env.start_operator();
    env.apply_resource("Global/x", json!({}), &[]);
    env.wait_for_synced("Global/x");
    for object in ["configmap/x", &format!("clusterrole/{}", env.name)] {
        assert_eq!(env.get(object).unwrap()["metadata"]["ownerReferences"][0]["kind"], "Global");
    }
    env.delete_resource("Global/x");
    assert_eq!(env.history("x"), "");
}

#[test]
fn a_selector_is_always_honoured_and_leaving_it_uninstalls_nothing() {
    let env = TestEnv::new("selector", &[MESSAGE]);
    env.write_watch(json!({"selector": {"matchLabels": {"tier": "gold"}}}));
    let _operator = env.start_operator();
    let label = |name: &str, tier: &str| {
        env.kubectl("label --overwrite").arg(env.resource(name)).arg(format!("tier={tier}")).run();
    };
    for name in ["outside", "x", "later"] {
        env.apply_resource(name, json!({"message": "one"}), &[]);
    }
    label("x", "gold");
    env.wait_for_synced("x");
    label("x", "tin");
    env.patch(&env.resource("x"), json!({"spec": {"message": "two"}}));
    label("later", "gold");
    env.wait_for_synced("later");
    assert_eq!((env.status("outside"), env.config_map_data("x")["message"].take()), (json!(null), json!("one")));
    label("x", "gold");
    env.wait_for_message("x", "two");
}

#[test]
fn watch_namespace_needs_no_right_outside_it() {
    let env = TestEnv::new("confined", &[MESSAGE]);
    let outside = env.cluster.namespace("unwatched");
    env.kubectl("create serviceaccount local").run();
    env.grant_in_namespace("local", "*", "secrets configmaps events apps apps/status apps/finalizers");
    let kubeconfig = env.cluster.service_account_kubeconfig(&env.name, "local");
    let operator = env
        .operator_command("")
        .env("KUBECONFIG", kubeconfig)
        .env("WATCH_NAMESPACE", format!(" {} ,", env.name))
        .spawn();
    outside.apply(json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": {"name": "x"}}));
    env.deploy(json!({"message": "one"}));
    env.kubectl("delete configmap x --wait=false").run();
    env.wait_for_message("x", "one");
    assert!(outside.get(&env.resource("x")).unwrap()["status"].is_null());
    assert!(!operator.log().contains("forbidden"));
}

#[test]
fn a_resource_restored_from_a_backup_finds_its_release() {
    let env = TestEnv::new("restored", &[SECRET]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    drop(operator);
    env.patch("secret/x", json!({"metadata": {"ownerReferences": null}}));
    env.patch(&env.resource("x"), json!({"metadata": {"finalizers": null}}));
    env.delete_resource("x");
    let password = env.get("secret/x").unwrap()["data"].take();
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let secret = env.get("secret/x").unwrap();
    assert_eq!(
        (&secret["data"], &secret["metadata"]["ownerReferences"][0]["uid"]),
        (&password, &env.uid(&env.resource("x")))
    );
    assert_eq!(env.history("x"), "1 deployed");
}
