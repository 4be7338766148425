//! The order in which Helm creates and deletes kinds.

use crate::HelmVersion;
use crate::version::WebhookOrder;

/// The rank of a kind when Helm 3 installs. Kinds that Helm doesn't know share the last rank; it orders those by name.
pub fn install_order(kind: &str) -> usize {
    HelmVersion::V3.install_order(kind)
}

/// The rank of a kind when Helm 3 uninstalls. Unknown kinds come last here too.
pub fn uninstall_order(kind: &str) -> usize {
    HelmVersion::V3.uninstall_order(kind)
}

impl HelmVersion {
    pub(crate) fn install_order(self, kind: &str) -> usize {
        rank(INSTALL_ORDER.iter().chain(self.known_webhooks()), kind)
    }

    /// As [`uninstall_order`], in this version of Helm.
    pub fn uninstall_order(self, kind: &str) -> usize {
        rank(self.known_webhooks().iter().rev().chain(UNINSTALL_ORDER), kind)
    }

    fn known_webhooks(self) -> &'static [&'static str] {
        match self.behaviour().webhook_order {
            WebhookOrder::AmongUnknownKinds => &[],
            WebhookOrder::AfterApiService => &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
        }
    }
}

fn rank(order: impl Iterator<Item = &'static &'static str>, kind: &str) -> usize {
    order.take_while(|known| **known != kind).count()
}

const INSTALL_ORDER: &[&str] = &[
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "SecretList",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleList",
    "ClusterRoleBinding",
    "ClusterRoleBindingList",
    "Role",
    "RoleList",
    "RoleBinding",
    "RoleBindingList",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
];

const UNINSTALL_ORDER: &[&str] = &[
    "APIService",
    "Ingress",
    "IngressClass",
    "Service",
    "CronJob",
    "Job",
    "StatefulSet",
    "HorizontalPodAutoscaler",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "Pod",
    "DaemonSet",
    "RoleBindingList",
    "RoleBinding",
    "RoleList",
    "Role",
    "ClusterRoleBindingList",
    "ClusterRoleBinding",
    "ClusterRoleList",
    "ClusterRole",
    "CustomResourceDefinition",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "ConfigMap",
    "SecretList",
    "Secret",
    "ServiceAccount",
    "PodDisruptionBudget",
    "PodSecurityPolicy",
    "LimitRange",
    "ResourceQuota",
    "NetworkPolicy",
    "Namespace",
    "PriorityClass",
];
