//! One Helm release: what is wanted, what to do about it, and doing it.
//!
//! `converge` is the loop. It asks `plan` for an action, runs that action from `action/`, and plans again. The decisions
//! (`plan`, `history`, `compare`, `ownership`, `patch`) are pure functions. Actions reach the cluster only through the
//! parts of a `Context`.

pub mod action;
mod cache;
mod claims;
pub mod compare;
mod context;
mod converge;
pub mod deployed;
mod desired;
mod error;
mod generated;
pub mod history;
mod host;
mod indexed;
pub mod limits;
mod lookup;
mod next_revision;
mod objects;
mod operation;
mod options;
mod outcome;
pub mod outputs;
mod ownership;
pub mod patch;
pub mod plan;
mod render;
mod repair_backoff;
pub mod replay;
pub mod rollout;
pub mod sources;
mod target;

pub use cache::ReleaseCache;
pub use context::{Context, Request, WatchContext};
pub use converge::{converge, finalize, first_trigger};
pub use desired::Desired;
pub use error::{Error, ErrorClass};
pub use indexed::IndexedObjects;
#[cfg(test)]
pub use lookup::LookupResult;
pub use lookup::Lookups;
pub use next_revision::{NextContent, NextRevision};
pub use objects::{Change, Objects, Strategy};
pub use operation::{LiveRevisions, PendingOperation};
pub use options::ReleaseOptions;
pub use outcome::{DriftReport, Outcome, Wait, WaitReason};
pub use ownership::{CHART_LABEL, ObjectRole, Ownership, Unowned};
pub use render::{RenderedRelease, Renderer};
pub use target::{IN_CLUSTER, Locality, TargetCluster};
