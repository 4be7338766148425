//! The procedures of `docs/operations.md`, each run from the page's own commands.

use serde_json::{Value, json};

use super::{Project, SECOND_CLUSTER};
use crate::support::templates::{DEPLOYMENT, MESSAGE, SECRET, SERVICE};
use crate::support::{Cluster, Namespace, Process, eventually};

/// No backup holds this hook's object, so it shows whether a hook has run since.
const HOOK: &str = r#"apiVersion: v1
kind: ServiceAccount
metadata: {name: hook, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
"#;

#[test]
fn a_backup_is_restored_to_another_cluster_with_no_new_revision_hook_or_password() {
    let kiosk = Kiosk::new("backup");
    let old = Cluster::shared().namespace("backup");
    let _old_operator = kiosk.install_and_upgrade(&old);
    kiosk.follow("Back up", &old);

    let new = Namespace { cluster: &SECOND_CLUSTER, name: old.name.clone() };
    kiosk.follow("Restore", &new);
    let _new_operator = kiosk.start_operator(&new);
    kiosk.wait_until_it_owns_its_objects(&new);
    assert_eq!(history(&new), history(&old));
    assert_eq!(password(&new), password(&old));
    assert_eq!(new.get("serviceaccount/hook"), None);

    new.patch(&kiosk.resource, json!({"spec": {"message": "three"}}));
    new.wait_until("configmap/x", "follows its resource", |found| found["data"]["message"] == "three");
}

#[test]
fn the_operator_is_upgraded_rolled_back_and_removed_and_its_release_stays() {
    let kiosk = Kiosk::new("removal");
    let namespace = Cluster::shared().namespace("removal");
    let operator = kiosk.install_and_upgrade(&namespace);
    let state = || {
        let deployment = namespace.get("deployment/x").unwrap()["metadata"].take();
        json!([history(&namespace), password(&namespace), deployment["uid"]])
    };
    let before = state();

    let system = Namespace { cluster: namespace.cluster, name: "removal-system".into() };
    let images = |kind: &str| system.kubectl("get -o jsonpath={..image}").arg(kind).run();
    kiosk.make("deploy IMG=operator:old", &namespace);
    eventually("the old image has a ReplicaSet", || images("replicasets") == "operator:old");
    kiosk.follow("Upgrading the operator", &namespace);
    system.wait_until("deployment/removal-controller-manager", "has a second revision", |found| {
        found["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"
    });
    kiosk.follow("Rolling back", &namespace);
    assert_eq!(images("deployments"), "operator:old");

    kiosk.follow("Removing the operator and keeping the releases", &namespace);
    drop(operator);
    assert_eq!(namespace.get(&format!("crd/{}", kiosk.kind)), None);
    // The garbage collector can be slow, so the objects' existence alone would prove nothing.
    for object in ["configmap/x", "secret/x", "service/x", "deployment/x", "serviceaccount/hook"] {
        assert_eq!(namespace.get(object).unwrap()["metadata"]["ownerReferences"], Value::Null, "{object}");
    }
    assert_eq!(namespace.helm("get values x -o json").json()["message"], "two");
    namespace.helm("upgrade x ../kiosk --reuse-values --dry-run=server").dir(&kiosk.project.dir).run();
    assert_eq!(state(), before);

    kiosk.make("install", &namespace);
    let _operator = kiosk.start_operator(&namespace);
    kiosk.follow("Bringing it back", &namespace);
    kiosk.wait_until_it_owns_its_objects(&namespace);
    assert_eq!(state(), before);
}

/// A project whose chart draws a password, and does not look it up.
struct Kiosk {
    project: Project,
    name: &'static str,
    kind: String,
    resource: String,
}

impl Kiosk {
    fn new(name: &'static str) -> Self {
        let project = Project::empty(name);
        let templates = [MESSAGE, SECRET, SERVICE, DEPLOYMENT, HOOK].join("---\n");
        project.write_chart("kiosk", &[("templates/all.yaml", &templates)]);
        project.command(&format!("init --domain {name}.test --helm-chart ../kiosk")).run();
        let kind = format!("kiosks.charts.{name}.test");
        Self { project, name, resource: format!("{kind}/x"), kind }
    }

    fn make(&self, words: &str, namespace: &Namespace) {
        self.project.make(words).env("KUBECONFIG", namespace.cluster.kubeconfig()).run();
    }

    #[track_caller]
    fn follow(&self, heading: &str, namespace: &Namespace) {
        let shell = self.project.follow("docs/operations.md", heading);
        let shell = shell.env("PROJECT", self.name).env("KINDS", &self.kind).env("NAMESPACE", &namespace.name);
        shell.env("IMG", "operator:new").env("KUBECONFIG", namespace.cluster.kubeconfig()).run();
    }

    fn start_operator(&self, namespace: &Namespace) -> Process {
        namespace.operator().dir(&self.project.dir).spawn()
    }

    fn install_and_upgrade(&self, namespace: &Namespace) -> Process {
        self.make("install", namespace);
        let operator = self.start_operator(namespace);
        for (revision, message) in [(1, "one"), (2, "two")] {
            namespace.apply(json!({
                "apiVersion": format!("charts.{}.test/v1alpha1", self.name), "kind": "Kiosk",
                "metadata": {"name": "x"}, "spec": {"message": message},
            }));
            namespace.wait_until(&self.resource, "is deployed", |found| {
                found["status"]["deployedRelease"]["revision"] == revision
            });
        }
        operator
    }

    #[track_caller]
    fn wait_until_it_owns_its_objects(&self, namespace: &Namespace) {
        namespace.wait_for_condition(&self.resource, "Synced", "True");
        let uid = namespace.get(&self.resource).unwrap()["metadata"]["uid"].take();
        for object in ["configmap/x", "secret/x", "service/x", "deployment/x"] {
            namespace.wait_until(object, "is owned", |found| found["metadata"]["ownerReferences"][0]["uid"] == uid);
        }
    }
}

/// The revisions, with their times and states.
fn history(namespace: &Namespace) -> Value {
    namespace.helm("history x -o json").json()
}

fn password(namespace: &Namespace) -> String {
    namespace.get("secret/x").unwrap()["data"]["password"].as_str().unwrap().to_owned()
}
