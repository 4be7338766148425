//! An HTTP request, parsed into what it asks for.

use std::collections::BTreeMap;

use http::{Method, header};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::kinds::{Key, Kind};

pub struct Request {
    /// The method, the path and the query, for the trace.
    pub line: String,
    pub method: Method,
    pub path: String,
    /// `None` for discovery, and for a path that the server does not know.
    pub target: Option<Target>,
    pub wants_only_metadata: bool,
    /// Null if the request has none.
    pub body: Value,
    query: BTreeMap<String, String>,
}

pub struct Target {
    /// The name is empty for a collection, and so is the namespace if that spans all.
    pub key: Key,
    pub version: String,
    pub is_status: bool,
}

impl Request {
    pub fn new(head: &http::request::Parts, body: &[u8]) -> Self {
        let path = head.uri.path().to_owned();
        let pairs = head.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let query: BTreeMap<String, String> = pairs
            .filter(|(name, value)| !value.is_empty() && !["fieldManager", "fieldValidation"].contains(name))
            .map(|(name, value)| (name.into(), percent_decode_str(value).decode_utf8_lossy().into()))
            .collect();
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut line = format!("{} {path}", head.method);
        if head.method == Method::POST {
            line += &format!(" {}", body["metadata"]["name"]);
        }
        line.extend(query.iter().map(|(name, value)| format!(" {name}={value}")));
        let accept = head.headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
        let wants_only_metadata = accept.contains("as=PartialObjectMetadata");
        Self { line, method: head.method.clone(), target: Target::parse(&path), path, wants_only_metadata, body, query }
    }

    /// The value of a query parameter, which is empty if it is not set.
    pub fn query(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn is_watch(&self) -> bool {
        !self.query("watch").is_empty()
    }

    pub fn is_dry_run(&self) -> bool {
        !self.query("dryRun").is_empty() || !self.body["dryRun"].is_null()
    }
}

impl Target {
    fn parse(path: &str) -> Option<Self> {
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, is_status) = match rest {
            [plural] => (*plural, "", false),
            [plural, name] => (*plural, *name, false),
            [plural, name, "status"] => (*plural, *name, true),
            _ => return None,
        };
        let kind = Kind::ALL.into_iter().find(|kind| kind.group() == group && kind.plural() == plural)?;
        Some(Self { key: Key::new(kind, namespace, name), version: (*version).into(), is_status })
    }
}
