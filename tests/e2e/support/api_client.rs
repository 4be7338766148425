//! Reads from the API server without `kubectl`, whose start-up would be most of the cost of polling.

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
        let mut server = self.connect().unwrap();
        let mut reply = String::new();
        server
            .write_all(format!("GET {path} HTTP/1.0\r\nAuthorization: Bearer {}\r\n\r\n", self.token).as_bytes())
            .unwrap();
        server.read_to_string(&mut reply).unwrap();
        match reply.split(' ').nth(1) {
            Some("404") => None,
            Some("200") => Some(serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()),
            _ => panic!("GET {path}: {reply}"),
        }
    }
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
