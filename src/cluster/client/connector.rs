//! Opens connections to an API server, directly or through a proxy.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use kube::client::ConfigExt;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::Error;
use crate::cluster::credentials;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The kernel notices within 45 s that the other end of a silent connection has gone, as client-go's pings do.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_RETRIES: u32 = 2;
const SOCKS_PORT: u16 = 1080;

/// Gives a stream of bytes to the server. It has TLS of its own only if it passes through an https:// proxy.
type Route = BoxCloneSyncService<Uri, RouteStream, BoxError>;
type RouteStream = MaybeHttpsStream<TokioIo<TcpStream>>;

pub type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<RouteStream>, BoxError>;

pub fn new(config: &kube::Config) -> Result<Connector, Error> {
    let mut tls = config.rustls_client_config()?;
    // In a Pod, kube's own verifier stays, because it reads the CA file again when that is rotated.
    if let Some(certificates) = &config.root_cert
        && config.root_cert_file.is_none()
        && !config.accept_invalid_certs
    {
        crate::tls::trust(&mut tls, certificates).map_err(|_| Error::CertificateAuthority)?;
    }
    let route = match &config.proxy_url {
        Some(proxy) => through_proxy(proxy, &tls)?,
        None => Route::new(tcp().map_response(MaybeHttpsStream::Http).map_err(BoxError::from)),
    };
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| Error::ServerName)?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(Connector::new(Timeout::new(builder.enable_http1().wrap_connector(route), CONNECT_TIMEOUT)))
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEPALIVE_RETRIES));
    tcp
}

/// As in Go, an https:// proxy is verified with the cluster's certificate authority.
fn through_proxy(proxy: &Uri, tls: &ClientConfig) -> Result<Route, Error> {
    let invalid = || Error::from(credentials::Error::Proxy("the proxy"));
    let scheme = proxy.scheme_str().ok_or_else(invalid)?;
    let authority = proxy.authority().ok_or_else(invalid)?.as_str();
    let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let [user, password] = [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
    let is_socks = scheme.starts_with("socks");
    let url = match proxy.port() {
        None if is_socks => format!("{scheme}://{host}:{SOCKS_PORT}"),
        _ => format!("{scheme}://{host}"),
    };
    let address: Uri = url.parse().map_err(|_| invalid())?;

    let route = if is_socks {
        let socks = SocksV5::new(address, tcp());
        let socks = if login.is_empty() { socks } else { socks.with_auth(user, password) };
        Route::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
    } else {
        let mut tunnel = Tunnel::new(address, HttpsConnector::from((tcp(), tls.clone())));
        if !login.is_empty() {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            tunnel = tunnel.with_auth(HeaderValue::try_from(basic).map_err(|_| invalid())?);
        }
        Route::new(tunnel.map_err(BoxError::from))
    };
    Ok(Route::new(route.map_err(move |error| format!("the proxy {url} failed: {error}").into())))
}
