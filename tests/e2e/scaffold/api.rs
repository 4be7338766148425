//! The closed CRD of a kind with `api`, as a real API server takes it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Project;
use crate::support::{Cluster, eventually};

const CRD: &str = "config/crd/bases/charts.closed.test_apps.yaml";
const VALUES: &str = "# How many to run.\nreplicas: 1\nimage: {name: db, tag: a}\nresources: {}\ndisk: 1Gi\n";
const TEMPLATE: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {message: '{{ .Values.image.name }}'}\n";
const WATCH: &str = r#"- group: charts.closed.test
  version: v1alpha1
  kind: App
  chart: helm-charts/app
  api:
    expose: [replicas, image.tag, resources]
    schema: api/app.yaml
    mappings: {disk: "spec.size == 'large' ? '9Gi' : '1Gi'"}
  outputs:
    imageName: {kind: ConfigMap, expression: data.message, column: true}
"#;
const SCHEMA: &str = "properties:\n  size: {type: string, enum: [small, large], default: small}\n";

fn project() -> Project {
    let project = Project::init("closed", "");
    project.write_chart("app", &[("values.yaml", VALUES), ("templates/a.yaml", TEMPLATE)]);
    project
}

fn write_api(project: &Project) {
    project.write("watches.yaml", WATCH);
    project.write("api/app.yaml", SCHEMA);
}

#[test]
fn the_server_holds_a_tenant_to_the_api_and_the_operator_does_once_the_schema_is_gone() {
    let project = project();
    write_api(&project);
    project.command("create api --helm-chart ../app").run();
    project.command("check --strict").run();
    Cluster::shared().install_crds(project.read(CRD));
    let namespace = Cluster::shared().namespace("closed");
    let resource = |spec| json!({"apiVersion": "charts.closed.test/v1alpha1", "kind": "App", "metadata": {"name": "a"}, "spec": spec});
    let create = |spec| namespace.kubectl("create --dry-run=server -o json -f -").stdin(resource(spec).to_string());

    assert_eq!(create(json!(null)).json()["spec"], json!({"size": "small"}));
    let allowed = json!({"size": "large", "replicas": 2, "image": {"tag": "b"}, "resources": {"limits": {"cpu": 1}}});
    assert_eq!(create(allowed.clone()).json()["spec"], allowed);
    for (spec, refusal) in [
        (json!({"image": {"name": "other"}}), "unknown field \"spec.image.name\""),
        (json!({"disk": "1Ti"}), "unknown field \"spec.disk\""),
        (json!({"replicas": "2"}), "must be of type integer"),
        (json!({"size": "huge"}), "Unsupported value"),
    ] {
        assert!(create(spec).fails().contains(refusal), "{refusal}");
    }
    eventually("the kind is explained", || {
        let explain =
            Cluster::shared().kubectl("explain apps.spec --api-version charts.closed.test/v1alpha1").output().stdout;
        explain.contains("<integer>") && explain.contains("How many to run. The default is 1.")
    });

    let _operator = namespace.operator().dir(&project.dir).spawn();
    namespace.apply(resource(json!({})));
    namespace.wait_for_condition("apps.charts.closed.test/a", "Ready", "True");
    let table = namespace.kubectl("get apps.charts.closed.test").run();
    assert!(table.contains("IMAGENAME") && table.contains(" db "), "{table}");

    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let patch = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": open}]);
    namespace.kubectl("patch crd apps.charts.closed.test --type=json -p").arg(patch.to_string()).run();
    let escape = resource(json!({"image": {"name": "other"}})).to_string();
    eventually("the server takes any field", || {
        namespace.kubectl("apply -f -").stdin(escape.clone()).output().code == Some(0)
    });
    namespace.wait_until("apps.charts.closed.test/a", "is refused", |found| {
        found["status"].to_string().contains("spec cannot set image.name")
    });
    assert_eq!(namespace.get("configmap/a").unwrap()["data"]["message"], "db");
}

#[test]
fn the_server_takes_the_crd_of_a_required_field_with_a_default() {
    let project = project();
    write_api(&project);
    project.write("api/app.yaml", &format!("required: [size]\n{SCHEMA}"));
    project.command("create api --helm-chart ../app").run();
    // The other test installs a CRD of this name.
    let crd = project.read(CRD).replace("closed.test", "required.test");
    Cluster::shared().kubectl("create --dry-run=server -f -").stdin(crd).run();
}

