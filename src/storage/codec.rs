//! The gzipped JSON in a record.
//!
//! It is one deflate stream made of three parts that are compressed apart: the chart, once for all releases; the
//! revision's content, once for the revision; and the few bytes of `info` that change with its status, not at all.
//! Any gzip reader sees an ordinary file. `codec/benchmark.rs` measures what this saves over plain gzip.

#[cfg(test)]
mod benchmark;
mod decode;

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex};

use crc32fast::Hasher;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use helm_chart::StoredChart;

pub use decode::{DecodeError, decode, memory_to_decode, unpacked_size};

use super::record::{Content, Info};
use crate::json;
use crate::sync::lock;

const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const CHART_START: &[u8] = br#"{"chart":"#;
/// Helm ignores this field, and drops it when it rewrites the record.
const DRAWS: &str = "helm_operator_draws";
/// The compressor's tables and buffers.
const COMPRESSOR: usize = 400 << 10;
/// The level of each revision's own part.
const QUICK: Compression = Compression::new(2);
const MAX_SPARE_ENCODERS: usize = 4;

/// Encoders of the level `QUICK`. An encoder's memory is aligned, and glibc before 2.38 often cannot use a freed block for
/// the next aligned one. With a new encoder for each revision, the heap could grow to twice the memory that is in use.
static SPARE_ENCODERS: Mutex<Vec<DeflateEncoder<Vec<u8>>>> = Mutex::new(Vec::new());

/// The start of a deflate stream, ending on a byte boundary.
#[derive(Clone)]
pub struct Packed {
    parts: Vec<Arc<[u8]>>,
    crc: Hasher,
    unpacked: usize,
}

/// Compresses what is written to it.
struct Packer {
    encoder: DeflateEncoder<Vec<u8>>,
    crc: Hasher,
    unpacked: usize,
}

impl Write for Packer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.encoder.write_all(bytes)?;
        self.crc.update(bytes);
        self.unpacked += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
    }
}

impl Packed {
    fn of(level: Compression, write: impl FnOnce(&mut BufWriter<&mut Packer>) -> io::Result<()>) -> Self {
        let spare = if level == QUICK { lock(&SPARE_ENCODERS).pop() } else { None };
        let encoder = spare.unwrap_or_else(|| DeflateEncoder::new(Vec::new(), level));
        let mut packer = Packer { encoder, crc: Hasher::new(), unpacked: 0 };
        let mut out = BufWriter::with_capacity(32 << 10, &mut packer);
        write(&mut out).and_then(|()| out.flush()).expect("writing to memory cannot fail");
        drop(out);
        let Packer { mut encoder, crc, unpacked } = packer;
        let parts = vec![encoder.get_ref()[..].into()];
        if level == QUICK && encoder.reset(Vec::new()).is_ok() {
            let mut spares = lock(&SPARE_ENCODERS);
            spares.push(encoder);
            spares.truncate(MAX_SPARE_ENCODERS);
        }
        Self { parts, crc, unpacked }
    }

