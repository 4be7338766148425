//! `spec.relatedImages`, from which a mirror learns what a cluster without internet access will need.

use serde_json::{Value, json};

use crate::json::{items, text};
use crate::scaffold::manifests::{UniqueNames, pod};

const PREFIX: &str = "RELATED_IMAGE_";

/// Each image once: those that the base lists, and those of the containers and their `RELATED_IMAGE_` variables.
pub fn related(base: &Value, deployments: &[Value], notes: &mut Vec<String>) -> Vec<Value> {
    let named = |entry: &'_ Value| (text(&entry["name"]).to_owned(), text(&entry["image"]).to_owned());
    let mut found: Vec<_> = items(&base["spec"]["relatedImages"]).iter().map(named).collect();
    for pod in deployments.iter().map(pod) {
        for container in items(&pod["containers"]).iter().chain(items(&pod["initContainers"])) {
            found.push(named(container));
            for variable in items(&container["env"]) {
                let Some(name) = text(&variable["name"]).strip_prefix(PREFIX) else { continue };
                let image = text(&variable["value"]);
                if !variable["valueFrom"].is_null() || image.contains("$(") {
                    notes.push(format!("relatedImages lacks {PREFIX}{name}, whose value only the Pod will know."));
                } else {
                    found.push((name.to_lowercase().replace('_', "-"), image.to_owned()));
                }
            }
        }
        let volumes = items(&pod["volumes"]).iter();
        found.extend(volumes.map(|it| (text(&it["name"]).to_owned(), text(&it["image"]["reference"]).to_owned())));
    }

    let mut names = UniqueNames::default();
    let mut related: Vec<Value> = Vec::new();
    for (name, image) in found {
        if !image.is_empty() && !related.iter().any(|entry| entry["image"] == image) {
            let name = if name.is_empty() { name } else { names.claim(&name) };
            related.push(json!({"name": name, "image": image}));
        }
    }
    related
}
