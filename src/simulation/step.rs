//! What can happen to the operator and its cluster. An action that finds nothing to act on does nothing, so any step
//! can be left out of a scenario.

use std::fmt;
use std::time::Duration;

use super::app::{Part, Release, Setting};
use super::network::RequestFault;
use super::server::{JobFault, Kind, StallEnd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// How long the operator works before the next step. A request takes a millisecond.
    pub pause: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Edits the resource, which is created first if there is none.
    Set(Release, Setting),
    ReconcileAt(Release),
    Delete(Release),
    /// Deletes the resource, and takes its finalizer off.
    ForceDelete(Release),
    LoseStatus(Release),
    LoseRecords(Release),
    DeleteObject(Release, Part),
    /// Changes the message in the release's ConfigMap.
    EditConfigMap(Release),
    /// Somebody else creates an object with the name of a part.
    TakeName(Release, Part, Marks),
    /// Changes the ConfigMap that the chart looks up.
    SetRegion(&'static str),
    Restart {
        downtime: Duration,
    },
    FailRequests(RequestFault),
    /// After this many more reservations, one finds the memory budget in use.
    RunShortOfMemory(u32),
    /// The watches of one kind, or of all, send nothing for a time.
    StallWatches(Option<Kind>, Duration, StallEnd),
    /// The fault hits this many of the next Jobs.
    FailJobs(JobFault, usize),
    AggregatedApiDown(bool),
    BetaVersionWithdrawn(bool),
}

/// What an object of somebody else says about its owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marks {
    None,
    OtherRelease,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, then {:?}", self.action, self.pause)
    }
}
