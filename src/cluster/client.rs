//! Builds the HTTP client for one API server, from kube's TLS settings and middleware.
//!
//! kube's own builder offers no control over idle connections or TCP keepalive, and drops a SOCKS proxy's password.

mod connector;

use std::sync::Arc;
use std::time::Duration;

use http::{Request, StatusCode, header};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::credentials::{self, TokenSource};
use crate::memory::KIB;

/// A request on a connection that has died while it was idle waits for its whole timeout. Idle connections are closed
/// this soon, so that the retry finds none of the dead ones left.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection keeps its buffer at the largest size that it has needed. The headers of a reply must fit in it.
const MAX_READ_BUFFER: usize = 64 * KIB;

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

pub(super) fn connect(mut config: kube::Config) -> Result<kube::Client, Error> {
    // An error here means that the provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let tokens = TokenSource::take_from(&mut config.auth_info)?.map(Arc::new);
    let http: Client<_, Body> = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .http1_max_buf_size(MAX_READ_BUFFER)
        .build(connector::new(&config)?);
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
    Ok(kube::Client::new(service, config.default_namespace))
}
