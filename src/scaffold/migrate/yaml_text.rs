//! Edits one document of a YAML file as text. Each function gives `None` unless its result reads back as intended.

use std::ops::Range;

use helm_chart::yaml;
use serde_json::Value;

use crate::json::items;
use crate::scaffold::text::{append, indentation};
use crate::scaffold::{rewrite, scalar};

/// The keys and list indices that lead to a value.
pub type Keys = Vec<String>;

pub fn keys(start: &[String], more: &[&str]) -> Keys {
    start.iter().cloned().chain(more.iter().map(|key| (*key).to_owned())).collect()
}

/// Where the documents of a file are. Each but the first starts with its `---`.
pub fn documents(text: &str) -> Vec<Range<usize>> {
    let is_separator = |at: &usize| text[at + 3..].chars().next().is_none_or(char::is_whitespace);
    let starts = text.match_indices("\n---").map(|(at, _)| at + 1).filter(is_separator);
    starts.chain([text.len()]).scan(0, |start, end| Some(std::mem::replace(start, end)..end)).collect()
}

pub fn in_document(text: &str, index: usize, edit: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    let range = documents(text).into_iter().nth(index)?;
    // JSON must stay JSON.
    if text[range.clone()].trim_start().starts_with('{') {
        return None;
    }
    Some([&text[..range.start], &edit(&text[range.clone()])?, &text[range.end..]].concat())
}

/// Gives the key at `path` this value. If it is in a map on one line, that map is written anew.
pub fn set(text: &str, path: &[String], value: &Value) -> Option<String> {
    let (key, parents) = path.split_last()?;
    let mut parent = at(&mut yaml::parse(text).ok()?, parents)?.take();
    // No other parent is written anew, since that could expand the aliases of a whole document.
    let is_on_one_line = text.lines().nth(yaml::line_of(text, parents)? - 1)?.contains(['{', '[']);
    let set_parent = |parent: &Value| if is_on_one_line { set(text, parents, parent) } else { None };
    if let Value::Array(list) = &mut parent {
        *list.get_mut(key.parse::<usize>().ok()?)? = value.clone();
        return set_parent(&parent);
    }
    let siblings = parent.as_object_mut()?;
    let after = if siblings.contains_key("type") { "type" } else { siblings.keys().next_back().map_or("", |key| key) };
    let edited = rewrite::set_in_place(text, path, value, after);
    siblings.insert(key.clone(), value.clone());
    edited.or_else(|| set_parent(&parent))
}

/// Removes the key at `path`. If it shares a line with others or has comments, its map is written anew.
pub fn remove(text: &str, path: &[String]) -> Option<String> {
    let (key, parents) = path.split_last()?;
    let mut intended = yaml::parse(text).ok()?;
    let parent = at(&mut intended, parents)?;
    parent.as_object_mut()?.remove(key)?;
    let parent = parent.clone();

    let mut lines: Vec<&str> = text.lines().collect();
    let start = yaml::line_of(text, path)? - 1;
    let depth = indentation(lines.get(start)?);
    let is_inside =
        |line: &&&str| indentation(line) > depth || (indentation(line) == depth && line[depth..].starts_with("- "));
    let length = 1 + lines[start + 1..].iter().take_while(is_inside).count();
    let has_comment = lines.drain(start..start + length).any(|line| line.contains('#'));
    let edited = lines.join("\n") + "\n";
    if !has_comment && yaml::parse(&edited).is_ok_and(|read| read == intended) {
        Some(edited)
    } else {
        set(text, parents, &parent)
    }
}

/// Adds `block`, a list in YAML, to the list at `path`.
pub fn extend(text: &str, path: &[String], block: &str) -> Option<String> {
    append(text, &path.iter().map(String::as_str).collect::<Vec<_>>(), block).or_else(|| {
        let old = at(&mut yaml::parse(text).ok()?, path)?.take();
        set(text, path, &[items(&old), items(&yaml::parse(block).ok()?)].concat().into())
    })
}

