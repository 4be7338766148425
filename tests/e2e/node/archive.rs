//! The archive of `make dist`, with its static binary: what a release makes of it, and what a user does with it.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};

use super::Node;
use crate::scaffold::Project;
use crate::support::packages::package;
use crate::support::{Cleanup, Cmd, Registry, repository};

fn archive() -> PathBuf {
    env::var_os("E2E_ARCHIVE").expect("`make test-node` builds the archive").into()
}

/// Returns the path of the binary.
pub fn unpack_beside(project: &Project) -> String {
    let folder = project.dir.parent().unwrap().join("unpacked");
    fs::create_dir_all(&folder).unwrap();
    Cmd::new("tar").arg("-xzf").arg(archive()).arg("--strip-components=1").dir(&folder).run();
    format!("{}/helm-operator", folder.display())
}

/// A project that the archive's binary has scaffolded, and that binary.
fn init(name: &str) -> (Project, String) {
    let project = Project::empty(name);
    let binary = unpack_beside(&project);
    project.inside(Cmd::new(&binary)).words(&format!("init --domain {name}.test --group demo --kind Web")).run();
    (project, binary)
}

fn base_image(project: &Project, binary: &str, tag: &str, more: &str) -> (String, Cleanup) {
    let image = format!("test-node.invalid/base-{}:{tag}", std::process::id());
    project.make(&format!("base-image BASE_IMG={image} HELM_OPERATOR={binary} {more}")).run();
    (image.clone(), Cleanup(format!("rmi --force {image}")))
}

#[test]
#[ignore = "needs a node: make test-node"]
fn an_image_that_no_engine_built_is_pulled_and_makes_a_release_ready() {
    let node = Node::shared();
    let (project, binary) = init("pulled");
    let in_node = |words: &str| project.inside(node.command(words)).env("KUBECACHEDIR", node.dir.join("cache"));
    let config = json!({
        "version": "0.1",
        "http": {"addr": "127.0.0.1:5000"},
        "storage": {"filesystem": {"rootdirectory": project.dir.join("../storage")}},
    });
    project.write("../registry.json", &config.to_string());
    let registry = in_node("docker-registry serve ../registry.json").spawn();
    registry.wait_for_log("listening on");
    let (base, _base) = base_image(&project, &binary, "pulled", "");
    project.inside(Cmd::new("docker")).words(&format!("save -o ../base.tar {base}")).run();
    in_node("crane push ../base.tar 127.0.0.1:5000/base:v1").run();

    let variables = format!("IMG=127.0.0.1:5000/web:v1 BASE_IMAGE=127.0.0.1:5000/base:v1 HELM_OPERATOR={binary}");
    let image = in_node(&format!("make --silent image-push {variables}")).run();
    node.deploy(&project, image.trim());

    let web = format!("test-node.invalid/pulled-{}", std::process::id());
    node.add_image(&format!("{web}:1"), "mkdir /www; echo hello >/www/index.html; exec httpd -f -h /www");
    let namespace = node.namespace("pulled");
    let mut sample = project.yaml("config/samples/demo_v1alpha1_web.yaml");
    sample["spec"] = json!({"image": {"repository": web, "tag": "1"}});
    namespace.apply(&sample);
    namespace.wait_for_ready("webs.demo.pulled.test/web-sample");
}

#[test]
#[ignore = "needs a node: make test-node"]
fn the_base_image_has_no_library_and_still_finds_names_and_ca_roots() {
    let node = Node::shared();
    let (project, binary) = init("bare");
    let in_node = |words: &str| node.command(words).dir(&project.dir);
    let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt \
                       -subj /CN=charts -addext subjectAltName=DNS:charts.shop.test,DNS:listed.test";
    Cmd::new("openssl").words(certificate).dir(&project.dir).run();
    let (usual, _usual) = base_image(&project, &binary, "usual", "");
    let files = Cmd::new("find").words(". -type f -not -path ./licenses/*").dir(project.dir.join("bin/rootfs")).run();
    let mut files: Vec<_> = files.lines().collect();
    files.sort_unstable();
    let roots = "./etc/ssl/certs/ca-certificates.crt";
    assert_eq!(files, ["./etc/group", "./etc/passwd", roots, "./usr/local/bin/helm-operator"]);
    assert_eq!(project.read(&format!("bin/rootfs/{roots}")), fs::read_to_string(&roots[1..]).unwrap());
    assert!(project.read("bin/rootfs/licenses/crates.txt").contains("\ntokio 1."));
    assert!(project.read("bin/rootfs/licenses/glibc.txt").contains("LESSER GENERAL PUBLIC LICENSE"));
    let (trusting, _trusting) = base_image(&project, &binary, "trusting", "CA_BUNDLE=tls.crt");

    let chart = package(&project.dir, "1.0.0", &["fetched: true"]);
    let dns = in_node("dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/");
    let dns =
        dns.words("--bind-interfaces --listen-address=127.0.0.53 --host-record=charts.shop.test,127.0.0.1").spawn();
    dns.wait_for_log("started");
    let web = in_node("openssl s_server -WWW -accept 127.0.0.1:8443 -cert tls.crt -key tls.key").spawn();
    web.wait_for_log("ACCEPT");
    project.write("resolv.conf", "nameserver 127.0.0.53\nsearch shop.test\n");
    project.write("hosts", "127.0.0.1 listed.test\n");
    // A module of the machine would not fit the binary's own glibc, so this file must have no effect.
    project.write("nsswitch.conf", "hosts: absent_module\n");
    let mount = |file: &str| format!("--volume={}:/etc/{file}:ro", project.dir.join(file).display());
    let fetch = |image: &str, host: &str| {
        let url = format!("https://{host}:8443/{}", chart.strip_prefix(&project.dir).unwrap().display());
        let run = Cmd::new("docker").words(&format!("run --rm --read-only --network container:{}", node.container()));
        let run = run.args(["resolv.conf", "hosts", "nsswitch.conf"].map(mount));
        run.words(&format!("--entrypoint helm-operator {image} template a {url}"))
    };
    assert!(fetch(&trusting, "charts.shop.test").run().contains("fetched: true"));
    assert!(fetch(&trusting, "listed.test").run().contains("fetched: true"));
    assert!(fetch(&trusting, "unknown.shop.test").fails().contains("dns error"));
    assert!(fetch(&usual, "charts.shop.test").fails().contains("certificate"));
}

