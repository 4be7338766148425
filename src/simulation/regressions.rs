//! Shrunk scenarios that once broke a rule. They are written out, because a seed draws other steps once an action is
//! added.

use std::time::Duration;

use super::app::Part;
use super::app::Setting::{Cache, Check, Message, Migration, Port, SetupImage, Unused};
use super::report;
use super::scenario::{LONG_ENOUGH, Scenario};
use super::server::JobFault;
use super::step::Action::{self, *};
use super::step::{Marks, Step};
use super::tests::with_stack;
use super::world::World;

const CREATE: Action = Set("a", Message("hello"));
const RESTART: Action = Restart { downtime: Duration::ZERO };

#[test]
fn an_api_that_is_down_at_a_restart_loses_no_claim() {
    run(&[CREATE, AggregatedApiDown(true), RESTART, Set("a", Message("hi"))]);
}

#[test]
fn an_uninstall_waits_for_an_api_that_is_down() {
    run(&[CREATE, AggregatedApiDown(true), RESTART, Delete("a")]);
}

#[test]
fn an_uninstall_finds_an_object_whose_version_was_withdrawn() {
    run(&[CREATE, BetaVersionWithdrawn(true), Delete("a")]);
}

#[test]
fn an_upgrade_is_not_stuck_on_a_version_that_was_withdrawn() {
    run(&[Set("a", SetupImage("one")), BetaVersionWithdrawn(true), Set("a", SetupImage("two"))]);
}

#[test]
fn a_pending_upgrade_is_not_stuck_on_a_version_that_was_withdrawn() {
    run(&[CREATE, FailJobs(JobFault::IsSlow, 1), Set("a", Migration("own")), BetaVersionWithdrawn(true), RESTART]);
}

#[test]
fn a_hook_that_vanishes_has_not_succeeded() {
    run(&[CREATE, FailJobs(JobFault::Vanishes, 1), Set("a", Check(true))]);
}

#[test]
fn mending_a_first_install_keeps_generated_values() {
    run(&[Set("a", Port(0)), Set("a", Port(80))]);
}

#[test]
fn an_edit_that_changes_no_output_keeps_generated_values() {
    run(&[CREATE, Set("a", Unused(1))]);
}

/// Two renders agree on the `randInt` one time in three, so this takes a few tries.
#[test]
fn reconcile_at_keeps_generated_values() {
    run(&[&[CREATE][..], &[ReconcileAt("a"); 12]].concat());
}

#[test]
fn lost_records_keep_generated_values() {
    run(&[CREATE, LoseRecords("a")]);
}

#[test]
fn a_render_that_generated_values_follows_its_lookup() {
    run(&[CREATE, SetRegion("west")]);
}

#[test]
fn a_render_that_generated_values_follows_its_capabilities() {
    run(&[AggregatedApiDown(true), RESTART, CREATE]);
}

#[test]
fn a_hook_does_not_replace_an_unmarked_object() {
    run(&[TakeName("a", Part::TokenHook, Marks::None), CREATE]);
}

#[test]
fn a_hook_waits_for_the_running_hook_of_another_release() {
    let shared = Migration("shared");
    run(&[CREATE, Set("b", Message("hello")), FailJobs(JobFault::IsSlow, 1), Set("a", shared), Set("b", shared)]);
}

#[test]
fn history_is_bounded_while_nothing_deploys() {
    let edits = [Port(0), Cache(true), SetupImage("one"), Cache(false)];
    let messages = ["a", "b", "c", "d", "e", "f"].map(Message);
    run(&Vec::from_iter(edits.into_iter().chain(messages).map(|setting| Set("a", setting))));
}

#[test]
fn a_failed_upgrade_that_has_become_needless_is_not_retried_with_its_password() {
    let mut steps = unhurried(&[CREATE, BetaVersionWithdrawn(true), BetaVersionWithdrawn(false)]);
    steps.push(Step { action: Set("a", Unused(1)), pause: Duration::from_millis(6) });
    steps.extend(unhurried(&[BetaVersionWithdrawn(true)]));
    run_steps(steps);
}

#[test]
fn a_reconcile_at_token_backs_off_while_an_api_is_down() {
    let mut steps = unhurried(&[CREATE, AggregatedApiDown(true), RESTART]);
    steps.push(Step { action: ReconcileAt("a"), pause: Duration::from_secs(900) });
    run_steps(steps);
}

fn unhurried(actions: &[Action]) -> Vec<Step> {
    actions.iter().map(|&action| Step { action, pause: LONG_ENOUGH }).collect()
}

fn run(actions: &[Action]) {
    run_steps(unhurried(actions));
}

fn run_steps(steps: Vec<Step>) {
    with_stack(|| {
        let mut world = World::new(&Scenario { seed: 0, wait: false, steps });
        assert_eq!(world.run(), Ok(()), "the trace ends with:\n{}", report::trace(&world, report::Extent::End));
    });
}
