//! The values of Secrets reach no page.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Ui, break_pod, release_path, warn};
use crate::support::TestEnv;

/// It copies the password into a ConfigMap and an environment in several forms, and uses a Secret of somebody else's.
const COPIES: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: {{ quote .Values.phrase }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: copies}
data:
  round: "round {{ .Values.round }}"
  url: "db://app:{{ urlquery .Values.phrase }}@db"
  encoded: {{ b64enc .Values.phrase }}
---
apiVersion: v1
kind: Pod
metadata: {name: "app-{{ .Values.round }}", labels: {round: "{{ .Values.round }}"}}
spec:
  containers:
  - name: c
    image: one
    env: [{name: A, value: {{ quote .Values.phrase }} }, {name: B, value: {{ quote .Values.adminPassword }} }]
    envFrom: [{secretRef: {name: theirs}}]
"#;

/// A ConfigMap with the value `note`, the key `key` of the Secret `theirs` if `look` is set, and the round.
const NOTE: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: note}
data:
  round: "round {{ .Values.round }}"
  note: {{ quote .Values.note }}
  {{- if .Values.look }}
  found: {{ (lookup "v1" "Secret" .Release.Namespace "theirs").data.key | b64dec }}
  {{- end }}
"#;

fn write_secret(env: &TestEnv, data: Value) {
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs"}, "stringData": data}));
}

#[track_caller]
fn assert_hidden(page: &str, secrets: &[&str]) {
    for secret in secrets {
        for form in [secret.to_string(), BASE64_STANDARD.encode(secret), secret.replace('/', "%2F")] {
            assert!(!page.contains(&form), "{form} is in:\n{page}");
        }
    }
}

#[test]
fn no_copy_of_a_secret_shows_in_a_diff_a_message_an_output_or_an_event() {
    let env = TestEnv::new("ui-mask", &[COPIES]);
    write_secret(&env, json!({"key": "only-used"}));
    let outputs = json!({"said": {"kind": "ConfigMap", "expression": "'it is only-used'"}});
    env.write_watch(json!({"outputs": outputs}));
    let _operator = env.start_operator();
    env.deploy(json!({"round": 1, "phrase": "first/phrase", "adminPassword": "in-no-secret"}));
    env.deploy(json!({"round": 2, "phrase": "second/phrase", "adminPassword": "in-no-secret"}));
    let secrets = ["first/phrase", "second/phrase", "only-used", "in-no-secret"];
    let quoted = secrets.join(" ");
    let pod = break_pod(&env, "round=2", "RunContainerError", &format!("status has {quoted}"));
    warn(&env, "Pod", &pod, "Failed", &format!("event has {quoted}"));
    warn(&env, "Pod", &pod, "Unhealthy", "Readiness probe failed: known-to-nobody");
    env.wait_for_not_ready("x", "Degraded", "status has");

    let ui = Ui::start(&env);
    let path = release_path(&env, "x");
    let masked = ["REDACTED"; 4].join(" ");
    let texts = [&format!("status has {masked}"), &format!("event has {masked}"), "it is REDACTED", "output is hidden"];
    assert_hidden(&ui.wait_for_page(&path, &texts), &[&secrets[..], &["known-to-nobody"]].concat());
    for query in ["from=1&to=2", "from=2&to=1"] {
        let texts = ["round 1", "round 2", "*** (before)", "value: REDACTED", "db://app:REDACTED@db"];
        assert_hidden(&ui.wait_for_page(&format!("{path}/diff?{query}"), &texts), &secrets);
    }
    let printed = env.cluster.helm_operator("status").arg(env.resource("x")).dir(env.dir()).run();
    assert_eq!(printed.matches(&format!("status has {masked}")).count(), printed.matches("status has").count());
    assert!(printed.contains("status has"), "{printed}");
}

#[test]
fn values_from_a_secret_stay_hidden_after_it_has_changed() {
    let env = TestEnv::new("ui-values", &[NOTE]);
    env.write_watch(json!({"allow": ["values-from"]}));
    let _operator = env.start_operator();
    let deploy = |round: u32| {
        env.apply_resource("x", json!({"round": format!("no.{round}")}), &[("values-from", "secret/theirs")]);
        env.wait_for_synced("x");
    };
    write_secret(&env, json!({"values.yaml": "note: old-value"}));
    deploy(1);
    deploy(2);
    let diff = release_path(&env, "x") + "/diff";
    let page = Ui::start(&env).wait_for_page(&diff, &["round no.1", "round no.2", "note: REDACTED"]);
    assert_hidden(&page, &["old-value"]);

    write_secret(&env, json!({"values.yaml": "note: new-value"}));
    env.wait_for_history("x", "1 superseded, 2 superseded, 3 deployed");
    let page = Ui::start(&env).wait_for_page(&format!("{diff}?from=1"), &["round no.2", "note: REDACTED"]);
    assert_hidden(&page, &["old-value", "new-value"]);
}

#[test]
fn a_looked_up_secret_stays_hidden_after_it_has_changed() {
    let env = TestEnv::new("ui-lookup", &[NOTE]);
    let _operator = env.start_operator();
    write_secret(&env, json!({"key": "old-value"}));
    env.deploy(json!({"look": true, "note": "plain", "round": 1}));
    env.deploy(json!({"look": true, "note": "plain", "round": 2}));
    let diff = release_path(&env, "x") + "/diff";
    let page = Ui::start(&env).wait_for_page(&diff, &["round 1", "round 2", "found: REDACTED"]);
    assert_hidden(&page, &["old-value"]);

    write_secret(&env, json!({"key": "new-value"}));
    env.deploy(json!({"look": true, "note": "plain", "round": 3}));
    let ui = Ui::start(&env);
    for (query, text) in [("from=1&to=2", "*** (after)"), ("from=1", "note: plain")] {
        let page = ui.wait_for_page(&format!("{diff}?{query}"), &["Values are hidden", "*** (before)", text]);
        assert_hidden(&page, &["old-value", "new-value"]);
    }
}
