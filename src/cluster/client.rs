//! Builds the HTTP client for one API server, from kube's TLS settings and middleware.
//!
//! kube's own builder offers no control over idle connections or TCP keepalive, and drops a SOCKS proxy's password. Its
//! client also passes every request through a queue and another task, which costs CPU time and is not needed here.

mod connector;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use super::credentials::{self, TokenSource};
use crate::memory::KIB;

/// A request on a connection that has died while it was idle waits for its whole timeout. Idle connections are closed
/// this soon, so that the retry finds none of the dead ones left.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection keeps its buffer at the largest size that it has needed. The headers of a reply must fit in it.
const MAX_READ_BUFFER: usize = 64 * KIB;

pub type ReplyBody = UnsyncBoxBody<Bytes, io::Error>;
type Reply = BoxFuture<'static, Result<Response<ReplyBody>, BoxError>>;

/// Sends requests whose URI is only a path.
pub struct Client {
    send: Box<dyn Fn(Request<Body>) -> Reply + Send + Sync>,
    pub(super) default_namespace: String,
}

impl Client {
    pub fn new<S, B>(service: S, default_namespace: &str) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let box_body = |reply: Response<B>| reply.map(|body| body.map_err(io::Error::other).boxed_unsync());
        let service = service.map_response(box_body).map_err(Into::into);
        let send = move |request| -> Reply { Box::pin(service.clone().oneshot(request)) };
        Self { send: Box::new(send), default_namespace: default_namespace.into() }
    }

    pub(super) fn send(&self, request: Request<Body>) -> Reply {
        (self.send)(request)
    }
}

/// No variant has a source, because `Api` shows only the last error of a chain.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    Credentials(Box<credentials::Error>),
    #[error("{0}")]
    Kube(Box<kube::Error>),
    #[error(
        "the client certificate is X.509 version 1, and only version 3 is supported. Issue it again with an extension, such as extendedKeyUsage=clientAuth"
    )]
    CertificateVersion,
    #[error("its certificate authority holds no certificate in PEM")]
    CertificateAuthority,
    #[error("its `tls-server-name` is not a host name or an IP address")]
    ServerName,
}

impl From<credentials::Error> for Error {
    fn from(error: credentials::Error) -> Self {
        Self::Credentials(Box::new(error))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        // rustls has no variant for this, and passes on the name that webpki gives it.
        if error.to_string().contains("UnsupportedCertVersion") {
            Self::CertificateVersion
        } else {
            Self::Kube(Box::new(error))
        }
    }
}

pub(super) fn connect(mut config: kube::Config) -> Result<Client, Error> {
    // An error here means that the provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let tokens = TokenSource::take_from(&mut config.auth_info)?.map(Arc::new);
    let http: legacy::Client<_, Body> = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .http1_max_buf_size(MAX_READ_BUFFER)
        .build(connector::new(&config)?);
    // The service is cloned for each request, and a clone of the pool's handle would copy the connector.
    let http = Arc::new(http);
    let send = move |mut request: Request<Body>| {
        let http = http.clone();
        let tokens = tokens.clone();
        async move {
            let Some(tokens) = tokens else { return Ok(http.request(request).await?) };
            let token = tokens.header().await?;
            request.headers_mut().insert(header::AUTHORIZATION, token.clone());
            let reply = http.request(request).await?;
            if reply.status() == StatusCode::UNAUTHORIZED {
                tokens.on_unauthorized(&token);
            }
            Ok::<_, BoxError>(reply)
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(send);
    Ok(Client::new(service, &config.default_namespace))
}
