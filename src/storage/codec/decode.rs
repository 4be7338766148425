//! Reads any Helm 3 or 4 record, within the memory budget. Whoever can write Secrets can forge one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use crc32fast::Hasher;
use flate2::bufread::GzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{DRAWS, GZIP_HEADER, Packed, stored_header};
use crate::json::{self, Raw};
use crate::memory::{MIB, Reservation, Reserved, Share, Shortage};
use crate::storage::RecordedChart;
use crate::storage::record::{Content, Info};

const INFO_START: &[u8] = b",\"first_deployed\":";
/// Real manifests shrink to a twentieth at best, so a Secret cannot hold this much of one.
const MAX_UNPACKED: usize = 128 * MIB;
/// Helm's record has about ten fields.
const MAX_FIELDS: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is not a Helm 3 release record")]
    Unreadable,
    #[error(transparent)]
    Memory(#[from] Shortage),
}

/// The size of the record's JSON, as the file announces it.
pub fn unpacked_size(file: &[u8]) -> usize {
    match file.last_chunk() {
        Some(size) if is_gzip(file) => u32::from_le_bytes(*size) as usize,
        _ => file.len(),
    }
}

/// The most that reading the record of `content` takes: the file three times, its JSON, and each field twice.
pub fn memory_to_decode(content: &Content, packed: &Packed) -> usize {
    let lists = json::struct_size(json::bytes(&(&content.hooks, &content.draws)));
    3 * packed.len() + packed.unpacked + 2 * (packed.unpacked - content.chart.json_len() + lists)
}

/// A record of ours also gives back its compressed parts.
pub fn decode(file: &[u8], memory: &Share) -> Result<(Content, Info, Option<Packed>), DecodeError> {
    // The file stays in memory twice: for the chart, and as the compressed parts.
    let mut held = memory.reserve(2 * file.len())?;
    let text = unpack(file, memory)?;
    let (mut content, info) = parse(file, &text, memory, &mut held)?;
    content.memory = Arc::new(held);
    Ok((content, info, recover(file, &text)))
}

fn is_gzip(file: &[u8]) -> bool {
    file.starts_with(&GZIP_HEADER[..3])
}

fn unpack<'f>(file: &'f [u8], memory: &Share) -> Result<Reserved<Cow<'f, [u8]>>, DecodeError> {
    if !is_gzip(file) {
        return Ok(memory.reserve_nothing().covering(file.into()));
    }
    let size = unpacked_size(file);
    // The decoder checks the size and the checksum only when it is asked for more than there is.
    let mut unpacked = GzDecoder::new(file).take(size as u64 + 1);
    let is_whole = |read: io::Result<u64>| read.is_ok_and(|read| read == size as u64);
    // A corrupt file may announce any size, and must not pass for one that is only large.
    if size > MAX_UNPACKED || (size > memory.headroom() && !is_whole(io::copy(&mut unpacked, &mut io::sink()))) {
        return Err(DecodeError::Unreadable);
    }
    let reservation = memory.reserve(size)?;
    let mut text = Vec::with_capacity(size + 1);
    if !is_whole(unpacked.read_to_end(&mut text).map(|read| read as u64)) {
        return Err(DecodeError::Unreadable);
    }
    Ok(reservation.covering(text.into()))
}

fn recover(file: &[u8], text: &[u8]) -> Option<Packed> {
    let (head, tail) = text.split_at(memchr::memmem::rfind(text, INFO_START)?);
    let stream = file.strip_prefix(&GZIP_HEADER)?.split_last_chunk::<8>()?.0;
    let stream = stream.strip_suffix(tail)?.strip_suffix(&stored_header(tail.len().try_into().ok()?, true))?;
    let mut crc = Hasher::new();
    crc.update(head);
    Some(Packed { parts: vec![stream.into()], crc, unpacked: head.len() })
}

/// `text` is what `file` unpacks to. `held` grows by what the content takes.
fn parse(file: &[u8], text: &[u8], memory: &Share, held: &mut Reservation) -> Result<(Content, Info), DecodeError> {
    #[derive(Deserialize, Default)]
    struct WholeInfo {
        #[serde(default)]
        notes: String,
        #[serde(flatten)]
        info: Info,
    }
    let mut fields = Fields { left: BTreeMap::new(), memory, held };
    let is_map = Raw::of(text).each_field(|name, value| {
        if fields.left.len() <= MAX_FIELDS {
            fields.left.insert(name, value);
        }
    });
    if !is_map || fields.left.len() > MAX_FIELDS {
        return Err(DecodeError::Unreadable);
    }
    let WholeInfo { notes, info } = fields.take("info")?;
    let content = Content {
        name: fields.take("name")?,
        namespace: fields.take("namespace")?,
        revision: fields.take("version")?,
        chart: match fields.left.remove("chart") {
            Some(Raw(chart)) if is_gzip(file) => {
                RecordedChart::in_file(chart, file, chart.as_ptr().addr() - text.as_ptr().addr())
            }
            chart => RecordedChart::from_json(chart.unwrap_or(Raw::NULL).0),
        },
        config: fields.take_raw("config")?,
        manifest: Arc::new(fields.take("manifest")?),
        hooks: fields.take("hooks")?,
        notes,
        draws: match fields.take(DRAWS) {
            Err(DecodeError::Unreadable) => Vec::new(),
            draws => draws?,
        },
        rest: fields.take_rest()?,
        memory: Arc::default(),
    };
    Ok((content, info))
}

/// The fields of a record that have not been decoded yet.
struct Fields<'a> {
    left: BTreeMap<Cow<'a, str>, Raw<'a>>,
    memory: &'a Share,
    held: &'a mut Reservation,
}

impl Fields<'_> {
    fn take<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, DecodeError> {
        let value = self.left.remove(name).unwrap_or(Raw::NULL);
        let size = json::struct_size(value.0);
        self.held.grow_by(size)?;
        // serde holds text once more while it unescapes it, and a struct once more if it keeps unknown fields.
        let _buffer = self.memory.reserve(size)?;
        Ok(value.parse::<Option<T>>().ok_or(DecodeError::Unreadable)?.unwrap_or_default())
    }

    fn take_raw(&mut self, name: &str) -> Result<Box<RawValue>, DecodeError> {
        let value = self.left.remove(name).unwrap_or(Raw::NULL);
        self.held.grow_by(name.len() + value.0.len())?;
        value.parse().ok_or(DecodeError::Unreadable)
    }

    fn take_rest(&mut self) -> Result<BTreeMap<String, Box<RawValue>>, DecodeError> {
        let names: Vec<String> = self.left.keys().map(|name| name.to_string()).collect();
        names.into_iter().map(|name| self.take_raw(&name).map(|value| (name, value))).collect()
    }
}
