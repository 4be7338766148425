//! YAML in and out, through `fromYaml`, `toYaml` and `toYamlPretty`.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Fixture, pick, rounds, soup};

/// Scalars that sit on the edge of a rule, as text to be read and as strings to be written.
#[rustfmt::skip]
pub const WORDS: &[&str] = &[
    "a", "b", "word", "y", "N", "yEs", "on", "Off", "true", "NULL", "~", "", "0", "-0", "+1", "007", "089", "0x1F", "0o17",
    "0b11", "-0b11", "0b-1", "1_000", "_1", "1e3", "1E+3", "1e400", ".5", "5.", "-.5", ".5_5", "._5", "1.10", "-0.0", "1e-7",
    "9223372036854775807", "18446744073709551615", "+18446744073709551615", "18446744073709551616", "0x", "1.2.3", "inf",
    "-inf", "+nan", "22:22", "12:61", "1:2:3.4", "2001-02-03", "2001-2-3", "2001-02-30", "2001-02-03T04:05:06Z",
    "2001-02-03t4:5:6.7+01:00", "2001-02-03 04:05:06", "2001-02-03T04:05:06", "<<", "=", "-", "--", "---", "...", "-a", "?a",
    ":a", "a:b", "a#b", "é", "😀", "http://a/b?c=d",
];

#[rustfmt::skip]
pub const SYNTAX: &[&str] = &[
    "\n", "\n", "\n", "\n ", "\n  ", "\n  ", "\n    ", " ", " ", "\t", "\r\n", ": ", ": ", ":", ":\n", "- ", "- ", "? ", ",", ", ",
    "[", "]", "{", "}", "'", "''", "\"", "\\", "\\n", "\\x41", "\\u00e9", "\\ud800", "\\/", " #c", "#", "|", "|-", "|+", "|2", ">",
    ">-", "&x ", "*x", "*x ", "&y ", "*y", "<<: ", "!!str ", "!!int ", "!!float ", "!!null ", "!t ", "! ", "!!binary ",
    "---", "--- ", "...", "%", "@", "\u{85}", "\u{2028}", "\u{A0}", "k: ", "k:", "\nj: ", "\n  k: ", "\n- ", ".inf",
];

#[rustfmt::skip]
const CHARACTERS: &[&str] = &[
    " ", " ", " ", "  ", "\n", "\n", "\t", "\r", ":", ": ", " #", "'", "\"", "\\", "*", "&", "{", "[", "|", "%", "é", "\u{A0}",
    "😀", "\u{1}", "\u{2028}", "\u{FEFF}", "some words", "a rather long run of words that makes a line fold somewhere",
    "aVeryLongWordThatCannotBeFoldedAnywhereAtAllBecauseItHasNoSpaces",
];

pub const DOCUMENTS: &[&str] = &[
    "a: &a {q: 2, r: 1}\nb: {q: 3, <<: *a, r: 4}\nc: {<<: [*a, {q: 5, s: 6}]}",
    "a: 1\na: {b: 2}\na: {c: 3}\n---\nignored: [",
    "{on: b, 0x10: d, 1.10: e, 1e10: f, .inf: g, 3.14159265358979: h}",
    "a: |\n  no final break",
    "a: >\n  one\n  two\n\n    indented\n  three\n\n\nb: |+\n  kept\n\n\nc: >-\n\n  late",
    "a: \"x\\\n   y \\\n\n z\\'\"\nb: 'it''s\n\n  here'\nc: plain\n  over\n\n  lines",
    "? long\n  key\n: - a\n  - b\n? alone\n",
    "a: {b:, c: 1}\nd: [e: f, g]\nh: {\"i\":1}",
    " a: 1\nb: 2",
    "%YAML 1.1\n%TAG !e! tag:yaml.org,2002:\n---\na: !e!int \"3\"\nb: !<tag:yaml.org,2002:str> 4\n...\n",
    "%YAML 1.2\n---\na: 1",
    "a: !!binary |\n  aGk/\n  /w==\nb: !!timestamp 2001-02-03\nc: !!set {x, z}",
    "a: 1\n\tb: 2",
    "a:\n  - b\n c: d",
    "a: 1\nno colon\nb: 2",
    "a: b: c",
    "a: \"open",
    "a: \u{1}",
    "\u{FEFF}a: 1",
    "a: &a [*a]",
    "a: {! <<: {b: ! 1}}",
    "",
    "just text",
    "- 1",
];

