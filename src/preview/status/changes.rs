//! The diff between the manifests and hooks of two revisions, with the values of Secrets masked.

use std::collections::BTreeMap;
use std::time::Duration;

use helm_chart::yaml;
use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::revisions::StoredRevision;
use super::{Masks, Release};
use crate::cluster::ApiResource;
use crate::manifest::Document;
use crate::preview::unified;

const CONTEXT_LINES: usize = 3;
/// After this, the diff of one object is still right, but may no longer be the shortest.
const PATIENCE: Duration = Duration::from_millis(500);
/// Fields that name an object, and so are shown even if its other values are not.
const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];

pub struct Changes {
    pub objects: Vec<ObjectChange>,
    /// Whether a revision's values are hidden, because it looked up a Secret that has changed since.
    pub hides_values: bool,
}

#[derive(Serialize)]
pub struct ObjectChange {
    pub kind: String,
    /// Empty unless the manifest gives one.
    pub namespace: String,
    pub name: String,
    pub effect: Effect,
    /// Empty if only masked values differ.
    pub hunks: Vec<Vec<Line>>,
}

#[derive(Clone, Copy, Serialize)]
pub enum Effect {
    Added,
    Removed,
    Changed,
    Unchanged,
}

#[derive(Serialize)]
pub struct Line {
    pub effect: Effect,
    /// The line's number on each side that has it.
    pub before: Option<usize>,
    pub after: Option<usize>,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the release has no revision {0}; its history keeps only the last ones")]
    NoRevision(u32),
    #[error("the record of revision {0} cannot be decoded")]
    Corrupt(u32),
    #[error("a diff needs the release's records, and every Secret that it must mask: {0}")]
    Unreadable(String),
}

/// This needs a render's stack.
pub fn between(release: &Release, from: u32, to: u32) -> Result<Changes, Error> {
    let Release { masks, revisions, .. } = release;
    if let Some(why) = masks.incomplete() {
        return Err(Error::Unreadable(why.into()));
    }
    let mut pairs: BTreeMap<_, [Option<&Document>; 2]> = BTreeMap::new();
    for (side, revision) in [from, to].into_iter().enumerate() {
        let stored: &StoredRevision = revisions.get(revision).ok_or(Error::NoRevision(revision))?;
        stored.record.as_ref().ok_or(Error::Corrupt(revision))?;
        for document in stored.documents() {
            let id =
                (&document.kind, &document.name, &document.namespace, ApiResource::group_of(&document.api_version));
            pairs.entry(id).or_default()[side] = Some(document);
        }
    }
    let is_opaque = [from, to].map(|revision| masks.opaque_revisions.contains(&revision));
    let objects = pairs.into_values().filter_map(|pair| object_change(pair, is_opaque, masks)).collect();
    Ok(Changes { objects, hides_values: is_opaque.contains(&true) })
}

fn object_change(pair: [Option<&Document>; 2], is_opaque: [bool; 2], masks: &Masks) -> Option<ObjectChange> {
    let document = pair[0].or(pair[1])?;
    let mut sides = pair.map(|document| document.map(Document::normalized));
    let effect = match &sides {
        [before, after] if before == after => return None,
        [None, _] => Effect::Added,
        [_, None] => Effect::Removed,
        _ => Effect::Changed,
    };
    if document.is_secret() {
        unified::mask_secret(&mut sides);
    }
    let plain = sides.clone().map(Option::unwrap_or_default);
    for (side, label) in ["before", "after"].into_iter().enumerate() {
        if let Some(tree) = sides[side].as_mut().filter(|_| is_opaque[side]) {
            let other = Counterpart { tree: &plain[1 - side], is_opaque: is_opaque[1 - side] };
            hide_values(tree, other, "", label);
        }
    }
    let [before, after] =
        sides.map(|side| side.map(|tree| yaml::to_string(&masks.redactor.tree(tree))).unwrap_or_default());
    let Document { kind, namespace, name, .. } = document.clone();
    Some(ObjectChange { kind, namespace, name, effect, hunks: hunks(&before, &after) })
}

/// The same place in the other revision.
#[derive(Clone, Copy)]
struct Counterpart<'a> {
    tree: &'a Value,
    is_opaque: bool,
}

/// Hides each value that the other revision does not show too, and leaves a sign of whether it changes.
fn hide_values(tree: &mut Value, other: Counterpart, path: &str, label: &str) {
    match tree {
        Value::Object(fields) => {
            for (key, value) in fields {
                hide_values(value, Counterpart { tree: &other.tree[key], ..other }, &format!("{path}/{key}"), label);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                hide_values(item, Counterpart { tree: &other.tree[index], ..other }, &format!("{path}/{index}"), label);
            }
        }
        Value::Null | Value::Bool(_) => {}
        _ if IDENTITY.contains(&path) => {}
        _ if tree != other.tree => *tree = format!("*** ({label})").into(),
        _ if other.is_opaque => *tree = "***".into(),
        _ => {}
    }
}

fn hunks(before: &str, after: &str) -> Vec<Vec<Line>> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
    let line = |change: similar::Change<&str>| Line {
        effect: match change.tag() {
            ChangeTag::Insert => Effect::Added,
            ChangeTag::Delete => Effect::Removed,
            ChangeTag::Equal => Effect::Unchanged,
        },
        before: change.old_index().map(|index| index + 1),
        after: change.new_index().map(|index| index + 1),
        text: change.value().trim_end_matches('\n').into(),
    };
    let groups = diff.grouped_ops(CONTEXT_LINES);
    groups.iter().map(|group| group.iter().flat_map(|op| diff.iter_changes(op)).map(line).collect()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_opaque_revision_shows_only_the_values_that_the_other_one_shows() {
        let tree = json!({"kind": "ConfigMap", "same": "a", "list": ["b", 1234], "on": true});
        let other = json!({"kind": "ConfigMap", "same": "a", "list": ["c"]});
        for (is_opaque, same) in [(false, "a"), (true, "***")] {
            let mut shown = tree.clone();
            hide_values(&mut shown, Counterpart { tree: &other, is_opaque }, "", "before");
            let hidden = ["*** (before)"; 2];
            assert_eq!(shown, json!({"kind": "ConfigMap", "same": same, "list": hidden, "on": true}));
        }
    }
}
