//! `helm-operator ui` and the flags of `status`. What needs no browser is tested over plain HTTP.

mod access;
mod fleet;
mod masking;
mod release;
mod rights;
mod status;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::json;

use crate::support::{ApiClient, Cmd, Process, TestEnv, helm_operator, wait_for};

/// A running `helm-operator ui`.
struct Ui {
    process: Process,
    /// What it printed, with the token.
    address: String,
    port: u16,
    token: String,
}

impl Ui {
    /// Starts it in the project, as a cluster admin.
    fn start(env: &TestEnv) -> Self {
        Self::start_as(env, &env.cluster.kubeconfig())
    }

    fn start_as(env: &TestEnv, kubeconfig: &Path) -> Self {
        Self::spawn(helm_operator().words("ui --no-open --kubeconfig").arg(kubeconfig).dir(env.dir()))
    }

    fn spawn(command: Cmd) -> Self {
        let process = command.spawn();
        process.wait_for_log("\n");
        let log = process.log();
        let pattern = Regex::new(r"^(http://127\.0\.0\.1:(\d+)/\?token=([0-9a-f]{64}))\n").unwrap();
        let (_, [address, port, token]) = pattern.captures(&log).unwrap_or_else(|| panic!("{log}")).extract();
        Self { process, address: address.into(), port: port.parse().unwrap(), token: token.into() }
    }

    /// The address of a page, with the token.
    fn url(&self, path: &str) -> String {
        let separator = if path.contains('?') { '&' } else { '?' };
        format!("http://127.0.0.1:{}{path}{separator}token={}", self.port, self.token)
    }

    /// The whole reply. `request` is a method and a path, and `headers` are lines.
    fn send(&self, request: &str, headers: &[&str]) -> String {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    /// The whole reply to a request with the cookie.
    fn get(&self, path: &str) -> String {
        let Self { port, token, .. } = self;
        let headers = [format!("Host: 127.0.0.1:{port}"), format!("Cookie: helm-operator-ui-{port}={token}")];
        self.send(&format!("GET {path}"), &headers.each_ref().map(String::as_str))
    }

    /// Waits until the page, without its tags, has each of `texts`. Returns its HTML.
    #[track_caller]
    fn wait_for_page(&self, path: &str, texts: &[&str]) -> String {
        let tags = Regex::new(r"(<[^>]*>|\s)+").unwrap();
        wait_for(&format!("{path} shows {texts:?}"), || {
            let html = self.get(path);
            let shown = tags.replace_all(&html, " ").into_owned();
            if texts.iter().all(|text| shown.contains(text)) { Ok(html) } else { Err(shown) }
        })
    }
}

/// The page of the `App` called `name`.
fn release_path(env: &TestEnv, name: &str) -> String {
    format!("/releases/apps.{}/{}/{name}", env.group, env.name)
}

/// Makes a service account with `verbs` on `resources` in the test's namespace, which is its context's too.
fn user(env: &TestEnv, name: &str, verbs: &str, resources: &str) -> PathBuf {
    env.kubectl("create serviceaccount").arg(name).run();
    env.grant_in_namespace(name, verbs, resources);
    let kubeconfig = env.cluster.service_account_kubeconfig(&env.name, name);
    env.cluster.kubectl("config set-context --current --namespace").arg(&env.name).env("KUBECONFIG", &kubeconfig).run();
    kubeconfig
}

/// Creates an `App`, and stands in for the operator by giving it a status.
fn create_app(env: &TestEnv, name: &str, health: &str, message: &str) {
    let app = json!({"apiVersion": format!("{}/v1", env.group), "kind": "App", "metadata": {"name": name}});
    ApiClient::admin(env.cluster).create(&apps(env), &app);
    set_health(env, name, health, message);
}

fn set_health(env: &TestEnv, name: &str, health: &str, message: &str) {
    let holds = if health == "Healthy" { "True" } else { "False" };
    let ready = json!({"type": "Ready", "status": holds, "reason": health, "message": message});
    let status = json!({
        "observedGeneration": 1, "health": health, "conditions": [ready, {"type": "Synced", "status": "True"}],
        "deployedRelease": {"revision": 1, "chartVersion": "0.1.0"},
    });
    ApiClient::admin(env.cluster)
        .patch(&format!("{}/{name}/status", apps(env)), &json!({"status": status}).to_string());
}

fn apps(env: &TestEnv) -> String {
    format!("/apis/{}/v1/namespaces/{}/apps", env.group, env.name)
}

/// Stands in for a kubelet whose container `c` is waiting, and returns the Pod's name.
fn break_pod(env: &TestEnv, selector: &str, reason: &str, message: &str) -> String {
    let pod = wait_for("there is a Pod", || {
        let names = env.kubectl("get pods -o name -l").arg(selector).run();
        names.lines().next().map(str::to_owned).ok_or("none")
    });
    let state = json!({"waiting": {"reason": reason, "message": message}});
    let container =
        json!({"name": "c", "image": "a", "imageID": "", "ready": false, "restartCount": 3, "state": state});
    env.patch_status(&pod, json!({"phase": "Pending", "containerStatuses": [container]}));
    pod.replace("pod/", "")
}

/// Emits a Warning about an object of the test's namespace, as a kubelet does.
fn warn(env: &TestEnv, kind: &str, name: &str, reason: &str, message: &str) {
    let event = json!({
        "metadata": {"generateName": "event-"}, "type": "Warning", "reason": reason, "message": message,
        "involvedObject": {"kind": kind, "namespace": env.name, "name": name},
    });
    ApiClient::admin(env.cluster).create(&format!("/api/v1/namespaces/{}/events", env.name), &event);
}
