//! Whatever a repository does, nothing that is deployed changes.

use std::fs;

use serde_json::json;

use super::{follow, serve, wait_for_latest, wait_for_listing};
use crate::support::packages::{VERSIONED, publish};
use crate::support::templates::{CLAIM, SERVICE};
use crate::support::web_server::Reply;
use crate::support::{Cmd, TestEnv, eventually, free_port, http_get};

#[test]
fn a_list_that_is_rubbish_refused_or_shorter_moves_nothing() {
    let env = TestEnv::new("rubbish", &[VERSIONED]);
    let (site, server) = serve(&env, &["1.0.0"]);
    let shorter = fs::read(site.join("index.yaml")).unwrap();
    publish(&site, "1.1.0", &[VERSIONED]);
    follow(&env, &server.url, json!({}), json!({}));
    let port = free_port();
    let _operator = env.start_operator_with(&format!("--metrics-bind-address=127.0.0.1:{port}"));
    env.deploy(json!({}));
    env.wait_for_ready("x");

    for (status, body, is_up) in [
        (200, b"<html>Please log in</html>".to_vec(), 0),
        (200, shorter, 1),
        (429, Vec::new(), 0),
        (200, b"apiVersion: v1\nentries: {}\n".to_vec(), 1),
    ] {
        server.set_rule(move |_| Some(if status == 200 { Reply::ok(body.clone()) } else { Reply::status(status) }));
        wait_for_listing(&server);
        let metrics = http_get(port, "/metrics").unwrap().1;
        assert!(metrics.contains(&format!("helm_operator_chart_repository_up{{kind=\"App\"}} {is_up}")), "{status}");
        env.force_reconcile("x");
        env.wait_for_ready("x");
    }
    assert_eq!(env.history("x"), "1 deployed");
    assert_eq!(env.status("x")["latestChartVersion"], "1.1.0");
}

#[test]
fn a_new_version_that_cannot_be_used_is_a_warning() {
    let env = TestEnv::new("unusable", &[VERSIONED]);
    let (site, server) = serve(&env, &["1.0.0"]);
    follow(&env, &server.url, json!({}), json!({}));
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let assert_stays = |text: &str| {
        env.wait_for_current_condition("x", "ChartWarning=True", "ChartUnavailable", text);
        env.wait_for_ready("x");
        assert_eq!(env.history("x"), "1 deployed");
    };

    server.set_rule(|request| request.path.ends_with("1.1.0.tgz").then(|| Reply::ok("rubbish")));
    publish(&site, "1.1.0", &[VERSIONED]);
    assert_stays("has the digest");
    publish(&site, "1.2.0", &["{{ if }}"]);
    assert_stays("app 1.2.0 is not available");
    publish(&site, "1.3.0", &[]);
    assert_stays("has no templates");

    publish(&site, "1.4.0", &[VERSIONED]);
    env.wait_for_message("x", "1.4.0");
    eventually("the warning is gone", || env.condition("x", "ChartWarning").is_none());
}

#[test]
fn what_a_rollback_has_spared_outlasts_a_shorter_list_and_a_failed_download() {
    let env = TestEnv::new("spared", &[VERSIONED, CLAIM, SERVICE]);
    let (site, server) = serve(&env, &["1.0.0"]);
    let shorter = fs::read(site.join("index.yaml")).unwrap();
    follow(&env, &server.url, json!({}), json!({}));
    let _operator = env.start_operator();
    env.deploy(json!({}));
    // The Service passes a render, and the API server rejects it.
    publish(&site, "1.1.0", &[VERSIONED, CLAIM, &SERVICE.replace("ClusterIP", "NodeIP")]);
    env.wait_for_history("x", "1 superseded, 2 failed, 3 deployed");
    let claim = env.uid("pvc/data");

    server.set_rule(move |request| request.path.ends_with("index.yaml").then(|| Reply::ok(shorter.clone())));
    env.wait_for_current_condition("x", "ChartWarning=True", "ChartUnavailable", "no longer lists version 1.1.0");
    server.set_rule(|request| request.path.ends_with("1.2.0.tgz").then(|| Reply::status(503)));
    publish(&site, "1.2.0", &[VERSIONED, CLAIM]);
    env.wait_for_current_condition("x", "ChartWarning=True", "ChartUnavailable", "503");
    server.set_rule(|_| None);
    env.wait_for_message("x", "1.2.0");
    assert_eq!(env.uid("pvc/data"), claim);
}

#[test]
fn a_rewritten_version_is_not_followed_until_its_digest_is_accepted() {
    let env = TestEnv::new("rewritten", &[VERSIONED]);
    let (site, server) = serve(&env, &["1.0.0"]);
    follow(&env, &server.url, json!({}), json!({}));
    let operator = env.start_operator();
    env.deploy(json!({}));
    let digest =
        || format!("sha256:{}", &Cmd::new("openssl").words("dgst -sha256 -r app-1.0.0.tgz").dir(&site).run()[..64]);
    let first = digest();

    publish(&site, "1.0.0", &[&VERSIONED.replace("{{ .Values.message }}", " rewritten")]);
    env.wait_for_current_condition("x", "ChartWarning=True", "ChartDigestChanged", &digest());
    assert!(env.wait_for_events("ChartDigestChanged")[0].contains(&first));
    env.deploy(json!({"message": " edited"}));

    // A new process does not have the first content, and the repository has lost it.
    drop(operator);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"message": " again"}), &[]);
    env.wait_for_not_ready("x", "ChartUnavailable", "has the digest");
    assert_eq!(env.config_map_data("x")["message"], "1.0.0 edited");
    assert_eq!(env.status("x")["deployedRelease"]["chartDigest"], first);

    env.apply_resource("x", json!({}), &[("chart-version", &format!("1.0.0@{}", digest()))]);
    env.wait_for_message("x", "1.0.0 rewritten");
}

#[test]
fn a_download_that_hangs_holds_up_no_other_release() {
    let env = TestEnv::new("hanging", &[VERSIONED]);
    let (_, server) = serve(&env, &["0.9.0", "1.0.0"]);
    // The kernel accepts connections to this port, and nothing ever answers them.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let elsewhere = format!("http://{}/", silent.local_addr().unwrap());
    server.set_rule(move |request| {
        request.path.contains("0.9.0").then(|| Reply::status(302).header("Location", &elsewhere))
    });
    follow(&env, &server.url, json!({"allowedVersions": "*"}), json!({}));
    let _operator = env.start_operator_with("--max-concurrent-reconciles=1");
    env.apply_resource("slow", json!({}), &[("chart-version", "0.9.0")]);
    eventually("the download begins", || !server.requests("0.9.0").is_empty());
    env.deploy(json!({}));
    wait_for_latest(&env, "x", "1.0.0");
    env.wait_for_not_ready("slow", "ChartUnavailable", "waiting for the download of app 0.9.0");
    env.delete_resource("slow");
}

#[test]
fn a_download_counts_against_the_memory_budget() {
    let env = TestEnv::new("download", &[VERSIONED]);
    let (_, server) = serve(&env, &["1.0.0"]);
    server.set_rule(|request| request.path.ends_with(".tgz").then(|| Reply::ok(vec![0; 9 << 20])));
    follow(&env, &server.url, json!({}), json!({}));
    let _operator = env.start_operator_with("--memory-budget=8Mi");
    env.apply_resource("x", json!({}), &[]);
    env.wait_for_not_ready("x", "ChartUnavailable", "--memory-budget");
}
