//! `status.release`: what we must still know when the records are gone, or cannot be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cluster::ObjectRef;
use crate::digest::Digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    #[serde(flatten)]
    pub location: Location,
    /// The address that the cluster Secret had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The seal of each live revision. Anyone who can edit Secrets can forge a record, but not this.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub revisions: BTreeMap<String, Digest>,
    /// Objects that neither the garbage collector nor a deleted namespace would take along.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub objects: BTreeSet<Reference>,
    /// The digest of the watch whose rollout this release holds a place in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Digest>,
    /// Covers what `deployedRelease` was made from, so that the record is read only when that changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub described: Option<Digest>,
}

impl Ledger {
    pub fn seal(&self, revision: u32) -> Option<Digest> {
        self.revisions.get(&revision.to_string()).copied()
    }

    pub fn vouched(&self) -> Vec<u32> {
        self.revisions.keys().filter_map(|revision| revision.parse().ok()).collect()
    }
}

/// Where a release lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    /// The Secret that names the cluster, if it is not the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)?;
        self.cluster.iter().try_for_each(|cluster| write!(f, " in cluster {cluster}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl From<&ObjectRef> for Reference {
    fn from(ObjectRef { resource, namespace, name, .. }: &ObjectRef) -> Self {
        Self {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        }
    }
}
