//! Debian's `docker-registry` on loopback, with a self-signed certificate and the login `user:secret`.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use super::{Cmd, Process, eventually, free_port, skip_without};

/// The hash has the lowest cost, because the registry checks it for each request.
const HTPASSWD: &str = "user:$2b$04$6Xa2rkYRgVG1ZgdoOHmr4.K14wdXyal1EMXcw4g8RdVDH1w0YGRzm\n";

pub struct Registry {
    /// The address and the port.
    pub host: String,
    dir: TempDir,
    process: Option<Process>,
}

impl Registry {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        if skip_without("docker-registry", Cmd::new("docker-registry").arg("--version")) {
            return None;
        }
        let (host, dir) = (format!("127.0.0.1:{}", free_port()), TempDir::new().unwrap());
        // This marks the certificate as a CA, as in most recipes. Go accepts such a server, and rustls alone does not.
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt \
                           -subj /CN=registry -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:TRUE";
        Cmd::new("openssl").words(certificate).dir(dir.path()).run();
        let config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "http": {"addr": host, "tls": {"certificate": "tls.crt", "key": "tls.key"}},
            "storage": {"filesystem": {"rootdirectory": dir.path().join("storage")}},
            "auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}},
        });
        fs::write(dir.path().join("config.json"), config.to_string()).unwrap();
        fs::write(dir.path().join("htpasswd"), HTPASSWD).unwrap();
        let mut registry = Self { host, dir, process: None };
        registry.switch_on();
        Some(registry)
    }

    pub fn switch_on(&mut self) {
        self.process = Some(Cmd::new("docker-registry").words("serve config.json").dir(self.dir.path()).spawn());
        eventually("the registry listens", || TcpStream::connect(&self.host).is_ok());
    }

    pub fn switch_off(&mut self) {
        self.process = None;
    }

    /// What `repository` is for the charts that are pushed here.
    pub fn repository(&self) -> String {
        format!("oci://{}/charts", self.host)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("tls.crt")
    }

    /// Stores the login in this folder's config.json, as `docker login` does.
    pub fn log_in(&self, docker_config: &Path) {
        let login = Cmd::new("crane").words("auth login -u user -p secret").arg(&self.host);
        login.env("DOCKER_CONFIG", docker_config).run();
    }

    /// Pushes an archive with the real `helm`, and returns the digest of its manifest.
    #[track_caller]
    pub fn push(&self, archive: &Path) -> String {
        let push =
            Cmd::new("helm").arg("push").arg(archive).arg(self.repository()).arg("--ca-file").arg(self.ca_file());
        let pushed = push.words("--username user --password secret").env("HELM_CONFIG_HOME", self.dir.path()).output();
        assert_eq!(pushed.code, Some(0), "{pushed:?}");
        [pushed.stdout, pushed.stderr].concat().rsplit("Digest: ").next().unwrap().lines().next().unwrap().to_owned()
    }

    /// The file that holds the blob with this SHA-256, in hex.
    pub fn blob(&self, hex: &str) -> PathBuf {
        self.dir.path().join(format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// How many requests of the binary under test have contained `text` and succeeded, since the registry was switched on.
    pub fn count_requests(&self, text: &str) -> usize {
        let log = self.process.as_ref().unwrap().log();
        log.lines().filter(|line| [text, "\" 200 ", "\"helm-operator/"].iter().all(|part| line.contains(part))).count()
    }
}
