//! Assesses an object's health from its own spec and status.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ApiResource;
use super::pods::Problem;
use super::summary::Metadata;
use crate::json::{self, Raw, text};
use crate::memory::MIB;

const MAX_MESSAGE: usize = 600;
/// The fields of a status that say anything about health. The others are not decoded, because they can be huge.
const STATUS_FIELDS: [&str; 15] = [
    "availableReplicas",
    "conditions",
    "containerStatuses",
    "desiredNumberScheduled",
    "initContainerStatuses",
    "loadBalancer",
    "message",
    "numberAvailable",
    "observedGeneration",
    "phase",
    "readyReplicas",
    "reason",
    "replicas",
    "updatedNumberScheduled",
    "updatedReplicas",
];
/// The memory that one field may take. A thousand conditions fit.
const MAX_FIELD: usize = 2 * MIB;

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Health {
    #[default]
    Healthy,
    Suspended,
    Progressing,
    Degraded,
}

impl Health {
    /// Whether a wait for health goes on. A suspended object ends it, because only a user can resume that object.
    pub fn blocks_wait(self) -> bool {
        matches!(self, Self::Progressing | Self::Degraded)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthStatus {
    pub health: Health,
    /// Such as `Job migrate: it has not completed`. Empty for a healthy object.
    message: Box<str>,
    /// Where the cause starts in `message`, after the object's kind and name.
    cause_at: u32,
    /// How much of the cause is about one of the object's Pods.
    pod_length: u16,
}

impl HealthStatus {
    /// A status whose message is not about one object.
    pub fn new(health: Health, message: String) -> Self {
        Self { health, message: message.into(), cause_at: 0, pod_length: 0 }
    }

    pub(super) fn of_object(health: Health, kind: &str, name: &str, cause: &str) -> Self {
        let subject = format!("{kind} {name}: ");
        let cause_at = u32::try_from(subject.len()).unwrap_or(u32::MAX);
        Self { health, message: json::shorten(subject + cause, MAX_MESSAGE).into(), cause_at, pod_length: 0 }
    }

    /// The status of a workload one of whose Pods has this `problem`. `rest` is what the workload itself reports.
    pub(super) fn of_pods(health: Health, kind: &str, name: &str, problem: &str, rest: Option<&str>) -> Self {
        let subject = Self::of_object(health, kind, name, "");
        let cause = rest.map_or_else(|| problem.to_owned(), |rest| format!("{problem}; {rest}"));
        let pod_length = u16::try_from(problem.len()).unwrap_or(0);
        Self { message: format!("{}{cause}", subject.message).into(), pod_length, ..subject }
    }

    /// Names the object, and why it is not healthy.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The message without the object's name. `None` for a healthy object.
    pub fn cause(&self) -> Option<&str> {
        self.message.get(self.cause_at as usize..).filter(|cause| !cause.is_empty())
    }

    /// The part of the cause that names a Pod and its problem.
    pub fn pod_problem(&self) -> Option<&str> {
        self.cause()?.get(..self.pod_length.into()).filter(|problem| !problem.is_empty())
    }

    /// Orders statuses by how bad they are, and then by how much they explain.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        (self.health, self.pod_length > 0) > (other.health, other.pod_length > 0)
    }
}

/// The few fields of any spec that affect health. A spec of another shape reads as empty.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i64>,
    paused: bool,
    suspend: bool,
    r#type: String,
    restart_policy: String,
    update_strategy: UpdateStrategy,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

/// The part of an object's status that health and completion depend on. `status` is JSON text.
pub fn read_status(status: &str) -> Value {
    Raw(status).tree_of(&STATUS_FIELDS, MAX_FIELD)
}

/// `Err` says how an object is unhealthy, and why.
type Check = Result<(), (Health, String)>;

/// `spec` and `status` are JSON text.
pub fn assess(resource: &ApiResource, metadata: &Metadata, spec: &str, status: &str) -> HealthStatus {
    let problem = || Problem::of_parts(spec, status);
    let status = ObjectStatus(read_status(status));
    let spec = || serde_json::from_str::<Spec>(spec).unwrap_or_default();
    let observed_generation = status.0["observedGeneration"].as_i64();
    let is_observed = observed_generation.is_some_and(|observed| observed >= metadata.generation);
    let observed = || wait_unless(is_observed, || "its controller has not seen the latest change".into());
    let check = match (resource.group(), resource.kind.as_str()) {
        _ if metadata.deletion_timestamp.is_some() => progressing("it is being deleted".into()),
        ("apps", "Deployment") => observed().and_then(|()| deployment(&spec(), &status)),
        ("apps", "StatefulSet") => observed().and_then(|()| stateful_set(&spec(), &status)),
        ("apps", "DaemonSet") => observed().and_then(|()| daemon_set(&spec(), &status)),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            observed().and_then(|()| replica_set(&spec(), &status))
        }
        ("batch", "Job") => job(&spec(), &status),
        ("", "Pod") => pod(&spec(), &status, problem()),
        ("", "PersistentVolumeClaim") => claim(&status),
        ("", "Service") => service(&spec(), &status),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            status.fail_on("NamesAccepted", "False").and_then(|()| status.require("Established"))
        }
        ("apiregistration.k8s.io", "APIService") => status.require("Available"),
        // Many custom kinds report no observedGeneration.
        _ if observed_generation.is_none() => by_conditions(&status),
        _ => observed().and_then(|()| by_conditions(&status)),
    };
    match check {
        Ok(()) => HealthStatus::default(),
        Err((health, cause)) => HealthStatus::of_object(health, &resource.kind, &metadata.name, &cause),
    }
}

