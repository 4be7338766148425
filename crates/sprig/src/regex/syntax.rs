//! Reads Go's syntax into the form that `regex-automata` compiles.
//!
//! Rust's own syntax differs in too many places to pass patterns through: in Go, `\d` and `\b` are ASCII, and `a{`,
//! `[[]`, `[\w-.]`, `[a&&b]` and `\<` are all literal.

use go_template::{Budget, Error};
use regex_syntax::hir::{Capture, Class, ClassUnicode, Dot, Hir, Look, Repetition};

/// Go allows 1,000, but the compiler recurses.
const MAX_NESTING: usize = 200;

/// Go's limit on a counted repetition, and on the product of nested ones.
const MAX_REPEAT: u32 = 1_000;

pub(super) struct Parsed {
    pub hir: Hir,
    /// The name of each group, from group 1 on. Go lets several have the same.
    pub group_names: Vec<Option<String>>,
}

pub(super) fn parse(pattern: &[u8], budget: &Budget) -> Result<Parsed, Error> {
    let pattern = str::from_utf8(pattern)
        .map_err(|error| problem("invalid UTF-8", &String::from_utf8_lossy(&pattern[error.valid_up_to()..])))?;
    let mut parser =
        Parser { pattern, rest: pattern, flags: Flags::default(), group_names: Vec::new(), weight: 0, budget };
    let hir = parser.alternation(0)?.hir;
    if !parser.rest.is_empty() {
        return Err(problem("unexpected )", pattern));
    }
    Ok(Parsed { hir, group_names: parser.group_names })
}

pub(super) fn problem(description: &str, culprit: &str) -> Error {
    Error::new(format!("error parsing regexp: {description}: `{culprit}`"))
}

pub(super) struct Parser<'a> {
    pattern: &'a str,
    pub rest: &'a str,
    pub flags: Flags,
    group_names: Vec<Option<String>>,
    /// About how many bytes the result takes so far.
    weight: usize,
    pub budget: &'a Budget,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub ignore_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    lazy: bool,
}

struct Piece {
    hir: Hir,
    /// The largest product of nested repetition counts inside.
    repeats: u32,
    /// The most repetitions that lie inside each other.
    height: usize,
}

impl From<Hir> for Piece {
    fn from(hir: Hir) -> Piece {
        Piece { hir, repeats: 1, height: 0 }
    }
}

fn combine(pieces: Vec<Piece>, join: fn(Vec<Hir>) -> Hir) -> Piece {
    let repeats = pieces.iter().map(|piece| piece.repeats).max().unwrap_or(1);
    let height = pieces.iter().map(|piece| piece.height).max().unwrap_or(0);
    Piece { hir: join(pieces.into_iter().map(|piece| piece.hir).collect()), repeats, height }
}

