//! What a render takes from its host and tells its caller, and that renders don't affect one another.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use helm_chart::{Consulted, Host, Offline, Values};
use serde_json::{Value, json};

use crate::support::{Fixture, render};

struct Scripted;

impl Host for Scripted {
    fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Values, String> {
        match kind {
            "Secret" => Err("secrets is forbidden".into()),
            _ => Ok(Values::from_iter([("asked".into(), json!([api_version, kind, namespace, name, 1000000]))])),
        }
    }

    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(1_000_000_000).unwrap()
    }

    fn fill_random(&self, buf: &mut [u8]) {
        buf.fill(0);
    }
}

#[test]
fn lookups_time_and_randomness_come_from_the_host() {
    let run = |text| render(&Fixture::of(text).load(), &Values::new(), &Scripted);
    let manifest = run(r#"# {{ (lookup "v1" "Pod" "ns" "web").asked }} {{ now | unixEpoch }} {{ randBytes 3 }}"#)
        .unwrap()
        .manifest;
    assert!(manifest.ends_with("# [v1 Pod ns web 1000000] 1000000000 AAAA\n"), "{manifest}");
    assert!(run(r#"{{ lookup "v1" "Secret" "" "" }}"#).unwrap_err().to_string().contains("secrets is forbidden"));
}

#[test]
fn a_render_reports_what_it_consulted() {
    let consulted =
        |pipeline: &str| Fixture::of(&format!("# {{{{ {pipeline} }}}}")).render(json!({})).unwrap().consulted;
    assert_eq!(consulted("and false now"), Consulted::default());
    assert_eq!(consulted("now"), Consulted { clock: true, ..Consulted::default() });
    assert_eq!(consulted("uuidv4"), Consulted { randomness: true, ..Consulted::default() });
    assert_eq!(consulted(".Capabilities.KubeVersion.Minor"), Consulted { kube_version: true, ..Consulted::default() });
    assert_eq!(
        consulted("len .Capabilities.APIVersions"),
        Consulted { all_api_versions: true, ..Consulted::default() }
    );
    assert_eq!(
        consulted(r#"or (.Capabilities.APIVersions.Has "x/v1") (.Capabilities.APIVersions.Has "v1")"#),
        Consulted { api_versions: [("v1".into(), true), ("x/v1".into(), false)].into(), ..Consulted::default() },
    );
}

#[test]
fn integers_in_a_request_stay_integers() {
    let fixture = Fixture::of("# {{ .Values.given }} {{ .Values.default }}").file("values.yaml", "default: 1000000");
    assert!(fixture.render(json!({"given": 1000000})).unwrap().manifest.ends_with("# 1000000 1e+06\n"));
}

#[test]
fn a_template_that_changes_all_it_can_reach_leaves_the_next_render_alone() {
    let chart = Fixture::of("# {{ toJson . | sha256sum }}{{ tpl .Values.code . }}")
        .chart(
            "",
            "top",
            "dependencies: [{name: sub, version: 1.0.0, import-values: [{child: map, parent: imported}]}]",
        )
        .file("values.yaml", "code: ''\nmap: {a: 1}\nlist: [{a: 1}]\nglobal: {a: {b: {c: 1}}}")
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/values.yaml", "map: {inner: {a: 1}}")
        .load();
    let targets = ". .Values .Release .Template .Subcharts .Values.map (first .Values.list) .Values.imported.inner \
        .Values.sub.map.inner .Values.sub.global.a.b .Subcharts.sub.Values";
    let code = format!("{{{{ range list {targets} }}}}{{{{ $_ := set . \"changed\" 1 }}}}{{{{ end }}}}");
    let before = render(&chart, &Values::new(), &Offline).unwrap().manifest;
    render(&chart, &Values::from_iter([("code".into(), code.into())]), &Offline).unwrap();
    assert_eq!(render(&chart, &Values::new(), &Offline).unwrap().manifest, before);
}

#[test]
fn the_stored_chart_is_helms_and_is_shared_between_renders() {
    let fixture = Fixture::of("a: 1")
        .chart("", "top", "dependencies: [{name: sub, version: 1.0.0, alias: db, condition: db.use}]")
        .file("values.yaml", "port: 80")
        .file("README.md", "hi")
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/values.yaml", "use: true");
    let chart = fixture.load();
    let stored = |values: Value| render(&chart, values.as_object().unwrap(), &Offline).unwrap().stored_chart;
    let (first, without, again) =
        (stored(json!({})), stored(json!({"db": {"use": false}})), stored(json!({"port": 1})));
    assert!(Arc::ptr_eq(&first, &again));
    assert!(!without.contains("\"db\""));

    let dependency = json!({"name": "db", "version": "1.0.0", "repository": "", "condition": "db.use", "enabled": true, "alias": "db"});
    let expected = json!({
        "metadata": {"apiVersion": "v2", "name": "top", "version": "1.0.0", "dependencies": [dependency]},
        "lock": null,
        "schema": null,
        "values": {"port": 80, "db": {"use": true, "global": {}}},
        "templates": [{"name": "templates/it.yaml", "data": BASE64_STANDARD.encode("a: 1")}],
        "files": [{"name": "README.md", "data": BASE64_STANDARD.encode("hi")}],
    });
    assert_eq!(serde_json::from_str::<Value>(&first).unwrap(), expected);
}
