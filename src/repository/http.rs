//! Requests to a repository's server, and the bodies of its replies.

use std::io::{self, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use reqwest::header::{self, HeaderMap, HeaderName};
use reqwest::{Identity, Method, RequestBuilder, Response, StatusCode, Url};

use super::address::{is_loopback, shown};
use super::{Access, Error, Purpose};
use crate::memory::{Background, MIB, SetAside};
use crate::{clock, http_client, sync};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// This ends a reply that trickles in for ever. It is enough for the largest public index at 100 KB/s.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(600);
const PUSH_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_REDIRECTS: usize = 10;
/// A server's wish for a longer pause counts as this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(super) struct Client {
    client: reqwest::Client,
    plain_http: PlainHttp,
    purpose: Purpose,
    memory: Background,
}

/// Which servers may do without TLS.
#[derive(Clone, Copy)]
enum PlainHttp {
    Any,
    Loopback,
    /// A repository elsewhere must not be able to point requests at what listens on this machine.
    None,
}

impl Client {
    /// `home` is the repository's own URL.
    pub fn new(home: &Url, access: &Access, purpose: Purpose, memory: Background) -> Result<Self, Error> {
        let unusable = |why: String| Error::Credentials { what: format!("the certificates for {}", shown(home)), why };
        let builder = http_client::builder().connect_timeout(CONNECT_TIMEOUT);
        let mut builder = match purpose {
            Purpose::Command | Purpose::Operator => builder.read_timeout(READ_TIMEOUT).timeout(TOTAL_TIMEOUT),
            // A server says nothing for as long as an upload takes, so that silence has no limit of its own.
            Purpose::Push => builder.timeout(PUSH_TIMEOUT),
        };
        if !access.skips_tls_verification {
            let config = http_client::tls_config(&access.ca, &access.identity).map_err(unusable)?;
            builder = builder.tls_backend_preconfigured(config);
        } else if access.identity.is_empty() {
            builder = builder.danger_accept_invalid_certs(true);
        } else {
            let identity = Identity::from_pem(&access.identity).map_err(|error| unusable(error.to_string()))?;
            builder = builder.danger_accept_invalid_certs(true).identity(identity);
        }
        let plain_http = match (access.allows_plain_http, is_loopback(home)) {
            (true, _) => PlainHttp::Any,
            (false, true) => PlainHttp::Loopback,
            (false, false) => PlainHttp::None,
        };
        let client = builder.build().map_err(|error| Error::unreachable(shown(home), &error))?;
        Ok(Self { client, plain_http, purpose, memory })
    }

    /// Sends a request and follows its redirects. `log_in` is applied only to requests to the origin of `url`, and
    /// `describe` to all. The reply may have any status.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        describe: impl Fn(RequestBuilder) -> RequestBuilder,
        log_in: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut next = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.check_scheme(&next)?;
            let request = describe(self.client.request(method.clone(), next.clone()));
            let request = if next.origin() == url.origin() { log_in(request) } else { request };
            let response =
                request.send().await.map_err(|error| Error::unreachable(shown(url), &error.without_url()))?;
            let location = text(response.headers(), header::LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| next.join(location).ok()) {
                Some(location) => next = location,
                None => return Ok(response),
            }
        }
        Err(Error::Unreachable { what: shown(url), cause: format!("it redirects more than {MAX_REDIRECTS} times") })
    }

    fn check_scheme(&self, url: &Url) -> Result<(), Error> {
        match (url.scheme(), self.plain_http) {
            ("https", _) | ("http", PlainHttp::Any) => Ok(()),
            ("http", PlainHttp::Loopback) if is_loopback(url) => Ok(()),
            ("http", _) => Err(Error::PlainHttp(shown(url))),
            _ => Err(Error::BadUrl(format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default()))),
        }
    }

    /// The body of a successful reply to a request for `url`, which may have `limit` bytes.
    pub fn body(&self, url: &Url, response: Response, limit: usize) -> Result<Body, Error> {
        let (what, response) = (shown(url), successful(url, response)?);
        let length = response.content_length();
        if length.is_some_and(|length| length > limit as u64) {
            return Err(Error::TooLarge { what, mebibytes: limit / MIB });
        }
        let bar = if self.purpose == Purpose::Command { progress_bar(&what, length) } else { ProgressBar::hidden() };
        let memory = self.memory.clone();
        Ok(Body { what, response, unread: Bytes::new(), received: 0, limit, bar, memory, failure: None })
    }
}

