//! The PROJECT file, in operator-sdk's present form and in the `3-alpha` of its first releases.

use helm_chart::yaml;
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::Changes;
use super::names::Api;
use super::{Error, text};

pub const FILE: &str = "PROJECT";

#[derive(Deserialize)]
pub struct Project {
    #[serde(default)]
    pub domain: String,
    #[serde(default)]
    pub multigroup: bool,
    /// A string in `3-alpha`, later a list.
    #[serde(default)]
    layout: Value,
    resources: Option<Vec<Resource>>,
    version: Value,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

impl Project {
    pub fn read(changes: &Changes) -> Result<Self, Error> {
        let text = changes.read(FILE)?.ok_or(Error::NotAProject)?;
        let document = yaml::parse(&text).map_err(|error| Error::malformed(FILE, error))?;
        let project: Self = serde_json::from_value(document).map_err(|error| Error::malformed(FILE, error))?;
        if !project.layout.to_string().contains("helm.") {
            return Err(Error::NotAHelmProject(project.layout.to_string()));
        }
        Ok(project)
    }

    /// Lists `api` in the file, unless the project's rules forbid it.
    pub fn add(&self, changes: &mut Changes, api: &Api) -> Result<(), Error> {
        for known in self.resources.iter().flatten() {
            if known.group != api.short_group && !self.multigroup {
                return Err(Error::SecondGroup { existing: known.group.clone(), wanted: api.short_group.clone() });
            }
            if (&known.group, &known.version, &known.kind) == (&api.short_group, &api.version, &api.kind) {
                return Err(Error::ApiExists(api.to_string()));
            }
        }
        let mut entry = json!({"version": api.version, "kind": api.kind});
        if !api.short_group.is_empty() {
            entry["group"] = json!(api.short_group);
        }
        if self.version != "3-alpha" {
            entry["api"] = json!({"crdVersion": "v1", "namespaced": true});
            entry["domain"] = json!(self.domain);
        }

        let before = changes.read(FILE)?.ok_or(Error::NotAProject)?;
        let entry = json!([entry]);
        let after = match text::append(&before, &["resources"], &yaml::to_string(&entry)) {
            Some(after) => after,
            None => rewrite(&before, entry)?,
        };
        changes.edit(FILE, after)
    }
}

/// For a file that has no block list of resources yet. Keeps the comments at its top.
fn rewrite(text: &str, entries: Value) -> Result<String, Error> {
    let mut document = yaml::parse(text).map_err(|error| Error::malformed(FILE, error))?;
    let resources = [document["resources"].take(), entries];
    document["resources"] = resources.iter().filter_map(Value::as_array).flatten().cloned().collect();
    let header: String = text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    Ok(header + &yaml::to_string(&document))
}
