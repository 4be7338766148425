//! `check`: whether the watches, charts, samples, CRDs and RBAC of the project in the working directory agree.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use helm_chart::{Capabilities, HelmVersion, Rendered};
use serde_json::Value;

use super::crd::misfits;
use super::rbac::{Needs, Rules, Verb};
use super::role::granted;
use super::text::indent;
use crate::charts::WantedChart;
use crate::json::{items, text};
use crate::preview::{self, Charts, Input, Proposal};
use crate::watches::{self, CrdPolicy, Grant, LoadedChart, Watch};

pub(super) const CRDS: &str = "config/crd/bases";
pub(super) const RBAC: &str = "config/rbac";
const SAMPLES: &str = "config/samples";

/// Each entry starts with the file that it is about.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

/// Needs a render's stack.
pub async fn check(watches_file: &Path) -> Findings {
    let mut findings = Findings::default();
    let (loaded, broken) = watches::load_each(watches_file).unwrap_or_else(|all| (Default::default(), all.0));
    findings.warnings.extend(loaded.warnings.iter().map(ToString::to_string));
    findings.problems.extend(broken.iter().map(ToString::to_string));
    let watches: Vec<_> = loaded.watches.into_iter().map(Arc::new).collect();
    let [mut crds, rbac, samples] = [CRDS, RBAC, SAMPLES].map(|folder| findings.read(folder));
    crds.retain(|crd| crd.object["kind"] == "CustomResourceDefinition");
    let granted = granted(&rbac);
    let charts = Charts::new(&watches);

    let mut renders: Vec<(Arc<Watch>, Rendered)> = Vec::new();
    for sample in &samples {
        // The watch of a sample or a CRD may be among the broken ones, which are reported already.
        renders.extend(findings.sample(sample, &watches, &charts, &crds, &samples, broken.is_empty()).await);
    }
    for crd in crds.iter().filter(|crd| broken.is_empty() && !watches.iter().any(|watch| defines(crd, watch))) {
        findings.problem(&crd.file, format!("no watch is for the kind {}", text(&crd.object["spec"]["names"]["kind"])));
    }
    findings.listed(&crds);

    let mut own = Rules::default();
    own.add("", "secrets", Verb::MANAGE);
    own.add("", "events", &[Verb::Create]);
    own.add("", "namespaces", &[Verb::Get]);
    findings.rights("the operator itself", &own, &granted);
    for watch in &watches {
        let place = format!("{}:{}", watches_file.display(), watch.line);
        let versions = findings.versions(&place, watch, &charts).await;
        let crd = crds.iter().find(|crd| defines(crd, watch));
        match crd {
            Some(crd) => findings.crd(crd, watch, &versions),
            None => findings
                .problem(&place, format!("no CRD in {CRDS} defines {} in the group {}", watch.kind, watch.group)),
        }
        let renders: Vec<_> = renders.extract_if(.., |(of, _)| Arc::ptr_eq(of, watch)).map(|(_, it)| it).collect();
        let plural = crd.map(|crd| text(&crd.object["spec"]["names"]["plural"]));
        findings.rights(&watch.kind, &needed(watch, plural, &versions, &renders), &granted);
    }
    findings
}

impl Findings {
    fn problem(&mut self, place: &str, what: impl AsRef<str>) {
        self.problems.push(format!("{place}: {}", what.as_ref()));
    }

    fn read(&mut self, folder: &str) -> Vec<Input> {
        let files = preview::files_in(folder.as_ref()).unwrap_or_default();
        let read =
            |file: &std::path::PathBuf| preview::read(file).map_err(|error| self.problems.push(error.to_string())).ok();
        files.iter().filter_map(read).flatten().collect()
    }

    /// Every version of the watch's chart that a resource can get.
    async fn versions(&mut self, place: &str, watch: &Arc<Watch>, charts: &Charts) -> Vec<Arc<LoadedChart>> {
        let covered = match charts.covered(watch).await {
            Ok(covered) => covered,
            Err(error) => {
                self.problem(place, error.to_string());
                return Vec::new();
            }
        };
        self.warnings.extend(covered.skipped.iter().map(|why| format!("{place}: one version cannot be used: {why}")));
        let missing =
            watch.chart.bundled().map(|chart| chart.helm.missing_dependencies().join(", ")).unwrap_or_default();
        if !missing.is_empty() {
            let path = &watch.chart;
            self.problem(place, format!("{path} lacks the dependencies {missing}; run `helm dependency build {path}`"));
        }
        covered.charts
    }

