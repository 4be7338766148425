//! YAML read straight into JSON text, against the same YAML read into a tree.

use helm_chart::yaml::{self, documents_as_json, parse_as_json};
use serde_json::Value;

use crate::support::{on_large_stack, rounds, soup};
use crate::yaml::{DOCUMENTS, SYNTAX, WORDS, tree};

const MORE_DOCUMENTS: &[&str] = &[
    "z: !!int x\na: .inf",
    "a: .nan\na: 1",
    "b: 1\n'1': x\n1: y\n\"\\u00e9\": \"\\0\\e\\\"\"\nB: 2",
    "---\n# nothing\n---\na: 1\n--- # comment\nb: |\n  ---\n---\nc: d: e\n",
    r#"{"b": "\/", "a": [1, -1, 1.0, -0, 1e21, 5e-324, 18446744073709551615], "<<": {"b": 1}, "b": {}} null 7 "yes" []"#,
    r#"{"a": 1e999}"#,
    r#"{"a": "\ud800"}"#,
    "{\"a\": 1}\n---\n{b: 2}",
];

#[track_caller]
fn assert_same(text: &str) {
    assert_eq!(parse_as_json(text, usize::MAX), yaml::parse(text).map(|value| value.to_string()), "{text:?}");
    let documents = yaml::documents(text).map(|documents| documents.iter().map(Value::to_string).collect());
    assert_eq!(documents_as_json(text, usize::MAX), documents, "{text:?}");
}

#[test]
fn the_text_and_the_faults_are_those_of_the_tree() {
    DOCUMENTS.iter().chain(MORE_DOCUMENTS).for_each(|text| assert_same(text));
    WORDS.iter().for_each(|word| assert_same(&format!("{word}: 1\nvalue: {word}")));
    for mut rng in rounds(2000) {
        assert_same(&soup(&mut rng, &[SYNTAX, WORDS].concat(), 12));
        let value = serde_json::json!({"value": tree(&mut rng, 3)});
        assert_same(&yaml::to_string(&value));
        assert_same(&format!("{value:#} {value}"));
    }
}

#[test]
fn memory_stays_near_the_limit() {
    const LIMIT: usize = 1 << 20;
    let doubling: String = (1..14).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    let keys = |count| (0..count).map(|index| format!("k{index}: 1\n")).collect::<String>();
    let cases = [
        ("tiny maps", format!("[{}]", "{a: 1},".repeat(5_000)), true),
        ("more tiny maps", format!("[{}]", "{a: 1},".repeat(40_000)), false),
        ("tiny maps in JSON", format!(r#"{{"a": [{}1]}}"#, r#"{"a":1},"#.repeat(400_000)), false),
        ("keys", keys(5_000), true),
        ("more keys", keys(15_000), false),
        ("aliases", format!("a0: &a0 {}\n{doubling}", "x".repeat(1000)), false),
        ("merges", format!("a: &a {{k: 1}}\nb: {{<<: [{}]}}", "*a,".repeat(30_000)), false),
        ("escapes", format!("\"{}\"", r"\0".repeat(200_000)), false),
        ("documents", "a: 1\n---\n".repeat(100_000), false),
    ];
    for (name, text, fits) in cases {
        on_large_stack(|| {
            let held = allocation_counter::measure(|| match documents_as_json(&text, LIMIT) {
                Ok(_) => assert!(fits, "{name}"),
                Err(error) => assert!(error.is_out_of_memory() && !fits, "{name}: {error}"),
            });
            // The counter sees both the old and the new block of a buffer that grows.
            assert!(held.bytes_max < 2 * LIMIT as u64, "{name}: {}", held.bytes_max);
        });
    }
    assert!(!parse_as_json("a: b: c", LIMIT).unwrap_err().is_out_of_memory());
}
