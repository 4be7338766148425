//! What a proposal would change in a cluster. It only reads.

use std::sync::Arc;

use helm_chart::{Capabilities, Rendered};
use jiff::SignedDuration;
use serde_json::Value;

use super::{Error, Input, Proposal, find};
use crate::cluster::summary::Metadata;
use crate::cluster::{Api, ApiResource, Cluster, ObjectRef, Schema};
use crate::json;
use crate::owner::{Location, Snapshot};
use crate::release::desired::Desired;
use crate::release::manifest::{self, Document, Object};
use crate::release::marks::{self, Marks, Purpose};
use crate::release::record::{Head, Record};
use crate::release::redact::Redactor;
use crate::release::shape::{self, Shaper, Target};
use crate::release::{
    self, Definitions, LiveHost, Looker, SKEW, differs_only_by_chance, plan, sources, upgraded_definition, view,
};
use crate::sync::offload;
use crate::watches::CrdPolicy;

type Result<T, E = release::Error> = std::result::Result<T, E>;

/// What applying a resource would do.
#[derive(Default)]
pub struct Forecast {
    pub changes: Vec<Change>,
    /// What else would happen, or why nothing would.
    pub notes: Vec<String>,
    /// A hook is a change too, even if every object stays as it is.
    pub runs_hooks: bool,
    /// Knows the values of the release's Secrets, old and new.
    pub redactor: Redactor,
}

/// One object, with `None` where it does not exist.
pub struct Change {
    pub object: ObjectRef,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Secrets and ConfigMaps among `inputs` count as applied already.
pub async fn forecast(home: &Cluster, proposal: &Proposal, inputs: &[Input]) -> Result<Forecast, Error> {
    let mut forecast = Forecast::default();
    if proposal.settings.suspend {
        forecast.notes.push("it is suspended, so nothing would change".into());
        return Ok(forecast);
    }
    let sources = gather_sources(&home.api, proposal, inputs).await.map_err(|error| proposal.failed(error))?;
    let desired = proposal.desired(&proposal.sourced_values(&sources, &mut forecast.redactor)?);
    match predict(home, proposal, &desired, &mut forecast).await {
        Ok(()) => Ok(forecast),
        Err(error) => {
            let text = forecast.redactor.text(&proposal.failed(error).to_string());
            Err(Error::Redacted(text))
        }
    }
}

async fn gather_sources(api: &Api, proposal: &Proposal, inputs: &[Input]) -> Result<Vec<Input>> {
    let mut found = Vec::new();
    for source in &proposal.settings.values_from {
        let handle = sources::handle(source.kind, &proposal.namespace, &source.name);
        let object = match find(inputs, &handle) {
            Some(object) => Some(object.clone()),
            None => read(api, &handle).await?,
        };
        found.extend(object.map(|object| Input { file: handle.to_string(), object }));
    }
    Ok(found)
}

async fn predict(home: &Cluster, proposal: &Proposal, desired: &Desired, forecast: &mut Forecast) -> Result<()> {
    let marks = marks(home, proposal, desired).await?;
    let remote = view::remote(home, &proposal.namespace, &marks.release).await?;
    let forecaster = Forecaster { cluster: remote.as_ref().unwrap_or(home), proposal, desired, marks };
    let (latest, deployed) = forecaster.history().await?;
    let stored = deployed.as_ref().map(|record| manifest::salvage(&record.content().manifest)).unwrap_or_default();
    let config = deployed.as_ref().and_then(|record| serde_json::from_str(record.content().config.get()).ok());
    forecast.redactor.learn(&stored, &config.unwrap_or_default());
    let old = manifest::locate(&stored, &forecaster.cluster.discovery.catalog(), &desired.namespace);

    let stays = match &deployed {
        Some(record) => forecaster.is_wanted(record).await?,
        None => false,
    };
    if !stays {
        let rendered = forecaster.render(latest + 1, deployed.is_none(), SignedDuration::ZERO).await?;
        return forecaster.release(&rendered, &old, deployed.is_none(), forecast).await;
    }
    if proposal.watch.self_heal {
        forecaster.compare(&old, &old, false, forecast).await?;
    }
    Ok(())
}

/// Refuses, as the operator would, a resource whose release is somewhere else already.
async fn marks(home: &Cluster, proposal: &Proposal, desired: &Desired) -> Result<Marks> {
    let Proposal { watch, settings, .. } = proposal;
    // Before `make install` the kind is not served, and an install can be shown all the same.
    let served = home.discovery.catalog().find(&watch.api_version(), &watch.kind);
    let resource = served.clone().unwrap_or_else(|| ApiResource::well_known(&watch.api_version(), &watch.kind));
    let owner = ObjectRef::new(resource, &proposal.namespace, &proposal.name);
    let live = if served.is_some() { read(&home.api, &owner).await? } else { None };
    let live = live.and_then(|live| Snapshot::parse(&json::bytes(&live)).ok());

    let release = Location {
        cluster: settings.cluster.clone(),
        namespace: desired.namespace.clone(),
        name: desired.name.clone(),
    };
    let ledger = live
        .as_ref()
        .filter(|live| live.status.deployed_release.is_some())
        .and_then(|live| live.status.release.as_ref());
    if let Some(pinned) = ledger.map(|ledger| &ledger.location).filter(|pinned| **pinned != release) {
        return Err(release::Error::moved(pinned, &release));
    }
    let uid = live.map_or_else(|| "(not assigned yet)".to_owned(), |live| live.metadata.uid);
    Ok(Marks { chart: marks::chart_label(watch.chart.name()), release, owner, uid, orphan: settings.orphan })
}

async fn read(api: &Api, object: &ObjectRef) -> Result<Option<Value>> {
    api.get_as(object).await.map_err(|error| release::Error::api(format!("read {object}"), error))
}

/// A proposal, in the cluster that its release goes to.
struct Forecaster<'a> {
    cluster: &'a Cluster,
    proposal: &'a Proposal,
    desired: &'a Desired,
    marks: Marks,
}

