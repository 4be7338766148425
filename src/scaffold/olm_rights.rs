//! The rights that a project's ClusterServiceVersions give the operator when OLM installs it.

use serde_json::Value;

use crate::json::items;
use crate::preview::{self, Input};

const FOLDERS: [&str; 2] = ["config/manifests/bases", "bundle/manifests"];

/// The rules that were written into a ClusterServiceVersion by hand.
#[derive(Default)]
pub struct OlmRights {
    pub rules: Vec<Value>,
    /// The files that hold them.
    pub files: Vec<String>,
}

impl OlmRights {
    /// Of the project in the working directory, whose config/rbac holds `rbac`.
    pub fn read(rbac: &[Input]) -> Self {
        // A generated bundle repeats the rules of config/rbac, including those that are only for leader election.
        let is_generated = |rule: &Value| rbac.iter().any(|role| items(&role.object["rules"]).contains(rule));
        // A project needs no bundle, so a file of one that cannot be read only grants nothing.
        let files = FOLDERS.iter().flat_map(|folder| preview::files_in(folder.as_ref()).unwrap_or_default());
        let inputs = files.flat_map(|file| preview::read(&file).unwrap_or_default());

        let mut rights = Self::default();
        for csv in inputs.filter(|input| input.object["kind"] == "ClusterServiceVersion") {
            let by_hand: Vec<Value> = operator_rules(&csv.object).filter(|rule| !is_generated(rule)).cloned().collect();
            if !by_hand.is_empty() {
                rights.rules.extend(by_hand);
                rights.files.push(csv.file);
            }
        }
        rights
    }
}

/// `permissions` count like `clusterPermissions`, because OLM grants them in every namespace that the operator watches.
fn operator_rules(csv: &Value) -> impl Iterator<Item = &Value> {
    let install = &csv["spec"]["install"]["spec"];
    let deployments = items(&install["deployments"]);
    // Other accounts are for the Pods of releases. A base has no Deployment yet that would tell them apart.
    let is_for_operator = move |entry: &&Value| {
        deployments.is_empty() || deployments.iter().any(|it| entry["serviceAccountName"] == account_of(it))
    };
    let entries = items(&install["permissions"]).iter().chain(items(&install["clusterPermissions"]));
    entries.filter(is_for_operator).flat_map(|entry| items(&entry["rules"]))
}

fn account_of(deployment: &Value) -> &str {
    deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default")
}
