//! Changes to a project's files, gathered in memory and then written all together or not at all.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use helm_chart::yaml;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::Error;

pub struct Changes {
    root: PathBuf,
    files: BTreeMap<String, Change>,
    /// Files that were to be created, and exist with other content.
    conflicts: Vec<String>,
}

struct Change {
    /// `None` for a new file.
    before: Option<Vec<u8>>,
    /// `None` for a file that is removed.
    after: Option<Vec<u8>>,
}

/// A file that was written, by its path in the project.
#[derive(Debug, PartialEq, Eq)]
pub enum Written {
    Created(String),
    Edited(String),
    Removed(String),
}

impl Changes {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), files: BTreeMap::new(), conflicts: Vec::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A file's text, with the changes so far.
    pub fn read(&self, path: &str) -> Result<Option<String>, Error> {
        let bytes = match self.files.get(path) {
            Some(change) => change.after.clone(),
            None => self.on_disk(path)?,
        };
        bytes.map(String::from_utf8).transpose().map_err(|error| Error::malformed(path, error))
    }

    /// The YAML or JSON documents of a file on disk. A missing file has none.
    pub fn documents(&self, path: &str) -> Result<Vec<Value>, Error> {
        let text = yaml::decode(&self.on_disk(path)?.unwrap_or_default());
        text.and_then(|text| yaml::documents(&text)).map_err(|error| Error::malformed(path, error))
    }

    /// Adds a file. If one with other content is there, [`Self::write`] will refuse.
    pub fn create(&mut self, path: &str, content: impl Into<Vec<u8>>) -> Result<(), Error> {
        let after = content.into();
        match self.on_disk(path)? {
            Some(before) if before == after => {}
            Some(_) => self.conflicts.push(path.to_owned()),
            None => drop(self.files.insert(path.to_owned(), Change { before: None, after: Some(after) })),
        }
        Ok(())
    }

    /// Sets the text of a file, which the caller has derived from [`Self::read`].
    pub fn edit(&mut self, path: &str, text: String) -> Result<(), Error> {
        self.set(path, Some(text.into_bytes()))
    }

    /// Gives a file this content whatever it holds now, or removes it.
    pub fn set(&mut self, path: &str, after: Option<Vec<u8>>) -> Result<(), Error> {
        let before = self.on_disk(path)?;
        if before == after {
            self.files.remove(path);
        } else {
            self.files.insert(path.to_owned(), Change { before, after });
        }
        Ok(())
    }

    /// The files on disk below a folder, by their path in the project. Hidden ones, such as Git's, are not listed.
    pub fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        let start = self.root.join(folder);
        if !fs::exists(&start).map_err(Error::io(folder))? {
            return Ok(Vec::new());
        }
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        let mut paths = Vec::new();
        for entry in WalkDir::new(&start).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let entry = entry.map_err(|error| Error::io(folder)(error.into()))?;
            if !entry.file_type().is_dir() {
                paths.push(entry.path().strip_prefix(&self.root).unwrap_or(entry.path()).display().to_string());
            }
        }
        Ok(paths)
    }

    /// Removes every file that [`Self::list`] finds, apart from those that are set afterwards.
    pub fn clear(&mut self, folder: &str) -> Result<(), Error> {
        self.list(folder)?.iter().try_for_each(|path| self.set(path, None))
    }

    pub fn write(self) -> Result<Vec<Written>, Error> {
        if !self.conflicts.is_empty() {
            return Err(Error::WouldOverwrite(self.conflicts));
        }
        let mut undo = Undo::default();
        for (path, change) in &self.files {
            let path = self.root.join(path);
            if let Err(error) = undo.write(&path, change) {
                undo.run();
                return Err(Error::io(path)(error));
            }
        }
        for (path, _) in self.files.iter().filter(|(_, change)| change.after.is_none()) {
            // This ends at the first folder that is not empty.
            let _ = self.root.join(path).ancestors().skip(1).try_for_each(fs::remove_dir);
        }
        let written = |(path, change): (String, Change)| match (change.before, change.after) {
            (None, _) => Written::Created(path),
            (Some(_), Some(_)) => Written::Edited(path),
            (Some(_), None) => Written::Removed(path),
        };
        Ok(self.files.into_iter().map(written).collect())
    }

    pub fn on_disk(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        match fs::read(self.root.join(path)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(path)(error)),
        }
    }
}

/// What has been done to the disk so far.
#[derive(Default)]
struct Undo<'a> {
    folders: Vec<PathBuf>,
    files: Vec<(PathBuf, Option<&'a [u8]>)>,
}

impl<'a> Undo<'a> {
    fn write(&mut self, path: &Path, change: &'a Change) -> io::Result<()> {
        let Some(after) = &change.after else {
            self.files.push((path.to_owned(), change.before.as_deref()));
            return fs::remove_file(path);
        };
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            self.folders.push(folder.to_owned());
        }
        let is_new = change.before.is_none();
        let mut file = fs::File::options().write(true).create_new(is_new).truncate(!is_new).open(path)?;
        self.files.push((path.to_owned(), change.before.as_deref()));
        file.write_all(after)?;
        if is_new && after.starts_with(b"#!") {
            file.set_permissions(Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// Goes on past failures: the error that led here is the one to report.
    fn run(self) {
        for (path, before) in self.files {
            let _ = before.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes));
        }
        for folder in self.folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_puts_everything_back() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("edited"), "old").unwrap();
        let mut changes = Changes::new(dir.path());
        changes.edit("edited", "new".into()).unwrap();
        changes.create("folder/created", "new").unwrap();
        changes.create("raced", "new").unwrap();
        fs::write(dir.path().join("raced"), "theirs").unwrap();

        assert!(changes.write().is_err());
        assert_eq!(fs::read_to_string(dir.path().join("edited")).unwrap(), "old");
        assert_eq!(fs::read_to_string(dir.path().join("raced")).unwrap(), "theirs");
        assert!(!dir.path().join("folder").exists());
    }
}
