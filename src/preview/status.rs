//! What `status` shows. These types are its JSON output too.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::cluster;
use crate::cluster::expressions::{ObjectExpressions, judged};
use crate::cluster::health::Health;
use crate::cluster::summary::{RawObject, Summary};
use crate::cluster::{ApiContext, ApiResource, Cluster, ObjectRef, Write};
use crate::json;
use crate::manifest::{self, Object};
use crate::release::IndexedObjects;
use crate::release::patch::{MergeInput, ObjectBuilder};
use crate::release::{Error, Ownership, TargetCluster, history};
use crate::resource::{ConditionType, Snapshot};
use crate::storage::{self, Expected, Location, Record, ReleaseStatus};
use crate::watches::{LoadedChart, PREFIX, Watch};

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
    /// The message of the condition `Tested`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<String>,
    #[serde(skip_serializing_if = "json::Object::is_empty")]
    pub outputs: json::Object,
    pub objects: Vec<ObjectRow>,
    pub history: Vec<Revision>,
    /// Why the objects and history are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRow {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub health: Option<Health>,
    pub sync: SyncStatus,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum SyncStatus {
    Synced,
    Drifted,
    Missing,
    Unknown,
}

#[derive(Serialize)]
pub struct Revision {
    pub revision: u32,
    pub status: ReleaseStatus,
    pub updated: String,
    pub chart: String,
    pub description: String,
}

impl Row {
    pub fn of(resource: &ApiResource, snapshot: &Snapshot) -> Self {
        let Snapshot { metadata, status, .. } = snapshot;
        let deployed = status.deployed_release();
        let message = match status.condition(ConditionType::Ready) {
            Some(ready) if snapshot.is_observed() => ready.message.clone(),
            _ => "the operator has not seen this generation".into(),
        };
        Self {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            ready: snapshot.is_ready(),
            synced: snapshot.is_observed() && status.is_true(ConditionType::Synced),
            health: status.health(),
            revision: deployed.and_then(|release| release.revision),
            chart_version: deployed.map(|release| release.chart_version.clone()).unwrap_or_default(),
            created: metadata.creation_timestamp,
            message,
        }
    }
}

pub async fn detail(
    local: &Arc<TargetCluster>,
    resource: &Arc<ApiResource>,
    snapshot: &Snapshot,
    watch: Option<&Watch>,
) -> Detail {
    let status = &snapshot.status;
    let error = status.condition(ConditionType::ReleaseFailed).or(status.condition(ConditionType::Irreconcilable));
    let mut detail = Detail {
        row: Row::of(resource, snapshot),
        release: snapshot.installed_location().map(|location| location.to_string()),
        last_error: error.map(|error| error.message.clone()),
        tests: status.condition(ConditionType::Tested).map(|tested| tested.message.clone()),
        outputs: status.outputs().clone(),
        objects: Vec::new(),
        history: Vec::new(),
        unreadable: None,
    };
    if let Err(error) = add_release(&mut detail, local, resource, snapshot, watch).await {
        detail.unreadable = Some(error.to_string());
    }
    detail
}

async fn add_release(
    detail: &mut Detail,
    local: &Arc<TargetCluster>,
    resource: &Arc<ApiResource>,
    snapshot: &Snapshot,
    watch: Option<&Watch>,
) -> Result<(), Error> {
    let Some(release) = snapshot.installed_location() else { return Ok(()) };
    let metadata = &snapshot.metadata;
    let target = cluster::target(local, &metadata.namespace, &release).await?;
    let cluster = &target.cluster;
    let Some(record) = add_history(detail, cluster, &release).await? else { return Ok(()) };

    let documents = manifest::parse_lossy(&record.content().manifest);
    let objects = manifest::resolve_stored(&documents, &cluster.discovery.catalog(), &release.namespace);
    let ownership = Ownership {
        chart_label: LoadedChart::label_for(&record.content().chart.info.name),
        release,
        owner: ObjectRef::new(resource.clone(), &metadata.namespace, &metadata.name),
        uid: metadata.uid.clone(),
        blocks_owner_deletion: true,
        orphan: metadata.annotation(&format!("{PREFIX}orphan")).eq_ignore_ascii_case("true"),
    };
    let ignore_differences = watch.map_or(&[][..], |watch| &watch.ignore_differences);
    let expressions = watch.and_then(|watch| watch.expressions.as_deref());
    let builder = ObjectBuilder { ignore_differences, ownership: &ownership };
    let objects = IndexedObjects::from(objects);
    for object in objects.iter() {
        let expected = record.state.as_ref().and_then(|state| state.baseline.get(object.id()));
        let comparison = compare(cluster, expressions, &builder, &MergeInput::unchanged(object, &objects)).await;
        detail.objects.push(object_row(object, comparison, expected));
    }
    Ok(())
}

