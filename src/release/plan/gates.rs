//! Decides what holds an install or an upgrade back: its location, its dependencies, the rollout, or a dry run.

use crate::digest::Digest;
use crate::release::history;
use crate::release::outcome::{Wait, WaitReason};
use crate::repository::Wanted;
use crate::resource::Snapshot;
use crate::storage::{ChartId, Failure, FailureCause, Location, RevisionMeta};

/// What happens when a resource's annotations or its watch name a location for a release that already has one.
#[derive(Debug, PartialEq, Eq)]
pub enum Move {
    /// The release is reconciled where it is.
    Stay,
    /// Moving would abandon a deployed release, so the change is an error.
    Refuse,
    /// Nothing was ever deployed, so the release can move unless it has records.
    AllowWithoutRecords,
}

pub fn may_move(resource: &Snapshot, installed: &Location, wanted: &Location) -> Move {
    if installed == wanted || resource.is_deleted() {
        Move::Stay
    } else if resource.status.deployed_release().is_some() {
        Move::Refuse
    } else {
        Move::AllowWithoutRecords
    }
}

/// A release's part in the rollout that `maxConcurrentUpgrades` limits.
pub enum RolloutSlot {
    None,
    /// `holders` names the releases that it waits for.
    Queued {
        limit: usize,
        holders: String,
    },
    Held,
}

/// What a new revision must wait for before it is rendered.
pub fn wait_before_render(unready_dependency: Option<&Wait>, slot: RolloutSlot) -> Option<Wait> {
    match (slot, unready_dependency) {
        // `depends-on` is skipped while holding a slot. The dependency may be waiting for that slot, which would deadlock.
        (RolloutSlot::Held, _) | (RolloutSlot::None, None) => None,
        (_, Some(dependency)) => Some(dependency.clone()),
        (RolloutSlot::Queued { limit, holders }, None) => Some(wait_for_slot(limit, &holders)),
    }
}

pub fn wait_for_slot(limit: usize, holders: &str) -> Wait {
    let message = format!(
        "waiting for its turn to upgrade: maxConcurrentUpgrades is {limit}, and it waits for {holders} to be Ready. \
         Mend or suspend a release that stays unhealthy"
    );
    Wait::until_event(WaitReason::Rollout, message)
}

/// Whether an upgrade is part of a rollout, because the deployed revision is from another chart or watches.yaml. A move
/// to the version that the resource is pinned to is its own edit, and so is not.
pub fn is_rollout(history: &[RevisionMeta], watch_digest: Digest, pin: Option<&Wanted>) -> bool {
    let Some(deployed) = history::deployed(history) else { return false };
    let Some(state) = &deployed.state else { return true };
    // New content under the pinned version comes from the repository, unless the pin itself names it.
    let differs = |(pin, deployed): (&Wanted, &ChartId)| {
        !pin.admits(&deployed.version) || pin.digest.is_some_and(|digest| digest != deployed.digest)
    };
    state.inputs.watch != watch_digest && !pin.zip(state.chart.as_deref()).is_some_and(differs)
}

/// What a failed operation could be rolled back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    NothingDeployed,
    Verified,
    Unverified,
}

