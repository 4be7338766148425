//! The bytes of one file of a chart, which may be held compressed.

use std::cell::RefCell;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use aws_lc_rs::digest::{SHA256, digest};
use flate2::write::DeflateEncoder;
use flate2::{Compression, Decompress, FlushDecompress};

/// A smaller file would save too little to be worth the time.
const MIN_COMPRESSED_LEN: usize = 4 << 10;

/// Clones share the bytes.
#[derive(Clone)]
pub(crate) enum Content {
    Bytes(Arc<[u8]>),
    /// A file that renders hand out as text.
    Text(Arc<str>),
    Compressed(Arc<Compressed>),
}

pub(crate) struct Compressed {
    /// Emptied once `kept` is set.
    deflated: Mutex<Box<[u8]>>,
    len: usize,
    sha256: [u8; 32],
    kept: OnceLock<Arc<[u8]>>,
}

/// Compresses all files of a chart. glibc does not reuse the aligned blocks of zlib's state, so a compressor for each
/// file would leave tens of megabytes in holes.
pub(crate) struct Compressor(DeflateEncoder<Vec<u8>>);

impl Compressor {
    pub(crate) fn new() -> Self {
        Self(DeflateEncoder::new(Vec::new(), Compression::new(3)))
    }

    pub(super) fn compress(&mut self, content: &mut Content) {
        if content.len() < MIN_COMPRESSED_LEN {
            return;
        }
        let deflated = self.0.write_all(content.bytes()).and_then(|()| self.0.reset(Vec::new()));
        let deflated = Mutex::new(deflated.expect("writing to memory cannot fail")[..].into());
        let compressed = Compressed { deflated, len: content.len(), sha256: content.sha256(), kept: OnceLock::new() };
        *content = Content::Compressed(Arc::new(compressed));
    }
}

impl Content {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Compressed(compressed) => compressed.len,
            _ => self.bytes().len(),
        }
    }

    pub(crate) fn sha256(&self) -> [u8; 32] {
        match self {
            Self::Compressed(compressed) => compressed.sha256,
            _ => digest(&SHA256, self.bytes()).as_ref().try_into().expect("a SHA-256 has 32 bytes"),
        }
    }

    /// The bytes, for a use that is rare. A compressed file is unpacked for the caller alone.
    pub(crate) fn read(&self) -> Arc<[u8]> {
        match self {
            Self::Bytes(bytes) => Arc::clone(bytes),
            Self::Text(text) => Arc::clone(text).into(),
            Self::Compressed(compressed) => compressed.read(),
        }
    }

    /// As [`Content::read`], with U+FFFD for what is not UTF-8.
    pub(crate) fn read_text(&self) -> Arc<str> {
        match self {
            Self::Text(text) => Arc::clone(text),
            _ => String::from_utf8_lossy(&self.read()).into(),
        }
    }

    /// The bytes, for a use in every render. A compressed file stays unpacked from now on.
    pub(crate) fn keep(&self) -> Arc<[u8]> {
        match self {
            Self::Compressed(compressed) => Arc::clone(compressed.keep()),
            _ => self.read(),
        }
    }

    /// As [`Content::keep`], but borrowed.
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
            Self::Compressed(compressed) => compressed.keep(),
        }
    }
}

impl Compressed {
    fn read(&self) -> Arc<[u8]> {
        // The lock comes first, so that `keep` cannot empty the bytes after `kept` was found unset.
        let deflated = self.deflated();
        self.kept.get().cloned().unwrap_or_else(|| inflate(&deflated, self.len))
    }

    fn keep(&self) -> &Arc<[u8]> {
        let kept = self.kept.get_or_init(|| self.read());
        *self.deflated() = Box::default();
        kept
    }

    fn deflated(&self) -> MutexGuard<'_, Box<[u8]>> {
        self.deflated.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn inflate(deflated: &[u8], len: usize) -> Arc<[u8]> {
    thread_local! {
        /// Reused for the reason that a [`Compressor`] is.
        static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(false));
    }
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, len).collect();
    let inflated = DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor.reset(false);
        decompressor.decompress(deflated, Arc::make_mut(&mut bytes), FlushDecompress::Finish)
    });
    inflated.expect("this process deflated these bytes");
    bytes
}