/// Returns the record whose objects are shown: the deployed one, or else the latest.
async fn add_history(detail: &mut Detail, cluster: &Cluster, release: &Location) -> Result<Option<Record>, Error> {
    let history = storage::read_history(&cluster.api, release).await?;
    let shown_revision = history::deployed(&history).or(history.last()).map(|meta| meta.revision);
    let mut shown = None;
    for meta in &history {
        let record = storage::read_record(&cluster.api, release, meta.revision).await?;
        let info = record.as_ref().map(|record| record.info.clone()).unwrap_or_default();
        let chart = record.as_ref().map(|record| record.content().chart.info.clone()).unwrap_or_default();
        detail.history.push(Revision {
            revision: meta.revision,
            status: meta.status,
            updated: info.last_deployed,
            chart: format!("{}-{}", chart.name, chart.version),
            description: info.description,
        });
        if shown_revision == Some(meta.revision) {
            shown = record;
        }
    }
    if let Some(failed) = detail.history.iter().rfind(|revision| revision.status == ReleaseStatus::Failed) {
        detail.last_error.get_or_insert(format!("revision {}: {}", failed.revision, failed.description));
    }
    Ok(shown)
}

/// An object that exists, as it is and as the operator would make it.
struct Comparison {
    summary: Summary,
    live: Value,
    wanted: Value,
}

/// `None` if the object does not exist. A difference is confirmed by a dry run, if the user may ask for one.
async fn compare(
    cluster: &Cluster,
    expressions: Option<&ObjectExpressions>,
    builder: &ObjectBuilder<'_>,
    input: &MergeInput,
) -> Result<Option<Comparison>, Error> {
    let object = &input.object.reference;
    let Some(body) = cluster.api.get(object).await.context("read", object)? else { return Ok(None) };
    let raw = RawObject::parse(&body).context("decode", object)?;
    let summary = judged(raw.summary(&object.resource), expressions, &object.resource, &raw);
    let live: Value = serde_json::from_slice(&body).context("decode", object)?;
    let schema = cluster.schema(&object.resource).await;
    let mut wanted = builder.merged(input, &live, &schema);
    if wanted != live {
        match cluster.api.patch(object, &json::merge_patch(&live, &wanted), Write::DryRun).await {
            Err(error) if error.is(403) => {}
            reply => wanted = serde_json::from_slice(&reply.context("update", object)?).context("decode", object)?,
        }
        // The status may have been written between the two requests, which is no drift.
        if let Some(status) = live.get("status") {
            json::map_at(&mut wanted, &[]).insert("status".into(), status.clone());
        }
    }
    Ok(Some(Comparison { summary, live, wanted }))
}

fn object_row(object: &Object, comparison: Result<Option<Comparison>, Error>, expected: Option<Expected>) -> ObjectRow {
    let ObjectRef { resource, namespace, name, .. } = object.reference.clone();
    let missing = ObjectRow {
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
        namespace,
        name,
        health: None,
        sync: SyncStatus::Missing,
        message: String::new(),
    };
    let Comparison { summary, live, wanted } = match comparison {
        Ok(Some(comparison)) => comparison,
        Ok(None) => return missing,
        Err(error) => return ObjectRow { sync: SyncStatus::Unknown, message: error.to_string(), ..missing },
    };
    let mut messages = Vec::from_iter(summary.health.cause().map(str::to_owned));
    let paths = json::differences(&live, &wanted);
    let has_drifted = !paths.is_empty() && expected != Some(Expected::Present(summary.fingerprint));
    if has_drifted {
        messages.push(format!("differs at {paths}"));
    }
    let sync = if has_drifted { SyncStatus::Drifted } else { SyncStatus::Synced };
    ObjectRow { health: Some(summary.health.health), sync, message: messages.join("; "), ..missing }
}
