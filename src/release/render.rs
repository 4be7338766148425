//! Renders a release for its cluster, and resolves manifests to objects there. Nothing here writes to the cluster.

mod secrets;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use helm_chart::{Capabilities, Consulted, Crd, Release, Rendered};
use tokio::time::Instant;

use super::desired::Desired;
use super::error::{Error, ErrorClass};
use super::generated::Drawn;
use super::host::{ClusterHost, LookupLog, Variation};
use super::lookup::{LookupClient, Lookups};
use super::options::ReleaseOptions;
use super::target::TargetCluster;
use crate::cluster::{Api, ApiContext, ApiResource, Catalog, ObjectId, Unavailable};
use crate::manifest::{self, Document, Object, Parser};
use crate::memory::{Reservation, Share};
use crate::redact::Redactor;
use crate::storage::{
    Content, Operation, Record, RecordedLookup, RenderDependencies, RevisionState, StoredHook, is_test_only,
};
use crate::sync::offload;
use crate::telemetry::metrics::METRICS;
use crate::watches::{ChartCrds, CrdPolicy};
use secrets::{register_failed_render, register_looked_up, register_secrets};

/// More lookups than this would not fit in the record's annotations. A change to a later one goes unnoticed.
const MAX_RECORDED_LOOKUPS: usize = 200;

const SECRETS: &str = "the values of the release's Secrets";

/// A revision that is not stored yet.
pub struct RenderedRelease {
    pub content: Content,
    pub dependencies: Option<Box<RenderDependencies>>,
    pub objects: Vec<Object>,
    /// The documents of each of the content's hooks.
    pub hooks: Vec<Vec<Document>>,
    /// The objects from `crds/` that must be applied first.
    pub crds: Vec<Object>,
    /// The objects that the chart looked up by name.
    pub looked_up: Vec<ObjectId>,
    pub drawn: Drawn,
    /// The objects that have just been found not to exist, and need not be read again.
    pub absent: Vec<ObjectId>,
    /// An API that was down while the chart read the list of all APIs. The render may lack objects because of that.
    pub missed_api: Option<Unavailable>,
}

#[derive(Clone)]
pub struct RenderOptions {
    revision: u32,
    is_install: bool,
    pub variation: Variation,
}

impl RenderOptions {
    pub fn for_new(revision: u32, operation: Operation) -> Self {
        Self { revision, is_install: operation == Operation::Install, variation: Variation::default() }
    }

    /// Gives the chart the `.Release` that a stored revision was rendered with.
    pub fn like(record: &Record) -> Self {
        let rendered = record.rendered_as();
        Self { revision: rendered.revision, is_install: rendered.is_install, variation: Variation::default() }
    }
}

/// The output of the template engine, before the manifest is parsed.
struct Output {
    content: Content,
    consulted: Consulted,
    lookups: LookupLog,
    drawn: Drawn,
    /// The files in `crds/` of the charts that took part.
    crd_files: Vec<Crd>,
}

/// Every method that reads a manifest registers its Secrets with the redactor, before an error can quote them.
pub struct Renderer<'a> {
    options: &'a ReleaseOptions<'a>,
    target: &'a TargetCluster,
    lookups: LookupClient,
    parser: Parser,
    /// Discovery that was read after this time is fresh enough, so a backlog of reconciles shares one read.
    requested_at: Instant,
    has_looked_up: AtomicBool,
}

impl<'a> Renderer<'a> {
    /// `api` is the client for the chart's lookups. Renders take their memory where its replies do.
    pub fn new(options: &'a ReleaseOptions<'a>, target: &'a TargetCluster, api: Api, requested_at: Instant) -> Self {
        let parser = Parser::new(api.memory());
        let lookups = LookupClient::new(target, api, options.watch, options.tenant_namespace());
        Self { options, target, lookups, parser, requested_at, has_looked_up: AtomicBool::new(false) }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.target.cluster.discovery.catalog()
    }

    pub fn memory(&self) -> &Share {
        self.lookups.memory()
    }

    /// Whether a `lookup` or a capability that the revision was rendered with has changed since.
    pub async fn has_cluster_changed(&self, state: &RevisionState, lookups: Lookups) -> bool {
        self.lookups.has_cluster_changed(state, lookups).await
    }

    /// Whether a render of this reconcile has called `lookup`, even one that failed.
    pub fn has_looked_up(&self) -> bool {
        self.has_looked_up.load(Ordering::Relaxed)
    }

