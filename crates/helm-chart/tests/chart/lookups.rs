//! What templates get from `lookup`, which is parsed only as far as they touch it.

use helm_chart::{Error, Host, Offline, Values};
use serde_json::{Value, json};

use crate::support::{Fixture, render};

/// Answers every lookup with the same text.
struct Answering(String);

impl Host for Answering {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Values, String> {
        Err("a render asks for JSON".into())
    }

    fn lookup_json(&self, _: &str, _: &str, _: &str, _: &str) -> Result<String, String> {
        Ok(self.0.clone())
    }

    fn now(&self) -> jiff::Timestamp {
        Offline.now()
    }

    fn fill_random(&self, buf: &mut [u8]) {
        Offline.fill_random(buf);
    }
}

/// What `code` prints, with the answer in `$it`.
fn looked_up(code: &str, answer: &str) -> Result<String, Error> {
    printed(&format!(r#"{{{{ $it := lookup "v1" "Pod" "" "" }}}}{code}"#), &Values::new(), answer)
}

fn printed(code: &str, values: &Values, answer: &str) -> Result<String, Error> {
    let chart = Fixture::new().file("templates/NOTES.txt", code).load();
    render(&chart, values, &Answering(answer.to_owned())).map(|rendered| rendered.notes)
}

#[test]
fn an_answer_behaves_as_the_same_tree_does_among_the_values() {
    let answer = r#" {
        "items": [{"b": {"c": [[{"d": null}], []]}, "a": 1}, {}, {"a": 1, "b": {"c": [[{"d": null}], []]}}],
        "numbers": [1000000, -1, 1.0, -0, 1e21, 9223372036854775807, 9223372036854775808],
        "te\u0078t": "a string that is long, with \"escapes\" \ud83d\ude00", "twice": 1, "twice": {"x": true}
    } "#;
    let values = Values::from_iter([("it".into(), serde_json::from_str(answer).unwrap())]);
    for code in [
        "{{ $it }} {{ printf `%#v` $it }}",
        "{{ toYaml $it }} {{ toJson $it }} {{ toYamlPretty $it }} {{ toToml $it.twice }}",
        "{{ range $it.numbers }}{{ typeOf . }} {{ . }} {{ end }}",
        "{{ len $it }} {{ len $it.items }} {{ keys $it }} {{ range $it.items }}{{ empty . }}{{ .a }}{{ end }}",
        "{{ $_ := set (first $it.items).b `new` $it.twice }}{{ $_ := unset $it.twice `x` }}{{ toJson $it }}",
        "{{ $copy := deepCopy $it }}{{ $_ := set $copy.twice `x` 2 }}{{ $it.twice }} {{ $copy.twice }}",
        "{{ deepEqual (first $it.items) (last $it.items) }} {{ len (uniq $it.items) }} {{ compact $it.items }}",
        "{{ mergeOverwrite (first $it.items) (dict `b` $it.twice) }} {{ dig `twice` `x` 0 $it }}",
    ] {
        let expected = printed(&format!("{{{{ $it := .Values.it }}}}{code}"), &values, "").unwrap();
        assert_eq!(looked_up(code, answer).unwrap(), expected, "{code}");
    }
}

#[test]
fn an_answer_that_is_not_a_sound_object_fails_the_render() {
    let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(300), "]".repeat(300));
    for answer in ["", r#""hunter2""#, "[]", "{} {}", r#"{"a": {"b": 1e999}}"#, r#"{"a": {"b": "\ud800"}}"#, &deep] {
        let message = looked_up("", answer).unwrap_err().to_string();
        assert!(message.contains("the answer cannot be read") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn only_what_is_touched_counts_against_the_limit() {
    let fields: Values = (0..500).map(|index| (format!("f:{index}"), json!({}))).collect();
    let pod = json!({"metadata": {"name": "web", "managedFields": [{"fieldsV1": fields}]}});
    let answer = json!({"items": Value::from(vec![pod; 1000])}).to_string();
    let names = looked_up("{{ range $it.items }}{{ .metadata.name }}{{ end }}", &answer).unwrap();
    assert_eq!(names, "web".repeat(1000));
    for code in [
        "{{ toYaml $it }}",
        "{{ range $it.items }}{{ range .metadata.managedFields }}{{ if .fieldsV1 }}{{ end }}{{ end }}{{ end }}",
        "{{ deepEqual $it (lookup `v1` `Pod` `` ``) }}",
    ] {
        assert!(looked_up(code, &answer).unwrap_err().to_string().contains("MiB of memory"), "{code}");
    }
}

#[test]
fn one_map_that_would_pass_the_limit_is_refused_before_it_is_built() {
    let answer = format!(r#"{{"a": {{"b": [{}{{}}]}}}}"#, "{},".repeat(300_000));
    assert!(looked_up("", &answer).unwrap_err().to_string().contains("MiB of memory"));
}
