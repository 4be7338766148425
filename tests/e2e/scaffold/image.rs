//! `helm-operator image`, against `docker-registry`. `crane` makes the bases and judges the results.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::Project;
use super::deploy::build_image;
use crate::support::web_server::{Reply, WebServer};
use crate::support::{Cleanup, Cmd, Registry, skip_without};

const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

/// A project whose user is logged in to a registry.
struct Author {
    project: Project,
    registry: Registry,
}

impl Author {
    fn new(name: &str) -> Option<Self> {
        let registry = Registry::start()?;
        let mut project = Project::init(name, "--group demo --version v1 --kind Web");
        project.variables.push(("SSL_CERT_FILE", registry.ca_file()));
        registry.log_in(&project.dir.join("../home/DOCKER_CONFIG"));
        Some(Self { project, registry })
    }

    /// `@/` stands for the registry.
    fn in_registry(&self, words: &str) -> String {
        words.replace("@/", &format!("{}/", self.registry.host))
    }

    fn crane(&self, words: &str) -> Cmd {
        self.project.inside(Cmd::new("crane")).words(&self.in_registry(words))
    }

    fn image(&self, flags: &str) -> Cmd {
        self.project.command("image").words(&self.in_registry(flags))
    }

    /// Pushes `@/base:v1` in Docker's format. Each of its two platforms has a file that names the architecture.
    fn push_base(&self) {
        for architecture in ARCHITECTURES {
            self.project.write("../architecture", architecture);
            Cmd::new("tar").words("-cf ../layer.tar -C .. architecture").dir(&self.project.dir).run();
            let image = format!("@/base:{architecture}");
            self.crane(&format!("append -f ../layer.tar -t {image}")).run();
            self.crane(&format!("mutate {image} --set-platform linux/{architecture} -w /opt/helm -u 1001")).run();
        }
        self.push_index();
    }

    fn push_index(&self) {
        self.crane("index append --docker-empty-base -t @/base:v1 -m @/base:amd64 -m @/base:arm64").run();
    }

    /// Unpacks one platform of an image beside the project, and returns the path from the project to there.
    fn export(&self, image: &str, architecture: &str) -> String {
        self.crane(&format!("export --platform linux/{architecture} {image} ../image.tar")).run();
        let unpack = format!("-xf image.tar --one-top-level={architecture}");
        Cmd::new("tar").words(&unpack).dir(self.project.dir.join("..")).run();
        format!("../{architecture}")
    }
}

fn digest_in(printed: &str) -> &str {
    printed.trim().rsplit('@').next().unwrap()
}

#[test]
fn every_platform_gets_the_same_layer_and_keeps_its_own_base() {
    let Some(author) = Author::new("platforms") else { return };
    let project = &author.project;
    author.push_base();
    // These lie outside helm-charts/, and the name is too long for a plain tar header.
    let schema = format!("api/{}.yaml", "web".repeat(40));
    project.write(&schema, "properties: {size: {type: string}}\n");
    project.write("watches.yaml", &format!("{}  api: {{schema: {schema}}}\n", project.read("watches.yaml")));
    project.write("versions/one/Chart.yaml", "{apiVersion: v2, name: one, version: 1.0.0}");
    let folder = "- {group: a.test, version: v1, kind: A, Chart: {name: one, repository: versions, version: 1.0.0}}\n";
    project.write("watches.yaml", &(project.read("watches.yaml") + folder));
    project.write("helm-charts/web/.helmignore", "private.yaml\n");
    project.write("helm-charts/web/private.yaml", "password: secret\n");

    let pushed = project.make(&author.in_registry("image-push BASE_IMAGE=@/base:v1 IMG=@/team/web:v1")).run();
    assert_eq!(digest_in(&pushed), author.crane("digest @/team/web:v1").run().trim());
    author.crane("validate --remote @/team/web:v1").run();
    let mut added = Vec::new();
    for architecture in ARCHITECTURES {
        let root = author.export(pushed.trim(), architecture);
        assert_eq!(project.read(&format!("{root}/architecture")), architecture);
        for file in ["watches.yaml", "helm-charts/web/templates/service.yaml", "versions/one/Chart.yaml", &schema] {
            assert_eq!(project.read(&format!("{root}/opt/helm/{file}")), project.read(file));
        }
        assert!(!project.dir.join(root).join("opt/helm/helm-charts/web/private.yaml").exists());
        let config = author.crane(&format!("config --platform linux/{architecture} @/team/web:v1")).json();
        assert_eq!((&config["architecture"], &config["config"]["User"]), (&json!(architecture), &json!("1001")));
        added.push(config["rootfs"]["diff_ids"][1].clone());
    }
    assert!(added[0].is_string() && added[0] == added[1], "{added:?}");

    // Within one registry the base's layers are mounted, so only the two configurations were fetched.
    assert_eq!(author.registry.count_requests("GET /v2/base/blobs/"), 2);
    // A base of one platform gives an image of one.
    author.image("--base @/base:arm64 --push @/team/web:arm").run();
    author.crane("validate --remote @/team/web:arm").run();
    assert_eq!(author.crane("manifest @/team/web:arm").json()["layers"].as_array().map(Vec::len), Some(2));
}

