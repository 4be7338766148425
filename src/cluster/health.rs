//! Whether an object is doing its job, judged from the object alone.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ApiResource;
use super::summary::Metadata;
use crate::json::{self, text};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Health {
    #[default]
    Healthy,
    Suspended,
    Progressing,
    Degraded,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthStatus {
    pub health: Health,
    /// Names the object and what holds it up. Empty when it is healthy.
    pub message: Box<str>,
}

/// The few fields of any spec that bear on health. A spec of another shape reads as empty.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i64>,
    paused: bool,
    suspend: bool,
    r#type: String,
    restart_policy: String,
    update_strategy: Value,
}

/// Why an object is not healthy.
type Finding = Result<(), (Health, String)>;

/// `spec` and `status` are JSON text.
pub fn assess(resource: &ApiResource, metadata: &Metadata, spec: &str, status: &str) -> HealthStatus {
    let status = Status(serde_json::from_str(status).unwrap_or_default());
    let spec = || serde_json::from_str::<Spec>(spec).unwrap_or_default();
    let observed = status.0["observedGeneration"].as_i64();
    let seen = |required: bool| {
        wait_unless(observed.map_or(!required, |seen| seen >= metadata.generation), || {
            "its controller has not seen the latest change".into()
        })
    };
    let finding = match (resource.group(), resource.kind.as_str()) {
        _ if metadata.deletion_timestamp.is_some() => progressing("it is being deleted".into()),
        ("apps", "Deployment") => seen(true).and_then(|()| deployment(&spec(), &status)),
        ("apps", "StatefulSet") => seen(true).and_then(|()| stateful_set(&spec(), &status)),
        ("apps", "DaemonSet") => seen(true).and_then(|()| daemon_set(&spec(), &status)),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            seen(true).and_then(|()| replica_set(&spec(), &status))
        }
        ("batch", "Job") => job(&spec(), &status),
        ("", "Pod") => pod(&spec(), &status),
        ("", "PersistentVolumeClaim") => claim(&status),
        ("", "Service") => service(&spec(), &status),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            status.fail_on("NamesAccepted", "False").and_then(|()| status.require("Established"))
        }
        ("apiregistration.k8s.io", "APIService") => status.require("Available"),
        _ => seen(false).and_then(|()| by_conditions(&status)),
    };
    match finding {
        Ok(()) => HealthStatus::default(),
        Err((health, why)) => {
            let message = json::shorten(format!("{} {}: {why}", resource.kind, metadata.name), 600);
            HealthStatus { health, message: message.into() }
        }
    }
}

fn deployment(spec: &Spec, status: &Status) -> Finding {
    if status.condition("Progressing").is_some_and(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
        status.fail_on("Progressing", "False")?;
    }
    status.fail_on("ReplicaFailure", "True")?;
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

fn stateful_set(spec: &Spec, status: &Status) -> Finding {
    let wanted = spec.replicas.unwrap_or(1);
    status.scope("readyReplicas", wanted, "replicas are ready")?;
    if spec.update_strategy["type"] == "OnDelete" {
        return Ok(());
    }
    let held_back = spec.update_strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    status.scope("updatedReplicas", wanted.saturating_sub(held_back), "replicas are updated")
}

fn daemon_set(spec: &Spec, status: &Status) -> Finding {
    let wanted = status.count("desiredNumberScheduled");
    if spec.update_strategy["type"] != "OnDelete" {
        status.scope("updatedNumberScheduled", wanted, "Pods are updated")?;
    }
    status.scope("numberAvailable", wanted, "Pods are available")
}

fn replica_set(spec: &Spec, status: &Status) -> Finding {
    status.fail_on("ReplicaFailure", "True")?;
    status.scope("availableReplicas", spec.replicas.unwrap_or(1), "replicas are available")
}

fn job(spec: &Spec, status: &Status) -> Finding {
    status.fail_on("Failed", "True")?;
    match status.is("Complete", "True") {
        Some(_) => Ok(()),
        None if spec.suspend => Err((Health::Suspended, "it is suspended".into())),
        None => progressing("it has not completed".into()),
    }
}

fn pod(spec: &Spec, status: &Status) -> Finding {
    let containers =
        ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| json::items(&status.0[list]));
    let stuck = containers.map(|container| (text(&container["name"]), text(&container["state"]["waiting"]["reason"])));
    let stuck =
        stuck.into_iter().find(|(_, why)| why.ends_with("BackOff") || why.starts_with("Err") || why.ends_with("Error"));
    match (text(&status.0["phase"]), stuck) {
        ("Succeeded", _) => Ok(()),
        ("Failed", _) => Err((Health::Degraded, explain("it has failed", &status.0))),
        (_, Some((container, why))) => Err((Health::Degraded, format!("container {container} is in {why}"))),
        // A Pod that is not restarted is a task, and is done only when it ends.
        ("Running", _) if matches!(spec.restart_policy.as_str(), "Never" | "OnFailure") => {
            progressing("it has not completed".into())
        }
        ("Running", _) => status.require("Ready"),
        _ => progressing(
            status.is("PodScheduled", "False").map_or("it is pending".into(), |why| explain("it is pending", why)),
        ),
    }
}

