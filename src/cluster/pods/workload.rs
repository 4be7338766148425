//! Which Pods belong to a workload, and whether they are worth reading. These functions are pure.

#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

use super::diagnosis::Diagnosis;
use crate::cluster::ApiResource;
use crate::cluster::health::{Health, HealthStatus};
use crate::cluster::summary::{Completion, Metadata, RawObject};
use crate::digest::Digest;
use crate::json::Raw;

/// Whether objects of this kind are Pods, or have Pods of their own.
pub fn has_pods(resource: &ApiResource) -> bool {
    Kind::of(resource).is_some()
}

/// The label selector of a workload's Pods, in the server's syntax. It may match the Pods of other workloads too.
pub fn selector(workload: &[u8]) -> Option<String> {
    selector_in(Raw::of(workload).at(&["spec"]))
}

fn selector_in(spec: Raw) -> Option<String> {
    let written = spec.at(&["selector"]);
    let selector = match written.parse::<BTreeMap<String, String>>() {
        // A ReplicationController has only the labels.
        Some(labels) => Selector::from_iter(labels),
        None => Selector::try_from(written.parse::<LabelSelector>()?).ok()?,
    };
    (!selector.selects_all()).then(|| selector.to_string())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    /// A DaemonSet, a ReplicaSet or a ReplicationController.
    Other,
    Job,
    Pod,
}

impl Kind {
    fn of(resource: &ApiResource) -> Option<Self> {
        match (resource.group(), resource.kind.as_str()) {
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "DaemonSet" | "ReplicaSet") | ("", "ReplicationController") => Some(Self::Other),
            ("batch", "Job") => Some(Self::Job),
            ("", "Pod") => Some(Self::Pod),
            _ => None,
        }
    }
}

/// What a workload's own status says about its Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Its controller has yet to see the latest change, so the status says nothing.
    Unseen,
    Unready,
    Ready,
    /// It is a Job that has failed, so its Pods will not change again.
    Failed,
    /// It has ended, is suspended or is being deleted.
    Done,
}

impl Phase {
    pub fn of(resource: &ApiResource, object: &RawObject, health: &HealthStatus) -> Self {
        let kind = Kind::of(resource);
        let status = Raw(object.field("status"));
        let [observed, start_time, active, ready] =
            status.fields(["observedGeneration", "startTime", "active", "ready"]);
        let count = |field: Raw| field.parse::<i64>().unwrap_or(0);
        match (kind, object.completion(resource)) {
            _ if object.metadata.deletion_timestamp.is_some() => Self::Done,
            (Some(Kind::Job), Completion::Failed) => Self::Failed,
            (None, _) | (_, Completion::Succeeded | Completion::Failed) => Self::Done,
            (Some(Kind::Job), _) if start_time.is_null() => Self::Unseen,
            (Some(Kind::Job), _) if count(active) > 0 && count(ready) >= count(active) => Self::Ready,
            (Some(Kind::Pod), _) if Diagnosis::of(object.field("spec"), status.0).rank() == 0 => Self::Done,
            (Some(Kind::Job | Kind::Pod), _) => Self::by_health(health),
            _ if count(observed) < object.metadata.generation.max(1) => Self::Unseen,
            _ => Self::by_health(health),
        }
    }

    fn by_health(health: &HealthStatus) -> Self {
        match health.health {
            Health::Healthy => Self::Ready,
            Health::Suspended => Self::Done,
            Health::Progressing | Health::Degraded => Self::Unready,
        }
    }
}

/// Changes when what was found out about a workload's Pods no longer holds.
pub fn identity(resource: &ApiResource, object: &RawObject, health: &HealthStatus) -> Digest {
    let template = Raw(object.field("spec")).at(&["template"]).0;
    let changing_part = if resource.is("", "Pod") { health.message() } else { template };
    Digest::of([&object.metadata.uid, changing_part])
}

/// What it takes to find the Pods of one workload.
#[derive(Debug)]
pub struct Workload {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    uid: String,
    /// It is empty for a Pod, which is found by its name.
    pub selector: String,
    /// The newest revision of a StatefulSet that replaces no Pod while one is not ready.
    pub awaited_revision: Option<String>,
}

impl Workload {
    pub fn of(resource: &ApiResource, object: &RawObject) -> Option<Self> {
        let kind = Kind::of(resource)?;
        let spec = Raw(object.field("spec"));
        let is_stuck_on_unready = kind == Kind::StatefulSet
            && (spec.at(&["podManagementPolicy"]).text() != "Parallel"
                || spec.at(&["updateStrategy", "type"]).text() == "OnDelete");
        // A Pod below the partition would come back with the template that it has.
        let has_partition = spec.at(&["updateStrategy", "rollingUpdate", "partition"]).parse::<i64>() > Some(0);
        let revision = Raw(object.field("status")).at(&["updateRevision"]).parse();
        Some(Self {
            kind,
            namespace: object.metadata.namespace.clone(),
            name: object.metadata.name.clone(),
            uid: object.metadata.uid.clone(),
            selector: if kind == Kind::Pod { String::new() } else { selector_in(spec)? },
            awaited_revision: if is_stuck_on_unready && !has_partition { revision } else { None },
        })
    }

    /// A chart often gives its hook's Pods the labels of its Deployment's, so the selector does not settle this.
    pub fn owns(&self, pod: &Metadata) -> bool {
        let mut owners = pod.owner_references.iter();
        match self.kind {
            Kind::Pod => pod.uid == self.uid,
            Kind::Deployment => {
                let replica_set = format!("{}-{}", self.name, pod.label("pod-template-hash"));
                owners.any(|owner| owner.kind == "ReplicaSet" && owner.name == replica_set)
            }
            Kind::StatefulSet | Kind::Other | Kind::Job => owners.any(|owner| owner.uid == self.uid),
        }
    }
}
