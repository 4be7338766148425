//! `scripts/control-plane`, on which the demo and every other test here rest.

use std::net::TcpStream;

use crate::support::Cluster;

#[test]
fn keeps_its_data_across_a_restart_and_leaves_nothing_behind() {
    let cluster = Cluster::start();
    let namespace = cluster.namespace("restart");
    namespace.kubectl("create configmap kept --from-literal=key=value").run();

    cluster.stop_api_server();
    assert!(namespace.kubectl("get configmap kept").fails().contains("refused"));
    cluster.start_api_server();
    assert_eq!(namespace.get("configmap/kept").unwrap()["data"]["key"], "value");

    let port = cluster.port();
    let kubeconfig = cluster.kubeconfig();
    drop(cluster);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    assert!(!kubeconfig.exists());
}
