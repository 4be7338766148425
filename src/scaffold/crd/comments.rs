//! What the comments of a values.yaml say about each key.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::scaffold::text::{indentation, pattern};

/// `kubectl explain` is no place for an essay.
const LONGEST: usize = 600;

/// Descriptions by dotted path, such as `image.tag`.
///
/// A key is described by Bitnami's `@param path text`, else by the comment right above it (from helm-docs' `--` on,
/// if there is one), else by the comment on its own line.
pub fn descriptions(values: &str) -> HashMap<String, String> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^ *["']?([^\s"'#-][^"':]*)["']? *:(?:\s+(.*))?$"#));
    static PARAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^@param\s+(\S+)\s+(?:\[[^\]]*\]\s*)?(.+)"));

    let mut found = HashMap::new();
    let mut parents: Vec<(usize, &str)> = Vec::new();
    let mut above: Vec<(usize, &str)> = Vec::new();
    // Lines deeper than this belong to a list item or a block scalar, where nothing is a key of ours.
    let mut opaque_below = usize::MAX;
    for line in values.lines().map(str::trim_end) {
        let (depth, content) = (indentation(line), line.trim_start());
        if content.is_empty() || depth > opaque_below {
            above.clear();
        } else if content.starts_with('#') {
            let comment = content.trim_start_matches('#');
            match PARAM.captures(comment.trim_start()) {
                Some(param) => drop(found.insert(param[1].to_owned(), clip(&param[2]))),
                None => above.push((depth, comment)),
            }
        } else if let Some(key) = KEY.captures(line) {
            let [name, value] = [1, 2].map(|group| key.get(group).map_or("", |part| part.as_str()));
            parents.retain(|(outer, _)| *outer < depth);
            parents.push((depth, name.trim_end()));
            opaque_below = if value.starts_with(['|', '>']) { depth } else { usize::MAX };
            // A deeper comment is an example for the key before.
            let own: Vec<_> = above.drain(..).filter(|(at, _)| *at <= depth).map(|(_, comment)| comment).collect();
            if let Some(text) = prose(&own).or_else(|| prose(&[trailing_comment(value)?])) {
                let path = parents.iter().map(|(_, name)| *name).collect::<Vec<_>>().join(".");
                found.entry(path).or_insert(text);
            }
        } else {
            above.clear();
            opaque_below = if content.starts_with("- ") { depth } else { usize::MAX };
        }
    }
    found
}

/// The sentences in a comment, without commented-out YAML, rulers and tools' annotations.
fn prose(comment: &[&str]) -> Option<String> {
    static NOT_PROSE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(\s{3,}|\s*(@|\+docs|- |[a-z][\w./-]*:(\s+\S+)?$|[^\p{L}]*$))"));

    let start = comment.iter().rposition(|line| line.trim_start().starts_with("-- ")).unwrap_or(0);
    let lines = comment[start..].iter().map(|line| line.strip_prefix(" --").unwrap_or(line));
    let text = lines.filter(|line| !NOT_PROSE.is_match(line)).map(str::trim).collect::<Vec<_>>().join(" ");
    (!text.is_empty()).then(|| clip(&text))
}

fn trailing_comment(value: &str) -> Option<&str> {
    let after_quotes =
        value.rfind(['"', '\'']).filter(|_| value.starts_with(['"', '\''])).map_or(value, |at| &value[at..]);
    after_quotes.strip_prefix('#').or_else(|| Some(after_quotes.split_once(" #")?.1))
}

/// Cuts at the end of a sentence where it can.
pub fn clip(text: &str) -> String {
    let text = text.trim().replace(|c: char| c.is_control() && c != '\n', " ");
    if text.len() <= LONGEST {
        return text;
    }
    let head = &text[..text.floor_char_boundary(LONGEST)];
    head.rfind(". ").map_or_else(|| format!("{head}..."), |end| head[..=end].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_plain_helm_docs_and_bitnami_comments() {
        let found = descriptions(
            r#"
# A banner, set apart.

# How many
# to run.
replicas: 1
image:
  # oldTag: latest
  # -- The tag.
  # @default -- the appVersion
  tag: "a #b"
  policy: Always # When to pull.
  ## @param image.secrets [array] Pull secrets
  ## e.g:
  ##
  secrets: []
resources: {}
  # limits: as you like them
script: |
  # Not a comment.
  inner: 1
hosts:
  - name: a
    # Not a key of the values.
    port: 1
"#,
        );
        let expected = [
            ("replicas", "How many to run."),
            ("image.tag", "The tag."),
            ("image.policy", "When to pull."),
            ("image.secrets", "Pull secrets"),
        ];
        assert_eq!(found, expected.map(|(path, text)| (path.to_owned(), text.to_owned())).into());
    }
}
