//! A repository that Helm reads, `template` reads too, and picks the same version. Every command fetches with that code.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::packages::{VERSIONED, package, publish};
use crate::support::web_server::{Reply, WebServer};
use crate::support::{Cmd, Registry, helm_operator};

/// The configuration of one person, who has not logged in anywhere yet.
struct User(TempDir);

impl User {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn home(&self) -> &Path {
        self.0.path()
    }

    fn template(&self, program: Cmd, words: &str) -> Cmd {
        let homes = ["HELM_CONFIG_HOME", "HELM_CACHE_HOME", "DOCKER_CONFIG"];
        let program = homes.iter().fold(program, |program, name| program.env(name, self.home()));
        let path = format!("{}:{}", self.home().display(), std::env::var("PATH").unwrap());
        program.env("KUBECONFIG", "/dev/null").env("PATH", path).arg("template").words(words)
    }

    /// Asserts that both programs render this version.
    #[track_caller]
    fn assert_both_get(&self, words: &str, version: &str) {
        let of_helm = self.template(Cmd::new("helm"), words).run();
        assert!(of_helm.contains(&format!("{{message: \"{version}\"}}")), "{words}: {of_helm}");
        assert_eq!(self.template(helm_operator(), words).run(), of_helm, "{words}");
    }

    /// Asserts that both programs fail, and that ours says `why`.
    #[track_caller]
    fn assert_both_fail(&self, words: &str, why: &str) {
        self.template(Cmd::new("helm"), words).fails();
        let message = self.template(helm_operator(), words).fails();
        assert!(message.contains(why) && !message.contains("secret"), "{words}: {message}");
    }
}

#[test]
fn an_index_gives_the_version_that_it_gives_helm() {
    let (user, site) = (User::new(), TempDir::new().unwrap());
    for version in ["1.9.0", "1.10.0", "v1.11.0", "2.0.0+build"] {
        package(site.path(), version, &[VERSIONED]);
    }
    publish(site.path(), "3.0.0-rc.1", &[VERSIONED]);
    let chart = format!("app --repo {}", WebServer::start(site.path()).url);
    for (constraint, version) in
        [("^1", "v1.11.0"), ("1.9", "1.9.0"), ("1.11.0", "v1.11.0"), (">2.0.0-0", "3.0.0-rc.1")]
    {
        user.assert_both_get(&format!("{chart} --version {constraint}"), version);
    }
    user.assert_both_get(&chart, "2.0.0+build");
    user.assert_both_fail(&format!("{chart} --version 4.x"), "the newest are 3.0.0-rc.1, 2.0.0+build");
}

#[test]
fn an_index_may_be_json_or_large_or_saved_on_windows() {
    let (user, site) = (User::new(), TempDir::new().unwrap());
    publish(site.path(), "1.0.0", &[VERSIONED]);
    let path = site.path().join("index.yaml");
    let index = fs::read_to_string(&path).unwrap();
    let as_json = helm_chart::yaml::parse(&index).unwrap();
    let other =
        |n| format!("  other-{n}:\n  - name: other-{n}\n    version: 1.0.0\n    description: {}\n", "x".repeat(4000));
    let large = index.replace("entries:\n", &format!("entries:\n{}", (0..2000).map(other).collect::<String>()));
    let chart = format!("app --repo {}", WebServer::start(site.path()).url);
    let windows = format!("\u{feff}{}", index.replace('\n', "\r\n"));
    for text in [as_json.to_string().replace('/', "\\/"), format!("{as_json:#}"), windows, large] {
        fs::write(&path, text).unwrap();
        user.assert_both_get(&chart, "1.0.0");
    }
    for text in ["", "<html>Please log in</html>", "{\"entries\": {\"app\": [{\"vers"] {
        fs::write(&path, text).unwrap();
        user.assert_both_fail(&chart, "index.yaml");
    }
}

#[test]
fn a_login_goes_only_to_the_repository() {
    let (user, site) = (User::new(), TempDir::new().unwrap());
    package(site.path(), "1.0.0", &[VERSIONED]);
    let (repository, mirror) = (WebServer::start(site.path()), WebServer::start(site.path()));
    let mirror_url = mirror.url.clone();
    repository.set_rule(move |request| match request.path.as_str() {
        _ if !request.has_login() => Some(Reply::status(401)),
        "/index.yaml" => None,
        path => Some(Reply::status(302).header("Location", &format!("{mirror_url}{path}"))),
    });
    let chart = format!("app --repo {} --username user --password secret", repository.url);
    // The first index leads to the mirror through a redirect, and the second names it.
    for url in [&repository.url, &mirror.url] {
        Cmd::new("helm").words("repo index --url").arg(url).arg(site.path()).run();
        user.template(helm_operator(), &chart).run();
    }
    assert_eq!(Vec::from_iter(mirror.requests("").iter().map(|request| request.has_login())), [false, false]);
    user.template(helm_operator(), &chart).arg("--pass-credentials").run();
    assert!(mirror.requests("")[2].has_login());
}

