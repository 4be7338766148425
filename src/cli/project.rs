//! What `status` and `ui` take from the operator's project, if they run in one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Failure;
use crate::cluster::{ApiResource, Cluster};
use crate::preview::status::kinds::Watched;
use crate::watches::{self, Watch};

const DEFAULT_FILE: &str = "./watches.yaml";

#[derive(clap::Args)]
pub struct ProjectFlags {
    /// It gives the kinds if none is named, and their ignoreDifferences and health rules [default: ./watches.yaml]
    #[arg(long, value_name = "FILE")]
    watches_file: Option<PathBuf>,
}

impl ProjectFlags {
    /// Whether there is a watches.yaml to read, or the user has said that there is.
    pub fn is_in_project(&self) -> bool {
        self.watches_file.is_some() || Path::new(DEFAULT_FILE).exists()
    }

    /// Needs a render's stack. With `names_kind`, the command also works outside a project.
    pub fn watches(&self, names_kind: bool) -> Result<Vec<Watch>, Failure> {
        match watches::load(self.watches_file.as_deref().unwrap_or(DEFAULT_FILE.as_ref())) {
            Ok(loaded) => Ok(loaded.watches),
            Err(problems) if self.watches_file.is_some() => Err(problems.to_string().into()),
            Err(_) if names_kind => Ok(Vec::new()),
            Err(problems) => Err(format!("{problems}\nName a kind, or run this in the operator's project.").into()),
        }
    }
}

/// The kinds that `words` name, or else those of `watches`.
pub fn kinds(words: &[&str], watches: &[Watch], cluster: &Cluster) -> Result<Vec<Arc<ApiResource>>, Failure> {
    let catalog = cluster.discovery.catalog();
    let watched = Watched::find(watches, &catalog);
    if words.is_empty() {
        for kind in &watched.unserved {
            eprintln!("Warning: the cluster does not serve {kind}; run `make install`");
        }
        return Ok(watched.served);
    }
    let mut named = Vec::new();
    for word in words {
        let resource = watched.named(word, &catalog)?;
        if !named.contains(&resource) {
            named.push(resource);
        }
    }
    Ok(named)
}
