//! `diff --all`.

use serde_json::{Value, json};

use crate::support::TestEnv;
use crate::support::packages::{VERSIONED, publish};
use crate::support::templates::{DEPLOYMENT, SECRET, when};
use crate::support::web_server::WebServer;

#[test]
fn like_changes_are_grouped_and_counted_and_then_happen() {
    let env = TestEnv::new("diffall", &[VERSIONED, DEPLOYMENT, SECRET]);
    let site = env.dir().join("site");
    let secret = SECRET.replace("(randAlphaNum 20)", "(print `hidden-` .Chart.Version)");
    publish(&site, "1.0.0", &[VERSIONED, &when("pods", DEPLOYMENT), &secret]);
    let refusal = "{{ if .Values.legacy }}{{ fail \"legacy is gone\" }}{{ end }}";
    let restarting = when("pods", &DEPLOYMENT.replace("\"one\"", "\"two\""));
    publish(&site, "2.0.0", &[VERSIONED, &restarting, &secret, refusal]);
    let url = WebServer::start(&site).url;
    let follow = |version: &str| {
        let chart = json!({"name": "app", "repository": url, "version": version, "allowedVersions": "*"});
        env.write_watch(json!({"chart": chart, "allow": ["chart-version"]}));
    };
    follow("1.0.0");
    let operator = env.start_operator();
    let specs = [("a", json!({})), ("b", json!({})), ("pods", json!({"pods": true})), ("old", json!({"legacy": true}))];
    specs.iter().for_each(|(name, spec)| env.apply_resource(name, spec.clone(), &[]));
    env.apply_resource("pinned", json!({}), &[("chart-version", "1.0.0")]);
    ["a", "b", "pods", "old", "pinned"].iter().for_each(|name| env.wait_for_synced(name));
    drop(operator);
    let diff = |flags: &str| env.cluster.helm_operator("diff --all").words(flags).dir(env.dir()).output();

    let same = diff("");
    assert_eq!(
        (same.code, same.stdout.trim()),
        (Some(0), "5 resources: 5 unchanged, 0 changed, 0 with Pods restarted, 0 failing")
    );
    assert!(diff("-n default --chart-version 2.0.0").stdout.starts_with("0 resources"));

    let text = diff("--chart-version 2.0.0");
    assert_eq!(text.code, Some(2), "{text:?}");
    assert!(
        text.stdout.starts_with(&format!("2 resources would change: App {0}/a, App {0}/b\n", env.name)),
        "{text:?}"
    );
    assert!(text.stdout.contains("legacy is gone") && !text.stdout.contains("hidden-"), "{text:?}");
    let report: Value = serde_json::from_str(&diff("--chart-version 2.0.0 -o json").stdout).unwrap();
    assert_eq!(report["counts"], json!({"unchanged": 1, "changed": 3, "podsRestarted": 1, "failing": 1}));
    assert_eq!(report["groups"].as_array().unwrap().len(), 4);
    assert_eq!(env.history("a"), "1 deployed");

    follow("2.0.0");
    let _operator = env.start_operator();
    ["a", "b", "pods"].iter().for_each(|name| env.wait_for_message(name, "2.0.0"));
    env.wait_for_not_ready("old", "RenderFailed", "legacy is gone");
    env.force_reconcile("pinned");
    assert_eq!(env.history("pinned"), "1 deployed");
}
