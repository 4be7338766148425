//! Which version of a repository's chart each release gets, and the charts that are held in memory for that.
//!
//! `choose` decides. A `ChartSource` lists and loads for one watch, and keeps what it loads in the process's `Library`.
//! The operator drives it from `controller`, and the other commands through `OnDemand`.

mod choose;
mod installed;
mod library;
mod on_demand;
mod source;

pub use choose::{Candidate, Choice, Mismatch, Refusal, Situation};
pub use installed::Installed;
pub use library::Library;
pub use on_demand::{Covered, NoChart, OnDemand};
pub use source::{ChartSource, PullSecrets};

use std::sync::Arc;

use crate::storage::ChartId;
use crate::watches::LoadedChart;

/// The chart that a release should have.
#[derive(Clone)]
pub enum WantedChart {
    Bundled(Arc<LoadedChart>),
    FromRepository {
        id: ChartId,
        /// A release that needs no render does without the chart. The error says why it is not at hand.
        loaded: Result<Arc<LoadedChart>, String>,
    },
}

impl WantedChart {
    /// `None` for a bundled chart.
    pub fn id(&self) -> Option<&ChartId> {
        match self {
            Self::Bundled(_) => None,
            Self::FromRepository { id, .. } => Some(id),
        }
    }

    pub fn loaded(&self) -> Result<&Arc<LoadedChart>, &str> {
        match self {
            Self::Bundled(chart) => Ok(chart),
            Self::FromRepository { loaded, .. } => loaded.as_ref().map_err(String::as_str),
        }
    }
}
