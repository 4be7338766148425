//! Which files of the project in the working directory go into its image.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

use helm_chart::{Source, yaml};
use serde_json::Value;
use walkdir::WalkDir;

use super::{Error, HOME};
use crate::repository::Address;
use crate::watches;

const CHARTS: &str = "helm-charts";

#[derive(Default)]
pub struct ProjectFiles {
    /// The content of each, by its path below the image's home.
    pub files: BTreeMap<String, Vec<u8>>,
    pub warnings: Vec<String>,
}

/// Where a path of watches.yaml leads in the image.
#[derive(Debug, PartialEq)]
enum Place {
    /// To this path of the project.
    Project(String),
    /// To something that the base image or a volume has to provide.
    Elsewhere,
}

impl ProjectFiles {
    /// Reads watches.yaml, helm-charts/, and every chart and schema that a watch names. Needs a render's stack.
    pub fn read(watches_file: &Path) -> Result<Self, Error> {
        let bytes = fs::read(watches_file).map_err(Error::io(watches_file))?;
        let entries = yaml::decode(&bytes).and_then(|text| yaml::parse(&text)).unwrap_or_default();
        let paths = paths_in(&entries);

        let mut project = Self::default();
        match watches::load(watches_file) {
            Ok(loaded) => project.warnings.extend(loaded.warnings.iter().map(ToString::to_string)),
            // An absolute path means something only inside the image, so the operator may well start there.
            Err(problems) if paths.iter().any(|path| Path::new(path).is_absolute()) => {
                project.warnings.push(format!("the watches do not load here, but may in the image: {problems}"));
            }
            Err(problems) => return Err(Error::Watches(problems.to_string())),
        }
        if Path::new(CHARTS).exists() {
            project.add(Path::new(CHARTS))?;
        }
        for path in paths {
            match place_of(&path)? {
                Place::Project(path) if Path::new(&path).starts_with(CHARTS) && Path::new(&path).exists() => {}
                Place::Project(path) => project.add(Path::new(&path))?,
                Place::Elsewhere => project.warnings.push(format!("{path} is not added, so it has to be mounted")),
            }
        }
        project.files.insert("watches.yaml".into(), bytes);
        Ok(project)
    }

    /// A link is replaced by what it leads to. A chart loses what its .helmignore names, which the operator never reads.
    fn add(&mut self, top: &Path) -> Result<(), Error> {
        // Hidden files beside the charts, such as .DS_Store, would make the image differ from one machine to the next.
        let is_wanted =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let mut walk = WalkDir::new(top).follow_links(true).into_iter().filter_entry(is_wanted);
        while let Some(entry) = walk.next().transpose()? {
            let path = entry.path();
            let name = path.to_str().ok_or_else(|| Error::BadName(path.into()))?.trim_start_matches("./");
            if entry.file_type().is_file() {
                self.files.insert(name.into(), fs::read(path).map_err(Error::io(path))?);
            } else if !entry.file_type().is_dir() {
                return Err(Error::NotAFile(path.into()));
            } else if path.join("Chart.yaml").exists() {
                for (file, content) in Source::read(path)?.files() {
                    self.files.insert(format!("{name}/{file}").trim_start_matches("./").into(), content.into());
                }
                walk.skip_current_dir();
            }
        }
        Ok(())
    }
}

/// The charts, folders of charts and schemas that the entries of watches.yaml name.
fn paths_in(entries: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in entries.as_array().into_iter().flatten() {
        paths
            .extend([&entry["chart"], &entry["api"]["schema"]].into_iter().filter_map(Value::as_str).map(String::from));
        if let Some(Ok(Address::Folder(folder))) = entry["chart"]["repository"].as_str().map(Address::parse) {
            paths.push(folder.display().to_string());
        }
    }
    paths
}

fn place_of(written: &str) -> Result<Place, Error> {
    let path = Path::new(written);
    let mut names = Vec::new();
    for part in path.strip_prefix(HOME).unwrap_or(path).components() {
        match part {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::CurDir => {}
            Component::ParentDir => return Err(Error::OutsideProject(written.into())),
            Component::RootDir | Component::Prefix(_) => return Ok(Place::Elsewhere),
        }
    }
    Ok(Place::Project(if names.is_empty() { ".".into() } else { names.join("/") }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_local_path_of_a_watch_is_found() {
        let entries = json!([
            {"chart": "helm-charts/shop", "api": {"schema": "api/shop.yaml"}},
            {"chart": {"name": "a", "repository": "file://versions"}, "api": {"schema": {"type": "object"}}},
            {"chart": {"name": "a", "repository": "oci://example.com/charts"}},
        ]);
        assert_eq!(paths_in(&entries), ["helm-charts/shop", "api/shop.yaml", "versions"]);
    }

    #[test]
    fn a_path_leads_into_the_project_or_elsewhere() {
        let project = |path: &str| Some(Place::Project(path.into()));
        for (written, expected) in [
            ("./charts//shop/", project("charts/shop")),
            (".", project(".")),
            ("/opt/helm/helm-charts/shop", project("helm-charts/shop")),
            ("/opt/helmets/shop", Some(Place::Elsewhere)),
            ("../shop", None),
        ] {
            assert_eq!(place_of(written).ok(), expected, "{written}");
        }
    }
}
