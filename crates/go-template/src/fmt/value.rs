//! Prints a value of any type, element by element.

use super::{Printer, Spec};
use crate::{Budget, Error, Map, Object, Value};

/// Go prints the address of a nested pointer, which differs from run to run. Ours is always this one.
const ADDRESS: i128 = 0xc0_0000_0000;

/// The most that `% #x` or `%q` makes of one byte.
const MAX_ESCAPE_LEN: usize = 5;

impl Printer<'_> {
    pub(super) fn argument(&mut self, value: &Value, verb: char) -> Result<(), Error> {
        match (value, verb) {
            (Value::Nil, 'v' | 'T') => self.padded("<nil>"),
            (_, 'T') => _ = self.string(value.type_name().as_bytes(), 's'),
            (_, 'p') if matches!(value.kind(), "map" | "slice" | "ptr") => self.address(!self.spec.sharp),
            (Value::Nil, _) | (_, 'p' | 'w') => self.bad_verb(value, verb, 0)?,
            _ => self.value(value, verb, 0)?,
        }
        Ok(())
    }

    /// Writes `type=value`.
    pub(super) fn typed(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        self.write(value.type_name());
        if value.is_nil() {
            return Ok(());
        }
        self.write("=");
        self.value(value, 'v', depth)
    }

    fn bad_verb(&mut self, value: &Value, verb: char, depth: usize) -> Result<(), Error> {
        self.write(format!("%!{verb}("));
        self.spec.reporting = true;
        self.typed(value, depth)?;
        self.spec.reporting = false;
        self.write(")");
        Ok(())
    }

    fn value(&mut self, value: &Value, verb: char, depth: usize) -> Result<(), Error> {
        let start = self.out.len();
        self.budget.reserve(start + self.spec.width.unwrap_or(0) + self.spec.precision.unwrap_or(0))?;
        let suits = match value {
            Value::Nil => {
                self.write(if self.spec.go_syntax { "interface {}(nil)" } else { "<nil>" });
                true
            }
            Value::Bool(truth) if matches!(verb, 't' | 'v') => {
                self.padded(if *truth { "true" } else { "false" });
                true
            }
            Value::Bool(_) => false,
            Value::Int(number) | Value::Int64(number) => self.integer((*number).into(), true, verb),
            Value::Uint8(number) => self.integer((*number).into(), false, verb),
            Value::Uint64(number) => self.integer((*number).into(), false, verb),
            Value::Float(number) => self.float(*number, verb),
            Value::String(text) => self.text(text, verb)?,
            Value::Bytes(bytes) if matches!(verb, 's' | 'q' | 'x' | 'X') => self.text(bytes, verb)?,
            Value::Bytes(bytes) if matches!(verb, 'v' | 'd') && self.spec == Spec::default() => {
                self.plain_bytes(bytes)?;
                true
            }
            Value::Bytes(bytes) => {
                let name = if depth == 0 { "[]byte" } else { "[]uint8" };
                return self.slice(name, false, bytes.iter().copied().map(Value::Uint8), verb, depth);
            }
            Value::List(list) => return self.slice(list.ty().name, list.is_nil(), list.iter().cloned(), verb, depth),
            Value::Map(map) => return self.map(map, verb, depth),
            Value::Object(object) => return self.object(value, &**object, verb, depth),
        };
        self.budget.spend_bytes(self.out.len() - start)?;
        if suits { Ok(()) } else { self.bad_verb(value, verb, depth) }
    }

    fn text(&mut self, text: &[u8], verb: char) -> Result<bool, Error> {
        let is_escaped = self.spec.go_syntax || !matches!(verb, 's' | 'v');
        if is_escaped || self.spec.precision.is_some() {
            self.budget.spend(text.len() / 8)?;
        }
        self.budget.reserve(self.out.len() + text.len() * if is_escaped { MAX_ESCAPE_LEN } else { 1 })?;
        Ok(self.string(text, verb))
    }

    /// Writes `[104 105]`. Charts do this to all of their files by accident, when `$` becomes a key of a `dict`, so it
    /// must not cost what printing a list of that length does.
    fn plain_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let digits = |byte: u8| 1 + usize::from(byte >= 10) + usize::from(byte >= 100);
        let len = bytes.iter().map(|&byte| digits(byte) + 1).sum::<usize>() + 2;
        self.budget.reserve(self.out.len() + len)?;
        self.budget.spend(bytes.len() / 16)?;
        self.out.reserve(len);
        self.out.push(b'[');
        for &byte in bytes {
            let text = [b'0' + byte / 100, b'0' + byte / 10 % 10, b'0' + byte % 10, b' '];
            self.out.extend_from_slice(&text[3 - digits(byte)..]);
        }
        self.out.pop_if(|last| *last == b' ');
        self.out.push(b']');
        Ok(())
    }

    fn address(&mut self, with_prefix: bool) {
        let spec = self.spec;
        self.spec.sharp = with_prefix;
        self.integer(ADDRESS, false, 'x');
        self.spec = spec;
    }

    /// Writes the start of a container, and returns its end. `%#v` shows a nil one as `Type(nil)`.
    fn open(&mut self, type_name: &str, is_nil: bool, plain: (&str, &'static str)) -> &'static str {
        if !self.spec.go_syntax {
            self.write(plain.0);
            return plain.1;
        }
        self.write(type_name);
        self.write(if is_nil { "(nil" } else { "{" });
        if is_nil { ")" } else { "}" }
    }

    fn separate(&mut self, index: usize) -> Result<(), Error> {
        if index > 0 {
            self.write(if self.spec.go_syntax { ", " } else { " " });
        }
        self.budget.spend(2)
    }

    fn slice(
        &mut self,
        type_name: &str,
        is_nil: bool,
        items: impl Iterator<Item = Value>,
        verb: char,
        depth: usize,
    ) -> Result<(), Error> {
        Budget::check_depth(depth)?;
        let end = self.open(type_name, is_nil, ("[", "]"));
        for (index, item) in items.enumerate() {
            self.separate(index)?;
            self.value(&item, verb, depth + 1)?;
        }
        self.write(end);
        Ok(())
    }

    fn map(&mut self, map: &Map, verb: char, depth: usize) -> Result<(), Error> {
        Budget::check_depth(depth)?;
        let end = self.open(map.ty().name, map.is_nil(), ("map[", "]"));
        for (index, (key, item)) in map.entries().iter().enumerate() {
            self.separate(index)?;
            self.value(&key.into(), verb, depth + 1)?;
            self.write(":");
            self.value(item, verb, depth + 1)?;
        }
        self.write(end);
        Ok(())
    }

    fn object(&mut self, value: &Value, object: &dyn Object, verb: char, depth: usize) -> Result<(), Error> {
        let wants_text = matches!(verb, 'v' | 's' | 'q' | 'x' | 'X') && !self.spec.go_syntax && !self.spec.reporting;
        if let Some(text) = wants_text.then(|| object.string()).flatten() {
            return self.value(&text.into(), verb, depth);
        }
        if let Some(number) = value.as_integer() {
            return if self.integer(number, true, verb) { Ok(()) } else { self.bad_verb(value, verb, depth) };
        }
        let type_name = match object.type_name().strip_prefix('*') {
            Some(_) if depth > 0 => {
                self.address(true);
                return Ok(());
            }
            Some(pointee) => {
                self.write("&");
                pointee
            }
            None => object.type_name(),
        };
        Budget::check_depth(depth)?;
        let end = self.open(type_name, false, ("{", "}"));
        for (index, (name, field)) in object.fields().iter().enumerate() {
            self.separate(index)?;
            if self.spec.field_names || self.spec.go_syntax {
                self.write(name);
                self.write(":");
            }
            self.value(field, verb, depth + 1)?;
        }
        self.write(end);
        Ok(())
    }
}
