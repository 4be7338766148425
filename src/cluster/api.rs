//! Requests to an API server. Bodies stay JSON, so fields that this version does not know are never lost.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use tower::BoxError;

use super::body::{Buffer, MAX_OBJECT};
use super::client::{self, Client, ReplyBody};
use super::counters::RequestCounters;
use super::error::root_cause;
use super::throttle::Throttle;
use super::{ApiError, ObjectRef, Warnings, WriteFence};
use crate::json;
use crate::memory::{Share, Shortage};

pub(super) const JSON: &str = "application/json";
pub(super) const PARTIAL_METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The client itself retries a 429 this often, if the server asks for a short wait. After that, the caller backs off.
const MAX_RETRIES: u32 = 3;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Api {
    connection: Arc<Connection>,
    impersonated_user: Option<String>,
    /// Where the memory for replies comes from.
    memory: Share,
    /// Collects the warnings about the objects that this client writes.
    pub warnings: Option<Warnings>,
}

struct Connection {
    client: Client,
    address: String,
    counters: RequestCounters,
    throttle: Option<Throttle>,
    options: ClientOptions,
}

#[derive(Clone)]
pub struct ClientOptions {
    /// Requests a second; 0 for no limit.
    pub qps: f64,
    pub timeout: Duration,
    pub fence: WriteFence,
}

impl Default for ClientOptions {
    fn default() -> Self {
        // The API server itself gives up on a request after a minute.
        Self { qps: 0.0, timeout: Duration::from_secs(65), fence: WriteFence::default() }
    }
}

/// Whether a write takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Real,
    DryRun,
}

impl Write {
    /// The server drops unknown fields, as it does for Helm. With `Ignore` it parses the body only once.
    fn query(self, wants_warnings: bool) -> &'static str {
        match self {
            Self::Real if wants_warnings => "?fieldManager=helm-operator&fieldValidation=Warn",
            Self::Real => "?fieldManager=helm-operator&fieldValidation=Ignore",
            Self::DryRun => "?fieldManager=helm-operator&fieldValidation=Ignore&dryRun=All",
        }
    }
}

/// What the garbage collector does with the dependents of a deleted object.
#[derive(Clone, Copy)]
pub enum Propagation {
    Background,
    Orphan,
}

impl Propagation {
    fn as_str(self) -> &'static str {
        match self {
            Self::Background => "Background",
            Self::Orphan => "Orphan",
        }
    }
}

impl Api {
    pub fn new(config: kube::Config, options: ClientOptions) -> Result<Self, ApiError> {
        let url = config.cluster_url.clone();
        match client::connect(config) {
            Ok(client) => Ok(Self::from_client(client, &url, options)),
            Err(error) => Err(ApiError::Unreachable { address: address_of(&url), cause: root_cause(&error) }),
        }
    }

    /// Sends requests through any client, such as one for a fake server. `url` names the server in errors and metrics.
    pub fn from_client(client: Client, url: &Uri, options: ClientOptions) -> Self {
        let connection = Connection {
            client,
            address: address_of(url),
            counters: RequestCounters::new(url),
            throttle: Throttle::new(options.qps),
            options,
        };
        Self { connection: Arc::new(connection), impersonated_user: None, memory: Share::default(), warnings: None }
    }

    pub fn address(&self) -> &str {
        &self.connection.address
    }

    pub fn default_namespace(&self) -> &str {
        &self.connection.client.default_namespace
    }

    pub fn options(&self) -> &ClientOptions {
        &self.connection.options
    }

    /// A client on the same connection that impersonates a service account.
    pub fn impersonating(&self, namespace: &str, service_account: &str) -> Self {
        let impersonated_user = Some(format!("system:serviceaccount:{namespace}:{service_account}"));
        Self { impersonated_user, ..self.clone() }
    }

    /// A client on the same connection whose replies count against `memory`.
    pub fn charging(&self, memory: &Share) -> Self {
        Self { memory: memory.clone(), ..self.clone() }
    }

    pub fn memory(&self) -> &Share {
        &self.memory
    }

    /// `None` if the object does not exist.
    pub async fn get(&self, object: &ObjectRef) -> Result<Option<Bytes>, ApiError> {
        self.absent_is_none(object, self.call(Method::GET, &object.path(), JSON, Bytes::new()).await).await
    }

