//! What a released version stored must open in every later one, with no write and no upgrade.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Cluster, TestEnv, eventually, free_port, repository, wait_for, wait_for_reconciles};

/// The stored objects, each as `kubectl` names it and with its key in etcd, which is also the path of its file.
///
/// The custom resource comes first, or the garbage collector would delete what it owns.
const STORED: [(&str, &str); 8] = [
    ("apps.format-1.example.com/x", "format-1.example.com/apps/format-1/x"),
    ("secret/sh.helm.release.v1.x.v1", "secrets/format-1/sh.helm.release.v1.x.v1"),
    ("secret/sh.helm.release.v1.x.v2", "secrets/format-1/sh.helm.release.v1.x.v2"),
    ("secret/x", "secrets/format-1/x"),
    ("configmap/x", "configmaps/format-1/x"),
    ("configmap/x-hook", "configmaps/format-1/x-hook"),
    ("deployment/x", "deployments/format-1/x"),
    ("clusterrole/format-1", "clusterroles/format-1"),
];

#[test]
fn a_release_in_format_1_opens_with_no_write_and_can_be_upgraded_and_uninstalled() {
    let env = TestEnv::in_namespace(Cluster::shared().namespace_named("format-1"), &[]);
    env.grant("*", "configmaps deployments clusterroles");
    restore(&env);
    let port = free_port();
    let _operator = env.operator_command(&format!("--metrics-bind-address=127.0.0.1:{port}")).dir(fixtures()).spawn();

    starting_reads_no_object(&env, port);
    checking_an_object_writes_nothing(&env, port);
    rendering_again_writes_only_the_acknowledgement(&env);
    the_release_is_upgraded(&env);
    the_release_is_uninstalled(&env);
}

/// The operator reads an object or a record as soon as one stored hash differs from the one that it computes.
fn starting_reads_no_object(env: &TestEnv, metrics_port: u16) {
    wait_for_reconciles(metrics_port, 1);
    let requests = env.requests();
    let for_one_object = requests.iter().filter(|request| request.verb != "list" && !request.is_discovery());
    assert_eq!(for_one_object.map(ToString::to_string).collect::<Vec<_>>(), [""; 0]);
}

/// Somebody else's annotation makes the operator read the resource and the record, and work out the status again.
fn checking_an_object_writes_nothing(env: &TestEnv, metrics_port: u16) {
    env.kubectl("annotate configmap/x theirs=kept").run();
    wait_for_reconciles(metrics_port, 2);
    eventually("the ConfigMap has been read", || {
        env.requests().iter().any(|request| request.to_string() == "get configmaps/x")
    });
    env.kubectl("annotate configmap/x theirs-").run();
    wait_for_reconciles(metrics_port, 3);
    assert_eq!(env.writes(), [""; 0]);
    assert_eq!(env.status("x"), stored(&env.resource("x"))["status"]);
}

/// `reconcile-at` renders the chart, with a new password, and checks every object.
fn rendering_again_writes_only_the_acknowledgement(env: &TestEnv) {
    env.force_reconcile("x");
    eventually("the status write is in the audit log", || !env.writes().is_empty());
    // An adoption or a repair would show here as a write to a record or an object, and as an Event.
    assert_eq!(env.writes(), ["patch apps/x/status"]);

    let mut status = env.status("x");
    status.as_object_mut().unwrap().remove("lastHandledReconcileAt").unwrap();
    assert_eq!(status, stored(&env.resource("x"))["status"]);
    assert_eq!(env.get("secret/x").unwrap()["data"], stored("secret/x")["data"]);
    assert_eq!(env.history("x"), "1 superseded, 2 deployed");
}

fn the_release_is_upgraded(env: &TestEnv) {
    env.deploy(json!({"message": "three"}));
    assert_eq!(env.history("x"), "1 superseded, 2 superseded, 3 deployed");
    assert_eq!(env.config_map_data("x"), json!({"message": "three", "zones": "east,west"}));
    assert_eq!(env.config_map_data("x-hook")["message"], "three");

    let deployment = env.get("deployment/x").unwrap();
    assert_eq!(deployment["metadata"]["labels"]["message"], "three");
    assert_eq!(deployment["metadata"]["uid"], stored("deployment/x")["metadata"]["uid"]);
    assert_eq!(deployment["spec"]["replicas"], 0, "the chart says 1, but ignoreDifferences covers the field");
    let events = env.wait_for_events("Upgraded");
    assert!(events[0].ends_with("the values changed"), "{events:?}");
}

fn the_release_is_uninstalled(env: &TestEnv) {
    env.delete_resource("x");
    // Helm leaves hooks in place, and so does the operator. The garbage collector takes this one later.
    for (object, _) in STORED.into_iter().filter(|(object, _)| *object != "configmap/x-hook") {
        assert_eq!(env.get(object), None, "{object}");
    }
    assert_eq!(env.history("x"), "");
}

/// Writes the files to etcd as they are. The API server would give each object a new UID, and the resource's UID is
/// part of the stored hashes.
fn restore(env: &TestEnv) {
    for (object, key) in STORED {
        env.cluster.put_in_etcd(&format!("/registry/{key}"), &fs::read(file_of(key)).unwrap());
        assert_eq!(env.uid(object), stored(object)["metadata"]["uid"]);
    }
    // The ReplicaSet is not among the files. Making it anew changes the Deployment's status, which should be over
    // before the operator starts.
    wait_for("the Deployment has a ReplicaSet again", || {
        let observed = env.kubectl("get replicasets -o jsonpath={..status.observedGeneration}").run();
        if observed == "1" { Ok(()) } else { Err(observed) }
    });
    env.wait_until("deployment/x", "is rolled out", |deployment| {
        deployment["status"]["conditions"].to_string().contains("NewReplicaSetAvailable")
    });
}

/// An object as the released version left it.
fn stored(object: &str) -> Value {
    let (_, key) = STORED.into_iter().find(|(name, _)| *name == object).unwrap();
    serde_json::from_slice(&fs::read(file_of(key)).unwrap()).unwrap()
}

fn file_of(key: &str) -> PathBuf {
    fixtures().join(format!("registry/{key}.json"))
}

fn fixtures() -> PathBuf {
    repository("tests/e2e/fixtures/format-1")
}
