//! The values of string, character and number tokens.

use super::{Number, Parsed, syntax_error};
use crate::strconv::{self, Unescaped};
use crate::{Str, utf8};

pub(super) fn string(token: &[u8]) -> Parsed<Str> {
    let mut inside = &token[1..token.len() - 1];
    if token[0] == b'`' {
        return Ok(inside.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<u8>>().into());
    }
    if inside.is_ascii() && !inside.contains(&b'\\') {
        return Ok(inside.into());
    }
    let mut bytes = Vec::with_capacity(inside.len());
    while !inside.is_empty() {
        match strconv::unescape(&mut inside, b'"').ok_or_else(|| syntax_error("invalid syntax"))? {
            Unescaped::Byte(byte) => bytes.push(byte),
            Unescaped::Char(character) => utf8::push(&mut bytes, character),
        }
    }
    Ok(bytes.into())
}

pub(super) fn character(token: &[u8]) -> Parsed<Number> {
    let mut rest = &token[1..];
    let code = match strconv::unescape(&mut rest, b'\'').ok_or_else(|| syntax_error("invalid syntax"))? {
        Unescaped::Byte(byte) => u32::from(byte),
        Unescaped::Char(character) => u32::from(character),
    };
    if rest != b"'" {
        return Err(syntax_error(format!("malformed character constant: {}", String::from_utf8_lossy(token))));
    }
    Ok(Number { integer: Some(code.into()), float: code.into(), looks_like_float: false })
}

pub(super) fn number(token: &[u8]) -> Parsed<Number> {
    let contains_any = |choices: &[u8]| token.iter().any(|byte| choices.contains(byte));
    let is_hex_integer = matches!(token, [b'0', b'x' | b'X', ..]) && !contains_any(b"pP");
    // In Go too, the sign of `-0x1e` hides the prefix, so its `e` makes it a float.
    let looks_like_float = contains_any(b".eEpP") && !is_hex_integer;
    if let Some(integer) = strconv::parse_int(token, 0) {
        return Ok(Number { integer: Some(integer), float: integer as f64, looks_like_float });
    }
    if let Some(unsigned) = strconv::parse_uint(token, 0) {
        return Ok(Number { integer: None, float: unsigned as f64, looks_like_float });
    }
    let problem = match strconv::parse_float(token) {
        Some(float) if looks_like_float => {
            let fits = float.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&float);
            return Ok(Number { integer: fits.then_some(float as i64), float, looks_like_float });
        }
        Some(_) => "integer overflow",
        None if token.ends_with(b"i") => "complex numbers are not supported",
        None => "illegal number syntax",
    };
    Err(syntax_error(format!("{problem}: {}", strconv::quote(token))))
}
