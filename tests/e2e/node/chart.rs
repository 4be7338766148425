//! The chart of `make helm-chart`, with the runtime's own image and watches.yaml in a ConfigMap.

use super::{BUSYBOX, Node, archive};
use crate::scaffold::Project;
use crate::support::web_server::WebServer;
use crate::support::{packages, wait_for};

/// The node has no network, so a sidecar serves the repository on the Pod's loopback address.
const SIDECAR: &str = r#"
- target: {kind: Deployment}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: any}
    spec:
      template:
        spec:
          volumes: [{name: repository, configMap: {name: repository}}]
          containers:
          - name: repository
            image: IMAGE
            command: [/bin/busybox, httpd, -f, -p, "127.0.0.1:8000", -h, /repository]
            securityContext: {runAsUser: 1001}
            volumeMounts: [{name: repository, mountPath: /repository}]
          terminationGracePeriodSeconds: 1
configMapGenerator:
- {name: repository, namespace: system, files: [repository/index.yaml, repository/app-1.0.0.tgz]}
"#;

#[test]
#[ignore = "needs a node: make test-node"]
fn the_base_image_runs_from_the_config_map_and_follows_an_upgrade() {
    let project = Project::empty("charted");
    let repository = project.dir.join("config/default/repository");
    packages::publish(&repository, "1.0.0", &[packages::VERSIONED]);
    let server = WebServer::start(&repository);
    // Another test on this node has the kind App, and kubectl would mix the two up.
    project
        .command("init --domain charted.test --kind Note --remote --helm-chart app --helm-chart-repo")
        .arg(&server.url)
        .run();
    let api = "  api: {schema: api/app.yaml, mappings: {message: spec.word + '-one'}}\n";
    project.replace("watches.yaml", "  kind: Note\n", &format!("  kind: Note\n{api}"));
    project.write("api/app.yaml", "properties: {word: {type: string, default: -word}}\n");
    project.command("update api --kind Note --force").run();
    project.replace("watches.yaml", &server.host, "127.0.0.1:8000");
    let kustomization = project.read("config/default/kustomization.yaml") + &SIDECAR.replace("IMAGE", BUSYBOX);
    project.write("config/default/kustomization.yaml", &kustomization);

    let node = Node::shared();
    let image = format!("test-node.invalid/runtime-{}:v1", std::process::id());
    project.make(&format!("base-image BASE_IMG={image} HELM_OPERATOR={}", archive::unpack_beside(&project))).run();
    node.take_image(&image);
    let deploy = || {
        project.make(&format!("helm-chart IMG={image}")).run();
        let upgrade = "helm upgrade --install operator dist/chart -n charted --create-namespace --wait";
        node.command(upgrade).dir(&project.dir).run();
    };
    let tenant = node.namespace("charted-tenant");
    let wait_for_message = |expected: &str| {
        wait_for(&format!("the message is {expected}"), || {
            let found = tenant.kubectl("get configmap note-sample -o jsonpath={.data.message}").output();
            if found.stdout == expected { Ok(()) } else { Err(format!("{found:?}")) }
        });
    };

    deploy();
    tenant.apply(&project.yaml("config/samples/charts_v1alpha1_note.yaml"));
    wait_for_message("1.0.0-word-one");
    project.replace("watches.yaml", "-one", "-two");
    deploy();
    wait_for_message("1.0.0-word-two");
}
