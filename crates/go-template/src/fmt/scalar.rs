//! Prints numbers and strings. A method that returns `false` has met a verb that doesn't suit, and wrote nothing.

use std::iter::repeat_n;

use super::Printer;
use crate::{strconv, utf8};

impl Printer<'_> {
    pub(super) fn padded(&mut self, text: impl AsRef<[u8]>) {
        self.padded_with(text.as_ref(), if self.spec.zero { b'0' } else { b' ' });
    }

    fn padded_with(&mut self, text: &[u8], fill: u8) {
        let Some(width) = self.spec.width else { return self.write(text) };
        let padding = repeat_n(fill, width - utf8::chars(text).take(width).count());
        if self.spec.minus {
            self.write(text);
            self.out.extend(padding);
        } else {
            self.out.extend(padding);
            self.write(text);
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match (is_negative, self.spec.plus, self.spec.space) {
            (true, _, _) => "-",
            (_, true, _) => "+",
            (_, _, true) => " ",
            _ => "",
        }
    }

    pub(super) fn integer(&mut self, number: i128, is_signed: bool, verb: char) -> bool {
        let magnitude = number.unsigned_abs() as u64;
        let character = || u32::try_from(number).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let sharp = |prefix| if self.spec.sharp { prefix } else { "" };
        match verb {
            'v' if self.spec.go_syntax && !is_signed => self.digits(number, "0x", format!("{magnitude:x}"), verb),
            'v' | 'd' => self.digits(number, "", magnitude.to_string(), verb),
            'b' => self.digits(number, sharp("0b"), format!("{magnitude:b}"), verb),
            'o' => self.digits(number, "", format!("{magnitude:o}"), verb),
            'O' => self.digits(number, "0o", format!("{magnitude:o}"), verb),
            'x' => self.digits(number, sharp("0x"), format!("{magnitude:x}"), verb),
            'X' => self.digits(number, sharp("0X"), format!("{magnitude:X}"), verb),
            'c' => self.padded(character().to_string()),
            'q' => self.quoted(character().to_string().as_bytes(), '\''),
            'U' => self.code_point(number as u64),
            _ => return false,
        }
        true
    }

    fn digits(&mut self, number: i128, prefix: &str, digits: String, verb: char) {
        let sign = self.sign(number < 0);
        let min_digits = match (self.spec.precision, self.spec.width) {
            (Some(0), _) if number == 0 => return self.padded_with(b"", b' '),
            (Some(precision), _) => precision,
            (None, Some(width)) if self.spec.zero => width.saturating_sub(sign.len()),
            _ => 0,
        };
        let needs_octal_zero = self.spec.sharp && matches!(verb, 'o' | 'O') && number != 0;
        let zeros = "0".repeat(min_digits.saturating_sub(digits.len()).max(needs_octal_zero.into()));
        self.padded_with([sign, prefix, &zeros, &digits].concat().as_bytes(), b' ');
    }

    fn code_point(&mut self, number: u64) {
        let digits = format!("{number:04X}");
        let zeros = "0".repeat(self.spec.precision.unwrap_or(0).saturating_sub(digits.len()));
        let character = u32::try_from(number).ok().and_then(char::from_u32);
        let text = match character.filter(|&character| self.spec.sharp && strconv::is_print(character)) {
            Some(character) => format!("U+{zeros}{digits} '{character}'"),
            None => format!("U+{zeros}{digits}"),
        };
        self.padded_with(text.as_bytes(), b' ');
    }

    pub(super) fn float(&mut self, number: f64, verb: char) -> bool {
        let (format, precision) = match verb {
            'v' => (b'g', self.spec.precision),
            'b' | 'g' | 'G' | 'x' | 'X' => (verb as u8, self.spec.precision),
            'e' | 'E' | 'f' => (verb as u8, self.spec.precision.or(Some(6))),
            'F' => (b'f', self.spec.precision.or(Some(6))),
            _ => return false,
        };
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let infinity = if sign.is_empty() { "+Inf" } else { "Inf" };
            let name = if number.is_nan() { "NaN" } else { infinity };
            self.padded_with([sign, name].concat().as_bytes(), b' ');
            return true;
        }
        let mut text = strconv::format_float(number.abs(), format, precision);
        if self.spec.sharp && format != b'b' {
            text = with_point_and_zeros(&text, format, precision);
        }
        let width = self.spec.width.filter(|_| self.spec.zero).unwrap_or(0);
        let zeros = "0".repeat(width.saturating_sub(sign.len() + text.len()));
        self.padded_with([sign, &zeros, &text].concat().as_bytes(), b' ');
        true
    }

    pub(super) fn string(&mut self, text: &[u8], verb: char) -> bool {
        let truncated = match self.spec.precision {
            Some(precision) => &text[..utf8::runes(text).take(precision).map(|(_, bytes)| bytes.len()).sum()],
            None => text,
        };
        match verb {
            'v' if !self.spec.go_syntax => self.padded(truncated),
            's' => self.padded(truncated),
            'q' if self.spec.sharp && can_backquote(truncated) => self.padded([b"`", truncated, b"`"].concat()),
            'q' | 'v' => self.quoted(truncated, '"'),
            'x' => self.hexadecimal(text, b"0123456789abcdef", b"0x"),
            'X' => self.hexadecimal(text, b"0123456789ABCDEF", b"0X"),
            _ => return false,
        }
        true
    }

    fn quoted(&mut self, text: &[u8], delimiter: char) {
        let ascii_only = self.spec.plus;
        self.padded(strconv::quote_with(text, delimiter, |c| strconv::is_print(c) && (c.is_ascii() || !ascii_only)));
    }

    fn hexadecimal(&mut self, text: &[u8], digits: &[u8; 16], prefix: &[u8]) {
        let mut hex = Vec::new();
        for (index, byte) in text.iter().take(self.spec.precision.unwrap_or(usize::MAX)).enumerate() {
            if self.spec.space && index > 0 {
                hex.push(b' ');
            }
            if self.spec.sharp && (self.spec.space || index == 0) {
                hex.extend_from_slice(prefix);
            }
            hex.extend([digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]]);
        }
        self.padded(hex);
    }
}

/// The `#` form of a float, which always has a point, and for `%g` and `%x` keeps its trailing zeros.
fn with_point_and_zeros(text: &str, format: u8, precision: Option<usize>) -> String {
    let markers = if format.eq_ignore_ascii_case(&b'x') { ['p', 'P'] } else { ['e', 'E'] };
    let (digits, exponent) = text.split_at(text.find(markers).unwrap_or(text.len()));
    let wanted = if matches!(format, b'g' | b'G' | b'x') { precision.unwrap_or(6) } else { 0 };
    // Go counts the `x` of `0x` as a digit too.
    let significant = digits.chars().filter(|&c| c != '.').skip_while(|&c| c == '0').count();
    let zeros = "0".repeat(wanted.saturating_sub(significant + usize::from(digits == "0")));
    [digits, if digits.contains('.') { "" } else { "." }, &zeros, exponent].concat()
}

fn can_backquote(text: &[u8]) -> bool {
    let is_plain = |c: char| c == '\t' || !(c.is_ascii_control() || c == '`' || c == '\u{feff}');
    str::from_utf8(text).is_ok_and(|text| text.chars().all(is_plain))
}
