//! Why an image cannot be made.

use std::io;
use std::path::PathBuf;

use crate::repository;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Watches(String),
    #[error("watches.yaml names {}, which is outside the project; put a copy under helm-charts/, and name that", .0.display())]
    OutsideProject(PathBuf),
    #[error("{} lies in {}, which goes into the image; name a folder outside it", output.display(), folder.display())]
    OutputInSource { output: PathBuf, folder: PathBuf },
    #[error("{} is neither a file nor a folder", .0.display())]
    NotAFile(PathBuf),
    #[error("{} cannot be in an image, because its name is not UTF-8", .0.display())]
    BadName(PathBuf),
    #[error("{image} cannot be the base: {why}")]
    UnusableBase { image: String, why: &'static str },
    #[error("{} holds other files than an OCI image layout; name an empty or a new folder", .0.display())]
    NotALayout(PathBuf),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Walk(#[from] walkdir::Error),
    #[error(transparent)]
    Chart(#[from] helm_chart::Error),
    #[error(transparent)]
    Registry(#[from] repository::Error),
}

impl Error {
    pub(super) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.into(), source }
    }
}
