//! The objects in a manifest. Each is held as JSON text, which is a tenth the size of a tree.

use std::collections::HashSet;
use std::sync::Arc;

use helm_chart::yaml;
use serde_json::Value;

use crate::cluster::summary::{RESOURCE_POLICY, is_keep};
use crate::cluster::{ApiResource, Catalog, ObjectRef, merge};
use crate::digest::Digest;
use crate::json;

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// Below what the JSON parser takes, with room for what the server wraps around an object.
const MAX_DEPTH: usize = 110;

#[derive(Debug, thiserror::Error)]
#[error("{source_file} does not render a valid object: {problem}")]
pub struct Invalid {
    source_file: String,
    problem: String,
}

/// An object as a chart wrote it.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub api_version: String,
    pub kind: String,
    /// Empty where the chart left it out.
    pub namespace: String,
    pub name: String,
    /// Whether `name` was made up from `generateName`.
    pub generated: bool,
    pub keep: bool,
    pub wave: i64,
    /// The kind and name of the workload that this object scales.
    pub scales: Option<(String, String)>,
    /// The kinds that this object defines.
    pub defines: Vec<Arc<ApiResource>>,
    json: Arc<str>,
}

/// A document with its place in a cluster.
#[derive(Clone, Debug)]
pub struct Object {
    pub handle: ObjectRef,
    pub document: Document,
}

