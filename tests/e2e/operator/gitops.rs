//! Health, order and pauses.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{World, eventually, repository};

#[test]
fn ready_follows_the_workload_and_never_an_older_generation() {
    let w = World::new("ready", &[DEPLOYMENT]);
    let mut operator = w.start();
    let is_ready = || w.kubectl("wait --for=condition=Ready --timeout=0").arg(w.app("x")).output().code == Some(0);
    w.deploy(json!({}));
    w.reaches("x", "Reconciling", "True", "Deployment x: 0 of 1 replicas are available");
    assert!(!is_ready());
    w.run_pods("app=x", "Running");
    eventually("it is Ready", is_ready);
    assert_eq!((w.status("x")["health"].take(), w.condition("x", "Reconciling")), (json!("Healthy"), None));

    drop(operator);
    w.put("x", json!({"image": "two"}), &[]);
    assert!(!is_ready());
    operator = w.start();
    w.synced("x");
    assert!(!is_ready());
    w.run_pods("image=two", "Running");
    eventually("it is Ready again", is_ready);
    w.kubectl("delete pods -l app=x").run();
    w.refused("x", "0 of 1 replicas are available");
    drop(operator);
}

#[test]
fn wait_rolls_back_an_upgrade_that_never_becomes_healthy_and_prunes_only_after_health() {
    let w = World::new("wait", &[DEPLOYMENT, EXTRA]);
    w.watch(json!({"wait": true, "timeout": "1s"}));
    let operator = w.start();
    w.deploy(json!({"extra": true}));
    w.run_pods("app=x", "Running");
    let extra = w.uid("configmap/extra");
    w.put("x", json!({"image": "two"}), &[]);
    w.reaches("x", "Stalled", "True", "not healthy within 1s: Deployment x");
    assert_eq!(w.get("deployment/x").unwrap()["spec"]["template"]["spec"]["containers"][0]["image"], "one");
    drop(operator);

    w.watch(json!({"wait": true}));
    let _operator = w.start();
    w.put("x", json!({"image": "three"}), &[]);
    assert_eq!(w.refused("x", "old replicas")["reason"], "WaitingForHealth");
    assert_eq!(w.uid("configmap/extra"), extra);
    w.run_pods("image=three", "Running");
    w.synced("x");
    assert_eq!(w.data("extra"), json!(null));
}

#[test]
fn waves_wait_for_health_and_are_deleted_in_reverse() {
    let late =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: late, annotations: {argocd.argoproj.io/sync-wave: '1'}}\n";
    let w = World::new("waves", &[DEPLOYMENT, late]);
    w.watch(json!({"syncWaves": true}));
    let _operator = w.start();
    w.put("x", json!({}), &[]);
    w.refused("x", "0 of 1 replicas are available");
    assert_eq!(w.get("configmap/late"), None);
    w.run_pods("app=x", "Running");
    w.synced("x");
    w.patch("configmap/late", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    w.kubectl("delete --wait=false").arg(w.app("x")).run();
    w.refused("x", "/late to be deleted");
    assert!(w.get("deployment/x").is_some());
    w.patch("configmap/late", json!({"metadata": {"finalizers": null}}));
    w.wait_until_gone(&w.app("x"));
}

#[test]
fn without_prune_an_unwanted_object_stays_and_loses_its_owner() {
    let w = World::new("noprune", &[MESSAGE, EXTRA]);
    w.watch(json!({"prune": false}));
    let _operator = w.start();
    w.deploy(json!({"extra": true}));
    w.deploy(json!({}));
    w.delete("x");
    assert!(w.get("configmap/extra").unwrap()["metadata"]["ownerReferences"].is_null());
}

#[test]
fn suspend_holds_upgrades_and_repairs_but_not_deletion() {
    let w = World::new("suspend", &[MESSAGE]);
    let _operator = w.start();
    w.deploy(json!({"message": "one"}));
    w.put("x", json!({"message": "two"}), &[("suspend", "true")]);
    w.refused("x", "suspend is set");
    w.patch("configmap/x", json!({"data": {"message": "edited"}}));
    w.prod("x");
    assert_eq!((w.data("x")["message"].take(), w.status("x")["health"].take()), (json!("edited"), json!("Suspended")));
    w.put("x", json!({"message": "two"}), &[]);
    w.shows("x", "two");
    w.put("x", json!({"message": "two"}), &[("suspend", "true")]);
    w.delete("x");
    assert_eq!(w.data("x"), json!(null));
}

