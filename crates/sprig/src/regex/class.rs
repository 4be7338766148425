//! Character classes and escapes in Go's syntax.

use go_template::Error;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::syntax::{Parser, problem};

const BAD_RANGE: &str = "invalid character class range";

/// Each pair of bytes is a range.
const POSIX_CLASSES: [(&str, &[u8]); 14] = [
    ("alnum", b"09AZaz"),
    ("alpha", b"AZaz"),
    ("ascii", b"\0\x7f"),
    ("blank", b"\t\t  "),
    ("cntrl", b"\0\x1f\x7f\x7f"),
    ("digit", b"09"),
    ("graph", b"!~"),
    ("lower", b"az"),
    ("print", b" ~"),
    ("punct", b"!/:@[`{~"),
    ("space", b"\t\r  "),
    ("upper", b"AZ"),
    ("word", b"09AZ__az"),
    ("xdigit", b"09AFaf"),
];

fn ascii_class(ranges: &[u8]) -> ClassUnicode {
    ClassUnicode::new(ranges.chunks_exact(2).map(|pair| ClassUnicodeRange::new(pair[0].into(), pair[1].into())))
}

/// A general category or a script.
fn unicode_class(name: &str) -> Option<ClassUnicode> {
    if name.len() > 40 || !name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_- ".contains(&byte)) {
        return None;
    }
    let hir =
        ["gc", "sc"].iter().find_map(|property| regex_syntax::parse(&format!("\\p{{{property}={name}}}")).ok())?;
    match hir.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => {
            Some(ClassUnicode::new(str::from_utf8(&only.0).ok()?.chars().map(|c| ClassUnicodeRange::new(c, c))))
        }
        _ => None,
    }
}

impl Parser<'_> {
    /// Applies `(?i)`, and then the negation.
    fn finish(&self, mut class: ClassUnicode, is_negated: bool) -> Result<ClassUnicode, Error> {
        if self.flags.ignore_case {
            self.budget.spend(class.iter().map(ClassUnicodeRange::len).sum::<usize>() / 4)?;
            class.case_fold_simple();
        }
        if is_negated {
            class.negate();
        }
        Ok(class)
    }

    pub fn range(&self, low: char, high: char) -> Result<ClassUnicode, Error> {
        self.finish(ClassUnicode::new([ClassUnicodeRange::new(low, high)]), false)
    }

    pub fn bracketed_class(&mut self) -> Result<ClassUnicode, Error> {
        let start = self.rest;
        self.next();
        let is_negated = self.eat("^");
        let mut class = ClassUnicode::empty();
        // The first member may be a `]`.
        loop {
            class.union(&self.member(start)?);
            self.budget.spend(4 + class.ranges().len())?;
            if self.eat("]") {
                break;
            }
        }
        if is_negated {
            class.negate();
        }
        Ok(class)
    }

    fn member(&mut self, class_start: &str) -> Result<ClassUnicode, Error> {
        if let Some(class) = self.posix_class()? {
            return Ok(class);
        }
        if let Some(class) = self.escaped_class()? {
            return Ok(class);
        }
        if self.rest.is_empty() {
            return Err(problem("missing closing ]", class_start));
        }
        let start = self.rest;
        let low = self.character()?;
        let is_range = self.rest.len() > 1 && !self.rest.starts_with("-]") && self.eat("-");
        let high = if is_range { self.character()? } else { low };
        if high < low { Err(problem(BAD_RANGE, self.since(start))) } else { self.range(low, high) }
    }

    fn posix_class(&mut self) -> Result<Option<ClassUnicode>, Error> {
        let start = self.rest;
        let Some(inside) = start.strip_prefix("[:") else { return Ok(None) };
        self.budget.spend(inside.len() / 16)?;
        let Some((name, rest)) = inside.split_once(":]") else { return Ok(None) };
        self.rest = rest;
        let known = POSIX_CLASSES.iter().find(|(known, _)| *known == name.strip_prefix('^').unwrap_or(name));
        let (_, ranges) = known.ok_or_else(|| problem(BAD_RANGE, self.since(start)))?;
        self.finish(ascii_class(ranges), name.starts_with('^')).map(Some)
    }

    /// `\d`, `\s`, `\w`, `\pL` and their negations.
    pub fn escaped_class(&mut self) -> Result<Option<ClassUnicode>, Error> {
        let start = self.rest;
        let [b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] = *start.as_bytes() else {
            return Ok(None);
        };
        self.rest = &start[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let class = match letter.to_ascii_lowercase() {
            b'd' => ascii_class(b"09"),
            b's' => ascii_class(b"\t\n\x0c\r  "),
            b'w' => ascii_class(b"09AZ__az"),
            _ => {
                let name = self.property_name().ok_or_else(|| problem(BAD_RANGE, start))?;
                is_negated ^= name.starts_with('^');
                self.budget.spend(500)?;
                unicode_class(name.strip_prefix('^').unwrap_or(&name))
                    .ok_or_else(|| problem(BAD_RANGE, self.since(start)))?
            }
        };
        self.finish(class, is_negated).map(Some)
    }

    fn property_name(&mut self) -> Option<String> {
        if !self.eat("{") {
            return self.next().map(String::from);
        }
        let (name, rest) = self.rest.split_once('}')?;
        self.rest = rest;
        Some(name.to_owned())
    }

    /// One character, which may be an escape.
    pub fn character(&mut self) -> Result<char, Error> {
        let start = self.rest;
        let character = match self.next() {
            Some('\\') if !self.rest.is_empty() => self.escape(),
            Some('\\') | None => return Err(problem("trailing backslash at end of expression", "")),
            plain => plain,
        };
        character.ok_or_else(|| problem("invalid escape sequence", self.since(start)))
    }

    fn escape(&mut self) -> Option<char> {
        let is_octal = |character: char| character.is_digit(8);
        let code = match self.next()? {
            // A lone `\1` would be a backreference.
            first @ '0'..='7' if first == '0' || self.rest.starts_with(is_octal) => {
                let more = self.rest.chars().take(2).take_while(|&character| is_octal(character)).count();
                (0..more).try_fold(first.to_digit(8)?, |code, _| Some(code * 8 + self.next()?.to_digit(8)?))?
            }
            'x' if self.eat("{") => {
                let mut code = self.next()?.to_digit(16)?;
                while !self.eat("}") {
                    code = Some(code * 16 + self.next()?.to_digit(16)?).filter(|&code| code <= char::MAX.into())?;
                }
                code
            }
            'x' => {
                let (high, low) = (self.next()?, self.next()?);
                high.to_digit(16)? * 16 + low.to_digit(16)?
            }
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            other => return (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other),
        };
        char::from_u32(code)
    }
}
