//! The rules in the operator's role that a kind's charts need.

use helm_chart::{Chart, Rendered};
use serde_json::{Value, json};

use super::charts::render_defaults;
use super::olm_rights::OlmRights;
use super::rbac::{Applied, Needs, Rules, Verb};
use super::{Report, check};
use crate::json::{items, text};
use crate::preview::fleet::Usage;
use crate::preview::{self, Input};

pub const FILE: &str = "config/rbac/role.yaml";

/// What all of `charts` can create or look up. What the author should know about that goes into `report`.
pub fn needs(charts: &[Chart], release_name: &str, applied: Applied, report: &mut Report) -> Rules {
    let mut rules = Rules::default();
    for (index, chart) in charts.iter().enumerate() {
        let rendered = render_defaults(chart, release_name);
        let needs = Needs::of(chart, rendered.as_ref().ok().cloned().as_slice(), applied);
        // Older versions would only repeat the notes about the newest.
        if index == 0 {
            note_doubts(&rendered, &needs, report);
        }
        rules.extend(needs.rules);
    }
    // This right only tells whether an unbound claim is healthy, so `check` does not demand it of older projects.
    if rules.can(Verb::Create, "", "persistentvolumeclaims") {
        rules.add("storage.k8s.io", "storageclasses", &[Verb::Get]);
    }
    rules
}

/// What the keys of a watch ask of the operator. The right to impersonate is left to the author, who should limit it to
/// the account's name.
pub fn needs_of_keys(watch: &Value) -> Rules {
    let mut rules = Rules::default();
    if watch["createNamespace"] == true {
        rules.add("", "namespaces", &[Verb::Create]);
    }
    if items(&watch["allow"]).iter().any(|grant| grant == "values-from") {
        rules.add("", "configmaps", Verb::FOLLOW);
    }
    rules
}

fn note_doubts(rendered: &Result<Rendered, helm_chart::Error>, needs: &Needs, report: &mut Report) {
    if let Err(error) = rendered {
        report.notes.push(format!("The chart does not render with its defaults, so the sample needs more: {error}"));
    }
    if !needs.unknown.is_empty() {
        let places: String = needs.unknown.iter().map(|(path, line)| format!("\n  {path}:{line}")).collect();
        report.notes.push(format!(
            "Only a render can tell which kinds these lines make. If your values use them, add rules to {FILE}:{places}"
        ));
    }
}

/// Says so if the rules that are `added` let the operator hand out rights.
pub fn note_delegation(added: &Rules, report: &mut Report) {
    if added.delegate() {
        report.notes.push(format!(
            "The chart creates roles or bindings, so {FILE} has the verbs escalate or bind.\n\
             With them, the operator and whoever controls the chart's roles through values can grant any right."
        ));
    }
}

/// What the roles that are bound to a service account let it do.
#[derive(Default)]
pub struct Granted {
    pub rules: Vec<Value>,
    /// The bound roles that the project does not define in full.
    pub elsewhere: Vec<String>,
}

impl Granted {
    /// What the operator can do to releases.
    pub fn of(rbac: &[Input]) -> Self {
        Self::through(rbac, is_for_releases)
    }

    pub fn in_own_namespace(rbac: &[Input]) -> Self {
        Self::through(rbac, binds_an_account)
    }

    fn through(rbac: &[Input], counts: fn(&Value) -> bool) -> Self {
        let objects = || rbac.iter().map(|input| &input.object);
        let mut granted = Self::default();
        for reference in objects().filter(|binding| counts(binding)).map(|binding| &binding["roleRef"]) {
            let role = objects().find(|role| is_named_by(role, reference));
            let selectors = role.map_or(&[][..], |role| items(&role["aggregationRule"]["clusterRoleSelectors"]));
            let is_part = |part: &&Value| selectors.iter().any(|selector| has_labels(part, &selector["matchLabels"]));
            let roles = role.into_iter().chain(objects().filter(|it| it["kind"] == "ClusterRole").filter(is_part));
            granted.rules.extend(roles.flat_map(|role| items(&role["rules"])).cloned());
            if role.is_none() && reference["name"] == "cluster-admin" {
                granted.rules.push(json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}));
            } else if (role.is_none() && !text(&reference["name"]).starts_with("system:")) || !selectors.is_empty() {
                granted.elsewhere.push(text(&reference["name"]).to_owned());
            }
        }
        granted
    }
}

pub fn is_bound(role: &Value, rbac: &[Input]) -> bool {
    rbac.iter().any(|input| is_for_releases(&input.object) && is_named_by(role, &input.object["roleRef"]))
}

/// The RoleBinding for leader election does not count, because it holds only in the operator's own namespace.
fn is_for_releases(binding: &Value) -> bool {
    let is_for_election =
        binding["kind"] == "RoleBinding" && text(&binding["roleRef"]["name"]).contains("leader-election");
    !is_for_election && binds_an_account(binding)
}

fn binds_an_account(binding: &Value) -> bool {
    items(&binding["subjects"]).iter().any(|subject| subject["kind"] == "ServiceAccount")
}

fn is_named_by(role: &Value, reference: &Value) -> bool {
    (&role["kind"], &role["metadata"]["name"]) == (&reference["kind"], &reference["name"])
}

fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.as_object().is_some_and(|all| all.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value))
}

/// The rights that a fleet's changes need and the project in the working directory does not grant. `None` if it has no
/// role.
pub fn lacking_rights(usage: &[Usage]) -> Option<Rules> {
    let rbac = preview::read(check::RBAC.as_ref()).ok()?;
    let granted = [Granted::of(&rbac).rules, OlmRights::read(&rbac).rules].concat();
    if granted.is_empty() {
        return None;
    }
    let mut needed = Rules::default();
    // A watch with a service account of its own does not write with the operator's role.
    for Usage { watch, charts, resources } in usage.iter().filter(|usage| usage.watch.service_account.is_none()) {
        needed.extend(check::needed_by_charts(watch, charts, &[]));
        for (group, plural) in resources {
            needed.add(group, plural, if plural == "customresourcedefinitions" { Verb::KEEP } else { Verb::MANAGE });
        }
    }
    // An operator that holds every right of a chart's roles does without `escalate` and `bind`.
    Some(needed.beyond(&granted).partition_delegating().1)
}
