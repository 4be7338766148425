//! An OLM bundle, in the `registry+v1` format, from the objects of `config/manifests`.

use std::collections::BTreeMap;

use helm_chart::yaml;
use serde_json::{Value, json};

/// What a bundle is published as.
pub struct Release<'a> {
    pub version: &'a str,
    /// Names with commas between them.
    pub channels: &'a str,
    pub default_channel: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--version {0:?} is not a semantic version, such as 1.2.3")]
    Version(String),
    #[error("{0:?} is not a channel name: use letters, digits, dots and dashes")]
    Channel(String),
    #[error("the input has no {0}; it should be what `kubectl kustomize config/manifests` prints")]
    Missing(&'static str),
    #[error("the ClusterServiceVersion's {0} is not a mapping")]
    Malformed(String),
}

/// The bundle's files, by their path in the project.
pub fn bundle(objects: Vec<Value>, release: &Release) -> Result<BTreeMap<String, String>, Error> {
    check(release)?;
    let mut objects = Objects(objects);
    let mut csv = objects.take_kind("ClusterServiceVersion").pop().ok_or(Error::Missing("ClusterServiceVersion"))?;
    let deployments = objects.take_kind("Deployment");
    let image =
        deployments.first().ok_or(Error::Missing("Deployment"))?["spec"]["template"]["spec"]["containers"][0]["image"]
            .clone();
    let package = name(&csv).split('.').next().unwrap_or_default().to_owned();
    let scorecard = objects.take(|object| text(object, "/apiVersion").starts_with("scorecard.")).pop();
    objects.take_kind("Namespace");

    let crds: Vec<_> =
        objects.0.iter().filter(|object| object["kind"] == "CustomResourceDefinition").cloned().collect();
    let owned: Vec<_> = crds.iter().flat_map(|crd| owned_versions(crd, &csv)).collect();
    let samples = objects.take(|object| crds.iter().any(|crd| is_instance(object, crd)));
    let accounts: Vec<_> = deployments.iter().map(service_account).collect();
    let install = json!({"strategy": "deployment", "spec": {
        "clusterPermissions": objects.take_permissions("ClusterRole", &accounts),
        "permissions": objects.take_permissions("Role", &accounts),
        "deployments": deployments.iter().map(deployment).collect::<Vec<_>>(),
    }});
    // OLM makes these accounts itself.
    objects.take(|object| object["kind"] == "ServiceAccount" && accounts.contains(&name(object)));

    for (path, value) in [
        ("metadata.name", json!(format!("{package}.v{}", release.version.replace('+', "-").to_lowercase()))),
        ("metadata.annotations.alm-examples", json!(format!("{:#}", json!(samples)))),
        ("metadata.annotations.containerImage", image),
        ("spec.version", json!(release.version)),
        ("spec.customresourcedefinitions.owned", json!(owned)),
        ("spec.install", install),
    ] {
        set(&mut csv, path, value)?;
    }

    let mut files = metadata(&package, release, scorecard);
    files.insert(format!("bundle/manifests/{}.clusterserviceversion.yaml", file_name(&package)), manifest(csv));
    for object in objects.0 {
        let name = file_name(&format!("{}_{}", name(&object), text(&object, "/kind").to_lowercase()));
        files.insert(format!("bundle/manifests/{name}.yaml"), manifest(object));
    }
    Ok(files)
}

fn check(release: &Release) -> Result<(), Error> {
    let version = super::text::pattern(r"^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$");
    if !version.is_match(release.version) {
        return Err(Error::Version(release.version.to_owned()));
    }
    let mut channels = release.channels.split(',').chain(release.default_channel);
    match channels.find(|channel| channel.is_empty() || file_name(channel) != *channel) {
        Some(channel) => Err(Error::Channel(channel.to_owned())),
        None => Ok(()),
    }
}

/// The objects that have not yet found a place in the ClusterServiceVersion.
struct Objects(Vec<Value>);

