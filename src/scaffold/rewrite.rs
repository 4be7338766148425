//! Changes one key of a YAML file as text, so that the rest of the file and the key's own comments survive.

use std::collections::HashMap;

use helm_chart::yaml;
use serde_json::Value;

use super::text::{indent, indentation};

/// Gives the key at `path` this value. A key that is missing is added after the key `after` of the same map.
///
/// Gives `None` unless the result reads back as intended. A file with no comments, such as one in JSON, is then written
/// anew instead.
pub fn set(text: &str, path: &[impl AsRef<str>], value: &Value, after: &str) -> Option<String> {
    let (edited, document) = try_set(text, path, value, after)?;
    let has_only_data = !text.contains('#') && yaml::documents(text).is_ok_and(|documents| documents.len() == 1);
    edited.or_else(|| has_only_data.then(|| yaml::to_string(&document)))
}

/// Like [`set`], but never writes the file anew.
pub fn set_in_place(text: &str, path: &[impl AsRef<str>], value: &Value, after: &str) -> Option<String> {
    try_set(text, path, value, after)?.0
}

/// The edited text if it reads back as intended, and the document that was intended.
fn try_set(text: &str, path: &[impl AsRef<str>], value: &Value, after: &str) -> Option<(Option<String>, Value)> {
    let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
    let (key, parents) = path.split_last()?;
    let mut document = yaml::parse(text).ok()?;
    let parent = parents.iter().try_fold(&mut document, |node, step| match step.parse::<usize>() {
        Ok(index) if node.is_array() => node.get_mut(index),
        _ => node.get_mut(step),
    });
    let existed = parent?.as_object_mut()?.insert((*key).to_owned(), value.clone()).is_some();

    let anchor = [parents, &[if existed { key } else { after }]].concat();
    // A map is indented afterwards, as `create api` does it, so that long text is folded at the same places.
    let block = match value.as_object().filter(|map| !map.is_empty()) {
        Some(_) => format!("{key}:\n{}", indent(&yaml::to_string(value), 2)),
        None => yaml::to_string(&Value::from_iter([(*key, value.clone())])),
    };
    let edited =
        splice(text, &anchor, &block, existed).filter(|edited| yaml::parse(edited).is_ok_and(|read| read == document));
    Some((edited, document))
}

/// Puts `block` in the place of the key at `anchor`, or after it.
fn splice(text: &str, anchor: &[&str], block: &str, replaces: bool) -> Option<String> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let start = yaml::line_of(text, anchor)? - 1;
    // The key may be the first of a list's item.
    let first = lines.get(start)?;
    let prefix = first[..first.len() - first.trim_start_matches([' ', '-']).len()].to_owned();
    let is_inside = |line: &str| {
        indentation(line) > prefix.len() || (indentation(line) == prefix.len() && line.trim_start().starts_with("- "))
    };
    let following = lines[start + 1..].iter().take_while(|line| !is_content(line) || is_inside(line));
    let is_own = |(_, line): &(usize, &String)| !line.trim().is_empty() && is_inside(line);
    let end = start + following.enumerate().filter(is_own).last().map_or(1, |(index, _)| index + 2);

    if replaces {
        lines[start].replace_range(..prefix.len(), &" ".repeat(prefix.len()));
        let mut new = with_comments_of(&lines[start..end], indent(block, prefix.len()).lines());
        new.iter_mut().find(|line| is_content(line))?.replace_range(..prefix.len(), &prefix);
        lines.splice(start..end, new);
    } else {
        lines.splice(end..end, indent(block, prefix.len()).lines().map(str::to_owned));
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Some(lines.join(newline) + newline)
}

fn is_content(line: &str) -> bool {
    !matches!(line.trim_start().chars().next(), None | Some('#'))
}

