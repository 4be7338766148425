//! Format 2 of the state annotation, for a release whose state would not fit as plain JSON. It holds the same data.
//!
//! Ids and fingerprints are hashes, which do not compress, so they are stored as bytes. All else is compressed JSON.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::{MAX_ANNOTATION, MAX_FAILURE_MESSAGE, RevisionState};
use crate::cluster::ObjectId;
use crate::storage::baseline::Columns;
use crate::{compress, json};

pub const FORMAT: u32 = 2;
/// The limit on `Rest` as JSON. Records are cached, so a forged one must not unpack to much more than a real one.
const MAX_REST: usize = 1 << 20;

/// What the run of one hook adds to `Rest` as JSON, and to the annotation.
const HOOK_RUN_JSON: usize = 160;
const HOOK_RUN_COMPRESSED: usize = 40;
/// Room for three messages, those of a hook, an upgrade and a rollback, and for the fields around them.
const FAILURE: usize = 3 * MAX_FAILURE_MESSAGE + 1024;
/// JSON takes up to this many bytes to escape one.
const LONGEST_ESCAPE: usize = 6;

#[derive(Debug, thiserror::Error)]
#[error(
    "the operator's state for this release would not fit in the annotations of its record, which hold at most 256 KiB. \
     Split the release, or give it fewer objects, namespaces, hooks or lookups"
)]
pub struct StateTooLarge;

#[derive(Serialize, Deserialize)]
struct Compact {
    format: u32,
    /// The ids of the baseline's objects in order, and then any others that are in one of the `id_sets`.
    ids: String,
    /// One for each object of the baseline.
    fingerprints: String,
    /// `Rest`, compressed.
    rest: String,
}

#[derive(Serialize, Deserialize)]
struct Rest {
    /// The state without the baseline's objects, and with empty `id_sets`.
    state: RevisionState,
    /// These three describe the baseline's groups.
    kinds: Vec<String>,
    namespaces: Vec<String>,
    sizes: Vec<usize>,
    /// A hex digit for each id, whose bits say which of the `id_sets` have it.
    sets: String,
}

pub fn encode(state: RevisionState) -> String {
    let (compact, rest) = split(state);
    json::string(&Compact { rest: compress::to_text(&json::bytes(&rest)), ..compact })
}

/// `None` if the annotation is corrupt, or of another format.
pub fn decode(annotation: &str) -> Option<RevisionState> {
    let compact = serde_json::from_str::<Compact>(annotation).ok().filter(|compact| compact.format == FORMAT)?;
    let Rest { mut state, kinds, namespaces, sizes, sets } = compress::from_text(&compact.rest, MAX_REST)?;
    let ids: Vec<ObjectId> = from_base64(&compact.ids)?.into_iter().map(ObjectId).collect();
    let digits: Vec<u32> = sets.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    if digits.len() != ids.len() {
        return None;
    }
    for (bit, set) in id_sets(&mut state).into_iter().enumerate() {
        if let Some(set) = set {
            *set = ids.iter().zip(&digits).filter(|(_, digit)| *digit >> bit & 1 == 1).map(|(id, _)| *id).collect();
        }
    }
    let fingerprints = from_base64(&compact.fingerprints)?;
    state.baseline.restore_columns(Columns { kinds, namespaces, sizes, ids, fingerprints })?;
    Some(state)
}

/// Fails unless the state fits whatever becomes of its operation, which runs up to `hook_runs` hooks. Its baseline must
/// list every object already.
pub fn check_state_fits(state: RevisionState, hook_runs: usize) -> Result<(), StateTooLarge> {
    let (compact, rest) = split(state);
    // At worst the digits of `sets` compress to a little over four bits each, and base64 adds a third.
    let growth = rest.sets.len() * 3 / 4 + hook_runs * HOOK_RUN_COMPRESSED + FAILURE * 4 / 3;
    let room = MAX_ANNOTATION.saturating_sub(compact.ids.len() + compact.fingerprints.len() + growth);
    let rest = json::bytes(&rest);
    let can_be_read = rest.len() + hook_runs * HOOK_RUN_JSON + FAILURE * LONGEST_ESCAPE <= MAX_REST;
    // Most releases are so far from the limit that they need not be compressed to tell.
    if can_be_read && (2 * rest.len() <= room || compress::to_text(&rest).len() <= room) {
        return Ok(());
    }
    Err(StateTooLarge)
}

/// The result's `rest` is left empty.
fn split(mut state: RevisionState) -> (Compact, Rest) {
    let Columns { kinds, namespaces, sizes, mut ids, fingerprints } = state.baseline.take_columns();
    let id_sets = id_sets(&mut state).map(|set| set.map(std::mem::take).unwrap_or_default());
    let mut listed: HashSet<ObjectId> = ids.iter().copied().collect();
    ids.extend(id_sets.iter().flatten().filter(|id| listed.insert(**id)));
    let digit = |id: &ObjectId| {
        let bits: u32 = id_sets.iter().enumerate().map(|(bit, set)| u32::from(set.contains(id)) << bit).sum();
        format!("{bits:x}")
    };
    let sets = ids.iter().map(digit).collect();
    let compact = Compact {
        format: FORMAT,
        ids: to_base64(ids.iter().map(|id| id.0)),
        fingerprints: to_base64(fingerprints.into_iter()),
        rest: String::new(),
    };
    (compact, Rest { state, kinds, namespaces, sizes, sets })
}

/// The sets that can have an entry for every object. Their order is part of the format.
fn id_sets(state: &mut RevisionState) -> [Option<&mut BTreeSet<ObjectId>>; 4] {
    [
        Some(&mut state.baseline.pruned),
        Some(&mut state.baseline.unfinished),
        state.progress.as_mut().map(|progress| &mut progress.preexisting),
        state.failure.as_mut().map(|failure| &mut failure.preexisting),
    ]
}

fn to_base64(numbers: impl Iterator<Item = u64>) -> String {
    BASE64_STANDARD.encode(numbers.flat_map(u64::to_be_bytes).collect::<Vec<u8>>())
}

fn from_base64(text: &str) -> Option<Vec<u64>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let (numbers, remainder) = bytes.as_chunks();
    remainder.is_empty().then(|| numbers.iter().copied().map(u64::from_be_bytes).collect())
}
