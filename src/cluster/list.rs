//! Lists, decoded item by item so that memory does not depend on how many there are.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use serde_json::Value;

use super::api::JSON;
use super::object::escape;
use super::{Api, ApiError, ApiResource, Namespaces};
use crate::json;

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: usize = 500;

/// A set of objects to list or watch.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: Arc<ApiResource>,
    pub namespaces: Namespaces,
    /// A label selector, in the server's syntax.
    pub selector: String,
    pub metadata_only: bool,
}

impl Query {
    /// Whole objects, whatever their labels.
    pub fn all(resource: Arc<ApiResource>, namespaces: Namespaces) -> Self {
        Self { resource, namespaces, selector: String::new(), metadata_only: false }
    }

    pub(super) fn path(&self) -> String {
        format!("{}?labelSelector={}", self.resource.collection(self.namespaces.name()), escape(&self.selector))
    }
}

impl Api {
    /// Hands each object that matches to `each`, and returns the resource version of the list.
    pub async fn list(&self, query: &Query, each: &mut (dyn FnMut(&[u8]) + Send)) -> Result<String, ApiError> {
        let mut token = String::new();
        loop {
            let page = self.page(query, &format!("&limit={PAGE_SIZE}&continue={}", escape(&token)), each).await?;
            token = json::text(&page["metadata"]["continue"]).to_owned();
            if token.is_empty() {
                return Ok(json::text(&page["metadata"]["resourceVersion"]).to_owned());
            }
        }
    }

    /// Like `list`, but from the server's watch cache, which is cheap for the server and may be slightly out of date.
    pub async fn list_cached(&self, query: &Query, each: &mut (dyn FnMut(&[u8]) + Send)) -> Result<(), ApiError> {
        self.page(query, "&resourceVersion=0", each).await.map(drop)
    }

    async fn page(
        &self,
        query: &Query,
        options: &str,
        each: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<Value, ApiError> {
        let accept = if query.metadata_only { METADATA_LIST } else { JSON };
        let mut body = self.open(Method::GET, &(query.path() + options), accept, Bytes::new()).await?;
        let mut splitter = Splitter::default();
        while let Some(chunk) = self.chunk(&mut body, self.options().timeout).await? {
            splitter.push(&chunk, each);
        }
        Ok(serde_json::from_slice(&splitter.envelope)?)
    }
}

/// Takes the items out of a list as its bytes arrive. They are the only objects directly inside a top-level array.
#[derive(Default)]
struct Splitter {
    /// The list's own JSON, with `0` in place of each item.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_array: bool,
    lexeme: Lexeme,
}

#[derive(Default, Clone, Copy)]
enum Lexeme {
    #[default]
    Structure,
    String,
    Escape,
}

impl Splitter {
    fn push(&mut self, chunk: &[u8], each: &mut dyn FnMut(&[u8])) {
        let mut start = 0;
        let mut at = 0;
        while let Some(&byte) = chunk.get(at) {
            match (self.lexeme, byte) {
                (Lexeme::Escape, _) | (Lexeme::Structure, b'"') => self.lexeme = Lexeme::String,
                (Lexeme::String, b'"') => self.lexeme = Lexeme::Structure,
                (Lexeme::String, b'\\') => self.lexeme = Lexeme::Escape,
                (Lexeme::String, _) => {
                    at = memchr::memchr2(b'"', b'\\', &chunk[at..]).map_or(chunk.len(), |n| at + n) - 1
                }
                (Lexeme::Structure, b'{' | b'[') => {
                    self.depth += 1;
                    if self.depth == 2 {
                        self.in_array = byte == b'[';
                    } else if self.depth == 3 && self.in_array {
                        self.envelope.extend_from_slice(&chunk[start..at]);
                        self.envelope.push(b'0');
                        start = at;
                    }
                }
                (Lexeme::Structure, b'}' | b']') => {
                    if self.depth == 3 && self.in_array {
                        self.item.extend_from_slice(&chunk[start..=at]);
                        each(&self.item);
                        self.item.clear();
                        start = at + 1;
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                (Lexeme::Structure, _) => {}
            }
            at += 1;
        }
        let rest = if self.depth >= 3 && self.in_array { &mut self.item } else { &mut self.envelope };
        rest.extend_from_slice(&chunk[start..]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        let items = [json!({"a": "}]\\\"{", "b": [{"c": {}}]}), json!({}), json!({"d": "\\"})];
        let list = json::bytes(&json!({"items": items, "metadata": {"continue": "[{", "deep": {"x": 1}}}));
        for size in 1..list.len() {
            let mut splitter = Splitter::default();
            let mut seen = Vec::<Value>::new();
            for chunk in list.chunks(size) {
                splitter.push(chunk, &mut |item| seen.push(serde_json::from_slice(item).unwrap()));
            }
            assert_eq!(seen, items);
            let envelope: Value = serde_json::from_slice(&splitter.envelope).unwrap();
            assert_eq!(envelope["metadata"], json!({"continue": "[{", "deep": {"x": 1}}));
        }
    }
}
