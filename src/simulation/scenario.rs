//! Draws a scenario from a seed, and makes a failing one smaller.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::app::{Part, RELEASES, Release, Setting};
use super::network::{Failure, RequestFault};
use super::seams;
use super::server::{JobFault, Kind, StallEnd};
use super::step::{Action, Marks, Step};

/// A plain install or upgrade is over after this time.
pub const LONG_ENOUGH: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// It also decides the operator's random numbers, and the order in which its requests are answered.
    pub seed: u64,
    /// The key of watches.yaml.
    pub wait: bool,
    pub steps: Vec<Step>,
}

type DrawAction = fn(&mut Dice) -> Action;

/// Every action but `Set` and `Restart`. A scenario uses only a few of these, so that it repeats and combines them
/// often.
const DISTURBANCES: &[DrawAction] = &[
    |dice| Action::ReconcileAt(dice.release()),
    |dice| Action::Delete(dice.release()),
    |dice| Action::ForceDelete(dice.release()),
    |dice| Action::LoseStatus(dice.release()),
    |dice| Action::LoseRecords(dice.release()),
    |dice| Action::DeleteObject(dice.release(), dice.pick(&Vec::from_iter(Part::all()))),
    |dice| Action::EditConfigMap(dice.release()),
    |dice| {
        let part = dice.pick(&[&[Part::CacheClaim, Part::ClusterRole, Part::SetupJob][..], &Part::HOOKS].concat());
        Action::TakeName(dice.release(), part, dice.pick(&[Marks::None, Marks::OtherRelease]))
    },
    |dice| Action::SetRegion(dice.pick(&["east", "west"])),
    |dice| {
        Action::FailRequests(dice.request_fault(&[Failure::Error, Failure::Throttle, Failure::Reset, Failure::Hang]))
    },
    |dice| Action::FailRequests(dice.request_fault(&[Failure::AppliedWithError, Failure::AppliedWithReset])),
    |dice| Action::FailRequests(dice.request_fault(&[Failure::AppliedWithCrash])),
    |dice| {
        let kind =
            dice.pick(&[None, None, Some(Kind::App), Some(Kind::Secret), Some(Kind::Job), Some(Kind::ConfigMap)]);
        let end = dice.pick(&[StallEnd::Deliver, StallEnd::Disconnect, StallEnd::Expire]);
        Action::StallWatches(kind, dice.seconds(&[0, 1, 10, 100]), end)
    },
    |dice| Action::RunShortOfMemory(dice.random.random_range(0..200)),
    |dice| Action::FailJobs(dice.pick(&[JobFault::Fails, JobFault::IsSlow, JobFault::Vanishes]), dice.pick(&[1, 1, 3])),
    |dice| Action::AggregatedApiDown(dice.pick(&[true, true, false])),
    |dice| Action::BetaVersionWithdrawn(dice.pick(&[true, true, false])),
];

fn restart(dice: &mut Dice) -> Action {
    Action::Restart { downtime: dice.seconds(&[0, 1, 10, 90]) }
}

const SETTINGS: &[&[Setting]] = &[
    &[Setting::Message("hello"), Setting::Message("hi"), Setting::Message("welcome")],
    &[Setting::Unused(0), Setting::Unused(1), Setting::Unused(2)],
    &[Setting::Port(0), Setting::Port(80)],
    &[Setting::Cache(true), Setting::Cache(false)],
    &[Setting::SetupImage("one"), Setting::SetupImage("two"), Setting::SetupImage("")],
    &[Setting::Migration("own"), Setting::Migration("shared"), Setting::Migration("shared"), Setting::Migration("")],
    &[Setting::Check(true), Setting::Check(true), Setting::Check(false)],
];