    /// The start of the record, up to the end of its chart.
    fn of_chart(chart: &StoredChart) -> Self {
        let start = [&stored_header(CHART_START.len() as u16, false), CHART_START].concat();
        let mut crc = Hasher::new();
        crc.update(CHART_START);
        crc.combine(&Hasher::new_with_initial_len(chart.crc32(), chart.json_len() as u64));
        Self {
            parts: vec![start.into(), chart.deflated().clone()],
            crc,
            unpacked: CHART_START.len() + chart.json_len(),
        }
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

/// The most memory that packing takes, which is when nothing can be compressed.
pub fn memory_to_pack(content: &Content) -> usize {
    COMPRESSOR + content.size()
}

/// How much `pack` has to compress.
pub fn bytes_to_pack(content: &Content) -> usize {
    content.size() + if content.chart.deflated().is_some() { 0 } else { content.chart.json_len() }
}

pub fn pack(content: &Content) -> Packed {
    let chart = match content.chart.deflated() {
        Some(chart) => Packed::of_chart(chart),
        None => Packed::of(Compression::default(), |out| write_chart(out, content)),
    };
    chart.then(Packed::of(QUICK, |out| write_middle(out, content)))
}

/// As small as it gets, for a record near the limit.
pub fn pack_tightly(content: &Content) -> Packed {
    Packed::of(Compression::best(), |out| write_chart(out, content).and_then(|()| write_middle(out, content)))
}

fn write_chart(out: &mut impl Write, content: &Content) -> io::Result<()> {
    out.write_all(CHART_START)?;
    content.chart.write_json(out)
}

/// Writes the JSON between the chart and the changing part of `info`.
fn write_middle(out: &mut impl Write, content: &Content) -> io::Result<()> {
    fn field(out: &mut impl Write, name: &str, value: &impl serde::Serialize) -> io::Result<()> {
        write!(out, ",{}:", json::string(&name))?;
        Ok(serde_json::to_writer(out, value)?)
    }
    field(out, "name", &content.name)?;
    field(out, "namespace", &content.namespace)?;
    field(out, "version", &content.revision)?;
    field(out, "config", &content.config)?;
    field(out, "manifest", &*content.manifest)?;
    field(out, "hooks", &content.hooks)?;
    if !content.draws.is_empty() {
        field(out, DRAWS, &content.draws)?;
    }
    for (name, value) in &content.rest {
        field(out, name, value)?;
    }
    out.write_all(br#","info":{"notes":"#)?;
    Ok(serde_json::to_writer(out, &content.notes)?)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::bufread::GzDecoder;
    use serde_json::{Value, json};

    use super::*;
    use crate::memory::{Budget, MIB, Share, Shortage, Size};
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
        let (content, mut info, packed) = decode(&json::bytes(&expected), &Share::default()).unwrap();
        assert!(packed.is_none());
        assert_eq!(unzip(&pack_tightly(&content).finish(&info)), expected);

        let (_, _, packed) = decode(&pack(&content).finish(&info), &Share::default()).unwrap();
        info.status = ReleaseStatus::Superseded;
        expected["info"]["status"] = "superseded".into();
        assert_eq!(unzip(&packed.unwrap().finish(&info)), expected);
    }

    #[test]
    fn a_chart_that_stayed_compressed_is_written_whole_when_the_content_changes() {
        let chart = json!({"metadata": {"name": "c", "appVersion": "2"}, "files": ["é".repeat(50_000)]});
        let mut file = flate2::write::GzEncoder::new(Vec::new(), Compression::default());
        file.write_all(&json::bytes(&json!({"a": "b", "chart": chart, "name": "x"}))).unwrap();
        let (mut content, info, _) = decode(&file.finish().unwrap(), &Share::default()).unwrap();
        assert_eq!((&*content.chart.info.name, &*content.chart.info.app_version), ("c", "2"));
        content.notes = "new".into();
        for packed in [pack(&content), pack_tightly(&content)] {
            assert_eq!(unzip(&packed.finish(&info))["chart"], chart);
        }
    }

    #[test]
    fn reading_a_record_takes_no_more_than_was_checked_before_it_was_written() {
        let hooks = vec![crate::testing::hook(json!({"events": ["test"], "manifest": "a: {}"})); 1000];
        let manifests = ["a: {}\n".repeat(100_000), "\"".repeat(100_000), "#".repeat(100_000)];
        for (manifest, hooks) in manifests.iter().flat_map(|manifest| [(manifest, &hooks[..]), (manifest, &[])]) {
            let content = crate::testing::content(manifest, hooks);
            let packed = pack(&content);
            let memory = Share::new(&Budget::new(48 * MIB), Size::Large);
            decode(&packed.clone().finish(&Info::default()), &memory).unwrap();
            // The description of the revision is added later, and is small.
            assert!(memory.peak() <= memory_to_decode(&content, &packed) + 4096, "{}", &manifest[..5]);
        }
    }

    #[test]
    fn a_cut_record_is_unreadable_whatever_size_it_seems_to_announce() {
        let memory = Share::new(&Budget::new(6 * MIB), Size::Large);
        let (content, info, _) = decode(b"{}", &memory).unwrap();
        let file = pack(&content).finish(&info);
        assert!((0..file.len()).all(|length| matches!(decode(&file[..length], &memory), Err(DecodeError::Unreadable))));
    }

    #[test]
    fn a_sound_record_that_does_not_fit_is_not_taken_for_a_corrupt_one() {
        let hooks = vec![crate::testing::hook(json!({})); 10_000];
        for content in [crate::testing::content(&"a".repeat(2 * MIB), &[]), crate::testing::content("", &hooks)] {
            let file = pack(&content).finish(&Info::default());
            let decode_within = |mib| decode(&file, &Share::new(&Budget::new(mib * MIB), Size::Large));
            assert!(matches!(decode_within(3), Err(DecodeError::Memory(Shortage::NeverFits { .. }))));
            assert_eq!(decode_within(96).unwrap().0.size(), content.size());
        }
    }
}
