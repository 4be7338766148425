//! From the output of templates to documents and hooks.

use helm_chart::{Hook, Offline};
use serde_json::json;

use crate::support::{BOTH_HELMS, Fixture, helm_template, render, rounds, soup};

#[test]
fn documents_are_split_and_ordered_as_helm_does() {
    #[rustfmt::skip]
    const LINES: &[&str] = &[
        "---\n", "---\n", "--- \n", "---", "\n", "  \n", "\r\n", "# note\n", "kind: Service\n", "kind: Secret\n", "Kind: Pod\n",
        "kind: Zebra\n", "kind: Apple\n", "kind: 1\n", "a: <no value>\n", "metadata: {annotations: {helm.sh/hook: test}}\n",
        "metadata: {annotations: {helm.sh/hook: 'pre-install,crd-install'}}\n", "metadata:\n",
        "kind: ValidatingWebhookConfiguration\n", "\u{a0}",
    ];
    let mut rendered = 0;
    for mut rng in rounds(25) {
        let names = ["a.yaml", "b/c.txt", "B.yaml", "_partial.yaml", "b/NOTES.txt"];
        let mut fixture = names
            .iter()
            .fold(Fixture::new(), |it, name| it.file(&format!("templates/{name}"), soup(&mut rng, LINES, 8)));
        for helm in BOTH_HELMS {
            fixture = fixture.for_helm(helm);
            rendered += fixture.agrees(&[]).into_iter().count();
        }
    }
    assert!(rendered >= 16, "Helm refused all but {rendered} cases");
}

#[test]
fn a_document_with_a_misshapen_head_is_refused() {
    for text in [
        "text",
        "- a",
        "kind: [a]",
        "metadata: a",
        "metadata: {name: {}}",
        "metadata: {annotations: [a]}",
        "metadata: {annotations: {a: {}}}",
        "a: .inf",
        "a: {{ `{{ b }}` }}",
    ] {
        assert_eq!(Fixture::of(text).agrees(&[]), None, "{text}");
    }
}

#[test]
fn hooks_and_notes_are_kept_out_of_the_manifest() {
    let job = "kind: Job\nmetadata:\n  name: migrate\n  annotations:\n    helm.sh/hook: Pre-Install, test-success\n    \
        helm.sh/hook-weight: -5\n    helm.sh/hook-delete-policy: hook-succeeded, before-hook-creation";
    let rendered = Fixture::of(&format!("kind: Service\n---\n{job}"))
        .file("templates/NOTES.txt", "Hello, {{ .Release.Name }}\n")
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/templates/NOTES.txt", "not shown")
        .render(json!({}))
        .unwrap();
    assert_eq!(rendered.manifest, "---\n# Source: top/templates/it.yaml\nkind: Service\n");
    assert_eq!(rendered.notes, "Hello, rel\n");
    let hook = Hook {
        name: "migrate".into(),
        kind: "Job".into(),
        path: "top/templates/it.yaml".into(),
        manifest: job.into(),
        events: vec!["pre-install".into(), "test".into()],
        weight: -5,
        delete_policies: vec!["hook-succeeded".into(), "before-hook-creation".into()],
    };
    assert_eq!(rendered.hooks, [hook]);
}

#[test]
fn templates_run_in_helms_order() {
    let count = r#"{{ $_ := set .Release "turn" (add1 .Release.turn) }}# {{ .Release.turn }}"#;
    let names = ["templates/a.yaml", "templates/b.yaml", "templates/a/b.yaml", "charts/sub/templates/a.yaml"];
    let fixture = names.iter().fold(Fixture::new().chart("charts/sub/", "sub", ""), |it, name| it.file(name, count));
    assert!(fixture.agrees(&[]).unwrap().contains("# 4"));
}

#[test]
fn selecting_templates_agrees_with_show_only() {
    let fixture = Fixture::of("kind: A\n---\nkind: B").file("templates/more/other.yaml", "kind: C");
    let stream = fixture.agrees(&[]).unwrap();
    for pattern in ["templates/it.yaml", "templates/*", "*/*/o?her.yaml"] {
        let ours: String =
            helm_chart::select_templates(&stream, pattern).iter().map(|it| format!("---\n{it}\n")).collect();
        assert_eq!(ours, helm_template(fixture.path(), &["--show-only", pattern]).unwrap());
    }
}

#[test]
fn a_large_document_is_judged_by_its_own_text_on_every_render() {
    let chart = Fixture::of("kind: Secret\n---\n{{ repeat 5000 \"# padding\\n\" }}kind: {{ .Values.kind }}").load();
    let first_kind = |kind: &str| {
        let rendered = render(&chart, json!({"kind": kind}).as_object().unwrap(), &Offline).ok()?;
        rendered.manifest.lines().find_map(|line| line.strip_prefix("kind: ")).map(str::to_owned)
    };
    for _ in 0..2 {
        assert_eq!(first_kind("Namespace").unwrap(), "Namespace");
        assert_eq!(first_kind("Service").unwrap(), "Secret");
        assert_eq!(first_kind("["), None);
    }
}
