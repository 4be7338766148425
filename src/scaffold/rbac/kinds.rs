//! The kinds that Kubernetes itself serves, for templates that leave their API group to the cluster.

const BUILT_IN: &[(&str, &str)] = &[
    ("", "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate"),
    ("", "ReplicationController ResourceQuota Secret Service ServiceAccount"),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("batch", "CronJob Job"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "Ingress IngressClass NetworkPolicy"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodDisruptionBudget PodSecurityPolicy"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("resource.k8s.io", "DeviceClass ResourceClaim ResourceClaimTemplate"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "CSIDriver StorageClass VolumeAttributesClass"),
];

/// Kinds that charts let a value choose between, while the rest of the template stays the same.
const INTERCHANGEABLE: &[&[&str]] =
    &[&["DaemonSet", "Deployment", "StatefulSet"], &["ClusterRole", "Role"], &["ClusterRoleBinding", "RoleBinding"]];

pub fn built_in_group(kind: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(_, kinds)| kinds.split(' ').any(|known| known == kind)).map(|(group, _)| *group)
}

pub fn alternatives(kind: &str) -> &'static [&'static str] {
    INTERCHANGEABLE.iter().find(|family| family.contains(&kind)).copied().unwrap_or_default()
}

/// What a template most likely chooses between, if it names this group and leaves the kind to a value.
pub fn interchangeable_in(group: &str) -> impl Iterator<Item = &'static str> {
    INTERCHANGEABLE.iter().copied().flatten().copied().filter(move |kind| built_in_group(kind) == Some(group))
}

/// The resource of a kind whose CRD is not at hand. Authors of CRDs mostly keep to regular English.
pub fn regular_plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    match word.strip_suffix('y') {
        Some(root) if !root.ends_with(['a', 'e', 'o', 'u']) => format!("{root}ies"),
        _ if ends(&["ss", "us", "x", "ch", "sh"]) => word + "es",
        _ if ends(&["s"]) => word,
        _ => word + "s",
    }
}
