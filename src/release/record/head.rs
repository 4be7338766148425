//! What is kept in memory of a record: enough to plan with, read from its Secret's metadata alone.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Note, OWNER_LABEL, secret_name};
use crate::cluster::ApiResource;
use crate::cluster::summary::Metadata;
use crate::digest::Digest;
use crate::json;

#[derive(Clone, Debug, Default)]
pub struct Head {
    pub revision: u32,
    pub phase: Phase,
    /// The Secret's resource version.
    pub version: u64,
    pub claim: Claim,
    /// When it was last written, in Unix seconds.
    pub touched: i64,
    pub note: Option<Arc<Note>>,
}

/// Helm's status of a revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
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

impl Phase {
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

    pub fn is_under_way(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingRollback | Self::PendingUpgrade | Self::Uninstalling)
    }

    /// Whether nothing in the cluster still answers to the revision.
    pub fn is_past(self) -> bool {
        matches!(self, Self::Superseded | Self::Uninstalled)
    }
}

/// Which resource a record belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claim {
    /// Helm's command line wrote it.
    #[default]
    None,
    /// By the Go operator's ownerReference.
    Reference(Digest),
    Label(Digest),
}

impl Claim {
    /// Not a UID, so that a resource restored from a backup finds its release.
    pub fn id(group: &str, kind: &str, namespace: &str, name: &str) -> Digest {
        Digest::of([group, kind, namespace, name])
    }

    pub fn owner(self) -> Option<Digest> {
        match self {
            Self::None => None,
            Self::Reference(owner) | Self::Label(owner) => Some(owner),
        }
    }
}

impl Head {
    /// `None` for a Secret that only looks like a record.
    pub fn read(metadata: &Metadata) -> Option<Self> {
        let revision = metadata.label("version").parse().ok().filter(|revision| *revision < i32::MAX as u32)?;
        if metadata.name != secret_name(metadata.label("name"), revision) {
            return None;
        }
        let phase = Phase::deserialize(serde_json::Value::from(metadata.label("status"))).unwrap_or_default();
        let controller = metadata.owner_references.iter().find(|reference| reference["controller"] == true);
        let claim = match (controller, metadata.label(OWNER_LABEL).parse()) {
            (Some(owner), _) => {
                let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|key| json::text(&owner[key]));
                Claim::Reference(Claim::id(ApiResource::group_of(api_version), kind, &metadata.namespace, name))
            }
            (None, Ok(owner)) => Claim::Label(owner),
            (None, Err(_)) => Claim::None,
        };
        let created = metadata.creation_timestamp.map_or(0, Timestamp::as_second);
        Some(Self {
            revision,
            phase,
            version: metadata.version(),
            claim,
            touched: metadata.label("modifiedAt").parse().unwrap_or(created),
            note: if phase.is_past() { None } else { Note::read(metadata).map(Arc::new) },
        })
    }
}
