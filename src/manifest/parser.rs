//! Parses the manifests of one reconcile, within its share of the memory budget and away from the shared thread.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use super::read::{self, InvalidManifest};
use super::{Document, split_documents};
use crate::digest::Digest;
use crate::memory::{KIB, Reservation, Share, Shortage};
use crate::sync::{lock, offload_if};

/// YAML is copied for the other thread, so it goes there in batches of about this size.
const BATCH: usize = 128 * KIB;
/// Parsing less than this takes less time than a change of threads is worth.
const MAX_INLINE_BATCH: usize = 16 * KIB;
/// An operation keeps an object in several lists and tables, which take about as much as this many clones of its
/// document.
const CLONES: usize = 5;

/// Each YAML document is parsed once. So revisions share the objects that they have in common, which is most of them.
pub struct Parser {
    memory: Share,
    /// By the digest of the YAML document.
    parsed: Mutex<HashMap<Digest, Parsed>>,
    /// The memory for the clones of documents that a manifest has more than once.
    repeats: Mutex<Reservation>,
}

struct Parsed {
    /// The objects of one YAML document, or what is wrong with it.
    documents: Result<Vec<Document>, String>,
    /// The memory that the clones of `documents` take.
    clones: usize,
    memory: Reservation,
}

impl Parser {
    pub fn new(memory: &Share) -> Self {
        Self { memory: memory.clone(), parsed: Mutex::default(), repeats: Mutex::new(memory.reserve_nothing()) }
    }

    /// Like `manifest::parse`.
    pub async fn parse(
        &self,
        manifest: &str,
        origin: &str,
    ) -> Result<Result<Vec<Document>, InvalidManifest>, Shortage> {
        let texts = self.add(manifest).await?;
        let parsed = lock(&self.parsed);
        let mut all = Vec::new();
        for (key, text) in texts {
            match &parsed[&key].documents {
                Ok(documents) => all.extend_from_slice(documents),
                Err(problem) => return Ok(Err(InvalidManifest::new(text, origin, problem.clone()))),
            }
        }
        Ok(Ok(all))
    }

    /// Like `manifest::parse_lossy`.
    pub async fn parse_lossy(&self, manifest: &str) -> Result<Vec<Document>, Shortage> {
        let texts = self.add(manifest).await?;
        let parsed = lock(&self.parsed);
        Ok(texts.iter().flat_map(|(key, _)| parsed[key].documents.iter().flatten()).cloned().collect())
    }

    /// Parses the YAML documents that are new, and returns all of the manifest's with their keys.
    async fn add<'m>(&self, manifest: &'m str) -> Result<Vec<(Digest, &'m str)>, Shortage> {
        let mut texts = Vec::new();
        let mut lists = self.memory.reserve_nothing();
        let mut batch = Vec::new();
        let mut batch_size = 0;
        let mut seen = HashSet::new();
        let mut repeated = Vec::new();
        for text in split_documents(manifest) {
            let key = Digest::of([text]);
            // A manifest may hold millions of tiny documents.
            lists.grow_by(4 * size_of_val(&(key, text)))?;
            texts.push((key, text));
            if !seen.insert(key) {
                repeated.push(key);
            } else if !lock(&self.parsed).contains_key(&key) {
                batch.push((key, text));
                batch_size += text.len();
            }
            if batch_size >= BATCH {
                self.add_batch(&std::mem::take(&mut batch), std::mem::take(&mut batch_size)).await?;
            }
        }
        self.add_batch(&batch, batch_size).await?;
        let parsed = lock(&self.parsed);
        lock(&self.repeats).grow_by(repeated.iter().map(|key| parsed[key].clones).sum())?;
        Ok(texts)
    }

    async fn add_batch(&self, batch: &[(Digest, &str)], size: usize) -> Result<(), Shortage> {
        let _copies = self.memory.reserve(size)?;
        let batch: Vec<(Digest, String)> = batch.iter().map(|(key, text)| (*key, (*text).to_owned())).collect();
        let memory = self.memory.clone();
        let parse_all = move || batch.iter().map(|(key, text)| Ok((*key, Parsed::new(text, &memory)?))).collect();
        let parsed: Result<Vec<_>, Shortage> = offload_if(size > MAX_INLINE_BATCH, parse_all).await;
        lock(&self.parsed).extend(parsed?);
        Ok(())
    }
}

impl Parsed {
    fn new(text: &str, memory: &Share) -> Result<Self, Shortage> {
        let mut parsed = Self { documents: Ok(Vec::new()), clones: 0, memory: memory.reserve(2 * size_of::<Self>())? };
        let objects = match read::objects_within(text, memory)? {
            Ok(objects) => objects,
            Err(error) => return parsed.invalid(error.to_string()),
        };
        let _objects = memory.reserve(objects.iter().map(String::len).sum())?;
        let mut documents = Vec::new();
        for object in objects {
            parsed.memory.grow_by(object.len())?;
            let document = match Document::new(&object) {
                Ok(document) => document,
                Err(problem) => return parsed.invalid(problem),
            };
            let clones = CLONES * document.size_of_clone();
            parsed.memory.grow_by(clones)?;
            parsed.clones += clones;
            documents.push(document);
        }
        Ok(Self { documents: Ok(documents), ..parsed })
    }

    fn invalid(mut self, problem: String) -> Result<Self, Shortage> {
        self.memory.resize(2 * size_of::<Self>() + problem.len())?;
        Ok(Self { documents: Err(problem), clones: 0, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Budget, MIB, Size};

    fn config_map(name: &str, value: &str) -> String {
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{a: {value}}}\n")
    }

    #[tokio::test]
    async fn revisions_share_the_memory_of_the_objects_that_they_have_in_common() {
        let memory = Share::new(&Budget::new(24 * MIB), Size::Large);
        let parser = Parser::new(&memory);
        let large = config_map("large", &"a".repeat(MIB));
        let before = memory.headroom();
        for revision in ["one", "two", "three"] {
            let manifest = [large.as_str(), "---\n{invalid\n", &config_map(revision, "b")].concat();
            let names: Vec<_> =
                parser.parse_lossy(&manifest).await.unwrap().into_iter().map(|found| found.name).collect();
            assert_eq!(names, ["large", revision]);
            let error = parser.parse(&manifest, "the chart").await.unwrap().unwrap_err();
            assert!(error.to_string().starts_with("the chart does not render"), "{error}");
        }
        assert!((MIB..MIB + 32 * KIB).contains(&(before - memory.headroom())));
    }

    #[tokio::test]
    async fn a_manifest_that_cannot_fit_is_refused_and_not_skipped() {
        let list = |api_version: &str, items| {
            format!(
                "---\napiVersion: {api_version}\nkind: AList\nitems: [{}]\n",
                "{metadata: {name: a}},".repeat(items)
            )
        };
        let manifests = [
            config_map("a", &format!("[{}]", "0,".repeat(200_000))),
            config_map("a", "b").repeat(10_000),
            list(&"v".repeat(50_000), 1000),
            list("v1", 100).repeat(100),
        ];
        for manifest in manifests {
            let parser = Parser::new(&Share::new(&Budget::new(6 * MIB), Size::Large));
            assert!(matches!(parser.parse_lossy(&manifest).await, Err(Shortage::NeverFits { .. })));
        }
    }
}
