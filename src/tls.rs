//! Verifies a server's certificate against a CA file as Go does, and so as kubectl and Helm do.
//!
//! Go accepts a server whose own certificate is in that file. rustls does not if the certificate is marked as a CA, which
//! `openssl req -x509` does by default, or if it is not self-signed.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

/// Makes `config` trust these certificates, each in DER, and no others.
pub fn trust(config: &mut ClientConfig, certificates: &[Vec<u8>]) -> Result<(), Error> {
    let trusted: Vec<CertificateDer> = certificates.iter().cloned().map(CertificateDer::from).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), config.crypto_provider().clone())
        .build()
        .map_err(|_| CertificateError::BadEncoding)?;
    config.dangerous().set_certificate_verifier(Arc::new(Verifier { trusted, chains }));
    Ok(())
}

fn check_dates(certificate: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let now = now.as_secs().cast_signed();
    if now < parsed.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > parsed.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.trusted.contains(certificate) {
            return self.chains.verify_server_cert(certificate, intermediates, name, ocsp_response, now);
        }
        check_dates(certificate, now)?;
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
    use rustls::pki_types::PrivateKeyDer;
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    fn self_signed_ca(last_year: i32) -> (CertificateDer<'static>, PrivateKeyDer<'static>) {
        let mut params = CertificateParams::new(["server.test".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap().into(), PrivateKeyDer::try_from(key.serialize_der()).unwrap())
    }

    #[tokio::test]
    async fn a_server_may_have_a_trusted_certificate_itself_if_its_name_and_dates_are_right() {
        let cases = [
            ("trusted", true, 2999, "server.test", true),
            ("another certificate is trusted", false, 2999, "server.test", false),
            ("expired", true, 2001, "server.test", false),
            ("for another name", true, 2999, "other.test", false),
        ];
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        for (case, is_trusted, last_year, name, expected) in cases {
            let (certificate, key) = self_signed_ca(last_year);
            let trusted = if is_trusted { certificate.clone() } else { self_signed_ca(last_year).0 };
            let server = rustls::ServerConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(vec![certificate], key);
            let mut client = ClientConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth();
            trust(&mut client, &[trusted.to_vec()]).unwrap();

            let (client_end, server_end) = tokio::io::duplex(1 << 16);
            let (connected, _) = tokio::join!(
                TlsConnector::from(Arc::new(client)).connect(name.try_into().unwrap(), client_end),
                TlsAcceptor::from(Arc::new(server.unwrap())).accept(server_end),
            );
            assert_eq!(connected.is_ok(), expected, "{case}");
        }
    }
}
