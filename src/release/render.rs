//! Renders a release for its cluster, and resolves manifests to objects there. Nothing here writes to the cluster.

mod documents;
mod secrets;
mod templates;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use helm_chart::Consulted;
use tokio::time::Instant;

use super::desired::Desired;
use super::error::Error;
use super::generated::Drawn;
use super::host::{LookupLog, Variation};
use super::lookup::{LookupClient, Lookups};
use super::options::ReleaseOptions;
use super::target::TargetCluster;
use crate::cluster::{Api, ApiContext, Catalog, ObjectId, Unavailable};
use crate::manifest::{self, Document, Object, Parser};
use crate::memory::Share;
use crate::redact::Redactor;
use crate::storage::{Content, Operation, Record, RecordedLookup, RenderDependencies, RevisionState};
use secrets::{register_failed_render, register_looked_up};
use templates::Output;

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

/// Every method that takes a redactor registers the manifest's Secrets with it, before an error can quote them.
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

    /// Returns a revision's objects and CRDs, and checks those and its hooks against the watch's policy.
    async fn resolve_release(
        &self,
        content: &Content,
        documents: &[Document],
        crds: &[Document],
    ) -> Result<(Vec<Object>, Vec<Object>), Error> {
        let mut hooks = Vec::new();
        for hook in content.hooks.iter().filter(|hook| self.options.watch.tests.runs(&hook.events)) {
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

    async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.target.cluster.discovery.refresh(self.requested_at.elapsed()).await.context("read", "discovery")?)
    }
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
