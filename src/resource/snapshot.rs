//! A custom resource as the API server sent it.

use std::sync::Arc;

use helm_chart::Values;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::status::{ConditionType, Status};
use crate::cluster::summary::Metadata;
use crate::json::{self, Raw};
use crate::memory::{KIB, MIB};
use crate::storage::Location;

pub(super) const FINALIZER: &str = "helm.sdk.operatorframework.io/uninstall-release";
/// Early versions of the Go operator added this one.
const LEGACY_FINALIZER: &str = "uninstall-helm-release";
/// No field of a status of this length can be over its limit.
const SMALL_STATUS: usize = 8 * KIB;
/// The memory that each field of the status may take.
const STATUS_LIMITS: [(&str, usize); 8] = [
    ("conditions", 4 * MIB),
    ("deployedRelease", 4 * MIB),
    ("health", MIB),
    ("lastHandledReconcileAt", MIB),
    ("latestChartVersion", MIB),
    ("observedGeneration", MIB),
    ("outputs", 4 * MIB),
    ("release", 16 * MIB),
];

/// The spec is parsed only on demand, so nothing that a user writes there can make the resource unreadable.
pub struct Snapshot {
    pub metadata: Metadata,
    pub status: Status,
    pub spec: Spec,
}

/// The JSON of a resource's spec, if it has one.
#[derive(Clone)]
pub struct Spec(Option<Arc<str>>);

#[derive(Debug, thiserror::Error)]
#[error("the spec must be a map of chart values: {0}")]
pub struct InvalidSpec(&'static str);

/// A resource whose spec and status are still text, for a caller that may need only its metadata.
#[derive(Deserialize)]
pub struct RawResource<'a> {
    pub metadata: Metadata,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl From<RawResource<'_>> for Snapshot {
    fn from(RawResource { metadata, spec, status }: RawResource) -> Self {
        let status = status.map(|status| read_status(Raw(status.get()))).unwrap_or_default();
        Self { metadata, status, spec: Spec(spec.map(|spec| spec.get().into())) }
    }
}

impl Snapshot {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice::<RawResource>(body).map(Self::from)
    }

    /// Where the status says that the release is. `None` if no install has begun.
    pub fn installed_location(&self) -> Option<Location> {
        if let Some(location) = self.status.location() {
            return Some(location.clone());
        }
        // The Go operator's status has no location and no revision. Its release has the resource's namespace and name.
        let deployed = self.status.deployed_release()?;
        let Metadata { namespace, name, .. } = &self.metadata;
        let is_from_go_operator = deployed.revision.is_none() && deployed.name == *name && !namespace.is_empty();
        is_from_go_operator.then(|| Location { cluster: None, namespace: namespace.clone(), name: name.clone() })
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().any(|name| is_our_finalizer(name))
    }

    pub fn other_finalizers(&self) -> Vec<&str> {
        self.metadata.finalizers.iter().map(String::as_str).filter(|name| !is_our_finalizer(name)).collect()
    }

    /// Whether the status is about the current generation.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation() == Some(self.metadata.generation)
    }

    pub fn is_ready(&self) -> bool {
        self.is_observed() && self.status.is_true(ConditionType::Ready) && !self.is_deleted()
    }
}

impl Spec {
    /// The memory that `values` takes, with the text that is made of them again.
    pub fn memory_needed(&self) -> usize {
        self.0.as_ref().map_or(0, |spec| json::tree_size(&**spec) + spec.len())
    }

    /// The spec as chart values. A resource without a spec gets the chart's defaults.
    pub fn values(&self) -> Result<Values, InvalidSpec> {
        match self.0.as_deref().map(serde_json::from_str) {
            None => Ok(Values::new()),
            Some(Ok(Value::Object(values))) => Ok(values),
            Some(Ok(_)) => Err(InvalidSpec("it is a list or a scalar")),
            Some(Err(_)) => Err(InvalidSpec("it is nested too deeply")),
        }
    }
}

/// Others may write to the status too. A field that is far larger than any that the operator writes counts as missing,
/// because it is read at every event, outside the memory budget.
fn read_status(status: Raw) -> Status {
    let mut too_large = Vec::new();
    if status.0.len() > SMALL_STATUS {
        for (name, limit) in STATUS_LIMITS {
            if json::tree_size(status.at(&[name]).0) > limit {
                too_large.push((name, Raw::NULL));
            }
        }
    }
    if too_large.is_empty() { status.parse() } else { Raw(&status.with(&too_large)).parse() }.unwrap_or_default()
}

fn is_our_finalizer(name: &str) -> bool {
    name == FINALIZER || name == LEGACY_FINALIZER
}
