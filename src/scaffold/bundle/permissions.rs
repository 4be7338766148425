//! Turns roles and bindings into a ClusterServiceVersion's permissions.
//!
//! A binding has to name the namespace of a service account, and only OLM knows that. So OLM creates the operator's
//! accounts, and binds each to a copy of its rules. What cannot be said in that way stays in the bundle as objects.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::json::{items, text};
use crate::scaffold::manifests::{describe, kind, name, namespace, pod};

pub struct Permissions {
    pub cluster: Vec<Value>,
    pub namespaced: Vec<Value>,
}

/// The rules of each service account, by its name.
type Granted = BTreeMap<String, Vec<Value>>;

/// The service accounts that come with the operator.
struct Accounts<'a> {
    names: BTreeSet<String>,
    namespace: &'a str,
}

/// Removes from `objects` what the returned permissions replace.
pub fn take(objects: &mut Vec<Value>, deployments: &[Value], namespace: &str, notes: &mut Vec<String>) -> Permissions {
    let of_pods: Vec<_> =
        deployments.iter().map(|it| pod(it)["serviceAccountName"].as_str().unwrap_or("default")).collect();
    let shipped: Vec<_> =
        objects.iter().filter(|it| kind(it) == "ServiceAccount").map(|it| name(it).to_owned()).collect();
    let names = of_pods.iter().map(ToString::to_string).chain(shipped.clone()).collect();
    let accounts = Accounts { names, namespace };

    let roles: Vec<_> = objects.iter().filter(|object| has_own_rules(object)).cloned().collect();
    let bound_before: Vec<_> = roles.iter().filter(|role| is_bound(role, objects)).collect();
    let cluster = take_bindings("ClusterRoleBinding", objects, &roles, &accounts);
    let mut namespaced = take_bindings("RoleBinding", objects, &roles, &accounts);
    let replaced: Vec<_> =
        bound_before.into_iter().filter(|role| !is_bound(role, objects) && !is_aggregated(role, objects)).collect();
    objects.retain(|object| !replaced.contains(&object));
    for binding in objects.iter_mut().filter(|object| is_binding(object)) {
        notes.extend(leave_namespace_to_olm(binding, namespace));
    }

    // A bundle may not hold the account of a Deployment, and OLM creates only the accounts that have an entry.
    for account in shipped.into_iter().filter(|it| of_pods.contains(&it.as_str()) && !cluster.contains_key(it)) {
        namespaced.entry(account).or_default();
    }
    let is_replaced = |object: &mut Value| {
        kind(object) == "ServiceAccount" && [&cluster, &namespaced].iter().any(|it| it.contains_key(name(object)))
    };
    notes.extend(objects.extract_if(.., is_replaced).filter_map(|account| lost_fields(&account)));
    Permissions { cluster: entries(cluster), namespaced: entries(namespaced) }
}

impl Accounts<'_> {
    fn includes(&self, subject: &Value) -> bool {
        let namespace = text(&subject["namespace"]);
        let is_here = namespace.is_empty() || self.namespace.is_empty() || namespace == self.namespace;
        subject["kind"] == "ServiceAccount" && is_here && self.names.contains(text(&subject["name"]))
    }
}

/// Takes `accounts` out of the bindings of one kind that refer to `roles`. A binding stays if it has other subjects.
fn take_bindings(binding_kind: &str, objects: &mut Vec<Value>, roles: &[Value], accounts: &Accounts) -> Granted {
    let mut granted = Granted::new();
    objects.retain_mut(|binding| {
        let role = roles.iter().find(|role| kind(binding) == binding_kind && refers_to(binding, role));
        let Some(role) = role else { return true };
        let (ours, others): (Vec<_>, Vec<_>) =
            items(&binding["subjects"]).iter().cloned().partition(|subject| accounts.includes(subject));
        for subject in &ours {
            granted.entry(text(&subject["name"]).to_owned()).or_default().extend_from_slice(items(&role["rules"]));
        }
        let stays = ours.is_empty() || !others.is_empty();
        binding["subjects"] = others.into();
        stays
    });
    granted
}

/// In a RoleBinding, an account without a namespace is in that of the binding. A ClusterRoleBinding has no such form,
/// so the result is a warning.
fn leave_namespace_to_olm(binding: &mut Value, own_namespace: &str) -> Option<String> {
    let is_ours = |subject: &Value| subject["kind"] == "ServiceAccount" && subject["namespace"] == own_namespace;
    if kind(binding) == "ClusterRoleBinding" {
        let subject = items(&binding["subjects"]).iter().find(|subject| is_ours(subject))?;
        return Some(format!(
            "The account {} gets the rights of {} only if OLM installs the operator into {own_namespace}. For any \
             namespace, put the account and a ClusterRole with those rules into config/rbac.",
            text(&subject["name"]),
            describe(binding),
        ));
    }
    let subjects = binding.get_mut("subjects").and_then(Value::as_array_mut)?;
    for subject in subjects.iter_mut().filter(|subject| is_ours(subject)).filter_map(Value::as_object_mut) {
        subject.remove("namespace");
    }
    None
}

/// The cluster fills in the rules of a role with an `aggregationRule`, so there are none to copy.
fn has_own_rules(object: &Value) -> bool {
    matches!(kind(object), "Role" | "ClusterRole") && object["aggregationRule"].is_null()
}

/// Whether the role lends its rules to another, such as Kubernetes' `view`.
fn is_aggregated(role: &Value, objects: &[Value]) -> bool {
    let selectors = || objects.iter().flat_map(|other| items(&other["aggregationRule"]["clusterRoleSelectors"]));
    let is_selected_by = |label: &String| {
        selectors().any(|selector| {
            selector["matchLabels"].get(label).is_some()
                || items(&selector["matchExpressions"]).iter().any(|expression| expression["key"] == *label)
        })
    };
    let mut labels = role["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    labels.any(|label| label.contains("aggregate-to-") || is_selected_by(label))
}

fn is_binding(object: &Value) -> bool {
    matches!(kind(object), "RoleBinding" | "ClusterRoleBinding")
}

fn is_bound(role: &Value, objects: &[Value]) -> bool {
    objects.iter().any(|object| is_binding(object) && refers_to(object, role))
}

fn refers_to(binding: &Value, role: &Value) -> bool {
    let is_in_reach = kind(role) == "ClusterRole" || namespace(role) == namespace(binding);
    is_in_reach && binding["roleRef"]["kind"] == kind(role) && binding["roleRef"]["name"] == name(role)
}

fn lost_fields(account: &Value) -> Option<String> {
    let fields = ["/metadata/annotations", "/imagePullSecrets", "/secrets", "/automountServiceAccountToken"];
    let present = fields.iter().filter(|pointer| account.pointer(pointer).is_some());
    let lost: Vec<_> = present.filter_map(|pointer| pointer.rsplit('/').next()).collect();
    if lost.is_empty() {
        return None;
    }
    Some(format!("OLM creates {} itself, without its {}.", describe(account), lost.join(" and ")))
}

fn entries(granted: Granted) -> Vec<Value> {
    granted.into_iter().map(|(account, rules)| json!({"serviceAccountName": account, "rules": rules})).collect()
}
