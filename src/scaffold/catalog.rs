//! A file-based OLM catalog in `catalog/`, which gains one bundle at a time and keeps the earlier ones.

mod bundle;
mod channel;
mod files;

use std::path::Path;

use serde_json::{Value, json};

use super::changes::Changes;
use super::{Report, dockerfile, names};
use crate::json::text;
use bundle::Bundle;
use files::Catalog;

const FOLDER: &str = "catalog";
const DOCKERFILE: &str = "catalog.Dockerfile";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no bundle in bundle/; write one with `make bundle`")]
    NoBundle,
    #[error("bundle/ holds the version {found}, and not {wanted}; give `make bundle` and `make catalog` one VERSION")]
    OtherVersion { found: String, wanted: String },
    #[error("{image} is the image of {other} already; each version needs a bundle image of its own")]
    ImageInUse { image: String, other: String },
    #[error("the default channel {0} would be empty; add it to the bundle's channels")]
    EmptyDefaultChannel(String),
    #[error("the channel {channel} {problem}")]
    Upgrades { channel: String, problem: channel::Problem },
    #[error(transparent)]
    Project(#[from] super::Error),
}

/// Adds the project's `bundle/`, which is pushed as `image`, to its catalog.
pub fn add_bundle(root: &Path, image: &str, version: Option<&str>) -> Result<Report, Error> {
    names::check_image("--bundle-image", image)?;
    let mut changes = Changes::new(root);
    let bundle = Bundle::read(&changes)?;
    if let Some(wanted) = version.filter(|wanted| *wanted != bundle.version()) {
        return Err(Error::OtherVersion { found: bundle.version().to_owned(), wanted: wanted.to_owned() });
    }

    let mut notes = Vec::new();
    let mut catalog = Catalog::read(&changes, &bundle.package)?;
    set_package(&mut catalog, &bundle);
    set_bundle(&mut catalog, &bundle, image, &mut notes)?;
    set_channels(&mut catalog, &bundle)?;
    catalog.write(&mut changes)?;

    if changes.on_disk(DOCKERFILE)?.is_none() {
        changes.create(DOCKERFILE, include_str!("templates/catalog.Dockerfile"))?;
    }
    if let Some(edited) = changes.read(".dockerignore")?.and_then(|text| dockerfile::with_exception(&text, FOLDER)) {
        changes.edit(".dockerignore", edited)?;
    }
    Ok(Report { written: changes.write()?, notes, sample: None })
}

/// What the author has written about the package stays. Only a bundle that names a default channel changes that.
fn set_package(catalog: &mut Catalog, bundle: &Bundle) {
    let package = catalog.get_or_add("olm.package", &bundle.package);
    if let Some(channel) = &bundle.default_channel {
        package.insert("defaultChannel".into(), json!(channel));
    }
    package.entry("defaultChannel").or_insert(json!(bundle.channels.first()));
    if let Some(icon) = bundle.icon() {
        package.entry("icon").or_insert(icon.clone());
    }
}

fn set_bundle(catalog: &mut Catalog, bundle: &Bundle, image: &str, notes: &mut Vec<String>) -> Result<(), Error> {
    if let Some(other) = catalog.all("olm.bundle").find(|it| it["image"] == image && it["name"] != bundle.name()) {
        return Err(Error::ImageInUse { image: image.to_owned(), other: text(&other["name"]).to_owned() });
    }
    if let Some(replaced) = bundle.edges().replaces.filter(|name| catalog.find("olm.bundle", name).is_none()) {
        notes.push(format!(
            "{} replaces {replaced}, which is not in {FOLDER}/. Commit that folder, so that it keeps each version.",
            bundle.name()
        ));
    }
    let entry = catalog.get_or_add("olm.bundle", bundle.name());
    let mut is_changed = false;
    for (key, value) in bundle.catalog_fields(image) {
        is_changed |= entry.insert(key.to_owned(), value.clone()).is_some_and(|old| old != value);
    }
    if is_changed {
        notes.push(format!("{} has changed. A cluster that runs it already needs a new version.", bundle.name()));
    }
    Ok(())
}

fn set_channels(catalog: &mut Catalog, bundle: &Bundle) -> Result<(), Error> {
    let everywhere: Vec<Value> = catalog.all("olm.channel").flat_map(channel::entries).cloned().collect();
    for name in &bundle.channels {
        let mut entries = catalog.find("olm.channel", name).map_or(&[][..], channel::entries).to_vec();
        channel::add(&mut entries, bundle.name(), bundle.edges(), &everywhere);
        channel::check(&entries).map_err(|problem| Error::Upgrades { channel: name.clone(), problem })?;
        catalog.get_or_add("olm.channel", name).insert("entries".into(), entries.into());
    }
    match bundle.default_channel.as_ref().filter(|name| catalog.find("olm.channel", name).is_none()) {
        Some(name) => Err(Error::EmptyDefaultChannel(name.clone())),
        None => Ok(()),
    }
}
