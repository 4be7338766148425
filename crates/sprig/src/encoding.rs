//! Base64 and base32.
//!
//! Sprig's decoders return the text of an error as their result, so the offsets in it are rendered bytes.

use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::BASE32;
use go_template::Function;
use go_template::Param::String;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("b64enc", &[String], |ev, args| {
        ev.budget().reserve(args.str(0).len() / 3 * 4)?;
        Ok(BASE64_STANDARD.encode(args.str(0)).into())
    }),
    Function::new("b32enc", &[String], |ev, args| {
        ev.budget().reserve(args.str(0).len() / 5 * 8)?;
        Ok(BASE32.encode(args.str(0)).into())
    }),
    Function::new("b64dec", &[String], |ev, args| {
        ev.budget().spend(args.str(0).len() / 8)?;
        Ok(decode_base64(args.str(0)).map_or_else(|error| error.to_string().into(), Into::into))
    }),
    Function::new("b32dec", &[String], |ev, args| {
        ev.budget().spend(args.str(0).len() / 8)?;
        Ok(decode_base32(args.str(0)).map_or_else(|error| error.to_string().into(), Into::into))
    }),
];

#[derive(Debug, thiserror::Error)]
#[error("illegal base{base} data at input byte {offset}")]
pub(crate) struct Corrupt {
    base: u8,
    offset: usize,
}

fn is_newline(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Joins digits of `width` bits into bytes. Bits that are left over are dropped unseen, as Go drops them.
fn pack(digits: impl Iterator<Item = u8>, width: u32) -> Vec<u8> {
    let (mut pending, mut count) = (0_u32, 0);
    let bytes = digits.filter_map(|digit| {
        pending = pending << width | u32::from(digit);
        count += width;
        count = count.checked_sub(8)?;
        Some((pending >> count) as u8)
    });
    bytes.collect()
}

fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' => Some(62),
        b'/' => Some(63),
        _ => None,
    }
}

pub(crate) fn decode_base64(text: &[u8]) -> Result<Vec<u8>, Corrupt> {
    let end = text.iter().position(|&byte| !is_newline(byte) && base64_digit(byte).is_none()).unwrap_or(text.len());
    let digits = text[..end].iter().filter_map(|&byte| base64_digit(byte));
    let partial = digits.clone().count() % 4;
    let mut tail = (end..text.len()).filter(|&offset| !is_newline(text[offset])).map(|offset| (offset, text[offset]));
    let fault = match (partial, tail.next(), tail.next(), tail.next()) {
        (0, None, ..) | (2, Some((_, b'=')), Some((_, b'=')), None) | (3, Some((_, b'=')), None, _) => None,
        (_, None, ..) => Some(text.len() - partial),
        (2, Some((_, b'=')), None, _) => Some(text.len()),
        (2, Some((_, b'=')), Some((_, b'=')), Some((extra, _))) | (3, Some((_, b'=')), Some((extra, _)), _) => {
            Some(extra)
        }
        (2, Some((_, b'=')), Some((other, _)), _) => Some(other - 1),
        (_, Some((offset, _)), ..) => Some(offset),
    };
    fault.map_or_else(|| Ok(pack(digits, 6)), |offset| Err(Corrupt { base: 64, offset }))
}

fn base32_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'2'..=b'7' => Some(byte - b'2' + 26),
        _ => None,
    }
}

/// Unlike for base64, Go's offsets here don't count line breaks.
fn decode_base32(text: &[u8]) -> Result<Vec<u8>, Corrupt> {
    let text: Vec<u8> = text.iter().copied().filter(|&byte| !is_newline(byte)).collect();
    let end = text.iter().position(|&byte| base32_digit(byte).is_none()).unwrap_or(text.len());
    let (partial, tail) = (end % 8, &text[end..]);
    let fault = match tail {
        [] => (partial > 0).then_some(end - partial),
        [b'=', ..] if partial >= 2 && tail.len() <= 8 => match tail.get(..8 - partial) {
            None => Some(text.len()),
            Some(padding) => {
                let stray = padding.iter().position(|&byte| byte != b'=').map(|index| end + index - 1);
                stray.or(matches!(partial, 3 | 6).then_some(end))
            }
        },
        _ => Some(end),
    };
    let digits = text[..end].iter().filter_map(|&byte| base32_digit(byte));
    fault.map_or_else(|| Ok(pack(digits, 5)), |offset| Err(Corrupt { base: 32, offset }))
}
