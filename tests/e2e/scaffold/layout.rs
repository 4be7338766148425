//! The files that `init` and `create api` write, and when they write none.

use std::fs;

use serde_json::json;

use super::Project;
use crate::support::{Cmd, repository};

#[test]
fn this_repository_is_what_init_scaffolds() {
    let project = Project::empty("nginx-operator");
    project.command("init --plugins=helm --domain example.com --group demo --version v1alpha1 --kind Nginx").run();
    for (path, content) in project.files() {
        if !matches!(path.as_str(), "Makefile" | ".gitignore") {
            assert_eq!(fs::read_to_string(repository(&path)).unwrap_or_default(), content, "{path}");
        }
    }
    project.make("check").run();
}

#[test]
fn the_built_in_chart_takes_the_name_of_the_kind() {
    // YAML reads a bare `No` or `on` as a boolean.
    let project = Project::init("builtin", "--group on --version y --kind No");
    assert_eq!(
        project.yaml("watches.yaml"),
        json!([{"group": "on.builtin.test", "version": "y", "kind": "No", "chart": "helm-charts/no"}])
    );
    project.helm("lint --strict helm-charts/no").run();
    assert!(project.read("helm-charts/no/templates/service.yaml").contains(r#"include "no.fullname""#));
    project.command("check").run();
}

#[test]
fn a_chart_supplies_the_kind() {
    let project = Project::empty("whale");
    project.write_chart("blue-whale-chart", &[(".helmignore", "*.bak\n"), ("old.bak", "")]);
    project.command("init --helm-chart ../blue-whale-chart").run();
    let resource = json!({
        "api": {"crdVersion": "v1", "namespaced": true},
        "domain": "my.domain", "group": "charts", "kind": "BlueWhaleChart", "version": "v1alpha1",
    });
    assert_eq!(project.yaml("PROJECT")["resources"], json!([resource]));
    assert_eq!(project.yaml("config/samples/charts_v1alpha1_bluewhalechart.yaml")["spec"], json!({}));
    assert!(project.files().contains_key("config/crd/bases/charts.my.domain_bluewhalecharts.yaml"));
    assert!(!project.files().contains_key("helm-charts/blue-whale-chart/old.bak"));
}

#[test]
fn a_refusal_changes_nothing() {
    let project = Project::empty("refusals");
    project.write_chart("library", &[("Chart.yaml", "{apiVersion: v2, name: library, version: 1.0.0, type: library}")]);
    project.write_chart("broken", &[("templates/a.yaml", "\n{{ if }}")]);
    project.write_chart("escaping", &[("Chart.yaml", "{apiVersion: v2, name: .., version: 1.0.0}")]);
    project.assert_refuses("create api --kind Web", "helm-operator init");
    project.assert_refuses("init --plugins=go", "helm");
    project.assert_refuses("init --project-name Not_A_Label", "--project-name");
    project.assert_refuses("init --domain a/b", "--domain");
    project.assert_refuses("init --kind Web --version 1", "v1alpha1");
    project.assert_refuses("init --group demo", "--kind or --helm-chart");
    project.assert_refuses("init --kind Web --helm-chart-version 1.0.0", "--helm-chart");
    project.assert_refuses("init --helm-chart ../library", "library chart");
    project.assert_refuses("init --helm-chart ../broken", "a.yaml:2");
    project.assert_refuses("init --kind Web --helm-chart ../escaping", "name");
    project.assert_refuses("init --helm-chart ../absent", "../absent");
    project.write("Makefile", "mine:\n");
    project.assert_refuses("init", "overwrite: Makefile");

    fs::remove_file(project.dir.join("Makefile")).unwrap();
    project.write(".gitignore", "*.log");
    project.command("init --group demo --version v1 --kind Web").run();
    assert_eq!(project.read(".gitignore"), "*.log\n/bin/\n/dist/\n");
    project.assert_refuses("init", "create api");
    project.assert_refuses("create api --group demo --version v1 --kind Web", "exists already");
    project.assert_refuses("create api --group other --version v1 --kind Shop", "multigroup");
    project.assert_refuses("create api --group demo --version v1 --kind Webs", "webs.demo.my.domain");
    project.write("config/samples/demo_v1_shop.yaml", "# mine\n");
    project.assert_refuses("create api --group demo --version v1 --kind Shop", "demo_v1_shop.yaml");
}

#[test]
fn a_second_kind_keeps_the_edits_to_a_shared_chart() {
    let project = Project::empty("shared");
    project.write_chart("app", &[("values.yaml", "size: 1\n")]);
    project.command("init --helm-chart ../app").run();
    project.write("helm-charts/app/values.yaml", "size: 2\n");

    let report = project.command("create api --kind Second --helm-chart ../app").run();
    assert!(report.contains("helm-charts/app is there already"), "{report}");
    assert_eq!(project.read("helm-charts/app/values.yaml"), "size: 2\n");
    assert!(project.read("config/crd/bases/charts.my.domain_seconds.yaml").contains("The default is 2."));

    project.replace("../app/Chart.yaml", "1.0.0", "2.0.0");
    project.assert_refuses("create api --kind Third --helm-chart ../app", "app 2.0.0");
}

#[test]
fn two_groups_may_have_a_kind_of_one_name() {
    let project = Project::init("groups", "--group a --version v1 --kind Web");
    project.replace("PROJECT", "layout:", "multigroup: true\nlayout:");
    project.command("create api --group b --version v1 --kind Web").run();
    let built = Cmd::new("kubectl").words("kustomize config/default").dir(&project.dir).run();
    assert!(built.contains("name: webs.a.groups.test"), "{built}");
    assert!(built.contains("name: webs.b.groups.test"), "{built}");
    project.command("check").run();
}

#[test]
fn create_api_extends_the_projects_of_operator_sdk() {
    let of_today =
        "domain: example.com\nlayout:\n- helm.sdk.operatorframework.io/v1\nprojectName: old\nversion: \"3\"\n";
    let of_v1_2 = "domain: example.com\nlayout: helm.sdk.operatorframework.io/v1\nprojectName: old\nversion: 3-alpha\n";
    for (file, marker, keys) in [(of_today, "# +kubebuilder", 5), (of_v1_2, "#+kubebuilder", 3)] {
        let project = Project::empty("old");
        project.write("PROJECT", file);
        project.write("watches.yaml", &format!("# Ours.\n{marker}:scaffold:watch\n"));
        project.write("config/default/kustomization.yaml", "namePrefix: old-\nbases:\n#- ../crd\n- ../rbac\n");
        project.write("config/rbac/kustomization.yaml", "resources:\n- role.yaml\n");
        let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: manager-role\nrules:\n\
            ##\n- apiGroups:\n  - \"\"\n  resources:\n  - secrets\n  verbs:\n  - \"*\"\n\n";
        project.write("config/rbac/role.yaml", &format!("{role}{marker}:scaffold:rules\n"));

        project.command("create api --group demo --version v1 --kind Web").run();
        project.command("create api --group demo --version v1 --kind Shop").run();

        assert_eq!(project.yaml("PROJECT")["resources"][1].as_object().unwrap().len(), keys);
        let watches = project.read("watches.yaml");
        assert!(watches.starts_with("# Ours.\n- group"), "{watches}");
        assert!(watches.ends_with(&format!("shop\n{marker}:scaffold:watch\n")), "{watches}");
        assert!(project.read("config/rbac/role.yaml").starts_with(role));
        let built = Cmd::new("kubectl").words("kustomize config/default").dir(&project.dir).run();
        assert!(built.contains("name: shops.demo.example.com"), "{built}");
        assert!(built.contains("- shops/finalizers"), "{built}");
    }
}
