//! A proxy on loopback between the operator and a real API server, which injects the faults that a test asks for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use super::{ApiClient, TestEnv};

pub struct Request {
    pub method: String,
    pub path: String,
}

impl Request {
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.contains("dryRun")
    }

    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=1")
    }
}

pub enum Fault {
    None,
    /// The server never sees the request, and the client never gets a reply.
    DropRequest,
    /// The server acts on the request, but the client never gets the reply.
    DropReply,
    /// The proxy answers with this status code.
    Reply(u16),
}

type Rule = Box<dyn FnMut(&Request) -> Fault + Send>;

pub struct Proxy {
    /// The credentials of the test's service account, with the proxy as the server.
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
}

struct Shared {
    server: ApiClient,
    rule: Mutex<Rule>,
    watches: Mutex<Vec<TcpStream>>,
    /// Clients that are waiting for a reply that will not come.
    unanswered: Mutex<Vec<TcpStream>>,
}

impl Proxy {
    pub fn start(env: &TestEnv) -> Self {
        let shared = Arc::new(Shared {
            server: ApiClient::admin(env.cluster),
            rule: Mutex::new(Box::new(|_| Fault::None)),
            watches: Mutex::default(),
            unanswered: Mutex::default(),
        });

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let kubeconfig = env.dir().join("proxy.kubeconfig");
        let address = format!("http://{}", listener.local_addr().unwrap());
        let server = format!("https://127.0.0.1:{}", env.cluster.port());
        fs::write(&kubeconfig, fs::read_to_string(&env.kubeconfig).unwrap().replace(&server, &address)).unwrap();
        let serving = shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = serving.clone();
                // An error is one side hanging up, which these tests cause on purpose.
                thread::spawn(move || shared.serve(client).ok());
            }
        });
        Self { kubeconfig, shared }
    }

    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
        self.shared.unanswered.lock().unwrap().clear();
    }

    pub fn has_unanswered(&self) -> bool {
        !self.shared.unanswered.lock().unwrap().is_empty()
    }

    pub fn cut_watches(&self) {
        for stream in self.shared.watches.lock().unwrap().drain(..) {
            // The operator may have closed this watch already.
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Shared {
    /// Serves one request, and closes the connection.
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(client.try_clone()?);
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
        let request = Request { method: words.next().unwrap(), path: words.next().unwrap() };
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;

        let forward = || -> io::Result<_> {
            let mut server = self.server.connect()?;
            server.write_all(&[head.join("\r\n").as_bytes(), b"\r\nconnection: close\r\n\r\n", &body].concat())?;
            Ok(server)
        };
        let fault = self.rule.lock().unwrap()(&request);
        match fault {
            Fault::None => {
                if request.is_watch() {
                    self.watches.lock().unwrap().push(client.try_clone()?);
                }
                client.set_nodelay(true)?;
                let copied = forward().and_then(|mut server| io::copy(&mut server, &mut client));
                client.shutdown(Shutdown::Both)?;
                copied.map(drop)
            }
            Fault::DropRequest | Fault::DropReply => {
                if matches!(fault, Fault::DropReply) {
                    forward()?.read_exact(&mut [0])?;
                }
                self.unanswered.lock().unwrap().push(client);
                Ok(())
            }
            Fault::Reply(code) => {
                let body = format!(r#"{{"kind": "Status", "code": {code}, "message": "the proxy says {code}"}}"#);
                let wait = if code == 429 { "retry-after: 1\r\n" } else { "" };
                write!(
                    client,
                    "HTTP/1.1 {code} Fault\r\n{wait}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
            }
        }
    }
}
