//! Writes an image into a folder, as an OCI image layout.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::manifests::INDEX;
use super::{Error, Image};
use crate::repository::ImageRepository;
use crate::sha256::Sha256;

const NAME_KEY: &str = "org.opencontainers.image.ref.name";
const NAME: &str = "latest";

/// The image replaces the layout's `latest`. Any other image in it stays.
pub async fn write_layout(image: &Image, base: &ImageRepository, folder: &Path) -> Result<(), Error> {
    let mut listed = other_images(folder)?;
    let blobs = folder.join("blobs/sha256");
    let path_of = |digest: Sha256| blobs.join(digest.hex());
    let write = |path: &Path, bytes: &[u8]| fs::write(path, bytes).map_err(Error::io(path));

    fs::create_dir_all(&blobs).map_err(Error::io(&blobs))?;
    write(&folder.join("oci-layout"), br#"{"imageLayoutVersion":"1.0.0"}"#)?;
    for &digest in &image.base_layers {
        if !fs::read(path_of(digest)).is_ok_and(|bytes| Sha256::of(&bytes) == digest) {
            write(&path_of(digest), &base.blob(digest).await?)?;
        }
    }
    for blob in image.blobs.iter().chain(&image.manifests).chain([&image.top]) {
        write(&path_of(blob.digest), &blob.bytes)?;
    }
    let mut entry = image.top.descriptor();
    entry["annotations"] = json!({NAME_KEY: NAME});
    listed.push(entry);
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": listed});
    write(&folder.join("index.json"), index.to_string().as_bytes())
}

fn other_images(folder: &Path) -> Result<Vec<Value>, Error> {
    let has_files = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    if has_files && !folder.join("oci-layout").exists() {
        return Err(Error::NotALayout(folder.into()));
    }
    // A run that was interrupted leaves a layout without an index.
    let Ok(bytes) = fs::read(folder.join("index.json")) else { return Ok(Vec::new()) };
    let index: Value = serde_json::from_slice(&bytes).map_err(|_| Error::NotALayout(folder.into()))?;
    let listed = index["manifests"].as_array().into_iter().flatten();
    Ok(listed.filter(|entry| entry["annotations"][NAME_KEY] != NAME).cloned().collect())
}
