//! What every client of a web server has in common: those of repositories, and that of `--notify-url`.

use std::sync::Arc;

use reqwest::{ClientBuilder, Proxy, Url, redirect};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::cluster::credentials::proxy;
use crate::tls;

const USER_AGENT: &str = concat!("helm-operator/", env!("CARGO_PKG_VERSION"));

/// A client that uses the environment's proxy as Go does, and follows no redirect by itself.
pub fn builder() -> ClientBuilder {
    // This fails only if a provider is in place already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let through_proxy = |url: &Url| {
        Some(proxy::choose(None, &url.as_str().parse().ok()?, |name| std::env::var(name).ok()).ok()??.to_string())
    };
    reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none())
        .proxy(Proxy::custom(through_proxy))
}

/// Trusts the system's certificates and those in `ca`. `identity` is the client's certificate and key. Both are PEM, and
/// may be empty.
pub fn tls_config(ca: &[u8], identity: &[u8]) -> Result<ClientConfig, String> {
    let certificates = |pem: &[u8]| {
        let parsed = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
        parsed.filter(|parsed| parsed.is_empty() == pem.is_empty()).ok_or("they are not certificates in PEM")
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    let builder = builder.with_root_certificates(RootCertStore::empty());
    let mut config = if identity.is_empty() {
        builder.with_no_client_auth()
    } else {
        let key = PrivateKeyDer::from_pem_slice(identity).map_err(|_| "the client's key is not in PEM")?;
        builder.with_client_auth_cert(certificates(identity)?, key).map_err(|error| error.to_string())?
    };
    let of_system = rustls_native_certs::load_native_certs().certs;
    let trusted: Vec<_> = of_system.iter().chain(&certificates(ca)?).map(|der| der.to_vec()).collect();
    // A machine with no certificates can still reach a server that has no TLS.
    if !trusted.is_empty() {
        tls::trust(&mut config, &trusted).map_err(|error| error.to_string())?;
    }
    Ok(config)
}
