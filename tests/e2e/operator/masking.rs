//! Secret values stay out of the status, Events and the log.

use serde_json::json;

use crate::support::templates::*;
use crate::support::{Process, TestEnv};

fn everything_shown(env: &TestEnv, operator: &Process) -> String {
    format!("{}\n{}\n{}", env.status("x"), env.kubectl("get events -o json").run(), operator.log())
}

#[test]
fn generated_values_inside_longer_text_are_masked_and_a_name_is_not() {
    let remember = "{{- $_ := set .Values `login` (.Values.login | default (print `pw-` (randAlphaNum 20))) }}\n\
                    {{- $_ := set .Values `key` (.Values.key | default (randAlphaNum 20)) }}\n";
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n\
                  stringData: {url: 'pg://app:{{ .Values.login }}@db', flags: '-k {{ .Values.key }}', host: orders-db}\n";
    let service = SERVICE.replace("{{ .Release.Name }}", "orders-db");
    let env = TestEnv::new("url", &[&format!("{remember}{secret}"), &service]);
    let notes = "Log in to orders-db with {{ .Values.login }} and {{ .Values.key }}";
    env.write("chart/templates/NOTES.txt", &format!("{remember}{notes}"));
    let _operator = env.start_operator();
    env.deploy(json!({}));
    let message = &env.condition("x", "Deployed").unwrap()["message"];
    assert_eq!(message, "\nLog in to orders-db with REDACTED and REDACTED");
}

#[test]
fn a_template_error_quotes_no_secret_value() {
    let quoting = "{{ if .Values.broken }}{{ $found := lookup `v1` `Secret` .Release.Namespace `outside` }}\
                   {{ fail (cat `refused:` .Values.dsn .Values.rootPassword ($found.data.key | b64dec) (randAlpha 30) `end`) }}{{ end }}";
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: x}\nstringData: {dsn: '{{ .Values.dsn }}'}\n";
    let env = TestEnv::new("quote", &[secret, quoting]);
    env.kubectl("create secret generic outside --from-literal=key=looked-up-marker").run();
    let operator = env.start_operator();
    env.deploy(json!({"dsn": "deployed-marker"}));
    env.apply_resource("x", json!({"dsn": "deployed-marker", "rootPassword": "new-marker", "broken": true}), &[]);
    env.wait_for_not_ready("x", "RenderFailed", "refused: REDACTED REDACTED REDACTED REDACTED end");
    env.wait_for_events("RenderFailed");
    assert!(!everything_shown(&env, &operator).contains("-marker"));
}

#[test]
fn names_and_numbers_from_values_from_are_masked() {
    let named = DEPLOYMENT.replace("{name: \"{{ .Release.Name }}\"}", "{name: '{{ .Values.name }}'}");
    let env = TestEnv::new("sourced", &[&named, "{{ if .Values.broken }}{{ fail (cat `pin` .Values.pin) }}{{ end }}"]);
    env.write_watch(json!({"allow": ["values-from"]}));
    env.kubectl("create secret generic source")
        .arg("--from-literal=values.yaml={name: name-marker, pin: 87654321}")
        .run();
    let operator = env.start_operator();
    let from = [("values-from", "secret/source")];
    env.apply_resource("x", json!({}), &from);
    env.wait_for_not_ready("x", "Progressing", "Deployment REDACTED");
    env.kubectl("delete deployment name-marker").run();
    env.wait_for_events("DriftRepaired");
    env.apply_resource("x", json!({"broken": true}), &from);
    env.wait_for_not_ready("x", "RenderFailed", "pin REDACTED");

    let events = env.kubectl("get events -o json --field-selector involvedObject.kind=App").run();
    let shown = format!("{}{events}{}", env.status("x"), operator.log());
    assert!(!shown.contains("-marker") && !shown.contains("7654321"), "{shown}");
}

#[test]
fn a_looked_up_secret_is_masked_even_after_a_wait() {
    let env = TestEnv::new("lookedup", &[MESSAGE, &hook_pod("slow", "post-install", "")]);
    env.write(
        "chart/templates/NOTES.txt",
        "Use {{ (lookup `v1` `Secret` .Release.Namespace `outside`).data.key | b64dec }}",
    );
    env.kubectl("create secret generic outside --from-literal=key=looked-up-marker").run();
    let _operator = env.start_operator();
    env.apply_resource("x", json!({}), &[]);
    env.set_pod_phase("hook=slow", "Succeeded");
    env.wait_for_synced("x");
    assert_eq!(env.condition("x", "Deployed").unwrap()["message"], "Use REDACTED");
}
