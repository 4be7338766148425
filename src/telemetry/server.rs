//! The two HTTP ports: probes and metrics.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use http::{Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::metrics::METRICS;

const MAX_CONNECTIONS: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Decides whether the holder of a bearer token may read the metrics.
pub trait Guard: Send + Sync {
    fn admit(&self, token: String) -> BoxFuture<'_, StatusCode>;
}

pub enum Endpoint {
    Probes { ready: Arc<AtomicBool> },
    Metrics { guard: Option<Box<dyn Guard>> },
}

pub struct Server {
    pub listener: std::net::TcpListener,
    pub endpoint: Endpoint,
    pub tls: Option<TlsAcceptor>,
    pub http2: bool,
}

/// Listens on an address in Go's form, where `:8080` means every interface. `0` or nothing means not at all.
pub fn bind(address: &str) -> io::Result<Option<std::net::TcpListener>> {
    let bind = std::net::TcpListener::bind;
    let listener = match address {
        "" | "0" => return Ok(None),
        port if port.starts_with(':') => bind(format!("[::]{port}")).or_else(|_| bind(format!("0.0.0.0{port}")))?,
        _ => bind(address.to_owned())?,
    };
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

impl Server {
    pub async fn serve(self) {
        let listener = match TcpListener::from_std(self.listener) {
            Ok(listener) => listener,
            Err(error) => return tracing::error!(%error, "Cannot serve a port"),
        };
        let endpoint = Arc::new(self.endpoint);
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // The process has probably run out of file descriptors, so an immediate retry would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let endpoint = endpoint.clone();
            let tls = self.tls.clone();
            tokio::spawn(async move {
                match tls {
                    None => serve_connection(stream, endpoint, false).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = tokio::time::timeout(READ_TIMEOUT, tls.accept(stream)).await {
                            serve_connection(stream, endpoint, self.http2).await;
                        }
                    }
                }
                drop(permit);
            });
        }
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    endpoint: Arc<Endpoint>,
    http2: bool,
) {
    let service = hyper::service::service_fn(move |request| {
        let endpoint = endpoint.clone();
        async move { Ok::<_, Infallible>(endpoint.answer(request).await) }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
    let builder = if http2 { builder } else { builder.http1_only() };
    // An error here means that the client has hung up, which needs no log line.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

impl Endpoint {
    async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        let status = match (self, request.uri().path().trim_end_matches('/')) {
            (Self::Probes { ready }, "/readyz") if !ready.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
            (Self::Probes { .. }, "/healthz" | "/readyz") => return reply(StatusCode::OK, "ok".into()),
            (Self::Metrics { guard }, "/metrics") => match (guard, bearer(&request)) {
                (None, _) => StatusCode::OK,
                (Some(_), None) => StatusCode::UNAUTHORIZED,
                (Some(guard), Some(token)) => guard.admit(token).await,
            },
            _ => StatusCode::NOT_FOUND,
        };
        match (status == StatusCode::OK).then(|| METRICS.encode()) {
            Some(Ok(text)) => reply(status, text),
            Some(Err(error)) => reply(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            None => reply(status, format!("{}\n", status.canonical_reason().unwrap_or_default())),
        }
    }
}

fn bearer(request: &Request<Incoming>) -> Option<String> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty()).then(|| token.trim().to_owned())
}

fn reply(status: StatusCode, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let content_type = header::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    response
}
