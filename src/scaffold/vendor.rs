//! Makes a chart whole: its own files, the subcharts that it came with, and the dependencies that it lacks.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use helm_chart::{Chart, Dependency, yaml};
use serde_json::Value;

use super::Error;
use crate::repository::{Found, Locator, Wanted, check_version};

/// Contents by path within a chart's folder.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Ends a loop of `file://` dependencies.
const DEEPEST: usize = 8;

/// A chart with nothing missing.
pub struct Vendored {
    /// As the operator will load it.
    pub chart: Chart,
    /// The chart as it was found.
    pub own: Files,
    /// The dependencies that it lacked.
    pub fetched: Files,
}

impl Vendored {
    /// Reaches the network only for what is missing.
    pub async fn new(found: &Found) -> Result<Self, Error> {
        let mut own = Files::new();
        flatten(&found.chart, "", &mut own)?;
        let mut fetched = Files::new();
        let added = Self::add_missing(found, "", &mut fetched, 0).await?;
        let mut chart = load_files(own.iter().chain(&fetched))?;
        // A .helmignore has done its work by now. In a folder it would apply again, and to subcharts too.
        if file_count(&chart) < file_count(&found.chart) + added && own.remove(".helmignore").is_some() {
            chart = load_files(own.iter().chain(&fetched))?;
        }
        Ok(Self { chart, own, fetched })
    }

    /// Returns how many files the added charts hold.
    async fn add_missing(found: &Found, prefix: &str, files: &mut Files, depth: usize) -> Result<usize, Error> {
        let missing = found.chart.missing_dependencies();
        let mut added = BTreeMap::new();
        for dependency in found.chart.dependencies().iter().filter(|it| missing.contains(&it.name.as_str())) {
            let result = Box::pin(Self::add(found, dependency, prefix, files, depth)).await;
            let (chart, name) = (found.chart.name().to_owned(), dependency.name.clone());
            let (path, count) = result.map_err(|source| Error::Dependency { chart, name, source: source.into() })?;
            // Two aliases may name one chart.
            added.insert(path, count);
        }
        Ok(added.values().sum())
    }

    /// Returns where the dependency went, and how many files it holds.
    async fn add(
        parent: &Found,
        dependency: &Dependency,
        prefix: &str,
        files: &mut Files,
        depth: usize,
    ) -> Result<(String, usize), Error> {
        let wanted = wanted(&parent.chart, dependency)?;
        if let Some(relative) = dependency.repository.strip_prefix("file://") {
            // A downloaded chart must not be able to copy the user's folders into the project.
            let base = parent.folder.as_ref().ok_or(Error::NotVendored("an archive cannot refer to a folder"))?;
            if depth == DEEPEST {
                return Err(Error::NotVendored("its file:// dependencies form a loop"));
            }
            let folder = base.join(relative);
            let local = Found { chart: Chart::load(&folder)?, folder: Some(folder) };
            if !dependency.version.is_empty() {
                check_version(&local.chart, &wanted, relative)?;
            }
            let path = format!("{prefix}charts/{}/", folder_name(local.chart.name())?);
            flatten(&local.chart, &path, files)?;
            let count = file_count(&local.chart) + Self::add_missing(&local, &path, files, depth + 1).await?;
            return Ok((path, count));
        }
        if dependency.repository.is_empty() {
            return Err(Error::NotVendored("it names no repository"));
        }
        // A bare path would be taken for a folder of versions, which only `file://` may name here.
        if !dependency.repository.contains("://")
            && !dependency.repository.starts_with('@')
            && !dependency.repository.starts_with("alias:")
        {
            return Err(Error::NotVendored("its repository is not a URL"));
        }
        let locator = Locator::default();
        let package = locator.fetch(&dependency.repository, &dependency.name, &wanted).await?;
        let chart = locator.open(&package).await?;
        let path = format!("{prefix}charts/{}.tgz", folder_name(&format!("{}-{}", chart.name(), chart.version()))?);
        files.insert(path.clone(), package.archive().unwrap_or_default().to_vec());
        Ok((path, file_count(&chart)))
    }
}

/// Loads files the way the operator will: from a folder.
pub fn load_files<'a>(files: impl IntoIterator<Item = (&'a String, &'a Vec<u8>)>) -> Result<Chart, Error> {
    let failed = |path: &Path| {
        let path = path.to_owned();
        |source| Error::Io { path, source }
    };
    let folder = tempfile::tempdir().map_err(failed(&std::env::temp_dir()))?;
    for (name, content) in files {
        let path = folder.path().join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, content))
            .map_err(failed(&path))?;
    }
    Ok(Chart::load(folder.path())?)
}

/// The version in the lock file, as long as the declaration still allows it.
fn wanted(chart: &Chart, dependency: &Dependency) -> Result<Wanted, Error> {
    let lock = chart.files().find(|(name, _)| matches!(*name, "Chart.lock" | "requirements.lock"));
    let lock = lock.and_then(|(_, bytes)| yaml::parse(&String::from_utf8_lossy(bytes)).ok()).unwrap_or(Value::Null);
    let entries =
        lock["dependencies"].as_array().into_iter().flatten().filter(|entry| entry["name"] == dependency.name);
    let allowed =
        |version: &&str| dependency.version.is_empty() || helm_chart::version_matches(&dependency.version, version);
    let locked = entries.filter_map(|entry| entry["version"].as_str()).find(allowed);
    Ok(Wanted::or_newest(locked.or(Some(&dependency.version)))?)
}

fn flatten(chart: &Chart, prefix: &str, files: &mut Files) -> Result<(), Error> {
    files.extend(chart.files().map(|(name, content)| (format!("{prefix}{name}"), content.to_vec())));
    for subchart in chart.subcharts() {
        let has_namesake = chart.subcharts().filter(|other| other.name() == subchart.name()).count() > 1;
        let suffix = if has_namesake { format!("-{}", subchart.version()) } else { String::new() };
        flatten(
            subchart,
            &format!("{prefix}charts/{}/", folder_name(&format!("{}{suffix}", subchart.name()))?),
            files,
        )?;
    }
    Ok(())
}

fn file_count(chart: &Chart) -> usize {
    chart.files().count() + chart.subcharts().map(file_count).sum::<usize>()
}

/// The name, once it is known to be safe as that of a folder and in a comment.
pub fn folder_name(name: &str) -> Result<&str, Error> {
    // Helm passes over a subchart whose folder starts with a dot or an underscore.
    let is_odd = |c: char| c.is_control() || (c.is_whitespace() && c != ' ') || "/\\".contains(c);
    if name.is_empty() || name.starts_with(['.', '_']) || name.contains(is_odd) {
        return Err(Error::BadName(name.to_owned()));
    }
    Ok(name)
}
