//! Finds what keeps one Pod from being ready, going by its status and its Events. These functions are pure.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

use super::fields::{Condition, Container, ContainerState, ContainerStatus, Event, PodSpec, PodStatus, Probe, State};
use super::problem::{Cause, Problem};
use crate::json::Raw;

/// The reasons of the Events that say why a Pod's containers have not been created.
const SETUP_FAILURES: [&str; 5] =
    ["FailedAttachVolume", "FailedCreatePodSandBox", "FailedMapVolume", "FailedMount", "NetworkNotReady"];
/// The reasons of the Events that follow once that has worked.
const SETUP_SUCCESSES: [&str; 2] = ["Pulled", "Pulling"];
/// The kubelet thins out an Event that keeps repeating, to one in five minutes or fewer. So the latest one can be older
/// than the run of the container that it is true of.
const EVENT_LAG: SignedDuration = SignedDuration::from_mins(15);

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
}

/// What a Pod's status shows, and what its Events may add.
#[derive(Debug, Default)]
pub(super) struct Diagnosis {
    pub problem: Option<Problem>,
    pub question: Option<Question>,
    /// When the Pod stopped being ready, or was found not to be.
    pub unready_since: Option<Timestamp>,
    pub is_ready: bool,
}

/// Something that the kubelet reports only in an Event.
#[derive(Debug, PartialEq)]
pub(super) enum Question {
    /// Why have the containers not been created?
    Setup,
    /// How has a probe of this container failed?
    Probe {
        container: String,
        /// Each probe comes with its name as Events give it, such as `Liveness`.
        probes: Vec<(&'static str, ProbeKind)>,
        /// When the run of the container began that the question is about.
        started: Option<Timestamp>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ProbeKind {
    Command,
    Request,
}

impl Diagnosis {
    pub fn of(spec: &str, status: &str) -> Self {
        let pod = Pod { spec: Raw(spec).parse().unwrap_or_default(), status: Raw(status).parse().unwrap_or_default() };
        let unready = pod.condition("Ready", "False").or(pod.condition("PodScheduled", "False"));
        Self {
            unready_since: unready.and_then(|condition| condition.last_transition_time),
            is_ready: pod.condition("Ready", "True").is_some(),
            ..pod.diagnose()
        }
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

    /// The problem, with what the Pod's Events add to it.
    pub fn with_events(self, mut events: Vec<Event>) -> Option<Problem> {
        events.sort_by_key(|event| event.last_timestamp);
        let mut newest_first = events.iter().rev();
        match self.question {
            None => self.problem,
            Some(Question::Setup) => {
                let is_failure = |event: &Event| SETUP_FAILURES.contains(&event.reason.as_str());
                let last = newest_first.find(|it| is_failure(it) || SETUP_SUCCESSES.contains(&it.reason.as_str()))?;
                let what = format!("it cannot be set up ({})", last.reason);
                is_failure(last).then(|| Problem::new(Cause::Setup, what, &last.message))
            }
            Some(Question::Probe { container, probes, started }) => {
                let oldest = started.and_then(|started| started.checked_sub(EVENT_LAG).ok());
                let mut recent = newest_first.filter(|it| it.last_timestamp.is_none() || it.last_timestamp >= oldest);
                let failure = recent.find_map(|event| probe_failure(event, &container, &probes));
                Some(self.problem?.with_detail(&failure.unwrap_or_default()))
            }
        }
    }
}

/// What the Event says, if it is about one of these probes of the container.
fn probe_failure(event: &Event, container: &str, probes: &[(&str, ProbeKind)]) -> Option<String> {
    if event.reason != "Unhealthy" || !event.involved_object.field_path.ends_with(&format!("{{{container}}}")) {
        return None;
    }
    let (name, kind) = probes.iter().find(|(name, _)| event.message.starts_with(name))?;
    Some(match kind {
        // The rest is the command's output, which may hold a secret that the release knows nothing of.
        ProbeKind::Command => format!("{name} probe failed"),
        ProbeKind::Request => event.message.clone(),
    })
}

struct Pod {
    spec: PodSpec,
    status: PodStatus,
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
            // A queue such as Kueue holds the Pod back on purpose.
            if reason == "SchedulingGated" {
                return Diagnosis::default();
            }
            let what = format!("it cannot be scheduled ({reason})");
            return Diagnosis::certain(Problem::new(Cause::Unschedulable, what, message));
        }
        if let (Some(_), Some(unready)) = (self.condition("ContainersReady", "True"), self.condition("Ready", "False"))
        {
            return Diagnosis::certain(match unready.reason.as_str() {
                "ReadinessGatesNotReady" => {
                    Problem::new(Cause::ReadinessGate, "it has not passed its readiness gates".into(), &unready.message)
                }
                _ => Problem::new(Cause::NodeNotReady, "its node is not ready".into(), ""),
            });
        }
        let init = init_container_statuses.iter().map(|container| self.diagnose_container(container, Role::Init));
        let main = container_statuses.iter().map(|container| self.diagnose_container(container, Role::Main));
        // `max_by_key` takes the last of equals, and the first main container is the one to name. A sidecar, which is
        // an init container, is killed when a Job's main container fails, and so has an exit code too.
        main.chain(init).rev().max_by_key(Diagnosis::rank).unwrap_or_default()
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
            // The message quotes the hook's command and its output, which may hold secrets.
            ("PostStartHookError", _) => return Diagnosis::certain(Problem::new(Cause::PostStartHook, what, "")),
            (reason, _) if reason.contains("Image") || reason == "RegistryUnavailable" => Cause::ImagePull,
            _ => return self.cannot_start(container, what, message),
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
        let question = Some(Question::Probe { container: name.clone(), probes, started: running.started_at });
        Diagnosis { question, ..Diagnosis::certain(Problem::new(Cause::Probe, what, "")) }
    }

    /// `subject` begins the sentence. What the container itself wrote as its termination message is left out, because
    /// that may be the end of its log.
    fn crashed(&self, container: &ContainerStatus, subject: &str, end: &State) -> Diagnosis {
        let State { reason, message, exit_code, started_at } = end;
        match reason.as_str() {
            "OOMKilled" => {
                let what = format!("{subject} ran out of memory (OOMKilled, exit code {exit_code})");
                Diagnosis::certain(Problem::new(Cause::OutOfMemory, what, ""))
            }
            "StartError" | "ContainerCannotRun" => {
                let what = format!("{subject} could not start ({reason}, exit code {exit_code})");
                self.cannot_start(container, what, message)
            }
            _ => {
                // A container that the kubelet has killed for failing a probe looks like one that has crashed.
                let probes = self.probes(&container.name, &["Startup", "Liveness"]);
                let question = (!probes.is_empty()).then(|| Question::Probe {
                    container: container.name.clone(),
                    probes,
                    started: *started_at,
                });
                let problem = Problem::new(Cause::Crash, format!("{subject} ended with exit code {exit_code}"), "");
                Diagnosis { question, ..Diagnosis::certain(problem) }
            }
        }
    }

    /// The runtime's message quotes the command after the kubelet has expanded `$(NAME)` in it, perhaps from a Secret that
    /// the release knows nothing of.
    fn cannot_start(&self, container: &ContainerStatus, what: String, message: &str) -> Diagnosis {
        let mut words =
            self.spec_of(&container.name).into_iter().flat_map(|spec| spec.command.iter().chain(&spec.args));
        let has_variable = words.any(|word| word.contains("$("));
        Diagnosis::certain(Problem::new(Cause::CannotStart, what, if has_variable { "" } else { message }))
    }

    fn spec_of(&self, container: &str) -> Option<&Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers).find(|spec| spec.name == container)
    }

    /// Those of the `wanted` probes that the container has.
    fn probes(&self, container: &str, wanted: &[&str]) -> Vec<(&'static str, ProbeKind)> {
        let Some(spec) = self.spec_of(container) else { return Vec::new() };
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
