//! Nothing is pruned, skipped or reported done on an answer that the cluster did not give.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{Cluster, TestEnv, eventually};

/// Makes the test's API group an aggregated one whose server is down, or gives it back to its CRDs.
fn set_api_down(env: &TestEnv, group: &str, is_down: bool) {
    let api_service = format!("apiservice/v1.{group}");
    if is_down {
        let service = json!({"namespace": env.name, "name": "absent", "port": 443});
        let labels = json!({"kube-aggregator.kubernetes.io/automanaged": null});
        env.patch(&api_service, json!({"metadata": {"labels": labels}, "spec": {"service": service}}));
    } else {
        env.kubectl("delete").arg(api_service).run();
    }
    eventually("discovery follows the API", || {
        let listed = env.kubectl("api-resources --cached=false").arg(format!("--api-group={group}")).output();
        listed.stdout.contains("widgets") != is_down
    });
}

#[test]
fn a_restart_while_an_api_is_down_neither_prunes_nor_ends_an_uninstall() {
    // An API that is down would disturb the other tests.
    let cluster = Cluster::start_without_controllers();
    let gated = format!("{{{{ if .Capabilities.APIVersions.Has \"agg.test/v1/Widget\" }}}}\n{CLAIM}{{{{ end }}}}");
    let widget = when("widget", "apiVersion: agg.test/v1\nkind: Widget\nmetadata: {name: w}\n");
    let env = TestEnv::on(&cluster, "down", &[MESSAGE, &when("claim", &gated), &widget]);
    let crd = env.crd("Widget", "Cluster").to_string().replace(&env.group, "agg.test");
    cluster.install_crds(crd);
    let operator = env.start_operator();
    env.deploy(json!({"message": "one", "claim": true}));
    env.apply_resource("other", json!({"widget": true}), &[]);
    env.wait_for_synced("other");
    drop(operator);

    set_api_down(&env, "agg.test", true);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"message": "two", "claim": true}), &[]);
    env.kubectl("delete --wait=false").arg(env.resource("other")).run();
    env.wait_for_not_ready("x", "ApiUnavailable", "agg.test/v1");
    env.wait_for_not_ready("other", "ApiUnavailable", "agg.test/v1");
    assert_eq!(env.history("x"), "1 deployed");

    set_api_down(&env, "agg.test", false);
    env.wait_for_message("x", "two");
    env.wait_until_gone(&env.resource("other"));
    assert!(env.get("widgets.agg.test/w").is_none());
    assert!(env.get("pvc/data").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn an_uninstall_finds_an_object_whose_version_was_withdrawn() {
    let env = TestEnv::new("withdrawn", &[&widget("v1beta1")]);
    let mut crd = env.crd("Widget", "Cluster");
    let mut beta = crd["spec"]["versions"][0].clone();
    beta["name"] = "v1beta1".into();
    beta["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().unwrap().push(beta);
    env.cluster.install_crds(&crd);
    env.write_watch(json!({"watchDependentResources": false}));
    let _operator = env.start_operator();
    env.deploy(json!({}));

    crd["spec"]["versions"][1]["served"] = false.into();
    env.apply(&crd);
    let path = format!("/apis/{}/v1beta1/widgets/w", env.group);
    eventually("the version is withdrawn", || env.kubectl("get --raw").arg(&path).output().code != Some(0));
    env.delete_resource("x");
    assert!(env.get(&format!("widgets.v1.{}/w", env.group)).is_none());
}

#[test]
fn a_hook_that_is_deleted_while_it_runs_has_failed() {
    let env = TestEnv::new("vanish", &[MESSAGE, &job("migrate", ", annotations: {helm.sh/hook: pre-upgrade}", "")]);
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "two"}), &[]);
    env.wait_for_not_ready("x", "WaitingForHook", "migrate");
    env.kubectl("delete job migrate").run();
    assert!(env.wait_for_events("UpgradeFailed")[0].contains("deleted before it was seen to complete"));
    assert_eq!(env.config_map_data("x"), json!({"message": "one"}));
}

#[test]
fn a_collected_job_keeps_its_verdict_across_a_restart() {
    let env = TestEnv::new("ttl", &[&job("'{{ .Release.Name }}'", "", ", ttlSecondsAfterFinished: 0")]);
    let operator = env.start_operator();
    for (name, phase) in [("good", "Succeeded"), ("bad", "Failed")] {
        env.apply_resource(name, json!({}), &[]);
        env.wait_for_synced(name);
        env.set_pod_phase(&format!("job-name={name}"), phase);
        env.wait_until_gone(&format!("job/{name}"));
    }
    env.wait_for_ready("good");
    env.wait_for_not_ready("bad", "Degraded", "failed, and was then deleted");
    drop(operator);

    let _operator = env.start_operator();
    env.wait_for_not_ready("bad", "Degraded", "reconcile-at");
    for name in ["good", "bad"] {
        env.force_reconcile(name);
    }
    env.wait_for_ready("good");
    assert_eq!(env.kubectl("get jobs -o name").run(), "job.batch/bad\n");
}

#[test]
fn a_suspended_resource_rebuilds_a_lost_status_and_leaks_nothing() {
    let env = TestEnv::new("nostatus", &[MESSAGE, CLUSTER_ROLE]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    env.apply_resource("x", json!({}), &[("suspend", "true")]);
    env.wait_until(&env.resource("x"), "is suspended", |found| found["status"]["health"] == "Suspended");
    env.patch_status(&env.resource("x"), json!(null));
    env.wait_until(&env.resource("x"), "lists its ClusterRole again", |found| {
        found["status"]["release"]["objects"][0]["kind"] == "ClusterRole"
    });
    drop(operator);

    env.kubectl("delete secret -l owner=helm").run();
    let _operator = env.start_operator();
    env.delete_resource("x");
    assert!(env.get(&format!("clusterrole/{}", env.name)).is_none());
}

#[test]
fn one_unreadable_field_does_not_cost_the_rest_of_the_status() {
    let env = TestEnv::new("oddfield", &[MESSAGE, CLUSTER_ROLE]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    drop(operator);

    env.patch_status(&env.resource("x"), json!({"health": 7}));
    env.kubectl("delete secret -l owner=helm").run();
    env.kubectl("delete --wait=false").arg(env.resource("x")).run();
    let _operator = env.start_operator();
    eventually("the resource is gone", || env.get(&env.resource("x")).is_none());
    assert!(env.get(&format!("clusterrole/{}", env.name)).is_none());
}
