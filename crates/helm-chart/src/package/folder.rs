//! Reads the files of a chart's folder into memory.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::allowance::{Allowance, RawFiles};
use super::ignore::Rules;
use crate::Error;

const MAX_FOLDER_DEPTH: usize = 32;

pub(crate) fn read(folder: &Path, allowance: &mut Allowance) -> Result<RawFiles, Error> {
    let root = folder.canonicalize().map_err(|error| Error::file(folder.display(), error))?;
    let ignore_file = folder.join(".helmignore");
    let rules = match fs::metadata(&ignore_file) {
        Ok(metadata) if metadata.is_file() => read_file(&ignore_file, metadata.len(), allowance)?,
        _ => Arc::default(),
    };
    let rules = Rules::parse(&ignore_file.display().to_string(), &rules)?;
    let mut walk = Walk { root, rules, allowance, files: Vec::new() };
    walk.folder(folder, "")?;
    Ok(walk.files)
}

struct Walk<'a> {
    root: PathBuf,
    rules: Rules,
    allowance: &'a mut Allowance,
    files: RawFiles,
}

impl Walk<'_> {
    /// Goes by name, as Helm does: that is the order in which CRDs are printed.
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<(), Error> {
        if prefix.matches('/').count() > MAX_FOLDER_DEPTH {
            let problem = format!("folders are nested more than {MAX_FOLDER_DEPTH} deep, or a link makes a loop");
            return Err(Error::file(folder.display(), problem));
        }
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| Error::file(folder.display(), error))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
            let unreadable = |error| Error::file(path.display(), error);
            let metadata = fs::metadata(&path);
            if self.rules.ignores(&name, metadata.as_ref().is_ok_and(fs::Metadata::is_dir)) {
                continue;
            }
            let metadata = metadata.map_err(unreadable)?;
            self.allowance.count(&name)?;
            if entry.file_type().map_err(unreadable)?.is_symlink()
                && !path.canonicalize().map_err(unreadable)?.starts_with(&self.root)
            {
                return Err(Error::file(path.display(), "the link leads out of the chart; put a copy in its place"));
            }
            if metadata.is_dir() {
                self.folder(&path, &format!("{name}/"))?;
            } else if metadata.is_file() {
                self.files.push((name, read_file(&path, metadata.len(), self.allowance)?));
            } else {
                return Err(Error::file(path.display(), "not a regular file"));
            }
        }
        Ok(())
    }
}

fn read_file(path: &Path, size: u64, allowance: &mut Allowance) -> Result<Arc<[u8]>, Error> {
    let file = fs::File::open(path).map_err(|error| Error::file(path.display(), error))?;
    allowance.read(&path.display().to_string(), size, file)
}
