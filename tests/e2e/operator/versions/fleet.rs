//! 200 resources, ten of them pinned, follow a real registry.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use super::{follow, run_in_own_namespace};
use crate::support::packages::{VERSIONED, package};
use crate::support::templates::DEPLOYMENT;
use crate::support::{Registry, TestEnv, eventually, wait_for};

const RESOURCES: usize = 200;
const PINNED: usize = 10;
const SLOTS: usize = 3;

#[test]
fn a_fleet_follows_a_registry_stops_at_a_bad_version_and_outlives_the_registry() {
    let Some(mut registry) = Registry::start() else { return };
    let env = TestEnv::new("fleet", &[VERSIONED, DEPLOYMENT]);
    let push =
        |registry: &Registry, version, templates: &[&str]| registry.push(&package(env.dir(), version, templates));
    run_in_own_namespace(&env);
    create_pull_secret(&env, &registry);
    let chart_keys = json!({"pullSecret": "registry"});
    follow(&env, &registry.repository(), chart_keys, json!({"maxConcurrentUpgrades": SLOTS}));
    push(&registry, "1.0.0", &[VERSIONED]);
    let operator = env.start_operator();
    create_resources(&env);
    wait_for_census(&env, &[("1.0.0 InSync Healthy", RESOURCES)]);

    let digest = push(&registry, "1.1.0", &[VERSIONED]);
    let pinned = ("1.0.0 InSync Healthy", PINNED);
    wait_for_census(&env, &[pinned, ("1.1.0 InSync Healthy", RESOURCES - PINNED)]);
    assert_eq!(env.status("r199")["deployedRelease"]["chartDigest"], digest);
    assert_eq!(registry.count_requests("/blobs/"), 2, "each version is downloaded once");
    assert_is_at_rest(&env, &registry);

    // No kubelet runs here, so a Deployment never becomes healthy.
    push(&registry, "1.2.0", &[VERSIONED, DEPLOYMENT]);
    let queued = ("1.1.0 WaitingForRollout Healthy", RESOURCES - PINNED - SLOTS);
    wait_for_census(&env, &[pinned, queued, ("1.2.0 InSync Progressing", SLOTS)]);
    assert_is_at_rest(&env, &registry);

    registry.switch_off();
    drop(operator);
    let _operator = env.start_operator();
    env.kubectl("delete configmap r0").run();
    env.wait_for_message("r0", "1.0.0");
    env.delete_resource("r1");
    env.wait_until_gone("configmap/r1");
    assert_eq!(env.history("r1"), "");
    env.patch(&env.resource("r2"), json!({"spec": {"message": " edited"}}));
    env.wait_for_not_ready("r2", "ChartUnavailable", "onnection refused");
    env.wait_for_ready("r3");

    registry.switch_on();
    env.wait_for_message("r2", "1.0.0 edited");
    wait_for_census(&env, &[(pinned.0, PINNED - 1), queued, ("1.2.0 InSync Progressing", SLOTS)]);
}

fn create_pull_secret(env: &TestEnv, registry: &Registry) {
    let config = json!({"auths": {&registry.host: {"username": "user", "password": "secret"}}});
    let data =
        json!({".dockerconfigjson": config.to_string(), "ca.crt": fs::read_to_string(registry.ca_file()).unwrap()});
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "registry"}, "stringData": data}));
}

fn create_resources(env: &TestEnv) {
    let resource = |index| {
        let annotations = if index < PINNED { json!({"helm-operator.rs/chart-version": "1.0.0"}) } else { json!({}) };
        let metadata = json!({"name": format!("r{index}"), "annotations": annotations});
        json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": metadata}).to_string()
    };
    env.kubectl("create --validate=false -f -").stdin((0..RESOURCES).map(resource).collect::<String>()).run();
}

/// Waits until the resources have these counts of their chart version and the reasons of `Synced` and `Ready`.
#[track_caller]
fn wait_for_census(env: &TestEnv, expected: &[(&str, usize)]) {
    let expected: BTreeMap<_, _> = expected.iter().map(|(state, count)| (state.to_string(), *count)).collect();
    let path = format!("/apis/{}/v1/namespaces/{}/apps", env.group, env.name);
    wait_for(&format!("the resources are {expected:?}"), || {
        let mut counts = BTreeMap::new();
        for resource in env.kubectl("get --raw").arg(&path).json()["items"].as_array().unwrap() {
            *counts.entry(describe(&resource["status"])).or_insert(0) += 1;
        }
        if counts == expected { Ok(()) } else { Err(format!("{counts:?}")) }
    });
}

fn describe(status: &Value) -> String {
    let conditions = || status["conditions"].as_array().into_iter().flatten();
    let reason = |kind: &str| conditions().find(|condition| condition["type"] == kind).map(|found| &found["reason"]);
    let parts = [Some(&status["deployedRelease"]["chartVersion"]), reason("Synced"), reason("Ready")];
    parts.map(|part| part.and_then(Value::as_str).unwrap_or("-")).join(" ")
}

/// Over three intervals of one second, the API server gets no request, and the registry one listing for each.
#[track_caller]
fn assert_is_at_rest(env: &TestEnv, registry: &Registry) {
    let wait_for_listings = |count| {
        let before = registry.count_requests("/tags/list");
        eventually("the registry is listed", || registry.count_requests("/tags/list") >= before + count);
    };
    // The last statuses may still be on their way.
    wait_for("the operator is at rest", || {
        let before = env.requests().len();
        let started = Instant::now();
        wait_for_listings(3);
        assert!(started.elapsed().as_secs() >= 2, "the registry was listed more than once in an interval");
        let since = env.requests().split_off(before);
        since.first().map_or(Ok(()), |request| Err(request.to_string()))
    });
}
