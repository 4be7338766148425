//! The fields that the cluster owns, or that move only one way. Writing a manifest's value back to one would be refused
//! by the server, or undone by a controller, so every write passes through this table.

mod rule;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::cluster::ApiResource;
use crate::json;
use rule::Field;
use rule::Rule::{self, *};

/// Each row has kinds as kubectl names them, a path, and a rule. A `*` stands for each item of a list, by its `name`.
#[rustfmt::skip]
const FIELDS: &[(&[&str], &str, Rule)] = &[
    (CLAIM, "metadata.annotations", Keys(&["pv.kubernetes.io/*", "volume.kubernetes.io/*", "volume.beta.kubernetes.io/*"])),
    (CLAIM, "spec.resources.requests.storage", Grows),
    (CLAIM, "spec.storageClassName", Defaulted),
    (CLAIM, "spec.volumeAttributesClassName", SetOnce),
    (CLAIM, "spec.volumeName", SetOnce),
    (VOLUME, "metadata.annotations", Keys(&["pv.kubernetes.io/*", "volume.kubernetes.io/*"])),
    (VOLUME, "spec.capacity.storage", Grows),
    (VOLUME, "spec.claimRef", FilledIn),
    (VOLUME, "spec.nodeAffinity", SetOnce),

    (SERVICE, "spec.clusterIP", SetOnce),
    (SERVICE, "spec.clusterIPs", FilledIn),
    (SERVICE, "spec.healthCheckNodePort", SetOnce),
    (SERVICE, "spec.ipFamilies", FilledIn),
    (SERVICE, "spec.ipFamilyPolicy", FilledIn),
    (SERVICE, "spec.loadBalancerClass", SetOnce),
    (&["Ingress.networking.k8s.io"], "spec.ingressClassName", FilledIn),
    (&["Route.route.openshift.io"], "spec.host", FilledIn),

    (WEBHOOKS, "webhooks.*.clientConfig", InjectedCaBundle),
    (WEBHOOKS, "webhooks.*.namespaceSelector.matchExpressions", Items(is_aks_exclusion)),
    (&["APIService.apiregistration.k8s.io"], "spec", InjectedCaBundle),
    (CRD, "spec.conversion.webhook.clientConfig", InjectedCaBundle),
    (CRD, "spec", StoredVersions),

    (&["ClusterRole.rbac.authorization.k8s.io"], "rules", If(is_aggregated, &Owned)),
    (&["Namespace"], "metadata.annotations", Keys(&["openshift.io/sa.scc.*"])),
    (ACCOUNT, "metadata.annotations", Keys(&["openshift.io/internal-registry-pull-secret-ref"])),
    (ACCOUNT, "imagePullSecrets", Items(is_generated_secret)),
    (ACCOUNT, "secrets", Items(is_generated_secret)),
    (&["Secret"], "data", If(is_token, &Keys(&["ca.crt", "namespace", "service-ca.crt", "token"]))),
    (&["Secret"], "metadata.annotations", If(is_token, &Keys(&["kubernetes.io/service-account.uid"]))),
    (&["ConfigMap"], "data", If(asks_openshift_for_ca, &Keys(&["ca-bundle.crt", "service-ca.crt"]))),
    (&["ConfigMap", "Secret"], "immutable", StaysTrue),

    (&["Deployment.apps"], "metadata.annotations", Keys(&["deployment.kubernetes.io/revision"])),
    (&["Job.batch"], "spec.selector", SetOnce),
    (&["Job.batch"], "spec.template.metadata.labels", Keys(&["batch.kubernetes.io/*", "controller-uid", "job-name"])),
    (WORKLOADS, "spec.template.spec", ServiceAccountAlias),
    (&["CronJob.batch"], "spec.jobTemplate.spec.template.spec", ServiceAccountAlias),
    (&["PodTemplate"], "template.spec", ServiceAccountAlias),

    // Admission and the scheduler complete a Pod, and its spec cannot change after that.
    (POD, "spec.activeDeadlineSeconds", SetOnce),
    (POD, "spec.containers.*.volumeMounts", Items(is_token_volume)),
    (POD, "spec.ephemeralContainers", Owned),
    (POD, "spec.imagePullSecrets", SetOnce),
    (POD, "spec.initContainers.*.volumeMounts", Items(is_token_volume)),
    (POD, "spec.nodeName", SetOnce),
    (POD, "spec.overhead", SetOnce),
    (POD, "spec.preemptionPolicy", SetOnce),
    (POD, "spec.priority", SetOnce),
    (POD, "spec.priorityClassName", SetOnce),
    (POD, "spec.schedulingGates", Shrinks),
    (POD, "spec.serviceAccount", SetOnce),
    (POD, "spec.serviceAccountName", SetOnce),
    (POD, "spec.tolerations", Items(|_| true)),
    (POD, "spec.volumes", Items(is_token_volume)),
];

