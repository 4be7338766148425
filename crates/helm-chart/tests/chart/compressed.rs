//! Charts that hold their files compressed.

use std::io::Read;

use helm_chart::{Chart, CrdFile, Offline, RenderedRelease, Source, Values};

use crate::support::{Fixture, on_large_stack, render, render_release, request};

const FILE_LEN: usize = 1 << 20;

/// A chart with a large CRD, a large file, and a subchart that is off and has a large template.
fn fixture(template: &str) -> Fixture {
    let large = |start: &str| format!("{start}\n{}", "# padding\n".repeat(FILE_LEN / 10));
    Fixture::of(template)
        .chart("", "top", "dependencies: [{name: sub, version: 1.0.0, condition: use}]")
        .file("values.yaml", large("use: false"))
        .file("values.schema.json", format!(r#"{{"title": "{}", "required": ["use"]}}"#, "x".repeat(FILE_LEN)))
        .file("crds/it.yaml", large("kind: CustomResourceDefinition"))
        .file("README.md", large("Read me"))
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/templates/it.yaml", large("kind: Secret"))
}

fn compressed(fixture: &Fixture) -> Chart {
    Source::read(fixture.path()).unwrap().load_compressed().unwrap()
}

#[test]
fn a_compressed_chart_gives_what_a_plain_one_does() {
    let fixture = fixture(r#"a: {{ .Files.Get "README.md" | sha256sum }}"#);
    let (plain, compressed) = (fixture.load(), compressed(&fixture));
    let values: Values = [("use".to_owned(), true.into())].into_iter().collect();
    let expected = render(&plain, &values, &Offline).unwrap();

    for chart in [&plain, &compressed] {
        let RenderedRelease { manifest, crds, stored_chart, .. } = render_release(chart, &values).unwrap();
        assert!(manifest == expected.manifest && manifest.contains("kind: Secret"));
        assert!(crds.iter().map(CrdFile::read).eq(expected.crds.clone()));
        assert!(stored_chart.to_json() == *expected.stored_chart);
        assert_eq!(crds[0].digest(), plain.crds().next().unwrap().digest());
    }
    assert_eq!(compressed.digest(), plain.digest());
    assert!(compressed.files().eq(plain.files()));
}

#[test]
fn a_stored_chart_can_be_copied_into_a_gzip_file() {
    let stored = render_release(&fixture("a: 1").load(), &Values::new()).unwrap().stored_chart;
    let header = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    let last_block = [1, 0, 0, 0xff, 0xff];
    let trailer = [stored.crc32().to_le_bytes(), (stored.json_len() as u32).to_le_bytes()].concat();
    let file = [&header[..], stored.deflated(), &last_block, &trailer].concat();

    let mut json = String::new();
    flate2::read::GzDecoder::new(&file[..]).read_to_string(&mut json).unwrap();
    assert!(json == stored.to_json());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["metadata"]["name"], "top");
}

#[test]
fn only_what_every_render_needs_stays_unpacked() {
    for (template, files_kept) in [("a: 1", 0), (r#"a: {{ .Files.Get "README.md" | len }}"#, 2)] {
        let fixture = fixture(template);
        let held = on_large_stack(|| {
            allocation_counter::measure(|| {
                let chart = compressed(&fixture);
                chart.digest();
                chart.render_release(&request(&Values::new(), &Offline)).unwrap();
                std::mem::forget(chart);
            })
        });
        assert_eq!(held.bytes_current as usize / FILE_LEN, files_kept, "{template}: {held:?}");
    }
}
