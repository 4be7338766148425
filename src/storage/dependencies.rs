//! What a render read from outside its chart and values. When the cluster's answers change, the chart is rendered again.

use serde::{Deserialize, Serialize};

use crate::cluster::{Catalog, ObjectId, ObjectRef};
use crate::digest::Digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RenderDependencies {
    #[serde(rename = "version", skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    /// Each API that the chart asked about, and whether it was served.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub apis: Vec<(String, bool)>,
    /// The digest of all API names, if the chart read the whole list.
    #[serde(rename = "all", skip_serializing_if = "Option::is_none")]
    pub all_apis: Option<Digest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<RecordedLookup>,
    /// The chart used randomness or the clock. The other fields are then left empty, so that a change in the cluster
    /// never renders it again: a Kubernetes upgrade must not rotate passwords.
    pub random: bool,
}

impl RenderDependencies {
    /// Whether `.Capabilities` would give the render the same answers now.
    pub fn matches_capabilities(&self, catalog: &Catalog) -> bool {
        self.kube_version.as_ref().is_none_or(|version| *version == catalog.kube_version)
            && self.all_apis.is_none_or(|all_apis| all_apis == catalog.apis)
            && self.apis.iter().all(|(name, was_served)| catalog.capabilities.has(name) == *was_served)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedLookup {
    #[serde(flatten)]
    pub key: LookupKey,
    /// The digest of the objects that the lookup returned.
    #[serde(rename = "found")]
    pub result: Digest,
}

/// The arguments of one call of `lookup`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LookupKey {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
}

impl LookupKey {
    /// `None` if the kind is not served.
    pub fn object_id(&self, catalog: &Catalog) -> Option<ObjectId> {
        Some(ObjectRef::new(catalog.find(&self.api_version, &self.kind)?, &self.namespace, &self.name).id)
    }
}
