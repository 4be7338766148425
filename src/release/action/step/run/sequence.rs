//! The order of the steps in an install, upgrade or rollback. This is pure.

use crate::storage::{HookEvent, Operation, Step};

pub struct Sequence {
    pub operation: Operation,
    /// The index of the last sync wave, which is 0 without waves.
    pub last_wave: usize,
    /// The watch's `wait`.
    pub wait: bool,
    pub has_post_install_hook: bool,
}

#[derive(Debug, PartialEq)]
pub enum Task {
    RunHooks(HookEvent),
    Apply(usize),
    WaitForWave(usize),
    WaitForAll,
    Skip,
}

impl Sequence {
    /// What to do in `step`, and the step that follows. `None` when the operation is ready to finish.
    pub fn at(&self, step: Step) -> Option<(Task, Step)> {
        let [pre_hooks, post_hooks] = self.operation.hook_events();
        Some(match step {
            Step::PreHooks => (Task::RunHooks(pre_hooks), Step::Objects(0)),
            // The stored wave may be past the last one, if `syncWaves` has been switched off since.
            Step::Objects(wave) => (Task::Apply(wave.min(self.last_wave)), Step::WaitHealthy(wave)),
            // A rollback must restore the whole old revision, whether that is healthy or not.
            Step::WaitHealthy(wave) if wave < self.last_wave && self.operation == Operation::Rollback => {
                (Task::Skip, Step::Objects(wave + 1))
            }
            Step::WaitHealthy(wave) if wave < self.last_wave => (Task::WaitForWave(wave), Step::Objects(wave + 1)),
            Step::WaitHealthy(_) if self.waits_for_all() => (Task::WaitForAll, Step::PostHooks),
            Step::WaitHealthy(_) => (Task::Skip, Step::PostHooks),
            Step::PostHooks => (Task::RunHooks(post_hooks), Step::Finish),
            Step::Finish | Step::Failed => return None,
        })
    }

    fn waits_for_all(&self) -> bool {
        match self.operation {
            Operation::Upgrade => self.wait,
            // An install has nothing to roll back to, so it waits only in order to hold its hooks back.
            Operation::Install => self.wait && self.has_post_install_hook,
            Operation::Rollback | Operation::Uninstall => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::Task::*;
    use super::*;

    /// The tasks from `step` on, apart from those that do nothing.
    fn tasks(sequence: &Sequence, step: Step) -> Vec<Task> {
        let steps = std::iter::successors(sequence.at(step), |(_, next)| sequence.at(*next));
        steps.map(|(task, _)| task).filter(|task| *task != Skip).collect()
    }

    fn plain(operation: Operation) -> Sequence {
        Sequence { operation, last_wave: 0, wait: false, has_post_install_hook: false }
    }

    #[test]
    fn objects_are_applied_between_the_hooks() {
        let waiting = |operation| Sequence { wait: true, ..plain(operation) };
        let cases = [
            ("an upgrade", plain(Upgrade), vec![Apply(0)]),
            ("an upgrade with wait", waiting(Upgrade), vec![Apply(0), WaitForAll]),
            ("an install with wait", waiting(Install), vec![Apply(0)]),
            ("and a hook", Sequence { has_post_install_hook: true, ..waiting(Install) }, vec![Apply(0), WaitForAll]),
            ("waves", Sequence { last_wave: 1, ..plain(Install) }, vec![Apply(0), WaitForWave(0), Apply(1)]),
            ("a rollback never waits", Sequence { last_wave: 1, ..waiting(Rollback) }, vec![Apply(0), Apply(1)]),
        ];
        for (name, sequence, mut expected) in cases {
            let [pre_hooks, post_hooks] = sequence.operation.hook_events();
            expected.insert(0, RunHooks(pre_hooks));
            expected.push(RunHooks(post_hooks));
            assert_eq!(tasks(&sequence, Step::PreHooks), expected, "{name}");
        }
    }

    #[test]
    fn a_stored_wave_that_no_longer_exists_applies_the_last_one() {
        assert_eq!(tasks(&plain(Upgrade), Step::Objects(3)), [Apply(0), RunHooks(HookEvent::PostUpgrade)]);
    }
}