    /// Renders the chart, and checks the result against the watch's policy.
    pub async fn render(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        redactor: &mut Redactor,
    ) -> Result<RenderedRelease, Error> {
        let (output, crds, catalog) = self.run_with_fresh_catalog(desired, options, redactor).await?;
        let Output { content, consulted, lookups, drawn, .. } = output;
        for name in consulted.api_versions.keys() {
            catalog.has_api(name)?;
        }
        let documents = self.parse(&content.manifest, "the chart").await;
        if documents.is_err() {
            register_failed_render(redactor, desired, &lookups, &drawn, self.memory())
                .await
                .context("mask", SECRETS)?;
        }
        let documents = documents?;
        let hooks = self.hook_documents(&content).await?;
        self.register_secrets(&content, &documents, &hooks, redactor).await?;
        register_looked_up(redactor, &lookups.secrets, &documents, self.memory()).await.context("mask", SECRETS)?;
        let (objects, crds) = self.resolve_release(&content, &documents, &crds).await?;
        let hook_ids = if lookups.results.is_empty() { Vec::new() } else { self.ids_in(&hooks.concat()) };
        Ok(RenderedRelease {
            looked_up: lookups.results.iter().filter_map(|(key, _)| key.object_id(&catalog)).collect(),
            dependencies: dependencies(&consulted, lookups, &catalog, &objects, &hook_ids),
            missed_api: catalog.check_complete().err().filter(|_| consulted.all_api_versions),
            absent: Vec::new(),
            content,
            objects,
            hooks,
            crds,
            drawn,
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
        let documents = self.parse(&content.manifest, "the stored manifest").await?;
        let hooks = self.hook_documents(&content).await?;
        self.register_secrets(&content, &documents, &hooks, redactor).await?;
        let (objects, crds) = self.resolve_release(&content, &documents, &[]).await?;
        let dependencies = record.state.as_ref().and_then(|state| state.dependencies.clone());
        Ok(RenderedRelease {
            content,
            dependencies,
            objects,
            hooks,
            crds,
            looked_up: Vec::new(),
            drawn: Drawn::default(),
            absent: Vec::new(),
            missed_api: None,
        })
    }

    /// Tells the redactor about the Secrets that a stored revision's render looked up, unless this reconcile has rendered.
    pub async fn register_looked_up(&self, record: &Record, redactor: &mut Redactor) -> Result<(), Error> {
        let dependencies = record.state.as_ref().and_then(|state| state.dependencies.as_deref());
        let Some(dependencies) = dependencies.filter(|_| !self.has_looked_up()) else { return Ok(()) };
        let secrets = self.lookups.read_secrets(dependencies).await?;
        if !secrets.is_empty() {
            let documents = self.parse_lossy(&record.content().manifest).await?;
            register_looked_up(redactor, &secrets, &documents, self.memory()).await.context("mask", SECRETS)?;
        }
        Ok(())
    }

    /// `origin` names the text in errors where it has no `# Source:` lines.
    pub async fn parse(&self, manifest: &str, origin: &str) -> Result<Vec<Document>, Error> {
        Ok(self.parser.parse(manifest, origin).await.context("parse", "the manifest")??)
    }

    /// Parses a stored manifest and skips its invalid documents, which must not block an uninstall.
    pub async fn parse_lossy(&self, manifest: &str) -> Result<Vec<Document>, Error> {
        Ok(self.parser.parse_lossy(manifest).await.context("parse", "the manifest")?)
    }

    /// The valid documents of each hook.
    pub async fn hook_documents(&self, content: &Content) -> Result<Vec<Vec<Document>>, Error> {
        let mut hooks = Vec::with_capacity(content.hooks.len());
        for hook in &content.hooks {
            hooks.push(self.parse_lossy(&hook.manifest).await?);
        }
        Ok(hooks)
    }

    /// The valid documents of a stored revision's manifest.
    pub async fn documents_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Document>, Error> {
        let content = record.content();
        let documents = self.parse_lossy(&content.manifest).await?;
        self.register_secrets(content, &documents, &self.hook_documents(content).await?, redactor).await?;
        Ok(documents)
    }

    async fn register_secrets(
        &self,
        content: &Content,
        documents: &[Document],
        hooks: &[Vec<Document>],
        redactor: &mut Redactor,
    ) -> Result<(), Error> {
        let secret_hooks = content.hooks.iter().zip(hooks).filter(|(hook, _)| hook.manifest.contains("Secret"));
        let all: Vec<&Document> = documents.iter().chain(secret_hooks.flat_map(|(_, documents)| documents)).collect();
        Ok(register_secrets(redactor, content, &all, self.memory()).await.context("mask", SECRETS)?)
    }

    /// The objects of a stored revision whose kinds still exist. It fails if the cluster cannot tell that of one.
    pub async fn objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        self.resolve_stored(&self.documents_of(record, redactor).await?).await
    }

    /// Like `objects_of`, but it leaves out the objects of an API that is down. So it does not show that any is gone.
    pub async fn served_objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        let documents = self.documents_of(record, redactor).await?;
        let catalog = self.catalog_for(&documents).await?;
        Ok(manifest::resolve_stored(&documents, &catalog, &self.options.location().namespace))
    }

    /// Like `manifest::resolve_stored`, but it leaves out only documents whose kinds the cluster says are gone.
    pub async fn resolve_stored(&self, documents: &[Document]) -> Result<Vec<Object>, Error> {
        let catalog = self.catalog_for(documents).await?;
        for document in documents {
            catalog.find_stored(&document.api_version, &document.kind)?;
        }
        Ok(manifest::resolve_stored(documents, &catalog, &self.options.location().namespace))
    }

