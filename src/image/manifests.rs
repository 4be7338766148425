//! The configurations, manifests and index of the new image, in the OCI format whatever that of the base. This code is
//! pure.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::base::Platform;
use super::{Base, Layer};
use crate::json::Object;
use crate::sha256::Sha256;

pub(super) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(super) const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

pub struct Image {
    /// Each once, though platforms may share one.
    pub(super) base_layers: Vec<Sha256>,
    /// The new layer, and each platform's configuration.
    pub(super) blobs: Vec<Blob>,
    /// What `top` lists, if it is an index.
    pub(super) manifests: Vec<Blob>,
    /// What a tag names.
    pub(super) top: Blob,
}

#[derive(Clone)]
pub(super) struct Blob {
    pub media_type: &'static str,
    pub digest: Sha256,
    pub bytes: Bytes,
}

/// How one document refers to another, or to a layer.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: String,
    pub digest: Sha256,
    #[serde(flatten)]
    pub rest: Object,
}

impl Image {
    /// Without `created`, the image has the date of its base.
    pub fn new(base: &Base, layer: &Layer, created: Option<Timestamp>) -> Self {
        let (mut base_layers, mut blobs) = (Vec::new(), vec![layer.blob.clone()]);
        let (mut manifests, mut listed) = (Vec::new(), Vec::new());
        for platform in &base.platforms {
            for layer in &platform.layers {
                if !base_layers.contains(&layer.digest) {
                    base_layers.push(layer.digest);
                }
            }
            let config = config(platform, layer, created);
            let manifest = manifest(platform, &config, layer);
            let mut entry = manifest.descriptor();
            entry["platform"] = platform.description.clone().into();
            listed.push(entry);
            blobs.push(config);
            manifests.push(manifest);
        }
        let only = manifests.pop_if(|_| !base.has_index);
        let index = || Blob::json(INDEX, &json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": listed}));
        Self { base_layers, blobs, manifests, top: only.unwrap_or_else(index) }
    }

    pub fn digest(&self) -> Sha256 {
        self.top.digest
    }
}

fn config(platform: &Platform, layer: &Layer, created: Option<Timestamp>) -> Blob {
    let mut config = platform.config.clone();
    config.rootfs.diff_ids.push(layer.diff_id.to_string());
    if let Some(created) = created {
        config.rest.insert("created".into(), created.to_string().into());
    }
    // A history needs an entry for every layer, so a base that has none gets none.
    if let Some(history) = config.history.as_mut().filter(|history| !history.is_empty()) {
        let mut entry = json!({"created_by": "helm-operator image", "comment": "watches.yaml and the charts"});
        if let Some(created) = config.rest.get("created") {
            entry["created"] = created.clone();
        }
        history.push(entry);
    }
    Blob::json(CONFIG, &json!(config))
}

fn manifest(platform: &Platform, config: &Blob, layer: &Layer) -> Blob {
    let in_oci = |layer: &Descriptor| json!(Descriptor { media_type: oci_type(&layer.media_type), ..layer.clone() });
    let layers: Vec<_> = platform.layers.iter().map(in_oci).chain([layer.blob.descriptor()]).collect();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": config.descriptor(),
        "layers": layers,
        // The base's name is left out, so that a mirror of the base gives the same image.
        "annotations": {"org.opencontainers.image.base.digest": platform.digest},
    });
    Blob::json(MANIFEST, &manifest)
}

/// Docker's layers are those of OCI under another name.
fn oci_type(layer_type: &str) -> String {
    match layer_type.strip_prefix("application/vnd.docker.image.rootfs.diff.tar") {
        Some(compression) => format!("application/vnd.oci.image.layer.v1.tar{}", compression.replace('.', "+")),
        None => layer_type.to_owned(),
    }
}

impl Blob {
    pub fn new(media_type: &'static str, bytes: Vec<u8>) -> Self {
        Self { media_type, digest: Sha256::of(&bytes), bytes: bytes.into() }
    }

    fn json(media_type: &'static str, document: &Value) -> Self {
        Self::new(media_type, document.to_string().into_bytes())
    }

    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.bytes.len()})
    }
}
