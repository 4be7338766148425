//! Real templates, rendered twice: the second time with the draws of the first.

use std::fs;
use std::sync::Mutex;

use helm_chart::{Capabilities, Chart, Host, Offline, Release, Request, Values};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::manifest;
use crate::sync::lock;

struct Replaying(Mutex<Replay>);

impl Host for Replaying {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Values, String> {
        Ok(Values::new())
    }

    fn now(&self) -> Timestamp {
        Offline.now()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        Offline.fill_random(bytes);
    }

    fn recall(&self, call: &RandomCall) -> Option<String> {
        lock(&self.0).recall(call)
    }

    fn remember(&self, call: &RandomCall, result: &str) {
        lock(&self.0).remember(call, result);
    }
}

/// Renders a Secret whose `stringData` is `lines`.
fn render(lines: &str, values: &Value, earlier: &[Draw]) -> (Value, Drawn) {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("templates")).unwrap();
    fs::write(dir.path().join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 0.1.0\n").unwrap();
    let helper = r#"{{- define "password" }}{{ randAlphaNum 20 }}{{ end }}"#;
    let template = format!("{helper}\napiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData:\n{lines}\n");
    fs::write(dir.path().join("templates/secret.yaml"), template).unwrap();

    let host = Replaying(Mutex::new(Replay::new(earlier)));
    let release = Release { name: "db".into(), namespace: "shop".into(), revision: 1, is_install: true };
    let values = values.as_object().unwrap();
    let request = Request { release: &release, values, capabilities: &Capabilities::default(), host: &host };
    let rendered = Chart::load(dir.path()).unwrap().render(&request).unwrap();
    let secret = manifest::parse(&rendered.manifest, "").unwrap()[0].normalized();
    (secret, host.0.into_inner().unwrap().finish())
}

const EXPRESSIONS: [&str; 16] = [
    "randAlphaNum 20",
    "randAlpha 20",
    "randNumeric 20",
    "randAscii 20",
    "randBytes 20",
    "randInt 5 1000000000000",
    "uuidv4",
    r#"shuffle "abcdefghijklmnopqrstuvwxyz""#,
    r#"htpasswd "user" "password""#,
    r#"encryptAES "key" "text""#,
    r#"genPrivateKey "ecdsa""#,
    r#"genPrivateKey "ed25519""#,
    r#"genSelfSignedCert "a" (list "10.0.0.1") (list "a.test") 30"#,
    r#"genSignedCertWithKey "a" nil nil 30 (genCAWithKey "ca" 30 (genPrivateKey "ecdsa")) (genPrivateKey "ecdsa")"#,
    "now",
    r#"date "15:04:05.000000000" "now""#,
];

fn line(expression: &str) -> String {
    format!("  value: {{{{ {expression} | toString | toJson }}}}")
}

#[test]
fn every_function_returns_its_earlier_result_again() {
    for expression in EXPRESSIONS {
        let (first, drawn) = render(&line(expression), &json!({}), &[]);
        let (second, again) = render(&line(expression), &json!({}), &drawn.to_store());
        assert!(drawn.has_fresh() && !again.has_fresh(), "{expression}");
        assert_eq!(first, second, "{expression}");
    }
}

#[test]
fn a_result_that_the_call_could_not_have_returned_is_ignored() {
    let forgeries: [fn(&str) -> String; 3] = [
        |value| format!("{value}\nkind: ClusterRoleBinding"),
        |value| format!("\n{}", &value[1..]),
        |value| value.replacen("-----END", "# text\n-----END", 1) + "\u{e9}",
    ];
    for expression in EXPRESSIONS {
        let (_, drawn) = render(&line(expression), &json!({}), &[]);
        for forge in forgeries {
            let forged = drawn.to_replay(|call| Some(forge(&call.draw.value)));
            let (_, again) = render(&line(expression), &json!({}), &forged);
            assert!(again.calls().iter().all(|call| call.is_fresh), "{expression}");
        }
    }
}

