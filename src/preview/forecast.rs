//! What applying a resource would change in a cluster, for `diff`. It changes nothing, and has the user's own rights.
//!
//! `actions` asks the operator's `plan` and `compare` what would be done, and `changes` works out the effect on objects.

mod actions;
mod changes;
mod secrets;

use std::sync::Arc;

use helm_chart::Values;
use serde_json::Value;
use tokio::time::Instant;

use super::input::{self, Input};
use super::{Charts, Error, Proposal, cluster};
use crate::charts::Installed;
use crate::cluster::object_cache::{Role, TrackedObjects};
use crate::cluster::{Api, ApiContext, ApiResource, ObjectRef};
use crate::redact::Redactor;
use crate::release::plan::{self, Move};
use crate::release::{self, Desired, Objects, ReleaseOptions, Renderer, TargetCluster, history, sources};
use crate::resource::{Snapshot, Status};
use crate::storage::{self, Histories, Location};
use crate::watches::LoadedChart;
use crate::{json, manifest};
use actions::Planner;

/// What applying a resource would do.
#[derive(Default)]
pub struct Forecast {
    pub changes: Vec<Change>,
    /// What else would happen, or why nothing would.
    pub notes: Vec<String>,
    /// A hook counts as a change even if every object stays as it is.
    pub runs_hooks: bool,
    /// What the API server has refused in a dry run, so that the operation would fail.
    pub refusals: Vec<String>,
    /// The chart that the release would have, if it could be loaded.
    pub chart: Option<Arc<LoadedChart>>,
    /// It knows the values of the release's Secrets, old and new.
    pub redactor: Redactor,
}

/// One object, with `None` where it does not exist.
pub struct Change {
    pub object: ObjectRef,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Forecast {
    fn add_change(&mut self, object: &ObjectRef, before: Option<Value>, after: Option<Value>) {
        if before == after {
            return;
        }
        // A Secret that somebody has edited holds values that no manifest has.
        if let Some(secret) = before.as_ref().filter(|live| live["kind"] == "Secret") {
            self.redactor.register_secrets(&manifest::parse_lossy(&secret.to_string()), &Value::Null);
        }
        self.changes.push(Change { object: object.clone(), before, after });
    }
}

/// Whether the API server is asked what it would make of each write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DryRuns {
    Send,
    /// The changes are shown as they would be sent, which takes far less of the server's time.
    Skip,
}

pub struct Forecaster<'a> {
    pub local: &'a Arc<TargetCluster>,
    pub charts: &'a Charts,
    /// The Secrets and ConfigMaps among these count as applied already.
    pub inputs: &'a [Input],
    /// With this, the records in the local cluster are listed once for each namespace, and not for each release.
    pub histories: Option<Histories>,
}

impl Forecaster<'_> {
    pub async fn forecast(&self, proposal: &Proposal, dry_runs: DryRuns) -> Result<Forecast, Error> {
        let mut forecast = Forecast::default();
        let sources = read_sources(&self.local.cluster.api, proposal, self.inputs).await;
        let values_from =
            proposal.values_from(&sources.map_err(|error| proposal.error(error))?, &mut forecast.redactor)?;
        match predict(self, proposal, &values_from, dry_runs, &mut forecast).await {
            Ok(()) => Ok(forecast),
            Err(error) => Err(Error::Redacted(forecast.redactor.text(&proposal.error(error).to_string()))),
        }
    }
}

/// The objects that `values-from` names, from the files if they are there, and otherwise from the cluster.
async fn read_sources(api: &Api, proposal: &Proposal, inputs: &[Input]) -> Result<Vec<Input>, release::Error> {
    let mut found = Vec::new();
    for source in &proposal.settings.values_from {
        let reference = sources::reference(source.kind, &proposal.namespace, &source.name);
        let object = match input::find(inputs, &reference) {
            Some(object) => Some(object.clone()),
            None => read(api, &reference).await?,
        };
        found.extend(object.map(|object| Input { file: reference.to_string(), object }));
    }
    Ok(found)
}