#[test]
fn a_registry_takes_each_form_of_login_that_helm_takes() {
    let Some(registry) = Registry::start() else { return };
    let (user, host) = (User::new(), registry.host.as_str());
    for version in ["2.0.0", "20240131"] {
        registry.push(&package(user.home(), version, &[VERSIONED]));
    }
    let helper = user.home().join("docker-credential-test");
    fs::write(&helper, "#!/bin/sh\necho '{\"Username\": \"user\", \"Secret\": \"secret\"}'\n").unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o755)).unwrap();
    let untrusted = format!("{}/app", registry.repository());
    let chart = format!("{untrusted} --ca-file {}", registry.ca_file().display());
    user.assert_both_fail(&chart, "401");

    let auth = json!({"auth": "dXNlcjpzZWNyZXQ="});
    for config in [
        json!({"auths": {host: auth}}),
        json!({"auths": {format!("https://{host}/v2/"): auth}}),
        json!({"auths": {host: {"username": "user", "password": "secret"}}}),
        json!({"auths": {host: {}}, "credsStore": "test"}),
        json!({"credHelpers": {host: "test"}, "credsStore": "absent"}),
    ] {
        fs::write(user.home().join("config.json"), config.to_string()).unwrap();
        user.assert_both_get(&chart, "2.0.0");
    }
    user.assert_both_get(&format!("{chart} --version 20240131"), "20240131");
    user.assert_both_get(&format!("{untrusted} --insecure-skip-tls-verify"), "2.0.0");
    user.assert_both_fail(&untrusted, "certificate");
}

/// Debian's registry neither pages its tags nor has a token service, and most public ones do both.
#[test]
fn a_registry_may_page_its_tags_and_ask_for_a_token_only_at_the_repository() {
    let user = User::new();
    let archive = fs::read(package(user.home(), "1.2.0", &[VERSIONED])).unwrap();
    let config = br#"{"apiVersion": "v2", "name": "app", "version": "1.2.0"}"#.to_vec();
    let manifest = json!({
        "schemaVersion": 2,
        "config": descriptor("application/vnd.cncf.helm.config.v1+json", &config),
        "layers": [descriptor("application/vnd.cncf.helm.chart.content.v1.tar+gzip", &archive)],
    });
    let manifest = manifest.to_string().into_bytes();
    let blobs = [config, archive].map(|blob| (format!("/v2/app/blobs/{}", digest(&blob)), blob));
    let server = WebServer::start(user.home().join("nothing"));
    let challenge = format!(r#"Bearer realm="{}/token",service="test",scope="repository:app:pull""#, server.url);
    let manifest_digest = digest(&manifest);
    server.set_rule(move |request| {
        let page = |tags: Value| Reply::ok(json!({"name": "app", "tags": tags}).to_string());
        let may_pull = request.has_login() || request.body.contains("refresh_token=identity");
        Some(match request.path.as_str() {
            "/v2/" => Reply::ok("{}"),
            path if path.starts_with("/token") && may_pull => Reply::ok(r#"{"access_token": "granted"}"#),
            _ if request.header("authorization") != Some("Bearer granted") => {
                Reply::status(401).header("WWW-Authenticate", &challenge)
            }
            "/v2/app/tags/list" => page(json!(["1.0.0"])).header("Link", r#"</v2/app/tags/list?last=a>; rel="next""#),
            "/v2/app/tags/list?last=a" => page(json!([])).header("Link", r#"<?last=b>; rel="next""#),
            "/v2/app/tags/list?last=b" => page(json!(["1.2.0", "latest"])),
            path if path.ends_with("/manifests/1.2.0") || path.ends_with(&manifest_digest) => {
                Reply::ok(manifest.clone())
                    .header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
                    .header("Docker-Content-Digest", &manifest_digest)
            }
            path => Reply::ok(blobs.iter().find(|(at, _)| at == path)?.1.clone()),
        })
    });
    let chart = format!("oci://{}/app --plain-http", server.host);
    user.assert_both_fail(&chart, "401");
    for auth in [json!({"auth": "dXNlcjpzZWNyZXQ="}), json!({"identitytoken": "identity"})] {
        fs::write(user.home().join("config.json"), json!({"auths": {&server.host: auth}}).to_string()).unwrap();
        user.assert_both_get(&chart, "1.2.0");
    }
}

fn descriptor(media_type: &str, blob: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(blob), "size": blob.len()})
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", &Cmd::new("openssl").words("dgst -sha256 -r").stdin(bytes).run()[..64])
}
