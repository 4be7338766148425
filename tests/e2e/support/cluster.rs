//! Real control planes, started by `scripts/control-plane`, and namespaces in them.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::http::http_post;
use super::{ApiClient, BINARY, Cmd, Process, api_client, eventually, repository, wait_for};

/// An etcd, a kube-apiserver and a kube-controller-manager on loopback. No Pod ever runs.
pub struct Cluster {
    dir: PathBuf,
    /// This script stops the control plane when its standard input closes, so it also does when the tests are killed.
    holder: Child,
}

impl Cluster {
    /// The control plane of the whole run. Tests keep apart by namespace, and by API group for their CRDs.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(Cluster::start);
        &SHARED
    }

    /// A control plane for one test alone. It takes some seconds and most of a core to start.
    pub fn start() -> Self {
        Self::start_with(Cmd::new(repository("scripts/control-plane")))
    }

    /// Like [`Self::start`], for a test that needs no garbage collection and no Pods.
    pub fn start_without_controllers() -> Self {
        Self::start_with(Cmd::new(repository("scripts/control-plane")).env("NO_CONTROLLERS", "1"))
    }

    fn start_with(script: Cmd) -> Self {
        let dir = tempfile::Builder::new().prefix("helm-operator-e2e.").tempdir().unwrap().keep();
        let mut hold = script.arg("hold").arg(&dir).into_command();
        let mut holder = hold.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut ready).unwrap();
        let cluster = Self { dir, holder };
        assert!(!ready.is_empty(), "the control plane did not start; the cause is printed above");
        cluster
    }

    /// Kills the API server. [`Self::start_api_server`] brings it back with the same data and port.
    pub fn stop_api_server(&self) {
        Cmd::new(repository("scripts/control-plane")).arg("stop-api").arg(&self.dir).run();
    }

    /// Returns once the API server is ready again.
    pub fn start_api_server(&self) {
        Cmd::new(repository("scripts/control-plane")).arg("start-api").arg(&self.dir).run();
    }

    pub fn port(&self) -> u16 {
        fs::read_to_string(self.dir.join("port")).unwrap().trim().parse().unwrap()
    }

    /// The certificates to trust, as PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.dir.join("certs/apiserver.crt")
    }

    /// A cluster admin whose requests are not audited.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// A cluster admin called `operator`, whose requests are in [`Self::audit_log`].
    pub fn operator_kubeconfig(&self) -> PathBuf {
        self.dir.join("operator.kubeconfig")
    }

    /// A kubeconfig with the rights of an existing service account.
    #[track_caller]
    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}");
        let mut request = ApiClient::admin(self).create(&format!("{account}/token"), &json!({"spec": {}}));
        let mut config = helm_chart::yaml::parse(&fs::read_to_string(self.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"]["token"] = request["status"]["token"].take();
        let path = self.dir.join(format!("{namespace}.{name}.kubeconfig"));
        fs::write(&path, helm_chart::yaml::to_string(&config)).unwrap();
        path
    }

    /// Every request so far by this user, as `audit.k8s.io/v1` events. Those of the admin are not logged.
    pub fn audit_log(&self, user: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.dir.join("audit.log")).unwrap();
        // Parsing the lines of all other tests would be slow, and the last line may be half written.
        let events = log.lines().filter(|line| line.contains(user)).filter_map(|line| serde_json::from_str(line).ok());
        events.filter(|event: &Value| event["user"]["username"] == user).collect()
    }

    /// A command that runs as the cluster's admin.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        Cmd::new(program).env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.dir.join("cache"))
    }

    pub fn kubectl(&self, words: &str) -> Cmd {
        self.command("kubectl").words(words)
    }

    /// The binary under test, as the user `operator`.
    pub fn helm_operator(&self, words: &str) -> Cmd {
        self.command(BINARY).env("KUBECONFIG", self.operator_kubeconfig()).words(words)
    }

    /// Applies CRDs, given as YAML or JSON, and waits until they are served.
    #[track_caller]
    pub fn install_crds(&self, manifest: impl Display) {
        let names = self
            .kubectl("apply --server-side --force-conflicts --validate=false -o name -f -")
            .stdin(manifest.to_string())
            .run();
        // `kubectl wait` fails, rather than waits, while a new CRD has no conditions at all.
        wait_for("the CRDs are established", || {
            let waited = self.kubectl("wait --for=condition=Established").words(&names).output();
            if waited.code == Some(0) { Ok(()) } else { Err(waited.stderr) }
        });
    }

    /// Creates a namespace whose name starts with `prefix` and is unique in this run.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> Namespace<'_> {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        self.namespace_named(&format!("{prefix}-{}", CREATED.fetch_add(1, Ordering::Relaxed)))
    }

    #[track_caller]
    pub fn namespace_named(&self, name: &str) -> Namespace<'_> {
        ApiClient::admin(self).create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        Namespace { cluster: self, name: name.to_owned() }
    }

    /// Stores an object behind the API server's back, as restoring a snapshot of etcd does. The object keeps its UID.
    #[track_caller]
    pub fn put_in_etcd(&self, key: &str, value: &[u8]) {
        let request = json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)});
        // `scripts/control-plane` gives etcd the port after the API server's.
        let (code, reply) = http_post(self.port() + 1, "/v3/kv/put", &request.to_string()).expect("etcd listens");
        assert_eq!(code, 200, "{reply}");
    }
}

