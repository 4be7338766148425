//! The limits on the number and size of a chart's files.

use std::io::Read;
use std::sync::Arc;

use crate::Error;

/// Helm's own limits on sizes. Ours count subcharts in archives toward the whole.
const MAX_FILE_SIZE: u64 = 5 << 20;
const MAX_TOTAL_SIZE: u64 = 100 << 20;
const MAX_FILES: usize = 20_000;

/// Names relative to the chart, with `/` between their parts, and contents.
pub(crate) type RawFiles = Vec<(String, Arc<[u8]>)>;

/// How much of the limits a chart and its subcharts have used.
#[derive(Debug, Clone)]
pub(crate) struct Allowance {
    entries: usize,
    bytes: u64,
    /// The caller's own limit on `bytes`.
    max_bytes: u64,
}

impl Allowance {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { entries: 0, bytes: 0, max_bytes: max_bytes as u64 }
    }

    /// Counts a file or a folder.
    pub(super) fn count(&mut self, path: &str) -> Result<(), Error> {
        self.entries += 1;
        self.bytes += path.len() as u64;
        if self.entries > MAX_FILES {
            return Err(Error::file(path, format_args!("the chart has more than {MAX_FILES} files and folders")));
        }
        Ok(())
    }

    /// Reads a file of `size` bytes and drops its byte order mark.
    pub(super) fn read(&mut self, path: &str, size: u64, mut reader: impl Read) -> Result<Arc<[u8]>, Error> {
        if size > MAX_FILE_SIZE {
            return Err(Error::file(path, format_args!("the file is larger than {} MiB", MAX_FILE_SIZE >> 20)));
        }
        self.bytes += size;
        if self.bytes > MAX_TOTAL_SIZE {
            return Err(Error::file(path, format_args!("the chart is larger than {} MiB", MAX_TOTAL_SIZE >> 20)));
        }
        if self.bytes > self.max_bytes {
            return Err(Error::out_of_memory());
        }
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, size as usize).collect();
        reader.read_exact(Arc::make_mut(&mut bytes)).map_err(|error| Error::file(path, error))?;
        Ok(bytes.strip_prefix("\u{FEFF}".as_bytes()).map(Arc::from).unwrap_or(bytes))
    }
}
