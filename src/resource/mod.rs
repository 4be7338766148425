//! The custom resource that owns a release. The operator changes only its finalizer and its status, and emits its Events.

mod custom_resource;
mod events;
mod snapshot;
mod status;

pub use custom_resource::CustomResource;
pub use events::{ReadyChange, Recorder, ReleaseEvent};
pub use snapshot::{InvalidSpec, RawResource, Snapshot};
pub use status::{
    ChartStatus, ConditionType, Conditions, DRIFTED, Deployed, DeployedRelease, Explanation, ExternalObject,
    MAX_EXTERNAL_BYTES, Notified, Readiness, ReadyReason, Status, StatusFallback, StatusWriter, Synced, Tested,
    Trouble,
};
