//! Charts from folders and archives, sound and unsound.

use std::io::Read;
use std::os::unix::fs::symlink;

use flate2::write::GzEncoder;
use helm_chart::{Chart, KubeVersion};
use serde_json::json;
use tar::{EntryType, Header};

use crate::support::{Fixture, helm, helm_template, template};

const LIST_FILES: &str = "{{ range $name, $_ := .Files }}# {{ $name }}\n{{ end }}";
const CHART_YAML: &[u8] = b"{apiVersion: v2, name: top, version: 1.0.0}";

#[test]
fn helmignore_leaves_out_what_helm_leaves_out() {
    let names = ["a.txt", "b.md", "docs/a.txt", "docs/deep/b.md", "x/docs", "templates/.swap", ".hidden"];
    let mut fixture = names.iter().fold(Fixture::of(LIST_FILES), |it, name| it.file(name, "{{"));
    for rules in ["*.txt", "/a.txt\r\n# b.md", "docs/", "docs", "docs/*.txt", "\u{FEFF}[^a].m?", "!*.txt", "**/a", "["]
    {
        fixture = fixture.file(".helmignore", rules);
        fixture.agrees(&[]);
    }
}

#[test]
fn a_chart_that_helm_packaged_renders_the_same() {
    let out = tempfile::tempdir().unwrap();
    let package =
        |fixture: &Fixture| helm(&["package", fixture.path().to_str().unwrap(), "-d", out.path().to_str().unwrap()]);
    package(&Fixture::of(LIST_FILES).chart("", "sub", "").file("crds/b.yaml", "kind: B\n")).unwrap();
    let fixture = Fixture::of(LIST_FILES)
        .file("charts/sub-1.0.0.tgz", std::fs::read(out.path().join("sub-1.0.0.tgz")).unwrap())
        .file("charts/_ignored/Chart.yaml", "[")
        .chart("charts/lib/", "lib", "type: library")
        .file("charts/lib/templates/never.yaml", "{{ not a template")
        .file("crds/a.json", "\u{FEFF}{}")
        .file(&format!("{}/long", "folder/".repeat(30)), "");
    assert!(fixture.agrees(&[]).unwrap().contains("top/charts/sub/crds/b.yaml"));
    package(&fixture).unwrap();
    let archive = out.path().join("top-1.0.0.tgz");
    assert_eq!(template(&archive, &[]).unwrap(), helm_template(&archive, &[]).unwrap());
}

#[test]
fn unsound_metadata_is_refused() {
    for text in [
        "version: 1.0.0",
        "name: a",
        "{name: a/b, version: 1}",
        "{name: a, version: one}",
        "{name: a, version: 1, type: app}",
        "{name: a, version: 1, keywords: a}",
        "{name: a, version: 1, maintainers: [null]}",
        "{name: a, version: 1, type: library}",
        "{name: a, version: 1, kubeVersion: <1.20}",
    ] {
        assert_eq!(Fixture::of("a: 1").file("Chart.yaml", text).agrees(&[]), None, "{text}");
    }
}

