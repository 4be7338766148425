//! Fields that the cluster owns stay as they are in an upgrade, a rollback and a repair, with and without force.

use serde_json::{Value, json};

use crate::support::TestEnv;
use crate::support::templates::*;

const FORCE: [(&str, &str); 2] =
    [("helm.sdk.operatorframework.io/upgrade-force", "true"), ("helm.sdk.operatorframework.io/rollback-force", "true")];

/// A template of one object, whose label `message` makes every upgrade write to it.
fn labelled(api_version: &str, kind: &str, fields: &str) -> String {
    let metadata = "{name: '{{ .Release.Namespace }}', labels: {message: '{{ .Values.message }}'}}";
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n{fields}\n")
}

#[test]
fn a_rollback_leaves_a_claim_grown_and_bound() {
    let spec = "spec: {accessModes: [ReadWriteOnce], storageClassName: '{{ .Release.Namespace }}', \
        volumeName: '{{ .Values.volume }}', resources: {requests: {storage: {{ .Values.size }} }}}";
    for annotations in [&[][..], &FORCE] {
        let env = TestEnv::new(
            "claim",
            &[&labelled("v1", "PersistentVolumeClaim", spec), &hook_pod("h", "post-upgrade", "")],
        );
        let name = &env.name;
        env.apply(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
            "provisioner": "none.example.com", "allowVolumeExpansion": true,
        }));
        env.apply(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": name,
            "csi": {"driver": "none.example.com", "volumeHandle": name},
        }}));
        let _operator = env.start_operator();
        let claim = format!("pvc/{name}");
        env.apply_resource("x", json!({"message": "one", "size": "1Gi"}), annotations);
        env.wait_until(&claim, "is bound", |claim| claim["status"]["phase"] == "Bound");

        env.apply_resource("x", json!({"message": "two", "size": "2Gi", "volume": name}), annotations);
        env.set_pod_phase("hook=h", "Failed");
        env.wait_for_events("RolledBack");
        // The upgrade is soon tried again, so the claim's label may be that of either revision.
        let claim = env.get(&claim).unwrap();
        assert_eq!(claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"], "yes");
        assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "2Gi");
        assert_eq!(claim["spec"]["volumeName"], *name);
    }
}

#[test]
fn what_the_cluster_added_outlives_a_repair_and_a_forced_upgrade() {
    let pod = "{restartPolicy: Never, containers: [{name: c, image: i}], tolerations: [{key: mine, operator: Exists}]}";
    let webhooks = "webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, \
        clientConfig: {url: 'https://127.0.0.1:1', caBundle: Cg==}, \
        namespaceSelector: {matchExpressions: [{key: mine, operator: Exists}]}}]";
    let aks = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let injected = json!({"webhooks": [{
        "name": "a.example.com", "clientConfig": {"caBundle": "aW5qZWN0ZWQ="},
        "namespaceSelector": {"matchExpressions": [{"key": "mine", "operator": "Exists"}, aks]},
    }]});
    let pull_secrets = json!({"imagePullSecrets": [{"name": "mine"}, {"name": "app-dockercfg-x7k2p"}]});
    // Each case ends with the field to compare, and with what another controller writes after the install.
    let cases = [
        ("v1", "Service", "spec: {type: {{ .Values.type }}, ports: [{port: 80}]}".into(), "spec", json!({})),
        ("v1", "Pod", format!("spec: {pod}"), "spec", json!({})),
        ("batch/v1", "Job", format!("spec: {{suspend: true, template: {{spec: {pod}}}}}"), "spec", json!({})),
        ("v1", "ServiceAccount", "imagePullSecrets: [{name: mine}]".into(), "imagePullSecrets", pull_secrets),
        ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", webhooks.into(), "webhooks", injected),
    ];
    let templates = cases.each_ref().map(|(api_version, kind, fields, ..)| labelled(api_version, kind, fields));
    let env = TestEnv::new("added", &templates.each_ref().map(String::as_str));
    let _operator = env.start_operator();
    env.deploy(json!({"message": "one", "type": "NodePort"}));
    let object = |kind: &str| format!("{kind}/{}", env.name);
    let patch = |(_, kind, _, field, theirs): &(&str, &str, String, &str, Value)| {
        env.kubectl("patch -o json").args([&object(kind), "-p", &theirs.to_string()]).json()[*field].take()
    };
    let expected = cases.each_ref().map(patch);
    let assert_kept = |message: &str| {
        for ((_, kind, _, field, _), expected) in cases.iter().zip(&expected) {
            let live = env.get(&object(kind)).unwrap();
            assert_eq!(live["metadata"]["labels"]["message"], message, "{kind}");
            assert_eq!(live[*field], *expected, "{kind}");
        }
    };
    env.force_reconcile("x");
    assert_kept("one");
    env.apply_resource("x", json!({"message": "two", "type": "NodePort"}), &FORCE);
    env.wait_for_synced("x");
    assert_kept("two");

    // The node port is sent here too, and the server drops it with the type.
    env.apply_resource("x", json!({"message": "two", "type": "ClusterIP"}), &FORCE);
    env.wait_for_synced("x");
    assert_eq!(env.get(&object("Service")).unwrap()["spec"]["ports"][0]["nodePort"], Value::Null);
}

#[test]
fn zero_replicas_stay_when_an_autoscaler_sets_them_and_are_applied_when_the_user_does() {
    let scaler = "apiVersion: '{{ .Release.Namespace }}.example.com/v1'\nkind: ScaledObject\n\
        metadata: {name: x}\nspec: {scaleTargetRef: {name: x}}\n";
    let env = TestEnv::new("zero", &[&DEPLOYMENT.replace(" | default 1", ""), scaler]);
    env.install_crd("ScaledObject", "Namespaced");
    let _operator = env.start_operator();
    let scale_to = |replicas: u32| {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/x/scale?fieldManager=keda", env.name);
        let metadata = json!({"name": "x", "namespace": env.name});
        let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": {"replicas": replicas}});
        env.cluster.kubectl("replace -f - --raw").arg(path).stdin(scale.to_string()).run();
    };
    let replicas = || env.get("deployment/x").unwrap()["spec"]["replicas"].take();
    env.deploy(json!({"replicas": 1}));
    scale_to(0);
    env.force_reconcile("x");
    env.deploy(json!({"replicas": 1, "image": "two"}));
    assert_eq!(replicas(), 0);
    scale_to(2);
    env.deploy(json!({"replicas": 0, "image": "two"}));
    assert_eq!(replicas(), 0);
}
