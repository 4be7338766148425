//! The chart of `make helm-chart` in a cluster, with the operator running as its Deployment says.

use serde_json::{Value, json};

use super::Project;
use crate::support::web_server::WebServer;
use crate::support::{Cluster, Cmd, Namespace, Process, helm_operator, packages};

fn helm(program: &str, project: &Project, system: &Namespace, words: &str) -> Cmd {
    project.inside(system.cluster.command(program)).words(words).args(["-n", &system.name])
}

/// What a kubelet would do with the manager's container, in `folder` and with no port open.
fn run_manager(project: &Project, system: &Namespace, deployment: &Value, folder: &str) -> Process {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let pod = &deployment["spec"]["template"]["spec"];
    let kubeconfig = system.cluster.service_account_kubeconfig(&system.name, &text(&pod["serviceAccountName"]));
    let mut manager = project.inside(helm_operator()).dir(project.dir.join(folder)).env("KUBECONFIG", kubeconfig);
    for variable in pod["containers"][0]["env"].as_array().into_iter().flatten() {
        manager = manager.env(&text(&variable["name"]), text(&variable["value"]));
    }
    let arguments = pod["containers"][0]["args"].as_array().unwrap().iter().map(text);
    let local = format!("--leader-election-namespace={} --metrics-bind-address=0", system.name);
    manager.arg("run").args(arguments).words(&local).arg("--health-probe-bind-address=0").spawn()
}

fn install_upgrade_and_uninstall(program: &str) {
    let name = format!("with-{program}");
    let project = Project::init(&name, "--group demo --version v1 --kind Web");
    project.make("helm-chart IMG=example.com/web:v1").run();
    let (system, tenant) = (Cluster::shared().namespace("operators"), Cluster::shared().namespace("tenant"));
    let install = format!("install operator dist/chart --set watchNamespaces={{{}}}", tenant.name);
    helm(program, &project, &system, &install).run();

    let deployment = format!("deployment/{name}-controller-manager");
    let (crd, sample) = (format!("crd/webs.demo.{name}.test"), format!("webs.demo.{name}.test/web-sample"));
    system.wait_for_condition(&crd, "Established", "True");
    let manager = run_manager(&project, &system, &system.get(&deployment).unwrap(), ".");
    tenant.apply(project.read("config/samples/demo_v1_web.yaml"));
    tenant.wait_for_condition(&sample, "Deployed", "True");
    assert!(system.get(&format!("lease/{name}")).is_some());

    let values = project.read("helm-charts/web/values.yaml");
    project.write("helm-charts/web/values.yaml", &format!("{values}\n# Says {{{{ hello }}}}.\ngreeting: hello\n"));
    project.command("update api --kind Web").run();
    project.make("helm-chart IMG=example.com/web:v2 VERSION=0.0.2").run();
    helm(program, &project, &system, "upgrade operator dist/chart").run();
    let schema = system.get(&crd).unwrap()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    let description = &schema["properties"]["spec"]["properties"]["greeting"]["description"];
    assert!(description.to_string().contains("Says {{ hello }}."), "{description}");
    let upgraded = system.get(&deployment).unwrap();
    assert_eq!(upgraded["spec"]["template"]["spec"]["containers"][0]["image"], "example.com/web:v2");
    tenant.patch(&sample, json!({"spec": {"ingress": {"enabled": true}}}));
    tenant.wait_until_exists("ingress/web-sample");
    assert!(!manager.log().to_lowercase().contains("forbidden"), "{}", manager.log());
    drop(manager);

    helm(program, &project, &system, "uninstall operator").run();
    assert!(system.get(&deployment).is_none());
    for object in [&crd, &sample, "deployment/web-sample"] {
        assert!(tenant.get(object).unwrap()["metadata"]["deletionTimestamp"].is_null(), "{object}");
    }

    // In another namespace, Helm has to be told to take the CRD over. The operator then finds its release.
    let system = Cluster::shared().namespace("operators");
    helm(program, &project, &system, &install).arg("--take-ownership").run();
    let _manager = run_manager(&project, &system, &system.get(&deployment).unwrap(), ".");
    tenant.kubectl("delete --wait=false").arg(&sample).run();
    tenant.wait_until_gone(&sample);
    assert_eq!(tenant.helm("list --all --short").run(), "");
}

#[test]
fn helm_3_installs_upgrades_and_uninstalls_the_operator() {
    install_upgrade_and_uninstall("helm");
}

#[test]
fn helm_4_installs_upgrades_and_uninstalls_the_operator() {
    install_upgrade_and_uninstall("helm4");
}

#[test]
fn with_remote_charts_the_config_map_is_all_that_the_operator_needs() {
    let project = Project::empty("stock");
    let repository = project.dir.join("../repository");
    packages::publish(&repository, "1.0.0", &[packages::VERSIONED]);
    let server = WebServer::start(&repository);
    project
        .command(&format!("init --domain stock.test --remote --helm-chart app --helm-chart-repo {}", server.url))
        .run();
    let api = "  api: {schema: ./api/app.yaml, mappings: {message: \"spec.word + '{{ x }}'\"}}\n";
    project.replace("watches.yaml", "  kind: App\n", &format!("  kind: App\n{api}"));
    project.write("api/app.yaml", "properties: {word: {type: string, default: -one}}\n");
    project.command("update api --kind App --force").run();

    let (system, tenant) = (Cluster::shared().namespace("operators"), Cluster::shared().namespace("tenant"));
    let deploy = || {
        project.make("helm-chart IMG=example.com/helm-operator:v1").run();
        helm("helm", &project, &system, "upgrade --install operator dist/chart").run();
        system.get("deployment/stock-controller-manager").unwrap()
    };
    let deployment = deploy();
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["workingDir"], pod["containers"][0]["volumeMounts"][0]["mountPath"]);
    let volume = &pod["volumes"][0]["configMap"];
    let config_map = system.get(&format!("configmap/{}", volume["name"].as_str().unwrap())).unwrap();
    for item in volume["items"].as_array().unwrap() {
        let (path, content) = (item["path"].as_str().unwrap(), &config_map["data"][item["key"].as_str().unwrap()]);
        assert_eq!(*content, project.read(path));
        project.write(&format!("../volume/{path}"), content.as_str().unwrap());
    }

    system.wait_for_condition("crd/apps.charts.stock.test", "Established", "True");
    let _manager = run_manager(&project, &system, &deployment, "../volume");
    tenant.apply(project.read("config/samples/charts_v1alpha1_app.yaml"));
    assert_eq!(tenant.wait_until_exists("configmap/app-sample")["data"]["message"], "1.0.0-one{{ x }}");

    let mut template = deployment["spec"]["template"].clone();
    assert_eq!(deploy()["spec"]["template"], template, "the Pod was replaced for nothing");
    for (file, old, new) in [("watches.yaml", "{{ x }}", "{{ y }}"), ("api/app.yaml", "-one", "-two")] {
        project.replace(file, old, new);
        let before = std::mem::replace(&mut template, deploy()["spec"]["template"].take());
        assert_ne!(template, before, "the Pod was not replaced for {file}");
    }
}
