//! Where a chart and its dependencies come from: a folder, an archive, a URL, a Helm repository or an OCI registry.

mod download;
#[cfg(feature = "oci")]
mod oci;
mod repository;
mod vendor;

use std::io;
use std::path::{Path, PathBuf};

use helm_chart::{Chart, version_matches};
use sprig::semver::Version;

#[cfg(feature = "oci")]
use oci::fetch as fetch_oci;
use repository::{Repositories, Repository, parse_url};
pub use vendor::{Files, load_files};

/// The `--helm-chart` flags.
pub struct Source {
    pub chart: String,
    pub repository: Option<String>,
    pub version: Option<String>,
}

/// A chart as it was found, which may lack dependencies.
pub struct Found {
    pub chart: Chart,
    /// What `file://` dependencies are relative to. A chart that came in an archive may have none.
    pub folder: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a folder or an archive, a URL, or REPOSITORY/NAME from `helm repo list`; \
         with a bare name, add --helm-chart-repo URL"
    )]
    NotFound(String),
    #[error("{0} is not a URL like https://example.com/charts or oci://example.com/charts/name")]
    BadUrl(String),
    #[error("cannot fetch {what}: {cause}")]
    Unreachable { what: String, cause: String },
    #[error("{what} is larger than {mebibytes} MiB")]
    TooLarge { what: String, mebibytes: usize },
    #[error("{0} is not the index of a Helm repository")]
    NotAnIndex(String),
    #[error("{} is not a list of repositories as `helm repo add` writes it", .0.display())]
    BadRepositories(PathBuf),
    #[error("there is no repository {0:?}; add it with `helm repo add`")]
    UnknownRepository(String),
    #[error("{place} has no chart {name}")]
    NoChart { place: String, name: String },
    #[error("{place} has no version of {name} that meets {wanted:?}; the newest are {newest}")]
    NoVersion { place: String, name: String, wanted: String, newest: String },
    #[error("{what} has the digest {actual}, but its repository lists {listed}")]
    Digest { what: String, listed: String, actual: String },
    #[cfg(feature = "oci")]
    #[error("{0} is not a Helm chart: it has no chart layer")]
    NoChartLayer(String),
    #[cfg(not(feature = "oci"))]
    #[error("this binary was built without the feature \"oci\"; get {0} with `helm pull`")]
    NoOci(String),
    #[error("it is not in charts/, and {0}; run `helm dependency build` on the chart first")]
    NotVendored(&'static str),
    #[error("the dependency {name} of {chart}: {source}")]
    Dependency { chart: String, name: String, source: Box<Self> },
    #[error("the chart name {0:?} cannot be the name of a folder")]
    BadName(String),
    #[error("{from}: {source}")]
    Archive { from: String, source: helm_chart::Error },
    #[error("{}", .0.report())]
    Chart(#[from] helm_chart::Error),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

impl Error {
    /// HTTP clients keep the useful part, such as "connection refused", at the end of a chain of causes.
    fn unreachable(what: String, error: &dyn std::error::Error) -> Self {
        let mut cause = error.to_string();
        for inner in std::iter::successors(error.source(), |inner| inner.source()).map(ToString::to_string) {
            if !cause.contains(&inner) {
                cause = format!("{cause}: {inner}");
            }
        }
        Self::Unreachable { what, cause }
    }
}

pub struct Fetcher {
    repositories: Repositories,
}

impl Fetcher {
    pub fn new() -> Self {
        // This fails only if a provider is in place already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Self { repositories: Repositories::default() }
    }

    pub async fn find(&mut self, source: &Source) -> Result<Found, Error> {
        let (name, path) = (source.chart.as_str(), Path::new(&source.chart));
        let wanted = Wanted::new(source.version.as_deref());
        let (from, archive) = if let Some(repository) = &source.repository {
            (name.to_owned(), self.fetch_from(repository, name, &wanted).await?)
        } else if path.exists() {
            let chart = Chart::load(path)?;
            wanted.check(&chart, name)?;
            return Ok(Found { chart, folder: path.is_dir().then(|| path.to_owned()) });
        } else if name.starts_with("oci://") {
            (name.to_owned(), fetch_oci(name, &wanted).await?)
        } else if name.contains("://") {
            let url = parse_url(name)?;
            (download::shown(&url), download::get(&url, &download::Access::default()).await?)
        } else {
            let not_found = || Error::NotFound(name.to_owned());
            let (repository, chart) = name.split_once('/').ok_or_else(not_found)?;
            let repository = Repository::named(repository)?.ok_or_else(not_found)?;
            (name.to_owned(), self.repositories.fetch(&repository, chart, &wanted).await?)
        };
        let chart = open(&archive, &from)?;
        wanted.check(&chart, &from)?;
        Ok(Found { chart, folder: None })
    }

    /// `repository` is written as in the `dependencies` of a Chart.yaml.
    async fn fetch_from(&mut self, repository: &str, name: &str, wanted: &Wanted) -> Result<Vec<u8>, Error> {
        if repository.starts_with("oci://") {
            return fetch_oci(&format!("{}/{name}", repository.trim_end_matches('/')), wanted).await;
        }
        let repository = match repository.strip_prefix('@').or(repository.strip_prefix("alias:")) {
            Some(alias) => Repository::named(alias)?.ok_or_else(|| Error::UnknownRepository(alias.to_owned()))?,
            None => Repository::at(repository)?,
        };
        self.repositories.fetch(&repository, name, wanted).await
    }
}

fn open(archive: &[u8], from: &str) -> Result<Chart, Error> {
    Chart::from_archive(archive).map_err(|source| Error::Archive { from: from.to_owned(), source })
}

#[cfg(not(feature = "oci"))]
async fn fetch_oci(url: &str, _: &Wanted) -> Result<Vec<u8>, Error> {
    Err(Error::NoOci(url.to_owned()))
}

/// A version, or a constraint such as `^1.2`. None means the newest that is not a pre-release.
struct Wanted(Option<String>);

impl Wanted {
    fn new(version: Option<&str>) -> Self {
        Self(version.filter(|version| !version.is_empty()).map(str::to_owned))
    }

    /// Refuses a chart that did not come from a list of versions, and is not the one asked for.
    fn check(&self, chart: &Chart, place: &str) -> Result<(), Error> {
        match self.0 {
            Some(_) => self.pick(vec![(chart.version(), ())], chart.name(), place),
            None => Ok(()),
        }
    }

    fn pick<T>(&self, mut versions: Vec<(&str, T)>, name: &str, place: &str) -> Result<T, Error> {
        let (name, place) = (name.to_owned(), place.to_owned());
        if versions.is_empty() {
            return Err(Error::NoChart { place, name });
        }
        versions.sort_by_cached_key(|(version, _)| std::cmp::Reverse(Version::parse(version).ok()));
        let wanted = self.0.as_deref().unwrap_or("*");
        // Constraints ignore what follows a plus sign, so the very same text goes first.
        let same = versions.iter().position(|(version, _)| *version == wanted);
        match same.or_else(|| versions.iter().position(|(version, _)| version_matches(wanted, version))) {
            Some(index) => Ok(versions.swap_remove(index).1),
            None => {
                let newest = versions.iter().take(5).map(|(version, _)| *version).collect::<Vec<_>>().join(", ");
                Err(Error::NoVersion { place, name, wanted: wanted.to_owned(), newest })
            }
        }
    }
}
