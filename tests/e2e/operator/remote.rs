//! Releases in a second control plane.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{Cluster, Namespace, World};

#[test]
fn a_release_lives_in_another_cluster_through_rotation_and_outage() {
    let seen = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-seen"}
data: {message: "{{ dig "data" "word" "none" (lookup "v1" "ConfigMap" "default" "landmark") }}"}
"#;
    let (w, edge) = (World::new("hub", &[MESSAGE, seen]), Cluster::start());
    let far = Namespace { cluster: &edge, name: w.name.clone() };
    edge.kubectl("create configmap landmark --from-literal=word=edge").run();
    edge.kubectl("create serviceaccount hub").run();
    edge.kubectl("create clusterrolebinding hub --clusterrole=cluster-admin --serviceaccount=default:hub").run();
    let secret = |name: &str, data| {
        w.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}))
    };
    let flattened = |kubeconfig| edge.kubectl("config view --flatten -o json").env("KUBECONFIG", kubeconfig).json();
    let (first, admin) = (flattened(edge.service_account_kubeconfig("default", "hub")), flattened(edge.kubeconfig()));
    w.watch(json!({"allow": ["cluster"], "createNamespace": true}));
    let _operator = w.start_with("--max-concurrent-reconciles=1");

    w.put("x", json!({"message": "one"}), &[("cluster", "edge")]);
    w.refused("x", "waiting for Secret");
    secret("edge", json!({"value": first.to_string().replace("\"token\"", "\"tokenFile\"")}));
    w.refused("x", "`tokenFile` is refused");
    secret("edge", json!({"value": first.to_string()}));
    w.reaches("x", "Ready", "True", "");
    assert_eq!(
        (far.get("configmap/x-seen").unwrap()["data"]["message"].take(), w.data("x")),
        (json!("edge"), json!(null))
    );
    assert!(far.get("configmap/x").unwrap()["metadata"]["ownerReferences"].is_null());
    assert_eq!(far.helm("list -q").run(), "x\n");
    assert!(
        w.cluster.helm_operator("status").args([&format!("app.{}", w.group), "x"]).run().contains("ConfigMap/x-seen")
    );

    edge.kubectl("delete serviceaccount hub").run();
    let cluster = &admin["clusters"][0]["cluster"];
    let config = json!({"bearerToken": admin["users"][0]["user"]["token"], "tlsClientConfig": {"caData": cluster["certificate-authority-data"]}});
    secret("edge", json!({"server": cluster["server"], "config": config.to_string()}));
    far.kubectl("delete configmap x --wait=false").run();
    far.wait_until("configmap/x", "is repaired", |_| true);

    edge.stop_api_server();
    w.refused("x", &format!("127.0.0.1:{}", edge.port()));
    w.put("local", json!({}), &[]);
    w.synced("local");
    edge.start_api_server();
    w.reaches("x", "Ready", "True", "");
    w.put("x", json!({"message": "one"}), &[]);
    w.refused("x", "cannot move");
    w.delete("x");
    assert_eq!((far.get("configmap/x"), far.helm("list -q").run()), (None, String::new()));
}
