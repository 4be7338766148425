//! Checks that the operator's role lets it release the samples, and says what other values would need.

use std::sync::Arc;

use helm_chart::Rendered;

use super::Findings;
use super::samples::RenderedSample;
use crate::json::{items, text};
use crate::preview::Input;
use crate::scaffold::olm_rights::OlmRights;
use crate::scaffold::rbac::{Applied, Needs, Rules, Verb};
use crate::scaffold::role::{self, Granted};
use crate::scaffold::text::indent;
use crate::watches::{CrdPolicy, Grant, LoadedChart, Watch};

/// Without the other verbs, drift is found by the reconcile period, and only a forced upgrade fails.
const TO_RELEASE: &[Verb] = &[Verb::Get, Verb::Create, Verb::Patch, Verb::Delete];

pub fn check_own(granted: &Granted, olm: &OlmRights, findings: &mut Findings) {
    let mut own = Rules::default();
    own.add("", "secrets", Verb::MANAGE);
    own.add("", "events", &[Verb::Create]);
    own.add("", "namespaces", &[Verb::Get]);
    require(role::FILE, "the operator itself", &own, granted, olm, findings);
}

pub fn check_watch(
    watch: &Watch,
    crd: Option<&Input>,
    charts: &[Arc<LoadedChart>],
    samples: Vec<RenderedSample>,
    granted: &Granted,
    olm: &OlmRights,
    findings: &mut Findings,
) {
    let kind = &watch.kind;
    let mut required = needed_by_watch(watch, crd);
    let mut optional = Rules::default();
    // A watch with a service account of its own does not write with the operator's role.
    if watch.service_account.is_none() {
        let renders: Vec<Rendered> = samples.into_iter().map(|sample| sample.rendered).collect();
        for chart in charts.iter().take(1) {
            required.extend(Needs::of_renders(&chart.helm, &renders, applied(watch)).rules.only(TO_RELEASE));
        }
        let lacking = needed_by_charts(watch, charts, &renders).beyond(&granted.rules).beyond(&olm.rules);
        optional = lacking.beyond(items(&required.to_json()));
    }
    require(role::FILE, kind, &required, granted, olm, findings);
    let (delegating, optional) = optional.partition_delegating();
    if !optional.is_empty() {
        findings
            .warn(role::FILE, format!("with other values than the samples', {kind} can need:\n{}", listing(&optional)));
    }
    if !delegating.is_empty() {
        let condition = format!("unless the operator holds every right that the roles of {kind} grant");
        findings.warn(role::FILE, format!("{condition}, it needs:\n{}", listing(&delegating)));
    }
}

/// Reports what `granted` lacks of `needed`. That is an error unless the operator may get it in another way.
pub fn require(place: &str, whose: &str, needed: &Rules, granted: &Granted, olm: &OlmRights, findings: &mut Findings) {
    let lacking_without_olm = needed.beyond(&granted.rules);
    let lacking = lacking_without_olm.beyond(&olm.rules);
    let only_from_olm = lacking_without_olm.beyond(items(&lacking.to_json()));
    if !only_from_olm.is_empty() {
        let (files, rules) = (olm.files.join(" or "), listing(&only_from_olm));
        findings.warn(place, format!("unless OLM installs it from {files}, {whose} needs:\n{rules}"));
    }
    if lacking.is_empty() {
        return;
    }
    let rules = listing(&lacking);
    match granted.elsewhere.join(" or ") {
        roles if roles.is_empty() => findings.problem(place, format!("{whose} needs these rules as well:\n{rules}")),
        roles => findings.warn(place, format!("unless the role {roles} grants them, {whose} needs:\n{rules}")),
    }
}

fn listing(rules: &Rules) -> String {
    indent(&rules.to_yaml(), 2).trim_end().to_owned()
}

fn applied(watch: &Watch) -> Applied {
    Applied { crds: watch.crds != CrdPolicy::Skip, tests: watch.tests }
}

/// What `charts` can ask of whoever applies them. `renders` show what only a render can.
pub fn needed_by_charts(watch: &Watch, charts: &[Arc<LoadedChart>], renders: &[Rendered]) -> Rules {
    let mut rules = Rules::default();
    for chart in charts {
        rules.extend(Needs::of(&chart.helm, renders, applied(watch)).rules);
    }
    rules
}

/// What one watch asks of the operator's account, whatever its chart holds.
fn needed_by_watch(watch: &Watch, crd: Option<&Input>) -> Rules {
    let mut rules = Rules::default();
    if let Some(plural) = crd.map(|crd| text(&crd.object["spec"]["names"]["plural"])) {
        rules.add(&watch.group, plural, &[Verb::Get, Verb::List, Verb::Watch, Verb::Patch]);
        rules.add(&watch.group, &format!("{plural}/status"), &[Verb::Patch]);
        rules.add(&watch.group, &format!("{plural}/finalizers"), &[Verb::Update]);
    }
    if watch.service_account.is_some() {
        rules.add("", "serviceaccounts", &[Verb::Impersonate]);
    } else if watch.create_namespace {
        rules.add("", "namespaces", &[Verb::Create]);
    }
    if watch.allow.contains(&Grant::ValuesFrom) {
        rules.add("", "configmaps", Verb::FOLLOW);
    }
    rules
}
