//! YAML as Helm reads and writes it: the 1.1 dialect of go-yaml v2, restricted to what JSON can hold.
//!
//! ```
//! let value = helm_chart::yaml::parse("mode: 0644\nenabled: yes")?;
//! assert_eq!(value, serde_json::json!({"mode": 420, "enabled": true}));
//! assert_eq!(helm_chart::yaml::to_string(&value), "enabled: true\nmode: 420\n");
//! # Ok::<(), helm_chart::yaml::Error>(())
//! ```

mod cursor;
mod document;
mod emit;
mod encoding;
mod error;
mod fields;
mod json_input;
mod json_output;
mod order;
mod parser;
mod resolve;
mod scalars;
mod scanner;

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;

use serde_json::Value;

pub(crate) use document::{Build, Document, Node};
pub(crate) use emit::{Dialect, Emitter};
pub use encoding::decode;
pub(crate) use encoding::{is_allowed, replace_invalid_bytes, text};
pub use error::Error;
pub(crate) use fields::Misfit;
pub use json_output::{documents_as_json, parse_as_json};
pub(crate) use resolve::Scalar;

/// Reads the first document. Integers stay integers, and an empty text is null.
pub fn parse(text: &str) -> Result<Value, Error> {
    Document::parse(text)?.root().build::<Json>()
}

/// Reads every document that is not empty, the way `kubectl` does: each stretch between `---` lines stands alone, and
/// a stream of JSON objects needs no separators.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    if may_be_json(text)
        && let Ok(objects) = serde_json::Deserializer::from_str(text).into_iter().collect()
    {
        return Ok(objects);
    }
    let mut values = Vec::new();
    for_each_stretch(text, |stretch| {
        values.extend(Some(parse(stretch)?).filter(|value| !value.is_null()));
        Ok(())
    })?;
    Ok(values)
}

fn may_be_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// Where the stretches between `---` lines are.
fn stretches(text: &str) -> impl Iterator<Item = Range<usize>> {
    let separators = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1).filter(|&at| {
        let previous_line = text[..at - 1].rsplit('\n').next().unwrap_or_default();
        text.as_bytes().get(at + 3).is_none_or(u8::is_ascii_whitespace) && !previous_line.starts_with('%')
    });
    separators.chain([text.len()]).scan(0, |start, end| Some(std::mem::replace(start, end)..end))
}

/// Hands each stretch to `read`, and counts the lines of its errors from the start of `text`.
fn for_each_stretch(text: &str, mut read: impl FnMut(&str) -> Result<(), Error>) -> Result<(), Error> {
    stretches(text).try_for_each(|stretch| {
        read(&text[stretch.clone()]).map_err(|error| error.after_lines(text[..stretch.start].matches('\n').count()))
    })
}

/// The line, counted from 1, of the node that `path` leads to in the first document. A step is a key or a list index.
/// Where the path leaves the document, this is the line of the last step that exists.
pub fn line_of(text: &str, path: &[impl AsRef<str>]) -> Option<usize> {
    let document = Document::parse(text).ok()?;
    let mut node = document.root();
    let mut line = node.line();
    for step in path.iter().map(AsRef::as_ref) {
        let found = match node.items() {
            Some(mut items) => step.parse().ok().and_then(|index| items.nth(index)).map(|item| (item, item)),
            None => node.entry(|key| key == step),
        };
        let Some((marker, child)) = found else { break };
        (line, node) = (marker.line(), child);
    }
    Some(line)
}

/// Writes one document in the style of Helm's `toYaml`, with a final line break.
pub fn to_string(value: &Value) -> String {
    fn write(emitter: &mut Emitter, value: &Value) -> Result<(), Infallible> {
        match value {
            Value::Null => emitter.word("null"),
            Value::Bool(value) => emitter.word(if *value { "true" } else { "false" }),
            Value::Number(number) => match number.as_f64() {
                Some(float) if number.is_f64() => emitter.json_float(float),
                _ => emitter.word(&number.to_string()),
            },
            Value::String(text) => emitter.string(text),
            Value::Array(items) => emitter.sequence(items.iter(), write)?,
            Value::Object(entries) => emitter.mapping(entries.iter().collect(), write)?,
        }
        Ok(())
    }
    let mut emitter = Emitter::new(Dialect::V2);
    let Ok(()) = write(&mut emitter, value);
    emitter.finish()
}

