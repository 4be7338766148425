//! Writes block-style YAML with go-yaml's choices of quoting, folding and order.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use go_template::strconv::format_float;

use super::order;
use super::resolve::needs_quotes;
use super::scalars::ESCAPES;

const STEP: usize = 2;
/// A longer key is written after `?`, with its value on the next line.
const MAX_SIMPLE_KEY: usize = 128;

/// The major version of go-yaml to imitate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// `toYaml`: long scalars are folded, and a sequence under a key is not indented.
    V2,
    /// `toYamlPretty`: nothing is folded, and everything is indented.
    V3,
}

/// What the current line holds so far.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    /// Only indentation.
    Blank,
    /// Indentation and `-`, `?` or `:`, after which a collection may begin on the same line.
    Marker,
    Text,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

/// Takes one node, which the caller describes from the outside in.
pub(crate) struct Emitter {
    dialect: Dialect,
    out: String,
    /// The indentation of the innermost open collection.
    indent: Option<usize>,
    column: usize,
    line: Line,
}

impl Emitter {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self { dialect, out: String::new(), indent: None, column: 0, line: Line::Blank }
    }

    /// About the most that the output can measure once `text` is written, which may need a new line for each word.
    pub(crate) fn len_after(&self, text: &[u8]) -> usize {
        let indent = self.indent.unwrap_or(0) + 2 * STEP;
        let escapes_all = text.starts_with("\u{FEFF}".as_bytes());
        let growing = if text.len() < 1024 || escapes_all {
            text.len()
        } else {
            text.iter().filter(|byte| !byte.is_ascii_graphic()).count()
        };
        self.out.len() + text.len() + growing * indent
    }

    pub(crate) fn finish(mut self) -> String {
        self.start_line(0);
        self.out
    }

    /// Writes a scalar that needs no quoting, such as a number.
    pub(crate) fn word(&mut self, text: &str) {
        self.separate();
        self.put(text);
    }

    /// Writes a float that has been through JSON, where a whole number loses its type.
    pub(crate) fn json_float(&mut self, number: f64) {
        let whole = (number.fract() == 0.0 && number.abs() < 1e20).then(|| format_float(number + 0.0, b'f', None));
        match whole.filter(|digits| digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok()) {
            Some(digits) => self.word(&digits),
            None => self.word(&format_float(number, b'g', None)),
        }
    }

    pub(crate) fn string(&mut self, text: &str) {
        self.scalar(text, style_of(text, self.dialect), true);
    }

    /// Writes a string that is not UTF-8.
    pub(crate) fn binary(&mut self, bytes: &[u8]) {
        const WIDTH: usize = 70;
        let mut text = BASE64_STANDARD.encode(bytes);
        if text.len() >= WIDTH {
            text = text
                .as_bytes()
                .chunks(WIDTH)
                .flat_map(|line| line.iter().chain(b"\n"))
                .map(|&b| char::from(b))
                .collect();
        }
        self.word("!!binary");
        self.scalar(&text, if text.contains('\n') { Style::Literal } else { Style::Plain }, true);
    }

    pub(crate) fn sequence<T, E>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        if items.len() == 0 {
            self.word("[]");
            return Ok(());
        }
        let outer = self.indent;
        let step = if self.dialect == Dialect::V2 && self.line == Line::Text { 0 } else { STEP };
        let indent = outer.map_or(0, |outer| outer + step);
        self.indent = Some(indent);
        for item in items {
            self.marker(indent, "-");
            write(self, item)?;
        }
        self.indent = outer;
        Ok(())
    }

    pub(crate) fn mapping<K: AsRef<str>, T, E>(
        &mut self,
        mut entries: Vec<(K, T)>,
        write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        order::sort(&mut entries, self.dialect);
        self.record(entries, write)
    }

    /// Writes a mapping whose entries keep their order, as the fields of a struct do.
    pub(crate) fn record<K: AsRef<str>, T, E>(
        &mut self,
        entries: Vec<(K, T)>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        if entries.is_empty() {
            self.word("{}");
            return Ok(());
        }
        let outer = self.indent;
        let indent = outer.map_or(0, |outer| outer + STEP);
        self.indent = Some(indent);
        for (key, value) in entries {
            let key = key.as_ref();
            if key.len() > MAX_SIMPLE_KEY || key.contains(is_break) {
                self.marker(indent, "?");
                self.string(key);
                self.marker(indent, ":");
            } else {
                self.start_line(indent);
                self.scalar(key, style_of(key, self.dialect), false);
                self.put(":");
            }
            write(self, value)?;
        }
        self.indent = outer;
        Ok(())
    }

    fn scalar(&mut self, text: &str, style: Style, may_fold: bool) {
        let indent = self.indent.map_or(STEP, |indent| indent + STEP);
        let width = if may_fold && self.dialect == Dialect::V2 { 80 } else { usize::MAX };
        self.separate();
        match style {
            Style::Plain if self.column + text.len() <= width => self.put(text),
            Style::Plain => self.folded(text, indent, width, false),
            Style::Single => {
                self.put("'");
                self.folded(text, indent, width, true);
                self.put("'");
            }
            Style::Double => self.double_quoted(text, indent, width),
            Style::Literal => self.literal(text, indent),
        }
    }

    /// Writes a plain or single-quoted scalar, turning a lone space past `width` into a line break.
    fn folded(&mut self, text: &str, indent: usize, width: usize, quoted: bool) {
        for (at, character) in text.char_indices() {
            let is_lone = || at > 0 && !text[..at].ends_with(' ') && text[at + 1..].starts_with(|next| next != ' ');
            if character == ' ' && self.column > width && is_lone() {
                self.start_line(indent);
            } else if is_break(character) {
                self.put_break(character);
            } else {
                if self.line == Line::Blank && at > 0 {
                    self.start_line(indent);
                }
                if quoted && character == '\'' {
                    self.put_char('\'');
                }
                self.put_char(character);
            }
        }
    }

    fn double_quoted(&mut self, text: &str, indent: usize, width: usize) {
        // go-yaml asks of every character whether the *string* starts with a byte order mark.
        let escape_all = text.starts_with('\u{FEFF}');
        self.put("\"");
        for (at, character) in text.char_indices() {
            if escape_all || !is_printable(character) || is_break(character) || matches!(character, '"' | '\\') {
                self.escape(character);
            } else if character == ' '
                && self.column > width
                && at > 0
                && at + 1 < text.len()
                && !text[..at].ends_with(' ')
            {
                self.start_line(indent);
                if text[at + 1..].starts_with(' ') {
                    self.put("\\");
                }
            } else {
                self.put_char(character);
            }
        }
        self.put("\"");
    }

    fn escape(&mut self, character: char) {
        let start = self.out.len();
        let letter = ESCAPES.iter().find(|(_, meaning)| *meaning == character).map(|&(letter, _)| letter);
        // Writing to a string cannot fail.
        let _ = match (letter.or(matches!(character, '"' | '\\').then_some(character)), u32::from(character)) {
            (Some(letter), _) => write!(self.out, "\\{letter}"),
            (None, code @ ..=0xFF) => write!(self.out, "\\x{code:02X}"),
            (None, code @ ..=0xFFFF) => write!(self.out, "\\u{code:04X}"),
            (None, code) => write!(self.out, "\\U{code:08X}"),
        };
        self.column += self.out.len() - start;
        self.line = Line::Text;
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put(if text.starts_with(|first| first == ' ' || is_break(first)) { "|2" } else { "|" });
        match text.strip_suffix(is_break) {
            None => self.put("-"),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.put("+"),
            Some(_) => {}
        }
        self.put_break('\n');
        for line in text.split_inclusive(is_break) {
            let content = line.strip_suffix(is_break).unwrap_or(line);
            if !content.is_empty() {
                self.start_line(indent);
                self.put(content);
            }
            if let Some(line_break) = line[content.len()..].chars().next() {
                self.put_break(line_break);
            }
        }
    }

    fn marker(&mut self, indent: usize, marker: &str) {
        self.start_line(indent);
        self.put(marker);
        self.line = Line::Marker;
    }

    /// Moves to column `indent`, on a new line unless this one has room.
    fn start_line(&mut self, indent: usize) {
        let has_room = match self.line {
            Line::Blank => self.column <= indent,
            Line::Marker => self.column < indent,
            Line::Text => false,
        };
        if !has_room {
            self.put_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent - self.column));
        (self.column, self.line) = (indent, Line::Blank);
    }

    fn separate(&mut self) {
        if self.line != Line::Blank {
            self.put(" ");
        }
    }

    fn put(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += if text.is_ascii() { text.len() } else { text.chars().count() };
        self.line = Line::Text;
    }

    fn put_char(&mut self, character: char) {
        self.out.push(character);
        self.column += 1;
        self.line = Line::Text;
    }

    fn put_break(&mut self, line_break: char) {
        self.out.push(line_break);
        (self.column, self.line) = (0, Line::Blank);
    }
}

