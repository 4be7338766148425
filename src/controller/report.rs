//! Turns what a pass found into the resource's status. It does no I/O.

use std::time::Duration;

use super::dependencies;
use crate::cluster::health::Health;
use crate::digest::Digest;
use crate::json;
use crate::owner::{Outlook, Owner, Snapshot, Status, condition};
use crate::release::record::{Failure, Inputs, Verb};
use crate::release::redact::Redactor;
use crate::release::{Error, Inspection, Mend, Standing};
use crate::watches::{PREFIX, Settings};

pub struct Findings {
    pub standing: Result<Standing, Trouble>,
    pub inspection: Option<Inspection>,
    /// The last failure of these same inputs, which stands while they are rolled back or tried again.
    pub failure: Option<Failure>,
    pub wanted: Option<Inputs>,
}

impl From<Result<Standing, Trouble>> for Findings {
    fn from(standing: Result<Standing, Trouble>) -> Self {
        Self { standing, inspection: None, failure: None, wanted: None }
    }
}

impl Findings {
    pub fn has_failed(&self) -> bool {
        matches!(self.standing, Err(_) | Ok(Standing::Failed(_)))
            || self.inspection.as_ref().is_some_and(|found| found.failure.is_some())
    }
}

/// Where in its life a release is.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    New,
    Deployed,
    Deleted,
}

impl Stage {
    pub fn of(owner: &Owner) -> Self {
        match owner.status.is(condition::DEPLOYED) {
            _ if owner.seen.is_deleted() => Self::Deleted,
            true => Self::Deployed,
            false => Self::New,
        }
    }
}

/// An error that no record holds, fit to be shown.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// The Go operator's condition and reason for it.
    condition: (&'static str, &'static str),
    pub reason: &'static str,
    pub message: String,
    pub mend: Mend,
    pub retry_after: Option<Duration>,
    /// Stands for the request that failed.
    pub request: Option<Digest>,
    pub is_taken: bool,
}

impl Trouble {
    pub fn new(error: &Error, stage: Stage, redactor: &Redactor) -> Self {
        let mend = error.mend();
        let is_upgrade =
            mend == Mend::Outside || matches!(error, Error::Policy { .. } | Error::TooLarge(_) | Error::Manifest(_));
        let condition = match stage {
            Stage::Deleted => failed(Verb::Uninstall),
            Stage::New => failed(Verb::Install),
            Stage::Deployed if is_upgrade => failed(Verb::Upgrade),
            Stage::Deployed => (condition::IRRECONCILABLE, "ReconcileError"),
        };
        Self {
            condition,
            reason: error.reason().unwrap_or(condition.1),
            message: json::shorten(redactor.text(&error.to_string()), 4000),
            mend,
            retry_after: error.api_error().and_then(|error| error.retry_after()),
            request: match error {
                Error::Api { what, .. } => Some(Digest::of([what])),
                _ => None,
            },
            is_taken: matches!(error, Error::Taken(..)),
        }
    }

    pub fn is_passing(&self) -> bool {
        matches!(self.mend, Mend::Retry | Mend::Time)
    }
}

fn failed(verb: Verb) -> (&'static str, &'static str) {
    let reason = match verb {
        Verb::Install => "InstallError",
        Verb::Upgrade | Verb::Rollback => "UpgradeError",
        Verb::Uninstall => "UninstallError",
    };
    (condition::RELEASE_FAILED, reason)
}

