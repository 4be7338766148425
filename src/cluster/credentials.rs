//! Reads a cluster's address and credentials from the environment, or from a Secret that a tenant may have written.

use std::collections::BTreeMap;

use helm_chart::yaml;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::json;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find a cluster: {0}. Set KUBECONFIG, or run in a Pod")]
    Environment(String),
    #[error("it has neither the `server` and `config` of an Argo CD cluster Secret nor a kubeconfig under `value`")]
    Missing,
    /// The parser's own error is left out, because it could quote a credential.
    #[error("its `{0}` is not valid")]
    Malformed(&'static str),
    #[error(
        "`{0}` is refused: exec plugins and file paths would use the operator's own Pod. Use a token or certificate data"
    )]
    Refused(String),
}

/// Uses the first that exists of `KUBECONFIG`, the Pod's service account and `~/.kube/config`.
pub async fn from_environment() -> Result<Config, Error> {
    let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    if !named && let Ok(config) = Config::incluster() {
        return Ok(config);
    }
    Config::from_kubeconfig(&KubeConfigOptions::default()).await.map_err(|error| Error::Environment(error.to_string()))
}

pub async fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Result<Config, Error> {
    let (cluster, user) = match (data.get("server"), data.get("value")) {
        (Some(server), _) => argo_cd(server, data.get("config").ok_or(Error::Missing)?)?,
        (None, Some(text)) => kubeconfig(text).ok_or(Error::Malformed("value"))?,
        (None, None) => return Err(Error::Missing),
    };
    let cluster = allowed_fields(
        &cluster,
        &["server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name", "proxy-url"],
    )?;
    let user = allowed_fields(
        &user,
        &["token", "username", "password", "client-certificate-data", "client-key-data", "as", "as-groups"],
    )?;
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    });
    let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig).map_err(|_| Error::Malformed("credentials"))?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    config.ok().filter(|config| config.cluster_url.scheme().is_some()).ok_or(Error::Malformed("server or certificate"))
}

/// Copies only the `known` fields. A field that names a program or a file is an error, since ignoring it would leave
/// the user wondering why the login fails.
fn allowed_fields(section: &Value, known: &[&str]) -> Result<Value, Error> {
    let refused = ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "certificate-authority"];
    let is_set = |key: &&&str| !section[**key].is_null() && section[**key] != "";
    match refused.iter().find(is_set) {
        Some(key) => Err(Error::Refused((*key).into())),
        None => Ok(known.iter().filter(is_set).map(|key| (*key, section[*key].clone())).collect()),
    }
}

fn argo_cd(server: &[u8], config: &[u8]) -> Result<(Value, Value), Error> {
    let config: Value = serde_json::from_slice(config).map_err(|_| Error::Malformed("config"))?;
    let tls = &config["tlsClientConfig"];
    let outside = [
        (&config, "execProviderConfig"),
        (&config, "awsAuthConfig"),
        (tls, "caFile"),
        (tls, "certFile"),
        (tls, "keyFile"),
    ];
    if let Some((_, key)) = outside.iter().find(|(section, key)| !section[*key].is_null()) {
        return Err(Error::Refused((*key).into()));
    }
    let cluster = json!({
        "server": String::from_utf8_lossy(server).trim(),
        "certificate-authority-data": tls["caData"],
        "insecure-skip-tls-verify": tls["insecure"],
        "tls-server-name": tls["serverName"],
        "proxy-url": config["proxyUrl"],
    });
    let user = json!({
        "token": config["bearerToken"],
        "username": config["username"],
        "password": config["password"],
        "client-certificate-data": tls["certData"],
        "client-key-data": tls["keyData"],
    });
    Ok((cluster, user))
}

fn kubeconfig(text: &[u8]) -> Option<(Value, Value)> {
    let config = yaml::parse(&yaml::decode(text).ok()?).ok()?;
    let named = |list: &str, name: &Value| json::items(&config[list]).iter().find(|entry| entry["name"] == *name);
    let context = match json::items(&config["contexts"]) {
        [only] => &only["context"],
        _ => &named("contexts", &config["current-context"])?["context"],
    };
    Some((
        named("clusters", &context["cluster"])?["cluster"].clone(),
        named("users", &context["user"])?["user"].clone(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn with_user(user: &str) -> Result<Config, Error> {
        let text = format!(
            "clusters: [{{name: c, cluster: {{server: 'https://edge.test'}}}}]\nusers: [{{name: u, user: {user}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]"
        );
        from_secret(&[("value".to_owned(), text.into_bytes())].into()).await
    }

    #[tokio::test]
    async fn a_kubeconfig_may_hold_data_but_name_no_program_or_file() {
        assert_eq!(with_user("{token: t}").await.unwrap().cluster_url, "https://edge.test");
        for user in
            ["{exec: {command: id}}", "{tokenFile: /token}", "{client-key: /key}", "{auth-provider: {name: gcp}}"]
        {
            assert!(matches!(with_user(user).await, Err(Error::Refused(_))), "{user}");
        }
    }

    #[test]
    fn an_argo_cd_secret_may_name_no_program() {
        let refused = argo_cd(b"https://edge.test", br#"{"execProviderConfig": {"command": "id"}}"#);
        assert!(matches!(refused, Err(Error::Refused(key)) if key == "execProviderConfig"));
    }
}
