//! Parses a manifest into objects. Each is held as JSON text, which takes a tenth of the memory of a parsed tree.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use helm_chart::yaml;
use serde_json::Value;

use crate::cluster::summary::{RESOURCE_POLICY, is_keep};
use crate::cluster::{ApiResource, Catalog, ObjectId, ObjectRef, merge};
use crate::digest::Digest;
use crate::json;

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// This is below the JSON parser's limit, with room for the list or watch event that the server wraps an object in.
const MAX_DEPTH: usize = 110;
/// The server cuts a `generateName` to this length and adds a suffix, so that the name fits in a label.
const MAX_PREFIX_LENGTH: usize = 58;
const SUFFIX_LENGTH: usize = 5;

#[derive(Debug, thiserror::Error)]
#[error("{source_file} does not render a valid object: {problem}")]
pub struct InvalidManifest {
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
    /// Whether `name` was derived from `generateName`.
    pub is_name_generated: bool,
    /// Whether it has `helm.sh/resource-policy: keep`.
    pub keep: bool,
    /// Its Argo CD sync wave.
    pub wave: i64,
    /// The kind and name of the workload that this object scales.
    pub scales: Option<(String, String)>,
    /// The kinds that this object defines.
    pub defines: Vec<Arc<ApiResource>>,
    json: Arc<str>,
}

/// A document, with the object in the cluster that it describes.
#[derive(Clone, Debug)]
pub struct Object {
    pub reference: ObjectRef,
    pub document: Document,
}

impl Object {
    pub fn id(&self) -> ObjectId {
        self.reference.id
    }

    /// Whether this is a Job that Kubernetes deletes when it has finished. Creating it again would rerun it for ever.
    pub fn deletes_itself(&self) -> bool {
        self.reference.resource.is("batch", "Job")
            && !self.document.to_json()["spec"]["ttlSecondsAfterFinished"].is_null()
    }

    /// An object from `generateName`, with a name that is its release's alone.
    pub fn renamed_for(&self, release: &impl fmt::Display) -> Self {
        let Self { reference, document } = self;
        let prefix =
            &document.name[..document.name.floor_char_boundary(document.name.len().saturating_sub(SUFFIX_LENGTH))];
        let name = generated_name(prefix, Digest::of([&document.name, &release.to_string()]));
        let mut tree = document.to_json();
        json::map_at(&mut tree, &["metadata"]).insert("name".into(), name.as_str().into());
        let document = Document { name, json: json::string(&tree).into(), ..document.clone() };
        document.resolve(reference.resource.clone(), &reference.namespace)
    }
}

impl Document {
    /// A document that only names its object.
    pub fn naming(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(str::to_owned);
        Self { api_version, kind, namespace, name, ..Self::default() }
    }

    pub fn to_json(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The object in the form that the merge expects.
    pub fn normalized(&self) -> Value {
        let mut tree = self.to_json();
        merge::normalize(&mut tree);
        tree
    }

    pub fn has_same_text(&self, other: &Self) -> bool {
        self.json == other.json
    }

    pub fn contains(&self, text: &str) -> bool {
        self.json.contains(text)
    }

    /// The kind, the namespace, the name and the values of the labels, which anyone who can list the object sees.
    pub fn identifiers(&self) -> String {
        #[derive(serde::Deserialize)]
        struct Labelled {
            metadata: Labels,
        }
        #[derive(serde::Deserialize)]
        struct Labels {
            labels: Value,
        }
        let mut parts = vec![self.kind.as_str(), &self.namespace, &self.name];
        let labels = serde_json::from_str(&self.json).map(|Labelled { metadata }| metadata.labels).unwrap_or_default();
        json::each_string(&labels, &mut |label| parts.push(label));
        parts.join("\n")
    }

    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition"
    }

    pub fn is_secret(&self) -> bool {
        self.kind == "Secret" && self.api_version == "v1"
    }

    /// Gives the document its API resource and, unless it names one, the release's namespace.
    pub fn resolve(&self, resource: Arc<ApiResource>, release_namespace: &str) -> Object {
        let namespace = if self.namespace.is_empty() { release_namespace } else { &self.namespace };
        Object { reference: ObjectRef::new(resource, namespace, &self.name), document: self.clone() }
    }