pub fn write(status: &mut Status, resource: &Snapshot, settings: &Settings, findings: &Findings) {
    let (generation, inspection) = (resource.metadata.generation, findings.inspection.as_ref());
    let failure = match &findings.standing {
        Ok(Standing::Failed(failure)) => Some(failure),
        _ => findings.failure.as_ref(),
    };
    let faults = [
        findings.standing.as_ref().err().map(|trouble| (trouble.condition, &trouble.message)),
        failure.map(|failure| (failed(failure.verb), &failure.message)),
        inspection
            .and_then(|found| found.failure.as_ref())
            .map(|message| ((condition::IRRECONCILABLE, "ReconcileError"), message)),
    ];
    status.set(condition::INITIALIZED, true, "", "");
    for name in [condition::RELEASE_FAILED, condition::IRRECONCILABLE] {
        match faults.iter().flatten().find(|((condition, _), _)| *condition == name) {
            Some(((_, reason), message)) => drop(status.set(name, true, reason, message)),
            None => status.clear(name),
        }
    }

    // The inspection speaks for this generation only if it is of the wanted inputs.
    let is_at_rest = matches!(findings.standing, Ok(Standing::Settled | Standing::Suspended));
    let current = inspection
        .filter(|found| is_at_rest && findings.wanted.is_some_and(|wanted| wanted.content == found.inputs.content));
    let (outlook, health, reason, mut message) = match current {
        Some(found) => of_objects(found),
        None => of_release(&findings.standing, failure, inspection),
    };
    if resource.is_deleted() && findings.has_failed() {
        message += &format!(". To leave the release in place instead, set {PREFIX}orphan");
    }
    let is_suspended = settings.suspend && !resource.is_deleted() && findings.standing.is_ok();
    let outlook = if is_suspended && outlook != Outlook::Ready { Outlook::Paused } else { outlook };
    status.conclude(generation, outlook, if is_suspended { Health::Suspended } else { health }, reason, &message);
    let synced = match current.map(|found| &found.drift) {
        Some(drift) if drift.is_empty() => status.set(condition::SYNCED, true, "InSync", ""),
        Some(drift) => status.set(condition::SYNCED, false, "Drifted", &json::shorten(drift.join("; "), 4000)),
        None => status.set(condition::SYNCED, false, reason, &message),
    };
    synced.observed_generation = Some(generation);
}

type Conclusion = (Outlook, Health, &'static str, String);

fn of_objects(found: &Inspection) -> Conclusion {
    let (health, message) = (found.health.health, found.health.message().to_string());
    match (health, &found.failure) {
        (_, Some(failure)) => (Outlook::Reconciling, Health::Degraded, "RepairFailed", failure.clone()),
        (Health::Healthy, _) => {
            (Outlook::Ready, health, "Healthy", format!("revision {} is deployed and healthy", found.revision))
        }
        (Health::Progressing, _) => (Outlook::Reconciling, health, "Progressing", message),
        (Health::Suspended, _) => (Outlook::Paused, health, "Suspended", message),
        (Health::Degraded, _) => (Outlook::Stalled, health, "Degraded", message),
    }
}

fn of_release(
    standing: &Result<Standing, Trouble>,
    failure: Option<&Failure>,
    inspection: Option<&Inspection>,
) -> Conclusion {
    match standing {
        Err(trouble) => {
            let outlook = if trouble.mend == Mend::Input { Outlook::Stalled } else { Outlook::Reconciling };
            (outlook, Health::Degraded, trouble.reason, trouble.message.clone())
        }
        Ok(Standing::Failed(failure)) if failure.is_final() => {
            let message = format!(
                "{}. Gave up after {} tries: change the resource, or set {PREFIX}reconcile-at",
                failure.message, failure.tries
            );
            (Outlook::Stalled, Health::Degraded, failed(failure.verb).1, message)
        }
        Ok(Standing::Failed(failure)) => {
            (Outlook::Reconciling, Health::Degraded, failed(failure.verb).1, failure.message.clone())
        }
        Ok(Standing::Waiting(wait)) if wait.reason == dependencies::INVALID => {
            (Outlook::Stalled, Health::Degraded, wait.reason, wait.message.clone())
        }
        Ok(Standing::Waiting(wait)) => {
            let health = inspection.map_or(Health::Progressing, |found| found.health.health.max(Health::Progressing));
            let after =
                failure.map(|failure| format!("; the last try failed: {}", failure.message)).unwrap_or_default();
            (Outlook::Reconciling, health, wait.reason, format!("{}{after}", wait.message))
        }
        Ok(Standing::Suspended) => (
            Outlook::Paused,
            Health::Suspended,
            "Suspended",
            format!("{PREFIX}suspend is set, so this generation is not deployed"),
        ),
        Ok(Standing::Settled | Standing::Uninstalled) => {
            (Outlook::Reconciling, Health::Progressing, "Progressing", "the release has just changed".into())
        }
    }
}

pub fn uninstalled(status: &mut Status, generation: i64) {
    (status.deployed_release, status.release) = (None, None);
    status.set(condition::DEPLOYED, false, "UninstallSuccessful", "");
    for name in [condition::RELEASE_FAILED, condition::IRRECONCILABLE, condition::SYNCED] {
        status.clear(name);
    }
    status.conclude(generation, Outlook::Paused, Health::Progressing, "Uninstalled", "the resource is being deleted");
}
