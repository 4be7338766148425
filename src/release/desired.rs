//! What a resource asks for. `run`, `render`, `diff` and `check` all start here.

use std::sync::Arc;

use helm_chart::{Capabilities, Host, Release, Rendered, Request, Values};

use super::record::Inputs;
use crate::digest::Digest;
use crate::json;
use crate::watches::Watch;

#[derive(Clone)]
pub struct Desired {
    pub watch: Arc<Watch>,
    pub namespace: String,
    pub name: String,
    /// Every layer above the chart's own values, merged.
    pub values: Arc<Values>,
    pub inputs: Inputs,
}

impl Desired {
    /// `sources` holds the values of `values-from`, already merged in their order.
    pub fn new(watch: Arc<Watch>, namespace: &str, name: &str, sources: &Values, spec: &Values) -> Self {
        let mut values = Values::new();
        for (_, layer) in Self::layers(&watch, sources, spec) {
            json::overlay(&mut values, layer);
        }
        let content =
            Digest::of([&watch.chart.digest()[..], namespace.as_bytes(), name.as_bytes(), &json::bytes(&values)]);
        let inputs = Inputs { content, watch: watch.digest };
        Self { watch, namespace: namespace.into(), name: name.into(), values: Arc::new(values), inputs }
    }

    /// The layers above the chart's own values, weakest first.
    pub fn layers<'a>(watch: &'a Watch, sources: &'a Values, spec: &'a Values) -> [(&'static str, &'a Values); 4] {
        [
            ("values-from", sources),
            ("spec", spec),
            ("values", &watch.values),
            ("overrideValues", &watch.overrides.values),
        ]
    }

    /// Needs a thread with `helm_chart::STACK_SIZE`.
    pub fn render(
        &self,
        revision: u32,
        is_install: bool,
        capabilities: &Capabilities,
        host: &dyn Host,
    ) -> Result<Rendered, helm_chart::Error> {
        let release = Release { name: self.name.clone(), namespace: self.namespace.clone(), revision, is_install };
        self.watch.chart.render(&Request { release: &release, values: &self.values, capabilities, host })
    }
}
