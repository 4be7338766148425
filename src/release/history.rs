//! Answers questions about a release's revisions, which are sorted oldest first. These functions are pure.

use crate::digest::Digest;
use crate::storage::{Failure, RecordOwner, ReleaseStatus, RevisionMeta};

/// The deployed revision. A crash can leave two with that status, and then the later one counts.
pub fn deployed(history: &[RevisionMeta]) -> Option<&RevisionMeta> {
    let mut since_uninstall = history.iter().rev().take_while(|meta| meta.status != ReleaseStatus::Uninstalled);
    since_uninstall.find(|meta| meta.status == ReleaseStatus::Deployed)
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
    let needed = needed_revisions(history);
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
    use crate::storage::ReleaseStatus::*;
    use crate::storage::{FailureCause, Operation};
    use crate::testing::failure;
    use crate::testing::history::{edit, failing, numbered, ours, theirs};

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