impl Objects {
    fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.0.extract_if(.., |object| wanted(object)).collect()
    }

    fn take_kind(&mut self, kind: &str) -> Vec<Value> {
        self.take(|object| object["kind"] == kind)
    }

    /// Turns the roles of one kind that are bound to `accounts`, and their bindings, into OLM's permissions.
    fn take_permissions(&mut self, kind: &str, accounts: &[&str]) -> Vec<Value> {
        let binds = |binding: &Value, account: &str| {
            let is_account = |subject: &Value| subject["kind"] == "ServiceAccount" && subject["name"] == account;
            binding["kind"] == format!("{kind}Binding") && items(&binding["subjects"]).any(is_account)
        };
        let refers = |binding: &Value, role: &Value| {
            role["kind"] == binding["roleRef"]["kind"] && role["metadata"]["name"] == binding["roleRef"]["name"]
        };
        let mut permissions = Vec::new();
        let mut absorbed = Vec::new();
        for account in accounts {
            let mut rules = Vec::new();
            // A binding to a role that the cluster provides has no rules to copy, and stays an object of its own.
            for binding in self.0.iter().filter(|binding| binds(binding, account)) {
                if let Some(role) = self.0.iter().find(|role| refers(binding, role)) {
                    rules.extend(items(&role["rules"]).cloned());
                    absorbed.extend([binding.clone(), role.clone()]);
                }
            }
            if !rules.is_empty() {
                permissions.push(json!({"serviceAccountName": account, "rules": rules}));
            }
        }
        self.take(|object| absorbed.contains(object));
        permissions
    }
}

/// OLM says through an annotation of the Pod which namespaces to watch.
fn deployment(deployment: &Value) -> Value {
    let from_olm = json!({"name": "WATCH_NAMESPACE", "valueFrom": {
        "fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"},
    }});
    let mut spec = deployment["spec"].clone();
    let containers = spec.pointer_mut("/template/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten().filter(|container| container["name"] == "manager") {
        let others = items(&container["env"]).filter(|variable| variable["name"] != "WATCH_NAMESPACE");
        container["env"] = others.chain([&from_olm]).cloned().collect();
    }
    let labels = deployment["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    json!({"name": name(deployment), "label": labels, "spec": spec})
}

/// What the base says about a version, such as a display name or descriptors, is kept.
fn owned_versions(crd: &Value, csv: &Value) -> Vec<Value> {
    let kind = text(crd, "/spec/names/kind");
    let describe = |version: &Value| {
        let mut written = items(&csv["spec"]["customresourcedefinitions"]["owned"]);
        let written = written.find(|owned| owned["name"] == name(crd) && owned["version"] == version["name"]);
        written.cloned().unwrap_or_else(|| {
            json!({
                "name": name(crd),
                "kind": kind,
                "version": version["name"],
                "displayName": kind,
                "description": text(version, "/schema/openAPIV3Schema/description"),
            })
        })
    };
    items(&crd["spec"]["versions"]).map(describe).collect()
}

/// annotations.yaml, and the Dockerfile, which must have the same as labels.
fn metadata(package: &str, release: &Release, scorecard: Option<Value>) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    let mut folders = vec!["manifests", "metadata"];
    let mut labels = vec![
        ("bundle.mediatype", "registry+v1"),
        ("bundle.manifests", "manifests/"),
        ("bundle.metadata", "metadata/"),
        ("bundle.package", package),
        ("bundle.channels", release.channels),
    ];
    labels.extend(release.default_channel.map(|channel| ("bundle.channel.default", channel)));
    if let Some(scorecard) = scorecard {
        labels.extend([("test.mediatype", "scorecard+v1"), ("test.config", "tests/scorecard/")]);
        folders.push("tests/scorecard");
        files.insert("bundle/tests/scorecard/config.yaml".to_owned(), manifest(scorecard));
    }
    let labels: BTreeMap<_, _> = labels
        .into_iter()
        .map(|(key, value)| (format!("operators.operatorframework.io.{key}.v1"), json!(value)))
        .collect();

    let mut dockerfile = vec!["FROM scratch".to_owned()];
    dockerfile.extend(labels.iter().map(|(key, value)| format!("LABEL {key}={value}")));
    dockerfile.extend(folders.iter().map(|folder| format!("COPY bundle/{folder} /{folder}/")));
    files.insert("bundle.Dockerfile".to_owned(), dockerfile.join("\n") + "\n");
    files.insert("bundle/metadata/annotations.yaml".to_owned(), yaml::to_string(&json!({"annotations": labels})));
    files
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

fn is_instance(object: &Value, crd: &Value) -> bool {
    let group = text(object, "/apiVersion").split('/').next();
    object["kind"] == crd["spec"]["names"]["kind"] && group == crd["spec"]["group"].as_str()
}

fn service_account(deployment: &Value) -> &str {
    deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default")
}

fn file_name(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-")
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
