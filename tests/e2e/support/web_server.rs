//! A web server on loopback, for a Helm repository or for replies that no real registry gives on demand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

/// `user:secret`, which every server of these tests takes as its login.
pub const BASIC_LOGIN: &str = "Basic dXNlcjpzZWNyZXQ=";

#[derive(Clone, Debug)]
pub struct Request {
    /// With the query.
    pub path: String,
    pub body: String,
    headers: Vec<String>,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

type Rule = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

/// It serves a folder until the run ends.
pub struct WebServer {
    /// The address and the port.
    pub host: String,
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    folder: PathBuf,
    rule: Mutex<Rule>,
    requests: Mutex<Vec<Request>>,
}

impl WebServer {
    pub fn start(folder: impl AsRef<Path>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let rule: Rule = Box::new(|_| None);
        let shared =
            Arc::new(Shared { folder: folder.as_ref().into(), rule: Mutex::new(rule), requests: Mutex::default() });
        let server = Self { url: format!("http://{host}"), host, shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(client));
            }
        });
        server
    }

    /// Where `rule` gives no reply, the folder's file is served.
    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// The requests so far whose path contains `text`.
    pub fn requests(&self, text: &str) -> Vec<Request> {
        self.shared.requests.lock().unwrap().iter().filter(|request| request.path.contains(text)).cloned().collect()
    }
}

impl Shared {
    fn serve(&self, mut client: TcpStream) -> Option<()> {
        let request = Request::read(&client)?;
        self.requests.lock().unwrap().push(request.clone());
        let ruled = self.rule.lock().unwrap()(&request);
        let file = || fs::read(self.folder.join(request.path.trim_start_matches('/')));
        let Reply { status, headers, body } = ruled.unwrap_or_else(|| file().map_or(Reply::status(404), Reply::ok));
        let head =
            format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        client.write_all(&[head.as_bytes(), &body].concat()).ok()
    }
}

impl Request {
    fn read(client: &TcpStream) -> Option<Self> {
        let mut client = BufReader::new(client);
        let mut lines = client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let mut request = Self { path, headers: lines.collect(), body: String::new() };
        let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = Vec::new();
        client.take(length).read_to_end(&mut body).ok()?;
        request.body = String::from_utf8_lossy(&body).into_owned();
        Some(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.headers.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn has_login(&self) -> bool {
        self.header("authorization") == Some(BASIC_LOGIN)
    }
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, headers: String::new(), body: body.into() }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::ok("") }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}
