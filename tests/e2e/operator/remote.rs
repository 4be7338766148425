//! Releases in a second control plane.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{Cluster, Namespace, TestEnv};

#[test]
fn a_release_lives_in_another_cluster_through_rotation_and_outage() {
    let seen = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-seen"}
data: {message: "{{ dig "data" "word" "none" (lookup "v1" "ConfigMap" "default" "landmark") }}"}
"#;
    let (env, edge) = (TestEnv::new("hub", &[MESSAGE, seen]), Cluster::start());
    let far = Namespace { cluster: &edge, name: env.name.clone() };
    edge.kubectl("create configmap landmark --from-literal=word=edge").run();
    edge.kubectl("create serviceaccount hub").run();
    edge.kubectl("create clusterrolebinding hub --clusterrole=cluster-admin --serviceaccount=default:hub").run();
    let secret = |name: &str, data| {
        env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}))
    };
    let flattened = |kubeconfig| edge.kubectl("config view --flatten -o json").env("KUBECONFIG", kubeconfig).json();
    let (first, admin) = (flattened(edge.service_account_kubeconfig("default", "hub")), flattened(edge.kubeconfig()));
    env.write_watch(json!({"allow": ["cluster"], "createNamespace": true}));
    let _operator = env.start_operator_with("--max-concurrent-reconciles=1");

    env.apply_resource("x", json!({"message": "one"}), &[("cluster", "edge")]);
    env.wait_for_not_ready("x", "waiting for Secret");
    secret("edge", json!({"value": first.to_string().replace("\"token\"", "\"tokenFile\"")}));
    env.wait_for_not_ready("x", "`tokenFile` is refused");
    secret("edge", json!({"value": first.to_string()}));
    env.wait_for_current_condition("x", "Ready", "True", "");
    assert_eq!(
        (far.get("configmap/x-seen").unwrap()["data"]["message"].take(), env.config_map_data("x")),
        (json!("edge"), json!(null))
    );
    assert!(far.get("configmap/x").unwrap()["metadata"]["ownerReferences"].is_null());
    assert_eq!(far.helm("list -q").run(), "x\n");
    assert!(
        env.cluster
            .helm_operator("status")
            .args([&format!("app.{}", env.group), "x"])
            .run()
            .contains("ConfigMap/x-seen")
    );

    edge.kubectl("delete serviceaccount hub").run();
    let cluster = &admin["clusters"][0]["cluster"];
    let config = json!({"bearerToken": admin["users"][0]["user"]["token"], "tlsClientConfig": {"caData": cluster["certificate-authority-data"]}});
    secret("edge", json!({"server": cluster["server"], "config": config.to_string()}));
    far.kubectl("delete configmap x --wait=false").run();
    far.wait_until("configmap/x", "is repaired", |_| true);

    edge.stop_api_server();
    env.wait_for_not_ready("x", &format!("127.0.0.1:{}", edge.port()));
    env.apply_resource("local", json!({}), &[]);
    env.wait_for_synced("local");
    edge.start_api_server();
    env.wait_for_current_condition("x", "Ready", "True", "");
    env.apply_resource("x", json!({"message": "one"}), &[]);
    env.wait_for_not_ready("x", "cannot move");
    env.delete_resource("x");
    assert_eq!((far.get("configmap/x"), far.helm("list -q").run()), (None, String::new()));
}
