//! Finds the roles of the operator among a project's manifests, by what they allow.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Kind;
use super::files::Manifest;
use crate::json::{items, text};
use crate::preview::Input;
use crate::scaffold::rbac::{Rules, Verb};
use crate::scaffold::role::Granted;

/// A service account, with the roles that one way of deploying the operator gives it.
pub struct Account<'a> {
    pub roles: Vec<Role<'a>>,
    /// What it may do everywhere through other roles, such as `cluster-admin` or the parts of an aggregated one.
    pub other_rules: Vec<Value>,
}

pub struct Role<'a> {
    pub manifest: &'a Manifest,
    pub rules: Vec<Value>,
    pub reach: Reach<'a>,
}

/// Where the rules of a role hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach<'a> {
    Cluster,
    /// The name is empty if kustomize or kubectl supplies it.
    Namespace(&'a str),
    /// The operator's own namespace, which need not hold any release.
    LeaderElection,
}

/// The accounts that can manage releases of one of `kinds`. Users' roles and other programs' do not count.
pub fn of_operator<'a>(manifests: &'a [Manifest], kinds: &[Kind]) -> Vec<Account<'a>> {
    // A file with its own Deployment is complete, such as one of several install.yaml. Otherwise a folder is.
    let is_complete = |path: &str| manifests.iter().any(|other| other.path == path && other.is("Deployment"));
    let mut groups: BTreeMap<&str, Vec<&Manifest>> = BTreeMap::new();
    let mut accounts = Vec::new();
    for manifest in manifests.iter().filter(|manifest| !manifest.is_unused) {
        if manifest.is_bundled_service_version() {
            accounts.extend(in_service_version(manifest));
        } else if text(&manifest.object["apiVersion"]).starts_with("rbac.") {
            let group = if is_complete(&manifest.path) { &manifest.path } else { manifest.folder() };
            groups.entry(group).or_default().push(manifest);
        }
    }
    accounts.extend(groups.values().flat_map(|group| in_group(group)));
    accounts
        .retain(|account| account.can(Verb::Create, "", "secrets") && kinds.iter().any(|kind| account.manages(kind)));
    accounts
}

fn in_group<'a>(rbac: &[&'a Manifest]) -> Vec<Account<'a>> {
    let (roles, bindings): (Vec<&Manifest>, Vec<&Manifest>) =
        rbac.iter().partition(|manifest| manifest.is("Role") || manifest.is("ClusterRole"));
    let names: BTreeSet<_> = bindings.iter().flat_map(|binding| service_accounts(binding)).collect();
    let mut accounts = Vec::new();
    for name in names {
        let own: Vec<_> = bindings.iter().copied().filter(|it| service_accounts(it).any(|it| it == name)).collect();
        let bound = roles.iter().filter_map(|role| {
            let reach = own.iter().filter(|binding| binds(binding, role)).map(|binding| reach(binding, role)).min()?;
            Some(Role::new(role, reach))
        });
        let everywhere = own.iter().filter(|binding| binding.is("ClusterRoleBinding")).chain(&roles);
        let inputs: Vec<_> = everywhere.map(|it| Input { file: it.path.clone(), object: it.object.clone() }).collect();
        accounts.push(Account { roles: bound.collect(), other_rules: Granted::of(&inputs).rules });
    }
    // A role may be bound from another folder, or be a part of an aggregated one.
    for role in roles.iter().filter(|role| !bindings.iter().any(|binding| binds(binding, role))) {
        let elections = roles.iter().filter(|other| reach(other, other) == Reach::LeaderElection);
        let roles = [role].into_iter().chain(elections).map(|role| Role::new(role, reach(role, role))).collect();
        accounts.push(Account { roles, other_rules: Vec::new() });
    }
    accounts
}

fn in_service_version(manifest: &Manifest) -> Vec<Account<'_>> {
    let mut accounts: BTreeMap<&str, Vec<Role>> = BTreeMap::new();
    for (key, reach) in [("clusterPermissions", Reach::Cluster), ("permissions", Reach::Namespace(""))] {
        for permission in items(&manifest.object["spec"]["install"]["spec"][key]) {
            let role = Role { manifest, rules: items(&permission["rules"]).to_vec(), reach };
            accounts.entry(text(&permission["serviceAccountName"])).or_default().push(role);
        }
    }
    accounts.into_values().map(|roles| Account { roles, other_rules: Vec::new() }).collect()
}

fn service_accounts(binding: &Manifest) -> impl Iterator<Item = &str> {
    let subjects = items(&binding.object["subjects"]).iter();
    subjects.filter(|subject| subject["kind"] == "ServiceAccount").map(|subject| text(&subject["name"]))
}

fn binds(binding: &Manifest, role: &Manifest) -> bool {
    let reference = &binding.object["roleRef"];
    role.is(text(&reference["kind"])) && role.object["metadata"]["name"] == reference["name"]
}

/// For a role with no binding, `binding` is the role itself.
fn reach<'a>(binding: &'a Manifest, role: &'a Manifest) -> Reach<'a> {
    if text(&binding.object["kind"]).starts_with("Cluster") {
        Reach::Cluster
    } else if text(&role.object["metadata"]["name"]).contains("leader-election") {
        Reach::LeaderElection
    } else {
        let holder = if role.is("Role") { role } else { binding };
        Reach::Namespace(text(&holder.object["metadata"]["namespace"]))
    }
}

impl Reach<'_> {
    pub fn covers(self, other: Reach) -> bool {
        self == Reach::Cluster || self == other
    }
}

impl Account<'_> {
    /// Whether it may do this in any namespace.
    pub fn can(&self, verb: Verb, group: &str, resource: &str) -> bool {
        allows(&self.other_rules, verb, group, resource) || self.roles.iter().any(|it| it.can(verb, group, resource))
    }

    pub fn manages(&self, kind: &Kind) -> bool {
        let status = format!("{}/status", kind.plural);
        [Verb::Update, Verb::Patch].into_iter().any(|verb| self.can(verb, &kind.group, &status))
    }

    /// Every rule of the account that holds wherever those of this reach do.
    pub fn rules_within(&self, reach: Reach) -> Vec<Value> {
        let roles = self.roles.iter().filter(|role| role.reach.covers(reach));
        roles.flat_map(|role| &role.rules).chain(&self.other_rules).cloned().collect()
    }
}

impl<'a> Role<'a> {
    fn new(manifest: &'a Manifest, reach: Reach<'a>) -> Self {
        Self { manifest, rules: items(&manifest.object["rules"]).to_vec(), reach }
    }

    pub fn can(&self, verb: Verb, group: &str, resource: &str) -> bool {
        allows(&self.rules, verb, group, resource)
    }
}

fn allows(rules: &[Value], verb: Verb, group: &str, resource: &str) -> bool {
    right(group, resource, &[verb]).beyond(rules).is_empty()
}

pub fn right(group: &str, resource: &str, verbs: &[Verb]) -> Rules {
    let mut rules = Rules::default();
    rules.add(group, resource, verbs);
    rules
}