#[test]
fn the_digest_follows_from_the_content_alone() {
    let Some(author) = Author::new("repeatable") else { return };
    let Some(other) = Registry::start() else { return };
    let project = &author.project;
    author.push_base();
    let first = author.image("--base @/base:v1 --output dist/image").run();

    // Another checkout has other dates and modes, a chart behind a link, and what a Mac leaves in a folder.
    let shell = "chmod -R go-rwx . && find . -exec touch -d 2001-01-01 {} + && mv helm-charts/web ../linked";
    Cmd::new("sh").args(["-c", shell]).dir(&project.dir).run();
    symlink("../../linked", project.dir.join("helm-charts/web")).unwrap();
    project.write("helm-charts/.DS_Store", "");
    assert_eq!(author.image("--base @/base:v1 --output dist/image").env("SOURCE_DATE_EPOCH", "").run(), first);

    other.log_in(&project.dir.join("../home/DOCKER_CONFIG"));
    let elsewhere = format!("{}/web:v1", other.host);
    let pushed = author.image(&format!("--base @/base:v1 --push {elsewhere} --ca-file")).arg(other.ca_file()).run();
    assert_eq!(digest_in(&pushed), first.trim());
    author.crane(&format!("validate --remote {elsewhere}")).env("SSL_CERT_FILE", other.ca_file()).run();

    // The folder is an OCI image layout with the same image, once.
    author.crane("push dist/image @/from-layout:v1").run();
    author.crane("validate --remote @/from-layout:v1").run();
    assert_eq!(author.crane("digest @/from-layout:v1").run(), first);

    author.image("--base @/base:v1 --push @/web:dated").env("SOURCE_DATE_EPOCH", "86400").run();
    assert_eq!(author.crane("config @/web:dated").json()["created"], "1970-01-02T00:00:00Z");
    project.replace("helm-charts/web/values.yaml", "replicaCount: 1", "replicaCount: 2");
    assert_ne!(author.image("--base @/base:v1 --output dist/image").run(), first);
}

#[test]
fn what_cannot_make_an_image_is_named_and_nothing_is_tagged() {
    let Some(author) = Author::new("refused") else { return };
    let project = &author.project;
    author.push_base();
    project.helm("package helm-charts/web -d ..").run();
    author.registry.push(&project.dir.join("../web-0.1.0.tgz"));
    for (flags, why) in [
        ("--base @/base:v1", "--push <REF>|--output <DIR>"),
        ("--base @/base:v2 --push @/web:v1", "404 Not Found (MANIFEST_UNKNOWN); check the name and the tag"),
        ("--base @/charts/web:0.1.0 --push @/web:v1", "it is not a container image"),
        ("--base @/base:v1 --push @/Web:v1", "--push: the name must be lower-case"),
        ("--base @/base:v1 --output config", "config holds other files"),
        ("--base @/base:v1 --output helm-charts/out", "lies in helm-charts, which goes into the image"),
        ("--base @/base:v1 --push @/web:v1 --created today", "seconds since 1970"),
        ("--base @/base:v1 --push @/web:v1 --watches-file absent.yaml", "absent.yaml: cannot read it"),
    ] {
        project.assert_refuses(&format!("image {}", author.in_registry(flags)), why);
    }
    let anonymous = author.image("--base @/base:v1 --push @/web:v1").env("DOCKER_CONFIG", "absent").fails();
    assert!(anonymous.contains(&format!("docker login {}", author.registry.host)), "{anonymous}");

    let push = format!("image {}", author.in_registry("--base @/base:v1 --push @/web:v1"));
    project.write_chart("outside", &[]);
    project.replace("watches.yaml", "helm-charts/web", "../outside");
    project.assert_refuses(&push, "../outside, which is outside the project");
    project.replace("watches.yaml", "../outside", "helm-charts/web");
    project.write("helm-charts/web/templates/broken.yaml", "{{ if }}");
    project.assert_refuses(&push, "broken.yaml");
    fs::remove_file(project.dir.join("helm-charts/web/templates/broken.yaml")).unwrap();

    let layer = author.crane("manifest @/base:arm64").json()["layers"][0]["digest"].take();
    let blob = author.registry.blob(layer.as_str().unwrap().trim_start_matches("sha256:"));
    fs::write(&blob, vec![0; fs::read(&blob).unwrap().len()]).unwrap();
    assert!(author.image("--base @/base:v1 --output ../layout").fails().contains("but must have"));
    assert!(author.crane("digest @/web:v1").fails().contains("UNKNOWN"));
}

