//! The objects that kustomize prints for a project, from which its bundle and its Helm chart are made.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Error, names};
use crate::json::{items, text};

/// Where the operator's own container is among the objects.
#[derive(Clone, Copy)]
pub struct Manager {
    pub deployment: usize,
    pub container: usize,
}

impl Manager {
    /// It is the container `manager`, or else the first one. Sidecars and other Deployments may come before it.
    pub fn find(objects: &[Value]) -> Option<Self> {
        let mut candidates = Vec::new();
        for (deployment, object) in objects.iter().enumerate().filter(|(_, object)| object["kind"] == "Deployment") {
            let is_labelled = object["metadata"]["labels"]["control-plane"] == "controller-manager";
            for (container, fields) in items(&pod(object)["containers"]).iter().enumerate() {
                candidates.push(((fields["name"] != "manager", !is_labelled), Self { deployment, container }));
            }
        }
        candidates.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, manager)| manager)
    }

    /// Gives the container `image`, or else warns if it still has the placeholder of a scaffolded project.
    pub fn set_image(self, objects: &mut [Value], image: Option<&str>, notes: &mut Vec<String>) -> Result<(), Error> {
        let path = format!("/spec/template/spec/containers/{}", self.container);
        let container = objects[self.deployment].pointer_mut(&path).and_then(Value::as_object_mut);
        if let Some((image, container)) = image.zip(container) {
            names::check_image("--image", image)?;
            container.insert("image".into(), image.into());
        } else if self.container(objects)["image"] == "controller:latest" {
            notes.push("The manager's image is the placeholder controller:latest. Name yours with --image.".into());
        }
        Ok(())
    }

    pub fn container(self, objects: &[Value]) -> &Value {
        &pod(&objects[self.deployment])["containers"][self.container]
    }
}

/// The spec of a Deployment's Pods.
pub fn pod(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn kind(object: &Value) -> &str {
    text(&object["kind"])
}

/// The core group is empty.
pub fn group(object: &Value) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

/// The object as a message names it.
pub fn describe(object: &Value) -> String {
    format!("the {} {}", kind(object), name(object))
}

pub fn is_crd(object: &Value) -> bool {
    kind(object) == "CustomResourceDefinition"
}

pub fn is_instance(object: &Value, crd: &Value) -> bool {
    object["kind"] == crd["spec"]["names"]["kind"] && crd["spec"]["group"] == group(object)
}

/// `text` without the characters that do not belong in the name of a file.
pub fn safe_name(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-")
}

/// Hands out names, and numbers those that it has handed out before.
#[derive(Default)]
pub struct UniqueNames(BTreeSet<String>);

impl UniqueNames {
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut count = 1;
        while !self.0.insert(name.clone()) {
            count += 1;
            name = format!("{wanted}-{count}");
        }
        name
    }

    /// Objects in two namespaces may share a name, and so may `a:b` and `a-b` once they are names of files.
    pub fn file_for(&mut self, object: &Value) -> String {
        self.claim(&safe_name(&format!("{}_{}", name(object), kind(object).to_lowercase()))) + ".yaml"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(label: &str, containers: &[&str]) -> Value {
        let containers: Vec<_> = containers.iter().map(|name| json!({"name": name})).collect();
        let metadata = json!({"labels": {"control-plane": label}});
        json!({"kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}})
    }

    #[test]
    fn the_manager_is_told_from_sidecars_and_other_deployments() {
        let ours = "controller-manager";
        for (objects, expected) in [
            (vec![deployment(ours, &["proxy", "manager"])], Some((0, 1))),
            (vec![deployment("", &["web"]), deployment("", &["manager"])], Some((1, 0))),
            (vec![deployment("", &["manager"]), deployment(ours, &["manager"])], Some((1, 0))),
            (vec![deployment("", &["web"]), deployment(ours, &["operator", "proxy"])], Some((1, 0))),
            (vec![json!("text"), deployment(ours, &[])], None),
        ] {
            assert_eq!(Manager::find(&objects).map(|it| (it.deployment, it.container)), expected, "{objects:?}");
        }
    }

    #[test]
    fn no_two_objects_share_a_file() {
        let mut names = UniqueNames::default();
        let files =
            ["a:b", "a-b", "a/b"].map(|name| names.file_for(&json!({"kind": "Role", "metadata": {"name": name}})));
        assert_eq!(files, ["a-b_role.yaml", "a-b_role-2.yaml", "a-b_role-3.yaml"]);
    }
}
