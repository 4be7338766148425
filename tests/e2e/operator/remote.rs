//! Releases in a second control plane.

use std::path::PathBuf;
use std::sync::{LazyLock, RwLock};

use serde_json::{Value, json};

use crate::support::templates::*;
use crate::support::{Cluster, Namespace, Process, TestEnv};

/// A control plane is expensive, so these tests share one. The test that stops its API server takes the write lock.
static REMOTE: LazyLock<RwLock<Cluster>> = LazyLock::new(|| {
    let cluster = Cluster::start();
    cluster.kubectl("create configmap cluster-name --from-literal=name=remote").run();
    RwLock::new(cluster)
});

/// Shows which cluster `lookup` asked.
const LOOKUP: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-lookup"}
data: {message: "{{ dig "data" "name" "none" (lookup "v1" "ConfigMap" "default" "cluster-name") }}"}
"#;

#[test]
fn a_release_waits_for_its_kubeconfig_and_refuses_one_that_reads_a_file() {
    let cluster = REMOTE.read().unwrap();
    let test = RemoteTest::start(&cluster);
    let env = &test.env;
    env.wait_for_not_ready("x", "SourceMissing", "waiting for Secret");

    let kubeconfig = test.service_account_kubeconfig().to_string();
    test.write_credentials(json!({"value": kubeconfig.replace("\"token\"", "\"tokenFile\"")}));
    env.wait_for_not_ready("x", "InvalidInput", "`tokenFile` is refused");

    test.write_credentials(json!({"value": kubeconfig}));
    env.wait_for_ready("x");
}

#[test]
fn the_objects_the_record_and_lookups_are_in_the_remote_cluster() {
    let cluster = REMOTE.read().unwrap();
    let RemoteTest { env, remote, .. } = &RemoteTest::installed(&cluster);
    assert_eq!(remote.get("configmap/x-lookup").unwrap()["data"]["message"], "remote");
    assert_eq!(env.config_map_data("x"), json!(null));
    assert!(remote.get("configmap/x").unwrap()["metadata"]["ownerReferences"].is_null());
    assert_eq!(remote.helm("list -q").run(), "x\n");
}

#[test]
fn status_lists_the_remote_objects() {
    let cluster = REMOTE.read().unwrap();
    let RemoteTest { env, .. } = &RemoteTest::installed(&cluster);
    let status = env.cluster.helm_operator("status").args([&format!("app.{}", env.group), "x"]).run();
    assert!(status.contains("ConfigMap/x-lookup"), "{status}");
}

#[test]
fn drift_is_repaired_after_the_credentials_are_rotated() {
    let cluster = REMOTE.read().unwrap();
    let test = RemoteTest::installed(&cluster);
    cluster.kubectl("delete serviceaccount").arg(&test.env.name).run();

    // The new credentials are in the format of Argo CD's cluster Secrets.
    let admin = flatten(&cluster, cluster.kubeconfig());
    let server = &admin["clusters"][0]["cluster"];
    let config = json!({
        "bearerToken": admin["users"][0]["user"]["token"],
        "tlsClientConfig": {"caData": server["certificate-authority-data"]},
    });
    test.write_credentials(json!({"server": server["server"], "config": config.to_string()}));
    test.remote.kubectl("delete configmap x --wait=false").run();
    test.remote.wait_until_exists("configmap/x");

    test.env.delete_resource("x");
    test.assert_uninstalled();
}

#[test]
fn an_outage_is_reported_blocks_no_local_release_and_ends_by_itself() {
    let cluster = REMOTE.write().unwrap();
    let test = RemoteTest::installed(&cluster);
    let env = &test.env;
    cluster.stop_api_server();
    env.wait_for_not_ready("x", "ClusterUnreachable", &format!("127.0.0.1:{}", cluster.port()));
    env.apply_resource("local", json!({}), &[]);
    env.wait_for_synced("local");

    cluster.start_api_server();
    env.wait_for_ready("x");
    env.delete_resource("x");
    test.assert_uninstalled();
}

#[test]
fn a_release_cannot_move_to_the_local_cluster_and_is_uninstalled_where_it_is() {
    let cluster = REMOTE.read().unwrap();
    let test = RemoteTest::installed(&cluster);
    test.env.apply_resource("x", json!({"message": "one"}), &[]);
    test.env.wait_for_not_ready("x", "LocationChanged", "cannot move");
    test.env.delete_resource("x");
    test.assert_uninstalled();
}

/// An operator in the shared cluster, and a resource `x` whose release goes to the remote one.
struct RemoteTest<'a> {
    _operator: Process,
    env: TestEnv<'static>,
    /// The release's namespace, which the operator creates.
    remote: Namespace<'a>,
}

impl<'a> RemoteTest<'a> {
    /// The Secret with the credentials does not exist yet.
    fn start(cluster: &'a Cluster) -> Self {
        let env = TestEnv::new("hub", &[MESSAGE, LOOKUP]);
        env.write_watch(json!({"allow": ["cluster"], "createNamespace": true}));
        // With one worker, a remote release that blocked it would block every other.
        let operator = env.start_operator_with("--max-concurrent-reconciles=1");
        env.apply_resource("x", json!({"message": "one"}), &[("cluster", "credentials")]);
        Self { _operator: operator, remote: Namespace { cluster, name: env.name.clone() }, env }
    }

    fn installed(cluster: &'a Cluster) -> Self {
        let test = Self::start(cluster);
        test.write_credentials(json!({"value": test.service_account_kubeconfig().to_string()}));
        test.env.wait_for_ready("x");
        test
    }

    /// Creates an admin of the remote cluster: a service account in `default`, named after this test's namespace.
    fn service_account_kubeconfig(&self) -> Value {
        let Namespace { cluster, name } = &self.remote;
        cluster.kubectl("create serviceaccount").arg(name).run();
        let binding =
            format!("create clusterrolebinding {name} --clusterrole=cluster-admin --serviceaccount=default:{name}");
        cluster.kubectl(&binding).run();
        flatten(cluster, cluster.service_account_kubeconfig("default", name))
    }

    fn write_credentials(&self, data: Value) {
        self.env.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "credentials"}, "stringData": data}),
        );
    }

    #[track_caller]
    fn assert_uninstalled(&self) {
        assert_eq!(self.remote.get("configmap/x"), None);
        assert_eq!(self.remote.helm("list -q").run(), "");
    }
}

/// A kubeconfig with its certificates inline.
fn flatten(cluster: &Cluster, kubeconfig: PathBuf) -> Value {
    cluster.kubectl("config view --flatten -o json").env("KUBECONFIG", kubeconfig).json()
}