fn deployment(spec: &Spec, status: &ObjectStatus) -> Check {
    if status.condition("Progressing").is_some_and(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
        // Of the two conditions, only ReplicaFailure says why Pods are missing.
        status.fail_on("Progressing", "False").map_err(|(health, deadline)| match replica_failure(status) {
            Err((_, cause)) => (health, format!("{deadline}; {cause}")),
            Ok(()) => (health, deadline),
        })?;
    }
    replica_failure(status)?;
    let wanted = spec.replicas.unwrap_or(1);
    if spec.paused && status.count("updatedReplicas") < wanted {
        return Err((Health::Suspended, "its rollout is paused".into()));
    }
    status.scope("updatedReplicas", wanted, "replicas are updated")?;
    status.scope("availableReplicas", wanted, "replicas are available")?;
    let old = status.count("replicas").saturating_sub(status.count("updatedReplicas"));
    // While old Pods remain, they may be the available ones.
    wait_unless(old <= 0, || format!("{old} old replicas have not been replaced"))
}

fn stateful_set(spec: &Spec, status: &ObjectStatus) -> Check {
    let wanted = spec.replicas.unwrap_or(1);
    status.scope("readyReplicas", wanted, "replicas are ready")?;
    if spec.update_strategy.r#type == "OnDelete" {
        return Ok(());
    }
    let held_back = spec.update_strategy.rolling_update.partition;
    status.scope("updatedReplicas", wanted.saturating_sub(held_back), "replicas are updated")
}

fn daemon_set(spec: &Spec, status: &ObjectStatus) -> Check {
    let wanted = status.count("desiredNumberScheduled");
    if spec.update_strategy.r#type != "OnDelete" {
        status.scope("updatedNumberScheduled", wanted, "Pods are updated")?;
    }
    status.scope("numberAvailable", wanted, "Pods are available")
}

fn replica_set(spec: &Spec, status: &ObjectStatus) -> Check {
    replica_failure(status)?;
    status.scope("availableReplicas", spec.replicas.unwrap_or(1), "replicas are available")
}

/// The controller keeps trying, and the cause often passes: an account is about to exist, or old Pods free a quota.
fn replica_failure(status: &ObjectStatus) -> Check {
    match status.is("ReplicaFailure", "True") {
        Some(condition) => progressing(explain("ReplicaFailure is True", condition)),
        None => Ok(()),
    }
}

