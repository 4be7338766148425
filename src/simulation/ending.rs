//! What follows a scenario's steps. The faults stop, and the status must become true. Then a user removes what still
//! blocks a release, and it must become Ready. After that, requests must cease.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::actions::perform;
use super::app::{self, Part, RELEASES, Release, Setting};
use super::process::RECONCILE_PERIOD;
use super::rules::{Rule, Verdict, status};
use super::server::{Request, Store, condition, is_true};
use super::step::Action;
use super::world::World;

const MINUTE: Duration = Duration::from_secs(60);
/// This covers the longest backoff, a refresh of discovery, a reconcile period, and three timeouts of a hook.
const MINUTES_TO_SETTLE: u32 = 25;
/// This is longer than any backoff.
const QUIET_TIME: Duration = Duration::from_secs(11 * 60);
/// Removing one obstacle can bring the next to light.
const ROUNDS_OF_HELP: u32 = 3;

pub fn check(world: &mut World) -> Verdict {
    stop_faults(world);
    // The operator may take one period to notice that the cluster has changed, and a release can fail only then.
    world.wait(RECONCILE_PERIOD)?;
    wait_until(world, status::is_settled)?;
    for _ in 0..ROUNDS_OF_HELP {
        let actions: Vec<Action> =
            RELEASES.into_iter().flat_map(|release| help(&world.server.store, release)).collect();
        if actions.is_empty() {
            break;
        }
        for action in actions {
            perform(world, action);
        }
        wait_until(world, status::is_settled)?;
    }
    wait_until(world, status::has_converged)?;
    expect_quiet(world)?;
    check_each(world, status::has_converged)
}

/// Whether an idle operator sends this request too: it keeps its watches and discovery, and repeats the chart's lookup.
pub fn is_routine(request: &Request) -> bool {
    let is_lookup_or_discovery = request.target.as_ref().is_none_or(|target| target.key == app::site_key());
    request.method == Method::GET && (request.is_watch() || is_lookup_or_discovery)
}

/// Stalled watches and a stopped operator recover by themselves. A withdrawn version is no fault, so it stays
/// withdrawn.
fn stop_faults(world: &mut World) {
    world.note("== The faults stop".into());
    world.network.faults.clear();
    world.server.controllers.job_faults.clear();
    world.server.apis.is_down = false;
}

type Check = fn(&Store, Release, status::Losses) -> Verdict;

fn check_each(world: &World, check: Check) -> Verdict {
    RELEASES.into_iter().try_for_each(|release| check(&world.server.store, release, world.rules.losses(release)))
}

fn wait_until(world: &mut World, check: Check) -> Verdict {
    for _ in 0..MINUTES_TO_SETTLE {
        world.wait(MINUTE)?;
        if check_each(world, check).is_ok() {
            return Ok(());
        }
    }
    check_each(world, check)
}

/// What a user would do about a resource that is not Ready.
fn help(store: &Store, release: Release) -> Vec<Action> {
    let Some(resource) = store.get(&app::resource_key(release)) else { return Vec::new() };
    if is_true(resource, "Ready") {
        return Vec::new();
    }
    let mut actions = vec![Action::Set(release, Setting::Port(80)), Action::ReconcileAt(release)];
    if resource["spec"]["migration"] == "shared" {
        actions.push(Action::Set(release, Setting::Migration("own")));
    }
    let obstacles = Part::all().filter(|part| is_obstacle(store, release, resource, *part));
    actions.extend(obstacles.map(|part| Action::DeleteObject(release, part)));
    actions
}

fn is_obstacle(store: &Store, release: Release, resource: &Value, part: Part) -> bool {
    let Some(object) = store.get(&part.key(release)) else { return false };
    match part {
        _ if app::release_of(object).is_none() => true,
        Part::SetupJob => is_true(object, "Failed") || *app::image_of(object) != resource["spec"]["setupImage"],
        Part::AuthSecret | Part::TokenHook => condition(resource, "Ready")["reason"] == "GeneratedValuesLost",
        _ => false,
    }
}

/// A timer from before may still fire, so only the last of these periods must be free of requests.
fn expect_quiet(world: &mut World) -> Verdict {
    for _ in 0..3 {
        let before = world.requests;
        world.wait(QUIET_TIME)?;
        if world.requests == before {
            return Ok(());
        }
    }
    Rule::RequestsCease.broken("every release is Ready, but the operator still sends requests")
}
