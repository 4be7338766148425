//! Go's `string`.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::meter;

const INLINE_CAPACITY: usize = 22;

/// Immutable bytes that are usually, but not always, UTF-8. Short strings need no allocation; long ones are shared.
#[derive(Clone)]
pub struct Str(Repr);

#[derive(Clone)]
enum Repr {
    Inline { len: u8, bytes: [u8; INLINE_CAPACITY] },
    Shared(Shared),
}

#[derive(Clone)]
struct Shared(Arc<[u8]>);

impl Drop for Shared {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 1 {
            meter::remove(self.0.len() + meter::OVERHEAD);
        }
    }
}

impl Str {
    /// The bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Repr::Shared(shared) => &shared.0,
        }
    }

    /// The text, if it is UTF-8.
    pub fn to_str(&self) -> Option<&str> {
        str::from_utf8(self).ok()
    }

    /// The text, with U+FFFD for what is not UTF-8.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        self.to_str().map_or_else(|| String::from_utf8_lossy(self), Cow::Borrowed)
    }
}

impl Default for Str {
    fn default() -> Str {
        Str(Repr::Inline { len: 0, bytes: [0; INLINE_CAPACITY] })
    }
}

impl From<&[u8]> for Str {
    fn from(source: &[u8]) -> Str {
        if source.len() > INLINE_CAPACITY {
            meter::add(source.len() + meter::OVERHEAD);
            return Str(Repr::Shared(Shared(source.into())));
        }
        let mut bytes = [0; INLINE_CAPACITY];
        bytes[..source.len()].copy_from_slice(source);
        Str(Repr::Inline { len: source.len() as u8, bytes })
    }
}

/// Shares the bytes instead of copying them. They count against a budget only if this is their sole owner.
impl From<Arc<[u8]>> for Str {
    fn from(bytes: Arc<[u8]>) -> Str {
        if bytes.len() <= INLINE_CAPACITY {
            return bytes[..].into();
        }
        if Arc::strong_count(&bytes) == 1 {
            meter::add(bytes.len() + meter::OVERHEAD);
        }
        Str(Repr::Shared(Shared(bytes)))
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Str {
        text.as_bytes().into()
    }
}

impl From<String> for Str {
    fn from(text: String) -> Str {
        text.as_bytes().into()
    }
}

impl From<Vec<u8>> for Str {
    fn from(bytes: Vec<u8>) -> Str {
        bytes.as_slice().into()
    }
}

impl From<&Str> for Str {
    fn from(string: &Str) -> Str {
        string.clone()
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Str) -> bool {
        match (&self.0, &other.0) {
            // Unused bytes are zero, so whole arrays can be compared, which needs no call to `memcmp`.
            (Repr::Inline { len: a_len, bytes: a }, Repr::Inline { len: b_len, bytes: b }) => a_len == b_len && a == b,
            _ => self.as_bytes() == other.as_bytes(),
        }
    }
}

impl Eq for Str {}

impl PartialEq<str> for Str {
    fn eq(&self, other: &str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl PartialEq<&str> for Str {
    fn eq(&self, other: &&str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Str) -> Ordering {
        self.as_bytes().cmp(other)
    }
}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Str) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string_lossy().fmt(f)
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::strconv::quote(self))
    }
}