impl Scenario {
    pub fn draw(seed: u64) -> Self {
        let mut dice = Dice { random: seams::generator(seed, "scenario"), releases: &RELEASES };
        dice.releases = dice.pick(&[&RELEASES[..1], &RELEASES[..1], &RELEASES]);
        let settings = dice.several(SETTINGS, 3);
        let mut disturbances = dice.several(DISTURBANCES, 4);
        // Many faults show only once the operator has forgotten what it knew, so restarts are common.
        if dice.random.random_bool(0.4) {
            disturbances.push(restart);
        }
        let mut steps = Vec::new();
        if dice.random.random_bool(0.3) {
            steps.push(Step { action: dice.pick(&disturbances)(&mut dice), pause: dice.pause() });
        }
        for release in dice.releases {
            steps.extend(dice.creation(release));
        }
        for _ in 0..dice.random.random_range(2..=12) {
            let action = if dice.random.random_bool(0.35) {
                let choices = dice.pick(&settings);
                Action::Set(dice.release(), dice.pick(choices))
            } else {
                dice.pick(&disturbances)(&mut dice)
            };
            steps.push(Step { action, pause: dice.pause() });
        }
        Self { seed, wait: dice.pick(&[false, false, true]), steps }
    }

    /// Simplifies the scenario for as long as it still fails.
    pub fn shrink(mut self, still_fails: impl Fn(&Self) -> bool) -> Self {
        loop {
            let before = self.clone();
            for index in (0..self.steps.len()).rev() {
                self.try_change(&still_fails, |scenario| scenario.steps = without(&scenario.steps, index));
            }
            self.try_change(&still_fails, |scenario| scenario.wait = false);
            for index in 0..self.steps.len() {
                self.try_change(&still_fails, |scenario| scenario.steps[index].pause = LONG_ENOUGH);
            }
            if self == before {
                return self;
            }
        }
    }

    fn try_change(&mut self, still_fails: impl Fn(&Self) -> bool, change: impl FnOnce(&mut Self)) {
        let mut changed = self.clone();
        change(&mut changed);
        if changed != *self && still_fails(&changed) {
            *self = changed;
        }
    }
}

fn without(steps: &[Step], index: usize) -> Vec<Step> {
    [&steps[..index], &steps[index + 1..]].concat()
}

struct Dice {
    random: TestRng,
    /// The releases that this scenario has.
    releases: &'static [Release],
}

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }

    fn several<T: Copy>(&mut self, choices: &[T], count: usize) -> Vec<T> {
        (0..count).map(|_| self.pick(choices)).collect()
    }

    fn release(&mut self) -> Release {
        self.pick(self.releases)
    }

    fn seconds(&mut self, choices: &[u64]) -> Duration {
        Duration::from_secs(self.pick(choices))
    }

    /// Creates the resource with a few settings at once.
    fn creation(&mut self, release: Release) -> [Step; 3] {
        [Duration::ZERO, Duration::ZERO, self.pause()].map(|pause| {
            let choices = self.pick(SETTINGS);
            Step { action: Action::Set(release, self.pick(choices)), pause }
        })
    }

    /// The next step comes at once, between two requests, while a Job runs, or after timeouts and refreshes.
    fn pause(&mut self) -> Duration {
        let longest = self.pick(&[0, 30, 100, 3_000, 3_000, 20_000, 20_000, 400_000]);
        Duration::from_millis(self.random.random_range(0..=longest))
    }

    fn request_fault(&mut self, failures: &[Failure]) -> RequestFault {
        let only_writes = self.pick(&[true, false]);
        let after = self.random.random_range(0..if only_writes { 16 } else { 50 });
        RequestFault { failure: self.pick(failures), only_writes, after, count: self.pick(&[1, 1, 2, 6]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shrinking_keeps_only_what_the_failure_needs() {
        let step = |action, pause| Step { action, pause };
        let short = Duration::from_millis(5);
        let (delete, lose) = (Action::Delete("a"), Action::LoseStatus("a"));
        let steps =
            [Action::SetRegion("west"), lose, Action::ReconcileAt("a"), delete].map(|action| step(action, short));
        let fails = |scenario: &Scenario| {
            scenario.steps.contains(&step(lose, short)) && scenario.steps.iter().any(|step| step.action == delete)
        };
        let shrunk = Scenario { seed: 0, wait: true, steps: steps.into() }.shrink(fails);
        assert_eq!(
            shrunk,
            Scenario { seed: 0, wait: false, steps: vec![step(lose, short), step(delete, LONG_ENOUGH)] }
        );
    }
}
