//! Answers questions about a release's revisions, which are sorted oldest first. These functions are pure.

use std::collections::{HashMap, HashSet};

use crate::cluster::ObjectId;
use crate::digest::Digest;
use crate::storage::{Expected, Failure, RecordOwner, ReleaseStatus, RevisionMeta, TestRun};

/// The deployed revision. A crash can leave two with that status, and then the later one counts.
pub fn deployed(history: &[RevisionMeta]) -> Option<&RevisionMeta> {
    let mut since_uninstall = history.iter().rev().take_while(|meta| meta.status != ReleaseStatus::Uninstalled);
    since_uninstall.find(|meta| meta.status == ReleaseStatus::Deployed)
}

/// The last run of the deployed revision's tests.
pub fn last_test_run(history: &[RevisionMeta]) -> Option<&TestRun> {
    deployed(history)?.state.as_ref()?.tests.as_deref()
}

pub fn next_revision(history: &[RevisionMeta]) -> u32 {
    history.last().map_or(1, |latest| latest.revision + 1)
}

/// The id of the custom resource that owns the release. `None` if only the Helm CLI has written it.
pub fn owner(history: &[RevisionMeta]) -> Option<Digest> {
    history.iter().rev().find_map(|meta| meta.owner.id())
}

/// The latest revision, if this operator has never written a record of the release.
pub fn latest_if_never_managed(history: &[RevisionMeta]) -> Option<u32> {
    let was_managed = history.iter().any(|meta| matches!(meta.owner, RecordOwner::Label(_)));
    if was_managed { None } else { Some(history.last()?.revision) }
}

/// The failure that the latest record holds.
pub fn last_failure(history: &[RevisionMeta]) -> Option<&Failure> {
    history.last()?.state.as_ref()?.failure.as_deref()
}

/// The revisions whose objects may exist, oldest first.
pub fn live_revisions(history: &[RevisionMeta]) -> Vec<u32> {
    let deployed = deployed(history);
    let unpruned = deployed.and_then(|meta| meta.state.as_ref()).map_or(&[][..], |state| &state.unpruned);
    let is_live = |meta: &&RevisionMeta| match deployed {
        Some(deployed) => meta.revision >= deployed.revision || unpruned.contains(&meta.revision),
        None => !meta.status.is_obsolete(),
    };
    history.iter().filter(is_live).map(|meta| meta.revision).collect()
}

/// The revisions whose records are still needed: the live ones, and the failed one, whose manifest a retry reuses.
pub fn needed_revisions(history: &[RevisionMeta]) -> Vec<u32> {
    let mut needed = live_revisions(history);
    needed.extend(last_failure(history).map(|failure| failure.revision));
    needed
}

/// The oldest record that nothing needs.
pub fn oldest_spare(history: &[RevisionMeta]) -> Option<u32> {
    let needed: HashSet<u32> = needed_revisions(history).into_iter().collect();
    let (_, earlier) = history.split_last()?;
    earlier.iter().map(|meta| meta.revision).find(|revision| !needed.contains(revision))
}

/// The failed revisions beyond `max_history` that can go although they are live, oldest first. Otherwise records would
/// pile up for as long as nothing deploys. `objects` has the objects of the live revisions. The latest one stays.
///
/// For each object, the last revision that has it stays, so that it can be pruned. So does the last one that applied it,
/// so that the fields which that one set can be removed.
pub fn redundant_failures(history: &[RevisionMeta], objects: &[(u32, Vec<ObjectId>)], max_history: usize) -> Vec<u32> {
    let deployed = deployed(history).map_or(0, |meta| meta.revision);
    let retried = last_failure(history).map(|failure| failure.revision);
    let latest = history.last().map(|meta| meta.revision);
    let objects: HashMap<u32, &Vec<ObjectId>> = objects.iter().map(|(revision, ids)| (*revision, ids)).collect();
    let mut listed = HashSet::new();
    let mut applied = HashSet::new();
    let mut redundant = Vec::new();
    for meta in history.iter().rev().filter(|meta| meta.revision > deployed) {
        let Some(ids) = objects.get(&meta.revision) else { continue };
        let known = listed.len() + applied.len();
        listed.extend(ids.iter().copied());
        applied.extend(applied_objects(meta));
        if listed.len() + applied.len() == known && retried != Some(meta.revision) && latest != Some(meta.revision) {
            redundant.push(meta.revision);
        }
    }
    redundant.reverse();
    redundant.truncate(history.len().saturating_sub(max_history));
    redundant
}

