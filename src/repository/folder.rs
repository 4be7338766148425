//! A folder whose entries are versions of charts, each a folder or a `.tgz` file.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use helm_chart::yaml;

use super::package::{Content, Package, check_complete, check_digest, read_from_disk, within_budget};
use super::{Entry, Error, Listing, Purpose, Request};
use crate::memory::MIB;
use crate::sha256::Sha256;
use crate::sync::offload;

/// A chart that is being copied can be valid and still lack templates. So a change counts only once it has stayed the
/// same for this long.
const SETTLE_TIME: Duration = Duration::from_secs(2);

pub struct Folder {
    path: PathBuf,
    request: Request,
}

impl Folder {
    pub(super) fn new(path: &Path, request: Request) -> Self {
        Self { path: path.to_owned(), request }
    }

    /// An entry that is broken, or still changing, stays as `previous` has it.
    pub(super) async fn list(&self, previous: &Listing) -> Result<Listing, Error> {
        let folder = self.path.clone();
        let paths = offload(move || candidates(&folder)).await.map_err(Error::io(&self.path))?;
        let (mut entries, mut changed, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for path in &paths {
            let before = previous.entries.iter().find(|entry| Path::new(&entry.location) == path);
            match self.digest_of(path).await {
                Ok(None) => {}
                Ok(Some(digest)) if before.is_some_and(|before| before.digest == Some(digest)) => {
                    entries.extend(before.cloned())
                }
                result => changed.push((path, result, before)),
            }
        }
        if self.request.purpose == Purpose::Operator && changed.iter().any(|(_, digest, _)| digest.is_ok()) {
            tokio::time::sleep(SETTLE_TIME).await;
        }
        for (path, digest, before) in changed {
            match async { self.entry(path, digest?).await }.await {
                Ok(entry) => entries.extend(entry),
                Err(error) => {
                    skipped.push(error.to_string());
                    entries.extend(before.cloned());
                }
            }
        }
        // Of two entries with one version the first by name counts, whichever has changed.
        entries.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(Listing { skipped, ..Listing::new(entries) })
    }

    pub(super) fn fetch(&self, listing: &Listing, version: &str, digest: Option<Sha256>) -> Result<Package, Error> {
        let lacking = || listing.lacks(self.path.display(), &self.request.chart, version);
        let entry = listing.entry(version).ok_or_else(lacking)?;
        let listed = entry.digest.ok_or_else(lacking)?;
        check_digest(&entry.location, digest.unwrap_or(listed), listed)?;
        Ok(package(Path::new(&entry.location), listed))
    }

    /// `None` for a chart of another name.
    async fn digest_of(&self, path: &Path) -> Result<Option<Sha256>, Error> {
        let (what, path, name) = (path.display().to_string(), path.to_owned(), self.request.chart.clone());
        let read = move |max_bytes| {
            // Another chart is passed over before its files are read, since they may be large or broken.
            if fs::read(path.join("Chart.yaml")).is_ok_and(|text| names_another(&text, &name)) {
                return Ok(None);
            }
            let (files, digest) = read_from_disk(&path, max_bytes)?;
            let is_another = files.files().any(|(file, text)| file == "Chart.yaml" && names_another(text, &name));
            Ok((!is_another).then_some(digest))
        };
        within_budget(&what, MIB, &self.request.memory, read).await
    }

    /// Reads the chart again, so this fails if it has changed since it had `digest`.
    async fn entry(&self, path: &Path, digest: Option<Sha256>) -> Result<Option<Entry>, Error> {
        let Some(digest) = digest else { return Ok(None) };
        let package = package(path, digest);
        let origin = package.origin.clone();
        let describe =
            move |chart| check_complete(&origin, &chart).map(|()| Entry::new(chart.version(), Some(digest), &origin));
        package.load(self.request.helm, &self.request.memory, describe).await
    }
}

fn package(path: &Path, digest: Sha256) -> Package {
    Package { origin: path.display().to_string(), digest, content: Content::OnDisk(path.to_owned()) }
}

fn names_another(chart_yaml: &[u8], name: &str) -> bool {
    let metadata = yaml::decode(chart_yaml).and_then(|text| yaml::parse(&text)).unwrap_or_default();
    metadata["name"].as_str().is_some_and(|other| other != name)
}

/// The entries that look like charts, through symbolic links. A folder that is a chart itself is its only entry.
fn candidates(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_chart = |path: &Path| path.join("Chart.yaml").is_file();
    if is_chart(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let is_archive = path.extension().is_some_and(|extension| extension == "tgz") && path.is_file();
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && (is_archive || is_chart(&path)) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
