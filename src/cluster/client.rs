//! Builds the HTTP client for one API server.

use std::time::Duration;

pub(super) fn connect(mut config: kube::Config) -> kube::Result<kube::Client> {
    // An error here means that the provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    config.read_timeout = None;
    kube::Client::try_from(config)
}
