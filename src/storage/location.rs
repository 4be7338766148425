//! Where a release is stored.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cluster::{ApiResource, ObjectRef};

/// A release's cluster, namespace and name. The status of its custom resource stores this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    /// The Secret that names the cluster, if it is not the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub namespace: String,
    pub name: String,
}

impl Location {
    /// The Secret that holds the record of one revision.
    pub fn secret(&self, revision: u32) -> ObjectRef {
        ObjectRef::new(ApiResource::well_known("v1", "Secret"), &self.namespace, &secret_name(&self.name, revision))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)?;
        match &self.cluster {
            Some(cluster) => write!(f, " in cluster {cluster}"),
            None => Ok(()),
        }
    }
}

pub(super) fn secret_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}
