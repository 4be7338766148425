//! The tutorial's Nginx operator, from `init` to `make undeploy`. No image can be pulled, so busybox's web server stands in
//! for Nginx.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{BUSYBOX, Namespace, Node};
use crate::scaffold::Project;
use crate::support::{eventually, wait_for};

const FRONT: &str = "nginx/front";

/// A hook that succeeds only if a Pod of the release could have run it.
fn migration() -> String {
    format!(
        r#"apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {{helm.sh/hook: "pre-install,pre-upgrade"}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {{name: migrate, image: "{BUSYBOX}", command: [echo, "migrated to revision {{{{ .Release.Revision }}}}"]}}
"#
    )
}

fn front(image: &str, tag: &str) -> Value {
    let spec = json!({"replicaCount": 2, "image": {"repository": image, "tag": tag}});
    json!({"apiVersion": "web.example.com/v1alpha1", "kind": "Nginx", "metadata": {"name": "front"}, "spec": spec})
}

/// The web server's Pods, apart from those that are terminating.
fn servers(namespace: Namespace) -> Vec<Value> {
    let pods = namespace.list("pods -l app.kubernetes.io/instance=front");
    pods.into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect()
}

/// What each Pod answers on its port.
fn pages(namespace: Namespace) -> Vec<String> {
    let get = |pod: &Value| {
        let url = format!("http://{}/", pod["status"]["podIP"].as_str().unwrap());
        Node::shared().command("busybox wget -Y off -q -O -").arg(url).run().trim().to_owned()
    };
    servers(namespace).iter().map(get).collect()
}

/// Each container that runs, which a restart of any kind would change.
fn containers(namespace: Namespace) -> BTreeSet<String> {
    servers(namespace).iter().map(|pod| pod["status"]["containerStatuses"][0]["containerID"].to_string()).collect()
}

#[test]
#[ignore = "needs a node: make test-node"]
fn the_tutorials_operator_runs_pods_upgrades_them_and_leaves_them_alone_when_it_is_replaced() {
    let node = Node::shared();
    let image = format!("test-node.invalid/web-{}", std::process::id());
    for tag in ["one", "two"] {
        let serve = format!("mkdir /www; echo {tag} >/www/index.html; trap exit TERM; httpd -f -h /www & wait");
        node.add_image(&format!("{image}:{tag}"), &serve);
    }
    let project = Project::empty("web-operator");
    project.command("init --domain example.com").run();
    project.command("create api --group web --version v1alpha1 --kind Nginx").run();
    project.write("helm-charts/nginx/templates/migrate.yaml", &migration());
    project.command("update api --kind Nginx").run();
    node.ship(&project, "v1");

    let namespace = node.namespace("tutorial");
    namespace.apply(&front(&image, "one"));
    namespace.wait_for_ready(FRONT);
    assert_eq!(pages(namespace), ["one", "one"]);
    assert_eq!(namespace.kubectl("logs job/migrate").run(), "migrated to revision 1\n");

    // The rollout keeps both replicas available throughout, and `Ready` waits for its end.
    let available = namespace
        .kubectl("get deployment/front-nginx -w -o")
        .arg(r#"jsonpath={.status.availableReplicas}{"\n"}"#)
        .spawn();
    available.wait_for_log("2");
    namespace.apply(&front(&image, "two"));
    namespace.wait_for_ready(FRONT);
    assert_eq!(pages(namespace), ["two", "two"]);
    assert_eq!(namespace.kubectl("logs job/migrate").run(), "migrated to revision 2\n");
    assert!(
        available.log().lines().all(|count| count.parse().is_ok_and(|count: u32| count >= 2)),
        "{}",
        available.log()
    );

    let before = containers(namespace);
    let system = Namespace("web-operator-system");
    let leader = || system.kubectl("get lease/web-operator -o jsonpath={.spec.holderIdentity}").run();
    let old_leader = leader();
    node.ship(&project, "v2");
    eventually("the new operator leads", || ![&old_leader, ""].contains(&leader().as_str()));
    namespace.kubectl("annotate nginx/front helm-operator.rs/reconcile-at=now").run();
    namespace.kubectl("wait nginx/front --timeout=2m --for=jsonpath={.status.lastHandledReconcileAt}=now").run();
    assert_eq!(namespace.wait_for_ready(FRONT)["status"]["deployedRelease"]["revision"], 2);
    assert_eq!(containers(namespace), before);
    let log = system.kubectl("logs --tail=-1 -l control-plane=controller-manager").run();
    assert!(log.contains("Starting workers"), "{log}");
    assert!(!log.contains(r#""level":"error""#), "{log}");

    namespace.kubectl("delete nginx/front --timeout=2m").run();
    wait_for("the web server's Pods have gone", || match servers(namespace).len() {
        0 => Ok(()),
        left => Err(left),
    });
    node.command("make --silent undeploy").dir(&project.dir).run();
}
