//! Cuts a text into tokens and turns indentation into brackets.
//!
//! A key is known to be one only at its colon, so a token that might be a key is held back until its line settles it.

use std::collections::VecDeque;

use super::cursor::{Cursor, Span};
use super::error::{Error, Problem};
use super::parser::MAX_DEPTH;

/// YAML's bound on the distance from the start of an implicit key to its colon, in characters.
const MAX_KEY_LEN: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    End,
    Directive,
    DocumentStart,
    DocumentEnd,
    BlockSequence,
    BlockMapping,
    BlockEnd,
    Dash,
    Key,
    Colon,
    Comma,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    Alias,
    Anchor,
    Tag,
    Plain,
    /// A quoted or block scalar, which is a string whatever it looks like.
    Text,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    pub(super) kind: Kind,
    pub(super) line: u32,
    pub(super) text: Span,
}

/// A token that becomes a key if a colon follows in time.
#[derive(Clone, Copy)]
struct Candidate {
    number: usize,
    at: usize,
    line: u32,
    column: isize,
    /// At the indentation of the open block nothing but a key can stand.
    required: bool,
}

pub(super) struct Scanner<'a> {
    pub(super) cursor: Cursor<'a>,
    queue: VecDeque<Token>,
    /// The first of the queue, once nothing can be put before it.
    settled: Option<Token>,
    taken: usize,
    indent: isize,
    outer_indents: Vec<isize>,
    candidate: Option<Candidate>,
    /// One entry for each open flow collection.
    outer_candidates: Vec<Option<Candidate>>,
    key_may_start: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self {
            cursor: Cursor::new(source),
            queue: VecDeque::new(),
            settled: None,
            taken: 0,
            indent: -1,
            outer_indents: Vec::new(),
            candidate: None,
            outer_candidates: Vec::new(),
            key_may_start: true,
        }
    }

    #[inline(always)]
    pub(super) fn peek(&mut self) -> Result<Token, Error> {
        match self.settled {
            Some(token) => Ok(token),
            None => self.settle(),
        }
    }

    #[inline(never)]
    fn settle(&mut self) -> Result<Token, Error> {
        loop {
            if let Some(&token) = self.queue.front()
                && !self.first_may_be_key()?
            {
                self.settled = Some(token);
                return Ok(token);
            }
            self.scan()?;
        }
    }

    /// Drops the token that `peek` returned.
    pub(super) fn advance(&mut self) {
        self.settled = None;
        self.queue.pop_front();
        self.taken += 1;
    }

    fn first_may_be_key(&mut self) -> Result<bool, Error> {
        if self.candidate.is_none() && !self.in_flow() {
            return Ok(false);
        }
        let mut slots = self.outer_candidates.iter_mut().chain([&mut self.candidate]);
        let Some(slot) = slots.find(|slot| slot.is_some_and(|key| key.number == self.taken)) else { return Ok(false) };
        expire(slot, &self.cursor)?;
        Ok(slot.is_some())
    }

    fn in_flow(&self) -> bool {
        !self.outer_candidates.is_empty()
    }

    fn scan(&mut self) -> Result<(), Error> {
        self.skip_to_token();
        self.close_blocks(self.cursor.column());
        let in_flow = self.in_flow();
        match self.cursor.peek(0) {
            0 => {
                self.cursor.close_last_line();
                self.boundary(Kind::End, 0)
            }
            b'%' if self.cursor.column() == 0 => self.directive(),
            b'-' if self.cursor.at_document_marker() => self.boundary(Kind::DocumentStart, 3),
            b'.' if self.cursor.at_document_marker() => self.boundary(Kind::DocumentEnd, 3),
            b'[' => self.open_flow(Kind::OpenBracket),
            b'{' => self.open_flow(Kind::OpenBrace),
            b']' => self.close_flow(Kind::CloseBracket),
            b'}' => self.close_flow(Kind::CloseBrace),
            b',' => self.indicator(Kind::Comma, true),
            b'-' if self.cursor.is_gap(1) => {
                self.open_block(Kind::BlockSequence, "block sequence entries are not allowed in this context")?;
                self.indicator(Kind::Dash, true)
            }
            b'?' if in_flow || self.cursor.is_gap(1) => {
                self.open_block(Kind::BlockMapping, "mapping keys are not allowed in this context")?;
                self.indicator(Kind::Key, !in_flow)
            }
            b':' if in_flow || self.cursor.is_gap(1) => self.colon(),
            b'*' => self.possible_key(Kind::Alias, name),
            b'&' => self.possible_key(Kind::Anchor, name),
            b'!' => self.possible_key(Kind::Tag, tag),
            b'\'' | b'"' => self.possible_key(Kind::Text, Cursor::quoted),
            b'|' | b'>' if !in_flow => {
                self.drop_candidate()?;
                self.key_may_start = true;
                let line = self.cursor.line;
                let text = self.cursor.block(self.indent)?;
                self.queue.push_back(Token { kind: Kind::Text, line, text });
                Ok(())
            }
            b'\t' | b'|' | b'>' | b'%' | b'@' | b'`' => {
                Err(self.cursor.fault("found character that cannot start any token"))
            }
            _ => self.plain(),
        }
    }

    fn plain(&mut self) -> Result<(), Error> {
        let may_be_block_key = self.key_may_start && !self.in_flow();
        self.note_candidate()?;
        let (start, line, column) = (self.cursor.at, self.cursor.line, self.cursor.column());
        let (text, on_new_line) = self.cursor.plain(self.indent, self.in_flow())?;
        self.key_may_start = on_new_line;
        let scalar = Token { kind: Kind::Plain, line, text };

        // Most lines start with `key:`. Taking the colon now gives the same tokens, and spares inserting any.
        let colon_follows = self.cursor.line == line && self.cursor.peek(0) == b':' && self.cursor.is_gap(1);
        if may_be_block_key && colon_follows && self.cursor.at - start <= MAX_KEY_LEN {
            self.candidate = None;
            if self.indent_to(column) {
                self.push(Kind::BlockMapping, 0);
            }
            self.push(Kind::Key, 0);
            self.queue.push_back(scalar);
            self.push(Kind::Colon, 1);
        } else {
            self.queue.push_back(scalar);
        }
        Ok(())
    }

    fn skip_to_token(&mut self) {
        loop {
            // Where a block's key may start, a tab would be indentation, which YAML forbids.
            let tabs = self.in_flow() || !self.key_may_start;
            self.cursor.skip_while(|byte| byte == b' ' || (tabs && byte == b'\t'));
            if self.cursor.peek(0) == b'#' {
                self.cursor.rest_of_line();
            }
            if self.cursor.take_break().is_none() {
                return;
            }
            self.key_may_start |= !self.in_flow();
        }
    }

    fn push(&mut self, kind: Kind, len: usize) {
        self.queue.push_back(Token { kind, line: self.cursor.line, text: Span::default() });
        self.cursor.at += len;
    }

    fn indicator(&mut self, kind: Kind, key_may_follow: bool) -> Result<(), Error> {
        self.drop_candidate()?;
        self.key_may_start = key_may_follow;
        self.push(kind, 1);
        Ok(())
    }

    fn boundary(&mut self, kind: Kind, len: usize) -> Result<(), Error> {
        self.close_blocks(-1);
        self.drop_candidate()?;
        self.key_may_start = false;
        self.push(kind, len);
        Ok(())
    }

    fn directive(&mut self) -> Result<(), Error> {
        self.close_blocks(-1);
        self.drop_candidate()?;
        self.key_may_start = false;
        let (start, line) = (self.cursor.at, self.cursor.line);
        self.cursor.at += 1;
        match self.cursor.skip_while(is_name_byte) {
            "" => return Err(self.cursor.fault("could not find expected directive name")),
            _ if !self.cursor.is_gap(0) => {
                return Err(self.cursor.fault("found unexpected non-alphabetical character"));
            }
            "YAML" | "TAG" => self.cursor.rest_of_line(),
            _ => return Err(self.cursor.fault("found unknown directive name")),
        };
        self.queue.push_back(Token { kind: Kind::Directive, line, text: Span::verbatim(start, self.cursor.at) });
        Ok(())
    }

    fn possible_key(&mut self, kind: Kind, read: fn(&mut Cursor<'a>) -> Result<Span, Error>) -> Result<(), Error> {
        self.note_candidate()?;
        self.key_may_start = false;
        let line = self.cursor.line;
        let text = read(&mut self.cursor)?;
        self.queue.push_back(Token { kind, line, text });
        Ok(())
    }

    fn colon(&mut self) -> Result<(), Error> {
        expire(&mut self.candidate, &self.cursor)?;
        if let Some(key) = self.candidate.take() {
            // go-yaml lets a candidate outlive its token after `[]` or `{}`; the tokens then go at the end.
            let place = key.number.checked_sub(self.taken).unwrap_or(self.queue.len());
            let token = |kind| Token { kind, line: key.line, text: Span::default() };
            self.queue.insert(place, token(Kind::Key));
            if self.indent_to(key.column) {
                self.queue.insert(place, token(Kind::BlockMapping));
            }
            self.key_may_start = false;
        } else {
            self.open_block(Kind::BlockMapping, "mapping values are not allowed in this context")?;
            self.key_may_start = !self.in_flow();
        }
        self.push(Kind::Colon, 1);
        Ok(())
    }

    fn open_flow(&mut self, kind: Kind) -> Result<(), Error> {
        self.note_candidate()?;
        if self.outer_candidates.len() > MAX_DEPTH {
            return Err(Error::new(self.cursor.line as usize, Problem::TooDeep));
        }
        self.outer_candidates.push(self.candidate.take());
        self.indicator(kind, true)
    }

    fn close_flow(&mut self, kind: Kind) -> Result<(), Error> {
        self.indicator(kind, false)?;
        self.candidate = self.outer_candidates.pop().flatten();
        Ok(())
    }

    fn open_block(&mut self, kind: Kind, misplaced: &'static str) -> Result<(), Error> {
        if !self.in_flow() && !self.key_may_start {
            return Err(self.cursor.fault(misplaced));
        }
        if self.indent_to(self.cursor.column()) {
            self.push(kind, 0);
        }
        Ok(())
    }

    /// Says whether `column` opens a new block.
    fn indent_to(&mut self, column: isize) -> bool {
        let opens = !self.in_flow() && column > self.indent;
        if opens {
            self.outer_indents.push(std::mem::replace(&mut self.indent, column));
        }
        opens
    }

    fn close_blocks(&mut self, column: isize) {
        while self.indent > column && !self.in_flow() {
            self.indent = self.outer_indents.pop().unwrap_or(-1);
            self.push(Kind::BlockEnd, 0);
        }
    }

    fn note_candidate(&mut self) -> Result<(), Error> {
        if self.key_may_start {
            self.drop_candidate()?;
            let column = self.cursor.column();
            self.candidate = Some(Candidate {
                number: self.taken + self.queue.len(),
                at: self.cursor.at,
                line: self.cursor.line,
                column,
                required: !self.in_flow() && column == self.indent,
            });
        }
        Ok(())
    }

    fn drop_candidate(&mut self) -> Result<(), Error> {
        give_up(&mut self.candidate, &self.cursor)
    }
}

