//! A hook's Job must complete before its revision is deployed, and no other release may delete it while it runs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Observation, Rule, Verdict};
use crate::simulation::record::{self, Record};
use crate::simulation::server::{Actor, Key, Kind, is_true};

#[derive(Default)]
pub struct HookJobs {
    /// The Jobs that the latest revision has started, and that have not completed.
    incomplete: BTreeSet<Key>,
    /// The running Job that the release is waiting for. A request does not say which release it is for, but a release
    /// gives up on a hook only by writing a record. So if this Job is deleted, another release did that.
    awaited: Option<Key>,
}

impl HookJobs {
    pub(super) fn check(&mut self, seen: &Observation) -> Verdict {
        let change = seen.change;
        if change.key.kind == Kind::Job && !change.object()["metadata"]["annotations"]["helm.sh/hook"].is_null() {
            return self.on_job(seen);
        }
        match seen.written_record() {
            Some(secret) => self.on_record(change.before.as_deref(), secret),
            None => Ok(()),
        }
    }

    fn on_job(&mut self, seen: &Observation) -> Verdict {
        let change = seen.change;
        if change.before.is_none() {
            self.incomplete.insert(change.key.clone());
            self.awaited = Some(change.key.clone());
            return Ok(());
        }
        if is_true(change.object(), "Complete") {
            self.incomplete.remove(&change.key);
        }
        let was_awaited = self.awaited.take_if(|awaited| *awaited == change.key).is_some();
        let is_cut_short = was_awaited && change.actor == Actor::Operator && change.is_deletion();
        Rule::OnlyOwnObjects.require(!is_cut_short || seen.is_resource_deleted(), || {
            format!("the operator deleted {} while {} was waiting for it", change.key, seen.release)
        })
    }

    fn on_record(&mut self, before: Option<&Value>, secret: &Value) -> Verdict {
        self.awaited = None;
        let Some(before) = before else {
            self.incomplete.clear();
            return Ok(());
        };
        if record::status(before) == "deployed" || record::status(secret) != "deployed" {
            return Ok(());
        }
        match self.incomplete.iter().find(|job| Record::decode(secret).has_hook(job)) {
            Some(job) => Rule::HooksComplete
                .broken(format!("revision {} is deployed, but {job} never completed", record::revision(secret))),
            None => Ok(()),
        }
    }
}
