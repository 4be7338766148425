//! A chart's files before anything is made of them, and the limits on their number and size.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::{Chart, Package, archive, folder};
use crate::Error;

/// Helm's own limits on sizes. Ours count subcharts in archives toward the whole.
const MAX_FILE_SIZE: u64 = 5 << 20;
const MAX_TOTAL_SIZE: u64 = 100 << 20;
const MAX_FILES: usize = 20_000;

/// Names relative to the chart, with `/` between their parts, and contents.
pub(super) type RawFiles = Vec<(String, Arc<[u8]>)>;

/// The files of a chart as they were saved, for those who copy a chart as well as load it.
#[derive(Debug, Clone)]
pub struct Source {
    origin: String,
    files: RawFiles,
    allowance: Allowance,
}

impl Source {
    /// Reads a folder, leaving out what its `.helmignore` names, or a `.tgz` file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let origin = path.components().as_path().display().to_string();
        if path.is_dir() {
            let mut allowance = Allowance::default();
            return Ok(Self { files: folder::read(path, &mut allowance)?, origin, allowance });
        }
        let file = std::fs::File::open(path).map_err(|error| Error::file(&origin, error))?;
        Self::from_archive(&origin, BufReader::new(file))
    }

    /// Reads the bytes of a `.tgz` file, which errors call `origin`.
    pub fn from_archive(origin: &str, bytes: impl BufRead) -> Result<Self, Error> {
        let mut allowance = Allowance::default();
        Ok(Self { files: archive::read(bytes, origin, &mut allowance)?, origin: origin.to_owned(), allowance })
    }

    /// Every name and content, those under `charts/` too. No name leads out of the chart's folder.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files.iter().map(|(name, bytes)| (name.as_str(), &**bytes))
    }

    /// Makes a chart of the files.
    pub fn load(mut self) -> Result<Chart, Error> {
        Ok(Chart::new(&Package::assemble(self.files, &self.origin, 0, &mut self.allowance)?))
    }
}

/// How much of the limits a chart and its subcharts have used.
#[derive(Debug, Clone, Default)]
pub(super) struct Allowance {
    entries: usize,
    bytes: u64,
}

impl Allowance {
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
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, size as usize).collect();
        reader.read_exact(Arc::make_mut(&mut bytes)).map_err(|error| Error::file(path, error))?;
        Ok(bytes.strip_prefix("\u{FEFF}".as_bytes()).map(Arc::from).unwrap_or(bytes))
    }
}
