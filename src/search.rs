//! Searches a text for many patterns at once, without one pass over the text for each.
//!
//! An Aho-Corasick automaton takes tens of bytes for each byte of its patterns, and the patterns here are whole Secrets.
//! So they are only sorted, and each position of the text is looked up among them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// A longer pattern is looked up by this much of its start, its head, because a repetitive text could match most of it at
/// every position.
const MAX_SORTED_LENGTH: usize = 1024;

#[derive(Clone)]
pub struct Finder {
    short: Sorted,
    heads: Sorted,
    /// The long patterns that have each of the `heads`, in the same order.
    long: Vec<Vec<Arc<str>>>,
}

#[derive(Clone)]
struct Sorted {
    patterns: Vec<Pattern>,
    /// Whether a pattern starts with each byte.
    first_bytes: [bool; 256],
}

#[derive(Clone)]
struct Pattern {
    text: Arc<str>,
    /// The index of the longest other pattern that this one starts with.
    prefix: Option<usize>,
}

impl Finder {
    /// An empty pattern is never found.
    pub fn new(patterns: &BTreeSet<Arc<str>>) -> Self {
        let mut short = Vec::new();
        let mut by_head = BTreeMap::<&str, Vec<Arc<str>>>::new();
        for text in patterns.iter().filter(|text| !text.is_empty()) {
            if text.len() <= MAX_SORTED_LENGTH {
                short.push(text.clone());
            } else {
                by_head.entry(&text[..text.floor_char_boundary(MAX_SORTED_LENGTH)]).or_default().push(text.clone());
            }
        }
        let heads = Sorted::new(by_head.keys().map(|head| Arc::from(*head)));
        Self { short: Sorted::new(short), heads, long: by_head.into_values().collect() }
    }

    /// The parts of `text` that patterns cover. They may overlap, and are in no order.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let short =
            self.short.longest_matches(text).map(|(start, at)| start..start + self.short.patterns[at].text.len());
        let long = self.long_candidates(text).into_iter().flat_map(|(pattern, part)| {
            let offset = part.start;
            text[part].match_indices(pattern).map(move |(at, found)| offset + at..offset + at + found.len())
        });
        short.chain(long)
    }

    /// Each pattern that `text` contains, once.
    pub fn patterns_in(&self, text: &str) -> Vec<&str> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for (_, longest) in self.short.longest_matches(text) {
            let new = self.short.with_prefixes(Some(longest)).take_while(|at| seen.insert(*at));
            found.extend(new.map(|at| &*self.short.patterns[at].text));
        }
        for (pattern, part) in self.long_candidates(text) {
            if text[part].contains(pattern) {
                found.push(pattern);
            }
        }
        found
    }

    /// The long patterns whose heads are in `text`, each with the part of the text that any match of it is in.
    fn long_candidates(&self, text: &str) -> Vec<(&str, Range<usize>)> {
        let mut first_and_last = BTreeMap::new();
        for (start, longest) in self.heads.longest_matches(text) {
            for head in self.heads.with_prefixes(Some(longest)) {
                first_and_last.entry(head).or_insert((start, start)).1 = start;
            }
        }
        let mut candidates = Vec::new();
        for (head, (first, last)) in first_and_last {
            for pattern in &self.long[head] {
                candidates.push((&**pattern, first..text.ceil_char_boundary(last + pattern.len())));
            }
        }
        candidates
    }
}

impl Sorted {
    /// `texts` are sorted, and none is empty.
    fn new(texts: impl IntoIterator<Item = Arc<str>>) -> Self {
        let mut sorted = Self { patterns: Vec::new(), first_bytes: [false; 256] };
        for text in texts {
            sorted.first_bytes[usize::from(text.as_bytes()[0])] = true;
            let previous = sorted.patterns.len().checked_sub(1);
            let prefix = sorted.with_prefixes(previous).find(|at| text.starts_with(&*sorted.patterns[*at].text));
            sorted.patterns.push(Pattern { text, prefix });
        }
        sorted
    }

    /// Each position in `text` at which a pattern starts, with the index of the longest such pattern.
    fn longest_matches(&self, text: &str) -> impl Iterator<Item = (usize, usize)> {
        let bytes = text.as_bytes();
        let starts = (0..bytes.len()).filter(|start| self.first_bytes[usize::from(bytes[*start])]);
        starts.filter_map(|start| Some((start, self.longest_prefix_of(&bytes[start..])?)))
    }

    fn longest_prefix_of(&self, text: &[u8]) -> Option<usize> {
        // A pattern that the text starts with is also the start of the last pattern that sorts before the text.
        let last = self.patterns.partition_point(|pattern| pattern.text.as_bytes() <= text).checked_sub(1)?;
        let common = self.patterns[last].text.bytes().zip(text).take_while(|(a, b)| a == *b).count();
        self.with_prefixes(Some(last)).find(|at| self.patterns[*at].text.len() <= common)
    }

    /// The pattern at this index, and then those that it starts with, longest first.
    fn with_prefixes(&self, at: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(at, |at| self.patterns[*at].prefix)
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
    fn long_patterns_are_found_wherever_their_heads_end_and_whatever_follows_them() {
        let start = "ab".repeat(MAX_SORTED_LENGTH / 2 - 1) + "c";
        // The limit falls inside the last two patterns' `é`, so their head is the start of the others' head.
        let patterns = ["d1", "d2é", "é1", "é2"].map(|end| format!("{start}{end}"));
        let finder = finder(&patterns);
        let cases: [(&[&str], &[usize]); 5] = [
            (&["d1"], &[0]),
            (&["d3é", "d"], &[]),
            (&["d2", "d2é", "dé"], &[1]),
            (&["é2", "d1", "é3", "é2"], &[0, 3]),
            (&["é1", "é"], &[2]),
        ];
        for (ends, expected) in cases {
            let text: String = ends.iter().map(|end| format!("é{start}{end}")).collect();
            let expected: BTreeSet<&str> = expected.iter().map(|at| &*patterns[*at]).collect();
            assert!(finder.patterns_in(&text).into_iter().collect::<BTreeSet<_>>() == expected, "{ends:?}");
            let each = expected.iter().flat_map(|pattern| text.match_indices(pattern));
            let covered: BTreeSet<usize> = each.flat_map(|(at, found)| at..at + found.len()).collect();
            assert!(finder.matches(&text).flatten().collect::<BTreeSet<_>>() == covered, "{ends:?}");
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
