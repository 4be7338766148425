//! Limits the memory that the states of one release's records take in the cache. Anyone who can write Secrets in the
//! release's namespace can add records, and each state can be far larger than the rest of its `RevisionMeta`.
//!
//! A revision whose state is dropped looks like one that Helm wrote. Its objects are still found, from its manifest.

use crate::storage::meta::{ReleaseStatus, RevisionMeta};

/// The limit on the states that no plan depends on, in bytes of JSON. Those of the newest revisions stay.
const MAX_OTHER_STATES: usize = 1 << 20;

/// `revisions` is sorted, oldest first.
pub fn drop_excess(revisions: &mut [RevisionMeta]) {
    let needed = needed(revisions);
    let mut size = 0;
    for meta in revisions.iter_mut().rev().filter(|meta| !needed.contains(&Some(meta.revision))) {
        size += meta.state_size as usize;
        if size > MAX_OTHER_STATES {
            meta.state = None;
        }
    }
}

/// Whether a state that was dropped has become needed, because later records have been deleted or changed.
pub fn lacks_needed(revisions: &[RevisionMeta]) -> bool {
    let mut dropped = revisions.iter().filter(|meta| meta.state.is_none() && meta.state_size > 0);
    let needed = needed(revisions);
    dropped.any(|meta| needed.contains(&Some(meta.revision)))
}

/// The latest revision, the failed one that it retries, the deployed one, and the one that is being uninstalled.
fn needed(revisions: &[RevisionMeta]) -> [Option<u32>; 4] {
    let latest = revisions.last();
    let failure = latest.and_then(|latest| latest.state.as_ref()?.failure.as_ref());
    let last_with = |status| revisions.iter().rfind(|meta| meta.status == status).map(|meta| meta.revision);
    [
        latest.map(|latest| latest.revision),
        failure.map(|failure| failure.revision),
        last_with(ReleaseStatus::Deployed),
        last_with(ReleaseStatus::Uninstalling),
    ]
}

#[cfg(test)]
mod tests {
    use super::ReleaseStatus::*;
    use super::*;
    use crate::storage::{Failure, FailureCause, Operation};
    use crate::testing::failure;
    use crate::testing::history::{failing, numbered, ours};

    #[test]
    fn the_states_that_a_plan_needs_stay_and_so_do_the_newest_others_that_fit() {
        let half = (MAX_OTHER_STATES / 2) as u32;
        // The columns are the status of revision 1, the size of each state, the retried revision, and the states that stay.
        let cases = [
            ("small states", Failed, 1000, None, vec![1, 2, 3, 4, 5, 6]),
            ("large states", Failed, half, None, vec![4, 5, 6]),
            ("an old deployed revision", Deployed, half, None, vec![1, 4, 5, 6]),
            ("an uninstall", Uninstalling, half, None, vec![1, 4, 5, 6]),
            ("each is over the limit", Deployed, 3 * half, Some(3), vec![1, 3, 6]),
        ];
        for (name, first, state_size, retried, expected) in cases {
            let sized = |status| RevisionMeta { state_size, ..ours(status, Operation::Upgrade, "a") };
            let latest = match retried {
                Some(revision) => failing(sized(Failed), Failure { revision, ..failure(FailureCause::Hook, 1) }),
                None => sized(Failed),
            };
            let earlier = [first, Failed, Failed, Failed, Failed].map(sized);
            let mut revisions = numbered(earlier.into_iter().chain([latest]).collect());
            drop_excess(&mut revisions);
            let kept: Vec<u32> =
                revisions.iter().filter(|meta| meta.state.is_some()).map(|meta| meta.revision).collect();
            assert_eq!(kept, expected, "{name}");
            assert!(!lacks_needed(&revisions), "{name}");
            assert_eq!(lacks_needed(&revisions[..2]), !expected.contains(&2), "{name}");
        }
    }
}
