//! Watches that stop working, and watches that select the same resource.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{Cluster, EtcdSnapshot, TestEnv, eventually, free_port, http_get};

/// Raises the cluster's resource version, as other clients' writes would.
fn write_elsewhere(cluster: &Cluster, count: usize) {
    for _ in 0..count {
        cluster.put_in_etcd("/elsewhere", b"");
    }
}

#[test]
fn edits_and_drift_are_served_after_an_etcd_restore() {
    let cluster = Cluster::start_without_controllers();
    // The first operator reconnects while the server's versions are lower than its own, and the second once they are not.
    let envs = ["behind", "caught-up"].map(|prefix| TestEnv::on(&cluster, prefix, &[MESSAGE]));
    let operators = envs.each_ref().map(TestEnv::start_operator);
    for env in &envs {
        env.deploy(json!({"message": "one"}));
        env.apply_resource("deleted", json!({"message": "kept"}), &[]);
        env.wait_for_synced("deleted");
    }
    let snapshot = EtcdSnapshot::take(&cluster);
    write_elsewhere(&cluster, 300);
    for env in &envs {
        env.deploy(json!({"message": "two"}));
        env.delete_resource("deleted");
    }

    operators[1].signal("STOP");
    let _etcd = snapshot.restore();
    for env in &envs {
        assert_eq!(env.config_map_data("x")["message"], "one");
        env.apply_resource("x", json!({"message": "three"}), &[]);
        env.patch("configmap/deleted", json!({"data": {"message": "drifted"}}));
    }
    let assert_served = |env: &TestEnv| {
        env.wait_for_message("x", "three");
        env.wait_for_message("deleted", "kept");
        env.wait_for_history("x", "1 superseded, 2 deployed");
    };
    assert_served(&envs[0]);

    write_elsewhere(&cluster, 600);
    operators[1].signal("CONT");
    assert_served(&envs[1]);
}

#[test]
fn a_watch_whose_crd_is_gone_says_so_and_works_again_when_it_returns() {
    let env = TestEnv::new("crd-returns", &[MESSAGE]);
    let port = free_port();
    let operator = env.start_operator_with(&format!("--metrics-bind-address=127.0.0.1:{port}"));
    let has_failing = |count: u32| {
        http_get(port, "/metrics")
            .unwrap()
            .1
            .contains(&format!("helm_operator_failing_watches{{kind=\"App\"}} {count}"))
    };
    env.kubectl("delete crd").arg(format!("apps.{}", env.group)).run();
    operator.wait_for_log("Cannot watch a kind of watches.yaml");
    assert!(has_failing(1));

    env.install_crd("App", "Namespaced");
    env.deploy(json!({"message": "one"}));
    eventually("no watch is failing", || has_failing(0));
}

#[test]
fn the_first_watch_that_matches_serves_a_resource_and_a_label_moves_it() {
    let env = TestEnv::new("overlap", &[MESSAGE]);
    let mut crd = env.crd("App", "Namespaced");
    let mut v2 = crd["spec"]["versions"][0].clone();
    v2["name"] = "v2".into();
    v2["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().unwrap().push(v2);
    env.cluster.install_crds(crd);
    let gold =
        json!({"version": "v2", "selector": {"matchLabels": {"tier": "gold"}}, "overrideValues": {"message": "gold"}});
    env.write_watches(&[gold, json!({})]);
    let port = free_port();
    let _operator = env.start_operator_with(&format!("--metrics-bind-address=127.0.0.1:{port}"));
    env.deploy(json!({"message": "plain"}));

    for (label, message, revision) in [("tier=gold", "gold", 2), ("tier-", "plain", 3)] {
        env.kubectl("label").arg(env.resource("x")).arg(label).run();
        env.wait_for_message("x", message);
        env.force_reconcile("x");
        assert!(env.history("x").ends_with(&format!("{revision} deployed")), "{label}: {}", env.history("x"));
        let metrics = http_get(port, "/metrics").unwrap().1;
        assert_eq!(metrics.matches("\nresource_created_at_seconds{").count(), 1, "{label}");
        assert_eq!(metrics.matches("state=\"ready\"").count(), 1, "{label}");
    }
}
