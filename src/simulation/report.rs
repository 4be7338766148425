//! Shrinks a scenario that breaks a rule, and describes it.

use super::rules::Rule;
use super::scenario::Scenario;
use super::world::World;

const LAST_LINES: usize = 40;

/// How much of a trace is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// The last lines, without the watches that were opened. Those are renewed so often that they would hide the rest.
    End,
}

pub fn failure(scenario: Scenario, rule: Rule, extent: Extent) -> String {
    let drawn = scenario.steps.len();
    let scenario = scenario.shrink(|simpler| World::new(simpler).run().is_err_and(|violation| violation.rule == rule));
    let Scenario { seed, wait, steps } = &scenario;
    let mut world = World::new(&scenario);
    let violation = world.run().expect_err("a scenario that has failed fails again");
    let mut lines = vec![
        format!("Seed {seed} breaks the rule {rule:?}: {}", violation.what),
        format!("{} of its {drawn} steps are enough, with `wait: {wait}`:", steps.len()),
    ];
    lines.extend(steps.iter().map(|step| format!("    {step}")));
    lines.push("The trace ends with:".into());
    lines.push(trace(&world, extent));
    lines.push(format!("To see all of it: make replay SEED={seed}"));
    lines.join("\n")
}

pub fn trace(world: &World, extent: Extent) -> String {
    let mut shown = Vec::from_iter(&world.trace);
    if extent == Extent::End {
        shown.retain(|(_, line)| !(line.starts_with("200 ") && line.contains(" watch=")));
        shown.drain(..shown.len().saturating_sub(LAST_LINES));
    }
    Vec::from_iter(shown.iter().map(|(at, line)| format!("{:12.3} {line}", at.as_secs_f64()))).join("\n")
}
