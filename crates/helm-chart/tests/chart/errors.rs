//! What failures say, in a status and on a terminal.

use helm_chart::Chart;
use serde_json::json;

use crate::support::{Fixture, on_large_stack};

#[test]
fn a_template_error_shows_its_line_and_the_chain_of_includes() {
    let helpers = "{{ define \"image\" }}\n  {{ required \"image.tag\\nis needed\" .Values.tag }}\n{{ end }}";
    let fixture = Fixture::of("kind: Pod\nimage: {{ include \"image\" . }}").file("templates/_helpers.tpl", helpers);
    let error = fixture.render(json!({})).unwrap_err();
    assert_eq!(
        error.to_string(),
        "execution error at (top/templates/_helpers.tpl:2:5): image.tag is needed (called from top/templates/it.yaml:2:10)",
    );
    let report = r#"execution error at (top/templates/_helpers.tpl:2:5): image.tag
is needed

at top/templates/_helpers.tpl:2:5, in "image"
     2 |   {{ required "image.tag\nis needed" .Values.tag }}
       |      ^

called from top/templates/it.yaml:2:10
     2 | image: {{ include "image" . }}
       |           ^"#;
    assert_eq!(error.report(), report);
}

#[test]
fn output_that_is_not_yaml_is_shown_in_the_report_only() {
    let fixture = Fixture::of("kind: Service\n---\nkind: Secret\nstringData:\n  password: {{ .Values.password }}\n");
    for password in ["hunter2: x", "*hunter2", "!!int hunter2"] {
        let error = fixture.render(json!({"password": password})).unwrap_err();
        let message = error.to_string();
        assert!(message.starts_with("YAML parse error on top/templates/it.yaml: line 5 of its output: "), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
        assert!(error.report().contains(&format!(">    5 |   password: {password}")), "{}", error.report());
    }
}

#[test]
fn every_violation_of_a_schema_is_named_without_its_value() {
    let properties = json!({"port": {"type": "integer"}, "password": {"pattern": "^x"}, "size": {"anyOf": [{"type": "null"}, {"minimum": 2}]}});
    let fixture =
        Fixture::of("").file("values.schema.json", json!({"required": ["name"], "properties": properties}).to_string());
    let error = fixture.render(json!({"port": "80", "password": "hunter2", "size": 1})).unwrap_err();
    let report = "values don't meet the specifications of the schema(s) in the following chart(s):
top:
- at '': missing properties 'name'
- at '/password': does not match pattern '^x'
- at '/port': got string, want integer
- at '/size': fits none of the allowed forms (got number, want null; must be >=2, but got 1)";
    assert_eq!(error.report(), report);
    assert!(error.to_string().contains("; top: at '/port': got string, want integer; "), "{error}");
}

#[test]
fn a_bad_file_is_named_with_its_line() {
    for (name, content, expected) in [
        ("values.yaml", "a: 1\n\tb: 2", "values.yaml:2: found a tab character that violates indentation"),
        ("values.yaml", "a:\u{A0}1", "not a string (a no-break space"),
        ("values.yaml", "- a", "values.yaml:1: the document must be a map, not a list"),
        ("charts/sub/Chart.yaml", "name: sub\nversion: one", "charts/sub/Chart.yaml:2: version \"one\" is invalid"),
        ("values.schema.json", "{\n,}", "values.schema.json:2: "),
        (
            "templates/it.yaml",
            "\n{{ nope }}",
            "parse error at (top/templates/it.yaml:2): function \"nope\" not defined",
        ),
    ] {
        let fixture = Fixture::new().file(name, content);
        let message = on_large_stack(|| Chart::load(fixture.path())?.check()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_broken_subchart_matters_only_once_it_is_enabled() {
    let fixture = Fixture::of("a: 1")
        .chart("", "top", "dependencies: [{name: sub, version: 1.0.0, condition: use}]")
        .file("values.yaml", "use: false")
        .chart("charts/sub/", "sub", "")
        .file("charts/sub/templates/it.yaml", "{{");
    on_large_stack(|| fixture.load().check()).unwrap();
    assert!(fixture.agrees(&[]).is_some());
    assert!(fixture.agrees(&["--set", "use=true"]).is_none());
}
