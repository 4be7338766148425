//! Generated values: what a chart's random functions and `now` return. These functions are pure.
//!
//! A record keeps what its render drew, and a later render is given the same results unless it is a real upgrade.
//! `recover` finds the values in the live objects when no record has them.

mod recover;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

use helm_chart::RandomCall;

pub use recover::{Counterparts, changed_secret_keys, recover};

use crate::digest::Digest;
use crate::storage::Draw;

/// A render's draws are kept up to this many bytes. A record must fit in a Secret, and a template can draw in a loop.
const MAX_DRAWN_BYTES: usize = 256 << 10;
/// What a draw takes in a record, besides its value.
const DRAW_OVERHEAD: usize = 128;

/// What one render drew, in order.
#[derive(Clone, Debug, Default)]
pub struct Drawn {
    calls: Vec<Call>,
    /// Whether later calls were left out for their size.
    is_truncated: bool,
    /// What the render was offered and did not ask for.
    unused: Vec<Draw>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub draw: Draw,
    /// Whether the value is new, rather than one from an earlier render.
    pub is_fresh: bool,
}

impl Call {
    /// Whether the call has so few possible results that two renders may agree by chance.
    pub fn has_few_results(&self) -> bool {
        self.draw.function == "randInt" || self.draw.function == "shuffle" || self.draw.value.len() < 8
    }

    /// Whether a text that holds the result can be taken to have it from this call.
    pub fn is_recognisable(&self) -> bool {
        self.draw.value.len() >= 4
    }

    /// Whether the result must change when the user changes what it is made from, as a certificate does with its names.
    pub fn follows_its_arguments(&self) -> bool {
        ["genCert", "bcrypt", "encryptAES", "shuffle"].contains(&self.draw.function.as_str())
    }
}

impl Drawn {
    pub fn has_fresh(&self) -> bool {
        self.is_truncated || self.calls.iter().any(|call| call.is_fresh)
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The draws for a record. The unused ones stay, because a chart may skip a call while `lookup` finds its Secret.
    pub fn to_store(&self) -> Vec<Draw> {
        if self.is_truncated {
            return Vec::new();
        }
        let used = self.calls.iter().map(|call| &call.draw);
        let mut size = 0;
        let fits = |draw: &&Draw| {
            size += draw.value.len() + DRAW_OVERHEAD;
            size <= MAX_DRAWN_BYTES
        };
        used.chain(self.unused.iter().filter(|draw| !draw.value.is_empty())).take_while(fits).cloned().collect()
    }

    /// The draws for another render, in which each call gets what `value` gives it, or else draws anew.
    pub fn to_replay(&self, mut value: impl FnMut(&Call) -> Option<String>) -> Vec<Draw> {
        // No function returns an empty text, so that only keeps the later calls of the same site in their places.
        self.calls.iter().map(|call| Draw { value: value(call).unwrap_or_default(), ..call.draw.clone() }).collect()
    }

    /// The draws for another render, in which only the calls that `repeats` picks get their values again.
    pub fn repeating(&self, repeats: impl Fn(&Call) -> bool) -> Vec<Draw> {
        self.to_replay(|call| repeats(call).then(|| call.draw.value.clone()))
    }

    /// Gives each fresh call an unused draw of the same function and arguments, since an edit of the chart may have moved
    /// or reworded its line. `None` if there is no such pair.
    pub fn rematch(&self) -> Option<Vec<Draw>> {
        let mut unused: Vec<Option<&Draw>> =
            self.unused.iter().filter(|draw| !draw.value.is_empty()).map(Some).collect();
        let mut by_function = HashMap::<_, VecDeque<usize>>::new();
        for (at, draw) in unused.iter().flatten().enumerate() {
            by_function.entry((draw.function.clone(), draw.arguments)).or_default().push_back(at);
        }
        let mut replay = self.to_replay(|Call { draw, is_fresh }| {
            if !is_fresh {
                return Some(draw.value.clone());
            }
            let at = by_function.get_mut(&(draw.function.clone(), draw.arguments))?.pop_front()?;
            Some(unused[at].take()?.value.clone())
        });
        let has_matched = unused.contains(&None);
        replay.extend(unused.into_iter().flatten().cloned());
        has_matched.then_some(replay)
    }
}

/// Answers the random calls of one render from the draws of an earlier one, and notes what each call returns.
pub struct Replay {
    offered: Vec<Option<Draw>>,
    /// The positions in `offered` of the draws for each site and arguments, in order.
    by_call: HashMap<(Digest, Digest), VecDeque<usize>>,
    /// What the running call was offered.
    recalled: Option<String>,
    drawn: Drawn,
    size: usize,
}

impl Replay {
    pub fn new(earlier: &[Draw]) -> Self {
        let mut by_call = HashMap::<_, VecDeque<usize>>::new();
        for (at, draw) in earlier.iter().enumerate() {
            by_call.entry((draw.site, draw.arguments)).or_default().push_back(at);
        }
        let offered = earlier.iter().cloned().map(Some).collect();
        Self { offered, by_call, recalled: None, drawn: Drawn::default(), size: 0 }
    }

    pub fn recall(&mut self, call: &RandomCall) -> Option<String> {
        let at = self.by_call.get_mut(&key(call)).and_then(VecDeque::pop_front);
        let draw = at.and_then(|at| self.offered[at].take());
        self.recalled = draw.map(|draw| draw.value).filter(|value| !value.is_empty());
        self.recalled.clone()
    }

    pub fn remember(&mut self, call: &RandomCall, value: &str) {
        let is_fresh = self.recalled.take().as_deref() != Some(value);
        self.size = self.size.saturating_add(value.len() + DRAW_OVERHEAD);
        if self.size > MAX_DRAWN_BYTES {
            self.drawn.is_truncated = true;
        } else if !value.is_empty() {
            let (site, arguments) = key(call);
            let draw = Draw { function: call.function.into(), arguments, site, value: value.into() };
            self.drawn.calls.push(Call { draw, is_fresh });
        }
    }

    pub fn finish(self) -> Drawn {
        Drawn { unused: self.offered.into_iter().flatten().collect(), ..self.drawn }
    }
}

/// The digests of the call's site and of its arguments. Records store both.
fn key(call: &RandomCall) -> (Digest, Digest) {
    (Digest::of([call.function.as_bytes(), call.site]), Digest::of([call.arguments]))
}
