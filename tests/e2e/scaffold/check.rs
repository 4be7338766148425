//! `check`: what is an error, what is a warning, and what is neither.

use serde_json::{Value, json};

use super::Project;

const JOB: &str = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: a}\n";
const CRD: &str = "config/crd/bases/demo.check.test_webs.yaml";
const ELECTION_ROLE: &str = "config/rbac/leader_election_role.yaml";

fn project() -> Project {
    Project::init("check", "--group demo --version v1 --kind Web")
}

fn add_keys(project: &Project, keys: &str) {
    project.replace("watches.yaml", "# +kubebuilder", &format!("  {keys}\n# +kubebuilder"));
}

fn bind(project: &Project, role: &str) {
    let binding = format!(
        "{{kind: ClusterRoleBinding, metadata: {{name: more}}, roleRef: {{kind: ClusterRole, name: {role}}}, \
          subjects: [{{kind: ServiceAccount, name: controller-manager}}]}}"
    );
    project.write("config/rbac/more.yaml", &binding);
}

#[track_caller]
fn assert_only_warns(project: &Project, warning: &str) {
    project.command("check").run();
    let report = project.command("check --strict").fails();
    assert!(report.contains(warning) && report.matches("Warning: ").count() == 1, "{warning}: {report}");
}

#[test]
fn check_reports_every_problem_at_once() {
    let project = Project::init("check", "--group demo --version v1 --kind Web");
    project.command("create api --group demo --version v1 --kind Shop").run();
    project.command("create api --group demo --version v1 --kind Blog").run();
    project.command("check").run();

    project.write("helm-charts/web/templates/job.yaml", JOB);
    project.write(
        "config/samples/text.yaml",
        "{apiVersion: demo.check.test/v1, kind: Web, metadata: {name: b}, spec: {env: a}}",
    );
    project.replace("config/rbac/role.yaml", "shops/finalizers, ", "");
    project.replace("config/crd/bases/demo.check.test_shops.yaml", "    subresources:\n      status: {}\n", "");
    project.replace("config/crd/kustomization.yaml", "- bases/demo.check.test_shops.yaml\n", "");
    project.replace("config/samples/demo_v1_shop.yaml", "spec: {}", "spec: {image: null}");
    project.write("config/samples/v2.yaml", "{apiVersion: demo.check.test/v2, kind: Web, metadata: {name: a}}");
    project.write("config/samples/broken.yaml", "a: 1\nb: c: d\n");
    project.replace("watches.yaml", "helm-charts/blog", "helm-charts/absent");

    let report = project.command("check").fails();
    let expected = [
        "watches.yaml:13",
        "config/samples/broken.yaml:2",
        "shop/templates/deployment.yaml",
        "spec.env would be refused",
        "text.yaml: Web b",
        "does not serve demo.check.test/v2",
        "leave out config/crd/bases/demo.check.test_shops.yaml",
        "resources: [jobs]",
        "status subresource",
        "resources: [shops/finalizers]",
    ];
    assert!(expected.iter().all(|problem| report.contains(problem)), "{report}");
    assert_eq!(report.matches("Error: ").count(), expected.len(), "{report}");
    assert!(!report.contains('\x1b'));
}

#[test]
fn a_key_with_no_effect_is_a_warning() {
    for (keys, warning) in [
        ("polcy: {namespaces: [.]}", "did you mean policy?"),
        ("patches: [{target: {kind: Deploymnet}, patch: '[]'}]", "watches.yaml:6: patches: [0] matches nothing"),
        ("images: [{name: nginx, newTag: a}, {name: ngnix, newTag: a}]", "no sample renders the image ngnix"),
        ("images: [{name: nginx, image: $NOT_SET}]", "its environment variable is not set"),
        ("outputs: {a: {kind: Service, name: other, expression: spec}}", "outputs: a matches nothing"),
        ("outputs: {a: {kind: Service, expression: spce.ports}}", "reads spce, which is not a field"),
        ("outputs: {a: {kind: Service, expression: spec, column: true}}", "its columns are not those"),
        (
            "healthCheckExprs: [{apiVersion: v1, kind: Deployment, current: true}]",
            "current of Deployment matches nothing",
        ),
        ("tests: require", "no sample renders a test hook"),
        ("api: {expose: [replicaCount]}", "it is out of date"),
    ] {
        let project = project();
        add_keys(&project, keys);
        assert_only_warns(&project, warning);
    }
}

#[test]
fn a_part_of_an_api_that_cannot_work_as_meant_is_a_warning() {
    let with_default = "schema: {properties: {replicaCount: {type: integer, default: 2}}}";
    for (keys, warning) in [
        ("api: {mappings: {replicaCount: 'spec.?size'}}", "reads spec.size, and the API has no such field"),
        ("api: {expose: [replicaCount], mappings: {replicaCount: 2}}", "its mapping overrides what a resource sets"),
        (
            &format!("api: {{expose: [replicaCount], {with_default}}}\n  defaultValues: {{replicaCount: 3}}"),
            "overrides values-from",
        ),
        ("defaultValues: {image.tag: a}", "image.tag is one key here"),
        ("defaultValues: {replicaCont: 2}", "did you mean replicaCount?"),
    ] {
        let project = project();
        add_keys(&project, keys);
        project.command("update api --kind Web --force").run();
        assert_only_warns(&project, warning);
    }
}

#[test]
fn expressions_run_on_the_samples() {
    for (keys, error) in [
        ("api: {mappings: {a: spec.size}}", "the mapping to a fails for this resource: no such key: size"),
        ("outputs: {a: {kind: Service, expression: 'metadata.name + spec.ports[0].port'}}", "the output a fails"),
    ] {
        let project = project();
        add_keys(&project, keys);
        let report = project.command("check").fails();
        assert!(report.contains(error), "{report}");
    }
}

