//! A chart's files before anything is made of them.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::Chart;
use crate::package::{Allowance, Compressor, Package, RawFiles, archive, folder};
use crate::{Error, HelmVersion};

/// The files of a chart as they were saved, for those who copy a chart as well as load it.
#[derive(Debug, Clone)]
pub struct Source {
    origin: String,
    files: RawFiles,
    allowance: Allowance,
    helm: HelmVersion,
}

impl Source {
    /// Reads a folder, leaving out what its `.helmignore` names, or a `.tgz` file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_within(path, usize::MAX)
    }

    /// As [`Source::read`], for files of at most `max_bytes` in all. Those of packed subcharts count when the chart is
    /// loaded. [`Error::is_out_of_memory`] tells that limit from a fault in the chart.
    pub fn read_within(path: &Path, max_bytes: usize) -> Result<Self, Error> {
        let origin = path.components().as_path().display().to_string();
        if path.is_dir() {
            let mut allowance = Allowance::new(max_bytes);
            return Ok(Self { files: folder::read(path, &mut allowance)?, origin, allowance, helm: HelmVersion::V3 });
        }
        let file = std::fs::File::open(path).map_err(|error| Error::file(&origin, error))?;
        Self::from_archive_within(&origin, BufReader::new(file), max_bytes)
    }

    /// Reads the bytes of a `.tgz` file, which errors call `origin`.
    pub fn from_archive(origin: &str, bytes: impl BufRead) -> Result<Self, Error> {
        Self::from_archive_within(origin, bytes, usize::MAX)
    }

    /// As [`Source::from_archive`], with the limit of [`Source::read_within`].
    pub fn from_archive_within(origin: &str, bytes: impl BufRead, max_bytes: usize) -> Result<Self, Error> {
        let mut allowance = Allowance::new(max_bytes);
        let files = archive::read(bytes, origin, &mut allowance)?;
        Ok(Self { files, origin: origin.to_owned(), allowance, helm: HelmVersion::V3 })
    }

    /// Has the chart load and render as it does in this version of Helm, rather than in Helm 3.
    pub fn for_helm(self, helm: HelmVersion) -> Self {
        Self { helm, ..self }
    }

    /// Every name and content, those under `charts/` too. No name leads out of the chart's folder.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files.iter().map(|(name, bytes)| (name.as_str(), &**bytes))
    }

    /// Makes a chart of the files.
    pub fn load(self) -> Result<Chart, Error> {
        self.assemble(None)
    }

    /// Makes a chart that holds its files compressed, for a process that keeps the chart for long.
    ///
    /// A render leaves unpacked only what every render needs: the templates of the charts that take part, and the files
    /// of a chart whose templates use `.Files`. [`Chart::files`], [`Chart::templates`] and [`Chart::schema`] leave
    /// unpacked whatever they return.
    pub fn load_compressed(self) -> Result<Chart, Error> {
        self.assemble(Some(&mut Compressor::new()))
    }

    fn assemble(mut self, compressor: Option<&mut Compressor>) -> Result<Chart, Error> {
        Ok(Chart::new(&Package::assemble(self.files, &self.origin, self.helm, 0, compressor, &mut self.allowance)?))
    }
}
