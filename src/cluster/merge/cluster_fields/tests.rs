use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::keep_cluster_fields;
use crate::cluster::Schema;
use crate::cluster::merge::merge;

const NONE: Value = Value::Null;

/// One field of objects of one kind.
struct At {
    /// What each object has besides the field.
    base: Value,
    /// A JSON pointer. Its parents are made where `base` lacks them.
    pointer: &'static str,
}

fn at(api_version: &str, kind: &str, pointer: &'static str) -> At {
    At { base: json!({"apiVersion": api_version, "kind": kind}), pointer }
}

impl At {
    fn with(mut self, key: &str, value: Value) -> Self {
        self.base[key] = value;
        self
    }

    fn object(&self, value: &Value) -> Value {
        let mut object = self.base.clone();
        let (parents, last) = self.pointer.rsplit_once('/').unwrap();
        let parent = parents.split('/').skip(1).fold(&mut object, |parent, step| match step.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[step],
        });
        let fields = crate::json::map_at(parent, &[]);
        if !value.is_null() {
            fields.insert(last.into(), value.clone());
        }
        object
    }

    /// Asserts that a merge and a replacement both write `expected`.
    #[track_caller]
    fn check(&self, old: impl Into<Value>, new: impl Into<Value>, live: impl Into<Value>, expected: impl Into<Value>) {
        let [old, new, live] = [old.into(), new.into(), live.into()].map(|value| self.object(&value));
        let expected = expected.into();
        let merged = merge(&[&old], &new, &live, &Schema::default());
        assert_eq!(merged.pointer(self.pointer).unwrap_or(&NONE), &expected, "merged");
        let mut replacement = new.clone();
        keep_cluster_fields(&[&old], &new, &live, &mut replacement);
        assert_eq!(replacement.pointer(self.pointer).unwrap_or(&NONE), &expected, "replaced");
    }

    /// Asserts that `live` stays when the manifest goes from `old` to `new`.
    #[track_caller]
    fn keeps(&self, old: impl Into<Value>, new: impl Into<Value>, live: impl Into<Value> + Clone) {
        self.check(old, new, live.clone(), live);
    }
}

fn certificate(name: &str) -> Value {
    BASE64_STANDARD.encode(format!("-----BEGIN CERTIFICATE-----\n{name}\n-----END CERTIFICATE-----\n")).into()
}

fn webhook(pointer: &'static str) -> At {
    at("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", pointer)
        .with("webhooks", json!([{"name": "a"}]))
}

#[test]
fn storage_only_grows() {
    let claim = at("v1", "PersistentVolumeClaim", "/spec/resources/requests/storage");
    for size in [claim, at("v1", "PersistentVolume", "/spec/capacity/storage")] {
        size.keeps("2Gi", "1Gi", "2Gi");
        size.keeps("900Mi", "900Mi", "1Gi");
        size.check("1Gi", "10Gi", "2Gi", "10Gi");
    }
    at("example.com/v1", "PersistentVolume", "/spec/capacity/storage").check("2Gi", "1Gi", "2Gi", "1Gi");
}

#[test]
fn an_expansion_that_has_not_happened_can_be_corrected() {
    let size = at("v1", "PersistentVolumeClaim", "/spec/resources/requests/storage")
        .with("status", json!({"capacity": {"storage": "1Gi"}}));
    size.check("1000Gi", "10Gi", "1000Gi", "10Gi");
    size.keeps("1000Gi", "1Gi", "1000Gi");
    size.keeps("2Gi", "10Gi", "1000Gi");
}

