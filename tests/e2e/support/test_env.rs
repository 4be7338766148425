//! The environment of one test: a namespace, an API group with the kind `App`, a project folder, and a service
//! account with just the role that operator-sdk scaffolds.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ApiClient, AuditedRequest, Cluster, Cmd, Namespace, Process, eventually, wait_for};

const CR_VERBS: [&str; 7] = ["create", "delete", "get", "list", "patch", "update", "watch"];

pub struct TestEnv<'a> {
    pub namespace: Namespace<'a>,
    pub group: String,
    /// The operator's credentials.
    pub kubeconfig: PathBuf,
    dir: TempDir,
    serial: AtomicU32,
}

impl<'a> Deref for TestEnv<'a> {
    type Target = Namespace<'a>;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}

impl TestEnv<'static> {
    /// The chart gets each of `templates` as `templates/<index>.yaml`.
    pub fn new(prefix: &str, templates: &[&str]) -> Self {
        Self::on(Cluster::shared(), prefix, templates)
    }
}

impl<'a> TestEnv<'a> {
    pub fn on(cluster: &'a Cluster, prefix: &str, templates: &[&str]) -> Self {
        Self::in_namespace(cluster.namespace(prefix), templates)
    }

    pub fn in_namespace(namespace: Namespace<'a>, templates: &[&str]) -> Self {
        let cluster = namespace.cluster;
        let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", namespace.name);
        ApiClient::admin(cluster).create(&accounts, &json!({"metadata": {"name": "operator"}}));
        let kubeconfig = cluster.service_account_kubeconfig(&namespace.name, "operator");
        let group = format!("{}.example.com", namespace.name);
        let env = Self { namespace, group, kubeconfig, dir: TempDir::new().unwrap(), serial: AtomicU32::new(0) };
        env.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.1.0\nappVersion: '1.0'\n");
        for (index, template) in templates.iter().enumerate() {
            env.write(&format!("chart/templates/{index}.yaml"), template);
        }
        env.write_watch(json!({}));
        env.install_crd("App", "Namespaced");
        let mut rules = vec![
            json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}),
            json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}),
            json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}),
            json!({"apiGroups": [env.group], "resources": ["*"], "verbs": CR_VERBS}),
        ];
        let kinds: BTreeSet<_> =
            templates.iter().flat_map(|text| text.lines()).filter_map(|line| line.strip_prefix("kind: ")).collect();
        let resources: Vec<_> = kinds.iter().map(|kind| format!("{}s", kind.to_lowercase())).collect();
        if !resources.is_empty() {
            rules.push(json!({"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}));
        }
        env.bind_role("ClusterRole", "operator", rules);
        env
    }

    /// Gives the operator `verbs` on `resources` everywhere. Both are lists of words.
    pub fn grant(&self, verbs: &str, resources: &str) {
        self.bind_role("ClusterRole", "operator", vec![rule(verbs, resources)]);
    }

    /// Gives a service account of this namespace `verbs` on `resources` in this namespace.
    pub fn grant_in_namespace(&self, account: &str, verbs: &str, resources: &str) {
        self.bind_role("Role", account, vec![rule(verbs, resources)]);
    }

    fn bind_role(&self, kind: &str, account: &str, rules: Vec<Value>) {
        let api = "rbac.authorization.k8s.io";
        let name = format!("{}-grant-{}", self.name, self.serial.fetch_add(1, Ordering::Relaxed));
        let [group, resource, verb] = ["apiGroups", "resources", "verbs"].map(|key| rules[0][key][0].clone());
        let role = json!({"apiVersion": format!("{api}/v1"), "kind": kind, "metadata": {"name": name}, "rules": rules});
        let binding = json!({
            "apiVersion": format!("{api}/v1"), "kind": format!("{kind}Binding"), "metadata": {"name": name},
            "roleRef": {"apiGroup": api, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.name}],
        });
        let server = ApiClient::admin(self.cluster);
        let scope = if kind == "Role" { format!("/namespaces/{}", self.name) } else { String::new() };
        let roles = format!("/apis/{api}/v1{scope}/{}", kind.to_lowercase());
        server.create(&format!("{roles}s"), &role);
        server.create(&format!("{roles}bindings"), &binding);
        let question = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{account}", self.name),
            "resourceAttributes": {"namespace": self.name, "group": group, "resource": resource, "verb": verb},
        }});
        let ask = || server.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &question);
        eventually("the role takes effect", || ask()["status"]["allowed"] == true);
    }

    pub fn install_crd(&self, kind: &str, scope: &str) {
        let server = ApiClient::admin(self.cluster);
        server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &self.crd(kind, scope));
        eventually("the kind is served", || server.is_discoverable(&self.group, kind));
    }

    pub fn crd(&self, kind: &str, scope: &str) -> Value {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{}", self.group)},
            "spec": {
                "group": self.group, "scope": scope, "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema}],
            },
        })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file of the project. The chart is in `chart/`.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.dir().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes watches.yaml: one watch of `App`, with these keys added.
    pub fn write_watch(&self, keys: Value) {
        self.write_watches(&[keys]);
    }

    pub fn write_watches(&self, entries: &[Value]) {
        let complete = |keys: &Value| {
            let mut entry = json!({"group": self.group, "version": "v1", "kind": "App", "chart": "chart"});
            entry.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
            entry
        };
        self.write("watches.yaml", &entries.iter().map(complete).collect::<Value>().to_string());
    }

    /// The command `run` for all namespaces, with no timer and no port, under the service account.
    pub fn operator_command(&self, flags: &str) -> Cmd {
        let run = self
            .cluster
            .helm_operator("run --metrics-bind-address=0 --health-probe-bind-address=0 --reconcile-period=1h");
        run.words(flags).env("KUBECONFIG", &self.kubeconfig).dir(self.dir())
    }

    /// Starts the operator, and waits until it has listed everything.
    pub fn start_operator(&self) -> Process {
        self.start_operator_with("")
    }

    pub fn start_operator_with(&self, flags: &str) -> Process {
        let operator = self.operator_command(flags).spawn();
        operator.wait_for_log("Starting workers");
        operator
    }

    /// The `App` of this name, or the resource `Kind/name`, as kubectl takes it.
    pub fn resource(&self, name: &str) -> String {
        let (kind, name) = name.split_once('/').unwrap_or(("App", name));
        format!("{}s.{}/{name}", kind.to_lowercase(), self.group)
    }

    /// Applies a resource. An annotation's name without a slash is under `helm-operator.rs/`.
    #[track_caller]
    pub fn apply_resource(&self, name: &str, spec: Value, annotations: &[(&str, &str)]) {
        let (kind, name) = name.split_once('/').unwrap_or(("App", name));
        let full = |name: &str| if name.contains('/') { name.to_owned() } else { format!("helm-operator.rs/{name}") };
        let annotations: Value = annotations.iter().map(|(name, value)| (full(name), *value)).collect();
        let metadata = json!({"name": name, "annotations": annotations});
        self.apply(
            json!({"apiVersion": format!("{}/v1", self.group), "kind": kind, "metadata": metadata, "spec": spec}),
        );
    }

    /// Applies the `App` called `x`, and waits until that generation is deployed.
    #[track_caller]
    pub fn deploy(&self, spec: Value) {
        self.apply_resource("x", spec, &[]);
        self.wait_for_synced("x");
    }

    /// Waits until the current generation is deployed and has not drifted.
    #[track_caller]
    pub fn wait_for_synced(&self, name: &str) {
        self.wait_for_current_condition(name, "Synced=True", "InSync", "");
    }

    #[track_caller]
    pub fn wait_for_ready(&self, name: &str) {
        self.wait_for_current_condition(name, "Ready=True", "Healthy", "");
    }

    /// Waits until `Ready` is false for the current generation, with this reason and with `text` in its message.
    ///
    /// The same text may first appear under another reason, as when a rollback quotes the error that caused it.
    #[track_caller]
    pub fn wait_for_not_ready(&self, name: &str, reason: &str, text: &str) {
        let what = format!("has Ready=False with {reason} and {text:?}");
        self.wait_until(&self.resource(name), &what, |resource| {
            current_condition(resource, "Ready=False", text).is_some_and(|ready| ready["reason"] == reason)
        });
    }

    /// Waits until the current generation has a condition such as `Stalled=True` with `text` in its message. Asserts
    /// its reason, and returns it.
    #[track_caller]
    pub fn wait_for_current_condition(&self, name: &str, condition: &str, reason: &str, text: &str) -> Value {
        let resource = self.wait_until(&self.resource(name), &format!("has {condition} with {text:?}"), |resource| {
            current_condition(resource, condition, text).is_some()
        });
        let found = current_condition(&resource, condition, text).unwrap();
        assert_eq!(found["reason"], reason, "{found}");
        found.clone()
    }

    pub fn status(&self, name: &str) -> Value {
        self.get(&self.resource(name)).unwrap()["status"].take()
    }

    pub fn condition(&self, name: &str, kind: &str) -> Option<Value> {
        self.status(name)["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind).cloned()
    }

    /// Sets `reconcile-at`, which makes the operator render, check and retry everything, and waits until it has. A test
    /// calls this before it asserts that something did not happen.
    #[track_caller]
    pub fn force_reconcile(&self, name: &str) {
        let token = self.serial.fetch_add(1, Ordering::Relaxed).to_string();
        self.patch(
            &self.resource(name),
            json!({"metadata": {"annotations": {"helm-operator.rs/reconcile-at": token}}}),
        );
        self.wait_until(&self.resource(name), "has been reconciled", |found| {
            found["status"]["lastHandledReconcileAt"] == token
        });
    }

    /// Deletes a custom resource, and waits until it is gone.
    #[track_caller]
    pub fn delete_resource(&self, name: &str) {
        self.kubectl("delete --wait=false").arg(self.resource(name)).run();
        self.wait_until_gone(&self.resource(name));
    }

    /// The data of a ConfigMap, or null.
    pub fn config_map_data(&self, name: &str) -> Value {
        self.get(&format!("configmap/{name}")).map_or(Value::Null, |mut found| found["data"].take())
    }

    /// Waits until the ConfigMap `name` has this `data.message`.
    #[track_caller]
    pub fn wait_for_message(&self, name: &str, message: &str) {
        self.wait_until(&format!("configmap/{name}"), &format!("has the message {message:?}"), |found| {
            found["data"]["message"] == message
        });
    }

    /// Waits until `object` exists, and returns its UID.
    #[track_caller]
    pub fn uid(&self, object: &str) -> Value {
        self.wait_until_exists(object)["metadata"]["uid"].take()
    }

    /// What `helm history` says, as `1 superseded, 2 deployed`.
    pub fn history(&self, release: &str) -> String {
        let listed: Value =
            serde_json::from_str(&self.helm("history -o json").arg(release).output().stdout).unwrap_or(json!([]));
        let entry = |entry: &Value| format!("{} {}", entry["revision"], entry["status"].as_str().unwrap());
        listed.as_array().unwrap().iter().map(entry).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    pub fn wait_for_history(&self, release: &str, expected: &str) {
        wait_for(&format!("the history is {expected:?}"), || {
            let seen = self.history(release);
            if seen == expected { Ok(()) } else { Err(seen) }
        });
    }

    /// Waits for an Event with this reason, and returns the messages of all Events that have it.
    #[track_caller]
    pub fn wait_for_events(&self, reason: &str) -> Vec<String> {
        wait_for(&format!("there is an Event {reason}"), || {
            let listed = self.kubectl("get events -o json --field-selector").arg(format!("reason={reason}")).json();
            let messages: Vec<_> = listed["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|event| event["message"].as_str().unwrap().to_owned())
                .collect();
            if messages.is_empty() { Err("none") } else { Ok(messages) }
        })
    }

    /// Stands in for a kubelet: waits for a pending Pod that matches, and moves all that match to `phase`.
    #[track_caller]
    pub fn set_pod_phase(&self, selector: &str, phase: &str) {
        let names = wait_for(&format!("a Pod with {selector} is pending"), || {
            let names = self.kubectl("get pods -o name --field-selector=status.phase=Pending -l").arg(selector).run();
            if names.is_empty() { Err("none") } else { Ok(names) }
        });
        let ready = json!({"type": "Ready", "status": if phase == "Running" { "True" } else { "False" }});
        let patch = json!({"status": {"phase": phase, "conditions": [ready]}}).to_string();
        for name in names.lines() {
            self.kubectl("patch --type=merge --subresource=status").args([name, "-p", &patch]).run();
        }
    }

    /// The operator's requests so far, in the order of the audit log. Watches and Leases are left out.
    pub fn requests(&self) -> Vec<AuditedRequest> {
        let user = format!("system:serviceaccount:{}:operator", self.name);
        let log = self.cluster.audit_log(&user);
        let own = log.iter().map(AuditedRequest::from_event);
        own.filter(|request| request.verb != "watch" && request.resource != "leases").collect()
    }

    /// Those of [`Self::requests`] that are not reads, as text, in the order in which the server received them.
    pub fn writes(&self) -> Vec<String> {
        let mut requests = self.requests();
        requests.sort_by(|a, b| a.received_at.cmp(&b.received_at));
        requests.iter().filter(|request| request.is_write()).map(ToString::to_string).collect()
    }
}

/// The `condition`, written as `Ready=False`, if its message has `text` and the status is of the current generation.
fn current_condition<'a>(resource: &'a Value, condition: &str, text: &str) -> Option<&'a Value> {
    if resource["status"]["observedGeneration"] != resource["metadata"]["generation"] {
        return None;
    }
    let (kind, status) = condition.split_once('=').unwrap();
    resource["status"]["conditions"].as_array()?.iter().find(|found| {
        found["type"] == kind && found["status"] == status && found["message"].as_str().unwrap_or("").contains(text)
    })
}

fn rule(verbs: &str, resources: &str) -> Value {
    let words = |text: &str| text.split(' ').collect::<Value>();
    json!({"apiGroups": ["*"], "resources": words(resources), "verbs": words(verbs)})
}