/// Puts `new` in the place of the items of the list at `path` that start with the item `first` and number `count`.
pub fn replace_items(text: &str, path: &[String], first: &str, count: usize, new: &[String]) -> Option<String> {
    let mut intended = yaml::parse(text).ok()?;
    let list = at(&mut intended, path)?.as_array_mut()?;
    let start = list.iter().position(|item| item == first).filter(|start| start + count <= list.len())?;
    list.splice(start..start + count, new.iter().map(|item| item.as_str().into()));
    let list = Value::from(list.clone());

    let line_of = |index: usize| Some(yaml::line_of(text, &keys(path, &[&index.to_string()]))? - 1);
    let replaced = line_of(start)?..=line_of(start + count - 1)?;
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let old = lines.get(replaced.clone())?;
    let margin = " ".repeat(indentation(old.first()?));
    let comments = old.iter().filter_map(|line| line.split_once(" #")).map(|(_, it)| format!("{margin}#{it}"));
    let written = |item: &String| if is_plain(item) { item.clone() } else { scalar(item) };
    let replacement: Vec<_> = comments.chain(new.iter().map(|item| format!("{margin}- {}", written(item)))).collect();
    lines.splice(replaced, replacement);
    let edited = lines.join("\n") + "\n";
    if yaml::parse(&edited).is_ok_and(|read| read == intended) { Some(edited) } else { set(text, path, &list) }
}

fn is_plain(text: &str) -> bool {
    yaml::parse(text).is_ok_and(|read| read == text)
}

fn at<'a>(document: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(document, |node, step| match node {
        Value::Array(list) => list.get_mut(step.parse::<usize>().ok()?),
        _ => node.get_mut(step),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_added_in_the_style_of_its_document() {
        let cases = [
            ("s:\n    type: a # Why.\n    z: 1\n", 0, Some("s:\n    type: a # Why.\n    k: true\n    z: 1\n")),
            (
                "s: {}\n--- # Two.\ns: {type: a}\nt: 'x'\n",
                1,
                Some("s: {}\n--- # Two.\ns:\n  k: true\n  type: a\nt: 'x'\n"),
            ),
            ("s: &a\n  type: a\nt: *a\n", 0, None),
            ("---\ns: {}\n", 0, Some("---\ns:\n  k: true\n")),
            ("{\"s\": {}}\n", 0, None),
        ];
        for (text, index, expected) in cases {
            let edited = in_document(text, index, |text| set(text, &keys(&[], &["s", "k"]), &true.into()));
            assert_eq!(edited.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_key_is_removed_and_its_comments_stay() {
        let cases = [
            ("s:\n    k:\n    - a\n    - b\n    z: 'c'\n", "s:\n    z: 'c'\n"),
            ("s: {k: [a], z: c}\n", "s:\n  z: c\n"),
            ("s:\n  k: [a] # Why.\n  z: c\n", "# Why.\ns:\n  z: c\n"),
        ];
        for (text, expected) in cases {
            assert_eq!(remove(text, &keys(&[], &["s", "k"])).unwrap(), expected);
        }
    }

    #[test]
    fn a_list_is_extended_in_any_style() {
        for (text, expected) in [("r:\n  - 'a'\n", "r:\n  - 'a'\n  - x\n"), ("r: [a]\ns: 1\n", "r:\n- a\n- x\ns: 1\n")]
        {
            assert_eq!(extend(text, &keys(&[], &["r"]), "- x\n").unwrap(), expected);
        }
    }

    #[test]
    fn items_are_replaced_and_their_comments_stay() {
        let cases: [(&str, usize, &[&str], &str); 4] = [
            ("r:\n- \"--a\"\n- --x # Why.\n", 1, &["--y=:1"], "r:\n- \"--a\"\n# Why.\n- --y=:1\n"),
            ("r:\n  - --x\n  - '2'\n  - --a\n", 2, &[], "r:\n  - --a\n"),
            ("r:\n- --x\ns: 1\n", 1, &[], "r: []\ns: 1\n"),
            ("r: [--a, --x]\n", 1, &[], "r:\n- --a\n"),
        ];
        for (text, count, new, expected) in cases {
            assert_eq!(replace_items(text, &keys(&[], &["r"]), "--x", count, &keys(&[], new)).unwrap(), expected);
        }
    }
}
