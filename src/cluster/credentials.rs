//! Reads a cluster's address and credentials from the environment, or from a Secret that a tenant may have written.

mod kubeconfig;
mod oidc;
mod plugin;
pub mod proxy;
mod secret;
mod token;

use std::io;
use std::path::PathBuf;

use kube::Config;
use kube::config::KubeconfigError;

pub use secret::{Destination, from_secret};
pub(super) use token::TokenSource;

use crate::sync::offload;

/// No message quotes a parser or a value, because either could show a credential.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find a cluster: {0}. Set KUBECONFIG, or run in a Pod")]
    NoCluster(String),
    #[error("the kubeconfig {} does not exist", .0.display())]
    NoFile(PathBuf),
    #[error("the kubeconfig has no context {name:?}; its contexts are [{}]", known.join(", "))]
    NoContext { name: String, known: Vec<String> },
    #[error("{}{}: this is not a valid kubeconfig", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    Syntax { path: PathBuf, line: Option<u64> },
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error("it has neither the `server` and `config` of an Argo CD cluster Secret nor a kubeconfig under `value`")]
    Missing,
    #[error("its `{0}` is not valid")]
    Malformed(&'static str),
    #[error(
        "`{0}` is refused: exec plugins and file paths would use the operator's own Pod. Use a token or certificate data"
    )]
    Refused(String),
    #[error("the cluster's `server` must be an http:// or https:// URL, or a host and port")]
    Server,
    #[error("the cluster's certificate authority is not a PEM certificate")]
    CertificateAuthority,
    #[error("{0} must be an http://, https:// or socks5:// URL")]
    Proxy(&'static str),
    #[error("the token has a line break or another character that an HTTP header cannot hold")]
    Token,
    #[error("cannot read the token file {}: {cause}", path.display())]
    TokenFile { path: PathBuf, cause: io::Error },
    #[error("the auth-provider {0:?} is not supported; use its exec plugin")]
    AuthProvider(String),
    #[error(transparent)]
    Oidc(#[from] oidc::Error),
    #[error(transparent)]
    Plugin(#[from] plugin::Error),
}

/// The user's choice of a cluster, as kubectl's `--kubeconfig` and `--context` give it.
#[derive(Clone, Default)]
pub struct Choice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

pub struct Login {
    pub config: Config,
    /// `None` for a Pod's service account.
    pub context: Option<String>,
}

/// Uses the first that exists of the chosen file, `KUBECONFIG`, the Pod's service account and `~/.kube/config`.
pub async fn load(Choice { kubeconfig, context }: Choice) -> Result<Login, Error> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> = match kubeconfig {
        Some(path) if matches!(path.try_exists(), Ok(false)) => return Err(Error::NoFile(path)),
        Some(path) => vec![path],
        None => std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect(),
    };
    if paths.is_empty() {
        // A service account has no contexts, and a command must not act on another cluster than the chosen one.
        if context.is_none()
            && let Ok(config) = Config::incluster()
        {
            return Ok(Login { config, context: None });
        }
        paths.push(std::env::home_dir().unwrap_or_default().join(".kube/config"));
    }
    // An exec plugin may wait for the user to log in.
    offload(move || {
        let mut login = kubeconfig::load(&paths, context)?;
        plugin::log_in(&mut login.config.auth_info)?;
        Ok(login)
    })
    .await
}
