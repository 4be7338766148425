//! Renders a release for its cluster, and resolves manifests to objects there. Nothing here writes to the cluster.

use std::collections::HashSet;
use std::sync::Arc;

use helm_chart::{Capabilities, Consulted, Release, Rendered};
use serde_json::Value;
use tokio::time::Instant;

use super::compare::{self, Decision, Hooks, Render, Stored, Variation};
use super::desired::Desired;
use super::error::{Error, ErrorClass};
use super::lookup::{ClusterHost, LookupClient, LookupLog, Lookups};
use super::options::ReleaseOptions;
use super::target::TargetCluster;
use crate::cluster::{Api, ApiContext, ApiResource, Catalog, ObjectId};
use crate::manifest::{self, Document, Object};
use crate::redact::Redactor;
use crate::resource::Status;
use crate::storage::{
    Content, Operation, Record, RecordedLookup, RenderDependencies, RevisionState, StoredHook, is_test_only,
};
use crate::sync::offload;
use crate::telemetry::metrics::METRICS;
use crate::watches::CrdPolicy;

/// More lookups than this would not fit in the record's annotations. A change to a later one goes unnoticed.
const MAX_RECORDED_LOOKUPS: usize = 200;

/// A revision that is not stored yet.
pub struct RenderedRelease {
    pub content: Content,
    pub dependencies: Option<Box<RenderDependencies>>,
    pub objects: Vec<Object>,
    /// The objects from `crds/` that must be applied first.
    pub crds: Vec<Object>,
    /// The objects that the chart looked up by name.
    looked_up: Vec<ObjectId>,
}

impl RenderedRelease {
    /// Whether the render used randomness or the clock.
    pub fn is_random(&self) -> bool {
        self.dependencies.as_ref().is_some_and(|dependencies| dependencies.random)
    }
}

pub struct RenderOptions {
    revision: u32,
    is_install: bool,
    variation: Variation,
}

impl RenderOptions {
    pub fn for_new(revision: u32, operation: Operation) -> Self {
        Self { revision, is_install: operation == Operation::Install, variation: Variation::default() }
    }

    /// Gives the chart the `.Release` that a stored revision was rendered with.
    pub fn like(record: &Record) -> Self {
        Self { revision: record.revision(), is_install: record.is_install(), variation: Variation::default() }
    }
}

/// The output of the template engine, before the manifest is parsed.
struct Output {
    rendered: Rendered,
    lookups: LookupLog,
    /// The documents from `crds/` that must be applied.
    crds: Vec<Document>,
}

/// Every method that reads a manifest registers its Secrets with the redactor, before an error can quote them.
pub struct Renderer<'a> {
    options: &'a ReleaseOptions<'a>,
    target: &'a TargetCluster,
    lookups: LookupClient,
    /// Discovery that was read after this time is fresh enough, so a backlog of reconciles shares one read.
    requested_at: Instant,
}

impl<'a> Renderer<'a> {
    /// `api` is the client for the chart's lookups.
    pub fn new(options: &'a ReleaseOptions<'a>, target: &'a TargetCluster, api: Api, requested_at: Instant) -> Self {
        let lookups = LookupClient::new(target, api, options.watch, options.tenant_namespace());
        Self { options, target, lookups, requested_at }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.target.cluster.discovery.catalog()
    }

    /// Whether a `lookup` or a capability that the revision was rendered with has changed since.
    pub async fn has_cluster_changed(&self, state: &RevisionState, lookups: Lookups) -> bool {
        self.lookups.has_cluster_changed(state, lookups).await
    }

