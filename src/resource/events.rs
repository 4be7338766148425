//! Tells users what happened to a release, through a Kubernetes Event, a log line, metrics and `--notify-url`.

use jiff::Timestamp;

use super::CustomResource;
use super::status::{Explanation, Tested};
use crate::clock;
use crate::cluster::event::{Event, EventType};
use crate::cluster::{Api, ObjectRef};
use crate::json;
use crate::notify::{Notice, Notifier, Topic};
use crate::redact::Redactor;
use crate::storage::{ChartInfo, Location, Operation};
use crate::telemetry::metrics::METRICS;

pub enum ReleaseEvent<'a> {
    InvalidAnnotation(&'a str),
    /// `value` is `None` if the operator was told to hide it.
    OverrideInUse {
        key: &'a str,
        value: Option<&'a str>,
    },
    /// An install, upgrade or rollback has finished.
    Deployed {
        operation: Operation,
        release: &'a Location,
        revision: u32,
        chart: ChartInfo,
        why: &'a str,
        started: Timestamp,
    },
    /// `message` is redacted already, because the record stores it too.
    OperationFailed {
        operation: Operation,
        revision: u32,
        message: &'a str,
        started: Timestamp,
    },
    Adopted {
        release: &'a Location,
        revision: u32,
    },
    /// A record does not have the manifest digest that the status has for it.
    RecordNotTrusted(String),
    PruneFailed(String),
    /// The server accepted an object, with a warning.
    ServerWarning(&'a str),
    ChartWarning(&'a Explanation),
    DriftRepaired(&'a [String]),
    /// The messages are redacted already.
    OutputsFailed(&'a [String]),
    /// The message is redacted already.
    TestsEnded(&'a Tested),
    PostDeleteHookFailed(String),
    Uninstalled {
        release: &'a Location,
        started: Timestamp,
    },
    Orphaned {
        release: &'a Location,
    },
    /// The reconcile ended with an error that no record holds. The message is redacted already.
    ReconcileFailed(&'a Explanation),
    /// `message` is that of `Ready`, and is redacted already.
    ReadyChanged {
        change: ReadyChange,
        message: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadyChange {
    Gained,
    /// It was lost because the resource was edited, or the release got a new revision.
    LostToChange,
    Lost,
    Degraded,
}

/// One reconcile can repair thousands of objects, and log collectors split or drop a line over 16 KiB.
const MAX_LOGGED_REPAIRS: usize = 8000;

/// Emits the events of one custom resource during one reconcile.
pub struct Recorder {
    api: Api,
    resource: ObjectRef,
    uid: String,
    notifier: Option<Notifier>,
    /// Knows the Secret values that this reconcile has come across.
    pub redactor: Redactor,
}

impl Recorder {
    pub fn new(api: &Api, resource: &CustomResource, notifier: Option<Notifier>) -> Self {
        Self {
            api: api.clone(),
            resource: resource.reference().clone(),
            uid: resource.observed().metadata.uid.clone(),
            notifier,
            redactor: Redactor::default(),
        }
    }

    pub async fn emit(&self, event: ReleaseEvent<'_>) {
        let kind = &self.resource.resource.kind;
        event.log(&self.redactor);
        event.count(kind);
        let Explanation { reason, message } = event.explain(&self.redactor);
        // A rollback follows a failure, which has a notification of its own.
        if let ReleaseEvent::Deployed { operation: Operation::Install | Operation::Upgrade, revision, .. } = event {
            self.notify(&Notice { topic: Topic::Deployed, revision: Some(revision), reason, message: &message });
        }
        let event = Event {
            involved_object: &self.resource,
            uid: &self.uid,
            component: &format!("{}-controller", kind.to_lowercase()),
            event_type: event.event_type(),
            reason,
            message,
        };
        // The future is boxed, or it would enlarge that of every action.
        Box::pin(event.publish(&self.api)).await;
    }

    /// Queues a notification, if the operator has somewhere to send it.
    pub fn notify(&self, notice: &Notice) {
        if let Some(notifier) = &self.notifier {
            notifier.send(&self.resource, notice);
        }
    }
}

impl ReleaseEvent<'_> {
    fn event_type(&self) -> EventType {
        match self {
            Self::Deployed { .. }
            | Self::Adopted { .. }
            | Self::DriftRepaired(_)
            | Self::TestsEnded(Tested::Passed(_))
            | Self::Uninstalled { .. }
            | Self::ReadyChanged { change: ReadyChange::Gained | ReadyChange::LostToChange, .. }
            | Self::Orphaned { .. } => EventType::Normal,
            Self::InvalidAnnotation(_)
            | Self::OverrideInUse { .. }
            | Self::OperationFailed { .. }
            | Self::RecordNotTrusted(_)
            | Self::PruneFailed(_)
            | Self::ServerWarning(_)
            | Self::OutputsFailed(_)
            | Self::TestsEnded(_)
            | Self::ChartWarning(_)
            | Self::PostDeleteHookFailed(_)
            | Self::ReadyChanged { change: ReadyChange::Lost | ReadyChange::Degraded, .. }
            | Self::ReconcileFailed(_) => EventType::Warning,
        }
    }

    fn explain(&self, redactor: &Redactor) -> Explanation {
        let (reason, message) = match self {
            Self::InvalidAnnotation(warning) => ("InvalidAnnotation", (*warning).to_owned()),
            Self::OverrideInUse { key, value } => {
                let key = json::string(key);
                let value = json::string(&value.map_or("****".into(), |value| redactor.text(value)));
                ("OverrideValuesInUse", format!("Chart value {key} overridden to {value} by operator's watches.yaml"))
            }
            Self::Deployed { operation, release, revision, chart: ChartInfo { name, version, .. }, why, .. } => {
                let Words { done_reason, done, .. } = Words::of(*operation);
                (done_reason, format!("{done} release {release} as revision {revision}, chart {name} {version}: {why}"))
            }
            Self::OperationFailed { operation, revision, message, .. } => (
                Words::of(*operation).failed_reason,
                format!("The {} of revision {revision} failed: {message}", operation.as_str()),
            ),
            Self::Adopted { release, revision } => (
                "Adopted",
                format!("Adopted revision {revision} of release {release}: it is what the resource asks for"),
            ),
            Self::RecordNotTrusted(message) => ("RecordNotTrusted", message.clone()),
            Self::PruneFailed(error) => ("PruneFailed", redactor.text(error)),
            Self::ServerWarning(warning) => ("ServerWarning", redactor.text(warning)),
            Self::DriftRepaired(repairs) => {
                ("DriftRepaired", format!("Repaired drift: {}", redactor.text(&repairs.join("; "))))
            }
            Self::OutputsFailed(failures) => ("OutputFailed", failures.join("; ")),
            Self::TestsEnded(tested) => return tested.why(),
            Self::PostDeleteHookFailed(error) => ("UninstallFailed", redactor.text(error)),
            Self::Uninstalled { release, .. } => {
                ("Uninstalled", format!("Uninstalled release {release}: the resource was deleted"))
            }
            Self::Orphaned { release } => ("Orphaned", format!("Left release {release} and its objects in place")),
            Self::ChartWarning(why) | Self::ReconcileFailed(why) => (why.reason, why.message.clone()),
            Self::ReadyChanged { change, message } => (change.reason(), (*message).to_owned()),
        };
        Explanation { reason, message }
    }

    fn log(&self, redactor: &Redactor) {
        match self {
            Self::InvalidAnnotation(warning) => tracing::warn!(warning, "Ignoring an annotation"),
            Self::Deployed { operation, revision, .. } => {
                tracing::info!(revision, "{} release", Words::of(*operation).done)
            }
            Self::OperationFailed { revision, message, .. } => {
                tracing::error!(revision, error = message, "Release failed")
            }
            Self::Adopted { revision, .. } => tracing::info!(revision, "Adopted release"),
            Self::DriftRepaired(repairs) => {
                let repaired = json::shorten(redactor.text(&repairs.join("; ")), MAX_LOGGED_REPAIRS);
                tracing::info!(repaired, "Reconciled release")
            }
            Self::ServerWarning(warning) => tracing::warn!(warning = redactor.text(warning), "The API server warns"),
            Self::TestsEnded(tested) => tracing::info!(result = tested.why().message, "Tested release"),
            Self::Uninstalled { .. } => tracing::info!("Uninstalled release"),
            Self::Orphaned { .. } => tracing::info!("Orphaned release"),
            Self::ReconcileFailed(why) => tracing::error!(error = why.message, "Failed to reconcile release"),
            Self::ReadyChanged { change: ReadyChange::Degraded, message } => {
                tracing::warn!(cause = message, "Release is degraded")
            }
            Self::OverrideInUse { .. }
            | Self::ReadyChanged { .. }
            | Self::ChartWarning(_)
            | Self::OutputsFailed(_)
            | Self::RecordNotTrusted(_)
            | Self::PruneFailed(_)
            | Self::PostDeleteHookFailed(_) => {}
        }
    }

    fn count(&self, kind: &str) {
        match self {
            Self::Deployed { operation, started, .. } => count_operation(kind, *operation, "success", *started),
            Self::OperationFailed { operation, started, .. } => count_operation(kind, *operation, "failure", *started),
            Self::Uninstalled { started, .. } => count_operation(kind, Operation::Uninstall, "success", *started),
            Self::DriftRepaired(repairs) => {
                METRICS.repairs.get_or_create(&[("kind", kind.to_owned())]).inc_by(repairs.len() as u64);
            }
            _ => {}
        }
    }
}

impl ReadyChange {
    fn reason(self) -> &'static str {
        match self {
            Self::Gained => "Ready",
            Self::LostToChange | Self::Lost => "NotReady",
            Self::Degraded => "Degraded",
        }
    }
}

fn count_operation(kind: &str, operation: Operation, result: &str, started: Timestamp) {
    let kind = ("kind", kind.to_owned());
    let action = ("action", operation.as_str().to_owned());
    let seconds = clock::now().duration_since(started).as_secs_f64().max(0.0);
    METRICS.actions.get_or_create(&[kind.clone(), action.clone(), ("result", result.into())]).inc();
    METRICS.action_time.get_or_create(&[kind, action]).observe(seconds);
}

/// How Events and logs speak of an operation.
struct Words {
    done: &'static str,
    done_reason: &'static str,
    failed_reason: &'static str,
}

impl Words {
    fn of(operation: Operation) -> Self {
        let (done, done_reason, failed_reason) = match operation {
            Operation::Install => ("Installed", "Installed", "InstallFailed"),
            Operation::Upgrade => ("Upgraded", "Upgraded", "UpgradeFailed"),
            Operation::Rollback => ("Rolled back", "RolledBack", "RollbackFailed"),
            Operation::Uninstall => ("Uninstalled", "Uninstalled", "UninstallFailed"),
        };
        Self { done, done_reason, failed_reason }
    }
}
