//! Lists and fetches the versions of a chart: from a Helm repository, an OCI registry or a folder.
//!
//! The operator, `template`, `init` and `create api` all fetch with this code. `versions` picks among what is listed, and
//! `locate` finds a chart by the words that people give to `helm`. `image` reaches a registry with the same logins.

mod access;
mod address;
mod docker_config;
mod error;
mod folder;
mod helm_config;
mod http;
mod index;
mod locate;
mod package;
mod registry;
mod versions;

pub use access::{Access, Flags};
pub use address::Address;
pub use error::Error;
pub use locate::{Found, Locator, Reference, check_version};
pub use package::{Package, check_complete};
pub use registry::ImageRepository;
pub use versions::{Entry, Listing, Wanted};

use helm_chart::HelmVersion;

use crate::memory::Background;
use crate::sha256::Sha256;
use folder::Folder;
use index::IndexedRepository;
use registry::Registry;

/// One chart in one repository.
pub enum Repository {
    Indexed(Box<IndexedRepository>),
    Registry(Box<Registry>),
    Folder(Folder),
}

/// Who asks, and for which chart.
#[derive(Clone)]
pub struct Request {
    pub chart: String,
    pub helm: HelmVersion,
    pub purpose: Purpose,
    pub memory: Background,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A person waits for the answer, and gets a progress bar.
    Command,
    /// The answer may change releases, so a folder that is being written is given time to settle.
    Operator,
    /// An image is uploaded, which needs the right to write and may take long.
    Push,
}

impl Repository {
    /// Makes no request yet.
    pub fn new(address: &Address, access: Access, request: Request) -> Result<Self, Error> {
        Ok(match address {
            Address::Indexed(url) => Self::Indexed(Box::new(IndexedRepository::new(url, access, request)?)),
            Address::Registry { host, path } => Self::Registry(Box::new(Registry::new(host, path, access, request)?)),
            Address::Folder(path) => Self::Folder(Folder::new(path, request)),
        })
    }

    /// Lists every version, or at least `wanted`. What has not changed is taken from `previous`.
    pub async fn list(&self, wanted: Option<&Wanted>, previous: &Listing) -> Result<Listing, Error> {
        match self {
            Self::Indexed(repository) => repository.list(previous).await,
            Self::Registry(registry) => registry.list(wanted, previous).await,
            Self::Folder(folder) => folder.list(previous).await,
        }
    }

    /// Asks for the current digests of these versions, where the list itself does not give them.
    pub async fn add_digests(&self, listing: &mut Listing, is_needed: impl Fn(&str) -> bool) -> Result<(), Error> {
        if let Self::Registry(registry) = self {
            for entry in listing.entries.iter_mut().filter(|entry| is_needed(&entry.version)) {
                entry.digest = registry.digest_of(&entry.version).await?.or(entry.digest);
            }
        }
        Ok(())
    }

    /// Fetches a version, and checks that it has `digest`, or else the digest that is listed for it.
    pub async fn fetch(&self, listing: &Listing, version: &str, digest: Option<Sha256>) -> Result<Package, Error> {
        match self {
            Self::Indexed(repository) => repository.fetch(listing, version, digest).await,
            // A registry needs no list, and serves a digest even after its tag has moved.
            Self::Registry(registry) => registry.fetch(version, digest).await,
            Self::Folder(folder) => folder.fetch(listing, version, digest),
        }
    }
}