async fn predict(
    Forecaster { local, charts, histories, .. }: &Forecaster<'_>,
    proposal: &Proposal,
    values_from: &Values,
    dry_runs: DryRuns,
    forecast: &mut Forecast,
) -> Result<(), release::Error> {
    let (owner, live) = read_resource(local, proposal).await?;
    if live.as_deref().is_some_and(Snapshot::is_deleted) {
        forecast.notes.push("it is being deleted, so applying it would change nothing".into());
        return Ok(());
    }
    let location = wanted_location(proposal, &owner, live.as_deref());
    let uid = live.as_ref().map_or("(not assigned yet)", |live| &live.metadata.uid).to_owned();
    let options = ReleaseOptions::new(&proposal.watch, &proposal.settings, location, owner, uid);
    let status = match &live {
        Some(live) => status_after_move(local, proposal, &options, live).await?,
        None => Status::default(),
    };

    let target = cluster::target(local, &proposal.namespace, options.location()).await?;
    let api = &target.cluster.api;
    let history = match histories {
        Some(histories) if Arc::ptr_eq(&target, local) => histories.read(api, options.location()).await?,
        _ => storage::read_history(api, options.location()).await?,
    };
    let installed = match proposal.watch.chart.repository() {
        Some(_) => Installed::read(api, options.location(), &history).await?,
        None => Installed::default(),
    };
    let chart = charts.wanted(&proposal.watch, &proposal.settings, &installed).await?;
    forecast.chart = chart.loaded().ok().cloned();
    let values = proposal.values(&chart, values_from)?;
    let desired = Desired::new(&proposal.watch, chart, options.location().clone(), values);
    let renderer = Renderer::new(&options, &target, api.clone(), Instant::now());
    let mut untracked = TrackedObjects::new(target.cluster.object_cache.clone(), Arc::new(()), Role::Managed);
    let objects = Objects::new(&options, &target.cluster, api.clone(), &mut untracked);

    let planner = Planner::load(&options, &renderer, &status, &objects, &desired, history).await?;
    for record in planner.records() {
        renderer.documents_of(record, &mut forecast.redactor).await?;
    }
    secrets::register(&mut forecast.redactor, &planner.records(), proposal, &desired, live.as_deref());
    let effect = planner.run(forecast).await?;
    changes::add(&options, &objects, &status, effect, dry_runs, forecast).await
}

/// The custom resource's reference, and the resource if it exists.
async fn read_resource(
    local: &TargetCluster,
    proposal: &Proposal,
) -> Result<(ObjectRef, Option<Arc<Snapshot>>), release::Error> {
    let Proposal { watch, namespace, name, .. } = proposal;
    // Before `make install` the kind is not served, and an install can be shown all the same.
    let Some(resource) = local.cluster.discovery.catalog().find(&watch.api_version(), &watch.kind) else {
        return Ok((ObjectRef::new(ApiResource::well_known(&watch.api_version(), &watch.kind), namespace, name), None));
    };
    let reference = ObjectRef::new(resource, namespace, name);
    if proposal.live.is_some() {
        return Ok((reference, proposal.live.clone()));
    }
    let live = read(&local.cluster.api, &reference).await?;
    Ok((reference, live.and_then(|live| Snapshot::parse(&json::bytes(&live)).ok()).map(Arc::new)))
}

/// A cluster-scoped resource's release is by default in the operator's namespace, which only its status can tell us.
fn wanted_location(proposal: &Proposal, owner: &ObjectRef, live: Option<&Snapshot>) -> Location {
    match live.and_then(Snapshot::installed_location) {
        Some(installed) if !owner.resource.namespaced => proposal.settings.location(&installed.namespace),
        _ => proposal.settings.location(&proposal.namespace),
    }
}

/// The status that the operator would plan with. Fails if the release is somewhere else and may not move.
async fn status_after_move(
    local: &Arc<TargetCluster>,
    proposal: &Proposal,
    options: &ReleaseOptions<'_>,
    live: &Snapshot,
) -> Result<Status, release::Error> {
    let Some(installed) = live.installed_location() else { return Ok(live.status.clone()) };
    let moved = || release::Error::moved(&installed, options.location());
    match plan::may_move(live, &installed, options.location()) {
        Move::Stay => Ok(live.status.clone()),
        Move::Refuse => Err(moved()),
        Move::AllowWithoutRecords => {
            let target = cluster::target(local, &proposal.namespace, &installed).await?;
            let records = storage::read_history(&target.cluster.api, &installed).await?;
            let has_records = history::owner(&records) == Some(options.ownership.owner_id());
            if has_records { Err(moved()) } else { Ok(Status::default()) }
        }
    }
}

async fn read(api: &Api, object: &ObjectRef) -> Result<Option<Value>, release::Error> {
    Ok(api.get_as(object).await.object_context("read", object)?)
}
