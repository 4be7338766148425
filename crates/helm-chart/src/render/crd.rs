//! The files under `crds/`, which are not templates.

use std::fmt;
use std::sync::Arc;

use crate::package::Content;

/// A file under `crds/`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Crd {
    /// As in `chart/charts/subchart/crds/file.yaml`.
    pub path: String,
    /// The file's content, which is not a template.
    pub text: Arc<str>,
}

/// A file under `crds/` that has not been read yet. These can hold megabytes, and most reconciles need none of them.
#[derive(Clone)]
pub struct CrdFile {
    path: Arc<str>,
    content: Content,
}

impl CrdFile {
    pub(crate) fn new(path: Arc<str>, content: &Content) -> Self {
        Self { path, content: content.clone() }
    }

    /// The file's path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The length of the text, in bytes.
    pub fn size(&self) -> usize {
        self.content.len()
    }

    /// The SHA-256 of the text. A compressed file is not unpacked for it.
    pub fn digest(&self) -> [u8; 32] {
        self.content.sha256()
    }

    /// The path and the text. A compressed file is unpacked at each call.
    pub fn read(&self) -> Crd {
        Crd { path: self.path.to_string(), text: self.content.read_text() }
    }
}

impl fmt::Debug for CrdFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("CrdFile").field("path", &self.path).finish_non_exhaustive()
    }
}
