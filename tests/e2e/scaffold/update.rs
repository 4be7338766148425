//! `update api` and `create api --remote`: a CRD and a role that cover every version which a resource can get.

use serde_json::{Value, json};

use super::Project;
use crate::support::web_server::WebServer;

const CRD: &str = "config/crd/bases/charts.shop.test_apps.yaml";
const ROLE: &str = "config/rbac/role.yaml";

/// Writes a version of the chart at `../app`, with one object of this kind and one value that has this type.
fn write_version(project: &Project, version: &str, kind: &str, key: &str, key_type: &str) {
    let chart = format!("apiVersion: v2\nname: app\nversion: {version}\n");
    let template = format!("apiVersion: v1\nkind: {kind}\nmetadata:\n  name: a\n");
    let schema = json!({"properties": {key: {"type": key_type}}}).to_string();
    let files = [("Chart.yaml", &*chart), ("templates/a.yaml", &template), ("values.schema.json", &schema)];
    project.write_chart("app", &files);
}

fn first_version() -> Project {
    let project = Project::empty("shop");
    write_version(&project, "1.0.0", "ConfigMap", "size", "string");
    project
}

fn spec_keys(project: &Project) -> Value {
    project.yaml(CRD)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].take()
}

#[track_caller]
fn assert_covers(project: &Project, keys: &[&str], resources: &[&str]) {
    assert_eq!(Vec::from_iter(spec_keys(project).as_object().unwrap().keys()), keys);
    let role = project.read(ROLE);
    assert!(resources.iter().all(|resource| role.contains(resource)), "{role}");
    project.command("check").run();
}

#[test]
fn a_new_chart_updates_the_crd_and_the_role_and_keeps_what_the_author_added() {
    let project = first_version();
    project.command("init --domain shop.test --helm-chart ../app").run();
    project.replace(
        CRD,
        "              size:\n",
        "              # Ours.\n              size:\n                maxLength: 5\n",
    );
    project.replace(ROLE, "rules:\n", "rules:\n# Ours.\n- {apiGroups: [''], resources: [nodes], verbs: [get]}\n");
    let before = project.files();
    project.command("update api --kind App").run();
    assert!(project.files() == before, "there was nothing to update");

    write_version(&project, "2.0.0", "ServiceAccount", "color", "string");
    project.command("update api --kind App --helm-chart ../app").run();
    assert_eq!(project.yaml("helm-charts/app/Chart.yaml")["version"], "2.0.0");
    // The operator needs its rights on ConfigMaps to prune them.
    assert_covers(&project, &["color", "size"], &["configmaps", "serviceaccounts", "nodes", "# Ours."]);
    assert_eq!(spec_keys(&project)["size"]["maxLength"], 5);
    assert!(project.read(CRD).contains("# Ours."));
}

#[test]
fn an_older_project_passes_check_and_is_given_the_right_to_list_pods() {
    let project = first_version();
    project.command("init --domain shop.test --helm-chart ../app").run();
    project.command("check --strict").run();
    let rule = "- apiGroups: [\"\"]\n  resources: [events, pods]\n  verbs: [list]\n";
    project.replace(ROLE, rule, "");
    project.command("check --strict").run();

    let older = project.read(ROLE);
    project.write(ROLE, &format!("kind: ClusterRole\nmetadata: {{name: other}}\nrules:\n---\n{older}"));
    assert!(project.command("update api --kind App").run().contains("[events, pods]"));
    assert!(!project.read(ROLE).contains(rule), "the rule went to a role that is not the operator's");

    project.write(ROLE, &older);
    project.command("update api --kind App").run();
    assert!(project.read(ROLE).contains(rule));
}

#[test]
fn the_role_follows_the_keys_of_the_watch() {
    let project = Project::init("keys", "--group demo --version v1 --kind Web");
    project.replace("watches.yaml", "  chart:", "  createNamespace: true\n  allow: [values-from]\n  chart:");
    let findings = project.command("check").fails();
    assert!(findings.contains("[namespaces]") && findings.contains("[configmaps]"), "{findings}");
    project.command("update api --kind Web").run();
    project.command("check --strict").run();
}

#[test]
fn a_change_that_could_refuse_resources_needs_force() {
    let project = first_version();
    project.command("init --domain shop.test --helm-chart ../app").run();
    write_version(&project, "2.0.0", "ConfigMap", "size", "integer");
    project.assert_refuses("update api --kind App --helm-chart ../app", "spec.size takes string now");
    project.assert_refuses("update api --kind Other", "no watch");
    project.command("update api --kind App --helm-chart ../app --force").run();
    assert_eq!(spec_keys(&project)["size"]["type"], "integer");
}

