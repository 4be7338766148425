//! Where a chart and its dependencies come from. The real `helm` publishes them.

use std::fs;

use super::Project;
use crate::support::web_server::{Reply, WebServer};
use crate::support::{Cmd, Registry, free_port};

/// Serves `../site`. What lies below `private/` is for `user:secret` alone.
fn serve(project: &Project) -> String {
    let server = WebServer::start(project.dir.join("../site"));
    server.set_rule(|request| {
        (request.path.starts_with("/private/") && !request.has_login()).then(|| Reply::status(401))
    });
    server.url
}

/// Packages versions of the chart `name` into the repository at `../site/FOLDER`.
fn publish(project: &Project, folder: &str, name: &str, versions: &[&str]) {
    project.write_chart(
        name,
        &[("templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }} }}")],
    );
    for version in versions {
        project.helm(&format!("package ../{name} --version {version} --destination ../site/{folder}")).run();
    }
    project.helm(&format!("repo index ../site/{folder}")).run();
}

/// The version of `app` that `create api` takes with these flags.
#[track_caller]
fn fetched_version(project: &Project, flags: &str) -> String {
    let kind = format!("Kind{}", project.files().len());
    project.command(&format!("create api --kind {kind} {flags}")).run();
    let version = project.yaml("helm-charts/app/Chart.yaml")["version"].as_str().unwrap().to_owned();
    fs::remove_dir_all(project.dir.join("helm-charts/app")).unwrap();
    version
}

fn write_parent(project: &Project, dependencies: &str) {
    let chart = format!("apiVersion: v2\nname: parent\nversion: 1.0.0\ndependencies:\n{dependencies}");
    project.write_chart("parent", &[("Chart.yaml", &chart)]);
}

#[test]
fn a_chart_comes_from_an_archive_a_url_or_a_repository() {
    let project = Project::init("http", "");
    publish(&project, "public", "app", &["1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1"]);
    publish(&project, "private", "app", &["4.0.0"]);
    let site = serve(&project);
    let public = format!("--helm-chart app --helm-chart-repo {site}/public");
    project.helm(&format!("repo add mine {site}/private --username user --password secret")).run();

    for (flags, version) in [
        ("--helm-chart ../site/public/app-1.9.0.tgz".to_owned(), "1.9.0"),
        (format!("--helm-chart {site}/public/app-1.10.0.tgz"), "1.10.0"),
        (public.clone(), "2.0.0"),
        (format!("{public} --helm-chart-version ^1.0"), "1.10.0"),
        (format!("{public} --helm-chart-version 3.0.0-rc.1"), "3.0.0-rc.1"),
        ("--helm-chart mine/app".to_owned(), "4.0.0"),
    ] {
        assert_eq!(fetched_version(&project, &flags), version, "{flags}");
    }

    project.assert_refuses(&format!("create api {public} --helm-chart-version 7.0.0"), "3.0.0-rc.1, 2.0.0");
    project.assert_refuses(&format!("create api --helm-chart other --helm-chart-repo {site}/public"), "no chart other");
    project.assert_refuses(&format!("create api --helm-chart {site}/private/app-4.0.0.tgz"), "401");
    project.assert_refuses(&format!("create api --helm-chart {site}/public/index.yaml"), "index.yaml");
    fs::copy(project.dir.join("../site/public/app-1.9.0.tgz"), project.dir.join("../site/public/app-2.0.0.tgz"))
        .unwrap();
    project.assert_refuses(&format!("create api {public}"), "digest");
}

#[test]
fn dependencies_are_vendored_at_their_locked_versions() {
    let project = Project::empty("locked");
    publish(&project, ".", "remote", &["1.0.0"]);
    let site = serve(&project);
    project.write_chart("local", &[("templates/a.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: local}}")]);
    write_parent(
        &project,
        &format!(
            "- {{name: remote, version: ^1, repository: '{site}'}}\n- {{name: local, version: 1.x, repository: 'file://../local'}}"
        ),
    );
    project.helm("dependency update ../parent").run();
    let expected = project.helm("template ../parent").run();
    fs::remove_dir_all(project.dir.join("../parent/charts")).unwrap();
    publish(&project, ".", "remote", &["1.1.0"]);

    project.command("init --helm-chart ../parent").run();
    assert!(project.files().contains_key("helm-charts/parent/charts/remote-1.0.0.tgz"));
    assert_eq!(project.helm("template helm-charts/parent").run(), expected);
    assert!(!project.dir.join("../parent/charts").exists());
}

#[test]
fn a_vendored_dependency_needs_no_network() {
    let project = Project::empty("offline");
    write_parent(&project, &format!("- {{name: sub, version: 1.0.0, repository: 'http://127.0.0.1:{}'}}", free_port()));
    project.assert_refuses("init --helm-chart ../parent", "dependency sub");
    publish(&project, "../parent/charts", "sub", &["1.0.0"]);
    fs::remove_file(project.dir.join("../parent/charts/index.yaml")).unwrap();
    project.command("init --helm-chart ../parent").run();
    project.command("check").run();
}

#[test]
fn a_chart_and_a_dependency_come_from_a_registry() {
    let Some(registry) = Registry::start() else { return };
    let mut project = Project::init("oci", "");
    project.variables.push(("SSL_CERT_FILE", registry.ca_file()));
    let host = &registry.host;
    publish(&project, ".", "app", &["1.9.0", "1.10.0+build"]);
    let digest = registry.push(&project.dir.join("../site/app-1.9.0.tgz"));
    registry.push(&project.dir.join("../site/app-1.10.0+build.tgz"));
    let app = format!("--helm-chart oci://{host}/charts/app");
    project.assert_refuses(&format!("create api {app}"), "401");
    project.helm(&format!("registry login {host} --username user --password secret")).run();

    assert_eq!(fetched_version(&project, &app), "1.10.0+build");
    assert_eq!(fetched_version(&project, &format!("{app} --helm-chart-version ~1.9")), "1.9.0");
    assert_eq!(fetched_version(&project, &format!("{app}:1.9.0")), "1.9.0");
    assert_eq!(fetched_version(&project, &format!("{app}@{digest}")), "1.9.0");

    write_parent(&project, &format!("- {{name: app, version: 1.9.x, repository: 'oci://{host}/charts'}}"));
    project.command("create api --helm-chart ../parent").run();
    assert!(project.files().contains_key("helm-charts/parent/charts/app-1.9.0.tgz"));

    let archive = project.dir.join("../site/app-1.9.0.tgz");
    let layer = Cmd::new("openssl").words("dgst -sha256 -r").arg(&archive).run()[..64].to_owned();
    let blob = registry.blob(&layer);
    let mut bytes = fs::read(&blob).unwrap();
    // Byte 4 is in gzip's time stamp, so only the digest can tell.
    bytes[4] ^= 1;
    fs::write(blob, bytes).unwrap();
    project.assert_refuses(&format!("create api {app}:1.9.0"), "digest");
}
