//! Gathers the edits of a migration. Whatever an edit does not touch stays byte for byte as it was saved.

use std::path::Path;

use similar::{ChangeTag, TextDiff};

use crate::scaffold::Error;
use crate::scaffold::changes::Changes;

const BYTE_ORDER_MARK: &str = "\u{feff}";
const PLAIN_TEXT: &str = "saved as UTF-8 with LF or CRLF line ends";

pub struct Migration {
    pub edits: Vec<Edit>,
    /// What the author must do or check before the switch.
    pub to_do: Vec<String>,
    /// What the author should know.
    pub notes: Vec<String>,
    changes: Changes,
}

pub struct Edit {
    /// One sentence.
    pub why: String,
    pub diff: String,
}

impl Migration {
    pub(super) fn new(root: &Path) -> Self {
        Self { edits: Vec::new(), to_do: Vec::new(), notes: Vec::new(), changes: Changes::new(root) }
    }

    pub fn write(self) -> Result<(), Error> {
        self.changes.write().map(drop)
    }

    /// Edits a file. `change` gets and gives [`plain`] text. If it gives none, the author is asked to do `by_hand`.
    pub(super) fn edit(
        &mut self,
        path: &str,
        why: &str,
        by_hand: &str,
        change: impl FnOnce(&str) -> Option<String>,
    ) -> Result<(), Error> {
        let mut leave = |form: &str| {
            self.to_do.push(format!("{path} is not edited, because it is not {form}. {why} {by_hand}"));
            Ok(())
        };
        let saved = match self.changes.read(path) {
            Err(Error::Malformed { .. }) => return leave(PLAIN_TEXT),
            saved => saved?.unwrap_or_default(),
        };
        let before = plain(&saved);
        if before.contains(['\0', '\r']) {
            return leave(PLAIN_TEXT);
        }
        let Some(after) = change(&before) else { return leave("YAML with one key on each line and no aliases") };
        // More context could reach into the next document, which may be a Secret.
        let diff = TextDiff::from_lines(&before, &after);
        let diff = diff.unified_diff().context_radius(1).header(&format!("a/{path}"), &format!("b/{path}")).to_string();
        self.edits.push(Edit { why: why.to_owned(), diff });
        self.changes.edit(path, as_saved(&saved, &after))
    }
}

/// The text with no byte order mark, and with `\n` at the end of every line.
fn plain(saved: &str) -> String {
    saved.trim_start_matches(BYTE_ORDER_MARK).lines().flat_map(|line| [line, "\n"]).collect()
}

/// Gives `edited` the byte order mark and the line ends of the text that it was made from.
fn as_saved(saved: &str, edited: &str) -> String {
    let body = saved.trim_start_matches(BYTE_ORDER_MARK);
    let saved_lines: Vec<&str> = body.split_inclusive('\n').collect();
    let mut text = saved[..saved.len() - body.len()].to_owned();
    // A new line ends as the line before it does, since a file may mix both kinds.
    let mut newline = if saved_lines.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
    for change in TextDiff::from_lines(plain(saved).as_str(), edited).iter_all_changes() {
        if let Some(line) = change.old_index().and_then(|index| saved_lines.get(index)).filter(|it| it.ends_with('\n'))
        {
            newline = if line.ends_with("\r\n") { "\r\n" } else { "\n" };
        }
        if change.tag() != ChangeTag::Delete {
            text += &change.value().replace('\n', newline);
        }
    }
    if !body.ends_with('\n') && text.ends_with(newline) {
        text.truncate(text.len() - newline.len());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_how_the_file_was_saved() {
        let cases = [
            ("a\nb\n", "a\nnew\nb\n", "a\nnew\nb\n"),
            ("a\r\nb\r\n", "a\nnew\nb\n", "a\r\nnew\r\nb\r\n"),
            ("a\nb\r\nc\n", "a\nb\nnew\nc\n", "a\nb\r\nnew\r\nc\n"),
            ("\u{feff}a\nb\n", "new\nb\n", "\u{feff}new\nb\n"),
            ("a\nb", "new\nb\n", "new\nb"),
            ("a\r\nb", "a\nb\nnew\n", "a\r\nb\r\nnew"),
        ];
        for (saved, edited, expected) in cases {
            assert_eq!(as_saved(saved, edited), expected);
        }
    }
}
