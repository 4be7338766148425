//! What the commands show without changing anything: `render`, `check` and `diff` for custom resources in files, and
//! `status` and `ui` for those in a cluster.

mod charts;
pub mod cluster;
pub mod fleet;
mod forecast;
mod input;
pub mod mirror;
mod origins;
mod proposal;
pub mod status;
mod unified;

use std::io;

use helm_chart::yaml;

pub use charts::Charts;
pub use forecast::{DryRuns, Forecaster};
pub use input::{Input, files_in, read};
pub use origins::{Line, origins};
pub use proposal::Proposal;
pub use unified::unified;

use crate::release;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {source}")]
    Unreadable { file: String, source: io::Error },
    #[error("{file}:{}: {}", source.line(), source.problem())]
    Syntax { file: String, source: yaml::Error },
    #[error("{file}: a {kind} needs metadata with a name, and labels and annotations that are strings")]
    Metadata { file: String, kind: String },
    #[error("none of these files holds a resource of a watched kind, which are: {0}")]
    NothingWatched(String),
    #[error("{resource}: {}", report(source))]
    Release { resource: String, source: Box<release::Error> },
    /// One of the others, as text in which the values of Secrets are masked.
    #[error("{0}")]
    Redacted(String),
}

/// A template error is shown with the lines around it.
fn report(error: &release::Error) -> String {
    match error {
        release::Error::Render(error) => error.report(),
        other => other.to_string(),
    }
}
