//! The release that a custom resource asks for. `run`, `render`, `diff` and `check` all start here.

use std::sync::Arc;

use helm_chart::{Capabilities, Host, Release, Rendered, Request, Values};
use serde_json::Value;

use super::error::Error;
use crate::charts::WantedChart;
use crate::digest::Digest;
use crate::json;
use crate::memory::Reservation;
use crate::storage::{Inputs, Location, RevisionState};
use crate::watches::{ApiViolation, LoadedChart, ResourceValues, Watch, digest_for};

#[derive(Clone)]
pub struct Desired {
    pub chart: WantedChart,
    pub location: Location,
    /// Every layer above the chart's own values, merged.
    pub values: Arc<Values>,
    pub inputs: Inputs,
    /// The digest of the values from `values-from`, if there are any.
    pub values_from: Option<Digest>,
    /// The memory of `values`.
    _memory: Arc<Reservation>,
}

impl Desired {
    /// What a resource gives the chart. `values_from` holds the values of the annotation `values-from`, already merged
    /// in their order, and `metadata` is from `Watch::metadata_for_mappings`.
    pub fn resource_values(
        watch: &Watch,
        chart: &WantedChart,
        values_from: Values,
        spec: Values,
        metadata: &Value,
    ) -> Result<ResourceValues, ApiViolation> {
        let Some(api) = &watch.api else { return Ok(ResourceValues { values_from, spec, mapped: Values::new() }) };
        let values = api.values(values_from, spec, metadata)?;
        // Nothing is rendered without the chart, and this runs again when it has arrived.
        if let Ok(chart) = chart.loaded() {
            api.check_types(&values, &watch.default_values, &chart.helm)?;
        }
        Ok(values)
    }

    /// Merges the layers in the order of `layers`, without a copy of any value of the resource.
    pub fn new(watch: &Watch, chart: WantedChart, location: Location, of_resource: ResourceValues) -> Self {
        let values_from = (!of_resource.values_from.is_empty()).then(|| Digest::of_json(&of_resource.values_from));
        let mut values = watch.default_values.clone();
        for layer in [of_resource.values_from, of_resource.spec, of_resource.mapped] {
            helm_chart::merge_values(&mut values, layer);
        }
        json::overlay(&mut values, &watch.values);
        json::overlay(&mut values, &watch.overrides.values);
        let (of_chart, of_watch) = match &chart {
            WantedChart::Bundled(chart) => (chart.helm.digest(), watch.digest),
            WantedChart::FromRepository { id, .. } => {
                (id.digest.0, Digest::of([&id.digest.0[..], watch.digest.as_ref()]))
            }
        };
        let Location { namespace, name, .. } = &location;
        let content =
            digest_for(watch.helm_version, &[&of_chart, namespace.as_bytes(), name.as_bytes(), &json::bytes(&values)]);
        let inputs =
            Inputs { content, watch: of_watch, patches: watch.post_renderer.as_ref().map(|changes| changes.digest) };
        Self { chart, location, values: Arc::new(values), inputs, values_from, _memory: Arc::default() }
    }

    /// Only a render needs this, so a release stays as it is while its repository is down.
    pub fn loaded_chart(&self) -> Result<&Arc<LoadedChart>, Error> {
        self.chart.loaded().map_err(|why| Error::ChartUnavailable(why.to_owned()))
    }

    /// Records in a revision's state that it has these inputs.
    pub fn record_in(&self, state: &mut RevisionState) {
        state.inputs = self.inputs;
        state.values_from = self.values_from;
        state.chart = self.chart.id().cloned().map(Box::new);
    }

    /// Keeps `memory` reserved for as long as the values are in use.
    pub fn holding(self, memory: Reservation) -> Self {
        Self { _memory: Arc::new(memory), ..self }
    }

    /// The same release with other values.
    pub fn with_values(&self, values: Values) -> Self {
        Self { values: Arc::new(values), ..self.clone() }
    }

    /// The layers above the chart's own values, weakest first.
    pub fn layers<'a>(watch: &'a Watch, of_resource: &'a ResourceValues) -> [(&'static str, &'a Values); 6] {
        [
            ("defaultValues", &watch.default_values),
            ("values-from", &of_resource.values_from),
            ("spec", &of_resource.spec),
            ("api.mappings", &of_resource.mapped),
            ("values", &watch.values),
            ("overrideValues", &watch.overrides.values),
        ]
    }

    /// The `.Release` of a first install.
    pub fn first_release(&self) -> Release {
        let Location { namespace, name, .. } = self.location.clone();
        Release { name, namespace, revision: 1, is_install: true }
    }

    /// The calling thread needs a stack of `helm_chart::STACK_SIZE`.
    pub fn render(&self, release: &Release, capabilities: &Capabilities, host: &dyn Host) -> Result<Rendered, Error> {
        Ok(self.loaded_chart()?.helm.render(&Request { release, values: &self.values, capabilities, host })?)
    }
}