/// Each is the schema of a field, and values for it, of which the server takes some.
const FIELDS: &[(&str, &str)] = &[
    ("{type: integer, minimum: 1, maximum: 5, exclusiveMaximum: true}", "[0, 1, 4, 5, 1.5, '1', null]"),
    ("{type: number, multipleOf: 0.1, minimum: 0, exclusiveMinimum: true}", "[0, 0.3, 0.35]"),
    ("{type: number, enum: [1, 2.5]}", "[1, 2.5, 2]"),
    ("{type: string, minLength: 2, maxLength: 3, pattern: ^ä}", "[ä, äää, ääää, bb]"),
    ("{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}", "[1, a, true, 1.5]"),
    (
        "{type: array, maxItems: 2, x-kubernetes-list-type: set, items: {type: string}}",
        "[[a, b], [a, a], [a, b, c], [null]]",
    ),
    (
        "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a], \
          items: {type: object, required: [a], properties: {a: {type: string}, b: {type: string}}}}",
        "[[{a: x}, {a: z}], [{a: x}, {a: x, b: z}], [{b: z}], [{a: x, c: z}]]",
    ),
    ("{type: object, minProperties: 1, additionalProperties: {type: boolean}}", "[{}, {a: true}, {a: 1}]"),
    (
        "{type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}",
        "[{}, {a: x}, {a: x, b: x}]",
    ),
    (
        "{type: string, allOf: [{minLength: 2}], anyOf: [{pattern: a}, {pattern: b}], not: {enum: [ab]}}",
        "[a, aa, cc, ab]",
    ),
    ("{type: string, maxLength: 9, x-kubernetes-validations: [{rule: int(self) < 5}]}", "['4', '5', four]"),
];

#[test]
fn the_operator_takes_the_specs_that_the_server_takes() {
    let parse = |text: &str| helm_chart::yaml::parse(text).unwrap();
    let fields: Value = FIELDS.iter().enumerate().map(|(at, (schema, _))| (format!("f{at}"), parse(schema))).collect();
    let project = Project::init("oracle", "");
    project.write_chart("app", &[]);
    let watch = json!({
        "group": "charts.oracle.test", "version": "v1alpha1", "kind": "App", "chart": "helm-charts/app",
        "api": {"schema": {"properties": fields}},
    });
    project.write("watches.yaml", &json!([watch]).to_string());
    project.command("create api --helm-chart ../app").run();
    Cluster::shared().install_crds(project.read("config/crd/bases/charts.oracle.test_apps.yaml"));

    for (at, (schema, values)) in FIELDS.iter().enumerate() {
        let mut verdicts = BTreeSet::new();
        for value in parse(values).as_array().unwrap() {
            let spec = json!({format!("f{at}"): value});
            let resource = json!({"apiVersion": "charts.oracle.test/v1alpha1", "kind": "App", "metadata": {"name": "a"}, "spec": spec});
            let by_server =
                Cluster::shared().kubectl("create --dry-run=server -f -").stdin(resource.to_string()).output();
            let by_us = project.command("render -f -").stdin(resource.to_string()).output();
            assert_eq!(by_us.code, by_server.code, "{schema} {value}: {}{}", by_us.stderr, by_server.stderr);
            verdicts.insert(by_server.code);
        }
        assert_eq!(verdicts.len(), 2, "{schema}");
    }
}

#[test]
fn update_api_closes_a_crd_as_create_api_writes_it_and_only_widens_it_unasked() {
    let [updated, created] = [project(), project()];
    write_api(&created);
    for project in [&updated, &created] {
        project.command("create api --helm-chart ../app").run();
    }
    write_api(&updated);
    assert!(updated.command("check").fails().contains("Dockerfile: the image would lack api/app.yaml"));
    updated.assert_refuses("update api --kind App", "spec keeps any field now");
    updated.command("update api --kind App --force").run();
    assert_eq!(updated.yaml(CRD), created.yaml(CRD));
    assert!(updated.read("Dockerfile").contains("api/app.yaml /opt/helm/api/app.yaml\n"));
    assert!(updated.read(".dockerignore").ends_with("!api/app.yaml\n"));
    updated.command("check --strict").run();

    updated.replace("api/app.yaml", "small, large", "small, large, huge");
    assert!(updated.command("check").fails().contains("it is out of date, at spec.size: enum"));
    updated.command("update api --kind App").run();
    updated.replace("watches.yaml", "image.tag, resources", "image.tga");
    updated.assert_refuses("update api --kind App", "spec.resources would be pruned");
    updated.command("update api --kind App --force").run();
    assert!(updated.command("check --strict").fails().contains("no value image.tga; did you mean tag?"));
}
