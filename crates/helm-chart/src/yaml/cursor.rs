//! A position in a YAML text.

use super::error::{Error, Problem};

/// A stretch of a scalar's value: of the source where it stands there verbatim, else of the cooked text.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Span {
    start: u32,
    end: u32,
    cooked: bool,
}

impl Span {
    /// Offsets fit, because the parser refuses a text longer than its weight limit.
    pub(super) fn verbatim(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32, cooked: false }
    }

    pub(super) fn cooked(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32, cooked: true }
    }

    pub(super) fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    pub(super) fn of<'a>(self, source: &'a str, cooked: &'a str) -> &'a str {
        &(if self.cooked { cooked } else { source })[self.start as usize..self.end as usize]
    }
}

pub(super) struct Cursor<'a> {
    pub(super) source: &'a str,
    /// The values of all scalars that needed unescaping or folding, end to end.
    pub(super) cooked: String,
    pub(super) at: usize,
    pub(super) line: u32,
    line_start: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self { source, cooked: String::new(), at: 0, line: 1, line_start: 0 }
    }

    /// The byte `ahead` of the position, or zero past the end. A checked text has no zero of its own.
    pub(super) fn peek(&self, ahead: usize) -> u8 {
        self.source.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    /// In bytes, which is exact wherever indentation counts: only spaces and indicators come before such a place.
    pub(super) fn column(&self) -> isize {
        (self.at - self.line_start) as isize
    }

    pub(super) fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        let rest = &self.source.as_bytes()[start..];
        self.at += rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
        &self.source[start..self.at]
    }

    pub(super) fn skip_blanks(&mut self) -> &'a str {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t'))
    }

    /// The length of the line break that starts `ahead` of the position, if one does.
    fn break_len(&self, ahead: usize) -> Option<usize> {
        match self.peek(ahead) {
            b'\n' => Some(1),
            b'\r' => Some(if self.peek(ahead + 1) == b'\n' { 2 } else { 1 }),
            0xC2 if self.peek(ahead + 1) == 0x85 => Some(2),
            0xE2 if self.peek(ahead + 1) == 0x80 && matches!(self.peek(ahead + 2), 0xA8 | 0xA9) => Some(3),
            _ => None,
        }
    }

    pub(super) fn is_break(&self, ahead: usize) -> bool {
        self.break_len(ahead).is_some()
    }

    /// Whether a blank, a line break or the end comes `ahead` of the position.
    pub(super) fn is_gap(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), b' ' | b'\t' | 0) || self.is_break(ahead)
    }

    pub(super) fn at_document_marker(&self) -> bool {
        self.at == self.line_start
            && matches!(self.source.as_bytes()[self.at..], [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..])
            && self.is_gap(3)
    }

    /// Steps over a line break and returns what it stands for in a value.
    pub(super) fn take_break(&mut self) -> Option<char> {
        let len = self.break_len(0)?;
        let meaning = match (len, self.peek(2)) {
            (3, 0xA8) => '\u{2028}',
            (3, _) => '\u{2029}',
            _ => '\n',
        };
        self.at += len;
        self.line += 1;
        self.line_start = self.at;
        Some(meaning)
    }

    /// Steps up to the next line break and returns what came before it.
    pub(super) fn rest_of_line(&mut self) -> &'a str {
        let start = self.at;
        let rest = &self.source.as_bytes()[start..];
        let end = start + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let line = &self.source[start..end];
        let len = if line.is_ascii() { None } else { line.find(['\u{85}', '\u{2028}', '\u{2029}']) };
        self.at = len.map_or(end, |len| start + len);
        &self.source[start..self.at]
    }

    /// Steps over blanks, a comment and the line break, which must be all that is left of the line.
    pub(super) fn finish_line(&mut self) -> Result<(), Error> {
        self.skip_blanks();
        if self.peek(0) == b'#' {
            self.rest_of_line();
        }
        if self.take_break().is_none() && self.peek(0) != 0 {
            return Err(self.fault("did not find expected comment or line break"));
        }
        Ok(())
    }

    /// go-yaml pretends that the last line has a line break.
    pub(super) fn close_last_line(&mut self) {
        if self.at != self.line_start {
            self.line += 1;
            self.line_start = self.at;
        }
    }

    pub(super) fn cooked_since(&self, start: usize) -> Span {
        Span::cooked(start, self.cooked.len())
    }

    pub(super) fn fault(&self, problem: &'static str) -> Error {
        Error::new(self.line as usize, Problem::Token(problem))
    }
}
