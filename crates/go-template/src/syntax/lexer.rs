//! Splits a template into text and the tokens of its actions.

use memchr::memmem;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use super::{Parsed, Span, syntax_error};
use crate::{strconv, utf8};

/// Names are most of what actions consist of, and a table is quicker than three comparisons.
static IS_ASCII_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Open,
    Close,
    LeftParen,
    RightParen,
    Pipe,
    Assign,
    Declare,
    Comma,
    /// Any other ASCII punctuation, which no rule accepts.
    Stray,
    Bool,
    Char,
    Number,
    String,
    Field,
    Variable,
    Identifier,
    Keyword(Keyword),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keyword {
    Block,
    Break,
    Continue,
    Define,
    Dot,
    Else,
    End,
    If,
    Nil,
    Range,
    Template,
    With,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub span: Span,
    pub follows_space: bool,
}

impl Token {
    /// How Go's messages name the token.
    pub fn describe(self, source: &[u8]) -> String {
        let text = self.span.of(source);
        match self.kind {
            Kind::End => "EOF".to_owned(),
            Kind::Keyword(_) => format!("<{}>", String::from_utf8_lossy(text)),
            _ if text.len() > 10 => {
                let len = utf8::runes(text).take(10).map(|(_, bytes)| bytes.len()).sum();
                strconv::quote(&text[..len]) + "..."
            }
            _ => strconv::quote(text),
        }
    }
}

/// Cheap to copy, which is how the parser looks further ahead than one token.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    source: &'a [u8],
    position: usize,
    /// Where the last token, or the failed attempt at one, began.
    pub token_start: usize,
    /// Where the action began that the lexer is in.
    pub action_start: Option<usize>,
    open_parens: usize,
}

impl<'a> Lexer<'a> {
    /// The source must be shorter than 4 GiB.
    pub fn new(source: &'a [u8]) -> Lexer<'a> {
        Lexer { source, position: 0, token_start: 0, action_start: None, open_parens: 0 }
    }

    pub fn next(&mut self) -> Parsed<Token> {
        if self.action_start.is_some() { self.in_action() } else { self.in_text() }
    }

    fn rest(&self) -> &'a [u8] {
        &self.source[self.position..]
    }

    fn token(&self, kind: Kind, end: usize) -> Token {
        Token { kind, span: Span { start: self.token_start as u32, end: end as u32 }, follows_space: false }
    }

    fn skip_while(&mut self, accept: impl Fn(u8) -> bool) {
        self.position += self.rest().iter().take_while(|&&byte| accept(byte)).count();
    }