#[test]
fn a_stale_crd_is_a_warning_and_a_narrow_one_is_none() {
    let project = project();
    project.replace("helm-charts/web/values.yaml", "replicaCount: 1\n", "replicaCount: 1\nadded: 1\n");
    assert_only_warns(&project, "it is out of date, at spec.added");
    project.command("update api --kind Web").run();
    project.command("check --strict").run();

    let mut crd = project.yaml(CRD);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "properties": {"replicaCount": {"type": "integer", "maximum": 3}}});
    project.write(CRD, &crd.to_string());
    project
        .write("config/samples/operand.yaml", "{apiVersion: other.example.com/v1, kind: Route, metadata: {name: a}}");
    project.command("check --strict").run();
}

#[test]
fn a_missing_right_is_an_error_only_if_a_sample_needs_it_and_no_role_may_grant_it() {
    let project = project();
    let is_off = format!("{{{{ if not .Values.replicaCount }}}}\n{JOB}{{{{ end }}}}");
    project.write("helm-charts/web/templates/job.yaml", &is_off);
    assert_only_warns(&project, "with other values than the samples', Web can need");

    project.write("helm-charts/web/templates/job.yaml", JOB);
    assert!(project.command("check").fails().contains("resources: [jobs]"));
    bind(&project, "cluster-admin");
    project.command("check --strict").run();
    bind(&project, "platform");
    assert!(project.command("check").output().stderr.contains("unless the role platform grants them"));
    project.command("check").run();
}

#[test]
fn a_right_that_only_a_cluster_service_version_grants_is_a_warning() {
    const BASE: &str = "config/manifests/bases/own.yaml";
    const BUNDLE: &str = "bundle/manifests/own.yaml";
    let jobs = json!({"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]});
    let csv = |key: &str, account: &str, deployments: Value| {
        let install = json!({key: [{"serviceAccountName": account, "rules": [jobs]}], "deployments": deployments});
        json!({"kind": "ClusterServiceVersion", "spec": {"install": {"spec": install}}}).to_string()
    };
    let manager = json!([{"spec": {"template": {"spec": {"serviceAccountName": "manager"}}}}]);
    let with_job = || {
        let project = project();
        project.write("helm-charts/web/templates/job.yaml", JOB);
        project.write("bundle/manifests/broken.yaml", "a: b: c");
        project
    };

    for (file, content) in [
        (BASE, csv("clusterPermissions", "manager", Value::Null)),
        (BUNDLE, csv("clusterPermissions", "manager", manager.clone())),
        (BUNDLE, csv("permissions", "manager", manager.clone())),
    ] {
        let project = with_job();
        project.write(file, &content);
        assert_only_warns(&project, &format!("unless OLM installs it from {file}, Web needs:\n  - apiGroups: [batch]"));

        // What neither grants is still an error, which lists nothing else.
        project
            .write("helm-charts/web/templates/claim.yaml", "{apiVersion: v1, kind: LimitRange, metadata: {name: a}}");
        let report = project.command("check").fails();
        let (_, error) = report.split_once("Error: ").unwrap();
        assert!(error.contains("[limitranges]") && !error.contains("[jobs]"), "{report}");
    }

    let project = with_job();
    project.write(BUNDLE, &csv("clusterPermissions", "for-the-pods", manager.clone()));
    assert!(project.command("check").fails().contains("resources: [jobs]"));

    // A generated bundle also has the rules for leader election, which do not count for releases.
    project.replace(ELECTION_ROLE, "rules:\n", &format!("rules:\n- {jobs}\n"));
    project.write(BUNDLE, &csv("permissions", "manager", manager));
    assert!(project.command("check").fails().contains("resources: [jobs]"));
}

#[test]
fn leader_election_needs_rights_on_a_lease() {
    const MANAGER: &str = "config/manager/manager.yaml";
    let project = project();
    project.replace(ELECTION_ROLE, "resources: [leases]", "resources: [leases]\n  resourceNames: [check]");
    project.command("check --strict").run();

    project.replace(ELECTION_ROLE, "[get, list, watch, create, update, patch, delete]", "[get]");
    let error = "leader election needs these rules as well:\n  - apiGroups: [coordination.k8s.io]\n    \
                 resources: [leases]\n    verbs: [create, update]";
    assert!(project.command("check").fails().contains(error));

    project.replace(MANAGER, "- --leader-elect\n", "- --leader-elect=false\n");
    project.command("check --strict").run();

    let patch = "[{op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-leader-election}]";
    project.write("config/default/election_patch.yaml", patch);
    assert!(project.command("check").fails().contains(error));
}

#[test]
fn a_chart_that_is_named_by_its_path_in_the_image_is_found_in_the_project() {
    let project = project();
    let render = || project.command("render -f config/samples/demo_v1_web.yaml").run();
    let before = render();
    project.replace("watches.yaml", "chart: helm-charts/web", "chart: /opt/helm/helm-charts/web");
    assert_eq!(render(), before);

    project.replace("helm-charts/web/values.yaml", "replicaCount: 1\n", "replicaCount: 1\nadded: 1\n");
    assert_only_warns(&project, "it is out of date, at spec.added");
    project.command("update api --kind Web").run();
    project.command("check --strict").run();

    project.replace("watches.yaml", "helm-charts/web", "helm-charts/absent");
    assert!(project.command("check").fails().contains("/opt/helm/helm-charts/absent"));
}
