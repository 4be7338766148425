//! The keys of a watch that its CRD and its role are made from. They can be read without the chart.

use std::path::Path;

use helm_chart::{Values, yaml};

use super::entry::Entry;
use super::file::{self, Problem, Problems};
use super::{KindApi, TestPolicy, Watch};
use crate::json::Object;

#[derive(Default)]
pub struct KindDesign {
    pub api: Option<KindApi>,
    pub default_values: Values,
    /// The values that the watch sets whatever a resource says.
    pub fixed_values: Values,
    pub allows_values_from: bool,
    /// The outputs that `kubectl get` shows.
    pub columns: Vec<String>,
    pub tests: TestPolicy,
}

impl KindDesign {
    /// `path` is the file that the watch was loaded from.
    pub fn of(watch: &Watch, path: &Path) -> Result<Self, Problems> {
        Self::read(path, &file::read(path)?, watch.index, Path::new("")).map_err(|problem| Problems(vec![problem]))
    }

    /// Reads the entry at `index` of `text`, which is the file at `path`. The path of a schema is relative to `root`.
    pub fn read(path: &Path, text: &str, index: usize, root: &Path) -> Result<Self, Problem> {
        let (document, empty) = (yaml::parse(text).unwrap_or_default(), Object::new());
        let fields = document[index].as_object().unwrap_or(&empty);
        Entry { path, text, index, fields }.design(root)
    }
}