#[test]
fn values_read_the_same_however_they_were_saved() {
    let clean = "name: é\nlist:\n  - 1\n";
    let windows = format!("\u{FEFF}---\n# comment\n{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [clean.as_bytes(), windows.as_bytes(), &utf16, r#"{"name": "é", "list": [1]}"#.as_bytes()] {
        let output = Fixture::of("# {{ toJson .Values }}").file("values.yaml", bytes).agrees(&[]);
        assert!(output.unwrap().contains(r#"{"list":[1],"name":"é"}"#));
    }
}

#[test]
fn kube_versions_are_read_as_helm_reads_them() {
    let fixture = Fixture::of("# {{ toString .Capabilities.KubeVersion }}");
    for text in ["1.30", "v1.30.2", "1.30.2-gke.1", "1.030.2.4", "1", "01.2", "x"] {
        let helms = helm_template(fixture.path(), &["--kube-version", text]).ok();
        let ours = KubeVersion::parse(text).ok().map(|it| format!("# {{{} {} {}}}", it.version, it.major, it.minor));
        assert_eq!(ours.as_deref(), helms.as_ref().and_then(|output| output.lines().last()), "{text}");
    }
}

#[test]
fn the_digest_follows_content_into_subcharts() {
    let digest =
        |name: &str, content: &str| Fixture::new().chart("charts/sub/", "sub", "").file(name, content).load().digest();
    assert_eq!(digest("charts/sub/a", "1"), digest("charts/sub/a", "1"));
    for (name, content) in [("charts/sub/a", "2"), ("charts/sub/b", "1"), ("a", "1")] {
        assert_ne!(digest("charts/sub/a", "1"), digest(name, content));
    }
}

#[test]
fn a_chart_describes_itself() {
    let chart = Fixture::of("a: 1")
        .chart("", "top", "appVersion: 2.0.1\ndependencies: [{name: absent, repository: 'file://x'}, {name: sub}]")
        .file("values.yaml", "port: 80\nshare: 0.5")
        .chart("charts/sub/", "sub", "")
        .load();
    assert_eq!((chart.name(), chart.version(), chart.app_version()), ("top", "1.0.0", "2.0.1"));
    assert_eq!(json!(chart.values()), json!({"port": 80, "share": 0.5}));
    assert_eq!(chart.missing_dependencies(), ["absent"]);
    assert_eq!(chart.templates().collect::<Vec<_>>(), [("templates/it.yaml", &b"a: 1"[..])]);
}

#[test]
fn links_are_followed_only_inside_the_chart() {
    let outside = Fixture::new();
    let linked = |target: &std::path::Path| {
        let fixture = Fixture::of("# {{ .Files.Get \"link\" }}").file("real", "content");
        symlink(target, fixture.path().join("link")).unwrap();
        fixture.render(json!({})).map_or_else(|error| error.to_string(), |rendered| rendered.manifest)
    };
    assert!(linked("real".as_ref()).contains("# content"));
    assert!(linked(&outside.path().join("Chart.yaml")).contains("leads out of the chart"));
    assert!(linked(".".as_ref()).contains("a link makes a loop"));
}

/// An archive with a sound `Chart.yaml`, and then whatever `add` writes.
fn archive(add: impl FnOnce(&mut dyn FnMut(&str, EntryType, &str, u64))) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut append = |name: &str, kind, link: &str, size, content: &mut dyn Read| {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_link_name_literal(link).unwrap();
        header.set_size(size);
        header.set_cksum();
        builder.append(&header, content.take(size)).unwrap();
    };
    append("top/Chart.yaml", EntryType::Regular, "", CHART_YAML.len() as u64, &mut &*CHART_YAML);
    add(&mut |name, kind, link, size| append(name, kind, link, size, &mut std::io::repeat(b'a')));
    builder.into_inner().unwrap().finish().unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let message = Chart::from_archive(bytes).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn an_archive_cannot_reach_out_of_its_folder() {
    for name in ["top/../x", "top//etc/x", "top/a/../../x", "x", r"top\..\x", "top/c:/x"] {
        assert_refused(&archive(|add| add(name, EntryType::Regular, "", 1)), "outside the chart's folder");
    }
    for (kind, target) in [(EntryType::Symlink, "/x"), (EntryType::Symlink, "../x"), (EntryType::Link, "top/../x")] {
        assert_refused(&archive(|add| add("top/link", kind, target, 0)), "leads out of the chart");
    }
    assert!(Chart::from_archive(&archive(|add| add("top/a/link", EntryType::Symlink, "../Chart.yaml", 0))).is_ok());
}

#[test]
fn oversized_and_damaged_archives_are_refused() {
    assert_refused(&archive(|add| add("top/big", EntryType::Regular, "", (5 << 20) + 1)), "larger than 5 MiB");
    assert_refused(
        &archive(|add| (0..20_000).for_each(|_| add("top/a", EntryType::Regular, "", 0))),
        "more than 20000 files",
    );
    assert_refused(&archive(|add| add("name", EntryType::GNULongName, "", 1 << 20)), "a header is too long");
    assert_refused(&archive(|_| ())[..40], "damaged");
    assert_refused(CHART_YAML, "not a chart");
}

#[test]
fn the_files_of_a_chart_together_have_a_limit() {
    let fixture = Fixture::new();
    for index in 0..21 {
        std::fs::File::create(fixture.path().join(index.to_string())).unwrap().set_len(5 << 20).unwrap();
    }
    assert!(Chart::load(fixture.path()).unwrap_err().to_string().contains("larger than 100 MiB"));
}
