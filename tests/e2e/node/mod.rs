//! The operator's image on a real kubelet. `make test-node` runs these tests, which `make test` leaves out.

mod archive;
mod causes;
mod chart;
mod tutorial;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::scaffold::Project;
use crate::support::{Cmd, repository, wait_for};

/// The image that the node starts with.
const BUSYBOX: &str = "test-node.invalid/busybox:1";

/// The cluster of `scripts/node`.
struct Node {
    dir: PathBuf,
    /// This script removes the node when its standard input closes, which is when the tests end.
    _holder: Child,
}

impl Node {
    fn shared() -> &'static Self {
        static SHARED: LazyLock<Node> = LazyLock::new(Node::start);
        &SHARED
    }

    fn start() -> Self {
        let dir = tempfile::Builder::new().prefix("helm-operator-node.").tempdir().unwrap().keep();
        let mut hold = Command::new(repository("scripts/node"));
        let mut holder = hold.arg("hold").arg(&dir).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut ready).unwrap();
        let node = Self { dir, _holder: holder };
        assert!(!ready.is_empty(), "the node did not start; the cause is printed above");
        node
    }

    /// A command in the node's network, as the cluster's admin.
    fn command(&self, words: &str) -> Cmd {
        let script = Cmd::new(repository("scripts/node")).env("KUBECACHEDIR", self.dir.join("cache"));
        script.arg("run").arg(&self.dir).words(words)
    }

    /// The name of the node's container, whose network another container can join.
    fn container(&self) -> String {
        Cmd::new(repository("scripts/node")).arg("name").arg(&self.dir).run().trim().to_owned()
    }

    fn namespace(&'static self, name: &'static str) -> Namespace {
        self.command("kubectl create namespace").arg(name).run();
        Namespace(name)
    }

    /// Moves an image from Docker to the node.
    fn take_image(&self, image: &str) {
        Cmd::new(repository("scripts/node")).arg("load").arg(&self.dir).arg(image).run();
        Cmd::new("docker").args(["rmi", image]).run();
    }

    /// Gives the node an image of busybox that runs this shell script.
    fn add_image(&self, image: &str, script: &str) {
        let import = r#"tar -C "$1" -c . | docker import -c 'ENV PATH=/bin' -c "CMD $2" - "$3""#;
        let command = serde_json::json!(["sh", "-c", script]).to_string();
        Cmd::new("sh").args(["-c", import, "sh"]).arg(self.dir.join("busybox")).args([&command, image]).run();
        self.take_image(image);
    }

    /// Does `make docker-build deploy`, and waits until the operator's new Pod has replaced any old one.
    fn ship(&self, project: &Project, tag: &str) {
        let name = project.dir.file_name().unwrap().to_str().unwrap();
        let image = format!("test-node.invalid/{name}-{}:{tag}", std::process::id());
        let binary = archive::unpack_beside(project);
        project.make(&format!("docker-build IMG={image} HELM_OPERATOR={binary}")).run();
        self.take_image(&image);
        self.deploy(project, &image);
    }

    fn deploy(&self, project: &Project, image: &str) {
        let name = project.dir.file_name().unwrap().to_str().unwrap();
        self.command(&format!("make --silent deploy IMG={image}")).dir(&project.dir).run();
        self.command(&format!("kubectl -n {name}-system rollout status --timeout=2m deployment")).run();
    }
}

#[derive(Clone, Copy)]
struct Namespace(&'static str);

impl Namespace {
    fn kubectl(self, words: &str) -> Cmd {
        Node::shared().command("kubectl -n").arg(self.0).words(words)
    }

    #[track_caller]
    fn apply(self, object: &Value) {
        self.kubectl("apply --validate=false -f -").stdin(object.to_string()).run();
    }

    #[track_caller]
    fn list(self, words: &str) -> Vec<Value> {
        serde_json::from_value(self.kubectl("get -o json").words(words).json()["items"].take()).unwrap()
    }

    /// Waits until the current generation has `Ready` with this reason and all of these texts, and returns the resource.
    #[track_caller]
    fn wait_for_ready_to_say(self, resource: &str, reason: &str, texts: &[&str]) -> Value {
        let _report = ReportOnPanic(self);
        wait_for(&format!("{resource} has {reason} with {texts:?}"), || {
            let found = self.kubectl("get -o json").arg(resource).json();
            let ready = ready_of(&found);
            if ready["reason"] == reason && says(ready, texts) { Ok(found) } else { Err(ready.to_string()) }
        })
    }

    #[track_caller]
    fn wait_for_ready(self, resource: &str) -> Value {
        self.wait_for_ready_to_say(resource, "Healthy", &[])
    }
}

/// The node is gone once the tests end, so a wait that fails prints what tells a slow kubelet from a stale status.
struct ReportOnPanic(Namespace);

impl Drop for ReportOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for words in ["get pods,deployments --all-namespaces", "get events --sort-by=.lastTimestamp"] {
                eprintln!("{}", self.0.kubectl(words).output().stdout);
            }
        }
    }
}

/// The condition `Ready`, or null if the status is not about the current generation.
fn ready_of(resource: &Value) -> &Value {
    let is_current = resource["status"]["observedGeneration"] == resource["metadata"]["generation"];
    let mut conditions = resource["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| is_current && condition["type"] == "Ready").unwrap_or(&Value::Null)
}

fn says(condition: &Value, texts: &[&str]) -> bool {
    condition["message"].as_str().is_some_and(|message| texts.iter().all(|text| message.contains(text)))
}
