//! What the operator may delete of its own, and what it must.

use super::{Observation, Rule, Verdict};
use crate::simulation::app::{self, Part};
use crate::simulation::record::{self, Record};
use crate::simulation::server::{Actor, Kind};

pub(super) fn check_data_stays(seen: &Observation) -> Verdict {
    let change = seen.change;
    let holds_data =
        matches!(change.key.kind, Kind::PersistentVolumeClaim | Kind::Secret) && !record::is_record(change.object());
    if change.actor != Actor::Operator || !change.is_deletion() || !holds_data || seen.is_resource_deleted() {
        return Ok(());
    }
    Rule::DataStays.require(may_go(seen), || format!("the operator deleted {}", change.key))
}

/// No values drop any claim or Secret but the optional claim. The hook's Secret is replaced when the hook runs.
fn may_go(seen: &Observation) -> bool {
    let key = &seen.change.key;
    let is_hook = *key == Part::TokenHook.key(seen.release);
    if !is_hook && *key != Part::CacheClaim.key(seen.release) {
        return false;
    }
    // The records may have been deleted while the operator was at work on one.
    let Some(latest) = record::latest(seen.store, seen.release) else { return seen.losses.records };
    match record::status(latest) {
        status if is_hook => status == "pending-install",
        // The prune is the last thing before the record is stored as deployed.
        "pending-install" | "pending-upgrade" | "deployed" => !Record::decode(latest).has_object(key),
        _ => false,
    }
}

/// When the operator lets a resource go, nothing may be left that the garbage collector will not remove.
pub(super) fn check_uninstall(seen: &Observation) -> Verdict {
    let change = seen.change;
    let is_finalized = change.actor == Actor::Operator && change.key.kind == Kind::App && change.after.is_none();
    // With neither records nor a status, nothing says which objects the release had.
    if !is_finalized || (seen.losses.records && seen.losses.status) {
        return Ok(());
    }
    let left = seen.store.all().find(|(_, object)| {
        app::release_of(object) == Some(seen.release) && object["metadata"]["ownerReferences"].is_null()
    });
    match left {
        Some((key, _)) => Rule::UninstallIsComplete.broken(format!("the finalizer is gone, but {key} is not")),
        None => Ok(()),
    }
}
