//! The `chart` field of a record. Its JSON can take megabytes and is seldom read, so it stays compressed.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use flate2::bufread::{DeflateDecoder, GzDecoder};
use helm_chart::{Chart, StoredChart};
use serde::Deserialize;

use crate::json::Raw;
use crate::memory::MIB;

/// A real Chart.yaml is far smaller, even with its list of changes. A forged one could hold a name of any length.
const MAX_METADATA: usize = MIB;

#[derive(Clone, Default)]
pub struct RecordedChart {
    pub info: ChartInfo,
    json: Json,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartInfo {
    pub name: String,
    pub version: String,
    pub app_version: String,
}

#[derive(Clone)]
enum Json {
    /// The chart compressed it once for all of its releases.
    Rendered(StoredChart),
    /// It is this part of the gzip file that the record was read from.
    InFile { file: Arc<[u8]>, part: Range<usize> },
    /// The record was not compressed, and so is small.
    Text(Arc<str>),
}

impl Default for Json {
    fn default() -> Self {
        Self::Text("null".into())
    }
}

impl RecordedChart {
    pub fn rendered(chart: &Chart, json: StoredChart) -> Self {
        let [name, version, app_version] = [chart.name(), chart.version(), chart.app_version()].map(str::to_owned);
        Self { info: ChartInfo { name, version, app_version }, json: Json::Rendered(json) }
    }

    pub fn from_json(json: &str) -> Self {
        Self { info: info_in(json), json: Json::Text(json.into()) }
    }

    /// `json` starts at the byte `start` of what `file` unpacks to.
    pub(super) fn in_file(json: &str, file: &[u8], start: usize) -> Self {
        Self { info: info_in(json), json: Json::InFile { file: file.into(), part: start..start + json.len() } }
    }

    pub(super) fn json_len(&self) -> usize {
        match &self.json {
            Json::Rendered(chart) => chart.json_len(),
            Json::InFile { part, .. } => part.len(),
            Json::Text(text) => text.len(),
        }
    }

    /// The JSON as deflate blocks of its own, if it is at hand in that form.
    pub(super) fn deflated(&self) -> Option<&StoredChart> {
        match &self.json {
            Json::Rendered(chart) => Some(chart),
            Json::InFile { .. } | Json::Text(_) => None,
        }
    }

    pub(super) fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let (mut unpacked, part): (Box<dyn Read>, _) = match &self.json {
            Json::Rendered(chart) => (Box::new(DeflateDecoder::new(&chart.deflated()[..])), 0..chart.json_len()),
            Json::InFile { file, part } => (Box::new(GzDecoder::new(&file[..])), part.clone()),
            Json::Text(text) => return out.write_all(text.as_bytes()),
        };
        io::copy(&mut unpacked.by_ref().take(part.start as u64), &mut io::sink())?;
        io::copy(&mut unpacked.take(part.len() as u64), out).map(drop)
    }
}

fn info_in(chart: &str) -> ChartInfo {
    let metadata = Raw(chart).at(&["metadata"]);
    Some(metadata).filter(|metadata| metadata.0.len() <= MAX_METADATA).and_then(Raw::parse).unwrap_or_default()
}
