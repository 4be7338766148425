//! Reads YAML text into objects.

use std::convert::Infallible;

use helm_chart::yaml;
use serde_json::Value;

use super::Document;
use crate::json::{self, Raw};
use crate::memory::{KIB, Share, Shortage};

/// Lists of lists are unpacked to this depth. Each level is one more pass over the text.
const MAX_NESTED_LISTS: usize = 16;
/// What an item of a list takes beside its text.
const PER_ITEM: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("{source_file} does not render a valid object: {problem}")]
pub struct InvalidManifest {
    source_file: String,
    problem: String,
}

impl InvalidManifest {
    /// `origin` names the YAML document `text` if that has no `# Source:` line.
    pub(super) fn new(text: &str, origin: &str, problem: String) -> Self {
        Self { source_file: source_of(text).unwrap_or(origin).into(), problem }
    }
}

/// The text of each YAML document, with the `---` before it.
pub fn split_documents(manifest: &str) -> impl Iterator<Item = &str> {
    let mut rest = manifest;
    std::iter::from_fn(move || {
        let (text, tail) = rest.split_at(rest.find("\n---\n").map_or(rest.len(), |end| end + 1));
        rest = tail;
        (!text.is_empty()).then_some(text)
    })
}

/// The template that a document's text came from.
pub fn source_of(text: &str) -> Option<&str> {
    text.lines().take(2).find_map(|line| line.strip_prefix("# Source: "))
}

/// The objects in YAML text, each as JSON. A list, such as `List` or `ConfigMapList`, is replaced by its items.
pub fn objects_within(text: &str, memory: &Share) -> Result<Result<Vec<String>, yaml::Error>, Shortage> {
    let documents = match read_within(text, memory, |limit| documents_as_json(text, limit))? {
        Ok(documents) => documents,
        Err(error) => return Ok(Err(error)),
    };
    let mut held = memory.reserve(documents.iter().map(String::len).sum())?;
    Ok(Ok(unpack_lists(documents, MAX_NESTED_LISTS, &mut |bytes| held.grow_by(bytes))?))
}

/// Has `read` parse the YAML `text` within a limit, which is raised as far as `memory` allows.
pub fn read_within<T>(
    text: &str,
    memory: &Share,
    read: impl Fn(usize) -> Result<T, yaml::Error>,
) -> Result<Result<T, yaml::Error>, Shortage> {
    // Ordinary YAML needs about half of this.
    let guess = 8 * text.len() + 64 * KIB;
    memory.run_with_limit(guess, read, yaml::Error::is_out_of_memory)
}

/// Like `objects_within`, for text that is known to be small enough.
pub fn objects(text: &str) -> Result<Vec<String>, yaml::Error> {
    let Ok(objects) =
        unpack_lists::<Infallible>(documents_as_json(text, usize::MAX)?, MAX_NESTED_LISTS, &mut |_| Ok(()));
    Ok(objects)
}

/// Like `objects`, as trees.
pub fn parse_objects(text: &str) -> Result<Vec<Value>, yaml::Error> {
    // YAML may be nested more deeply than serde_json allows.
    objects(text)?.iter().map(|object| Raw(object).parse().map_or_else(|| yaml::parse(object), Ok)).collect()
}

fn documents_as_json(text: &str, memory_limit: usize) -> Result<Vec<String>, yaml::Error> {
    // Kubernetes' YAML reader adds a missing final newline, which becomes part of a block scalar at the end.
    let text = if text.ends_with('\n') { text } else { &format!("{text}\n") };
    yaml::documents_as_json(text, memory_limit)
}

/// `reserve` is asked for the memory of each item, because an item may get a copy of its list's long type.
fn unpack_lists<E>(
    documents: Vec<String>,
    levels: usize,
    reserve: &mut impl FnMut(usize) -> Result<(), E>,
) -> Result<Vec<String>, E> {
    let mut objects = Vec::new();
    for document in documents {
        let Some(list) = List::of(Raw(&document)).filter(|_| levels > 0) else {
            objects.push(document);
            continue;
        };
        let mut items = Vec::new();
        let mut reserved = Ok(());
        list.items.each_item(|item| {
            if reserved.is_ok() && !item.is_null() {
                let item = list.typed(item);
                reserved = reserve(item.len() + PER_ITEM);
                items.push(item);
            }
        });
        reserved?;
        objects.extend(unpack_lists(items, levels - 1, reserve)?);
    }
    Ok(objects)
}

