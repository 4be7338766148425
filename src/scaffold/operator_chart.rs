//! The operator itself as a Helm chart, from the objects of `config/default`.
//!
//! Each object becomes a template that prints it unchanged, apart from its namespace and the fields that values set.

mod deployment;
mod namespace;
mod template;
mod values;
mod watches;

use std::collections::BTreeMap;
use std::path::Path;

use helm_chart::{Capabilities, Offline, Release, Request, Values, yaml};
use serde_json::{Value, json};

use super::changes::Changes;
use super::manifests::{self, Manager, UniqueNames, describe, group, is_crd, is_instance, kind, name};
use super::{Report, names, project, vendor};
use crate::json::{self, text};
use template::Slots;
use values::ChartValues;

pub const FOLDER: &str = "dist/chart";
/// What the author adds to the chart: fields of Chart.yaml, a README, further templates.
const OWN_FILES: &str = "config/chart";
const CHART_FILE: &str = "Chart.yaml";
/// A folder may be replaced only if its Chart.yaml starts with this.
const SIGNATURE: &str = "# Written by `helm-operator chart`";

pub struct Options<'a> {
    pub version: &'a str,
    /// In place of the manager's image in the manifests.
    pub image: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the input has no Deployment; it should be what `kubectl kustomize config/default` prints")]
    NoManager,
    #[error("document {0} of the input is no Kubernetes object: it needs an apiVersion, a kind and a name")]
    NotAnObject(usize),
    #[error("Helm cannot install {0} in one release with its CRD; take it out of config/default")]
    HoldsResource(String),
    #[error("{FOLDER} holds files that this command did not write, so it was left alone; move it away first")]
    ForeignFolder,
    #[error("{OWN_FILES}/{0} would replace a generated file; make that change in config/default instead")]
    Generated(String),
    #[error("the chart needs a name; give projectName in PROJECT, or name in {OWN_FILES}/{CHART_FILE}")]
    NoName,
    #[error("the chart would not install, so nothing was written: {}", .0.report())]
    Broken(helm_chart::Error),
    #[error(transparent)]
    Project(#[from] super::Error),
}

/// Writes the chart into the project at `root`. Needs a render's stack.
pub fn write(root: &Path, mut objects: Vec<Value>, options: &Options) -> Result<Report, Error> {
    let mut changes = Changes::new(root);
    let mut notes = Vec::new();
    let metadata = metadata(&changes, options.version)?;
    let manager = check_input(&objects)?;
    manager.set_image(&mut objects, options.image, &mut notes)?;
    watches::add_config_map(&changes, &mut objects, manager, &mut notes)?;

    let mut files = generate(objects, manager, text(&metadata["name"]), &mut notes)?;
    let header = format!("{SIGNATURE}, which replaces this folder. Make changes in config/.\n");
    files.insert(CHART_FILE.into(), header + &yaml::to_string(&metadata));
    let mut files: vendor::Files = files.into_iter().map(|(path, text)| (path, text.into_bytes())).collect();
    add_own_files(&changes, &mut files)?;
    check_rendering(&files)?;

    if !is_generated(root) && !changes.list(FOLDER)?.is_empty() {
        return Err(Error::ForeignFolder);
    }
    changes.clear(FOLDER)?;
    for (path, content) in files {
        changes.set(&format!("{FOLDER}/{path}"), Some(content))?;
    }
    Ok(Report { written: changes.write()?, notes, sample: None })
}

/// Whether this command wrote what is in [`FOLDER`].
pub fn is_generated(root: &Path) -> bool {
    std::fs::read(root.join(FOLDER).join(CHART_FILE)).is_ok_and(|bytes| bytes.starts_with(SIGNATURE.as_bytes()))
}

/// The fields of Chart.yaml.
fn metadata(changes: &Changes, version: &str) -> Result<Value, Error> {
    names::check_version("--version", version)?;
    let path = format!("{OWN_FILES}/{CHART_FILE}");
    let mut fields = match &changes.documents(&path)?[..] {
        [] => json::Object::new(),
        [Value::Object(fields)] => fields.clone(),
        _ => return Err(super::Error::malformed(&path, "it must be one mapping, as in any chart").into()),
    };
    if !fields.contains_key("name") {
        let project = changes.documents(project::FILE)?;
        let name = project.first().and_then(|project| project.get("projectName")).ok_or(Error::NoName)?;
        fields.insert("name".into(), name.clone());
    }
    if !crate::cluster::is_dns_label(text(&fields["name"])) {
        let advice = "use at most 63 lowercase letters, digits and inner dashes";
        return Err(super::Error::Invalid { what: "chart name", value: text(&fields["name"]).into(), advice }.into());
    }
    fields.entry("description").or_insert(json!("Installs and upgrades Helm releases from custom resources."));
    for (key, value) in [("apiVersion", "v2"), ("type", "application"), ("version", version), ("appVersion", version)] {
        fields.insert(key.into(), value.into());
    }
    Ok(fields.into())
}

fn check_input(objects: &[Value]) -> Result<Manager, Error> {
    for (index, object) in objects.iter().enumerate() {
        if [text(&object["apiVersion"]), kind(object), name(object)].contains(&"") {
            return Err(Error::NotAnObject(index + 1));
        }
        if objects.iter().any(|crd| is_crd(crd) && is_instance(object, crd)) {
            return Err(Error::HoldsResource(describe(object)));
        }
    }
    Manager::find(objects).ok_or(Error::NoManager)
}