#[test]
fn a_field_that_cannot_change_is_never_removed() {
    let fields = [
        at("v1", "PersistentVolumeClaim", "/spec/volumeName"),
        at("v1", "PersistentVolumeClaim", "/spec/storageClassName"),
        at("v1", "PersistentVolumeClaim", "/spec/volumeAttributesClassName"),
        at("v1", "PersistentVolume", "/spec/nodeAffinity"),
        at("v1", "Service", "/spec/clusterIP"),
        at("v1", "Service", "/spec/loadBalancerClass"),
        at("v1", "Pod", "/spec/nodeName"),
        at("v1", "Pod", "/spec/serviceAccountName"),
    ];
    for field in fields {
        field.keeps(NONE, NONE, "assigned");
        field.keeps("assigned", NONE, "assigned");
        field.check("assigned", "other", "assigned", "other");
    }
    at("v1", "Pod", "/spec/nodeName").keeps("", "", "assigned");
    at("v1", "PersistentVolumeClaim", "/spec/storageClassName").check(NONE, "", "standard", "");
    at("batch/v1", "Job", "/spec/selector").keeps(NONE, NONE, json!({"matchLabels": {"controller-uid": "1"}}));
    at("v1", "Secret", "/immutable").keeps(true, false, true);
}

#[test]
fn what_the_cluster_filled_in_stays_and_what_the_chart_set_can_go() {
    let families = at("v1", "Service", "/spec/ipFamilies");
    families.keeps(["IPv4"], ["IPv4"], ["IPv4", "IPv6"]);
    families.check(["IPv4", "IPv6"], ["IPv4"], ["IPv4", "IPv6"], ["IPv4"]);

    let claim = at("v1", "PersistentVolume", "/spec/claimRef");
    let bound = json!({"name": "a", "uid": "1"});
    claim.keeps(json!({"name": "a"}), json!({"name": "a"}), bound.clone());
    claim.keeps(json!({"name": "a"}), NONE, bound);
    claim.check(json!({"name": "a"}), NONE, json!({"name": "a"}), NONE);
}

#[test]
fn an_injected_bundle_stays_and_the_charts_own_is_applied() {
    let [injected, first, second] = ["injected", "first", "second"].map(certificate);
    let bundles = [
        webhook("/webhooks/0/clientConfig/caBundle"),
        at("apiregistration.k8s.io/v1", "APIService", "/spec/caBundle"),
        at("apiextensions.k8s.io/v1", "CustomResourceDefinition", "/spec/conversion/webhook/clientConfig/caBundle"),
    ];
    for bundle in bundles {
        for placeholder in [json!("Cg=="), json!("${CA_BUNDLE}"), json!(""), NONE] {
            bundle.keeps(placeholder.clone(), placeholder, injected.clone());
        }
        bundle.keeps("Cg==", NONE, injected.clone());
        bundle.check(first.clone(), second.clone(), first.clone(), second.clone());
        bundle.check(first.clone(), first.clone(), second.clone(), first.clone());
        bundle.check(first.clone(), NONE, first.clone(), NONE);

        let bundle = bundle.with("metadata", json!({"annotations": {"cert-manager.io/inject-ca-from": "a/b"}}));
        bundle.keeps(first.clone(), first.clone(), injected.clone());

        // The revision that is rolled back had looked the injected bundle up.
        let managed = json!([{"manager": "injector", "fieldsV1": {"f:spec": {"f:caBundle": {}}}}]);
        bundle.with("metadata", json!({"managedFields": managed})).keeps(injected.clone(), "Cg==", injected.clone());
    }
}

