//! The changes that `diff` prints and the changes between two snapshots of a release, in one form that can be compared.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::HOOK_EVENTS;
use crate::support::TestEnv;

/// What a reconcile does to a cluster.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    /// By a title such as `changed ConfigMap/x`.
    pub objects: BTreeMap<String, ChangedLines>,
    /// The hooks that run, by name.
    pub hooks: BTreeSet<String>,
}

/// How many more times each line of an object's YAML occurs afterwards. Counts don't depend on a diff algorithm.
pub type ChangedLines = BTreeMap<String, i32>;

impl Effects {
    /// Reads the output of `diff`.
    pub fn parse(stdout: &str, stderr: &str) -> Self {
        let mut effects = Self::default();
        for section in format!("\n{stdout}").split("\n--- ").skip(1) {
            let mut lines = section.lines();
            let old_path = lines.next().unwrap();
            let new_path = lines.next().unwrap().strip_prefix("+++ ").unwrap();
            let (verb, path) = match (old_path, new_path) {
                ("/dev/null", path) => ("created", path),
                (path, "/dev/null") => ("deleted", path),
                (path, _) => ("changed", path),
            };
            let [_side, kind, _namespace, name] = path.split('/').collect::<Vec<_>>()[..] else { panic!("{path}") };
            let removed = lines.clone().filter_map(|line| line.strip_prefix('-'));
            let added = lines.filter_map(|line| line.strip_prefix('+'));
            effects.objects.insert(format!("{verb} {kind}/{name}"), changed_lines(removed, added));
        }
        for note in stderr.lines().filter_map(|line| line.strip_suffix(" would run")) {
            let name = note.rsplit(' ').next().unwrap();
            assert!(note.ends_with(&format!("the {name} hook ConfigMap {name}")), "{note}");
            effects.hooks.insert(name.to_owned());
        }
        effects
    }

    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let mut effects = Self::default();
        for name in before.objects.keys().chain(after.objects.keys()) {
            let old = before.objects.get(name);
            let new = after.objects.get(name);
            let verb = match (old, new) {
                _ if old == new => continue,
                (None, _) => "created",
                (_, None) => "deleted",
                _ => "changed",
            };
            let old_yaml = old.map(|old| masked_yaml(old, new, "before")).unwrap_or_default();
            let new_yaml = new.map(|new| masked_yaml(new, old, "after")).unwrap_or_default();
            effects.objects.insert(format!("{verb} {name}"), changed_lines(old_yaml.lines(), new_yaml.lines()));
        }
        // A hook is deleted and created anew each time it runs.
        let has_run = |name: &&String| before.hook_uids.get(*name) != after.hook_uids.get(*name);
        effects.hooks = after.hook_uids.keys().filter(has_run).cloned().collect();
        effects
    }
}

fn changed_lines<'a>(removed: impl Iterator<Item = &'a str>, added: impl Iterator<Item = &'a str>) -> ChangedLines {
    let mut counts = ChangedLines::new();
    for (line, step) in removed.map(|line| (line, -1)).chain(added.map(|line| (line, 1))) {
        *counts.entry(line.to_owned()).or_default() += step;
    }
    counts.retain(|_, count| *count != 0);
    counts
}

/// An object's YAML, with a Secret's values masked as `kubectl diff` masks them.
fn masked_yaml(object: &Value, other_side: Option<&Value>, side: &str) -> String {
    let mut object = object.clone();
    if object["kind"] == "Secret" {
        for (key, value) in object["data"].as_object_mut().unwrap() {
            let differs = other_side.is_some_and(|other| other["data"][key] != *value);
            *value = if differs { json!(format!("*** ({side})")) } else { json!("***") };
        }
    }
    helm_chart::yaml::to_string(&object)
}

/// The release `x` at one moment.
pub struct Snapshot {
    /// By `Kind/name`, without the fields that Kubernetes maintains.
    objects: BTreeMap<String, Value>,
    hook_uids: BTreeMap<String, Value>,
    pub revision: u64,
}

impl Snapshot {
    pub fn take(env: &TestEnv) -> Self {
        let revision = env.helm("status x -o json").json()["version"].as_u64().unwrap();
        let mut snapshot = Self { objects: BTreeMap::new(), hook_uids: BTreeMap::new(), revision };
        let mut list = env.kubectl("get configmaps,secrets,deployments,roles -o json").json();
        for mut object in list["items"].as_array_mut().unwrap().drain(..) {
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            if HOOK_EVENTS.contains(&name.as_str()) {
                snapshot.hook_uids.insert(name, object["metadata"]["uid"].take());
            } else if name != "kube-root-ca.crt" && object["type"] != "helm.sh/release.v1" {
                remove_fields_of_kubernetes(&mut object);
                snapshot.objects.insert(format!("{}/{name}", object["kind"].as_str().unwrap()), object);
            }
        }
        snapshot
    }
}

fn remove_fields_of_kubernetes(object: &mut Value) {
    object.as_object_mut().unwrap().remove("status");
    let metadata = object["metadata"].as_object_mut().unwrap();
    for field in ["creationTimestamp", "generation", "resourceVersion", "uid"] {
        metadata.remove(field);
    }
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("deployment.kubernetes.io/revision");
    }
}