struct List<'a> {
    api_version: Raw<'a>,
    /// As JSON.
    item_kind: String,
    items: Raw<'a>,
}

impl<'a> List<'a> {
    fn of(object: Raw<'a>) -> Option<Self> {
        let (mut api_version, mut kind, mut items) = (Raw::NULL, Raw::NULL, None);
        object.each_field(|name, value| match &*name {
            "apiVersion" => api_version = value,
            "kind" => kind = value,
            "items" => items = Some(value).filter(|items| items.is_list() || items.is_null()),
            _ => {}
        });
        Some(Self { api_version, items: items?, item_kind: json::string(&kind.text().strip_suffix("List")?) })
    }

    /// As in client-go, only an item that has neither a kind nor an apiVersion takes those of its list.
    fn typed(&self, item: Raw) -> String {
        if item.is_map() && item.fields(["apiVersion", "kind"]).iter().all(|field| field.text().is_empty()) {
            item.with(&[("apiVersion", self.api_version), ("kind", Raw(&self.item_kind))])
        } else {
            item.0.to_owned()
        }
    }
}

/// `origin` names the text in errors where it has no `# Source:` lines. A reconcile uses a `Parser` instead.
pub fn parse(manifest: &str, origin: &str) -> Result<Vec<Document>, InvalidManifest> {
    let mut all = Vec::new();
    for text in split_documents(manifest) {
        let invalid = |problem| InvalidManifest::new(text, origin, problem);
        for object in objects(text).map_err(|error| invalid(error.to_string()))? {
            all.push(Document::new(&object).map_err(invalid)?);
        }
    }
    Ok(all)
}

/// Parses a stored manifest and skips its invalid documents, which must not block an uninstall.
pub fn parse_lossy(manifest: &str) -> Vec<Document> {
    split_documents(manifest).filter_map(|text| parse(text, "").ok()).flatten().collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

    #[test]
    fn a_list_counts_as_its_items() {
        let manifest = format!(
            "---\n# Source: a\nkind: List\nitems: [{MAP}, {MAP}]\n---\n# Source: b\n# empty\n---\nkind: List\nitems:\n"
        );
        assert_eq!(
            parse(&manifest, "").unwrap().iter().map(|document| document.name.as_str()).collect::<Vec<_>>(),
            ["a", "a"]
        );
    }

    #[test]
    fn a_generated_name_fits_in_a_label_and_can_be_made_a_releases_own() {
        let long = "a".repeat(62);
        let job = crate::testing::object(
            serde_json::json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": long}}),
        );
        let [one, other] = ["shop/one", "shop/other"].map(|release| job.renamed_for(&release));
        let names = [&job, &one, &other].map(|object| object.reference.name.as_str());
        assert!(names.iter().all(|name| name.len() == 63 && name.starts_with(&long[..58])), "{names:?}");
        assert_eq!(HashSet::from(names).len(), 3);
        assert_eq!(one.document.normalized()["metadata"]["name"], names[1]);
    }

    #[test]
    fn only_an_item_with_no_type_takes_that_of_its_list() {
        let items = "[{}, {apiVersion: a.io/v1, kind: Other}, {kind: Other}, 7]";
        let objects = parse_objects(&format!("apiVersion: v1\nkind: ConfigMapList\nitems: {items}")).unwrap();
        let expected = serde_json::json!([
            {"apiVersion": "v1", "kind": "ConfigMap"}, {"apiVersion": "a.io/v1", "kind": "Other"}, {"kind": "Other"}, 7,
        ]);
        assert_eq!(Value::from(objects), expected);
    }

    #[test]
    fn a_name_cannot_reach_another_path() {
        for metadata in ["name: a/status", "name: ..", "name: 7", "name: a, namespace: ../b", "name: a, namespace: 7"] {
            let error =
                parse(&format!("---\n# Source: c/t.yaml\n{}", MAP.replace("name: a", metadata)), "").unwrap_err();
            assert!(error.to_string().starts_with("c/t.yaml does not render"), "{metadata}");
        }
    }
}
