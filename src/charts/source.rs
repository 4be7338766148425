//! One watch's repository: its last list of versions, and the loading of one of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use helm_chart::{Chart, HelmVersion};
use serde_json::Value;
use sprig::semver::Version;

use super::choose::{self, Offered};
use super::{Candidate, Choice, Library, Refusal, Situation};
use crate::cluster::{Api, ApiResource, ObjectRef};
use crate::json;
use crate::repository::{Access, Error, Listing, Purpose, Repository, Request, check_complete};
use crate::sha256::Sha256;
use crate::storage::ChartId;
use crate::sync::lock;
use crate::watches::{LoadedChart, RepositoryChart};

/// Where `pullSecret` is read from.
#[derive(Clone)]
pub struct PullSecrets {
    pub api: Api,
    pub namespace: String,
}

pub struct ChartSource {
    pub chart: Arc<RepositoryChart>,
    request: Request,
    /// Without these, the user's own logins are used.
    secrets: Option<PullSecrets>,
    library: Arc<Library>,
    /// It is dropped when the server or the login fails. So a pull Secret is read again once it stops working, and never
    /// at rest.
    connection: Mutex<Option<Arc<Repository>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last list that could be read. It stays through an outage.
    listing: Option<Arc<Listing>>,
    /// Why the last try to list has failed, if it has.
    list_error: Option<String>,
    first_loaded: HashMap<String, Sha256>,
}

impl ChartSource {
    pub fn new(
        chart: &Arc<RepositoryChart>,
        helm: HelmVersion,
        purpose: Purpose,
        secrets: Option<PullSecrets>,
        library: &Arc<Library>,
    ) -> Self {
        Self {
            request: Request { chart: chart.name.clone(), helm, purpose, memory: library.memory.clone() },
            chart: chart.clone(),
            secrets,
            library: library.clone(),
            connection: Mutex::default(),
            state: Mutex::default(),
        }
    }

    pub fn listing(&self) -> Option<Arc<Listing>> {
        lock(&self.state).listing.clone()
    }

    /// Whether the first try to list has ended, either way.
    pub fn has_tried_to_list(&self) -> bool {
        let state = lock(&self.state);
        state.listing.is_some() || state.list_error.is_some()
    }

    pub fn choose(&self, release: Situation) -> Result<Choice, Refusal> {
        let state = lock(&self.state);
        let offered = Offered { listing: state.listing.as_deref(), first_loaded: &state.first_loaded };
        choose::choose(&self.chart, offered, release)
    }

    /// Says why the list has no version that is `wanted`.
    pub fn lacks(&self, wanted: &str) -> Error {
        let state = lock(&self.state);
        let cause = state.list_error.as_deref().unwrap_or("the repository has not answered yet");
        match &state.listing {
            Some(listing) => listing.lacks(&self.chart.address, &self.chart.name, wanted),
            None => Error::Incomplete {
                what: format!("the chart {}", self.chart.name),
                lack: format!("cannot be listed: {cause}"),
            },
        }
    }

    /// The chart, if it is in memory.
    pub fn held(&self, id: &ChartId) -> Option<Arc<LoadedChart>> {
        self.library.get(&self.chart.name, id, self.request.helm)
    }

    /// Lists the versions, with the current digests of the newest and of those that are in use.
    pub async fn list(&self, is_in_use: impl Fn(&str) -> bool) -> Result<Arc<Listing>, Error> {
        let previous = self.listing().unwrap_or_default();
        let only_one = Some(&self.chart.version).filter(|version| version.as_str() == self.chart.allowed.as_str());
        let result = async {
            let repository = self.connect().await?;
            let mut listing = repository.list(only_one, &previous).await?;
            let newest = listing.pick(&self.chart.version).map(|entry| entry.version.clone());
            repository
                .add_digests(&mut listing, |version| newest.as_deref() == Some(version) || is_in_use(version))
                .await?;
            Ok(Arc::new(listing))
        };
        let result = result.await.inspect_err(|_| self.disconnect());
        let mut state = lock(&self.state);
        state.list_error = result.as_ref().err().map(Error::to_string);
        state.listing = result.as_ref().ok().cloned().or(state.listing.take());
        result
    }

