//! Remembers what large documents turned out to be.
//!
//! Many charts keep their CRDs among the templates. Those come out the same for every release, and checking that they
//! are YAML would take most of each render.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

const MIN_LEN: usize = 8 << 10;
const MAX_ENTRIES: usize = 1024;
const MAX_KIND_LEN: usize = 64;

/// What there is to know of a sound document that is not a hook.
#[derive(Clone)]
pub(super) struct Summary {
    pub(super) kind: String,
    pub(super) weight: usize,
}

/// Documents go by a hash with a secret key, so that nobody can make one pass for another.
#[derive(Default)]
pub(crate) struct Memo {
    hasher: RandomState,
    summaries: Mutex<HashMap<u64, Summary>>,
}

impl Memo {
    /// A document has a key if it is worth remembering.
    pub(super) fn key(&self, text: &str) -> Option<u64> {
        (text.len() >= MIN_LEN).then(|| self.hasher.hash_one(text))
    }

    pub(super) fn get(&self, key: u64) -> Option<Summary> {
        self.summaries().get(&key).cloned()
    }

    pub(super) fn insert(&self, key: u64, summary: &Summary) {
        let mut summaries = self.summaries();
        if summaries.len() == MAX_ENTRIES {
            summaries.clear();
        }
        if summary.kind.len() <= MAX_KIND_LEN {
            summaries.insert(key, summary.clone());
        }
    }

    fn summaries(&self) -> MutexGuard<'_, HashMap<u64, Summary>> {
        self.summaries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
