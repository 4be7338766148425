//! Lists, decoded item by item so that memory does not depend on how many there are.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;

use super::api::JSON;
use super::body::{Buffer, MAX_OBJECT};
use super::object::escape;
use super::{Api, ApiError, ApiResource, Namespaces};
use crate::memory::Share;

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

/// Takes one item of a list. An error ends the list.
type TryEach<'a> = dyn FnMut(&[u8]) -> Result<(), ApiError> + Send + 'a;

#[derive(Deserialize, Default)]
#[serde(default)]
struct Envelope {
    metadata: ListMeta,
}

impl Api {
    /// Hands each object that matches to `each`, and returns the resource version of the list.
    pub async fn list(&self, query: &Query, each: &mut (dyn FnMut(&[u8]) + Send)) -> Result<String, ApiError> {
        self.try_list(query, &mut never_failing(each)).await
    }

    /// Like `list`, but it stops at the first error of `each`.
    pub async fn try_list(&self, query: &Query, each: &mut TryEach<'_>) -> Result<String, ApiError> {
        let mut token = String::new();
        loop {
            let page = self.page(query, &format!("&limit={PAGE_SIZE}&continue={}", escape(&token)), each).await?;
            token = page.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok(page.resource_version.unwrap_or_default());
            }
        }
    }

    /// Like `list`, but from the server's watch cache, which is cheap for the server and may be slightly out of date.
    pub async fn list_cached(&self, query: &Query, each: &mut (dyn FnMut(&[u8]) + Send)) -> Result<(), ApiError> {
        self.page(query, "&resourceVersion=0", &mut never_failing(each)).await.map(drop)
    }

    /// Like `list_cached`, for the objects that also match a field selector.
    pub(super) async fn list_cached_where(
        &self,
        query: &Query,
        fields: &str,
        each: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<(), ApiError> {
        let options = format!("&resourceVersion=0&fieldSelector={}", escape(fields));
        self.page(query, &options, &mut never_failing(each)).await.map(drop)
    }

    async fn page(&self, query: &Query, options: &str, each: &mut TryEach<'_>) -> Result<ListMeta, ApiError> {
        let accept = if query.metadata_only { METADATA_LIST } else { JSON };
        let mut body = self.open(Method::GET, &(query.path() + options), accept, Bytes::new()).await?;
        let mut splitter = Splitter::new(self.memory());
        while let Some(chunk) = self.chunk(&mut body, self.options().timeout).await? {
            splitter.push(&chunk, each)?;
        }
        Ok(serde_json::from_slice::<Envelope>(splitter.envelope.as_ref())?.metadata)
    }
}

fn never_failing(each: &mut (dyn FnMut(&[u8]) + Send)) -> impl FnMut(&[u8]) -> Result<(), ApiError> + Send {
    |item| {
        each(item);
        Ok(())
    }
}

/// Takes the items out of a list as its bytes arrive. They are the only objects directly inside a top-level array.
struct Splitter {
    /// The list's own JSON, with `0` in place of each item.
    envelope: Buffer,
    item: Buffer,
    depth: usize,
    in_array: bool,
    lexeme: Lexeme,
}

#[derive(Clone, Copy)]
enum Lexeme {
    Structure,
    String,
    Escape,
}

impl Splitter {
    fn new(memory: &Share) -> Self {
        let [envelope, item] = [(); 2].map(|()| Buffer::new(MAX_OBJECT, memory));
        Self { envelope, item, depth: 0, in_array: false, lexeme: Lexeme::Structure }
    }

    fn push(&mut self, chunk: &[u8], each: &mut TryEach) -> Result<(), ApiError> {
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
                        self.envelope.push(&chunk[start..at])?;
                        self.envelope.push(b"0")?;
                        start = at;
                    }
                }
                (Lexeme::Structure, b'}' | b']') => {
                    if self.depth == 3 && self.in_array {
                        self.item.finish_with(&chunk[start..=at], &mut *each)??;
                        start = at + 1;
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                (Lexeme::Structure, _) => {}
            }
            at += 1;
        }
        let rest = if self.depth >= 3 && self.in_array { &mut self.item } else { &mut self.envelope };
        rest.push(&chunk[start..])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        let items = [json!({"a": "}]\\\"{", "b": [{"c": {}}]}), json!({}), json!({"d": "\\"})];
        let list = json::bytes(&json!({"items": items, "metadata": {"continue": "[{", "deep": {"x": 1}}}));
        for size in 1..list.len() {
            let mut splitter = Splitter::new(&Share::default());
            let mut seen = Vec::<Value>::new();
            for chunk in list.chunks(size) {
                let mut collect = |item: &[u8]| seen.push(serde_json::from_slice(item).unwrap());
                splitter.push(chunk, &mut never_failing(&mut collect)).unwrap();
            }
            assert_eq!(seen, items);
            let envelope: Value = serde_json::from_slice(splitter.envelope.as_ref()).unwrap();
            assert_eq!(envelope["metadata"], json!({"continue": "[{", "deep": {"x": 1}}));
        }
    }
}
