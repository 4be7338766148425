//! A Helm repository: a server with an index.yaml that lists archives.

mod filter;
mod json;
mod read;

use std::sync::Arc;

use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, header};

use super::access::Login;
use super::address::{is_loopback, shown};
use super::http::{self, Client};
use super::package::{Content, MAX_ARCHIVE, Package, check_digest};
use super::registry::Registry;
use super::{Access, Error, Listing, Request};
use crate::memory::MIB;
use crate::sha256::Sha256;

/// This is several times the index of the largest public repositories. An index is never held whole.
const MAX_INDEX: usize = 256 * MIB;

pub struct IndexedRepository {
    /// It ends in a slash.
    base: Url,
    client: Client,
    access: Access,
    request: Request,
}

impl IndexedRepository {
    pub(super) fn new(url: &Url, access: Access, request: Request) -> Result<Self, Error> {
        let mut base = url.clone();
        base.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        let client = Client::new(&base, &access, request.purpose, request.memory.clone())?;
        Ok(Self { client, base, access, request })
    }

    pub(super) async fn list(&self, previous: &Listing) -> Result<Listing, Error> {
        let url = self.resolve("index.yaml")?;
        let unless_unchanged = |request: RequestBuilder| match &previous.etag {
            Some(etag) => request.header(header::IF_NONE_MATCH, etag),
            None => request,
        };
        let response = self.get(&url, unless_unchanged).await?;
        if response.status() == StatusCode::NOT_MODIFIED && previous.etag.is_some() {
            return Ok(previous.clone());
        }
        let etag = http::text(response.headers(), header::ETAG).map(str::to_owned);
        let entries = read::entries(self.client.body(&url, response, MAX_INDEX)?, &self.request).await?;
        Ok(Listing { etag, ..Listing::new(entries) })
    }

    pub(super) async fn fetch(
        &self,
        listing: &Listing,
        version: &str,
        digest: Option<Sha256>,
    ) -> Result<Package, Error> {
        let entry =
            listing.entry(version).ok_or_else(|| listing.lacks(shown(&self.base), &self.request.chart, version))?;
        if entry.location.is_empty() {
            return Err(Error::Incomplete {
                what: shown(&self.base),
                lack: format!("lists no URL for the version {version}"),
            });
        }
        let mut package = if entry.location.starts_with("oci://") {
            self.pull(&entry.location, version).await?
        } else {
            self.download(&self.resolve(&entry.location)?).await?
        };
        // An index has the digest of the archive, even where a registry serves that.
        package.digest = Sha256::of(package.archive().unwrap_or_default());
        digest.or(entry.digest).map_or(Ok(()), |expected| check_digest(&package.origin, expected, package.digest))?;
        Ok(package)
    }

    pub(super) async fn download(&self, url: &Url) -> Result<Package, Error> {
        let archive = self.client.body(url, self.get(url, |request| request).await?, MAX_ARCHIVE)?.collect().await?;
        Ok(Package {
            origin: shown(url),
            digest: Sha256::of(&archive.bytes),
            content: Content::Archive(Arc::new(archive)),
        })
    }

    async fn pull(&self, url: &str, version: &str) -> Result<Package, Error> {
        let is_same_host = url.trim_start_matches("oci://").split('/').next() == Some(self.host());
        let access = if is_same_host { self.access.clone() } else { self.access.for_other_host() };
        let (registry, named) = Registry::at_url(url, access, self.request.clone())?;
        // An index elsewhere must not be able to point requests at what listens on this machine.
        if registry.is_on_this_machine() && !is_loopback(&self.base) {
            return Err(Error::Incomplete {
                what: shown(&self.base),
                lack: "names a registry on a loopback address".into(),
            });
        }
        registry.fetch(named.tag.as_deref().unwrap_or(version), named.digest).await
    }

    /// An index may point anywhere, and the login is for the repository alone.
    async fn get(&self, url: &Url, describe: impl Fn(RequestBuilder) -> RequestBuilder) -> Result<Response, Error> {
        let is_trusted = url.origin() == self.base.origin() || self.access.passes_credentials;
        let login = if is_trusted { self.access.index_login(self.host())? } else { None };
        let log_in = |request: RequestBuilder| match &login {
            Some(Login { username, password, .. }) => request.basic_auth(username, Some(password)),
            None => request,
        };
        self.client.send(Method::GET, url, describe, log_in).await
    }

    /// With the port, if the URL has one.
    fn host(&self) -> &str {
        self.base.authority().rsplit('@').next().unwrap_or_default()
    }

    fn resolve(&self, reference: &str) -> Result<Url, Error> {
        let malformed = || Error::Malformed { what: format!("an entry of {}", shown(&self.base)), expected: "a URL" };
        let mut url = self.base.join(reference).map_err(|_| malformed())?;
        // The query may be a token for the whole repository.
        if url.query().is_none() && url.origin() == self.base.origin() {
            url.set_query(self.base.query());
        }
        Ok(url)
    }
}
