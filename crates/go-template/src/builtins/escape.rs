//! `html`, `js` and `urlquery`.

use crate::{Budget, Error, Value, fmt, strconv, utf8};

/// The most that an escape makes of one byte.
const MAX_ESCAPE_LEN: usize = 6;

pub(super) fn apply(escape: fn(&[u8], &mut Vec<u8>), args: &[Value], budget: &Budget) -> Result<Value, Error> {
    let printable = |arg: &Value| if arg.is_nil() { "<no value>".into() } else { arg.clone() };
    let text = fmt::sprint(&args.iter().map(printable).collect::<Vec<_>>(), budget)?;
    budget.spend(text.len())?;
    budget.reserve(text.len() * MAX_ESCAPE_LEN)?;
    let mut escaped = Vec::with_capacity(text.len());
    escape(&text, &mut escaped);
    Ok(escaped.into())
}

pub(super) fn html(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            0 => utf8::push(out, char::REPLACEMENT_CHARACTER),
            b'"' => out.extend(b"&#34;"),
            b'\'' => out.extend(b"&#39;"),
            b'&' => out.extend(b"&amp;"),
            b'<' => out.extend(b"&lt;"),
            b'>' => out.extend(b"&gt;"),
            _ => out.push(byte),
        }
    }
}

pub(super) fn js(text: &[u8], out: &mut Vec<u8>) {
    for (character, bytes) in utf8::runes(text) {
        match character {
            '\\' | '\'' | '"' => out.extend([b'\\', bytes[0]]),
            _ if character == '\x7f' || (strconv::is_print(character) && !"<>&=".contains(character)) => {
                out.extend(bytes)
            }
            _ => out.extend(format!("\\u{:04X}", u32::from(character)).bytes()),
        }
    }
}

pub(super) fn query(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b' ' => out.push(b'+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => out.push(byte),
            _ => out.extend(format!("%{byte:02X}").bytes()),
        }
    }
}