#[test]
fn dependencies_are_waited_for_and_faults_in_them_named() {
    let w = World::new("depends", &[MESSAGE, &when("slow", DEPLOYMENT)]);
    let _operator = w.start();
    w.put("x", json!({}), &[("depends-on", "Nonsense/a")]);
    w.reaches("x", "Stalled", "True", "watches no kind Nonsense");
    w.put("x", json!({}), &[("depends-on", "App/base")]);
    w.refused("x", "App/base, which does not exist");
    w.put("base", json!({"slow": true}), &[("depends-on", "App/x")]);
    w.reaches("x", "Stalled", "True", "cycle: App/x -> App/base -> App/x");
    w.put("base", json!({"slow": true}), &[]);
    w.refused("x", "App/base, which is not Ready");
    assert_eq!(w.data("x"), json!(null));
    w.run_pods("app=base", "Running");
    w.synced("x");
}

#[test]
fn a_bad_chart_reaches_only_as_many_releases_as_may_upgrade_at_once() {
    let w = World::new("fleet", &[&when("on", DEPLOYMENT), MESSAGE]);
    let names = ["a", "b", "c"];
    let ship = |values| {
        w.watch(json!({"maxConcurrentUpgrades": 1, "values": values}));
        w.start()
    };
    let operator = ship(json!({"message": "one"}));
    for name in names {
        w.put(name, json!({}), &[]);
    }
    for name in names {
        w.synced(name);
    }
    drop(operator);

    let reason = |name: &str| w.condition(name, "Ready").unwrap()["reason"].take();
    let held = || {
        eventually("two are in line", || names.iter().filter(|name| reason(name) == "WaitingForRollout").count() == 2);
        for name in names {
            w.prod(name);
        }
        names.into_iter().filter(|name| w.data(name)["message"] == "bad").collect::<Vec<_>>()
    };
    let operator = ship(json!({"message": "bad", "on": true}));
    let first = held();
    drop(operator);
    let operator = ship(json!({"message": "bad", "on": true}));
    assert_eq!((held(), first.len()), (first.clone(), 1));
    w.run_pods(&format!("app={}", first[0]), "Running");
    eventually("the next has its turn", || names.iter().filter(|name| w.data(name)["message"] == "bad").count() == 2);
    drop(operator);

    let _operator = ship(json!({"message": "mended"}));
    for name in names {
        w.shows(name, "mended");
    }
}

#[test]
fn values_from_a_secret_are_waited_for_followed_and_kept_out_of_the_status() {
    let w = World::new("sources", &[MESSAGE]);
    w.write("chart/templates/NOTES.txt", "{{ .Values.message | b64enc }}");
    w.watch(json!({"allow": ["values-from"]}));
    let _operator = w.start();
    let source = |data| {
        w.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "source"}, "stringData": data}))
    };
    w.kubectl("create configmap base").arg("--from-literal=k=message: base").run();
    w.put("x", json!({}), &[("values-from", "configmap/base:k,secret/source")]);
    w.refused("x", "/source, which helm-operator.rs/values-from names");
    source(json!({"other": ""}));
    w.refused("x", "the key values.yaml");
    source(json!({"values.yaml": "message: [secret-one"}));
    w.refused("x", "line ");
    source(json!({"values.yaml": "message: secret-one"}));
    w.shows("x", "secret-one");
    w.synced("x");
    assert!(!w.status("x").to_string().contains("secret-one"));
    assert!(w.condition("x", "Deployed").unwrap()["message"].is_null());
    w.put("x", json!({}), &[("suspend", "true")]);
    w.refused("x", "suspend is set");
    assert!(!w.status("x").to_string().contains("secret-one"));
    w.put("x", json!({}), &[("values-from", "configmap/base:k,secret/source")]);
    source(json!({"values.yaml": ""}));
    w.shows("x", "base");
}

#[test]
fn the_example_platform_comes_up_in_order() {
    let w = World::new("example", &[]);
    let example = repository("examples/platform");
    w.cluster.install_crds(std::fs::read_to_string(example.join("crds.yaml")).unwrap());
    let _operator = w.operator().dir(&example).spawn();
    let waits = |object: &str, words: &str| {
        w.wait_until(object, &format!("waits for {words}"), |found| {
            found["status"]["conditions"].to_string().contains(words)
        });
    };
    w.kubectl("apply -f").arg(example.join("platform.yaml")).run();
    waits("databases.platform.example.com/main", "waiting for Secret");
    w.kubectl("create secret generic main-credentials").arg("--from-literal=values.yaml=password: example").run();
    for (app, next, awaited) in [
        ("main", "backends.platform.example.com/api", "Database/main"),
        ("api", "frontends.platform.example.com/web", "Backend/api"),
    ] {
        waits(next, &format!("waiting for {awaited}"));
        w.run_pods(&format!("app={app}"), "Running");
    }
    w.run_pods("app=web", "Running");
    w.wait_for_condition("frontends.platform.example.com/web", "Ready", "True");
    assert_eq!(w.get("secret/main").unwrap()["data"]["password"], "ZXhhbXBsZQ==");
}