    async fn sample(
        &mut self,
        sample: &Input,
        watches: &[Arc<Watch>],
        charts: &Charts,
        crds: &[Input],
        samples: &[Input],
        knows_all_watches: bool,
    ) -> Option<(Arc<Watch>, Rendered)> {
        let Input { file, object } = sample;
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let Some(proposal) = self.or_report(Proposal::new(sample, watches, "default"))? else {
            // What a resource refers to, such as a Secret of values, may lie beside it.
            if knows_all_watches && api_version != "v1" {
                self.problem(file, format!("no watch is for the kind {kind} ({api_version})"));
            }
            return None;
        };
        self.warnings.extend(proposal.settings.warnings.iter().map(|warning| format!("{file}: {warning}")));
        if !proposal.is_selected {
            self.problem(file, "the operator would ignore it, as the watch's selector does not match its labels");
        }
        if let Some(crd) = crds.iter().find(|crd| defines(crd, &proposal.watch)) {
            match served(crd, api_version.rsplit('/').next().unwrap_or_default()) {
                Some(version) => {
                    let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
                    misfits(schema, &object["spec"], "spec").iter().for_each(|misfit| self.problem(file, misfit));
                }
                None => self.problem(file, format!("{} does not serve {api_version}", crd.file)),
            }
        }
        let values_from = self.or_report(proposal.values_from(samples, &mut Default::default()))?;
        let chart = self.or_report(proposal.chart(charts).await)?;
        let render_as = |helm| {
            let chart = chart.loaded().ok()?.helm.for_helm(helm).ok()?;
            let chart = WantedChart::Bundled(Arc::new(LoadedChart::new(chart)));
            proposal.render(&chart, &values_from, &Capabilities::offline(helm, None, &[]).ok()?).ok()
        };
        let helm = proposal.watch.helm_version;
        let rendered =
            self.or_report(proposal.render(&chart, &values_from, &Capabilities::offline(helm, None, &[]).ok()?));
        if rendered.is_none() && helm == HelmVersion::V3 && render_as(HelmVersion::V4).is_some() {
            self.problem(file, "its chart needs Helm 4, so add `helmVersion: 4` to the watch");
        }
        Some((proposal.watch.clone(), rendered?.0))
    }

    fn or_report<T>(&mut self, result: Result<T, preview::Error>) -> Option<T> {
        result.map_err(|error| self.problems.push(error.to_string())).ok()
    }

    fn crd(&mut self, crd: &Input, watch: &Watch, charts: &[Arc<LoadedChart>]) {
        let Some(version) = served(crd, &watch.version) else {
            return self
                .problem(&crd.file, format!("it does not serve {}, which is the version watched", watch.version));
        };
        if !version["subresources"]["status"].is_object() {
            self.problem(&crd.file, "the operator needs the status subresource: add `subresources: {status: {}}`");
        }
        let root = &version["schema"]["openAPIV3Schema"];
        let keeps_all = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
        let [spec, status] = ["spec", "status"].map(|field| root["properties"].get(field).unwrap_or(root));
        if !keeps_all(status) {
            self.problem(&crd.file, "the status would be pruned: give it `x-kubernetes-preserve-unknown-fields: true`");
        }
        // A schema may hide values from the kind's users on purpose.
        let of_chart = |chart: &Arc<LoadedChart>| misfits(spec, &Value::Object(chart.helm.values().clone()), "spec");
        let mut seen = HashSet::new();
        let misfits = charts.iter().flat_map(of_chart).filter(|misfit| seen.insert(misfit.clone()));
        self.warnings.extend(misfits.map(|misfit| format!("{}: of the chart's defaults, {misfit}", crd.file)));
    }

    /// A CRD that its kustomization leaves out is never installed.
    fn listed(&mut self, crds: &[Input]) {
        const FILE: &str = "config/crd/kustomization.yaml";
        let Some(kustomization) = self.or_report(preview::read(FILE.as_ref())).and_then(|mut all| all.pop()) else {
            return;
        };
        let listed: Vec<_> =
            items(&kustomization.object["resources"]).iter().map(|it| Path::new("config/crd").join(text(it))).collect();
        for crd in crds.iter().filter(|crd| !listed.iter().any(|path| Path::new(&crd.file).starts_with(path))) {
            self.problem(FILE, format!("its resources leave out {}", crd.file));
        }
        for path in listed.iter().filter(|path| path.starts_with(CRDS) && !path.exists()) {
            self.problem(FILE, format!("it lists {}, which does not exist", path.display()));
        }
    }

    fn rights(&mut self, whose: &str, needed: &Rules, granted: &[Value]) {
        let (delegating, lacking) = needed.beyond(granted).partition_delegating();
        let advice = |rules: &Rules| indent(&rules.to_yaml(), 2);
        if !lacking.is_empty() {
            self.problem(
                &format!("{RBAC}/role.yaml"),
                format!("{whose} needs these rules as well:\n{}", advice(&lacking)),
            );
        }
        if !delegating.is_empty() {
            self.warnings.push(format!(
                "{RBAC}/role.yaml: unless the operator holds every right that the roles of {whose} grant, it needs:\n{}",
                advice(&delegating).trim_end()
            ));
        }
    }
}

fn defines(crd: &Input, watch: &Watch) -> bool {
    crd.object["spec"]["group"] == watch.group && crd.object["spec"]["names"]["kind"] == watch.kind
}

fn served<'a>(crd: &'a Input, name: &str) -> Option<&'a Value> {
    items(&crd.object["spec"]["versions"]).iter().find(|version| version["name"] == name && version["served"] == true)
}

/// What `charts` can ask of whoever applies them. `renders` show what only a render can.
pub(super) fn needed_by_charts(watch: &Watch, charts: &[Arc<LoadedChart>], renders: &[Rendered]) -> Rules {
    let mut rules = Rules::default();
    for chart in charts {
        rules.extend(Needs::of(&chart.helm, renders, watch.crds != CrdPolicy::Skip).rules);
    }
    rules
}

/// What one watch asks of the operator's account. `plural` is unknown for a kind with no CRD.
fn needed(watch: &Watch, plural: Option<&str>, charts: &[Arc<LoadedChart>], renders: &[Rendered]) -> Rules {
    let mut rules = match watch.service_account {
        Some(_) => Rules::default(),
        None => needed_by_charts(watch, charts, renders),
    };
    if let Some(plural) = plural {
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
