//! The one word that the pages and `status` give for the health of a release.

use serde::Serialize;

use super::Row;
use crate::cluster::health::Health;

/// `status.health`, corrected for what the operator has not seen yet. The order is that of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Standing {
    Degraded,
    Progressing,
    /// No operator has reported on the resource.
    Unknown,
    Suspended,
    Healthy,
}

impl Standing {
    pub const ALL: [Self; 5] = [Self::Degraded, Self::Progressing, Self::Unknown, Self::Suspended, Self::Healthy];

    pub fn of(row: &Row) -> Self {
        match row.health {
            None => Self::Unknown,
            Some(Health::Degraded) => Self::Degraded,
            Some(Health::Suspended) => Self::Suspended,
            Some(Health::Healthy) if row.ready => Self::Healthy,
            // The resource has been edited or deleted since it was found healthy.
            Some(Health::Healthy | Health::Progressing) => Self::Progressing,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Degraded => "Degraded",
            Self::Progressing => "Progressing",
            Self::Unknown => "Unknown",
            Self::Suspended => "Suspended",
            Self::Healthy => "Healthy",
        }
    }
}
