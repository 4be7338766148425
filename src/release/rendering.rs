//! Renders a release against its cluster, and gives the objects their places there.

use std::collections::HashSet;
use std::sync::Arc;

use helm_chart::{Capabilities, Rendered};
use jiff::SignedDuration;
use serde_json::Value;
use tokio::time::Instant;

use super::consulted::Consulted;
use super::desired::Desired;
use super::error::During;
use super::lookup::{LiveHost, Log};
use super::manifest::{self, Document, Object};
use super::record::{Content, StoredHook};
use super::{Error, Mend, Release};
use crate::cluster::{ApiResource, Catalog, ObjectId, ObjectRef};
use crate::json;
use crate::sync::offload;
use crate::telemetry::metrics::METRICS;
use crate::watches::CrdPolicy;

/// A revision that is not stored yet.
pub(super) struct Draft {
    pub content: Content,
    pub consulted: Option<Box<Consulted>>,
    pub objects: Vec<Object>,
    /// What must be written from `crds/` first.
    pub definitions: Vec<Object>,
    /// The objects that the chart looked up by name.
    pub looked_up: Vec<ObjectId>,
}

impl Draft {
    pub fn is_random(&self) -> bool {
        self.consulted.as_ref().is_some_and(|consulted| consulted.random)
    }
}

/// Which revision a render is for, and when.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub revision: u32,
    pub is_install: bool,
    pub skew: SignedDuration,
    /// Objects that `lookup` must not find, as they did not exist yet.
    pub hidden: &'a [ObjectId],
}

impl Moment<'_> {
    pub fn now(revision: u32, is_install: bool) -> Self {
        Self { revision, is_install, skew: SignedDuration::ZERO, hidden: &[] }
    }
}