    fn new(mut tree: Value) -> Result<Self, String> {
        let text = |value: &Value| json::text(value).to_owned();
        let api_version = text(&tree["apiVersion"]);
        let kind = text(&tree["kind"]);
        if api_version.is_empty() || kind.is_empty() {
            return Err("it has no apiVersion or no kind".into());
        }
        if depth(&tree) > MAX_DEPTH {
            return Err(format!("its {kind} is nested more than {MAX_DEPTH} levels deep"));
        }
        let prefix = text(&tree["metadata"]["generateName"]);
        let is_name_generated = json::text(&tree["metadata"]["name"]).is_empty() && !prefix.is_empty();
        if is_name_generated {
            // Other objects with a longer prefix may exist already, and must keep their names.
            let must_fit = !tree["metadata"]["annotations"]["helm.sh/hook"].is_null()
                || ["Job", "Namespace", "Service"].contains(&kind.as_str());
            let length = if must_fit { prefix.floor_char_boundary(MAX_PREFIX_LENGTH) } else { prefix.len() };
            let name = generated_name(&prefix[..length], Digest::of_json(&tree));
            json::map_at(&mut tree, &["metadata"]).insert("name".into(), name.into());
        }
        let metadata = &tree["metadata"];
        let namespace = text(&metadata["namespace"]);
        let name = text(&metadata["name"]);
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
            is_name_generated,
        })
    }
}

/// The name is derived here, because an object that the server named could not be found again after a crash.
fn generated_name(prefix: &str, digest: Digest) -> String {
    format!("{prefix}{}", &digest.to_string()[..SUFFIX_LENGTH])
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

/// The objects in YAML text. A list, such as `List` or `ConfigMapList`, is replaced by its items.
pub fn parse_objects(text: &str) -> Result<Vec<Value>, yaml::Error> {
    // Kubernetes' YAML reader adds a missing final newline, which becomes part of a block scalar at the end.
    let mut pending = if text.ends_with('\n') { yaml::documents(text) } else { yaml::documents(&format!("{text}\n")) }?;
    pending.reverse();
    let mut objects = Vec::new();
    while let Some(mut tree) = pending.pop() {
        let Some(item_kind) = json::text(&tree["kind"]).strip_suffix("List").map(str::to_owned) else {
            objects.push(tree);
            continue;
        };
        let api_version = tree["apiVersion"].clone();
        // As in client-go, only an item that has neither a kind nor an apiVersion takes those of its list.
        let typed = |mut item: Value| {
            if item.is_object() && ["apiVersion", "kind"].iter().all(|key| json::text(&item[key]).is_empty()) {
                item["apiVersion"] = api_version.clone();
                item["kind"] = item_kind.as_str().into();
            }
            item
        };
        match tree.get_mut("items") {
            Some(Value::Array(items)) => {
                pending.extend(items.drain(..).rev().filter(|item| !item.is_null()).map(typed))
            }
            Some(Value::Null) => {}
            _ => objects.push(tree),
        }
    }
    Ok(objects)
}

/// `origin` names the text in errors where it has no `# Source:` lines.
pub fn parse(manifest: &str, origin: &str) -> Result<Vec<Document>, InvalidManifest> {
    let mut documents = Vec::new();
    for text in split_documents(manifest) {
        let invalid = |problem| InvalidManifest { source_file: source_of(text).unwrap_or(origin).into(), problem };
        for tree in parse_objects(text).map_err(|error| invalid(error.to_string()))? {
            documents.push(Document::new(tree).map_err(invalid)?);
        }
    }
    Ok(documents)
}

/// Parses a stored manifest and skips its invalid documents, which must not block an uninstall.
pub fn parse_lossy(manifest: &str) -> Vec<Document> {
    split_documents(manifest).filter_map(|text| parse(text, "").ok()).flatten().collect()
}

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
    fn a_generated_name_fits_in_a_label_and_can_be_made_a_releases_own() {
        let long = "a".repeat(62);
        let job = crate::testing::object(
            serde_json::json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": long}}),
        );
        let [one, other] = ["shop/one", "shop/other"].map(|release| job.renamed_for(&release));
        let names = [&job, &one, &other].map(|object| object.reference.name.as_str());
        assert!(names.iter().all(|name| name.len() == 63 && name.starts_with(&long[..58])), "{names:?}");
        assert_eq!(HashSet::from(names).len(), 3);
        assert_eq!(one.document.to_json()["metadata"]["name"], names[1]);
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
