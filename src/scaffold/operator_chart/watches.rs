//! Puts watches.yaml into a ConfigMap if the operator fetches every chart, so that it needs no image of its own.

use std::path::Path;

use helm_chart::yaml;
use serde_json::{Value, json};

use crate::json::{self, Object, items, text};
use crate::repository::Address;
use crate::scaffold::changes::Changes;
use crate::scaffold::manifests::{Manager, UniqueNames, name, safe_name};
use crate::scaffold::watches_file::FILE;
use crate::scaffold::{Error, dockerfile};
use crate::watches::IMAGE_HOME;

/// The operator finds watches.yaml, and the paths in it, from its working directory.
const MOUNT: &str = "/etc/helm-operator";
const VOLUME: &str = "helm-operator-watches";

pub fn add_config_map(
    changes: &Changes,
    objects: &mut Vec<Value>,
    manager: Manager,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let container = manager.container(objects);
    if has_own_watches(container) {
        return Ok(());
    }
    let written = read(changes, FILE)?;
    let watches = yaml::parse(&written).map_err(|error| Error::malformed(FILE, error))?;
    if items(&watches).is_empty() {
        return Err(Error::malformed(FILE, "it lists no watches; add one with `helm-operator create api`"));
    }
    if !items(&watches).iter().all(|watch| is_fetched(watch, container)) {
        return Ok(());
    }

    let mut files = vec![(FILE.to_owned(), written)];
    for watch in items(&watches) {
        if Address::parse(text(&watch["chart"]["repository"])).is_ok_and(|address| address.has_login()) {
            let kind = text(&watch["kind"]);
            notes.push(format!("Whoever gets the chart can read the login in {kind}'s repository. Use pullSecret."));
        }
        let Some(schema) = watch["api"]["schema"].as_str().filter(|path| !is_mounted(path, container)) else {
            continue;
        };
        let outside = || Error::malformed(FILE, format!("the chart cannot carry {schema}; move it into the project"));
        let path = dockerfile::in_context(schema.as_ref()).ok_or_else(outside)?;
        if !files.iter().any(|(known, _)| *known == path) {
            files.push((path.clone(), read(changes, &path)?));
        }
    }
    let config_map = mount(&mut objects[manager.deployment], manager.container, files);
    objects.push(config_map);
    Ok(())
}

/// Whether the author has pointed the manager at another file, or has mounted one.
fn has_own_watches(container: &Value) -> bool {
    let words: Vec<_> = items(&container["command"]).iter().chain(items(&container["args"])).map(text).collect();
    let mut words = words.iter().flat_map(|word| word.split('=')).skip_while(|word| *word != "--watches-file");
    let named = words.nth(1).is_some_and(|path| path.trim_start_matches("./") != FILE);
    let folder = container["workingDir"].as_str().unwrap_or(IMAGE_HOME);
    named || is_mounted(&format!("{folder}/{FILE}"), container)
}

/// A chart in a folder is in the image, unless a volume holds it, as with git-sync.
fn is_fetched(watch: &Value, container: &Value) -> bool {
    match watch["chart"]["repository"].as_str().map(Address::parse) {
        Some(Ok(Address::Folder(path))) => is_mounted(&path.to_string_lossy(), container),
        Some(_) => true,
        None => false,
    }
}

fn is_mounted(path: &str, container: &Value) -> bool {
    let mut mounts = items(&container["volumeMounts"]).iter().filter_map(|mount| mount["mountPath"].as_str());
    mounts.any(|mount| Path::new(path).starts_with(mount))
}

fn read(changes: &Changes, path: &str) -> Result<String, Error> {
    let bytes = changes.on_disk(path)?.ok_or_else(|| Error::malformed(path, "the file is missing"))?;
    yaml::decode(&bytes).map_err(|error| Error::malformed(path, error))
}

/// Mounts `files` at their paths below the manager's working directory, and returns their ConfigMap.
fn mount(deployment: &mut Value, container: usize, files: Vec<(String, String)>) -> Value {
    let mut metadata = json!({"name": format!("{}-watches", name(deployment))});
    for key in ["namespace", "labels"] {
        if let Some(value) = deployment["metadata"].get(key) {
            metadata[key] = value.clone();
        }
    }
    let mut data = Object::new();
    let mut paths = Vec::new();
    let mut keys = UniqueNames::default();
    for (path, content) in files {
        // A key cannot hold a slash.
        let key = keys.claim(&safe_name(&path));
        paths.push(json!({"key": key, "path": path}));
        data.insert(key, content.into());
    }

    let pod = &mut deployment["spec"]["template"]["spec"];
    push(pod, "volumes", json!({"name": VOLUME, "configMap": {"name": metadata["name"], "items": paths}}));
    let manager = &mut pod["containers"][container];
    push(manager, "volumeMounts", json!({"name": VOLUME, "mountPath": MOUNT, "readOnly": true}));
    manager["workingDir"] = MOUNT.into();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn push(parent: &mut Value, key: &str, item: Value) {
    let list = [items(&parent[key]), &[item]].concat();
    json::map_at(parent, &[]).insert(key.into(), list.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_is_fetched_unless_the_image_must_hold_it() {
        let container = json!({"volumeMounts": [{"mountPath": "/git"}]});
        for (chart, expected) in [
            (json!("helm-charts/shop"), false),
            (json!({"repository": "helm-charts"}), false),
            (json!({"repository": "file:///github/charts"}), false),
            (json!({"repository": "/git/current/charts"}), true),
            (json!({"repository": "oci://example.com/charts"}), true),
            (json!({"repository": "https://example.com"}), true),
        ] {
            assert_eq!(is_fetched(&json!({"chart": chart}), &container), expected, "{chart}");
        }
    }

    #[test]
    fn watches_that_the_author_supplies_are_left_alone() {
        for (container, expected) in [
            ("args: [--leader-elect]", false),
            ("args: [--watches-file=./watches.yaml]", false),
            ("args: [--watches-file=/config/watches.yaml]", true),
            ("command: [helm-operator, run, --watches-file, other.yaml]", true),
            ("volumeMounts: [{mountPath: /opt/helm/watches.yaml}]", true),
            ("{workingDir: /config, volumeMounts: [{mountPath: /config}]}", true),
            ("volumeMounts: [{mountPath: /tmp}]", false),
        ] {
            assert_eq!(has_own_watches(&yaml::parse(container).unwrap()), expected, "{container}");
        }
    }
}
