//! What `status` shows. These types are its JSON output too.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::health::Health;
use crate::cluster::summary::Fingerprint;
use crate::cluster::{ApiResource, Cluster, ObjectRef};
use crate::json;
use crate::owner::{Snapshot, condition};
use crate::release::manifest::Object;
use crate::release::marks::{Marks, chart_label};
use crate::release::record::Phase;
use crate::release::shape::Target;
use crate::release::view::{self, View};
use crate::release::{Error, plan};
use crate::watches::{PREFIX, Watch};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub ready: bool,
    pub synced: bool,
    pub health: Option<Health>,
    pub revision: Option<u32>,
    pub chart_version: String,
    pub created: Option<Timestamp>,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    pub row: Row,
    pub release: Option<String>,
    pub last_error: Option<String>,
    pub objects: Vec<Part>,
    pub history: Vec<Revision>,
    /// Why the objects and history are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub health: Option<Health>,
    pub sync: Sync,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Sync {
    Synced,
    Drifted,
    Missing,
    Unknown,
}

#[derive(Serialize)]
pub struct Revision {
    pub revision: u32,
    pub status: Phase,
    pub updated: String,
    pub chart: String,
    pub description: String,
}

impl Row {
    pub fn of(resource: &ApiResource, snapshot: &Snapshot) -> Self {
        let (metadata, status) = (&snapshot.metadata, &snapshot.status);
        let is_current = status.observed_generation == Some(metadata.generation);
        let ready = status.condition(condition::READY).filter(|_| is_current);
        Self {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            ready: snapshot.is_ready(),
            synced: is_current && status.is(condition::SYNCED),
            health: status.health,
            revision: status.deployed_release.as_ref().and_then(|release| release.revision),
            chart_version: status
                .deployed_release
                .as_ref()
                .map(|release| release.chart_version.clone())
                .unwrap_or_default(),
            created: metadata.creation_timestamp,
            message: ready.map_or("the operator has not seen this generation".into(), |ready| ready.message.clone()),
        }
    }
}

pub async fn detail(home: &Cluster, resource: &Arc<ApiResource>, snapshot: &Snapshot, watch: Option<&Watch>) -> Detail {
    let fault = [condition::RELEASE_FAILED, condition::IRRECONCILABLE]
        .into_iter()
        .find_map(|name| snapshot.status.condition(name));
    let mut detail = Detail {
        row: Row::of(resource, snapshot),
        release: snapshot.pinned().map(|location| location.to_string()),
        last_error: fault.map(|fault| fault.message.clone()),
        objects: Vec::new(),
        history: Vec::new(),
        unreadable: None,
    };
    detail.unreadable =
        add_release(&mut detail, home, resource, snapshot, watch).await.err().map(|error| error.to_string());
    detail
}

async fn add_release(
    detail: &mut Detail,
    home: &Cluster,
    resource: &Arc<ApiResource>,
    snapshot: &Snapshot,
    watch: Option<&Watch>,
) -> Result<(), Error> {
    let (Some(release), metadata) = (snapshot.pinned(), &snapshot.metadata) else { return Ok(()) };
    let remote = view::remote(home, &metadata.namespace, &release).await?;
    let cluster = remote.as_ref().unwrap_or(home);
    let (owner, uid) = (ObjectRef::new(resource.clone(), &metadata.namespace, &metadata.name), metadata.uid.clone());
    let orphan = metadata.annotation(&format!("{PREFIX}orphan")).eq_ignore_ascii_case("true");
    let marks = Marks { chart: String::new(), release, owner, uid, orphan };
    let mut view = View { cluster, marks, ignored: watch.map_or(&[], |watch| &watch.ignore_differences) };
    let heads = view::heads(&cluster.api, &view.marks.release).await?;
    let (current, mut shown) = (plan::deployed(&heads).or(heads.last()).map(|head| head.revision), None);
    for head in &heads {
        let record = view::record(&cluster.api, &view.marks.release, head.revision).await?;
        let (info, chart) =
            record.as_ref().map(|record| (record.info.clone(), record.content().chart_info())).unwrap_or_default();
        let chart = format!("{}-{}", chart.name, chart.version);
        detail.history.push(Revision {
            revision: head.revision,
            status: head.phase,
            updated: info.last_deployed,
            chart,
            description: info.description,
        });
        shown = shown.or(record.filter(|_| current == Some(head.revision)));
    }
    let failed = detail.history.iter().rfind(|revision| revision.status == Phase::Failed);
    detail.last_error = detail
        .last_error
        .take()
        .or(failed.map(|failed| format!("revision {}: {}", failed.revision, failed.description)));

    let Some(record) = &shown else { return Ok(()) };
    view.marks.chart = chart_label(&record.content().chart_info().name);
    let objects = view.objects(record);
    for object in &objects {
        let baseline = record.note.as_ref().and_then(|note| note.baseline.get(object.handle.id));
        detail.objects.push(part(&view, object, &objects, baseline).await);
    }
    Ok(())
}

async fn part(view: &View<'_>, object: &Object, all: &[Object], baseline: Option<Fingerprint>) -> Part {
    let (health, sync, message) = match view.compare(&Target::new(object, all, &[all])).await {
        Err(error) => (None, Sync::Unknown, error.to_string()),
        Ok(None) => (None, Sync::Missing, String::new()),
        Ok(Some(found)) => {
            let verdict = &found.summary.health;
            let why = verdict.cause().map(str::to_owned);
            let drift = Some(json::differences(&found.live, &found.wanted))
                .filter(|paths| !paths.is_empty() && baseline != Some(found.summary.fingerprint));
            let sync = if drift.is_some() { Sync::Drifted } else { Sync::Synced };
            let notes: Vec<String> = why.into_iter().chain(drift.map(|paths| format!("differs at {paths}"))).collect();
            (Some(verdict.health), sync, notes.join("; "))
        }
    };
    let ObjectRef { resource, namespace, name, .. } = object.handle.clone();
    Part {
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
        namespace,
        name,
        health,
        sync,
        message,
    }
}
