//! `make helm-chart`: what the chart holds, as Helm 3 and Helm 4 render it.

use helm_chart::yaml;
use serde_json::{Value, json};

use super::Project;
use crate::support::Cmd;

const HELMS: [&str; 2] = ["helm", "helm4"];

fn helm(project: &Project, program: &str, words: &str) -> Cmd {
    project.inside(Cmd::new(program)).words(words)
}

fn render(project: &Project, program: &str, flags: &str) -> Vec<Value> {
    yaml::documents(&helm(project, program, "template operator dist/chart").words(flags).run()).unwrap()
}

#[track_caller]
fn only(objects: &[Value], kind: &str) -> Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "{kind}");
    found[0].clone()
}

fn sorted(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|object| format!("{}{}", object["kind"], object["metadata"]["name"]));
    objects
}

#[test]
fn by_default_the_chart_renders_what_kustomize_does() {
    let project = Project::empty("same");
    project
        .write_chart("app", &[("values.yaml", "# As in {{ .Release.Name }}, or {{{ x }}}.\ngreeting: '{{ hi }}'\n")]);
    project.command("init --helm-chart ../app").run();
    project.replace("config/default/kustomization.yaml", "#- ../", "- ../");
    let account = "      serviceAccountName: controller-manager\n";
    let scheduling = "      nodeSelector: {disk: 'yes'}\n      tolerations: [{operator: Exists}]\n";
    project.replace("config/manager/manager.yaml", account, &format!("{account}{scheduling}"));
    project.replace(
        "config/manager/manager.yaml",
        "      containers:\n",
        "      containers:\n      - {name: a, image: a, args: []}\n",
    );
    project.replace("config/default/manager_metrics_patch.yaml", "containers/0", "containers/1");
    let variables = "value: a,b\n        - {name: Z, value: '{{ z }}'}\n        - {name: A, value: $(Z)}";
    project.replace("config/manager/manager.yaml", "value: \"\"", variables);
    let image = format!("localhost:5000/same:v1@sha256:{}", "0".repeat(64));
    project.make(&format!("build-installer helm-chart IMG={image}")).run();

    let installer = project.read("dist/install.yaml");
    assert!(installer.contains("{{{ x }}}") && installer.contains("{{ $labels.kind }}"));
    // Unquoted, this namespace would be a number.
    let installer =
        installer.replace("namespace: same-system", "namespace: '123'").replace("by: kustomize", "by: Helm");
    let mut expected = yaml::documents(&installer).unwrap();
    expected.retain(|object| object["kind"] != "Namespace");
    for object in &mut expected {
        if object["kind"] == "CustomResourceDefinition" {
            object["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
        }
        if object["kind"] == "Deployment" {
            let mut containers = object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().iter_mut();
            // WATCH_NAMESPACE comes from the values, and so after the other variables.
            containers.find(|it| it["name"] == "manager").unwrap()["env"].as_array_mut().unwrap().rotate_left(1);
        }
    }
    let by_name = |mut objects: Vec<Value>| {
        // The patch that sets the image for dist/install.yaml moves the manager to the front.
        for list in objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/template/spec/containers")) {
            list.as_array_mut().unwrap().sort_by_key(|container| container["name"].to_string());
        }
        sorted(objects)
    };
    for program in HELMS {
        helm(&project, program, "lint --strict dist/chart").run();
        assert_eq!(by_name(render(&project, program, "-n 123")), by_name(expected.clone()), "{program}");
        let without = render(&project, program, "--set crds.install=false,prometheus.enabled=false");
        assert_eq!(without.len(), expected.len() - 3, "{program}");
    }
}

