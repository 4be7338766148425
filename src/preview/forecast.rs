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
use super::{Error, Proposal, cluster};
use crate::cluster::object_cache::{Role, TrackedObjects};
use crate::cluster::{Api, ApiContext, ApiResource, ObjectRef};
use crate::redact::Redactor;
use crate::release::plan::{self, Move};
use crate::release::{self, Desired, Objects, ReleaseOptions, Renderer, TargetCluster, history, sources};
use crate::resource::{Snapshot, Status};
use crate::storage::{self, Location};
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

/// Secrets and ConfigMaps among `inputs` count as applied already.
pub async fn forecast(local: &Arc<TargetCluster>, proposal: &Proposal, inputs: &[Input]) -> Result<Forecast, Error> {
    let mut forecast = Forecast::default();
    let sources = read_sources(&local.cluster.api, proposal, inputs).await.map_err(|error| proposal.error(error))?;
    let values_from = proposal.values_from(&sources, &mut forecast.redactor)?;
    match predict(local, proposal, &values_from, &mut forecast).await {
        Ok(()) => Ok(forecast),
        Err(error) => Err(Error::Redacted(forecast.redactor.text(&proposal.error(error).to_string()))),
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
    local: &Arc<TargetCluster>,
    proposal: &Proposal,
    values_from: &Values,
    forecast: &mut Forecast,
) -> Result<(), release::Error> {
    let (owner, live) = read_resource(local, proposal).await?;
    if live.as_ref().is_some_and(Snapshot::is_deleted) {
        forecast.notes.push("it is being deleted, so applying it would change nothing".into());
        return Ok(());
    }
    let location = wanted_location(proposal, &owner, live.as_ref());
    let desired = Desired::new(&proposal.watch, location.clone(), values_from, &proposal.spec);
    let uid = live.as_ref().map_or("(not assigned yet)", |live| &live.metadata.uid).to_owned();
    let options = ReleaseOptions::new(&proposal.watch, &proposal.settings, location, owner, uid);
    let status = match &live {
        Some(live) => status_after_move(local, proposal, &options, live).await?,
        None => Status::default(),
    };

    let target = cluster::target(local, &proposal.namespace, &desired.location).await?;
    let api = &target.cluster.api;
    let renderer = Renderer::new(&options, &target, api.clone(), Instant::now());
    let mut untracked = TrackedObjects::new(target.cluster.object_cache.clone(), Arc::new(()), Role::Managed);
    let objects = Objects::new(&options, &target.cluster, api.clone(), &mut untracked);

    let planner = Planner::load(&options, &renderer, &status, &objects, &desired).await?;
    for record in planner.records() {
        renderer.documents_of(record, &mut forecast.redactor).await?;
    }
    secrets::register(&mut forecast.redactor, &planner.records(), proposal, &desired, live.as_ref());
    let effect = planner.run(forecast).await?;
    changes::add(&options, &objects, &status, effect, forecast).await
}

/// The custom resource's reference, and the resource if it exists.
async fn read_resource(
    local: &TargetCluster,
    proposal: &Proposal,
) -> Result<(ObjectRef, Option<Snapshot>), release::Error> {
    let Proposal { watch, namespace, name, .. } = proposal;
    // Before `make install` the kind is not served, and an install can be shown all the same.
    let Some(resource) = local.cluster.discovery.catalog().find(&watch.api_version(), &watch.kind) else {
        return Ok((ObjectRef::new(ApiResource::well_known(&watch.api_version(), &watch.kind), namespace, name), None));
    };
    let reference = ObjectRef::new(resource, namespace, name);
    let live = read(&local.cluster.api, &reference).await?;
    Ok((reference, live.and_then(|live| Snapshot::parse(&json::bytes(&live)).ok())))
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
