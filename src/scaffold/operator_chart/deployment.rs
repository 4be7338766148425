//! Connects the manager's Deployment to the chart's values. What the author has set becomes their defaults.

use serde_json::{Value, json};

use super::template::{Slot, Slots};
use super::values::ChartValues;
use crate::json::{self, items, text};
use crate::postrender::Reference;
use crate::scaffold::manifests::{Manager, kind, name, pod};
use crate::scaffold::{Error, names};

const CHECKSUM: &str = "checksum/config";

pub struct Wiring<'a> {
    pub chart: &'a str,
    pub own_namespace: &'a str,
    /// The templates of the ConfigMaps that the Pod uses.
    pub config_files: Vec<&'a str>,
}

/// The positions of the ConfigMaps that the manager's Pod names.
pub fn config_maps(objects: &[Value], manager: Manager) -> impl Iterator<Item = usize> {
    let mut named = Vec::new();
    json::each_string(pod(&objects[manager.deployment]), &mut |text| named.push(text));
    (0..objects.len())
        .filter(move |&index| kind(&objects[index]) == "ConfigMap" && named.contains(&name(&objects[index])))
}

impl Wiring<'_> {
    /// Returns the manager's variables, which a named template merges with the user's.
    pub fn connect(
        &self,
        deployment: &mut Value,
        container: usize,
        values: &mut ChartValues,
        slots: &mut Slots,
    ) -> Result<Value, Error> {
        let manager = &mut deployment["spec"]["template"]["spec"]["containers"][container];
        let manager = json::map_at(manager, &[]);
        self.connect_image(manager, values, slots)?;
        let env = self.connect_env(manager, values, slots);
        let can_elect = connect_arguments(manager, values, slots);
        let resources = slots.add(Slot::Value(".Values.resources".into()));
        values.set("resources", or_else(manager.insert("resources".into(), resources.into()), json!({})));

        let spec = json::map_at(deployment, &["spec"]);
        let replicas = slots.add(Slot::Scalar(".Values.replicaCount | int".into()));
        let replicas = or_else(spec.insert("replicas".into(), replicas.into()), json!(1));
        if !can_elect {
            values.limit_replicas(replicas.as_u64().unwrap_or(1).max(1));
        }
        values.set("replicaCount", replicas);

        connect_pod(json::map_at(deployment, &["spec", "template", "spec"]), values, slots);
        self.connect_metadata(json::map_at(deployment, &["spec", "template", "metadata"]), values, slots);
        Ok(env)
    }

    fn connect_image(
        &self,
        manager: &mut json::Object,
        values: &mut ChartValues,
        slots: &mut Slots,
    ) -> Result<(), Error> {
        let slot = slots.add(Slot::Scalar(format!("include \"{}.image\" . | quote", self.chart)));
        let written = manager.insert("image".into(), slot.into()).unwrap_or_default();
        let image = text(&written);
        names::check_image("the manager's image", image)?;

        let slot = slots.add(Slot::Optional(".Values.image.pullPolicy".into()));
        let policy = manager.insert("imagePullPolicy".into(), slot.into());
        let Reference { name, tag, digest } = Reference::parse(image);
        let image = json!({
            "repository": name,
            "tag": tag.unwrap_or_default(),
            "digest": digest.unwrap_or_default(),
            "pullPolicy": or_else(policy, json!("")),
        });
        values.set("image", image);
        Ok(())
    }

    fn connect_env(&self, manager: &mut json::Object, values: &mut ChartValues, slots: &mut Slots) -> Value {
        let slot = slots.add(Slot::Value(format!("include \"{}.env\" . | fromYamlArray", self.chart)));
        let mut env = items(&manager.insert("env".into(), slot.into()).unwrap_or_default()).to_vec();

        // values.yaml cannot name the release's namespace or a field of the Pod, so such a variable stays as it is.
        let mut watched = Vec::new();
        env.retain(|variable| {
            let listed = || text(&variable["value"]).split(',').map(str::trim).filter(|name| !name.is_empty());
            let is_fixed = listed().all(|name| name != self.own_namespace && !name.contains('$'));
            let becomes_value = variable["name"] == "WATCH_NAMESPACE" && variable["valueFrom"].is_null() && is_fixed;
            if becomes_value {
                watched = listed().map(Value::from).collect();
            }
            !becomes_value
        });
        values.set("watchNamespaces", watched.into());
        values.set("env", json!([]));
        env.into()
    }

    /// The author's own keys win, because selectors depend on the labels.
    fn connect_metadata(&self, metadata: &mut json::Object, values: &mut ChartValues, slots: &mut Slots) {
        if !self.config_files.is_empty() {
            // The operator reads its files once, so a changed ConfigMap needs a new Pod.
            let include = |file: &&str| format!("(include (print .Template.BasePath \"/{file}\") .)");
            let files: Vec<_> = self.config_files.iter().map(include).collect();
            let checksum = slots.add(Slot::Scalar(format!("print {} | sha256sum | quote", files.join(" "))));
            json::map_at(metadata.entry("annotations").or_insert(Value::Null), &[])
                .insert(CHECKSUM.into(), checksum.into());
        }
        for (field, value) in [("labels", "podLabels"), ("annotations", "podAnnotations")] {
            let map = json::map_at(metadata.entry(field).or_insert(Value::Null), &[]);
            let taken: String = map.keys().map(|key| format!(" {}", json::string(key))).collect();
            map.insert(slots.add(Slot::More(format!("omit (.Values.{value} | default dict){taken}"))), Value::Null);
            values.set(value, json!({}));
        }
    }
}

/// Returns whether the manager elects a leader.
fn connect_arguments(manager: &mut json::Object, values: &mut ChartValues, slots: &mut Slots) -> bool {
    let list = |key: &str| manager.get(key).map_or(&[][..], items).to_vec();
    let (command, mut arguments) = (list("command"), list("args"));
    let can_elect =
        command.iter().chain(&arguments).map(text).any(|argument| {
            ["--leader-elect", "--enable-leader-election"].contains(&argument.trim_end_matches("=true"))
        });
    arguments.push(slots.add(Slot::More(".Values.extraArgs".into())).into());
    manager.insert("args".into(), arguments.into());
    values.set("extraArgs", json!([]));
    can_elect
}

fn connect_pod(pod: &mut json::Object, values: &mut ChartValues, slots: &mut Slots) {
    for (key, empty) in [
        ("imagePullSecrets", json!([])),
        ("nodeSelector", json!({})),
        ("tolerations", json!([])),
        ("affinity", json!({})),
        ("topologySpreadConstraints", json!([])),
        ("priorityClassName", json!("")),
    ] {
        let slot = slots.add(Slot::Optional(format!(".Values.{key}")));
        values.set(key, or_else(pod.insert(key.into(), slot.into()), empty));
    }
}

fn or_else(written: Option<Value>, default: Value) -> Value {
    written.filter(|value| !value.is_null()).unwrap_or(default)
}