impl<'a> Parser<'a> {
    pub fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    /// What has been read since `rest` was `start`.
    pub fn since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.weight += bytes;
        self.budget.spend(bytes / 16)?;
        self.budget.reserve(self.weight)
    }

    fn alternation(&mut self, depth: usize) -> Result<Piece, Error> {
        let mut branches = vec![self.sequence(depth)?];
        while self.eat("|") {
            branches.push(self.sequence(depth)?);
        }
        Ok(combine(branches, Hir::alternation))
    }

    fn sequence(&mut self, depth: usize) -> Result<Piece, Error> {
        let mut pieces = Vec::new();
        let mut previous_repetition = None;
        self.charge(256)?;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            self.charge(256)?;
            let start = self.rest;
            let Some((min, max)) = self.repetition()? else {
                previous_repetition = None;
                self.atom(&mut pieces, depth)?;
                continue;
            };
            let greedy = self.eat("?") == self.flags.lazy;
            if let Some(previous) = previous_repetition.replace(start) {
                return Err(problem("invalid nested repetition operator", self.since(previous)));
            }
            let sub =
                pieces.pop().ok_or_else(|| problem("missing argument to repetition operator", self.since(start)))?;
            let repeats = sub.repeats * max.unwrap_or(min).max(1);
            if repeats > MAX_REPEAT {
                return Err(problem("invalid repeat count", self.since(start)));
            }
            // `a*(?i)*(?i)*` nests without any parenthesis staying open.
            if sub.height == MAX_NESTING {
                return Err(problem("expression nests too deeply", self.pattern));
            }
            let hir = Hir::repetition(Repetition { min, max, greedy, sub: Box::new(sub.hir) });
            pieces.push(Piece { hir, repeats, height: sub.height + 1 });
        }
        Ok(combine(pieces, Hir::concat))
    }

    /// Reads `*`, `+`, `?` or a count. A brace that begins no count is left for [`Parser::atom`].
    fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>, Error> {
        let start = self.rest;
        let bounds = match self.next() {
            Some('*') => Some((0, None)),
            Some('+') => Some((1, None)),
            Some('?') => Some((0, Some(1))),
            Some('{') => self.counts(),
            _ => None,
        };
        match bounds {
            Some((min, max)) if max.unwrap_or(min) > MAX_REPEAT || max.is_some_and(|max| max < min) => {
                return Err(problem("invalid repeat count", self.since(start)));
            }
            Some(_) => {}
            None => self.rest = start,
        }
        Ok(bounds)
    }

    fn counts(&mut self) -> Option<(u32, Option<u32>)> {
        let min = self.count()?;
        let max = match self.eat(",") {
            false => Some(min),
            true if self.rest.starts_with('}') => None,
            true => Some(self.count()?),
        };
        self.eat("}").then_some((min, max))
    }

    fn count(&mut self) -> Option<u32> {
        let start = self.rest;
        self.rest = start.trim_start_matches(|character: char| character.is_ascii_digit());
        let digits = self.since(start);
        (digits == "0" || digits.starts_with(|first| first != '0')).then(|| digits.parse().unwrap_or(u32::MAX))
    }

    /// Adds one piece, or none for `(?i)`, or several for `\Q..\E`.
    fn atom(&mut self, pieces: &mut Vec<Piece>, depth: usize) -> Result<(), Error> {
        if self.rest.starts_with('(') {
            pieces.extend(self.group(depth)?);
        } else if self.eat("\\Q") {
            let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            for character in quoted.chars() {
                self.charge(256)?;
                pieces.push(self.literal(character)?.into());
            }
        } else {
            pieces.push(self.single()?.into());
        }
        Ok(())
    }

    fn single(&mut self) -> Result<Hir, Error> {
        let (line_start, line_end) =
            if self.flags.multi_line { (Look::StartLF, Look::EndLF) } else { (Look::Start, Look::End) };
        let assertions = [
            ("^", line_start),
            ("$", line_end),
            ("\\A", Look::Start),
            ("\\z", Look::End),
            ("\\b", Look::WordAscii),
            ("\\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = assertions.into_iter().find(|(spelling, _)| self.eat(spelling)) {
            return Ok(Hir::look(look));
        }
        if self.eat(".") {
            return Ok(Hir::dot(if self.flags.dot_matches_newline { Dot::AnyChar } else { Dot::AnyCharExceptLF }));
        }
        match if self.rest.starts_with('[') { Some(self.bracketed_class()?) } else { self.escaped_class()? } {
            Some(class) => self.class(class),
            None => self.character().and_then(|character| self.literal(character)),
        }
    }

    fn literal(&mut self, character: char) -> Result<Hir, Error> {
        let class = self.range(character, character)?;
        self.class(class)
    }

    fn class(&mut self, class: ClassUnicode) -> Result<Hir, Error> {
        self.charge(size_of_val(class.ranges()))?;
        Ok(Hir::class(Class::Unicode(class)))
    }

    fn group(&mut self, depth: usize) -> Result<Option<Piece>, Error> {
        if depth == MAX_NESTING {
            return Err(problem("expression nests too deeply", self.pattern));
        }
        let (start, outer_flags) = (self.rest, self.flags);
        let name = if self.eat("(?P<") || self.eat("(?<") {
            Some(Some(self.group_name(start)?))
        } else if self.eat("(?") {
            if self.set_flags(start)? == ')' {
                return Ok(None);
            }
            None
        } else {
            self.next();
            Some(None)
        };
        let index = name.map(|name| {
            self.group_names.push(name);
            self.group_names.len() as u32
        });
        let mut inner = self.alternation(depth + 1)?;
        if !self.eat(")") {
            return Err(problem("missing closing )", self.pattern));
        }
        self.flags = outer_flags;
        if let Some(index) = index {
            inner.hir = Hir::capture(Capture { index, name: None, sub: Box::new(inner.hir) });
        }
        Ok(Some(inner))
    }

    fn group_name(&mut self, start: &'a str) -> Result<String, Error> {
        let (name, rest) = self.rest.split_once('>').ok_or_else(|| problem("invalid named capture", start))?;
        self.rest = rest;
        if name.is_empty() || !name.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric()) {
            return Err(problem("invalid named capture", self.since(start)));
        }
        Ok(name.to_owned())
    }

    /// Reads flags such as `i-s`, and returns the `:` or `)` that ends them.
    fn set_flags(&mut self, start: &'a str) -> Result<char, Error> {
        let mut value = true;
        loop {
            let follows_minus = self.since(start).ends_with('-');
            match self.next() {
                Some('i') => self.flags.ignore_case = value,
                Some('m') => self.flags.multi_line = value,
                Some('s') => self.flags.dot_matches_newline = value,
                Some('U') => self.flags.lazy = value,
                Some('-') if value => value = false,
                Some(end @ (':' | ')')) if !follows_minus => return Ok(end),
                _ => return Err(problem("invalid or unsupported Perl syntax", self.since(start))),
            }
        }
    }
}
