//! Decides which rights the switch needs or gains from, and which role gets each.
//!
//! A right goes to the role that has the Go operator's right for the same job, so it holds in no new namespace. What a
//! chart needs under both operators is not added: its author may have left that out on purpose.

use std::collections::BTreeMap;
use std::ptr;

use serde_json::Value;

use super::accounts::{Account, Reach, Role, right};
use super::files::Manifest;
use super::{Kind, Migration, yaml_text};
use crate::json::{items, text};
use crate::scaffold::Error;
use crate::scaffold::rbac::{Rules, Verb};
use crate::scaffold::text::indent;

const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");
const WORKLOADS: [(&str, &str); 7] = [
    ("", "pods"),
    ("", "replicationcontrollers"),
    ("apps", "daemonsets"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "statefulsets"),
    ("batch", "jobs"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Purpose {
    Resources,
    Releases,
    Objects,
    Pods,
    Claims,
    Election,
}

/// Rules that an account lacks.
struct Addition<'a> {
    /// `None` if the account has no role that could take them without granting too little or too much.
    role: Option<&'a Manifest>,
    reach: Reach<'a>,
    purpose: Purpose,
    rules: Rules,
}

pub fn migrate(
    accounts: &[Account],
    kinds: &[Kind],
    elects_leader: bool,
    migration: &mut Migration,
) -> Result<(), Error> {
    if accounts.is_empty() {
        migration.to_do.push(
            "No role here lets the operator manage its kinds, so its rights were not checked. Compare its role with \
             the one that `helm-operator init` writes."
                .into(),
        );
    }
    let mut in_bundles: BTreeMap<&str, BTreeMap<&str, Rules>> = BTreeMap::new();
    for Addition { role, reach, purpose, rules } in additions(accounts, kinds, elects_leader) {
        let (why, listing) = (purpose.why(), listing(&rules));
        match role {
            None => {
                let kind = if purpose == Purpose::Claims { "a ClusterRole" } else { "a Role in its own namespace" };
                let task = format!("{why} Bind {kind} with these rules to the operator:\n{listing}");
                if !migration.to_do.contains(&task) {
                    migration.to_do.push(task);
                }
            }
            Some(bundle) if bundle.is_bundled_service_version() => {
                let key = if reach == Reach::Cluster { "clusterPermissions" } else { "permissions" };
                in_bundles.entry(&bundle.path).or_default().entry(key).or_default().extend(rules);
            }
            Some(role) => {
                let block = format!("# {}\n{}", purpose.comment(), rules.to_yaml());
                let path = yaml_text::keys(&role.keys, &["rules"]);
                role.edit(migration, why, &format!("Add:\n{listing}"), |text| yaml_text::extend(text, &path, &block))?;
            }
        }
    }
    for (path, lists) in in_bundles {
        let lists: String = lists.iter().map(|(key, rules)| format!("\n  {key}:\n{}", listing(rules))).collect();
        migration.to_do.push(format!("Generate {path} again after the edits, as `make bundle` does, or add:{lists}"));
    }
    Ok(())
}

fn listing(rules: &Rules) -> String {
    indent(&rules.to_yaml(), 2).trim_end().to_owned()
}

fn additions<'a>(accounts: &[Account<'a>], kinds: &[Kind], elects_leader: bool) -> Vec<Addition<'a>> {
    let mut additions: Vec<Addition> = Vec::new();
    for account in accounts {
        let kinds: Vec<_> = kinds.iter().filter(|kind| account.manages(kind)).collect();
        let mut roles: Vec<_> = account.roles.iter().collect();
        roles.sort_by_key(|role| role.reach);
        let mut wishes: Vec<(Option<&Role>, Purpose, Rules)> = Vec::new();
        for role in roles.iter().filter(|role| role.reach != Reach::LeaderElection) {
            wishes.extend(wanted_in(role, &kinds).map(|(purpose, rules)| (Some(*role), purpose, rules)));
        }
        if makes(&kinds, "", "persistentvolumeclaims") && account.can(Verb::Create, "", "persistentvolumeclaims") {
            let with_rules = |role: &&&Role| role.reach == Reach::Cluster && !role.rules.is_empty();
            let role = roles.iter().filter(with_rules).min_by_key(|role| !role.can(Verb::Create, "", "secrets"));
            wishes.push((role.copied(), Purpose::Claims, right("storage.k8s.io", "storageclasses", &[Verb::Get])));
        }
        // Only `create` is looked for, because the other verbs may be limited to the Lease's name. No ClusterRole gets
        // them, because it would cover Kubernetes' own Leases.
        if elects_leader && !account.can(Verb::Create, LEASES.0, LEASES.1) {
            let locks_config_map =
                |role: &&&Role| role.reach != Reach::Cluster && role.can(Verb::Create, "", "configmaps");
            let rules = right(LEASES.0, LEASES.1, &[Verb::Get, Verb::Create, Verb::Update]);
            wishes.push((roles.iter().rfind(locks_config_map).copied(), Purpose::Election, rules));
        }
        for (role, purpose, rules) in wishes {
            let reach = role.map_or(Reach::Cluster, |role| role.reach);
            let lacking = rules.beyond(&account.rules_within(reach)).beyond(&added_within(account, reach, &additions));
            if !lacking.is_empty() {
                additions.push(Addition { role: role.map(|role| role.manifest), reach, purpose, rules: lacking });
            }
        }
    }
    additions
}

