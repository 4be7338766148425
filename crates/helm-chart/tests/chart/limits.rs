//! A value that reaches `tpl` is its author's code. Each attempt here runs in a process of its own, under a cap on
//! memory and processor time.

use std::process::Command;

use serde_json::json;

use crate::support::Fixture;

/// Tells a child process which attempt to make.
const ATTEMPT: &str = "HELM_CHART_TEST_ATTEMPT";

/// The code, and a part of the refusal.
const ATTEMPTS: &[(&str, &str)] = &[
    ("{{ tpl .Values.code . }}", "deep"),
    (r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#, "nested reference name: a"),
    (r#"{{ $_ := set .Values "me" .Values }}{{ toYaml .Values }}"#, "contains itself"),
    (r#"{{ $_ := set . "me" (list .) }}{{ toToml . }}"#, "contains itself"),
    (r#"{{ $_ := set .Values "me" .Values }}{{ toJson .Values }}"#, "contains itself"),
    (r#"{{ $l := list 1 }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}{{ toYamlPretty $l }}"#, "limit"),
    (r#"{{ $v := repeat 500000 "a\n" }}{{ range 900 }}{{ $v = dict "k" $v }}{{ end }}{{ toYaml $v }}"#, "memory"),
    (r#"{{ $v := dict }}{{ range 900 }}{{ $v = dict (repeat 2000 "k") $v }}{{ end }}{{ toToml $v }}"#, "memory"),
    (r#"{{ printf "a: [%s]" (repeat 1000000 "{},") | fromYaml }}"#, "too large"),
    (r#"{{ printf "a: %s" (repeat 100000 "[") | fromYaml }}"#, "nested more than"),
    (
        r#"{{ $y := "a0: &a0 x" }}{{ range 40 }}{{ $y = printf "%s\na%d: &a%[2]d [*a%d, *a%[3]d]" $y (add1 .) . }}{{ end }}{{ fromYaml $y }}"#,
        "too large",
    ),
    (r#"{{ printf "a = [%s]" (repeat 1000000 "{},") | fromToml }}"#, "memory"),
    (r#"{{ .Files.Glob (repeat 5000000 "*?") }}"#, "memory"),
    (r#"{{ range 1000000 }}{{ $_ := lookup "v1" "Pod" "" (toString .) }}{{ end }}"#, "steps"),
    (r#"{{ repeat 100 (repeat 1000000 "a") }}"#, "memory"),
    (r##"{{ repeat 4300000 "#\n" }}"##, "limit"),
    (r#"{{ repeat 500000 "{}\n---\n" }}"#, "too many"),
    (r#"a: [{{ repeat 2000000 "1," }}]"#, "too large"),
];

#[test]
fn hostile_values_are_refused_within_bounds() {
    if let Ok(index) = std::env::var(ATTEMPT) {
        let (code, refusal) = ATTEMPTS[index.parse::<usize>().unwrap()];
        let outcome = Fixture::of("{{ tpl .Values.code . }}").render(json!({"code": code}));
        let message = outcome.map(drop).expect_err("the render succeeded").to_string();
        assert!(message.contains(refusal) && message.len() < 4096, "{message}");
        return;
    }
    // `ulimit -d` counts all of a thread's stack, touched or not.
    let kibibytes = (helm_chart::STACK_SIZE + (64 << 20)) >> 10;
    for (index, (code, _)) in ATTEMPTS.iter().enumerate() {
        let output = Command::new("sh")
            .args(["-c", &format!("ulimit -d {kibibytes}; ulimit -t 60; exec \"$0\" --exact \"$1\"")])
            .arg(std::env::current_exe().unwrap())
            .arg("limits::hostile_values_are_refused_within_bounds")
            .env(ATTEMPT, index.to_string())
            .output()
            .unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success() && stdout.contains("1 passed"), "{code}\n{}\n{stdout}{stderr}", output.status);
    }
}

#[test]
fn values_may_nest_deeply_but_not_without_end() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    let fixture = Fixture::of("{{ toYaml .Values }}");
    assert!(fixture.render(nested(200)).is_ok());
    assert!(fixture.render(nested(300)).unwrap_err().to_string().contains("nested more than 256"));
}

#[test]
fn importing_a_map_into_itself_is_refused() {
    let imports = "[{child: m, parent: x}, {child: m, parent: x.again}]";
    let fixture = Fixture::new()
        .chart("", "top", &format!("dependencies: [{{name: sub, version: 1.0.0, import-values: {imports}}}]"))
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/values.yaml", "m: {a: 1}");
    assert!(fixture.render(json!({})).unwrap_err().to_string().contains("inside itself"));
}

#[test]
fn a_chart_may_turn_all_of_its_files_into_a_key() {
    let fixture = Fixture::of(r#"# {{ range until 12 }}{{ len (dict "value" 1 2 "context" $) }}{{ end }}"#)
        .file("files/large.txt", "some text\n".repeat(290_000));
    assert!(fixture.render(json!({})).unwrap().manifest.ends_with("# 333333333333\n"));
}
