//! Where a chart and its dependencies come from. The real `helm` publishes them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use super::Project;
use crate::support::{Cmd, eventually, free_port, skip_without};

/// Serves a folder until the run ends. What lies below `private/` is for `user:secret` alone.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let path = request.split(' ').nth(1).unwrap_or_default().trim_start_matches('/');
            let (status, body) = match fs::read(folder.join(path)) {
                _ if path.starts_with("private/") && !request.contains("Basic dXNlcjpzZWNyZXQ=") => (401, Vec::new()),
                Ok(body) => (200, body),
                Err(_) => (404, Vec::new()),
            };
            let head = format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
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
    let site = serve(project.dir.join("../site"));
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
    let site = serve(project.dir.join("../site"));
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

#[cfg(feature = "oci")]
#[test]
fn a_chart_and_a_dependency_come_from_a_registry() {
    if skip_without("docker-registry", Cmd::new("docker-registry").arg("--version")) {
        return;
    }
    let project = Project::init("oci", "");
    let host = format!("127.0.0.1:{}", free_port());
    // The password is "secret".
    project.write("../htpasswd", "user:$2a$10$JSj1yrsN6dAHqQtWLJL6zOkHia2Fe8oG4TXZNAv.sahnvPcDGPwke\n");
    project.write(
        "../registry.yaml",
        &format!(
            "{{version: 0.1, http: {{addr: '{host}'}}, storage: {{filesystem: {{rootdirectory: ../blobs}}}}, \
             auth: {{htpasswd: {{realm: test, path: ../htpasswd}}}}}}"
        ),
    );
    let _registry = Cmd::new("docker-registry").words("serve ../registry.yaml").dir(&project.dir).spawn();
    eventually("the registry listens", || TcpStream::connect(&host).is_ok());
    let app = format!("--helm-chart oci://{host}/charts/app");
    project.assert_refuses(&format!("create api {app}"), "oci://");

    project.helm(&format!("registry login {host} --plain-http --username user --password secret")).run();
    publish(&project, ".", "app", &["1.9.0", "1.10.0+build"]);
    let push =
        |version| project.helm(&format!("push ../site/app-{version}.tgz oci://{host}/charts --plain-http")).output();
    let pushed = push("1.9.0");
    let digest = [pushed.stdout, pushed.stderr].concat().rsplit("Digest: ").next().unwrap().trim().to_owned();
    assert_eq!(push("1.10.0+build").code, Some(0));

    assert_eq!(fetched_version(&project, &app), "1.10.0+build");
    assert_eq!(fetched_version(&project, &format!("{app} --helm-chart-version ~1.9")), "1.9.0");
    assert_eq!(fetched_version(&project, &format!("{app}:1.9.0")), "1.9.0");
    assert_eq!(fetched_version(&project, &format!("{app}@{digest}")), "1.9.0");

    write_parent(&project, &format!("- {{name: app, version: 1.9.x, repository: 'oci://{host}/charts'}}"));
    project.command("create api --helm-chart ../parent").run();
    assert!(project.files().contains_key("helm-charts/parent/charts/app-1.9.0.tgz"));

    let archive = project.dir.join("../site/app-1.9.0.tgz");
    let layer = Cmd::new("openssl").words("dgst -sha256 -r").arg(&archive).run()[..64].to_owned();
    let blob = project.dir.join(format!("../blobs/docker/registry/v2/blobs/sha256/{}/{layer}/data", &layer[..2]));
    let mut bytes = fs::read(&blob).unwrap();
    // Byte 4 is in gzip's time stamp, so only the digest can tell.
    bytes[4] ^= 1;
    fs::write(blob, bytes).unwrap();
    project.assert_refuses(&format!("create api {app}:1.9.0"), "digest");
}
