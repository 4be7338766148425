//! Helm's two dialects of wildcards, and one matcher whose time is the pattern's length times the name's.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

const MAX_NESTING: usize = 32;

#[derive(Debug)]
pub(crate) struct Pattern(Vec<Part>);

#[derive(Debug)]
enum Part {
    Literal(char),
    /// `?`: one character other than a slash.
    One,
    /// `*`: any run of those.
    Run,
    /// `**`: anything.
    Anything,
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
    Either(Vec<Pattern>),
}

type Input<'a> = Peekable<Chars<'a>>;

impl Pattern {
    /// The dialect of `.helmignore` and `--show-only`, which is Go's `filepath.Match`.
    pub(crate) fn for_paths(text: &str) -> Option<Self> {
        fn member(input: &mut Input) -> Option<char> {
            match input.next()? {
                '-' | ']' => None,
                '\\' => input.next(),
                character => Some(character),
            }
        }
        let (mut input, mut parts) = (text.chars().peekable(), Vec::new());
        while let Some(character) = input.next() {
            parts.push(match character {
                '?' => Part::One,
                '*' => Part::Run,
                '\\' => Part::Literal(input.next()?),
                '[' => {
                    let (negated, mut ranges) = (input.next_if_eq(&'^').is_some(), Vec::new());
                    while ranges.is_empty() || input.next_if_eq(&']').is_none() {
                        let low = member(&mut input)?;
                        ranges.push(low..=if input.next_if_eq(&'-').is_some() { member(&mut input)? } else { low });
                    }
                    Part::Class { negated, ranges }
                }
                _ => Part::Literal(character),
            });
        }
        Some(Self(parts))
    }

    /// The dialect of `.Files.Glob`, which is gobwas/glob. To Helm a malformed pattern matches everything.
    pub(crate) fn for_files(text: &str) -> Self {
        Self::term(&mut text.chars().peekable(), 0).unwrap_or_else(|| Self(vec![Part::Anything]))
    }

    fn term(input: &mut Input, nesting: usize) -> Option<Self> {
        let mut parts = Vec::new();
        while let Some(character) = input.next_if(|&next| nesting == 0 || !matches!(next, ',' | '}')) {
            parts.push(match character {
                '?' => Part::One,
                '*' if input.next_if_eq(&'*').is_some() => Part::Anything,
                '*' => Part::Run,
                '[' => Self::class(input)?,
                '{' if nesting == MAX_NESTING => return None,
                '{' => {
                    let mut choices = vec![Self::term(input, nesting + 1)?];
                    while input.next() == Some(',') {
                        choices.push(Self::term(input, nesting + 1)?);
                    }
                    Part::Either(choices)
                }
                '\\' => match input.next() {
                    Some(escaped) => Part::Literal(escaped),
                    None => break,
                },
                _ => Part::Literal(character),
            });
        }
        Some(Self(parts))
    }

    /// Either one range or a list of characters, never a mix.
    fn class(input: &mut Input) -> Option<Part> {
        let negated = input.next_if_eq(&'!').is_some();
        let mut next = input.next()?;
        if input.next_if_eq(&'-').is_some() {
            let range = next..=input.next()?;
            return (input.next()? == ']' && !range.is_empty()).then(|| Part::Class { negated, ranges: vec![range] });
        }
        let mut ranges = Vec::new();
        while next != ']' {
            let member = if next == '\\' { input.next()? } else { next };
            ranges.push(member..=member);
            next = input.next()?;
        }
        (!ranges.is_empty()).then_some(Part::Class { negated, ranges })
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.advance(name, vec![0]).last() == Some(&name.len())
    }

    /// From the ascending offsets at which a match may start to those at which it may end.
    fn advance(&self, name: &str, mut offsets: Vec<usize>) -> Vec<usize> {
        for part in &self.0 {
            let mut step = |accepts: &dyn Fn(char) -> bool| {
                offsets.retain_mut(|at| {
                    name[*at..]
                        .chars()
                        .next()
                        .filter(|&next| accepts(next))
                        .inspect(|next| *at += next.len_utf8())
                        .is_some()
                });
            };
            match part {
                Part::Literal(wanted) => step(&|next| next == *wanted),
                Part::One => step(&|next| next != '/'),
                Part::Class { negated, ranges } => step(&|next| ranges.iter().any(|it| it.contains(&next)) != *negated),
                Part::Run | Part::Anything => {
                    let (mut starts, mut running) = (offsets.into_iter().peekable(), false);
                    let positions = name.char_indices().chain([(name.len(), '/')]);
                    let reached = positions.filter(|&(at, next)| {
                        let reached = starts.next_if_eq(&at).is_some() || running;
                        running = reached && (next != '/' || matches!(part, Part::Anything));
                        reached
                    });
                    offsets = reached.map(|(at, _)| at).collect();
                }
                Part::Either(choices) => {
                    let ends = choices.iter().flat_map(|choice| choice.advance(name, offsets.clone()));
                    offsets = ends.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
                }
            }
            if offsets.is_empty() {
                break;
            }
        }
        offsets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_would_backtrack_for_ever_just_fails() {
        assert!(!Pattern::for_files(&format!("{}b", "{*,**}a".repeat(60))).matches(&"a".repeat(200)));
    }

    #[test]
    fn malformed_path_patterns_are_refused() {
        for pattern in ["[", "[]", "[a-]", "[^]", "a\\"] {
            assert!(Pattern::for_paths(pattern).is_none(), "{pattern}");
        }
    }
}