    /// Renders the chart, and checks the result against the watch's policy.
    pub async fn render(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        redactor: &mut Redactor,
    ) -> Result<RenderedRelease, Error> {
        let (Output { rendered, lookups, crds }, catalog) = self.run_with_fresh_catalog(desired, options).await?;
        let content = Content {
            name: desired.location.name.clone(),
            namespace: desired.location.namespace.clone(),
            revision: options.revision,
            chart: rendered.stored_chart,
            config: serde_json::value::to_raw_value(&*desired.values).context("encode", "the values")?,
            manifest: rendered.manifest,
            hooks: rendered.hooks.into_iter().map(StoredHook::from).collect(),
            notes: rendered.notes,
            rest: Default::default(),
        };
        let (content, documents) =
            offload(move || manifest::parse(&content.manifest, "the chart").map(|documents| (content, documents)))
                .await?;
        register_secrets(redactor, &content, &documents);
        let (objects, crds) = self.resolve_release(&content, &documents, &crds).await?;
        Ok(RenderedRelease {
            looked_up: lookups.results.iter().filter_map(|(key, _)| key.object_id(&catalog)).collect(),
            dependencies: dependencies(&rendered.consulted, lookups, &catalog, &objects),
            content,
            objects,
            crds,
        })
    }

    /// Makes a new revision from a stored manifest, generated passwords included. The record must be verified.
    pub async fn reuse(
        &self,
        record: &Record,
        revision: u32,
        redactor: &mut Redactor,
    ) -> Result<RenderedRelease, Error> {
        let content = record.content().for_revision(revision);
        let documents = manifest::parse(&content.manifest, "the stored manifest")?;
        register_secrets(redactor, &content, &documents);
        let (objects, crds) = self.resolve_release(&content, &documents, &[]).await?;
        let dependencies = record.state.as_ref().and_then(|state| state.dependencies.clone());
        Ok(RenderedRelease { content, dependencies, objects, crds, looked_up: Vec::new() })
    }

    /// Runs the renders that `compare` asks for. `None` if the deployed revision needs an upgrade. Otherwise, the render
    /// that it matches, and the hooks to keep.
    pub async fn compare(
        &self,
        desired: &Desired,
        record: &Record,
        status: &Status,
        redactor: &mut Redactor,
    ) -> Result<Option<(RenderedRelease, Hooks)>, Error> {
        let is_verified = status.is_verified(record);
        let has_wanted_values = record.has_values(&desired.values);
        let mut stored_objects = None;
        let mut done: Vec<(Variation, RenderedRelease)> = Vec::new();
        loop {
            let renders: Vec<Render> =
                done.iter().map(|(variation, rendered)| as_render(variation, rendered)).collect();
            let objects = stored_objects.as_deref().unwrap_or_default();
            let stored = Stored { content: record.content(), is_verified, has_wanted_values, objects };
            let options = match compare::compare(&stored, &renders) {
                Decision::Keep { render, hooks } => return Ok(Some((done.swap_remove(render).1, hooks))),
                Decision::Upgrade => return Ok(None),
                Decision::RenderAgain(variation) => RenderOptions { variation, ..RenderOptions::like(record) },
            };
            let rendered = match self.render(desired, &options, redactor).await {
                // Some charts fail on an upgrade if `lookup` does not find their password.
                Err(Error::Render(_)) if !options.variation.hidden.is_empty() => return Ok(None),
                result => result?,
            };
            // The stored manifest is parsed only if `compare` can need its objects.
            if stored_objects.is_none()
                && !rendered.looked_up.is_empty()
                && rendered.content.manifest != record.content().manifest
            {
                stored_objects =
                    Some(self.objects_of(record, redactor).await?.iter().map(Object::id).collect::<Vec<_>>());
            }
            done.push((options.variation, rendered));
        }
    }

