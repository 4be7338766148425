//! Refreshes the ID token of a kubeconfig's `oidc` auth-provider.
//!
//! kube's `oidc` feature ignores `idp-certificate-authority`, and discards the new refresh token. Providers such as Dex
//! accept each refresh token only once, so that would log the user out of kubectl.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use helm_chart::yaml;
use http::{Method, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use kube::client::Body;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster};
use serde::Deserialize;
use serde_json::{Value, json};

use super::kubeconfig;
use crate::cluster::client;
use crate::cluster::error::root_cause;
use crate::digest::Digest;
use crate::json;
use crate::sync::lock;

/// The key under which `kubeconfig::load` notes the file that a provider came from.
pub const SOURCE_FILE: &str = "source-file";
/// A token is refreshed this long before it expires, so that it does not expire on its way to the server.
const EXPIRY_MARGIN_SECONDS: i64 = 10;
const MAX_REPLY_BYTES: usize = 1 << 20;

/// No variant has a source, because `Api` shows only the last error of a chain.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the OIDC provider cannot be asked for a new ID token: {0}")]
    Request(String),
    #[error("the OIDC provider answered {0} when asked for a new ID token; log in again")]
    Refused(StatusCode),
    #[error("the OIDC provider's reply has no `{0}`")]
    Missing(&'static str),
}

/// The keys of the provider's `config`. An empty string stands for a missing one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Settings {
    idp_issuer_url: String,
    idp_certificate_authority: String,
    idp_certificate_authority_data: String,
    client_id: String,
    client_secret: String,
    id_token: String,
    refresh_token: String,
}

pub struct Oidc {
    /// The lock is held during a refresh, so that each refresh token is used once.
    settings: tokio::sync::Mutex<Settings>,
    file: Option<PathBuf>,
}

impl Oidc {
    /// The same tokens for every client of the process that has this configuration.
    pub fn shared(provider: &AuthProviderConfig) -> Arc<Self> {
        static LOGINS: Mutex<BTreeMap<Digest, Arc<Oidc>>> = Mutex::new(BTreeMap::new());
        let config = json!(provider.config);
        let new = || {
            let file = provider.other.get(SOURCE_FILE).and_then(Value::as_str).map(PathBuf::from);
            Arc::new(Self { settings: Settings::deserialize(&config).unwrap_or_default().into(), file })
        };
        lock(&LOGINS).entry(Digest::of_json(&config)).or_insert_with(new).clone()
    }

    pub async fn id_token(&self) -> Result<String, Error> {
        let mut settings = self.settings.lock().await;
        let is_valid =
            expiry(&settings.id_token).is_some_and(|at| Timestamp::now().as_second() + EXPIRY_MARGIN_SECONDS < at);
        if is_valid || settings.refresh_token.is_empty() {
            return Ok(settings.id_token.clone());
        }
        let reply = refresh(&settings).await?;
        settings.id_token = reply["id_token"].as_str().ok_or(Error::Missing("id_token"))?.into();
        let used = settings.refresh_token.clone();
        if let Some(next) = reply["refresh_token"].as_str().filter(|next| !next.is_empty()) {
            settings.refresh_token = next.into();
        }
        if let Some(path) = &self.file
            && save(path, &used, &settings).is_none()
        {
            tracing::warn!(path = %path.display(), "Cannot save the new OIDC tokens in the kubeconfig");
        }
        Ok(settings.id_token.clone())
    }
}

/// The `exp` claim of a JWT, in Unix seconds.
fn expiry(id_token: &str) -> Option<i64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64().map(|seconds| seconds as i64)
}

/// Returns the reply of the provider's token endpoint.
async fn refresh(settings: &Settings) -> Result<Value, Error> {
    let Settings { idp_issuer_url, client_id, client_secret, refresh_token, .. } = settings;
    let discovery = format!("{}/.well-known/openid-configuration", idp_issuer_url.trim_end_matches('/'));
    let metadata = call(settings, &discovery, &[], None).await?;
    let endpoint = metadata["token_endpoint"].as_str().ok_or(Error::Missing("token_endpoint"))?;

    // Some providers want the client's credentials in a header and others in the form. client-go tries both too.
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    let login =
        [client_id, client_secret].map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
    let result = call(settings, endpoint, &form, Some(&login.join(":"))).await;
    if !matches!(result, Err(Error::Refused(_))) {
        return result;
    }
    form.push(("client_id", client_id));
    if !client_secret.is_empty() {
        form.push(("client_secret", client_secret));
    }
    call(settings, endpoint, &form, None).await
}

/// Posts `form`, or sends a GET if it is empty.
async fn call(settings: &Settings, url: &str, form: &[(&str, &str)], login: Option<&str>) -> Result<Value, Error> {
    let url: Uri = url.parse().map_err(failed)?;
    let (Some(scheme), Some(authority), Some(path)) = (url.scheme(), url.authority(), url.path_and_query()) else {
        return Err(failed("its URL has no scheme or no host"));
    };
    let provider = Cluster {
        server: Some(format!("{scheme}://{authority}")),
        certificate_authority: Some(settings.idp_certificate_authority.clone()),
        certificate_authority_data: Some(settings.idp_certificate_authority_data.clone()),
        ..Cluster::default()
    };
    let client = client::connect(kubeconfig::config(provider, AuthInfo::default()).map_err(failed)?).map_err(failed)?;

    let mut request = Request::builder().uri(path.as_str());
    if !form.is_empty() {
        request = request.method(Method::POST).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
    }
    if let Some(login) = login {
        request = request.header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let reply = client.send(request.body(Body::from(body.into_bytes())).map_err(failed)?).await;
    let reply = reply.map_err(|error| failed(format!("{authority}: {}", root_cause(&*error))))?;
    if !reply.status().is_success() {
        return Err(Error::Refused(reply.status()));
    }
    let body = Limited::new(reply.into_body(), MAX_REPLY_BYTES).collect().await.map_err(failed)?;
    Ok(serde_json::from_slice(&body.to_bytes()).unwrap_or_default())
}

fn failed(cause: impl ToString) -> Error {
    Error::Request(cause.to_string())
}

/// Writes the new tokens to each user that has the refresh token `used`, as kubectl does.
fn save(path: &Path, used: &str, settings: &Settings) -> Option<()> {
    let path = fs::canonicalize(path).ok()?;
    let text = fs::read(&path).ok()?;
    let [mut kubeconfig] = yaml::documents(&yaml::decode(&text).ok()?).ok()?.try_into().ok()?;
    for user in kubeconfig.get_mut("users")?.as_array_mut()? {
        if let Some(config) = user.pointer_mut("/user/auth-provider/config")
            && json::text(&config["refresh-token"]) == used
        {
            config["id-token"] = settings.id_token.as_str().into();
            config["refresh-token"] = settings.refresh_token.as_str().into();
        }
    }
    // The file is replaced in one step, so that a crash cannot lose the user's other clusters. Only its owner may read it.
    let new = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    fs::write(&new, yaml::to_string(&kubeconfig)).ok()?;
    new.persist(path).ok().map(drop)
}