#[test]
fn items_that_the_platform_adds_stay() {
    let named = ["mine", "other", "app-dockercfg-x7k2p"].map(|name| json!({"name": name}));
    let keyed = |added| ["mine", "other", added].map(|key| json!({"key": key, "operator": "NotIn"}));
    let lists = [
        (at("v1", "ServiceAccount", "/imagePullSecrets"), named.clone()),
        (at("v1", "ServiceAccount", "/secrets"), named),
        (webhook("/webhooks/0/namespaceSelector/matchExpressions"), keyed("kubernetes.azure.com/managedby")),
        (
            at("v1", "Pod", "/spec/volumes"),
            ["mine", "other", "kube-api-access-x7k2p"].map(|name| json!({"name": name})),
        ),
    ];
    for (list, [mine, other, added]) in lists {
        list.keeps(json!([mine]), json!([mine]), json!([added, mine]));
        list.check(json!([mine]), json!([other]), json!([mine, added]), json!([other, added]));
        list.check(json!([mine]), NONE, json!([mine, added]), json!([added]));
        list.check(json!([mine]), json!([mine]), json!([mine, other, added]), json!([mine, added]));
        list.check(json!([mine, added]), json!([mine]), json!([mine, added]), json!([mine]));
    }
    let [mine, other, added] = keyed("node.kubernetes.io/not-ready");
    at("v1", "Pod", "/spec/tolerations").keeps(json!([mine]), json!([mine]), json!([mine, other, added]));
}

#[test]
fn keys_that_a_controller_adds_stay() {
    let labels = json!({"app": "a", "batch.kubernetes.io/controller-uid": "1", "job-name": "a"});
    at("batch/v1", "Job", "/spec/template/metadata/labels").keeps(json!({"app": "a"}), json!({"app": "a"}), labels);
    let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
    at("v1", "PersistentVolumeClaim", "/metadata/annotations").keeps(NONE, NONE, bound);

    let token = at("v1", "Secret", "/data/token");
    token.check("", "", "dG9rZW4=", "");
    token.with("type", json!("kubernetes.io/service-account-token")).keeps("", "", "dG9rZW4=");
}

#[test]
fn only_an_aggregated_roles_rules_are_the_clusters() {
    let rules = at("rbac.authorization.k8s.io/v1", "ClusterRole", "/rules");
    let live = json!([{"verbs": ["get"]}]);
    rules.check(json!([]), json!([]), live.clone(), json!([]));
    let rules = rules.with("aggregationRule", json!({}));
    rules.keeps(json!([]), json!([]), live.clone());
    rules.keeps(json!([{"verbs": ["list"]}]), json!([{"verbs": ["list"]}]), live);
}

#[test]
fn a_lifted_scheduling_gate_is_not_put_back() {
    let gates = at("v1", "Pod", "/spec/schedulingGates");
    let both = json!([{"name": "a"}, {"name": "b"}]);
    gates.keeps(both.clone(), both.clone(), json!([{"name": "b"}]));
    gates.keeps(both.clone(), both, NONE);
}

#[test]
fn a_stored_version_stays_unless_its_conversion_would_be_lost() {
    let spec = at("apiextensions.k8s.io/v1", "CustomResourceDefinition", "/spec")
        .with("status", json!({"storedVersions": ["v1", "v2"]}));
    let version = |name, storage| json!({"name": name, "storage": storage});
    let first = json!({"versions": [version("v1", true)]});
    let mut second = json!({"versions": [version("v1", false), version("v2", true), version("v3", false)]});
    let expected = json!({"versions": [version("v1", true), version("v2", false)]});
    spec.check(second.clone(), first.clone(), second.clone(), expected);
    second["conversion"] = json!({"strategy": "Webhook"});
    spec.check(second.clone(), first.clone(), second, first);
}

#[test]
fn a_service_account_changes_under_both_its_names() {
    let both = |account: &str| json!({"serviceAccountName": account, "serviceAccount": account});
    let cron_job = at("batch/v1", "CronJob", "/spec/jobTemplate/spec/template/spec");
    for pod in [at("apps/v1", "Deployment", "/spec/template/spec"), cron_job] {
        for name in ["serviceAccountName", "serviceAccount"] {
            pod.keeps(json!({name: "a"}), json!({name: "a"}), both("a"));
            pod.check(json!({name: "a"}), json!({name: "b"}), both("a"), both("b"));
            pod.check(json!({name: "a"}), json!({name: ""}), both("a"), json!({}));
            pod.check(json!({name: "a"}), json!({}), both("a"), json!({}));
        }
    }
}
