//! A project's watches.yaml as text, for the commands that edit it. Its charts are not loaded, since they may be changing.

use helm_chart::{HelmVersion, yaml};
use serde_json::Value;

use super::changes::Changes;
use super::{Error, dockerfile, rewrite};
use crate::json::items;
use crate::watches::{IMAGE_HOME, KindDesign};

pub const FILE: &str = "watches.yaml";

/// One watch, as it is written.
pub struct Written {
    index: usize,
    pub keys: Value,
}

/// The watches for which `is_wanted` holds.
pub fn find(changes: &Changes, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Written>, Error> {
    let text = changes.read(FILE)?.unwrap_or_default();
    let document = yaml::parse(&text).map_err(|error| Error::malformed(FILE, error))?;
    let watches = items(&document).iter().cloned().enumerate();
    Ok(watches.filter(|(_, keys)| is_wanted(keys)).map(|(index, keys)| Written { index, keys }).collect())
}

/// Adds the file of the kind's schema to the image, where the operator reads it beside watches.yaml.
pub fn ship_schema(changes: &mut Changes, design: &KindDesign) -> Result<(), Error> {
    let path = design.api.as_ref().and_then(|api| dockerfile::in_context(api.schema_file.as_ref()?));
    for (file, edit) in dockerfile::EDITS {
        if let Some(edited) = changes.read(file)?.zip(path.as_ref()).and_then(|(text, path)| edit(&text, path)) {
            changes.edit(file, edited)?;
        }
    }
    Ok(())
}

impl Written {
    /// The path of a bundled chart.
    pub fn chart_path(&self) -> Option<&str> {
        let path = self.keys["chart"].as_str()?;
        Some(path.trim_start_matches(IMAGE_HOME).trim_start_matches("./").trim_end_matches('/'))
    }

    pub fn design(&self, changes: &Changes) -> Result<KindDesign, Error> {
        let text = changes.read(FILE)?.unwrap_or_default();
        Ok(KindDesign::read(FILE.as_ref(), &text, self.index, changes.root())?)
    }

    pub fn helm_version(&self) -> HelmVersion {
        self.keys["helmVersion"].to_string().trim_matches('"').parse().unwrap_or_default()
    }

    pub fn may_pin(&self) -> bool {
        items(&self.keys["allow"]).iter().any(|grant| grant == "chart-version")
    }

    /// Changes a key in the file. A new one goes after `chart`.
    pub fn set(&mut self, changes: &mut Changes, key: &str, value: Value) -> Result<(), Error> {
        if self.keys[key] != value {
            self.rewrite(changes, &[key], &value, "chart")?;
            self.keys[key] = value;
        }
        Ok(())
    }

    /// Sets these keys of the `chart` map, and keeps its others. A path is replaced by the map.
    pub fn set_chart_keys(&mut self, changes: &mut Changes, keys: &Value) -> Result<(), Error> {
        if !self.keys["chart"].is_object() {
            return self.set(changes, "chart", keys.clone());
        }
        for (key, value) in keys.as_object().into_iter().flatten() {
            if self.keys["chart"][key] != *value {
                self.keys["chart"][key] = value.clone();
                // A map on one line can only be written anew.
                self.rewrite(changes, &["chart", key], value, "version")
                    .or_else(|_| self.rewrite(changes, &["chart"], &self.keys["chart"], "chart"))?;
            }
        }
        Ok(())
    }

    fn rewrite(&self, changes: &mut Changes, keys: &[&str], value: &Value, after: &str) -> Result<(), Error> {
        let before = changes.read(FILE)?.unwrap_or_default();
        let index = self.index.to_string();
        let path = [&[index.as_str()], keys].concat();
        let advice = "write the watch with one key on each line";
        let problem = || Error::malformed(FILE, format!("cannot change `{}`; {advice}", keys.join(".")));
        changes.edit(FILE, rewrite::set(&before, &path, value, after).ok_or_else(problem)?)
    }
}
