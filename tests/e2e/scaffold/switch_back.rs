//! What a scaffolded project's waits see after a switch back to the Go operator.

use serde_json::{Value, json};

use super::Project;
use crate::support::templates::DEPLOYMENT;
use crate::support::{Cluster, Namespace};

/// Writes the status as the Go operator does: it replaces all of it, and keeps only the fields that it knows.
fn write_as_go_operator(namespace: &Namespace, resource: &str) {
    let mut object = namespace.get(resource).unwrap();
    let old = object["status"].take();
    let others = old["conditions"].as_array().into_iter().flatten();
    let mut conditions: Vec<Value> = others
        .filter(|it| it["type"] != "Initialized" && it["type"] != "Deployed")
        .map(|it| json!({"type": it["type"], "status": it["status"], "reason": it["reason"]}))
        .collect();
    conditions.extend(["Initialized", "Deployed"].map(|name| json!({"type": name, "status": "True"})));
    object["status"] = json!({"conditions": conditions, "deployedRelease": {"name": "x"}});
    namespace.kubectl("replace --subresource=status -f -").stdin(object.to_string()).run();
}

#[test]
fn waits_end_under_the_go_operator_and_not_before_any_operator_has_written() {
    let project = Project::empty("back");
    project.write_chart("app", &[("templates/all.yaml", DEPLOYMENT)]);
    project.command("init --domain back.test --helm-chart ../app").run();
    let cluster = Cluster::shared();
    cluster.install_crds(cluster.kubectl("kustomize config/crd").dir(&project.dir).run());
    let (kind, resource) = ("apps.charts.back.test", "apps.charts.back.test/x");
    let namespaces = [cluster.namespace("back"), cluster.namespace("back-too")];

    for namespace in &namespaces {
        namespace.apply(json!({"apiVersion": "charts.back.test/v1alpha1", "kind": "App", "metadata": {"name": "x"}}));
        // Another controller may write first, and the resource must still look unseen.
        namespace.patch_status(resource, json!({"other": 1}));
        assert_eq!(namespace.get(resource).unwrap()["status"], json!({"observedGeneration": -1, "other": 1}));

        // No Pod runs here, so this operator leaves `Reconciling` behind, which kstatus would wait on for ever.
        let operator = namespace.operator().dir(&project.dir).spawn();
        namespace.wait_for_condition(resource, "Synced", "True");
        drop(operator);
        write_as_go_operator(namespace, resource);
        namespace.wait_for_condition(resource, "Reconciling", "True");
        namespace.kubectl("wait --for=condition=Deployed --timeout=30s").arg(resource).run();
    }

    let step = project.follow("docs/operations.md", "After switching back to the Go operator");
    step.env("KINDS", kind).env("KUBECONFIG", cluster.kubeconfig()).run();
    for namespace in &namespaces {
        write_as_go_operator(namespace, resource);
        let conditions = ["Initialized", "Deployed"].map(|name| json!({"type": name, "status": "True"}));
        let expected = json!({"conditions": conditions, "deployedRelease": {"name": "x"}});
        assert_eq!(namespace.get(resource).unwrap()["status"], expected);
    }
}

#[test]
fn update_api_readies_an_older_project_and_leaves_a_changed_health_check_alone() {
    const CRD: &str = "config/crd/bases/demo.older.test_webs.yaml";
    const HEALTH: &str = "config/argocd/web_health.yaml";
    let project = Project::init("older", "--group demo --version v1 --kind Web");
    let (crd, health) = (project.yaml(CRD), project.read(HEALTH));

    project.replace(CRD, "format: int64\n", "format: int64\n                default: -1\n");
    let (start, end) =
        (health.find("    -- The Go operator").unwrap(), health.find("    if status.observedGeneration ~=").unwrap());
    let older_health = health.replace(&health[start..end], "");
    project.write(HEALTH, &older_health);
    project.command("check --strict").run();
    project.command("update api --kind Web").run();
    assert_eq!(project.yaml(CRD), crd);
    assert_eq!(project.read(HEALTH), health);

    let changed = older_health.replace("Waiting for", "Still waiting for");
    project.write(HEALTH, &changed);
    project.command("update api --kind Web").run();
    assert_eq!(project.read(HEALTH), changed);
}
