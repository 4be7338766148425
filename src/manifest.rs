//! Turns a manifest into objects: parses it, and finds each object's place in the cluster.

mod document;
mod parser;
mod read;

use std::collections::HashSet;
use std::sync::Arc;

pub use document::{Document, Object};
pub use parser::Parser;
pub use read::{
    InvalidManifest, objects, objects_within, parse, parse_lossy, parse_objects, read_within, source_of,
    split_documents,
};

use crate::cluster::{ApiResource, Catalog};

/// Resolves stored documents at whichever API version is served now, and skips those whose kinds the catalog lacks. That
/// does not show that their objects are gone, as `Renderer::resolve_stored` does.
pub fn resolve_stored(documents: &[Document], catalog: &Catalog, release_namespace: &str) -> Vec<Object> {
    let resolve = |document: &Document| {
        Some(document.resolve(catalog.find_any(&document.api_version, &document.kind)?, release_namespace))
    };
    deduplicate(documents.iter().filter_map(resolve).collect())
}

/// Keeps only the last document for each object. Two documents for one object would undo each other for ever.
pub fn deduplicate(mut objects: Vec<Object>) -> Vec<Object> {
    let mut seen = HashSet::new();
    objects.reverse();
    objects.retain(|object| seen.insert(object.id()));
    objects.reverse();
    objects
}

/// Groups the objects by sync wave, lowest first. There is always at least one group, even if it is empty.
pub fn group_by_wave(objects: &[Object]) -> Vec<Vec<&Object>> {
    let mut sorted: Vec<&Object> = objects.iter().collect();
    sorted.sort_by_key(|object| object.document.wave);
    let waves: Vec<_> = sorted.chunk_by(|a, b| a.document.wave == b.document.wave).map(<[_]>::to_vec).collect();
    if waves.is_empty() { vec![Vec::new()] } else { waves }
}

/// Finds the API resource of a document in the cluster, or else among the kinds that the release itself defines.
pub fn find_resource(document: &Document, catalog: &Catalog, defined: &[Arc<ApiResource>]) -> Option<Arc<ApiResource>> {
    let is_its_kind = |kind: &&Arc<ApiResource>| kind.api_version == document.api_version && kind.kind == document.kind;
    catalog.find(&document.api_version, &document.kind).or_else(|| defined.iter().find(is_its_kind).cloned())
}