/// The templates, the values and their schema, by their path in the chart.
fn generate(
    mut objects: Vec<Value>,
    manager: Manager,
    chart: &str,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<String, String>, Error> {
    let mut slots = Slots::unlike(&objects);
    let mut values = ChartValues::default();
    let mut file_names = UniqueNames::default();
    let paths: Vec<_> = objects.iter().map(|object| file_names.file_for(object)).collect();

    let own_namespace = manifests::namespace(&objects[manager.deployment]).to_owned();
    let release_namespace = namespace::Replacement::new(&own_namespace, &mut slots);
    let config_files = deployment::config_maps(&objects, manager).map(|index| paths[index].as_str()).collect();
    let wiring = deployment::Wiring { chart, own_namespace: &own_namespace, config_files };
    let mut env = wiring.connect(&mut objects[manager.deployment], manager.container, &mut values, &mut slots)?;
    release_namespace.apply(&mut env);

    let mut files = BTreeMap::new();
    for (mut object, path) in objects.into_iter().zip(&paths) {
        notes.extend(warning(&object, &own_namespace));
        // Helm keeps its records in the release's namespace, so that has to exist before the chart is installed.
        if kind(&object) == "Namespace" && name(&object) == own_namespace {
            continue;
        }
        hand_over_to_helm(&mut object);
        release_namespace.apply(&mut object);
        let mut template = slots.print(&object);
        if let Some([parent, key]) = switch(&object) {
            values.set(parent, json!({key: true}));
            template = format!("{{{{- if .Values.{parent}.{key} }}}}\n{template}{{{{- end }}}}\n");
        }
        files.insert(format!("templates/{path}"), template);
    }

    let helpers = include_str!("templates/chart/_helpers.tpl").replace("CHART", chart);
    files.insert("templates/_helpers.tpl".into(), helpers.replace("VARIABLES\n", &slots.print(&env)));
    files.insert("templates/NOTES.txt".into(), include_str!("templates/chart/NOTES.txt").into());
    files.insert("values.yaml".into(), values.defaults());
    files.insert("values.schema.json".into(), values.schema());
    Ok(files)
}

/// The value that can leave the object out.
fn switch(object: &Value) -> Option<[&'static str; 2]> {
    match group(object) {
        "apiextensions.k8s.io" => Some(["crds", "install"]),
        "monitoring.coreos.com" => Some(["prometheus", "enabled"]),
        _ => None,
    }
}

fn hand_over_to_helm(object: &mut Value) {
    // Deleting either would delete custom resources, and so uninstall their releases.
    if is_crd(object) || kind(object) == "Namespace" {
        json::map_at(object, &["metadata", "annotations"]).insert("helm.sh/resource-policy".into(), "keep".into());
    }
    relabel(object);
}

/// Helm overwrites this label on each object. Selectors and Pod templates must go on agreeing with it.
fn relabel(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(relabel),
        Value::Object(fields) => {
            if let Some(tool) = fields.get_mut("app.kubernetes.io/managed-by").filter(|tool| *tool == "kustomize") {
                *tool = "Helm".into();
            }
            fields.iter_mut().filter(|(key, _)| *key != "openAPIV3Schema").for_each(|(_, value)| relabel(value));
        }
        _ => {}
    }
}

fn warning(object: &Value, own_namespace: &str) -> Option<String> {
    if kind(object) == "Secret" && (object.get("data").is_some() || object.get("stringData").is_some()) {
        return Some(format!("Whoever gets the chart can read {}.", describe(object)));
    }
    if kind(object) != "Namespace" || name(object) != own_namespace {
        return None;
    }
    let keys = |map: &str| object["metadata"][map].as_object().into_iter().flat_map(|map| map.keys().cloned());
    let is_scaffolded = |key: &String| key == "control-plane" || key.starts_with("app.kubernetes.io/");
    let lost: Vec<_> = keys("labels").chain(keys("annotations")).filter(|key| !is_scaffolded(key)).collect();
    if lost.is_empty() {
        return None;
    }
    Some(format!("A chart cannot hold its own namespace, so its users must put {} on theirs.", lost.join(" and ")))
}

fn add_own_files(changes: &Changes, files: &mut vendor::Files) -> Result<(), Error> {
    for path in changes.list(OWN_FILES)? {
        let name = &path[OWN_FILES.len() + 1..];
        if name == CHART_FILE {
            continue;
        }
        let replaced = files.insert(name.to_owned(), changes.on_disk(&path)?.unwrap_or_default());
        if replaced.is_some() && name != "templates/NOTES.txt" {
            return Err(Error::Generated(name.to_owned()));
        }
    }
    Ok(())
}

/// This finds a fault in the author's files, and a default that the schema refuses, before a user does.
fn check_rendering(files: &vendor::Files) -> Result<(), Error> {
    let chart = vendor::load_files(files)?;
    let release = Release { name: "operator".into(), namespace: "default".into(), revision: 1, is_install: true };
    let capabilities = Capabilities::default();
    let request = Request { release: &release, values: &Values::new(), capabilities: &capabilities, host: &Offline };
    chart.render(&request).map(drop).map_err(Error::Broken)
}