    /// The objects of a stored revision whose kinds are still served.
    pub async fn objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        let content = record.content().clone();
        let documents = offload(move || manifest::parse_lossy(&content.manifest)).await;
        register_secrets(redactor, record.content(), &documents);
        self.resolve_stored(&documents).await
    }

    /// Like `manifest::resolve_stored`, but reads discovery again before it takes a kind to be gone.
    pub async fn resolve_stored(&self, documents: &[Document]) -> Result<Vec<Object>, Error> {
        let mut catalog = self.catalog();
        if documents.iter().any(|document| !catalog.serves(&document.api_version, &document.kind)) {
            catalog = self.fresh_catalog().await?;
        }
        Ok(manifest::resolve_stored(documents, &catalog, &self.options.location().namespace))
    }

    /// Resolves documents that are about to be applied. `defined` holds the kinds that the release itself will define.
    pub async fn resolve(&self, documents: &[Document], defined: &[Arc<ApiResource>]) -> Result<Vec<Object>, Error> {
        let mut catalog = self.catalog();
        let mut objects = Vec::with_capacity(documents.len());
        for document in documents {
            if !catalog.serves(&document.api_version, &document.kind) {
                catalog = self.fresh_catalog().await?;
            }
            let resource =
                manifest::find_resource(document, &catalog, defined).ok_or_else(|| Error::unserved(document))?;
            objects.push(document.resolve(resource, &self.options.location().namespace));
        }
        Ok(objects)
    }

    /// Returns a revision's objects and CRDs, and checks those and its hooks against the watch's policy.
    async fn resolve_release(
        &self,
        content: &Content,
        documents: &[Document],
        crds: &[Document],
    ) -> Result<(Vec<Object>, Vec<Object>), Error> {
        let mut hooks = Vec::new();
        for hook in content.hooks.iter().filter(|hook| !is_test_only(&hook.events)) {
            hooks.extend(manifest::parse(&hook.manifest, &hook.path)?);
        }
        let defined: Vec<_> =
            documents.iter().chain(crds).chain(&hooks).flat_map(|document| document.defines.clone()).collect();
        let objects = manifest::deduplicate(self.resolve(documents, &defined).await?);
        let crds = self.resolve(crds, &defined).await?;
        if let Some(policy) = &self.options.watch.policy {
            policy.check_namespace(&content.namespace, self.options.tenant_namespace()).map_err(|violation| {
                Error::Policy { what: format!("the release {}", self.options.location()), violation }
            })?;
            let hooks = self.resolve(&hooks, &defined).await?;
            for object in objects.iter().chain(&crds).chain(&hooks) {
                self.options.check_policy(&object.reference)?;
            }
        }
        Ok((objects, crds))
    }

    /// Helm reads discovery before every render. Here it is read only if the render may have missed a new API.
    async fn run_with_fresh_catalog(
        &self,
        desired: &Desired,
        options: &RenderOptions,
    ) -> Result<(Output, Arc<Catalog>), Error> {
        let cached = self.catalog();
        let result = self.run_assuming_crds(desired, options, &cached).await;
        let may_have_missed_an_api = match &result {
            Ok(Output { rendered: Rendered { consulted, .. }, .. }) => {
                consulted.all_api_versions || consulted.api_versions.values().any(|is_served| !is_served)
            }
            Err(_) => true,
        };
        if !may_have_missed_an_api {
            return Ok((result?, cached));
        }
        let fresh = self.fresh_catalog().await?;
        if fresh.apis == cached.apis {
            return Ok((result?, fresh));
        }
        Ok((self.run_assuming_crds(desired, options, &fresh).await?, fresh))
    }

    /// Helm creates `crds/` and then renders. This renders as if that had happened, so that an error changes nothing.
    async fn run_assuming_crds(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        catalog: &Catalog,
    ) -> Result<Output, Error> {
        let policy = self.options.watch.crds;
        let will_be_created =
            |kind: &&Arc<ApiResource>| policy != CrdPolicy::Skip && !catalog.serves(&kind.api_version, &kind.kind);
        let mut assumed: Vec<_> = desired.chart.crds.kinds().filter(will_be_created).cloned().collect();
        loop {
            let capabilities =
                if assumed.is_empty() { catalog.capabilities.clone() } else { catalog.capabilities_with(&assumed) };
            let (rendered, lookups) = self.run_templates(desired, options, capabilities).await?;
            let crds = desired.chart.crds.to_apply(&rendered.crds, policy, catalog)?;
            // The first guess includes the CRDs of subcharts that turn out to be disabled.
            let guessed = assumed.len();
            assumed.retain(|kind| crds.iter().any(|crd| crd.defines.contains(kind)));
            let has_read_apis = rendered.consulted.all_api_versions || !rendered.consulted.api_versions.is_empty();
            if assumed.len() == guessed || !has_read_apis {
                return Ok(Output { rendered, lookups, crds });
            }
        }
    }

    async fn run_templates(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        capabilities: Capabilities,
    ) -> Result<(Rendered, LookupLog), Error> {
        let _permit = self.target.render_permits.acquire().await;
        let host = ClusterHost::new(self.lookups.clone(), options.variation.clone());
        let release = Release { revision: options.revision, is_install: options.is_install, ..desired.first_release() };
        let desired = desired.clone();
        let started = Instant::now();
        let (result, mut log) =
            offload(move || (desired.render(&release, &capabilities, &host), host.into_log())).await;
        let labels = [("kind", self.options.watch.kind.clone())];
        METRICS.render_time.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        match (result, log.error.take()) {
            (Ok(rendered), _) => Ok((rendered, log)),
            // A lookup that failed because of the cluster must be retried sooner than a broken template.
            (Err(_), Some(lookup)) if lookup.class() != ErrorClass::InvalidInput => Err(lookup),
            (Err(error), _) => Err(error.into()),
        }
    }

    async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.target.cluster.discovery.refresh(self.requested_at.elapsed()).await.context("read", "discovery")?)
    }
}

