//! Which resources are served, and which release each one gets.

use serde_json::json;

use crate::support::World;
use crate::support::templates::*;

#[test]
fn the_first_of_two_resources_with_one_name_keeps_the_release() {
    let w = World::new("twokinds", &[MESSAGE]);
    w.define("Other", "Namespaced");
    w.watch_all(&[json!({}), json!({"kind": "Other"})]);
    let _operator = w.start();
    w.deploy(json!({"message": "first"}));
    w.put("Other/x", json!({"message": "second"}), &[]);
    w.refused("Other/x", "is taken by another resource");
    w.delete("Other/x");
    assert_eq!((w.data("x")["message"].take(), w.history("x").as_str()), (json!("first"), "1 deployed"));
    w.put("Other/x", json!({"message": "second"}), &[]);
    w.refused("Other/x", "is taken");
    w.delete("x");
    w.shows("x", "second");
}

#[test]
fn a_long_name_gets_a_shorter_release() {
    let w = World::new("long", &[MESSAGE]);
    let _operator = w.start();
    let name = "a".repeat(54);
    w.put(&name, json!({}), &[]);
    w.synced(&name);
    let release = w.helm("list -q").run();
    assert!(release.starts_with(&format!("{}-", "a".repeat(40))), "{release}");
    assert_eq!(release.trim().len(), 53, "{release}");
    assert_eq!(w.status(&name)["deployedRelease"]["name"], release.trim());
}

#[test]
fn a_cluster_scoped_resource_releases_into_the_target_namespace() {
    let w = World::new("scoped", &[MESSAGE, CLUSTER_ROLE]);
    w.define("Global", "Cluster");
    w.watch(json!({"kind": "Global", "targetNamespace": w.name}));
    let _operator = w.start();
    w.put("Global/x", json!({}), &[]);
    w.synced("Global/x");
    for object in ["configmap/x", &format!("clusterrole/{}", w.name)] {
        assert_eq!(w.get(object).unwrap()["metadata"]["ownerReferences"][0]["kind"], "Global");
    }
    w.delete("Global/x");
    assert_eq!(w.history("x"), "");
}

#[test]
fn a_selector_is_always_honoured_and_leaving_it_uninstalls_nothing() {
    let w = World::new("selector", &[MESSAGE]);
    w.watch(json!({"selector": {"matchLabels": {"tier": "gold"}}}));
    let _operator = w.start();
    let label = |name: &str, tier: &str| {
        w.kubectl("label --overwrite").arg(w.app(name)).arg(format!("tier={tier}")).run();
    };
    for name in ["outside", "x", "later"] {
        w.put(name, json!({"message": "one"}), &[]);
    }
    label("x", "gold");
    w.synced("x");
    label("x", "tin");
    w.patch(&w.app("x"), json!({"spec": {"message": "two"}}));
    label("later", "gold");
    w.synced("later");
    assert_eq!((w.status("outside"), w.data("x")["message"].take()), (json!(null), json!("one")));
    label("x", "gold");
    w.shows("x", "two");
}

#[test]
fn watch_namespace_needs_no_right_outside_it() {
    let w = World::new("confined", &[MESSAGE]);
    let outside = w.cluster.namespace("unwatched");
    w.kubectl("create serviceaccount local").run();
    w.grant_here("local", "*", "secrets configmaps events apps apps/status apps/finalizers");
    let kubeconfig = w.cluster.service_account_kubeconfig(&w.name, "local");
    let operator = w.run("").env("KUBECONFIG", kubeconfig).env("WATCH_NAMESPACE", format!(" {} ,", w.name)).spawn();
    outside.apply(json!({"apiVersion": format!("{}/v1", w.group), "kind": "App", "metadata": {"name": "x"}}));
    w.deploy(json!({"message": "one"}));
    w.kubectl("delete configmap x --wait=false").run();
    w.shows("x", "one");
    assert!(outside.get(&w.app("x")).unwrap()["status"].is_null());
    assert!(!operator.log().contains("forbidden"));
}

#[test]
fn a_resource_restored_from_a_backup_finds_its_release() {
    let w = World::new("restored", &[SECRET]);
    let operator = w.start();
    w.deploy(json!({}));
    drop(operator);
    w.patch("secret/x", json!({"metadata": {"ownerReferences": null}}));
    w.patch(&w.app("x"), json!({"metadata": {"finalizers": null}}));
    w.delete("x");
    let password = w.get("secret/x").unwrap()["data"].take();
    let _operator = w.start();
    w.deploy(json!({}));
    let secret = w.get("secret/x").unwrap();
    assert_eq!((&secret["data"], &secret["metadata"]["ownerReferences"][0]["uid"]), (&password, &w.uid(&w.app("x"))));
    assert_eq!(w.history("x"), "1 deployed");
}
