//! Reads the files of a `.tgz` into memory. Nothing is ever unpacked to disk.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use flate2::bufread::MultiGzDecoder;

use super::allowance::{Allowance, RawFiles};
use crate::Error;

/// The most that may come between the contents of two files. The `tar` crate holds long names and PAX records in
/// memory, whatever size their headers claim.
const MAX_HEADER_SIZE: u64 = 64 << 10;

pub(crate) fn read(mut reader: impl BufRead, origin: &str, allowance: &mut Allowance) -> Result<RawFiles, Error> {
    let damaged = |error: io::Error| Error::file(origin, format_args!("the archive is damaged: {error}"));
    if !reader.fill_buf().map_err(damaged)?.starts_with(&[0x1F, 0x8B]) {
        return Err(Error::file(origin, "not a chart: expected a folder or a gzipped tar archive"));
    }
    let ration = Cell::new(MAX_HEADER_SIZE);
    let mut archive = tar::Archive::new(Rationed { inner: MultiGzDecoder::new(reader), ration: &ration });
    let mut files = Vec::new();
    for entry in archive.entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let stored_name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let path = describe(origin, &stored_name);
        allowance.count(&path)?;
        let kind = entry.header().entry_type();
        let link = entry.link_name_bytes().filter(|_| kind.is_symlink() || kind.is_hard_link());
        let link = link.map(|target| String::from_utf8_lossy(&target).into_owned());

        ration.set(entry.size().saturating_add(MAX_HEADER_SIZE));
        let bytes = allowance.read(&path, entry.size(), entry)?;
        ration.set(MAX_HEADER_SIZE);
        if kind.is_dir() || kind.is_pax_global_extensions() || stored_name.ends_with('/') {
            continue;
        }
        let name =
            inside_chart(&stored_name).ok_or_else(|| Error::file(&path, "the path is outside the chart's folder"))?;
        // Helm takes a link for an empty file.
        if let Some(target) = link {
            let full = if kind.is_symlink() { format!("{stored_name}/../{target}") } else { target.clone() };
            if target.starts_with('/') || inside_chart(&full).is_none() {
                return Err(Error::file(&path, "the link leads out of the chart"));
            }
        }
        files.push((name, bytes));
    }
    Ok(files)
}

/// An entry's name for messages. Escaping is slow, and few names need it.
fn describe(origin: &str, stored_name: &str) -> String {
    if stored_name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        [origin, ": ", stored_name].concat()
    } else {
        format!("{origin}: {}", stored_name.escape_debug())
    }
}

/// Takes the chart's folder off the front of a name, if the rest stays inside it.
fn inside_chart(stored_name: &str) -> Option<String> {
    let (_, name) =
        stored_name.split_once('/').filter(|(_, name)| !name.starts_with('/') && name.get(1..3) != Some(":/"))?;
    let mut parts = Vec::new();
    for part in name.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}

struct Rationed<'a, R> {
    inner: R,
    ration: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buf)?;
        let left = self.ration.get().checked_sub(len as u64);
        self.ration.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(len)
    }
}
