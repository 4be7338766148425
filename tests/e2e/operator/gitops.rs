//! Health, sync waves, dependencies, rollouts, `suspend` and `values-from`.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually, repository};

#[test]
fn ready_follows_the_workload_and_never_an_older_generation() {
    let env = TestEnv::new("ready", &[DEPLOYMENT]);
    let mut operator = env.start_operator();
    let is_ready =
        || env.kubectl("wait --for=condition=Ready --timeout=0").arg(env.resource("x")).output().code == Some(0);
    env.deploy(json!({}));
    env.wait_for_current_condition(
        "x",
        "Reconciling=True",
        "Progressing",
        "Deployment x: 0 of 1 replicas are available",
    );
    assert!(!is_ready());
    env.set_pod_phase("app=x", "Running");
    eventually("it is Ready", is_ready);
    assert_eq!((env.status("x")["health"].take(), env.condition("x", "Reconciling")), (json!("Healthy"), None));

    drop(operator);
    env.apply_resource("x", json!({"image": "two"}), &[]);
    assert!(!is_ready());
    operator = env.start_operator();
    env.wait_for_synced("x");
    assert!(!is_ready());
    env.set_pod_phase("image=two", "Running");
    eventually("it is Ready again", is_ready);
    env.kubectl("delete pods -l app=x").run();
    env.wait_for_not_ready("x", "Progressing", "0 of 1 replicas are available");
    drop(operator);
}

#[test]
fn wait_rolls_back_an_upgrade_that_never_becomes_healthy_and_prunes_only_after_health() {
    let env = TestEnv::new("wait", &[DEPLOYMENT, EXTRA]);
    env.write_watch(json!({"wait": true, "timeout": "1s"}));
    let operator = env.start_operator();
    env.deploy(json!({"extra": true}));
    env.set_pod_phase("app=x", "Running");
    let extra = env.uid("configmap/extra");
    env.apply_resource("x", json!({"image": "two"}), &[]);
    env.wait_for_current_condition("x", "Stalled=True", "UpgradeError", "not healthy within 1s: Deployment x");
    assert_eq!(env.get("deployment/x").unwrap()["spec"]["template"]["spec"]["containers"][0]["image"], "one");
    drop(operator);

    env.write_watch(json!({"wait": true}));
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"image": "three"}), &[]);
    env.wait_for_current_condition("x", "Ready=False", "WaitingForHealth", "old replicas");
    assert_eq!(env.uid("configmap/extra"), extra);
    env.set_pod_phase("image=three", "Running");
    env.wait_for_synced("x");
    assert_eq!(env.config_map_data("extra"), json!(null));
}

#[test]
fn waves_wait_for_health_and_are_deleted_in_reverse() {
    let late =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: late, annotations: {argocd.argoproj.io/sync-wave: '1'}}\n";
    let env = TestEnv::new("waves", &[DEPLOYMENT, late]);
    env.write_watch(json!({"syncWaves": true}));
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "WaitingForHealth", "0 of 1 replicas are available");
    assert_eq!(env.get("configmap/late"), None);
    env.set_pod_phase("app=x", "Running");
    env.wait_for_synced("x");
    env.patch("configmap/late", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    env.wait_for_not_ready("x", "Uninstalling", "/late to be deleted");
    assert!(env.get("deployment/x").is_some());
    env.patch("configmap/late", json!({"metadata": {"finalizers": null}}));
    env.wait_until_gone(&env.resource("x"));
}

#[test]
fn without_prune_an_unwanted_object_stays_and_loses_its_owner() {
    let env = TestEnv::new("noprune", &[MESSAGE, EXTRA]);
    env.write_watch(json!({"prune": false}));
    let _operator = env.start_operator();
    env.deploy(json!({"extra": true}));
    env.deploy(json!({}));
    env.delete_resource("x");
    assert!(env.get("configmap/extra").unwrap()["metadata"]["ownerReferences"].is_null());
}

