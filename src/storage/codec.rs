//! The gzipped JSON in a record.
//!
//! It is one deflate stream made of three parts that are compressed apart: the chart, once for all releases; the
//! revision's content, once for the revision; and the few bytes of `info` that change with its status, not at all.
//! Any gzip reader sees an ordinary file. `codec/benchmark.rs` measures what this saves over plain gzip.

#[cfg(test)]
mod benchmark;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, Weak};

use crc32fast::Hasher;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::DeflateEncoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::record::{Content, Info};
use crate::json;
use crate::sync::lock;

const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const INFO_START: &[u8] = b",\"first_deployed\":";
/// Helm ignores this field, and drops it when it rewrites the record.
const DRAWS: &str = "helm_operator_draws";
/// Far above any real record, and low enough that a forged one cannot exhaust memory.
const MAX_UNPACKED: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
#[error("it is not a Helm 3 release record")]
pub struct Unreadable;

/// The start of a deflate stream, ending on a byte boundary.
#[derive(Clone)]
pub struct Packed {
    parts: Vec<Arc<[u8]>>,
    crc: Hasher,
    unpacked: usize,
}

impl Packed {
    fn of(pieces: &[&[u8]], level: Compression) -> Self {
        let mut encoder = DeflateEncoder::new(Vec::new(), level);
        let mut crc = Hasher::new();
        for piece in pieces {
            crc.update(piece);
            encoder.write_all(piece).expect("writing to memory cannot fail");
        }
        encoder.flush().expect("writing to memory cannot fail");
        Self { parts: vec![encoder.get_ref()[..].into()], crc, unpacked: pieces.iter().map(|piece| piece.len()).sum() }
    }

