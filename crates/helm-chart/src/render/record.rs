//! The chart as Helm's release record holds it: the top chart's files, and no subcharts.

use std::fmt;
use std::io::{self, BufWriter, Read, Write};
use std::sync::Arc;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcWriter};
use go_template::Map;
use serde_json::Value;

use super::objects;
use crate::package::{Content, Metadata, Package};
use crate::values::{map_to_json, to_json};

/// The JSON for the `chart` field of Helm's release record, compressed as the record will be. Clones share it.
#[derive(Clone)]
pub struct StoredChart {
    deflated: Arc<[u8]>,
    crc32: u32,
    json_len: usize,
}

impl StoredChart {
    /// Deflate blocks that end on a byte boundary. None is marked as the last and none refers to earlier data, so they
    /// can be copied into the middle of a gzip stream.
    pub fn deflated(&self) -> &Arc<[u8]> {
        &self.deflated
    }

    /// The CRC-32 of the JSON, for the end of that stream.
    pub fn crc32(&self) -> u32 {
        self.crc32
    }

    /// The length of the JSON, in bytes.
    pub fn json_len(&self) -> usize {
        self.json_len
    }

    /// Unpacks the JSON.
    pub fn to_json(&self) -> String {
        let mut json = String::with_capacity(self.json_len);
        let inflated = DeflateDecoder::new(&self.deflated[..]).take(self.json_len as u64).read_to_string(&mut json);
        inflated.expect("this process deflated that much text");
        json
    }
}

impl fmt::Debug for StoredChart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("StoredChart").field("json_len", &self.json_len).finish_non_exhaustive()
    }
}

/// What the JSON is written from.
pub(super) struct RecordedChart<'a> {
    pub(super) package: &'a Package,
    pub(super) metadata: &'a Metadata,
    pub(super) defaults: &'a Map,
}

impl RecordedChart<'_> {
    pub(super) fn to_json(&self) -> Arc<str> {
        let mut json = Vec::new();
        self.write(&mut json).expect("writing to memory cannot fail");
        str::from_utf8(&json).expect("JSON is UTF-8").into()
    }

    pub(super) fn compress(&self) -> StoredChart {
        let mut encoder = CrcWriter::new(DeflateEncoder::new(Vec::new(), Compression::default()));
        let mut buffered = BufWriter::new(&mut encoder);
        self.write(&mut buffered).and_then(|()| buffered.flush()).expect("writing to memory cannot fail");
        drop(buffered);
        let deflated = encoder.get_ref().get_ref()[..].into();
        StoredChart { deflated, crc32: encoder.crc().sum(), json_len: encoder.crc().amount() as usize }
    }

    /// Written by hand because nearly all of it is base64, megabytes of it, which needs no escaping and no second copy.
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(
            out,
            r#"{{"metadata":{},"lock":{},"values":{},"schema":"#,
            to_json(&objects::metadata(self.metadata)),
            self.package.lock.as_ref().unwrap_or(&Value::Null),
            Value::from(map_to_json(self.defaults)),
        )?;
        match self.package.schema_file() {
            Some(schema) => write_content(out, schema)?,
            None => write!(out, "null")?,
        }
        write_files(out, "templates", self.package.templates())?;
        write_files(out, "files", self.package.plain_files())?;
        write!(out, "}}")
    }
}

fn write_files<'a>(
    out: &mut dyn Write,
    key: &str,
    files: impl Iterator<Item = (&'a str, &'a Content)>,
) -> io::Result<()> {
    write!(out, r#","{key}":["#)?;
    for (index, (name, content)) in files.enumerate() {
        write!(out, r#"{}{{"name":{},"data":"#, if index == 0 { "" } else { "," }, Value::from(name))?;
        write_content(out, content)?;
        write!(out, "}}")?;
    }
    write!(out, "]")
}

fn write_content(out: &mut dyn Write, content: &Content) -> io::Result<()> {
    write!(out, "\"")?;
    let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
    encoder.write_all(&content.read())?;
    write!(encoder.finish()?, "\"")
}
