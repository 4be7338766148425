//! `migrate`, on a project that suits only the Go operator.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Project;
use crate::support::{Cluster, Cmd, eventually, repository, wait_for};

const SHOW: &str = "migrate --base example.com/helm-operator:v1";
const WRITE: &str = "migrate --base example.com/helm-operator:v1 --write";
const CRD: &str = "config/crd/shops.yaml";
const MANAGER: &str = "config/manager/manager.yaml";
const ROLE: &str = "config/rbac/role.yaml";

fn project() -> Project {
    let project = Project::empty("migrated");
    Cmd::new("cp").arg("-R").arg(repository("tests/e2e/fixtures/operator-sdk/.")).arg(&project.dir).run();
    project
}

/// Migrates the project, and returns the output and the paths of the files that have changed.
fn migrate(project: &Project) -> (String, Vec<String>) {
    let before = project.files();
    let output = project.command(WRITE).run();
    (output, project.files().into_iter().filter(|(path, text)| before[path] != *text).map(|(path, _)| path).collect())
}

#[test]
fn the_migrated_project_runs_this_operator_and_keeps_its_status() {
    let (project, cluster) = (project(), Cluster::shared());
    let deploy = || cluster.kubectl("apply -k config/default").dir(&project.dir).run();
    let namespace = cluster.namespace("migrated");
    let shop = "shops.v1.migrated.test/a";
    let keeps_health = || {
        namespace.patch_status(shop, json!({"health": "Progressing"}));
        namespace.get(shop).unwrap()["status"]["health"].is_string()
    };
    cluster.install_crds(project.read(CRD));
    deploy();
    let account = cluster.service_account_kubeconfig("migrated-system", "migrated-controller-manager");
    let can = |request: &str| {
        let answer = namespace.kubectl("auth can-i").words(request).env("KUBECONFIG", &account).output();
        answer.stdout.trim() == "yes"
    };
    let run = || {
        let deployment =
            cluster.kubectl("get deployment migrated-controller-manager -n migrated-system -o json").json();
        let args = deployment["spec"]["template"]["spec"]["containers"][1]["args"].as_array().unwrap().clone();
        let operator = namespace.operator().env("KUBECONFIG", &account).dir(&project.dir);
        operator.args(args.iter().filter_map(Value::as_str)).arg("--leader-election-namespace=migrated-system")
    };
    namespace.apply(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "migrated"},
        "provisioner": "migrated.test/none", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    namespace.apply(json!({"apiVersion": "migrated.test/v1", "kind": "Shop", "metadata": {"name": "a"}, "spec": {}}));
    eventually("the role takes effect", || can("update shops.migrated.test"));
    assert!(!can("patch shops.migrated.test"));
    assert!(!keeps_health());
    assert!(run().fails().contains("--config"));

    project.command(WRITE).run();
    deploy();
    eventually("the new role takes effect", || can("patch shops.migrated.test"));
    eventually("the new CRD takes effect", keeps_health);
    // A default would leave waits hanging under the Go operator.
    assert_eq!(namespace.get(shop).unwrap()["status"], json!({"health": "Progressing"}));

    let operator = run().spawn();
    namespace.wait_for_condition(shop, "Ready", "True");
    let status = &namespace.get(shop).unwrap()["status"];
    assert_eq!([&status["observedGeneration"], &status["deployedRelease"]["revision"]], [1, 1], "{status}");
    assert!(status["release"]["revisions"]["1"].is_string(), "{status}");
    assert!(status["conditions"].as_array().unwrap().iter().any(|it| it["observedGeneration"] == 1), "{status}");
    cluster.kubectl("get lease shops -n migrated-system").run();

    namespace.patch(shop, json!({"spec": {"replicas": 1}}));
    // The control plane has no kubelet, so the test reports the failure.
    let pod = wait_for("there is a Pod", || {
        namespace.kubectl("get pods -o name").run().lines().next().map(str::to_owned).ok_or("none")
    });
    let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
    let container =
        json!({"name": "shop", "image": "shop:1", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    namespace.patch_status(&pod, json!({"containerStatuses": [container]}));
    namespace.wait_until(shop, "names the cause", |shop| shop["status"].to_string().contains("ImagePullBackOff"));
    namespace.kubectl("delete --timeout=120s").arg(shop).run();
    namespace.wait_until_gone("deployment/a");

    let requests = cluster.audit_log("system:serviceaccount:migrated-system:migrated-controller-manager");
    let refused: Vec<_> = requests.iter().filter(|request| request["responseStatus"]["code"] == 403).collect();
    assert!(refused.is_empty(), "{refused:?}\n{}", operator.log());
    for request in ["get pods", "list storageclasses", "update deployments", "get leases", "list namespaces"] {
        assert!(!can(request), "{request}");
    }
}

#[test]
fn the_edits_are_shown_then_made_and_then_done() {
    let project = project();
    let original = project.files();
    let shown = project.command(SHOW).run();
    assert!(project.files() == original);

    let (output, changed) = migrate(&project);
    assert_eq!(changed, ["Dockerfile", CRD, MANAGER, "config/rbac/leader_election.yaml", ROLE]);
    assert!(output.contains("Scale the operator's Deployment to 0"), "{output}");
    let lines = |output: &str, sign: char| {
        let changed = output.lines().filter(|line| !line.starts_with("--- ") && !line.starts_with("+++ "));
        changed.filter_map(|line| Some(line.strip_prefix(sign)?.trim().to_owned())).collect::<Vec<_>>()
    };
    let removed = [
        "FROM quay.io/operator-framework/helm-operator:v1.16.0",
        "- \"--config=/etc/operator/settings.yaml\"",
        "enum: [Initialized, Deployed, ReleaseFailed, Irreconcilable]",
    ];
    assert_eq!(lines(&shown, '-'), removed);
    let count = |files: &BTreeMap<String, String>| files.values().flat_map(|text| text.lines()).count();
    assert_eq!(count(&project.files()), count(&original) + lines(&shown, '+').len() - removed.len());

    let (output, changed) = migrate(&project);
    assert!(changed.is_empty() && output.starts_with("There is nothing to edit."), "{output}");
}

#[test]
fn without_a_base_image_the_other_edits_are_made() {
    let project = project();
    let dockerfile = project.read("Dockerfile");
    let output = project.command("migrate --write").run();
    assert!(output.contains("Dockerfile still has the Go operator"), "{output}");
    assert_eq!(project.read("Dockerfile"), dockerfile);
    assert_eq!(migrate(&project).1, ["Dockerfile"]);
}

#[test]
fn files_stay_as_windows_saved_them() {
    let (clean, saved) = (project(), project());
    let as_saved = |text: &str| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    for (path, text) in saved.files().iter().filter(|(path, _)| !path.starts_with("helm-charts/")) {
        saved.write(path, &as_saved(text));
    }
    let (output, changed) = migrate(&clean);
    assert_eq!(migrate(&saved).0, output);
    for path in changed {
        assert_eq!(saved.read(&path), as_saved(&clean.read(&path)));
    }
}

#[test]
fn the_layout_from_before_1_0_is_migrated_too() {
    let (old, source) = (Project::empty("old"), project());
    for (path, text) in source.files().iter().filter(|(path, _)| path.starts_with("helm-charts/")) {
        old.write(path, text);
    }
    old.write("watches.yaml", &source.read("watches.yaml").replace("helm-charts", "/opt/helm/helm-charts"));
    old.write("build/Dockerfile", &source.read("Dockerfile").replace("v1.16.0", "v0.19.4"));
    old.write("deploy/role.yaml", &source.read(ROLE).replace("ClusterRole", "Role"));
    old.write(
        "deploy/operator.yaml",
        &source.read(MANAGER).replace("config=/etc/operator/settings.yaml", "max-workers=2"),
    );
    old.write("deploy/crds/shops.yaml", &source.read(CRD));
    old.write("deploy/olm-catalog/shop/0.1.0/shops.yaml", &source.read(CRD));

    let (output, changed) = migrate(&old);
    assert_eq!(changed, ["build/Dockerfile", "deploy/crds/shops.yaml", "deploy/operator.yaml", "deploy/role.yaml"]);
    for text in ["add --max-concurrent-reconciles", "Bind a ClusterRole", "[storageclasses]", "`helm list`"] {
        assert!(output.contains(text), "{text} is not in:\n{output}");
    }
    assert!(!old.read("deploy/role.yaml").contains("storageclasses"));
}

#[test]
fn copies_are_edited_or_else_named() {
    let project = project();
    let rules = helm_chart::yaml::documents(&project.read(ROLE)).unwrap()[1]["rules"].take();
    let install = json!({"spec": {"clusterPermissions": [{"serviceAccountName": "a", "rules": rules}]}});
    project
        .write("bundle/csv.yaml", &json!({"kind": "ClusterServiceVersion", "spec": {"install": install}}).to_string());
    project.write("bundle/shops.yaml", &project.read(CRD));
    project.write("chart/Chart.yaml", "name: operator\n");
    project.write("chart/crds/shops.yaml", &project.read(CRD));
    project.write("chart/templates/role.yaml", &project.read(ROLE).replace("manager-role", "{{ .Release.Name }}"));
    project.write("json/shops.json", &project.yaml(CRD).to_string());

    let (output, changed) = migrate(&project);
    assert_eq!(changed[1..4], ["bundle/shops.yaml", "chart/crds/shops.yaml", CRD]);
    assert_eq!(changed.len(), 7);
    assert_eq!(project.read("bundle/shops.yaml"), project.read(CRD));
    for text in ["Generate bundle/csv.yaml again", "  chart/templates/role.yaml", "To do: json/shops.json"] {
        assert!(output.contains(text), "{text} is not in:\n{output}");
    }
}

#[test]
fn what_cannot_be_edited_is_left_to_the_author() {
    let selector = "  selector: {matchLabels: {tier: a}}\n  chart:";
    let patch = "patches:\n- patch: '[{op: add, path: /spec/args/0, value: --config=a}]'\nresources:";
    let in_one_namespace = "env: [{name: WATCH_NAMESPACE, value: a}]\n        volumeMounts:";
    let cases = [
        ("watches.yaml", "  chart:", selector, "kubectl get shops.migrated.test -A -l 'tier in (a)'"),
        ("watches.yaml", "helm-charts/shop", "helm-charts/fetched", "watches.yaml:4"),
        (MANAGER, "--zap-log-level=info", "--zap-log-level=loud", "invalid value 'loud'"),
        (MANAGER, "--zap-log-level=info", "--token=hidden", "unexpected argument '--token' found"),
        ("Dockerfile", "COPY helm", "CMD [\"--zap-level=2\"]\nCOPY helm", "Remove --zap-level from Dockerfile"),
        ("config/default/kustomization.yaml", "resources:", patch, "Remove --config from config/default/kustomization"),
        (
            CRD,
            "type: object # The manifest",
            "additionalProperties: true # The manifest",
            "deployedRelease.additionalP",
        ),
        (MANAGER, "kind: Deployment", "kind: Other", "No Deployment here runs the operator"),
        (ROLE, "rules:\n", "rules: [\n", "config/rbac/role.yaml is not valid YAML"),
    ];
    for (path, old, new, expected) in cases {
        let project = project();
        project.replace(path, old, new);
        let output = project.command(SHOW).run();
        let (_, to_do) = output.split_once("To do:").unwrap();
        assert!(to_do.contains(expected), "{expected} is not in:\n{output}");
    }

    let project = project();
    project.replace("watches.yaml", "  chart:", selector);
    project.replace(MANAGER, "volumeMounts:", in_one_namespace);
    assert!(!project.command(SHOW).run().contains("has a selector"));
}

#[test]
fn a_refusal_changes_nothing() {
    Project::empty("empty").assert_refuses(WRITE, "there is no watches.yaml here");
    let project = project();
    project.assert_refuses("migrate --write --base quay.io/operator-framework/helm-operator", "of the Go operator");
    project.replace("watches.yaml", "chart: helm-charts/shop", "role: shop");
    project.assert_refuses(WRITE, "no entry has both a `kind` and a `chart`");
    project.write("watches.yaml", "- group: [\n");
    project.assert_refuses(WRITE, "watches.yaml: ");
    project.write("PROJECT", "layout: [hybrid.helm.sdk.operatorframework.io/v1-alpha]\n");
    project.assert_refuses(WRITE, "hybrid operator");
}

#[test]
fn a_project_of_this_operator_needs_nothing() {
    let project = Project::init("native", "--group demo --version v1 --kind Web");
    let (output, changed) = migrate(&project);
    assert!(changed.is_empty(), "{changed:?}");
    assert_eq!(output, "There is nothing to edit.\n");
}

#[test]
fn a_chart_that_deploys_the_operator_is_not_taken_for_its_manifests() {
    let project = Project::init("charted-before", "--group demo --version v1 --kind Web");
    let without_chart = project.command("migrate").run();
    project.make("helm-chart IMG=example.com/web:v1").run();
    assert_eq!(project.command("migrate").run(), without_chart);
    // Only some of these templates have an action, and the others must not count as manifests by themselves.
    project.replace("dist/chart/Chart.yaml", "# Written by", "# Once written by");
    assert_eq!(project.command("migrate").run(), without_chart);
}
