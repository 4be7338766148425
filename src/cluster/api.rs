//! Requests to an API server. Bodies stay JSON, so fields that we don't know are never lost.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use super::lease::Fence;
use super::throttle::Throttle;
use super::{ApiError, ObjectRef};
use crate::json;
use crate::telemetry::metrics::METRICS;

pub(super) const JSON: &str = "application/json";
/// Waits that the server asks for are served in place while they are few and short; after that the caller backs off.
const WAITS_IN_PLACE: u32 = 3;
const LONGEST_WAIT_IN_PLACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Api {
    connection: Arc<Connection>,
    /// Who to impersonate.
    user: Option<String>,
}

struct Connection {
    client: kube::Client,
    address: String,
    host: String,
    throttle: Option<Throttle>,
    options: ClientOptions,
}

/// What holds a client's requests back, and how long it waits for replies.
#[derive(Clone)]
pub struct ClientOptions {
    /// Requests a second; 0 for no limit.
    pub qps: f64,
    pub timeout: Duration,
    pub fence: Fence,
}

impl Default for ClientOptions {
    /// The API server itself gives up after a minute.
    fn default() -> Self {
        Self { qps: 0.0, timeout: Duration::from_secs(65), fence: Fence::default() }
    }
}

/// Whether a write takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Real,
    DryRun,
}

impl Write {
    /// Without validation, unknown fields are dropped as they are for Helm, and the server saves a second parse.
    fn query(self) -> &'static str {
        match self {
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
    pub fn new(mut config: kube::Config, options: ClientOptions) -> Result<Self, ApiError> {
        // An error here means that it is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        config.read_timeout = None;
        let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        let client = kube::Client::try_from(config)
            .map_err(|error| ApiError::Unreachable { address: address.clone(), cause: root_cause(&error) })?;
        let connection = Connection { client, address, host, throttle: Throttle::new(options.qps), options };
        Ok(Self { connection: Arc::new(connection), user: None })
    }

    pub fn address(&self) -> &str {
        &self.connection.address
    }

    pub fn default_namespace(&self) -> &str {
        self.connection.client.default_namespace()
    }

    pub fn options(&self) -> &ClientOptions {
        &self.connection.options
    }

    pub fn acting_as(&self, namespace: &str, service_account: &str) -> Self {
        let user = Some(format!("system:serviceaccount:{namespace}:{service_account}"));
        Self { connection: self.connection.clone(), user }
    }

    /// `None` if the object does not exist.
    pub async fn get(&self, object: &ObjectRef) -> Result<Option<Bytes>, ApiError> {
        self.get_path(&object.path()).await
    }

    pub async fn get_as<T: DeserializeOwned>(&self, object: &ObjectRef) -> Result<Option<T>, ApiError> {
        Ok(self.get(object).await?.map(|body| serde_json::from_slice(&body)).transpose()?)
    }

    pub(super) async fn get_path(&self, path: &str) -> Result<Option<Bytes>, ApiError> {
        absent_is_none(self.call(Method::GET, path, JSON, Bytes::new()).await)
    }

    pub async fn create(&self, object: &ObjectRef, body: Vec<u8>, write: Write) -> Result<Bytes, ApiError> {
        self.call(Method::POST, &(object.collection() + write.query()), JSON, body.into()).await
    }

    pub async fn replace(&self, object: &ObjectRef, body: Vec<u8>, write: Write) -> Result<Bytes, ApiError> {
        self.call(Method::PUT, &(object.path() + write.query()), JSON, body.into()).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, object: &ObjectRef, patch: &Value, write: Write) -> Result<Bytes, ApiError> {
        self.call(Method::PATCH, &(object.path() + write.query()), JSON, json::bytes(patch).into()).await
    }

    /// Sends a JSON merge patch to the status subresource.
    pub async fn patch_status(&self, object: &ObjectRef, patch: &Value) -> Result<Bytes, ApiError> {
        let path = object.path() + "/status" + Write::Real.query();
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
        self.call(method, &(path + Write::Real.query()), super::list::METADATA, body.into()).await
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
        absent_is_none(self.call(Method::DELETE, &object.path(), JSON, json::bytes(&options).into()).await)?;
        Ok(())
    }

    pub(super) async fn call(&self, method: Method, path: &str, accept: &str, body: Bytes) -> Result<Bytes, ApiError> {
        let reply = self.open(method, path, accept, body).await?;
        self.within(self.options().timeout, reply.collect_bytes()).await
    }

    /// Sends a request, and returns the body of a successful reply unread.
    pub(super) async fn open(&self, method: Method, path: &str, accept: &str, body: Bytes) -> Result<Body, ApiError> {
        let mut waits = 0;
        loop {
            let error = match self.send(&method, path, accept, body.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match error.retry_after() {
                Some(wait) if error.is(429) && waits < WAITS_IN_PLACE && wait <= LONGEST_WAIT_IN_PLACE => {
                    waits += 1;
                    tokio::time::sleep(wait).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn send(&self, method: &Method, path: &str, accept: &str, body: Bytes) -> Result<Body, ApiError> {
        let Connection { client, host, throttle, options, .. } = &*self.connection;
        if let Some(throttle) = throttle {
            throttle.admit().await;
        }
        if method != Method::GET && !options.fence.is_open() {
            return Err(ApiError::NotLeader);
        }
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::USER_AGENT, HeaderValue::from_static(concat!("helm-operator/", env!("CARGO_PKG_VERSION"))))
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content_type);
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(Body::from(body)).map_err(|error| self.unreachable(&error))?;
        let reply = self.within(options.timeout, client.send(request)).await;
        let code = reply.as_ref().map_or("<error>".into(), |reply| reply.status().as_str().into());
        METRICS.requests.get_or_create(&[("code", code), ("host", host.clone()), ("method", method.to_string())]).inc();
        let (head, body) = reply?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let wait = head.headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse::<u16>().ok());
        let body = self.within(options.timeout, body.collect_bytes()).await?;
        Err(ApiError::from_reply(head.status.as_u16(), &body, wait.map(|seconds| Duration::from_secs(seconds.into()))))
    }

    /// The next piece of a reply, or `None` at its end.
    pub(super) async fn chunk(&self, body: &mut Body, limit: Duration) -> Result<Option<Bytes>, ApiError> {
        let frame = self.within(limit, async { body.frame().await.transpose() }).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        match timeout(limit, work).await {
            Ok(result) => result.map_err(|error| self.unreachable(&error)),
            Err(_) => {
                let cause = format!("no reply in {} s", limit.as_secs());
                Err(ApiError::Unreachable { address: self.address().into(), cause })
            }
        }
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> ApiError {
        ApiError::Unreachable { address: self.address().into(), cause: root_cause(error) }
    }
}

fn absent_is_none(result: Result<Bytes, ApiError>) -> Result<Option<Bytes>, ApiError> {
    match result {
        Err(error) if error.is(404) => Ok(None),
        other => other.map(Some),
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