#[test]
fn a_certificate_is_not_reused_for_other_names() {
    let lines = line(r#"genSelfSignedCertWithKey "a" nil (list .Values.host) 30 (genPrivateKey "ecdsa")"#);
    let (_, other) = render(&lines, &json!({"host": "other.test"}), &[]);
    let (_, wanted) = render(&lines, &json!({"host": "a.test"}), &other.to_store());
    let forged = wanted.to_replay(|call| {
        other.calls().iter().find(|old| old.draw.function == call.draw.function).map(|old| old.draw.value.clone())
    });
    let (_, again) = render(&lines, &json!({"host": "a.test"}), &forged);
    assert_eq!(again.calls().iter().map(|call| call.is_fresh).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_password_stays_with_its_key_when_other_calls_come_and_go() {
    let optional = "{{ if .Values.more }}\n  first: {{ randAlphaNum 20 }}\n{{ end }}\n  kept: {{ randAlphaNum 20 }}";
    let included = optional.replace("randAlphaNum 20", r#"include "password" ."#);
    let in_list = "{{ range .Values.users }}\n  {{ . }}: {{ randAlphaNum 20 }}\n{{ end }}";
    let in_map = "{{ range $user, $_ := .Values.users }}\n  {{ $user }}: {{ randAlphaNum 20 }}\n{{ end }}";
    let named = "{{ range .Values.users }}\n  {{ .name }}: {{ randAlphaNum 20 }}\n{{ end }}";
    let cases = [
        (optional, json!({}), json!({"more": true})),
        (&included, json!({}), json!({"more": true})),
        (in_list, json!({"users": ["kept"]}), json!({"users": ["first", "kept"]})),
        (in_map, json!({"users": {"kept": 1}}), json!({"users": {"first": 1, "kept": 2}})),
        (named, json!({"users": [{"name": "kept"}]}), json!({"users": [{"name": "first"}, {"name": "kept", "a": 1}]})),
    ];
    for (lines, before, after) in cases {
        let (old, drawn) = render(lines, &before, &[]);
        let (new, again) = render(lines, &after, &drawn.to_store());
        assert_eq!(new["data"]["kept"], old["data"]["kept"], "{lines}");
        assert_ne!(new["data"]["first"], old["data"]["kept"], "{lines}");
        assert!(again.rematch().is_none(), "{lines}");
    }
}

#[test]
fn a_reworded_call_gets_the_draw_that_is_left_over() {
    let (old, drawn) = render("  password: {{ randAlphaNum 20 }}", &json!({}), &[]);
    for (lines, is_same) in
        [("  password: {{ 20 | randAlphaNum }}", true), ("  password: {{ randAlphaNum 21 }}", false)]
    {
        let rematched = render(lines, &json!({}), &drawn.to_store()).1.rematch();
        assert_eq!(rematched.is_some_and(|replay| render(lines, &json!({}), &replay).0 == old), is_same, "{lines}");
    }
}

#[test]
fn a_draw_that_one_render_skips_is_kept_for_the_next() {
    let lines = "  password: {{ if .Values.found }}found{{ else }}{{ randAlphaNum 20 }}{{ end }}";
    let (old, drawn) = render(lines, &json!({}), &[]);
    let (_, skipped) = render(lines, &json!({"found": true}), &drawn.to_store());
    assert_eq!(render(lines, &json!({}), &skipped.to_store()).0, old);
}

#[test]
fn too_many_draws_are_not_stored() {
    let (_, drawn) = render("  a: b{{ range until 3000 }}{{ $_ := uuidv4 }}{{ end }}", &json!({}), &[]);
    assert!(drawn.has_fresh() && drawn.to_store().is_empty());
}

#[test]
fn values_are_recovered_from_the_secret_unless_the_chart_has_transformed_them() {
    let certificate = r#"{{ $c := genSelfSignedCert "a" nil nil 30 }}  crt: {{ $c.Cert | toJson }}
  key: {{ $c.Key | toJson }}"#;
    let cases = [
        ("  a: {{ randAlphaNum 20 }}\n  b: {{ uuidv4 }}", true),
        ("  url: pg://app:{{ randAlphaNum 20 }}@db", true),
        ("  twice: {{ randAlphaNum 20 | b64enc }}", true),
        (r#"  auth: {{ htpasswd "user" "password" }}"#, true),
        (certificate, true),
        ("  hash: a{{ randAlphaNum 20 | sha256sum }}", false),
    ];
    for (lines, expected) in cases {
        let (existing, _) = render(lines, &json!({}), &[]);
        let (rendered, drawn) = render(lines, &json!({}), &[]);
        let replay = recover(&drawn, &[Counterparts { rendered, existing: existing.clone() }]).unwrap_or_default();
        assert_eq!(
            changed_secret_keys(&render(lines, &json!({}), &replay).0, &existing).is_empty(),
            expected,
            "{lines}"
        );
    }
}
