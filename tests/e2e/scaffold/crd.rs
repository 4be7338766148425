//! What a real API server makes of a scaffolded CRD.

use serde_json::{Value, json};

use super::Project;
use crate::support::{Cluster, eventually};

const VALUES: &str = "# How many to run.\nreplicas: 1\nimage:\n  # Which build to run.\n  tag: latest\nports: [80]\n";

fn install(project: &Project) {
    let crds = Cluster::shared().kubectl("kustomize config/crd").dir(&project.dir).run();
    Cluster::shared().install_crds(crds);
}

fn resource(api_version: &str, spec: &Value) -> String {
    json!({"apiVersion": api_version, "kind": "App", "metadata": {"name": "a"}, "spec": spec}).to_string()
}

#[test]
fn without_a_schema_keys_are_explained_and_any_value_is_kept() {
    let project = Project::init("untyped", "");
    project.write_chart("app", &[("values.yaml", VALUES)]);
    project.command("create api --helm-chart ../app").run();
    install(&project);
    let namespace = Cluster::shared().namespace("untyped");

    for spec in [
        json!({}),
        json!({"replicas": "many", "image": "a string", "ports": {"http": 80}}),
        json!({"replicas": null, "image": {"tag": null, "unknown": {"deep": [null, 1.5]}}, "unknown": null}),
    ] {
        for verb in ["create", "apply --server-side"] {
            let write = namespace.kubectl(&format!("{verb} --dry-run=server -o json -f -"));
            let stored = write.stdin(resource("charts.untyped.test/v1alpha1", &spec)).json();
            assert_eq!(stored["spec"], spec);
            assert_eq!(stored["status"], json!({"observedGeneration": -1}));
        }
    }
    eventually("the kind is explained", || {
        let explain = Cluster::shared().kubectl("explain apps.spec.image --api-version charts.untyped.test/v1alpha1");
        explain.output().stdout.contains("Which build to run.")
    });
    namespace.kubectl("apply -k config/samples").dir(&project.dir).run();
    let table = namespace.kubectl("get apps.charts.untyped.test").run();
    let header: Vec<_> = table.split_whitespace().take(6).collect();
    assert_eq!(header, ["NAME", "READY", "HEALTH", "REVISION", "CHART", "AGE"]);
}

#[test]
fn with_a_schema_the_server_refuses_the_values_that_helm_refuses() {
    let schema = json!({"properties": {
        "replicas": {"type": "integer", "minimum": 1},
        "mode": {"enum": ["a", "b"]},
        "login": {"required": ["user"], "properties": {"user": {"pattern": "^[a-z]+$"}}},
        "image": {"$ref": "#/definitions/image"},
        "ports": {"type": "array"},
        "ratio": {"type": "number"},
        "surge": {"type": ["integer", "string"]},
    }, "definitions": {"image": {"type": "object", "properties": {"tag": {"type": "string"}}}}});
    let project = Project::init("typed", "");
    project.write_chart("app", &[("values.yaml", VALUES), ("values.schema.json", &schema.to_string())]);
    project.command("create api --helm-chart ../app").run();
    install(&project);
    let namespace = Cluster::shared().namespace("typed");

    for spec in [
        json!({"replicas": 2, "ratio": 1, "surge": "25%", "ports": [null, {"a": 1}], "image": {"other": 1}}),
        json!({"replicas": null, "ports": null, "image": {"tag": null}, "ratio": 0.5, "surge": 1}),
        json!({"replicas": "2"}),
        json!({"image": {"tag": 1}}),
        json!({"ports": {}}),
        json!({"surge": true}),
        json!({"mode": "a", "login": {"user": "me"}}),
        json!({"replicas": 0}),
        json!({"mode": "c"}),
        json!({"login": {}}),
        json!({"login": {"user": "Me"}}),
    ] {
        let by_helm = project.helm("template helm-charts/app -f -").stdin(spec.to_string()).output();
        let create = namespace.kubectl("create --dry-run=server -o json -f -");
        let create = create.stdin(resource("charts.typed.test/v1alpha1", &spec));
        if by_helm.code == Some(0) {
            assert_eq!(create.json()["spec"], spec);
        } else {
            assert!(create.fails().contains("is invalid"), "{spec}");
        }
    }
}

#[test]
fn a_second_version_is_served_beside_the_stored_one() {
    let project = Project::init("versions", "--group demo --version v1alpha1 --kind App");
    let crd = "config/crd/bases/demo.versions.test_apps.yaml";
    project.replace(crd, "  scope:", "  # A comment of ours.\n  scope:");
    project.write_chart("other", &[]);
    project.assert_refuses("create api --group demo --version v1 --kind App --helm-chart ../other", "helm-charts/app");
    project.command("create api --group demo --version v1 --kind App").run();
    assert!(project.read(crd).contains("# A comment of ours."));
    project.command("check").run();

    install(&project);
    let namespace = Cluster::shared().namespace("versions");
    let _operator = namespace.operator().dir(&project.dir).spawn();
    namespace.apply(resource("demo.versions.test/v1", &json!({"replicaCount": 2})));
    namespace.wait_for_condition("apps.v1.demo.versions.test/a", "Deployed", "True");
    assert_eq!(namespace.get("deployment/a-app").unwrap()["spec"]["replicas"], 2);
}

#[test]
fn the_sample_renders_as_the_defaults_do_and_editors_of_a_namespace_may_create_it() {
    let project = Project::init("sample", "");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, \
        data: {a: '{{ printf \"%1.f\" .Values.port }} {{ toJson .Values.env }}'}}";
    project.write_chart("app", &[("values.yaml", "port: 5000\nenv: {EMPTY: null}\n"), ("templates/a.yaml", template)]);
    project.command("create api --helm-chart ../app").run();
    let rendered = project.command("render -f config/samples/charts_v1alpha1_app.yaml").run();
    assert_eq!(rendered, project.helm("template app-sample ../app").run());

    install(&project);
    let namespace = Cluster::shared().namespace("sample");
    namespace
        .kubectl("apply -f config/rbac/app_editor_role.yaml -f config/rbac/app_viewer_role.yaml")
        .dir(&project.dir)
        .run();
    let may = |user: &str, verb: &str| {
        namespace.kubectl(&format!("auth can-i {verb} apps.charts.sample.test --as={user}")).output().code == Some(0)
    };
    for role in ["admin", "edit", "view"] {
        namespace.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}")).run();
    }
    eventually("the roles are aggregated", || may("admin", "create") && may("edit", "create") && may("view", "list"));
    assert!(!may("view", "create"));
}