/// Whether the server must accept every object in a dry run before the first one is really written.
pub fn needs_dry_run(last_failure: Option<&Failure>, fallback: Fallback) -> bool {
    // Without the dry run, each retry of a rejected upgrade would restart Pods and then roll them back.
    let was_rejected = last_failure.is_some_and(|failure| failure.cause == FailureCause::Rejected);
    // An unverified revision is never applied, so a failed upgrade could not be rolled back.
    was_rejected || fallback == Fallback::Unverified
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json;
    use crate::storage::Operation;
    use crate::storage::ReleaseStatus::{Deployed, Failed};
    use crate::testing::history::{ours, theirs};
    use crate::testing::{failure, location};

    #[test]
    fn a_deployed_release_never_moves() {
        let elsewhere = Location { namespace: "other".into(), ..location() };
        let deployed = json!({"deployedRelease": {"name": "db"}});
        let deleted = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
        let cases = [
            ("unchanged", json!({}), &deployed, location(), Move::Stay),
            ("changed", json!({}), &deployed, elsewhere.clone(), Move::Refuse),
            ("changed before it was deployed", json!({}), &Value::Null, elsewhere.clone(), Move::AllowWithoutRecords),
            ("changed and deleted", deleted, &deployed, elsewhere, Move::Stay),
        ];
        for (name, metadata, status, wanted, expected) in cases {
            let resource = Snapshot::parse(&json::bytes(&json!({"metadata": metadata, "status": status}))).unwrap();
            assert_eq!(may_move(&resource, &location(), &wanted), expected, "{name}");
        }
    }

    #[test]
    fn a_release_that_holds_a_rollout_slot_waits_for_nothing() {
        let dependency = Wait::until_event(WaitReason::DependencyNotReady, "");
        let cases = [
            (None, RolloutSlot::None, None),
            (None, RolloutSlot::Queued { limit: 1, holders: String::new() }, Some(WaitReason::Rollout)),
            (None, RolloutSlot::Held, None),
            (Some(&dependency), RolloutSlot::None, Some(WaitReason::DependencyNotReady)),
            (
                Some(&dependency),
                RolloutSlot::Queued { limit: 1, holders: String::new() },
                Some(WaitReason::DependencyNotReady),
            ),
            (Some(&dependency), RolloutSlot::Held, None),
        ];
        for (row, (dependency, slot, expected)) in cases.into_iter().enumerate() {
            assert_eq!(wait_before_render(dependency, slot).map(|wait| wait.reason), expected, "row {row}");
        }
    }

    #[test]
    fn only_an_upgrade_from_another_watch_is_a_rollout() {
        let current = Digest::default();
        let new = Digest::of(["new"]);
        let cases = [
            ("an edit of the spec", ours(Deployed, Operation::Install, "a"), current, false),
            ("a new chart", ours(Deployed, Operation::Install, "a"), new, true),
            ("a release of the Go operator", theirs(Deployed), current, true),
            ("an install", ours(Failed, Operation::Install, "a"), new, false),
        ];
        for (name, meta, watch_digest, expected) in cases {
            assert_eq!(is_rollout(&[meta], watch_digest, None), expected, "{name}");
        }
    }

    #[test]
    fn a_move_to_a_pin_is_no_rollout_but_any_other_change_to_a_pinned_release_is() {
        let [old, new] = [b"old", b"new"].map(|content| crate::sha256::Sha256::of(content));
        let chart = Box::new(ChartId { version: "1.0.0".into(), digest: old });
        let deployed = ours(Deployed, Operation::Install, "a");
        let history = [crate::testing::history::edit(deployed, |state| state.chart = Some(chart))];
        let cases =
            [("2.0.0", false), ("1.0.0", true), (&format!("1.0.0@{old}"), true), (&format!("1.0.0@{new}"), false)];
        for (pin, expected) in cases {
            assert_eq!(is_rollout(&history, Digest::of(["new"]), Wanted::parse(pin).ok().as_ref()), expected, "{pin}");
        }
    }

    #[test]
    fn a_dry_run_follows_a_rejection_or_replaces_a_rollback() {
        let cases = [
            (None, Fallback::NothingDeployed, false),
            (None, Fallback::Verified, false),
            (None, Fallback::Unverified, true),
            (Some(FailureCause::Rejected), Fallback::Verified, true),
            (Some(FailureCause::Rejected), Fallback::NothingDeployed, true),
            (Some(FailureCause::Hook), Fallback::Verified, false),
            (Some(FailureCause::Unhealthy), Fallback::Verified, false),
        ];
        for (cause, fallback, expected) in cases {
            let last_failure = cause.map(|cause| failure(cause, 1));
            assert_eq!(needs_dry_run(last_failure.as_ref(), fallback), expected, "{cause:?}, {fallback:?}");
        }
    }
}