    /// The valid documents of a revision's manifest and hooks.
    pub async fn all_documents(&self, content: &Content) -> Result<Vec<Document>, Error> {
        let mut documents = self.parse_lossy(&content.manifest).await?;
        documents.extend(self.hook_documents(content).await?.into_iter().flatten());
        Ok(documents)
    }

    /// The ids of a revision's objects and hooks.
    pub async fn ids_of(&self, content: &Content) -> Result<Vec<ObjectId>, Error> {
        Ok(self.ids_in(&self.all_documents(content).await?))
    }

    fn ids_in(&self, documents: &[Document]) -> Vec<ObjectId> {
        let objects = manifest::resolve_stored(documents, &self.catalog(), &self.options.location().namespace);
        objects.iter().map(Object::id).collect()
    }

    /// Reads discovery again if the cached catalog lacks a kind of these documents.
    async fn catalog_for(&self, documents: &[Document]) -> Result<Arc<Catalog>, Error> {
        let cached = self.catalog();
        if documents.iter().all(|document| cached.serves(&document.api_version, &document.kind)) {
            return Ok(cached);
        }
        self.fresh_catalog().await
    }

    /// Resolves documents that are about to be applied. `defined` holds the kinds that the release itself will define.
    pub async fn resolve(&self, documents: &[Document], defined: &[Arc<ApiResource>]) -> Result<Vec<Object>, Error> {
        let catalog = self.catalog_for(documents).await?;
        let mut objects = Vec::with_capacity(documents.len());
        for document in documents {
            let Some(resource) = manifest::find_resource(document, &catalog, defined) else {
                catalog.has_api(&format!("{}/{}", document.api_version, document.kind))?;
                return Err(Error::unserved(document));
            };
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
            hooks.extend(self.parse(&hook.manifest, &hook.path).await?);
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
        redactor: &mut Redactor,
    ) -> Result<(Output, Vec<Document>, Arc<Catalog>), Error> {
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
        let will_be_created =
            |kind: &&Arc<ApiResource>| policy != CrdPolicy::Skip && !catalog.serves(&kind.api_version, &kind.kind);
        let mut assumed: Vec<_> = desired.chart.crds.kinds().filter(will_be_created).cloned().collect();
        loop {
            let capabilities =
                if assumed.is_empty() { catalog.capabilities.clone() } else { catalog.capabilities_with(&assumed) };
            let output = self.run_templates(desired, options, capabilities, redactor).await?;
            let mut crds = Vec::new();
            for file in desired.chart.crds.files_to_read(&output.crd_files, policy, catalog) {
                let documents = self.parse(&file.text, &file.path).await?;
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
        let wanted = desired.clone();
        let started = Instant::now();
        let (result, mut lookups, drawn) = offload(move || {
            let result = wanted.render(&release, &capabilities, &host).map_err(Error::from);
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

    async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.target.cluster.discovery.refresh(self.requested_at.elapsed()).await.context("read", "discovery")?)
    }
}

/// `memory` is the render's. The content keeps as much of it as it needs.
fn content_of(
    rendered: Rendered,
    desired: &Desired,
    release: &Release,
    drawn: &Drawn,
    mut memory: Reservation,
) -> Result<(Content, Consulted, Vec<Crd>), Error> {
    let mut content = Content {
        name: release.name.clone(),
        namespace: release.namespace.clone(),
        revision: release.revision,
        chart: rendered.stored_chart,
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

/// `None` if the render depended only on the chart and the values. `objects` and `hooks` are those that it produced.
fn dependencies(
    consulted: &Consulted,
    lookups: LookupLog,
    catalog: &Catalog,
    objects: &[Object],
    hooks: &[ObjectId],
) -> Option<Box<RenderDependencies>> {
    let own: HashSet<ObjectId> = objects.iter().map(Object::id).collect();
    let awaited = objects.iter().filter_map(|object| {
        let (_, result) = lookups.results.iter().find(|(key, _)| key.covers(&object.reference))?;
        Some((object.id(), result.awaited(object.id())?))
    });
    let awaited = awaited.take(MAX_RECORDED_LOOKUPS).collect();
    let is_own = |id| own.contains(&id) || hooks.contains(&id);
    let outside = lookups.results.into_iter().filter(|(key, _)| !key.object_id(catalog).is_some_and(is_own));
    let dependencies = RenderDependencies {
        kube_version: consulted.kube_version.then(|| catalog.kube_version.clone()),
        apis: consulted.api_versions.iter().map(|(name, is_served)| (name.clone(), *is_served)).collect(),
        all_apis: consulted.all_api_versions.then_some(catalog.apis),
        lookups: outside
            .take(MAX_RECORDED_LOOKUPS)
            .map(|(key, result)| RecordedLookup { key, result: result.digest(&own) })
            .collect(),
        awaited,
        random: consulted.randomness || consulted.clock,
    };
    (dependencies != RenderDependencies::default()).then(|| Box::new(dependencies))
}
