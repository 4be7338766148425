//! Charts that come from a repository, and the moves between their versions.

mod fleet;
mod folder;
mod helm_4;
mod outages;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::packages::{VERSIONED, publish};
use crate::support::templates::hook_pod;
use crate::support::web_server::{Reply, WebServer};
use crate::support::{TestEnv, eventually};

/// Writes a watch whose chart is `app` 1.x from `repository`, with these further keys of the chart and of the watch.
fn follow(env: &TestEnv, repository: &str, chart_keys: Value, mut keys: Value) {
    let mut chart = json!({"name": "app", "repository": repository, "version": "^1", "interval": "1s"});
    chart.as_object_mut().unwrap().extend(chart_keys.as_object().unwrap().clone());
    keys["chart"] = chart;
    keys["allow"] = json!(["chart-version"]);
    env.write_watch(keys);
}

/// Makes the test's namespace the operator's own, which is where it reads a pull Secret.
fn run_in_own_namespace(env: &TestEnv) {
    let command = env.cluster.kubectl("config set-context --current --namespace").arg(&env.name);
    command.env("KUBECONFIG", &env.kubeconfig).run();
}

/// A Helm repository with these versions.
fn serve(env: &TestEnv, versions: &[&str]) -> (PathBuf, WebServer) {
    let site = env.dir().join("site");
    versions.iter().for_each(|version| publish(&site, version, &[VERSIONED]));
    let server = WebServer::start(&site);
    (site, server)
}

/// Waits until the operator has asked for the index twice more, and so has dealt with one whole answer.
fn wait_for_listing(server: &WebServer) {
    let before = server.requests("index.yaml").len();
    eventually("the repository is listed", || server.requests("index.yaml").len() >= before + 2);
}

#[track_caller]
fn wait_for_latest(env: &TestEnv, name: &str, version: &str) {
    let what = format!("has the latest version {version}");
    env.wait_until(&env.resource(name), &what, |resource| resource["status"]["latestChartVersion"] == version);
}

#[test]
fn a_pin_picks_among_the_allowed_versions_and_may_go_down() {
    let env = TestEnv::new("pins", &[VERSIONED]);
    let (_, server) = serve(&env, &["0.9.0", "1.0.0", "2.0.0", "3.0.0"]);
    follow(&env, &server.url, json!({"allowedVersions": "<3"}), json!({}));
    let _operator = env.start_operator();
    for (pin, version) in [("2.0.0", "2.0.0"), ("0.9.0", "0.9.0")] {
        env.apply_resource("x", json!({}), &[("chart-version", pin)]);
        env.wait_for_message("x", version);
    }
    wait_for_latest(&env, "x", "1.0.0");
    let wrong_digest = format!("2.0.0@sha256:{}", "0".repeat(64));
    for (pin, reason, text) in [
        ("3.0.0", "AnnotationRefused", "<3"),
        ("oci://example.com/other", "AnnotationRefused", "chart-version"),
        ("1.5.0", "ChartUnavailable", "1.5.0"),
        (&wrong_digest, "ChartUnavailable", "has the digest"),
    ] {
        env.apply_resource("x", json!({}), &[("chart-version", pin)]);
        env.wait_for_not_ready("x", reason, text);
    }
    env.deploy(json!({}));
    env.wait_for_history("x", "1 superseded, 2 superseded, 3 deployed");
    assert_eq!(env.config_map_data("x")["message"], "1.0.0");
}

#[test]
fn a_new_version_waits_for_the_upgrade_in_progress() {
    let hook = hook_pod("migrate", "pre-upgrade", "");
    let env = TestEnv::new("patient", &[VERSIONED, &hook]);
    let (site, server) = serve(&env, &["1.0.0"]);
    follow(&env, &server.url, json!({}), json!({}));
    let _operator = env.start_operator();
    env.deploy(json!({}));
    publish(&site, "1.1.0", &[VERSIONED, &hook]);
    env.wait_for_not_ready("x", "WaitingForHook", "migrate");
    publish(&site, "1.2.0", &[VERSIONED]);
    wait_for_latest(&env, "x", "1.2.0");
    assert_eq!(env.history("x"), "1 deployed, 2 pending-upgrade");
    env.patch_status("pod/migrate", json!({"phase": "Succeeded"}));
    env.wait_for_history("x", "1 superseded, 2 superseded, 3 deployed");
}

#[test]
fn with_manual_updates_a_release_stays_while_its_version_is_admitted() {
    let env = TestEnv::new("manual", &[VERSIONED]);
    let (site, server) = serve(&env, &["1.0.0"]);
    follow(&env, &server.url, json!({"update": "manual"}), json!({}));
    let operator = env.start_operator();
    env.deploy(json!({}));
    publish(&site, "1.1.0", &[VERSIONED]);
    wait_for_latest(&env, "x", "1.1.0");
    env.deploy(json!({"message": " edited"}));
    assert_eq!(env.config_map_data("x")["message"], "1.0.0 edited");
    env.apply_resource("new", json!({}), &[]);
    env.wait_for_message("new", "1.1.0");

    drop(operator);
    follow(&env, &server.url, json!({"update": "manual", "version": "~1.1"}), json!({}));
    let _operator = env.start_operator();
    env.wait_for_message("x", "1.1.0 edited");
}

#[test]
fn a_release_moves_between_a_bundled_chart_and_its_repository_without_a_revision() {
    let env = TestEnv::new("unbundled", &[VERSIONED]);
    let (_, server) = serve(&env, &["0.1.0"]);
    let operator = env.start_operator();
    env.deploy(json!({}));
    let digest = || env.status("x")["deployedRelease"]["chartDigest"].take();

    drop(operator);
    follow(&env, &server.url, json!({"version": "0.1.0"}), json!({}));
    let operator = env.start_operator();
    eventually("the status has the chart's digest", || digest().is_string());

    drop(operator);
    env.write_watch(json!({}));
    let _operator = env.start_operator();
    eventually("the status has no digest", || digest().is_null());
    assert_eq!((env.history("x").as_str(), &env.status("x")["latestChartVersion"]), ("1 deployed", &Value::Null));
}

#[test]
fn a_pull_secret_is_waited_for_and_read_again_once_it_stops_working() {
    let env = TestEnv::new("pull", &[VERSIONED]);
    let (_, server) = serve(&env, &["1.0.0"]);
    server.set_rule(|request| (!request.has_login()).then(|| Reply::status(401)));
    follow(&env, &server.url, json!({"pullSecret": "login"}), json!({}));
    run_in_own_namespace(&env);
    let operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "ChartUnavailable", "login, which pullSecret names");

    let set_password = |password: &str| {
        let data = json!({"username": "user", "password": password});
        env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": data}));
    };
    set_password("mistyped");
    env.wait_for_not_ready("x", "ChartUnavailable", "401");
    assert!(!format!("{}{}", env.status("x"), operator.log()).contains("mistyped"));
    set_password("secret\n");
    env.wait_for_ready("x");
}
