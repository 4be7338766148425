//! The charts behind a kind, as `create api` and `update api` need them: checked, and in the right version of Helm.

use std::sync::Arc;

use helm_chart::{Capabilities, Chart, HelmVersion, Offline, Release, Rendered, Request};
use serde_json::{Value, json};

use super::{Error, Report};
use crate::charts::OnDemand;
use crate::repository::{Address, Reference};
use crate::watches::RepositoryChart;

/// Renders a first install with the chart's defaults.
pub fn render_defaults(chart: &Chart, release_name: &str) -> Result<Rendered, helm_chart::Error> {
    let release = Release { name: release_name.into(), namespace: "default".into(), revision: 1, is_install: true };
    let capabilities = Capabilities::offline(chart.helm_version(), None, &[])?;
    chart.render(&Request {
        release: &release,
        values: &Default::default(),
        capabilities: &capabilities,
        host: &Offline,
    })
}

/// The error that the chart has in Helm 3, if Helm 4 gets further with it.
pub fn needs_helm_4(chart: &Chart) -> Option<helm_chart::Error> {
    type Stage = fn(&Chart) -> Result<(), helm_chart::Error>;
    let stages: [Stage; 2] = [Chart::check, |chart| render_defaults(chart, "sample").map(drop)];
    let (stage, error) = stages.iter().find_map(|stage| Some((stage, stage(chart).err()?)))?;
    let in_helm_4 = chart.for_helm(HelmVersion::V4).and_then(|chart| stage(&chart));
    (chart.helm_version() == HelmVersion::V3 && in_helm_4.is_ok()).then_some(error)
}

/// The chart in this version of Helm, once it is known to load there.
pub fn checked(chart: &Chart, helm: HelmVersion) -> Result<Chart, Error> {
    let chart = chart.for_helm(helm)?;
    if let Some(error) = (helm == HelmVersion::V3).then(|| needs_helm_4(&chart)).flatten() {
        return Err(Error::NeedsHelm4(error));
    }
    chart.check()?;
    Ok(chart)
}

/// The keys of the `chart` map for a chart that was found at `reference`.
pub fn remote_keys(reference: &Reference, found: &Chart) -> Result<Value, Error> {
    let (repository, name) = reference.in_repository()?.ok_or(Error::NotInARepository)?;
    let digest = reference.chart.find("@sha256:").map_or("", |at| &reference.chart[at..]);
    let version = reference.version.clone().unwrap_or_else(|| format!("{}{digest}", found.version()));
    // The address is written as it is shown, so that a login in the URL stays out of the project.
    Ok(json!({"name": name, "repository": Address::parse(&repository)?.to_string(), "version": version}))
}

/// Every version that a resource can get from the repository that `keys` describe, newest first.
pub async fn covered(keys: &Value, helm: HelmVersion, may_pin: bool, report: &mut Report) -> Result<Vec<Chart>, Error> {
    let chart = RepositoryChart::parse(&keys.as_object().cloned().unwrap_or_default());
    let chart = Arc::new(chart.map_err(|error| Error::malformed("watches.yaml", format!("chart: {error}")))?);
    let covered = OnDemand::new(&chart, helm, None).covered(may_pin).await?;
    report
        .notes
        .extend(covered.skipped.iter().map(|why| format!("One version is left out, because it cannot be used: {why}")));
    Ok(covered.charts.iter().map(|chart| chart.helm.for_helm(helm)).collect::<Result<_, _>>()?)
}
