//! Shrinks a scenario that breaks a rule, and describes it.

use super::rules::Rule;
use super::scenario::Scenario;
use super::world::World;

/// How many lines of the trace a failure shows, unless all are asked for.
pub const LAST_LINES: usize = 40;

pub fn failure(scenario: Scenario, rule: Rule, trace_lines: usize) -> String {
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
    lines.push(trace(&world, trace_lines));
    lines.push(format!("To see all of it: make replay SEED={seed}"));
    lines.join("\n")
}

pub fn trace(world: &World, last: usize) -> String {
    let shown = &world.trace[world.trace.len().saturating_sub(last)..];
    Vec::from_iter(shown.iter().map(|(at, line)| format!("{:12.3} {line}", at.as_secs_f64()))).join("\n")
}
