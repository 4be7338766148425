//! One entry of `patches`: which objects it is for, and what it does to them.

use std::collections::BTreeMap;

use json_patch::{AddOperation, PatchOperation};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::strategic;
use crate::cluster::ApiResource;
use crate::json;
use crate::pattern::Pattern;

/// The fields that say which object this is, and whether it is a hook.
const IDENTITY: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/generateName",
    "/metadata/namespace",
    "/metadata/annotations/helm.sh~1hook",
];
const STRING_MAPS: [&str; 2] = ["labels", "annotations"];

pub struct Patch {
    pub target: Target,
    change: Change,
}

enum Change {
    StrategicMerge(Value),
    Json(Vec<PatchOperation>),
}

/// What is left out matches every object.
#[derive(Default)]
pub struct Target {
    pub group: Option<Pattern>,
    pub version: Option<Pattern>,
    pub kind: Option<Pattern>,
    pub name: Option<Pattern>,
    pub namespace: Option<Pattern>,
    pub labels: Option<Selector>,
    pub annotations: Option<Selector>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it must be a map, for a strategic merge patch, or a list of JSON Patch operations")]
    Shape,
    #[error("it is not a list of JSON Patch operations: {0}")]
    Operations(#[from] serde_json::Error),
    #[error("it needs a target, or else a kind and a metadata.name")]
    NoTarget,
    #[error(transparent)]
    StrategicMerge(#[from] strategic::Error),
    #[error("operation {index} fails at {path}: {why}")]
    Operation { index: usize, path: String, why: String },
    #[error("a patch cannot change an object's identity, and this one changes {0}")]
    Identity(&'static str),
}

impl Patch {
    /// Without a `target`, a strategic merge patch is for the object that it names.
    pub fn new(target: Option<Target>, mut patch: Value) -> Result<Self, Error> {
        let target = target.or_else(|| Target::named_by(&patch)).ok_or(Error::NoTarget);
        let change = match &mut patch {
            Value::Array(_) => Change::Json(Vec::deserialize(&patch)?),
            Value::Object(fields) => {
                // kustomize demands these fields in every patch and then ignores them, so they often hold placeholders.
                fields.retain(|name, _| name != "apiVersion" && name != "kind");
                if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
                    metadata.retain(|name, _| name != "name" && name != "namespace");
                    quote_scalars(metadata);
                }
                strategic::check_directives(&patch)?;
                Change::StrategicMerge(patch)
            }
            _ => return Err(Error::Shape),
        };
        Ok(Self { target: target?, change })
    }

    /// `None` if the patch deletes the object.
    pub fn apply(&self, object: Value) -> Result<Option<Value>, Error> {
        let identity = IDENTITY.map(|pointer| object.pointer(pointer).cloned());
        let patched = match &self.change {
            Change::StrategicMerge(patch) => strategic::apply(object, patch)?,
            Change::Json(operations) => Some(apply_operations(object, operations)?),
        };
        let Some(patched) = patched else { return Ok(None) };
        match IDENTITY.into_iter().zip(identity).find(|(pointer, was)| patched.pointer(pointer) != was.as_ref()) {
            Some((pointer, _)) => Err(Error::Identity(pointer)),
            None => Ok(Some(patched)),
        }
    }
}

/// As in kustomize, `replicas: 3` among labels or annotations means the text.
fn quote_scalars(metadata: &mut json::Object) {
    for section in STRING_MAPS {
        let Some(Value::Object(entries)) = metadata.get_mut(section) else { continue };
        for value in entries.values_mut().filter(|value| value.is_number() || value.is_boolean()) {
            *value = value.to_string().into();
        }
    }
}

fn apply_operations(mut object: Value, operations: &[PatchOperation]) -> Result<Value, Error> {
    for (index, operation) in operations.iter().enumerate() {
        let path = operation.path().as_str();
        // An author cannot know whether the chart gives the object labels and annotations, so one can always be added.
        for section in STRING_MAPS {
            if matches!(operation, PatchOperation::Add(_)) && path.starts_with(&format!("/metadata/{section}/")) {
                json::map_at(&mut object, &["metadata", section]);
            }
        }
        // kustomize lets `replace` add a key to a map.
        let is_in_map =
            path.rsplit_once('/').and_then(|(parent, _)| object.pointer(parent)).is_some_and(Value::is_object);
        let operation = match operation.clone() {
            PatchOperation::Replace(it) if is_in_map => {
                PatchOperation::Add(AddOperation { path: it.path, value: it.value })
            }
            operation => operation,
        };
        json_patch::patch_unsafe(&mut object, &[operation]).map_err(|error| Error::Operation {
            index,
            path: path.to_owned(),
            why: error.kind.to_string(),
        })?;
    }
    Ok(object)
}

impl Target {
    fn named_by(patch: &Value) -> Option<Self> {
        let exactly = |text: &str| Pattern::Wildcards(text.to_owned());
        Some(Self {
            group: patch["apiVersion"].as_str().map(ApiResource::group_of).map(exactly),
            kind: Some(exactly(patch["kind"].as_str()?)),
            name: Some(exactly(patch["metadata"]["name"].as_str()?)),
            namespace: patch["metadata"]["namespace"].as_str().map(exactly),
            ..Self::default()
        })
    }

    /// An object that names no namespace counts as being in the release's.
    pub fn matches(&self, object: &Value, release_namespace: &str) -> bool {
        let metadata = &object["metadata"];
        let api_version = json::text(&object["apiVersion"]);
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        let name = metadata["name"].as_str().unwrap_or(json::text(&metadata["generateName"]));
        let namespace = metadata["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(release_namespace);
        let patterns = [
            (&self.group, group),
            (&self.version, version),
            (&self.kind, json::text(&object["kind"])),
            (&self.name, name),
            (&self.namespace, namespace),
        ];
        let selects = |selector: &Option<Selector>, section: &str| {
            selector.as_ref().is_none_or(|selector| selector.matches(&strings(&metadata[section])))
        };
        patterns.iter().all(|(pattern, text)| pattern.as_ref().is_none_or(|pattern| pattern.matches(text)))
            && selects(&self.labels, "labels")
            && selects(&self.annotations, "annotations")
    }
}

fn strings(map: &Value) -> BTreeMap<String, String> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), json::text(value).to_owned())).collect()
}
