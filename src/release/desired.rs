//! The release that a custom resource asks for. `run`, `render`, `diff` and `check` all start here.

use std::sync::Arc;

use helm_chart::{Capabilities, Host, Release, Rendered, Request, Values};

use super::error::Error;
use crate::charts::WantedChart;
use crate::digest::Digest;
use crate::json;
use crate::memory::Reservation;
use crate::storage::{Inputs, Location, RevisionState};
use crate::watches::{LoadedChart, Watch, digest_for};

#[derive(Clone)]
pub struct Desired {
    pub chart: WantedChart,
    pub location: Location,
    /// Every layer above the chart's own values, merged.
    pub values: Arc<Values>,
    pub inputs: Inputs,
    /// The memory of `values`.
    _memory: Arc<Reservation>,
}

impl Desired {
    /// `values_from` holds the values of the annotation `values-from`, already merged in their order.
    pub fn new(watch: &Watch, chart: WantedChart, location: Location, values_from: &Values, spec: &Values) -> Self {
        Self::from_layers(watch, chart, location, values_from.clone(), spec.clone())
    }

    /// Like `new`, without a copy of any value of the resource.
    pub fn from_layers(
        watch: &Watch,
        chart: WantedChart,
        location: Location,
        values_from: Values,
        spec: Values,
    ) -> Self {
        let mut values = values_from;
        helm_chart::merge_values(&mut values, spec);
        for (_, layer) in Self::layers(watch, &Values::new(), &Values::new()) {
            json::overlay(&mut values, layer);
        }
        let (of_chart, of_watch) = match &chart {
            WantedChart::Bundled(chart) => (chart.helm.digest(), watch.digest),
            WantedChart::FromRepository { id, .. } => {
                (id.digest.0, Digest::of([&id.digest.0[..], watch.digest.as_ref()]))
            }
        };
        let Location { namespace, name, .. } = &location;
        let content =
            digest_for(watch.helm_version, &[&of_chart, namespace.as_bytes(), name.as_bytes(), &json::bytes(&values)]);
        let inputs = Inputs { content, watch: of_watch };
        Self { chart, location, values: Arc::new(values), inputs, _memory: Arc::default() }
    }

    /// Only a render needs this, so a release stays as it is while its repository is down.
    pub fn loaded_chart(&self) -> Result<&Arc<LoadedChart>, Error> {
        self.chart.loaded().map_err(|why| Error::ChartUnavailable(why.to_owned()))
    }

    /// Records in a revision's state that it has these inputs.
    pub fn record_in(&self, state: &mut RevisionState) {
        state.inputs = self.inputs;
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
    pub fn layers<'a>(watch: &'a Watch, values_from: &'a Values, spec: &'a Values) -> [(&'static str, &'a Values); 4] {
        [
            ("values-from", values_from),
            ("spec", spec),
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
