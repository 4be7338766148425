//! What keeps one Pod from being ready, going by its status and its Events. These functions are pure.

#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::json::{self, Raw};

/// The scheduler's message lists every kind of node, and a runtime's every mirror that it has tried.
const MAX_DETAIL: usize = 400;
/// The reasons of the Events that say why a Pod's containers have not been created.
const SETUP_FAILURES: [&str; 5] =
    ["FailedAttachVolume", "FailedCreatePodSandBox", "FailedMapVolume", "FailedMount", "NetworkNotReady"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    ImagePull,
    /// A container has exited, and should not have.
    Crash,
    OutOfMemory,
    Unschedulable,
    /// A container's environment needs a Secret, a ConfigMap or a key that does not exist, or it may not run as it is.
    Configuration,
    /// The runtime cannot start a container's command.
    CannotStart,
    /// The kubelet cannot mount a volume or set up the network.
    Setup,
    Probe,
    /// The whole Pod was ended, as by an eviction or a deadline.
    Stopped,
}

impl Cause {
    /// The way out.
    pub fn advice(self) -> &'static str {
        match self {
            Self::ImagePull => {
                "Correct the image's name or tag, or give the Pod an image pull Secret for its registry."
            }
            Self::Crash => "Read the container's last log, with kubectl logs --previous.",
            Self::OutOfMemory => "Raise the container's memory limit, or make it use less.",
            Self::Unschedulable => "Lower the Pod's requests, loosen its constraints, or add a node that fits it.",
            Self::Configuration => "Create the Secret, ConfigMap or key that the message names, or correct the values.",
            Self::CannotStart => "Correct the container's command, or use an image that has it.",
            Self::Setup => "Create or mend what the message names. The kubelet then tries again by itself.",
            Self::Probe => "Read the container's log, and check the probe's path, port and timing.",
            Self::Stopped => "Look at the Pod's node, and at its deadline if it has one.",
        }
    }
}

/// It prints without the Pod's name, as in `container web is in ImagePullBackOff: not found`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: Cause,
    text: String,
}

impl Problem {
    /// `pod` is JSON. `None` if the Pod is ready, has succeeded, or is on its way as far as its status shows.
    pub fn of(pod: &[u8]) -> Option<Self> {
        let [spec, status] = Raw::of(pod).fields(["spec", "status"]);
        Self::of_parts(spec.0, status.0)
    }

    /// Like `of`, for the JSON of a Pod's spec and status.
    pub fn of_parts(spec: &str, status: &str) -> Option<Self> {
        Diagnosis::of(spec, status).problem
    }

    fn new(cause: Cause, what: String, detail: &str) -> Self {
        Self { cause, text: what }.with_detail(detail)
    }

    pub(super) fn with_detail(mut self, detail: &str) -> Self {
        let detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
        if !detail.is_empty() {
            self.text = format!("{}: {}", self.text, json::shorten(detail, MAX_DETAIL));
        }
        self
    }

