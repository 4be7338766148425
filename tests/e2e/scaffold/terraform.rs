//! The recipe of `docs/gitops.md`, with the real OpenTofu and its Kubernetes provider.

use std::{env, fs};

use serde_json::{Value, json};

use super::Project;
use super::guides::blocks;
use crate::support::templates::SERVICE;
use crate::support::{Cluster, repository};

const PROVIDER: &str = "terraform-provider-kubernetes";
/// values.yaml does not have this key, as charts often leave out a password.
const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {a: '{{ .Values.adminPassword }}'}\n";

/// Writes the recipe, and a configuration that makes OpenTofu take the provider from `PATH` and download nothing.
fn write_recipe(project: &Project, update_timeout: &str) {
    let page = fs::read_to_string(repository("docs/gitops.md")).unwrap();
    let recipe = blocks(&page, "hcl")[0].replace(r#"update = "10m""#, &format!("update = {update_timeout:?}"));
    project.write("../tofu/main.tf", &recipe);
    let path = env::var_os("PATH").unwrap();
    let folder =
        env::split_paths(&path).find(|folder| folder.join(PROVIDER).exists()).expect("`make test` provides it");
    project.write(
        "../tofu/tofurc",
        &format!("provider_installation {{\n dev_overrides {{ \"hashicorp/kubernetes\" = {folder:?} }}\n}}\n"),
    );
}

#[test]
fn an_apply_ends_with_the_result_of_its_own_spec() {
    let project = Project::init("terraform", "");
    let files =
        [("values.yaml", "type: ClusterIP\n"), ("templates/service.yaml", SERVICE), ("templates/secret.yaml", SECRET)];
    project.write_chart("web", &files);
    project.command("create api --helm-chart ../web").run();
    let output = "  outputs: {port: {kind: Service, expression: 'spec.ports[0].port'}}\n# +kubebuilder";
    project.replace("watches.yaml", "# +kubebuilder", output);
    let cluster = Cluster::shared();
    cluster.install_crds(project.read("config/crd/bases/charts.terraform.test_webs.yaml"));
    let namespace = cluster.namespace("terraform");
    let _operator = namespace.operator().dir(&project.dir).spawn();

    let folder = project.dir.join("../tofu");
    let tofu = |words: &str| {
        let command = cluster.command("tofu").words(words).arg("-no-color").dir(&folder);
        command.env("KUBE_CONFIG_PATH", cluster.kubeconfig()).env("TF_CLI_CONFIG_FILE", folder.join("tofurc"))
    };
    let apply = |port: u32, timeout: &str| {
        let metadata = json!({"name": "web", "namespace": namespace.name});
        let spec = json!({"adminPassword": "hunter22", "ports": [{"port": port}]});
        let resource =
            json!({"apiVersion": "charts.terraform.test/v1alpha1", "kind": "Web", "metadata": metadata, "spec": spec});
        project.write("../tofu/web.yaml", &resource.to_string());
        write_recipe(&project, timeout);
        tofu("apply -auto-approve")
    };
    let outputs = || -> Value { tofu("output -json").json()["web"]["value"].take() };

    apply(80, "10m").run();
    assert_eq!(outputs(), json!({"port": 80}));
    apply(81, "10m").run();
    assert_eq!(outputs(), json!({"port": 81}));
    tofu("plan -detailed-exitcode").run();

    // The API server refuses this port. The release stays healthy on its earlier revision.
    let failure = apply(100_000, "8s").fails();
    assert!(failure.contains("timed out"), "{failure}");
    namespace.wait_for_condition("webs.charts.terraform.test/web", "ReleaseFailed", "True");
    apply(82, "10m").run();
    assert_eq!(outputs(), json!({"port": 82}));

    tofu("destroy -auto-approve").run();
    assert!(namespace.get("service/web").is_none() && namespace.get("webs.charts.terraform.test/web").is_none());
}