/// A copy of etcd's data.
pub struct EtcdSnapshot<'a>(&'a Cluster);

impl<'a> EtcdSnapshot<'a> {
    pub fn take(cluster: &'a Cluster) -> Self {
        let snapshot = Self(cluster);
        snapshot.signal_etcd("STOP");
        Cmd::new("cp").words("-R etcd snapshot").dir(&cluster.dir).run();
        snapshot.signal_etcd("CONT");
        snapshot
    }

    /// Restarts etcd and the API server on the copy, which sets resource versions back. The result is the new etcd.
    #[must_use]
    pub fn restore(self) -> Process {
        let dir = &self.0.dir;
        let command = Cmd::new("ps").words("-ww -o args= -p").arg(self.etcd_id()).run();
        self.0.stop_api_server();
        self.signal_etcd("KILL");
        eventually("etcd has stopped", || TcpStream::connect((Ipv4Addr::LOCALHOST, self.0.port() + 1)).is_err());
        fs::remove_dir_all(dir.join("etcd")).unwrap();
        fs::rename(dir.join("snapshot"), dir.join("etcd")).unwrap();
        let etcd = Cmd::new("etcd").args(command.split_whitespace().skip(1)).spawn();
        fs::write(dir.join("etcd.pid"), etcd.id().to_string()).unwrap();
        self.0.start_api_server();
        etcd
    }

    fn etcd_id(&self) -> String {
        fs::read_to_string(self.0.dir.join("etcd.pid")).unwrap().trim().to_owned()
    }

    fn signal_etcd(&self, name: &str) {
        Cmd::new("kill").args(["-s", name, &self.etcd_id()]).run();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // `wait` closes the holder's standard input first.
        let _ = self.holder.wait();
    }
}

/// One test's part of a cluster. An `object` is written as `kubectl` takes it: `deployment/web`.
pub struct Namespace<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
}

impl Namespace<'_> {
    pub fn kubectl(&self, words: &str) -> Cmd {
        self.cluster.kubectl("-n").arg(&self.name).words(words)
    }

    pub fn helm(&self, words: &str) -> Cmd {
        self.cluster.command("helm").words(words).args(["-n", &self.name])
    }

    /// `helm-operator run` for this namespace alone, with no port open. Add `.dir(project).spawn()`.
    pub fn operator(&self) -> Cmd {
        let run = self.cluster.helm_operator("run --metrics-bind-address=0 --health-probe-bind-address=0");
        run.env("WATCH_NAMESPACE", &self.name)
    }

    /// Applies YAML or JSON.
    #[track_caller]
    pub fn apply(&self, manifest: impl Display) {
        // Reading the server's OpenAPI would be most of kubectl's work.
        self.kubectl("apply --validate=false --openapi-patch=false -f -").stdin(manifest.to_string()).run();
    }

    #[track_caller]
    pub fn patch(&self, object: &str, merge_patch: impl Display) {
        if let Some(path) = api_client::path(&self.name, object) {
            return ApiClient::admin(self.cluster).patch(&path, &merge_patch.to_string());
        }
        self.kubectl("patch --type=merge").args([object, "-p", &merge_patch.to_string()]).run();
    }

    #[track_caller]
    pub fn patch_status(&self, object: &str, status: Value) {
        let patch = serde_json::json!({"status": status}).to_string();
        self.kubectl("patch --type=merge --subresource=status").args([object, "-p", &patch]).run();
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Option<Value> {
        if let Some(path) = api_client::path(&self.name, object) {
            return ApiClient::admin(self.cluster).get(&path);
        }
        let text = self.kubectl("get --ignore-not-found -o json").arg(object).run();
        if text.is_empty() { None } else { Some(serde_json::from_str(&text).unwrap()) }
    }

    /// Waits until `object` exists and `holds` for it, and returns it.
    #[track_caller]
    pub fn wait_until(&self, object: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{object} {what}"), || match self.get(object) {
            Some(found) if holds(&found) => Ok(found),
            Some(found) => Err(format!("{found:#}")),
            None => Err("it does not exist".to_owned()),
        })
    }

    /// Waits until `object` has the condition `kind` with this status, and returns the condition.
    #[track_caller]
    pub fn wait_for_condition(&self, object: &str, kind: &str, status: &str) -> Value {
        let find = |object: &Value| {
            let conditions = object["status"]["conditions"].as_array()?;
            conditions.iter().find(|condition| condition["type"] == kind && condition["status"] == status).cloned()
        };
        find(&self.wait_until(object, &format!("has {kind}={status}"), |object| find(object).is_some())).unwrap()
    }

    #[track_caller]
    pub fn wait_until_exists(&self, object: &str) -> Value {
        self.wait_until(object, "exists", |_| true)
    }

    #[track_caller]
    pub fn wait_until_gone(&self, object: &str) {
        wait_for(&format!("{object} is gone"), || match self.get(object) {
            Some(found) => Err(format!("{found:#}")),
            None => Ok(()),
        });
    }
}
