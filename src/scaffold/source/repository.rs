//! Helm repositories: an index.yaml that lists archives, and the user's own list of such repositories.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{env, fs};

use helm_chart::yaml;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::download::{self, Access, shown};
use super::{Error, Wanted};
use crate::scaffold::names::sha256_hex;

/// An entry of repositories.yaml, as `helm repo add` writes it.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Repository {
    name: String,
    pub url: String,
    pass_credentials_all: bool,
    #[serde(flatten)]
    access: Access,
}

/// Fetches from repositories, each index once.
#[derive(Default)]
pub struct Repositories {
    indexes: HashMap<Url, Value>,
}

impl Repository {
    pub fn named(name: &str) -> Result<Option<Self>, Error> {
        Ok(configured()?.into_iter().find(|repository| repository.name == name))
    }

    /// With the user's credentials, if they have added this repository.
    pub fn at(url: &str) -> Result<Self, Error> {
        let same = |repository: &Self| repository.url.trim_end_matches('/') == url.trim_end_matches('/');
        Ok(configured()?.into_iter().find(same).unwrap_or_else(|| Self { url: url.to_owned(), ..Self::default() }))
    }

    fn join(&self, reference: &str) -> Result<Url, Error> {
        let mut base = parse_url(&self.url)?;
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let mut url = base.join(reference).map_err(|_| Error::BadUrl(reference.to_owned()))?;
        // The query may be a token for the whole repository.
        if url.query().is_none() && url.origin() == base.origin() {
            url.set_query(base.query());
        }
        Ok(url)
    }
}

impl Repositories {
    /// The archive of the newest version of `name` that is wanted.
    pub async fn fetch(&mut self, repository: &Repository, name: &str, wanted: &Wanted) -> Result<Vec<u8>, Error> {
        let index_url = repository.join("index.yaml")?;
        if !self.indexes.contains_key(&index_url) {
            let bytes = download::get(&index_url, &repository.access).await?;
            let index = yaml::parse(&String::from_utf8_lossy(&bytes)).ok().filter(|index| index["entries"].is_object());
            self.indexes.insert(index_url.clone(), index.ok_or_else(|| Error::NotAnIndex(shown(&index_url)))?);
        }
        let entries = self.indexes[&index_url]["entries"][name].as_array().into_iter().flatten();
        let entries =
            entries.filter_map(|entry| Some((entry["version"].as_str()?, (entry["urls"][0].as_str()?, entry))));
        let (reference, entry) = wanted.pick(entries.collect(), name, &shown(&index_url))?;

        let url = repository.join(reference)?;
        let archive = if url.scheme() == "oci" {
            super::fetch_oci(reference, &Wanted::new(entry["version"].as_str())).await?
        } else {
            let mut access = repository.access.clone();
            // An index may point anywhere, and the password is for the repository alone.
            if url.origin() != index_url.origin() && !repository.pass_credentials_all {
                access.username.clear();
            }
            download::get(&url, &access).await?
        };
        let (listed, actual) = (entry["digest"].as_str().unwrap_or_default(), sha256_hex(&archive));
        if !listed.is_empty() && !listed.trim_start_matches("sha256:").eq_ignore_ascii_case(&actual) {
            return Err(Error::Digest { what: shown(&url), listed: listed.to_owned(), actual });
        }
        Ok(archive)
    }
}

pub fn parse_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::BadUrl(text.to_owned()))
}

/// A file of Helm's configuration: where `variable` says, or else at `default` in Helm's folder.
pub fn helm_config(variable: &str, default: &str) -> Option<PathBuf> {
    let path = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let user_config = || path("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(usual)));
    path(variable)
        .or_else(|| Some(path("HELM_CONFIG_HOME").or_else(|| Some(user_config()?.join("helm")))?.join(default)))
}

fn configured() -> Result<Vec<Repository>, Error> {
    let Some(path) = helm_config("HELM_REPOSITORY_CONFIG", "repositories.yaml").filter(|path| path.exists()) else {
        return Ok(Vec::new());
    };
    let text = fs::read_to_string(&path).map_err(|source| Error::Io { path: path.clone(), source })?;
    // Serde's message could quote a password.
    let read = |mut file: Value| serde_json::from_value::<Option<_>>(file.get_mut("repositories")?.take()).ok();
    match yaml::parse(&text) {
        Ok(Value::Null) => Ok(Vec::new()),
        parsed => parsed.ok().and_then(read).map(Option::unwrap_or_default).ok_or(Error::BadRepositories(path)),
    }
}
