//! `check`: whether the watches, charts, samples, CRDs and RBAC of the project in the working directory agree.

mod crds;
mod election;
mod keys;
mod rights;
mod samples;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use helm_chart::Chart;

pub(super) use rights::needed_by_charts;

use super::dockerfile;
use super::olm_rights::OlmRights;
use super::role::Granted;
use crate::preview::{self, Charts, Input};
use crate::watches::{self, KindDesign, LoadedChart, Watch};

pub(super) const CRDS: &str = "config/crd/bases";
pub(super) const RBAC: &str = "config/rbac";
const SAMPLES: &str = "config/samples";

/// Each entry starts with the file that it is about.
#[derive(Default)]
pub struct Findings {
    /// What keeps the operator from starting, or a sample from being installed.
    pub problems: Vec<String>,
    /// What may be meant, or matters only for other values than those of the samples.
    pub warnings: Vec<String>,
}

/// What the checks of a project share.
struct Project {
    watches_file: PathBuf,
    watches: Vec<Arc<Watch>>,
    /// If not, a sample or a CRD with no watch may have one among the broken ones, which are reported already.
    has_all_watches: bool,
    charts: Charts,
    crds: Vec<Input>,
    samples: Vec<Input>,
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
    let (charts, has_all_watches) = (Charts::new(&watches), broken.is_empty());
    let project = Project { watches_file: watches_file.into(), watches, has_all_watches, charts, crds, samples };

    let mut renders = Vec::new();
    for sample in &project.samples {
        renders.extend(samples::render(&project, sample, &mut findings).await);
    }
    crds::check_all(&project, &mut findings);
    let granted = Granted::of(&rbac);
    let olm = OlmRights::read(&rbac);
    rights::check_own(&granted, &olm, &mut findings);
    election::check(&rbac, &mut findings);
    for watch in &project.watches {
        let versions = project.versions(watch, &mut findings).await;
        let charts: Vec<Chart> = versions.iter().filter_map(|it| it.helm.for_helm(watch.helm_version).ok()).collect();
        let renders: Vec<_> = renders.extract_if(.., |sample| Arc::ptr_eq(&sample.watch, watch)).collect();
        if let Ok(design) = KindDesign::of(watch, watches_file) {
            crds::check_one(&project, watch, &design, &charts, &mut findings);
            keys::check_values(&|key| project.place_of_key(watch, key), &design, &charts, &mut findings);
        }
        keys::check_on_samples(&|key| project.place_of_key(watch, key), watch, &renders, &mut findings);
        rights::check_watch(watch, project.crd_of(watch), &versions, renders, &granted, &olm, &mut findings);
        check_image(watch, &mut findings);
    }
    findings
}

impl Project {
    fn place(&self, watch: &Watch) -> String {
        format!("{}:{}", self.watches_file.display(), watch.line)
    }

    fn place_of_key(&self, watch: &Watch, key: &str) -> String {
        format!("{}:{}: {key}", self.watches_file.display(), watch.line_of_key(&self.watches_file, key))
    }

    fn crd_of(&self, watch: &Watch) -> Option<&Input> {
        let defines = |crd: &&Input| {
            crd.object["spec"]["group"] == watch.group && crd.object["spec"]["names"]["kind"] == watch.kind
        };
        self.crds.iter().find(defines)
    }

    /// Reports a sample or a CRD that no watch is for, if it looks like a mistake. Others are for what a chart installs.
    fn check_unwatched(&self, file: &str, group: &str, kind: &str, findings: &mut Findings) {
        if self.has_all_watches && self.watches.iter().any(|watch| watch.group == group || watch.kind == kind) {
            findings.warn(file, format!("no watch is for the kind {kind} in the group {group:?}"));
        }
    }

    /// Every version of the watch's chart that a resource can get.
    async fn versions(&self, watch: &Arc<Watch>, findings: &mut Findings) -> Vec<Arc<LoadedChart>> {
        let place = &self.place(watch);
        let covered = match self.charts.covered(watch).await {
            Ok(covered) => covered,
            Err(error) => {
                findings.problem(place, error.to_string());
                return Vec::new();
            }
        };
        for why in &covered.skipped {
            findings.warn(place, format!("one version cannot be used: {why}"));
        }
        let missing =
            watch.chart.bundled().map(|chart| chart.helm.missing_dependencies().join(", ")).unwrap_or_default();
        if !missing.is_empty() {
            let path = &watch.chart;
            findings
                .problem(place, format!("{path} lacks the dependencies {missing}; run `helm dependency build {path}`"));
        }
        covered.charts
    }
}

fn check_image(watch: &Watch, findings: &mut Findings) {
    let Some(path) = watch.api.as_ref().and_then(|api| dockerfile::in_context(api.schema_file.as_ref()?)) else {
        return;
    };
    for (file, edit) in dockerfile::EDITS {
        if std::fs::read_to_string(file).is_ok_and(|text| edit(&text, &path).is_some()) {
            findings.problem(file, format!("the image would lack {path}; {}", update_advice(watch)));
        }
    }
}

fn update_advice(watch: &Watch) -> String {
    format!("run `helm-operator update api --kind {}`", watch.kind)
}

impl Findings {
    fn problem(&mut self, place: &str, what: impl AsRef<str>) {
        self.problems.push(format!("{place}: {}", what.as_ref()));
    }

    fn warn(&mut self, place: &str, what: impl AsRef<str>) {
        self.warnings.push(format!("{place}: {}", what.as_ref()));
    }

    fn read(&mut self, folder: &str) -> Vec<Input> {
        let files = preview::files_in(folder.as_ref()).unwrap_or_default();
        files.iter().filter_map(|file| self.or_report(preview::read(file))).flatten().collect()
    }

    fn or_report<T>(&mut self, result: Result<T, preview::Error>) -> Option<T> {
        result.map_err(|error| self.problems.push(error.to_string())).ok()
    }
}
