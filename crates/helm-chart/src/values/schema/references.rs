//! Answers a schema's references to other documents, with no I/O.

use std::cell::RefCell;
use std::error::Error;
use std::sync::Arc;

use boon::UrlLoader;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::dialect;
use crate::HelmVersion;
use crate::package::Content;

/// The JSON files of one chart.
pub(crate) struct ChartFolder {
    /// What a path may call the chart's folder: the name that it has, and the chart's own.
    pub(crate) names: [String; 2],
    pub(crate) files: Vec<(String, Content)>,
}

/// What a schema may refer to.
#[derive(Clone, Default)]
pub(super) struct References {
    /// The schema's own chart comes first.
    pub(super) folders: Arc<[ChartFolder]>,
    pub(super) helm: HelmVersion,
}

impl References {
    /// A chart is copied and packed, so the folders above it say nothing. A path lands in the chart if it starts there,
    /// or leads through a folder with the name of the chart or of a subchart.
    fn file(&self, path: &str) -> Option<&Content> {
        let path = path.strip_prefix("./").unwrap_or(path).trim_matches('/');
        let through_a_folder = || {
            path.match_indices('/').find_map(|(slash, _)| {
                let name = path[..slash].rsplit('/').next()?;
                let mut named = self.folders.iter().filter(|folder| folder.names.iter().any(|known| known == name));
                named.find_map(|folder| folder.file(&path[slash + 1..]))
            })
        };
        self.folders.first()?.file(path).or_else(through_a_folder)
    }
}

impl ChartFolder {
    fn file(&self, wanted: &str) -> Option<&Content> {
        self.files.iter().rfind(|(name, _)| name == wanted).map(|(_, content)| content)
    }
}

pub(super) struct Loader {
    pub(super) references: References,
    /// Stands in for every schema on the web, and allows anything. Helm would fetch them.
    pub(super) stand_in: RefCell<Value>,
}

impl UrlLoader for Loader {
    fn load(&self, url: &str) -> Result<Value, Box<dyn Error>> {
        let is_allowed_urn = url.starts_with("urn:") && self.references.helm.behaviour().allows_unresolved_urns;
        if url.starts_with("http://") || url.starts_with("https://") || is_allowed_urn {
            return Ok(self.stand_in.borrow().clone());
        }
        let file = url
            .strip_prefix("file://")
            .and_then(|path| self.references.file(&percent_decode_str(path).decode_utf8_lossy()));
        let mut schema =
            serde_json::from_slice(&file.ok_or("a schema can refer only to JSON files of its chart")?.read())?;
        dialect::rewrite(&mut schema, &mut self.stand_in.borrow_mut());
        Ok(schema)
    }
}
