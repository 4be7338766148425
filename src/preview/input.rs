//! Reads the files that a command is given with `-f`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use super::Error;
use crate::cluster::ObjectRef;
use crate::{json, manifest};

/// An object that was read from a file.
pub struct Input {
    pub file: String,
    pub object: Value,
}

/// Reads a file, the YAML and JSON files in a folder, or standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<Input>, Error> {
    let file = path.display().to_string();
    let unreadable = |source| Error::Unreadable { file: file.clone(), source };
    if path.is_dir() {
        let mut inputs = Vec::new();
        for path in files_in(path).map_err(unreadable)? {
            inputs.extend(read(&path)?);
        }
        return Ok(inputs);
    }
    let text = if file == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    let mut objects = manifest::parse_objects(&text.map_err(unreadable)?)
        .map_err(|source| Error::Syntax { file: file.clone(), source })?;
    // kubectl does the same, so the operator sees these numbers as integers.
    objects.iter_mut().for_each(json::whole_floats_to_integers);
    Ok(objects.into_iter().map(|object| Input { file: file.clone(), object }).collect())
}

/// The manifests in a folder, sorted by name.
pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| {
        let is_manifest = path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
        is_manifest && path.is_file() && path.file_stem().is_some_and(|stem| stem != "kustomization")
    });
    files.sort();
    Ok(files)
}

/// The last input that is this object. One that names no namespace matches, since it would be applied with the resource.
pub fn find<'a>(inputs: &'a [Input], wanted: &ObjectRef) -> Option<&'a Value> {
    inputs.iter().map(|input| &input.object).rfind(|object| {
        let metadata = &object["metadata"];
        object["kind"] == wanted.resource.kind
            && metadata["name"] == wanted.name
            && (metadata["namespace"].is_null() || metadata["namespace"] == wanted.namespace)
    })
}