fn as_render<'r>(variation: &'r Variation, rendered: &'r RenderedRelease) -> Render<'r> {
    Render { content: &rendered.content, variation, is_random: rendered.is_random(), looked_up: &rendered.looked_up }
}

/// Tells the redactor about the Secrets in a revision's manifest and hooks. `documents` is the manifest, parsed.
pub fn register_secrets(redactor: &mut Redactor, content: &Content, documents: &[Document]) {
    let hooks = content.hooks.iter().filter(|hook| hook.manifest.contains("Secret"));
    let hooks: Vec<Document> = hooks.flat_map(|hook| manifest::parse_lossy(&hook.manifest)).collect();
    if documents.iter().chain(&hooks).any(Document::is_secret) {
        let values: Value = serde_json::from_str(content.config.get()).unwrap_or_default();
        redactor.register_secrets(documents.iter().chain(&hooks), &values);
    }
}

/// `None` if the render depended only on the chart and the values. `objects` are those that it produced.
fn dependencies(
    consulted: &Consulted,
    lookups: LookupLog,
    catalog: &Catalog,
    objects: &[Object],
) -> Option<Box<RenderDependencies>> {
    if consulted.randomness || consulted.clock {
        return Some(Box::new(RenderDependencies { random: true, ..RenderDependencies::default() }));
    }
    let own: HashSet<ObjectId> = objects.iter().map(Object::id).collect();
    let outside =
        lookups.results.into_iter().filter(|(key, _)| !key.object_id(catalog).is_some_and(|id| own.contains(&id)));
    let dependencies = RenderDependencies {
        kube_version: consulted.kube_version.then(|| catalog.kube_version.clone()),
        apis: consulted.api_versions.iter().map(|(name, is_served)| (name.clone(), *is_served)).collect(),
        all_apis: consulted.all_api_versions.then_some(catalog.apis),
        lookups: outside
            .take(MAX_RECORDED_LOOKUPS)
            .map(|(key, result)| RecordedLookup { key, result: result.digest(&own) })
            .collect(),
        random: false,
    };
    (dependencies != RenderDependencies::default()).then(|| Box::new(dependencies))
}
