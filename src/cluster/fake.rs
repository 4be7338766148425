//! A scripted API server for unit tests, for failures that a real one won't produce on demand.
//!
//! It holds no objects. A test runs the code under test beside a script, which takes each request in turn and answers
//! it. Use a paused clock, so that backoffs and timeouts take no real time.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use http::{Request, Response, header};
use http_body_util::StreamBody;
use hyper::body::Frame;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{Api, ApiError, Client, ClientOptions, RequestError};
use crate::json;

type Chunk = io::Result<Frame<Bytes>>;
type Reply = Response<StreamBody<UnboundedReceiver<Chunk>>>;

/// Longer than any backoff, so a request that has not come by then never will.
const FOREVER: Duration = Duration::from_secs(24 * 3600);

pub struct FakeServer {
    requests: mpsc::UnboundedReceiver<PendingRequest>,
}

/// A request that waits for its reply. Dropping it breaks the connection, and keeping it makes the server hang.
pub struct PendingRequest {
    pub head: http::request::Parts,
    /// Null if the request has none.
    pub body: Value,
    reply: oneshot::Sender<Reply>,
}

/// The body of a reply that is still being sent, such as a watch. Dropping it ends the reply.
pub struct ResponseStream(UnboundedSender<Chunk>);

impl FakeServer {
    pub fn start() -> (Api, Self) {
        Self::start_with(ClientOptions::default())
    }

    pub fn start_with(options: ClientOptions) -> (Api, Self) {
        let (sender, requests) = mpsc::unbounded_channel();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let sender = sender.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                let (reply, replied) = oneshot::channel();
                // If the script has ended, the request is dropped, which breaks the connection.
                sender.send(PendingRequest { head, body, reply }).ok();
                replied.await.map_err(|_| io::Error::from(io::ErrorKind::ConnectionReset))
            }
        });
        let client = Client::new(service, "default");
        let api = Api::from_client(client, &http::Uri::from_static("https://fake.test"), options);
        (api, Self { requests })
    }

    /// Waits for the next request, whatever it is.
    pub async fn next(&mut self) -> PendingRequest {
        let request = tokio::time::timeout(FOREVER, self.requests.recv()).await;
        request.ok().flatten().expect("the client sends another request")
    }

    /// Waits for the next request, which must be `expected`: a method and a path, such as `GET /version`.
    pub async fn expect(&mut self, expected: &str) -> PendingRequest {
        let request = self.next().await;
        assert_eq!(request.line(), expected);
        request
    }

    /// Asserts that the client sends nothing more.
    pub async fn expect_no_request(&mut self) {
        let request = tokio::time::timeout(FOREVER, self.requests.recv()).await;
        assert_eq!(request.ok().flatten().map(|request| request.line()), None);
    }
}

impl PendingRequest {
    /// The method and the path, without the query.
    pub fn line(&self) -> String {
        format!("{} {}", self.head.method, self.head.uri.path())
    }

    /// The value of a query parameter, as it was sent.
    pub fn query(&self, name: &str) -> Option<&str> {
        self.head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn reply(self, body: Value) {
        self.start_reply(Response::builder()).send(&json::bytes(&body));
    }

    /// Replies with the request's own body, as the server does when it stores an object.
    pub fn echo(self, resource_version: &str) {
        let mut object = self.body.clone();
        object["metadata"]["resourceVersion"] = resource_version.into();
        self.reply(object);
    }

    /// The reply names the object of the request, as the real server's does.
    pub fn fail(self, code: u16) {
        let mut status = status(code);
        status["details"] = json!({"name": self.head.uri.path().rsplit('/').next()});
        self.start_reply(Response::builder().status(code)).send(&json::bytes(&status));
    }

    pub fn fail_without_details(self, code: u16) {
        self.start_reply(Response::builder().status(code)).send(&json::bytes(&status(code)));
    }

    /// Replies 429, and asks the client to wait.
    pub fn throttle(self, seconds: u32) {
        let head = Response::builder().status(429).header(header::RETRY_AFTER, seconds);
        self.start_reply(head).send(&json::bytes(&status(429)));
    }

    /// Replies 200 and leaves the body open.
    pub fn stream(self) -> ResponseStream {
        self.start_reply(Response::builder())
    }

    fn start_reply(self, head: http::response::Builder) -> ResponseStream {
        let (sender, chunks) = unbounded();
        // The client may have timed out already.
        self.reply.send(head.body(StreamBody::new(chunks)).unwrap()).ok();
        ResponseStream(sender)
    }
}

impl ResponseStream {
    pub fn send(&self, bytes: &[u8]) {
        self.0.unbounded_send(Ok(Frame::data(Bytes::copy_from_slice(bytes)))).ok();
    }

    /// Sends one watch event.
    pub fn event(&self, event_type: &str, object: Value) {
        self.send(format!("{}\n", json!({"type": event_type, "object": object})).as_bytes());
    }
}

/// The body of an error reply.
pub fn status(code: u16) -> Value {
    json!({"kind": "Status", "code": code, "message": format!("the fake server answered {code}")})
}

/// The body of a list reply.
pub fn list(resource_version: &str, items: &[Value]) -> Value {
    json!({"metadata": {"resourceVersion": resource_version}, "items": items})
}

/// The error of a request that the server answered with `code`.
pub fn request_error(code: u16) -> RequestError {
    let source = ApiError::from_reply(code, &json::bytes(&status(code)), None);
    RequestError { what: "create it".into(), object: None, source }
}
