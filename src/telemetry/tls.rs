//! The certificate of the metrics port.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the metrics certificate {0:?}: {1}")]
    Read(PathBuf, rustls::pki_types::pem::Error),
    #[error("cannot use the metrics certificate: {0}")]
    Key(#[from] rustls::Error),
    #[error("cannot make a metrics certificate: {0}")]
    Generate(#[from] rcgen::Error),
}

/// Serves `tls.crt` and `tls.key` from controller-runtime's folder, or a self-signed pair where they are missing.
pub fn acceptor(http2: bool) -> Result<TlsAcceptor, Error> {
    let folder = std::env::temp_dir().join("k8s-metrics-server/serving-certs");
    let provided = folder.join("tls.crt").exists() && folder.join("tls.key").exists();
    let first = if provided { read(&folder)? } else { self_signed()? };
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let mut config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Resolver { folder, first }));
    config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Resolver {
    folder: PathBuf,
    first: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Resolver {
    /// Handshakes are rare here, so reading the files for each is the cheapest way to follow a rotation.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(read(&self.folder).unwrap_or_else(|_| self.first.clone()))
    }
}

fn read(folder: &Path) -> Result<Arc<CertifiedKey>, Error> {
    let chain = folder.join("tls.crt");
    let key = folder.join("tls.key");
    let certificates = CertificateDer::pem_file_iter(&chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(|error| Error::Read(chain, error))?;
    let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| Error::Read(key, error))?;
    Ok(Arc::new(CertifiedKey::new(certificates, any_supported_type(&key)?)))
}

fn self_signed() -> Result<Arc<CertifiedKey>, Error> {
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    let key = PrivateKeyDer::Pkcs8(pair.signing_key.serialize_der().into());
    Ok(Arc::new(CertifiedKey::new(vec![pair.cert.der().clone()], any_supported_type(&key)?)))
}
