//! Reads a cluster Secret. A tenant may have written it, so it must give no access to the operator's own Pod.

use std::collections::BTreeMap;

use helm_chart::yaml;
use kube::Config;
use serde_json::{Value, json};

use super::{Error, kubeconfig};
use crate::json;

/// The server by which Argo CD means the cluster that it runs in.
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

/// The cluster that a Secret names.
pub enum Destination {
    /// The cluster of the custom resource. The Secret has no credentials, and grants nothing.
    InCluster,
    Remote(Box<Config>),
}

pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Result<Destination, Error> {
    let (cluster, user) = match (data.get("server"), data.get("value")) {
        (Some(server), _) => argo_cd(server, data.get("config").map_or(b"{}", Vec::as_slice))?,
        (None, Some(text)) => current_context(text).ok_or(Error::Malformed("value"))?,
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
    let is_in_cluster =
        data.contains_key("server") && json::text(&cluster["server"]).trim_end_matches('/') == IN_CLUSTER;
    if is_in_cluster && user == json!({}) {
        return Ok(Destination::InCluster);
    }
    if data.contains_key("server") && !data.contains_key("config") {
        return Err(Error::Missing);
    }
    let malformed = |_| Error::Malformed("credentials");
    let mut config = kubeconfig::config(
        serde_json::from_value(cluster).map_err(malformed)?,
        serde_json::from_value(user).map_err(malformed)?,
    )?;
    // As in Argo CD, the Secret's own credentials then go with the Pod's address and CA. The Pod's token is left out.
    if is_in_cluster
        && config.root_cert.is_none()
        && let Ok(pod) = Config::incluster()
    {
        config.cluster_url = pod.cluster_url;
        config.root_cert = pod.root_cert;
        config.proxy_url = None;
    }
    Ok(Destination::Remote(Box::new(config)))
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

fn current_context(text: &[u8]) -> Option<(Value, Value)> {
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
    use secrecy::ExposeSecret;

    use super::*;

    /// Where the Secret leads and with which token, or why it is refused.
    fn describe(data: &[(&str, &str)]) -> String {
        match from_secret(&data.iter().map(|(key, text)| (key.to_string(), text.as_bytes().to_vec())).collect()) {
            Ok(Destination::InCluster) => "in cluster".into(),
            Ok(Destination::Remote(config)) => {
                assert!(config.auth_info.token_file.is_none());
                let token = config.auth_info.token.as_ref().map_or("nothing", ExposeSecret::expose_secret);
                format!("{token} for {}", config.cluster_url)
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_kubeconfig_may_hold_data_but_name_no_program_or_file() {
        let cases = [
            ("https://edge.test", "{token: t}", "t for https://edge.test/"),
            ("https://edge.test", "{exec: {command: id}}", "`exec` is refused"),
            ("https://edge.test", "{tokenFile: /token}", "`tokenFile` is refused"),
            ("https://edge.test", "{client-key: /key}", "`client-key` is refused"),
            ("https://edge.test", "{auth-provider: {name: gcp}}", "`auth-provider` is refused"),
            (IN_CLUSTER, "{}", "nothing for https://kubernetes.default.svc/"),
        ];
        for (server, user, expected) in cases {
            let text = format!(
                "clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: u, user: {user}}}]\n\
                 contexts: [{{name: x, context: {{cluster: c, user: u}}}}]"
            );
            let described = describe(&[("value", &text)]);
            assert!(described.starts_with(expected), "{user}: {described}");
        }
    }

    #[test]
    fn an_argo_cd_secret_is_read_as_argo_cd_reads_it_but_names_no_program() {
        let cases = [
            ("https://edge.test\n", r#"{"bearerToken": "t\n"}"#, "t for https://edge.test/"),
            ("edge.test:6443", r#"{"bearerToken": "t"}"#, "t for https://edge.test:6443/"),
            ("https://edge.test", r#"{"bearerToken": "t\nu"}"#, "the token has a line break"),
            ("https://edge.test", r#"{"execProviderConfig": {"command": "id"}}"#, "`execProviderConfig` is refused"),
            (IN_CLUSTER, r#"{"tlsClientConfig": {"insecure": false}}"#, "in cluster"),
            (IN_CLUSTER, r#"{"bearerToken": ""}"#, "in cluster"),
            (IN_CLUSTER, r#"{"bearerToken": "t"}"#, "t for https://"),
            ("https://kubernetes.default.svc.edge.test", "{}", "nothing for https://kubernetes.default.svc.edge.test/"),
        ];
        for (server, config, expected) in cases {
            let described = describe(&[("server", server), ("config", config)]);
            assert!(described.starts_with(expected), "{server} {config}: {described}");
        }
        assert_eq!(describe(&[("server", IN_CLUSTER)]), "in cluster");
        assert!(describe(&[("server", "https://edge.test")]).starts_with("it has neither"));
    }
}