    fn eat(&mut self, choices: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| choices.contains(byte));
        self.position += usize::from(found);
        found
    }

    fn in_text(&mut self) -> Parsed<Token> {
        loop {
            self.token_start = self.position;
            let rest = self.rest();
            if rest.is_empty() {
                return Ok(self.token(Kind::End, self.position));
            }
            let len = if rest.starts_with(b"{{") { 0 } else { text_len(rest) };
            let trims = matches!(rest[len..], [_, _, b'-', space, ..] if is_space(space));
            let trimmed = if trims { rest[..len].iter().rev().take_while(|&&byte| is_space(byte)).count() } else { 0 };
            self.position += len;
            if len > trimmed {
                return Ok(self.token(Kind::Text, self.position - trimmed));
            }
            self.token_start = self.position;
            self.position += if trims { 4 } else { 2 };
            if !self.rest().starts_with(b"/*") {
                self.action_start = Some(self.token_start);
                return Ok(self.token(Kind::Open, self.token_start + 2));
            }
            self.position += 2;
            self.position += 2 + memmem::find(self.rest(), b"*/").ok_or_else(|| syntax_error("unclosed comment"))?;
            self.close().ok_or_else(|| syntax_error("comment ends before closing delimiter"))?;
        }
    }

    /// Passes a `}}`, or a ` -}}` and the space after it, and returns where the braces end.
    #[inline(always)]
    fn close(&mut self) -> Option<usize> {
        let trims = match *self.rest() {
            [b'}', b'}', ..] => false,
            [space, b'-', b'}', b'}', ..] if is_space(space) => true,
            _ => return None,
        };
        self.position += if trims { 4 } else { 2 };
        let end = self.position;
        if trims {
            self.skip_while(is_space);
        }
        Some(end)
    }

    fn in_action(&mut self) -> Parsed<Token> {
        let start = self.position;
        self.skip_while(is_space);
        let follows_space = self.position > start;
        // The space before a `-}}` is part of the delimiter.
        if follows_space && self.rest().starts_with(b"-}}") {
            self.position -= 1;
        }
        self.token_start = self.position;
        if let Some(end) = self.close() {
            if self.open_parens > 0 {
                return Err(syntax_error("unclosed left paren"));
            }
            self.action_start = None;
            self.token_start = end - 2;
            return Ok(self.token(Kind::Close, end));
        }
        let kind = self.kind()?;
        Ok(Token { follows_space, ..self.token(kind, self.position) })
    }

    fn kind(&mut self) -> Parsed<Kind> {
        let (first, width) = utf8::decode(self.rest()).ok_or_else(|| syntax_error("unclosed action"))?;
        self.position += width;
        Ok(match first {
            '.' if self.rest().first().is_none_or(u8::is_ascii_digit) => self.number()?,
            '.' if self.word()?.len() == 1 => Kind::Keyword(Keyword::Dot),
            '.' => Kind::Field,
            '$' => self.word().map(|_| Kind::Variable)?,
            'a'..='z' => classify(self.word()?),
            '|' => Kind::Pipe,
            '=' => Kind::Assign,
            ',' => Kind::Comma,
            ':' if self.eat(b"=") => Kind::Declare,
            ':' => return Err(syntax_error("expected :=")),
            '"' => self.quoted(b'"', Kind::String).ok_or_else(|| syntax_error("unterminated quoted string"))?,
            '\'' => self.quoted(b'\'', Kind::Char).ok_or_else(|| syntax_error("unterminated character constant"))?,
            '`' => {
                let len = memchr::memchr(b'`', self.rest());
                self.position += 1 + len.ok_or_else(|| syntax_error("unterminated raw quoted string"))?;
                Kind::String
            }
            '(' => {
                self.open_parens += 1;
                Kind::LeftParen
            }
            ')' => {
                let open_parens = self.open_parens.checked_sub(1);
                self.open_parens = open_parens.ok_or_else(|| syntax_error("unexpected right paren"))?;
                Kind::RightParen
            }
            '+' | '-' | '0'..='9' => self.number()?,
            _ if is_word_character(first) => classify(self.word()?),
            _ if first.is_ascii_graphic() => Kind::Stray,
            _ => return Err(syntax_error(format!("unrecognized character in action: {}", code_point(first)))),
        })
    }

    fn word_character_width(&self) -> Option<usize> {
        utf8::decode(self.rest()).filter(|&(character, _)| is_word_character(character)).map(|(_, width)| width)
    }

    /// Passes the rest of a name, and returns the whole token.
    #[inline(always)]
    fn word(&mut self) -> Parsed<&'a [u8]> {
        self.skip_while(|byte| IS_ASCII_WORD_BYTE[usize::from(byte)]);
        if !matches!(self.rest(), [b' ' | b'.' | b')', ..]) {
            self.finish_word()?;
        }
        Ok(&self.source[self.token_start..self.position])
    }

    /// Passes the part of a name that is not ASCII, and checks what follows the name.
    fn finish_word(&mut self) -> Parsed<()> {
        while let Some(width) = self.word_character_width() {
            self.position += width;
        }
        match utf8::decode(self.rest()) {
            None | Some((' ' | '\t' | '\r' | '\n' | '.' | ',' | '|' | ':' | '(' | ')', _)) => {}
            Some(_) if self.rest().starts_with(b"}}") => {}
            Some((other, _)) => return Err(syntax_error(format!("bad character {}", code_point(other)))),
        }
        Ok(())
    }

    fn quoted(&mut self, delimiter: u8, kind: Kind) -> Option<Kind> {
        let mut is_escaped = false;
        loop {
            let byte = *self.rest().first().filter(|&&byte| byte != b'\n')?;
            self.position += 1;
            if byte == delimiter && !is_escaped {
                return Some(kind);
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
    }

    /// Passes anything shaped like a number. Whether it is one is decided later.
    fn number(&mut self) -> Parsed<Kind> {
        self.position = self.token_start;
        let mut is_valid = self.numeral();
        if is_valid && matches!(self.rest(), [b'+' | b'-', ..]) {
            is_valid = self.numeral() && self.source[self.position - 1] == b'i';
        }
        let text = &self.source[self.token_start..self.position];
        if is_valid {
            Ok(Kind::Number)
        } else {
            Err(syntax_error(format!("bad number syntax: {}", strconv::quote(text))))
        }
    }

    fn numeral(&mut self) -> bool {
        self.eat(b"+-");
        let (radix, exponent_markers): (u32, &[u8]) = match self.rest() {
            [b'0', b'x' | b'X', ..] => (16, b"pP"),
            [b'0', b'o' | b'O', ..] => (8, b""),
            [b'0', b'b' | b'B', ..] => (2, b""),
            _ => (10, b"eE"),
        };
        self.position += if radix == 10 { 0 } else { 2 };
        let digit = |radix| move |byte| byte == b'_' || char::from(byte).is_digit(radix);
        self.skip_while(digit(radix));
        if self.eat(b".") {
            self.skip_while(digit(radix));
        }
        if self.eat(exponent_markers) {
            self.eat(b"+-");
            self.skip_while(digit(10));
        }
        self.eat(b"i");
        let trailing = self.word_character_width();
        self.position += trailing.unwrap_or(0);
        trailing.is_none()
    }
}

/// How much comes before the next `{{`.
fn text_len(source: &[u8]) -> usize {
    memchr::memchr_iter(b'{', source).find(|&at| source.get(at + 1) == Some(&b'{')).unwrap_or(source.len())
}

fn classify(word: &[u8]) -> Kind {
    Kind::Keyword(match word {
        b"block" => Keyword::Block,
        b"break" => Keyword::Break,
        b"continue" => Keyword::Continue,
        b"define" => Keyword::Define,
        b"else" => Keyword::Else,
        b"end" => Keyword::End,
        b"if" => Keyword::If,
        b"nil" => Keyword::Nil,
        b"range" => Keyword::Range,
        b"template" => Keyword::Template,
        b"with" => Keyword::With,
        b"true" | b"false" => return Kind::Bool,
        _ => return Kind::Identifier,
    })
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_word_character(character: char) -> bool {
    if character.is_ascii() {
        return character == '_' || character.is_ascii_alphanumeric();
    }
    character.general_category_group() == GeneralCategoryGroup::Letter
        || character.general_category() == GeneralCategory::DecimalNumber
}

fn code_point(character: char) -> String {
    let number = format!("U+{:04X}", u32::from(character));
    if strconv::is_print(character) { format!("{number} '{character}'") } else { number }
}
