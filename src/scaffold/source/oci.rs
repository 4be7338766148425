//! Charts in OCI registries.

use std::net::IpAddr;
use std::path::PathBuf;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::Value;

use super::download::{CONNECT_TIMEOUT, Download, READ_TIMEOUT, USER_AGENT};
use super::repository::helm_config;
use super::{Error, Wanted};
use crate::scaffold::text::pattern;

/// The second is what Helm wrote before 3.7.
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

/// The archive at `oci://host/path`, which may end in a tag or a digest. The client checks every digest.
pub async fn fetch(url: &str, wanted: &Wanted) -> Result<Vec<u8>, Error> {
    let bad_url = || Error::BadUrl(url.to_owned());
    let (host, path) = url.trim_start_matches("oci://").split_once('/').ok_or_else(bad_url)?;
    let (path, digest) = path.split_once('@').map_or((path, None), |(path, digest)| (path, Some(digest)));
    let (path, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
    // A tag cannot hold the plus sign of a version, so Helm writes an underscore.
    let tagged = |version: &str| Reference::with_tag(host.to_owned(), path.to_owned(), version.replace('+', "_"));

    let registry = Registry::connect(url, host).await?;
    let reference = match (digest, tag.or(exact(wanted))) {
        (Some(digest), _) => Reference::with_digest(host.to_owned(), path.to_owned(), digest.to_owned()),
        (None, Some(version)) => tagged(version),
        (None, None) => {
            let versions: Vec<_> = registry.tags(&tagged("")).await?.iter().map(|tag| tag.replace('_', "+")).collect();
            tagged(wanted.pick(versions.iter().map(|version| (version.as_str(), version)).collect(), path, host)?)
        }
    };
    registry.chart(&reference).await
}

/// One full version needs no list of tags, which some registries do not give out.
fn exact(wanted: &Wanted) -> Option<&str> {
    wanted.0.as_deref().filter(|version| pattern(r"^\d+\.\d+\.\d+([-+]\S+)?$").is_match(version))
}

struct Registry<'a> {
    url: &'a str,
    client: Client,
    auth: RegistryAuth,
}

impl<'a> Registry<'a> {
    async fn connect(url: &'a str, host: &str) -> Result<Self, Error> {
        let config = ClientConfig {
            protocol: if speaks_plain_http(host).await { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            user_agent: USER_AGENT,
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| Error::unreachable(url.to_owned(), &error))?;
        Ok(Self { url, client, auth: credentials(host).unwrap_or(RegistryAuth::Anonymous) })
    }

    async fn tags(&self, repository: &Reference) -> Result<Vec<String>, Error> {
        const PAGE: usize = 100;
        let mut tags: Vec<String> = Vec::new();
        loop {
            let page = self.client.list_tags(repository, &self.auth, Some(PAGE), tags.last().map(String::as_str)).await;
            let page = page.map_err(|error| self.failed(&error))?.tags;
            // Some registries ignore paging, and send everything each time.
            let is_last = page.len() != PAGE || page.last() == tags.last();
            tags.extend(page);
            if is_last {
                return Ok(tags);
            }
        }
    }

    async fn chart(&self, reference: &Reference) -> Result<Vec<u8>, Error> {
        let manifest = self.client.pull_image_manifest(reference, &self.auth).await;
        let (manifest, _) = manifest.map_err(|error| self.failed(&error))?;
        let layer = manifest.layers.iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
        let layer = layer.ok_or_else(|| Error::NoChartLayer(self.url.to_owned()))?;
        let mut blob = self.client.pull_blob_stream(reference, layer).await.map_err(|error| self.failed(&error))?;
        let mut download = Download::new(self.url.to_owned(), blob.content_length);
        let broken = |error| Error::unreachable(self.url.to_owned(), &error);
        while let Some(chunk) = blob.stream.try_next().await.map_err(broken)? {
            download.push(&chunk)?;
        }
        Ok(download.finish())
    }

    fn failed(&self, error: &OciDistributionError) -> Error {
        Error::unreachable(self.url.to_owned(), error)
    }
}

/// Only a registry on this machine may do without TLS, as with Docker.
async fn speaks_plain_http(host: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(&format!("http://{host}/v2/")) else { return false };
    let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if name != "localhost" && !name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return false;
    }
    let Ok(client) = reqwest::Client::builder().timeout(CONNECT_TIMEOUT).build() else { return false };
    // A server that expects TLS answers 400, or hangs up.
    client.get(url).send().await.is_ok_and(|response| response.status() != reqwest::StatusCode::BAD_REQUEST)
}

/// What `helm registry login` or `docker login` stored, unless they gave it to a credential helper.
fn credentials(host: &str) -> Option<RegistryAuth> {
    let docker = env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")));
    let files =
        [helm_config("HELM_REGISTRY_CONFIG", "registry/config.json"), docker.map(|dir| dir.join("config.json"))];
    let key = if matches!(host, "docker.io" | "registry-1.docker.io") { "https://index.docker.io/v1/" } else { host };
    files.into_iter().flatten().find_map(|file| {
        let config: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let encoded = [host, key].into_iter().find_map(|key| config["auths"][key]["auth"].as_str())?;
        let pair = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        Some(RegistryAuth::Basic(user.to_owned(), password.to_owned()))
    })
}
