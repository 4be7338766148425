//! Each way in which a real Pod fails, and what `Ready` then says.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::{Value, json};

use super::{BUSYBOX, Namespace, Node, ready_of, says};
use crate::scaffold::Project;
use crate::support::wait_for;

const POD: &str = r#"{{- define "pod" }}
metadata: {labels: {app: {{ .Release.Name }}}}
spec:
  terminationGracePeriodSeconds: 1
  {{- with .Values.pod }}{{ toYaml . | nindent 2 }}{{ end }}
  containers:
  - {{ merge (dict) .Values.container (dict "name" "app" "image" .Values.image) | toJson }}
{{- end }}
"#;

const WORKLOADS: &str = r#"{{- if eq .Values.workload "Deployment" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template: {{- include "pod" . | nindent 4 }}
{{- else if eq .Values.workload "StatefulSet" }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template: {{- include "pod" . | nindent 4 }}
{{- else }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: "before-hook-creation,hook-failed"}
spec:
  backoffLimit: {{ .Values.retries }}
  template: {{- include "pod" . | nindent 4 }}
{{- end }}
"#;

/// A namespace in a cluster whose operator serves the kind `App`, with a `timeout` of 40 s.
fn namespace(name: &'static str) -> Namespace {
    static OPERATOR: LazyLock<()> = LazyLock::new(|| {
        let project = Project::init("causes", "");
        let values = format!("workload: Deployment\nimage: {BUSYBOX}\nretries: 0\npod: {{}}\ncontainer: {{}}\n");
        let files = [("values.yaml", &*values), ("templates/_pod.tpl", POD), ("templates/workloads.yaml", WORKLOADS)];
        project.write_chart("app", &files);
        project.command("create api --group node --version v1 --kind App --helm-chart ../app").run();
        project.replace("watches.yaml", "  chart: helm-charts/app\n", "  chart: helm-charts/app\n  timeout: 40s\n");
        Node::shared().ship(&project, "v1");
    });
    LazyLock::force(&OPERATOR);
    Node::shared().namespace(name)
}

fn app(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "node.causes.test/v1", "kind": "App", "metadata": {"name": name}, "spec": spec})
}

fn running(script: &str) -> Value {
    json!({"container": {"command": ["sh", "-c", script]}})
}

struct Fault {
    name: &'static str,
    spec: Value,
    /// What the kubelet or the scheduler writes into the Pod's status or Events.
    reported: &'static str,
    /// What `Ready` must say, beside the Pod's name.
    named: &'static [&'static str],
}

