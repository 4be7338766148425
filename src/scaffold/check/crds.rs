//! Checks that the CRDs are installed, serve what is watched, and are up to date.

use std::collections::BTreeSet;
use std::path::Path;

use helm_chart::Chart;
use serde_json::Value;

use super::{CRDS, Findings, Project, update_advice};
use crate::json::{self, items, text};
use crate::openapi::KEEPS_UNKNOWN;
use crate::preview::{self, Input};
use crate::scaffold::crd::{self, Edit, Misfit, Part, misfits};
use crate::watches::{KindDesign, Watch};

pub fn served<'a>(crd: &'a Input, name: &str) -> Option<&'a Value> {
    items(&crd.object["spec"]["versions"]).iter().find(|version| version["name"] == name && version["served"] == true)
}

pub fn check_all(project: &Project, findings: &mut Findings) {
    const FILE: &str = "config/crd/kustomization.yaml";
    for crd in &project.crds {
        let (group, kind) = (text(&crd.object["spec"]["group"]), text(&crd.object["spec"]["names"]["kind"]));
        if !project.watches.iter().any(|watch| watch.group == group && watch.kind == kind) {
            project.check_unwatched(&crd.file, group, kind, findings);
        }
    }
    // A CRD that its kustomization leaves out is never installed.
    let Some(kustomization) = findings.or_report(preview::read(FILE.as_ref())).and_then(|mut all| all.pop()) else {
        return;
    };
    let listed: Vec<_> =
        items(&kustomization.object["resources"]).iter().map(|it| Path::new("config/crd").join(text(it))).collect();
    let watched: BTreeSet<_> = project.watches.iter().filter_map(|watch| Some(&project.crd_of(watch)?.file)).collect();
    for file in watched.iter().filter(|file| !listed.iter().any(|path| Path::new(file).starts_with(path))) {
        findings.problem(FILE, format!("its resources leave out {file}"));
    }
    for path in listed.iter().filter(|path| path.starts_with(CRDS) && !path.exists()) {
        findings.problem(FILE, format!("it lists {}, which does not exist", path.display()));
    }
}

pub fn check_one(project: &Project, watch: &Watch, design: &KindDesign, charts: &[Chart], findings: &mut Findings) {
    let Some(crd) = project.crd_of(watch) else {
        let problem = format!("no CRD in {CRDS} defines {} in the group {}", watch.kind, watch.group);
        return findings.problem(&project.place(watch), problem);
    };
    let Some(version) = served(crd, &watch.version) else {
        return findings
            .problem(&crd.file, format!("it does not serve {}, which is the version watched", watch.version));
    };
    if !version["subresources"]["status"].is_object() {
        findings.problem(&crd.file, "the operator needs the status subresource: add `subresources: {status: {}}`");
    }
    let root = &version["schema"]["openAPIV3Schema"];
    let [spec, status] = ["spec", "status"].map(|field| root["properties"].get(field).unwrap_or(root));
    if status[KEEPS_UNKNOWN] != true {
        findings.problem(&crd.file, format!("the status would be pruned: give it `{KEEPS_UNKNOWN}: true`"));
    }
    // `update api` takes the design of a kind from its first watch, and the charts of all.
    let mut of_kind = project.watches.iter().filter(|other| (&other.group, &other.kind) == (&watch.group, &watch.kind));
    if charts.is_empty() || of_kind.nth(1).is_some() {
        return;
    }
    // A CRD that lists no key, or hides some from the kind's users, is the author's own.
    let is_generated = design.api.is_some() || (spec[KEEPS_UNKNOWN] == true && spec.get("properties").is_some());
    for edit in crd::edits(&crd.object, design, charts, &[]) {
        if is_generated || matches!(edit.part, Part::Columns) {
            check_edit(&crd.file, watch, edit, findings);
        }
    }
    if design.api.is_none() {
        let of_chart = |chart: &Chart| misfits(spec, &Value::Object(chart.values().clone()), "spec");
        let refused = charts.iter().flat_map(of_chart).filter(|misfit| matches!(misfit, Misfit::Refused { .. }));
        for misfit in refused.map(|misfit| misfit.to_string()).collect::<BTreeSet<_>>() {
            findings.warn(&crd.file, format!("of the chart's defaults, {misfit}"));
        }
    }
}

fn check_edit(file: &str, watch: &Watch, Edit { mut old, mut new, part, .. }: Edit, findings: &mut Findings) {
    let advice = update_advice(watch);
    match part {
        Part::StatusField => {}
        Part::Columns => findings.warn(file, format!("its columns are not those of the watch's outputs; {advice}")),
        Part::Spec(_) => {
            let mut refusals = Vec::new();
            if watch.api.is_some() && old.is_object() {
                crd::narrowings(&new, &old, "spec", &mut refusals);
            }
            [&mut old, &mut new].into_iter().for_each(remove_descriptions);
            let places = json::differences(&old, &new).replace("/properties/", ".").replace('/', ": ");
            let stale = format!("it is out of date, at spec{}; {advice}", places.replace(", ", ", spec"));
            if !refusals.is_empty() {
                findings.problem(file, format!("{stale}. It would refuse or prune fields of the watch's api"));
            } else if old != new {
                findings.warn(file, stale);
            }
        }
    }
}

fn remove_descriptions(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, value| keyword != "description" || !value.is_string());
    keywords.values_mut().for_each(remove_descriptions);
}
