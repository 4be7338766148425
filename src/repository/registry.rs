//! A chart in an OCI registry, read as the distribution specification says.

mod connection;
mod images;
mod login;

use std::sync::Arc;

use reqwest::header::{self, HeaderMap, HeaderName};
use reqwest::{Method, Response, Url};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::address::shown;
use super::http::{self, Buffer};
use super::package::{Content, MAX_ARCHIVE, Package, check_digest};
use super::{Access, Address, Entry, Error, Listing, Request, Wanted};
use crate::json::Raw;
use crate::memory::MIB;
use crate::sha256::Sha256;
use connection::Connection;
pub use images::ImageRepository;

/// The second is what Helm wrote before 3.7.
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MANIFEST_TYPES: &str =
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json";
const CONTENT_DIGEST: HeaderName = HeaderName::from_static("docker-content-digest");
/// The specification asks clients to take manifests of this size. A page of tags is smaller.
const MAX_DOCUMENT: usize = 4 * MIB;
const MAX_PAGES: usize = 1000;
const MAX_VERSIONS: usize = 20_000;

pub struct Registry {
    connection: Connection,
}

/// What may follow the chart's name in a URL.
pub(super) struct Named {
    pub tag: Option<String>,
    pub digest: Option<Sha256>,
}

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

#[derive(Deserialize)]
struct Tags<'a> {
    #[serde(borrow)]
    tags: Option<&'a RawValue>,
}

impl Registry {
    pub(super) fn new(host: &str, path: &str, access: Access, request: Request) -> Result<Self, Error> {
        let name = format!("{path}/{}", request.chart);
        let connection = Connection::new(host, name.trim_start_matches('/'), access, request.purpose, request.memory)?;
        Ok(Self { connection })
    }

    /// The chart at `oci://HOST/PATH/NAME`, which may end in a tag, a digest or both.
    pub(super) fn at_url(url: &str, access: Access, request: Request) -> Result<(Self, Named), Error> {
        let (repository, last) = url.rsplit_once('/').unwrap_or_default();
        let Address::Registry { host, path } = Address::parse(repository)? else {
            return Err(Error::BadUrl(url.to_owned()));
        };
        let (tagged, digest) = last.split_once('@').map_or((last, None), |(tagged, digest)| (tagged, Some(digest)));
        let (chart, tag) = tagged.split_once(':').map_or((tagged, None), |(chart, tag)| (chart, Some(tag.to_owned())));
        let digest = digest.map(str::parse).transpose().map_err(|_| Error::BadUrl(url.to_owned()))?;
        Ok((Self::new(&host, &path, access, Request { chart: chart.to_owned(), ..request })?, Named { tag, digest }))
    }

    pub(super) fn is_on_this_machine(&self) -> bool {
        self.connection.is_on_this_machine()
    }

    /// One full version needs no list of tags, which some registries do not give out.
    pub(super) async fn list(&self, wanted: Option<&Wanted>, previous: &Listing) -> Result<Listing, Error> {
        let mut entries = match wanted.and_then(Wanted::exact) {
            Some(version) => Vec::from_iter(Entry::new(version, None, "")),
            None => self.tags().await?,
        };
        // Only the digests of the versions in use are asked for, and the others keep what is known.
        for known in previous.entries.iter().filter(|known| known.digest.is_some()) {
            if let Some(entry) = entries.iter_mut().find(|entry| entry.version == known.version) {
                entry.digest = known.digest;
            }
        }
        Ok(Listing::new(entries))
    }

    async fn tags(&self) -> Result<Vec<Entry>, Error> {
        let mut url = self.connection.url("tags/list").await?;
        let mut entries = Vec::new();
        for _ in 0..MAX_PAGES {
            let response = self.send(Method::GET, &url).await?;
            let next = next_page(response.headers()).and_then(|next| url.join(next).ok());
            let page = self.connection.client.body(&url, response, MAX_DOCUMENT)?.collect().await?;
            let Tags { tags } = parse(&url, &page, "a list of tags")?;
            // A page may hold a million short strings, so they are read in place.
            Raw(tags.map_or("null", RawValue::get)).each_item(|tag| {
                if entries.len() <= MAX_VERSIONS {
                    entries.extend(entry_of(&tag.text()));
                }
            });
            match next {
                _ if entries.len() > MAX_VERSIONS => break,
                None => return Ok(entries),
                Some(next) if next.origin() == url.origin() => url = next,
                Some(_) => break,
            }
        }
        Err(Error::Malformed {
            what: shown(&url),
            expected: "a list of tags that ends, on this host, within 20,000 versions",
        })
    }