/// The objects that may be all that keeps a failed revision: no revision is known to have applied them, and the last of
/// the live revisions in `objects` lacks them.
pub fn unapplied_of_earlier_failures(history: &[RevisionMeta], objects: &[(u32, Vec<ObjectId>)]) -> HashSet<ObjectId> {
    let deployed = deployed(history).map_or(0, |meta| meta.revision);
    let Some(((_, last), earlier)) = objects.split_last() else { return HashSet::new() };
    let failed = earlier.iter().filter(|(revision, _)| *revision > deployed);
    let mut unapplied: HashSet<ObjectId> = failed.flat_map(|(_, ids)| ids).copied().collect();
    for id in history.iter().flat_map(applied_objects).chain(last.iter().copied()) {
        unapplied.remove(&id);
    }
    unapplied
}

fn applied_objects(meta: &RevisionMeta) -> impl Iterator<Item = ObjectId> {
    let entries = meta.state.iter().flat_map(|state| state.baseline.entries());
    entries.filter(|(_, expected)| matches!(expected, Expected::Present(_))).map(|(id, _)| id)
}

#[derive(Debug, PartialEq)]
pub enum HistoryFix {
    /// The revision is deployed, and so is a later one.
    Supersede(u32),
    /// The revision was left pending.
    MarkFailed(u32),
    /// The revision is beyond `maxHistory`.
    Delete(u32),
}

/// What must change in the records before the latest.
pub fn history_fixes(history: &[RevisionMeta], max_history: usize) -> Vec<HistoryFix> {
    let Some((_, earlier)) = history.split_last() else { return Vec::new() };
    let needed: HashSet<u32> = needed_revisions(history).into_iter().collect();
    let deployed = deployed(history).map(|meta| meta.revision);
    let mut excess = history.len().saturating_sub(max_history);
    let mut fixes = Vec::new();
    for &RevisionMeta { revision, status, .. } in earlier {
        if excess > 0 && !needed.contains(&revision) {
            excess -= 1;
            fixes.push(HistoryFix::Delete(revision));
        } else if status == ReleaseStatus::Deployed && deployed != Some(revision) {
            fixes.push(HistoryFix::Supersede(revision));
        } else if status.is_in_progress() {
            fixes.push(HistoryFix::MarkFailed(revision));
        }
    }
    fixes
}

#[cfg(test)]
mod tests {
    use super::HistoryFix::*;
    use super::*;
    use crate::cluster::ObjectRef;
    use crate::cluster::summary::Fingerprint;
    use crate::storage::ReleaseStatus::*;
    use crate::storage::{FailureCause, Operation};
    use crate::testing::history::{edit, failing, numbered, ours, theirs};
    use crate::testing::{failure, object_ref};

    fn deployed_with_unpruned(revision: u32) -> RevisionMeta {
        edit(ours(Deployed, Operation::Upgrade, "a"), |state| state.unpruned = vec![revision])
    }

    #[test]
    fn revisions_are_live_from_the_deployed_one_on() {
        let cases = [
            ("no record", vec![], None, vec![]),
            ("upgraded", vec![theirs(Superseded), theirs(Deployed)], Some(2), vec![2]),
            ("crashed before superseding", vec![theirs(Deployed), theirs(Deployed)], Some(2), vec![2]),
            ("an upgrade failed", vec![theirs(Deployed), theirs(Failed)], Some(1), vec![1, 2]),
            ("never deployed", vec![theirs(Failed), theirs(PendingInstall)], None, vec![1, 2]),
            ("uninstalled with --keep-history", vec![theirs(Superseded), theirs(Uninstalled)], None, vec![]),
            ("deployed before an uninstall", vec![theirs(Deployed), theirs(Uninstalled)], None, vec![1]),
            (
                "not pruned yet",
                vec![theirs(Failed), theirs(Superseded), deployed_with_unpruned(1)],
                Some(3),
                vec![1, 3],
            ),
        ];
        for (name, history, expected_deployed, expected_live) in cases {
            let history = numbered(history);
            assert_eq!(deployed(&history).map(|meta| meta.revision), expected_deployed, "{name}");
            assert_eq!(live_revisions(&history), expected_live, "{name}");
        }
    }