#[test]
#[ignore = "needs a node: make test-node"]
fn a_migrated_dockerfile_builds_with_or_without_a_shell() {
    let (project, binary) = init("migrated");
    let (base, _base) = base_image(&project, &binary, "migrated", "");
    // Busybox stands in for the Go operator's image. It has a shell, and none of the libraries of this machine.
    let old = format!("test-node.invalid/operator-framework/helm-operator:v1.38.{}", std::process::id());
    let import = r#"tar -C "$1" -c . | docker import -c 'ENV HOME=/opt/helm' -c 'WORKDIR /opt/helm' - "$2""#;
    Cmd::new("sh").args(["-c", import, "sh"]).arg(Node::shared().dir.join("busybox")).arg(&old).run();
    let _old = Cleanup(format!("rmi --force {old}"));

    for step in ["", "RUN echo prepared >note\n"] {
        project.write("Dockerfile", &format!("FROM {old}\n{step}COPY helm-charts ${{HOME}}/helm-charts\n"));
        project.inside(Cmd::new(&binary)).words(&format!("migrate --write --base {base}")).run();
        let built = project.inside(Cmd::new("docker")).words("build --quiet --network none .").run();
        let _built = Cleanup(format!("rmi --force {built}"));
        let run = format!("run --rm --network none --entrypoint /usr/local/bin/helm-operator {built}");
        assert!(Cmd::new("docker").words(&run).words("template a helm-charts/web").run().contains("kind: Service"));
    }
}

#[test]
#[ignore = "needs the archive: make test-node"]
fn a_release_checks_its_archives_and_pushes_a_base_image_for_each_architecture() {
    let Some(registry) = Registry::start() else { return };
    let mut project = Project::empty("dist");
    project.variables.push(("SSL_CERT_FILE", registry.ca_file()));
    registry.log_in(&project.dir.join("../home/DOCKER_CONFIG"));
    let run = |program: &str, words: &str| project.inside(Cmd::new(program)).words(words);
    let release = |words: &str| project.inside(Cmd::new(repository("scripts/release"))).words(words);
    let version = env!("CARGO_PKG_VERSION");
    let name = |machine: &str| format!("helm-operator-{version}-linux-{machine}");
    let (own, other) = (name(env::consts::ARCH), name(if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" }));
    for ending in [".tar.gz", ".tar.gz.sha256", ".cdx.json"] {
        let file = format!("{own}{ending}");
        fs::copy(archive().with_file_name(&file), project.dir.join(file)).unwrap();
    }
    release(&format!("check v{version} .")).run();
    assert!(release("check v0.0.0 .").fails().contains("the version in Cargo.toml"));
    let sbom: Value = serde_json::from_str(&project.read(&format!("{own}.cdx.json"))).unwrap();
    let has = |name: &str| sbom["components"].as_array().unwrap().iter().any(|component| component["name"] == name);
    assert_eq!(["kube", "glibc", "proptest"].map(has), [true, true, false], "only what is linked in is listed");

    // Only this machine's architecture can be built, so a file that says so stands in for the other one's binary.
    project.write(&format!("../{other}/helm-operator"), "\x7fELF of the other architecture");
    run("chmod", &format!("+x ../{other}/helm-operator")).run();
    run("tar", &format!("-czf {other}.tar.gz -C .. {other}")).run();
    let image = format!("{}/helm-operator:v{version}", registry.host);
    let _images = Cleanup(format!("rmi --force {image}-amd64 {image}-arm64"));
    let pushed = release(&format!("image {image} .")).run();
    assert!(pushed.contains(&run("crane", &format!("digest {image}")).run()), "{pushed}");
    run("crane", &format!("validate --remote {image}")).run();
    for (architecture, machine) in [("amd64", "x86_64"), ("arm64", "aarch64")] {
        run("crane", &format!("export --platform linux/{architecture} {image} ../image.tar")).run();
        let binary = run("tar", "-xOf ../image.tar usr/local/bin/helm-operator").run();
        assert_eq!(binary.ends_with("the other architecture"), name(machine) == other);
    }

    release("checksums .").run();
    assert_eq!(run("sha256sum", "--check SHA256SUMS").run().lines().count(), 3);
    project.write(&format!("{own}.tar.gz"), "damaged on its way");
    release("checksums .").fails();
}
