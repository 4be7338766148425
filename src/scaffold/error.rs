//! Why scaffolding stopped. In every case the project is as it was before.

use std::io;
use std::path::PathBuf;

use crate::charts::NoChart;
use crate::repository;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid {what} {value:?}: {advice}")]
    Invalid { what: &'static str, value: String, advice: &'static str },
    #[error("{what} is not the name of an image: {source}")]
    Image { what: &'static str, source: crate::image::BadReference },
    #[error("either --kind or --helm-chart is needed")]
    NothingToCreate,
    #[error("this folder is a project already; add a kind to it with `helm-operator create api`")]
    AlreadyAProject,
    #[error("there is no PROJECT file here; go to the project's folder, or start one with `helm-operator init`")]
    NotAProject,
    #[error("PROJECT has the layout {0}, which is not that of a Helm operator")]
    NotAHelmProject(String),
    #[error("there is no watches.yaml here; go to the folder of the operator's project that has it")]
    NoWatches,
    #[error("this is a hybrid operator, whose image runs Go code of its own that this operator cannot replace")]
    Hybrid,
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
    #[error("{}", .0.report())]
    Repository(#[from] repository::Error),
    #[error("{}", .0.report())]
    Chart(#[from] helm_chart::Error),
    #[error(transparent)]
    Versions(#[from] NoChart),
    #[error("it is not in charts/, and {0}; run `helm dependency build` on the chart first")]
    NotVendored(&'static str),
    #[error("the dependency {name} of {chart}: {source}")]
    Dependency { chart: String, name: String, source: Box<Self> },
    #[error("the chart name {0:?} cannot be the name of a folder")]
    BadName(String),
    #[error("the chart needs Helm 4; give its watch `helmVersion: 4`, which `create api --helm-version 4` does. In Helm 3: {}", .0.report())]
    NeedsHelm4(helm_chart::Error),
    #[error(
        "a remote chart must be in a repository: pass oci://HOST/PATH, REPOSITORY/NAME, or a name with --helm-chart-repo"
    )]
    NotInARepository,
    #[error("no watch in watches.yaml is for the kind {0}")]
    UnknownKind(String),
    #[error("cannot update {kind}: {why}")]
    CannotUpdate { kind: String, why: String },
    #[error(
        "nothing was written, because existing resources could be refused or lose their releases:\n  {}\n\
         `helm-operator diff --all` shows what they hold. Pass --force to go on",
        .0.join("\n  ")
    )]
    NeedsForce(Vec<String>),
    #[error(transparent)]
    Watch(#[from] crate::watches::Problem),
}

impl Error {
    pub(super) fn malformed(path: &str, problem: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(super) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.into(), source }
    }
}
