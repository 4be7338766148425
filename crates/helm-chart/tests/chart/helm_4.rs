//! Each way in which Helm 4 differs from Helm 3. Both must be matched, and every case must tell them apart.

use helm_chart::HelmVersion;
use serde_json::json;

use crate::support::{BOTH_HELMS, Fixture};

const VALUES: &str = "# {{ toJson .Values }}";

#[track_caller]
fn assert_both_agree_and_differ(fixture: Fixture, flags: &[&str]) {
    let by_helm_3 = fixture.agrees(flags);
    let by_helm_4 = fixture.for_helm(HelmVersion::V4).agrees(flags);
    assert!(by_helm_4.is_some(), "Helm 4 refuses the case");
    assert_ne!(by_helm_3, by_helm_4);
}

#[test]
fn nulls_in_defaults_are_dropped() {
    let defaults = "a: null\nb: {c: null, d: {e: null}, f: 1}\nlist: [null, {g: null}]";
    for flags in [&[][..], &["--set", "a=null,b.c=null,b.f=null,b.new=null,new=null"]] {
        assert_both_agree_and_differ(Fixture::of(VALUES).file("values.yaml", defaults), flags);
    }
}

#[test]
fn the_documents_of_a_values_file_are_merged() {
    let documents = "---\na: {b: 1, c: [1]}\n--- # more\n\n---\na: {c: [2], d: null}\n";
    assert_both_agree_and_differ(Fixture::of(VALUES).file("values.yaml", documents), &[]);
    let fixture = Fixture::of(VALUES).file("given.yaml", documents);
    let given = fixture.path().join("given.yaml");
    assert_both_agree_and_differ(fixture, &["-f", given.to_str().unwrap()]);

    let error = HelmVersion::V4.parse_values("given.yaml", b"a: 1\n---\nb: 1\nc: d: e\n").unwrap_err();
    assert!(error.to_string().starts_with("given.yaml:4: "), "{error}");
}

#[test]
fn set_json_takes_an_object() {
    assert_both_agree_and_differ(
        Fixture::of(VALUES),
        &["--set-json", "a.b=1", "--set-json", r#" {"a": {"c": 1000000}}"#],
    );
}

#[test]
fn a_last_document_keeps_its_end() {
    assert_both_agree_and_differ(
        Fixture::of("kind: A\n\n---\nkind: B\ntext: |+\n  kept\n\n").file("templates/z.yaml", "kind: C"),
        &[],
    );
}

#[test]
fn webhooks_are_installed_before_unknown_kinds_and_uninstalled_first() {
    let kinds = ["Apple", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService"];
    assert_both_agree_and_differ(Fixture::of(&kinds.map(|kind| format!("kind: {kind}")).join("\n---\n")), &[]);
    let mut uninstalled = kinds;
    uninstalled.sort_by_key(|kind| HelmVersion::V4.uninstall_order(kind));
    assert_eq!(uninstalled, [kinds[1], kinds[2], kinds[3], kinds[0]]);
}

#[test]
fn objects_and_functions_differ() {
    for pipeline in [
        "toJson .Chart",
        r#"printf "%#v" .Subcharts.sub.Chart"#,
        ".Chart.Absent",
        r#"(set .Chart "Name" "other").Name"#,
        r#"mustToYaml (dict "a" 1)"#,
        r#"mustToToml (dict "a" 1) | quote"#,
        r#"toToml (dict "a" 1e6 "b" 1e-7 "c" 2.0 "d" 0.5) | quote"#,
        r#"list (typeOf .) (typeOf .Values) (typeOf .Template) (typeOf (.Values.Table "sub"))"#,
        r#"list (typeOf .Capabilities) (typeOf .Capabilities.KubeVersion) (typeOf .Capabilities.APIVersions)"#,
        ".Capabilities.APIVersions",
        r#"semverCompare ">=4.2.0" .Capabilities.HelmVersion.Version"#,
        ".Capabilities.HelmVersion.KubeClientVersion",
        "with .Capabilities.KubeVersion }}{{ . }} {{ list . .String .GitVersion (toJson .) }}{{ end",
    ] {
        let fixture = Fixture::of(&format!("# {{{{ {pipeline} }}}}"))
            .chart("", "top", "annotations: {a: b}\ndependencies: [{name: sub, version: '*', import-values: [data]}]")
            .chart("charts/sub/", "sub", "");
        assert_both_agree_and_differ(fixture, &[]);
    }
}

#[test]
fn the_must_converters_fail_where_the_others_hide_it() {
    for pipeline in [r#"mustToYaml (float64 "NaN")"#, "mustToToml (list (dict))"] {
        assert_eq!(Fixture::of(&format!("# {{{{ {pipeline} }}}}")).for_helm(HelmVersion::V4).agrees(&[]), None);
    }
}

#[test]
fn a_change_to_the_chart_object_ends_with_its_render() {
    let fixture = Fixture::of(r#"# {{ .Chart.Name }}{{ $_ := set .Chart "Name" "other" }}"#).for_helm(HelmVersion::V4);
    let chart = fixture.load();
    for _ in 0..2 {
        let rendered = crate::support::render(&chart, &Default::default(), &helm_chart::Offline).unwrap();
        assert!(rendered.manifest.ends_with("# top\n"), "{}", rendered.manifest);
    }
}

#[test]
fn a_reference_to_a_urn_allows_anything() {
    let schema = json!({"properties": {"a": {"$ref": "urn:example:thing"}}});
    assert_both_agree_and_differ(Fixture::of(VALUES).file("values.schema.json", schema.to_string()), &["--set", "a=1"]);
}

#[test]
fn a_vendors_suffix_does_not_count_against_a_charts_kube_version() {
    for helm in BOTH_HELMS {
        assert!(Fixture::of(VALUES).chart("", "top", "kubeVersion: '>=1.30'").for_helm(helm).agrees(&[]).is_some());
    }
}