fn job(spec: &Spec, status: &ObjectStatus) -> Check {
    status.fail_on("Failed", "True")?;
    match status.is("Complete", "True") {
        Some(_) => Ok(()),
        None if spec.suspend => Err((Health::Suspended, "it is suspended".into())),
        None => progressing("it has not completed".into()),
    }
}

fn pod(spec: &Spec, status: &ObjectStatus, problem: Option<Problem>) -> Check {
    let containers =
        ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| json::items(&status.0[list]));
    let is_stuck = containers
        .map(|container| text(&container["state"]["waiting"]["reason"]))
        .any(|reason| reason.ends_with("BackOff") || reason.starts_with("Err") || reason.ends_with("Error"));
    match (text(&status.0["phase"]), problem) {
        ("Succeeded", _) => Ok(()),
        ("Failed", Some(problem)) => Err((Health::Degraded, format!("it has failed: {problem}"))),
        ("Failed", None) => Err((Health::Degraded, explain("it has failed", &status.0))),
        (_, Some(problem)) if is_stuck => Err((Health::Degraded, problem.to_string())),
        (_, Some(problem)) => progressing(problem.to_string()),
        // A Pod that is not restarted is a task, and is done only when it ends.
        ("Running", None) if matches!(spec.restart_policy.as_str(), "Never" | "OnFailure") => {
            progressing("it has not completed".into())
        }
        ("Running", None) => status.require("Ready"),
        (_, None) => progressing("it is pending".into()),
    }
}

fn claim(status: &ObjectStatus) -> Check {
    match text(&status.0["phase"]) {
        "Bound" => Ok(()),
        "Lost" => Err((Health::Degraded, "its volume is lost".into())),
        _ => progressing("it is not bound to a volume".into()),
    }
}

