//! Finds a project's Dockerfiles and manifests by what they hold, since their places differ between layouts.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use helm_chart::yaml;
use regex::Regex;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::yaml_text::{self, Keys};
use super::{Kind, Migration};
use crate::json::{self, items};
use crate::scaffold::text::pattern;
use crate::scaffold::{Error, operator_chart, watches_file};

/// These hold other people's files, or objects that are never deployed.
const SKIPPED_FOLDERS: [&str; 6] = ["bin", "node_modules", "test", "testdata", "tests", "vendor"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Default)]
pub struct Files {
    /// The path and the text of each.
    pub dockerfiles: Vec<(String, String)>,
    pub manifests: Vec<Manifest>,
    /// The templates of charts that may deploy the operator itself.
    pub templates: Vec<String>,
}

/// An object, or a patch, and where it is written.
pub struct Manifest {
    pub path: String,
    /// Which of the file's documents has it.
    pub document: usize,
    /// Where it is in that document. This is empty unless it is an item of a List.
    pub keys: Keys,
    pub object: Value,
    /// Whether the file lies beside a kustomization and none lists it, as with most scaffolded patches.
    pub is_unused: bool,
}

impl Manifest {
    pub fn is(&self, kind: &str) -> bool {
        self.object["kind"] == kind
    }

    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// `make bundle` fills in the roles and the Deployment of the one in config/, so only the others count.
    pub fn is_bundled_service_version(&self) -> bool {
        self.is("ClusterServiceVersion") && !self.path.starts_with("config/")
    }

    /// Edits its document, as [`Migration::edit`] does a file.
    pub fn edit(
        &self,
        migration: &mut Migration,
        why: &str,
        by_hand: &str,
        change: impl FnOnce(&str) -> Option<String>,
    ) -> Result<(), Error> {
        migration.edit(&self.path, why, by_hand, |text| yaml_text::in_document(text, self.document, change))
    }
}

impl Files {
    pub fn find(root: &Path, kinds: &[Kind], migration: &mut Migration) -> Result<Self, Error> {
        let mut files = Self::default();
        let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !is_skipped(root, entry, kinds);
        for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => files.read(root, entry.path(), kinds, migration)?,
                Ok(_) => {}
                Err(error) => migration.notes.push(format!("A folder was left out: {error}")),
            }
        }
        mark_unused(&mut files.manifests);
        Ok(files)
    }

    fn read(&mut self, root: &Path, file: &Path, kinds: &[Kind], migration: &mut Migration) -> Result<(), Error> {
        static DOCKERFILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(^|[._-])(docker|container)file($|[._-])"));
        static MATTERS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r#"kind"?\s*:\s*["']?(CustomResourceDef|(Cluster)?Role|Deployment|ClusterServiceV|ControllerMan)"#)
        });

        let Some(path) = file.strip_prefix(root).ok().and_then(Path::to_str) else { return Ok(()) };
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_kustomization = KUSTOMIZATIONS.contains(&name);
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_manifest = is_kustomization || ["yaml", "yml", "json"].contains(&extension);
        let is_dockerfile = DOCKERFILE.is_match(name) && !["md", "dockerignore", "bak", "orig"].contains(&extension);
        if !is_manifest && !is_dockerfile {
            return Ok(());
        }
        let bytes = fs::read(file).map_err(Error::io(path))?;
        // A stray byte in a comment matters only if the file needs an edit, which then reports it.
        let text = yaml::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
        if !is_manifest {
            self.dockerfiles.push((path.to_owned(), text));
        } else if is_in_templates(file) {
            let is_ours = text.contains("leader-elect") || kinds.iter().any(|kind| text.contains(&kind.group));
            if is_ours && MATTERS.is_match(&text) {
                self.templates.push(path.to_owned());
            }
        } else if is_kustomization || MATTERS.is_match(&text) || text.contains("/args") {
            match manifests(path, &text) {
                Ok(manifests) => self.manifests.extend(manifests),
                Err(error) if is_kustomization || MATTERS.is_match(&text) => {
                    migration.to_do.push(format!("{path} is not valid YAML, so it was left out: {error}"));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}

fn is_skipped(root: &Path, entry: &DirEntry, kinds: &[Kind]) -> bool {
    // A folder that is named after a version holds a bundle that has been released.
    static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^v?\d+\.\d+"));

    let name = entry.file_name().to_string_lossy();
    let is_watched_chart = || kinds.iter().any(|kind| root.join(&kind.chart) == entry.path());
    let is_other_project = || entry.path().join(watches_file::FILE).exists();
    let is_generated = || root.join(operator_chart::FOLDER) == entry.path() && operator_chart::is_generated(root);
    let is_skipped_folder = || {
        SKIPPED_FOLDERS.contains(&&*name)
            || is_generated()
            || VERSION.is_match(&name)
            || is_watched_chart()
            || is_other_project()
    };
    name.starts_with('.') || (entry.file_type().is_dir() && is_skipped_folder())
}

fn is_in_templates(file: &Path) -> bool {
    file.ancestors().any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists())
}

pub fn manifests(path: &str, text: &str) -> Result<Vec<Manifest>, yaml::Error> {
    let mut manifests = Vec::new();
    for (document, range) in yaml_text::documents(text).into_iter().enumerate() {
        // Reading the whole file gives an error with the right line.
        let object = yaml::parse(&text[range]).map_err(|error| yaml::documents(text).err().unwrap_or(error))?;
        let mut add =
            |keys, object| manifests.push(Manifest { path: path.to_owned(), document, keys, object, is_unused: false });
        if object["kind"] == "List" {
            for (index, item) in items(&object["items"]).iter().enumerate() {
                add(vec!["items".to_owned(), index.to_string()], item.clone());
            }
        } else {
            add(Vec::new(), object);
        }
    }
    Ok(manifests)
}

fn mark_unused(manifests: &mut [Manifest]) {
    let is_kustomization = |it: &Manifest| KUSTOMIZATIONS.iter().any(|name| Path::new(&it.path).ends_with(name));
    let mut folders = HashSet::new();
    let mut listed = HashSet::new();
    for kustomization in manifests.iter().filter(|manifest| is_kustomization(manifest)) {
        let folder = kustomization.folder();
        folders.insert(folder.to_owned());
        listed.insert(PathBuf::from(&kustomization.path));
        json::each_string(&kustomization.object, &mut |path| {
            listed.insert(resolved(folder, path));
        });
    }
    for manifest in manifests {
        manifest.is_unused = folders.contains(manifest.folder()) && !listed.contains(Path::new(&manifest.path));
    }
}

fn resolved(folder: &str, path: &str) -> PathBuf {
    let mut resolved = PathBuf::from(folder);
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => resolved.push(name),
            _ => {}
        }
    }
    resolved
}
