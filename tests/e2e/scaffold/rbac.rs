//! The scaffolded role, as a real API server enforces it.

use serde_json::json;

use super::Project;
use crate::support::Cluster;

const CHART: &[(&str, &str)] = &[
    ("values.yaml", "{enabled: false, kind: Deployment, extra: []}"),
    (
        "crds/mouse.yaml",
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: rodents.zoo.rights.test}\n\
         spec:\n  group: zoo.rights.test\n  scope: Namespaced\n  names: {kind: Mouse, plural: rodents}\n\
         \x20 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]\n",
    ),
    (
        "templates/optional.yaml",
        r#"{{- if .Values.enabled }}
apiVersion: zoo.rights.test/v1
kind: Mouse
metadata:
  name: mouse
  labels: {classes: "{{ len (lookup "storage.k8s.io/v1" "StorageClass" "" "") }}"}
---
apiVersion: {{ ternary "policy/v1" "policy/v1beta1" (.Capabilities.APIVersions.Has "policy/v1") }}
kind: PodDisruptionBudget
metadata:
  name: hook
  annotations: {helm.sh/hook: pre-install}
spec: {minAvailable: 1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods/log], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: default}]
{{- end }}"#,
    ),
    ("templates/extra.yaml", "{{ range .Values.extra }}\n---\n{{ toYaml . }}\n{{ end }}"),
];

#[test]
fn the_role_covers_what_the_defaults_leave_off_and_no_more() {
    let project = Project::init("rights", "");
    project.write_chart("app", CHART);
    let report = project.command("create api --helm-chart ../app").run();
    assert!(report.contains("templates/extra.yaml:3"), "{report}");
    assert!(!project.read("config/rbac/role.yaml").contains('*'));

    let cluster = Cluster::shared();
    project.make("deploy IMG=unused").env("KUBECONFIG", cluster.kubeconfig()).run();
    let manager = cluster.service_account_kubeconfig("rights-system", "rights-controller-manager");
    let namespace = cluster.namespace("rights");
    let _operator = namespace.operator().env("KUBECONFIG", &manager).dir(&project.dir).spawn();

    let app = "apps.charts.rights.test/a";
    let spec = json!({"enabled": true});
    namespace.apply(
        json!({"apiVersion": "charts.rights.test/v1alpha1", "kind": "App", "metadata": {"name": "a"}, "spec": spec}),
    );
    namespace.wait_for_condition(app, "Deployed", "True");
    for object in ["rodents.zoo.rights.test/mouse", "poddisruptionbudget/hook", "rolebinding/reader"] {
        assert!(namespace.get(object).is_some(), "{object}");
    }
    namespace.kubectl("delete --timeout=120s").arg(app).run();
    namespace.wait_until_gone("role/reader");

    for request in ["list pods", "list events"] {
        namespace.kubectl("auth can-i").words(request).env("KUBECONFIG", &manager).run();
    }
    for request in ["create pods", "create storageclasses", "delete customresourcedefinitions", "bind clusterroles"] {
        let answer = namespace.kubectl("auth can-i").words(request).env("KUBECONFIG", &manager).output();
        assert_eq!(answer.stdout.trim(), "no", "{request}");
    }
}
