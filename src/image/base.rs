//! Reads the manifest and the configuration of each platform of a base image.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::manifests::Descriptor;
use super::{Error, Reference};
use crate::json::Object;
use crate::repository::ImageRepository;
use crate::sha256::Sha256;
use crate::watches::IMAGE_HOME;

pub struct Base {
    pub(super) platforms: Vec<Platform>,
    /// Whether the base has an index, even if of one platform.
    pub(super) has_index: bool,
    pub warnings: Vec<String>,
}

pub(super) struct Platform {
    /// The digest of its manifest.
    pub digest: Sha256,
    /// Its operating system and architecture, as an index gives them.
    pub description: Object,
    pub config: Config,
    pub layers: Vec<Descriptor>,
}

/// An image's configuration, of which only these two fields are changed.
#[derive(Clone, Deserialize, serde::Serialize)]
pub(super) struct Config {
    pub rootfs: RootFs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<Value>>,
    #[serde(flatten)]
    pub rest: Object,
}

#[derive(Clone, Deserialize, serde::Serialize)]
pub(super) struct RootFs {
    r#type: String,
    pub diff_ids: Vec<String>,
}

#[derive(Deserialize)]
struct Index {
    manifests: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    digest: Sha256,
    platform: Option<Object>,
}

#[derive(Deserialize)]
struct Manifest {
    config: Descriptor,
    layers: Vec<Descriptor>,
}

impl Base {
    pub async fn pull(repository: &ImageRepository, reference: &Reference) -> Result<Self, Error> {
        let unusable = |why| Error::UnusableBase { image: reference.to_string(), why };
        let top = repository.manifest(&reference.version()).await?;
        let index = serde_json::from_slice::<Index>(&top).ok();
        let mut base = Self { platforms: Vec::new(), has_index: index.is_some(), warnings: Vec::new() };

        let only = || vec![Listed { digest: Sha256::of(&top), platform: None }];
        for Listed { digest, platform } in index.map_or_else(only, |index| index.manifests) {
            // These are attestations, and what they say of the base is not true of the new image.
            if platform.as_ref().is_some_and(|platform| text(platform, "os") == "unknown") {
                continue;
            }
            let bytes = if base.has_index { repository.manifest(&digest.to_string()).await? } else { top.clone() };
            let Manifest { config, layers } =
                serde_json::from_slice(&bytes).map_err(|_| unusable("it is not a container image"))?;
            let config: Config = serde_json::from_slice(&repository.blob(config.digest).await?)
                .map_err(|_| unusable("it is not a container image"))?;
            if config.rootfs.diff_ids.len() != layers.len() {
                return Err(unusable("its manifest and its configuration disagree about its layers"));
            }
            let description = platform.unwrap_or_else(|| config.description());
            base.add(Platform { digest, description, config, layers });
        }
        if base.platforms.is_empty() {
            return Err(unusable("it has no image for Linux"));
        }
        Ok(base)
    }

    /// Such as linux/amd64.
    pub fn platform_names(&self) -> Vec<String> {
        self.platforms.iter().map(Platform::name).collect()
    }

    fn add(&mut self, platform: Platform) {
        let name = platform.name();
        if text(&platform.description, "os") != "linux" {
            self.warnings.push(format!("{name} is left out, because the operator's image is for Linux"));
            return;
        }
        let folder = platform.config.rest.get("config").and_then(|settings| settings["WorkingDir"].as_str());
        if folder.map(Path::new) != Some(Path::new(IMAGE_HOME)) {
            self.warnings
                .push(format!("the base for {name} does not start in {IMAGE_HOME}, where watches.yaml is put"));
        }
        self.platforms.push(platform);
    }
}

impl Platform {
    fn name(&self) -> String {
        let parts = ["os", "architecture", "variant"].map(|key| text(&self.description, key));
        parts.join("/").trim_end_matches('/').escape_debug().to_string()
    }
}

impl Config {
    fn description(&self) -> Object {
        let is_part = |key: &str| ["os", "architecture", "variant"].contains(&key);
        self.rest.clone().into_iter().filter(|(key, _)| is_part(key)).collect()
    }
}

fn text<'a>(fields: &'a Object, key: &str) -> &'a str {
    fields.get(key).and_then(Value::as_str).unwrap_or_default()
}
