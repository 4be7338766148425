//! An operator's image, made without a container engine: one layer with the project's files on every platform of a base.
//!
//! Nothing of the machine or the moment goes in, so the same files and the same base give the same digest.

mod base;
mod error;
mod layer;
mod layout;
mod manifests;
mod project;
mod reference;

pub use base::Base;
pub use error::Error;
pub use layer::Layer;
pub use layout::write_layout;
pub use manifests::Image;
pub use project::ProjectFiles;
pub use reference::{BadReference, Reference};

use crate::repository::ImageRepository;

/// The tag comes last, so that it never names an image of which a part is missing.
pub async fn push(image: &Image, base: &ImageRepository, target: &ImageRepository, tag: &str) -> Result<(), Error> {
    for digest in &image.base_layers {
        target.copy_blob(*digest, base).await?;
    }
    for blob in &image.blobs {
        target.push_blob(&blob.bytes).await?;
    }
    for manifest in &image.manifests {
        target.push_manifest(&manifest.digest.to_string(), manifest.media_type, &manifest.bytes).await?;
    }
    Ok(target.push_manifest(tag, image.top.media_type, &image.top.bytes).await?)
}
