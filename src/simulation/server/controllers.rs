//! Kubernetes' own controllers: they run Jobs, bind and release claims, and collect garbage. Each acts after a delay.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use super::kinds::{Key, Kind};
use super::store::{Actor, Change, Store};
use super::writes::Write;
use crate::json;

const REACTION: Duration = Duration::from_millis(200);
const JOB_TIME: Duration = Duration::from_secs(2);
/// This is longer than the `timeout` in watches.yaml.
const SLOW_JOB_TIME: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobFault {
    Fails,
    IsSlow,
    /// It is deleted while it runs.
    Vanishes,
}

#[derive(Default)]
pub struct Controllers {
    /// What happens to the next Jobs that are created. Any other completes.
    pub job_faults: VecDeque<JobFault>,
    /// The resource version up to which changes have been seen.
    seen: usize,
    tasks: Vec<Task>,
}

struct Task {
    at: Duration,
    key: Key,
    /// The task is dropped if this object is gone by then.
    uid: Value,
    work: Work,
}

enum Work {
    SetStatus(Value),
    RemoveFinalizers,
    Delete,
    DeleteIfOwnersAreGone,
}

impl Controllers {
    pub fn next_timer(&self) -> Option<Duration> {
        self.tasks.iter().map(|task| task.at).min()
    }

    pub fn advance(&mut self, store: &mut Store) {
        let now = store.now;
        for task in self.tasks.extract_if(.., |task| task.at <= now) {
            task.run(store);
        }
        for change in store.changes_since(self.seen) {
            self.seen += 1;
            self.react(change, store);
        }
    }

    fn react(&mut self, change: &Change, store: &Store) {
        if let Some((delay, work)) = self.work_for(change) {
            self.tasks.push(Task::new(store.now + delay, &change.key, change.object(), work));
        }
        let is_affected = |key: &Key| *key == change.key || change.after.is_none();
        for (key, object) in store.all().filter(|(key, object)| is_affected(key) && are_owners_gone(store, key, object))
        {
            self.tasks.push(Task::new(store.now + REACTION, key, object, Work::DeleteIfOwnersAreGone));
        }
    }

    fn work_for(&mut self, change: &Change) -> Option<(Duration, Work)> {
        let object = change.after.as_deref()?;
        match (change.key.kind, change.before.as_deref()) {
            (Kind::Job, None) => Some(self.run_job()),
            (Kind::Job, Some(before)) if before["status"] != object["status"] => {
                Some((Duration::from_secs(object["spec"]["ttlSecondsAfterFinished"].as_u64()?), Work::Delete))
            }
            (Kind::PersistentVolumeClaim, None) => Some((REACTION, Work::SetStatus(json!({"phase": "Bound"})))),
            (Kind::PersistentVolumeClaim, _) if change.is_deletion() => Some((REACTION, Work::RemoveFinalizers)),
            _ => None,
        }
    }

    fn run_job(&mut self) -> (Duration, Work) {
        let end = |condition: &str, reason: &str| {
            Work::SetStatus(json!({"conditions": [{"type": condition, "status": "True", "reason": reason}]}))
        };
        match self.job_faults.pop_front() {
            None => (JOB_TIME, end("Complete", "CompletionsReached")),
            Some(JobFault::IsSlow) => (SLOW_JOB_TIME, end("Complete", "CompletionsReached")),
            Some(JobFault::Fails) => (JOB_TIME, end("Failed", "BackoffLimitExceeded")),
            Some(JobFault::Vanishes) => (JOB_TIME, Work::Delete),
        }
    }
}

impl Task {
    fn new(at: Duration, key: &Key, object: &Value, work: Work) -> Self {
        Self { at, key: key.clone(), uid: object["metadata"]["uid"].clone(), work }
    }

    fn run(self, store: &mut Store) {
        let Some(object) = store.get(&self.key).filter(|object| object["metadata"]["uid"] == self.uid) else { return };
        let is_garbage = are_owners_gone(store, &self.key, object);
        let write = Write::new(store, Actor::Kubernetes, &self.key);
        let result = match self.work {
            Work::SetStatus(status) => write.on_status().patch(&json!({"status": status})),
            Work::RemoveFinalizers => write.patch(&json!({"metadata": {"finalizers": null}})),
            Work::DeleteIfOwnersAreGone if !is_garbage => return,
            Work::Delete | Work::DeleteIfOwnersAreGone => write.delete(&Value::Null),
        };
        result.expect("the server accepts its controllers' writes");
    }
}

/// Only an `App` is ever an owner here.
fn are_owners_gone(store: &Store, key: &Key, object: &Value) -> bool {
    let exists = |reference: &Value| {
        let owner = store.get(&Key::new(Kind::App, &key.namespace, json::text(&reference["name"])));
        owner.is_some_and(|owner| owner["metadata"]["uid"] == reference["uid"])
    };
    let references = json::items(&object["metadata"]["ownerReferences"]);
    !references.is_empty() && !references.iter().any(exists)
}
