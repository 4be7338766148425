//! Decides whether a workload's replica count is the manifest's to set, or an autoscaler's.

use serde_json::Value;

use super::MergeInput;
use crate::json;
use crate::manifest::Document;

/// Parts of the names that autoscalers have as field managers.
const AUTOSCALERS: [&str; 4] = ["kube-controller-manager", "keda", "autoscal", "hpa"];

/// Whether the live count stays. `old` and `new` are the workload in the earlier manifests and in the wanted one.
pub fn autoscaler_owns_replicas(input: &MergeInput, old: &[&Value], new: &Value, live: &Value) -> bool {
    let wanted = &new["spec"]["replicas"];
    let is_changed = old.iter().any(|old| old["spec"]["replicas"] != *wanted);
    // Zero is how a user stops a workload. It also switches a HorizontalPodAutoscaler off.
    if is_changed && *wanted == 0 {
        return false;
    }
    let managers = managers_of_replicas(live);
    let was_set_by_autoscaler = managers.iter().any(|manager| AUTOSCALERS.iter().any(|name| manager.contains(name)));
    let Some(autoscaler) = &input.autoscaler else {
        if live["spec"]["replicas"] == 0 && wanted.is_null() && !is_changed {
            return true;
        }
        // An autoscaler from outside the chart may have been deleted, so a count that the user has just changed is applied.
        return was_set_by_autoscaler && (wanted.is_null() || !(is_changed || input.was_autoscaled));
    };
    if live["spec"]["replicas"] == 0 {
        // The scale subresource leaves a zero out, so the server records no manager for it.
        return was_set_by_autoscaler || (scales_to_zero(autoscaler) && (managers.is_empty() || wanted.is_null()));
    }
    // Removing the field would scale to one replica until the new autoscaler acts.
    was_set_by_autoscaler || wanted.is_null()
}

fn managers_of_replicas(live: &Value) -> Vec<&str> {
    let entries = json::items(&live["metadata"]["managedFields"]).iter();
    let owners = entries.filter(|entry| entry["fieldsV1"]["f:spec"].get("f:replicas").is_some());
    owners.map(|entry| json::text(&entry["manager"])).collect()
}

/// Any other kind, such as KEDA's ScaledObject, is taken to be able to.
fn scales_to_zero(autoscaler: &Document) -> bool {
    autoscaler.kind != "HorizontalPodAutoscaler" || autoscaler.raw().at(&["spec", "minReplicas"]).parse() == Some(0)
}
