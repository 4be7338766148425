//! HTTP replies.

use std::io;

use bytes::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use http_body_util::StreamBody;
use hyper::body::Frame;
use serde_json::Value;

use super::error::Refusal;

type Chunk = io::Result<Frame<Bytes>>;
pub type Reply = http::Response<StreamBody<UnboundedReceiver<Chunk>>>;

/// The body of a reply that is still being sent. Dropping it ends the reply. The client may have gone at any time.
pub struct Stream(UnboundedSender<Chunk>);

pub fn stream(code: u16) -> (Stream, Reply) {
    let (sender, chunks) = unbounded();
    (Stream(sender), http::Response::builder().status(code).body(StreamBody::new(chunks)).unwrap())
}

pub fn whole(code: u16, body: &Value) -> Reply {
    let (stream, reply) = stream(code);
    stream.send(crate::json::bytes(body).into());
    reply
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let mut reply = whole(refusal.code(), &refusal.status());
        if let Refusal::TooManyRequests = refusal {
            reply.headers_mut().insert(http::header::RETRY_AFTER, 1.into());
        }
        reply
    }
}

impl Stream {
    pub fn send(&self, bytes: Bytes) {
        self.0.unbounded_send(Ok(Frame::data(bytes))).ok();
    }

    pub fn fail(self, cause: io::ErrorKind) {
        self.0.unbounded_send(Err(cause.into())).ok();
    }

    pub fn is_open(&self) -> bool {
        !self.0.is_closed()
    }
}