    pub async fn get_as<T: DeserializeOwned + Send + 'static>(
        &self,
        object: &ObjectRef,
    ) -> Result<Option<T>, ApiError> {
        let Some(body) = self.get(object).await? else { return Ok(None) };
        Ok(Some(self.memory.run(json::struct_size(&body), move || serde_json::from_slice(&body)).await??))
    }

    pub async fn create(&self, object: &ObjectRef, body: impl Into<Bytes>, write: Write) -> Result<Bytes, ApiError> {
        self.write(Method::POST, object, body.into(), write).await
    }

    pub async fn replace(&self, object: &ObjectRef, body: impl Into<Bytes>, write: Write) -> Result<Bytes, ApiError> {
        self.write(Method::PUT, object, body.into(), write).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, object: &ObjectRef, patch: &Value, write: Write) -> Result<Bytes, ApiError> {
        self.patch_with(object, json::bytes(patch).into(), write).await
    }

    /// Like `patch`, for a patch that is JSON text already.
    pub async fn patch_with(&self, object: &ObjectRef, patch: Bytes, write: Write) -> Result<Bytes, ApiError> {
        self.write(Method::PATCH, object, patch, write).await
    }

    async fn write(&self, method: Method, object: &ObjectRef, body: Bytes, write: Write) -> Result<Bytes, ApiError> {
        let warnings = self.warnings.as_ref().filter(|_| write == Write::Real);
        let path = if method == Method::POST { object.collection() } else { object.path() };
        let reply = self.request(method, &(path + write.query(warnings.is_some())), JSON, body).await?;
        if let Some(warnings) = warnings {
            warnings.add(object, reply.headers());
        }
        self.collect(reply.into_body(), MAX_OBJECT).await
    }

    /// Sends a JSON merge patch to the status subresource.
    pub async fn patch_status(&self, object: &ObjectRef, patch: &Value) -> Result<Bytes, ApiError> {
        let path = object.path() + "/status" + Write::Real.query(false);
        self.call(Method::PATCH, &path, JSON, json::bytes(patch).into()).await
    }

    /// Creates (POST), replaces or patches the object, and asks for only its metadata in the reply. A release record
    /// may be a megabyte.
    pub async fn write_for_metadata(
        &self,
        method: Method,
        object: &ObjectRef,
        body: Vec<u8>,
    ) -> Result<Bytes, ApiError> {
        let path = if method == Method::POST { object.collection() } else { object.path() };
        self.call(method, &(path + Write::Real.query(false)), PARTIAL_METADATA, body.into()).await
    }

    /// Deletes the object if `preconditions` hold. An object that is already gone is not an error.
    pub async fn delete(
        &self,
        object: &ObjectRef,
        preconditions: Preconditions,
        propagation: Propagation,
    ) -> Result<(), ApiError> {
        let options = DeleteOptions {
            preconditions: Some(preconditions),
            propagation_policy: Some(propagation.as_str().into()),
            ..DeleteOptions::default()
        };
        let reply = self.call(Method::DELETE, &object.path(), JSON, json::bytes(&options).into()).await;
        self.absent_is_none(object, reply).await.map(drop)
    }

    /// A 404 shows that an object is absent only if it names the object, or if the object's collection is served. The
    /// path of an API version that was just withdrawn gives a 404 too, and the object may live on at another version.
    async fn absent_is_none(
        &self,
        object: &ObjectRef,
        reply: Result<Bytes, ApiError>,
    ) -> Result<Option<Bytes>, ApiError> {
        match reply {
            Err(ApiError::Status(status)) if status.code == 404 && status.details_name == object.name => Ok(None),
            Err(error) if error.is(404) => {
                match self.open(Method::GET, &(object.collection() + "?limit=1"), JSON, Bytes::new()).await {
                    Err(error) if error.is(404) => Err(ApiError::NotServed(object.resource.clone())),
                    // A 405 comes from a kind that is served and cannot be listed.
                    Err(error) if !error.is(405) => Err(error),
                    _ => Ok(None),
                }
            }
            other => other.map(Some),
        }
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Bytes,
    ) -> Result<Bytes, ApiError> {
        self.collect(self.open(method, path, accept, body).await?, MAX_OBJECT).await
    }

    /// Reads a whole reply of at most `limit` bytes.
    pub(super) async fn collect(&self, mut body: ReplyBody, limit: usize) -> Result<Bytes, ApiError> {
        let mut buffer = Buffer::new(limit, &self.memory);
        buffer.expect(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let read = async {
            while let Some(frame) = body.frame().await {
                buffer.push(&frame.map_err(|error| self.unreachable(&error))?.into_data().unwrap_or_default())?;
            }
            Ok(buffer.into_bytes())
        };
        let limit = self.options().timeout;
        timeout(limit, read).await.unwrap_or_else(|_| Err(self.timed_out(limit)))
    }

    /// Sends a request, and returns the body of a successful reply unread.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Bytes,
    ) -> Result<ReplyBody, ApiError> {
        self.request(method, path, accept, body).await.map(Response::into_body)
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Bytes,
    ) -> Result<Response<ReplyBody>, ApiError> {
        let mut retries = 0;
        loop {
            let error = match self.send(&method, path, accept, body.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match error.retry_after() {
                Some(wait) if error.is(429) && retries < MAX_RETRIES && wait <= MAX_RETRY_AFTER => {
                    retries += 1;
                    tokio::time::sleep(wait).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn send(
        &self,
        method: &Method,
        path: &str,
        accept: &'static str,
        body: Bytes,
    ) -> Result<Response<ReplyBody>, ApiError> {
        let Connection { client, counters, throttle, options, .. } = &*self.connection;
        if let Some(throttle) = throttle {
            throttle.acquire().await;
        }
        if method != Method::GET && !options.fence.is_open() {
            return Err(ApiError::NotLeader);
        }
        // A reconcile that is about to start again may have skipped a check, so it must not act any more.
        if self.memory.shortfall().is_some() {
            return Err(Shortage::Busy.into());
        }
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::USER_AGENT, HeaderValue::from_static(concat!("helm-operator/", env!("CARGO_PKG_VERSION"))))
            .header(header::ACCEPT, HeaderValue::from_static(accept))
            .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let Some(user) = &self.impersonated_user {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(Body::from(body)).map_err(|error| self.unreachable(&error))?;
        let reply = self.with_timeout(options.timeout, client.send(request)).await;
        counters.count(method, reply.as_ref().ok().map(Response::status));
        let (head, body) = reply?.into_parts();
        if head.status.is_success() {
            return Ok(Response::from_parts(head, body));
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse::<u16>().ok());
        let body = self.collect(body, MAX_OBJECT).await?;
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Err(ApiError::from_reply(head.status.as_u16(), &body, retry_after))
    }

    /// The next piece of a reply, or `None` at its end.
    pub(super) async fn chunk(&self, body: &mut ReplyBody, limit: Duration) -> Result<Option<Bytes>, ApiError> {
        let frame = self.with_timeout(limit, async { Ok(body.frame().await.transpose()?) }).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn with_timeout<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, ApiError> {
        match timeout(limit, work).await {
            Ok(result) => result.map_err(|error| self.unreachable(&*error)),
            Err(_) => Err(self.timed_out(limit)),
        }
    }

    fn timed_out(&self, limit: Duration) -> ApiError {
        ApiError::Unreachable { address: self.address().into(), cause: format!("no reply in {} s", limit.as_secs()) }
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> ApiError {
        ApiError::Unreachable { address: self.address().into(), cause: root_cause(error) }
    }
}

pub fn address_of(url: &Uri) -> String {
    url.to_string().trim_end_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;
    use crate::cluster::fake::FakeServer;

    const GET: &str = "GET /api/v1/namespaces/a";

    #[tokio::test(start_paused = true)]
    async fn a_429_is_retried_only_while_the_waits_are_few_and_short() {
        // The waits that the server asks for, the seconds that the client spends on them, and whether it gets through.
        let cases = [(vec![1, 2, 1], 4, true), (vec![1, 1, 1, 1], 3, false), (vec![30], 0, false)];
        for (waits, seconds, succeeds) in cases {
            let (api, mut server) = FakeServer::start();
            let started = Instant::now();
            let namespace = ObjectRef::of_namespace("a");
            let (result, ()) = tokio::join!(api.get(&namespace), async {
                for wait in &waits {
                    server.expect(GET).await.throttle(*wait);
                }
                if succeeds {
                    server.expect(GET).await.reply(json!({}));
                }
            });
            assert_eq!(started.elapsed().as_secs(), seconds, "{waits:?}");
            match result {
                Ok(_) => assert!(succeeds, "{waits:?}"),
                Err(error) => {
                    assert_eq!(error.retry_after(), waits.last().map(|wait| Duration::from_secs((*wait).into())))
                }
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_404_that_names_no_object_means_absent_only_if_the_collection_is_served() {
        for (collection, expected) in
            [(200, "absent"), (405, "absent"), (404, "not served"), (403, "unknown"), (503, "unknown")]
        {
            let (api, mut server) = FakeServer::start();
            let namespace = ObjectRef::of_namespace("a");
            let (result, ()) = tokio::join!(api.get(&namespace), async {
                server.expect(GET).await.fail_without_details(404);
                server.expect("GET /api/v1/namespaces").await.fail_without_details(collection);
            });
            let found = match result {
                Ok(None) => "absent",
                Err(ApiError::NotServed(_)) => "not served",
                Ok(Some(_)) | Err(_) => "unknown",
            };
            assert_eq!(found, expected, "{collection}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_that_never_ends_times_out() {
        let (api, mut server) = FakeServer::start();
        let namespace = ObjectRef::of_namespace("a");
        let (result, _stream) = tokio::join!(api.get(&namespace), async { server.expect(GET).await.stream() });
        assert_eq!(result.unwrap_err().to_string(), "cannot reach https://fake.test: no reply in 65 s");
    }

    #[tokio::test(start_paused = true)]
    async fn a_closed_fence_stops_writes_but_not_reads() {
        let fence = WriteFence::default();
        let (api, mut server) = FakeServer::start_with(ClientOptions { fence: fence.clone(), ..Default::default() });
        let namespace = ObjectRef::of_namespace("a");
        fence.close();
        assert!(matches!(api.patch(&namespace, &json!({}), Write::Real).await, Err(ApiError::NotLeader)));
        let (read, ()) = tokio::join!(api.get(&namespace), async { server.expect(GET).await.fail(404) });
        assert_eq!(read.unwrap(), None);
    }
}
