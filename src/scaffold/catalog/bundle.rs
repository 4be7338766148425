//! Reads `bundle/`, and says about it what a catalog must. operator-sdk may have written the folder.

use serde_json::{Value, json};

use super::Error;
use super::channel::Edges;
use crate::json::{self, items, text};
use crate::scaffold::bundle::MANIFESTS;
use crate::scaffold::changes::Changes;
use crate::scaffold::manifests::{self, is_crd, kind, pod};
use crate::scaffold::{self, names};

const ANNOTATIONS: &str = "bundle/metadata/annotations.yaml";

pub struct Bundle {
    pub package: String,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    csv: Value,
    crds: Vec<Value>,
    /// The properties and the dependencies that the author has declared.
    declared: Vec<Value>,
}

impl Bundle {
    pub fn read(changes: &Changes) -> Result<Self, Error> {
        let mut objects = Vec::new();
        for path in changes.list(MANIFESTS)? {
            objects.extend(changes.documents(&path)?);
        }
        let csv = objects.iter().find(|it| kind(it) == "ClusterServiceVersion").ok_or(Error::NoBundle)?.clone();
        names::check_version("version of the bundle", text(&csv["spec"]["version"]))?;

        let first = |path: &str| changes.documents(path).map(|all| all.into_iter().next().unwrap_or_default());
        let annotations = first(ANNOTATIONS)?;
        let annotation = |key: &str| {
            let value = &annotations["annotations"][format!("operators.operatorframework.io.bundle.{key}.v1")];
            Some(text(value).trim().to_owned()).filter(|value| !value.is_empty())
        };
        let unusable = |what: &str| scaffold::Error::malformed(ANNOTATIONS, format!("it must name {what}"));
        let package = annotation("package").filter(|package| crate::cluster::is_dns_label(package));
        let package = package.ok_or_else(|| unusable("a package, in lowercase letters, digits and dashes"))?;
        let channels: Vec<_> =
            annotation("channels").unwrap_or_default().split(',').map(|it| it.trim().to_owned()).collect();
        if channels.iter().any(String::is_empty) {
            return Err(unusable("channels, with one comma between them").into());
        }

        let in_csv = csv["metadata"]["annotations"]["olm.properties"].as_str().unwrap_or("[]");
        let mut declared: Vec<Value> = serde_json::from_str(in_csv).map_err(|error| {
            scaffold::Error::malformed(MANIFESTS, format!("the annotation olm.properties is no JSON list: {error}"))
        })?;
        declared.extend_from_slice(items(&first("bundle/metadata/properties.yaml")?["properties"]));
        declared.extend(items(&first("bundle/metadata/dependencies.yaml")?["dependencies"]).iter().map(requirement));

        objects.retain(is_crd);
        Ok(Self { package, channels, default_channel: annotation("channel.default"), csv, crds: objects, declared })
    }

    pub fn name(&self) -> &str {
        manifests::name(&self.csv)
    }

    pub fn version(&self) -> &str {
        text(&self.csv["spec"]["version"])
    }

    /// operator-sdk scaffolds an icon with no data.
    pub fn icon(&self) -> Option<&Value> {
        items(&self.csv["spec"]["icon"]).iter().find(|icon| !text(&icon["base64data"]).is_empty())
    }

    pub fn edges(&self) -> Edges<'_> {
        Edges {
            replaces: self.csv["spec"]["replaces"].as_str().filter(|name| !name.is_empty()),
            skips: items(&self.csv["spec"]["skips"]).iter().map(text).collect(),
            skip_range: self.csv["metadata"]["annotations"]["olm.skipRange"].as_str(),
        }
    }

    /// The fields of the catalog's `olm.bundle`.
    pub fn catalog_fields(&self, image: &str) -> [(&'static str, Value); 3] {
        [
            ("image", image.into()),
            ("properties", self.properties().into()),
            ("relatedImages", self.images(image).into()),
        ]
    }

    fn properties(&self) -> Vec<Value> {
        let gvk = |group: &str, it: &Value| json!({"group": group, "kind": it["kind"], "version": it["version"]});
        let mut all = vec![property("olm.package", json!({"packageName": self.package, "version": self.version()}))];
        for spec in self.crds.iter().map(|crd| &crd["spec"]) {
            for version in items(&spec["versions"]) {
                let api = json!({"group": spec["group"], "kind": spec["names"]["kind"], "version": version["name"]});
                all.push(property("olm.gvk", api));
            }
        }
        let spec = &self.csv["spec"];
        for (list, property_type) in [("owned", "olm.gvk"), ("required", "olm.gvk.required")] {
            let apis = items(&spec["apiservicedefinitions"][list]).iter();
            all.extend(apis.map(|api| property(property_type, gvk(text(&api["group"]), api))));
        }
        for crd in items(&spec["customresourcedefinitions"]["required"]) {
            let group = text(&crd["name"]).split_once('.').map_or("", |(_, group)| group);
            all.push(property("olm.gvk.required", gvk(group, crd)));
        }
        for declared in self.declared.iter().filter(|it| it["type"] != "olm.package") {
            if !all.contains(declared) {
                all.push(declared.clone());
            }
        }
        all.push(property("olm.csv.metadata", self.listing()));
        all
    }

    /// What a console shows of the operator before it is installed.
    fn listing(&self) -> Value {
        let spec = &self.csv["spec"];
        let mut listing = json!({
            "annotations": self.csv["metadata"]["annotations"],
            "labels": self.csv["metadata"]["labels"],
            "apiServiceDefinitions": spec["apiservicedefinitions"],
            "crdDescriptions": spec["customresourcedefinitions"],
        });
        let about = ["displayName", "description", "keywords", "links", "maintainers", "maturity", "provider"];
        for key in about.into_iter().chain(["installModes", "minKubeVersion", "nativeAPIs"]) {
            listing[key] = spec[key].clone();
        }
        json::remove_nulls(&mut listing);
        listing
    }

    /// A mirror copies only what the catalog lists, so that includes the bundle's own image.
    fn images(&self, bundle_image: &str) -> Vec<Value> {
        let mut related = items(&self.csv["spec"]["relatedImages"]).to_vec();
        let pods = items(&self.csv["spec"]["install"]["spec"]["deployments"]).iter().map(pod);
        let containers = pods.flat_map(|pod| items(&pod["containers"]).iter().chain(items(&pod["initContainers"])));
        for image in containers.filter_map(|container| container["image"].as_str()).chain([bundle_image]) {
            if !related.iter().any(|entry| entry["image"] == image) {
                related.push(json!({"name": "", "image": image}));
            }
        }
        related
    }
}

fn property(property_type: &str, value: Value) -> Value {
    json!({"type": property_type, "value": value})
}

/// A catalog has other names than dependencies.yaml for what a bundle needs.
fn requirement(dependency: &Value) -> Value {
    let value = &dependency["value"];
    match text(&dependency["type"]) {
        "olm.gvk" => property("olm.gvk.required", value.clone()),
        "olm.package" => {
            let range = json!({"packageName": value["packageName"], "versionRange": value["version"]});
            property("olm.package.required", range)
        }
        _ => dependency.clone(),
    }
}
