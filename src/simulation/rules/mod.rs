//! The rules that the operator must keep. They see only what the server stores, and who changed it.

mod deletions;
mod generated;
mod hooks;
mod ownership;
pub mod status;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::app::{self, MAX_HISTORY, Release};
use super::record::{self, Record};
use super::server::{Actor, Change, Kind, Store, is_terminating};
use status::Losses;

/// Beyond `maxHistory`, there may be a failed upgrade, its rollback, and a revision that has just begun.
const SPARE_RECORDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Nothing is deleted or overwritten that the release does not own.
    OnlyOwnObjects,
    /// No claim or Secret goes, unless a revision dropped it or its resource was deleted.
    DataStays,
    /// No generated value changes without a real upgrade.
    GeneratedValuesStay,
    /// No revision is deployed unless its hooks have completed.
    HooksComplete,
    /// The finalizer stays until the objects and the records are gone.
    UninstallIsComplete,
    HistoryIsBounded,
    /// Once the faults stop, Ready is true only if the objects match the spec, and otherwise names a cause.
    StatusIsTrue,
    /// Once nothing stands in its way, a release becomes Ready, or goes if its resource was deleted.
    Converges,
    RequestsCease,
    NoPanic,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub rule: Rule,
    pub what: String,
}

pub type Verdict = Result<(), Violation>;

impl Rule {
    pub fn broken(self, what: impl Into<String>) -> Verdict {
        Err(Violation { rule: self, what: what.into() })
    }

    pub fn require(self, holds: bool, what: impl FnOnce() -> String) -> Verdict {
        if holds { Ok(()) } else { self.broken(what()) }
    }
}

#[derive(Default)]
pub struct Rules {
    /// The resource version up to which changes have been checked.
    checked: usize,
    releases: BTreeMap<Release, ReleaseRules>,
}

/// What the rules remember about one release.
#[derive(Default)]
struct ReleaseRules {
    losses: Losses,
    generated: generated::GeneratedValues,
    hooks: hooks::HookJobs,
}

/// A change to a release's resource, records or objects.
struct Observation<'a> {
    change: &'a Change,
    release: Release,
    losses: Losses,
    /// The state after the change.
    store: &'a Store,
}

impl Rules {
    /// Checks the changes since the last call.
    pub fn check(&mut self, store: &Store) -> Verdict {
        for change in store.changes_since(self.checked) {
            self.checked += 1;
            ownership::check(change, store)?;
            if let Some(release) = app::release_of(change.object()) {
                self.releases.entry(release).or_default().check(change, release, store)?;
            }
        }
        Ok(())
    }

    pub fn losses(&self, release: Release) -> Losses {
        self.releases.get(release).map(|rules| rules.losses).unwrap_or_default()
    }
}

impl ReleaseRules {
    fn check(&mut self, change: &Change, release: Release, store: &Store) -> Verdict {
        if change.actor == Actor::User {
            let has_status = |object: Option<&Value>| object.is_some_and(|it| it.get("status").is_some());
            self.losses.records |= record::is_record(change.object());
            self.losses.status |= change.key.kind == Kind::App
                && has_status(change.before.as_deref())
                && !has_status(change.after.as_deref());
        }
        let seen = Observation { change, release, losses: self.losses, store };
        deletions::check_data_stays(&seen)?;
        deletions::check_uninstall(&seen)?;
        self.generated.check(&seen)?;
        self.hooks.check(&seen)?;
        check_history(store, release)
    }
}

fn check_history(store: &Store, release: Release) -> Verdict {
    let records = record::history(store, release);
    let excess = records.len().saturating_sub(MAX_HISTORY + SPARE_RECORDS);
    // A failed revision with other objects than the rest must stay until those are pruned.
    let sets_of_objects =
        || BTreeSet::from_iter(records.iter().map(|(_, secret)| Record::decode(secret).names())).len();
    Rule::HistoryIsBounded
        .require(excess == 0 || excess < sets_of_objects(), || format!("{release} has {} records", records.len()))
}

impl Observation<'_> {
    /// Whether the resource that the changed object was made for is being deleted, or is gone.
    fn is_resource_deleted(&self) -> bool {
        let Some(resource) = self.store.get(&app::resource_key(self.release)) else { return true };
        let owner = &self.change.object()["metadata"]["ownerReferences"][0]["uid"];
        is_terminating(resource) || (!owner.is_null() && *owner != resource["metadata"]["uid"])
    }

    /// The record's Secret, if this change created one or rewrote more than its metadata.
    fn written_record(&self) -> Option<&Value> {
        let secret = self.change.after.as_deref().filter(|object| record::is_record(object))?;
        self.change.before.as_ref().is_none_or(|before| before["data"] != secret["data"]).then_some(secret)
    }
}
