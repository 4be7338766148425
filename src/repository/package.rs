//! A chart that has been fetched, and its way to a loaded one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use helm_chart::{Chart, HelmVersion, Source};

use super::Error;
use super::http::Buffer;
use crate::memory::{Background, MIB};
use crate::sha256::Sha256;

/// Helm refuses a chart that unpacks to more than this.
pub(super) const MAX_ARCHIVE: usize = 100 * MIB;
/// While a chart is loaded and checked, it takes up to this many times the size of its files.
const LOADING_GROWTH: usize = 3;

#[derive(Clone)]
pub struct Package {
    /// Where it came from, for messages.
    pub origin: String,
    /// That of the OCI manifest, of the archive, or of the files in a chart's folder.
    pub digest: Sha256,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Archive(Arc<Buffer>),
    /// It is read only when it is loaded, and must then still have the digest.
    OnDisk(PathBuf),
}

impl Package {
    /// `None` for a chart in a folder.
    pub fn archive(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Archive(buffer) => Some(&buffer.bytes),
            Content::OnDisk(_) => None,
        }
    }

    /// Loads the chart on another thread, within the memory budget, and hands it to `finish` there.
    pub async fn load<T: Send + 'static>(
        &self,
        helm: HelmVersion,
        memory: &Background,
        finish: impl Fn(Chart) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let package = self.clone();
        // Charts are text, which gzip makes about eight times smaller.
        let guess = MIB + LOADING_GROWTH * 8 * self.archive().map_or(0, <[u8]>::len);
        within_budget(&self.origin, guess, memory, move |max_bytes| {
            finish(package.files(max_bytes)?.for_helm(helm).load_compressed()?)
        })
        .await
    }

    fn files(&self, max_bytes: usize) -> Result<Source, Error> {
        match &self.content {
            Content::Archive(buffer) => Ok(Source::from_archive_within(&self.origin, &buffer.bytes[..], max_bytes)?),
            Content::OnDisk(path) => {
                let (files, digest) = read_from_disk(path, max_bytes)?;
                check_digest(&self.origin, self.digest, digest)?;
                Ok(files)
            }
        }
    }
}

/// Runs `work` on another thread. It gets the most bytes that a chart's files may have.
pub(super) async fn within_budget<T: Send + 'static>(
    what: &str,
    guess: usize,
    memory: &Background,
    work: impl Fn(usize) -> Result<T, Error> + Send + Sync + 'static,
) -> Result<T, Error> {
    let is_over_limit = |error: &Error| matches!(error, Error::Chart(error) if error.is_out_of_memory());
    let limited = move |limit| work(limit / LOADING_GROWTH);
    memory.run_with_limit(guess, limited, is_over_limit).await.map_err(Error::memory(what))?
}

/// The files of a chart's folder or archive, and its digest.
pub(super) fn read_from_disk(path: &Path, max_bytes: usize) -> Result<(Source, Sha256), Error> {
    // An archive is read this way first too, which refuses one that is too large before it is held whole.
    let files = Source::read_within(path, max_bytes)?;
    if path.is_dir() {
        let digest = digest_of_files(&files);
        return Ok((files, digest));
    }
    drop(files);
    let archive = fs::read(path).map_err(Error::io(path))?;
    Ok((Source::from_archive_within(&path.display().to_string(), &archive[..], max_bytes)?, Sha256::of(&archive)))
}

/// It covers only names and contents, so copying a chart does not change it.
fn digest_of_files(source: &Source) -> Sha256 {
    let mut files: Vec<_> =
        source.files().map(|(name, bytes)| [Sha256::of(name.as_bytes()).0, Sha256::of(bytes).0]).collect();
    files.sort_unstable();
    Sha256::of(files.as_flattened().as_flattened())
}

pub(super) fn check_digest(what: &str, expected: Sha256, actual: Sha256) -> Result<(), Error> {
    if actual == expected { Ok(()) } else { Err(Error::Digest { what: what.to_owned(), expected, actual }) }
}

/// Fails for a chart that no release may move to by itself. One that lacks its templates or a subchart would render,
/// and the upgrade would then delete their objects. Needs a render's stack.
pub fn check_complete(origin: &str, chart: &Chart) -> Result<(), Error> {
    let incomplete = |lack: String| Err(Error::Incomplete { what: origin.to_owned(), lack });
    let missing = chart.missing_dependencies().join(", ");
    if !missing.is_empty() {
        return incomplete(format!("lacks the dependencies {missing}; run `helm dependency build` on it"));
    }
    if chart.templates().next().is_none() && chart.subcharts().next().is_none() && chart.crds().next().is_none() {
        return incomplete("has no templates".into());
    }
    chart.check().map_err(|error| {
        let is_fine_in_helm_4 = chart.for_helm(HelmVersion::V4).is_ok_and(|chart| chart.check().is_ok());
        if is_fine_in_helm_4 {
            Error::Incomplete {
                what: origin.to_owned(),
                lack: format!("needs `helmVersion: 4` in watches.yaml: {error}"),
            }
        } else {
            error.into()
        }
    })
}
