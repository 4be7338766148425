//! `helm-operator status`.

use serde_json::json;

use crate::support::World;
use crate::support::templates::*;

#[test]
fn status_shows_releases_and_one_releases_objects_history_and_last_error() {
    let w = World::new("status", &[MESSAGE, DEPLOYMENT, SERVICE]);
    w.watch(json!({"selfHeal": false}));
    let _operator = w.start();
    w.deploy(json!({"message": "one"}));
    w.put("x", json!({"message": "one", "type": "NodeIP"}), &[]);
    w.has_history("x", "1 superseded, 2 failed, 3 deployed");
    w.deploy(json!({"message": "one"}));
    w.patch("configmap/x", json!({"data": {"message": "edited"}}));
    w.kubectl("delete service x").run();
    w.refused("x", "is missing");

    let status = |words: &str| w.cluster.helm_operator("status").words(words).dir(w.dir());
    let table = status("").run();
    let cells: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().take(8).collect();
    assert_eq!(cells, [&w.name, "App", "x", "False", "Degraded", "False", "3", "0.1.0"]);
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
