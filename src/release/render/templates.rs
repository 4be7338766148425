//! Runs a chart's templates on another thread, with the APIs that the cluster will have when the release is applied.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use helm_chart::{Capabilities, Consulted, CrdFile, Release, RenderedRelease, Request};
use tokio::time::Instant;

use super::secrets::register_failed_render;
use super::{RenderOptions, Renderer, SECRETS};
use crate::cluster::{ApiContext, ApiResource, Catalog};
use crate::manifest::Document;
use crate::memory::{self, Reservation};
use crate::redact::Redactor;
use crate::release::desired::Desired;
use crate::release::error::{Error, ErrorClass};
use crate::release::generated::Drawn;
use crate::release::host::{ClusterHost, LookupLog};
use crate::storage::{Content, RecordedChart, StoredHook};
use crate::sync::{offload, offload_if};
use crate::telemetry::metrics::METRICS;
use crate::watches::{ChartCrds, CrdPolicy};

/// The output of the template engine, before the manifest is parsed.
pub(super) struct Output {
    pub content: Content,
    pub consulted: Consulted,
    pub lookups: LookupLog,
    pub drawn: Drawn,
    /// The files in `crds/` of the charts that took part.
    crd_files: Vec<CrdFile>,
}

impl Renderer<'_> {
    /// Helm reads discovery before every render. Here it is read only if the render may have missed a new API.
    pub(super) async fn run_with_fresh_catalog(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        redactor: &mut Redactor,
    ) -> Result<(Output, Vec<Document>, Arc<Catalog>), Error> {
        desired.loaded_chart()?;
        let mut catalog = self.catalog();
        let mut result = self.run_assuming_crds(desired, options, &catalog, redactor).await;
        let may_have_missed_an_api = match &result {
            Ok((Output { consulted, .. }, _)) => {
                consulted.all_api_versions || consulted.api_versions.values().any(|is_served| !is_served)
            }
            Err(_) => self.memory().shortfall().is_none(),
        };
        if may_have_missed_an_api {
            let cached = std::mem::replace(&mut catalog, self.fresh_catalog().await?);
            if catalog.apis != cached.apis {
                drop(result);
                result = self.run_assuming_crds(desired, options, &catalog, redactor).await;
            }
        }
        result.map(|(output, crds)| (output, crds, catalog))
    }

    /// Helm creates `crds/` and then renders. This renders as if that had happened, so that an error changes nothing. It
    /// also returns the documents from `crds/` that must be applied.
    async fn run_assuming_crds(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        catalog: &Catalog,
        redactor: &mut Redactor,
    ) -> Result<(Output, Vec<Document>), Error> {
        let policy = self.options.watch.crds;
        let chart = desired.loaded_chart()?;
        let will_be_created =
            |kind: &&Arc<ApiResource>| policy != CrdPolicy::Skip && !catalog.serves(&kind.api_version, &kind.kind);
        let mut assumed: Vec<_> = chart.crds.kinds().filter(will_be_created).cloned().collect();
        loop {
            let capabilities =
                if assumed.is_empty() { catalog.capabilities.clone() } else { catalog.capabilities_with(&assumed) };
            let output = self.run_templates(desired, options, capabilities, redactor).await?;
            let mut crds = Vec::new();
            for file in chart.crds.files_to_read(&output.crd_files, policy, catalog) {
                let documents = self.parse_crds(file).await?;
                crds.extend(documents.into_iter().filter(|crd| ChartCrds::must_apply(crd, policy, catalog)));
            }
            // The first guess includes the CRDs of subcharts that turn out to be disabled.
            let guessed = assumed.len();
            assumed.retain(|kind| crds.iter().any(|crd| crd.defines.contains(kind)));
            let has_read_apis = output.consulted.all_api_versions || !output.consulted.api_versions.is_empty();
            if assumed.len() == guessed || !has_read_apis {
                return Ok((output, crds));
            }
        }
    }

    async fn run_templates(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        capabilities: Capabilities,
        redactor: &mut Redactor,
    ) -> Result<Output, Error> {
        let host = ClusterHost::new(self.lookups.clone(), &options.variation);
        let release = Release { revision: options.revision, is_install: options.is_install, ..desired.first_release() };
        let (wanted, chart) = (desired.clone(), desired.loaded_chart()?.clone());
        let (post_renderer, share) = (self.options.watch.post_renderer.clone(), self.memory().clone());
        let started = Instant::now();
        let (result, mut lookups, drawn) = offload(move || {
            let request =
                Request { release: &release, values: &wanted.values, capabilities: &capabilities, host: &host };
            let result = chart.helm.render_release(&request).map_err(Error::from).and_then(|mut rendered| {
                if let Some(changes) = post_renderer {
                    let RenderedRelease { manifest, hooks, .. } = &mut rendered;
                    Error::from_post_render(changes.run(manifest, hooks, &release.namespace, &share))?;
                }
                Ok(rendered)
            });
            let (lookups, drawn, memory) = host.finish();
            (result.and_then(|rendered| content_of(rendered, &wanted, &release, &drawn, memory)), lookups, drawn)
        })
        .await;
        let labels = [("kind", self.options.watch.kind.clone())];
        METRICS.render_time.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        self.has_looked_up.fetch_or(lookups.calls > 0, Ordering::Relaxed);
        let error = match (result, lookups.error.take()) {
            (Ok((content, consulted, crd_files)), _) => {
                return Ok(Output { content, consulted, lookups, drawn, crd_files });
            }
            // A lookup that failed because of the cluster must be retried sooner than a broken template.
            (Err(_), Some(cause)) if cause.class() != ErrorClass::InvalidInput || cause.is_over_budget() => cause,
            (Err(error), _) => error,
        };
        register_failed_render(redactor, desired, &lookups, &drawn, self.memory()).await.context("mask", SECRETS)?;
        Err(error)
    }

    async fn parse_crds(&self, file: &CrdFile) -> Result<Vec<Document>, Error> {
        // The text is copied once when it is unpacked.
        let _text = self.memory().reserve(2 * file.size()).context("read", file.path())?;
        let packed = file.clone();
        let crd = offload_if(memory::is_slow(file.size()), move || packed.read()).await;
        self.parse(&crd.text, &crd.path).await
    }
}

/// `memory` is the render's. The content keeps as much of it as it needs.
fn content_of(
    rendered: RenderedRelease,
    desired: &Desired,
    release: &Release,
    drawn: &Drawn,
    mut memory: Reservation,
) -> Result<(Content, Consulted, Vec<CrdFile>), Error> {
    let chart = RecordedChart::rendered(&desired.loaded_chart()?.helm, rendered.stored_chart);
    let mut content = Content {
        name: release.name.clone(),
        namespace: release.namespace.clone(),
        revision: release.revision,
        chart,
        config: serde_json::value::to_raw_value(&*desired.values).context("encode", "the values")?,
        manifest: rendered.manifest.into(),
        hooks: rendered.hooks.into_iter().map(StoredHook::from).collect(),
        notes: rendered.notes,
        draws: drawn.to_store(),
        rest: Default::default(),
        memory: Default::default(),
    };
    memory.resize(content.size()).context("render", "the chart")?;
    content.memory = Arc::new(memory);
    Ok((content, rendered.consulted, rendered.crds))
}
