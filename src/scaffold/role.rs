//! The rules in the operator's role that a kind's charts need.

use helm_chart::{Chart, Rendered};
use serde_json::Value;

use super::charts::render_defaults;
use super::rbac::{Needs, Rules, Verb};
use super::{Report, check};
use crate::json::{items, text};
use crate::preview::fleet::Usage;
use crate::preview::{self, Input};

pub const FILE: &str = "config/rbac/role.yaml";

/// What all of `charts` can create or look up. What the author should know about that goes into `report`.
pub fn needs(charts: &[Chart], release_name: &str, installs_crds: bool, report: &mut Report) -> Rules {
    let mut rules = Rules::default();
    for (index, chart) in charts.iter().enumerate() {
        let rendered = render_defaults(chart, release_name);
        let needs = Needs::of(chart, rendered.as_ref().ok().cloned().as_slice(), installs_crds);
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

/// The rules of the roles that are bound.
pub fn granted(rbac: &[Input]) -> Vec<Value> {
    let bound = rbac.iter().map(|input| &input.object).filter(|role| is_bound(role, rbac));
    bound.flat_map(|role| items(&role["rules"])).cloned().collect()
}

/// Whether `role` is bound to a service account. That for leader election does not count, because it holds only in the
/// operator's own namespace.
pub fn is_bound(role: &Value, rbac: &[Input]) -> bool {
    let (kind, name) = (&role["kind"], &role["metadata"]["name"]);
    let binds_it = |binding: &Value| {
        (&binding["roleRef"]["kind"], &binding["roleRef"]["name"]) == (kind, name)
            && items(&binding["subjects"]).iter().any(|subject| subject["kind"] == "ServiceAccount")
    };
    !text(name).contains("leader-election") && rbac.iter().any(|input| binds_it(&input.object))
}

/// The rights that a fleet's changes need and the project in the working directory does not grant. `None` if it has no
/// role.
pub fn lacking_rights(usage: &[Usage]) -> Option<Rules> {
    let granted = Some(granted(&preview::read(check::RBAC.as_ref()).ok()?)).filter(|rules| !rules.is_empty())?;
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
