//! Decides whether a deployed revision is what the chart renders now, apart from generated values. These functions are
//! pure: `compare` says which render it needs next, and `Renderer::compare` runs it.
//!
//! A value counts as generated if it differs between two renders that have different randomness and clocks.

#[cfg(test)]
mod tests;

use jiff::SignedDuration;
use serde_json::Value;

use crate::cluster::ObjectId;
use crate::manifest;
use crate::resource::Status;
use crate::storage::{Content, Record, ReleaseStatus, StoredHook};

/// How far the clock is moved for the second render. It changes every field of a date, from the second to the year.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(((400 * 24 + 13) * 60 + 17) * 60 + 19);

/// The deployed revision.
pub struct Stored<'a> {
    pub content: &'a Content,
    /// Whether the status shows that the operator wrote it.
    pub is_verified: bool,
    /// Whether it was made from the values that are wanted now.
    pub has_wanted_values: bool,
    /// The objects in its manifest.
    pub objects: &'a [ObjectId],
}

/// One render of the wanted chart and values.
#[derive(Clone, Copy)]
pub struct Render<'a> {
    pub content: &'a Content,
    pub variation: &'a Variation,
    /// Whether it used randomness or the clock.
    pub is_random: bool,
    /// The objects that it looked up by name.
    pub looked_up: &'a [ObjectId],
}

/// How the world that a render sees differs from the real one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variation {
    pub clock_skew: SignedDuration,
    /// Objects that `lookup` does not find, as if they had not been created yet.
    pub hidden: Vec<ObjectId>,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Keep the revision. `render` is the index of the render whose chart, notes and dependencies go on its record.
    Keep {
        render: usize,
        hooks: Hooks,
    },
    Upgrade,
    RenderAgain(Variation),
}

/// Which hooks the record of a kept revision gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hooks {
    Stored,
    Rendered,
}

/// `renders` holds each render so far. With none, the decision is to render with no variation.
pub fn compare(stored: &Stored, renders: &[Render]) -> Decision {
    let plain = match match_renders(stored, renders, &[]) {
        Ok(matched) => matched,
        Err(variation) => return Decision::RenderAgain(variation),
    };
    // A chart may render a Secret only while `lookup` does not find it. An upgrade would prune that Secret, so the chart
    // is also rendered as it was before the release's own objects existed.
    let looked_up = renders[plain.render].looked_up;
    let own: Vec<ObjectId> = stored.objects.iter().copied().filter(|id| looked_up.contains(id)).collect();
    let matched = if plain.manifest || own.is_empty() { Ok(plain) } else { match_renders(stored, renders, &own) };
    match matched {
        Err(variation) => Decision::RenderAgain(variation),
        Ok(RenderMatch { manifest: true, hooks: true, render }) => Decision::Keep { render, hooks: Hooks::Stored },
        // The Go operator leaves the hooks of a record out of date. An adoption must not run any, so it replaces them.
        Ok(RenderMatch { manifest: true, hooks: false, render }) if !stored.is_verified => {
            Decision::Keep { render, hooks: Hooks::Rendered }
        }
        Ok(_) => Decision::Upgrade,
    }
}

/// Whether an upgrade to `rendered` would apply exactly what the latest revision did, so that it needs no new one.
pub fn is_no_op_upgrade(latest: &Record, status: &Status, rendered: &Content) -> bool {
    latest.info.status == ReleaseStatus::Deployed
        && status.is_verified(latest)
        && is_identical(latest.content(), rendered)
}

fn is_identical(deployed: &Content, rendered: &Content) -> bool {
    deployed.manifest == rendered.manifest && all_hooks(&deployed.hooks, &rendered.hooks, |_| false)
}

/// Which parts of the stored revision a render reproduces.
struct RenderMatch {
    render: usize,
    manifest: bool,
    hooks: bool,
}

/// Compares with the renders in which `hidden` was hidden. `Err` is the render that is still missing.
fn match_renders(stored: &Stored, renders: &[Render], hidden: &[ObjectId]) -> Result<RenderMatch, Variation> {
    let find = |clock_skew| {
        let variation = Variation { clock_skew, hidden: hidden.to_vec() };
        renders.iter().position(|render| *render.variation == variation).ok_or(variation)
    };
    let render = find(SignedDuration::ZERO)?;
    let old = stored.content;
    let first = renders[render].content;
    // With other values, a password that the user has just changed could pass for a generated one.
    let may_excuse_generated = renders[render].is_random && stored.has_wanted_values;
    if is_identical(old, first) || !may_excuse_generated {
        let hooks = all_hooks(&old.hooks, &first.hooks, |_| false);
        return Ok(RenderMatch { render, manifest: old.manifest == first.manifest, hooks });
    }
    let second = renders[find(CLOCK_SKEW)?].content;
    let manifest =
        old.manifest == first.manifest || equal_ignoring_random(&old.manifest, &first.manifest, &second.manifest);
    let hooks = all_hooks(&old.hooks, &first.hooks, |at| {
        let second = second.hooks.get(at);
        second.is_some_and(|second| {
            equal_ignoring_random(&old.hooks[at].manifest, &first.hooks[at].manifest, &second.manifest)
        })
    });
    Ok(RenderMatch { render, manifest, hooks })
}

/// Whether the hooks run at the same times, and each pair has the same text or is accepted by its index.
fn all_hooks(old: &[StoredHook], new: &[StoredHook], accept: impl Fn(usize) -> bool) -> bool {
    let is_equal = |(at, (old, new)): (usize, (&StoredHook, &StoredHook))| {
        let runs_alike = old.kind == new.kind
            && old.events == new.events
            && old.weight == new.weight
            && old.delete_policies == new.delete_policies;
        let has_same_text = old.name == new.name && old.manifest == new.manifest;
        runs_alike && (has_same_text || accept(at))
    };
    old.len() == new.len() && old.iter().zip(new).enumerate().all(is_equal)
}

/// Whether `stored` agrees with the two renders wherever they agree with each other.
fn equal_ignoring_random(stored: &str, first: &str, second: &str) -> bool {
    let [stored, first, second] =
        [stored, first, second].map(|text| manifest::split_documents(text).collect::<Vec<_>>());
    let is_equal = |at: usize| {
        if stored[at] == first[at] {
            return true;
        }
        match [stored[at], first[at], second[at]].map(manifest::parse_objects) {
            [Ok(stored), Ok(first), Ok(second)] => values_agree(&stored.into(), &first.into(), &second.into()),
            _ => false,
        }
    };
    stored.len() == first.len() && first.len() == second.len() && (0..stored.len()).all(is_equal)
}

fn values_agree(stored: &Value, first: &Value, second: &Value) -> bool {
    match (stored, first, second) {
        (Value::Object(stored), Value::Object(first), Value::Object(second)) => {
            stored.keys().eq(first.keys())
                && first.keys().eq(second.keys())
                && stored.iter().all(|(key, value)| values_agree(value, &first[key], &second[key]))
        }
        (Value::Array(stored), Value::Array(first), Value::Array(second)) => {
            stored.len() == first.len()
                && first.len() == second.len()
                && (0..stored.len()).all(|at| values_agree(&stored[at], &first[at], &second[at]))
        }
        // Only a scalar can be a generated value.
        _ if [stored, first, second].iter().any(|value| value.is_object() || value.is_array()) => false,
        _ => stored == first || first != second,
    }
}