#[test]
fn suspend_stops_upgrades_and_repairs_but_not_deletion() {
    let env = TestEnv::new("suspend", &[MESSAGE]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two"}), &[("suspend", "true")]);
    env.wait_for_not_ready("x", "Suspended", "suspend is set");
    env.patch("configmap/x", json!({"data": {"message": "edited"}}));
    env.force_reconcile("x");
    assert_eq!(
        (env.config_map_data("x")["message"].take(), env.status("x")["health"].take()),
        (json!("edited"), json!("Suspended"))
    );
    env.apply_resource("x", json!({"message": "two"}), &[]);
    env.wait_for_message("x", "two");
    env.apply_resource("x", json!({"message": "two"}), &[("suspend", "true")]);
    env.delete_resource("x");
    assert_eq!(env.config_map_data("x"), json!(null));
}

#[test]
fn dependencies_are_waited_for_and_invalid_ones_are_reported() {
    let env = TestEnv::new("depends", &[MESSAGE, &when("slow", DEPLOYMENT)]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[("depends-on", "Nonsense/a")]);
    env.wait_for_current_condition("x", "Stalled=True", "DependencyInvalid", "watches no kind Nonsense");
    env.apply_resource("x", json!({}), &[("depends-on", "App/base")]);
    env.wait_for_not_ready("x", "DependencyNotReady", "App/base, which does not exist");
    env.apply_resource("base", json!({"slow": true}), &[("depends-on", "App/x")]);
    env.wait_for_current_condition("x", "Stalled=True", "DependencyInvalid", "cycle: App/x -> App/base -> App/x");
    env.apply_resource("base", json!({"slow": true}), &[]);
    env.wait_for_not_ready("x", "DependencyNotReady", "App/base, which is not Ready");
    assert_eq!(env.config_map_data("x"), json!(null));
    env.set_pod_phase("app=base", "Running");
    env.wait_for_synced("x");
}

#[test]
fn a_bad_chart_reaches_only_as_many_releases_as_may_upgrade_at_once() {
    let env = TestEnv::new("rollout", &[&when("on", DEPLOYMENT), MESSAGE]);
    let names = ["a", "b", "c"];
    let start_with_values = |values| {
        env.write_watch(json!({"maxConcurrentUpgrades": 1, "values": values}));
        env.start_operator()
    };
    let operator = start_with_values(json!({"message": "one"}));
    for name in names {
        env.apply_resource(name, json!({}), &[]);
    }
    for name in names {
        env.wait_for_synced(name);
    }
    drop(operator);

    let reason = |name: &str| env.condition(name, "Synced").unwrap()["reason"].take();
    let upgraded = || {
        eventually("two releases wait for the rollout", || {
            names.iter().filter(|name| reason(name) == "WaitingForRollout").count() == 2
        });
        for name in names {
            env.force_reconcile(name);
        }
        names.into_iter().filter(|name| env.config_map_data(name)["message"] == "bad").collect::<Vec<_>>()
    };
    let operator = start_with_values(json!({"message": "bad", "on": true}));
    let first = upgraded();
    drop(operator);
    let operator = start_with_values(json!({"message": "bad", "on": true}));
    assert_eq!((upgraded(), first.len()), (first.clone(), 1));
    env.set_pod_phase(&format!("app={}", first[0]), "Running");
    eventually("the next release is upgraded", || {
        names.iter().filter(|name| env.config_map_data(name)["message"] == "bad").count() == 2
    });
    drop(operator);

    let _operator = start_with_values(json!({"message": "fixed"}));
    for name in names {
        env.wait_for_message(name, "fixed");
    }
}

#[test]
fn values_from_a_secret_are_waited_for_followed_and_kept_out_of_the_status() {
    let env = TestEnv::new("sources", &[MESSAGE]);
    env.write("chart/templates/NOTES.txt", "{{ .Values.message | b64enc }}");
    env.write_watch(json!({"allow": ["values-from"]}));
    let _operator = env.start_operator();
    let source = |data| {
        env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "source"}, "stringData": data}))
    };
    env.kubectl("create configmap base").arg("--from-literal=k=message: base").run();
    env.apply_resource("x", json!({}), &[("values-from", "configmap/base:k,secret/source")]);
    env.wait_for_not_ready("x", "SourceMissing", "/source, which helm-operator.rs/values-from names");
    source(json!({"other": ""}));
    env.wait_for_not_ready("x", "SourceMissing", "the key values.yaml");
    source(json!({"values.yaml": "message: [secret-one"}));
    env.wait_for_not_ready("x", "InvalidInput", "line ");
    source(json!({"values.yaml": "message: secret-one"}));
    env.wait_for_message("x", "secret-one");
    env.wait_for_synced("x");
    assert!(!env.status("x").to_string().contains("secret-one"));
    assert!(env.condition("x", "Deployed").unwrap()["message"].is_null());
    env.apply_resource("x", json!({}), &[("suspend", "true")]);
    env.wait_for_not_ready("x", "Suspended", "suspend is set");
    assert!(!env.status("x").to_string().contains("secret-one"));
    env.apply_resource("x", json!({}), &[("values-from", "configmap/base:k,secret/source")]);
    source(json!({"values.yaml": ""}));
    env.wait_for_message("x", "base");
}

#[test]
fn the_example_platform_comes_up_in_order() {
    let env = TestEnv::new("example", &[]);
    let example = repository("examples/platform");
    env.cluster.install_crds(std::fs::read_to_string(example.join("crds.yaml")).unwrap());
    let _operator = env.operator().dir(&example).spawn();
    let wait_for_text = |object: &str, words: &str| {
        env.wait_until(object, &format!("waits for {words}"), |found| {
            found["status"]["conditions"].to_string().contains(words)
        });
    };
    env.kubectl("apply -f").arg(example.join("platform.yaml")).run();
    wait_for_text("databases.platform.example.com/main", "waiting for Secret");
    env.kubectl("create secret generic main-credentials").arg("--from-literal=values.yaml=password: example").run();
    for (app, next, awaited) in [
        ("main", "backends.platform.example.com/api", "Database/main"),
        ("api", "frontends.platform.example.com/web", "Backend/api"),
    ] {
        wait_for_text(next, &format!("waiting for {awaited}"));
        env.set_pod_phase(&format!("app={app}"), "Running");
    }
    env.set_pod_phase("app=web", "Running");
    env.wait_for_condition("frontends.platform.example.com/web", "Ready", "True");
    assert_eq!(env.get("secret/main").unwrap()["data"]["password"], "ZXhhbXBsZQ==");
}