/// Parses a file that must hold a mapping or nothing, and hands it to `read`.
pub(crate) fn read_mapping<T>(
    path: &str,
    bytes: &[u8],
    read: impl FnOnce(Node) -> Result<T, Misfit>,
) -> Result<T, crate::Error> {
    let text = text(bytes).map_err(|error| crate::Error::yaml(path, bytes, &error))?;
    read_stretch(path, &text, 0..text.len(), read)
}

/// As [`read_mapping`], for each document of the file.
pub(crate) fn read_mappings<T>(
    path: &str,
    bytes: &[u8],
    read: impl Fn(Node) -> Result<T, Misfit>,
) -> Result<Vec<T>, crate::Error> {
    let text = text(bytes).map_err(|error| crate::Error::yaml(path, bytes, &error))?;
    stretches(&text).map(|stretch| read_stretch(path, &text, stretch, &read)).collect()
}

fn read_stretch<T>(
    path: &str,
    text: &str,
    stretch: Range<usize>,
    read: impl FnOnce(Node) -> Result<T, Misfit>,
) -> Result<T, crate::Error> {
    let lines_before = || text[..stretch.start].matches('\n').count();
    let document = Document::parse(&text[stretch.clone()]).and_then(|document| document.check().map(|()| document));
    let document =
        document.map_err(|error| crate::Error::yaml(path, text.as_bytes(), &error.after_lines(lines_before())))?;
    let value = document.root().expect_mapping("the document").and_then(read);
    value.map_err(|misfit| {
        let line = lines_before() + misfit.line;
        let hint = error::hint_near(text, line).map(|hint| format!(" ({hint})")).unwrap_or_default();
        crate::Error::at_line(path, text.as_bytes(), line, format_args!("{misfit}{hint}"))
    })
}

struct Json;

impl Build for Json {
    type Value = Value;

    fn scalar(scalar: Scalar) -> Value {
        match scalar {
            Scalar::Null => Value::Null,
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value.into(),
            Scalar::Uint(value) => value.into(),
            Scalar::Float(value) => value.into(),
            Scalar::Str(text) => text.into(),
        }
    }

    fn list(items: Vec<Value>) -> Value {
        items.into()
    }

    fn map(entries: Vec<(Cow<str>, Value)>) -> Value {
        entries.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn documents_skips_empty_ones_and_counts_lines_across_them() {
        let text = "---\n# nothing\n---\na: 1\n--- # comment\nb: |\n  ---\n";
        assert_eq!(documents(text).unwrap(), [json!({"a": 1}), json!({"b": "---\n"})]);
        assert_eq!(documents(&format!("{text}---\nc: d: e\n")).unwrap_err().line(), 9);
    }

    #[test]
    fn documents_reads_directives_and_json_streams() {
        assert_eq!(documents("%YAML 1.1\n---\na: 1\n").unwrap(), [json!({"a": 1})]);
        assert_eq!(documents(r#"{"a": "\/"} {"b": 2}"#).unwrap(), [json!({"a": "/"}), json!({"b": 2})]);
    }

    #[test]
    fn line_of_stops_at_the_last_step_that_exists() {
        let text = "# watches\n- kind: A\n- kind: B\n  selector:\n    x: 1\n";
        assert_eq!(line_of(text, &["1", "selector"]), Some(4));
        assert_eq!(line_of(text, &["1", "chart"]), Some(3));
    }

    #[test]
    fn errors_name_slips_that_are_hard_to_see() {
        for (text, hint) in [
            ("a:\n\tb: 1", "not tabs"),
            ("a:\u{A0}1\nb: 2", "no-break space"),
            ("```yaml\na: 1\n```", "Markdown fence"),
            ("// note\n{\"a\": 1}", "not //"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(hint), "{message}");
        }
    }

    #[test]
    fn errors_do_not_quote_the_input() {
        for text in ["password: *hunter2", "password: !!int hunter2", "{hunter2: 1}: 2", "a: &hunter2 [*hunter2]"] {
            let message = parse(text).unwrap_err().to_string();
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn deep_nesting_is_refused_even_when_aliases_build_it() {
        let nested = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(&nested(200, "")).is_ok());
        let stacked = format!("a: &a {}\nb: {}", nested(150, "x"), nested(150, "*a"));
        for text in [nested(100_000, ""), "- ".repeat(100_000), stacked] {
            assert!(parse(&text).unwrap_err().to_string().contains("nested more than"));
        }
    }

    #[test]
    fn alias_bombs_are_refused() {
        let levels = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        let text = format!("a0: &a0 x\n{}", levels.collect::<String>());
        assert!(parse(&text).unwrap_err().to_string().contains("too large"));
    }
}
