//! From bytes to text, and which characters a YAML text may hold.

use std::borrow::Cow;

use super::error::{Error, Problem};

/// Turns a file as an editor saved it into plain text: UTF-8 or UTF-16, with or without a byte order mark, with any
/// line ends.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let text = text(bytes)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() })
}

/// As [`decode`], but leaves line ends to the parser and so need not copy.
pub(crate) fn text(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err(fault(b"", "the file is UTF-32; save it as UTF-8")),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest)
            .map(Cow::Borrowed)
            .map_err(|error| fault(&rest[..error.valid_up_to()], "the text is not valid UTF-8")),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, Error> {
    const INVALID: &str = "the text is not valid UTF-16";
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| fault(text.as_bytes(), INVALID))?);
    }
    if odd.is_empty() { Ok(text.into()) } else { Err(fault(text.as_bytes(), INVALID)) }
}

/// Go's JSON encoder replaces each invalid byte, where Rust would replace each invalid sequence.
pub(crate) fn replace_invalid_bytes(bytes: &[u8]) -> String {
    let replacements = |invalid: &[u8]| std::iter::repeat_n(char::REPLACEMENT_CHARACTER, invalid.len());
    bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars().chain(replacements(chunk.invalid()))).collect()
}

pub(crate) fn is_allowed(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{A0}'..='\u{FFFD}' | '\u{10000}'..)
}

pub(super) fn check_characters(text: &str) -> Result<(), Error> {
    const BLOCK: usize = 64;
    // Without an early exit the compiler tests a whole block at once.
    let is_plain = |block: &[u8; BLOCK]| {
        block
            .iter()
            .fold(0, |odd, &byte| odd | (u8::from(byte.wrapping_sub(b' ') > b'~' - b' ') & u8::from(byte != b'\n')))
            == 0
    };
    for (index, block) in text.as_bytes().chunks(BLOCK).enumerate() {
        if block.try_into().is_ok_and(is_plain) {
            continue;
        }
        let start = text.floor_char_boundary(index * BLOCK);
        let block = &text[start..text.ceil_char_boundary(index * BLOCK + block.len())];
        if let Some(at) = block.find(|character| !is_allowed(character)) {
            return Err(fault(&text.as_bytes()[..start + at], "control characters are not allowed"));
        }
    }
    Ok(())
}

fn fault(before: &[u8], problem: &'static str) -> Error {
    Error::new(memchr::memchr_iter(b'\n', before).count() + 1, Problem::Encoding(problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let clean = "name: é😀\nsize: 2\n";
        for saved in [clean.to_owned(), clean.replace('\n', "\r\n"), format!("\u{FEFF}{clean}")] {
            let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved.as_bytes(), &little, &big] {
                assert_eq!(decode(bytes).unwrap(), clean);
            }
        }
    }

    #[test]
    fn latin_1_is_named_with_its_line() {
        assert_eq!(decode(b"a: 1\nb: caf\xE9\n").unwrap_err().to_string(), "line 2: the text is not valid UTF-8");
    }
}