fn faults() -> Vec<Fault> {
    let fault = |name, spec, reported, named| Fault { name, spec, reported, named };
    let container = |fields: Value| json!({"container": fields});
    let mut hungry = running("tail /dev/zero");
    hungry["container"]["resources"] = json!({"limits": {"memory": "16Mi"}});
    let closed_port = json!({"tcpSocket": {"port": 81}, "periodSeconds": 1, "failureThreshold": 1});
    let volume = json!({
        "pod": {"volumes": [{"name": "keys", "secret": {"secretName": "absent"}}]},
        "container": {"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]},
    });
    vec![
        fault(
            "image",
            json!({"image": "test-node.invalid/busybox:typo"}),
            "ErrImagePull",
            &["container app", "ImagePull", "typo"],
        ),
        fault("crash", running("sleep 2; exit 3"), "\"exitCode\":3", &["container app", "exit code 3"]),
        fault("memory", hungry, "OOMKilled", &["container app", "OOMKilled"]),
        fault(
            "schedule",
            container(json!({"resources": {"requests": {"cpu": "1000"}}})),
            "Unschedulable",
            &["Unschedulable", "Insufficient cpu"],
        ),
        fault(
            "secret",
            container(json!({"envFrom": [{"secretRef": {"name": "absent"}}]})),
            "CreateContainerConfigError",
            &["container app", "secret \"absent\" not found"],
        ),
        fault("volume", volume, "FailedMount", &["FailedMount", "secret \"absent\" not found"]),
        fault(
            "readiness",
            container(json!({"readinessProbe": closed_port})),
            "Readiness probe failed",
            &["container app", "readiness probe", "connection refused"],
        ),
        fault(
            "liveness",
            container(json!({"livenessProbe": closed_port})),
            "Liveness probe failed",
            &["container app", "Liveness probe failed"],
        ),
        fault("command", container(json!({"command": ["absent"]})), "StartError", &["container app", "not found"]),
    ]
}

/// Waits until `Ready` names every fault, and prints how long after its report each was named.
fn wait_until_all_are_named(namespace: Namespace, faults: &[Fault]) {
    let mut reported = BTreeMap::new();
    let mut named = BTreeMap::new();
    wait_for("Ready names every cause", || {
        let objects = namespace.list("pods,events,apps");
        let mut unnamed = Vec::new();
        for fault in faults {
            let pod = format!("{}-", fault.name);
            let is_report = |object: &Value| {
                object["metadata"]["name"].as_str().unwrap().starts_with(&pod)
                    && object.to_string().contains(fault.reported)
            };
            if objects.iter().any(is_report) {
                reported.entry(fault.name).or_insert_with(Instant::now);
            }
            let ready = ready_of(objects.iter().find(|object| object["metadata"]["name"] == fault.name).unwrap());
            if says(ready, fault.named) && says(ready, &[&format!("Pod {pod}")]) {
                named.entry(fault.name).or_insert_with(|| (Instant::now(), ready["message"].to_string()));
            } else if !named.contains_key(fault.name) {
                unnamed.push(format!("{}: {ready}", fault.name));
            }
        }
        if unnamed.is_empty() { Ok(()) } else { Err(unnamed.join("\n")) }
    });
    for (name, (at, message)) in named {
        println!("{name}: named {:.1} s after its report: {message}", (at - reported[name]).as_secs_f64());
    }
}

#[test]
#[ignore = "needs a node: make test-node"]
fn ready_names_each_cause_degrades_after_the_timeout_and_clears_once_it_is_mended() {
    let namespace = namespace("faults");
    let faults = faults();
    for fault in &faults {
        namespace.apply(&app(fault.name, &fault.spec));
    }
    wait_until_all_are_named(namespace, &faults);
    for fault in &faults {
        namespace.wait_for_ready_to_say(&format!("app/{}", fault.name), "Degraded", fault.named);
    }

    // One is mended without an edit, which leaves its Pod as it is. The volume is not, because the kubelet has by now
    // backed off for up to two minutes between its tries to mount it.
    namespace.kubectl("create secret generic absent").run();
    for fault in faults.iter().filter(|fault| fault.name != "secret") {
        namespace.apply(&app(fault.name, &json!({})));
    }
    for fault in &faults {
        namespace.wait_for_ready(&format!("app/{}", fault.name));
    }
}

#[test]
#[ignore = "needs a node: make test-node"]
fn a_failed_hook_names_its_exit_code_though_its_pod_is_deleted() {
    let namespace = namespace("hooks");
    for (name, policy, retries) in [("never", "Never", 0), ("restarted", "OnFailure", 2)] {
        let mut spec = running("exit 7");
        spec["workload"] = "Job".into();
        spec["retries"] = retries.into();
        spec["pod"] = json!({"restartPolicy": policy});
        namespace.apply(&app(name, &spec));
    }
    for name in ["never", "restarted"] {
        let texts = [&format!("Pod {name}-"), "container app", "exit code 7", "BackoffLimitExceeded"];
        namespace.wait_for_ready_to_say(&format!("app/{name}"), "InstallError", &texts);
    }
}

#[test]
#[ignore = "needs a node: make test-node"]
fn a_stateful_set_that_keeps_its_broken_pod_after_the_mend_says_to_delete_it() {
    let namespace = namespace("stateful");
    namespace.apply(&app("db", &json!({"workload": "StatefulSet", "image": "test-node.invalid/busybox:typo"})));
    namespace.wait_for_ready_to_say("app/db", "Progressing", &["Pod db-0", "ImagePull"]);
    namespace.apply(&app("db", &json!({"workload": "StatefulSet"})));
    namespace.wait_for_ready_to_say("app/db", "Progressing", &["Pod db-0", "only if you delete it"]);
    namespace.kubectl("delete pod/db-0").run();
    namespace.wait_for_ready("app/db");
}
