//! `make docker-build deploy undeploy`, on a real Docker engine and a real API server.

use std::fs;

use serde_json::{Value, json};

use super::Project;
use crate::support::{BINARY, Cleanup, Cluster, Cmd, eventually, free_port, skip_without};

fn make(project: &Project, words: &str) -> Cmd {
    project.make(words).env("KUBECONFIG", Cluster::shared().kubeconfig())
}

/// Builds the project's image from the binary under test, without the symbols that would triple its size.
pub(super) fn build_image(project: &Project, target: &str, image: &str) -> Cleanup {
    Cmd::new("strip").args(["-o", "../helm-operator", BINARY]).dir(&project.dir).run();
    let cleanup = Cleanup(format!("rmi --force {image}"));
    project.make(&format!("{target} IMG={image} BASE_IMG={image} HELM_OPERATOR=../helm-operator")).run();
    cleanup
}

/// What a kubelet would do with the Deployment's container, but on the host's network and with ports on loopback.
fn run_as_pod(project: &Project, deployment: &Value, name: &str) -> Cmd {
    let cluster = Cluster::shared();
    let pod = &deployment["spec"]["template"]["spec"];
    let namespace = text(&deployment["metadata"]["namespace"]);
    let container = &pod["containers"][0];
    let token = cluster.kubectl(&format!("create token {} -n {namespace}", text(&pod["serviceAccountName"]))).run();
    project.write("../account/token", token.trim());
    project.write("../account/namespace", namespace);
    project.write("../account/ca.crt", &fs::read_to_string(cluster.ca_file()).unwrap());
    let account = project.dir.join("../account").canonicalize().unwrap();
    Cmd::new("chmod").args(["-R", "a+rX"]).arg(&account).run();

    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    let memory = text(&container["resources"]["limits"]["memory"]).replace("Mi", "m");
    let variables = container["env"].as_array().unwrap().iter();
    let on_loopback = |arg: &Value| match text(arg).split_once("-bind-address=:") {
        Some((flag, _)) => format!("{flag}-bind-address=127.0.0.1:{}", free_port()),
        None => text(arg).to_owned(),
    };
    Cmd::new("docker")
        .words(&format!("run --name {name} --network host --memory {memory} --memory-swap {memory}"))
        .words("--read-only --cap-drop ALL --security-opt no-new-privileges")
        .words(&format!("-e KUBERNETES_SERVICE_HOST=127.0.0.1 -e KUBERNETES_SERVICE_PORT={}", cluster.port()))
        .args(variables.map(|variable| format!("--env={}={}", text(&variable["name"]), text(&variable["value"]))))
        .arg(format!("--volume={}:/var/run/secrets/kubernetes.io/serviceaccount:ro", account.display()))
        .arg(text(&container["image"]))
        .args(container["args"].as_array().unwrap().iter().map(on_loopback))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn the_image_runs_as_the_deployment_says_and_manages_the_sample() {
    if skip_without("a Docker engine", Cmd::new("docker").arg("info")) {
        return;
    }
    let project = Project::init("shipped", "--group demo --version v1 --kind Web");
    let name = format!("helm-operator-e2e-{}", std::process::id());
    let _image = build_image(&project, "docker-build", &format!("{name}:v1"));
    make(&project, &format!("deploy IMG={name}:v1")).run();

    let cluster = Cluster::shared();
    let deployment = cluster.kubectl("get deployment shipped-controller-manager -n shipped-system -o json").json();
    let _container = Cleanup(format!("rm --force {name}"));
    let manager = run_as_pod(&project, &deployment, &name).spawn();

    let namespace = cluster.namespace("shipped");
    let sample = "webs.demo.shipped.test/web-sample";
    namespace.kubectl("apply -f config/samples/demo_v1_web.yaml").dir(&project.dir).run();
    namespace.wait_for_condition(sample, "Deployed", "True");
    assert!(namespace.get("deployment/web-sample").is_some());
    cluster.kubectl("get lease shipped -n shipped-system").run();

    namespace.patch(sample, json!({"spec": {"ingress": {"enabled": true}, "autoscaling": {"enabled": true}}}));
    namespace.wait_until(sample, "is upgraded", |web| web["status"]["deployedRelease"]["revision"] == 2);
    assert!(namespace.get("ingress/web-sample").is_some());
    assert!(namespace.get("hpa/web-sample").is_some());
    assert!(!manager.log().to_lowercase().contains("forbidden"), "{}", manager.log());

    make(&project, "undeploy FORCE=1").run();
    namespace.wait_until_gone("deployment/web-sample");
    assert_eq!(namespace.helm("list --all --short").run(), "");
    assert_eq!(namespace.get("crd/webs.demo.shipped.test"), None);
    assert_eq!(namespace.get("namespace/shipped-system"), None);
}

#[test]
fn the_base_image_serves_a_dockerfile_of_operator_sdk() {
    if skip_without("a Docker engine", Cmd::new("docker").arg("info")) {
        return;
    }
    let project = Project::init("based", "--group demo --version v1 --kind Web");
    let [base, ours, theirs] =
        ["base", "ours", "theirs"].map(|tag| format!("helm-operator-e2e-{}:{tag}", std::process::id()));
    let _base = build_image(&project, "base-image", &base);
    let _images = Cleanup(format!("rmi --force {ours} {theirs}"));
    project.make(&format!("docker-build IMG={ours} BASE_IMAGE={base} HELM_OPERATOR=absent")).run();
    let dockerfile = format!("FROM {base}\nCOPY watches.yaml ${{HOME}}/\nCOPY helm-charts ${{HOME}}/helm-charts\n");
    project.write("Dockerfile", &dockerfile);
    Cmd::new("docker").words(&format!("build -t {theirs} .")).dir(&project.dir).run();

    for image in [&ours, &theirs] {
        let config = &Cmd::new("docker").args(["inspect", image]).json()[0]["Config"];
        assert_eq!(
            config["Entrypoint"],
            json!(["/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"])
        );
        assert_eq!((text(&config["User"]), text(&config["WorkingDir"])), ("1001", "/opt/helm"));
        let template = format!("run --rm --network none --entrypoint helm-operator {image} template a helm-charts/web");
        assert!(Cmd::new("docker").words(&template).run().contains("kind: Deployment"));
    }
}

#[test]
fn deploy_changes_no_tracked_file_and_undeploy_never_hangs() {
    // This name is too long for a Service's, and starts with a digit besides.
    let project = Project::init("1214-blue-whale-operator-of-the-deep", "--group demo --version v1 --kind Whale");
    let system = "1214-blue-whale-operator-of-the-deep-system";
    let cluster = Cluster::shared();
    assert!(make(&project, "deploy").fails().contains("IMG is not set"));
    assert!(make(&project, "deploy IMG=a,b").fails().contains("not an image name"));

    cluster.kubectl(&format!("create namespace {system}")).run();
    cluster.kubectl(&format!("label namespace {system} pod-security.kubernetes.io/enforce=restricted")).run();
    let before = project.files();
    let image = format!("localhost:5000/whale:v1@sha256:{}", "0".repeat(64));
    make(&project, &format!("deploy IMG={image}")).run();
    assert!(project.files().into_iter().filter(|(path, _)| !path.starts_with("dist/")).eq(before));
    eventually("the manager's Pod is admitted", || {
        cluster.kubectl(&format!("get pods -n {system} -o jsonpath={{..image}}")).run() == image
    });

    // No operator runs, so this finalizer stays.
    let namespace = cluster.namespace("whale");
    namespace.kubectl("apply -k config/samples").dir(&project.dir).run();
    let finalizers = |list: Value| namespace.patch("whale/whale-sample", json!({"metadata": {"finalizers": list}}));
    finalizers(json!(["helm.sdk.operatorframework.io/uninstall-release"]));
    for words in ["undeploy", "uninstall", "undeploy FORCE=1 TIMEOUT=1s"] {
        let refusal = make(&project, words).fails();
        assert!(refusal.contains(&namespace.name), "{refusal}");
        assert!(refusal.contains("whale-sample"), "{refusal}");
    }
    assert_ne!(cluster.kubectl(&format!("get deployments -n {system} -o name")).run(), "");

    finalizers(json!([]));
    make(&project, "undeploy").run();
    assert!(namespace.get(&format!("namespace/{system}")).is_none());
    make(&project, "undeploy").run();
}
