//! Why scaffolding stopped. In every case the project is as it was before.

use std::io;
use std::path::PathBuf;

use super::source;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid {what} {value:?}: {advice}")]
    Invalid { what: &'static str, value: String, advice: &'static str },
    #[error("either --kind or --helm-chart is needed")]
    NothingToCreate,
    #[error("this folder is a project already; add a kind to it with `helm-operator create api`")]
    AlreadyAProject,
    #[error("there is no PROJECT file here; go to the project's folder, or start one with `helm-operator init`")]
    NotAProject,
    #[error("PROJECT has the layout {0}, which is not that of a Helm operator")]
    NotAHelmProject(String),
    #[error("{0} exists already; choose another --kind or --version")]
    ApiExists(String),
    #[error("the project has the group {existing:?}; to add {wanted:?} as well, put `multigroup: true` into PROJECT")]
    SecondGroup { existing: String, wanted: String },
    #[error("{kind} would have the CRD {crd}, which {other} has already; choose another --kind")]
    SameCrd { kind: String, other: String, crd: String },
    #[error(
        "every version of {kind} shows the same objects, so all share the chart {chart}; \
         leave out --helm-chart, or choose another --kind"
    )]
    SecondChart { kind: String, chart: String },
    #[error("{folder} holds {present}, and is not replaced by {wanted}; move it away, or pass --helm-chart {folder}")]
    OtherChart { folder: String, present: String, wanted: String },
    #[error("nothing was written, so as not to overwrite: {}; move those files away first", .0.join(", "))]
    WouldOverwrite(Vec<String>),
    #[error("{path}: {problem}")]
    Malformed { path: String, problem: String },
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Source(#[from] source::Error),
}

impl Error {
    pub(super) fn malformed(path: &str, problem: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(super) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.into(), source }
    }
}
