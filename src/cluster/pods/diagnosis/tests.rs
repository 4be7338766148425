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
    let mut sidecar_was_killed = init(ended("Error", 143));
    sidecar_was_killed["containerStatuses"] = json!([{"name": "c", "state": ended("Error", 3)}]);
    let expands = json!({"containers": [{"name": "c", "args": ["serve --password $(PASSWORD)"]}]});
    let gated = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]});
    let only_the_pod_is_unready = |reason: &str| {
        let ready = json!({"type": "Ready", "status": "False", "reason": reason, "message": "no target"});
        json!({"conditions": [{"type": "ContainersReady", "status": "True"}, ready]})
    };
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
        (&task, sidecar_was_killed, Some((Crash, "container c ended with exit code 3"))),
        (
            &plain,
            waiting("PostStartHookError", "hunter2"),
            Some((PostStartHook, "container c is in PostStartHookError")),
        ),
        (&expands, waiting("RunContainerError", "hunter2"), Some((CannotStart, "container c is in RunContainerError"))),
        (
            &expands,
            terminated(ended("StartError", 128), 0),
            Some((CannotStart, "container c could not start (StartError, exit code 128)")),
        ),
        (&plain, gated, None),
        (&plain, only_the_pod_is_unready(""), Some((NodeNotReady, "its node is not ready"))),
        (
            &plain,
            only_the_pod_is_unready("ReadinessGatesNotReady"),
            Some((ReadinessGate, "it has not passed its readiness gates: no target")),
        ),
        (&json!(7), json!({"containerStatuses": "none"}), None),
    ];
    for (spec, status, expected) in cases {
        let problem = diagnose(spec, &status).problem;
        assert_eq!(
            problem.as_ref().map(|problem| (problem.cause, problem.to_string())),
            expected.map(|(cause, text)| (cause, text.into())),
            "{status}"
        );
    }
}

/// An Event about a container, from this time of the day.
fn event(time: &str, reason: &str, container: &str, message: &str) -> Event {
    let event = json!({
        "reason": reason,
        "message": message,
        "involvedObject": {"fieldPath": format!("spec.containers{{{container}}}")},
        "lastTimestamp": format!("2026-01-01T{time}:00Z"),
    });
    serde_json::from_value(event).unwrap()
}

#[test]
fn an_event_says_why_a_pod_cannot_be_set_up_until_the_kubelet_has_gone_on() {
    let creating = waiting("ContainerCreating", "");
    let mut set_up = creating.clone();
    set_up["conditions"] = json!([{"type": "PodReadyToStartContainers", "status": "True"}]);
    let cases = [
        (&creating, vec![("12:00", "FailedMount")], Some("it cannot be set up (FailedMount): why")),
        (&creating, vec![("12:00", "FailedScheduling")], None),
        (&creating, vec![("12:01", "Pulling"), ("12:00", "FailedMount")], None),
        (&set_up, vec![("12:00", "FailedMount")], None),
    ];
    for (status, events, expected) in cases {
        let found = events.iter().map(|(time, reason)| event(time, reason, "", "why")).collect();
        let problem = diagnose(&json!({}), status).with_events(found);
        assert_eq!(problem.map(|problem| problem.to_string()).as_deref(), expected, "{events:?}");
    }
}

#[test]
fn an_event_says_how_a_probe_has_failed_but_never_with_the_output_of_a_command() {
    let unready = status_of(json!({"name": "c", "state": {"running": {}}}));
    let mut killed = looping("Error", 137);
    killed["containerStatuses"][0]["lastState"]["terminated"]["startedAt"] = "2026-01-01T12:00:00Z".into();
    let (http, exec) = (probed("readinessProbe", "httpGet"), probed("readinessProbe", "exec"));
    let live = probed("livenessProbe", "tcpSocket");
    // The Event is given by its time, its container and its message. The last column is how the problem ends.
    let cases = [
        (&http, &unready, ("12:01", "c", "Readiness probe failed: 404"), "probe: Readiness probe failed: 404"),
        (&http, &unready, ("12:01", "abc", "Readiness probe failed: 404"), "its readiness probe"),
        (&exec, &unready, ("12:01", "c", "Readiness probe failed: hunter2"), "probe: Readiness probe failed"),
        (&live, &killed, ("12:01", "c", "Liveness probe failed: shut"), "137: Liveness probe failed: shut"),
        (&live, &killed, ("11:00", "c", "Liveness probe failed: shut"), "exit code 137"),
        (&live, &killed, ("12:01", "c", "Readiness probe failed: shut"), "exit code 137"),
    ];
    for (spec, status, (time, container, message), end) in cases {
        let problem = diagnose(spec, status).with_events(vec![event(time, "Unhealthy", container, message)]).unwrap();
        assert!(problem.to_string().ends_with(end), "{problem}");
    }
}