    /// `None` if the registry does not say. One that refuses a single version must not hide all the others.
    pub(super) async fn digest_of(&self, version: &str) -> Result<Option<Sha256>, Error> {
        let url = self.connection.url(&format!("manifests/{}", tag_of(version))).await?;
        match http::successful(&url, self.send(Method::HEAD, &url).await?) {
            Ok(response) => Ok(http::text(response.headers(), CONTENT_DIGEST).and_then(|digest| digest.parse().ok())),
            Err(error) if error.is_about_the_chart() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn fetch(&self, version: &str, digest: Option<Sha256>) -> Result<Package, Error> {
        let origin = format!("oci://{}:{version}", self.connection).trim_end_matches(':').to_owned();
        let reference = digest.map_or_else(|| tag_of(version), |digest| digest.to_string());
        let url = self.connection.url(&format!("manifests/{reference}")).await?;
        let text = self.download(&url, MAX_DOCUMENT).await?;
        let actual = Sha256::of(&text.bytes);
        check_digest(&origin, digest.unwrap_or(actual), actual)?;

        let Manifest { layers } = parse(&url, &text, "the manifest of a Helm chart")?;
        let layer = layers.iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
        let Some(layer) = layer.and_then(|layer| layer.digest.parse::<Sha256>().ok()) else {
            return Err(Error::Incomplete { what: origin, lack: "is not a Helm chart: it has no chart layer".into() });
        };
        let archive = self.download(&self.connection.url(&format!("blobs/{layer}")).await?, MAX_ARCHIVE).await?;
        check_digest(&format!("the layer of {origin}"), layer, Sha256::of(&archive.bytes))?;
        Ok(Package { origin, digest: actual, content: Content::Archive(Arc::new(archive)) })
    }

    async fn download(&self, url: &Url, limit: usize) -> Result<Buffer, Error> {
        self.connection.client.body(url, self.send(Method::GET, url).await?, limit)?.collect().await
    }

    async fn send(&self, method: Method, url: &Url) -> Result<Response, Error> {
        let is_manifest = url.path().rsplit('/').nth(1) == Some("manifests");
        let accepted = if is_manifest { MANIFEST_TYPES } else { "*/*" };
        self.connection.send(method, url, |request| request.header(header::ACCEPT, accepted)).await
    }
}

fn parse<'a, T: Deserialize<'a>>(url: &Url, text: &'a Buffer, expected: &'static str) -> Result<T, Error> {
    serde_json::from_slice(&text.bytes).map_err(|_| Error::Malformed { what: shown(url), expected })
}

/// A tag cannot hold the plus sign of a version, so Helm writes an underscore.
fn tag_of(version: &str) -> String {
    version.replace('+', "_")
}

fn entry_of(tag: &str) -> Option<Entry> {
    let entry = Entry::new(&tag.replace('_', "+"), None, "")?;
    Some(Entry { is_only_by_name: entry.parsed.to_string() != entry.version, ..entry })
}

/// The target of the `Link` to the next page.
fn next_page(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all(header::LINK).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split('<').skip(1)).find_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        (parameters.contains("next") || !parameters.contains("rel")).then_some(target)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_strict_version_meets_a_constraint() {
        let tags = ["20240131", "v3.0.0", "2.5", "02.6.0", "2.0.0_build", "latest", "sha256-1234.sig"];
        let listing = Listing::new(tags.into_iter().filter_map(entry_of).collect());
        for (wanted, expected) in [("*", "2.0.0+build"), ("v3.0.0", "v3.0.0"), ("2.5", "2.5")] {
            assert_eq!(listing.pick(&Wanted::parse(wanted).unwrap()).unwrap().version, expected);
        }
    }

    #[test]
    fn the_next_page_is_found_among_other_links() {
        for (link, expected) in [
            (r#"</v2/a/tags/list?last=1&n=2>; rel="next""#, Some("/v2/a/tags/list?last=1&n=2")),
            (r#"</first>; rel="prev", </third>; rel=next"#, Some("/third")),
            (r#"</first>; rel="prev""#, None),
        ] {
            assert_eq!(next_page(&HeaderMap::from_iter([(header::LINK, link.parse().unwrap())])), expected);
        }
    }
}
