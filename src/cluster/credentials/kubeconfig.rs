//! Turns kubeconfig files into a client's configuration. kube parses them, and this applies the rules of client-go
//! where kube's differ.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, Login, oidc, proxy, token};

/// kube panics if the server's URL and a request's path together exceed 64 KiB.
const MAX_SERVER_LENGTH: usize = 2048;

/// The chosen context of the merged files, or else their current one. Files that do not exist are skipped.
pub fn load(paths: &[PathBuf], chosen: Option<String>) -> Result<Login, Error> {
    let mut files = paths.iter().filter_map(|path| read(path).transpose());
    let Some(first) = files.next() else {
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        return Err(Error::NoCluster(format!("there is no file {}", names.join(" or "))));
    };
    let merged = files.try_fold(first?, |merged, next| Ok::<_, Error>(merged.merge(next?)?))?;

    let known: Vec<String> = merged.contexts.iter().map(|entry| entry.name.clone()).collect();
    let name = match chosen {
        Some(name) if !known.contains(&name) => return Err(Error::NoContext { name, known }),
        Some(name) => name,
        None => {
            merged.current_context.ok_or_else(|| Error::NoCluster("the kubeconfig has no current-context".into()))?
        }
    };
    let missing = |what: &str, name: &str| Error::NoCluster(format!("the kubeconfig has no {what} {name:?}"));
    let context = merged.contexts.into_iter().find(|entry| entry.name == name).and_then(|entry| entry.context);
    let context = context.ok_or_else(|| missing("context", &name))?;
    let cluster =
        merged.clusters.into_iter().find(|entry| entry.name == context.cluster).and_then(|entry| entry.cluster);
    let cluster = cluster.ok_or_else(|| missing("cluster", &context.cluster))?;
    let user = merged.auth_infos.into_iter().find(|entry| Some(&entry.name) == context.user.as_ref());

    let mut config = config(cluster, user.and_then(|entry| entry.auth_info).unwrap_or_default())?;
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    Ok(Login { config, context: Some(name) })
}

fn read(path: &Path) -> Result<Option<Kubeconfig>, Error> {
    match Kubeconfig::read_from(path) {
        Ok(mut file) => {
            for provider in
                file.auth_infos.iter_mut().filter_map(|user| user.auth_info.as_mut()?.auth_provider.as_mut())
            {
                provider.other.insert(oidc::SOURCE_FILE.into(), path.to_string_lossy().into());
            }
            // kubectl writes `current-context: ""`, which must not hide that of a later file.
            let current_context = file.current_context.filter(|name| !name.is_empty());
            Ok(Some(Kubeconfig { current_context, kind: None, api_version: None, ..file }))
        }
        Err(KubeconfigError::ReadConfig(cause, _)) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(KubeconfigError::Parse(cause)) => {
            Err(Error::Syntax { path: path.into(), line: cause.location().map(|location| location.line()) })
        }
        Err(error) => Err(error.into()),
    }
}

/// This does not use kube's own conversion, which fails on values of `NO_PROXY` that Go accepts.
pub fn config(cluster: Cluster, user: AuthInfo) -> Result<Config, Error> {
    let mut cluster = as_go_reads(&cluster)?;
    cluster.certificate_authority.take_if(|path| was_empty(path));
    let mut user = pick_credentials(as_go_reads(&user)?)?;
    let loaded = ExecAuthCluster::try_from(&cluster)?;

    // A server with no scheme gets plain HTTP, as for `kubectl proxy`, only if there is nothing to protect.
    let needs_tls = loaded.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true)
        || has_static_credentials(&user)
        || user.exec.is_some()
        || user.auth_provider.is_some();
    let mut config = Config::new(server_url(cluster.server.as_deref().unwrap_or_default(), needs_tls)?);
    config.proxy_url =
        proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, |name| std::env::var(name).ok())?;
    config.root_cert = loaded.certificate_authority_data.as_deref().map(certificates).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    if let Some(exec) = &mut user.exec {
        exec.cluster = exec.provide_cluster_info.then_some(loaded);
    }
    config.auth_info = user;
    Ok(config)
}