impl Release<'_> {
    /// Renders, and checks the result against the policy. It writes nothing.
    pub(super) async fn draft(&mut self, desired: &Desired, moment: Moment<'_>) -> Result<Draft, Error> {
        let mut catalog = self.site.cluster.discovery.catalog();
        let mut outcome = self.render_with_definitions(desired, moment, &catalog).await;
        // An API that was installed a moment ago must count, as it would for helm.
        let missed = |rendered: &Rendered| {
            rendered.consulted.all_api_versions || rendered.consulted.api_versions.values().any(|has| !has)
        };
        if outcome.as_ref().map_or(true, |(rendered, ..)| missed(rendered)) {
            let fresh = self.fresh_catalog().await?;
            if fresh.apis != std::mem::replace(&mut catalog, fresh.clone()).apis {
                outcome = self.render_with_definitions(desired, moment, &catalog).await;
            }
        }
        let (rendered, log, definitions) = outcome?;
        let Rendered { manifest, hooks, notes, consulted, stored_chart, .. } = rendered;
        let content = Content {
            name: desired.name.clone(),
            namespace: desired.namespace.clone(),
            revision: moment.revision,
            chart: stored_chart,
            config: serde_json::value::to_raw_value(&*desired.values).during("encode", "the values")?,
            manifest,
            hooks: hooks.into_iter().map(StoredHook::from).collect(),
            notes,
            rest: Default::default(),
        };
        let (content, documents) =
            offload(move || manifest::parse(&content.manifest, "the chart").map(|parsed| (content, parsed))).await?;
        self.learn(&content, &documents);
        let (objects, definitions) = self.place_all(&content, &documents, &definitions).await?;
        let own: HashSet<_> = objects.iter().map(|object| object.handle.id).collect();
        let looked_up = log.answers.iter().filter_map(|(question, _)| question.id(&catalog)).collect();
        Ok(Draft {
            looked_up,
            content,
            consulted: Consulted::new(&consulted, log.answers, &catalog, &own),
            objects,
            definitions,
        })
    }

    /// Helm creates `crds/` and then renders. We render as if that had happened, so that an error changes nothing.
    async fn render_with_definitions(
        &self,
        desired: &Desired,
        moment: Moment<'_>,
        catalog: &Catalog,
    ) -> Result<(Rendered, Log, Vec<Document>), Error> {
        let is_new = |kind: &&Arc<ApiResource>| {
            self.watch.crds != CrdPolicy::Skip && catalog.find(&kind.api_version, &kind.kind).is_none()
        };
        let mut assumed: Vec<_> = self.fleet.definitions.all().filter(is_new).cloned().collect();
        loop {
            let capabilities =
                if assumed.is_empty() { catalog.capabilities.clone() } else { catalog.capabilities_with(&assumed) };
            let (rendered, log) = self.render(desired, moment, capabilities).await?;
            let due = self.fleet.definitions.due(&rendered.crds, self.watch.crds, catalog)?;
            // The first guess includes the CRDs of subcharts that turn out to be off.
            let before = assumed.len();
            assumed.retain(|kind| due.iter().any(|document| document.defines.contains(kind)));
            if assumed.len() == before
                || (rendered.consulted.api_versions.is_empty() && !rendered.consulted.all_api_versions)
            {
                return Ok((rendered, log, due));
            }
        }
    }

    async fn render(
        &self,
        desired: &Desired,
        moment: Moment<'_>,
        capabilities: Capabilities,
    ) -> Result<(Rendered, Log), Error> {
        let _place = self.site.renders.acquire().await;
        let (host, desired, began) =
            (LiveHost::new(self.looker(), moment.skew).hiding(moment.hidden.to_vec()), desired.clone(), Instant::now());
        let Moment { revision, is_install, .. } = moment;
        let (result, mut log) =
            offload(move || (desired.render(revision, is_install, &capabilities, &host), host.into_log())).await;
        METRICS.render_time.get_or_create(&[("kind", self.watch.kind.clone())]).observe(began.elapsed().as_secs_f64());
        match (result, log.error.take()) {
            (Ok(rendered), _) => Ok((rendered, log)),
            (Err(_), Some(lookup)) if lookup.mend() != Mend::Input => Err(lookup),
            (Err(error), _) => Err(error.into()),
        }
    }

    /// A catalog that was read after this pass was asked for. A backlog of passes shares one.
    pub(super) async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Error> {
        self.site.cluster.discovery.refresh(self.occasion.asked.elapsed()).await.during("read", "discovery")
    }

    /// Tells the redactor about the Secrets of a revision.
    pub(super) fn learn(&mut self, content: &Content, documents: &[Document]) {
        let hooks = content.hooks.iter().filter(|hook| hook.manifest.contains("Secret"));
        let hooks: Vec<Document> = hooks.flat_map(|hook| manifest::salvage(&hook.manifest)).collect();
        if documents.iter().chain(&hooks).any(Document::is_secret) {
            let values: Value = serde_json::from_str(content.config.get()).unwrap_or_default();
            self.redactor.learn(documents.iter().chain(&hooks), &values);
        }
    }

    /// Places a revision's objects and definitions, and checks those and its hooks against the policy.
    pub(super) async fn place_all(
        &self,
        content: &Content,
        documents: &[Document],
        definitions: &[Document],
    ) -> Result<(Vec<Object>, Vec<Object>), Error> {
        let mut hooks = Vec::new();
        for hook in content.hooks.iter().filter(|hook| hook.events.iter().any(|event| event != "test")) {
            hooks.extend(manifest::parse(&hook.manifest, &hook.path)?);
        }
        let defined: Vec<_> =
            documents.iter().chain(definitions).chain(&hooks).flat_map(|document| document.defines.clone()).collect();
        let objects = manifest::distinct(self.place(documents, &defined).await?);
        let definitions = self.place(definitions, &defined).await?;
        if let Some(policy) = &self.watch.policy {
            let what = format!("the release {}", self.marks.release);
            policy
                .check_namespace(&content.namespace, &self.looker().home)
                .map_err(|violation| Error::Policy { what, violation })?;
            let hooks = self.place(&hooks, &defined).await?;
            objects
                .iter()
                .chain(&definitions)
                .chain(&hooks)
                .try_for_each(|object| self.check_policy(&object.handle))?;
        }
        Ok((objects, definitions))
    }

    /// `defined` holds kinds that the release itself is about to define.
    pub(super) async fn place(
        &self,
        documents: &[Document],
        defined: &[Arc<ApiResource>],
    ) -> Result<Vec<Object>, Error> {
        let (mut catalog, mut objects) = (self.site.cluster.discovery.catalog(), Vec::with_capacity(documents.len()));
        for document in documents {
            let Document { api_version, kind, .. } = document;
            let own = || defined.iter().find(|new| (&new.api_version, &new.kind) == (api_version, kind)).cloned();
            if catalog.find(api_version, kind).is_none() {
                catalog = self.fresh_catalog().await?;
            }
            let unserved = || Error::Unserved { api_version: api_version.clone(), kind: kind.clone() };
            objects.push(document.place(
                catalog.find(api_version, kind).or_else(own).ok_or_else(unserved)?,
                &self.marks.release.namespace,
            ));
        }
        Ok(objects)
    }

    /// As `manifest::locate`, after making sure that a kind which seems gone is.
    pub(super) async fn locate(&self, documents: &[Document]) -> Result<Vec<Object>, Error> {
        let mut catalog = self.site.cluster.discovery.catalog();
        if documents.iter().any(|document| catalog.find(&document.api_version, &document.kind).is_none()) {
            catalog = self.fresh_catalog().await?;
        }
        Ok(manifest::locate(documents, &catalog, &self.marks.release.namespace))
    }

    pub(super) fn check_policy(&self, object: &ObjectRef) -> Result<(), Error> {
        let Some(policy) = &self.watch.policy else { return Ok(()) };
        let ObjectRef { resource, namespace, .. } = object;
        let checked = policy.check(
            resource.group(),
            &resource.kind,
            resource.namespaced.then_some(namespace),
            &self.looker().home,
        );
        checked.map_err(|violation| Error::Policy { what: object.to_string(), violation })
    }
}

/// Whether two lists of hooks would do the same, with `alike` to compare the text of each pair.
pub(super) fn same_hooks(a: &[StoredHook], b: &[StoredHook], alike: impl Fn(usize) -> bool) -> bool {
    let facts = |hook: &StoredHook| json::bytes(&(&hook.kind, &hook.events, hook.weight, &hook.delete_policies));
    a.len() == b.len()
        && a.iter()
            .zip(b)
            .enumerate()
            .all(|(at, (a, b))| facts(a) == facts(b) && ((&a.name, &a.manifest) == (&b.name, &b.manifest) || alike(at)))
}
