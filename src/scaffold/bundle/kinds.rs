//! The kinds that a bundle may hold. OLM fails the whole installation on any other.

use serde_json::Value;

use crate::scaffold::manifests::{describe, group, kind};

/// These pass operator-registry's validation, and OLM installs them. A PodMonitor only passes the validation.
const SUPPORTED: [(&str, &[&str]); 8] = [
    ("", &["ConfigMap", "Secret", "Service", "ServiceAccount"]),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("autoscaling.k8s.io", &["VerticalPodAutoscaler"]),
    ("console.openshift.io", &["ConsoleCLIDownload", "ConsoleLink", "ConsoleQuickStart", "ConsoleYAMLSample"]),
    ("monitoring.coreos.com", &["PrometheusRule", "ServiceMonitor"]),
    ("policy", &["PodDisruptionBudget"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
];

/// The operator-registry of operator-sdk v1.38 still refuses these.
const RECENT: [(&str, &[&str]); 2] =
    [("console.openshift.io", &["ConsolePlugin"]), ("networking.k8s.io", &["NetworkPolicy"])];

pub fn keep_supported(objects: &mut Vec<Value>, notes: &mut Vec<String>) {
    objects.retain(|object| {
        if is_among(&SUPPORTED, object) {
            return true;
        }
        if is_among(&RECENT, object) {
            notes.push(format!("Older versions of OLM refuse a bundle that holds {}.", describe(object)));
            return true;
        }
        notes.push(format!("The bundle leaves out {}, because OLM does not install that kind.", describe(object)));
        false
    });
}

fn is_among(table: &[(&str, &[&str])], object: &Value) -> bool {
    table.iter().any(|(known_group, kinds)| *known_group == group(object) && kinds.contains(&kind(object)))
}
