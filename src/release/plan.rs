//! Decides what to do with a release. It does no I/O.

use std::time::Duration;

use super::record::{Claim, Failure, Head, Inputs, Note, Phase, Verb};
use crate::digest::Digest;

/// How long a record that somebody else left pending is taken to be still in their hands.
const OTHERS_TURN: i64 = 15;

pub struct Observed<'a> {
    /// By revision.
    pub history: &'a [Head],
    /// The revisions that the resource's status has a seal for.
    pub vouched: &'a [u32],
    /// Unix seconds.
    pub now: i64,
}

#[derive(Clone, Copy)]
pub struct Wanted {
    pub owner: Digest,
    pub inputs: Inputs,
    pub max_history: usize,
    pub suspended: bool,
    /// Render again though the inputs are the same: the user asked, or something that a render consulted has changed.
    pub afresh: bool,
    /// Whether the pause after the last failure is over.
    pub due: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Rest,
    /// Make a revision, unless the render equals the deployed one. `reuse` names a revision to take the manifest from.
    Release {
        verb: Verb,
        reuse: Option<u32>,
    },
    /// Render as that revision was rendered, and keep it if nothing but chance differs.
    Compare(u32),
    Resume(u32),
    /// Take a failed install up where it stopped.
    Reopen(u32),
    RollBack {
        to: u32,
    },
    /// The failed inputs are no longer wanted: prune what they left, and clear the failure.
    Forget(u32),
    Tidy,
    Hold(Hold),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The release belongs to another resource.
    Foreign,
    /// Helm or the Go operator seems to be at work.
    Busy(Duration),
    Suspended,
    Failed(Failure),
}

pub fn plan(observed: &Observed, wanted: &Wanted) -> Action {
    let (history, deployed) = (observed.history, deployed(observed.history));
    let verb = if deployed.is_some() { Verb::Upgrade } else { Verb::Install };
    let release = |reuse| Action::Release { verb, reuse };
    let Some(latest) = history.last() else {
        return if wanted.suspended { Action::Hold(Hold::Suspended) } else { release(None) };
    };
    if owner(history).is_some_and(|owner| owner != wanted.owner) {
        return Action::Hold(Hold::Foreign);
    }
    let turn = latest.touched.saturating_add(OTHERS_TURN).saturating_sub(observed.now);
    if latest.phase.is_under_way() && latest.note.is_none() && (1..=2 * OTHERS_TURN).contains(&turn) {
        return Action::Hold(Hold::Busy(Duration::from_secs(turn.unsigned_abs())));
    }
    if wanted.suspended {
        return Action::Hold(Hold::Suspended);
    }

    let trusted = |revision: u32| {
        let head = history.iter().find(|head| head.revision == revision && observed.vouched.contains(&revision))?;
        head.note.as_deref().filter(|_| matches!(head.claim, Claim::Label(_)))
    };
    // A stored manifest is reused so that its passwords are. Without any, a new render is as good, and fresher.
    let reusable = |revision: u32| {
        let is_random = |note: &Note| note.consulted.as_ref().is_some_and(|consulted| consulted.random);
        trusted(revision)
            .filter(|note| note.inputs.content == wanted.inputs.content && is_random(note))
            .map(|_| revision)
    };
    let fall_back = deployed.map(|head| head.revision);
    let Some(note) = trusted(latest.revision) else {
        return match latest.phase {
            Phase::Deployed => Action::Compare(latest.revision),
            _ => release(fall_back.and_then(reusable)),
        };
    };
    let failure = note.failure.as_deref().filter(|failure| failure.inputs == wanted.inputs);
    let is_wanted = note.inputs.content == wanted.inputs.content;
    match (latest.phase, failure) {
        (Phase::PendingInstall | Phase::PendingUpgrade | Phase::PendingRollback, _) if is_wanted => {
            Action::Resume(latest.revision)
        }
        (Phase::PendingRollback, Some(_)) => Action::Resume(latest.revision),
        (Phase::Failed, Some(_))
            if note.verb == Verb::Upgrade
                && let Some(to) = fall_back.filter(|to| trusted(*to).is_some()) =>
        {
            Action::RollBack { to }
        }
        (Phase::Deployed, _) if !untidy(history, wanted.max_history).is_empty() => Action::Tidy,
        (Phase::Deployed | Phase::Failed, Some(failure)) if !wanted.afresh && (failure.is_final() || !wanted.due) => {
            Action::Hold(Hold::Failed(failure.clone()))
        }
        (Phase::Failed, Some(_))
            if note.verb == Verb::Install && (!wanted.afresh || reusable(latest.revision).is_some()) =>
        {
            Action::Reopen(latest.revision)
        }
        (Phase::Deployed | Phase::Failed, Some(failure)) => release(reusable(failure.revision)),
        (Phase::Deployed, None) if !is_wanted => release(None),
        (Phase::Deployed, None) if note.failure.is_some() => Action::Forget(latest.revision),
        (Phase::Deployed, None) if wanted.afresh || note.inputs != wanted.inputs => Action::Compare(latest.revision),
        (Phase::Deployed, None) => Action::Rest,
        _ => release(reusable(latest.revision).or(fall_back.and_then(reusable))),
    }
}