fn progress_bar(what: &str, length: Option<u64>) -> ProgressBar {
    let layout = if length.is_some() { "{bar:30} {bytes}/{total_bytes} {wide_msg}" } else { "{bytes} {wide_msg}" };
    let style = ProgressStyle::with_template(layout).expect("both layouts are constants");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_message(what.to_owned()).with_finish(ProgressFinish::AndClear)
}

pub(super) fn successful(url: &Url, response: Response) -> Result<Response, Error> {
    if response.status() == StatusCode::OK {
        return Ok(response);
    }
    let retry_after = text(response.headers(), header::RETRY_AFTER).and_then(|text| retry_after(text, clock::now()));
    Err(Error::Status { what: shown(url), status: response.status(), retry_after })
}

/// The header is a number of seconds, or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok();
    Some(text.parse().map(Duration::from_secs).ok().or_else(until_date)?.min(MAX_RETRY_AFTER))
}

pub(super) fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// A reply's body as it arrives.
pub(super) struct Body {
    pub what: String,
    response: Response,
    unread: Bytes,
    received: usize,
    limit: usize,
    bar: ProgressBar,
    memory: Background,
    /// Why `read` has failed. `io::Error` cannot carry that through a parser.
    pub failure: Option<Error>,
}

/// Bytes that count against the memory budget.
pub(super) struct Buffer {
    pub bytes: Vec<u8>,
    memory: SetAside,
}

impl Body {
    pub async fn collect(mut self) -> Result<Buffer, Error> {
        let mut buffer = Buffer::new(&self.memory);
        while let Some(chunk) = self.chunk().await? {
            buffer.push(&chunk, &self.what)?;
        }
        Ok(buffer)
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let chunk = self.response.chunk().await;
        let chunk = chunk.map_err(|error| Error::unreachable(self.what.clone(), &error.without_url()))?;
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        if self.received > self.limit {
            return Err(Error::TooLarge { what: self.what.clone(), mebibytes: self.limit / MIB });
        }
        self.bar.set_position(self.received as u64);
        Ok(chunk)
    }
}

/// Only work that `sync::offload` runs may read this way.
impl Read for Body {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match sync::block_on(self.chunk()) {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => return Ok(0),
                Err(error) => return Err(io::Error::other(self.failure.insert(error).to_string())),
            }
        }
        let len = into.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut into[..len]);
        Ok(len)
    }
}

impl Buffer {
    pub fn new(memory: &Background) -> Self {
        Self { bytes: Vec::new(), memory: memory.set_aside_nothing() }
    }

    /// `what` names the download in an error.
    pub fn push(&mut self, bytes: &[u8], what: &str) -> Result<(), Error> {
        if self.bytes.capacity() - self.bytes.len() < bytes.len() {
            let more = bytes.len().max(self.bytes.len() / 4);
            self.memory.resize(self.bytes.len() + more).map_err(Error::memory(what))?;
            self.bytes.reserve_exact(more);
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("120", Some(120)),
            ("Thu, 01 Jan 2026 00:01:30 GMT", Some(90)),
            ("999999999", Some(3600)),
            ("Wed, 31 Dec 2025 00:00:00 GMT", None),
            ("soon", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[test]
    fn only_a_repository_on_this_machine_may_lead_to_plain_http() {
        for (home, next, is_allowed) in [
            ("https://example.com", "https://other.example.com", true),
            ("https://example.com", "http://example.com", false),
            ("https://example.com", "http://127.0.0.1:8080", false),
            ("http://localhost:1", "http://127.0.0.1:8080", true),
            ("http://localhost:1", "http://example.com", false),
            ("http://localhost:1", "file:///etc/hosts", false),
        ] {
            let client =
                Client::new(&home.parse().unwrap(), &Access::default(), Purpose::Operator, Background::default());
            let client = client.unwrap();
            assert_eq!(client.check_scheme(&next.parse().unwrap()).is_ok(), is_allowed, "{home} to {next}");
        }
    }
}