/// Puts each comment of `old` above the line of `new` that has the same keys. If that is gone, it goes to the top.
fn with_comments_of<'a>(old: &[String], new: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut comments: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    let (mut keys, mut pending) = (Keys::default(), Vec::new());
    for line in old {
        if keys.is_in_block_scalar(line) {
            continue;
        }
        if !is_content(line) {
            pending.extend(Some(line.trim().to_owned()).filter(|comment| !comment.is_empty()));
            continue;
        }
        pending.extend(trailing_comment(line));
        let path = keys.enter(line);
        if !pending.is_empty() {
            comments.push((path, std::mem::take(&mut pending)));
        }
    }
    comments.push((Vec::new(), pending));

    let mut keys = Keys::default();
    let new: Vec<_> = new.map(|line| (line, (!keys.is_in_block_scalar(line)).then(|| keys.enter(line)))).collect();
    let mut above: HashMap<usize, Vec<String>> = HashMap::new();
    for (path, lines) in comments {
        let position = new.iter().position(|(_, keys)| keys.as_ref() == Some(&path));
        above.entry(position.unwrap_or(0)).or_default().extend(lines);
    }
    let with_comments = |(index, (line, _)): (usize, &(&str, _))| {
        let width = indentation(line);
        let comments = above.remove(&index).unwrap_or_default().into_iter();
        comments.map(move |comment| format!("{:width$}{comment}", "")).chain([(*line).to_owned()])
    };
    new.iter().enumerate().flat_map(with_comments).collect()
}

fn trailing_comment(line: &str) -> Option<String> {
    let whole = yaml::parse(line.trim()).ok()?;
    let is_comment = |at: &usize| yaml::parse(line[..*at].trim()).is_ok_and(|without| without == whole);
    line.match_indices(" #").map(|(at, _)| at).find(is_comment).map(|at| line[at..].trim().to_owned())
}

/// The keys that lead to a line, by indentation.
#[derive(Default)]
struct Keys {
    stack: Vec<(usize, String)>,
    /// The indentation of the key whose value is a block scalar.
    block_scalar: Option<usize>,
}

impl Keys {
    fn is_in_block_scalar(&self, line: &str) -> bool {
        self.block_scalar.is_some_and(|outer| indentation(line) > outer || line.trim().is_empty())
    }

    fn enter(&mut self, line: &str) -> Vec<String> {
        let (key, value) = line.trim().split_once(':').unwrap_or((line.trim(), ""));
        // An item belongs to the key above it, even at the same indentation.
        let depth = indentation(line) + usize::from(key.starts_with("- "));
        self.stack.retain(|(outer, _)| *outer < depth);
        self.stack.push((depth, key.to_owned()));
        self.block_scalar = value.trim_start().starts_with(['|', '>']).then_some(depth);
        self.stack.iter().map(|(_, key)| key.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_key_changes_and_no_comment_is_lost() {
        let cases = [
            (
                "# Top.\n- chart: a # Own.\n  kind: A\n",
                "chart",
                json!({"name": "a"}),
                Some("# Top.\n  # Own.\n- chart:\n    name: a\n  kind: A\n"),
            ),
            (
                "- chart: a\r\n\r\n# Next.\r\n- chart: b\r\n",
                "allow",
                json!(["x"]),
                Some("- chart: a\r\n  allow:\r\n  - x\r\n\r\n# Next.\r\n- chart: b\r\n"),
            ),
            (
                "- kind: A\n  chart:\n    # Stays.\n    b: '1 # text'\n    # Goes.\n    c: |\n      # text\n  wait: true\n",
                "chart",
                json!({"a": 1, "b": 2}),
                Some("- kind: A\n  # Goes.\n  chart:\n    a: 1\n    # Stays.\n    b: 2\n  wait: true\n"),
            ),
            (r#"[{"chart": "a", "kind": "A"}]"#, "chart", json!("b"), Some("- chart: b\n  kind: A\n")),
            ("- {kind: A, chart: a} # Flow.\n", "chart", json!("b"), None),
        ];
        for (text, key, value, expected) in cases {
            assert_eq!(set(text, &["0", key], &value, "chart").as_deref(), expected, "{text}");
        }
    }
}
