//! Loads any bytes as a chart archive. No name in a chart that loads may lead out of its folder.

#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use helm_chart::Source;
use tar::{EntryType, Header};

// Checksums stop almost every mutation, so the input is also tried with valid gzip and tar around it.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    load(bytes);
    load(&gzip(bytes));
    load(&gzip(&tar(bytes)));
});

fn load(archive: &[u8]) {
    let Ok(source) = Source::from_archive("fuzz", archive) else { return };
    for (name, _) in source.files() {
        assert!(!name.starts_with('/') && name.split(['/', '\\']).all(|part| part != ".."), "{name:?}");
    }
    if let Ok(chart) = source.load() {
        let _ = chart.check();
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

/// Form feeds separate entries. Each has a byte for its type, a line with its name, and then its content.
fn tar(bytes: &[u8]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (&kind, entry) in bytes.split(|&byte| byte == b'\x0c').filter_map(<[u8]>::split_first) {
        let (name, content) = entry.split_at(entry.iter().position(|&byte| byte == b'\n').unwrap_or(entry.len()));
        let mut header = Header::new_gnu();
        // `set_path` would refuse the very names that matter.
        header.as_old_mut().name.iter_mut().zip(name).for_each(|(slot, byte)| *slot = *byte);
        header.set_entry_type(EntryType::new(kind));
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).expect("writing to memory cannot fail");
    }
    builder.into_inner().expect("writing to memory cannot fail")
}
