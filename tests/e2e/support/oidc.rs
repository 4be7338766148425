//! An OpenID Connect provider on loopback, which accepts each refresh token only once, as Dex does.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

pub struct Provider {
    pub url: String,
    /// As PEM.
    pub certificate: String,
}

impl Provider {
    /// The first refresh token is `refresh-0`. `id_token` is the answer to every refresh.
    pub fn start(id_token: String) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let provider = Self { url: url.clone(), certificate: identity.cert.pem() };
        thread::spawn(move || {
            let mut refreshes = 0;
            for client in listener.incoming().flatten() {
                // An error is the client hanging up.
                serve(
                    StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), client),
                    &url,
                    &id_token,
                    &mut refreshes,
                )
                .ok();
            }
        });
        provider
    }
}

fn serve(client: impl Read + Write, url: &str, id_token: &str, refreshes: &mut u32) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head: Vec<String> = client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut form = String::new();
    client.by_ref().take(length.unwrap_or(0)).read_to_string(&mut form)?;
    let (code, body) = if form.is_empty() {
        (200, json!({"issuer": url, "token_endpoint": format!("{url}/token")}))
    } else if form.contains(&format!("refresh_token=refresh-{refreshes}")) && form.contains("client_id=") {
        *refreshes += 1;
        let next = format!("refresh-{refreshes}");
        (200, json!({"access_token": "unused", "token_type": "Bearer", "id_token": id_token, "refresh_token": next}))
    } else {
        (400, json!({"error": "invalid_grant"}))
    };
    let body = body.to_string();
    let headers = format!("connection: close\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    client.get_mut().write_all(format!("HTTP/1.1 {code} Reply\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    client.get_mut().flush()
}
