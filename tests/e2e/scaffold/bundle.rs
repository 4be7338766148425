//! `make bundle`.

use serde_json::{Value, json};

use super::Project;
use crate::support::{Cluster, Cmd, eventually};

#[test]
fn the_bundle_holds_the_deployment_its_rights_and_the_kinds() {
    let project = Project::init("olm", "--group demo --version v1 --kind Web");
    project.write("bundle/manifests/stale.yaml", "");
    assert!(project.make("bundle IMG=example.com/olm:v1 VERSION=one").fails().contains("semantic version"));
    project.make("bundle IMG=example.com/olm:v1 VERSION=1.2.3 CHANNELS=fast,stable DEFAULT_CHANNEL=stable").run();

    let csv = project.yaml("bundle/manifests/olm.clusterserviceversion.yaml");
    assert_eq!((&csv["metadata"]["name"], &csv["spec"]["version"]), (&json!("olm.v1.2.3"), &json!("1.2.3")));
    assert_eq!(csv["spec"]["customresourcedefinitions"]["owned"][0]["name"], "webs.demo.olm.test");
    let examples: Value =
        serde_json::from_str(csv["metadata"]["annotations"]["alm-examples"].as_str().unwrap()).unwrap();
    assert_eq!(examples, json!([project.yaml("config/samples/demo_v1_web.yaml")]));

    let install = &csv["spec"]["install"]["spec"];
    let manager = &install["deployments"][0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(manager["image"], "example.com/olm:v1");
    assert!(manager["env"][0]["valueFrom"].to_string().contains("olm.targetNamespaces"));
    let granted = install["clusterPermissions"][0]["rules"].as_array().unwrap();
    assert!(
        project.yaml("config/rbac/role.yaml")["rules"].as_array().unwrap().iter().all(|rule| granted.contains(rule))
    );
    assert_eq!(install["permissions"][0]["serviceAccountName"], "olm-controller-manager");
    assert_eq!(install["permissions"][0]["rules"], project.yaml("config/rbac/leader_election_role.yaml")["rules"]);

    let files = project.files();
    let manifests: Vec<_> = files.keys().filter_map(|path| path.strip_prefix("bundle/manifests/")).collect();
    assert_eq!(
        manifests,
        [
            "olm-controller-manager-metrics-service_service.yaml",
            "olm-metrics-reader_clusterrole.yaml",
            "olm-web-admin-role_clusterrole.yaml",
            "olm-web-editor-role_clusterrole.yaml",
            "olm-web-viewer-role_clusterrole.yaml",
            "olm.clusterserviceversion.yaml",
            "webs.demo.olm.test_customresourcedefinition.yaml",
        ]
    );
    let annotations = &project.yaml("bundle/metadata/annotations.yaml")["annotations"];
    assert_eq!(annotations["operators.operatorframework.io.bundle.channel.default.v1"], "stable");
    for (key, value) in annotations.as_object().unwrap() {
        assert!(files["bundle.Dockerfile"].contains(&format!("LABEL {key}={value}\n")), "{key}");
    }
}

#[test]
fn the_authors_annotations_and_labels_stay_and_a_forgotten_flag_is_warned_of() {
    let project = Project::init("annotated", "--group demo --version v1 --kind Web");
    project.make("bundle IMG=example.com/annotated:v1 CHANNELS=alpha,stable").run();
    project.replace("bundle/metadata/annotations.yaml", "annotations:\n", "annotations:\n  example.com/cost: $5\n");
    project.write("bundle.Dockerfile", &(project.read("bundle.Dockerfile") + "LABEL tier=\\\n\"gold\"\n"));
    let manifests = Cmd::new("kubectl").words("kustomize config/manifests").dir(&project.dir).run();
    let bundle = |flags: &str| project.command("bundle --version 1.0.0").words(flags).stdin(&*manifests);

    let warned = bundle("").output().stderr;
    assert!(warned.contains("placeholder controller:latest") && warned.contains("alpha,stable"), "{warned}");
    assert!(!bundle("--image ann:hunter2@example.com/a").fails().contains("hunter2"));
    assert_eq!(bundle("--image example.com/annotated:v2").output().stderr, "");
    let csv = project.yaml("bundle/manifests/annotated.clusterserviceversion.yaml");
    assert_eq!(csv["spec"]["relatedImages"][0]["image"], "example.com/annotated:v2");
    assert_eq!(project.yaml("bundle/metadata/annotations.yaml")["annotations"]["example.com/cost"], "$5");
    for label in [r#"LABEL example.com/cost="\$5""#, r#"LABEL tier="gold""#] {
        assert_eq!(project.read("bundle.Dockerfile").matches(label).count(), 1, "{label}");
    }
}

#[test]
fn a_binding_that_stays_in_the_bundle_works_in_any_namespace() {
    let project = Project::init("anywhere", "--group demo --version v1 --kind Web");
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "view"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": "controller-manager", "namespace": "system"}],
    });
    project.write("config/rbac/view.yaml", &binding.to_string());
    project.replace("config/rbac/kustomization.yaml", "resources:\n", "resources:\n- view.yaml\n");
    project.make("bundle IMG=example.com/anywhere:v1").run();

    let namespace = Cluster::shared().namespace("anywhere");
    namespace.apply(project.read("bundle/manifests/anywhere-view_rolebinding.yaml"));
    let account = format!("--as=system:serviceaccount:{}:anywhere-controller-manager", namespace.name);
    eventually("the account may list Pods", || {
        namespace.kubectl("auth can-i list pods").arg(&account).output().code == Some(0)
    });
}
