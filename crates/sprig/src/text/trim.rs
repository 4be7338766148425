//! Shortening strings.

use std::collections::BTreeSet;

use go_template::{Args, Budget, Error, Evaluator, Str, Value, utf8};

use super::part;
use crate::Outcome;

pub(super) fn space(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    trim(args.str(0), char::is_whitespace, evaluator.budget())
}

pub(super) fn all(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    evaluator.budget().spend(args.str(0).len())?;
    let mut unwanted = BTreeSet::new();
    unwanted.extend(utf8::chars(args.str(0)));
    trim(args.str(1), |character| unwanted.contains(&character), evaluator.budget())
}

fn trim(whole: &Str, is_unwanted: impl Fn(char) -> bool, budget: &Budget) -> Outcome {
    let mut text = whole.as_bytes();
    while let Some((_, width)) = utf8::decode(text).filter(|&(character, _)| is_unwanted(character)) {
        text = &text[width..];
    }
    while let Some((_, width)) = decode_last(text).filter(|&(character, _)| is_unwanted(character)) {
        text = &text[..text.len() - width];
    }
    budget.spend((whole.len() - text.len()) / 4)?;
    Ok(part(whole, Some(text)))
}

fn decode_last(text: &[u8]) -> Option<(char, usize)> {
    let tail = &text[text.len().saturating_sub(char::MAX_LEN_UTF8)..];
    utf8::runes(tail).last().map(|(character, bytes)| (character, bytes.len()))
}

/// A negative count keeps the end.
pub(super) fn truncate(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (count, text) = (args.int(0), args.str(1));
    let len = text.len().min(usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX));
    Ok(part(text, Some(if count < 0 { &text[text.len() - len..] } else { &text[..len] })))
}

pub(super) fn substring(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (start, end, text) = (args.int(0), args.int(1), args.str(2));
    let len = text.len() as i64;
    // Sprig mends a bad start or a bad end, but not both.
    let (start, end) = if start < 0 { (0, end) } else { (start, if (0..=len).contains(&end) { end } else { len }) };
    let bounds = match end {
        ..0 => format!("[:{end}]"),
        _ if end > len => format!("[:{end}] with length {len}"),
        _ if start > end => format!("[{start}:{end}]"),
        _ => return Ok(text[start as usize..end as usize].into()),
    };
    Err(Error::new(format!("runtime error: slice bounds out of range {bounds}")))
}

/// At most `width` bytes that show the one at `offset`, with `...` for what is left out.
pub(super) fn abbreviate(text: &Str, offset: i64, width: i64) -> Value {
    const ELLIPSIS: &[u8] = b"...";
    let narrowest = if offset > 0 { 7 } else { 4 };
    if width < narrowest || text.len() as i64 <= width {
        return text.into();
    }
    let room = width as usize - ELLIPSIS.len();
    let start = offset.clamp(0, (text.len() - room) as i64) as usize;
    match start {
        ..=4 => [&text[..room], ELLIPSIS].concat(),
        _ if start + room == text.len() => [ELLIPSIS, &text[start..]].concat(),
        _ => [ELLIPSIS, &text[start..start + room - ELLIPSIS.len()], ELLIPSIS].concat(),
    }
    .into()
}
