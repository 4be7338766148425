//! Compressed JSON as text, for what a very large release must fit into an annotation or a status.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;

/// The result is gzip in base64, so that `base64 -d | gunzip` shows it.
pub fn to_text(json: &[u8]) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(json).expect("writing to memory cannot fail");
    BASE64_STANDARD.encode(encoder.finish().expect("writing to memory cannot fail"))
}

/// `None` if the text is corrupt, or its JSON is longer than `limit`. Users can write the text, so there must be one.
pub fn from_text<T: DeserializeOwned>(text: &str, limit: usize) -> Option<T> {
    let file = BASE64_STANDARD.decode(text).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(&file[..]).take(limit as u64).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_text_within_the_limit_opens() {
        let text = to_text(b"[1,2]");
        assert_eq!(from_text(&text, 5), Some([1, 2]));
        assert_eq!(from_text::<[u8; 2]>(&text, 4), None);
        assert_eq!(from_text::<[u8; 2]>(&text[..16], 5), None);
        assert_eq!(from_text::<[u8; 2]>("?", 5), None);
    }
}