#[test]
fn what_a_new_chart_leaves_for_the_author_to_do_is_said() {
    let project = first_version();
    project.command("init --domain shop.test --helm-chart ../app").run();
    project.command("create api --kind Twin --helm-chart ../app").run();
    project.write("helm-charts/app/.helmignore", "draft.yaml");
    project.write("helm-charts/app/templates/draft.yaml", "");
    write_version(&project, "2.0.0", "ServiceAccount", "size", "string");

    let role = project.read(ROLE);
    project.write(ROLE, &format!("kind: ClusterRole\nmetadata: {{name: other}}\nrules:\n---\n{role}"));
    project.assert_refuses("update api --kind App --helm-chart ../app", "a role that is bound to the operator");
    project.write(ROLE, &role);
    let said = project.command("update api --kind App --helm-chart ../app").run();
    assert!(said.contains("templates/draft.yaml was not part") && said.contains("update api --kind Twin"), "{said}");
}

#[test]
fn a_kept_version_can_be_pinned_and_shares_the_crd() {
    let project = first_version();
    project.command("init --domain shop.test --helm-chart ../app").run();
    project.assert_refuses("update api --kind App --helm-chart ../app --keep-versions", "has the version 1.0.0");
    write_version(&project, "2.0.0", "ServiceAccount", "size", "integer");
    project.command("update api --kind App --helm-chart ../app --keep-versions").run();
    assert_covers(&project, &["size"], &["configmaps", "serviceaccounts"]);
    assert!(project.command("update api --kind App --helm-chart ../app --keep-versions").run().contains("up to date"));
    project.assert_refuses("update api --kind App --helm-chart-version 9", "no version of app");

    let sample = "config/samples/charts_v1alpha1_app.yaml";
    let render = || project.command("render -f").arg(sample).run();
    assert!(render().contains("kind: ServiceAccount"));
    project.replace(sample, "metadata:\n", "metadata:\n  annotations: {helm-operator.rs/chart-version: 1.0.0}\n");
    assert!(render().contains("kind: ConfigMap"));
}

#[test]
fn a_remote_chart_is_not_copied_and_its_new_versions_are_noticed() {
    let project = first_version();
    let publish = || {
        project.helm("package ../app --destination ../site").run();
        project.helm("repo index ../site").run();
    };
    publish();
    write_version(&project, "1.1.0", "ServiceAccount", "color", "string");
    publish();
    let url = WebServer::start(project.dir.join("../site")).url;
    project.assert_refuses("init --remote --helm-chart ../app", "must be in a repository");
    let chart = format!("--helm-chart app --helm-chart-repo {url} --helm-chart-version ^1");
    project.command(&format!("init --domain shop.test --remote {chart}")).run();
    assert_eq!(project.yaml("watches.yaml")[0]["chart"], json!({"name": "app", "repository": url, "version": "^1"}));
    assert!(!project.dir.join("helm-charts/app").exists());
    assert_covers(&project, &["color", "size"], &["configmaps", "serviceaccounts"]);

    write_version(&project, "1.2.0", "ResourceQuota", "weight", "integer");
    publish();
    let findings = project.command("check").output();
    assert!(findings.code == Some(1) && format!("{findings:?}").contains("resourcequotas"), "{findings:?}");
    project.command("update api --kind App").run();
    assert_covers(&project, &["color", "size", "weight"], &["resourcequotas"]);

    write_version(&project, "2.0.0", "ResourceQuota", "weight", "number");
    publish();
    project.assert_refuses("update api --kind App --helm-chart-version 9", "no version of app");
    project.command("update api --kind App --helm-chart-version ^2").run();
    assert_covers(&project, &["weight"], &["resourcequotas"]);
    assert_eq!(spec_keys(&project)["weight"]["type"], "number");
}

#[test]
fn a_chart_that_needs_helm_4_says_so() {
    let project = Project::empty("shop");
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {{ mustToYaml (dict \"name\" \"a\") | nindent 2 }}\n";
    project.write_chart("app", &[("templates/a.yaml", template)]);
    project.assert_refuses("init --helm-chart ../app --helm-version 3", "needs Helm 4");
    assert!(project.command("init --helm-chart ../app").run().contains("needs Helm 4"));
    project.command("check").run();
    project.replace("watches.yaml", "helmVersion: 4", "helmVersion: 3");
    let findings = project.command("check").output();
    assert!(findings.code == Some(1) && format!("{findings:?}").contains("helmVersion: 4"), "{findings:?}");
}