    fn then(mut self, next: Self) -> Self {
        self.parts.extend(next.parts);
        self.crc.combine(&next.crc);
        self.unpacked += next.unpacked;
        self
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    /// The whole gzip file.
    pub fn finish(mut self, info: &Info) -> Vec<u8> {
        let info = Info { description: json::shorten(info.description.clone(), 1000), ..info.clone() };
        let tail = [b",", &json::bytes(&info)[1..], b"}"].concat();
        self.crc.update(&tail);
        let mut file = Vec::with_capacity(self.len() + tail.len() + 32);
        file.extend(GZIP_HEADER);
        for part in &self.parts {
            file.extend_from_slice(part);
        }
        let mut blocks = tail.chunks(u16::MAX.into()).peekable();
        while let Some(block) = blocks.next() {
            file.extend(stored_header(block.len() as u16, blocks.peek().is_none()));
            file.extend_from_slice(block);
        }
        file.extend(self.crc.finalize().to_le_bytes());
        file.extend(((self.unpacked + tail.len()) as u32).to_le_bytes());
        file
    }
}

fn stored_header(length: u16, is_last: bool) -> [u8; 5] {
    let [low, high] = length.to_le_bytes();
    [is_last.into(), low, high, !low, !high]
}

pub fn pack(content: &Content) -> Packed {
    pack_chart(&content.chart).then(Packed::of(&[&middle(content)], Compression::new(2)))
}

/// As small as it gets, for a record near the limit.
pub fn pack_tightly(content: &Content) -> Packed {
    Packed::of(&[b"{\"chart\":", content.chart.as_bytes(), &middle(content)], Compression::best())
}

fn pack_chart(chart: &Arc<str>) -> Packed {
    static CHARTS: Mutex<Vec<(Weak<str>, Packed)>> = Mutex::new(Vec::new());
    let mut charts = lock(&CHARTS);
    charts.retain(|(chart, _)| chart.strong_count() > 0);
    let key = Arc::downgrade(chart);
    charts.iter().find(|(known, _)| known.ptr_eq(&key)).map(|(_, packed)| packed.clone()).unwrap_or_else(|| {
        let packed = Packed::of(&[b"{\"chart\":", chart.as_bytes()], Compression::default());
        charts.push((key, packed.clone()));
        packed
    })
}

/// The JSON between the chart and the changing part of `info`.
fn middle(content: &Content) -> Vec<u8> {
    fn field(out: &mut Vec<u8>, name: &str, value: &impl serde::Serialize) {
        out.push(b',');
        out.extend(json::bytes(&name));
        out.push(b':');
        serde_json::to_writer(out, value).expect("writing to memory cannot fail");
    }
    let mut out = Vec::with_capacity(content.manifest.len() * 9 / 8 + 1024);
    field(&mut out, "name", &content.name);
    field(&mut out, "namespace", &content.namespace);
    field(&mut out, "version", &content.revision);
    field(&mut out, "config", &content.config);
    field(&mut out, "manifest", &content.manifest);
    field(&mut out, "hooks", &content.hooks);
    if !content.draws.is_empty() {
        field(&mut out, DRAWS, &content.draws);
    }
    for (name, value) in &content.rest {
        field(&mut out, name, value);
    }
    out.extend(b",\"info\":{\"notes\":");
    out.extend(json::bytes(&content.notes));
    out
}

/// Reads any Helm 3 or 4 record. One of ours also gives back its compressed parts.
pub fn decode(file: &[u8]) -> Result<(Content, Info, Option<Packed>), Unreadable> {
    if !file.starts_with(&GZIP_HEADER[..3]) {
        return parse(file).map(|(content, info)| (content, info, None));
    }
    let announced = file.last_chunk().map_or(0, |size| u64::from(u32::from_le_bytes(*size)));
    let mut text = Vec::with_capacity(announced.min(MAX_UNPACKED) as usize + 1);
    GzDecoder::new(file).take(MAX_UNPACKED).read_to_end(&mut text).map_err(|_| Unreadable)?;
    let (content, info) = parse(&text)?;
    Ok((content, info, recover(file, &text)))
}

fn recover(file: &[u8], text: &[u8]) -> Option<Packed> {
    let (head, tail) = text.split_at(memchr::memmem::rfind(text, INFO_START)?);
    let stream = file.strip_prefix(&GZIP_HEADER)?.split_last_chunk::<8>()?.0;
    let stream = stream.strip_suffix(tail)?.strip_suffix(&stored_header(tail.len().try_into().ok()?, true))?;
    let mut crc = Hasher::new();
    crc.update(head);
    Some(Packed { parts: vec![stream.into()], crc, unpacked: head.len() })
}

fn parse(text: &[u8]) -> Result<(Content, Info), Unreadable> {
    fn take<T: DeserializeOwned + Default>(
        fields: &mut BTreeMap<String, &RawValue>,
        name: &str,
    ) -> Result<T, Unreadable> {
        let value = fields.remove(name).map_or("null", RawValue::get);
        serde_json::from_str::<Option<T>>(value).map(Option::unwrap_or_default).map_err(|_| Unreadable)
    }
    #[derive(Deserialize, Default)]
    struct WholeInfo {
        #[serde(default)]
        notes: String,
        #[serde(flatten)]
        info: Info,
    }
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(text).map_err(|_| Unreadable)?;
    let WholeInfo { notes, info } = take(&mut fields, "info")?;
    let content = Content {
        name: take(&mut fields, "name")?,
        namespace: take(&mut fields, "namespace")?,
        revision: take(&mut fields, "version")?,
        chart: fields.remove("chart").map_or("null", RawValue::get).into(),
        config: take(&mut fields, "config")?,
        manifest: take(&mut fields, "manifest")?,
        hooks: take(&mut fields, "hooks")?,
        notes,
        draws: take(&mut fields, DRAWS).unwrap_or_default(),
        rest: fields.into_iter().map(|(name, value)| (name, value.to_owned())).collect(),
    };
    Ok((content, info))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::storage::ReleaseStatus;

    fn unzip(file: &[u8]) -> Value {
        let mut text = Vec::new();
        GzDecoder::new(file).read_to_end(&mut text).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    #[test]
    fn a_record_of_another_writer_is_rewritten_whole_and_then_changes_status_without_compressing_again() {
        let info = json!({"first_deployed": "a", "last_deployed": "b", "deleted": "", "description": "d", "status": "deployed", "notes": "n"});
        let mut expected = json!({
            "name": "x", "namespace": "ns", "version": 2, "info": info, "chart": {"metadata": {"name": "c"}},
            "config": {"first_deployed": 1}, "manifest": "m", "hooks": [], "apply_method": "ssa",
        });
        let (content, mut info, packed) = decode(&json::bytes(&expected)).unwrap();
        assert!(packed.is_none());
        assert_eq!(unzip(&pack_tightly(&content).finish(&info)), expected);

        let (_, _, packed) = decode(&pack(&content).finish(&info)).unwrap();
        info.status = ReleaseStatus::Superseded;
        expected["info"]["status"] = "superseded".into();
        assert_eq!(unzip(&packed.unwrap().finish(&info)), expected);
    }

    #[test]
    fn a_cut_record_is_unreadable() {
        let (content, info, _) = decode(b"{}").unwrap();
        let file = pack(&content).finish(&info);
        assert!((0..file.len()).all(|length| decode(&file[..length]).is_err()));
    }
}
