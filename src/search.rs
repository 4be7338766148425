//! Searches a text for many patterns at once, without one pass over the text for each.
//!
//! An Aho-Corasick automaton takes tens of bytes for each byte of its patterns, and the patterns here are whole Secrets.
//! So they are only sorted, and each position of the text is looked up among them.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// A longer pattern gets a pass of its own, because a repetitive text could match most of it at every position. Few
/// patterns of this length fit in a release.
const MAX_SORTED_LENGTH: usize = 1024;

#[derive(Clone)]
pub struct Finder {
    sorted: Vec<Pattern>,
    /// Shortest first.
    long: Vec<Arc<str>>,
    /// Whether a pattern in `sorted` starts with each byte.
    first_bytes: [bool; 256],
}

#[derive(Clone)]
struct Pattern {
    text: Arc<str>,
    /// The position in `sorted` of the longest other pattern that this one starts with.
    prefix: Option<usize>,
}

impl Finder {
    /// An empty pattern is never found.
    pub fn new(patterns: &BTreeSet<Arc<str>>) -> Self {
        let mut finder = Self { sorted: Vec::new(), long: Vec::new(), first_bytes: [false; 256] };
        for text in patterns.iter().filter(|text| !text.is_empty()).cloned() {
            if text.len() > MAX_SORTED_LENGTH {
                finder.long.push(text);
                continue;
            }
            finder.first_bytes[usize::from(text.as_bytes()[0])] = true;
            let previous = finder.sorted.len().checked_sub(1);
            let prefix = finder.with_prefixes(previous).find(|at| text.starts_with(&*finder.sorted[*at].text));
            finder.sorted.push(Pattern { text, prefix });
        }
        finder.long.sort_by_key(|text| text.len());
        finder
    }

    /// The parts of `text` that patterns cover. They may overlap, and are in no order.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let short = self.longest_matches(text).map(|(start, at)| start..start + self.sorted[at].text.len());
        let long = self.long_that_fit(text).flat_map(|pattern| text.match_indices(pattern));
        short.chain(long.map(|(start, found)| start..start + found.len()))
    }

    /// Each pattern that `text` contains, once.
    pub fn patterns_in(&self, text: &str) -> Vec<&str> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for (_, longest) in self.longest_matches(text) {
            let new = self.with_prefixes(Some(longest)).take_while(|at| seen.insert(*at));
            found.extend(new.map(|at| &*self.sorted[at].text));
        }
        found.extend(self.long_that_fit(text).filter(|pattern| text.contains(pattern)));
        found
    }

    fn long_that_fit(&self, text: &str) -> impl Iterator<Item = &str> + use<'_> {
        let length = text.len();
        self.long.iter().map(|pattern| &**pattern).take_while(move |pattern| pattern.len() <= length)
    }

    /// Each position in `text` at which a pattern starts, with the position in `sorted` of the longest such pattern.
    fn longest_matches(&self, text: &str) -> impl Iterator<Item = (usize, usize)> {
        let bytes = text.as_bytes();
        let starts = (0..bytes.len()).filter(|start| self.first_bytes[usize::from(bytes[*start])]);
        starts.filter_map(|start| Some((start, self.longest_prefix_of(&bytes[start..])?)))
    }

    fn longest_prefix_of(&self, text: &[u8]) -> Option<usize> {
        // A pattern that the text starts with is also the start of the last pattern that sorts before the text.
        let last = self.sorted.partition_point(|pattern| pattern.text.as_bytes() <= text).checked_sub(1)?;
        let common = self.sorted[last].text.bytes().zip(text).take_while(|(a, b)| a == *b).count();
        self.with_prefixes(Some(last)).find(|at| self.sorted[*at].text.len() <= common)
    }

    /// The pattern at this position, and then those that it starts with, longest first.
    fn with_prefixes(&self, at: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(at, |at| self.sorted[*at].prefix)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn finder(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Finder {
        Finder::new(&patterns.into_iter().map(|pattern| pattern.as_ref().into()).collect())
    }

    proptest! {
        #[test]
        fn it_finds_what_a_search_for_each_pattern_finds(
            patterns in prop::collection::btree_set("[abé]{1,5}", 0..20),
            text in "[abcé]{0,40}",
        ) {
            let finder = finder(&patterns);
            let mut found = finder.patterns_in(&text);
            found.sort_unstable();
            prop_assert_eq!(found, patterns.iter().filter(|pattern| text.contains(*pattern)).collect::<Vec<_>>());

            let mut covered = BTreeSet::new();
            for (start, _) in text.char_indices() {
                for pattern in patterns.iter().filter(|pattern| text[start..].starts_with(*pattern)) {
                    covered.extend(start..start + pattern.len());
                }
            }
            prop_assert_eq!(finder.matches(&text).flatten().collect::<BTreeSet<_>>(), covered);
        }
    }

    #[test]
    fn patterns_on_both_sides_of_the_length_limit_are_found() {
        for length in [MAX_SORTED_LENGTH, MAX_SORTED_LENGTH + 1] {
            let pattern = "a".repeat(length);
            let finder = finder([&pattern, "", &"b".repeat(3 * length)]);
            let text = format!("{pattern} {pattern}");
            assert_eq!(finder.matches(&text).collect::<Vec<_>>(), [0..length, length + 1..text.len()]);
            assert_eq!(finder.patterns_in(&pattern), [&pattern]);
            assert!(finder.patterns_in(&pattern[1..]).is_empty());
        }
    }
}
