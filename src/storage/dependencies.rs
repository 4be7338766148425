//! What a render read from outside its chart and values. When the cluster's answers change, the chart is rendered again.

use serde::{Deserialize, Serialize};

use crate::cluster::{ApiResource, Catalog, ObjectId, ObjectRef};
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
    /// The release's own objects that the chart looked up too early.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<(ObjectId, Awaited)>,
    /// The chart used randomness or the clock.
    pub random: bool,
}

/// What a looked-up object had yet to become. When it has, the chart is rendered once more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Awaited {
    Created,
    /// A Service gets its address, and a claim its volume, only then.
    Healthy,
}

impl RenderDependencies {
    /// Whether `.Capabilities` is known to give the render another answer now. An API that is down gives no answer.
    pub fn have_capabilities_changed(&self, catalog: &Catalog) -> bool {
        let has_changed =
            |(name, was_served): &(String, bool)| catalog.has_api(name).is_ok_and(|is_served| is_served != *was_served);
        self.kube_version.as_ref().is_some_and(|version| *version != catalog.kube_version)
            || self.all_apis.is_some_and(|all_apis| catalog.check_complete().is_ok() && all_apis != catalog.apis)
            || self.apis.iter().any(has_changed)
    }
}

/// The stored form of `RevisionState::dependencies`.
///
/// Version 0.1.0 keeps no generated values when the cluster's answers change, so it must not see the answers that such a
/// render got. They are stored one level down, under a key that it ignores.
pub(super) mod stored {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::RenderDependencies;

    #[derive(Serialize, Deserialize)]
    struct Stored {
        #[serde(flatten)]
        plain: RenderDependencies,
        #[serde(default, rename = "besidesRandom", skip_serializing_if = "Option::is_none")]
        besides_random: Option<RenderDependencies>,
    }

    pub fn serialize<S: Serializer>(all: &Option<Box<RenderDependencies>>, serializer: S) -> Result<S::Ok, S::Error> {
        let all = all.as_deref().cloned().unwrap_or_default();
        let only_random = RenderDependencies { random: true, ..RenderDependencies::default() };
        let stored = if all.random && all != only_random {
            Stored { plain: only_random, besides_random: Some(all) }
        } else {
            Stored { plain: all, besides_random: None }
        };
        stored.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Box<RenderDependencies>>, D::Error> {
        let stored = Option::<Stored>::deserialize(deserializer)?;
        Ok(stored.map(|stored| Box::new(stored.besides_random.unwrap_or(stored.plain))))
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

    /// Whether the lookup finds `object`, if that exists.
    pub fn covers(&self, object: &ObjectRef) -> bool {
        let is_list = self.name.is_empty();
        let is_in_scope =
            !object.resource.namespaced || self.namespace == object.namespace || (is_list && self.namespace.is_empty());
        object.resource.is(ApiResource::group_of(&self.api_version), &self.kind)
            && is_in_scope
            && (is_list || self.name == object.name)
    }
}