/// For Go, an empty string is the same as no field, and base64 may be broken into lines.
fn as_go_reads<T: Serialize + DeserializeOwned>(section: &T) -> Result<T, Error> {
    let malformed = |_| Error::Malformed("credentials");
    let mut section = serde_json::to_value(section).map_err(malformed)?;
    if let Value::Object(fields) = &mut section {
        fields.retain(|key, value| {
            if key.ends_with("-data")
                && let Value::String(base64) = value
            {
                base64.retain(|c| !c.is_ascii_whitespace());
            }
            *value != ""
        });
    }
    serde_json::from_value(section).map_err(malformed)
}

/// kube resolves a path against the kubeconfig's folder, which turns an empty one into that folder.
fn was_empty(path: &str) -> bool {
    path.ends_with(std::path::MAIN_SEPARATOR)
}

/// Leaves only the credentials that client-go would use.
fn pick_credentials(mut user: AuthInfo) -> Result<AuthInfo, Error> {
    for path in [&mut user.token_file, &mut user.client_certificate, &mut user.client_key] {
        path.take_if(|path| was_empty(path));
    }
    if let Some(token) = &mut user.token {
        token::header(token.expose_secret())?;
        *token = token.expose_secret().trim().into();
    }
    if has_static_credentials(&user) {
        user.exec = None;
    }
    if user.token.is_some() {
        user.auth_provider = None;
    }
    if let Some(provider) = user.auth_provider.as_ref().filter(|provider| provider.name != "oidc") {
        return Err(Error::AuthProvider(provider.name.clone()));
    }
    Ok(user)
}

fn has_static_credentials(user: &AuthInfo) -> bool {
    let others = [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
    user.token.is_some() || others.iter().any(|field| field.is_some())
}

fn server_url(server: &str, needs_tls: bool) -> Result<Uri, Error> {
    let server = server.trim();
    let text = match (server.contains("://"), needs_tls) {
        (true, _) => server.to_owned(),
        (false, true) => format!("https://{server}"),
        (false, false) => format!("http://{server}"),
    };
    let url: Uri = text.parse().map_err(|_| Error::Server)?;
    let has_host = url.host().is_some_and(|host| !host.is_empty());
    let is_valid = has_host && matches!(url.scheme_str(), Some("http" | "https")) && text.len() <= MAX_SERVER_LENGTH;
    if is_valid { Ok(url) } else { Err(Error::Server) }
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if found.is_empty() { Err(Error::CertificateAuthority) } else { Ok(found) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_needs_no_scheme_and_gets_tls_if_there_is_a_credential() {
        let long = format!("https://edge.test/{}", "a".repeat(65_000));
        let cases = [
            ("https://edge.test/k8s/c-1", json!({}), Some("https://edge.test/k8s/c-1")),
            ("localhost:8001", json!({}), Some("http://localhost:8001/")),
            ("localhost:8001", json!({"token": ""}), Some("http://localhost:8001/")),
            ("edge.test:6443/k8s", json!({"token": "t"}), Some("https://edge.test:6443/k8s")),
            ("[::1]:6443", json!({"exec": {"command": "login"}}), Some("https://[::1]:6443/")),
            ("", json!({}), None),
            ("/api", json!({}), None),
            ("ftp://edge.test", json!({}), None),
            (&long, json!({}), None),
        ];
        for (server, user, expected) in cases {
            let cluster = Cluster { server: Some(server.into()), ..Cluster::default() };
            let url = config(cluster, serde_json::from_value(user).unwrap())
                .ok()
                .map(|config| config.cluster_url.to_string());
            assert_eq!(url.as_deref(), expected, "{server:.40}");
        }
    }

    #[test]
    fn a_syntax_error_names_its_line_and_quotes_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "users:\n- name: u\n  user: hunter2\n").unwrap();
        let error = load(&[file.path().into()], None).err().unwrap();
        assert_eq!(error.to_string(), format!("{}:3: this is not a valid kubeconfig", file.path().display()));
    }
}