/// A crash may leave two deployed revisions. The later one counts.
pub fn deployed(history: &[Head]) -> Option<&Head> {
    history.iter().rev().take_while(|head| head.phase != Phase::Uninstalled).find(|head| head.phase == Phase::Deployed)
}

pub fn owner(history: &[Head]) -> Option<Digest> {
    history.iter().rev().find_map(|head| head.claim.owner())
}

/// The revisions whose objects may exist, oldest first.
pub fn live_revisions(history: &[Head]) -> Vec<u32> {
    let deployed = deployed(history);
    let unpruned = deployed.and_then(|head| head.note.as_ref()).map_or(&[][..], |note| &note.unpruned);
    let is_live = |head: &&Head| match deployed {
        Some(deployed) => head.revision >= deployed.revision || unpruned.contains(&head.revision),
        None => !head.phase.is_past(),
    };
    history.iter().filter(is_live).map(|head| head.revision).collect()
}

#[derive(Debug, PartialEq)]
pub enum Chore {
    Supersede(u32),
    /// Mark a revision that was left pending as failed.
    Abandon(u32),
    Delete(u32),
}

/// What is wrong with the revisions before the latest.
pub fn untidy(history: &[Head], max_history: usize) -> Vec<Chore> {
    let Some((latest, earlier)) = history.split_last() else { return Vec::new() };
    let failed = latest.note.as_ref().and_then(|note| note.failure.as_ref()).map(|failure| failure.revision);
    let (live, current) = (live_revisions(history), deployed(history).map(|head| head.revision));
    let mut excess = history.len().saturating_sub(max_history);
    let chore = |head: &Head| match head.phase {
        _ if excess > 0 && !live.contains(&head.revision) && failed != Some(head.revision) => {
            excess -= 1;
            Some(Chore::Delete(head.revision))
        }
        Phase::Deployed if current != Some(head.revision) => Some(Chore::Supersede(head.revision)),
        phase if phase.is_under_way() => Some(Chore::Abandon(head.revision)),
        _ => None,
    };
    earlier.iter().filter_map(chore).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::consulted::Consulted;
    use super::super::record::Cause;
    use super::Action::*;
    use super::Phase::*;
    use super::Verb::{Install, Rollback, Upgrade};
    use super::*;

    fn inputs(name: &str) -> Inputs {
        Inputs { content: Digest::of([name]), watch: Digest::default() }
    }

    fn wanted(name: &str) -> Wanted {
        Wanted {
            owner: Digest::of(["us"]),
            inputs: inputs(name),
            max_history: 3,
            suspended: false,
            afresh: false,
            due: true,
        }
    }

    fn ours(phase: Phase, verb: Verb, name: &str) -> Head {
        let note = Note { inputs: inputs(name), verb, ..Note::default() };
        Head { phase, claim: Claim::Label(Digest::of(["us"])), note: Some(Arc::new(note)), ..Head::default() }
    }

    fn theirs(phase: Phase, touched: i64) -> Head {
        Head { phase, touched, ..Head::default() }
    }

    fn edit(mut head: Head, change: impl FnOnce(&mut Note)) -> Head {
        change(Arc::make_mut(head.note.as_mut().unwrap()));
        head
    }

    fn random(head: Head) -> Head {
        edit(head, |note| note.consulted = Some(Box::new(Consulted { random: true, ..Consulted::default() })))
    }

    fn failure(cause: Cause, tries: u32) -> Failure {
        Failure {
            inputs: inputs("b"),
            verb: Upgrade,
            revision: 2,
            cause,
            message: String::new(),
            tries,
            found: Vec::new(),
        }
    }

    fn failing(head: Head, failure: Failure) -> Head {
        edit(head, |note| note.failure = Some(Box::new(failure)))
    }

    fn numbered(history: Vec<Head>) -> Vec<Head> {
        history.into_iter().zip(1..).map(|(head, revision)| Head { revision, ..head }).collect()
    }

    #[test]
    fn each_state_has_its_action() {
        let a = || ours(Deployed, Install, "a");
        let (refused, hook) = (failure(Cause::Refused, 9), failure(Cause::Hook, 3));
        let failed = || failing(random(ours(Failed, Upgrade, "b")), refused.clone());
        let rolled_back = |phase, failure: &Failure| {
            let first = if phase == Deployed { theirs(Superseded, 0) } else { a() };
            vec![first, failed(), failing(ours(phase, Rollback, "a"), failure.clone())]
        };
        let (upgrade, install) = (|reuse| Release { verb: Upgrade, reuse }, Release { verb: Install, reuse: None });
        let afresh = |name| Wanted { afresh: true, ..wanted(name) };
        let hold = Action::Hold;
        use super::Hold as Why;
        let cases = [
            ("nothing yet", vec![], wanted("a"), install.clone()),
            ("up to date", vec![a()], wanted("a"), Rest),
            ("new inputs", vec![a()], wanted("b"), upgrade(None)),
            ("asked to render", vec![a()], afresh("a"), Compare(1)),
            ("suspended", vec![a()], Wanted { suspended: true, ..wanted("b") }, hold(Why::Suspended)),
            ("another's", vec![a()], Wanted { owner: Digest::default(), ..wanted("a") }, hold(Why::Foreign)),
            ("written by helm", vec![theirs(Deployed, 0)], wanted("a"), Compare(1)),
            (
                "helm at work",
                vec![a(), theirs(PendingRollback, 95)],
                wanted("a"),
                hold(Why::Busy(Duration::from_secs(10))),
            ),
            ("helm died", vec![a(), theirs(PendingUpgrade, 0)], wanted("a"), upgrade(None)),
            ("uninstalled by helm", vec![theirs(Uninstalled, 0)], wanted("a"), install.clone()),
            ("interrupted", vec![a(), ours(PendingUpgrade, Upgrade, "b")], wanted("b"), Resume(2)),
            (
                "interrupted, reverted",
                vec![random(a()), ours(PendingUpgrade, Upgrade, "b")],
                wanted("a"),
                upgrade(Some(1)),
            ),
            ("crash before superseding", vec![a(), ours(Deployed, Upgrade, "b")], wanted("b"), Tidy),
            ("failed install", vec![failing(ours(Failed, Install, "b"), refused.clone())], wanted("b"), Reopen(1)),
            (
                "failed install, mended",
                vec![failing(ours(Failed, Install, "b"), refused.clone())],
                wanted("c"),
                install,
            ),
            ("failed upgrade", vec![a(), failed()], Wanted { due: false, ..wanted("b") }, RollBack { to: 1 }),
            ("rolling back", rolled_back(PendingRollback, &refused), wanted("b"), Resume(3)),
            ("failed rollback", rolled_back(Failed, &hook), wanted("b"), hold(Why::Failed(hook.clone()))),
            (
                "backing off",
                rolled_back(Deployed, &refused),
                Wanted { due: false, ..wanted("b") },
                hold(Why::Failed(refused.clone())),
            ),
            ("refusals never end", rolled_back(Deployed, &refused), wanted("b"), upgrade(Some(2))),
            ("out of tries", rolled_back(Deployed, &hook), wanted("b"), hold(Why::Failed(hook.clone()))),
            ("asked to retry", rolled_back(Deployed, &hook), afresh("b"), upgrade(Some(2))),
            ("failure, reverted", rolled_back(Deployed, &hook), wanted("a"), Forget(3)),
            ("failure, new inputs", rolled_back(Deployed, &hook), wanted("c"), upgrade(None)),
        ];
        for (name, history, wanted, expected) in cases {
            let observed = Observed { history: &numbered(history), vouched: &[1, 2, 3], now: 100 };
            assert_eq!(plan(&observed, &wanted), expected, "{name}");
        }
    }

    #[test]
    fn a_record_without_a_seal_is_never_applied() {
        let unsealed =
            |history, name| plan(&Observed { history: &numbered(history), vouched: &[], now: 0 }, &wanted(name));
        assert_eq!(unsealed(vec![ours(Deployed, Install, "a")], "a"), Compare(1));
        assert_eq!(
            unsealed(vec![random(ours(PendingInstall, Install, "a"))], "a"),
            Release { verb: Install, reuse: None }
        );
    }

    #[test]
    fn history_is_trimmed_around_what_is_still_needed() {
        let current = edit(ours(Deployed, Upgrade, "a"), |note| note.unpruned = vec![1]);
        let history = numbered(vec![
            theirs(Failed, 0),
            theirs(Superseded, 0),
            theirs(PendingUpgrade, 0),
            theirs(Deployed, 0),
            current,
        ]);
        assert_eq!(untidy(&history, 4), [Chore::Delete(2), Chore::Abandon(3), Chore::Supersede(4)]);
        assert_eq!(untidy(&history, 1), [Chore::Delete(2), Chore::Delete(3), Chore::Delete(4)]);
    }
}
