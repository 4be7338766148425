//! Short, stable hashes. They are stored in records and statuses, so the way they are made must never change.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The first 128 bits of a SHA-256, written as 32 hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = Hasher::new();
        for part in parts {
            hasher.part(part);
        }
        hasher.finish()
    }

    /// Maps serialise with sorted keys, so equal values give equal digests.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of([crate::json::bytes(value)])
    }

    pub fn random() -> Self {
        let mut bytes = [0; 16];
        fill_random(&mut bytes);
        Self(bytes)
    }

    /// Half of the digest, for tables with an entry for every object.
    pub fn short(self) -> u64 {
        (u128::from_be_bytes(self.0) >> 64) as u64
    }
}

pub fn fill_random(bytes: &mut [u8]) {
    #[cfg(test)]
    if crate::simulation::seams::is_active() {
        return crate::simulation::seams::fill_random(bytes);
    }
    aws_lc_rs::rand::fill(bytes).expect("the system has a source of randomness");
}

/// Hashes a sequence of parts. Each is prefixed with its length, so `ab, c` and `a, bc` differ.
pub struct Hasher(Context);

impl Hasher {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn part(&mut self, part: impl AsRef<[u8]>) {
        self.0.update(&(part.as_ref().len() as u64).to_be_bytes());
        self.0.update(part.as_ref());
    }

    pub fn finish(self) -> Digest {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&self.0.finish().as_ref()[..16]);
        Digest(bytes)
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl FromStr for Digest {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(|number| Self(number.to_be_bytes()))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_digests_keep_their_value() {
        // printf '\0\0\0\0\0\0\0\002ab\0\0\0\0\0\0\0\001c' | sha256sum
        assert_eq!(Digest::of(["ab", "c"]).to_string(), "601d5476e2ccfe2c87a2bba7a3226597");
        assert_ne!(Digest::of(["ab", "c"]), Digest::of(["a", "bc"]));
    }
}
