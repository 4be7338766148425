//! Splitting at a separator.

use go_template::{Budget, Map, Type, Value, utf8};
use memchr::memmem::Finder;

use crate::Outcome;
use crate::convert::strings;

/// `strings.SplitN`: at most `limit` parts. An empty separator splits between characters.
pub(super) fn parts<'a>(text: &'a [u8], separator: &'a [u8], limit: usize) -> impl Iterator<Item = &'a [u8]> {
    let finder = Finder::new(separator);
    let mut rest = Some(text).filter(|text| !(text.is_empty() && separator.is_empty()));
    (0..limit).rev().map_while(move |parts_after| {
        let text = rest.take()?;
        let end = match separator {
            _ if parts_after == 0 => None,
            [] => utf8::decode(text).map(|(_, width)| width).filter(|&width| width < text.len()),
            _ => finder.find(text),
        };
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

pub(super) fn to_list(text: &[u8], separator: &[u8], budget: &Budget) -> Outcome {
    budget.collect(parts(text, separator, usize::MAX).map(|part| Ok(Value::from(part)))).map(strings)
}

/// The parts under the keys `_0`, `_1` and so on. A negative limit is none.
pub(super) fn to_map(text: &[u8], separator: &[u8], limit: i64, budget: &Budget) -> Outcome {
    let parts = parts(text, separator, usize::try_from(limit).unwrap_or(usize::MAX));
    let pairs = parts.enumerate().map(|(index, part)| {
        budget.spend(8)?;
        Ok((go_template::Str::from(format!("_{index}")), Value::from(part)))
    });
    Ok(Map::from_iter(budget.collect(pairs)?).with_type(&Type::STRING_MAP).into())
}
