//! How to reach a repository: its login, and its TLS settings.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::docker_config::{self, DockerConfig};
use super::{Address, Error, helm_config};
use crate::sync::offload;

#[derive(Clone, Default)]
pub struct Access {
    pub(super) credentials: Credentials,
    /// Certificates in PEM that are trusted beside the system's.
    pub(super) ca: Vec<u8>,
    /// The client's certificate and key, in PEM.
    pub(super) identity: Vec<u8>,
    pub(super) skips_tls_verification: bool,
    /// Whether a server on another machine may do without TLS.
    pub(super) allows_plain_http: bool,
    /// Whether a registry is known to do without TLS.
    pub(super) is_plain_registry: bool,
    /// Whether an index may send the login to other hosts, as with Helm's `--pass-credentials`.
    pub(super) passes_credentials: bool,
}

#[derive(Clone, Default)]
pub(super) enum Credentials {
    /// For a registry, what `helm registry login` or `docker login` has stored on this machine.
    #[default]
    OfUser,
    /// For the repository's own host.
    Login(Login),
    /// From a Secret, so its credential helpers are not run.
    Docker(DockerConfig),
    None,
}

/// An empty string stands for a missing part.
#[derive(Clone, Default, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub(super) struct Login {
    pub username: String,
    pub password: String,
    /// An OAuth refresh token.
    pub identity_token: String,
    /// A bearer token that the registry takes as it is.
    pub registry_token: String,
}

/// Helm's flags for a repository. Its repositories.yaml has the same settings.
#[derive(Clone, Default, clap::Args, serde::Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Access to a repository")]
pub struct Flags {
    /// The user name for the repository
    #[arg(long, default_value = "", hide_default_value = true)]
    username: String,
    /// The password for the repository
    #[arg(long, default_value = "", hide_default_value = true)]
    password: String,
    /// Certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    #[serde(rename = "caFile")]
    ca_file: Option<PathBuf>,
    /// The client's certificate
    #[arg(long, value_name = "FILE", requires = "key_file")]
    #[serde(rename = "certFile")]
    cert_file: Option<PathBuf>,
    /// The key of --cert-file
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    #[serde(rename = "keyFile")]
    key_file: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(long)]
    insecure_skip_tls_verify: bool,
    /// Speak to a registry without TLS
    #[arg(long)]
    #[serde(skip)]
    plain_http: bool,
    /// Send the login to every host that the index names
    #[arg(long)]
    #[serde(rename = "pass_credentials_all")]
    pass_credentials: bool,
}

impl Access {
    /// What this machine's user has configured for the repository with `helm repo add` or a login.
    pub fn of_user(address: &Address) -> Result<Self, Error> {
        let mut access = Self::default();
        if let Some(added) = helm_config::added_at(address)? {
            access.apply(&added.flags)?;
        }
        Ok(access)
    }

    /// The user's own login for a registry of images. `ca_file` is trusted beside the system's certificates.
    pub fn for_images(ca_file: Option<PathBuf>, plain_http: bool) -> Result<Self, Error> {
        let mut access = Self { allows_plain_http: plain_http, ..Self::default() };
        access.apply(&Flags { ca_file, plain_http, ..Flags::default() })?;
        Ok(access)
    }

    /// Reads the data of a pull Secret, which messages call `name`.
    pub fn from_secret(name: &str, data: &BTreeMap<String, Vec<u8>>) -> Result<Self, Error> {
        let unusable = |why: &str| Error::Credentials { what: name.to_owned(), why: why.to_owned() };
        let bytes = |key: &str| data.get(key).cloned().unwrap_or_default();
        // A Secret that was made from a file often ends in a line break.
        let text = |key| String::from_utf8_lossy(&bytes(key)).trim_end_matches(['\r', '\n']).to_owned();
        let credentials = match (data.get(".dockerconfigjson"), text("username"), text("password")) {
            (Some(config), ..) => Credentials::Docker(DockerConfig::parse(name, config)?),
            (None, username, password) if username.is_empty() != password.is_empty() => {
                return Err(unusable("it needs both username and password"));
            }
            (None, username, _) if username.is_empty() => Credentials::None,
            (None, username, password) => Credentials::Login(Login { username, password, ..Login::default() }),
        };
        let (ca, identity) = (bytes("ca.crt"), join_pem(bytes("tls.crt"), bytes("tls.key")));
        if matches!(credentials, Credentials::None) && ca.is_empty() && identity.is_empty() {
            return Err(unusable("it has no .dockerconfigjson, username and password, ca.crt, or tls.crt and tls.key"));
        }
        Ok(Self { credentials, ca, identity, ..Self::default() })
    }

    /// Overrides the settings that `flags` has.
    pub(super) fn apply(&mut self, flags: &Flags) -> Result<(), Error> {
        let read = |path: &Option<PathBuf>| match path.as_deref().filter(|path| *path != Path::new("")) {
            Some(path) => fs::read(path).map_err(Error::io(path)),
            None => Ok(Vec::new()),
        };
        if !flags.username.is_empty() {
            let (username, password) = (flags.username.clone(), flags.password.clone());
            self.credentials = Credentials::Login(Login { username, password, ..Login::default() });
        }
        let (ca, identity) = (read(&flags.ca_file)?, join_pem(read(&flags.cert_file)?, read(&flags.key_file)?));
        for (setting, given) in [(&mut self.ca, ca), (&mut self.identity, identity)] {
            if !given.is_empty() {
                *setting = given;
            }
        }
        self.skips_tls_verification |= flags.insecure_skip_tls_verify;
        self.is_plain_registry |= flags.plain_http;
        self.passes_credentials |= flags.pass_credentials;
        Ok(())
    }

    /// The access to another host that an index names. It gets no login that was not made for it.
    pub(super) fn for_other_host(&self) -> Self {
        match self.credentials {
            Credentials::Login(_) if !self.passes_credentials => {
                Self { credentials: Credentials::OfUser, ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    /// The login for the server of an index, whose `host` may have a port.
    pub(super) fn index_login(&self, host: &str) -> Result<Option<Login>, Error> {
        match &self.credentials {
            Credentials::Login(login) => Ok(Some(login.clone())),
            Credentials::Docker(config) => config.stored_login(host),
            Credentials::OfUser | Credentials::None => Ok(None),
        }
    }

    /// The login for a registry. This may run a credential helper, so it is called only once the registry asks.
    pub(super) async fn registry_login(&self, host: &str) -> Result<Option<Login>, Error> {
        if matches!(self.credentials, Credentials::OfUser) {
            let host = host.to_owned();
            return offload(move || docker_config::users_login(&host)).await;
        }
        self.index_login(host)
    }
}

fn join_pem(certificate: Vec<u8>, key: Vec<u8>) -> Vec<u8> {
    if certificate.is_empty() && key.is_empty() { Vec::new() } else { [certificate, key].join(&b'\n') }
}