#[test]
fn what_may_be_secret_or_is_missing_from_the_image_is_warned_of() {
    let Some(author) = Author::new("warned") else { return };
    author.push_base();
    let watches = r#"
- {group: a.test, version: v1, kind: A, chart: .}
- {group: a.test, version: v1, kind: B, chart: {name: b, repository: "https://ann:hunter2@example.com", version: "*"}}
- {group: a.test, version: v1, kind: C, chart: {name: c, repository: /git/charts, version: "*"}}"#;
    author.project.write("watches.yaml", watches);
    author.project.write("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
    author.project.write(".env", "TOKEN=hunter2");
    let made = author.image("--base @/base:v1 --output ../layout").output();
    assert_eq!(made.code, Some(0), "{made:?}");
    for warning in [".env", "the login in B's repository", "/git/charts is not added"] {
        assert!(made.stderr.contains(warning), "{made:?}");
    }
    assert!(!made.stderr.contains("hunter2"));
}

/// Public registries give out tokens and take uploads on other hosts. `docker-registry` does neither by itself.
#[test]
fn a_token_is_asked_for_pushing_and_stays_with_the_registry() {
    let Some(author) = Author::new("tokens") else { return };
    author.push_base();
    let [target, storage] = [(); 2].map(|()| WebServer::start(author.project.dir.join("nothing")));
    storage.set_rule(|_| Some(Reply::status(201)));
    let challenge = format!(r#"Bearer realm="{}/token",scope="repository:web:pull""#, target.url);
    let place = format!("{}/upload?state=1", storage.url);
    target.set_rule(move |request| {
        Some(match request.path.as_str() {
            path if path.starts_with("/token") && path.contains("push") => Reply::ok(r#"{"token": "granted"}"#),
            _ if request.header("authorization") != Some("Bearer granted") => {
                Reply::status(401).header("WWW-Authenticate", &challenge)
            }
            "/v2/web/blobs/uploads/" => Reply::status(202).header("Location", &place),
            path if path.contains("/manifests/") => Reply::status(201),
            _ => Reply::status(404),
        })
    });
    author.image(&format!("--base @/base:v1 --push {}/web:v1", target.host)).run();

    let uploads = storage.requests("/upload?state=1&digest=sha256");
    assert_eq!(uploads.len(), 5, "two layers of the base, the new one, and two configurations");
    assert!(uploads.iter().all(|upload| upload.header("authorization").is_none()));
    let last = target.requests("/v2/").pop().unwrap();
    assert_eq!(last.path, "/v2/web/manifests/v1");
    assert_eq!(serde_json::from_str::<Value>(&last.body).unwrap()["manifests"][1]["platform"]["architecture"], "arm64");
}

#[test]
fn docker_runs_the_image() {
    if skip_without("a Docker engine", Cmd::new("docker").arg("info")) {
        return;
    }
    let Some(author) = Author::new("runnable") else { return };
    let docker = |words: &str| author.project.inside(Cmd::new("docker")).words(&author.in_registry(words));
    let _base = build_image(&author.project, "base-image", &author.in_registry("@/base:native"));
    docker("push @/base:native").run();
    // The two platforms have the same binary, so that this test runs on either.
    for architecture in ARCHITECTURES {
        author
            .crane(&format!("mutate @/base:native --set-platform linux/{architecture} -t @/base:{architecture}"))
            .run();
    }
    author.push_index();

    author.image("--base @/base:v1 --push @/web:v1").run();
    let _image = Cleanup(author.in_registry("rmi --force @/web:v1"));
    let run = "run --rm --network none --read-only";
    let rendered = docker(&format!("{run} --entrypoint helm-operator @/web:v1 template a helm-charts/web")).run();
    assert!(rendered.contains("kind: Deployment"));
    // The base's entrypoint has read watches.yaml and the chart by the time that it looks for a cluster.
    assert!(docker(&format!("{run} @/web:v1")).fails().contains("cannot find a cluster"));
}
