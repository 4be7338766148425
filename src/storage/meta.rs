//! What the metadata of a record's Secret says about its revision. That is enough to plan with, and small enough to cache.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::location::secret_name;
use super::state::RevisionState;
use crate::cluster::summary::Metadata;
use crate::cluster::{ApiResource, ObjectRef};
use crate::digest::Digest;

/// Holds the `owner_id` of the custom resource that a record belongs to.
pub(super) const OWNER_LABEL: &str = "helm-operator.rs/owner";

#[derive(Clone, Debug, Default)]
pub struct RevisionMeta {
    pub revision: u32,
    pub status: ReleaseStatus,
    pub resource_version: u64,
    pub owner: RecordOwner,
    /// When the record was last written, in Unix seconds.
    pub modified_at: i64,
    /// `None` for a record that another program wrote, for a superseded or uninstalled revision, and for an old one
    /// whose state the cache has no room for.
    pub state: Option<Arc<RevisionState>>,
    /// The length of the state as JSON. It stays when the cache drops the state.
    pub state_size: u32,
}

/// Helm's status of a revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReleaseStatus {
    Deployed,
    Failed,
    PendingInstall,
    PendingRollback,
    PendingUpgrade,
    Superseded,
    Uninstalled,
    Uninstalling,
    #[default]
    #[serde(other)]
    Unknown,
}

impl ReleaseStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deployed => "deployed",
            Self::Failed => "failed",
            Self::PendingInstall => "pending-install",
            Self::PendingRollback => "pending-rollback",
            Self::PendingUpgrade => "pending-upgrade",
            Self::Superseded => "superseded",
            Self::Uninstalled => "uninstalled",
            Self::Uninstalling => "uninstalling",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingRollback | Self::PendingUpgrade)
    }

    pub fn is_in_progress(self) -> bool {
        self.is_pending() || self == Self::Uninstalling
    }

    /// Whether the revision no longer describes anything in the cluster.
    pub fn is_obsolete(self) -> bool {
        matches!(self, Self::Superseded | Self::Uninstalled)
    }
}

/// The custom resource that a record belongs to, by its `owner_id`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordOwner {
    /// The Helm CLI wrote the record.
    #[default]
    None,
    /// The Go operator wrote it, with an ownerReference.
    Reference(Digest),
    /// This operator wrote it, with its owner label.
    Label(Digest),
}

impl RecordOwner {
    pub fn id(self) -> Option<Digest> {
        match self {
            Self::None => None,
            Self::Reference(id) | Self::Label(id) => Some(id),
        }
    }

    fn read(metadata: &Metadata) -> Self {
        if let Some(owner) = metadata.owner_references.iter().find(|reference| reference.controller == Some(true)) {
            let group = ApiResource::group_of(&owner.api_version);
            return Self::Reference(owner_id(group, &owner.kind, &metadata.namespace, &owner.name));
        }
        metadata.label(OWNER_LABEL).parse().map_or(Self::None, Self::Label)
    }
}

/// Identifies a custom resource. It leaves out the UID, so that a resource restored from a backup finds its release.
pub fn owner_id(group: &str, kind: &str, namespace: &str, name: &str) -> Digest {
    Digest::of([group, kind, namespace, name])
}

pub fn owner_id_of(ObjectRef { resource, namespace, name, .. }: &ObjectRef) -> Digest {
    owner_id(resource.group(), &resource.kind, namespace, name)
}

impl RevisionMeta {
    /// `None` for a Secret that has Helm's labels but is not a record.
    pub fn read(metadata: &Metadata) -> Option<Self> {
        let revision = metadata.label("version").parse().ok().filter(|revision| *revision < i32::MAX as u32)?;
        if metadata.name != secret_name(metadata.label("name"), revision) {
            return None;
        }
        let status = ReleaseStatus::deserialize(serde_json::Value::from(metadata.label("status"))).unwrap_or_default();
        let created_at = metadata.creation_timestamp.map_or(0, Timestamp::as_second);
        let state = if status.is_obsolete() { None } else { RevisionState::read_with_size(metadata) };
        Some(Self {
            revision,
            status,
            resource_version: metadata.version(),
            owner: RecordOwner::read(metadata),
            modified_at: metadata.label("modifiedAt").parse().unwrap_or(created_at),
            state_size: state.as_ref().map_or(0, |(_, size)| u32::try_from(*size).unwrap_or(u32::MAX)),
            state: state.map(|(state, _)| Arc::new(state)),
        })
    }

    /// Like `read`, from the JSON of a Secret.
    pub(super) fn parse(secret: &[u8]) -> Option<Self> {
        Self::read(&Metadata::of(secret).ok()?)
    }
}