/// Custom resources reuse these names. In any kind, a manifest that leaves one empty is asking to have it filled in.
pub(super) const FILLED_IN_ANYWHERE: [&str; 5] =
    ["caBundle", "clusterIP", "healthCheckNodePort", "nodePort", "volumeName"];

const ACCOUNT: &[&str] = &["ServiceAccount"];
const CLAIM: &[&str] = &["PersistentVolumeClaim"];
const CRD: &[&str] = &["CustomResourceDefinition.apiextensions.k8s.io"];
const POD: &[&str] = &["Pod"];
const SERVICE: &[&str] = &["Service"];
const VOLUME: &[&str] = &["PersistentVolume"];
const WEBHOOKS: &[&str] = &[
    "MutatingWebhookConfiguration.admissionregistration.k8s.io",
    "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
];
const WORKLOADS: &[&str] = &[
    "DaemonSet.apps",
    "Deployment.apps",
    "DeploymentConfig.apps.openshift.io",
    "Job.batch",
    "ReplicaSet.apps",
    "ReplicationController",
    "StatefulSet.apps",
];

/// Puts the cluster's fields back into `result`, which is about to be written over `live`. `new` is the manifest's object,
/// and `old` holds it in every earlier manifest.
pub fn keep_cluster_fields(old: &[&Value], new: &Value, live: &Value, result: &mut Value) {
    let kind = (json::text(&new["kind"]), ApiResource::group_of(json::text(&new["apiVersion"])));
    let is_this_kind = |name: &&str| name.split_once('.').unwrap_or((name, "")) == kind;
    let object = Field { old: old.to_vec(), new, live, new_object: new, live_object: live };
    for (_, path, rule) in FIELDS.iter().filter(|(kinds, ..)| kinds.iter().any(is_this_kind)) {
        apply_at(&path.split('.').collect::<Vec<_>>(), rule, &object, result);
    }
}

/// A null `result` stands for a missing field. Missing parents are made only if the rule has something to keep.
fn apply_at(path: &[&str], rule: &Rule, field: &Field, result: &mut Value) {
    match path {
        [] => rule.apply(field, result),
        ["*", rest @ ..] => {
            for item in result.as_array_mut().into_iter().flatten() {
                apply_at(rest, rule, &field.item(json::text(&item["name"])), item);
            }
        }
        [key, rest @ ..] => edit(result, key, |child| apply_at(rest, rule, &field.child(key), child)),
    }
}

/// Changes one field of `parent`. `change` sees a missing field as null, and removes the field by making it null.
fn edit(parent: &mut Value, key: &str, change: impl FnOnce(&mut Value)) {
    // A parent of the wrong type is left for the server to refuse.
    if !parent.is_object() && !parent.is_null() {
        return;
    }
    let was_null = parent.get(key) == Some(&Value::Null);
    let mut value = parent.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default();
    change(&mut value);
    if was_null || !value.is_null() {
        json::map_at(parent, &[]).insert(key.into(), value);
    }
}

fn is_aggregated(role: &Value) -> bool {
    role["aggregationRule"].is_object()
}

fn is_token(secret: &Value) -> bool {
    secret["type"] == "kubernetes.io/service-account-token"
}

fn asks_openshift_for_ca(config_map: &Value) -> bool {
    let metadata = &config_map["metadata"];
    metadata["annotations"]["service.beta.openshift.io/inject-cabundle"] == "true"
        || metadata["labels"]["config.openshift.io/inject-trusted-cabundle"] == "true"
}

/// AKS keeps every webhook away from its own namespaces.
fn is_aks_exclusion(expression: &Value) -> bool {
    matches!(json::text(&expression["key"]), "control-plane" | "kubernetes.azure.com/managedby")
        && matches!(json::text(&expression["operator"]), "NotIn" | "DoesNotExist")
}

/// OpenShift gives every account a pull secret, and Kubernetes before 1.24 gave it a token.
fn is_generated_secret(reference: &Value) -> bool {
    let name = json::text(&reference["name"]);
    name.rsplit_once('-').is_some_and(|(prefix, random)| {
        random.len() == 5 && (prefix.ends_with("-dockercfg") || prefix.ends_with("-token"))
    })
}

fn is_token_volume(volume: &Value) -> bool {
    json::text(&volume["name"]).starts_with("kube-api-access-")
}
