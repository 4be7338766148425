//! Writing and extending YAML as text, so that a user's comments and layout survive.

use std::sync::LazyLock;

use helm_chart::yaml;
use regex::Regex;
use serde_json::Value;

use super::Error;
use super::changes::Changes;

/// `text` as a YAML scalar that reads back as that string.
pub fn scalar(text: &str) -> String {
    let simple = text.chars().all(|c| c.is_ascii_alphanumeric() || "./_-:".contains(c));
    if simple && !text.starts_with(':') && yaml::parse(text).is_ok_and(|value| value == text) {
        text.to_owned()
    } else {
        Value::from(text).to_string()
    }
}

pub fn indent(text: &str, width: usize) -> String {
    text.lines().map(|line| format!("{:1$}{line}\n", "", if line.is_empty() { 0 } else { width })).collect()
}

pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Adds `items`, a block list with no indentation, to the list that `path` leads to: above kubebuilder's marker if
/// there is one, else at the end.
///
/// Gives `None` unless the result reads back as the same document with those items added, as with a flow list.
pub fn append(text: &str, path: &[&str], items: &str) -> Option<String> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*#\s*\+kubebuilder:scaffold:"));

    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let (start, outer) = match path {
        [] => (0, 0),
        _ => {
            let key_line = yaml::line_of(text, path)?;
            (key_line, indentation(lines.get(key_line - 1)?))
        }
    };
    // An empty flow list makes way for a block list.
    let head = if path.is_empty() { lines.iter().position(|line| line.trim() == "[]") } else { Some(start - 1) };
    if let Some(head) = head {
        lines[head] = lines[head].trim_end().trim_end_matches("[]").trim_end().to_owned();
    }

    let is_content = |line: &str| !matches!(line.trim_start().chars().next(), None | Some('#')) && line != "---";
    let in_list = |line: &str| indentation(line) > outer || line.trim_start().starts_with('-');
    let length = lines[start..].iter().take_while(|line| !is_content(line) || in_list(line)).count();
    let list = &lines[start..start + length];
    let width = list.iter().find(|line| is_content(line)).map_or(outer, |line| indentation(line));
    let end = match list.iter().rposition(|line| MARKER.is_match(line)) {
        Some(marker) => marker,
        None if start + length == lines.len() => length,
        // Comments after the last item are about the next key.
        None => list.iter().rposition(|line| is_content(line)).map_or(0, |last| last + 1),
    };
    lines.splice(start + end..start + end, indent(items, width).lines().map(str::to_owned));

    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let edited = lines.join(newline) + newline;
    only_adds(text, &edited, path, items).then_some(edited)
}

/// `append`, for a file of the project.
pub fn append_to_file(changes: &mut Changes, path: &str, list: &[&str], items: &str) -> Result<(), Error> {
    let before = changes.read(path)?.ok_or_else(|| Error::malformed(path, "the file is missing"))?;
    yaml::parse(&before).map_err(|error| Error::malformed(path, error))?;
    let name = if list.is_empty() { "the file".to_owned() } else { list.join(".") };
    let problem = || Error::malformed(path, format!("cannot add to it; make {name} a list with one `- item` per line"));
    changes.edit(path, append(&before, list, items).ok_or_else(problem)?)
}

fn only_adds(before: &str, after: &str, path: &[&str], items: &str) -> bool {
    let split = |text: &str| {
        let mut document = yaml::parse(text).ok()?;
        let list = path.iter().try_fold(&mut document, |node, key| node.get_mut(key))?.take();
        Some((document, list.as_array().cloned().unwrap_or_default()))
    };
    let (Some((rest_before, old)), Some((rest_after, new))) = (split(before), split(after)) else { return false };
    let Ok(Value::Array(items)) = yaml::parse(items) else { return false };
    rest_before == rest_after
        && new.len() == old.len() + items.len()
        && old.iter().chain(&items).all(|item| new.contains(item))
}

/// Compiles a regular expression that is written in our source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant, which the tests compile")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_yaml_would_read_as_something_else_is_quoted() {
        assert_eq!(scalar("helm-charts/web"), "helm-charts/web");
        for text in ["", "No", "1.5", "null", "a: b", "a #b", "a:", "-", "a\nb"] {
            assert_eq!(yaml::parse(&format!("key: {}", scalar(text))).unwrap()["key"], text);
        }
    }

    #[test]
    fn items_go_above_the_marker_or_else_at_the_end() {
        let cases: &[(&[&str], &str, &str)] = &[
            (&[], "# top\n#+kubebuilder:scaffold:watch\n", "# top\n- x\n#+kubebuilder:scaffold:watch\n"),
            (&[], "---\n  - a", "---\n  - a\n  - x\n"),
            (&[], "[]\n", "\n- x\n"),
            (&["r"], "r: []\n", "r:\n- x\n"),
            (&["r"], "r:\r\n- a\r\n", "r:\r\n- a\r\n- x\r\n"),
            (&["r"], "r:\n- a\n# about s\ns: 1\n", "r:\n- a\n- x\n# about s\ns: 1\n"),
            (&["s", "r"], "s:\n  r:\n  - a: 1\n    b: 2\n  t: 1\n", "s:\n  r:\n  - a: 1\n    b: 2\n  - x\n  t: 1\n"),
        ];
        for (path, before, after) in cases {
            assert_eq!(append(before, path, "- x\n").as_deref(), Some(*after));
        }
    }

    #[test]
    fn a_list_that_cannot_be_extended_safely_is_left_alone() {
        for text in ["r: [a]\n", "other: 1\n", "r: text\n", "r: {", ""] {
            assert_eq!(append(text, &["r"], "- x\n"), None, "{text}");
        }
    }
}