/// The rules that earlier additions give the account, wherever those of this reach hold.
fn added_within(account: &Account, reach: Reach, additions: &[Addition]) -> Vec<Value> {
    let is_own = |manifest: &Manifest| account.roles.iter().any(|role| ptr::eq(role.manifest, manifest));
    let earlier = additions.iter().filter(|addition| addition.role.is_some_and(is_own) && addition.reach.covers(reach));
    earlier.flat_map(|addition| items(&addition.rules.to_json()).to_vec()).collect()
}

/// What the role should allow, for the jobs that it has.
fn wanted_in(role: &Role, kinds: &[&Kind]) -> impl Iterator<Item = (Purpose, Rules)> {
    let [mut resources, mut releases, mut objects, mut pods] = std::array::from_fn(|_| Rules::default());
    for kind in kinds {
        for resource in [kind.plural.clone(), format!("{}/status", kind.plural)] {
            if role.can(Verb::Update, &kind.group, &resource) {
                resources.add(&kind.group, &resource, &[Verb::Patch]);
            }
        }
        for rule in items(&kind.needs.to_json()) {
            let (group, resource) = (text(&rule["apiGroups"][0]), text(&rule["resources"][0]));
            if !kind.needs.can(Verb::Create, group, resource) || !role.can(Verb::Create, group, resource) {
                continue;
            }
            // A role that may not read a kind, or only some of its names, is meant to stay so.
            if role.can(Verb::Get, group, resource) || role.can(Verb::List, group, resource) {
                objects.add(group, resource, if kind.watches_objects { Verb::FOLLOW } else { &[Verb::Get] });
            }
            if WORKLOADS.contains(&(group, resource)) {
                pods.add("", "pods", &[Verb::List]);
                pods.add("", "events", &[Verb::List]);
            }
        }
    }
    if role.can(Verb::Create, "", "secrets") {
        releases.add("", "secrets", Verb::MANAGE);
        releases.add("", "events", &[Verb::Create]);
        releases.add("", "namespaces", &[Verb::Get]);
    }
    [(Purpose::Resources, resources), (Purpose::Releases, releases), (Purpose::Objects, objects), (Purpose::Pods, pods)]
        .into_iter()
}

fn makes(kinds: &[&Kind], group: &str, resource: &str) -> bool {
    kinds.iter().any(|kind| kind.needs.can(Verb::Create, group, resource))
}

impl Purpose {
    fn why(self) -> &'static str {
        match self {
            Self::Resources => "This operator patches a resource and its status, where the Go operator updates them.",
            Self::Releases => "This operator patches release records, writes Events, and reads their namespace.",
            Self::Objects => "The operator reads and watches the chart's objects, to report health and repair drift.",
            Self::Pods => "With these rights, Ready names the Pod, the container and the cause of a failing workload.",
            Self::Claims => {
                "Without this right, a claim that waits for its first Pod keeps a release from being Ready."
            }
            Self::Election => "Leader election needs a Lease, where old versions of the Go operator lock a ConfigMap.",
        }
    }

    /// What stands above the rules in the role.
    fn comment(self) -> &'static str {
        match self {
            Self::Resources => "To set the finalizer and the status of a resource.",
            Self::Releases => "To keep release records, write Events, and tell whether a namespace is being deleted.",
            Self::Objects => "To report the health of the chart's objects, and to repair their drift.",
            Self::Pods => "To say why a Pod is not ready. The operator also works without this.",
            Self::Claims => "To tell whether an unbound claim only waits for its first Pod.",
            Self::Election => "To elect a leader.",
        }
    }
}

#[cfg(test)]
mod tests;
