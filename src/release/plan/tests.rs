//! Each row gives a history, the wanted inputs and a trigger, and expects an action. Inputs are named `a`, `b` and `c`.

use super::Action::{Blocked, CleanHistory, CompareRender, PruneFailedUpgrade, Resume, RetryInstall, Rollback};
use super::GeneratedValues::*;
use super::Reason::*;
use super::Trigger::*;
use super::*;
use crate::storage::FailureCause::{Hook, Rejected};
use crate::storage::ReleaseStatus::*;
use crate::testing::history::{edit, failing, numbered, ours, random, theirs};
use crate::testing::{failure, inputs, ownership};

const NOW: i64 = 1000;

type Row = (&'static str, Vec<RevisionMeta>, Wanted, Trigger, Action);

/// Plans each row, with these revisions recorded in the status.
#[track_caller]
fn check(recorded_revisions: &[u32], rows: impl IntoIterator<Item = Row>) {
    for (name, history, wanted, trigger, expected) in rows {
        let observed = Observed { history: &numbered(history), recorded_revisions, differs: None, now: NOW };
        assert_eq!(plan(&observed, &wanted, trigger), expected, "{name}");
    }
}

fn want(name: &str) -> Wanted {
    Wanted { owner: ownership().owner_id(), inputs: inputs(name), max_history: 3, suspend: false }
}

fn with_new_watch(name: &str) -> Wanted {
    Wanted { inputs: Inputs { watch: Digest::of(["new"]), ..inputs(name) }, ..want(name) }
}

fn install(generated: GeneratedValues, reason: Reason) -> Action {
    Action::Install(NewRevision { operation: Operation::Install, generated, reason })
}

fn upgrade(generated: GeneratedValues, reason: Reason) -> Action {
    Action::Upgrade(NewRevision { operation: Operation::Upgrade, generated, reason })
}

fn blocked_by(failure: &Failure) -> Action {
    Blocked(BlockReason::Failed(failure.clone()))
}

fn deployed_a() -> RevisionMeta {
    ours(Deployed, Operation::Install, "a")
}

fn pending_b() -> RevisionMeta {
    ours(PendingUpgrade, Operation::Upgrade, "b")
}

/// An upgrade with generated values that has failed.
fn failed_b(failure: &Failure) -> RevisionMeta {
    failing(random(ours(Failed, Operation::Upgrade, "b")), failure.clone())
}

/// `a`, a failed upgrade to `b`, and a rollback with this status.
fn rolled_back(status: ReleaseStatus, failure: &Failure) -> Vec<RevisionMeta> {
    let first = if status == Deployed { theirs(Superseded) } else { deployed_a() };
    vec![first, failed_b(failure), failing(ours(status, Operation::Rollback, "a"), failure.clone())]
}

#[test]
fn a_release_is_upgraded_when_its_inputs_change() {
    check(
        &[1, 2],
        [
            ("no record", vec![], want("a"), Event, install(Keep(None), NoRelease)),
            ("in sync", vec![deployed_a()], want("a"), Event, Action::None),
            ("in sync, with generated values", vec![random(deployed_a())], want("a"), Event, Action::None),
            ("new values", vec![deployed_a()], want("b"), Event, upgrade(New, ValuesChanged)),
            (
                "new values, perhaps unused",
                vec![random(deployed_a())],
                want("b"),
                Event,
                upgrade(NewIfChanged(1), ValuesChanged),
            ),
            ("a new chart", vec![deployed_a()], with_new_watch("b"), Event, upgrade(New, WatchChanged)),
            ("a new watch with the same values", vec![deployed_a()], with_new_watch("a"), Event, CompareRender(1)),
            ("reconcile-at", vec![deployed_a()], want("a"), ReconcileAt, CompareRender(1)),
            ("a lookup changed", vec![deployed_a()], want("a"), ClusterChanged, CompareRender(1)),
        ],
    );
}

#[test]
fn an_interrupted_revision_is_resumed_if_it_is_still_wanted() {
    let deployed_b = ours(Deployed, Operation::Upgrade, "b");
    check(
        &[1, 2],
        [
            ("an install", vec![ours(PendingInstall, Operation::Install, "a")], want("a"), DuringBackoff, Resume(1)),
            ("an upgrade", vec![deployed_a(), pending_b()], want("b"), Event, Resume(2)),
            ("edited again", vec![deployed_a(), pending_b()], want("c"), Event, upgrade(New, ValuesChanged)),
            ("reverted", vec![deployed_a(), pending_b()], want("a"), Event, upgrade(Keep(Some(1)), UnfinishedRevision)),
            (
                "reverted to generated values",
                vec![random(deployed_a()), pending_b()],
                want("a"),
                Event,
                upgrade(Keep(Some(1)), UnfinishedRevision),
            ),
            ("crashed before superseding", vec![deployed_a(), deployed_b], want("b"), Event, CleanHistory),
        ],
    );
}

#[test]
fn a_failed_upgrade_is_rolled_back_at_once() {
    let rejected = failure(Rejected, 9);
    let hook = failure(Hook, 3);
    let failed = || vec![deployed_a(), failed_b(&rejected)];
    check(
        &[1, 2, 3],
        [
            ("even during the backoff", failed(), want("b"), DuringBackoff, Rollback { to: 1 }),
            ("even after the last try", vec![deployed_a(), failed_b(&hook)], want("b"), Event, Rollback { to: 1 }),
            ("unless there are new inputs to try", failed(), want("c"), Event, upgrade(New, ValuesChanged)),
            ("an interrupted rollback", rolled_back(PendingRollback, &rejected), want("b"), Event, Resume(3)),
            ("a failed rollback is not rolled back", rolled_back(Failed, &hook), want("b"), Event, blocked_by(&hook)),
        ],
    );
    check(
        &[2],
        [
            ("never to an unverified revision", failed(), want("b"), DuringBackoff, blocked_by(&rejected)),
            ("which is only retried", failed(), want("b"), Event, upgrade(Keep(Some(2)), EarlierTryFailed)),
        ],
    );
}

#[test]
fn a_rolled_back_upgrade_is_retried_with_the_same_generated_values() {
    let rejected = failure(Rejected, 9);
    let second_hook = failure(Hook, 2);
    let last_hook = failure(Hook, 3);
    let after = |failure| rolled_back(Deployed, failure);
    let retry = || upgrade(Keep(Some(2)), EarlierTryFailed);
    check(
        &[1, 2, 3],
        [
            ("backing off", after(&rejected), want("b"), DuringBackoff, blocked_by(&rejected)),
            ("rejections never run out", after(&rejected), want("b"), Event, retry()),
            ("a try is left", after(&second_hook), want("b"), Event, retry()),
            ("no try is left", after(&last_hook), want("b"), Event, blocked_by(&last_hook)),
            ("reconcile-at", after(&last_hook), want("b"), ReconcileAt, retry()),
            ("reverted", after(&last_hook), want("a"), Event, PruneFailedUpgrade(3)),
            ("new inputs", after(&last_hook), want("c"), Event, upgrade(New, ValuesChanged)),
        ],
    );
}

#[test]
fn a_failed_install_is_retried_in_its_own_record() {
    let rejected = Failure { operation: Operation::Install, revision: 1, ..failure(Rejected, 1) };
    let failed = || failing(ours(Failed, Operation::Install, "b"), rejected.clone());
    check(
        &[1],
        [
            ("backing off", vec![failed()], want("b"), DuringBackoff, blocked_by(&rejected)),
            ("due", vec![failed()], want("b"), Event, RetryInstall(1)),
            (
                "reconcile-at renders again",
                vec![failed()],
                want("b"),
                ReconcileAt,
                install(Keep(Some(1)), EarlierTryFailed),
            ),
            (
                "so does a new lookup",
                vec![failed()],
                want("b"),
                ClusterChanged,
                install(Keep(Some(1)), EarlierTryFailed),
            ),
            ("corrected values", vec![failed()], want("c"), Event, install(Keep(Some(1)), NothingDeployed)),
        ],
    );
}

#[test]
fn a_record_that_the_status_does_not_verify_is_never_applied() {
    let pending = random(ours(PendingInstall, Operation::Install, "a"));
    check(
        &[],
        [
            ("deployed by Helm", vec![theirs(Deployed)], want("a"), Event, CompareRender(1)),
            ("deployed, with our labels", vec![deployed_a()], want("a"), Event, CompareRender(1)),
            ("pending, with our labels", vec![pending], want("a"), Event, install(Keep(Some(1)), NothingDeployed)),
            (
                "a failed upgrade whose rollback's record is lost",
                vec![
                    theirs(Superseded),
                    edit(ours(Failed, Operation::Upgrade, "b"), |state| state.progress = Some(Box::default())),
                ],
                want("a"),
                Event,
                install(Keep(None), NothingDeployed),
            ),
            ("uninstalled by Helm", vec![theirs(Uninstalled)], want("a"), Event, install(Keep(None), NothingDeployed)),
            (
                "a failed upgrade by Helm",
                vec![theirs(Deployed), theirs(Failed)],
                want("a"),
                Event,
                upgrade(NewIfChanged(1), UnmanagedReleaseDiffers),
            ),
        ],
    );
}

#[test]
fn a_release_is_left_alone_while_it_is_suspended_or_somebody_elses() {
    let suspended = Wanted { suspend: true, ..want("b") };
    let other_resource = Wanted { owner: Digest::default(), ..suspended };
    let helm_at = |modified_at| vec![deployed_a(), RevisionMeta { modified_at, ..theirs(PendingRollback) }];
    let locked = Blocked(BlockReason::Locked { remaining: Duration::from_secs(10) });
    check(
        &[1],
        [
            ("suspended", vec![deployed_a()], suspended, ReconcileAt, Blocked(BlockReason::Suspended)),
            ("suspended before the install", vec![], suspended, Event, Blocked(BlockReason::Suspended)),
            ("another resource's", vec![deployed_a()], other_resource, Event, Blocked(BlockReason::OwnedByOther)),
            ("Helm is at work", helm_at(NOW - 5), want("a"), Event, locked),
            ("Helm has died", helm_at(NOW - 15), want("a"), Event, upgrade(Keep(Some(1)), UnfinishedRevision)),
            (
                "Helm's clock is wrong",
                helm_at(NOW + 3600),
                want("a"),
                Event,
                upgrade(Keep(Some(1)), UnfinishedRevision),
            ),
        ],
    );
}

#[test]
fn a_revision_that_differs_from_its_render_is_upgraded() {
    let from_another_watch = edit(deployed_a(), |state| state.inputs.watch = Digest::of(["old"]));
    let cases = [
        (theirs(Deployed), New, UnmanagedReleaseDiffers),
        (from_another_watch, Keep(Some(1)), WatchChanged),
        (deployed_a(), Keep(Some(1)), RenderChanged),
    ];
    for (meta, generated, reason) in cases {
        let observed =
            Observed { history: &numbered(vec![meta]), recorded_revisions: &[1], differs: Some(1), now: NOW };
        assert_eq!(plan(&observed, &want("a"), DuringBackoff), upgrade(generated, reason));
    }
}

#[test]
fn the_cluster_is_asked_about_the_last_render_of_the_wanted_inputs_even_if_it_failed() {
    let hook = failure(Hook, 3);
    let cases = [
        ("deployed", vec![deployed_a()], "a", Some("a")),
        ("edited", vec![deployed_a()], "b", None),
        ("pending", vec![deployed_a(), pending_b()], "b", None),
        ("rolled back", rolled_back(Deployed, &hook), "b", Some("b")),
        ("being rolled back", rolled_back(PendingRollback, &hook), "b", None),
    ];
    for (name, history, wanted, expected) in cases {
        let rendered_from = settled_state(&numbered(history), inputs(wanted)).map(|state| state.inputs);
        assert_eq!(rendered_from, expected.map(inputs), "{name}");
    }
}
