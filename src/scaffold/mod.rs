//! An operator's project: writing one, adding and updating its kinds, checking it and bundling it.
//!
//! A command gathers all its changes in memory, and writes them only once nothing is left that could fail.

mod api;
mod argocd;
pub mod bundle;
pub mod catalog;
mod changes;
mod charts;
mod check;
mod crd;
mod dockerfile;
mod error;
mod manifests;
pub mod migrate;
mod names;
mod olm_rights;
pub mod operator_chart;
mod plural;
mod project;
mod rbac;
mod rewrite;
mod role;
mod templates;
mod text;
mod update;
mod vendor;
mod watches_file;

use std::path::Path;

pub use api::NewApi;
use changes::Changes;
pub use changes::Written;
pub use check::{Findings, check};
pub use error::Error;
pub use rbac::Rules;
pub use role::lacking_rights;
pub use text::scalar;
pub use update::{ChartChange, Update, update_api};

/// What a command did.
#[derive(Default)]
pub struct Report {
    pub written: Vec<Written>,
    /// What the user should know, each as a sentence or a few lines.
    pub notes: Vec<String>,
    /// The sample of the kind that was added, if one was.
    pub sample: Option<String>,
}

/// Starts a project in `root`, with a first kind if `api` is given.
pub async fn init(root: &Path, name: &str, domain: &str, api: Option<&NewApi>) -> Result<Report, Error> {
    let mut changes = Changes::new(root);
    if changes.read(project::FILE)?.is_some() {
        return Err(Error::AlreadyAProject);
    }
    names::check_project_name(name)?;
    names::check_domain(domain)?;
    for (path, content) in templates::project(name, domain) {
        changes.create(&path, content)?;
    }
    ignore_in_git(&mut changes)?;

    let mut report = Report::default();
    let prefix = names::name_prefix(name);
    if prefix != name {
        report.notes.push(format!("Object names start with {prefix}-, since a Service's cannot start with {name}-."));
    }
    if let Some(api) = api {
        api::add(&mut changes, api, &mut report).await?;
    }
    // The Dockerfile copies this folder, and git would not keep it empty.
    if api.is_none_or(|api| api.is_remote) {
        changes.create("helm-charts/.gitkeep", "")?;
    }
    Ok(Report { written: changes.write()?, ..report })
}

/// Adds a kind, or a version of one, to the project in `root`.
pub async fn create_api(root: &Path, api: &NewApi) -> Result<Report, Error> {
    let (mut changes, mut report) = (Changes::new(root), Report::default());
    api::add(&mut changes, api, &mut report).await?;
    Ok(Report { written: changes.write()?, ..report })
}

/// A new repository often has a .gitignore already, so this one file is added to.
fn ignore_in_git(changes: &mut Changes) -> Result<(), Error> {
    let mut text = changes.read(".gitignore")?.unwrap_or_default();
    for entry in ["/bin/", "/dist/"] {
        if !text.lines().any(|line| line == entry) {
            let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text = format!("{text}{separator}{entry}\n");
        }
    }
    changes.edit(".gitignore", text)
}
