//! Indenting, wrapping and other changes to white space.

use go_template::{Args, Budget, Evaluator, utf8};

use crate::Outcome;

pub(super) fn indent(prefix: &[u8], width: i64, text: &[u8], budget: &Budget) -> Outcome {
    let margin = super::repeat(b" ", width, budget)?;
    let lines = 1 + memchr::memchr_iter(b'\n', text).count();
    let len = margin.len().saturating_mul(lines).saturating_add(prefix.len() + text.len());
    budget.reserve(len)?;
    budget.spend(lines / 4)?;
    let mut indented = Vec::with_capacity(len);
    indented.extend_from_slice(prefix);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).chain([text.len()]) {
        indented.extend_from_slice(&margin);
        indented.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(indented.into())
}

#[derive(Clone, Copy)]
enum LongWords {
    Keep,
    Break,
}

pub(super) fn wrap(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    fold(args.str(1), args.int(0), b"\n", LongWords::Keep, evaluator.budget())
}

pub(super) fn wrap_with(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let line_break = if args.str(1).is_empty() { b"\n" } else { args.str(1).as_bytes() };
    fold(args.str(2), args.int(0), line_break, LongWords::Break, evaluator.budget())
}

fn fold(mut text: &[u8], width: i64, line_break: &[u8], long_words: LongWords, budget: &Budget) -> Outcome {
    let width = usize::try_from(width.max(1)).unwrap_or(usize::MAX);
    let mut folded = Vec::with_capacity(text.len());
    while text.len() > width {
        budget.spend(1)?;
        if let [b' ', rest @ ..] = text {
            text = rest;
            continue;
        }
        let (end, next) = match (memchr::memrchr(b' ', &text[..=width]), long_words) {
            (Some(space), _) => (space, space + 1),
            (None, LongWords::Break) => (width, width),
            (None, LongWords::Keep) => match memchr::memchr(b' ', text) {
                Some(space) => (space, space + 1),
                None => break,
            },
        };
        budget.reserve(folded.len() + end + line_break.len())?;
        folded.extend_from_slice(&text[..end]);
        folded.extend_from_slice(line_break);
        text = &text[next..];
    }
    folded.extend_from_slice(text);
    Ok(folded.into())
}

/// goutils reads each byte as a Latin-1 character here and in [`initials`], which garbles other text.
pub(super) fn without_space(text: &[u8]) -> Vec<u8> {
    if !text.iter().any(is_latin1_space) {
        return text.to_vec();
    }
    from_latin1(text.iter().filter(|byte| !is_latin1_space(byte)))
}

pub(super) fn initials(text: &[u8]) -> Vec<u8> {
    from_latin1(text.split(is_latin1_space).filter_map(|word| word.first()))
}

fn is_latin1_space(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

fn from_latin1<'a>(bytes: impl Iterator<Item = &'a u8>) -> Vec<u8> {
    let mut text = Vec::new();
    bytes.for_each(|&byte| utf8::push(&mut text, byte.into()));
    text
}
