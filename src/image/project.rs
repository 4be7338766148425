//! Which files of the project in the working directory go into its image.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use helm_chart::Source;
use walkdir::WalkDir;

use super::Error;
use crate::repository::Address;
use crate::watches::{self, IMAGE_HOME, Watch, WatchedChart};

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
    Project(PathBuf),
    /// To something that the base image or a volume has to provide.
    Elsewhere,
}

impl ProjectFiles {
    /// Reads watches.yaml, helm-charts/, and every chart and schema that a watch names. `output` is the folder
    /// that the image will be written to, if any. Needs a render's stack.
    pub fn read(watches_file: &Path, output: Option<&Path>) -> Result<Self, Error> {
        let loaded = watches::load(watches_file).map_err(|problems| Error::Watches(problems.to_string()))?;
        let mut project =
            Self { warnings: loaded.warnings.iter().map(ToString::to_string).collect(), ..Self::default() };
        let mut sources = Vec::from_iter(Path::new(CHARTS).exists().then(|| PathBuf::from(CHARTS)));
        for path in loaded.watches.iter().flat_map(paths_of) {
            match place_of(path)? {
                Place::Project(path) if path.starts_with(CHARTS) && path.exists() => {}
                Place::Project(path) => sources.push(path),
                Place::Elsewhere => {
                    project.warnings.push(format!("{} is not added, so it has to be mounted", path.display()));
                }
            }
        }
        for source in &sources {
            if let Some(output) = output.filter(|output| lies_in(output, source)) {
                return Err(Error::OutputInSource { output: output.into(), folder: source.clone() });
            }
            project.add(source)?;
        }
        project.warn_of_secrets(&loaded.watches);
        project.files.insert("watches.yaml".into(), fs::read(watches_file).map_err(Error::io(watches_file))?);
        Ok(project)
    }

    /// An image is often more public than its project.
    fn warn_of_secrets(&mut self, watches: &[Watch]) {
        for watch in watches.iter().filter(|watch| watch.chart.repository().is_some_and(|it| it.address.has_login())) {
            let kind = &watch.kind;
            self.warnings
                .push(format!("whoever gets the image can read the login in {kind}'s repository; use pullSecret"));
        }
        // The project's own hidden files, such as .env and .git, get here if the project itself is the chart.
        let tops = self.files.keys().filter_map(|name| name.split('/').next());
        let hidden: BTreeSet<_> = tops.filter(|top| top.starts_with('.') && *top != ".helmignore").collect();
        if !hidden.is_empty() {
            let names = Vec::from_iter(hidden).join(", ");
            self.warnings.push(format!("the image holds {names}; list what is private in .helmignore"));
        }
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

/// The chart or the folder of charts, and the schema, as far as they are on disk.
fn paths_of(watch: &Watch) -> impl Iterator<Item = &PathBuf> {
    let chart = match &watch.chart {
        WatchedChart::Bundled { path, .. } => Some(path),
        WatchedChart::Repository(chart) => match &chart.address {
            Address::Folder(path) => Some(path),
            Address::Indexed(_) | Address::Registry { .. } => None,
        },
    };
    chart.into_iter().chain(watch.api.as_ref().and_then(|api| api.schema_file.as_ref()))
}

fn lies_in(path: &Path, folder: &Path) -> bool {
    let (Ok(path), Ok(folder)) = (std::path::absolute(path), std::path::absolute(folder)) else { return false };
    path.strip_prefix(folder).is_ok_and(|rest| !rest.starts_with(".."))
}

fn place_of(written: &Path) -> Result<Place, Error> {
    let mut path = PathBuf::new();
    for part in written.strip_prefix(IMAGE_HOME).unwrap_or(written).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir => return Err(Error::OutsideProject(written.into())),
            Component::RootDir | Component::Prefix(_) => return Ok(Place::Elsewhere),
        }
    }
    Ok(Place::Project(if path.as_os_str().is_empty() { ".".into() } else { path }))
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(place_of(written.as_ref()).ok(), expected, "{written}");
        }
    }
}
