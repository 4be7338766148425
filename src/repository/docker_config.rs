//! Docker's config.json, which `docker login`, `helm registry login` and pull Secrets all use.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use helm_chart::yaml;
use serde::Deserialize;

use super::Error;
use super::access::Login;
use super::helm_config;

/// The name under which logins to Docker Hub are stored, and the hosts that mean it.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
const DOCKER_HUB_HOSTS: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DockerConfig {
    /// What messages call the file.
    #[serde(skip)]
    origin: String,
    auths: Option<BTreeMap<String, Auth>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Auth {
    /// `USER:PASSWORD` in base64. It wins over the next two.
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

/// Helm's own file is asked first, and then Docker's.
pub(super) fn users_login(host: &str) -> Result<Option<Login>, Error> {
    let docker_folder = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let docker_folder = docker_folder.or_else(|| Some(env::home_dir()?.join(".docker")));
    let helm_file = helm_config::path("HELM_REGISTRY_CONFIG", "registry/config.json");
    for file in helm_file.into_iter().chain(docker_folder.map(|folder| folder.join("config.json"))) {
        let config = match fs::read(&file) {
            Ok(bytes) => DockerConfig::parse(&file.display().to_string(), &bytes)?,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => return Err(Error::io(file)(error)),
        };
        let login = match config.helper_for(host) {
            Some(helper) => ask_helper(helper, server_name(host))?,
            None => config.stored_login(host)?,
        };
        if login.is_some() {
            return Ok(login);
        }
    }
    Ok(None)
}

impl DockerConfig {
    pub(super) fn parse(origin: &str, bytes: &[u8]) -> Result<Self, Error> {
        // The parser's own message could quote a password.
        let unusable = |line| Error::Credentials {
            what: origin.to_owned(),
            why: format!("line {line} is not the JSON of Docker's config.json"),
        };
        let text = yaml::decode(bytes).map_err(|error| unusable(error.line()))?;
        let config = if text.trim().is_empty() {
            Self::default()
        } else {
            serde_json::from_str(&text).map_err(|error| unusable(error.line()))?
        };
        Ok(Self { origin: origin.to_owned(), ..config })
    }

    /// The login that the file itself holds. Its key may be a whole URL.
    pub(super) fn stored_login(&self, host: &str) -> Result<Option<Login>, Error> {
        let Some(auths) = &self.auths else { return Ok(None) };
        let is_for_host = |key: &str| server_name(host_in(key)) == server_name(host);
        let by_url = || auths.iter().find(|(key, _)| is_for_host(key)).map(|(_, auth)| auth);
        let Some(auth) = auths.get(server_name(host)).or_else(by_url).cloned() else { return Ok(None) };
        let (username, password) = match auth.auth.as_str() {
            "" => (auth.username, auth.password),
            encoded => decode_pair(encoded).ok_or_else(|| Error::Credentials {
                what: self.origin.clone(),
                why: format!("its `auth` for {host} is not USER:PASSWORD in base64"),
            })?,
        };
        let login =
            Login { username, password, identity_token: auth.identitytoken, registry_token: auth.registrytoken };
        Ok((login != Login::default()).then_some(login))
    }

    fn helper_for(&self, host: &str) -> Option<&str> {
        let own = self.cred_helpers.as_ref().and_then(|helpers| helpers.get(server_name(host)));
        own.into_iter().chain(&self.creds_store).map(String::as_str).find(|helper| !helper.is_empty())
    }
}

fn host_in(key: &str) -> &str {
    key.trim_start_matches("https://").trim_start_matches("http://").split('/').next().unwrap_or_default()
}

fn server_name(host: &str) -> &str {
    if DOCKER_HUB_HOSTS.contains(&host) { DOCKER_HUB } else { host }
}

fn decode_pair(encoded: &str) -> Option<(String, String)> {
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (username, password) = pair.split_once(':')?;
    Some((username.to_owned(), password.to_owned()))
}

/// Runs `docker-credential-HELPER get`.
fn ask_helper(helper: &str, server: &str) -> Result<Option<Login>, Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    let unusable = |why: String| Error::Credentials { what: format!("the credential helper {program}"), why };
    let run = || {
        let mut child = Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // A helper that has no need of the name may exit before it is written.
        let _ = child.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
        child.wait_with_output()
    };
    let output = run().map_err(|error| unusable(error.to_string()))?;
    if !output.status.success() {
        let has_none = output.stdout.trim_ascii() == b"credentials not found in native keychain";
        return if has_none { Ok(None) } else { Err(unusable(format!("it failed with {}", output.status))) };
    }
    let Answer { username, secret } =
        serde_json::from_slice(&output.stdout).map_err(|_| unusable("it printed no login".into()))?;
    let login = match username.as_str() {
        "<token>" => Login { identity_token: secret, ..Login::default() },
        _ => Login { username, password: secret, ..Login::default() },
    };
    Ok((login != Login::default()).then_some(login))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_is_found_in_each_form_and_only_for_its_host() {
        let auth = json!({"auth": STANDARD.encode("ann:se:cret")});
        let cases = [
            ("example.com", "example.com", auth.clone(), true),
            ("example.com", "example.com", json!({"username": "ann", "password": "se:cret"}), true),
            ("example.com", "https://example.com/v2/", auth.clone(), true),
            ("example.com:5000", "http://example.com:5000", auth.clone(), true),
            ("registry-1.docker.io", DOCKER_HUB, auth.clone(), true),
            ("docker.io", "index.docker.io", auth.clone(), true),
            ("example.com:5000", "example.com", auth.clone(), false),
            ("example.com", "example.com.other.test", auth, false),
            ("example.com", "example.com", json!({}), false),
        ];
        let expected = Login { username: "ann".into(), password: "se:cret".into(), ..Login::default() };
        for (host, key, auth, is_found) in cases {
            let text = format!("\u{feff}{}\r\n", json!({"auths": {key: auth}}));
            let login = DockerConfig::parse("a file", text.as_bytes()).unwrap().stored_login(host).unwrap();
            assert_eq!(login, is_found.then(|| expected.clone()), "{host} under {key}");
        }
    }

    #[test]
    fn a_broken_file_is_not_quoted() {
        for text in [r#"{"auths": "secret"}"#, r#"{"auths": {"a": {"auth": "secret"}}}"#] {
            let error = DockerConfig::parse("a file", text.as_bytes()).and_then(|config| config.stored_login("a"));
            assert!(!error.unwrap_err().to_string().contains("secret"));
        }
    }
}
