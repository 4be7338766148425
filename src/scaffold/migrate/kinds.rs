//! What a migration needs to know about each entry of watches.yaml.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use helm_chart::yaml;
use serde_json::Value;

use super::Migration;
use super::files::Manifest;
use crate::json::{items, text};
use crate::scaffold::Error;
use crate::scaffold::charts::render_defaults;
use crate::scaffold::plural::plural;
use crate::scaffold::rbac::{Applied, Needs, Rules};
use crate::scaffold::watches_file::FILE;
use crate::watches::{self, IMAGE_HOME, Watch};

#[derive(Default)]
pub struct Kind {
    pub group: String,
    pub name: String,
    pub plural: String,
    /// The chart's path in the project.
    pub chart: String,
    /// What the chart can ask of the API server. This is empty if the chart could not be loaded.
    pub needs: Rules,
    pub watches_objects: bool,
    /// As `kubectl -l` takes it.
    pub selector: Option<String>,
}

/// A watch that does not load here is still a kind, because many projects fetch their chart only for a build.
pub fn read(root: &Path, migration: &mut Migration) -> Result<Vec<Kind>, Error> {
    let bytes = fs::read(root.join(FILE)).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::NoWatches,
        _ => Error::io(FILE)(error),
    })?;
    let written = yaml::decode(&bytes).map_err(|error| Error::malformed(FILE, error))?;
    let entries = yaml::parse(&written).map_err(|error| Error::malformed(FILE, error))?;
    let mut kinds: Vec<Kind> = items(&entries).iter().filter_map(Kind::written).collect();
    if kinds.is_empty() {
        return Err(Error::malformed(FILE, "no entry has both a `kind` and a `chart`, as those of a Helm operator do"));
    }

    let (loaded, broken) = watches::load_each(FILE.as_ref()).unwrap_or_else(|all| (Default::default(), all.0));
    migration.notes.extend(loaded.warnings.iter().map(ToString::to_string));
    for problem in broken {
        migration.to_do.push(format!(
            "The operator would not start with the files as they are here, and the rights for this chart were not \
             checked. Mend this, or fetch the chart if your build does that, and run this command again:\n  {problem}"
        ));
    }
    for watch in &loaded.watches {
        let is_watched = |kind: &&mut Kind| kind.group == watch.group && kind.name == watch.kind;
        kinds.iter_mut().filter(is_watched).take(1).for_each(|kind| kind.learn(watch));
    }
    Ok(kinds)
}

impl Kind {
    fn written(entry: &Value) -> Option<Self> {
        // Both operators match these keys in any case.
        let field = |name: &str| Some(entry.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1);
        let name = field("kind")?.as_str()?;
        Some(Self {
            group: field("group").map_or("", text).to_owned(),
            name: name.to_owned(),
            plural: plural(name),
            chart: text(field("chart")?).trim_start_matches(IMAGE_HOME).to_owned(),
            ..Self::default()
        })
    }

    fn learn(&mut self, watch: &Watch) {
        self.watches_objects |= watch.watch_dependents;
        if !watch.selector.selects_all() {
            self.selector = Some(watch.selector.to_string());
        }
        if let Some(chart) = watch.chart.bundled() {
            let rendered = render_defaults(&chart.helm, "sample").ok();
            // Both operators only create what is in crds/, so the switch changes nothing about it.
            let applied = Applied { crds: false, tests: watch.tests };
            self.needs.extend(Needs::of(&chart.helm, rendered.as_slice(), applied).rules);
        }
    }

    pub fn is_defined_by(&self, manifest: &Manifest) -> bool {
        let spec = &manifest.object["spec"];
        manifest.is("CustomResourceDefinition") && spec["group"] == self.group && spec["names"]["kind"] == self.name
    }

    pub fn take_plural_from(&mut self, manifests: &[Manifest]) {
        let crd = manifests.iter().find(|manifest| self.is_defined_by(manifest));
        if let Some(plural) = crd.and_then(|crd| crd.object["spec"]["names"]["plural"].as_str()) {
            self.plural = plural.to_owned();
        }
    }
}