/// Where a text is malformed in several ways, or its key is, only the refusal has to agree.
fn assert_read_alike(texts: &[String], compare_messages: bool) {
    let inputs = serde_json::to_string(texts).unwrap();
    let fixture = Fixture::new()
        .file("inputs.json", inputs)
        .file("templates/z.yaml", r#"{{ $_ := set . "inputs" (.Files.Get "inputs.json" | fromJsonArray) }}"#);
    let show = if compare_messages { "toJson $it" } else { r#"hasKey $it "Error" | ternary "refused" (toJson $it)"# };
    let case = |index| format!("{{{{ $it := index .inputs {index} | fromYaml }}}}{{{{ {show} }}}}");
    fixture.agrees_on_each(&(0..texts.len()).map(case).collect::<Vec<_>>(), |index| format!("{:?}", texts[index]));
}

fn assert_written_alike(values: &[Value]) {
    let fixture = Fixture::new()
        .file("inputs.json", serde_json::to_string(values).unwrap())
        .file("templates/z.yaml", r#"{{ $_ := set . "inputs" (.Files.Get "inputs.json" | fromJsonArray) }}"#);
    let cases = (0..values.len())
        .flat_map(|index| ["toYaml", "toYamlPretty"].map(|it| format!("{{{{ index .inputs {index} | {it} }}}}")));
    fixture.agrees_on_each(&cases.collect::<Vec<_>>(), |index| values[index / 2].to_string());
}

#[test]
fn awkward_documents_are_read_and_refused_in_helms_words() {
    let words = WORDS.iter().map(|word| format!("a: {word}"));
    assert_read_alike(&DOCUMENTS.iter().map(|text| text.to_string()).chain(words).collect::<Vec<_>>(), true);
}

#[test]
fn random_syntax_is_read_as_helm_reads_it() {
    for mut rng in rounds(2) {
        let text = |rng: &mut Rng| {
            let start =
                pick(rng, &["a: ", "a:\n  ", "a:\n- ", "a: [", "a: {", "a: \"", "a: |\n ", "z: &x {p: 1}\na: ", ""]);
            let piece = |rng: &mut Rng| if rng.u8(..3) == 0 { pick(rng, WORDS) } else { pick(rng, SYNTAX) };
            let end = if start.ends_with('[') {
                "]"
            } else if start.ends_with('{') {
                "}"
            } else if start.ends_with('"') {
                "\""
            } else {
                ""
            };
            format!("{start}{}{end}", (0..rng.usize(1..9)).map(|_| piece(rng)).collect::<String>())
        };
        assert_read_alike(&(0..2500).map(|_| text(&mut rng)).collect::<Vec<_>>(), false);
    }
}

#[test]
fn damaged_documents_are_read_as_helm_reads_them() {
    for mut rng in rounds(1) {
        let text = |rng: &mut Rng| {
            let mut text = helm_chart::yaml::to_string(&json!({"a": tree(rng, 3), "b": tree(rng, 2)}));
            let at = text.floor_char_boundary(rng.usize(..text.len()));
            text.replace_range(at..text.ceil_char_boundary(at + rng.usize(..2)), pick(rng, SYNTAX));
            text
        };
        assert_read_alike(&(0..1000).map(|_| text(&mut rng)).collect::<Vec<_>>(), false);
    }
}

#[test]
fn awkward_values_are_written_as_helm_writes_them() {
    let numbers = json!([1234567.5, 0.00001, 1e20, 1e21, 1e19, -1e19, -0.0, 1e6, 0.1, 123456789012345680000.0, 9.3e18]);
    let keys = json!({"a10": 1, "a2": 1, "B": 1, "_x": 1, "10": 1, "9": 1, "a02": 1, "a": 1, "é": 1, "a-": 1});
    let long_keys = [128, 129, 1022, 1023].map(|len| json!({"k".repeat(len): [1, {"a": "b"}]}));
    let strings =
        ["\u{7F}", "a \u{85} b", "a\u{85}\u{85}b", "\u{9F}", "\u{FFFE}", "\u{FEFF}a b", "\n", "a\n\n", "\na", " a\n"];
    let strings = WORDS.iter().chain(&strings).flat_map(|word| [json!(word), json!({*word: [word]})]);
    assert_written_alike(
        &[numbers, keys, json!({"1a": 1, "1-": 1})].into_iter().chain(long_keys).chain(strings).collect::<Vec<_>>(),
    );
}

#[test]
fn random_values_are_written_as_helm_writes_them() {
    for mut rng in rounds(1) {
        assert_written_alike(&(0..1000).map(|_| tree(&mut rng, 4)).collect::<Vec<_>>());
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    for mut rng in rounds(2000) {
        let value = json!({"it": tree(&mut rng, 4)});
        let text = helm_chart::yaml::to_string(&value);
        assert_eq!(helm_chart::yaml::parse(&text).unwrap(), value, "{text}");
    }
}

fn string(rng: &mut Rng) -> String {
    if rng.bool() { pick(rng, WORDS).to_owned() } else { soup(rng, CHARACTERS, 7) }
}

pub fn tree(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(if depth == 0 { 0..6 } else { 0..12 }) {
        0 => pick(rng, &[None, Some(true), Some(false)]).into(),
        1 => (rng.i64(..) >> rng.u8(11..64)).into(),
        2 => ((f64::from(rng.i16(..)) + 0.5) / 2f64.powi(rng.i32(0..30))).into(),
        3..6 => string(rng).into(),
        6..8 => (0..rng.usize(..4)).map(|_| tree(rng, depth - 1)).collect(),
        // Two keys cannot form a cycle in Helm's order, which would make its output random. `<<` reads back as a merge.
        _ => (0..rng.usize(..3)).map(|_| (string(rng).replace("<<", "<"), tree(rng, depth - 1))).collect(),
    }
}
