//! Nothing grows without bound, and what is too large is refused before it is applied.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{TestEnv, eventually, free_port, http_get};

const MANY: &str = r#"{{ range until (int .Values.count) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: c{{ . }}}
{{ end }}"#;

/// Has a new name for each `try`. The server rejects it unless `key` is valid.
const SECRET_OF_TRY: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: "try-{{ .Values.try }}"}
stringData: {"{{ .Values.key }}": a}
"#;

#[test]
fn a_release_of_too_many_objects_is_refused_before_anything_is_written() {
    let env = TestEnv::new("toomany", &[MANY]);
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"count": 10_001}), &[]);
    env.wait_for_current_condition("x", "Stalled=True", "InstallError", "10001 objects, but the limit is 10000");
    assert_eq!((env.get("configmap/c0"), env.history("x")), (None, String::new()));
    env.deploy(json!({"count": 1}));
}

#[test]
fn a_status_without_room_for_the_manifest_is_written_once_and_gets_it_back_later() {
    let env = TestEnv::new("bigspec", &[&MESSAGE.replace(".Values.message", "trunc 240000 .Values.message")]);
    let _operator = env.start_operator();
    let spec = json!({"message": "abcdefghij".repeat(135_000)});
    let app =
        json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": {"name": "x"}, "spec": spec});
    env.kubectl("create -f -").stdin(app.to_string()).run();
    env.wait_for_ready("x");
    let deployed = &env.status("x")["deployedRelease"];
    assert_eq!((&deployed["revision"], deployed.get("manifest")), (&json!(1), None));

    let status_writes = || env.writes().iter().filter(|write| *write == "patch apps/x/status").count();
    eventually("the checkpoint, the refused write and the last are in the audit log", || status_writes() >= 3);
    env.force_reconcile("x");
    eventually("the token's write is in the audit log", || status_writes() >= 4);
    assert_eq!(status_writes(), 4);

    env.patch(&env.resource("x"), json!({"spec": {"message": "short"}}));
    env.wait_for_synced("x");
    assert!(env.status("x")["deployedRelease"]["manifest"].as_str().unwrap().contains("short"));
}

#[test]
fn a_failed_install_keeps_its_record_beyond_max_history_only_for_an_object_that_exists() {
    let env = TestEnv::new("failedinstalls", &[SECRET_OF_TRY, SERVICE]);
    env.write_watch(json!({"maxHistory": 2}));
    let _operator = env.start_operator();
    env.apply_resource("x", json!({"try": 1, "key": "valid", "type": "NodeIP"}), &[]);
    env.wait_for_not_ready("x", "InstallError", "NodeIP");
    for n in 2..=6 {
        env.apply_resource("x", json!({"try": n, "key": "?", "type": "NodeIP"}), &[]);
        env.wait_for_not_ready("x", "InstallError", &format!("try-{n}"));
    }
    env.wait_for_history("x", "1 failed, 5 failed, 6 failed");
    assert!(env.get("secret/try-1").is_some());
    env.deploy(json!({"try": 7, "key": "valid"}));
    assert_eq!(env.get("secret/try-1"), None);
}

#[test]
fn a_rollback_keeps_no_record_for_a_secret_that_was_never_created() {
    let env = TestEnv::new("failedupgrades", &[SECRET_OF_TRY]);
    env.write_watch(json!({"maxHistory": 2}));
    let _operator = env.start_operator();
    env.deploy(json!({"try": 0, "key": "valid"}));
    for n in 1..=3 {
        env.apply_resource("x", json!({"try": n, "key": "?"}), &[]);
        env.wait_for_not_ready("x", "UpgradeError", &format!("try-{n}"));
    }
    env.wait_for_history("x", "6 failed, 7 deployed");
}

#[test]
fn a_prune_that_fails_for_many_objects_reports_ten_and_forgets_none() {
    let env = TestEnv::new("unpruned", &[MANY]);
    env.grant("impersonate", "serviceaccounts");
    env.kubectl("create serviceaccount tenant").run();
    env.grant_in_namespace("tenant", "get create patch", "configmaps");
    env.write_watch(json!({"serviceAccountName": "tenant"}));
    let _operator = env.start_operator();
    env.deploy(json!({"count": 14}));
    env.deploy(json!({"count": 1}));
    assert_eq!(env.wait_for_events("PruneFailed").len(), 10);

    env.grant_in_namespace("tenant", "delete", "configmaps");
    env.deploy(json!({"count": 2}));
    let left: Vec<_> = (0..14).filter(|n| env.get(&format!("configmap/c{n}")).is_some()).collect();
    assert_eq!(left, [0, 1]);
}

#[test]
fn requests_to_a_host_are_counted_only_while_a_resource_names_it() {
    let env = TestEnv::new("hosts", &[MESSAGE]);
    env.write_watch(json!({"allow": ["cluster"]}));
    let port = free_port();
    let _operator = env.start_operator_with(&format!("--metrics-bind-address=127.0.0.1:{port}"));
    let host = format!("127.0.0.1:{}", free_port());
    let config = json!({"bearerToken": "none", "tlsClientConfig": {"insecure": true}});
    let credentials = json!({"server": format!("https://{host}"), "config": config.to_string()});
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "edge"}, "stringData": credentials}));
    env.apply_resource("x", json!({}), &[("cluster", "edge")]);
    env.wait_for_not_ready("x", "ClusterUnreachable", &host);

    let is_counted = || http_get(port, "/metrics").unwrap().1.contains(&format!("host=\"{host}\""));
    assert!(is_counted());
    env.delete_resource("x");
    eventually("the host's series are gone", || !is_counted());
}