/// Gives up on a candidate whose colon can no longer come in time.
fn expire(slot: &mut Option<Candidate>, cursor: &Cursor) -> Result<(), Error> {
    let too_long = |key: &str| key.len() > MAX_KEY_LEN && key.chars().nth(MAX_KEY_LEN).is_some();
    match slot {
        Some(key) if key.line < cursor.line || too_long(&cursor.source[key.at..cursor.at]) => give_up(slot, cursor),
        _ => Ok(()),
    }
}

fn give_up(slot: &mut Option<Candidate>, cursor: &Cursor) -> Result<(), Error> {
    match slot.take() {
        Some(key) if key.required => {
            Err(Error::new(key.line as usize, Problem::MissingColon { noticed_at: cursor.line as usize }))
        }
        _ => Ok(()),
    }
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// Reads the name after `&` or `*`.
fn name(cursor: &mut Cursor) -> Result<Span, Error> {
    cursor.at += 1;
    let start = cursor.at;
    if cursor.skip_while(is_name_byte).is_empty() || !(cursor.is_gap(0) || b"?:,]}%@`".contains(&cursor.peek(0))) {
        return Err(cursor.fault("did not find expected alphabetic or numeric character"));
    }
    Ok(Span::verbatim(start, cursor.at))
}

fn tag(cursor: &mut Cursor) -> Result<Span, Error> {
    let start = cursor.at;
    let verbatim = cursor.peek(1) == b'<';
    cursor.at += 1 + usize::from(verbatim);
    let uri = cursor.skip_while(|byte| is_name_byte(byte) || b";/?:@&=+$,.!~*'()[]%".contains(&byte));
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if !uri.split('%').skip(1).all(is_escape) {
        return Err(cursor.fault("did not find URI escaped octet"));
    }
    let only_a_handle = uri.strip_suffix('!').is_some_and(|handle| handle.bytes().all(is_name_byte));
    if if verbatim { uri.is_empty() } else { only_a_handle } {
        return Err(cursor.fault("did not find expected tag URI"));
    }
    if verbatim {
        if cursor.peek(0) != b'>' {
            return Err(cursor.fault("did not find the expected '>'"));
        }
        cursor.at += 1;
    }
    if !cursor.is_gap(0) {
        return Err(cursor.fault("did not find expected whitespace or line break"));
    }
    Ok(Span::verbatim(start, cursor.at))
}
