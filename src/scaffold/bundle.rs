//! An OLM bundle, in the `registry+v1` format, from the objects of `config/manifests`.

mod images;
mod kinds;
mod metadata;
mod permissions;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use helm_chart::yaml;
use serde_json::{Value, json};

use super::changes::Changes;
use super::manifests::{self, Manager, UniqueNames, describe, group, is_crd, is_instance, kind, name, safe_name};
use super::{Report, names};
use crate::json::{items, text};
use metadata::Earlier;

pub const MANIFESTS: &str = "bundle/manifests";
/// OLM puts the name of a ClusterServiceVersion into labels.
const MAX_NAME: usize = 63;

/// What a bundle is published as.
pub struct Release<'a> {
    pub version: &'a str,
    /// In place of the manager's image in the manifests.
    pub image: Option<&'a str>,
    /// The version that OLM upgrades from, or the name of its ClusterServiceVersion.
    pub replaces: Option<&'a str>,
    /// Names with commas between them.
    pub channels: &'a str,
    pub default_channel: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--replaces {replaces} must be an earlier version than --version {version}")]
    NotEarlier { replaces: String, version: String },
    #[error("{0:?} is not a channel name: use letters, digits, dots and dashes")]
    Channel(String),
    #[error("the input has no {0}; it should be what `kubectl kustomize config/manifests` prints")]
    Missing(&'static str),
    #[error("the ClusterServiceVersion's {0} is not a mapping")]
    Malformed(String),
    #[error(transparent)]
    Project(#[from] super::Error),
}

/// Writes `bundle/` and `bundle.Dockerfile` in the project at `root`.
pub fn write(root: &Path, objects: Vec<Value>, release: &Release) -> Result<Report, Error> {
    let mut notes = Vec::new();
    let mut changes = Changes::new(root);
    let files = bundle(objects, release, &Earlier::read(&changes)?, &mut notes)?;
    // OLM installs whatever is in this folder, so the files of an earlier run are removed.
    changes.clear(MANIFESTS)?;
    for (path, content) in files {
        changes.edit(&path, content)?;
    }
    Ok(Report { written: changes.write()?, notes, sample: None })
}

/// The bundle's files, by their path in the project.
fn bundle(
    mut objects: Vec<Value>,
    release: &Release,
    earlier: &Earlier,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<String, String>, Error> {
    check(release)?;
    let csv = take(&mut objects, |object| kind(object) == "ClusterServiceVersion").pop();
    let mut csv = csv.ok_or(Error::Missing("ClusterServiceVersion"))?;
    let package = name(&csv).split('.').next().unwrap_or_default().to_owned();
    let manager = Manager::find(&objects).ok_or(Error::Missing("Deployment"))?;
    manager.set_image(&mut objects, release.image, notes)?;
    let image = manager.container(&objects)["image"].clone();
    let own_namespace = manifests::namespace(&objects[manager.deployment]).to_owned();

    let deployments = take(&mut objects, |object| kind(object) == "Deployment");
    let scorecard = take(&mut objects, |object| group(object).starts_with("scorecard.")).pop();
    take(&mut objects, |object| kind(object) == "Namespace");
    let crds: Vec<_> = objects.iter().filter(|object| is_crd(object)).cloned().collect();
    let owned: Vec<_> = crds.iter().flat_map(|crd| owned_versions(crd, &csv)).collect();
    let samples = take(&mut objects, |object| crds.iter().any(|crd| is_instance(object, crd)));
    kinds::keep_supported(&mut objects, notes);
    notes.extend(objects.iter().chain(&deployments).filter_map(|object| moved(object, &own_namespace)));
    let permissions = permissions::take(&mut objects, &deployments, &own_namespace, notes);

    let install = json!({"strategy": "deployment", "spec": {
        "clusterPermissions": permissions.cluster,
        "permissions": permissions.namespaced,
        "deployments": deployments.iter().map(deployment).collect::<Vec<_>>(),
    }});
    let related_images = images::related(&csv, &deployments, notes);
    for (path, value) in [
        ("metadata.name", json!(csv_name(&package, release.version))),
        ("metadata.annotations.alm-examples", json!(format!("{:#}", json!(samples)))),
        ("metadata.annotations.containerImage", image),
        ("spec.version", json!(release.version)),
        ("spec.customresourcedefinitions.owned", json!(owned)),
        ("spec.install", install),
        ("spec.relatedImages", json!(related_images)),
    ] {
        set(&mut csv, path, value)?;
    }
    if let Some(replaces) = release.replaces {
        set(&mut csv, "spec.replaces", json!(replaced_name(&package, replaces, release.version)?))?;
    }
    if name(&csv).len() > MAX_NAME {
        notes.push(format!(
            "OLM refuses {}, whose name has over {MAX_NAME} characters. Shorten it in config/manifests/bases.",
            describe(&csv)
        ));
    }
    notes.extend(earlier.lost_channels(release));

    let annotations = metadata::annotations(&package, release, scorecard.is_some(), earlier);
    let mut files = BTreeMap::from([
        (metadata::DOCKERFILE.to_owned(), metadata::dockerfile(&annotations, scorecard.is_some(), earlier)),
        (metadata::ANNOTATIONS.to_owned(), yaml::to_string(&json!({"annotations": annotations}))),
    ]);
    files.extend(scorecard.map(|config| ("bundle/tests/scorecard/config.yaml".to_owned(), manifest(config))));
    files.insert(format!("{MANIFESTS}/{}.clusterserviceversion.yaml", safe_name(&package)), manifest(csv));
    let mut file_names = UniqueNames::default();
    for object in objects {
        files.insert(format!("{MANIFESTS}/{}", file_names.file_for(&object)), manifest(object));
    }
    Ok(files)
}

fn check(release: &Release) -> Result<(), Error> {
    names::check_version("--version", release.version)?;
    let mut channels = release.channels.split(',').chain(release.default_channel);
    match channels.find(|channel| channel.is_empty() || safe_name(channel) != *channel) {
        Some(channel) => Err(Error::Channel(channel.to_owned())),
        None => Ok(()),
    }
}

fn csv_name(package: &str, version: &str) -> String {
    format!("{package}.v{}", version.replace('+', "-").to_lowercase())
}

fn replaced_name(package: &str, given: &str, version: &str) -> Result<String, Error> {
    let replaces = given.strip_prefix(&format!("{package}.")).unwrap_or(given);
    let replaces = replaces.strip_prefix('v').unwrap_or(replaces);
    // Two builds of one version compare as equal, and one may replace the other.
    let is_later = names::check_version("--replaces", replaces)? > names::check_version("--version", version)?;
    if is_later || csv_name(package, replaces) == csv_name(package, version) {
        return Err(Error::NotEarlier { replaces: given.to_owned(), version: version.to_owned() });
    }
    Ok(csv_name(package, replaces))
}

fn take(objects: &mut Vec<Value>, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    objects.extract_if(.., |object| is_wanted(object)).collect()
}

/// A warning for an object that is meant for another namespace than the operator's.
fn moved(object: &Value, own_namespace: &str) -> Option<String> {
    let namespace = manifests::namespace(object);
    if namespace.is_empty() || namespace == own_namespace {
        return None;
    }
    Some(format!("OLM creates {} in the operator's namespace, and not in {namespace}.", describe(object)))
}

/// OLM says through an annotation of the Pod which namespaces to watch.
fn deployment(deployment: &Value) -> Value {
    let from_olm = json!({"name": "WATCH_NAMESPACE", "valueFrom": {
        "fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"},
    }});
    let mut spec = deployment["spec"].clone();
    let containers = spec.pointer_mut("/template/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten().filter(|container| container["name"] == "manager") {
        let others = items(&container["env"]).iter().filter(|variable| variable["name"] != "WATCH_NAMESPACE");
        container["env"] = others.chain([&from_olm]).cloned().collect();
    }
    let labels = deployment["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    json!({"name": name(deployment), "label": labels, "spec": spec})
}

/// What the base says about a version, such as a display name or descriptors, is kept.
fn owned_versions(crd: &Value, csv: &Value) -> Vec<Value> {
    let kind = text(&crd["spec"]["names"]["kind"]);
    let describe = |version: &Value| {
        let mut written = items(&csv["spec"]["customresourcedefinitions"]["owned"]).iter();
        let written = written.find(|owned| owned["name"] == name(crd) && owned["version"] == version["name"]);
        written.cloned().unwrap_or_else(|| {
            json!({
                "name": name(crd),
                "kind": kind,
                "version": version["name"],
                "displayName": kind,
                "description": text(&version["schema"]["openAPIV3Schema"]["description"]),
            })
        })
    };
    items(&crd["spec"]["versions"]).iter().map(describe).collect()
}

/// OLM chooses the namespace.
fn manifest(mut object: Value) -> String {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("namespace");
    }
    yaml::to_string(&object)
}

fn set(csv: &mut Value, path: &str, value: Value) -> Result<(), Error> {
    let mut node = csv;
    for key in path.split('.') {
        if !node.is_object() && !node.is_null() {
            return Err(Error::Malformed(format!("parent of {path}")));
        }
        node = &mut node[key];
    }
    *node = value;
    Ok(())
}
