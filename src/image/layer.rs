//! The layer with a project's files. This code is pure.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::Error;
use super::manifests::{Blob, LAYER};
use crate::sha256::Sha256;
use crate::watches::IMAGE_HOME;

/// The base image's user.
const OWNER: u64 = 1001;

pub struct Layer {
    pub(super) blob: Blob,
    /// The digest of the archive before it was compressed.
    pub(super) diff_id: Sha256,
}

impl Layer {
    /// `files` has the content of each by its path below the image's home.
    pub fn new(files: &BTreeMap<String, Vec<u8>>) -> Result<Self, Error> {
        Self::pack(files).map_err(Error::io(IMAGE_HOME))
    }

    fn pack(files: &BTreeMap<String, Vec<u8>>) -> io::Result<Self> {
        // The home itself gets no entry, so that the base decides about it.
        let folders = files.keys().flat_map(|name| Path::new(name).ancestors().skip(1));
        let folders: BTreeSet<_> = folders.filter(|folder| !folder.as_os_str().is_empty()).collect();
        let home = Path::new(IMAGE_HOME.trim_start_matches('/'));

        let mut archive = Builder::new(Vec::new());
        for folder in folders {
            archive.append_data(&mut header(EntryType::Directory, 0o755, 0), home.join(folder), io::empty())?;
        }
        for (name, content) in files {
            archive.append_data(
                &mut header(EntryType::Regular, 0o644, content.len()),
                home.join(name),
                &content[..],
            )?;
        }
        let archive = archive.into_inner()?;
        let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
        compressed.write_all(&archive)?;
        Ok(Self { blob: Blob::new(LAYER, compressed.finish()?), diff_id: Sha256::of(&archive) })
    }
}

/// The owner, the mode and the time on disk are left out, because they differ between two checkouts.
fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(OWNER);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