#[test]
fn values_reach_the_pod_and_mistyped_ones_are_refused() {
    let project = Project::init("valued", "--group demo --version v1 --kind Web");
    let variables = "valueFrom: {fieldRef: {fieldPath: metadata.namespace}}\n        - {name: A, value: a}";
    project.replace("config/manager/manager.yaml", "value: \"\"", variables);
    project.make("helm-chart IMG=example.com/valued:v1").run();
    let scheduling = json!({
        "imagePullSecrets": [{"name": "login"}],
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "a", "effect": "NoSchedule"}],
        "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "priorityClassName": "1",
    });
    let values = json!({
        "image": {"repository": "mirror.example.com:5000/valued", "tag": "1.10", "pullPolicy": "Always"},
        "replicaCount": 0,
        "resources": {"limits": {"cpu": null, "memory": "1Gi"}},
        "watchNamespaces": ["a", "b"],
        "env": [{"name": "B", "value": "{{ .Release.Name }}\n: x"}, {"name": "A", "value": "1"}],
        "extraArgs": ["--zap-devel"],
        "podLabels": {"team": "shop", "control-plane": "other"},
        "podAnnotations": {"scrape": "true"},
    });
    project.write("../scheduling.json", &scheduling.to_string());
    project.write("../values.json", &values.to_string());

    for program in HELMS {
        let manager = |deployment: &Value| deployment["spec"]["template"]["spec"]["containers"][0].clone();
        let untouched = only(&render(&project, program, ""), "Deployment");
        assert_eq!(manager(&untouched)["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "metadata.namespace");

        let deployment = only(&render(&project, program, "-f ../values.json -f ../scheduling.json"), "Deployment");
        assert_eq!(deployment["spec"]["replicas"], 0);
        let pod = &deployment["spec"]["template"];
        for (key, value) in scheduling.as_object().unwrap() {
            assert_eq!(pod["spec"][key], *value, "{key}");
        }
        assert_eq!(pod["metadata"]["labels"]["team"], "shop");
        assert_eq!(pod["metadata"]["labels"]["control-plane"], "controller-manager");
        assert_eq!(pod["metadata"]["annotations"]["scrape"], "true");
        let manager = manager(&deployment);
        assert_eq!(manager["image"], "mirror.example.com:5000/valued:1.10");
        assert_eq!(manager["imagePullPolicy"], "Always");
        assert_eq!(manager["resources"]["limits"], json!({"memory": "1Gi"}));
        assert_eq!(manager["args"].as_array().unwrap().last().unwrap(), "--zap-devel");
        let watched = json!({"name": "WATCH_NAMESPACE", "value": "a,b"});
        assert_eq!(manager["env"], json!([watched, values["env"][1], values["env"][0]]));

        for (setting, named) in [
            ("replicas=2", "replicas"),
            ("replicaCount=two", "replicaCount"),
            ("image.tags=v2", "tags"),
            ("image.repository=example.com/valued:v2", "repository"),
            ("resources.limit.cpu=1", "limit"),
            ("resources.limits.memory=512MB", "memory"),
            ("watchNamespaces=a", "watchNamespaces"),
            ("env.A=b", "env"),
            ("tolerations[0].efect=NoSchedule", "efect"),
        ] {
            let refusal = helm(&project, program, "template operator dist/chart --set").arg(setting).fails();
            assert!(refusal.contains("schema") && refusal.contains(named), "{setting}: {refusal}");
        }
    }

    project.replace("config/manager/manager.yaml", "        - --leader-elect\n", "");
    project.make("helm-chart IMG=example.com/valued:v1").run();
    assert!(project.helm("template operator dist/chart --set replicaCount=2").fails().contains("replicaCount"));
}

#[test]
fn the_chart_can_be_a_dependency_of_another() {
    let project = Project::init("inner", "--group demo --version v1 --kind Web");
    project.make("helm-chart IMG=example.com/inner:v1").run();
    let dependency = "{name: inner, version: 0.0.1, alias: op, condition: op.enabled}";
    let metadata = format!("{{apiVersion: v2, name: outer, version: 1.0.0, dependencies: [{dependency}]}}");
    let values = "{global: {team: shop}, op: {enabled: true, replicaCount: 2}}";
    project.write_chart("outer", &[("Chart.yaml", &metadata), ("values.yaml", values)]);
    project.helm("package dist/chart --destination ../outer/charts").run();
    let objects = yaml::documents(&project.helm("template platform ../outer").run()).unwrap();
    assert_eq!(only(&objects, "Deployment")["spec"]["replicas"], 2);
}

#[test]
fn only_the_charts_own_folder_is_replaced() {
    let project = Project::init("own", "--group demo --version v1 --kind Web");
    let write = || project.make("helm-chart IMG=example.com/own:v1 VERSION=1.2.3");
    let assert_refused = |why: &str| {
        let before = project.files();
        let refusal = write().fails();
        assert!(refusal.contains(why), "{refusal}");
        assert!(project.files() == before, "{why}: files have changed");
    };
    project.write("dist/chart/Chart.yaml", "name: mine\n");
    assert_refused("did not write");
    std::fs::remove_dir_all(project.dir.join("dist/chart")).unwrap();

    project.write("config/chart/Chart.yaml", "name: renamed\nhome: https://example.com\n");
    project.write("config/chart/README.md", "# Ours\n");
    write().run();
    let metadata = project.yaml("dist/chart/Chart.yaml");
    assert_eq!(
        [&metadata["name"], &metadata["home"], &metadata["version"]],
        ["renamed", "https://example.com", "1.2.3"]
    );
    assert_eq!(project.read("dist/chart/README.md"), "# Ours\n");

    let mut expected = project.files();
    expected.remove("dist/chart/templates/own-web-viewer-role_clusterrole.yaml").unwrap();
    project.replace("config/rbac/kustomization.yaml", "- web_viewer_role.yaml\n", "");
    write().run();
    assert!(project.files().keys().eq(expected.keys()));

    project.write("config/chart/templates/broken.yaml", "{{ if }}");
    assert_refused("broken.yaml");
    project.write("config/chart/values.yaml", "");
    assert_refused("values.yaml would replace a generated file");
    project.replace("config/default/kustomization.yaml", "- ../crd\n", "- ../crd\n- ../samples\n");
    assert_refused("in one release with its CRD");
    assert!(project.make("helm-chart IMG=example.com/own VERSION=v1").fails().contains("semantic version"));
    project.assert_refuses("chart --version 1.0.0", "no Deployment");
}
