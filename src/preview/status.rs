//! What `status` and `ui` show of a release. These types are the JSON output of `status` too, so they may only gain
//! fields.

pub mod changes;
pub mod events;
pub mod kinds;
mod masks;
mod objects;
mod reader;
mod revisions;
mod row;
mod standing;
mod way_out;
mod workloads;

use jiff::Timestamp;
use serde::Serialize;

pub use masks::Masks;
pub use reader::{Reader, Release};
pub use row::{RolloutStage, Row};
pub use standing::Standing;
pub use way_out::WayOut;

use crate::cluster::ObjectRef;
use crate::cluster::health::Health;
use crate::json;
use crate::storage::ReleaseStatus;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    pub row: Row,
    pub release: Option<String>,
    pub last_error: Option<String>,
    /// The message of the condition `Tested`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<String>,
    /// The message of the condition `ChartWarning`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart_warning: Option<String>,
    #[serde(skip_serializing_if = "json::Object::is_empty")]
    pub outputs: json::Object,
    pub objects: Vec<ObjectRow>,
    /// The hooks of the latest revision that have run or are running.
    pub hooks: Vec<ObjectRow>,
    pub history: Vec<Revision>,
    /// Why the history is missing, and with it the drift or all objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

/// An object of the manifest, a hook, or an object that a controller has made for one of those.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRow {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub health: Option<Health>,
    /// Only an object of the manifest can drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncStatus>,
    pub message: String,
    /// The way out for a Pod that has a problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<&'static str>,
    /// How often a Pod's containers have restarted, if they have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u64>,
    /// When a hook runs, such as `pre-install`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hook_events: Vec<String>,
    /// The ReplicaSets, Jobs or Pods of a workload, with the least healthy first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Self>,
    /// How many children are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_children: Option<usize>,
    /// Why the children are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum SyncStatus {
    Synced,
    Drifted,
    Missing,
    Unknown,
}

#[derive(Clone, Serialize)]
pub struct Revision {
    pub revision: u32,
    pub status: ReleaseStatus,
    pub updated: String,
    pub chart: String,
    pub description: String,
}

impl Detail {
    /// Every object and hook, each followed by its descendants.
    pub fn all_objects(&self) -> Vec<&ObjectRow> {
        let mut to_visit: Vec<&ObjectRow> = self.objects.iter().chain(&self.hooks).rev().collect();
        let mut all = Vec::new();
        while let Some(object) = to_visit.pop() {
            all.push(object);
            to_visit.extend(object.children.iter().rev());
        }
        all
    }

    pub fn way_out(&self) -> WayOut {
        WayOut::of(&self.row.reason, self.all_objects().into_iter().filter_map(|object| object.advice))
    }
}

impl ObjectRow {
    /// A row that only names its object.
    fn naming(ObjectRef { resource, namespace, name, .. }: &ObjectRef) -> Self {
        Self {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
            ..Self::default()
        }
    }
}

/// The time since a moment, in one unit, such as `5m`. Empty if the moment is not known.
pub fn age(since: Option<Timestamp>) -> String {
    match since.map(|since| Timestamp::now().duration_since(since).as_secs().max(0)) {
        None => String::new(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}
