//! Reads the three families of scalars: plain, quoted and block.

use super::cursor::{Cursor, Span};
use super::error::Error;

/// The bytes at which a plain scalar may end. The last two start Unicode's line breaks.
static MAY_END_PLAIN: [bool; 256] = {
    let bytes = b"\t\n\r :,?[]{}\xC2\xE2";
    let mut table = [false; 256];
    let mut index = 0;
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

#[derive(Clone, Copy, PartialEq)]
enum Chomping {
    Strip,
    Clip,
    Keep,
}

impl Cursor<'_> {
    /// Reads a plain scalar inside a block indented by `indent`. Also says whether it stopped at the start of a line.
    pub(super) fn plain(&mut self, indent: isize, in_flow: bool) -> Result<(Span, bool), Error> {
        let cooked_start = self.cooked.len();
        let mut line = (self.at, self.plain_line(in_flow));
        let mut folded = false;
        let on_new_line = loop {
            if !self.is_break(0) {
                break false;
            }
            let breaks_start = self.at;
            while self.take_break().is_some() {
                self.skip_while(|byte| byte == b' ');
                if self.peek(0) == b'\t' && self.column() <= indent {
                    return Err(self.fault("found a tab character that violates indentation"));
                }
                self.skip_blanks();
            }
            if (!in_flow && self.column() <= indent) || self.peek(0) == b'#' || self.at_document_marker() {
                break true;
            }
            let next = (self.at, self.plain_line(in_flow));
            if next.0 == next.1 {
                break true;
            }
            self.cooked.push_str(&self.source[line.0..line.1]);
            fold(&self.source[breaks_start..next.0], &mut self.cooked);
            (line, folded) = (next, true);
        };
        if !folded {
            return Ok((Span::verbatim(line.0, line.1), on_new_line));
        }
        self.cooked.push_str(&self.source[line.0..line.1]);
        Ok((self.cooked_since(cooked_start), on_new_line))
    }

    /// Steps over one line's part of a plain scalar and the blanks after it. Returns where its last word ends.
    fn plain_line(&mut self, in_flow: bool) -> usize {
        let mut end = self.at;
        loop {
            let rest = &self.source.as_bytes()[self.at..];
            let run = rest.iter().position(|&byte| MAY_END_PLAIN[usize::from(byte)]).unwrap_or(rest.len());
            if run > 0 {
                self.at += run;
                end = self.at;
            }
            match self.peek(0) {
                b' ' | b'\t' => {
                    self.at += 1;
                    if self.peek(0) == b'#' {
                        return end;
                    }
                }
                b':' if self.is_gap(1) => return end,
                b',' | b'?' | b'[' | b']' | b'{' | b'}' if in_flow => return end,
                _ if self.is_gap(0) => return end,
                _ => {
                    self.at += 1;
                    end = self.at;
                }
            }
        }
    }

    pub(super) fn quoted(&mut self) -> Result<Span, Error> {
        let quote = self.peek(0);
        self.at += 1;
        let start = self.at;
        self.skip_while(|byte| byte != quote && !matches!(byte, b'\\' | b'\n' | b'\r' | 0xC2 | 0xE2));
        if self.peek(0) == quote && (quote == b'"' || self.peek(1) != quote) {
            self.at += 1;
            return Ok(Span::verbatim(start, self.at - 1));
        }
        self.at = start;

        let cooked_start = self.cooked.len();
        loop {
            let word = self.skip_while(|byte| byte != quote && byte > b' ' && !matches!(byte, b'\\' | 0xC2 | 0xE2));
            self.cooked.push_str(word);
            match (self.peek(0), quote) {
                (0, _) => return Err(self.fault("found unexpected end of stream")),
                (b'\'', b'\'') if self.peek(1) == b'\'' => {
                    self.cooked.push('\'');
                    self.at += 2;
                }
                (byte, _) if byte == quote => {
                    self.at += 1;
                    return Ok(self.cooked_since(cooked_start));
                }
                (b'\\', b'"') if self.is_break(1) => {
                    self.at += 1;
                    let gap = self.quoted_gap()?;
                    self.cooked.extend(breaks(&self.source[gap..self.at]).skip(1));
                }
                (b'\\', b'"') => {
                    let character = self.escape()?;
                    self.cooked.push(character);
                }
                _ if self.is_gap(0) => {
                    let blanks = self.skip_blanks();
                    if self.is_break(0) {
                        let gap = self.quoted_gap()?;
                        fold(&self.source[gap..self.at], &mut self.cooked);
                    } else {
                        self.cooked.push_str(blanks);
                    }
                }
                _ => {
                    let end = self.source.ceil_char_boundary(self.at + 1);
                    self.cooked.push_str(&self.source[self.at..end]);
                    self.at = end;
                }
            }
        }
    }

    /// Steps over line breaks and indentation inside quotes, and returns where they began.
    fn quoted_gap(&mut self) -> Result<usize, Error> {
        let start = self.at;
        while self.take_break().is_some() {
            self.skip_blanks();
        }
        if self.at_document_marker() { Err(self.fault("found unexpected document indicator")) } else { Ok(start) }
    }

    fn escape(&mut self) -> Result<char, Error> {
        let letter = self.peek(1);
        self.at += 2;
        Ok(match letter {
            b' ' | b'"' | b'\'' | b'\\' | b'\t' => char::from(letter),
            b'x' => self.code_point(2)?,
            b'u' => self.code_point(4)?,
            b'U' => self.code_point(8)?,
            _ => match ESCAPES.iter().find(|(name, _)| *name == char::from(letter)) {
                Some(&(_, character)) => character,
                None => return Err(self.fault("found unknown escape character")),
            },
        })
    }

    fn code_point(&mut self, digits: usize) -> Result<char, Error> {
        let code = (0..digits).try_fold(0, |code, at| Some(code << 4 | char::from(self.peek(at)).to_digit(16)?));
        let code = code.ok_or_else(|| self.fault("did not find expected hexdecimal number"))?;
        self.at += digits;
        char::from_u32(code).ok_or_else(|| self.fault("found invalid Unicode character escape code"))
    }

    /// Reads a `|` or `>` scalar inside a block indented by `parent`.
    pub(super) fn block(&mut self, parent: isize) -> Result<Span, Error> {
        let folds = self.peek(0) == b'>';
        self.at += 1;
        let (chomping, step) = self.block_header()?;
        let start = self.cooked.len();
        let mut indent = step.map(|step| parent.max(0) + step);
        let deepest = self.empty_lines(indent)?;
        let indent = *indent.get_or_insert(deepest.max(parent + 1).max(1));

        // The last line of text so far: where it ends, its line break, and whether it may be joined to the next.
        let (mut text_end, mut line_break, mut joinable) = (start, None, false);
        while self.column() == indent && self.peek(0) != 0 {
            let flush = !matches!(self.peek(0), b' ' | b'\t');
            if folds && joinable && flush && line_break == Some('\n') {
                self.cooked.remove(text_end);
                if self.cooked.len() == text_end {
                    self.cooked.push(' ');
                }
            }
            let line = self.rest_of_line();
            self.cooked.push_str(line);
            (text_end, line_break, joinable) = (self.cooked.len(), self.take_break(), flush);
            self.cooked.extend(line_break);
            self.empty_lines(Some(indent))?;
        }
        match chomping {
            Chomping::Strip => self.cooked.truncate(text_end),
            Chomping::Clip => self.cooked.truncate(text_end + line_break.map_or(0, char::len_utf8)),
            Chomping::Keep => {}
        }
        Ok(self.cooked_since(start))
    }

    fn block_header(&mut self) -> Result<(Chomping, Option<isize>), Error> {
        let (mut chomping, mut step) = (Chomping::Clip, None);
        loop {
            match self.peek(0) {
                b'+' if chomping == Chomping::Clip => chomping = Chomping::Keep,
                b'-' if chomping == Chomping::Clip => chomping = Chomping::Strip,
                b'0' if step.is_none() => return Err(self.fault("found an indentation indicator equal to 0")),
                digit @ b'1'..=b'9' if step.is_none() => step = Some(isize::from(digit - b'0')),
                _ => return self.finish_line().map(|()| (chomping, step)),
            }
            self.at += 1;
        }
    }

    /// Copies empty lines and steps over the next line's indentation. Returns the deepest indentation that it passed.
    fn empty_lines(&mut self, indent: Option<isize>) -> Result<isize, Error> {
        let indent = indent.unwrap_or(isize::MAX);
        let mut deepest = 0;
        loop {
            while self.peek(0) == b' ' && self.column() < indent {
                self.at += 1;
            }
            deepest = deepest.max(self.column());
            if self.peek(0) == b'\t' && self.column() < indent {
                return Err(self.fault("found a tab character where an indentation space is expected"));
            }
            match self.take_break() {
                Some(line_break) => self.cooked.push(line_break),
                None => return Ok(deepest),
            }
        }
    }
}

