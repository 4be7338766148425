//! Compiles patterns, remembers small ones, and works out what a search may cost.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use go_template::{Budget, Error};
use regex_automata::meta::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::syntax;

/// The most memory that one compiled pattern may take.
const MAX_SIZE: usize = 2 << 20;

/// Together these keep the cache within 8 MiB. Real patterns take about a kilobyte each.
const MAX_CACHED: usize = 256;
const MAX_CACHED_SIZE: usize = 32 << 10;

static CACHE: LazyLock<Mutex<HashMap<Vec<u8>, Arc<Pattern>>>> = LazyLock::new(Mutex::default);

pub(super) struct Pattern {
    pub regex: Regex,
    pub group_names: Vec<Option<String>>,
    pub shape: Shape,
    /// What compiling cost. A hit in the cache costs the same, so that no render affects another's budget.
    steps: usize,
}

/// What bounds the work of a search.
pub(super) struct Shape {
    /// The number of places in the pattern, with counted repetitions written out. A search may be at all at once.
    pub positions: usize,
    /// The bytes that a `*` or a `+` can take. A match has at most `positions` characters that are not among them.
    pub looping: [bool; 256],
}

pub(super) fn compile(text: &[u8], budget: &Budget) -> Result<Arc<Pattern>, Error> {
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(pattern) = cache().get(text) {
        return budget.spend(pattern.steps).map(|()| Arc::clone(pattern));
    }
    let spent_before = budget.steps_spent();
    let parsed = syntax::parse(text, budget)?;
    // The automata that search long texts fastest are slow to build, and charts search short texts.
    let config = Regex::config().nfa_size_limit(Some(MAX_SIZE)).hybrid(false).dfa(false).onepass(false);
    let regex = Regex::builder().configure(config).build_from_hir(&parsed.hir);
    let regex =
        regex.map_err(|_| Error::limit(format!("a regular expression needs more than {} MiB", MAX_SIZE >> 20)))?;
    let size = regex.memory_usage() + 2 * text.len();
    budget.spend(size / 4)?;
    let mut looping = [false; 256];
    let shape = Shape { positions: survey(&parsed.hir, false, &mut looping), looping };
    let steps = (budget.steps_spent() - spent_before) as usize;
    let pattern = Arc::new(Pattern { regex, group_names: parsed.group_names, shape, steps });
    if size <= MAX_CACHED_SIZE {
        let mut cache = cache();
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(text.to_vec(), Arc::clone(&pattern));
    }
    Ok(pattern)
}

/// Counts positions, and marks the bytes that loops can take.
fn survey(hir: &Hir, in_loop: bool, looping: &mut [bool; 256]) -> usize {
    let mut mark = |low: u32, high: u32| {
        if in_loop {
            looping[low.min(0x80) as usize..=if high < 0x80 { high as usize } else { 0xff }].fill(true);
        }
    };
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => {
            literal.0.iter().for_each(|&byte| mark(byte.into(), byte.into()));
            literal.0.len()
        }
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().for_each(|range| mark(range.start().into(), range.end().into()));
            1
        }
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().for_each(|range| mark(range.start().into(), range.end().into()));
            1
        }
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1) as usize;
            copies * (1 + survey(&repetition.sub, in_loop || repetition.max.is_none(), looping))
        }
        HirKind::Capture(capture) => 1 + survey(&capture.sub, in_loop, looping),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(|part| survey(part, in_loop, looping)).sum()
        }
    }
}
