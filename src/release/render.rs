//! Renders a release for its cluster, and resolves manifests to objects there. Nothing here writes to the cluster.

mod secrets;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use helm_chart::{Capabilities, Consulted, Release, Rendered};
use tokio::time::Instant;

pub use secrets::register_secrets;

use super::desired::Desired;
use super::error::{Error, ErrorClass};
use super::generated::Drawn;
use super::host::{ClusterHost, LookupLog, Variation};
use super::lookup::{LookupClient, Lookups};
use super::options::ReleaseOptions;
use super::target::TargetCluster;
use crate::cluster::{Api, ApiContext, ApiResource, Catalog, ObjectId, Unavailable};
use crate::manifest::{self, Document, Object};
use crate::redact::Redactor;
use crate::storage::{
    Content, Operation, Record, RecordedLookup, RenderDependencies, RevisionState, StoredHook, is_test_only,
};
use crate::sync::offload;
use crate::telemetry::metrics::METRICS;
use crate::watches::CrdPolicy;
use secrets::{register_failed_render, register_looked_up};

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
    rendered: Rendered,
    lookups: LookupLog,
    drawn: Drawn,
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
    has_looked_up: AtomicBool,
}

impl<'a> Renderer<'a> {
    /// `api` is the client for the chart's lookups.
    pub fn new(options: &'a ReleaseOptions<'a>, target: &'a TargetCluster, api: Api, requested_at: Instant) -> Self {
        let lookups = LookupClient::new(target, api, options.watch, options.tenant_namespace());
        Self { options, target, lookups, requested_at, has_looked_up: AtomicBool::new(false) }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.target.cluster.discovery.catalog()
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
        let (output, catalog) = self.run_with_fresh_catalog(desired, options, redactor).await?;
        let Output { rendered, lookups, drawn, crds } = output;
        for name in rendered.consulted.api_versions.keys() {
            catalog.has_api(name)?;
        }
        let content = Content {
            name: desired.location.name.clone(),
            namespace: desired.location.namespace.clone(),
            revision: options.revision,
            chart: rendered.stored_chart,
            config: serde_json::value::to_raw_value(&*desired.values).context("encode", "the values")?,
            manifest: rendered.manifest,
            hooks: rendered.hooks.into_iter().map(StoredHook::from).collect(),
            notes: rendered.notes,
            draws: drawn.to_store(),
            rest: Default::default(),
        };
        let (content, documents) = offload(move || {
            let documents = manifest::parse(&content.manifest, "the chart");
            (content, documents)
        })
        .await;
        let documents = documents.inspect_err(|_| register_failed_render(redactor, desired, &lookups, &drawn))?;
        register_secrets(redactor, &content, &documents);
        register_looked_up(redactor, &lookups.secrets, &documents);
        let (objects, crds) = self.resolve_release(&content, &documents, &crds).await?;
        let hooks = if lookups.results.is_empty() { Vec::new() } else { self.hook_ids(&content) };
        Ok(RenderedRelease {
            looked_up: lookups.results.iter().filter_map(|(key, _)| key.object_id(&catalog)).collect(),
            dependencies: dependencies(&rendered.consulted, lookups, &catalog, &objects, &hooks),
            missed_api: catalog.check_complete().err().filter(|_| rendered.consulted.all_api_versions),
            absent: Vec::new(),
            content,
            objects,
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
        let documents = manifest::parse(&content.manifest, "the stored manifest")?;
        register_secrets(redactor, &content, &documents);
        let (objects, crds) = self.resolve_release(&content, &documents, &[]).await?;
        let dependencies = record.state.as_ref().and_then(|state| state.dependencies.clone());
        Ok(RenderedRelease {
            content,
            dependencies,
            objects,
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
            register_looked_up(redactor, &secrets, &manifest::parse_lossy(&record.content().manifest));
        }
        Ok(())
    }

    /// The objects of a stored revision whose kinds still exist. It fails if the cluster cannot tell that of one.
    pub async fn objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        self.resolve_stored(&documents_of(record, redactor).await).await
    }

    /// Like `objects_of`, but it leaves out the objects of an API that is down. So it does not show that any is gone.
    pub async fn served_objects_of(&self, record: &Record, redactor: &mut Redactor) -> Result<Vec<Object>, Error> {
        let documents = documents_of(record, redactor).await;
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

    /// The ids of a revision's objects and hooks.
    pub fn ids_of(&self, content: &Content) -> Vec<ObjectId> {
        let objects = manifest::resolve_stored(
            &manifest::parse_lossy(&content.manifest),
            &self.catalog(),
            &self.options.location().namespace,
        );
        objects.iter().map(Object::id).chain(self.hook_ids(content)).collect()
    }

    fn hook_ids(&self, content: &Content) -> Vec<ObjectId> {
        let hooks: Vec<Document> =
            content.hooks.iter().flat_map(|hook| manifest::parse_lossy(&hook.manifest)).collect();
        manifest::resolve_stored(&hooks, &self.catalog(), &self.options.location().namespace)
            .iter()
            .map(Object::id)
            .collect()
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
        redactor: &mut Redactor,
    ) -> Result<(Output, Arc<Catalog>), Error> {
        let cached = self.catalog();
        let result = self.run_assuming_crds(desired, options, &cached, redactor).await;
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
        Ok((self.run_assuming_crds(desired, options, &fresh, redactor).await?, fresh))
    }

    /// Helm creates `crds/` and then renders. This renders as if that had happened, so that an error changes nothing.
    async fn run_assuming_crds(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        catalog: &Catalog,
        redactor: &mut Redactor,
    ) -> Result<Output, Error> {
        let policy = self.options.watch.crds;
        let will_be_created =
            |kind: &&Arc<ApiResource>| policy != CrdPolicy::Skip && !catalog.serves(&kind.api_version, &kind.kind);
        let mut assumed: Vec<_> = desired.chart.crds.kinds().filter(will_be_created).cloned().collect();
        loop {
            let capabilities =
                if assumed.is_empty() { catalog.capabilities.clone() } else { catalog.capabilities_with(&assumed) };
            let (result, lookups, drawn) = self.run_templates(desired, options, capabilities).await;
            let rendered = result.inspect_err(|_| register_failed_render(redactor, desired, &lookups, &drawn))?;
            let crds = desired.chart.crds.to_apply(&rendered.crds, policy, catalog)?;
            // The first guess includes the CRDs of subcharts that turn out to be disabled.
            let guessed = assumed.len();
            assumed.retain(|kind| crds.iter().any(|crd| crd.defines.contains(kind)));
            let has_read_apis = rendered.consulted.all_api_versions || !rendered.consulted.api_versions.is_empty();
            if assumed.len() == guessed || !has_read_apis {
                return Ok(Output { rendered, lookups, drawn, crds });
            }
        }
    }

    async fn run_templates(
        &self,
        desired: &Desired,
        options: &RenderOptions,
        capabilities: Capabilities,
    ) -> (Result<Rendered, Error>, LookupLog, Drawn) {
        let _permit = self.target.render_permits.acquire().await;
        let host = ClusterHost::new(self.lookups.clone(), &options.variation);
        let release = Release { revision: options.revision, is_install: options.is_install, ..desired.first_release() };
        let desired = desired.clone();
        let started = Instant::now();
        let (result, (mut log, drawn)) =
            offload(move || (desired.render(&release, &capabilities, &host), host.finish())).await;
        let labels = [("kind", self.options.watch.kind.clone())];
        METRICS.render_time.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        self.has_looked_up.fetch_or(log.calls > 0, Ordering::Relaxed);
        let result = result.map_err(|error| match log.error.take() {
            // A lookup that failed because of the cluster must be retried sooner than a broken template.
            Some(lookup) if lookup.class() != ErrorClass::InvalidInput => lookup,
            _ => error.into(),
        });
        (result, log, drawn)
    }

    async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.target.cluster.discovery.refresh(self.requested_at.elapsed()).await.context("read", "discovery")?)
    }
}

async fn documents_of(record: &Record, redactor: &mut Redactor) -> Vec<Document> {
    let content = record.content().clone();
    let documents = offload(move || manifest::parse_lossy(&content.manifest)).await;
    register_secrets(redactor, record.content(), &documents);
    documents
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