impl Document {
    pub fn tree(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The tree in the form that a merge takes.
    pub fn normalized(&self) -> Value {
        let mut tree = self.tree();
        merge::normalize(&mut tree);
        tree
    }

    pub fn same_text(&self, other: &Self) -> bool {
        self.json == other.json
    }

    pub fn is_secret(&self) -> bool {
        self.kind == "Secret" && self.api_version == "v1"
    }

    pub fn place(&self, resource: Arc<ApiResource>, release_namespace: &str) -> Object {
        let namespace = if self.namespace.is_empty() { release_namespace } else { &self.namespace };
        Object { handle: ObjectRef::new(resource, namespace, &self.name), document: self.clone() }
    }

    fn new(mut tree: Value) -> Result<Self, String> {
        let text = |value: &Value| json::text(value).to_owned();
        let (api_version, kind) = (text(&tree["apiVersion"]), text(&tree["kind"]));
        if api_version.is_empty() || kind.is_empty() {
            return Err("it has no apiVersion or no kind".into());
        }
        if depth(&tree) > MAX_DEPTH {
            return Err(format!("its {kind} is nested more than {MAX_DEPTH} levels deep"));
        }
        let prefix = text(&tree["metadata"]["generateName"]);
        let generated = json::text(&tree["metadata"]["name"]).is_empty() && !prefix.is_empty();
        if generated {
            // A name that the server picked could not be found again after a crash.
            let name = prefix + &Digest::of_json(&tree).to_string()[..5];
            json::map_at(&mut tree, &["metadata"]).insert("name".into(), name.into());
        }
        let metadata = &tree["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        if name.is_empty()
            || !ObjectRef::is_segment(&name)
            || !(namespace.is_empty() || crate::cluster::is_dns_label(&namespace))
        {
            return Err(format!(
                "its {kind} needs a valid name and namespace, as text, but has {} and {}",
                metadata["name"], metadata["namespace"]
            ));
        }
        if !(metadata["namespace"].is_string() || metadata["namespace"].is_null()) {
            return Err(format!("the namespace of {kind} {name} must be quoted"));
        }
        let target = &tree["spec"]["scaleTargetRef"];
        Ok(Self {
            keep: is_keep(json::text(&metadata["annotations"][RESOURCE_POLICY])),
            wave: json::text(&metadata["annotations"][SYNC_WAVE]).trim().parse().unwrap_or(0),
            scales: target["name"]
                .as_str()
                .map(|name| (target["kind"].as_str().unwrap_or("Deployment").into(), name.into())),
            defines: if kind == "CustomResourceDefinition" { defined_by(&tree["spec"]) } else { Vec::new() },
            json: json::string(&tree).into(),
            api_version,
            kind,
            namespace,
            name,
            generated,
        })
    }
}

fn defined_by(spec: &Value) -> Vec<Arc<ApiResource>> {
    let served = json::items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let resource = |version: &Value| ApiResource {
        api_version: format!("{}/{}", json::text(&spec["group"]), json::text(&version["name"])),
        kind: json::text(&spec["names"]["kind"]).into(),
        plural: json::text(&spec["names"]["plural"]).into(),
        namespaced: spec["scope"] == "Namespaced",
        has_status: version["subresources"]["status"].is_object(),
    };
    served.map(resource).filter(|resource| ObjectRef::is_segment(&resource.plural)).map(Arc::new).collect()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The text of each YAML document, with the `---` before it.
pub fn pieces(manifest: &str) -> impl Iterator<Item = &str> {
    let mut rest = manifest;
    std::iter::from_fn(move || {
        let (piece, tail) = rest.split_at(rest.find("\n---\n").map_or(rest.len(), |end| end + 1));
        rest = tail;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The template that a piece came from.
pub fn source_of(piece: &str) -> Option<&str> {
    piece.lines().take(2).find_map(|line| line.strip_prefix("# Source: "))
}

/// The objects in one piece, with a `List` standing for its items.
pub fn trees(piece: &str) -> Result<Vec<Value>, yaml::Error> {
    // Kubernetes' reader ends every line, the last too, which shows in a final block scalar.
    let mut pending =
        if piece.ends_with('\n') { yaml::documents(piece) } else { yaml::documents(&format!("{piece}\n")) }?;
    pending.reverse();
    let mut trees = Vec::new();
    while let Some(mut tree) = pending.pop() {
        let is_list = json::text(&tree["kind"]).ends_with("List");
        match tree.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => pending.extend(items.drain(..).rev().filter(|item| !item.is_null())),
            Some(Value::Null) => {}
            _ => trees.push(tree),
        }
    }
    Ok(trees)
}

/// `origin` names the text in errors where it has no `# Source:` lines.
pub fn parse(manifest: &str, origin: &str) -> Result<Vec<Document>, Invalid> {
    let mut documents = Vec::new();
    for piece in pieces(manifest) {
        let invalid = |problem| Invalid { source_file: source_of(piece).unwrap_or(origin).into(), problem };
        for tree in trees(piece).map_err(|error| invalid(error.to_string()))? {
            documents.push(Document::new(tree).map_err(invalid)?);
        }
    }
    Ok(documents)
}

/// The documents of a stored manifest that can be read. One that can't must not stand in the way of an uninstall.
pub fn salvage(manifest: &str) -> Vec<Document> {
    pieces(manifest).filter_map(|piece| parse(piece, "").ok()).flatten().collect()
}

/// Places stored documents at whatever version is served now. A kind that is gone has taken its objects along.
pub fn locate(documents: &[Document], catalog: &Catalog, release_namespace: &str) -> Vec<Object> {
    let place = |document: &Document| {
        Some(document.place(catalog.find_any(&document.api_version, &document.kind)?, release_namespace))
    };
    distinct(documents.iter().filter_map(place).collect())
}

/// Keeps the last of each object that is written twice, or the two would undo each other for ever.
pub fn distinct(mut objects: Vec<Object>) -> Vec<Object> {
    let mut seen = HashSet::new();
    objects.reverse();
    objects.retain(|object| seen.insert(object.handle.id));
    objects.reverse();
    objects
}

/// The objects by wave, in order. Without waves, or without objects, there is one.
pub fn waves(objects: &[Object], by_annotation: bool) -> Vec<Vec<&Object>> {
    let wave = |object: &Object| if by_annotation { object.document.wave } else { 0 };
    let mut sorted: Vec<&Object> = objects.iter().collect();
    sorted.sort_by_key(|object| wave(object));
    let waves: Vec<_> = sorted.chunk_by(|a, b| wave(a) == wave(b)).map(<[_]>::to_vec).collect();
    if waves.is_empty() { vec![Vec::new()] } else { waves }
}

#[cfg(test)]
mod tests {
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
    fn a_name_cannot_reach_another_path() {
        for metadata in ["name: a/status", "name: ..", "name: 7", "name: a, namespace: ../b", "name: a, namespace: 7"] {
            let error =
                parse(&format!("---\n# Source: c/t.yaml\n{}", MAP.replace("name: a", metadata)), "").unwrap_err();
            assert!(error.to_string().starts_with("c/t.yaml does not render"), "{metadata}");
        }
    }
}
