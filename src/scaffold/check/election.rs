//! Checks that a manager with `--leader-elect` can hold its Lease.
//!
//! Before v1.22, the Go operator elected its leader with a ConfigMap. The roles of such projects may lack Leases, and
//! this operator would then wait for ever to become the leader.

use helm_chart::yaml;
use serde_json::Value;

use super::rights::require;
use super::{Findings, RBAC};
use crate::preview::{self, Input};
use crate::scaffold::olm_rights::OlmRights;
use crate::scaffold::rbac::{Rules, Verb};
use crate::scaffold::role::Granted;

/// The manager's Deployment, and the patches to it.
const MANAGER: [&str; 2] = ["config/manager", "config/default"];

pub fn check(rbac: &[Input], findings: &mut Findings) {
    let files = MANAGER.iter().flat_map(|folder| preview::files_in(folder.as_ref()).unwrap_or_default());
    let mut documents = files.filter_map(|file| yaml::documents(&std::fs::read_to_string(file).ok()?).ok()).flatten();
    if !documents.any(|document| has_flag(&document)) {
        return;
    }
    let mut granted = Granted::in_own_namespace(rbac);
    let mut olm = OlmRights::read(rbac);
    // There is only one Lease, so a rule may name it.
    for rule in granted.rules.iter_mut().chain(&mut olm.rules).filter_map(Value::as_object_mut) {
        rule.remove("resourceNames");
    }
    let mut needed = Rules::default();
    needed.add("coordination.k8s.io", "leases", &[Verb::Get, Verb::Create, Verb::Update]);
    require(RBAC, "leader election", &needed, &granted, &olm, findings);
}

/// Looks at every string, because the flag may be in a container's `args`, or in the `value` of a JSON patch.
fn has_flag(node: &Value) -> bool {
    match node {
        Value::String(text) => {
            matches!(text.trim_end_matches("=true"), "--leader-elect" | "--enable-leader-election")
        }
        Value::Array(items) => items.iter().any(has_flag),
        Value::Object(fields) => fields.values().any(has_flag),
        _ => false,
    }
}
