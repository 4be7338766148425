//! Checks that each sample would be stored as it is, and renders.

use std::sync::Arc;

use helm_chart::{Capabilities, HelmVersion, Rendered};

use super::crds::served;
use super::{Findings, Project};
use crate::charts::WantedChart;
use crate::cluster::ApiResource;
use crate::json::text;
use crate::postrender::Matches;
use crate::preview::{Input, Proposal};
use crate::scaffold::crd::misfits;
use crate::watches::{LoadedChart, Watch};

pub struct RenderedSample {
    pub file: String,
    pub watch: Arc<Watch>,
    pub rendered: Rendered,
    pub matches: Matches,
}

pub async fn render(project: &Project, sample: &Input, findings: &mut Findings) -> Option<RenderedSample> {
    let Input { file, object } = sample;
    let api_version = text(&object["apiVersion"]);
    let Some(proposal) = findings.or_report(Proposal::new(sample, &project.watches, "default"))? else {
        project.check_unwatched(file, ApiResource::group_of(api_version), text(&object["kind"]), findings);
        return None;
    };
    proposal.settings.warnings.iter().for_each(|warning| findings.warn(file, warning));
    if !proposal.is_selected {
        findings.problem(file, "the operator would ignore it, as the watch's selector does not match its labels");
    }
    if let Some(crd) = project.crd_of(&proposal.watch) {
        match served(crd, api_version.rsplit('/').next().unwrap_or_default()) {
            Some(version) => {
                let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
                misfits(schema, &object["spec"], "spec")
                    .iter()
                    .for_each(|misfit| findings.problem(file, misfit.to_string()));
            }
            None => findings.problem(file, format!("{} does not serve {api_version}", crd.file)),
        }
    }
    let values_from = findings.or_report(proposal.values_from(&project.samples, &mut Default::default()))?;
    let chart = findings.or_report(proposal.chart(&project.charts).await)?;
    let render_as = |helm| {
        let chart = chart.loaded().ok()?.helm.for_helm(helm).ok()?;
        let chart = WantedChart::Bundled(Arc::new(LoadedChart::new(chart)));
        proposal.render(&chart, &values_from, &Capabilities::offline(helm, None, &[]).ok()?).ok()
    };
    let helm = proposal.watch.helm_version;
    let result =
        findings.or_report(proposal.render(&chart, &values_from, &Capabilities::offline(helm, None, &[]).ok()?));
    if result.is_none() && helm == HelmVersion::V3 && render_as(HelmVersion::V4).is_some() {
        findings.problem(file, "its chart needs Helm 4, so add `helmVersion: 4` to the watch");
    }
    let (rendered, matches) = result?;
    Some(RenderedSample { file: file.clone(), watch: proposal.watch.clone(), rendered, matches })
}