    /// Fetches and parses the chart, unless it is in memory.
    pub async fn load(&self, wanted: &Candidate) -> Result<(ChartId, Arc<LoadedChart>), Error> {
        if let Some(id) = wanted.id()
            && let Some(chart) = self.held(&id)
        {
            return Ok((id, chart));
        }
        let repository = self.connect().await?;
        let listing = match (self.listing(), &*repository) {
            (Some(listing), _) => listing,
            (None, Repository::Registry(_)) => Arc::default(),
            (None, _) => return Err(self.lacks(&wanted.version)),
        };
        let package = repository.fetch(&listing, &wanted.version, wanted.digest).await.inspect_err(|error| {
            if !error.is_about_the_chart() {
                self.disconnect();
            }
        })?;
        let id = ChartId { version: wanted.version.clone(), digest: package.digest };
        let (origin, name, version) = (package.origin.clone(), self.chart.name.clone(), id.version.clone());
        let finish = move |chart| {
            check_identity(&origin, &chart, &name, &version)?;
            check_complete(&origin, &chart)?;
            Ok(Arc::new(LoadedChart::new(chart)))
        };
        let chart = package.load(self.request.helm, &self.request.memory, finish).await?;
        let origin = package.origin.clone();
        drop(package);
        self.library.add(id.clone(), chart.clone()).map_err(|shortage| Error::Memory { what: origin, shortage })?;

        // A digest from a pin or a record must not decide what other releases get.
        let listed = listing.entry(&id.version).and_then(|entry| entry.digest);
        if wanted.digest.is_none() || wanted.digest == listed {
            lock(&self.state).first_loaded.entry(id.version.clone()).or_insert(id.digest);
        }
        Ok((id, chart))
    }

    async fn connect(&self) -> Result<Arc<Repository>, Error> {
        if let Some(repository) = lock(&self.connection).clone() {
            return Ok(repository);
        }
        let access = match (&self.chart.pull_secret, &self.secrets) {
            (Some(name), Some(secrets)) => secrets.read(name).await?,
            _ => Access::of_user(&self.chart.address)?,
        };
        let (address, request) = (self.chart.address.clone(), self.request.clone());
        // Reading the system's certificates takes a few milliseconds.
        let repository = Arc::new(crate::sync::offload(move || Repository::new(&address, access, request)).await?);
        *lock(&self.connection) = Some(repository.clone());
        Ok(repository)
    }

    fn disconnect(&self) {
        *lock(&self.connection) = None;
    }
}

impl PullSecrets {
    pub async fn read(&self, name: &str) -> Result<Access, Error> {
        let secret = ObjectRef::new(ApiResource::well_known("v1", "Secret"), &self.namespace, name);
        let what = format!("{secret}, which pullSecret names,");
        let unusable = |why: String| Error::Credentials { what: what.clone(), why };
        let found: Option<Value> = self.api.get_as(&secret).await.map_err(|error| unusable(error.to_string()))?;
        let found = found.ok_or_else(|| unusable("it does not exist".into()))?;
        let decode = |(key, text): (&String, &Value)| {
            (key.clone(), BASE64_STANDARD.decode(json::text(text)).unwrap_or_default())
        };
        Access::from_secret(&what, &found["data"].as_object().into_iter().flatten().map(decode).collect())
    }
}

/// A digest can name any chart of a repository, so this is what holds a pin to `allowedVersions`.
fn check_identity(origin: &str, chart: &Chart, name: &str, version: &str) -> Result<(), Error> {
    if chart.name() == name && Version::parse(chart.version()).ok() == Version::parse(version).ok() {
        return Ok(());
    }
    let found = json::shorten(format!("{} {}", chart.name(), chart.version()), 200);
    Err(Error::OtherChart { what: origin.to_owned(), found, expected: format!("{name} {version}") })
}