fn claim(status: &Status) -> Finding {
    match text(&status.0["phase"]) {
        "Bound" => Ok(()),
        "Lost" => Err((Health::Degraded, "its volume is lost".into())),
        _ => progressing("it is not bound to a volume".into()),
    }
}

fn service(spec: &Spec, status: &Status) -> Finding {
    let has_address = !json::items(&status.0["loadBalancer"]["ingress"]).is_empty();
    wait_unless(spec.r#type != "LoadBalancer" || has_address, || "its load balancer has no address".into())
}

/// The general rules of kstatus.
fn by_conditions(status: &Status) -> Finding {
    status.fail_on("Stalled", "True")?;
    if let Some(condition) = status.is("Reconciling", "True") {
        return progressing(explain("it is reconciling", condition));
    }
    if status.condition("Ready").is_some() { status.require("Ready") } else { Ok(()) }
}

struct Status(Value);

impl Status {
    fn count(&self, field: &str) -> i64 {
        self.0[field].as_i64().unwrap_or(0)
    }

    fn scope(&self, field: &str, wanted: i64, what: &str) -> Finding {
        wait_unless(self.count(field) >= wanted, || format!("{} of {wanted} {what}", self.count(field)))
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        json::items(&self.0["conditions"]).iter().find(|condition| condition["type"] == name)
    }

    fn is(&self, name: &str, state: &str) -> Option<&Value> {
        self.condition(name).filter(|condition| condition["status"] == state)
    }

    fn require(&self, name: &str) -> Finding {
        let why = || explain(&format!("it is not {name}"), self.condition(name).unwrap_or(&Value::Null));
        wait_unless(self.is(name, "True").is_some(), why)
    }

    fn fail_on(&self, name: &str, state: &str) -> Finding {
        self.is(name, state)
            .map_or(Ok(()), |condition| Err((Health::Degraded, explain(&format!("{name} is {state}"), condition))))
    }
}

fn explain(what: &str, source: &Value) -> String {
    let parts = [what, text(&source["reason"]), text(&source["message"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn progressing(why: String) -> Finding {
    Err((Health::Progressing, why))
}

fn wait_unless(done: bool, why: impl FnOnce() -> String) -> Finding {
    if done { Ok(()) } else { progressing(why()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Health::*;
    use super::*;

    #[test]
    fn each_kind_is_judged_by_its_own_rule() {
        let has = |name: &str, state: &str, reason: &str| json!({"observedGeneration": 2, "conditions": [{"type": name, "status": state, "reason": reason}]});
        let pods = |all: i64, updated: i64, ready: i64| json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": ready, "readyReplicas": ready});
        let (none, two) = (json!({}), json!({"replicas": 2}));
        let partition = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        let crashing = json!({"phase": "Running", "containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
        let daemons = json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 2});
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
            ("apps/v1", "ReplicaSet", &two, has("ReplicaFailure", "True", "FailedCreate"), Degraded, "FailedCreate"),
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
            let verdict =
                assess(&ApiResource::well_known(api_version, kind), &metadata, &spec.to_string(), &status.to_string());
            assert!(verdict.health == health && verdict.message.contains(words), "{kind} {status}: {verdict:?}");
        }
    }
}
