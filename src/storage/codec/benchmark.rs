//! Compares the codec with compressing the whole record for each write. `docs/performance.md` has the command.
//!
//! The times mean something only with `--release`. Any build checks that each encoding holds the whole record.

use std::hint::black_box;
use std::io::{Read, Write};
use std::time::Instant;

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use helm_chart::{Capabilities, Chart, Offline, Release, Request, Values};

use super::{decode, pack, pack_tightly};
use crate::storage::RecordedChart;
use crate::storage::record::{Content, Info};
use crate::testing;

const REVISIONS: u32 = 200;
/// A revision is stored as pending, as deployed and as superseded.
const WRITES: usize = 3;

#[test]
fn three_parts_against_plain_gzip() {
    let thread = std::thread::Builder::new().stack_size(helm_chart::STACK_SIZE);
    let content = thread.spawn(render).unwrap().join().unwrap();
    let info = Info::default();
    let mut text = Vec::new();
    GzDecoder::new(&pack(&content).finish(&info)[..]).read_to_end(&mut text).unwrap();
    let (stored, ..) = decode(&text, &Default::default()).unwrap();
    assert_eq!(stored.chart.info, content.chart.info);
    let mut tightly = Vec::new();
    GzDecoder::new(&pack_tightly(&content).finish(&info)[..]).read_to_end(&mut tightly).unwrap();
    assert!(tightly == text);
    assert_eq!(stored.manifest, content.manifest);

    measure("three parts", &text, || {
        let packed = pack(&content);
        [(); WRITES].map(|()| packed.clone().finish(&info))
    });
    for level in [2, 6] {
        measure(&format!("plain gzip -{level}"), &text, || [(); WRITES].map(|()| gzip(&text, level)));
    }
}

/// The first revision of the chart that the variable `CHART` names.
fn render() -> Content {
    let path = std::env::var("CHART").unwrap_or("helm-charts/nginx".into());
    let chart = Chart::load(path.as_ref()).unwrap();
    let release = Release { name: "db".into(), namespace: "shop".into(), revision: 1, is_install: true };
    let capabilities = Capabilities::default();
    let request = Request { release: &release, values: &Values::new(), capabilities: &capabilities, host: &Offline };
    let rendered = chart.render_release(&request).unwrap();
    Content {
        chart: RecordedChart::rendered(&chart, rendered.stored_chart),
        ..testing::content(&rendered.manifest, &[])
    }
}

fn gzip(text: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn measure(name: &str, text: &[u8], store_revision: impl Fn() -> [Vec<u8>; WRITES]) {
    let [file, ..] = store_revision();
    let mut decoded = Vec::new();
    GzDecoder::new(&file[..]).read_to_end(&mut decoded).unwrap();
    assert_eq!(decoded, text, "{name} stores another record");

    let started = Instant::now();
    for _ in 0..REVISIONS {
        black_box(store_revision());
    }
    println!("{name}: {:.2?} for each revision, {} bytes", started.elapsed() / REVISIONS, file.len());
}
