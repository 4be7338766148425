//! `json.Unmarshal` into an `interface{}`.

use go_template::{Budget, Error, List, Map, Str, Value, strconv, utf8};

/// Reads one JSON value. Every number becomes a `float64`, and the last of duplicate keys wins.
pub fn decode(text: &[u8], budget: &Budget) -> Result<Value, Error> {
    let mut decoder = Decoder { rest: text, budget, overflow: None };
    let value = decoder.value(0)?;
    if let Some(extra) = decoder.next_token() {
        return Err(invalid(extra, "after top-level value"));
    }
    decoder.overflow.map_or(Ok(value), Err)
}

struct Decoder<'a> {
    rest: &'a [u8],
    budget: &'a Budget,
    /// The first number that is too large. Go checks all of the syntax before it looks at any number.
    overflow: Option<Error>,
}

fn invalid(byte: u8, context: &str) -> Error {
    let quoted = match byte {
        b'\'' => "\\'".to_owned(),
        b'"' => "\"".to_owned(),
        _ => strconv::quote(char::from(byte).to_string().as_bytes()).trim_matches('"').to_owned(),
    };
    Error::new(format!("invalid character '{quoted}' {context}"))
}

fn unexpected_end() -> Error {
    Error::new("unexpected end of JSON input")
}

impl Decoder<'_> {
    /// Skips white space, and shows the byte after it.
    fn next_token(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    fn eat(&mut self, choices: &[u8]) -> bool {
        let found = self.rest.first().is_some_and(|byte| choices.contains(byte));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, wanted: u8, context: &str) -> Result<(), Error> {
        let found = self.next_token().ok_or_else(unexpected_end)?;
        if self.eat(&[wanted]) { Ok(()) } else { Err(invalid(found, context)) }
    }

    /// The error for a token that stops short. Go ends the input with a space, and so blames that.
    fn broken_token(&self, context: &str) -> Error {
        invalid(self.rest.first().copied().unwrap_or(b' '), context)
    }

    fn value(&mut self, depth: usize) -> Result<Value, Error> {
        self.budget.spend(2)?;
        match self.next_token().ok_or_else(unexpected_end)? {
            b'{' => {
                let pairs = self.members(b'}', "after object key:value pair", depth, |decoder| {
                    decoder.expect(b'"', "looking for beginning of object key string")?;
                    let key = decoder.string()?;
                    decoder.expect(b':', "after object key")?;
                    decoder.budget.spend(4)?;
                    Ok((key, decoder.value(depth + 1)?))
                });
                Ok(Map::from_iter(pairs?).into())
            }
            b'[' => {
                Ok(List::from(self.members(b']', "after array element", depth, |decoder| decoder.value(depth + 1))?)
                    .into())
            }
            b'"' => {
                self.eat(b"\"");
                self.string().map(Value::from)
            }
            b't' => self.literal("true", true.into()),
            b'f' => self.literal("false", false.into()),
            b'n' => self.literal("null", Value::Nil),
            b'-' | b'0'..=b'9' => self.number(),
            other => Err(invalid(other, "looking for beginning of value")),
        }
    }

    /// Reads from an opening bracket to `close`.
    fn members<T>(
        &mut self,
        close: u8,
        context: &str,
        depth: usize,
        member: impl Fn(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        Budget::check_depth(depth)?;
        self.rest = &self.rest[1..];
        let mut is_first = true;
        self.budget.collect(std::iter::from_fn(|| {
            self.next_token();
            if self.eat(&[close]) {
                return None;
            }
            let separator = if std::mem::take(&mut is_first) { Ok(()) } else { self.expect(b',', context) };
            Some(separator.and_then(|()| member(self)))
        }))
    }

    fn literal(&mut self, word: &str, value: Value) -> Result<Value, Error> {
        match word.bytes().find(|&letter| !self.eat(&[letter])) {
            Some(letter) => Err(self.broken_token(&format!("in literal {word} (expecting '{}')", char::from(letter)))),
            None => Ok(value),
        }
    }

    fn digits(&mut self, context: &str) -> Result<(), Error> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.rest = &self.rest[count..];
        if count > 0 { Ok(()) } else { Err(self.broken_token(context)) }
    }

    fn number(&mut self) -> Result<Value, Error> {
        let start = self.rest;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.eat(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let text = &start[..start.len() - self.rest.len()];
        let number = strconv::parse_float(text);
        if number.is_none() && self.overflow.is_none() {
            let text = String::from_utf8_lossy(text);
            self.overflow =
                Some(Error::new(format!("json: cannot unmarshal number {text} into Go value of type float64")));
        }
        Ok(number.map_or(Value::Nil, Value::Float))
    }

    /// Reads from after an opening quote.
    fn string(&mut self) -> Result<Str, Error> {
        let mut text = Vec::new();
        loop {
            let len = self
                .rest
                .iter()
                .take_while(|&&byte| matches!(byte, b' '..=0x7f) && byte != b'"' && byte != b'\\')
                .count();
            let (plain, rest) = self.rest.split_at(len);
            let (character, width) = utf8::decode(rest).ok_or_else(unexpected_end)?;
            self.rest = &rest[width..];
            if character == '"' && text.is_empty() {
                return Ok(plain.into());
            }
            self.budget.spend(1)?;
            self.budget.reserve(text.len() + plain.len())?;
            text.extend_from_slice(plain);
            match character {
                '"' => return Ok(text.into()),
                '\\' => utf8::push(&mut text, self.escape()?),
                ..' ' => return Err(invalid(rest[0], "in string literal")),
                _ => utf8::push(&mut text, character),
            }
        }
    }

    fn escape(&mut self) -> Result<char, Error> {
        if self.eat(b"u") {
            return self.unicode_escape();
        }
        let character = match self.rest.first() {
            Some(&literal @ (b'"' | b'\\' | b'/')) => literal.into(),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.broken_token("in string escape code")),
        };
        self.rest = &self.rest[1..];
        Ok(character)
    }

    /// Half of a surrogate pair, alone, becomes U+FFFD.
    fn unicode_escape(&mut self) -> Result<char, Error> {
        let first = self.code_unit()?;
        if let Some(character) = char::from_u32(first.into()) {
            return Ok(character);
        }
        let before = self.rest;
        if self.eat(b"\\")
            && self.eat(b"u")
            && let Some(Ok(character)) = char::decode_utf16([first, self.code_unit()?]).next()
        {
            return Ok(character);
        }
        self.rest = before;
        Ok(char::REPLACEMENT_CHARACTER)
    }

    fn code_unit(&mut self) -> Result<u16, Error> {
        (0..4).try_fold(0, |unit, _| {
            let digit = self.rest.first().and_then(|&byte| char::from(byte).to_digit(16));
            let digit = digit.ok_or_else(|| self.broken_token("in \\u hexadecimal character escape"))?;
            self.rest = &self.rest[1..];
            Ok(unit << 4 | digit as u16)
        })
    }
}
