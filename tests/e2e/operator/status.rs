//! `helm-operator status`.

use serde_json::json;

use crate::support::TestEnv;
use crate::support::templates::*;

#[test]
fn status_shows_releases_and_one_releases_objects_history_and_last_error() {
    let env = TestEnv::new("status", &[MESSAGE, DEPLOYMENT, SERVICE]);
    env.write_watch(json!({"selfHeal": false}));
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    env.apply_resource("x", json!({"message": "one", "type": "NodeIP"}), &[]);
    env.wait_for_history("x", "1 superseded, 2 failed, 3 deployed");
    env.deploy(json!({"message": "one"}));
    env.patch("configmap/x", json!({"data": {"message": "edited"}}));
    env.kubectl("delete service x").run();
    env.wait_for_not_ready("x", "Degraded", "is missing");

    let status = |words: &str| env.cluster.helm_operator("status").words(words).dir(env.dir());
    let table = status("").run();
    let cells: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().take(8).collect();
    assert_eq!(cells, [&env.name, "App", "x", "False", "Degraded", "False", "3", "0.1.0"]);
    let detail = status("apps x -o json").json();
    let objects: Vec<_> = detail["objects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|part| json!([part["kind"], part["health"], part["sync"]]))
        .collect();
    assert_eq!(
        objects,
        [
            json!(["ConfigMap", "Healthy", "Drifted"]),
            json!(["Service", null, "Missing"]),
            json!(["Deployment", "Progressing", "Synced"])
        ]
    );
    assert!(detail["lastError"].as_str().unwrap().contains("NodeIP"), "{detail}");
    assert_eq!(detail["history"][2]["description"], "Rollback to 1");
    let tree = status("app x").run();
    assert!(tree.contains("├─ ConfigMap/x"), "{tree}");
    assert!(tree.contains("differs at /data/message"), "{tree}");
    assert!(!tree.contains('\x1b'), "{tree}");
    assert!(status("app absent").fails().contains("there is no app named absent"));
}

#[test]
fn status_uses_the_watch_whose_selector_matches() {
    let env = TestEnv::new("status", &[MESSAGE]);
    let operator = env.start_operator();
    env.deploy(json!({"message": "one"}));
    drop(operator);
    env.patch("configmap/x", json!({"data": {"message": "edited"}}));
    env.write_watches(&[
        json!({"selector": {"matchLabels": {"other": "yes"}}}),
        json!({"version": "v2", "ignoreDifferences": [{"kind": "ConfigMap", "jsonPointers": ["/data/message"]}]}),
    ]);
    let detail = env.cluster.helm_operator("status apps x -o json").dir(env.dir()).json();
    assert_eq!(detail["objects"][0]["sync"], "Synced", "{detail}");
}
