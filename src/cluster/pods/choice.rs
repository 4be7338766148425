//! Picks the Pod of a workload that a message names. These functions are pure.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::diagnosis::Diagnosis;
use super::problem::Cause;
use super::workload::{Kind, Workload};
use crate::cluster::summary::RawObject;
use crate::json::Raw;

/// A Pod that may be the reason why its workload is not ready.
pub struct Suspect {
    pub name: String,
    pub uid: String,
    pub created: Option<Timestamp>,
    pub diagnosis: Diagnosis,
    /// Whether its StatefulSet has a newer template, and will not replace the Pod by itself.
    pub is_outdated: bool,
}

impl Suspect {
    /// The clearest cause is the best to name, and after that the newest Pod.
    fn order(&self) -> (u8, Option<Timestamp>) {
        (self.diagnosis.rank(), self.created)
    }

    fn is_better_than(&self, best: Option<&Self>) -> bool {
        best.is_none_or(|best| self.order() > best.order())
    }
}

/// It sees a list one Pod at a time, and keeps only the best suspects.
pub struct Choice<'a> {
    workload: &'a Workload,
    /// The best suspect so far for each `pod-template-hash`, which only the Pods of a Deployment have.
    by_template: BTreeMap<String, Suspect>,
    newest: NewestPod,
    /// The best of a Job's Pods that have failed.
    failed: Option<Suspect>,
}

#[derive(Default)]
struct NewestPod {
    created: Option<Timestamp>,
    template: String,
    is_ready: bool,
}

impl<'a> Choice<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        Self { workload, by_template: BTreeMap::new(), newest: NewestPod::default(), failed: None }
    }

    pub fn add(&mut self, pod: &[u8]) {
        let Ok(pod) = RawObject::parse(pod) else { return };
        let (workload, metadata) = (self.workload, &pod.metadata);
        if !workload.owns(metadata) {
            return;
        }
        let revision = metadata.label("controller-revision-hash");
        let diagnosis = Diagnosis::of(pod.field("spec"), pod.field("status"));
        // A StatefulSet waits until its Pod is gone, and only the kubelet of the Pod's node can see to that.
        let is_stranded = workload.kind == Kind::StatefulSet
            && diagnosis.problem.as_ref().is_some_and(|problem| problem.cause == Cause::NodeNotReady);
        if metadata.deletion_timestamp.is_some() && !is_stranded {
            return;
        }
        let suspect = Suspect {
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            created: metadata.creation_timestamp,
            is_outdated: !is_stranded && workload.awaited_revision.as_ref().is_some_and(|awaited| awaited != revision),
            diagnosis,
        };
        if Raw(pod.field("status")).at(&["phase"]).text() != "Failed" {
            self.add_live(suspect, metadata.label("pod-template-hash"));
        } else if workload.kind == Kind::Job && suspect.is_better_than(self.failed.as_ref()) {
            // Every other controller has replaced a Pod that has failed, as after an eviction, and only keeps it for show.
            self.failed = Some(suspect);
        }
    }

    fn add_live(&mut self, suspect: Suspect, template: &str) {
        let Suspect { created, ref diagnosis, .. } = suspect;
        if created >= self.newest.created {
            self.newest = NewestPod { created, template: template.into(), is_ready: diagnosis.is_ready };
        }
        if suspect.is_better_than(self.by_template.get(template)) {
            self.by_template.insert(template.into(), suspect);
        }
    }

    /// The suspects, in the order in which to look at them.
    ///
    /// The newest Pod's template comes first, because a rollout is about to remove the others. But if that Pod is ready,
    /// it may be an old ReplicaSet's replacement for a drained one, beside a rollout that is stuck.
    pub fn finish(mut self) -> Vec<Suspect> {
        let current = self.by_template.remove(&self.newest.template);
        let other = self.by_template.into_values().max_by_key(Suspect::order).filter(|_| self.newest.is_ready);
        [current, other, self.failed].into_iter().flatten().filter(|suspect| suspect.diagnosis.rank() > 0).collect()
    }
}
