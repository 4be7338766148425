//! Bearer tokens that change while the process runs: those of a file, an exec plugin and an OIDC provider.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::HeaderValue;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::Error;
use super::oidc::Oidc;
use super::plugin::Plugin;
use crate::sync::{lock, offload};

/// The kubelet replaces a Pod's token at least two minutes before it expires.
const FILE_LIFETIME: Duration = Duration::from_secs(60);

pub enum TokenSource {
    /// kube would keep the file's final newline, which no header can hold.
    File {
        path: PathBuf,
        last: Mutex<LastRead>,
    },
    Plugin(Arc<Plugin>),
    Oidc(Arc<Oidc>),
}

pub struct LastRead {
    header: HeaderValue,
    expires_at: Instant,
}

impl TokenSource {
    /// Takes the token file, the plugin and the auth-provider out of `user`, which leaves the credentials that kube handles.
    pub fn take_from(user: &mut AuthInfo) -> Result<Option<Self>, Error> {
        let exec = user.exec.take();
        let provider = user.auth_provider.take();
        let Some(path) = user.token_file.take().map(PathBuf::from) else {
            let plugin = exec.map(|exec| Self::Plugin(Plugin::shared(&exec)));
            return Ok(plugin.or(provider.map(|provider| Self::Oidc(Oidc::shared(&provider)))));
        };
        // The file wins over a token beside it, unless it cannot be read.
        let header = match (std::fs::read_to_string(&path), user.token.take()) {
            (Ok(token), _) => header(&token)?,
            (Err(_), Some(token)) => header(token.expose_secret())?,
            (Err(cause), None) => return Err(Error::TokenFile { path, cause }),
        };
        Ok(Some(Self::File { path, last: Mutex::new(LastRead { header, expires_at: Instant::now() + FILE_LIFETIME }) }))
    }

    /// The value of the `Authorization` header.
    pub async fn header(&self) -> Result<HeaderValue, Error> {
        match self {
            Self::File { path, last } => {
                let mut last = lock(last);
                // The last token stays in use while the file is missing or half written.
                if last.expires_at <= Instant::now()
                    && let Ok(token) = std::fs::read_to_string(path)
                    && !token.trim().is_empty()
                {
                    *last = LastRead { header: header(&token)?, expires_at: Instant::now() + FILE_LIFETIME };
                }
                Ok(last.header.clone())
            }
            Self::Plugin(plugin) => {
                let credential = match plugin.cached() {
                    Some(cached) => cached,
                    None => {
                        let plugin = plugin.clone();
                        offload(move || plugin.credential()).await?
                    }
                };
                header(&credential.token)
            }
            Self::Oidc(oidc) => header(&oidc.id_token().await?),
        }
    }

    /// The server has answered 401 to this header, so the next request gets a new token.
    pub fn on_unauthorized(&self, refused: &HeaderValue) {
        match self {
            Self::File { last, .. } => lock(last).expires_at = Instant::now(),
            Self::Plugin(plugin) => plugin.forget_if(|cached| header(&cached.token).is_ok_and(|sent| sent == refused)),
            // The ID token says itself when it expires.
            Self::Oidc(_) => {}
        }
    }
}

/// Space around the token is dropped, since `echo` and editors add a newline.
pub(super) fn header(token: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| Error::Token)?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::*;

    fn source(user: Value) -> TokenSource {
        TokenSource::take_from(&mut serde_json::from_value(user).unwrap()).unwrap().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_file_is_read_again_after_a_minute_or_a_401() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "one\n").unwrap();
        let source = source(json!({"tokenFile": file.path()}));
        fs::write(&file, "two\r\n").unwrap();
        assert_eq!(source.header().await.unwrap(), "Bearer one");

        tokio::time::advance(FILE_LIFETIME).await;
        let second = source.header().await.unwrap();
        assert_eq!(second, "Bearer two");

        source.on_unauthorized(&second);
        fs::write(&file, "").unwrap();
        assert_eq!(source.header().await.unwrap(), "Bearer two");
        fs::write(&file, "three").unwrap();
        assert_eq!(source.header().await.unwrap(), "Bearer three");
    }

    #[tokio::test]
    async fn a_plugin_runs_again_only_once_its_token_has_expired_or_is_refused() {
        let cases = [
            (json!(null), false, "Bearer x"),
            (json!("2999-01-01T00:00:00Z"), false, "Bearer x"),
            (json!("2001-01-01T00:00:00Z"), false, "Bearer xx"),
            (json!(null), true, "Bearer xx"),
        ];
        for (expiry, is_refused, expected) in cases {
            // The token has an `x` for each run so far.
            let runs = tempfile::NamedTempFile::new().unwrap();
            let script = r#"printf x >>"$0"; printf '{"status": {"token": "%s", "expirationTimestamp": %s}}' "$(cat "$0")" "$1""#;
            let user = json!({"exec": {"command": "sh", "args": ["-c", script, runs.path(), expiry.to_string()]}});
            let first_client = source(user.clone());
            let first = first_client.header().await.unwrap();
            if is_refused {
                first_client.on_unauthorized(&first);
            }
            assert_eq!(source(user).header().await.unwrap(), expected, "{expiry} {is_refused}");
        }
    }
}
