//! `examples/fleet`, run from its README against two control planes.

use std::thread;

use serde_json::json;

use super::SECOND_CLUSTER;
use super::guides::{assert_shell_prints_what_it_shows, shell};
use crate::support::{ApiClient, Cluster, Namespace, wait_for};

const SET: &str = "websitesets.fleet.example.com/shop";
const WEBSITE_IN_PARIS: &str = "websites.fleet.example.com/shop-paris";

#[test]
fn the_example_fleet_reaches_two_clusters_in_waves_and_leaves_one() {
    let [hub, paris] = [Cluster::shared(), &SECOND_CLUSTER].map(|cluster| Namespace { cluster, name: "fleet".into() });
    let bash = shell().env("PARIS", paris.cluster.kubeconfig());
    thread::scope(|scope| {
        scope.spawn(|| assert_shell_prints_what_it_shows(bash, "examples/fleet/README.md"));
        // Each round is one Pod for each cluster: first that of the install, and then that of the second replica.
        for replicas_in_paris in [None, Some(json!(1))] {
            let pod = wait_for_pending_pod(&hub);
            let replicas = hub.get(WEBSITE_IN_PARIS).map(|website| website["spec"]["replicas"].clone());
            assert_eq!(replicas, replicas_in_paris, "the second wave did not wait for the first");
            start(&hub, &pod);

            let pod = wait_for_pending_pod(&paris);
            let ready = hub.wait_for_condition(SET, "Ready", "False");
            assert!(ready["message"].to_string().contains("shop-"), "{ready}");
            start(&paris, &pod);
        }
    });
}

fn wait_for_pending_pod(namespace: &Namespace) -> String {
    let path = format!("/api/v1/namespaces/{}/pods?fieldSelector=status.phase%3DPending", namespace.name);
    wait_for("a Pod is pending", || {
        let pods = ApiClient::admin(namespace.cluster).get(&path).unwrap();
        pods["items"][0]["metadata"]["name"].as_str().map(|name| format!("pod/{name}")).ok_or("none is")
    })
}

/// Stands in for a kubelet.
fn start(namespace: &Namespace, pod: &str) {
    namespace.patch_status(pod, json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
}
