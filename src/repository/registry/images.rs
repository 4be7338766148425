//! The manifests and blobs of container images, pulled and pushed as the distribution specification says.

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, header};
use serde_json::Value;

use super::connection::Connection;
use super::{MANIFEST_TYPES, MAX_DOCUMENT};
use crate::memory::{Background, MIB};
use crate::repository::package::check_digest;
use crate::repository::{Access, Error, Purpose, http};
use crate::sha256::Sha256;

const INDEX_TYPES: &str =
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json";
/// A blob is held in memory while it is copied.
const MAX_BLOB: usize = 2048 * MIB;

pub struct ImageRepository {
    connection: Connection,
    /// What messages say could not be done.
    verb: &'static str,
}

impl ImageRepository {
    pub fn new(host: &str, name: &str, access: Access, purpose: Purpose) -> Result<Self, Error> {
        let connection = Connection::new(host, name, access, purpose, Background::default())?;
        Ok(Self { connection, verb: if purpose == Purpose::Push { "push to" } else { "pull" } })
    }

    /// A manifest or an index. `reference` is a tag or a digest.
    pub async fn manifest(&self, reference: &str) -> Result<Bytes, Error> {
        let bytes = self.download(&format!("manifests/{reference}"), MAX_DOCUMENT).await?;
        // A tag has no colon, though it may look like the rest of a digest.
        if let Some(digest) = reference.parse().ok().filter(|_| reference.contains(':')) {
            check_digest(&format!("a manifest of {}", self.connection), digest, Sha256::of(&bytes))?;
        }
        Ok(bytes)
    }

    pub async fn blob(&self, digest: Sha256) -> Result<Bytes, Error> {
        let bytes = self.download(&format!("blobs/{digest}"), MAX_BLOB).await?;
        check_digest(&format!("a blob of {}", self.connection), digest, Sha256::of(&bytes))?;
        Ok(bytes)
    }

    pub async fn push_manifest(&self, reference: &str, media_type: &str, bytes: &Bytes) -> Result<(), Error> {
        self.put(&self.connection.url(&format!("manifests/{reference}")).await?, media_type, bytes).await
    }

    pub async fn push_blob(&self, bytes: &Bytes) -> Result<(), Error> {
        let digest = Sha256::of(bytes);
        if self.has_blob(digest).await? {
            return Ok(());
        }
        let started = self.accepted(self.start_upload("").await?).await?;
        self.finish_upload(&started, digest, bytes).await
    }

    /// Within one registry, the blob is mounted if the registry allows, and then none of it travels.
    pub async fn copy_blob(&self, digest: Sha256, source: &Self) -> Result<(), Error> {
        if self.has_blob(digest).await? {
            return Ok(());
        }
        if source.connection.host == self.connection.host {
            let reply = self.start_upload(&format!("?mount={digest}&from={}", source.connection.name)).await?;
            match reply.status() {
                StatusCode::CREATED => return Ok(()),
                StatusCode::ACCEPTED => return self.finish_upload(&reply, digest, &source.blob(digest).await?).await,
                _ => {}
            }
        }
        self.push_blob(&source.blob(digest).await?).await
    }

    /// Any refusal counts as no. The upload that follows gets a reply with a body, which says more.
    async fn has_blob(&self, digest: Sha256) -> Result<bool, Error> {
        let url = self.connection.url(&format!("blobs/{digest}")).await?;
        Ok(self.send(Method::HEAD, &url, |request| request).await?.status() == StatusCode::OK)
    }

    async fn start_upload(&self, query: &str) -> Result<Response, Error> {
        let url = self.connection.url(&format!("blobs/uploads/{query}")).await?;
        self.send(Method::POST, &url, |request| request.header(header::CONTENT_LENGTH, 0)).await
    }

    async fn finish_upload(&self, started: &Response, digest: Sha256, bytes: &Bytes) -> Result<(), Error> {
        let location = http::text(started.headers(), header::LOCATION).and_then(|text| started.url().join(text).ok());
        let mut url = location.ok_or_else(|| self.failure("the registry named no place for the upload".into()))?;
        url.query_pairs_mut().append_pair("digest", &digest.to_string());
        self.put(&url, "application/octet-stream", bytes).await
    }

    async fn put(&self, url: &Url, media_type: &str, bytes: &Bytes) -> Result<(), Error> {
        let describe = |request: RequestBuilder| request.header(header::CONTENT_TYPE, media_type).body(bytes.clone());
        self.accepted(self.send(Method::PUT, url, describe).await?).await.map(drop)
    }

    async fn download(&self, path: &str, limit: usize) -> Result<Bytes, Error> {
        let url = self.connection.url(path).await?;
        let accept =
            |request: RequestBuilder| request.header(header::ACCEPT, format!("{INDEX_TYPES}, {MANIFEST_TYPES}, */*"));
        let response = self.accepted(self.send(Method::GET, &url, accept).await?).await?;
        Ok(self.connection.client.body(&url, response, limit)?.collect().await?.bytes.into())
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        describe: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        self.connection.send(method, url, describe).await.map_err(|error| match error {
            Error::Unreachable { cause, .. } => self.failure(cause),
            // This is the reply of the service that gives out tokens.
            Error::Status { status, .. } => self.refusal(status, None),
            other => other,
        })
    }

    async fn accepted(&self, mut response: Response) -> Result<Response, Error> {
        if response.status().is_success() {
            return Ok(response);
        }
        let body = response.chunk().await.ok().flatten().unwrap_or_default();
        Err(self.refusal(response.status(), error_code(&body)))
    }

    fn refusal(&self, status: StatusCode, code: Option<String>) -> Error {
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        let advice = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("; check the name, and log in with `docker login {}`", self.connection.host)
            }
            StatusCode::NOT_FOUND => "; check the name and the tag".into(),
            _ => String::new(),
        };
        self.failure(format!("the registry answered {status}{code}{advice}"))
    }

    fn failure(&self, cause: String) -> Error {
        Error::Image { verb: self.verb, image: self.connection.to_string(), cause }
    }
}

/// The specification's code for a refusal, such as `DENIED`. The rest of a reply could hold anything, and is not shown.
fn error_code(body: &[u8]) -> Option<String> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    let code = reply["errors"][0]["code"].as_str()?;
    (code.len() <= 40 && code.chars().all(|c| c.is_ascii_uppercase() || c == '_')).then(|| code.to_owned())
}