fn service(spec: &Spec, status: &ObjectStatus) -> Check {
    let has_address = !json::items(&status.0["loadBalancer"]["ingress"]).is_empty();
    wait_unless(spec.r#type != "LoadBalancer" || has_address, || "its load balancer has no address".into())
}

/// The general rules of kstatus.
fn by_conditions(status: &ObjectStatus) -> Check {
    status.fail_on("Stalled", "True")?;
    if let Some(condition) = status.is("Reconciling", "True") {
        return progressing(explain("it is reconciling", condition));
    }
    if status.condition("Ready").is_some() { status.require("Ready") } else { Ok(()) }
}

struct ObjectStatus(Value);

impl ObjectStatus {
    fn count(&self, field: &str) -> i64 {
        self.0[field].as_i64().unwrap_or(0)
    }

    fn scope(&self, field: &str, wanted: i64, what: &str) -> Check {
        wait_unless(self.count(field) >= wanted, || format!("{} of {wanted} {what}", self.count(field)))
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        json::items(&self.0["conditions"]).iter().find(|condition| condition["type"] == name)
    }

    fn is(&self, name: &str, state: &str) -> Option<&Value> {
        self.condition(name).filter(|condition| condition["status"] == state)
    }

    fn require(&self, name: &str) -> Check {
        let why = || explain(&format!("it is not {name}"), self.condition(name).unwrap_or(&Value::Null));
        wait_unless(self.is(name, "True").is_some(), why)
    }

    fn fail_on(&self, name: &str, state: &str) -> Check {
        self.is(name, state)
            .map_or(Ok(()), |condition| Err((Health::Degraded, explain(&format!("{name} is {state}"), condition))))
    }
}

fn explain(what: &str, source: &Value) -> String {
    let parts = [what, text(&source["reason"]), text(&source["message"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn progressing(why: String) -> Check {
    Err((Health::Progressing, why))
}

fn wait_unless(done: bool, why: impl FnOnce() -> String) -> Check {
    if done { Ok(()) } else { progressing(why()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Health::*;
    use super::*;

    #[test]
    fn each_kind_is_assessed_by_its_own_rule() {
        let has = |name: &str, state: &str, reason: &str| json!({"observedGeneration": 2, "conditions": [{"type": name, "status": state, "reason": reason}]});
        let pods = |all: i64, updated: i64, ready: i64| json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": ready, "readyReplicas": ready});
        let none = json!({});
        let two = json!({"replicas": 2});
        let partition = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        let crashing = json!({"phase": "Running", "containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
        let daemons = json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 2});
        let failing_past_deadline = json!({"observedGeneration": 2, "conditions": [
            {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
            {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"},
        ]});
        let cases = [
            ("apps/v1", "Deployment", &two, pods(2, 2, 2), Healthy, ""),
            ("apps/v1", "Deployment", &two, pods(2, 2, 1), Progressing, "1 of 2 replicas are available"),
            ("apps/v1", "Deployment", &two, pods(3, 2, 2), Progressing, "1 old replicas"),
            (
                "apps/v1",
                "Deployment",
                &json!({"replicas": 0}),
                json!({"observedGeneration": 1}),
                Progressing,
                "has not seen",
            ),
            ("apps/v1", "Deployment", &json!({"paused": true}), pods(1, 0, 1), Suspended, "paused"),
            (
                "apps/v1",
                "Deployment",
                &two,
                has("Progressing", "False", "ProgressDeadlineExceeded"),
                Degraded,
                "Deadline",
            ),
            ("apps/v1", "StatefulSet", &two, pods(2, 1, 2), Progressing, "1 of 2 replicas are updated"),
            ("apps/v1", "StatefulSet", &partition, pods(2, 1, 2), Healthy, ""),
            ("apps/v1", "DaemonSet", &none, daemons, Progressing, "2 of 3 Pods"),
            ("apps/v1", "ReplicaSet", &two, has("ReplicaFailure", "True", "FailedCreate"), Progressing, "FailedCreate"),
            ("apps/v1", "Deployment", &two, has("ReplicaFailure", "True", "FailedCreate"), Progressing, "FailedCreate"),
            ("apps/v1", "Deployment", &two, failing_past_deadline, Degraded, "FailedCreate"),
            ("batch/v1", "Job", &none, has("Complete", "True", ""), Healthy, ""),
            ("batch/v1", "Job", &none, has("Failed", "True", "BackoffLimitExceeded"), Degraded, "BackoffLimitExceeded"),
            ("v1", "Pod", &none, crashing, Degraded, "container c is in CrashLoopBackOff"),
            (
                "v1",
                "Pod",
                &json!({"restartPolicy": "Never"}),
                json!({"phase": "Running"}),
                Progressing,
                "not completed",
            ),
            ("v1", "PersistentVolumeClaim", &none, json!({"phase": "Pending"}), Progressing, "not bound"),
            ("v1", "Service", &json!({"type": "LoadBalancer"}), json!({}), Progressing, "no address"),
            ("v1", "Service", &json!({"type": "ClusterIP"}), json!({}), Healthy, ""),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", &none, has("Established", "True", ""), Healthy, ""),
            (
                "apiregistration.k8s.io/v1",
                "APIService",
                &none,
                has("Available", "False", "MissingEndpoints"),
                Progressing,
                "MissingEndpoints",
            ),
            ("a.io/v1", "Other", &json!([]), json!(null), Healthy, ""),
            (
                "a.io/v1",
                "Other",
                &none,
                has("Ready", "False", "Issuing"),
                Progressing,
                "Other x: it is not Ready: Issuing",
            ),
            ("a.io/v1", "Other", &none, has("Stalled", "True", "Broken"), Degraded, "Broken"),
        ];
        let metadata = Metadata { name: "x".into(), generation: 2, ..Metadata::default() };
        for (api_version, kind, spec, status, health, words) in cases {
            let assessed =
                assess(&ApiResource::well_known(api_version, kind), &metadata, &spec.to_string(), &status.to_string());
            assert_eq!(assessed.health, health, "{kind} {status}");
            assert!(assessed.message().contains(words), "{kind} {status}: {assessed:?}");
            assert_eq!(assessed.cause(), assessed.message().strip_prefix(&format!("{kind} x: ")));
        }
    }
}
