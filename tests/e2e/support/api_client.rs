//! Talks to the API server without `kubectl`, whose start-up would be most of the cost of polling and of setting up.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use super::Cluster;

pub struct ApiClient {
    port: u16,
    tls: Arc<ClientConfig>,
    token: String,
}

impl ApiClient {
    /// A client with the credentials of the cluster's admin.
    pub fn admin(cluster: &Cluster) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_file_iter(cluster.ca_file()).unwrap().flatten());
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls =
            tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        let tokens = fs::read_to_string(cluster.kubeconfig().with_file_name("tokens.csv")).unwrap();
        Self { port: cluster.port(), tls: Arc::new(tls), token: tokens.split(',').next().unwrap().into() }
    }

    pub fn connect(&self) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        socket.set_nodelay(true)?;
        Ok(StreamOwned::new(ClientConnection::new(self.tls.clone(), "127.0.0.1".try_into().unwrap()).unwrap(), socket))
    }

    /// Returns `None` for a 404.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        self.send("GET", path, "Accept: application/json", "").map(parse)
    }

    /// Creates an object in the collection at `path`, and returns the reply.
    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        let created = self.send("POST", path, "Content-Type: application/json", &object.to_string());
        parse(created.unwrap_or_else(|| panic!("{path} does not exist")))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, merge_patch: &str) {
        let path = format!("{path}?fieldManager=kubectl-patch");
        let patched = self.send("PATCH", &path, "Content-Type: application/merge-patch+json", merge_patch);
        assert!(patched.is_some(), "{path} does not exist");
    }

    /// Whether the discovery that kubectl and the operator read has this kind yet.
    pub fn is_discoverable(&self, group: &str, kind: &str) -> bool {
        let aggregated = "Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let groups = parse(self.send("GET", "/apis", aggregated, "").unwrap());
        let found = groups["items"].as_array().unwrap().iter().find(|item| item["metadata"]["name"] == group);
        let resources = found.and_then(|group| group["versions"][0]["resources"].as_array());
        resources.into_iter().flatten().any(|resource| resource["responseKind"]["kind"] == kind)
    }

    #[track_caller]
    fn send(&self, method: &str, path: &str, header: &str, body: &str) -> Option<String> {
        let headers = format!("Authorization: Bearer {}\r\n{header}\r\nContent-Length: {}", self.token, body.len());
        let mut server = self.connect().unwrap();
        server.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut reply = String::new();
        server.read_to_string(&mut reply).unwrap();
        match reply.split(' ').nth(1) {
            Some("404") => None,
            Some("200" | "201") => Some(reply.split_once("\r\n\r\n").unwrap().1.to_owned()),
            _ => panic!("{method} {path}: {reply}"),
        }
    }
}

#[track_caller]
fn parse(reply: String) -> Value {
    serde_json::from_str(&reply).unwrap()
}

/// The path of `kind/name`, for the kinds that tests poll most.
pub fn path(namespace: &str, object: &str) -> Option<String> {
    let (kind, name) = object.split_once('/')?;
    let (root, plural) = match kind {
        "configmap" | "secret" | "service" | "pod" => ("/api/v1".into(), format!("{kind}s")),
        "pvc" => ("/api/v1".into(), "persistentvolumeclaims".into()),
        "deployment" => ("/apis/apps/v1".into(), "deployments".into()),
        "clusterrole" => return Some(format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}")),
        _ if kind == format!("apps.{namespace}.example.com") => {
            (format!("/apis/{namespace}.example.com/v1"), "apps".into())
        }
        _ => return None,
    };
    Some(format!("{root}/namespaces/{namespace}/{plural}/{name}"))
}