impl Forecaster<'_> {
    /// The number of the latest revision, or 0, and the deployed one.
    async fn history(&self) -> Result<(u32, Option<Record>)> {
        let heads = view::heads(&self.cluster.api, &self.marks.release).await?;
        if plan::owner(&heads).is_some_and(|owner| owner != self.marks.owner_id()) {
            return Err(release::Error::Taken(self.marks.release.to_string(), "another resource".into()));
        }

        let latest = heads.last().map_or(0, |head| head.revision);
        let Some(&Head { revision, .. }) = plan::deployed(&heads) else { return Ok((latest, None)) };
        let record = view::record(&self.cluster.api, &self.marks.release, revision).await?;
        Ok((latest, Some(record.ok_or(release::Error::Unreadable(revision))?)))
    }

    /// Whether the operator would keep this revision, random values and all.
    async fn is_wanted(&self, record: &Record) -> Result<bool> {
        let stored = record.content();
        if record.note.as_ref().is_some_and(|note| note.inputs == self.desired.inputs) {
            return Ok(true);
        }
        let is_install = record.is_install();
        let first = self.render(stored.revision, is_install, SignedDuration::ZERO).await?;
        let same_hooks =
            stored.hooks.iter().map(|hook| &hook.manifest).eq(first.hooks.iter().map(|hook| &hook.manifest));
        if first.manifest == stored.manifest && (same_hooks || record.note.is_none()) {
            return Ok(true);
        }
        if !record.has_values(&self.desired.values) || !(first.consulted.randomness || first.consulted.clock) {
            return Ok(false);
        }
        let second = self.render(stored.revision, is_install, SKEW).await?;
        Ok(differs_only_by_chance(&stored.manifest, &first.manifest, &second.manifest))
    }

    async fn render(&self, revision: u32, is_install: bool, skew: SignedDuration) -> Result<Rendered> {
        let Cluster { api, discovery, .. } = self.cluster;
        let (watch, home) = (self.proposal.watch.clone(), self.proposal.namespace.clone());
        let host = LiveHost::new(Looker { api: api.clone(), discovery: discovery.clone(), watch, home }, skew);
        let (desired, capabilities) = (self.desired.clone(), self.capabilities());
        Ok(offload(move || desired.render(revision, is_install, &capabilities, &host)).await?)
    }

    /// As they will be once `crds/` is in place.
    fn capabilities(&self) -> Capabilities {
        let (watch, catalog) = (&self.proposal.watch, self.cluster.discovery.catalog());
        let is_new = |kind: &&Arc<ApiResource>| {
            watch.crds != CrdPolicy::Skip && catalog.find(&kind.api_version, &kind.kind).is_none()
        };
        catalog.capabilities_with(&Definitions::of(&watch.chart).all().filter(is_new).cloned().collect::<Vec<_>>())
    }

    /// An install or an upgrade.
    async fn release(
        &self,
        rendered: &Rendered,
        old: &[Object],
        is_install: bool,
        forecast: &mut Forecast,
    ) -> Result<()> {
        let watch = &self.proposal.watch;
        let documents = manifest::parse(&rendered.manifest, "the chart")?;
        let hooks: Vec<_> = rendered.hooks.iter().flat_map(|hook| manifest::salvage(&hook.manifest)).collect();
        forecast.redactor.learn(documents.iter().chain(&hooks), &Value::Object((*self.desired.values).clone()));

        let definitions =
            Definitions::of(&watch.chart).due(&rendered.crds, watch.crds, &self.cluster.discovery.catalog())?;
        let defined: Vec<_> =
            documents.iter().chain(&definitions).chain(&hooks).flat_map(|it| it.defines.clone()).collect();
        for object in self.place(&definitions, &defined)? {
            let before = read(&self.cluster.api, &object.handle).await?;
            let after = match &before {
                None => self.shaper().fresh(&object, Purpose::Definition),
                Some(live) if watch.crds == CrdPolicy::Upgrade => {
                    upgraded_definition(&object.document, live, &*self.schema(&object.handle).await?)
                }
                Some(_) => continue,
            };
            forecast.record(&object.handle, before, Some(after));
        }
        let new = manifest::distinct(self.place(&documents, &defined)?);
        self.compare(old, &new, self.proposal.settings.upgrade_force, forecast).await?;

        let phase = if is_install { "-install" } else { "-upgrade" };
        for hook in &rendered.hooks {
            let events = hook.events.iter().filter(|event| event.ends_with(phase));
            forecast
                .notes
                .extend(events.map(|event| format!("the {event} hook {} {} would run", hook.kind, hook.name)));
        }
        forecast.runs_hooks = !forecast.notes.is_empty();
        Ok(())
    }

    fn place(&self, documents: &[Document], defined: &[Arc<ApiResource>]) -> Result<Vec<Object>> {
        let catalog = self.cluster.discovery.catalog();
        let place = |document: &Document| {
            let Document { api_version, kind, .. } = document;
            let own = || defined.iter().find(|new| (&new.api_version, &new.kind) == (api_version, kind)).cloned();
            let unserved = || release::Error::Unserved { api_version: api_version.clone(), kind: kind.clone() };
            let resource = catalog.find(api_version, kind).or_else(own).ok_or_else(unserved)?;
            self.proposal.check_policy(document, resource.namespaced, &self.desired.namespace)?;
            Ok(document.place(resource, &self.desired.namespace))
        };
        documents.iter().map(place).collect()
    }

    /// Takes the cluster from the manifest `old` to `new`. With `force`, objects are replaced rather than merged.
    async fn compare(&self, old: &[Object], new: &[Object], force: bool, forecast: &mut Forecast) -> Result<()> {
        let is_among =
            |object: &Object, others: &[Object]| others.iter().any(|other| other.handle.id == object.handle.id);
        let shaper = self.shaper();
        for object in new {
            let Some(live) = read(&self.cluster.api, &object.handle).await? else {
                let fresh = shaper.fresh(object, shape::purpose(&object.document, &Value::Null));
                forecast.record(&object.handle, None, Some(fresh));
                continue;
            };
            if !is_among(object, old) {
                self.check_claim(&object.handle, &live)?;
            }
            let target = Target::new(object, new, &[old]);
            let after = if force {
                shaper.forced(&target, &live)
            } else {
                shaper.merged(&target, &live, &*self.schema(&object.handle).await?)
            };
            forecast.record(&object.handle, Some(live), Some(after));
        }
        for object in old.iter().filter(|object| self.proposal.watch.prune && !is_among(object, new)) {
            let live = read(&self.cluster.api, &object.handle).await?;
            let pruned = live.filter(|live| shape::purpose(&object.document, live) != Purpose::Kept);
            forecast.record(&object.handle, pruned, None);
        }
        Ok(())
    }

    /// An object that is there already must be this release's, or free to be adopted.
    fn check_claim(&self, object: &ObjectRef, live: &Value) -> Result<()> {
        self.marks.admit(object, &Metadata::of(&json::bytes(live)).unwrap_or_default(), self.proposal.settings.adopt)
    }

    async fn schema(&self, object: &ObjectRef) -> Result<Arc<Schema>> {
        let schema = self.cluster.schema(&object.resource).await;
        schema.map_err(|error| release::Error::api(format!("read the schema of {object}"), error))
    }

    fn shaper(&self) -> Shaper<'_> {
        Shaper { ignored: &self.proposal.watch.ignore_differences, marks: &self.marks }
    }
}

impl Forecast {
    fn record(&mut self, object: &ObjectRef, before: Option<Value>, after: Option<Value>) {
        if before != after {
            // A Secret that somebody edited holds values that no manifest has.
            let live = before
                .iter()
                .filter(|live| live["kind"] == "Secret")
                .flat_map(|live| manifest::salvage(&live.to_string()));
            self.redactor.learn(&live.collect::<Vec<_>>(), &Value::Null);
            self.changes.push(Change { object: object.clone(), before, after });
        }
    }
}
