//! Downloads over HTTP, with a progress bar on a terminal.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Certificate, Client, Identity, Url};
use serde::Deserialize;

use super::Error;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
pub const USER_AGENT: &str = concat!("helm-operator/", env!("CARGO_PKG_VERSION"));

/// Several times the index of the largest public repositories.
const LARGEST: usize = 256 << 20;

/// How to reach a server, in the words of Helm's repositories.yaml. Empty means unset.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Access {
    pub username: String,
    pub password: String,
    #[serde(rename = "caFile")]
    ca_file: PathBuf,
    #[serde(rename = "certFile")]
    cert_file: PathBuf,
    #[serde(rename = "keyFile")]
    key_file: PathBuf,
    insecure_skip_tls_verify: bool,
}

pub async fn get(url: &Url, access: &Access) -> Result<Vec<u8>, Error> {
    let failed = |error: reqwest::Error| Error::unreachable(shown(url), &error.without_url());
    let mut request = client(url, access)?.get(url.clone());
    if !access.username.is_empty() {
        request = request.basic_auth(&access.username, Some(&access.password));
    }
    let mut response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let mut download = Download::new(shown(url), response.content_length());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        download.push(&chunk)?;
    }
    Ok(download.finish())
}

/// A URL without the parts that may be secret.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn client(url: &Url, access: &Access) -> Result<Client, Error> {
    let failed = |error: reqwest::Error| Error::unreachable(shown(url), &error);
    let read = |path: &PathBuf| fs::read(path).map_err(|source| Error::Io { path: path.clone(), source });
    let mut client = Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .danger_accept_invalid_certs(access.insecure_skip_tls_verify);
    if !access.ca_file.as_os_str().is_empty() {
        client = client.tls_certs_merge(Certificate::from_pem_bundle(&read(&access.ca_file)?).map_err(failed)?);
    }
    if !access.cert_file.as_os_str().is_empty() {
        let pem = [read(&access.cert_file)?, read(&access.key_file)?].join(&b'\n');
        client = client.identity(Identity::from_pem(&pem).map_err(failed)?);
    }
    client.build().map_err(failed)
}

/// Bytes as they arrive.
pub struct Download {
    what: String,
    bytes: Vec<u8>,
    bar: ProgressBar,
}

impl Download {
    pub fn new(what: String, length: Option<u64>) -> Self {
        let layout = if length.is_some() { "{bar:30} {bytes}/{total_bytes} {wide_msg}" } else { "{bytes} {wide_msg}" };
        let style = ProgressStyle::with_template(layout).expect("both layouts are constants");
        let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
        Self { bar: bar.with_style(style).with_message(what.clone()), what, bytes: Vec::new() }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        if self.bytes.len() + chunk.len() > LARGEST {
            return Err(Error::TooLarge { what: self.what.clone(), mebibytes: LARGEST >> 20 });
        }
        self.bytes.extend_from_slice(chunk);
        self.bar.inc(chunk.len() as u64);
        Ok(())
    }

    pub fn finish(self) -> Vec<u8> {
        self.bar.finish_and_clear();
        self.bytes
    }
}
