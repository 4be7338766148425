//! Decides whether a stored revision is what the chart renders now. These functions are pure.
//!
//! A record that has its draws is rendered with them, and one render decides. For any other, they are taken from its
//! manifest. Where that fails, a field counts as generated if it differs between renders that drew different values.
//! `replay` makes the renders.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use serde_json::Value;

use super::generated::Counterparts;
use crate::json;
use crate::manifest::{self, Document};
use crate::resource::Status;
use crate::storage::{Content, Record, ReleaseStatus, StoredHook};

/// Which parts of a stored revision the renders reproduce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Likeness {
    manifest: bool,
    hooks: bool,
}

/// Which hooks the record of a kept revision gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hooks {
    Stored,
    Rendered,
}

impl Likeness {
    /// Compares objects and not bytes, because Helm 4 spaces and orders its documents differently.
    pub fn of(stored: &Content, renders: &[&Content]) -> Self {
        let manifests: Vec<&str> = renders.iter().map(|render| render.manifest.as_str()).collect();
        let with_like_hooks: Vec<_> = renders.iter().filter(|render| run_alike(&stored.hooks, &render.hooks)).collect();
        let hook_agrees = |(at, hook): (usize, &StoredHook)| {
            let texts: Vec<&str> = with_like_hooks.iter().map(|render| render.hooks[at].manifest.as_str()).collect();
            texts_agree(&hook.manifest, &texts)
        };
        Self {
            manifest: texts_agree(&stored.manifest, &manifests),
            hooks: !with_like_hooks.is_empty() && stored.hooks.iter().enumerate().all(hook_agrees),
        }
    }

    pub fn is_complete(self) -> bool {
        self.manifest && self.hooks
    }

    /// The hooks that the revision is kept with. `None` if it needs an upgrade.
    pub fn keep(self, is_verified: bool) -> Option<Hooks> {
        match self {
            Self { manifest: true, hooks: true } => Some(Hooks::Stored),
            // The Go operator leaves the hooks of a record out of date. An adoption must not run any, so it replaces them.
            Self { manifest: true, hooks: false } if !is_verified => Some(Hooks::Rendered),
            Self { .. } => None,
        }
    }
}

/// Whether an upgrade to `rendered` would apply exactly what the latest revision did, so that it needs no new one.
pub fn is_no_op_upgrade(latest: &Record, status: &Status, rendered: &Content) -> bool {
    latest.info.status == ReleaseStatus::Deployed
        && status.is_verified(latest)
        && is_identical(latest.content(), rendered)
}

pub fn is_identical(one: &Content, other: &Content) -> bool {
    one.manifest == other.manifest
        && run_alike(&one.hooks, &other.hooks)
        && one.hooks.iter().zip(&other.hooks).all(|(one, other)| one.manifest == other.manifest)
}

/// Pairs each object and hook of `rendered` with that of the same name in `stored`, unless the two are equal.
pub fn counterparts(rendered: &Content, stored: &Content) -> Vec<Counterparts> {
    fn texts(content: &Content) -> impl Iterator<Item = &str> {
        let hooks = content.hooks.iter().map(|hook| hook.manifest.as_str());
        manifest::split_documents(&content.manifest).chain(hooks).map(str::trim_end)
    }
    let only_in = |one, other| -> Vec<Document> {
        let others: HashSet<&str> = texts(other).collect();
        texts(one).filter(|text| !others.contains(text)).flat_map(manifest::parse_lossy).collect()
    };
    let stored_documents = only_in(stored, rendered);
    let pair = |new: &Document| {
        let has_same_name =
            |old: &&Document| (&old.kind, &old.namespace, &old.name) == (&new.kind, &new.namespace, &new.name);
        let old = stored_documents.iter().find(has_same_name)?;
        Some(Counterparts { rendered: new.normalized(), existing: old.normalized() })
    };
    only_in(rendered, stored).iter().filter_map(pair).collect()
}

fn run_alike(one: &[StoredHook], other: &[StoredHook]) -> bool {
    let is_alike = |(one, other): (&StoredHook, &StoredHook)| {
        one.kind == other.kind
            && one.events == other.events
            && one.weight == other.weight
            && one.delete_policies == other.delete_policies
    };
    one.len() == other.len() && one.iter().zip(other).all(is_alike)
}

/// Whether the objects in `stored` agree with those of the renders wherever the renders agree with each other.
fn texts_agree(stored: &str, renders: &[&str]) -> bool {
    if renders.contains(&stored) {
        return true;
    }
    // Parsing is slow and takes much memory, so the documents that every text has are left out.
    let mut common: HashSet<&str> = manifest::split_documents(stored).map(str::trim_end).collect();
    for render in renders {
        common = manifest::split_documents(render).map(str::trim_end).filter(|text| common.contains(text)).collect();
    }
    let objects = |text: &str| {
        let mut objects = Vec::new();
        for document in manifest::split_documents(text).filter(|document| !common.contains(document.trim_end())) {
            objects.extend(manifest::parse_objects(document).ok()?);
        }
        objects.sort_by(|a, b| json::text(&a["kind"]).cmp(json::text(&b["kind"])));
        Some(Value::Array(objects))
    };
    let renders: Vec<Value> = renders.iter().filter_map(|render| objects(render)).collect();
    objects(stored).is_some_and(|stored| values_agree(&stored, renders.iter().collect()))
}

fn values_agree(stored: &Value, mut renders: Vec<&Value>) -> bool {
    if renders.contains(&stored) {
        return true;
    }
    // Chance may also decide whether a field is there. Only the renders of the same shape can explain its values.
    renders.retain(|render| match (stored, render) {
        (Value::Object(stored), Value::Object(render)) => stored.keys().eq(render.keys()),
        (Value::Array(stored), Value::Array(render)) => stored.len() == render.len(),
        _ => [stored, render].iter().all(|value| !value.is_object() && !value.is_array()),
    });
    match stored {
        _ if renders.is_empty() => false,
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| values_agree(value, renders.iter().map(|render| &render[key]).collect()))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(at, item)| values_agree(item, renders.iter().map(|render| &render[at]).collect())),
        _ => renders.iter().any(|render| *render != renders[0]),
    }
}