    pub(super) fn with_remark(self, remark: &str) -> Self {
        Self { text: format!("{}; {remark}", self.text), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// What a Pod's status shows, and what its Events may add.
#[derive(Debug, Default)]
pub(super) struct Diagnosis {
    pub problem: Option<Problem>,
    pub question: Option<Question>,
    /// When the Pod stopped being ready, or was found not to be.
    pub unready_since: Option<Timestamp>,
}

/// Something that the kubelet reports only in an Event.
#[derive(Debug, PartialEq)]
pub(super) enum Question {
    /// Why have the containers not been created?
    Setup,
    /// How has a probe of this container failed? Each probe comes with its name as Events give it, such as `Liveness`.
    Probe { container: String, probes: Vec<(&'static str, ProbeKind)> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ProbeKind {
    Command,
    Request,
}

/// The few fields of a Warning about a Pod that are read.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Warning {
    reason: String,
    message: String,
    involved_object: InvolvedObject,
    pub last_timestamp: Option<Timestamp>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct InvolvedObject {
    field_path: String,
}

impl Diagnosis {
    pub fn of(spec: &str, status: &str) -> Self {
        let pod = Pod { spec: Raw(spec).parse().unwrap_or_default(), status: Raw(status).parse().unwrap_or_default() };
        let unready = pod.condition("Ready", "False").or(pod.condition("PodScheduled", "False"));
        Self { unready_since: unready.and_then(|condition| condition.last_transition_time), ..pod.diagnose() }
    }

    fn certain(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    /// Higher for a diagnosis that says more. A probe often fails only because another container or Pod has crashed.
    pub fn rank(&self) -> u8 {
        match (&self.problem, &self.question) {
            (Some(Problem { cause: Cause::Probe, .. }), _) => 2,
            (Some(_), _) => 3,
            (None, Some(_)) => 1,
            (None, None) => 0,
        }
    }

    /// The problem with what this Event adds to it. `None` if the Event does not answer the question.
    pub fn answered_by(&self, event: &Warning) -> Option<Problem> {
        match self.question.as_ref()? {
            Question::Setup if SETUP_FAILURES.contains(&event.reason.as_str()) => {
                Some(Problem::new(Cause::Setup, format!("it cannot be set up ({})", event.reason), &event.message))
            }
            Question::Probe { container, probes }
                if event.reason == "Unhealthy"
                    && event.involved_object.field_path.ends_with(&format!("{{{container}}}")) =>
            {
                let (name, kind) = probes.iter().find(|(name, _)| event.message.starts_with(name))?;
                let problem = self.problem.clone()?;
                Some(match kind {
                    // The rest is the command's output, which may hold a secret that the release knows nothing of.
                    ProbeKind::Command => problem.with_detail(&format!("{name} probe failed")),
                    ProbeKind::Request => problem.with_detail(&event.message),
                })
            }
            Question::Setup | Question::Probe { .. } => None,
        }
    }
}

struct Pod {
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    restart_policy: String,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
}

#[derive(Deserialize)]
struct Probe {
    exec: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    started: Option<bool>,
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ContainerState {
    waiting: Option<State>,
    running: Option<State>,
    terminated: Option<State>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct State {
    reason: String,
    message: String,
    exit_code: i64,
    started_at: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Init,
    Main,
}

impl Pod {
    fn diagnose(&self) -> Diagnosis {
        let PodStatus { phase, reason, message, init_container_statuses, container_statuses, .. } = &self.status;
        if phase == "Succeeded" {
            return Diagnosis::default();
        }
        if phase == "Failed" && !reason.is_empty() {
            return Diagnosis::certain(Problem::new(Cause::Stopped, reason.clone(), message));
        }
        if let Some(Condition { reason, message, .. }) = self.condition("PodScheduled", "False") {
            let what = format!("it cannot be scheduled ({reason})");
            return Diagnosis::certain(Problem::new(Cause::Unschedulable, what, message));
        }
        let init = init_container_statuses.iter().map(|container| self.diagnose_container(container, Role::Init));
        let main = container_statuses.iter().map(|container| self.diagnose_container(container, Role::Main));
        // `max_by_key` takes the last of equals, and the first container is the one to name.
        init.chain(main).rev().max_by_key(Diagnosis::rank).unwrap_or_default()
    }

    fn diagnose_container(&self, container: &ContainerStatus, role: Role) -> Diagnosis {
        let name = &container.name;
        let restarts = role == Role::Main && matches!(self.spec.restart_policy.as_str(), "Always" | "");
        match &container.state {
            ContainerState { waiting: Some(waiting), .. } => self.diagnose_waiting(container, waiting),
            ContainerState { terminated: Some(end), .. } if end.exit_code == 0 && !restarts => Diagnosis::default(),
            // For part of each backoff the kubelet shows the container as terminated, though it is the same crash loop.
            ContainerState { terminated: Some(end), .. }
                if container.restart_count > 0 && self.status.phase != "Failed" =>
            {
                self.crashed(container, &format!("container {name} is in CrashLoopBackOff: it"), end)
            }
            ContainerState { terminated: Some(end), .. } => self.crashed(container, &format!("container {name}"), end),
            ContainerState { running: Some(running), .. } if !container.ready => {
                self.diagnose_unready(container, running)
            }
            _ => Diagnosis::default(),
        }
    }

    fn diagnose_waiting(&self, container: &ContainerStatus, State { reason, message, .. }: &State) -> Diagnosis {
        let what = format!("container {} is in {reason}", container.name);
        let cause = match (reason.as_str(), &container.last_state.terminated) {
            ("ContainerCreating" | "PodInitializing" | "", _) => {
                let is_set_up = self.condition("PodReadyToStartContainers", "True").is_some();
                return Diagnosis { question: (!is_set_up).then_some(Question::Setup), ..Diagnosis::default() };
            }
            ("CrashLoopBackOff", Some(end)) => return self.crashed(container, &format!("{what}: it"), end),
            // The message gives only the length of the backoff.
            ("CrashLoopBackOff", None) => return Diagnosis::certain(Problem::new(Cause::Crash, what, "")),
            ("CreateContainerConfigError", _) => Cause::Configuration,
            (reason, _) if reason.contains("Image") || reason == "RegistryUnavailable" => Cause::ImagePull,
            _ => Cause::CannotStart,
        };
        Diagnosis::certain(Problem::new(cause, what, message))
    }

    fn diagnose_unready(&self, container: &ContainerStatus, running: &State) -> Diagnosis {
        let name = &container.name;
        let unready_since = self.condition("Ready", "False").and_then(|condition| condition.last_transition_time);
        let was_ready_since_restart = unready_since > running.started_at;
        if let Some(end) = container.last_state.terminated.as_ref().filter(|_| !was_ready_since_restart) {
            return self.crashed(container, &format!("container {name} is not ready after a restart: it"), end);
        }
        let awaited =
            if container.started == Some(false) { ["Startup", "Readiness"].as_slice() } else { &["Readiness"] };
        let probes = self.probes(name, awaited);
        // An init container is not ready for as long as it runs.
        let Some((probe, _)) = probes.first() else { return Diagnosis::default() };
        let what = format!("container {name} has not passed its {} probe", probe.to_lowercase());
        let question = Some(Question::Probe { container: name.clone(), probes });
        Diagnosis { question, ..Diagnosis::certain(Problem::new(Cause::Probe, what, "")) }
    }

    /// `subject` begins the sentence. What the container itself wrote as its termination message is left out, because
    /// that may be the end of its log.
    fn crashed(&self, container: &ContainerStatus, subject: &str, end: &State) -> Diagnosis {
        let State { reason, message, exit_code, .. } = end;
        match reason.as_str() {
            "OOMKilled" => {
                let what = format!("{subject} ran out of memory (OOMKilled, exit code {exit_code})");
                Diagnosis::certain(Problem::new(Cause::OutOfMemory, what, ""))
            }
            "StartError" | "ContainerCannotRun" => {
                let what = format!("{subject} could not start ({reason}, exit code {exit_code})");
                Diagnosis::certain(Problem::new(Cause::CannotStart, what, message))
            }
            _ => {
                // A container that the kubelet has killed for failing a probe looks like one that has crashed.
                let probes = self.probes(&container.name, &["Startup", "Liveness"]);
                let question =
                    (!probes.is_empty()).then(|| Question::Probe { container: container.name.clone(), probes });
                let problem = Problem::new(Cause::Crash, format!("{subject} ended with exit code {exit_code}"), "");
                Diagnosis { question, ..Diagnosis::certain(problem) }
            }
        }
    }

    /// Those of the `wanted` probes that the container has.
    fn probes(&self, container: &str, wanted: &[&str]) -> Vec<(&'static str, ProbeKind)> {
        let mut containers = self.spec.init_containers.iter().chain(&self.spec.containers);
        let Some(spec) = containers.find(|spec| spec.name == container) else { return Vec::new() };
        let all = [
            ("Startup", &spec.startup_probe),
            ("Readiness", &spec.readiness_probe),
            ("Liveness", &spec.liveness_probe),
        ];
        let kind = |probe: &Probe| if probe.exec.is_some() { ProbeKind::Command } else { ProbeKind::Request };
        let wanted = all.into_iter().filter(|(name, _)| wanted.contains(name));
        wanted.filter_map(|(name, probe)| Some((name, kind(probe.as_ref()?)))).collect()
    }

    fn condition(&self, name: &str, status: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name && condition.status == status)
    }
}
