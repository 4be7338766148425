//! Reads a `printf` format.

use super::{Printer, Spec};
use crate::{Error, Value, utf8};

/// Go takes a larger width, precision or index for a mistake.
const MAX_NUMBER: usize = 1_000_000;

/// The place reached in a format and in its arguments.
struct Cursor<'a> {
    rest: &'a [u8],
    values: &'a [Value],
    next: usize,
    /// Whether an explicit `[n]` was used, after which spare arguments are no mistake.
    reordered: bool,
    bad_index: bool,
}

impl<'a> Cursor<'a> {
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.rest.first() == Some(&byte);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            if number > Some(MAX_NUMBER) {
                // Go gives up on the whole rest of the format.
                self.rest = &[];
                return None;
            }
            number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            self.rest = rest;
        }
        number
    }

    /// Follows an `[n]`, and says whether there was a well-formed one.
    fn index(&mut self) -> bool {
        let long_enough = self.rest.len() >= 3;
        if !self.eat(b'[') {
            return false;
        }
        self.reordered = true;
        let Some(close) = memchr::memchr(b']', self.rest).filter(|_| long_enough) else {
            self.bad_index = true;
            return false;
        };
        let after = &self.rest[close + 1..];
        self.rest = &self.rest[..close];
        let index = self.number().filter(|_| self.rest.is_empty());
        self.rest = after;
        match index {
            Some(index) if (1..=self.values.len()).contains(&index) => self.next = index - 1,
            _ => self.bad_index = true,
        }
        index.is_some()
    }

    fn value(&mut self) -> Option<&'a Value> {
        let value = self.values.get(self.next)?;
        self.next += 1;
        Some(value)
    }

    /// The argument for a `*`.
    fn star(&mut self) -> Option<i128> {
        self.value()?.as_integer().filter(|number| number.unsigned_abs() <= MAX_NUMBER as u128)
    }
}

impl Printer<'_> {
    pub(super) fn format(&mut self, format: &[u8], values: &[Value]) -> Result<(), Error> {
        let mut cursor = Cursor { rest: format, values, next: 0, reordered: false, bad_index: false };
        while let Some(percent) = memchr::memchr(b'%', cursor.rest) {
            self.write(&cursor.rest[..percent]);
            cursor.rest = &cursor.rest[percent + 1..];
            self.read_spec(&mut cursor);
            self.verb(&mut cursor)?;
            // A `[` that is never closed makes each directive search the whole rest.
            self.budget.spend(1 + if cursor.bad_index { cursor.rest.len() / 256 } else { 0 })?;
            self.budget.reserve(self.out.len())?;
        }
        self.write(cursor.rest);
        if !cursor.reordered && cursor.next < values.len() {
            self.spare(&values[cursor.next..])?;
        }
        Ok(())
    }

    fn read_spec(&mut self, cursor: &mut Cursor<'_>) {
        let mut spec = Spec::default();
        while let [flag, rest @ ..] = cursor.rest {
            match flag {
                b'#' => spec.sharp = true,
                b'0' => spec.zero = true,
                b'+' => spec.plus = true,
                b'-' => spec.minus = true,
                b' ' => spec.space = true,
                _ => break,
            }
            cursor.rest = rest;
        }
        cursor.bad_index = false;
        let mut after_index = cursor.index();
        if cursor.eat(b'*') {
            let width = cursor.star();
            if width.is_none() {
                self.write("%!(BADWIDTH)");
            }
            spec.minus |= width.is_some_and(i128::is_negative);
            spec.width = width.map(|width| width.unsigned_abs() as usize);
            after_index = false;
        } else {
            spec.width = cursor.number();
            cursor.bad_index |= after_index && spec.width.is_some();
        }
        if cursor.rest.len() > 1 && cursor.eat(b'.') {
            cursor.bad_index |= after_index;
            after_index = cursor.index();
            if cursor.eat(b'*') {
                spec.precision = cursor.star().and_then(|precision| precision.try_into().ok());
                if spec.precision.is_none() {
                    self.write("%!(BADPREC)");
                }
                after_index = false;
            } else {
                spec.precision = Some(cursor.number().unwrap_or(0));
            }
        }
        if !after_index {
            cursor.index();
        }
        spec.zero &= !spec.minus;
        self.spec = spec;
    }

    fn verb(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Error> {
        let Some((verb, width)) = utf8::decode(cursor.rest) else {
            self.write("%!(NOVERB)");
            return Ok(());
        };
        cursor.rest = &cursor.rest[width..];
        if verb == '%' {
            self.write("%");
        } else if cursor.bad_index {
            self.write(format!("%!{verb}(BADINDEX)"));
        } else if let Some(value) = cursor.value() {
            if matches!(verb, 'v' | 'w') {
                self.spec.go_syntax = std::mem::take(&mut self.spec.sharp);
                self.spec.field_names = std::mem::take(&mut self.spec.plus);
            }
            self.argument(value, verb)?;
        } else {
            self.write(format!("%!{verb}(MISSING)"));
        }
        Ok(())
    }

    fn spare(&mut self, values: &[Value]) -> Result<(), Error> {
        self.spec = Spec::default();
        for (index, value) in values.iter().enumerate() {
            self.write(if index == 0 { "%!(EXTRA " } else { ", " });
            self.typed(value, 0)?;
        }
        self.write(")");
        Ok(())
    }
}
