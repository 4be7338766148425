//! Reading bytes as Go does: each byte that is not part of valid UTF-8 is one U+FFFD.

/// The first character and its length, or `None` at the end.
#[inline]
pub fn decode(bytes: &[u8]) -> Option<(char, usize)> {
    let width = match *bytes.first()? {
        ascii @ ..0x80 => return Some((char::from(ascii), 1)),
        0x80..0xe0 => 2,
        0xe0..0xf0 => 3,
        _ => 4,
    };
    let character = bytes.get(..width).and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    Some(character.map_or((char::REPLACEMENT_CHARACTER, 1), |character| (character, width)))
}

/// Each character with the bytes that it was read from.
pub fn runes(mut bytes: &[u8]) -> impl Iterator<Item = (char, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (character, width) = decode(bytes)?;
        Some((character, bytes.split_off(..width)?))
    })
}

/// Each character.
pub fn chars(bytes: &[u8]) -> impl Iterator<Item = char> + Clone {
    runes(bytes).map(|(character, _)| character)
}

/// Appends a character.
#[inline]
pub fn push(bytes: &mut Vec<u8>, character: char) {
    match u8::try_from(character) {
        Ok(ascii @ ..0x80) => bytes.push(ascii),
        _ => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}