/// The plainest style that go-yaml trusts with a string.
fn style_of(text: &str, dialect: Dialect) -> Style {
    let (mut has_line_feed, mut has_break, mut space_after_break, mut has_indicator) = (false, false, false, false);
    let (mut has_tab, mut previous) = (false, '\0');
    for character in text.chars() {
        match character {
            ' ' => {
                space_after_break |= is_break(previous);
                has_indicator |= previous == ':';
            }
            '#' => has_indicator |= previous == ' ',
            '!'..='~' => {}
            '\t' if dialect == Dialect::V3 => has_tab = true,
            _ if !is_printable(character) => return Style::Double,
            _ if is_break(character) && previous == ' ' => return Style::Double,
            _ => {
                has_line_feed |= character == '\n';
                has_break |= is_break(character);
            }
        }
        previous = character;
    }
    if has_line_feed {
        return if previous == ' ' { Style::Double } else { Style::Literal };
    }
    if has_tab || space_after_break || needs_quotes(text) {
        return Style::Double;
    }
    let starts_like_syntax = match text.as_bytes() {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => false,
    };
    if has_break || has_indicator || starts_like_syntax || matches!(previous, ' ' | ':') {
        Style::Single
    } else {
        Style::Plain
    }
}

fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// go-yaml leaves out tabs, and everything past U+FFFF, such as emoji.
fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && character != '\u{FEFF}'
}