    fn object(name: char) -> ObjectRef {
        object_ref("v1", "ConfigMap", "shop", &name.to_ascii_lowercase().to_string())
    }

    /// Each word is a failed revision, and each letter one of its objects. A capital letter means that it was applied. A
    /// pending revision follows them.
    fn failed_installs(revisions: &str) -> (Vec<RevisionMeta>, Vec<(u32, Vec<ObjectId>)>) {
        let failed = |word: &str| {
            edit(ours(Failed, Operation::Install, "a"), |state| {
                for name in word.chars().filter(char::is_ascii_uppercase) {
                    state.baseline.set(&object(name), Expected::Present(Fingerprint(9)));
                }
            })
        };
        let history = numbered(revisions.split(' ').map(failed).chain([theirs(PendingInstall)]).collect());
        let ids = revisions.split(' ').map(|word| word.chars().map(|name| object(name).id).collect());
        (history, (1..).zip(ids).collect())
    }

    #[test]
    fn only_objects_that_may_never_have_been_created_are_looked_for() {
        for (revisions, expected) in [("Ab Ab Ab", ""), ("Ab Ac Ad", "bc"), ("AB Ab Ac", ""), ("ab", "")] {
            let (history, objects) = failed_installs(revisions);
            let expected: HashSet<ObjectId> = expected.chars().map(|name| object(name).id).collect();
            assert_eq!(unapplied_of_earlier_failures(&history, &objects), expected, "{revisions}");
        }
    }

    #[test]
    fn a_failed_revision_goes_once_later_ones_have_and_have_applied_its_objects() {
        let cases = [
            ("the same objects", "Ab Ab Ab Ab", 3, vec![1, 2]),
            ("within the limit", "Ab Ab", 3, vec![]),
            ("an object of its own", "Ab AC Ab Ab", 1, vec![1, 3]),
            ("the last that applied an object", "AB AB Ab Ab", 1, vec![1, 3]),
        ];
        for (name, revisions, max_history, expected) in cases {
            let (history, objects) = failed_installs(revisions);
            assert_eq!(redundant_failures(&history, &objects, max_history), expected, "{name}");
        }
    }

    #[test]
    fn only_a_record_that_nothing_needs_makes_room() {
        let cases = [
            (vec![theirs(Superseded), theirs(Superseded), theirs(Deployed)], Some(1)),
            (vec![theirs(Failed), theirs(Superseded), deployed_with_unpruned(1)], Some(2)),
            (vec![theirs(Deployed), theirs(Failed)], None),
            (vec![theirs(Uninstalled)], None),
        ];
        for (history, expected) in cases {
            assert_eq!(oldest_spare(&numbered(history)), expected);
        }
    }

    #[test]
    fn history_is_trimmed_around_the_revisions_that_are_still_needed() {
        let after_crashes = || {
            vec![
                theirs(Failed),
                theirs(Superseded),
                theirs(PendingUpgrade),
                theirs(Deployed),
                deployed_with_unpruned(1),
            ]
        };
        let rollback = failing(ours(Deployed, Operation::Rollback, "a"), failure(FailureCause::Hook, 1));
        let cases = [
            ("clean", vec![theirs(Superseded), theirs(Deployed)], 2, vec![]),
            ("one too many", after_crashes(), 4, vec![Delete(2), MarkFailed(3), Supersede(4)]),
            ("an unpruned revision stays", after_crashes(), 1, vec![Delete(2), Delete(3), Delete(4)]),
            ("the revision to retry stays", vec![theirs(Superseded), theirs(Failed), rollback], 1, vec![Delete(1)]),
        ];
        for (name, history, max_history, expected) in cases {
            assert_eq!(history_fixes(&numbered(history), max_history), expected, "{name}");
        }
    }
}
