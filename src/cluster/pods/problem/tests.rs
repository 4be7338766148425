use serde_json::{Value, json};

use super::Cause::*;
use super::*;

fn diagnose(spec: &Value, status: &Value) -> Diagnosis {
    Diagnosis::of(&spec.to_string(), &status.to_string())
}

fn status_of(container: Value) -> Value {
    json!({"phase": "Running", "containerStatuses": [container]})
}

fn waiting(reason: &str, message: &str) -> Value {
    status_of(json!({"name": "c", "state": {"waiting": {"reason": reason, "message": message}}}))
}

fn ended(reason: &str, exit_code: i32) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": exit_code, "message": "the log"}})
}

fn looping(reason: &str, exit_code: i32) -> Value {
    let state = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}});
    status_of(json!({"name": "c", "restartCount": 2, "state": state, "lastState": ended(reason, exit_code)}))
}

/// The container was restarted at 12:00, and the Pod has not been ready since `unready_since`.
fn restarted(unready_since: &str) -> Value {
    let state = json!({"running": {"startedAt": "2026-01-01T12:00:00Z"}});
    let mut status = status_of(json!({"name": "c", "restartCount": 1, "state": state, "lastState": ended("Error", 2)}));
    let time = format!("2026-01-01T{unready_since}:00Z");
    status["conditions"] = json!([{"type": "Ready", "status": "False", "lastTransitionTime": time}]);
    status
}

fn probed(probe: &str, handler: &str) -> Value {
    json!({"containers": [{"name": "c", probe: {handler: {}}}]})
}

#[test]
fn a_status_names_the_container_and_the_reason() {
    let (plain, task) = (json!({"restartPolicy": "Always"}), json!({"restartPolicy": "Never"}));
    let ready = probed("readinessProbe", "httpGet");
    let terminated =
        |state: Value, restarts: u32| status_of(json!({"name": "c", "restartCount": restarts, "state": state}));
    let running = json!({"name": "c", "state": {"running": {}}});
    let unschedulable = json!({"phase": "Pending", "conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes\n are free"},
    ]});
    let init = |state: Value| json!({"initContainerStatuses": [{"name": "i", "state": state}]});
    let mut sidecar_is_down = status_of(running.clone());
    sidecar_is_down["initContainerStatuses"] = looping("Error", 1)["containerStatuses"].clone();
    let crash_loop = "container c is in CrashLoopBackOff: it ended with exit code 1";
    let cases = [
        (
            &plain,
            waiting("ImagePullBackOff", "no tag"),
            Some((ImagePull, "container c is in ImagePullBackOff: no tag")),
        ),
        (&plain, waiting("InvalidImageName", ""), Some((ImagePull, "container c is in InvalidImageName"))),
        (
            &plain,
            waiting("CreateContainerConfigError", "no db"),
            Some((Configuration, "container c is in CreateContainerConfigError: no db")),
        ),
        (
            &plain,
            waiting("RunContainerError", "no sh"),
            Some((CannotStart, "container c is in RunContainerError: no sh")),
        ),
        (&plain, waiting("ContainerCreating", ""), None),
        (&plain, looping("Error", 1), Some((Crash, crash_loop))),
        (&plain, terminated(ended("Error", 1), 3), Some((Crash, crash_loop))),
        (&plain, terminated(ended("Completed", 0), 0), Some((Crash, "container c ended with exit code 0"))),
        (&task, terminated(ended("Completed", 0), 0), None),
        (
            &task,
            terminated(ended("OOMKilled", 137), 0),
            Some((OutOfMemory, "container c ran out of memory (OOMKilled, exit code 137)")),
        ),
        (
            &plain,
            looping("OOMKilled", 137),
            Some((OutOfMemory, "container c is in CrashLoopBackOff: it ran out of memory (OOMKilled, exit code 137)")),
        ),
        (
            &task,
            terminated(ended("StartError", 128), 0),
            Some((CannotStart, "container c could not start (StartError, exit code 128): the log")),
        ),
        (&plain, unschedulable, Some((Unschedulable, "it cannot be scheduled (Unschedulable): 0/1 nodes are free"))),
        (&plain, json!({"phase": "Failed", "reason": "Evicted", "message": "full"}), Some((Stopped, "Evicted: full"))),
        (&ready, status_of(running), Some((Probe, "container c has not passed its readiness probe"))),
        (
            &ready,
            restarted("11:59"),
            Some((Crash, "container c is not ready after a restart: it ended with exit code 2")),
        ),
        (&ready, restarted("13:00"), Some((Probe, "container c has not passed its readiness probe"))),
        (&ready, sidecar_is_down, Some((Crash, crash_loop))),
        (&plain, init(json!({"running": {}})), None),
        (&plain, init(ended("Completed", 0)), None),
        (&plain, init(ended("Error", 4)), Some((Crash, "container i ended with exit code 4"))),
        (
            &ready,
            status_of(json!({"name": "c", "ready": true, "state": {"running": {}}, "lastState": ended("Error", 1)})),
            None,
        ),
        (&json!(7), json!({"containerStatuses": "none"}), None),
    ];
    for (spec, status, expected) in cases {
        let problem = diagnose(spec, &status).problem;
        assert_eq!(problem.as_ref().map(|problem| (problem.cause, problem.text.as_str())), expected, "{status}");
    }
}

#[test]
fn an_event_adds_what_the_status_lacks_but_never_the_output_of_a_command() {
    let unready = status_of(json!({"name": "c", "state": {"running": {}}}));
    let creating = waiting("ContainerCreating", "");
    let mut pulling = creating.clone();
    pulling["conditions"] = json!([{"type": "PodReadyToStartContainers", "status": "True"}]);
    let killed = looping("Error", 137);
    let (http, exec) = (probed("readinessProbe", "httpGet"), probed("readinessProbe", "exec"));
    let live = probed("livenessProbe", "tcpSocket");
    // The Event is given by its reason, its container and its message. The last column is how the problem ends.
    let cases = [
        (&http, &creating, ("FailedMount", "", "no db"), Some("it cannot be set up (FailedMount): no db")),
        (&http, &creating, ("FailedScheduling", "", "no room"), None),
        (&http, &pulling, ("FailedMount", "", "no db"), None),
        (
            &http,
            &unready,
            ("Unhealthy", "c", "Readiness probe failed: 404"),
            Some("probe: Readiness probe failed: 404"),
        ),
        (&http, &unready, ("Unhealthy", "abc", "Readiness probe failed: 404"), None),
        (&exec, &unready, ("Unhealthy", "c", "Readiness probe failed: hunter2"), Some("probe: Readiness probe failed")),
        (&live, &killed, ("Unhealthy", "c", "Liveness probe failed: shut"), Some("137: Liveness probe failed: shut")),
        (&live, &killed, ("Unhealthy", "c", "Readiness probe failed: shut"), None),
    ];
    for (spec, status, (reason, container, message), expected) in cases {
        let involved_object = InvolvedObject { field_path: format!("spec.containers{{{container}}}") };
        let event = Warning { reason: reason.into(), message: message.into(), involved_object, last_timestamp: None };
        match (diagnose(spec, status).answered_by(&event), expected) {
            (Some(problem), Some(end)) => assert!(problem.text.ends_with(end), "{problem}"),
            (problem, expected) => assert_eq!(problem.map(|problem| problem.text).as_deref(), expected, "{message}"),
        }
    }
}
