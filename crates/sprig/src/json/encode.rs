//! `json.Marshal`.

use base64::prelude::{BASE64_STANDARD, Engine};
use go_template::{Budget, Error, Json, Value, strconv, utf8};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Compact,
    /// Indented by two spaces.
    Pretty,
    /// Compact, and with `<`, `>` and `&` left as they are.
    Raw,
}

/// Writes a value on one line, with keys in order and with `<`, `>` and `&` escaped.
pub fn encode(value: &Value, budget: &Budget) -> Result<Vec<u8>, Error> {
    encode_as(Style::Compact, value, budget)
}

pub(super) fn encode_as(style: Style, value: &Value, budget: &Budget) -> Result<Vec<u8>, Error> {
    let mut encoder = Encoder { out: Vec::new(), style, budget };
    encoder.value(value, 0)?;
    Ok(encoder.out)
}

struct Encoder<'a> {
    out: Vec<u8>,
    style: Style,
    budget: &'a Budget,
}

impl Encoder<'_> {
    fn write(&mut self, text: impl AsRef<[u8]>) {
        self.out.extend_from_slice(text.as_ref());
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        self.budget.spend(2)?;
        self.budget.reserve(self.out.len())?;
        match value {
            Value::Nil => self.write("null"),
            Value::List(list) if list.is_nil() => self.write("null"),
            Value::Map(map) if map.is_nil() => self.write("null"),
            Value::Bool(truth) => self.write(if *truth { "true" } else { "false" }),
            Value::Int(number) | Value::Int64(number) => self.write(number.to_string()),
            Value::Uint8(number) => self.write(number.to_string()),
            Value::Uint64(number) => self.write(number.to_string()),
            Value::Float(number) => self.write(float(*number)?),
            Value::String(text) => self.string(text)?,
            Value::Bytes(bytes) => self.string(BASE64_STANDARD.encode(bytes).as_bytes())?,
            Value::List(list) => self.container(*b"[]", list.iter().map(|item| (None, item)), depth)?,
            Value::Map(map) => {
                self.container(*b"{}", map.entries().iter().map(|(key, item)| (Some(&key[..]), item)), depth)?
            }
            Value::Object(object) => match object.json() {
                Json::Value(value) => self.value(&value, depth)?,
                Json::Fields(fields) => {
                    self.container(*b"{}", fields.iter().map(|(name, field)| (Some(name.as_bytes()), field)), depth)?;
                }
            },
        }
        Ok(())
    }

    fn container<'v>(
        &mut self,
        [open, close]: [u8; 2],
        members: impl Iterator<Item = (Option<&'v [u8]>, &'v Value)>,
        depth: usize,
    ) -> Result<(), Error> {
        Budget::check_depth(depth)?;
        self.out.push(open);
        let mut is_empty = true;
        for (key, value) in members {
            if !std::mem::take(&mut is_empty) {
                self.out.push(b',');
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key)?;
                self.write(if self.style == Style::Pretty { ": " } else { ":" });
            }
            self.value(value, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Pretty {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * depth, b' ');
        }
    }

    fn string(&mut self, mut text: &[u8]) -> Result<(), Error> {
        let keeps_html = self.style == Style::Raw;
        let is_plain = |byte: u8| match byte {
            b'<' | b'>' | b'&' => keeps_html,
            _ => matches!(byte, b' '..=0x7f) && byte != b'"' && byte != b'\\',
        };
        self.out.push(b'"');
        loop {
            let (plain, rest) = text.split_at(text.iter().take_while(|&&byte| is_plain(byte)).count());
            self.budget.spend(1 + plain.len() / 32)?;
            self.budget.reserve(self.out.len() + plain.len())?;
            self.write(plain);
            let Some((character, width)) = utf8::decode(rest) else { break };
            match character {
                '"' | '\\' => self.write([b'\\', rest[0]]),
                '\x08' => self.write("\\b"),
                '\x0c' => self.write("\\f"),
                '\n' => self.write("\\n"),
                '\r' => self.write("\\r"),
                '\t' => self.write("\\t"),
                _ if width == 1 || matches!(character, '\u{2028}' | '\u{2029}') => {
                    self.write(format!("\\u{:04x}", u32::from(character)));
                }
                _ => self.write(&rest[..width]),
            }
            text = &rest[width..];
        }
        self.out.push(b'"');
        Ok(())
    }
}

/// As JavaScript prints a number.
fn float(number: f64) -> Result<String, Error> {
    if !number.is_finite() {
        return Err(Error::new(format!("json: unsupported value: {}", strconv::format_float(number, b'g', None))));
    }
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return Ok(strconv::format_float(number, b'f', None));
    }
    Ok(strconv::format_float(number, b'e', None).replace("e-0", "e-"))
}