/// The escapes of double-quoted scalars that have a letter of their own.
pub(super) const ESCAPES: [(char, char); 13] = [
    ('0', '\0'),
    ('a', '\x07'),
    ('b', '\x08'),
    ('t', '\t'),
    ('n', '\n'),
    ('v', '\x0B'),
    ('f', '\x0C'),
    ('r', '\r'),
    ('e', '\x1B'),
    ('N', '\u{85}'),
    ('_', '\u{A0}'),
    ('L', '\u{2028}'),
    ('P', '\u{2029}'),
];

/// What the line breaks in a stretch of white space stand for.
fn breaks(gap: &str) -> impl Iterator<Item = char> {
    gap.char_indices().filter_map(|(at, character)| match character {
        '\r' if gap[at + 1..].starts_with('\n') => None,
        '\n' | '\r' | '\u{85}' => Some('\n'),
        '\u{2028}' | '\u{2029}' => Some(character),
        _ => None,
    })
}

/// Joins two lines: a lone line feed becomes a space, and the first of several is dropped.
fn fold(gap: &str, out: &mut String) {
    let mut breaks = breaks(gap).peekable();
    if breaks.next_if_eq(&'\n').is_some() && breaks.peek().is_none() {
        out.push(' ');
    }
    out.extend(breaks);
}
