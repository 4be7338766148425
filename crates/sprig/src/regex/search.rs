//! Finds successive matches, and pays for the worst case of each before it is looked for.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use go_template::{Budget, Error, utf8};
use regex_automata::Input;
use regex_automata::meta::Cache;
use regex_automata::util::captures::Captures;

use super::compile::{Pattern, compile};

/// How many pairs of a byte and a position make a step. Most positions are idle at any one byte.
const PAIRS_PER_STEP: usize = 16;

pub(super) struct Search<'a> {
    pattern: Arc<Pattern>,
    haystack: Haystack<'a>,
    budget: &'a Budget,
    cache: Cache,
    captures: Captures,
    position: usize,
    last_end: Option<usize>,
}

pub(super) struct Match<'a> {
    pub range: Range<usize>,
    search: &'a Search<'a>,
}

/// Go reads a stray byte as U+FFFD, which `.` matches. So a text with such bytes is searched in a mended copy.
struct Haystack<'a> {
    original: &'a [u8],
    mended: Cow<'a, [u8]>,
    /// Where each replacement ends in the copy.
    replacements: Vec<usize>,
}

impl<'a> Haystack<'a> {
    fn new(original: &'a [u8], budget: &Budget) -> Result<Haystack<'a>, Error> {
        let mut haystack = Haystack { original, mended: original.into(), replacements: Vec::new() };
        if str::from_utf8(original).is_err() {
            budget.reserve(original.len() * (3 + size_of::<usize>()))?;
            budget.spend(original.len())?;
            let mut mended = Vec::new();
            for (character, bytes) in utf8::runes(original) {
                utf8::push(&mut mended, character);
                haystack.replacements.extend((character.len_utf8() != bytes.len()).then_some(mended.len()));
            }
            haystack.mended = mended.into();
        }
        Ok(haystack)
    }

    fn original_range(&self, range: Range<usize>) -> Range<usize> {
        let original = |offset| offset - 2 * self.replacements.partition_point(|&end| end <= offset);
        original(range.start)..original(range.end)
    }
}

impl<'a> Search<'a> {
    pub fn new(pattern: &[u8], text: &'a [u8], budget: &'a Budget) -> Result<Search<'a>, Error> {
        let pattern = compile(pattern, budget)?;
        // Each state of the automaton may keep the offsets of all groups.
        budget.reserve(pattern.regex.memory_usage() * (1 + pattern.group_names.len()))?;
        budget.spend(pattern.regex.memory_usage() * (1 + pattern.group_names.len()) / 512)?;
        let (cache, captures) = (pattern.regex.create_cache(), pattern.regex.create_captures());
        let haystack = Haystack::new(text, budget)?;
        let search = Search { pattern, haystack, budget, cache, captures, position: 0, last_end: None };
        search.pay_for(search.haystack.mended.len())?;
        Ok(search)
    }

    fn pay_for(&self, bytes: usize) -> Result<(), Error> {
        let width = (4 + self.pattern.shape.positions) * (1 + self.pattern.group_names.len() / 8);
        self.budget.spend((1 + bytes).saturating_mul(width) / PAIRS_PER_STEP)
    }

    /// How far beyond its match the last search may have read, all of which the next reads again.
    /// For `.*b|a` in a long run of `a`s, that is the whole rest each time.
    fn overrun(&self) -> usize {
        let shape = &self.pattern.shape;
        let mut allowance = shape.positions;
        let reachable = self.haystack.mended[self.position..].iter().take_while(|&&byte| {
            allowance -= usize::from(!shape.looping[usize::from(byte)]);
            allowance > 0
        });
        reachable.count()
    }

    pub fn next(&mut self) -> Result<Option<Match<'_>>, Error> {
        while self.position <= self.haystack.mended.len() {
            let text = &self.haystack.mended;
            if self.last_end.is_some() {
                self.pay_for(self.overrun())?;
                // The backtracker first clears a table with a bit for each pair, of at most 256 KiB.
                self.budget
                    .spend(4 + ((text.len() - self.position) * self.pattern.shape.positions / 8_192).min(256))?;
            }
            let input = Input::new(text).range(self.position..);
            self.pattern.regex.search_captures_with(&mut self.cache, &input, &mut self.captures);
            let Some(found) = self.captures.get_match() else { break };
            let skip =
                if found.is_empty() { utf8::decode(&text[found.end()..]).map_or(1, |(_, width)| width) } else { 0 };
            self.position = found.end() + skip;
            // An empty match right after another match doesn't count.
            if self.last_end.replace(found.end()) != Some(found.end()) {
                return Ok(Some(Match { range: self.haystack.original_range(found.range()), search: self }));
            }
        }
        Ok(None)
    }

    pub fn ranges(mut self) -> impl Iterator<Item = Result<Range<usize>, Error>> {
        std::iter::from_fn(move || self.next().map(|found| found.map(|found| found.range)).transpose())
    }
}

impl Match<'_> {
    /// The text of the group with this number or name. It is empty if there is no such group, or it took no part.
    pub fn group(&self, name: &str) -> &[u8] {
        let Search { pattern, haystack, captures, .. } = self.search;
        let span = match name.parse::<u16>() {
            Ok(number) if name == "0" || !name.starts_with('0') => captures.get_group(number.into()),
            _ => (1..)
                .zip(&pattern.group_names)
                .filter(|(_, known)| known.as_deref() == Some(name))
                .find_map(|(number, _)| captures.get_group(number)),
        };
        span.map_or(&[], |span| &haystack.original[haystack.original_range(span.range())])
    }
}
