//! A custom resource as the API server sent it.

use helm_chart::Values;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::status::{ConditionType, Status};
use crate::cluster::summary::Metadata;
use crate::storage::Location;

pub(super) const FINALIZER: &str = "helm.sdk.operatorframework.io/uninstall-release";
/// Early versions of the Go operator added this one.
const LEGACY_FINALIZER: &str = "uninstall-helm-release";

/// The spec is parsed only on demand, so nothing that a user writes there can make the resource unreadable.
pub struct Snapshot {
    pub metadata: Metadata,
    pub status: Status,
    spec: Option<Box<RawValue>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the spec must be a map of chart values: {0}")]
pub struct InvalidSpec(&'static str);

impl Snapshot {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Parts<'a> {
            metadata: Metadata,
            spec: Option<Box<RawValue>>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let Parts { metadata, spec, status } = serde_json::from_slice(body)?;
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default();
        Ok(Self { metadata, status, spec })
    }

    /// The spec as chart values. A resource without a spec gets the chart's defaults.
    pub fn spec(&self) -> Result<Values, InvalidSpec> {
        match self.spec.as_ref().map(|spec| serde_json::from_str(spec.get())) {
            None => Ok(Values::new()),
            Some(Ok(Value::Object(values))) => Ok(values),
            Some(Ok(_)) => Err(InvalidSpec("it is a list or a scalar")),
            Some(Err(_)) => Err(InvalidSpec("it is nested too deeply")),
        }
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

fn is_our_finalizer(name: &str) -> bool {
    name == FINALIZER || name == LEGACY_FINALIZER
}
