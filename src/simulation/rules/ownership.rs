//! The operator leaves other people's objects alone.

use super::{Rule, Verdict};
use crate::simulation::app::{self, RELEASES};
use crate::simulation::record::{self, Record};
use crate::simulation::server::{Actor, Change, Kind, Store};

pub fn check(change: &Change, store: &Store) -> Verdict {
    let (Actor::Operator, Some(before)) = (change.actor, change.before.as_deref()) else { return Ok(()) };
    let owner = app::release_of(before);
    let is_allowed = if change.key.kind == Kind::App {
        !change.is_deletion() && before["spec"] == change.object()["spec"]
    } else if change.is_deletion() {
        owner.is_some()
    } else if owner.is_some() {
        owner == app::release_of(change.object())
    } else {
        before["metadata"]["annotations"].is_null() && is_deployed(change, store)
    };
    let verb = if change.is_deletion() { "deleted" } else { "overwrote" };
    Rule::OnlyOwnObjects.require(is_allowed, || format!("the operator {verb} {}, which is not its own", change.key))
}

/// An unmarked object that a deployed revision has is that revision's, as after `kubectl replace`. Repairing it is
/// right.
fn is_deployed(change: &Change, store: &Store) -> bool {
    let mut records = RELEASES.into_iter().flat_map(|release| record::history(store, release));
    records.any(|(_, secret)| record::status(secret) == "deployed" && Record::decode(secret).has_object(&change.key))
}
