//! Finds a chart by the words that people give to `helm`: a path, a URL, `REPOSITORY/NAME`, or a name and a repository.

use std::path::{Path, PathBuf};

use helm_chart::{Chart, HelmVersion, Source};

use super::address::parse_url;
use super::index::IndexedRepository;
use super::registry::Registry;
use super::{
    Access, Address, Entry, Error, Flags, Listing, Package, Purpose, Repository, Request, Wanted, helm_config,
};

/// A chart as it is named on a command line.
#[derive(Clone)]
pub struct Reference {
    pub chart: String,
    pub repository: Option<String>,
    pub version: Option<String>,
}

/// A chart as it was found, which may lack dependencies.
pub struct Found {
    pub chart: Chart,
    /// What `file://` dependencies are relative to. A chart that came in an archive has none.
    pub folder: Option<PathBuf>,
}

/// Fetches for a command, with the user's own logins.
#[derive(Default)]
pub struct Locator {
    pub flags: Flags,
    pub helm: HelmVersion,
}

impl Reference {
    /// The repository as a Chart.yaml would name it, and the chart's name there. `None` for a path, or the URL of an archive.
    pub fn in_repository(&self) -> Result<Option<(String, String)>, Error> {
        if let Some(repository) = &self.repository {
            return Ok(Some((resolve_alias(repository)?, self.chart.clone())));
        }
        let Some((repository, name)) = self.chart.rsplit_once('/').filter(|_| !Path::new(&self.chart).exists()) else {
            return Ok(None);
        };
        if repository.starts_with("oci://") {
            let name = name.split([':', '@']).next().unwrap_or_default();
            return Ok(Some((repository.to_owned(), name.to_owned())));
        }
        Ok(helm_config::added_as(repository)?.map(|added| (added.url, name.to_owned())))
    }
}

impl Locator {
    pub async fn find(&self, reference: &Reference) -> Result<Found, Error> {
        let (name, path) = (reference.chart.as_str(), Path::new(&reference.chart));
        let wanted = Wanted::or_newest(reference.version.as_deref())?;
        let (chart, origin, folder) = if reference.repository.is_none() && path.exists() {
            (Source::read(path)?.for_helm(self.helm).load()?, name.to_owned(), path.is_dir().then(|| path.to_owned()))
        } else {
            let package = self.fetch_named(reference, &wanted).await?;
            (self.open(&package).await?, package.origin, None)
        };
        // A chart that did not come from a list of versions may not be the one that was asked for.
        if reference.version.is_some() {
            check_version(&chart, &wanted, &origin)?;
        }
        Ok(Found { chart, folder })
    }

    async fn fetch_named(&self, reference: &Reference, wanted: &Wanted) -> Result<Package, Error> {
        let name = reference.chart.as_str();
        if reference.repository.is_none() && name.starts_with("oci://") {
            let (registry, named) = Registry::at_url(name, self.access(Access::default())?, self.request(""))?;
            if named.tag.is_some() || named.digest.is_some() {
                return registry.fetch(&named.tag.unwrap_or_default(), named.digest).await;
            }
        } else if reference.repository.is_none() && name.contains("://") {
            let url = parse_url(name)?;
            return IndexedRepository::new(&url, self.access(Access::default())?, self.request(""))?
                .download(&url)
                .await;
        }
        let (repository, chart) = reference.in_repository()?.ok_or_else(|| Error::NotFound(name.to_owned()))?;
        self.fetch(&repository, &chart, wanted).await
    }

    /// The newest wanted version of `chart`. `repository` is written as in the `dependencies` of a Chart.yaml.
    pub async fn fetch(&self, repository: &str, chart: &str, wanted: &Wanted) -> Result<Package, Error> {
        let address = Address::parse(&resolve_alias(repository)?)?;
        let repository = Repository::new(&address, self.access(Access::of_user(&address)?)?, self.request(chart))?;
        let listing = repository.list(Some(wanted), &Listing::default()).await?;
        let entry = listing.pick(wanted).ok_or_else(|| listing.lacks(&address, chart, wanted.as_str()))?;
        repository.fetch(&listing, &entry.version, wanted.digest).await
    }

    pub async fn open(&self, package: &Package) -> Result<Chart, Error> {
        package.load(self.helm, &Default::default(), Ok).await
    }

    /// As with Helm, a person may name a repository that has no TLS.
    fn access(&self, mut configured: Access) -> Result<Access, Error> {
        configured.apply(&self.flags)?;
        Ok(Access { allows_plain_http: true, ..configured })
    }

    fn request(&self, chart: &str) -> Request {
        Request { chart: chart.to_owned(), helm: self.helm, purpose: Purpose::Command, memory: Default::default() }
    }
}

/// `@NAME` and `alias:NAME` stand for a repository that the user has added.
fn resolve_alias(repository: &str) -> Result<String, Error> {
    match repository.strip_prefix('@').or(repository.strip_prefix("alias:")) {
        Some(alias) => Ok(helm_config::added_as(alias)?.ok_or_else(|| Error::UnknownRepository(alias.to_owned()))?.url),
        None => Ok(repository.to_owned()),
    }
}

/// Fails if the chart at `place` does not have a version that is wanted.
pub fn check_version(chart: &Chart, wanted: &Wanted, place: &str) -> Result<(), Error> {
    let only = Listing::new(Vec::from_iter(Entry::new(chart.version(), None, "")));
    only.pick(wanted).map(drop).ok_or_else(|| only.lacks(place, chart.name(), wanted.as_str()))
}
