//! Decides whether a stored revision is what the chart renders now. These functions only compute.
//!
//! A record that has its draws is rendered with them, and one render decides. For any other, they are taken from its
//! manifest. Where that fails, a field counts as generated if it differs between renders that drew different values.
//! `replay` makes the renders.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::generated::Counterparts;
use crate::json::{self, Raw};
use crate::manifest::{self, Document};
use crate::memory::{Reserved, Share, Shortage};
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
    pub fn of(stored: &Content, renders: &[Content], memory: &Share) -> Result<Self, Shortage> {
        let manifests: Vec<&str> = renders.iter().map(|render| render.manifest.as_str()).collect();
        let with_like_hooks: Vec<_> = renders.iter().filter(|render| run_alike(&stored.hooks, &render.hooks)).collect();
        let mut hooks = !with_like_hooks.is_empty();
        for (at, hook) in stored.hooks.iter().enumerate() {
            let texts: Vec<&str> = with_like_hooks.iter().map(|render| render.hooks[at].manifest.as_str()).collect();
            hooks = hooks && texts_agree(&hook.manifest, &texts, memory)?;
        }
        Ok(Self { manifest: texts_agree(&stored.manifest, &manifests, memory)?, hooks })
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

/// Whether an upgrade to `rendered` would apply the very documents that the latest revision did. They may have the order
/// and the spacing of another version of Helm. That can change a block scalar, so `Likeness` has the last word.
pub fn repeats_documents(latest: &Record, status: &Status, rendered: &Content) -> bool {
    fn documents(text: &str) -> Vec<&str> {
        let mut documents: Vec<_> = manifest::split_documents(text).map(str::trim_end).collect();
        documents.sort_unstable();
        documents
    }
    let stored = latest.content();
    latest.info.status == ReleaseStatus::Deployed
        && documents(&stored.manifest) == documents(&rendered.manifest)
        && stored.hooks.len() == rendered.hooks.len()
        && stored
            .hooks
            .iter()
            .zip(&rendered.hooks)
            .all(|(one, other)| one.manifest.trim_end() == other.manifest.trim_end())
        && status.is_verified(latest)
}

pub fn is_identical(one: &Content, other: &Content) -> bool {
    one.manifest == other.manifest
        && run_alike(&one.hooks, &other.hooks)
        && one.hooks.iter().zip(&other.hooks).all(|(one, other)| one.manifest == other.manifest)
}

/// Pairs each of the `rendered` documents with that of the same name in `stored`, unless the two are equal.
pub fn counterparts<'d>(
    rendered: impl Iterator<Item = &'d Document>,
    stored: &[Document],
    memory: &Share,
) -> Result<Reserved<Vec<Counterparts>>, Shortage> {
    fn name(document: &Document) -> [&str; 3] {
        [&document.kind, &document.namespace, &document.name]
    }
    let mut by_name: HashMap<_, Vec<&Document>> = HashMap::new();
    for document in stored {
        by_name.entry(name(document)).or_default().push(document);
    }
    let mut trees = memory.reserve_nothing();
    let mut pairs = Vec::new();
    for new in rendered {
        // A hook may have the name of an object.
        let namesakes = by_name.get(&name(new)).map_or(&[][..], Vec::as_slice);
        if let Some(old) = namesakes.first().filter(|_| !namesakes.iter().any(|old| old.has_same_text(new))) {
            trees.grow_by(new.tree_size() + old.tree_size())?;
            pairs.push(Counterparts { rendered: new.normalized(), existing: old.normalized() });
        }
    }
    Ok(trees.covering(pairs))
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
fn texts_agree(stored: &str, renders: &[&str], memory: &Share) -> Result<bool, Shortage> {
    if renders.contains(&stored) {
        return Ok(true);
    }
    // Parsing is slow and takes much memory, so the documents that every text has are left out.
    let mut common: HashSet<&str> = manifest::split_documents(stored).map(significant).collect();
    for render in renders {
        common = manifest::split_documents(render).map(significant).filter(|text| common.contains(text)).collect();
    }
    let Some(stored) = objects_except(stored, &common, memory)? else { return Ok(false) };
    let mut comparable = Vec::new();
    for render in renders {
        comparable.extend(objects_except(render, &common, memory)?.filter(|objects| objects.len() == stored.len()));
    }
    for (at, object) in stored.iter().enumerate() {
        let renders: Vec<&str> = comparable.iter().map(|objects| objects[at].as_str()).collect();
        if !objects_agree(object, &renders, memory)? {
            return Ok(false);
        }
    }
    Ok(!comparable.is_empty())
}

/// A document without its last line breaks, unless it may have a block scalar that keeps them, such as `|+`.
fn significant(document: &str) -> &str {
    let keeps_breaks = |(at, _)| document[..at].trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(['|', '>']);
    if document.match_indices('+').any(keeps_breaks) { document } else { document.trim_end_matches('\n') }
}

/// The JSON of each object in `text`, ordered by kind. `None` if the text is not YAML.
fn objects_except(
    text: &str,
    skipped: &HashSet<&str>,
    memory: &Share,
) -> Result<Option<Reserved<Vec<String>>>, Shortage> {
    let mut held = memory.reserve_nothing();
    let mut all = Vec::new();
    for document in manifest::split_documents(text).filter(|document| !skipped.contains(significant(document))) {
        let Ok(objects) = manifest::objects_within(document, memory)? else { return Ok(None) };
        held.grow_by(objects.iter().map(|object| object.len() + 2 * size_of::<String>()).sum())?;
        all.extend(objects);
    }
    all.sort_by_cached_key(|object| Raw(object).at(&["kind"]).text().into_owned());
    Ok(Some(held.covering(all)))
}

fn objects_agree(stored: &str, renders: &[&str], memory: &Share) -> Result<bool, Shortage> {
    // It takes two renders to show that a field is generated.
    if renders.contains(&stored) || renders.len() < 2 {
        return Ok(renders.contains(&stored));
    }
    let _trees = memory.reserve(renders.iter().chain([&stored]).map(json::tree_size).sum())?;
    let tree = |json: &&str| Raw(json).parse::<Value>().unwrap_or_default();
    let renders: Vec<Value> = renders.iter().map(tree).collect();
    Ok(values_agree(&tree(&stored), renders.iter().collect()))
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
