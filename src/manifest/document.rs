//! One object of a manifest. It is held as JSON text, which takes a tenth of the memory of a parsed tree.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::cluster::summary::{RESOURCE_POLICY, is_keep};
use crate::cluster::{ApiResource, ObjectId, ObjectRef, merge};
use crate::digest::Digest;
use crate::json::{self, Raw, Shape};

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// This is below the JSON parser's limit, with room for the list or watch event that the server wraps an object in.
const MAX_DEPTH: usize = 110;
/// The server cuts a `generateName` to this length and adds a suffix, so that the name fits in a label.
const MAX_PREFIX_LENGTH: usize = 58;
const SUFFIX_LENGTH: usize = 5;
/// A CRD's group, kind and plural together.
const MAX_TYPE_NAMES: usize = 400;
/// Real CRDs have a handful.
const MAX_VERSIONS: usize = 100;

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
    tree_size: usize,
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
            && !self.document.raw().at(&["spec", "ttlSecondsAfterFinished"]).is_null()
    }

    /// An object from `generateName`, with a name that is its release's alone.
    pub fn renamed_for(&self, release: &impl fmt::Display) -> Self {
        let Self { reference, document } = self;
        let prefix =
            &document.name[..document.name.floor_char_boundary(document.name.len().saturating_sub(SUFFIX_LENGTH))];
        let name = generated_name(prefix, Digest::of([&document.name, &release.to_string()]));
        let document = Document { json: with_name(document.raw(), &name).into(), name, ..document.clone() };
        document.resolve(reference.resource.clone(), &reference.namespace)
    }
}

impl Document {
    /// A document that only names its object.
    pub fn naming(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(str::to_owned);
        Self { api_version, kind, namespace, name, ..Self::default() }
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw(&self.json)
    }

    /// The memory that `normalized` takes.
    pub fn tree_size(&self) -> usize {
        self.tree_size
    }

    /// The object in the form that the merge expects.
    pub fn normalized(&self) -> Value {
        let mut tree = self.raw().parse().unwrap_or_default();
        merge::normalize(&mut tree);
        tree
    }

    /// The memory that each clone takes. Clones share the JSON.
    pub(super) fn size_of_clone(&self) -> usize {
        let scales = self.scales.iter().flat_map(|(kind, name)| [kind, name]);
        let names = [&self.api_version, &self.kind, &self.namespace, &self.name].into_iter().chain(scales);
        size_of::<Self>() + names.map(String::len).sum::<usize>() + self.defines.len() * size_of::<ApiResource>()
    }

    pub fn has_same_text(&self, other: &Self) -> bool {
        self.json == other.json
    }

    pub fn contains(&self, text: &str) -> bool {
        self.json.contains(text)
    }

    /// The kind, the namespace, the name and the values of the labels, which anyone who can list the object sees.
    pub fn identifiers(&self) -> String {
        let mut parts = [&self.kind, &self.namespace, &self.name].map(Into::into).to_vec();
        self.raw().at(&["metadata", "labels"]).each_field(|_, label| parts.push(label.text()));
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

    pub(super) fn new(json: &str) -> Result<Self, String> {
        let [api_version, kind, metadata, spec] = Raw(json).fields(["apiVersion", "kind", "metadata", "spec"]);
        let [api_version, kind] = [api_version, kind].map(|field| field.text().into_owned());
        if api_version.is_empty() || kind.is_empty() {
            return Err("it has no apiVersion or no kind".into());
        }
        let shape = Shape::of(json.as_bytes());
        if shape.depth > MAX_DEPTH {
            return Err(format!("its {kind} is nested more than {MAX_DEPTH} levels deep"));
        }
        let [given_name, prefix, given_namespace, annotations] =
            metadata.fields(["name", "generateName", "namespace", "annotations"]);
        let [hook, policy, wave] = annotations.fields(["helm.sh/hook", RESOURCE_POLICY, SYNC_WAVE]);
        let [mut name, prefix, namespace] =
            [given_name, prefix, given_namespace].map(|field| field.text().into_owned());
        let is_name_generated = name.is_empty() && !prefix.is_empty();
        if is_name_generated {
            // Other objects with a longer prefix may exist already, and must keep their names.
            let must_fit = !hook.is_null() || ["Job", "Namespace", "Service"].contains(&kind.as_str());
            let length = if must_fit { prefix.floor_char_boundary(MAX_PREFIX_LENGTH) } else { prefix.len() };
            name = generated_name(&prefix[..length], Digest::of([json]));
        }
        if name.is_empty()
            || !ObjectRef::is_segment(&name)
            || !(namespace.is_empty() || crate::cluster::is_dns_label(&namespace))
        {
            let name = if is_name_generated { json::string(&name) } else { given_name.0.to_owned() };
            return Err(format!(
                "its {kind} needs a valid name and namespace, as text, but has {name} and {}",
                given_namespace.0
            ));
        }
        if given_namespace.parse::<Option<String>>().is_none() {
            return Err(format!("the namespace of {kind} {name} must be quoted"));
        }
        let [target_kind, target_name] = spec.at(&["scaleTargetRef"]).fields(["kind", "name"]);
        Ok(Self {
            keep: is_keep(&policy.text()),
            wave: wave.text().trim().parse().unwrap_or(0),
            scales: target_name.parse().map(|name| (target_kind.parse().unwrap_or("Deployment".into()), name)),
            defines: if kind == "CustomResourceDefinition" { defined_by(spec) } else { Vec::new() },
            json: if is_name_generated { with_name(Raw(json), &name).into() } else { json.into() },
            tree_size: shape.tree_size,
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

fn with_name(object: Raw, name: &str) -> String {
    let metadata = object.at(&["metadata"]).with(&[("name", Raw(&json::string(&name)))]);
    object.with(&[("metadata", Raw(&metadata))])
}

fn defined_by(spec: Raw) -> Vec<Arc<ApiResource>> {
    let [group, names, scope, versions] = spec.fields(["group", "names", "scope", "versions"]);
    let [kind, plural] = names.fields(["kind", "plural"]).map(Raw::text);
    let mut defined = Vec::new();
    versions.each_item(|version| {
        let [name, served, subresources] = version.fields(["name", "served", "subresources"]);
        // The server refuses longer names, which would be copied for each version.
        let is_valid = group.0.len() + kind.len() + plural.len() <= MAX_TYPE_NAMES && ObjectRef::is_segment(&plural);
        if served.parse() == Some(true) && is_valid && defined.len() < MAX_VERSIONS {
            defined.push(Arc::new(ApiResource {
                api_version: format!("{}/{}", group.text(), name.text()),
                kind: kind.to_string(),
                plural: plural.to_string(),
                namespaced: scope.text() == "Namespaced",
                has_status: subresources.at(&["status"]).is_map(),
            }));
        }
    });
    defined
}
