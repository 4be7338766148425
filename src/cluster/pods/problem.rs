//! What keeps one Pod from being ready, in the words of a message, and its way out.

use std::fmt;

/// The scheduler's message lists every kind of node, and a runtime's every mirror that it has tried.
const MAX_DETAIL: usize = 400;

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
    PostStartHook,
    /// The kubelet cannot mount a volume or set up the network.
    Setup,
    Probe,
    ReadinessGate,
    /// The node controller has marked the Pod as not ready, because its kubelet has stopped reporting.
    NodeNotReady,
    /// The whole Pod was ended, as by an eviction or a deadline.
    Stopped,
}

impl Cause {
    /// The way out, with backticks around commands.
    pub fn advice(self) -> &'static str {
        match self {
            Self::ImagePull => {
                "Correct the image's name or tag, or give the Pod an image pull Secret for its registry."
            }
            Self::Crash => "Read the container's log with `kubectl logs`, adding `--previous` if it has restarted.",
            Self::OutOfMemory => "Raise the container's memory limit, or make it use less.",
            Self::Unschedulable => "Lower the Pod's requests, loosen its constraints, or add a node that fits it.",
            Self::Configuration => "Create the Secret, ConfigMap or key that the message names, or correct the values.",
            Self::CannotStart => "Correct the container's command, or use an image that has it.",
            Self::PostStartHook => "Mend the container's postStart hook. `kubectl describe pod` shows its output.",
            Self::Setup => "Create or mend what the message names. The kubelet then tries again by itself.",
            Self::Probe => "Read the container's log, and check the probe's path, port and timing.",
            Self::ReadinessGate => "Look at the controller that sets that condition, such as a load balancer's.",
            Self::NodeNotReady => "Bring the node back, or delete it if it is gone for good.",
            Self::Stopped => "Look at the Pod's node, and at its deadline if it has one.",
        }
    }

    /// Whether something has ended that should not have. A Pod that is only slow to start can show any other cause.
    pub(super) fn is_exit(self) -> bool {
        matches!(self, Self::Crash | Self::OutOfMemory | Self::CannotStart | Self::PostStartHook | Self::Stopped)
    }
}

/// It prints without the Pod's name, as in `container web is in ImagePullBackOff: not found`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: Cause,
    text: String,
}

impl Problem {
    pub(super) fn new(cause: Cause, what: String, detail: &str) -> Self {
        Self { cause, text: what }.with_detail(detail)
    }

    pub(super) fn with_detail(mut self, detail: &str) -> Self {
        let detail = shorten(detail);
        if !detail.is_empty() {
            self.text = format!("{}: {detail}", self.text);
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

/// Gives one line. It keeps spaces and cuts only between words, because a Secret's value is masked later, and only if it
/// is whole.
fn shorten(detail: &str) -> String {
    let line = detail.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ");
    if line.len() <= MAX_DETAIL {
        return line;
    }
    let words = line[..line.floor_char_boundary(MAX_DETAIL)].rsplit_once(' ').map_or("", |(words, _)| words);
    format!("{words} ...")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_detail_loses_only_whole_words() {
        let long = "é".repeat(MAX_DETAIL / 2 - 2);
        assert_eq!(shorten(&format!("{long} hunter22")), format!("{long} ..."));
        assert_eq!(shorten("two  spaces\n  and a line\n"), "two  spaces and a line");
    }
}
